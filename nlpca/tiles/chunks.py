"""Arrays worked through one tile at a time, so that memory does not grow with the record.

An array in memory is a single tile, so the same code serves both.
"""

import math
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from nlpca.memory import available_memory, require_memory
from nlpca.tiles.matrix import Chunks, TiledMatrix, chunk_slices
from nlpca.tiles.passes import cluster_threads

LOAD_BELOW = 500e6  # bytes
TILE_BYTES = 42e6
READ_IN_PARTS = "read_in_parts"
"""The key of an encoding which says that a part of a stored chunk costs no more than its size."""

# A Gram matrix costs in proportion to this for each value, and here as much as five reads.
_MOST_MAPS = 2500


def evenly(size: int, most: int) -> np.ndarray:
    """At most `most` distinct positions, spread over range(size)."""
    return np.arange(size) if size <= most else np.arange(most) * size // most


def some_columns(matrix: TiledMatrix, most: int) -> TiledMatrix:
    """At most `most` columns from all over the matrix, of those that a pass has kept if any."""
    if held := matrix.sample():
        matrix = TiledMatrix.of(held.values, 1)
    return matrix.select(columns=evenly(matrix.shape[1], most))


def is_small(n_bytes: float) -> bool:
    """Whether data of this size, and the few copies that a fit makes, fit with ease."""
    return n_bytes < LOAD_BELOW and (n_bytes < LOAD_BELOW / 10 or n_bytes < available_memory() / 6)


def is_short(n_maps: int, n_cells: int) -> bool:
    """Whether a record is best known by the Gram matrix of its maps."""
    return n_maps <= _MOST_MAPS and n_maps < n_cells


def load_or_chunk(field: xr.DataArray, *, load: bool | None = None) -> xr.DataArray:
    """The field in memory if it is there or is small, else in tiles made of whole stored chunks."""
    if field.variable._in_memory:
        return field
    if is_small(field.nbytes) if load is None else load:
        return loaded(field)
    chunks = field.chunks or _stored_chunks(field)
    merged = merged_chunks(
        chunks, field.dtype.itemsize, field.dims.index("time") if "time" in field.dims else 0
    )
    require_memory(
        6 * field.dtype.itemsize * math.prod(map(max, merged)),
        "Working on one chunk of this field",
        "Store or open it in chunks of 100 MB or less.",
    )
    return (
        field if merged == field.chunks else field.chunk(dict(zip(field.dims, merged, strict=True)))
    )


def loaded(field: xr.DataArray) -> xr.DataArray:
    """`field.compute()`, but bands are read by a pass, and so in order.

    Other tiles may be parts of one tile of their source, which a pass would read again for each.
    """
    if field.chunks and len(field.chunks[0]) == 1 and field.ndim > 1 and field.size:
        values = np.asarray(TiledMatrix.of(field.data, 1)).reshape(field.shape)
        field = field.copy(deep=False, data=np.require(values, requirements="W"))
    return field.compute()


def map_tiles(change: Callable[[np.ndarray, tuple[slice, ...]], np.ndarray], array: Any) -> Any:
    """`change(values, place)` of each tile, lazily for a dask array. Shape and type must stay."""
    if isinstance(array, np.ndarray):
        return change(array, tuple(slice(0, size) for size in array.shape))
    places = [chunk_slices(sizes) for sizes in array.chunks]
    placed, name = partial(_placed, picklable(change), places), f"nlpca-{uuid.uuid4().hex}"
    return array.map_blocks(placed, name=name, meta=np.empty((0,) * array.ndim, array.dtype))


def is_read_here(field: xr.DataArray) -> bool:
    """Whether the field is on disk, and read by this process and not by a cluster."""
    return field.chunks is not None and not cluster_threads()


def read_by(field: xr.DataArray, read: Callable[[tuple[int, ...]], np.ndarray]) -> xr.DataArray:
    """The field on disk, with each tile fetched by `read` of its numbers along the axes."""
    import dask.array

    tiles = dask.array.map_blocks(
        partial(_numbered, picklable(read)),
        name=f"nlpca-{uuid.uuid4().hex}",
        chunks=field.chunks,
        meta=np.empty((0,) * field.ndim, field.dtype),
    )
    return field.copy(deep=False, data=tiles)


def picklable(function: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """A local function that `pickle` takes, so that a lazy field can go to a `Pool`'s workers."""
    from joblib import wrap_non_picklable_objects

    return wrap_non_picklable_objects(function)


def _placed(change: Callable, places: list, block: np.ndarray, block_id: tuple = ()) -> np.ndarray:
    return change(block, tuple(axis[i] for axis, i in zip(places, block_id, strict=True)))


def _numbered(read: Callable, block_id: tuple = ()) -> np.ndarray:
    return read(block_id)


def finest_chunks(shape: tuple[int, ...]) -> Chunks:
    """The lines along the last axis, into which an array without stored chunks can be cut."""
    return (*((1,) * size for size in shape[:-1]), (shape[-1],))


def _stored_chunks(field: xr.DataArray) -> Chunks:
    """The parts that a read should not cut: the file's chunks, unless bands cost no more."""
    stored, n_maps = field.encoding.get("preferred_chunks") or {}, field.sizes.get("time", 1)
    if field.encoding.get(READ_IN_PARTS) and is_short(n_maps, field.size // n_maps):
        stored = {}
    chunks = list(finest_chunks(field.shape))
    for axis, (dim, size) in enumerate(field.sizes.items()):
        if step := stored.get(dim):
            chunks[axis] = tuple(min(step, size - start) for start in range(0, size, step))
    return tuple(chunks)


def merged_chunks(chunks: Chunks, itemsize: int, time_axis: int) -> Chunks:
    """Neighbouring chunks joined to tiles that span all times, or else the whole map, if they can.

    With either, a product with the matrix and one with its transpose share a single pass.
    """
    merged, shape = list(chunks), [max(sizes) for sizes in chunks]
    others = [axis for axis in reversed(range(len(chunks))) if axis != time_axis]
    all_times = itemsize * math.prod(shape) * len(chunks[time_axis]) <= 1.5 * TILE_BYTES
    if all_times:
        shape[time_axis] = sum(chunks[time_axis])
        merged[time_axis] = (shape[time_axis],)
    for axis in others if all_times else [*others, time_axis]:
        factor = max(int(TILE_BYTES // (itemsize * math.prod(shape))), 1)
        sizes = chunks[axis]
        merged[axis] = tuple(sum(sizes[at : at + factor]) for at in range(0, len(sizes), factor))
        shape[axis] = max(merged[axis])
    return tuple(merged)
