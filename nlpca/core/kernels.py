"""Compiling Numba kernels: a disk cache that is never out of date, and running them on threads."""

import ast
import hashlib
import inspect
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Any

import numba
from numba.core import event

from nlpca.threads import share_out, thread_budget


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


def threaded_kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile `function(thread, n_threads, *arguments)`, to be called with `arguments` alone.

    It then runs once for each of `thread_budget()` threads. Numba's own threads are not used: they
    spin, and survive neither a fork nor, on macOS, two callers.
    """
    compiled = kernel(nogil=True, error_model="numpy", _nrt=False)(function)

    def run(*arguments: Any) -> None:
        n_threads = thread_budget()
        share_out(lambda thread: compiled(thread, n_threads, *arguments), range(n_threads))

    return run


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
