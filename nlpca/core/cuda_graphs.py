"""Repeating many small CUDA kernels in one call, since launching them costs more than they do."""

import threading
from collections.abc import Callable

import torch

# PyTorch allows one recording at a time in a process.
_RECORDING = threading.Lock()
_THREAD = threading.local()


def recorded(launch: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """A function that repeats the kernels that `launch` starts, on the same memory.

    They do not run now. `launch` must have run before, so that they are compiled. It must neither
    wait for the device, nor leave behind a tensor that it made.
    """
    # Each graph would keep 2 MB for its temporaries, even once deleted. A thread's graphs take
    # turns, so they can share that memory, which belongs to a stream and to the latest graph.
    stream, latest = vars(_THREAD).get(str(device)) or (torch.cuda.Stream(device), None)
    graph = torch.cuda.CUDAGraph()
    # `torch.cuda.graph` would also wait for the device and empty the allocator's cache.
    with _RECORDING, torch.cuda.stream(stream):
        graph.capture_begin(latest and latest.pool(), capture_error_mode="thread_local")
        try:
            launch()
        finally:
            graph.capture_end()
    vars(_THREAD)[str(device)] = stream, graph
    return graph.replay
