"""Whether a field reaches the boxes and stations that an index needs."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from nlpca.conventions.areas import unit_vectors
from nlpca.conventions.units import Quantity, quantity_of
from nlpca.errors import InputError
from nlpca.grids.axes import east_of, named
from nlpca.grids.cells import describe_grid
from nlpca.grids.regions import eastwards, select_region
from nlpca.times.axis import TimeAxis
from nlpca.times.calendar import is_dates
from nlpca.times.pairing import dated_axis

_WIDEST_MARGIN = 5.0  # degrees between a box's edge and the nearest cell, however coarse the grid
_EARTH_RADIUS_KM = 6371.0
REACH_KM = 1500.0  # about half the width of either pole of the Southern Oscillation


class IndexUnavailableError(InputError):
    """The field is sound, but lacks the region, quantity or months that an index needs.

    Catch it to carry on without the index, while other bad input still stops the program.

    Examples
    --------
    >>> import nlpca
    >>> try:
    ...     nlpca.soi(nlpca.simulated_pacific(years=3))
    ... except nlpca.IndexUnavailableError:
    ...     print("SST gives no SOI")
    SST gives no SOI
    """


def dated_map(field: xr.DataArray, name: str, quantity: Quantity | None) -> xr.DataArray:
    """The field with standard axis names, if it has dates and says that it is this quantity."""
    field = named(xr.DataArray(field) if isinstance(field, np.ndarray) else field)
    if not ({"lat", "lon", "time"} <= set(field.coords) and is_dates(field.time)):
        raise IndexUnavailableError(
            f"{name} needs a map with dates, as `open_field` gives, but the axes are {field.dims}."
        )
    if quantity is not None and quantity_of(field) != quantity:
        units = field.attrs.get("units")
        found = f"is in '{units}'" if units else f"has no units and is named {field.name!r}"
        example = "degC" if quantity == "temperature" else "hPa"
        raise IndexUnavailableError(
            f"{name} needs a {quantity}, but this field {found}. Check the variable or, if it is "
            f"a {quantity}, give its units, as in field.assign_attrs(units='{example}')."
        )
    return field


def covered_box(
    field: xr.DataArray, name: str, lat: tuple[float, float], lon: tuple[float, float]
) -> xr.DataArray:
    """The field in a box, which it must cover."""
    require_box(field, name, lat, lon)
    return select_region(field, lat=lat, lon=eastwards(lon))


def require_box(
    field: xr.DataArray, name: str, lat: tuple[float, float], lon: tuple[float, float]
) -> None:
    """Raise unless the field's cells span a box to within a grid step. No value is read."""
    lats, lons = _cell_positions(field)
    lon = eastwards(lon)
    lons = east_of(lons, lon[0])
    inside = (lats >= lat[0]) & (lats <= lat[1]) & (lons <= lon[1])
    if not (inside.any() and _spans(lats, inside, lat) and _spans(lons, inside, lon)):
        raise IndexUnavailableError(
            f"{name} needs lat {lat[0]:g} to {lat[1]:g}, lon {lon[0]:g} to {lon[1]:g}, which the "
            f"field ({describe_grid(field)}) does not cover closely enough. Open the file before "
            "cropping it, or read a published index with `read_index`."
        )


def cells_near(field: xr.DataArray, lat: float, lon: float) -> dict[Hashable, np.ndarray]:
    """The positions, along each map axis, of the cells within reach of a station, nearest first."""
    cosine = unit_vectors(*_cell_positions(field)) @ unit_vectors(np.array(lat), np.array(lon))
    distance = _EARTH_RADIUS_KM * np.arccos(cosine.clip(-1, 1))
    dims = xr.broadcast(field.lat, field.lon)[0].dims
    near = distance <= REACH_KM
    cells = np.argwhere(near)[np.argsort(distance[near], kind="stable")]
    return dict(zip(dims, cells.T, strict=True))


def _cell_positions(field: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    lat, lon = xr.broadcast(field.lat.reset_coords(drop=True), field.lon.reset_coords(drop=True))
    return lat.values.astype(float), lon.values.astype(float) % 360


def _spans(positions: np.ndarray, inside: np.ndarray, edges: tuple[float, float]) -> bool:
    """Whether the cells inside come within a grid step of both edges, with no hole between."""
    steps = [np.abs(np.diff(positions, axis=axis)) for axis in range(positions.ndim)]
    if positions.ndim == 1:  # a mesh's cells may be listed a row at a time
        steps.append(np.diff(np.unique(positions)))
    step = max((np.nanmedian(along) for along in steps if along.size), default=0.0)
    margin = min(step, _WIDEST_MARGIN) * 1.001
    gaps = np.diff(np.r_[edges[0], np.unique(positions[inside]), edges[1]])
    return bool(max(gaps[0], gaps[-1]) <= margin and gaps.max() <= 2 * margin)


def require_monthly(series: xr.DataArray, name: str) -> None:
    """Raise unless there are at least two years of monthly values."""
    TimeAxis.of(series).require_monthly(name, IndexUnavailableError)
    if series["time"].size < 24:
        raise IndexUnavailableError(
            f"{name} needs at least two years. Or read a published index with `read_index`."
        )


def by_calendar_year(series: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """Float values (month, ...) for every month of the years covered, and each time's row.

    Absent months are NaN, so that nothing computed along the rows can bridge them.
    """
    axis = dated_axis(series)
    axis.require_monthly("Finding runs of months")
    months = axis.steps
    rows = months - months.min() // 12 * 12
    values = series.transpose("time", ...).values
    table = np.full((rows.max() // 12 * 12 + 12, *values.shape[1:]), np.nan)
    table[rows] = values
    return table, rows
