"""The edges and relative areas of a grid's cells, from their centres or their file's bounds."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.times.calendar import unit_of

RADIANS = ("rad", "radian")
TO_EDGES = {"lat": ("to_south_edge", "to_north_edge"), "lon": ("to_west_edge", "to_east_edge")}
"""The coordinates that hold the degrees from each centre to its edges, if those are not midway."""


def grid_areas(lat: xr.Variable, lon: xr.Variable | None) -> xr.Variable:
    """cos(lat) on a regular grid, spanned parallelograms on a curvilinear one, or else 1."""
    if lat.dims == ("lat",):
        degrees = lat.values.astype(float)
        if (furthest := np.abs(degrees).max()) > 90.001:
            raise InputError(f"Latitudes reach {furthest:g}; they must be in degrees.")
        height = cell_widths(degrees)
        # A cell centred on a pole is a small cap, not a point.
        cap = np.deg2rad(height) / 8 * (np.abs(degrees) > 89.99)
        circumference = np.maximum(np.cos(np.deg2rad(degrees)), cap)
        area = xr.Variable("lat", circumference * height / height.max())
        if lon is not None and lon.dims == ("lon",):
            width = cell_widths(lon.values.astype(float))
            area = area * xr.Variable("lon", width / width.max())
        return area
    if lon is not None and lat.ndim == 2 and min(lat.shape) > 1:
        centres = unit_vectors(lat.values, lon.set_dims(lat.sizes).values)
        spanned = np.linalg.norm(np.cross(_steps(centres, 0), _steps(centres, 1)), axis=-1)
        spanned = np.where(spanned > 0, spanned, np.nanmedian(spanned))
        return xr.Variable(lat.dims, spanned / spanned.max())
    return xr.Variable((), 1.0)


def unit_vectors(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """Positions in degrees as (..., 3) points on the unit sphere."""
    lat, lon = np.deg2rad(lat.astype(float)), np.deg2rad(lon.astype(float))
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def cell_widths(centres: np.ndarray) -> np.ndarray:
    """The widths of the cells around these centres, along one axis."""
    gaps = np.abs(np.diff(centres))
    if not len(gaps) or np.ptp(gaps) < 1e-3 * gaps[0] + 1e-4:
        return np.full(len(centres), gaps[0] if len(gaps) else 1.0)
    before, after = np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]]
    # The space between two separate boxes belongs to neither.
    return np.minimum((before + after) / 2, 1.5 * np.minimum(before, after))


def midway_edges(centres: np.ndarray, axis: str) -> tuple[np.ndarray, np.ndarray]:
    """The lower and upper edges of the cells around two or more ascending centres."""
    gaps, widths = np.diff(centres), cell_widths(centres)
    # The space between two separate boxes belongs to neither.
    below, above = np.minimum([np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]]], 1.5 * widths)
    lower, upper = centres - below / 2, centres + above / 2
    if axis == "lat":  # a row reaches the pole if no other would fit, as on a Gaussian grid
        lower[centres - below < -90.001], upper[centres + above > 90.001] = -90, 90
    return lower, upper


def with_cell_bounds(field: xr.DataArray, source: xr.Dataset) -> xr.DataArray:
    """A named field with what its file's bounds add: a mesh's areas, or edges of their own."""
    coords = field.coords.variables
    if not {"lat", "lon"} <= set(coords) or (coords["lat"].ndim, coords["lon"].ndim) != (1, 1):
        return field
    corners = {}
    for axis in TO_EDGES:
        bounds = source.variables.get(coords[axis].attrs.get("bounds"))
        if bounds is not None and bounds.shape[:-1] == coords[axis].shape:
            to_degrees = np.rad2deg(1) if unit_of(coords[axis]) in RADIANS else 1
            corners[axis] = to_degrees * bounds.values.astype(float)
    if coords["lat"].dims != coords["lon"].dims:
        added = _rectilinear_cells(coords, corners)
    elif len(corners) == 2 and corners["lat"].shape[1] > 2:
        points = unit_vectors(corners["lat"], corners["lon"])
        # A cell with fewer corners has NaN for the rest.
        sides = np.nan_to_num(points - points[:, :1])
        areas = np.linalg.norm(np.cross(sides[:, :-1], sides[:, 1:]).sum(1), axis=-1)
        added = {"cell_area": xr.Variable(coords["lat"].dims, areas)}
    else:
        return field
    return field.assign_coords({name: x for name, x in added.items() if name not in coords})


def _rectilinear_cells(coords: Mapping, corners: dict[str, np.ndarray]) -> dict[str, xr.Variable]:
    """The coordinates `TO_EDGES` and `cell_area`, if any (cell, 2) `corners` are not midway."""
    added: dict[str, xr.Variable] = {}
    area = xr.Variable((), 1.0)
    for axis, names in TO_EDGES.items():
        dims, centres = coords[axis].dims, coords[axis].values.astype(float)
        if len(centres) < 2:
            return {}
        ranks = centres.argsort().argsort()
        reach = np.array(midway_edges(np.sort(centres), axis))[:, ranks] - centres
        if axis in corners and corners[axis].shape[1] == 2:
            given = np.sort((corners[axis].T - centres + 180) % 360 - 180, axis=0)
            is_sound = (given[0] < 1e-3) & (given[1] > -1e-3) & (given[0] < given[1])
            if is_sound.all() and (abs(given - reach) > 0.01 * (reach[1] - reach[0])).any():
                reach = given
                added |= {name: xr.Variable(dims, x) for name, x in zip(names, given, strict=True)}
        edges = np.sin(np.deg2rad((centres + reach).clip(-90, 90))) if axis == "lat" else reach
        area = area * xr.Variable(dims, edges[1] - edges[0])
    return added and added | {"cell_area": area}


def _steps(centres: np.ndarray, axis: int) -> np.ndarray:
    """The mean step to a cell's two neighbours along an axis, or to the one that has a position."""
    steps = np.diff(centres, axis=axis)
    before, after = (np.insert(steps, at, np.nan, axis) for at in (0, steps.shape[axis]))
    return (np.fmin(before, after) + np.fmax(before, after)) / 2
