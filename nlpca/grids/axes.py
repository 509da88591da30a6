"""The standard form of a field: one set of axis names and directions, for data from any source."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from nlpca.conventions.areas import with_cell_bounds
from nlpca.conventions.dates import with_dates
from nlpca.conventions.forecasts import with_valid_dates
from nlpca.conventions.missing import with_versions_merged, without_flags
from nlpca.conventions.names import with_standard_names
from nlpca.conventions.positions import (
    with_positions_in_degrees,
    with_stacked_areas,
    with_true_positions,
)
from nlpca.conventions.stamps import with_period, with_resolved_stamps
from nlpca.errors import InputError
from nlpca.tiles.chunks import load_or_chunk
from nlpca.tiles.matrix import compact
from nlpca.times.periods import Season

SAMPLE_DIMS = ("time", "member", "lead")


def as_field(data: Any, *, stamps: str | None = None, period: Season | None = None) -> xr.DataArray:
    """Put your own DataArray in the form that `open_field` gives, and that every result has.

    Every function does this to its input, so call it yourself only to see the result or to pass
    `stamps` or `period`. On a field that it or `open_field` returned it reads and copies nothing.

    Parameters
    ----------
    data : xarray.DataArray
        A field under any of the usual axis names, in any order. It is not changed.
    stamps : {"start", "end"}, optional
        Whether a date starts or ends the period that its map describes. CESM, for one, stamps
        January's mean with 1 February. You are asked for this where the dates leave it open.
    period : str or sequence of int, optional
        The months that each yearly or quarterly value averages: "annual", a season such as "DJF"
        or (12, 1, 2), "monthly" for single months or "daily" for single days. Of quarters, name
        any one. You are asked for this when such data meets another time axis. A `year` axis
        becomes one of dates.

    Returns
    -------
    xarray.DataArray
        With the axes (time, member, lead, ..., lat, lon), whichever exist. Time, latitude and
        longitude ascend. Values are floats, with NaN for flags. A field below 500 MB is loaded.

    Examples
    --------
    >>> import nlpca
    >>> sst = nlpca.simulated_pacific(years=2).rename(lat="latitude", lon="longitude")
    >>> nlpca.as_field(sst.transpose("longitude", "latitude", "time")).dims
    ('time', 'lat', 'lon')
    """
    field = with_period(with_resolved_stamps(named(data), stamps), period)
    return standardised(load_or_chunk(field))


def standardised(field: xr.DataArray) -> xr.DataArray:
    """`as_field` of a field that has been through `named` and `load_or_chunk`."""
    return with_versions_merged(without_flags(ordered(field)))


def named(data: Any) -> xr.DataArray:
    """The field, still unread, with standard axis names, dates and no length-one levels."""
    return without_single_levels(interpreted(data))


def interpreted(data: Any, source: xr.Dataset | None = None) -> xr.DataArray:
    """The field, still unread, with standard names, dates and positions. `source` is its file."""
    if not isinstance(data, xr.DataArray):
        cure = "Pick a variable, as in data['sst']." if isinstance(data, xr.Dataset) else ""
        raise InputError(f"Expected an xarray.DataArray, not {type(data).__name__}. {cure}".strip())
    if data.size == 0:
        raise InputError(
            f"The data is empty: its sizes are {dict(data.sizes)}. Check the selection."
        )
    coords = data.coords.variables
    indexes = {
        str(d): coords[d].to_index() for d in data.dims if d in coords and coords[d].dtype == object
    }
    stacked = {dim: index for dim, index in indexes.items() if isinstance(index, pd.MultiIndex)}
    field = data.reset_index(list(stacked)) if stacked else data
    field = with_true_positions(with_valid_dates(with_dates(field, source)), source)
    field = with_standard_names(field, from_file=source is not None)
    field = with_positions_in_degrees(field if source is None else with_cell_bounds(field, source))
    if stacked:
        field = with_stacked_areas(field, stacked)
    if "lead" in field.dims and "time" in field.coords:
        # Once a single lead is selected, only this tells a start from a valid time.
        time = field.coords.variables["time"]
        meaning = "time" if "lead" in time.dims else "forecast_reference_time"
        if time.attrs.get("standard_name") != meaning:
            field = field.assign_coords(time=field["time"].assign_attrs(standard_name=meaning))
    stored = data.encoding.get("preferred_chunks")
    if stored and field.dims != data.dims and field.ndim == data.ndim:
        field = field.copy(deep=False)
        names = dict(zip(data.dims, field.dims, strict=True))
        field.encoding["preferred_chunks"] = {names.get(dim): size for dim, size in stored.items()}
    return field


def without_single_levels(field: xr.DataArray) -> xr.DataArray:
    """A field on a map without its axes of length one, other than the map's and the samples'."""
    kept = {*SAMPLE_DIMS, *map_dims(field)}
    single = [dim for dim, size in field.sizes.items() if size == 1 and dim not in kept]
    return field.squeeze(single, drop=True) if single and map_dims(field) else field


def ordered(field: xr.DataArray) -> xr.DataArray:
    """A field with standard names, its axes put in the standard order and direction."""
    first, last = [dim for dim in SAMPLE_DIMS if dim in field.dims], map_dims(field)
    dims = (*first, *(dim for dim in field.dims if dim not in (*first, *last)), *last)
    if dims != field.dims:
        field = field.transpose(*dims)
    indexed = field.coords.variables.keys() & set(dims)
    for dim in ("time", "lat"):
        if dim in indexed and not field.get_index(dim).is_monotonic_increasing:
            field = picked(field, {dim: np.argsort(field[dim].values, kind="stable")})
    if "lon" in indexed and not _is_continuous(lon := field.coords.variables["lon"].values):
        field = from_west(field, western_edge(lon))
    return field


def map_dims(field: xr.DataArray) -> tuple[Hashable, ...]:
    """The dimensions that latitude and longitude span."""
    coords = field.coords.variables
    spanned = (dim for axis in ("lat", "lon") if axis in coords for dim in coords[axis].dims)
    return tuple(dim for dim in dict.fromkeys(spanned) if dim not in SAMPLE_DIMS)


def western_edge(lon: np.ndarray) -> float:
    """Where longitudes start: east of their widest gap, below 0 if they then cross Greenwich."""
    circle = np.unique(np.round(lon.astype(float), 3) % 360)
    gaps = np.diff(circle, prepend=circle[-1] - 360)
    return float(circle[gaps.argmax()] - 360 if gaps.max() > 1.5 * gaps[0] else circle[0])


def east_of(lon: np.ndarray, west: float) -> np.ndarray:
    """Longitudes moved by whole turns into [west, west + 360)."""
    lon = lon.astype(float)
    return lon - 360 * np.floor((lon - west + 1e-3) / 360)


def from_west(field: xr.DataArray, west: float) -> xr.DataArray:
    """The field with longitudes that ascend from `west`, and no repeated seam."""
    lon = field["lon"].variable
    moved = east_of(lon.values, west)
    if lon.dtype != float or (moved != lon.values).any():
        field = field.assign_coords(lon=(lon.dims, moved, {"units": "degrees_east"}))
    if lon.dims != ("lon",):
        return field
    return picked(field, {"lon": np.unique(moved.round(3), return_index=True)[1]})


def picked(field: xr.DataArray, positions: Mapping[Any, np.ndarray]) -> xr.DataArray:
    """`field.isel(positions)`, which copies only if it must."""
    changes = {
        dim: compact(index)
        for dim, index in positions.items()
        if not np.array_equal(index, np.arange(field.sizes[dim]))
    }
    return field.isel(changes) if changes else field


def _is_continuous(lon: np.ndarray) -> bool:
    """Whether longitudes ascend, and start east of what is about their widest gap."""
    gaps = np.diff(lon.astype(float))
    outside = 360 - gaps.sum()
    return not len(gaps) or (gaps.min() > 0 and gaps.max() <= 1.5 * outside)
