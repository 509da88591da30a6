"""Times our code beside a peer in one run, and prints the ratio."""

import gc
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from nlpca.memory import release_freed_memory


@dataclass(frozen=True)
class Measurement:
    seconds: float
    megabytes: float
    result: Any


def measure(work: Callable[[], Any], *, repeats: int = 5, warm: bool = True) -> Measurement:
    """The least time of `repeats` calls, and the peak memory that a call adds to the process."""
    if warm:
        work()
    result, megabytes, seconds = _watched(work)
    if seconds < 2:  # the watcher would show in a short time
        seconds = min(_timed(work) for _ in range(repeats))
    return Measurement(seconds, megabytes, result)


def measure_process(folder: Path, *arguments: str, **environment: str) -> Measurement:
    """The wall time, peak resident memory and (short) output of one Python process."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.005)
        if process.poll():
            raise subprocess.CalledProcessError(process.poll(), arguments)
        return Measurement(time.perf_counter() - start, peak / 1e6, process.stdout.read())


def report(name: str, ours: Measurement, peers: dict[str, Measurement], note: str = "") -> None:
    """Print one Markdown row: our time and memory, the fastest peer's, and the ratio."""
    cells = [name, f"{ours.seconds:.3g}", f"{ours.megabytes:.0f}", "", "", "", ""]
    if peers:
        peer, best = min(peers.items(), key=lambda item: item[1].seconds)
        ratio = best.seconds / ours.seconds
        cells[3:] = [peer, f"{best.seconds:.3g}", f"{best.megabytes:.0f}", f"{ratio:.1f}"]
    print("| " + " | ".join([*cells, note]) + " |", flush=True)


def _timed(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _watched(work: Callable[[], Any]) -> tuple[Any, float, float]:
    # Or else memory that an earlier call freed would be used again, unseen.
    gc.collect()
    release_freed_memory()
    process, done = psutil.Process(), threading.Event()
    before = peak = process.memory_info().rss

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.001):
            peak = max(peak, process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    start = time.perf_counter()
    try:
        result = work()
        seconds = time.perf_counter() - start
    finally:
        done.set()
        watcher.join()
    return result, (peak - before) / 1e6, seconds
