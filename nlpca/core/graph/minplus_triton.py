"""Sparse min-plus relaxation on CUDA."""

import torch
import triton
import triton.language as tl
from torch import Tensor

TILE = {"NODES": 16, "SOURCES": 128}
OPTIONS = {"num_warps": 4, "enable_fp_fusion": True}


@triton.jit(do_not_specialize=["n_nodes", "sweep"])
def relax_tile(
    table: tl.tensor, starts: tl.tensor, targets: tl.tensor, lengths: tl.tensor,
    fell_in: tl.tensor, woken_in: tl.tensor, n_nodes: tl.tensor, n_sources: tl.tensor,
    sweep: tl.tensor, NODES: tl.constexpr, SOURCES: tl.constexpr,
) -> None:  # fmt: skip
    """Lower one tile of `table` through those neighbours that fell in this sweep or the last.

    `fell_in` holds the latest sweep in which each node fell, and `woken_in` that in which any
    neighbour of each tile did. Most tiles are asleep in most sweeps, and cost one load.

    Tiles race, harmlessly: any value read is the length of a real path, and a node that falls
    is read again in the next sweep. Node tiles vary fastest, so a panel of sources stays in L2.
    """
    panel = tl.program_id(1).to(tl.int64)
    fell_in += panel * n_nodes
    woken_in += panel * tl.num_programs(0)
    # Another tile may write this meanwhile, and the threads must all take the same branch.
    if tl.atomic_max(woken_in + tl.program_id(0), 0, sem="relaxed") >= sweep - 1:
        nodes = tl.program_id(0) * NODES + tl.arange(0, NODES)
        sources = tl.program_id(1) * SOURCES + tl.arange(0, SOURCES)
        is_node, is_source = nodes < n_nodes, (sources < n_sources)[None, :]
        firsts = tl.load(starts + nodes, mask=is_node, other=0)
        degrees = (tl.load(starts + nodes + 1, mask=is_node, other=0) - firsts).to(tl.int32)

        best = tl.full((NODES, SOURCES), float("inf"), tl.float32)
        slot, n_slots = 0, tl.max(degrees)
        while slot < n_slots:
            is_edge = slot < degrees
            neighbours = tl.load(targets + firsts + slot, mask=is_edge, other=0)
            length = tl.load(lengths + firsts + slot, mask=is_edge, other=0.0)
            fresh = tl.load(fell_in + neighbours, mask=is_edge, other=-1) >= sweep - 1
            theirs = table + neighbours.to(tl.int64)[:, None] * n_sources + sources[None, :]
            reach = tl.load(theirs, mask=fresh[:, None] & is_source, other=float("inf"))
            best = tl.minimum(best, reach + length[:, None])
            slot += 1

        ours = table + nodes.to(tl.int64)[:, None] * n_sources + sources[None, :]
        falls = best < tl.load(ours, mask=best < float("inf"), other=0.0)
        tl.store(ours, best, mask=falls)
        fell = tl.max(falls.to(tl.int32), axis=1) > 0
        tl.store(fell_in + nodes, sweep, mask=fell)
        slot, n_slots = 0, tl.max(tl.where(fell, degrees, 0))
        while slot < n_slots:
            slots = slot + tl.arange(0, 16)[None, :]
            wakes = fell[:, None] & (slots < degrees[:, None])
            woken = tl.load(targets + firsts[:, None] + slots, mask=wakes, other=0) // NODES
            tl.store(woken_in + woken, sweep, mask=wakes)
            slot += 16


class TritonSweeps:
    """Sweeps over a (node, source) table, in place."""

    def __init__(self, table: Tensor, starts: Tensor, targets: Tensor, lengths: Tensor) -> None:
        n_nodes, n_sources = table.shape
        self._grid = triton.cdiv(n_nodes, TILE["NODES"]), triton.cdiv(n_sources, TILE["SOURCES"])
        self._fell_in = table.new_zeros(self._grid[1], n_nodes, dtype=torch.int32)
        woken_in = self._fell_in.new_zeros(self._grid[::-1])
        graph = starts, targets, lengths
        self._arguments = table, *graph, self._fell_in, woken_in, n_nodes, n_sources
        self._sweep = 0

    def __call__(self, count: int) -> Tensor:
        """Run `count` sweeps; return, on the device, whether the last one changed anything."""
        with torch.cuda.device_of(self._fell_in):
            for _ in range(count):
                self._sweep += 1
                relax_tile[self._grid](*self._arguments, self._sweep, **TILE, **OPTIONS)
        return self._fell_in.max() == self._sweep
