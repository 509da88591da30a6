"""Using several cores without spinning, so that a fit stays fast on a shared machine.

The threads of OpenMP and BLAS spin while they wait for each other. Where another program holds a
core, each small operation then waits a whole time slice. So:

- A fit runs within `one_thread()`, which keeps those libraries to the caller's thread.
- Its independent parts go through `share_out`, to threads that sleep when idle.
- A single operation that is long beside a time slice gets the libraries' threads from
  `threads_for`, and the user's own code gets them from `all_threads`.

All are put back as they were when the block ends.
"""

import ctypes
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache, lru_cache
from itertools import chain, islice
from math import ceil
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Multiply-adds that take one core about 20 ms, which is several time slices.
_WORTH_SPINNING = 1e9
_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

# Within a block: the threads that it may use, and how many of them the libraries have.
_LIMITS: ContextVar[tuple[int, int] | None] = ContextVar("thread_limits", default=None)


def thread_budget() -> int:
    """The threads that the caller may use: as many as the user gave PyTorch, or else BLAS."""
    if limits := _LIMITS.get():
        return limits[0]
    if torch := sys.modules.get("torch"):
        return min(usable_cores(), torch.get_num_threads())
    return min([usable_cores(), *_BLAS.own_counts()])


@cache
def usable_cores() -> int:
    """The cores that this process's affinity, its cgroups' quotas and a SLURM job leave it."""
    limits = [os.cpu_count() or 1, *_cgroup_quotas()]
    if hasattr(os, "sched_getaffinity"):  # only on Linux
        limits.append(len(os.sched_getaffinity(0)))
    granted = (os.environ.get(name, "") for name in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"))
    return max(1, min(limits + [int(count) for count in granted if count.isdigit()]))


@contextmanager
def one_thread() -> Iterator[None]:
    """Within the block or decorated function, PyTorch and BLAS use only the caller's thread."""
    with _library_threads(1):
        yield


@contextmanager
def all_threads() -> Iterator[None]:
    """Within the block or decorated function, PyTorch and BLAS use the whole `thread_budget`."""
    with _library_threads(thread_budget()):
        yield


@contextmanager
def only_this_thread() -> Iterator[None]:
    """`one_thread` for a thread that works beside others, which must share nothing out either."""
    token = _LIMITS.set((1, 0))
    try:
        with one_thread():
            yield
    finally:
        _LIMITS.reset(token)


def threads_for(work: float) -> AbstractContextManager[None]:
    """`all_threads` for an operation of many multiply-adds, and `one_thread` for one of few."""
    return all_threads() if work >= _WORTH_SPINNING else one_thread()


def blas_threads(count: int) -> AbstractContextManager[None]:
    """Within the block, each thread's calls to NumPy's BLAS use at most `count` threads."""
    return _BLAS.limited(count)


def share_out(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[work(item) for item in items]`, with each item on whichever thread is free first.

    The caller is one of the threads, so it never waits for another to get a core and start. `items`
    are drawn one at a time and in order, so they may come from a random generator.
    """
    budget, items = thread_budget(), iter(items)
    first = list(islice(items, budget))
    pending, drawing = enumerate(chain(first, items)), threading.Lock()
    results: dict[int, Result] = {}
    if len(first) < 2:
        return [work(item) for _, item in pending]

    def work_through() -> None:
        nonlocal pending
        _LIMITS.set((1, 1))
        try:
            while True:
                with drawing:
                    if (numbered := next(pending, None)) is None:
                        return
                results[numbered[0]] = work(numbered[1])
        finally:
            pending = enumerate(())  # after an error or Ctrl-C, the other threads take no more

    pool, helpers = _pool(budget - 1, _n_libraries()), []
    with one_thread():
        with suppress(RuntimeError):  # no thread can be started, so the caller does it all
            for _ in first[1:]:
                helpers.append(pool.submit(copy_context().run, work_through))
        try:
            copy_context().run(work_through)
        finally:
            wait(helpers := [helper for helper in helpers if not helper.cancel()])
    for helper in helpers:
        helper.result()  # raises its error, if any
    return [results[number] for number in range(len(results))]


def _n_libraries() -> int:
    return len(_libraries(process_wide=False)) + ("torch" in sys.modules)


@lru_cache(maxsize=1)
def _pool(n_threads: int, n_libraries: int) -> ThreadPoolExecutor:
    """Its threads are limited when they start, so it is replaced when a library is loaded."""
    return ThreadPoolExecutor(n_threads, "nlpca", _limit_own_thread, (1, ExitStack()))


@contextmanager
def _library_threads(count: int) -> Iterator[None]:
    if (limits := (thread_budget(), count)) == _LIMITS.get():
        yield
        return
    with ExitStack() as undo:
        undo.callback(_LIMITS.reset, _LIMITS.set(limits))
        _limit_own_thread(count, undo)
        undo.enter_context(_BLAS.limited(count))
        yield


def _limit_own_thread(count: int, undo: ExitStack) -> None:
    """Limit OpenMP and MKL. `torch.set_num_threads` would reach other threads too."""
    if torch := sys.modules.get("torch"):
        torch.get_num_threads()  # PyTorch sets both at its first use in a thread
        if limit_mkl := _mkl_limiter(torch._C.__file__):
            undo.callback(limit_mkl, limit_mkl(count))
    for library in _libraries(process_wide=False):
        undo.callback(library.set_num_threads, library.num_threads)
        library.set_num_threads(count)


@cache
def _mkl_limiter(library: str) -> Callable[[int], int] | None:
    """MKL is built into PyTorch, where threadpoolctl cannot see it. It returns the old limit."""
    return getattr(ctypes.CDLL(library), "MKL_Set_Num_Threads_Local", None)


class _Blas:
    """OpenBLAS has one limit for the whole process. It follows the latest block still open."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._wanted: dict[object, int] = {}
        self._own: dict[str, int] = {}

    def own_counts(self) -> list[int]:
        """Each library's threads as the user set them."""
        libraries = _controller(len(sys.modules)).lib_controllers
        return [self._own.get(each.filepath) or each.num_threads for each in libraries]

    @contextmanager
    def limited(self, count: int) -> Iterator[None]:
        with self.lock:
            self._wanted[block := object()] = count
            self._apply()
        try:
            yield
        finally:
            with self.lock:
                del self._wanted[block]
                self._apply()

    def _apply(self) -> None:
        latest = list(self._wanted.values())[-1:]
        for library in _libraries(process_wide=True):
            own = self._own.setdefault(library.filepath, library.num_threads)
            library.set_num_threads(min([own, *latest]))
            if library.internal_api == "openblas":  # or no other thread could set it again
                library.clear_controlling_thread()
        if not self._wanted:
            self._own.clear()


_BLAS = _Blas()


def _libraries(*, process_wide: bool) -> list[Any]:
    """The loaded libraries that have one limit for the whole process, or one for each thread."""

    def is_process_wide(library: Any) -> bool:
        uses_openmp = "openmp" in (library.user_api, getattr(library, "threading_layer", None))
        return library.internal_api != "mkl" and not uses_openmp

    loaded = _controller(len(sys.modules)).lib_controllers
    return [library for library in loaded if is_process_wide(library) == process_wide]


@lru_cache(maxsize=1)
def _controller(n_modules: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, so it is done again only after an import."""
    return ThreadpoolController()


def _cgroup_quotas() -> Iterator[int]:
    """In cores, of this process's cgroup and those above it, in either version of cgroups."""
    lines = _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        own = Path(path.lstrip("/"))
        for folder in (_CGROUPS / controllers / each for each in (own, *own.parents)):
            with suppress(OSError):
                quota, period = " ".join((folder / name).read_text() for name in names).split()
                if quota.isdigit():
                    yield ceil(int(quota) / int(period))


def _forget_threads() -> None:
    """A forked process, as in a `Pool`, lacks its parent's threads and would wait for ever."""
    _LIMITS.set(None)
    _pool.cache_clear()
    usable_cores.cache_clear()
    _BLAS.lock = threading.Lock()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    if threaded := sys.modules.get("dask.threaded"):
        vars(threaded).update(default_pool=None, pools=defaultdict(dict))


if hasattr(os, "register_at_fork"):  # not on Windows
    os.register_at_fork(after_in_child=_forget_threads)
