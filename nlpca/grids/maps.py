"""A standard field seen as a stack of maps, each with a date."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.grids.axes import SAMPLE_DIMS, as_field, map_dims, named, picked
from nlpca.times.axis import TimeAxis
from nlpca.times.calendar import is_dates, month_starts
from nlpca.times.leads import valid_time


def samples_first(data: Any, dim: Hashable = "time") -> tuple[xr.DataArray, int]:
    """The standard field with the axes that count its maps first, and how many those are."""
    field = with_years_ascending(as_field(data))
    leading = [name for name in dict.fromkeys((dim, "year", *SAMPLE_DIMS)) if name in field.dims]
    leading = [name for name in leading if name not in map_dims(field)]
    if not leading and "sample" in field.dims:
        leading = ["sample"]
    in_order = list(field.dims[: len(leading)]) == leading
    return field if in_order else field.transpose(*leading, ...), len(leading)


def with_years_ascending(field: xr.DataArray) -> xr.DataArray:
    """The field in order along `year`, as a standard field is along `time`."""
    if "year" not in field.xindexes:
        return field
    return picked(field, {"year": np.argsort(field["year"].values, kind="stable")})


def in_order_of(data: Any, result: xr.DataArray) -> xr.DataArray:
    """`result` in the order of shuffled `data`, since a pipeline pairs it with `y` by position."""
    if not isinstance(data, xr.DataArray) or not result.ndim:
        return result
    dim, is_sorted = result.dims[0], all(x.is_monotonic_increasing for x in data.indexes.values())
    if is_sorted or dim not in result.xindexes or dim in map_dims(result):
        return result
    given, found = named(data).indexes.get(dim), result.indexes[dim]
    if given is None or len(given) != len(found) or given.is_monotonic_increasing:
        return result
    return picked(result, {dim: found.argsort()[given.argsort().argsort()]})


def map_dates(field: xr.DataArray, n_leading: int) -> xr.DataArray:
    """The date for which each map is valid, flattened. A `year` counts as its first of January."""
    coords = field.coords
    if "time" not in coords and "year" in coords and field["year"].dtype.kind in "iu":
        dates = xr.Variable(field["year"].dims, month_starts(12 * field["year"].values))
    elif "lead" in coords or ("time" in coords and is_dates(field["time"])):
        dates = valid_time(field).variable.to_base_variable()
        if "time" in field.dims:
            TimeAxis.of(field["time"].reset_coords(drop=True)).require_distinct()
    else:
        raise InputError(
            f"The data has no dates (its axes are {list(field.dims)}), and anomalies, trends and "
            "seasons need them. Give it a `time` coordinate of dates, or turn those steps off, as "
            "with anomalies=False."
        )
    spread = dates.set_dims({dim: field.sizes[dim] for dim in field.dims[:n_leading]})
    return xr.DataArray(spread.values.ravel(), dims="time", name="time")


def as_maps(
    values: np.ndarray, field: xr.DataArray, n_leading: int, **leading: Any
) -> xr.DataArray:
    """Values as maps on the field's grid, as in `as_maps(means, field, 1, month=[1, 2])`."""
    counting = {*field.dims[:n_leading], *SAMPLE_DIMS, "valid_time", "year", *leading}
    counting -= {"member"} & set(field.dims[n_leading:])  # each has maps of its own
    coords = {
        name: coord.compute().copy()
        for name, coord in field.coords.variables.items()
        if not counting & {name, *coord.dims}
    }
    values = values.reshape((*map(len, leading.values()), *field.shape[n_leading:]))
    return xr.DataArray(values, coords | leading, (*leading, *field.dims[n_leading:]))


def labelled_like(
    array: xr.DataArray, dims: tuple[Hashable, ...], values: np.ndarray, *, scalars: bool = False
) -> xr.DataArray:
    """Flat `values` with the labels that `array` has along `dims`."""
    others = [
        name
        for name, coord in array.coords.variables.items()
        if not set(coord.dims) <= set(dims) or not (coord.dims or scalars)
    ]
    coords = array.coords.to_dataset().drop_vars(others).compute().copy(deep=True).coords
    return xr.DataArray(values.reshape([array.sizes[dim] for dim in dims]), coords, dims)


def along_valid_time(field: xr.DataArray, n_leading: int) -> xr.DataArray:
    """The field with the dates for which it is valid as its first axis, `time`."""
    if "time" in field.dims and "lead" not in field.coords and is_dates(field["time"]):
        return field
    running = [dim for dim in ("time", "lead") if field.sizes.get(dim, 1) > 1]
    if len(running) > 1:
        raise InputError(
            "Forecasts from several starts reach a season at different leads. Pass one start at a "
            "time, as in forecast.isel(time=0)."
        )
    dim = running[0] if running else "time"
    leading = field.dims[:n_leading]
    dates = map_dates(field, n_leading).values.reshape(field.shape[:n_leading])
    dates = np.atleast_1d(dates[tuple(slice(None) if d == dim else 0 for d in leading)])
    field = field.squeeze([d for d in ("time", "lead") if d in leading and d != dim])
    field = field.drop_vars(["time", "lead", "valid_time"], errors="ignore")
    field = field.rename({dim: "time"}) if dim == "lead" else field
    if "time" not in field.dims:
        field = field.expand_dims("time")
    return field.assign_coords(time=dates).transpose("time", ...)
