"""Does the mean itself bend? Tests by the block jackknife, which need no Gaussian noise.

Surrogates rule out only Gaussian noise. Noise that has heavy tails, or whose size follows PC 1,
bends more than they do although its mean is a straight line. So each shape has a second test,
whose error comes from leaving out parts of the record itself.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import fdtrc, fdtri, stdtr

from nlpca.core.autoencoder.bends import ANGLES, Shape, products
from nlpca.times.blocks import equal_blocks, jackknife

# In blocks. Three years hold both the rise and the decay of an El Niño.
_RUN = 3
_LEAST_RUNS, _MOST_RUNS = 12, 20
# An S is the rarer bend, and gets a fifth of an arch's chances of a false alarm.
_ODDS_AGAINST_AN_S = 5
# Seen aslant, uneven noise has an arch too, but seldom one that explains this share.
_DEEP = 0.3
# Symmetric noise with one peak is a mixture of uniform ones (Khinchine), so that
# E(|x|)^2 / E(x^2) is at most 3/4. Two separate arms give more.
_TWO_ARMS = 0.75
# Planted arches are found half of the time at about this multiple of the size that is just
# significant, since they must pass the other tests too, and add to their own error.
_FOUND_HALF_THE_TIME = 3
_TINY = 1e-12


@dataclass(frozen=True)
class Coefficients:
    """A vector c of regression coefficients, with its jackknife covariance V."""

    squared_length: float
    variance: float  # tr V
    degrees_of_freedom: tuple[float, float]

    @classmethod
    def of(cls, estimates: np.ndarray) -> Self:
        """From (subset, ...) estimates, one for each of the `jackknife_subsets`."""
        whole, parts = np.split(estimates.reshape(len(estimates), -1), [1])
        departures = parts - parts.mean(0)
        spectrum = np.linalg.eigvalsh(departures @ departures.T) + _TINY**2
        d = spectrum.sum() ** 2 / np.square(spectrum).sum()
        variances, each = _variances(parts)
        return cls(np.square(whole).sum(), variances.sum() + _TINY**2, (d, d * each))

    @property
    def p_value(self) -> float:
        """|c|^2 / tr V referred to F(d, 1.5 d (runs - 1)), where d = (tr V)^2 / tr V^2."""
        return float(fdtrc(*self.degrees_of_freedom, self.squared_length / self.variance))

    def least_significant(self, level: float) -> float:
        """The true |c|^2 whose estimate would, on average, just be significant at `level`."""
        return float(fdtri(*self.degrees_of_freedom, 1 - level) - 1) * self.variance


class MeanTest:
    """Tests whether the mean of (sample, M) `series` bends away from its `n_leading` PCs.

    An arch or an S is a regression on the leading PCs. They are found again in each of the
    `jackknife_subsets`, since uneven noise looks bent from an axis that is slightly off. A deep
    arch or a ring has no steady leading axis, so those are tested by their size, which such noise
    seldom reaches from any side.

    `trend` holds (term, sample) predictors that are no bend: a constant, and any powers of time.

    Attributes
    ----------
    regressions : dict
        The `Coefficients` of the arch and of the S.
    p_values : dict
        For each `Shape`.
    """

    def __init__(
        self, series: np.ndarray, n_leading: int, subsets: np.ndarray, trend: np.ndarray
    ) -> None:
        series = (series - series.mean(0)) / np.sqrt(series.var(0).sum())
        # Samples lie last, since NumPy is slow to sum over, or pick from, short rows.
        self._pcs, self._trend, self.subsets = series.T.copy(), trend.copy(), subsets
        self._leading, later = np.split(_axes(series, robust=True), [n_leading], axis=1)
        # Large events sway plain EOFs, and skewed noise tilts robust ones, so both must show it.
        both = [self._regress(series @ later, robust=robust) for robust in (False, True)]
        arch, s_shape = (max(each, key=lambda x: x.p_value) for each in zip(*both, strict=True))
        self.regressions = {Shape.ARCH: arch, Shape.S: s_shape}

        pcs = (series @ _axes(series, robust=False)).T[: n_leading + 1]
        deep, two_arms = _deep_arch(pcs, trend, subsets), _two_arms(pcs, subsets)
        self.p_values = {
            Shape.ARCH: min(arch.p_value, deep),
            Shape.S: min(1.0, _ODDS_AGAINST_AN_S * s_shape.p_value),
            Shape.HORSESHOE: min(deep, two_arms),
            Shape.RING: two_arms,
        }

    @property
    def p_value(self) -> float:
        return min(self.p_values.values())

    def least_arch(self, level: float) -> float:
        """The share of the variance in an arch that would be found about half of the time."""
        filters = self.filters(self.subsets[0])[Shape.ARCH]
        term_variance = 1 / (filters.shape[1] * np.square(filters).sum(1).mean() + _TINY)
        least = self.regressions[Shape.ARCH].least_significant(level) * term_variance
        return _FOUND_HALF_THE_TIME * float(least)

    def _regress(self, values: np.ndarray, *, robust: bool) -> list[Coefficients]:
        """The arch and the S of (sample, pc) `values`."""
        filters = (self.filters(kept, robust=robust) for kept in self.subsets)
        by_subset = [[x @ values for x in each.values()] for each in filters]
        return [Coefficients.of(np.stack(each)) for each in zip(*by_subset, strict=True)]

    def filters(self, kept: np.ndarray, *, robust: bool = False) -> dict[Shape, np.ndarray]:
        """(term, sample) weights that give any values' arch and S, from the rows `kept`."""
        rows = self._pcs.compress(kept, axis=1).T
        axes = _axes(rows, robust=robust)[:, : self._leading.shape[1]]
        # Projecting the whole record's axes gives every subset the same signs and order.
        scores = self._leading.T @ axes @ axes.T @ rows.T
        scores -= scores.mean(1, keepdims=True)
        scores /= scores.std(1, keepdims=True) + _TINY
        # Far from the centre the terms grow only linearly, or the largest event would decide alone.
        taper = np.sqrt(1 + np.square(scores).mean(0))
        given, filters = np.vstack([self._trend.compress(kept, axis=1), scores]), {}
        for shape, degree in ((Shape.ARCH, 2), (Shape.S, 3)):
            terms = _left_by(given, products(list(scores), degree) / taper ** (degree - 1))
            filters[shape] = np.zeros((len(terms), len(kept)))
            filters[shape][:, kept] = _solved(terms, terms)
            given = np.vstack([given, terms])
        return filters


def jackknife_subsets(blocks: np.ndarray, blocks_of_memory: float) -> np.ndarray:
    """(subset, sample) masks: the whole record, and then the record without each run of blocks.

    A run is three blocks, or `blocks_of_memory` if that is more, but there are 12 to 20 runs. They
    are cut in three staggered ways, since where the cuts fall would otherwise sway the error.
    """
    n_blocks = int(blocks.max()) + 1
    wanted = int(n_blocks / max(_RUN, blocks_of_memory))
    n_runs = min(max(wanted, _LEAST_RUNS), _MOST_RUNS, n_blocks)
    shifts = np.arange(_RUN) * n_blocks // (_RUN * n_runs)
    cuts = [equal_blocks((blocks + shift) % n_blocks, n_runs) for shift in shifts]
    without = [runs != run for run in range(n_runs) for runs in cuts]
    return np.array([np.ones(len(blocks), dtype=bool), *without])


def _axes(series: np.ndarray, *, robust: bool) -> np.ndarray:
    """(M, pc) EOFs. Robust ones are those of the samples' directions, so that no event rules."""
    centred = series - series.mean(0)
    if robust:
        centred /= np.sqrt(np.square(centred).sum(1, keepdims=True) + _TINY)
    return np.linalg.eigh(centred.T @ centred)[1][:, ::-1]


def _deep_arch(pcs: np.ndarray, trend: np.ndarray, subsets: np.ndarray) -> float:
    """p of an arch being no deeper than noise's, from its best side in the last two PCs' plane."""
    *others, first, second = pcs

    def left(angle: float, kept: np.ndarray) -> float:
        along = np.cos(angle) * first + np.sin(angle) * second
        across = np.cos(angle) * second - np.sin(angle) * first
        line = np.array([*trend, *others, along]).compress(kept, axis=1)
        return _log_share_left(np.square(line[-1:]), across[kept], given=line)

    best = min(ANGLES, key=lambda angle: left(angle, subsets[0]))
    limit = max(_DEEP, _arch_of_independent(pcs[-2:]))
    return _p_below([left(best, kept) for kept in subsets], np.log(1 - limit + _TINY))


def _arch_of_independent(plane: np.ndarray) -> float:
    """The best R^2 of an arch through (2, sample) centred PCs, had they been independent.

    Two skewed PCs fill a wedge, which is an arch when seen from its tip. For a rotation (a, b),
    R^2 = E(a^2 b)^2 / (E(a^4) - 1 - E(a^3)^2), and these moments follow from each PC's own.
    """
    standard = plane / (plane.std(1, keepdims=True) + _TINY)
    skewness, excess_kurtosis = (standard**3).mean(1), (standard**4).mean(1) - 3
    a, b = np.c_[np.cos(ANGLES), np.sin(ANGLES)], np.c_[-np.sin(ANGLES), np.cos(ANGLES)]
    curvature = 2 + a**4 @ excess_kurtosis - np.square(a**3 @ skewness)
    return float((np.square(a**2 * b @ skewness) / curvature.clip(min=_TINY)).max().clip(max=1))


def _two_arms(pcs: np.ndarray, subsets: np.ndarray) -> float:
    """p of the last PC having one peak, if a quadratic in the others gives its size."""
    leading, sizes = list(pcs[:-1]), abs(pcs[-1])
    terms = np.array([np.ones_like(sizes), *leading, *products(leading, 2)])
    left = [_log_share_left(terms.compress(kept, axis=1), sizes[kept]) for kept in subsets]
    return _p_below(left, np.log(1 - _TWO_ARMS))


def _solved(terms: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """The normal equations of (term, sample) `terms`, solved. An empty term gets no weight."""
    return np.linalg.solve(terms @ terms.T + _TINY * terms.shape[1] * np.eye(len(terms)), moments)


def _left_by(terms: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values - _solved(terms, terms @ values.T).T @ terms


def _log_share_left(
    terms: np.ndarray, values: np.ndarray, given: np.ndarray | None = None
) -> float:
    """log(1 - R^2) of `values` on `terms`, beyond what the terms `given` explain."""
    if given is not None:
        terms, values = _left_by(given, terms), _left_by(given, values)
    after, before = (np.square(x).sum() + _TINY for x in (_left_by(terms, values), values))
    return float(np.log(after / before))


def _p_below(estimates: list[float], limit: float) -> float:
    variance, degrees_of_freedom = _variances(np.array(estimates[1:]))
    return float(stdtr(degrees_of_freedom, (estimates[0] - limit) / np.sqrt(variance + _TINY)))


def _variances(parts: np.ndarray) -> tuple[np.ndarray, float]:
    """The jackknife's variances, averaged over the staggered cuts, and their degrees of freedom."""
    by_run = parts.reshape(-1, _RUN, *parts.shape[1:])
    # Overlapping runs estimate a variance with two thirds of the error variance of separate ones.
    return np.square(jackknife(by_run)[0]).mean(0), 1.5 * (len(by_run) - 1)
