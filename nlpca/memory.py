"""Refusing work that cannot fit, before it starts."""

import ctypes
import os
import sys
from pathlib import Path

import psutil

from nlpca.errors import NotEnoughMemoryError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_memory() -> int:
    """Bytes of main memory that this process may still take, within a container or SLURM job."""
    limits = []
    if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        limits.append(int(limit))
    if megabytes := _slurm_megabytes():
        limits.append(megabytes * 2**20)
    used = psutil.Process().memory_info().rss if limits else 0
    return min([psutil.virtual_memory().available, *(limit - used for limit in limits)])


def require_memory(needed: float, work: str, remedy: str, *, available: int | None = None) -> None:
    """Raise `NotEnoughMemoryError` unless `needed` bytes fit in `available` (or main memory)."""
    available = available_memory() if available is None else available
    if needed > available:
        raise NotEnoughMemoryError(
            f"{work} needs about {needed / 1e9:,.1f} GB of memory, "
            f"but {available / 1e9:,.1f} GB is free. {remedy}"
        )


def _slurm_megabytes() -> int:
    """What SLURM's --mem or --mem-per-cpu grants the job on this node; 0 means no limit."""
    cpus = int(os.environ.get("SLURM_CPUS_ON_NODE") or os.environ.get("SLURM_CPUS_PER_TASK", "1"))
    per_node = int(os.environ.get("SLURM_MEM_PER_NODE", 0))
    return per_node or cpus * int(os.environ.get("SLURM_MEM_PER_CPU", 0))


def release_freed_memory() -> None:
    """Hand back what glibc keeps of freed arrays below 32 MB, which other threads cannot reuse."""
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)
