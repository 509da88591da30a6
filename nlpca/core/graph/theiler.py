"""The window of time within which samples are not linked (Theiler 1986).

In any slow series a sample's nearest neighbours are those just before and after it. A graph of
such links is a chain, and ISOMAP then unrolls time itself into a perfect line.
"""

from bisect import bisect_right
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from nlpca.core.devices import by_rows
from nlpca.core.estimator import Timing

Separation = int | Literal["auto"]

# A trend never loses its memory. The automatic window hides at most this share of the samples.
_MOST_HIDDEN = 1 / 3
_E_FOLDING_TIMES = 2
_LAGS_PER_DOUBLING = 5


class TheilerWindow(NamedTuple):
    """Two samples may be linked if their (sample,) `steps` differ by `min_separation` or more.

    It holds across ensemble members too, since what they share would link them into one chain.
    """

    steps: np.ndarray
    min_separation: int

    @property
    def most_hidden(self) -> int:
        """The largest number of samples in one sample's window, counting itself."""
        times, reach = np.sort(self.steps), self.min_separation
        inside = np.searchsorted(times, times + reach) - np.searchsorted(times, times - reach + 1)
        return int(inside.max())


def theiler_window(steps: np.ndarray, min_separation: int) -> TheilerWindow | None:
    """The window of `min_separation` steps. At 0 there is none, which gives the plain graph."""
    return TheilerWindow(steps.astype(np.int64), min_separation) if min_separation else None


def automatic_separation(rows: Tensor, timing: Timing, n_neighbors: int) -> int:
    """Two e-folding times of dated rows, or less if too few samples would be left to link to."""
    if timing.steps_per_year is None:
        return 0
    allowed = min(_MOST_HIDDEN * len(rows), len(rows) - n_neighbors)
    widths = range(1, int(np.ptp(timing.steps)) + 1)
    widest = bisect_right(
        widths, allowed, key=lambda width: TheilerWindow(timing.steps, width).most_hidden
    )
    return min(_E_FOLDING_TIMES * _e_folding_time(rows, timing, widest), widest)


def _e_folding_time(rows: Tensor, timing: Timing, longest: int) -> int:
    """The lag up to which centred rows keep 1/e of the autocorrelation that they have at first.

    It is measured from the first lag and not from lag 0. White noise lowers the correlation at
    all lags, but adds about the same to all distances, and so leaves the chain in place.
    """
    if longest < 1:
        return 0
    places = timing.members * (np.ptp(timing.steps) + longest + 1) + timing.steps
    n_lags = 1 + round(_LAGS_PER_DOUBLING * np.log2(longest))
    first, lasted = None, 0
    for lag in np.unique(np.geomspace(1, longest, n_lags).round().astype(int)):
        _, earlier, later = np.intersect1d(places + lag, places, return_indices=True)
        if len(earlier):
            covariance = _mean_product(rows, earlier, later)
            first = covariance if first is None else first
            if covariance <= max(first, 0) / np.e:
                break
            lasted = int(lag)
    return lasted


def _mean_product(rows: Tensor, earlier: np.ndarray, later: np.ndarray) -> float:
    """The mean inner product of the rows in each pair."""
    pairs = torch.from_numpy(np.stack([earlier, later])).to(rows.device)

    def product(part: slice) -> float:
        one, other = (rows.index_select(0, side).double().flatten() for side in pairs[:, part])
        return float(one @ other)

    return sum(by_rows(product, len(earlier), 4 * rows.shape[1], rows.device)) / len(earlier)
