"""Which cluster follows which."""

import numpy as np

from nlpca.core.estimator import Timing


def transition_counts(labels: np.ndarray, count: int, timing: Timing) -> np.ndarray:
    """(from, to): how often a label follows another one step later, in the same member."""
    is_followed = (np.diff(timing.steps) == 1) & (np.diff(timing.members) == 0)
    pairs = labels[:-1][is_followed] * count + labels[1:][is_followed]
    return np.bincount(pairs, minlength=count**2).reshape(count, count)


def one_way_share(counts: np.ndarray) -> float:
    """The share of the changes of label that are not undone by a change the other way.

    It is near 1 on a cycle and near 0 without one, as each pair is allowed a standard deviation.
    """
    both_ways = np.triu(counts + counts.T, 1)
    excess = np.triu(abs(counts - counts.T), 1) - np.sqrt(both_ways)
    return float(excess.clip(min=0).sum() / max(both_ways.sum(), 1))
