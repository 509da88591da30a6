"""Other processes for tests, and waiting for them with a time limit."""

import gc
import multiprocessing
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import ModuleType

import psutil
import pytest

ROOT = Path(__file__).parents[1]
TIME_LIMIT = 300  # seconds; only a process that hangs comes near it

_SERVER = multiprocessing.get_context("forkserver")
# Not nlpca or Numba, so that each process imports those under its own environment.
_SERVER.set_forkserver_preload(
    ["lightning.pytorch", "torch.utils.tensorboard", "xarray", "dask.array", "matplotlib.pyplot"]
)


class Forked:
    """Like `Popen([python, "-c", script, *arguments], stderr=PIPE, text=True)`, but quick to start.

    It is forked from a server that has imported the heavy libraries, which takes longer than most
    commands do. So it shows neither what a program imports, nor how the interpreter shuts down.
    """

    def __init__(self, script, *arguments, cwd=ROOT, env=None):
        self._stderr, theirs = _SERVER.Pipe(duplex=False)
        given = script, list(map(str, arguments)), cwd, os.environ | (env or {}), theirs
        self._process = _SERVER.Process(target=_run, args=given)
        with theirs:
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def send_signal(self, number):
        os.kill(self.pid, number)

    @property
    def stderr(self):
        return open(self._stderr.fileno(), closefd=False)


def _run(script, arguments, cwd, env, stderr):
    gc.freeze()  # or the collector would go over the server's objects, and so copy them all
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(stderr.fileno(), 2)
    # A test runner in the background may have been told to ignore Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv = ["-c", *arguments]
    sys.modules["__main__"] = main = ModuleType("__main__")
    exec(script, vars(main))


def wait_until(is_reached, process):
    """Fail if the process ends first. If the time limit passes first, kill it too."""
    deadline = time.monotonic() + TIME_LIMIT
    while True:
        has_ended = process.poll() is not None
        if is_reached():
            return
        assert not has_ended, f"The process ended early, with status {process.poll()}."
        if time.monotonic() > deadline:
            parent = psutil.Process(process.pid)
            for each in [*parent.children(recursive=True), parent]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            pytest.fail(f"The process was killed after {TIME_LIMIT} s.")
        time.sleep(0.02)


def outcome(process):
    """The exit status and the stderr of a process that writes no more than a pipe holds."""
    wait_until(lambda: process.poll() is not None, process)
    with process.stderr as stderr:
        return process.poll(), stderr.read()


def run_forked(script, *arguments, **options):
    """The stderr of a `Forked` script, which must succeed."""
    status, stderr = outcome(Forked(script, *arguments, **options))
    assert status == 0, stderr
    return stderr
