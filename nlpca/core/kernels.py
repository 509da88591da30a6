"""Compiling Numba kernels: a disk cache that is never out of date, and safe use of threads."""

import ast
import hashlib
import inspect
import logging
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache, partial
from types import FunctionType
from typing import Any

import numba
import torch
from numba.core import cgutils, event

from nlpca.core.lanes import intrinsic

# Numba's `workqueue` threading layer aborts Python if two threads enter it at once.
_WORKQUEUE_LOCK = threading.Lock()


class _CompilingNotice(event.Listener):
    """Says once why the program pauses. Loading a kernel from the cache is no such event."""

    _said = False

    def on_start(self, started: event.Event) -> None:
        if not self._said and started.data["dispatcher"].py_func.__module__.startswith("nlpca."):
            self._said = True
            logging.getLogger(__name__).warning(
                "Compiling nlpca's fast code for this computer. It takes some seconds, and is "
                "kept for later runs."
            )

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompilingNotice())


def kernel(**options: Any) -> Callable[[Any], Any]:
    """Like `numba.njit(cache=True, **options)`, but recompiled when anything that it uses changes.

    Numba checks only the kernel's own file, though the constants and functions that the file
    imports are compiled in too, and its cache outlives an upgrade. It names each cache file after
    the function, so the name is given a digest of the options and of all those sources.
    """

    def compile_lazily(function: FunctionType) -> Any:
        sources = sources_behind(function.__module__)
        digest = hashlib.sha256(repr((options, sorted(sources.items()))).encode()).hexdigest()
        renamed = FunctionType(function.__code__, function.__globals__)
        renamed.__qualname__ = f"{function.__qualname__}_{digest[:16]}"
        dispatcher = numba.njit(**options)(renamed)
        with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
            dispatcher.enable_caching()
        return dispatcher

    return compile_lazily


def threaded_kernel(function: Callable[..., None]) -> Callable[..., Callable[[], None]]:
    """Turn `function(thread, n_threads, *arguments)` into `bind(*arguments)`.

    Each call of what `bind` returns runs the function once on every thread. The threads call it by
    its address, since Numba takes seconds to optimise a large function again inside a `prange`.
    One thread leaves Numba's pool alone. A forked process needs that, as GNU OpenMP's pool does not
    survive a fork.
    """
    compiled = kernel(nogil=True, error_model="numpy", _nrt=False)(function)

    def bind(*arguments: Any) -> Callable[[], None]:
        if (n_threads := share_torch_threads()) == 1:
            return partial(compiled, 0, 1, *arguments)
        compiled.compile(signature := tuple(map(numba.typeof, (0, 1, *arguments))))
        built = compiled.overloads[signature]
        address = built.library.get_pointer_to_function(built.fndesc.llvm_func_name)

        def run() -> None:
            with _thread_pool_guard():
                _on_threads(address, n_threads, arguments)

        return run

    return bind


def share_torch_threads() -> int:
    """Give Numba as many threads as torch has, so that one setting limits both. Returns them."""
    torch_threads = torch.get_num_threads()
    threads = min(torch_threads, numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    if threads > 1:
        numba.set_num_threads(threads)
        # Numba's OpenMP layer resets the shared thread count when it first starts.
        torch.set_num_threads(torch_threads)
    return threads


@cache
def _thread_pool_guard() -> AbstractContextManager[Any]:
    numba.get_num_threads()  # Numba chooses its layer on first use.
    return _WORKQUEUE_LOCK if numba.threading_layer() == "workqueue" else nullcontext()


def sources_behind(module: str) -> dict[str, str]:
    """The source of a module, and of all in its package that it imports, directly or not."""
    package = module.partition(".")[0]
    sources, pending = {}, [module]
    while pending:
        name = pending.pop()
        if name not in sources and name.startswith(f"{package}.") and name in sys.modules:
            sources[name] = inspect.getsource(sys.modules[name])
            pending += _imported_names(sources[name])
    return sources


@cache
def _imported_names(source: str) -> list[str]:
    """Every dotted name in the top-level imports that may be a module. All must be absolute."""
    names = []
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
    return names


@intrinsic
def _call(_: Any, address: Any, thread: Any, n_threads: Any, arguments: Any) -> Any:
    """Call a compiled function that returns nothing with (thread, n_threads, *arguments)."""
    kinds = (numba.intp, numba.intp, *arguments)

    def generate(context: Any, builder: Any, _: Any, given: Any) -> None:
        kind = context.call_conv.get_function_type(numba.none, kinds)
        function = builder.inttoptr(given[0], kind.as_pointer())
        values = (*given[1:3], *cgutils.unpack_tuple(builder, given[3]))
        context.call_conv.call_function(builder, function, numba.none, kinds, values)

    return numba.none(numba.intp, numba.intp, numba.intp, arguments), generate


@kernel(parallel=True)
def _on_threads(address: int, n_threads: int, arguments: tuple[Any, ...]) -> None:
    for thread in numba.prange(n_threads):
        _call(address, thread, n_threads, arguments)
