"""Choosing where a fit runs."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from nlpca.errors import InputError
from nlpca.memory import available_memory
from nlpca.threads import Result, share_out

# Starting CUDA and Triton takes about 3 s, in which a CPU does about this many multiply-adds.
_WORTH_A_GPU = 1e11


def choose_device(device: str, *, work: float) -> torch.device:
    """The device named, or for "auto" a usable GPU if `work` multiply-adds repay starting it."""
    if device == "auto":
        use_gpu = work >= _WORTH_A_GPU and torch.cuda.is_available() and not _gpu_fault("cuda")
        return torch.device("cuda" if use_gpu else "cpu")
    kind, _, index = str(device).partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdigit():
        raise InputError(f"device={device!r} is not known. Use 'auto', 'cpu', 'cuda' or 'cuda:N'.")
    if kind == "cuda" and int(index or 0) >= (found := torch.cuda.device_count()):
        raise InputError(
            f"device={device!r} is absent: PyTorch {torch.__version__} sees {found} CUDA "
            "device(s). Use device='cpu', or install a CUDA build of PyTorch on a GPU machine."
        )
    if kind == "cuda" and (fault := _gpu_fault(device)):
        raise InputError(
            f"PyTorch {torch.__version__} cannot run on device={device!r} ({fault}). "
            "Use device='cpu', or install a build of PyTorch that supports this GPU."
        )
    return torch.device(device)


def _gpu_fault(device: str) -> str | None:
    """Why a GPU that torch lists cannot run a kernel, as when the build has none for its model."""
    try:
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return None


def free_memory(device: torch.device) -> int:
    """Bytes that can still be allocated on `device`."""
    if device.type != "cuda":
        return available_memory()
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def rows_at_once(row_size: int, device: torch.device, *, on_cpu: int = 2**18) -> int:
    """How many rows of scratch to work on: a cache-full on a CPU, and far more on a GPU."""
    return max(1, (on_cpu if device.type == "cpu" else 2**24) // row_size)


def row_slices(n_rows: int, row_size: int, device: torch.device) -> Iterator[slice]:
    """`n_rows` cut into runs of `rows_at_once`."""
    step = rows_at_once(row_size, device)
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def by_rows(
    work: Callable[[slice], Result], n_rows: int, row_size: int, device: torch.device
) -> list[Result]:
    """`work` on each of the `row_slices`, by `map_on`."""
    return map_on(device, work, row_slices(n_rows, row_size, device))


def map_on(
    device: torch.device, work: Callable[[Any], Result], parts: Iterable[Any]
) -> list[Result]:
    """`work` on each of `parts`: shared out between a CPU's cores, and in turn on a GPU."""
    return share_out(work, parts) if device.type == "cpu" else list(map(work, parts))
