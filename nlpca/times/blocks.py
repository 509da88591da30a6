"""Time cut into blocks, which are held out or resampled whole because neighbouring times are alike.

Only whole numbers of steps are needed here, so the estimators on rows use this module too.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nlpca.errors import InputError

N_BLOCKS = 7


def blocks_of_length(steps: np.ndarray, length: int, *, at_least: int = 1) -> np.ndarray:
    """Each step's block, numbered from 0, where a block spans `length` steps.

    A short record gets shorter blocks, so that it has `at_least` that many.
    """
    length = max(1, min(length, len(np.unique(steps)) // at_least))
    return np.unique((steps - steps.min()) // length, return_inverse=True)[1]


def equal_blocks(steps: np.ndarray, n_blocks: int) -> np.ndarray:
    """Each step's block, from 0, when the distinct steps are cut into `n_blocks` equal runs."""
    distinct, rank = np.unique(steps, return_inverse=True)
    sizes = [len(run) for run in np.array_split(distinct, n_blocks)]
    return np.repeat(np.arange(n_blocks), sizes)[rank]


def block_sums(left: np.ndarray, right: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """(block, i, j): each block's sum of left[:, i] * right[:, j] over its rows."""
    rows = np.split(np.argsort(blocks, kind="stable"), np.cumsum(np.bincount(blocks))[:-1])
    return np.stack([left[own].T @ right[own] for own in rows])


def jackknife(estimates: np.ndarray, used: Any = True) -> tuple[Any, Any]:
    """The standard error and its degrees of freedom, from (block, ...) leave-one-out estimates.

    The degrees of freedom are Satterthwaite's: few, if a few blocks make most of the variance.
    `used` is False where a block holds no data. With fewer than three blocks both are NaN.
    """
    used = np.broadcast_to(used, estimates.shape)
    n_blocks = np.where(used.sum(0) > 2, used.sum(0), np.nan)

    def squared_departures(values: np.ndarray) -> np.ndarray:
        return np.where(used, values - values.sum(0, where=used) / n_blocks, 0) ** 2

    squares = squared_departures(estimates)
    unevenness = np.maximum(squared_departures(squares).sum(0), np.finfo(float).tiny)
    degrees_of_freedom = np.clip(2 * squares.sum(0) ** 2 / unevenness, 2, n_blocks - 1)
    return np.sqrt((n_blocks - 1) / n_blocks * squares.sum(0)), degrees_of_freedom


@dataclass(frozen=True)
class Folds:
    """Boolean (fold, row) masks of the rows that test, and of those that train."""

    test: np.ndarray
    train: np.ndarray


def fold_gap(apart: int, *, look_ahead: int = 0, look_back: int = 0) -> int:
    """The steps to leave out beside a test block, so that the data of any two rows stay `apart`.

    A centred mean reaches `look_ahead` steps to either side, from a test row and from a training
    row alike. Lags reach `look_back` steps further into the past.
    """
    return apart + 2 * look_ahead + look_back


def blocked_folds(
    steps: np.ndarray, n_folds: int, *, gap: int | tuple[int, int], used: np.ndarray | None = None
) -> Folds:
    """Runs of consecutive steps as test blocks, with `gap` steps unused on each side.

    A pair gives the gaps before and after a block. Only the rows in the mask `used`, by default
    all, test or train.
    """
    before, after = gap if isinstance(gap, tuple) else (gap, gap)
    used = np.ones(len(steps), dtype=bool) if used is None else used
    distinct = distinct_steps(steps[used], n_folds)
    blocks, folds = equal_blocks(distinct, n_folds), np.arange(n_folds)[:, None]
    first = distinct[np.searchsorted(blocks, folds)]
    last = distinct[np.searchsorted(blocks, folds, side="right") - 1]
    train = ((steps < first - before) | (steps > last + after)) & used
    if not train.any(axis=1).all():
        raise InputError(
            f"{len(distinct)} usable times are too few for {n_folds} blocks with {gap} time steps "
            "left out on each side: nothing remains to train on. Use a longer record."
        )
    return Folds((first <= steps) & (steps <= last) & used, train)


def distinct_steps(steps: np.ndarray, n_folds: int) -> np.ndarray:
    """The distinct steps, after checking that each fold can have one."""
    distinct = np.unique(steps)
    if len(distinct) < n_folds:
        raise InputError(
            f"{len(distinct)} usable times are too few for {n_folds} folds. Use a longer record."
        )
    return distinct
