"""One pass over the tiles of a large field, as a dask computation on threads or on a cluster."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from functools import reduce
from itertools import pairwise, takewhile
from typing import Any, TypeVar

from nlpca.errors import InputError
from nlpca.memory import release_freed_memory
from nlpca.threads import blas_threads, thread_budget

Result = TypeVar("Result")

# Each thread holds a tile and its own sums, and NetCDF lets only one of them read at a time.
_MOST_THREADS = 4
_LEAST_CLUSTER_TASKS = 4  # a cluster may still be waiting for its workers
# A graph holds the climatology and the vectors to multiply, which every worker needs.
_LARGE_GRAPHS = {"distributed.admin.large-graph-warning-threshold": "10GB"}
# Reading one tile may take a pass of its own, as where several fields lie side by side.
_IN_A_PASS = ContextVar("in_a_pass", default=False)


def run_pass(
    work: Callable[[Iterable[Any]], Result],
    items: Sequence[Any],
    join: Callable[[Result, Result], Result],
) -> Result:
    """`work` on consecutive runs of `items`, one run for each thread, with the results joined.

    A task takes a run of tiles and not one, since its sums may be larger than a tile. It runs on
    dask's current scheduler, such as a `distributed.Client`, or without one on local threads.
    `join` may overwrite its first argument.
    """
    if len(items) <= 1 or _IN_A_PASS.get():
        return work(items)
    import dask

    stoppable = _Work(work)

    def tasks(most: int) -> list[Any]:
        count, shared = min(most, len(items)), dask.delayed(stoppable, traverse=False)
        ends = [len(items) * number // count for number in range(count + 1)]
        return [shared.run(list(items[start:end])) for start, end in pairwise(ends)]

    if n_threads := cluster_threads():
        parts = tasks(n_threads)
        # A task may be run again after a worker is lost, so it must not change its inputs.
        joined = dask.delayed(lambda first, second: join(deepcopy(first), second))
        while len(parts) > 1:
            parts = [*parts[2:], joined(*parts[:2])]
        with dask.config.set(_LARGE_GRAPHS):
            return parts[0].compute()
    n_threads = dask.config.get("num_workers", None) or min(thread_budget(), _MOST_THREADS)
    release_freed_memory()  # a sixth of a large fit's peak
    with ThreadPoolExecutor(n_threads) as pool, blas_threads(max(thread_budget() // n_threads, 1)):
        try:
            return reduce(join, dask.compute(*tasks(n_threads), scheduler=_scheduler() or pool))
        finally:
            stoppable.is_stopped = True  # after an error or Ctrl-C, tasks end at their next item


def cluster_threads() -> int:
    """How many tasks a pass has on dask's current cluster; 0 if there is none."""
    nthreads = getattr(getattr(_scheduler(), "__self__", None), "nthreads", None)
    return max(sum(nthreads().values()), _LEAST_CLUSTER_TASKS) if nthreads else 0


def _scheduler() -> Any:
    """The user's choice of dask's scheduler, if any. Asking dask would import `distributed`."""
    import dask.base

    is_chosen = "distributed" in sys.modules or dask.config.get("scheduler", None)
    return dask.base.get_scheduler() if is_chosen else None


def require_readable(array: Any) -> None:
    """Raise for a dask array that lies in a cluster's memory, where a task cannot read it."""
    if (distributed := sys.modules.get("distributed")) and distributed.futures_of(array):
        raise InputError(
            "The field has been persisted on the cluster, but each worker reads its own tiles from "
            "the files. Pass it without persist(), or save it with to_zarr and open that."
        )


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Within the block, passes run on the workers of the dask scheduler at `address`, if given."""
    if address is None:
        yield
        return
    import dask

    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            "scheduler= needs dask.distributed. Install it with: pip install 'nlpca[cluster]'"
        ) from error
    try:
        # As the default, one that fails to connect would leave dask without a scheduler.
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No dask scheduler answers at scheduler={address} ({error}). Give the address that "
            "it printed, as in tcp://HOST:8786."
        ) from error
    # xarray locks the files that it writes through the current client.
    with client, client.as_current(), dask.config.set(_LARGE_GRAPHS, scheduler=client):
        yield


class _Work:
    """A function with all that it refers to, which dask sends once to each worker, unexamined."""

    def __init__(self, function: Callable[[Iterable[Any]], Any]) -> None:
        self.function, self.is_stopped = function, False

    def run(self, items: Sequence[Any]) -> Any:
        token = _IN_A_PASS.set(True)
        try:
            return self.function(takewhile(lambda _: not self.is_stopped, items))
        finally:
            _IN_A_PASS.reset(token)
