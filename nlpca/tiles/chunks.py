"""Arrays worked through one tile at a time, so that memory does not grow with the record.

An array in memory is a single tile, so the same code serves both.
"""

import math
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from nlpca.memory import available_memory, require_memory
from nlpca.tiles.matrix import Chunks, chunk_slices

LOAD_BELOW = 500e6  # bytes
TILE_BYTES = 42e6


def evenly(size: int, most: int) -> np.ndarray:
    """At most `most` distinct positions, spread over range(size)."""
    return np.arange(size) if size <= most else np.arange(most) * size // most


def is_small(n_bytes: float) -> bool:
    """Whether data of this size, and the few copies that a fit makes, fit with ease."""
    return n_bytes < LOAD_BELOW and (n_bytes < LOAD_BELOW / 10 or n_bytes < available_memory() / 6)


def load_or_chunk(field: xr.DataArray, *, load: bool | None = None) -> xr.DataArray:
    """The field in memory if it is there or is small, else in tiles made of whole stored chunks."""
    if field.variable._in_memory:
        return field
    if is_small(field.nbytes) if load is None else load:
        return field.compute()
    chunks = field.chunks or _stored_chunks(field)
    merged = _merged(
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


def map_tiles(change: Callable[[np.ndarray, tuple[slice, ...]], np.ndarray], array: Any) -> Any:
    """`change(values, place)` of each tile, lazily for a dask array. Shape and type must stay."""
    if isinstance(array, np.ndarray):
        return change(array, tuple(slice(0, size) for size in array.shape))
    places = [chunk_slices(sizes) for sizes in array.chunks]

    def placed(block: np.ndarray, block_id: tuple[int, ...] = ()) -> np.ndarray:
        return change(block, tuple(axis[i] for axis, i in zip(places, block_id, strict=True)))

    name = f"nlpca-{uuid.uuid4().hex}"
    return array.map_blocks(placed, name=name, meta=np.empty((0,) * array.ndim, array.dtype))


def _stored_chunks(field: xr.DataArray) -> Chunks:
    """The file's chunks; a file without any can be cut between any two lines of its last axis."""
    stored = field.encoding.get("preferred_chunks") or {}
    chunks = []
    for dim, size in field.sizes.items():
        step = min(stored.get(dim, size if dim == field.dims[-1] else 1), size)
        chunks.append(tuple(min(step, size - start) for start in range(0, size, step)))
    return tuple(chunks)


def _merged(chunks: Chunks, itemsize: int, time_axis: int) -> Chunks:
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
