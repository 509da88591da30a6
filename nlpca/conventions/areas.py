"""The relative areas of a grid's cells, from the positions of their centres."""

import numpy as np
import xarray as xr

from nlpca.errors import InputError


def grid_areas(lat: xr.Variable, lon: xr.Variable | None) -> xr.Variable:
    """cos(lat) on a regular grid, spanned parallelograms on a curvilinear one, or else 1."""
    if lat.dims == ("lat",):
        degrees = lat.values.astype(float)
        if (furthest := np.abs(degrees).max()) > 90.001:
            raise InputError(f"Latitudes reach {furthest:g}; they must be in degrees.")
        height = cell_widths(degrees)
        # A cell centred on a pole is a small cap, not a point.
        cap = np.deg2rad(height) / 8 * (np.abs(degrees) > 89.99)
        area = xr.Variable(
            "lat", np.maximum(np.cos(np.deg2rad(degrees)), cap) * height / height.max()
        )
        if lon is not None and lon.dims == ("lon",):
            width = cell_widths(lon.values.astype(float))
            area = area * xr.Variable("lon", width / width.max())
        return area
    if lon is not None and lat.ndim == 2 and min(lat.shape) > 1:
        centres = unit_vectors(lat.values, lon.set_dims(lat.sizes).values)
        along, across = np.gradient(centres, axis=(0, 1))
        spanned = np.linalg.norm(np.cross(along, across), axis=-1)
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
