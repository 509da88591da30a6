"""Independent jobs that go through a field on disk side by side, so that one read serves them all.

Each job is ordinary code on a thread of its own. One that asks for a tile waits until no other is
more than a tile behind it, and whoever comes first reads the tile for the rest.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from nlpca.memory import release_freed_memory
from nlpca.threads import only_this_thread, thread_budget
from nlpca.tiles.chunks import is_read_here, read_by
from nlpca.tiles.matrix import read_block

# On a job's thread: its convoy, and its number there. That is None while it reads a tile.
_MEMBER: ContextVar[tuple["_Convoy", int | None] | None] = ContextVar("member", default=None)


def shared(field: xr.DataArray) -> xr.DataArray:
    """The same field, but the jobs of `in_convoy` share its tiles if it `is_read_here`."""
    return read_by(field, partial(_tile, field.data)) if is_read_here(field) else field


def in_convoy(jobs: Sequence[Callable[[], None]]) -> None:
    """Run the jobs, of which no more work at a time than the thread budget allows."""
    import dask

    convoy = _Convoy(len(jobs))
    # Each job then asks for its tiles on its own thread, and in order.
    in_order = dask.config.set(scheduler="synchronous", num_workers=1)
    with in_order, ThreadPoolExecutor(len(jobs) or 1) as pool:
        try:
            runs = (partial(convoy.run, number, job) for number, job in enumerate(jobs))
            for job in [pool.submit(copy_context().run, run) for run in runs]:
                job.result()
        finally:
            convoy.stop()


def let_others_pass(field: xr.DataArray) -> None:
    """For a job that has read all it needs: wait, since its work would hold up the others' read."""
    convoy, job = _MEMBER.get() or (None, None)
    if convoy and job is not None and field.chunks:
        convoy.wait_for_others(job, field.data.name, field.data.npartitions)


def _tile(array: Any, block_id: tuple[int, ...]) -> np.ndarray:
    if not (member := _MEMBER.get()):
        return read_block(array, block_id)
    convoy, job = member
    number = int(np.ravel_multi_index(block_id, array.numblocks))
    if job is not None:
        convoy.wait_for_others(job, array.name, number)
    token = _MEMBER.set((convoy, None))  # this tile may be made of another shared one
    try:
        return convoy.tile(array.name, number, partial(read_block, array, block_id))
    finally:
        _MEMBER.reset(token)


class _Convoy:
    """Which field and tile each unfinished job has come to, and the latest tiles of each field."""

    def __init__(self, n_jobs: int) -> None:
        self.positions, self.is_stopped = dict.fromkeys(range(n_jobs), 0), False
        self.moved, self.cores = threading.Condition(), threading.Semaphore(thread_budget())
        self.held: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
        self.fields: dict[int, str] = {}
        self.reading: dict[str, threading.Lock] = {}

    def run(self, job: int, work: Callable[[], None]) -> None:
        _MEMBER.set((self, job))
        try:
            with self.cores, only_this_thread():
                work()
        finally:
            with self.moved:
                del self.positions[job]
                self.moved.notify_all()
            release_freed_memory()

    def wait_for_others(self, job: int, field: str, number: int) -> None:
        """The hindmost job never waits, so all come to an end."""
        self.cores.release()
        with self.moved:
            self.fields[job], self.positions[job] = field, number
            self.moved.notify_all()
            self.moved.wait_for(
                lambda: self.is_stopped or min(self.positions.values()) >= number - 1
            )
        self.cores.acquire()
        if self.is_stopped:
            raise CancelledError

    def tile(self, field: str, number: int, read: Callable[[], np.ndarray]) -> np.ndarray:
        """A view, which tells whoever gets it that the values are borrowed."""
        if (values := self.held[field].get(number)) is None:
            with self.reading.setdefault(field, threading.Lock()):
                near = {at: x for at, x in self.held[field].items() if abs(at - number) <= 1}
                self.held[field] = near
                values = near[number] if number in near else read()
                if self._may_be_wanted(field, number):
                    near[number] = values
        return values.view()

    def stop(self) -> None:
        """After an error or Ctrl-C, each job ends at its next tile."""
        with self.moved:
            self.is_stopped = True
            self.moved.notify_all()

    def _may_be_wanted(self, field: str, number: int) -> bool:
        with self.moved:
            behind = [job for job, at in self.positions.items() if at <= number]
            return any(self.fields.get(job, field) == field for job in behind)
