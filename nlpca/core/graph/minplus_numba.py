"""Sparse min-plus relaxation on a CPU, for 64 sources at once."""

import numpy as np

from nlpca.core.kernels import kernel
from nlpca.core.lanes import (
    aligned_empty,
    at_most,
    below,
    inlined_routine,
    least,
    loader,
    minimum,
    routine,
    store,
)
from nlpca.threads import share_out, thread_budget

LANES = 64
# In one wave. More would wake the threads less often, but make less use of symmetry.
_BLOCKS_PER_THREAD = 4
# Besides a mean edge, the horizon moves on by this share, which bounds the sweeps of a long chain.
_HASTE = 1 / 32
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
    graph = starts.view(np.uint64), targets.view(np.uint32), lengths
    mean_length = float(lengths.sum()) / max(len(lengths), 1)
    wave_size = LANES * _BLOCKS_PER_THREAD * thread_budget()

    def fill_block(first: int) -> None:
        # Between all pairs, earlier waves have found the paths to their own nodes by symmetry.
        settled = first - first % wave_size if n_sources == n_nodes else 0
        due = np.full(n_nodes + -n_nodes % LANES, np.inf, np.float32)
        scratch = aligned_empty(n_nodes, LANES), due, graph[0].copy()
        block = sources[first : first + LANES]
        _fill_block(table, graph, block, first, settled, mean_length, *scratch)

    for wave in range(0, n_sources, wave_size):
        share_out(fill_block, range(wave, min(wave + wave_size, n_sources), LANES))


@kernel(nogil=True, error_model="numpy", _nrt=False)
def _fill_block(
    table: np.ndarray, graph: Graph, sources: np.ndarray, first: int, settled: int,
    mean_length: float, reach: np.ndarray, due: np.ndarray, first_open: np.ndarray,
) -> None:  # fmt: skip
    """Fill `table`'s columns from `first` on, given the paths to the first `settled` nodes.

    `reach` takes the lengths, (node, source). A node is `due`, to be lowered from its neighbours,
    at about its distance from the nearest source; at infinity if no neighbour has fallen since it
    last was. Its edges from `first_open` on lead to nodes that are not settled.
    """
    starts, targets, _ = graph
    _start_block(reach, table, first, len(sources), settled)
    for lane, source in enumerate(sources):
        reach[source, lane] = 0
    for node in range(settled, len(reach)):
        while first_open[node] < starts[node + 1] and targets[first_open[node]] < settled:
            first_open[node] += np.uint64(1)
        _lower(reach, graph, node, starts[node], first_open[node])
        _alert(reach, graph, node, first_open[node], due)
    _relax(reach, graph, settled, mean_length, due, first_open)
    _finish_block(reach, table, first, len(sources))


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
    reach: np.ndarray, graph: Graph, settled: int, mean_length: float, due: np.ndarray,
    first_open: np.ndarray,
) -> None:  # fmt: skip
    """Sweep to and fro over the nodes that are due within a horizon, until none is due.

    The horizon moves out more slowly than a correction travels. So lengths are nearly final by the
    time that they are passed on, and a node is lowered about three times, however long the paths.
    """
    starts, horizon, backwards = graph[0], 0.0, True
    while True:
        soonest = _soonest(due, settled)
        if soonest == np.inf:
            return
        horizon = max(horizon, soonest) * (1 + _HASTE) + mean_length
        backwards = not backwards
        for n_passed in range(0, len(due) - settled, LANES):
            tile = len(due) - LANES - n_passed if backwards else settled + n_passed
            size = min(LANES, len(reach) - tile) if at_most(load(due, tile), horizon) else 0
            for place in range(size):
                node = tile + (size - 1 - place if backwards else place)
                if due[node] <= horizon:
                    due[node] = np.inf
                    if _lower(reach, graph, node, first_open[node], starts[node + 1]):
                        _alert(reach, graph, node, first_open[node], due)


@routine
def _soonest(due: np.ndarray, settled: int) -> float:
    soonest = load(due, settled)
    for tile in range(settled, len(due), LANES):
        soonest = minimum(load(due, tile), soonest)
    return least(soonest)


@inlined_routine
def _lower(reach: np.ndarray, graph: Graph, node: int, first_edge: int, end_edge: int) -> bool:
    """Take the shorter ways to `node` along a run of its edges. Returns whether there was any."""
    _, targets, lengths = graph
    best = load(reach, node * LANES)
    for edge in range(first_edge, end_edge):
        best = minimum(load(reach, targets[edge] * LANES) + lengths[edge], best)
    fell = below(best, load(reach, node * LANES)) != 0
    store(reach, node * LANES, best)
    return fell


@inlined_routine
def _alert(reach: np.ndarray, graph: Graph, node: int, first_edge: int, due: np.ndarray) -> None:
    """Make the neighbours of `node` due, from `first_edge` on, if any source has reached it."""
    starts, targets, lengths = graph
    distance = least(load(reach, node * LANES))
    if distance < np.inf:
        for edge in range(first_edge, starts[node + 1]):
            due[targets[edge]] = min(due[targets[edge]], distance + lengths[edge])


@routine
def _finish_block(reach: np.ndarray, table: np.ndarray, first: int, width: int) -> None:
    for node in range(len(reach)):
        if width == LANES:
            store(table, node * table.shape[1] + first, load(reach, node * LANES))
        else:
            for lane in range(width):
                table[node, first + lane] = reach[node, lane]
