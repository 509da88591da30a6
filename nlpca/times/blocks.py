"""Time steps cut into blocks of consecutive ones. Whatever is held out is made of such blocks."""

from dataclasses import dataclass

import numpy as np

from nlpca.errors import InputError

N_BLOCKS = 7


def blocks_of_length(steps: np.ndarray, length: int, *, at_least: int = 1) -> np.ndarray:
    """Each step's block, numbered from 0, where a block spans `length` steps.

    A short record gets shorter blocks, so that it has `at_least` that many.
    """
    length = max(1, min(length, len(np.unique(steps)) // at_least))
    return np.unique((steps - steps.min()) // length, return_inverse=True)[1]


def equal_blocks(steps: np.ndarray, n_blocks: int) -> tuple[np.ndarray, np.ndarray]:
    """The first and last step of blocks that share out the distinct `steps` evenly.

    Both are of shape (block, 1), so that `(first <= steps) & (steps <= last)` is a mask a block.
    """
    ends = np.array([run[[0, -1]] for run in np.array_split(np.unique(steps), n_blocks)])
    return ends[:, :1], ends[:, 1:]


@dataclass(frozen=True)
class Folds:
    """Boolean (fold, row) masks of the rows that test, and of those that train."""

    test: np.ndarray
    train: np.ndarray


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
    first, last = equal_blocks(distinct, n_folds)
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
