"""A short record on disk, cut into bands of cells that each hold all its times."""

import math
import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from nlpca.threads import thread_budget
from nlpca.tiles.chunks import finest_chunks, is_short, is_small, merged_chunks
from nlpca.tiles.matrix import Chunks, TiledMatrix, Tiles, compact, known_of, place_tile
from nlpca.tiles.passes import cluster_threads

COMPRESSED = "compressed"
"""The key of an encoding which says that the field's files are compressed NetCDF."""

_COMPRESSIONS = (COMPRESSED, "zlib", "zstd", "szip", "bzip2", "blosc")
_PARTS_OF_A_BAND = 16
_TILES_A_PROCESS = 2  # one in hand, and the next
_BYTES_WORTH_A_PROCESS = 250_000_000
_LEAST_PROCESSES = 4  # a file that is worth fewer is mostly unpacked before they have started


def is_compressed(field: xr.DataArray) -> bool:
    """Whether the field's values come straight from a compressed NetCDF file."""
    return any(map(field.encoding.get, _COMPRESSIONS))


def is_in_bands(array: Any, n_leading: int) -> bool:
    """Whether `array` is on disk and short, and each of its tiles holds whole series."""
    return _is_short_on_disk(array, n_leading) and max(array.numblocks[:n_leading]) == 1


def in_bands(field: xr.DataArray, n_leading: int) -> xr.DataArray:
    """The field in bands, if it is short and on disk. Other tiles are copied to a temporary file.

    So a compressed file is unpacked once. No copy is made on a cluster, whose workers could not
    see it, or where it would take over half of the free space, or more than a quota allows.
    """
    array = field.data
    is_ready = is_in_bands(array, n_leading) and not is_compressed(field)
    if is_ready or not _is_short_on_disk(array, n_leading):
        return field
    if "bands" not in (known := known_of(array)):
        whole_series = [(size,) for size in array.shape[:n_leading]]
        chunks = (*whole_series, *finest_chunks(array.shape[n_leading:]))
        if (copy := _copied(field, n_leading, merged_chunks(chunks, array.itemsize, 0))) is None:
            return field
        known["bands"] = copy
    field = field.copy(deep=False, data=known["bands"])
    field.encoding = {key: x for key, x in field.encoding.items() if key not in _COMPRESSIONS}
    return field


def in_whole_maps(field: xr.DataArray, n_leading: int) -> Any:
    """The field's dask array in tiles of whole maps.

    Each of those would read every band, so a large field in bands is copied as by `in_bands`.
    """
    array = field.data.rechunk(("auto",) * n_leading + (-1,) * (field.ndim - n_leading))
    if is_in_bands(field.data, n_leading) and not is_small(field.nbytes):
        copy = _copied(field, n_leading, array.chunks)
        return array if copy is None else copy
    return array


def _copied(field: xr.DataArray, n_leading: int, chunks: Chunks) -> Any:
    """A dask array of a temporary copy of the field, or None if none can be made."""
    if cluster_threads() or shutil.disk_usage(tempfile.gettempdir()).free < 2 * field.nbytes:
        return None
    import dask.array

    try:
        copy = _TemporaryCopy(field.data.copy(), n_leading, is_compressed(field))
    except OSError:  # an error of the field's own files comes again at the next read
        return None
    return dask.array.from_array(
        copy,
        chunks,
        name=f"nlpca-{uuid.uuid4().hex}",
        meta=np.ndarray,
        getitem=_TemporaryCopy.__getitem__,  # with its own, dask would ask for parts of tiles
    )


def _is_short_on_disk(array: Any, n_leading: int) -> bool:
    n_maps = math.prod(array.shape[:n_leading])
    return hasattr(array, "dask") and n_leading > 0 and is_short(n_maps, array.size // n_maps)


def _written(path: Path, shape: tuple[int, int], tiles: Tiles) -> list[np.ndarray]:
    for rows, columns, values in tiles:
        # Mapped pages count as the process's memory, so each tile maps the file anew.
        place_tile(np.memmap(path, values.dtype, "r+", shape=shape), rows, columns, values)
    return []


def _with_processes(work: Callable[[Tiles], Any], matrix: TiledMatrix, count: int) -> None:
    """NetCDF unpacks on one thread of a process, so `count` more take tiles from the other end."""
    from joblib.externals.loky import ProcessPoolExecutor  # which does not rerun the user's script

    def on_tile(i: int, j: int) -> None:
        work([(matrix.row_parts[i], matrix.column_parts[j], matrix.read(i, j))])

    places = list(np.ndindex(len(matrix.row_parts), len(matrix.column_parts)))
    pool = ProcessPoolExecutor(count)
    offered: list[Future] = []
    try:
        # No offer is taken back, since a pool with a cancelled future fails to stop its workers.
        while places:
            if sum(not future.done() for future in offered) < _TILES_A_PROCESS * count:
                offered.append(pool.submit(on_tile, *places.pop(0)))
            else:
                on_tile(*places.pop())
        for future in offered:
            future.result()
    finally:
        pool.shutdown(kill_workers=True)


class _TemporaryCopy:
    """An array in a file that goes when nothing refers to it any more."""

    def __init__(self, array: Any, n_leading: int, is_packed: bool) -> None:
        self.array, self.shape, self.dtype, self.ndim = array, array.shape, array.dtype, array.ndim
        folder, matrix = tempfile.mkdtemp(prefix="nlpca-"), TiledMatrix.of(array, n_leading)
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.file = (path := Path(folder) / "values").open("w+b")
        weakref.finalize(self, self.file.close)
        write = partial(_written, path, matrix.shape)
        worth = array.nbytes // _BYTES_WORTH_A_PROCESS
        n_helpers = min(thread_budget() - 1, worth) if worth >= _LEAST_PROCESSES else 0
        try:
            self.file.truncate(array.nbytes)
            # Running out of space in a mapped file kills the process. Only Linux can reserve it.
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(self.file.fileno(), 0, array.nbytes)
            if is_packed and n_helpers:
                _with_processes(write, matrix, n_helpers)
            else:
                matrix.summed(write)
        except BaseException:
            self.file.close()  # a notebook keeps the traceback, and with it this object
            raise
        finally:
            # An open file needs no name, and without one it goes even if the process is killed.
            shutil.rmtree(folder, ignore_errors=True)

    def __getitem__(self, place: Any) -> np.ndarray:
        if not hasattr(self, "file"):
            return self.array[place].compute(scheduler="synchronous")
        mapped = partial(np.memmap, self.file, self.dtype, "r", shape=self.shape)
        band = np.empty(mapped()[place].shape, self.dtype)
        # A band touches pages all over the file, so it too is mapped a part at a time.
        for part in np.array_split(np.arange(len(band)), min(_PARTS_OF_A_BAND, len(band))):
            band[compact(part)] = mapped()[place][compact(part)]
        return band

    def __getstate__(self) -> dict[str, Any]:
        """A pickle may outlive the file, so it goes back to the array that was copied."""
        return {name: value for name, value in vars(self).items() if name != "file"}
