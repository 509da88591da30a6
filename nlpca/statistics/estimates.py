"""Estimates with their refits without each block of time, and the intervals and tests they give."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import fdtrc, ndtri, stdtr, stdtrit

from nlpca.times.blocks import jackknife

TINY = 1e-12


@dataclass(frozen=True)
class Estimate:
    """A number or a vector, with its (block, ...) `refits` without each block."""

    value: Any
    refits: np.ndarray

    @classmethod
    def of_mean(cls, blocks: np.ndarray) -> Self:
        """The mean of (block, ...) values, as a vector."""
        values = blocks.reshape(len(blocks), -1)
        return cls(values.mean(0), (values.sum(0) - values) / (len(values) - 1))

    @property
    def size(self) -> float:
        return float(np.linalg.norm(self.value))

    @property
    def error(self) -> tuple[float, float]:
        """A number's standard error, and that error's degrees of freedom."""
        return jackknife(self.refits)

    @property
    def departures(self) -> np.ndarray:
        """(block, ...) rows D such that D' D is the jackknife's covariance V."""
        return (self.refits - self.refits.mean(0)) * np.sqrt(1 - 1 / len(self.refits))

    @property
    def p_value(self) -> float:
        """The p of a vector of zeros. In one dimension this is Student's t-test.

        size^2 / tr V is nearly F(d, d (blocks - 1)), where d is the noise's `dimensions`.
        """
        if not (variance := traces(self.departures)[0]):
            return float(not self.size)
        d = dimensions(self.departures)
        return float(fdtrc(d, d * (len(self.refits) - 1), self.size**2 / variance))

    def along(self, direction: np.ndarray) -> "Estimate":
        """A vector's product with `direction`."""
        return Estimate(self.value @ direction, self.refits @ direction)

    def stretched_interval(self, level: float) -> tuple[float, float]:
        """The interval of a number that rests on a few great events, as a bend does.

        A record without them has both a small value and a small error. So Student's interval is
        stretched to one side, by the jackknife's bias and by the Cornish-Fisher term for the
        skewness of the blocks' effects. It is also widened if neighbouring blocks have like
        effects, as where a mode is strong for decades.
        """
        (error, degrees_of_freedom), mean = self.error, self.refits.mean()
        effects, bias = mean - self.refits, (len(self.refits) - 1) * (mean - self.value)
        effects /= np.linalg.norm(effects) + TINY
        shift = np.sum(effects**3) / 6 * (2 * ndtri((1 + level) / 2) ** 2 + 1) * error - bias
        widening = np.sqrt(1 + 2 * max(effects[1:] @ effects[:-1], 0))
        low, high = interval(self.value, widening * error, degrees_of_freedom, level)
        return low + min(shift, 0), high + max(shift, 0)

    def size_interval(self, level: float) -> tuple[float, float]:
        """The interval of a vector's size. Its lower end allows for the tr V that noise adds."""
        low, high = self.along(self.value / (self.size + TINY)).stretched_interval(level)
        without_noise = np.sqrt(max(self.size**2 - traces(self.departures)[0], 0))
        return max(low - (self.size - without_noise), 0.0), high


def traces(departures: np.ndarray) -> tuple[float, float]:
    """tr V and tr V^2, for the covariance V = D' D of these rows D."""
    gram = departures @ departures.T
    return float(np.trace(gram)), float(np.square(gram).sum())


def dimensions(departures: np.ndarray) -> float:
    """(tr V)^2 / tr V^2: in how many directions the noise of these rows varies, in effect."""
    trace, trace_of_square = traces(departures)
    return trace**2 / trace_of_square if trace_of_square else 1.0


def edge_widening(values: np.ndarray, blocks: np.ndarray) -> float:
    """The ratio of the spread of a sum of (sample, ...) values to that with independent blocks.

    Cutting a record into blocks loses the correlation across their edges. In red noise with the
    lag-1 correlation r, blocks of L steps keep 1 - 2 r (1 - r^L) / (L (1 - r^2)) of the variance.
    """
    length = len(blocks) / (1 + np.count_nonzero(np.diff(blocks)))  # within one member
    centred = values - values.mean(0)
    r = np.clip((centred[1:] * centred[:-1]).sum() / (np.square(centred).sum() or 1), 0, 0.999)
    return float((1 - 2 * r * (1 - r**length) / (length * (1 - r**2))) ** -0.5)


def interval(
    centre: float, error: float, degrees_of_freedom: float, level: float
) -> tuple[float, float]:
    """Student's interval, of the probability `level`."""
    margin = error * stdtrit(degrees_of_freedom, (1 + level) / 2)
    return float(centre - margin), float(centre + margin)


def welch_p(difference: Any, *errors: tuple[Any, Any]) -> Any:
    """The two-sided p of a difference, from its independent (error, degrees of freedom) parts."""
    variance = sum(error**2 for error, _ in errors) + TINY**2
    unevenness = sum(error**4 / count for error, count in errors) + TINY**4
    return 2 * stdtr(variance**2 / unevenness, -abs(difference) / variance**0.5)
