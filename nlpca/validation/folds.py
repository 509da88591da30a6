"""The paper's random folds, and how sure a difference in test error is.

`steps` gives each row's time as a whole number: months, years, days or positions. Rows of one step,
such as the members of an ensemble, stay together, as they do in blocked folds.
"""

import numpy as np
from scipy.special import stdtrit

from nlpca.times.blocks import Folds, distinct_steps, equal_blocks

CONFIDENCE = 0.95


def random_folds(
    steps: np.ndarray, n_folds: int, *, n_repeats: int, seed: int, used: np.ndarray
) -> Folds:
    """`n_repeats` random partitions of the steps of the `used` rows, as in Tseng (2022)."""
    distinct = distinct_steps(steps[used], n_folds)
    shares = np.tile(np.arange(len(distinct)) % n_folds, (n_repeats, 1))
    share = np.random.default_rng(seed).permuted(shares, axis=1)
    of_row = share[:, np.searchsorted(distinct, steps).clip(max=len(distinct) - 1)]
    test = (of_row[:, None] == np.arange(n_folds)[:, None]).reshape(-1, len(steps)) & used
    return Folds(test, used & ~test)


def masked_mean(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The mean along the last axis where `mask` holds, and NaN where it never does."""
    with np.errstate(invalid="ignore"):
        return (values * mask).sum(-1) / mask.sum(-1)


def interval_half_width(differences: np.ndarray, steps: np.ndarray, n_blocks: int) -> np.ndarray:
    """Half the width of the interval for the mean of paired (..., row) `differences`.

    Neighbouring times are alike, so the t interval is over the means of B long blocks. Folds
    share training data, so the variance of the mean is s^2 (1/B + 1/(B - 1)) and not s^2 / B
    (Nadeau and Bengio's correction).
    """
    n_blocks = min(n_blocks, len(np.unique(steps)))
    if n_blocks < 2:
        return np.full(differences.shape[:-1], np.nan)
    in_block = equal_blocks(steps, n_blocks) == np.arange(n_blocks)[:, None]
    means = masked_mean(differences[..., None, :], in_block)
    quantile = stdtrit(n_blocks - 1, (1 + CONFIDENCE) / 2)
    return quantile * means.std(-1, ddof=1) * np.sqrt(1 / n_blocks + 1 / (n_blocks - 1))
