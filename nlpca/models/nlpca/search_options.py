"""From NLPCA's options to the widths, penalties and seeds that each mode searches."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from nlpca.core.autoencoder.selection import Rule
from nlpca.errors import InputError
from nlpca.options import check_count, check_number, searched
from nlpca.training.search import Grid

# From free to smooth. With a penalty of 0.3 the encoder is nearly linear, and cannot double back.
_SEARCHED_PENALTIES = [0.0, 0.03, 0.3]
_NETWORKS_FOR_SEARCHED_PENALTIES = 20
_NETWORKS_OTHERWISE = 64
_MOST_NETWORKS = 10**6
_MOST_WIDTH = 1000


def search_grids(
    n_grids: int, *, hidden: Any, penalty: Any, seed: Any, n_members: int | None, selection: Rule
) -> list[Grid]:
    """One grid for each curve or surface, with the options checked and their defaults filled in."""
    given = searched("penalty", 0.0 if penalty is None else penalty)
    for value in given:
        check_number("penalty", value, zero_allowed=True)
    seeds = searched("seed", seed)
    for value in seeds:
        check_count("seed", value, least=0)

    searches_penalties = penalty is None and selection == "consensus"
    penalties = _SEARCHED_PENALTIES if searches_penalties else [float(value) for value in given]
    count = _NETWORKS_FOR_SEARCHED_PENALTIES if searches_penalties else _NETWORKS_OTHERWISE
    if n_members is not None:
        check_count("n_members", count := n_members)
    grids = [
        Grid(
            widths,
            penalties,
            [int(value) for value in seeds],
            count,
            searched=len(widths) * len(given) > 1,
            grows=searches_penalties and n_members is None,
        )
        for widths in _widths_by_grid(hidden, n_grids)
    ]
    if (size := grids[0].size) > _MOST_NETWORKS:
        raise InputError(
            f"hidden, penalty, seed and n_members ask for {size:,} networks, and the limit is "
            f"{_MOST_NETWORKS:,}. Lower n_members, or search fewer values."
        )
    return grids


def _widths_by_grid(hidden: Any, n_grids: int) -> list[list[int]]:
    nested = isinstance(hidden, Sequence) and any(isinstance(x, list | tuple) for x in hidden)
    widths = [searched("hidden", each) for each in (hidden if nested else [hidden] * n_grids)]
    if len(widths) < n_grids or len({len(each) for each in widths}) > 1:
        raise InputError(
            f"hidden={hidden!r} must hold {n_grids} lists of one length, one for each mode."
        )
    for width in chain(*widths):
        check_count("hidden", width, most=_MOST_WIDTH)
    return np.array(widths[:n_grids]).tolist()
