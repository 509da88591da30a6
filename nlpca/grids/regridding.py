"""Conservative regridding between rectilinear grids, curvilinear grids and meshes."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.grids.axes import as_field, map_dims, named, ordered, standardised
from nlpca.grids.cells import cropped_to, describe_grid, flat_areas, on_grid
from nlpca.grids.maps import labelled_like
from nlpca.grids.regions import Span, eastwards
from nlpca.memory import require_memory
from nlpca.options import check_share
from nlpca.tiles.bands import in_whole_maps
from nlpca.tiles.chunks import is_small
from nlpca.tiles.matrix import TiledMatrix, Tiles

_log = logging.getLogger(__name__)

_NOTICES: ContextVar[list[str] | None] = ContextVar("regridding_notices", default=None)
_BLOCK_VALUES = 2**20  # maps are averaged a few at a time, which bounds the temporaries
_ROUNDING = 1e-4
_MARGIN = 5.0  # degrees: half a cell of each of two coarse grids
# A mesh of the ocean has no cells on land, and its coasts are not those of another grid.
_MOST_BEYOND_A_MESH = 0.05
_INSIDE = 0.9  # the share of a coarse cell that a fitted grid must cover
_COARSER = 1.05  # the ratio of two grids' cell areas beyond which they are not alike


def regrid(field: xr.DataArray, like: xr.DataArray, *, min_coverage: float = 0.5) -> xr.DataArray:
    """Average a field onto another's grid, conserving its area mean.

    A new cell gets sum(a x) / sum(a) over the old cells that have a value x, where a is the area
    that the two share. Missing cells, such as land, therefore never enter a value. Either grid may
    be rectilinear, curvilinear or a mesh. A rectilinear cell ends at its file's bounds or else
    midway to the next centre, and its overlaps are exact. Any other cell is the area nearest to its
    centre, sampled by points.

    Parameters
    ----------
    field : xarray.DataArray
        With latitudes and longitudes, and any other axes. Land must be NaN, or left out of a mesh.
    like : xarray.DataArray
        Any field on the grid that is wanted. Its values, and so its land, are not used.
    min_coverage : float
        A new cell is NaN unless this share of its area has values. 0 keeps every cell with any.

    Returns
    -------
    xarray.DataArray
        The field's other axes and then the map of `like`, in the form of `as_field`. A field that
        is on disk, or in dask, stays lazy, unless it is large and the result is small.

    Examples
    --------
    >>> import nlpca
    >>> sst = nlpca.simulated_pacific(years=2)
    >>> nlpca.regrid(sst, like=sst[:, ::3, ::5]).shape
    (24, 11, 19)
    """
    check_share("min_coverage", min_coverage, ends_allowed=True)
    from nlpca.grids.overlaps import overlap_shares

    lazy = getattr(field, "chunks", None) is not None
    field, grid = standardised(named(field)) if lazy else as_field(field), ordered(named(like))
    for name, each in (("field", field), ("like", grid)):
        if not _has_map(each):
            raise InputError(
                f"Regridding needs maps, but `{name}` has no lat and lon along its axes, "
                f"{list(each.dims)}."
            )
    shares = overlap_shares(field, grid)
    if not shares.nnz:
        raise InputError(
            f"The grids do not overlap: the field has {describe_grid(_map_of(field))}, and `like` "
            f"has {describe_grid(_map_of(grid))}."
        )
    return _averaged(field, grid, shares, min_coverage)


def on_fitted_grid(
    field: xr.DataArray, grid: xr.DataArray, whose: str = "the fitted data"
) -> xr.DataArray:
    """A standard field cropped to `grid` or, if it has other cells, regridded with a notice.

    `grid` is False or NaN at the cells that the field need not cover.
    """
    try:
        return on_grid(field, grid, whose)
    except InputError:
        if not _can_regrid(field, grid):
            raise
    from nlpca.grids.overlaps import is_rectilinear, overlap_shares

    shares = overlap_shares(field, grid)
    is_needed = grid if grid.dtype == bool else grid.notnull()
    needed = is_needed.transpose(..., *map_dims(grid)).values.reshape(-1, shares.shape[0]).any(0)
    beyond = (shares.sum(1) == 0)[needed].mean()
    theirs, ours = describe_grid(_map_of(field)), describe_grid(_map_of(grid))
    if beyond > (0 if is_rectilinear(field) else _MOST_BEYOND_A_MESH):
        raise InputError(
            f"The data is on another grid, {theirs}, which does not reach {beyond:.1%} of the "
            f"cells of {whose}, {ours}. Give a region that covers them."
        )
    field = on_grid(_averaged(field, grid, shares, 0.5), grid, whose)
    notice = f"Regridded the data from {theirs} to the grid of {whose}, {ours}."
    if (notices := _NOTICES.get()) is None:
        _log.warning(notice)
    elif notice not in notices:
        notices.append(notice)
    return field


def coarsener(
    field: xr.DataArray, grid: xr.DataArray
) -> Callable[[xr.DataArray], xr.DataArray] | None:
    """A function that averages maps on `grid` onto the field's cells, or None if none is larger.

    A fine climatology must be coarsened before it is subtracted from coarse data. Otherwise its
    detail, which the data lacks, would stay in the anomalies as a constant error.
    """
    if cropped_to(field, grid) is not None or not _can_regrid(field, grid):
        return None
    from nlpca.grids.overlaps import overlap_shares

    shares = overlap_shares(field, grid)
    sizes = shares.sum(0)  # of the field's cells, in cells of `grid`
    if sizes @ sizes <= _COARSER * sizes.sum():
        return None
    # The mean state of a cell that reaches beyond the grid is unknown, so it becomes a gap.
    inside = overlap_shares(grid, field).sum(1)[:, None] > _INSIDE
    overlaps = shares.T.multiply(flat_areas(grid, map_dims(grid))).multiply(inside).tocsr()
    return lambda maps: _averaged(maps, field, overlaps, 0)


def with_margin(lat: Span, lon: Span) -> tuple[Any, Any]:
    """A wider box, in which to read data so that it covers the cells at this one's edges whole."""
    if lat is not None:
        lat = [max(min(lat) - _MARGIN, -90), min(max(lat) + _MARGIN, 90)]
    if lon is not None:
        west, east = eastwards(lon)
        lon = [west - _MARGIN, east + _MARGIN]
    return lat, lon


@contextmanager
def regridding_notices() -> Iterator[list[str]]:
    """Collect what `on_fitted_grid` has to say in this block, instead of logging it."""
    notices: list[str] = []
    token = _NOTICES.set(notices)
    try:
        yield notices
    finally:
        _NOTICES.reset(token)


def _has_map(field: xr.DataArray) -> bool:
    is_placed = all(axis in field.coords and field[axis].ndim for axis in ("lat", "lon"))
    return is_placed and bool(map_dims(field))


def _can_regrid(field: xr.DataArray, grid: xr.DataArray) -> bool:
    """Whether both have maps. Named stations are never regridded, only matched by name."""
    dims = map_dims(grid)
    are_stations = len(dims) == 1 and dims[0] in grid.xindexes and dims[0] in field.xindexes
    return _has_map(field) and _has_map(grid) and not are_stations


def _map_of(field: xr.DataArray) -> xr.DataArray:
    """A blank map with the field's positions and areas, and none of its other labels."""
    dims = map_dims(field)
    return labelled_like(field, dims, np.zeros([field.sizes[dim] for dim in dims], bool))


def _averaged(
    field: xr.DataArray, grid: xr.DataArray, shares: Any, min_coverage: float
) -> xr.DataArray:
    """The field's means on `grid`, by (new cell, old cell) `shares`. Lazy ones may stay so."""
    old, new = map_dims(field), _map_of(grid)
    used = np.unique(shares.indices)  # few of a global field's cells, for a small region
    weights = shares[:, used].T.tocsr().astype(field.dtype)
    least = max(min_coverage - _ROUNDING, np.finfo(field.dtype).tiny)

    def add_up(n_maps: int, tiles: Tiles) -> tuple[np.ndarray, np.ndarray]:
        total, covered = np.zeros((2, n_maps, new.size), weights.dtype)
        for rows, columns, block in tiles:
            own, n_parts = weights[columns], block.size // _BLOCK_VALUES + 1
            for part in np.array_split(np.arange(len(block)), min(n_parts, len(block))):
                present, at = ~np.isnan(block[part]), np.arange(n_maps)[rows][part]
                covered[at] += present.astype(weights.dtype) @ own
                total[at] += np.where(present, block[part], 0) @ own
        return total, covered

    def average(values: Any) -> np.ndarray:
        maps = TiledMatrix.of(values, values.ndim - len(old)).select(columns=used)
        require_memory(
            2 * len(maps) * new.size * values.itemsize,
            f"Regridding {len(maps):,} maps to {new.size:,} cells",
            "Choose a coarser grid, or give the field in smaller dask chunks.",
        )
        total, covered = maps.summed(partial(add_up, len(maps)))
        covered[covered < least] = np.nan
        return np.divide(total, covered, out=total).reshape(*values.shape[: -len(old)], *new.shape)

    # Joining a large field's bands into whole maps would hold all of it in memory.
    shrinks = is_small(2 * field.nbytes * new.size / shares.shape[1]) and not is_small(field.nbytes)
    if stays_lazy := field.chunks and not shrinks:
        field = field.transpose(..., *old)
        field = field.copy(deep=False, data=in_whole_maps(field, field.ndim - len(old)))
    means = xr.apply_ufunc(
        average,
        field,
        input_core_dims=[old],
        output_core_dims=[new.dims],
        exclude_dims=set(old),
        keep_attrs=True,
        dask="parallelized" if stays_lazy else "allowed",
        output_dtypes=[field.dtype],
        dask_gufunc_kwargs={"output_sizes": new.sizes},
    )
    stale = ("cell_measures", "grid_mapping", "coordinates")
    means.attrs = {key: value for key, value in field.attrs.items() if key not in stale}
    return means.assign_coords(new.coords)
