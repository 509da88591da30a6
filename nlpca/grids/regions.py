"""Boxes, periods and area means."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from nlpca.conventions.stamps import with_resolved_stamps
from nlpca.errors import InputError
from nlpca.grids.axes import as_field, east_of, from_west, map_dims, named, picked, standardised
from nlpca.grids.cells import describe_grid, flat_areas
from nlpca.tiles.chunks import load_or_chunk
from nlpca.tiles.matrix import TiledMatrix
from nlpca.tiles.sums import row_means
from nlpca.times.axis import TimeAxis

Span = Sequence[Any] | None

_EDGE = 1e-3  # degrees; a float32 coordinate on a box's edge is inside


def select_region(
    field: xr.DataArray, *, lat: Span = None, lon: Span = None, time: Span = None
) -> xr.DataArray:
    """Keep the cells whose centres lie in a box, and the times in a period. The ends count.

    Parameters
    ----------
    field : xarray.DataArray
        A field on any grid.
    lat : (south, north), optional
        Degrees.
    lon : (west, east), optional
        Going east, in either convention: (125, -69) and (125, 291) both cross the date line.
    time : (first, last), optional
        Each like 1950, "1950-06", "1950-06-15" or None.

    Returns
    -------
    xarray.DataArray
        The part, in the form of `as_field`. On a curvilinear grid, cells outside the box that share
        a row and a column with it are NaN.

    Examples
    --------
    >>> import nlpca
    >>> sst = nlpca.simulated_pacific(years=2)
    >>> box = nlpca.select_region(sst, lat=(-5, 5), lon=(-170, -120))
    >>> float(box.lon.min()), float(box.lon.max())
    (190.0, 240.0)
    """
    field = with_resolved_stamps(named(field))
    return cropped(load_or_chunk(enclosing(field, lat, lon, time)), lat, lon, time)


def cropped(field: xr.DataArray, lat: Span, lon: Span, time: Span) -> xr.DataArray:
    """`select_region` of a field that has been through `named` and `load_or_chunk`."""
    field = picked(field, _inside(field, lat, lon, time))
    if lon is not None:
        field = from_west(field, eastwards(lon)[0])
    field = standardised(field)
    if (lat is not None or lon is not None) and field["lat"].ndim == 2:
        field = field.where(xr.DataArray(_in_box(field, lat, lon))).assign_attrs(field.attrs)
    return field


def enclosing(field: xr.DataArray, lat: Span, lon: Span, time: Span) -> xr.DataArray:
    """The least block of a named field that holds the selection; files read blocks fastest."""
    inside = _inside(field, lat, lon, time)
    return field.isel({dim: slice(index[0], index[-1] + 1) for dim, index in inside.items()})


def area_mean(field: xr.DataArray) -> xr.DataArray:
    """Average each map over its area: sum(area * value) / sum(area), over cells with a value.

    Parameters
    ----------
    field : xarray.DataArray
        A field on any grid. Areas come from its `cell_area` coordinate, or else from the spacing
        of the cells' centres. Points that form no grid count equally.

    Returns
    -------
    xarray.DataArray
        The field's axes without those of the map, such as (time,).

    Examples
    --------
    >>> import nlpca
    >>> nlpca.area_mean(nlpca.simulated_pacific(years=2)).shape
    (24,)
    """
    field = as_field(field)
    if not (dims := map_dims(field)):
        raise _unplaced("An area mean", field)
    mean = row_means(TiledMatrix.of(field.data, field.ndim - len(dims)), flat_areas(field, dims))
    frame = field.isel(dict.fromkeys(dims, 0), drop=True)
    return frame.copy(deep=False, data=mean.reshape(frame.shape)).drop_encoding()


def _inside(field: xr.DataArray, lat: Span, lon: Span, time: Span) -> dict[Hashable, np.ndarray]:
    """The positions that the selection reaches, along each axis that it limits."""
    inside: dict[Hashable, np.ndarray] = {}
    if lat is not None or lon is not None:
        box = _in_box(field, lat, lon)
        if not box.values.any():
            raise InputError(
                f"The region lat={lat}, lon={lon} is empty: the data has {describe_grid(field)}. "
                "Give lat=(south, north) and lon=(west, east) within that."
            )
        inside = {dim: np.flatnonzero(box.any(set(box.dims) - {dim})) for dim in box.dims}
    if time is not None:
        if "time" not in field.dims:
            raise InputError(f"time={time} needs a time axis; the axes are {list(field.dims)}.")
        inside["time"] = np.flatnonzero(
            TimeAxis.of(field["time"].reset_coords(drop=True)).within(time)
        )
    return inside


def _in_box(field: xr.DataArray, lat: Span, lon: Span) -> xr.Variable:
    coords, inside = field.coords.variables, xr.Variable((), True)
    if "lat" not in coords or "lon" not in coords:
        raise _unplaced("A region", field)
    if lat is not None:
        south, north = sorted(_pair("lat", lat))
        if max(-south, north) > 90:
            raise InputError(f"lat={lat} goes beyond the poles. Are lat and lon swapped?")
        inside = inside & (coords["lat"] >= south - _EDGE) & (coords["lat"] <= north + _EDGE)
    if lon is not None:
        west, east = eastwards(lon)
        moved = xr.Variable(coords["lon"].dims, east_of(coords["lon"].values, west))
        inside = inside & (moved <= east + _EDGE)
    return inside


def _unplaced(task: str, field: xr.DataArray) -> InputError:
    message = f"{task} needs lat and lon, but the axes are {list(field.dims)}."
    if "rlat" in field.dims:
        message += (
            " The grid is rotated, and the grid_mapping that gives its pole is missing. Open the "
            "original file with nlpca.open_field, or add 2-D lat and lon coordinates."
        )
    elif "grid_mapping" in field.attrs:
        message += " The grid is projected: add 2-D lat and lon coordinates, for example by pyproj."
    return InputError(message)


def eastwards(lon: Sequence[Any]) -> tuple[float, float]:
    """(west, east) within 0..360, or from below 0 for a box across Greenwich."""
    west, east = _pair("lon", lon)
    width = 360 if east - west >= 360 else (east - west) % 360
    west = west % 360 - 360 * (west % 360 + width > 360)
    return west, west + width


def _pair(option: str, span: Any) -> tuple[float, float]:
    ends = (span.start, span.stop) if isinstance(span, slice) else span
    try:
        first, second = np.array(ends, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{option} must be a pair of degrees, not {span!r}.") from error
    return float(first), float(second)
