"""How much of each cell of one grid lies in each cell of another."""

from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from nlpca.conventions.areas import TO_EDGES, midway_edges, unit_vectors
from nlpca.errors import InputError
from nlpca.grids.axes import east_of, map_dims, western_edge

# Cells without known edges are measured by points: this many across a cell of either grid.
_POINTS_ACROSS_SOURCE, _POINTS_ACROSS_TARGET = 3, 8
_MOST_POINTS = 4e6
_NEIGHBOURS = 8
_SLIVER = 1e-3  # of a cell's width; smaller overlaps are the rounding of float32 coordinates


def overlap_shares(source: xr.DataArray, target: xr.DataArray) -> sparse.csr_array:
    """(target cell, source cell): the share of the first's area that lies in the second.

    Both are standard fields, and cells are counted along their `map_dims`. Between rectilinear
    grids the shares are exact. A cell of any other grid is the area that is nearest to its centre.
    """
    if is_rectilinear(source) and is_rectilinear(target):
        along = (_axis_shares(source[axis], target[axis]) for axis in ("lat", "lon"))
        return sparse.kron(*along, format="csr")
    theirs, ours = _Cells(source), _Cells(target)
    lat, lon = ours.lattice(
        min(theirs.spacing / _POINTS_ACROSS_SOURCE, ours.spacing / _POINTS_ACROSS_TARGET)
    )
    rows, columns = ours.holding(lat, lon), theirs.holding(lat, lon)
    areas = np.repeat(np.cos(np.deg2rad(lat)), len(lon))
    totals = np.bincount(rows[rows >= 0], areas[rows >= 0], ours.size)
    both = (rows >= 0) & (columns >= 0)
    shares = areas[both] / totals[rows[both]]
    return sparse.csr_array((shares, (rows[both], columns[both])), (ours.size, theirs.size))


def is_rectilinear(field: xr.DataArray) -> bool:
    """Whether latitude and longitude are axes of their own."""
    return map_dims(field) == ("lat", "lon")


def _edges(axis: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's lower and upper edge: the file's, or else midway between ascending centres."""
    centres = axis.values.astype(float)
    if set(names := TO_EDGES[str(axis.name)]) <= set(axis.coords):
        lower, upper = (centres + axis[name].values for name in names)
        # Cells that no longer meet have been thinned out or coarsened since they were read.
        if len(centres) < 2 or np.median(abs(lower[1:] - upper[:-1]) / np.diff(centres)) < 0.01:
            return lower, upper
    if len(centres) < 2:
        raise InputError(
            f"A grid with a single {axis.name} does not say how wide its cells are, so it cannot "
            "be regridded. Use a larger region."
        )
    return midway_edges(centres, str(axis.name))


def _axis_shares(source: xr.DataArray, target: xr.DataArray) -> sparse.csr_array:
    theirs, ours = np.array(_edges(source)), np.array(_edges(target))[..., None]
    turns = [-720, -360, 0, 360, 720]
    if target.name == "lat":  # area is proportional to the sine of latitude
        theirs, ours, turns = np.sin(np.deg2rad(theirs)), np.sin(np.deg2rad(ours)), [0]
    lengths: Any = sum(
        (np.minimum(ours[1], theirs[1] + turn) - np.maximum(ours[0], theirs[0] + turn)).clip(0)
        for turn in turns
    )
    lengths[lengths < _SLIVER * np.minimum(ours[1] - ours[0], theirs[1] - theirs[0])] = 0
    return sparse.csr_array(lengths / (ours[1] - ours[0]))


class _Cells:
    """The cells of any grid, for finding which one holds a point."""

    def __init__(self, field: xr.DataArray) -> None:
        lat, lon = xr.broadcast(*(field[axis].reset_coords(drop=True) for axis in ("lat", "lon")))
        self.size = lat.size
        self._edges = (
            [_edges(field[axis]) for axis in ("lat", "lon")] if is_rectilinear(field) else []
        )
        if self._edges:
            self.spacing = min(float(np.median(upper - lower)) for lower, upper in self._edges)
            return
        from scipy.spatial import KDTree

        centres = unit_vectors(lat.values, lon.values)
        self._placed = np.flatnonzero(np.isfinite(centres).all(-1))
        if len(self._placed) <= _NEIGHBOURS:
            raise InputError(f"{len(self._placed)} points are too few to be regridded as a mesh.")
        self._lat, self._lon = (axis.values.ravel()[self._placed] for axis in (lat, lon))
        self._tree = KDTree(centres.reshape(-1, 3)[self._placed], balanced_tree=False)
        # A cell ends at about its corners, or it would spread over land and beyond the region.
        if centres.ndim == 3 and min(lat.shape) > 1:
            self._reach = 0.55 * np.nan_to_num(_diagonals(centres)).ravel()[self._placed]
        else:
            self._reach = 0.6 * self._tree.query(self._tree.data, [_NEIGHBOURS + 1])[0][:, 0]
        self.spacing = float(np.rad2deg(np.median(self._reach))) * 1.3

    def lattice(self, step: float) -> tuple[np.ndarray, np.ndarray]:
        """The latitudes and longitudes of evenly spaced points, `step` or so apart, on the grid."""
        if self._edges:
            spans = [(lower[0], upper[-1]) for lower, upper in self._edges]
        else:
            lon, margin = east_of(self._lon, western_edge(self._lon)), self.spacing
            spans = [
                (max(self._lat.min() - margin, -90), min(self._lat.max() + margin, 90)),
                (lon.min() - margin, min(lon.max(), lon.min() + 360 - 2 * margin) + margin),
            ]
        step = max(step, np.sqrt(np.diff(spans).prod() / _MOST_POINTS))
        if step > self.spacing / 2:
            raise InputError(
                f"The target grid, with {self.size:,} cells, is too fine for regridding to or from "
                "a grid that is not rectilinear. Choose a coarser one, or a smaller region."
            )
        step = self.spacing / np.ceil(self.spacing / step)  # as many points in each regular cell
        lat, lon = (np.arange(first + step / 2, last, step) for first, last in spans)
        return lat, lon

    def holding(self, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
        """The cell that holds each point of a lattice, flattened; -1 where none does."""
        if self._edges:
            lat_edges, lon_edges = self._edges
            row = _interval(lat, *lat_edges)[:, None]
            column = _interval((lon - lon_edges[0][0]) % 360 + lon_edges[0][0], *lon_edges)
            return np.where((row < 0) | (column < 0), -1, row * len(lon_edges[0]) + column).ravel()
        points: Any = unit_vectors(*np.broadcast_arrays(lat[:, None], lon)).reshape(-1, 3)
        distance, nearest = self._tree.query(points, distance_upper_bound=self._reach.max())
        nearest[np.isinf(distance)] = 0
        return np.where(distance <= self._reach[nearest], self._placed[nearest], -1)


def _interval(values: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Which of the ascending intervals holds each value; -1 where none does."""
    index = np.searchsorted(lower, values, side="right") - 1
    return np.where(values <= upper[index], index, -1)


def _diagonals(centres: np.ndarray) -> np.ndarray:
    """The length of each curvilinear cell's diagonal, from its (row, column, 3) unit vector.

    A side is the shorter of the steps to the two neighbours, since a cropped grid has seams.
    """
    sides = []
    for axis in (0, 1):
        steps = np.linalg.norm(np.diff(centres, axis=axis), axis=-1)
        steps[steps == 0] = np.nan  # a row that is repeated as a halo
        before, after = (np.insert(steps, at, np.nan, axis) for at in (0, steps.shape[axis]))
        sides.append(np.fmin(before, after))
    return np.hypot(*sides)
