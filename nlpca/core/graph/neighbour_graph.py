"""The union k-nearest-neighbour graph, and what to do when it is in pieces."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nlpca.core.graph.graph_numba import join_pieces, number_by_locality
from nlpca.core.graph.minplus import Edges
from nlpca.core.graph.neighbours import nearest_neighbours
from nlpca.core.graph.theiler import TheilerWindow
from nlpca.errors import InputError
from nlpca.memory import require_memory

_MOST_LISTED = 2**25  # neighbours, over all samples, in the search for a k that connects them


@dataclass(frozen=True)
class NeighbourGraph:
    """A connected graph in which sample i is node `nodes[i]`, and neighbours have near numbers.

    Edge lengths are in multiples of `unit`, so that their squares suit float32.
    """

    n_neighbors: int
    edges: Edges
    nodes: np.ndarray
    unit: float
    n_pieces: int  # before any bridging
    min_separation: int  # of the `TheilerWindow`, or 0

    def check(self, sources: np.ndarray) -> None:
        """Raise if a graph from a file is unsound, since the kernels index it unchecked."""
        (starts, targets, lengths), n_nodes = self.edges, len(self.nodes)
        if not (
            (targets.dtype, lengths.dtype, len(starts)) == (np.int32, np.float32, n_nodes + 1)
            and (starts[0], starts[-1]) == (0, len(targets))
            and (np.diff(starts) > 0).all()
            and (np.diff(sources) > 0).all()
            and (lengths >= 0).all()
            and all(0 <= part.min() <= part.max() < n_nodes for part in (targets, sources))
        ):
            raise ValueError("The neighbour graph is damaged.")


def neighbour_graph(
    rows: Tensor,
    lengths: np.ndarray,
    neighbours: np.ndarray,
    *,
    bridge: bool = False,
    window: TheilerWindow | None = None,
) -> NeighbourGraph:
    """Join each of `rows` to its (sample, k) `neighbours`, in both directions.

    `window` is the one that they were found with. A graph in pieces is an error, unless `bridge`
    joins each two at their closest samples, however near in time.
    """
    neighbours = np.ascontiguousarray(neighbours)
    n_samples, k = neighbours.shape
    ends = np.stack([np.arange(n_samples).repeat(k), neighbours.ravel()])
    lengths, n_pieces = lengths.ravel(), 1
    if not join_pieces(neighbours, roots := np.arange(n_samples)):
        labels, pieces = np.unique(roots, return_inverse=True)
        n_pieces = len(labels)
        if not bridge:
            raise InputError(f"{disconnection(k, n_pieces)} {_cure(rows, k, window)}")
        bridge_ends, bridge_lengths = _bridges(rows, pieces, n_pieces)
        ends, lengths = np.hstack([ends, bridge_ends]), np.hstack([lengths, bridge_lengths])

    nodes = np.full(n_samples, -1)
    number_by_locality(neighbours, nodes, np.empty_like(nodes))
    unit = float(lengths.max()) or 1.0
    edges = _list_edges(nodes[ends], lengths / unit, n_samples)
    return NeighbourGraph(k, edges, nodes, unit, n_pieces, window.min_separation if window else 0)


def disconnection(k: int, n_pieces: int) -> str:
    return f"At n_neighbors={k} the neighbour graph is disconnected ({n_pieces} pieces)."


def connecting_k(neighbours: np.ndarray) -> int | None:
    """The least k at which the first k of (sample, rank) `neighbours` connect all samples."""
    return join_pieces(np.ascontiguousarray(neighbours), np.arange(len(neighbours))) or None


def _list_edges(ends: np.ndarray, lengths: np.ndarray, n_nodes: int) -> Edges:
    """Links with (2, link) `ends` in compressed rows: both ways, sorted, and without repeats."""
    owners, targets = np.hstack([ends, ends[::-1]])
    keys = owners * n_nodes + targets
    order = np.argsort(keys)
    order = order[np.diff(keys[order], prepend=-1) > 0]
    starts = np.searchsorted(owners[order], np.arange(n_nodes + 1))
    return Edges(
        starts, targets[order].astype(np.int32), lengths[order % len(lengths)].astype(np.float32)
    )


def _cure(rows: Tensor, count: int, window: TheilerWindow | None) -> str:
    """What to do about a graph that `count` neighbours leave in pieces."""
    n_candidates = len(rows) - (window.most_hidden if window else 1)
    longest = max(1, min(n_candidates, _MOST_LISTED // len(rows)))
    while count < longest:
        count = min(4 * count, longest)
        if k := connecting_k(nearest_neighbours(rows, count, window=window).indices.cpu().numpy()):
            return (
                f"Use n_neighbors={k}, the smallest that connects it, or more; or pass bridge=True."
            )
    return (
        f"No n_neighbors up to {count} connects the samples. "
        "Fit the groups apart, or pass bridge=True to join them."
    )


def _bridges(rows: Tensor, pieces: np.ndarray, n_pieces: int) -> tuple[np.ndarray, np.ndarray]:
    """The ends, (2, bridge), and lengths of the shortest link between each two pieces."""
    require_memory(64 * n_pieces**2, f"Bridging {n_pieces:,} pieces", "Raise n_neighbors.")
    order = np.argsort(pieces, kind="stable")
    rows, pieces = rows[torch.from_numpy(order).to(rows.device)], pieces[order]
    firsts = np.searchsorted(pieces, np.arange(n_pieces))
    ends, lengths = [], []
    for piece in range(1, n_pieces):
        first, stop = np.searchsorted(pieces, [piece, piece + 1])
        found = nearest_neighbours(rows[first:stop], 1, rows[:first])
        gaps, landings = (part[:, 0].cpu().numpy() for part in found)
        closest = np.lexsort((gaps, pieces[:first]))[firsts[:piece]]
        ends.append(order[np.stack([closest, first + landings[closest]])])
        lengths.append(gaps[closest])
    return np.hstack(ends), np.hstack(lengths)
