"""The bend of a field's leading mode: the map that goes with the square of PC 1.

Regress the maps on 1, a and a^2, where a is the standardised PC 1. The bend is the map of a^2's
coefficients, over PC 1's standard deviation. So it has no units, and depends neither on a's sign
nor on which later EOF holds it. The points (x, k x^2), with x of unit variance, bend by k.
"""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from nlpca.preprocess.layout import Layout, Matrix
from nlpca.preprocess.samples import Samples
from nlpca.statistics.estimates import TINY, Estimate
from nlpca.tiles.matrix import tiled
from nlpca.tiles.sums import design_sums
from nlpca.times.blocks import equal_blocks

N_PCS = 16
"""How many leading PCs span the space in which the EOFs of a part of the record are found."""

MOST_REFITS = 64
"""More blocks or windows of one record would cost time, and add little."""


@dataclass(frozen=True)
class Anomalies:
    """Weighted (sample, cell) rows and their leading PCs, to be refitted in parts.

    A part is the numbers of some samples. It gets its own EOFs, and each of its members again
    loses a trend of `trend_degree`. Removing a trend from slow noise takes some of the bend with
    it, and a jackknife sees that bias only if it repeats the step.
    """

    rows: Matrix
    pcs: np.ndarray
    samples: Samples
    trend_degree: int

    @property
    def whole(self) -> np.ndarray:
        return np.arange(len(self.pcs))

    def without_each_block(self) -> list[np.ndarray]:
        blocks = self.samples.year_blocks()
        n_blocks = min(blocks.max() + 1, MOST_REFITS)
        blocks = equal_blocks(blocks, n_blocks)
        return [np.flatnonzero(blocks != block) for block in range(n_blocks)]

    def bend(self) -> Estimate:
        maps = self.bend_maps([self.whole, *self.without_each_block()])
        return Estimate(maps[0], maps[1:])

    def bend_maps(self, parts: list[np.ndarray]) -> np.ndarray:
        """(part, cell): the bend of each part, along its own EOF 1."""
        used, design = np.unique(np.concatenate(parts)), self.bend_weights(parts)
        return design_sums(tiled(self.rows).select(used), design[used]).products.astype(float)

    def bend_weights(self, parts: list[np.ndarray]) -> np.ndarray:
        """(sample, part): the weights by which the rows add up to each part's bend."""
        design = np.zeros((len(self.pcs), len(parts)), self.rows.dtype)
        for number, part in enumerate(parts):
            first = self.own_pcs(part)[0][:, 0]
            weights = square_weights(first / first.std()) / first.std()
            design[part, number] = self._less_trend(weights, part)
        return design

    def own_pcs(self, part: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A part's own (sample, mode) PCs 1 and 2, and their (pc, mode) axes among `pcs`."""
        pcs = self._less_trend(self.pcs[part], part)
        axes = np.linalg.eigh(pcs.T @ pcs)[1][:, ::-1][:, :2]
        return pcs @ axes, axes

    def _less_trend(self, values: np.ndarray, part: np.ndarray) -> np.ndarray:
        residuals = values - values.mean(0)
        if self.trend_degree:
            time = self.samples.steps[part] - self.samples.steps[part].mean()
            powers = np.vander(time / time.std(), self.trend_degree + 1)
            members = self.samples.members[part]
            for own in np.split(np.arange(len(part)), 1 + np.flatnonzero(np.diff(members))):
                basis = np.linalg.qr(powers[own])[0]
                residuals[own] -= basis @ (basis.T @ residuals[own])
        return residuals


def square_weights(first: np.ndarray) -> np.ndarray:
    """The (sample,) weights that give a^2's coefficient in a regression on 1, a and a^2.

    `first` is a, with mean 0 and variance 1. If it has only two values, the weights are 0.
    """
    square = first * (first - np.mean(first * first * first)) - 1  # less its fit to 1 and a
    return square / (square @ square + TINY * len(first))


def as_bend_map(values: np.ndarray, layout: Layout) -> xr.DataArray:
    """A (cell,) bend as a map, whose area-weighted root mean square is its size."""
    scaled = xr.DataArray(values * np.linalg.norm(layout.weights), dims="feature")
    return layout.to_pattern(scaled).assign_attrs(long_name="bend", units="1")
