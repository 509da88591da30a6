"""Shortest paths by min-plus iteration: d(i, s) <- min over edges (i, j) of w(i, j) + d(j, s)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nlpca.core.backend import Backend, default_backend
from nlpca.core.devices import free_memory
from nlpca.core.graph.minplus_numba import fill_paths

_SWEEPS_PER_CHECK = 8
_MOST_SCRATCH_BYTES = 2**30


class Edges(NamedTuple):
    """An undirected graph in compressed rows, each edge listed from both its ends.

    Node i's edges are `starts[i]:starts[i + 1]` (int64) of `targets` (int32, ascending) and of
    `lengths` (float32).
    """

    starts: np.ndarray
    targets: np.ndarray
    lengths: np.ndarray


def shortest_paths(
    graphs: Sequence[Edges],
    sources: np.ndarray,
    device: torch.device,
    *,
    backend: Backend | None = None,
) -> Tensor:
    """Float32 path lengths (graph, node, source) in graphs of one size; infinite where none leads.

    `sources` are distinct nodes, ascending. It is fastest when nearby nodes have nearby numbers.
    """
    backend = backend or default_backend(device)
    shape = len(graphs), len(graphs[0].starts) - 1, len(sources)
    if backend == "numba":
        # NumPy asks for huge pages, which spares most of the page faults.
        found = np.empty(shape, np.float32)
        for paths, edges in zip(found, graphs, strict=True):
            fill_paths(paths, *edges, sources)
        return torch.from_numpy(found)

    table = torch.full(shape, torch.inf, dtype=torch.float32, device=device)
    table[:, torch.from_numpy(sources).to(device), torch.arange(shape[2], device=device)] = 0
    joined = [torch.from_numpy(part).to(device) for part in _side_by_side(graphs)]
    sweeps: Callable[[int], Tensor]
    if backend == "triton":
        from nlpca.core.graph.minplus_triton import TritonSweeps

        sweeps = TritonSweeps(table.flatten(0, 1), *joined)
    else:
        sweeps = _TorchSweeps(table.flatten(0, 1), *joined)
    while sweeps(_SWEEPS_PER_CHECK):
        pass
    return table


def _side_by_side(graphs: Sequence[Edges]) -> Edges:
    """A batch of graphs as one graph in several pieces."""
    n_nodes = len(graphs[0].starts) - 1
    degrees = np.concatenate([[0], *(np.diff(edges.starts) for edges in graphs)])
    return Edges(
        degrees.cumsum(),
        np.concatenate([edges.targets + place * n_nodes for place, edges in enumerate(graphs)]),
        np.concatenate([edges.lengths for edges in graphs]),
    )


class _TorchSweeps:
    """The plain form of the kernels: sweeps over a (node, source) table, in place."""

    def __init__(self, table: Tensor, starts: Tensor, targets: Tensor, lengths: Tensor) -> None:
        scratch = min(free_memory(table.device) // 4, _MOST_SCRATCH_BYTES)
        self._panels = table.split(max(1, scratch // (8 * len(targets) + 1)), dim=1)
        self._owners = torch.repeat_interleave(starts.diff())[:, None]
        self._targets, self._lengths = targets, lengths[:, None]

    def __call__(self, count: int) -> Tensor:
        """Run `count` sweeps; return, on the device, whether the last one changed anything."""
        changed = []
        for panel in self._panels:
            for _ in range(count):
                offered = panel[self._targets].add_(self._lengths)
                before = panel.clone()
                panel.scatter_reduce_(0, self._owners.expand_as(offered), offered, "amin")
            changed.append((panel < before).any())
        return torch.stack(changed).any()
