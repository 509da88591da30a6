"""Cell areas, and putting new data on a known grid."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from nlpca.conventions.areas import grid_areas, unit_vectors
from nlpca.errors import InputError
from nlpca.grids.axes import map_dims, picked

_SAME_PLACE = 2e-3  # degrees; above float32 rounding, below any grid's spacing


def cell_areas(field: xr.DataArray) -> xr.Variable:
    """Relative areas over the map's dimensions: cos(lat) on a regular grid, equal without a map.

    A `cell_area` coordinate is used if there is one. A curvilinear grid without it gets the areas
    of the parallelograms that its cell centres span.
    """
    coords = field.coords.variables
    if "cell_area" in coords:
        area = coords["cell_area"].to_base_variable().astype(float)
        return area / area.max()
    return grid_areas(coords["lat"], coords.get("lon")) if "lat" in coords else xr.Variable((), 1.0)


def flat_areas(field: xr.DataArray, dims: Sequence[Hashable]) -> np.ndarray:
    """The `cell_areas` over these axes, flattened, with 0 where one is missing."""
    areas = cell_areas(field).set_dims({dim: field.sizes[dim] for dim in dims})
    return np.nan_to_num(areas.values.ravel())


def on_grid(field: xr.DataArray, grid: xr.DataArray, whose: str) -> xr.DataArray:
    """The part of a standard field that lies on `grid`, with the grid's dimensions last."""
    if (part := cropped_to(field, grid)) is None:
        raise InputError(
            f"The data is on another grid: it has {describe_grid(field)}, but {whose} has "
            f"{describe_grid(grid)}. It must hold all of those cells; put it on them first, "
            "for example with nlpca.regrid."
        )
    return part.transpose(..., *grid.dims).assign_coords(grid.coords)


def cropped_to(field: xr.DataArray, grid: xr.DataArray) -> xr.DataArray | None:
    """The field at the cells of `grid`, in their order. None if it lacks any of them."""
    horizontal = map_dims(grid)
    curvilinear = len(horizontal) == 2 and grid["lat"].ndim == 2
    if curvilinear and len(map_dims(field)) == 2 and set(map_dims(field)) != set(horizontal):
        field = field.rename(dict(zip(map_dims(field), horizontal, strict=True)))
    if not set(grid.dims) <= set(field.dims):
        return None
    found: dict[Hashable, Any] = {dim: _by_label(field, grid, dim) for dim in grid.dims}
    if (curvilinear and map_dims(field)) or (_is_scattered(grid) and _is_scattered(field)):
        found |= _by_position(field, grid, horizontal)
    return None if any(index is None for index in found.values()) else picked(field, found)


def describe_grid(field: xr.DataArray) -> str:
    """Such as 'lat -18 to 18 (19), lon 126 to 290 (83)'."""
    axes = [field[axis] for axis in ("lat", "lon") if axis in field.coords]
    parts = [f"{a.name} {float(a.min()):g} to {float(a.max()):g} ({a.size})" for a in axes]
    spanned = map_dims(field)
    parts += [f"{size} along '{dim}'" for dim, size in field.sizes.items() if dim not in spanned]
    return ", ".join(parts)


def _by_label(field: xr.DataArray, grid: xr.DataArray, dim: Hashable) -> np.ndarray | None:
    """Where the grid's labels lie along one of the field's axes. None if any is absent."""
    if dim not in field.xindexes or dim not in grid.xindexes:
        return np.arange(grid.sizes[dim]) if field.sizes[dim] == grid.sizes[dim] else None
    have, want = field.indexes[dim], grid.indexes[dim]
    if have.equals(want):
        return np.arange(len(want))
    if dim not in ("lat", "lon"):
        index = have.get_indexer(want) if have.is_unique else np.array([-1])
        return index if index.min() >= 0 else None
    distance = np.abs((have.values - want.values[:, None].astype(float) + 180) % 360 - 180)
    index = distance.argmin(axis=1)
    # A finer grid may contain the points, but its cells are other cells.
    finer = len(index) > 1 and np.abs(np.diff(index)).min() not in (1, len(have) - 1)
    return None if finer or distance.min(axis=1).max() > _SAME_PLACE else index


def _is_scattered(field: xr.DataArray) -> bool:
    dims = map_dims(field)
    along = all(axis in field.coords and field[axis].dims == dims for axis in ("lat", "lon"))
    return len(dims) == 1 and along and dims[0] not in field.xindexes


def _by_position(
    field: xr.DataArray, grid: xr.DataArray, dims: tuple[Hashable, ...]
) -> dict[Hashable, np.ndarray | None]:
    """`_by_label` for a curvilinear grid or a mesh, whose cells are known by lat and lon alone."""
    have, want = (
        unit_vectors(*(each[axis].transpose(*dims).values for axis in ("lat", "lon")))
        for each in (field, grid)
    )
    picks = [np.arange(size) for size in want.shape[:-1]]

    def is_match() -> bool:
        return not (np.abs(have[np.ix_(*picks)] - want) > np.deg2rad(_SAME_PLACE)).any()

    if have.shape != want.shape or not is_match():
        from scipy.spatial import KDTree

        tree = KDTree(np.nan_to_num(have, nan=9.0).reshape(-1, 3))
        nearest = np.unravel_index(tree.query(np.nan_to_num(want))[1], have.shape[:-1])
        # Seams repeat some cells, so each row or column is the median of its cells' nearest.
        for axis, index in enumerate(nearest):
            placed = np.ma.masked_where(np.isnan(want[..., 0]), index).swapaxes(0, axis)
            picks[axis] = np.ma.median(placed.reshape(len(placed), -1), 1).filled(0).astype(int)
    return dict(zip(dims, picks, strict=True)) if is_match() else dict.fromkeys(dims)
