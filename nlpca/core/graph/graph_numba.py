"""The serial steps from neighbour lists to a graph. They cost O(N k), and run on the host."""

import numpy as np

from nlpca.core.graph.minplus_numba import LANES
from nlpca.core.kernels import kernel


@kernel()
def join_pieces(neighbours: np.ndarray, roots: np.ndarray) -> int:
    """The least k at which (node, rank) lists connect all nodes, or 0 if they never do.

    `roots` starts as each node's own number, and ends as the lowest number in its piece.
    """
    n_pieces, k = len(roots), 0
    while n_pieces > 1 and k < neighbours.shape[1]:
        for node in range(len(roots)):
            low, high = node, neighbours[node, k]
            while roots[low] != roots[high]:  # Rem's union-find, with splicing
                if roots[low] > roots[high]:
                    low, high = high, low
                above = roots[high]
                roots[high] = roots[low]
                n_pieces -= above == high
                high = above
        k += 1
    for node in range(len(roots)):
        roots[node] = roots[roots[node]]
    return k if n_pieces == 1 else 0


@kernel()
def number_by_locality(neighbours: np.ndarray, places: np.ndarray, order: np.ndarray) -> None:
    """Fill `places` (all -1) and its inverse `order`, so that each 64 places hold one cluster.

    Each cluster grows breadth first, from a free neighbour of the earliest ones.
    """
    growing = frontier = unlisted = 0
    for place in range(len(places)):
        if place % LANES == 0:
            growing = place
        chosen = -1
        while chosen < 0 and frontier < place:
            origin = order[growing if growing < place else frontier]
            for rank in range(neighbours.shape[1]):
                if places[neighbours[origin, rank]] < 0:
                    chosen = neighbours[origin, rank]
                    break
            if chosen < 0 and growing < place:
                growing += 1
            elif chosen < 0:
                frontier += 1
        while chosen < 0:
            if places[unlisted] < 0:
                chosen = unlisted
            unlisted += 1
        places[chosen], order[place] = place, chosen
