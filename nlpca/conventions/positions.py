"""Where a field's cells lie: positions in radians, on rotated grids and along stacked axes."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from nlpca.conventions.areas import RADIANS, grid_areas
from nlpca.conventions.names import names_axis
from nlpca.errors import InputError
from nlpca.times.calendar import unit_of

_NEAR = 45  # degrees; more than any grid's spacing
_ROTATED_POLE = "rotated_latitude_longitude"
# Each rotated axis's standard name, and the other names that it has beside a rotated pole.
_ROTATED = {"rlat": ("grid_latitude", "lat", "y"), "rlon": ("grid_longitude", "lon", "x")}


def with_true_positions(field: xr.DataArray, source: xr.Dataset | None) -> xr.DataArray:
    """A field on a rotated-pole grid with the latitude and longitude of each cell."""
    coords = field.coords.variables
    variables: Mapping = coords if source is None else source.variables
    # CF's long form names several, each with its coordinates: "rotated_pole: rlat rlon crs: ...".
    declared = str(field.attrs.get("grid_mapping") or field.encoding.get("grid_mapping"))
    mappings = [variables[n].attrs for n in declared.replace(":", " ").split() if n in variables]
    pole: Mapping = next((m for m in mappings if m.get("grid_mapping_name") == _ROTATED_POLE), {})
    axes = {
        axis: dim
        for axis, (standard_name, *names) in _ROTATED.items()
        for dim in coords.keys() & set(field.dims)
        if coords[dim].attrs.get("standard_name") == standard_name
        or (pole and str(dim).lower() in (axis, *names))
    }
    if len(axes) < 2 or any(c.ndim == 2 and names_axis(n, c, "lat") for n, c in coords.items()):
        return field
    field = field.rename({dim: axis for axis, dim in axes.items() if dim != axis})
    if not pole:
        return field
    lat, lon = _unrotated(field["rlat"].values, field["rlon"].values, pole)
    return field.assign_coords(lat=(("rlat", "rlon"), lat), lon=(("rlat", "rlon"), lon))


def with_positions_in_degrees(field: xr.DataArray) -> xr.DataArray:
    """A named field whose lat and lon are in degrees, fixed in time, and axes if they can be."""
    coords = field.coords.variables
    if "lat" not in coords or "lon" not in coords:
        return field
    positions = {axis: coords[axis] for axis in ("lat", "lon")}
    for axis, units in (("lat", "degrees_north"), ("lon", "degrees_east")):
        if unit_of(place := positions[axis]) in RADIANS:
            degrees = np.rad2deg(place.values.astype(float))
            place = xr.Variable(place.dims, degrees, {"units": units})
        if place.ndim == 3 and "time" in place.dims:  # WRF repeats its grid at every time
            if not place.isel(time=0).equals(place.isel(time=-1)):
                raise InputError("The grid moves with time. Interpolate it to a fixed grid first.")
            place = place.isel(time=0)
        positions[axis] = place
    if positions["lat"].ndim == 2 and (unplaced := _unplaced(**positions)).any():
        placed = xr.Variable(positions["lat"].dims, ~unplaced)
        positions = {axis: place.where(placed) for axis, place in positions.items()}
    if any(place is not coords[axis] for axis, place in positions.items()):
        field = field.assign_coords(positions)
    for axis, place in positions.items():
        if positions["lat"].dims != positions["lon"].dims and place.ndim == 1:
            field = field if place.dims == (axis,) else field.swap_dims({place.dims[0]: axis})
    return field


def with_stacked_areas(field: xr.DataArray, stacked: Mapping[str, pd.MultiIndex]) -> xr.DataArray:
    """A named field whose map was stacked into one axis, with the areas that its cells had."""
    coords = field.coords.variables
    if "cell_area" in coords or "lat" not in coords or "lon" not in coords:
        return field
    lat, lon = coords["lat"], coords["lon"]
    if lat.ndim != 1 or lat.dims != lon.dims or (index := stacked.get(str(lat.dims[0]))) is None:
        return field
    labels = [index.get_level_values(level) for level in range(index.nlevels)]
    levels = [i for c in (lat, lon) for i, v in enumerate(labels) if np.array_equal(v, c.values)]
    if len(set(levels)) > 1:
        # The index remembers the rows and columns of cells that were dropped since.
        axes = [np.sort(index.levels[level].values) for level in (levels[0], levels[-1])]
        areas = grid_areas(xr.Variable("lat", axes[0]), xr.Variable("lon", axes[1]))
        cells = tuple(np.searchsorted(a, c.values) for a, c in zip(axes, (lat, lon), strict=True))
    elif index.nlevels == 2:
        cells, plane = tuple(index.codes), np.full((2, *index.levshape), np.nan)
        plane[:, *cells] = lat.values, lon.values
        areas = grid_areas(*(xr.Variable(("y", "x"), values) for values in plane))
    else:
        return field
    return field.assign_coords(cell_area=(lat.dims, areas.values[cells])) if areas.ndim else field


def _unplaced(lat: xr.Variable, lon: xr.Variable) -> np.ndarray:
    """Which cells have no position, since an ocean model left out their all-land blocks.

    Their latitude is a fill value or, in NEMO, they all lie at (-1, -1) or at (0, 0).
    """
    unplaced = abs(lat.values) > 1e10
    for mark in (-1, 0):
        marked = ((lat == mark) & (lon % 360 == mark % 360)).values
        is_near = ((abs(lat - mark) < _NEAR) & ((lon + _NEAR) % 360 < 2 * _NEAR)).values
        # One cell may really lie there, among others, and be repeated at a seam.
        if marked.sum() > 2 or not (is_near & ~marked).any():
            unplaced |= marked
    return unplaced


def _unrotated(rlat: np.ndarray, rlon: np.ndarray, pole: Mapping) -> tuple[np.ndarray, np.ndarray]:
    """The true (lat, lon) of a rotated grid's cells, by the attributes of its CF grid mapping."""
    try:
        tilt = np.deg2rad(float(pole["grid_north_pole_latitude"]))
        meridian = float(pole["grid_north_pole_longitude"]) + 180
    except KeyError as error:
        raise InputError(f"The grid is rotated, but its grid_mapping lacks {error}.") from error
    phi = np.deg2rad(rlat.astype(float))[:, None]
    lam = np.deg2rad(rlon.astype(float) - float(pole.get("north_pole_grid_longitude", 0)))
    x, y, z = np.cos(phi) * np.cos(lam), np.cos(phi) * np.sin(lam), np.sin(phi)
    x, z = np.sin(tilt) * x - np.cos(tilt) * z, np.cos(tilt) * x + np.sin(tilt) * z
    return np.rad2deg(np.arcsin(z.clip(-1, 1))), (np.rad2deg(np.arctan2(y, x)) + meridian) % 360
