"""Sparse min-plus relaxation on a CPU, for 64 sources at once."""

import numpy as np

from nlpca.core.kernels import threaded_kernel
from nlpca.core.lanes import (
    FLOATS_PER_LINE,
    aligned_empty,
    below,
    loader,
    minimum,
    prefetch,
    routine,
    store,
)
from nlpca.threads import thread_budget

LANES = 64
_EDGES_AHEAD = 6
load = loader(4 * LANES)

Graph = tuple[np.ndarray, np.ndarray, np.ndarray]  # as in `Edges`


def fill_paths(
    table: np.ndarray,
    starts: np.ndarray,
    targets: np.ndarray,
    lengths: np.ndarray,
    sources: np.ndarray,
) -> None:
    """Write the path lengths of one graph into `table`, (node, source)."""
    n_nodes, n_sources = table.shape
    workers = min(thread_budget(), -(-n_sources // LANES))
    reach = aligned_empty(workers, n_nodes, LANES)
    queue = np.empty((workers, 1 << n_nodes.bit_length()), np.uint32)
    queued = np.zeros((workers, n_nodes), np.uint8)
    graph = starts, targets.view(np.uint32), lengths
    for wave in range(0, n_sources, LANES * workers):
        _fill_wave(wave, table, graph, sources, reach, queue, queued)


@threaded_kernel
def _fill_wave(
    thread: int,
    n_threads: int,
    wave: int,
    table: np.ndarray,
    graph: Graph,
    sources: np.ndarray,
    reach: np.ndarray,
    queue: np.ndarray,
    queued: np.ndarray,
) -> None:
    """Each worker takes one block of sources, counting from `wave`."""
    # Between all pairs, earlier waves have found the paths to their own nodes by symmetry.
    settled = wave if len(sources) == len(table) else 0
    for worker in range(thread, len(reach), n_threads):
        first = wave + LANES * worker
        width = min(LANES, len(sources) - first)
        if width > 0:
            own, block = reach[worker], sources[first : first + width]
            _start_block(own, table, first, width, settled)
            _relax(own, graph, block, settled, queue[worker], queued[worker])
            _finish_block(own, table, first, width)


@threaded_kernel
def sweep_small_graphs(
    thread: int,
    n_threads: int,
    table: np.ndarray,
    starts: np.ndarray,
    targets: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """Lower a (graph, node, LANES) `table` in place, for graphs that are listed side by side.

    Where sources are scattered over a graph that fits the cache, a queue would hold nearly every
    node, and sweeps to and fro are several times faster.
    """
    n_nodes = table.shape[1]
    for graph in range(thread, len(table), n_threads):
        fell, backwards = True, False
        while fell:
            fell, backwards = False, not backwards
            for place in range(n_nodes):
                node = graph * n_nodes + (n_nodes - 1 - place if backwards else place)
                best = load(table, node * LANES)
                for edge in range(np.uint64(starts[node]), np.uint64(starts[node + 1])):
                    best = minimum(load(table, targets[edge] * LANES) + lengths[edge], best)
                fell |= below(best, load(table, node * LANES)) != 0
                store(table, node * LANES, best)


@routine
def _start_block(
    reach: np.ndarray, table: np.ndarray, first: int, width: int, settled: int
) -> None:
    for node in range(settled if width == LANES else 0, len(reach)):
        for lane in range(LANES):
            reach[node, lane] = np.inf
    for tile in range(0, settled, LANES):
        for lane in range(width):
            for node in range(np.uint64(tile), np.uint64(tile + LANES)):
                reach[node, lane] = table[first + lane, node]


@routine
def _relax(
    reach: np.ndarray,
    graph: Graph,
    sources: np.ndarray,
    settled: int,
    queue: np.ndarray,
    queued: np.ndarray,
) -> None:
    """Pass each node's lengths along its edges, breadth first, again whenever one has fallen."""
    starts, targets, lengths = graph
    wrap = len(queue) - 1
    for node in range(settled):
        queue[node] = node
    head, tail = 0, settled
    for lane in range(len(sources)):
        reach[sources[lane], lane] = 0
        queue[tail] = sources[lane]
        queued[sources[lane]] = 1
        tail += 1

    while head < tail:
        node = queue[np.uint64(head & wrap)]
        head += 1
        queued[node] = 0
        here = load(reach, node * LANES)
        edge, first_edge = starts[node + 1] - 1, starts[node]
        while edge >= first_edge and targets[np.uint64(edge)] >= settled:
            target, soon = targets[np.uint64(edge)], targets[np.uint64(max(edge - _EDGES_AHEAD, 0))]
            for lane in range(0, LANES, FLOATS_PER_LINE):
                prefetch(reach, soon * LANES + lane)
            there = load(reach, target * LANES)
            offered = here + lengths[np.uint64(edge)]
            store(reach, target * LANES, minimum(offered, there))
            # Without a branch, which would be mispredicted about half the time.
            fell, waiting = np.uint8(below(offered, there) != 0), queued[target]
            queue[np.uint64(tail & wrap)] = target
            queued[target] = waiting | fell
            tail += fell > waiting
            edge -= 1


@routine
def _finish_block(reach: np.ndarray, table: np.ndarray, first: int, width: int) -> None:
    for node in range(len(reach)):
        if width == LANES:
            store(table, node * table.shape[1] + first, load(reach, node * LANES))
        else:
            for lane in range(width):
                table[node, first + lane] = reach[node, lane]
