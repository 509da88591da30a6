"""Exact nearest neighbours on a CPU, with no distance matrix.

Distances are summed from differences, so nothing cancels and duplicates lie at exactly zero.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from nlpca.core.kernels import threaded_kernel
from nlpca.core.lanes import (
    FLOATS_PER_LINE,
    HAS_WIDE_REGISTERS,
    aligned_empty,
    at_most,
    loader,
    prefetch,
    routine,
    store,
)
from nlpca.threads import thread_budget

_TILE = 64
# Four vectors of this size, and one more, must fit in the registers.
_BYTES = 256 if HAS_WIDE_REGISTERS else 64
load = loader(_BYTES)
# So many features of a tile stay in the L1 cache, and short sums round less.
_FEATURES = 48
# There is a round for each group. More share the work more evenly, and leave fewer tiles in order
# within a group, but wake the threads more often.
_LEAST_GROUPS, _GROUPS_PER_THREAD = 15, 8

Lists = tuple[np.ndarray, np.ndarray, np.ndarray]
Window = tuple[np.ndarray, int]  # a `TheilerWindow`


def nearest_squared(
    rows: np.ndarray, count: int, queries: np.ndarray | None, window: Window
) -> tuple[np.ndarray, np.ndarray]:
    """Squared distances and indices, (query, count), ascending and then by index.

    Both arrays are C-contiguous and of one dtype. With no queries, each row's nearest others
    outside its `window`.
    """
    symmetric = queries is None
    queries = rows if queries is None else queries
    panels = _transposed_tiles(queries)
    tiles = aligned_empty(thread_budget(), _TILE, _TILE, dtype=panels.dtype)
    squares = np.full((len(queries), count + 1), np.inf, rows.dtype)
    indices = np.full((len(queries), count + 1), len(rows))
    limits = np.full(len(panels) * _TILE, np.inf, rows.dtype)
    lists = squares, indices, limits
    most_groups = _LEAST_GROUPS + _GROUPS_PER_THREAD * len(tiles)
    n_groups = min(-(-len(rows) // _TILE), most_groups) | symmetric
    # In order, each tile of a drifting series would displace the whole of a list.
    for turn in np.random.default_rng(0).permutation(n_groups):
        _play_round(turn, n_groups, symmetric, rows, panels, tiles, window, lists)
    return squares[:, :count], indices[:, :count]


def _transposed_tiles(queries: np.ndarray) -> np.ndarray:
    """(tile, feature, query in the tile), with zeros after the last query."""
    (n_whole, n_left), n_features = divmod(len(queries), _TILE), queries.shape[1]
    panels = aligned_empty(n_whole + bool(n_left), n_features, _TILE, dtype=queries.dtype)
    panels[:n_whole] = queries[: n_whole * _TILE].reshape(n_whole, _TILE, n_features).mT
    panels[n_whole:] = 0
    panels[n_whole:, :, :n_left] = queries[n_whole * _TILE :].T
    return panels


@threaded_kernel
def _play_round(
    thread: int,
    n_threads: int,
    turn: int,
    n_groups: int,
    symmetric: bool,
    rows: np.ndarray,
    panels: np.ndarray,
    tiles: np.ndarray,
    window: Window,
    lists: Lists,
) -> None:
    """Offer one group of rows to each tile of queries. No two threads share a list in a round.

    Group g holds the tiles g, g + n_groups, g + 2 n_groups and so on.
    """
    tile = tiles[thread]
    for task in range(thread, n_groups // 2 + 1 if symmetric else len(panels), n_threads):
        askers, offerers = task, turn
        if symmetric:
            # Round robin: each pair of groups meets once, and no group twice a round.
            askers, offerers = (turn + task) % n_groups, (turn - task) % n_groups
        for asking in range(askers, len(panels), n_groups if symmetric else len(panels)):
            # Within one group, each pair of tiles meets once.
            end = asking * _TILE + 1 if symmetric and not task else len(rows)
            for first in range(offerers * _TILE, end, n_groups * _TILE):
                _square_distances(rows, first, panels[asking], tile)
                _offer_tile(tile, first, asking * _TILE, symmetric, window, lists)


@routine
def _square_distances(rows: np.ndarray, first: int, panel: np.ndarray, tile: np.ndarray) -> None:
    """Fill a (row, query) tile from 64 rows and a (feature, query) panel. The last row pads it."""
    for at in range(_TILE):
        for lane in range(_TILE):
            tile[at, lane] = 0
    zero, last = load(tile, 0), len(rows) - 1
    for start in range(0, len(panel), _FEATURES):
        stop = min(start + _FEATURES, len(panel))
        for at in range(0, min(_TILE, len(rows) - first), 4):
            # Waiting for the next features of wide rows would take as long as the arithmetic.
            if stop < len(panel):
                for soon in range(4):
                    for ahead in range(0, _FEATURES, FLOATS_PER_LINE):
                        prefetch(rows, (first + at + soon) * len(panel) + stop + ahead)
                        prefetch(panel, stop * _TILE + (at + soon) * _FEATURES + ahead)
            a, b = first + at, min(first + at + 1, last)
            c, d = min(first + at + 2, last), min(first + at + 3, last)
            for lane in range(0, _TILE, _BYTES // panel.itemsize):
                to_a = to_b = to_c = to_d = zero
                for feature in range(np.uint64(start), np.uint64(stop)):
                    column = load(panel, np.int64(feature) * _TILE + lane)
                    gap = column - rows[a, feature]
                    to_a += gap * gap
                    gap = column - rows[b, feature]
                    to_b += gap * gap
                    gap = column - rows[c, feature]
                    to_c += gap * gap
                    gap = column - rows[d, feature]
                    to_d += gap * gap
                place = at * _TILE + lane
                for part in (to_a, to_b, to_c, to_d):
                    store(tile, place, load(tile, place) + part)
                    place += _TILE


@routine
def _offer_tile(
    tile: np.ndarray,
    first_row: int,
    first_query: int,
    symmetric: bool,
    window: Window,
    lists: Lists,
) -> None:
    """Enter into the sorted lists those distances that are within a list's last one."""
    squares, indices, limits = lists
    steps, min_separation = window
    both_ways = symmetric and first_query != first_row
    for at in range(min(_TILE, len(steps) - first_row)):
        row = first_row + at
        for lane in range(0, _TILE, _BYTES // tile.itemsize):
            found = load(tile, at * _TILE + lane)
            for reverse in range(1 + both_ways):
                if reverse:
                    wanted = at_most(found, limits[row])
                else:
                    wanted = at_most(found, load(limits, first_query + lane))
                while wanted:
                    column = lane + trailing_zeros(wanted)  # type: ignore[call-arg]
                    wanted &= wanted - 1
                    query, square = first_query + column, tile[at, column]
                    if query >= len(squares):
                        continue
                    if symmetric and abs(steps[row] - steps[query]) < min_separation:
                        continue
                    owner, other = (row, query) if reverse else (query, row)
                    limits[owner] = _insert(squares, indices, np.uint64(owner), square, other)


@routine
def _insert(squares: np.ndarray, indices: np.ndarray, owner: int, square: float, row: int) -> float:
    """Put a row in its place in a sorted list, whose last slot is spare; return the new limit."""
    place, one = np.uint64(squares.shape[1] - 1), np.uint64(1)
    while place:
        ahead = squares[owner, place - one]
        if ahead <= square and (ahead < square or indices[owner, place - one] < row):
            break
        squares[owner, place], indices[owner, place] = ahead, indices[owner, place - one]
        place -= one
    squares[owner, place], indices[owner, place] = square, row
    return squares[owner, -2]
