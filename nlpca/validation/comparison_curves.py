"""A record's curve in closed form, so that it can be refitted a thousand times.

The curve is the mean of the later PCs given PC 1, as a natural cubic spline. Least squares needs
only sums over the samples, so leaving out or exchanging blocks of years is adding up their sums.
"""

from typing import Self

import numpy as np
from scipy.special import stdtrit

from nlpca.statistics.estimates import edge_widening
from nlpca.times.blocks import block_sums, jackknife

# In standard deviations of the reference's PC 1. Four knots allow an arch or an S, and beyond
# them the curve is straight, so that one extreme event cannot curl its end.
_KNOTS = np.array([-1.5, -0.5, 0.5, 1.5])
_ENDS = [0.01, 0.99]
_N_DRAWN, _N_COMPARED = 41, 25
_RIDGE = 1e-9  # keeps a record that spans no knot solvable
_BATCH = 1000


class SplineCurve:
    """The curve through (sample, pc) `pcs`, whose rows lie in `blocks`, about their own mean.

    `scale` is the standard deviation of the reference's PC 1.
    """

    def __init__(self, pcs: np.ndarray, blocks: np.ndarray, scale: float) -> None:
        centred = (pcs - pcs.mean(0)) / scale
        self.scale, self.along = scale, centred[:, 0]
        self.ends = np.quantile(self.along, _ENDS)
        basis = _basis(self.along)
        self.sums = block_sums(basis, np.hstack([basis, centred]), blocks)
        fit = np.linalg.lstsq(basis, centred[:, 1:])[0]
        # A point of the curve averages only some of the residuals, so this errs on the safe side.
        # That makes up for their correlation, which a short record underestimates.
        self.widening = edge_widening(centred[:, 1:] - basis @ fit, blocks)

    def with_band(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """(point, pc) points from end to end, and their (bound, point, pc) jackknife intervals."""
        along, total = np.linspace(self.ends[0], self.ends[1], _N_DRAWN), self.sums.sum(0)
        points = _curves(total, along)
        error, degrees_of_freedom = jackknife(_curves(total - self.sums, along))
        margin = self.widening * error * stdtrit(degrees_of_freedom, (1 + level) / 2)
        return self.scale * points, self.scale * np.stack([points - margin, points + margin])

    def difference(self, other: Self, n_exchanges: int, seed: int) -> tuple[float, float]:
        """The RMS distance between two curves, in units of `scale`, and its p.

        It is taken at quantiles of both records' PC 1, over the range that they share. p is the
        share of random exchanges of blocks between the records that set their curves as far apart,
        once their distances are widened for the memory that the blocks' edges cut. In that test
        each point counts by its precision, or the ends, which few samples fix, would rule it.
        """
        pooled = np.r_[self.along, other.along]
        shared = (pooled >= max(self.ends[0], other.ends[0])) & (
            pooled <= min(self.ends[1], other.ends[1])
        )
        shares = (np.arange(_N_COMPARED) + 0.5) / _N_COMPARED
        along = np.quantile(pooled[shared], shares) if shared.any() else np.zeros(1)
        sums = np.concatenate([self.sums, other.sums])

        def separation(is_ours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """The plain and the weighted RMS distance, for (..., block) ones and zeros."""
            ours = np.tensordot(is_ours, sums, 1)
            theirs = sums.sum(0) - ours
            squares = np.square(_curves(ours, along) - _curves(theirs, along)).sum(-1)
            variances = _leverage(ours, along) + _leverage(theirs, along)
            return np.sqrt(squares.mean(-1)), np.sqrt((squares / variances).mean(-1))

        as_observed = (np.arange(len(sums)) < len(self.sums)).astype(float)
        distance, statistic = separation(as_observed)
        # The record with fewer blocks has the less certain curve, so it counts for more.
        widening = np.average(
            [self.widening, other.widening], weights=[len(other.sums), len(self.sums)]
        )
        rng, as_far = np.random.default_rng(seed), 0
        for start in range(0, n_exchanges, _BATCH):
            copies = np.tile(as_observed, (min(_BATCH, n_exchanges - start), 1))
            _, exchanged = separation(rng.permuted(copies, axis=1))
            as_far += int((widening * exchanged >= statistic - 1e-9).sum())
        return float(distance), (1 + as_far) / (1 + n_exchanges)


def _basis(along: np.ndarray) -> np.ndarray:
    """(..., 4) natural cubic splines with `_KNOTS`, of which the first is 1."""
    beyond = np.maximum(along[..., None] - _KNOTS, 0)
    cubes = beyond * beyond * beyond
    slopes = (cubes[..., :-1] - cubes[..., -1:]) / (_KNOTS[-1] - _KNOTS[:-1])
    line = np.stack([np.ones_like(along), along], axis=-1)
    return np.concatenate([line, slopes[..., :-1] - slopes[..., -1:]], axis=-1)


def _curves(sums: np.ndarray, along: np.ndarray) -> np.ndarray:
    """(..., point, pc) curves from (..., basis, basis + pc) sums, each about its samples' mean.

    Each record is an anomaly from its own mean, so any other set of blocks must be one too.
    """
    mean = sums[..., :1, len(_KNOTS) :] / sums[..., :1, :1]
    coefficients = np.linalg.solve(_gram(sums), sums[..., len(_KNOTS) :])
    return _basis(along + mean[..., 0]) @ coefficients - mean


def _leverage(sums: np.ndarray, along: np.ndarray) -> np.ndarray:
    """(..., point): the variance of a fitted curve's points, if the residuals' were 1."""
    basis = _basis(along)
    return (basis @ np.linalg.inv(_gram(sums)) * basis).sum(-1)


def _gram(sums: np.ndarray) -> np.ndarray:
    return sums[..., : len(_KNOTS)] + _RIDGE * np.diag([0.0, 0.0, 1.0, 1.0])
