"""The bend of a field's leading mode: the map that goes with the square of PC 1.

Regress the maps on 1, a and a^2, where a is the standardised PC 1. The bend is the map of a^2's
coefficients, over PC 1's standard deviation. So it has no units, and depends neither on a's sign
nor on which later EOF holds it. The points (x, k x^2), with x of unit variance, bend by k.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr
from scipy.special import fdtrc, ndtri, stdtr, stdtrit

from nlpca.preprocess.layout import Layout, Matrix
from nlpca.tiles.matrix import TiledMatrix
from nlpca.tiles.sums import design_sums
from nlpca.times.blocks import equal_blocks, jackknife

N_PCS = 16
"""How many leading PCs span the space in which the EOFs of a part of the record are found."""

MOST_REFITS = 64
"""More blocks or windows of one record would cost time, and add little."""

_TINY = 1e-12


def refitted(pcs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The falling variances and the (pc, mode) axes of some rows of (sample, pc) PCs."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(pcs.T, bias=True)))
    return variances[::-1], axes[:, ::-1]


def square_weights(first: np.ndarray) -> np.ndarray:
    """The (sample,) weights that give a^2's coefficient in a regression on 1, a and a^2.

    `first` is a, with mean 0 and variance 1. If it has only two values, the weights are 0.
    """
    square = first * (first - np.mean(first * first * first)) - 1  # less its fit to 1 and a
    return square / (square @ square + _TINY * len(first))


def bend_maps(rows: Matrix, pcs: np.ndarray, subsets: Iterable[np.ndarray]) -> np.ndarray:
    """(subset, cell): the bend of each subset of the (sample, cell) rows, along its own EOF 1."""
    design = []
    for subset in subsets:
        variances, axes = refitted(pcs[subset])
        first, spread = pcs[subset] @ axes[:, 0], np.sqrt(variances[0])
        design.append(np.zeros(len(pcs), rows.dtype))
        design[-1][subset] = square_weights((first - first.mean()) / spread) / spread
    matrix = rows if isinstance(rows, TiledMatrix) else TiledMatrix.of(rows, 1)
    return design_sums(matrix, np.transpose(design)).products.astype(float)


def as_bend_map(values: np.ndarray, layout: Layout) -> xr.DataArray:
    """A (cell,) bend as a map, whose area-weighted root mean square is its size."""
    scaled = xr.DataArray(values * np.linalg.norm(layout.weights), dims="feature")
    return layout.to_pattern(scaled).assign_attrs(long_name="bend", units="1")


def without_each(blocks: np.ndarray) -> Iterator[np.ndarray]:
    """The (sample,) masks that leave out one block at a time."""
    return (blocks != block for block in range(blocks.max() + 1))


@dataclass(frozen=True)
class Estimate:
    """A vector, such as a bend's map, with its (block, ...) `refits` without each block."""

    value: np.ndarray
    refits: np.ndarray

    @classmethod
    def of_bend(cls, rows: Matrix, pcs: np.ndarray, blocks: np.ndarray) -> Self:
        """The bend of weighted (sample, cell) rows, whose leading PCs are `pcs`."""
        blocks = equal_blocks(blocks, min(blocks.max() + 1, MOST_REFITS))
        maps = bend_maps(rows, pcs, [blocks >= 0, *without_each(blocks)])
        return cls(maps[0], maps[1:])

    @property
    def size(self) -> float:
        return float(np.linalg.norm(self.value))

    @property
    def departures(self) -> np.ndarray:
        """(block, ...) rows D such that D' D is the jackknife's covariance V."""
        return (self.refits - self.refits.mean(0)) * np.sqrt(1 - 1 / len(self.refits))

    @property
    def p_value(self) -> float:
        """Of a vector of zeros: size^2 / tr V on F(d, d (blocks - 1)), d = (tr V)^2 / tr V^2."""
        trace, trace_of_square = traces(self.departures)
        d = trace**2 / trace_of_square
        return float(fdtrc(d, d * (len(self.refits) - 1), self.size**2 / trace))

    def along(self, direction: np.ndarray) -> tuple[float, float, float]:
        """Its product with `direction`, with that one's error and degrees of freedom."""
        error, degrees_of_freedom = jackknife(self.refits @ direction)
        return float(self.value @ direction), float(error), float(degrees_of_freedom)

    def interval_along(self, direction: np.ndarray, level: float) -> tuple[float, float]:
        """The interval of its product with `direction`.

        A record without great events has both a small bend and a small error. So Student's
        interval is stretched to one side, by the jackknife's bias and by the Cornish-Fisher term
        for the skewness of the blocks' effects. It is also widened if neighbouring blocks have like
        effects, as where a mode is strong for decades.
        """
        value, error, degrees_of_freedom = self.along(direction)
        refits = self.refits @ direction
        effects, bias = refits.mean() - refits, (len(refits) - 1) * (refits.mean() - value)
        effects /= np.linalg.norm(effects) + _TINY
        shift = np.sum(effects**3) / 6 * (2 * ndtri((1 + level) / 2) ** 2 + 1) * error - bias
        widening = np.sqrt(1 + 2 * max(effects[1:] @ effects[:-1], 0))
        low, high = interval(value, widening * error, degrees_of_freedom, level)
        return low + min(shift, 0), high + max(shift, 0)

    def size_interval(self, level: float) -> tuple[float, float]:
        """The interval of the true size. Its lower end allows for the tr V that noise adds."""
        error = self.along(self.value / (self.size + _TINY))[1:]
        without_noise = np.sqrt(max(self.size**2 - traces(self.departures)[0], 0))
        low, high = interval(without_noise, *error, level)[0], interval(self.size, *error, level)[1]
        return max(low, 0.0), high


def welch_p(difference: Any, *errors: tuple[Any, Any]) -> Any:
    """The two-sided p of a difference, from its independent (error, degrees of freedom) parts."""
    variance = sum(error**2 for error, _ in errors) + _TINY**2
    unevenness = sum(error**4 / count for error, count in errors) + _TINY**4
    return 2 * stdtr(variance**2 / unevenness, -abs(difference) / variance**0.5)


def traces(departures: np.ndarray) -> tuple[float, float]:
    """tr V and tr V^2, for the covariance V = D' D of these rows D."""
    gram = departures @ departures.T
    return float(np.trace(gram)) + _TINY**2, float(np.square(gram).sum()) + _TINY**4


def interval(
    centre: float, error: float, degrees_of_freedom: float, level: float
) -> tuple[float, float]:
    """Student's interval, of the probability `level`."""
    margin = error * stdtrit(degrees_of_freedom, (1 + level) / 2)
    return float(centre - margin), float(centre + margin)
