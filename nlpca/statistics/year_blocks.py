"""Runs of years, which are resampled whole because neighbouring months are alike."""

from typing import Any

import numpy as np

from nlpca.errors import InputError
from nlpca.preprocess.samples import Samples

LEAST_YEARS = 10
_YEARS_IN_BLOCK = 4  # about one cycle of ENSO
_LEAST_BLOCKS = 8
_JUNE = 5


def year_blocks(samples: Samples) -> np.ndarray:
    """Each row's block, numbered from 0: four years in a row, or fewer in a short record.

    Monthly data is cut between May and June, when ENSO is weakest and forgets its past fastest.
    """
    per_year = samples.steps_per_year
    if per_year is None:
        raise InputError(
            "The data has no dates, and it is resampled by years. Give it a `time` coordinate."
        )
    year = (samples.steps - _JUNE * (per_year == 12)) // per_year
    members_and_years, rank = np.unique([samples.series, year], axis=1, return_inverse=True)
    n_years = members_and_years.shape[1]
    if n_years < LEAST_YEARS:
        raise InputError(
            f"The data touches {n_years} year(s), and resampling needs at least {LEAST_YEARS}. "
            "Use a longer period."
        )
    return rank.ravel() * max(n_years // _YEARS_IN_BLOCK, _LEAST_BLOCKS) // n_years


def block_sums(left: np.ndarray, right: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """(block, i, j): each block's sum of left[:, i] * right[:, j] over its rows."""
    rows = np.split(np.argsort(blocks, kind="stable"), np.cumsum(np.bincount(blocks))[:-1])
    return np.stack([left[own].T @ right[own] for own in rows])


def jackknife(estimates: np.ndarray) -> tuple[Any, Any]:
    """The standard error from (block, ...) estimates that each left out one block, and its freedom.

    The degrees of freedom are Satterthwaite's: few, if a few blocks make most of the variance.
    """
    n_blocks, squares = len(estimates), np.square(estimates - estimates.mean(0))
    unevenness = np.maximum(n_blocks * squares.var(0), np.finfo(float).tiny)
    freedom = np.clip(2 * squares.sum(0) ** 2 / unevenness, 2, n_blocks - 1)
    return np.sqrt((n_blocks - 1) * squares.mean(0)), freedom
