"""Which cluster follows which."""

import numpy as np

from nlpca.core.estimator import Timing

# A wave's autocorrelation falls this far below zero, and by this many standard errors.
_LEAST_FALL, _LEAST_ERRORS = 1 / 3, 3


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


def comes_by_the_clock(is_member: np.ndarray, timing: Timing) -> bool:
    """Whether being in a cluster foretells not being in it, at some lag, as on a wave's crests.

    States that last a random time have no negative autocorrelation, but for a sampling error that
    Bartlett's formula gives. That of a wave nears -1 at half its period.
    """
    steps, members = timing.steps - timing.steps.min(), np.unique_inverse(timing.members)[1]
    series = np.zeros((members.max() + 1, 2 * (steps.max() + 1)))
    series[members, steps] = is_member - is_member.mean()
    covariance = np.fft.irfft(np.square(abs(np.fft.rfft(series))).sum(0))
    correlation = covariance / covariance[0]
    first_lobe = correlation[1 : np.argmax(correlation <= 0)]
    error = np.sqrt((1 + 2 * np.square(first_lobe).sum()) / len(is_member))
    return bool(correlation.min() < -max(_LEAST_FALL, _LEAST_ERRORS * error))
