"""Each cell's regression on a few terms, tested by leaving out blocks of time.

Shifted copies of a series cannot test its square, since they part the series from noise whose size
follows it. The jackknife takes its error from the record as it is, so it assumes nothing of that.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import fdtrc, stdtr

from nlpca.grids.cells import flat_areas
from nlpca.notices import warn_of_gap
from nlpca.preprocess.regressors import less_member_means, without_offsets
from nlpca.statistics.estimates import dimensions
from nlpca.statistics.significance import column_batches, significant
from nlpca.tiles.matrix import TiledMatrix
from nlpca.tiles.sums import group_sums
from nlpca.times.blocks import equal_blocks, jackknife

LEAST_TIMES = 10
_LEAST_BLOCKS, _MOST_BLOCKS = 3, 20
_MEMORIES_IN_A_BLOCK = 3
_RIDGE = 1e-12  # a term that one block holds alone is 0 without that block
_SINGULAR = 1e-9
_CELLS_AT_ONCE = 2000
_ROUNDING = 1e-8  # of a cell's coefficients; without it an exact line would have a significant bend


class Estimates(NamedTuple):
    """Coefficients from the whole record, and then from the record without each block."""

    coefficients: np.ndarray  # (1 + block, term, cell), with the constant first
    counts: np.ndarray  # (block, cell), of the values that each block holds


def blocks_for(series: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Each time's block, for a (time, member) series with gaps.

    There are up to 20, each of at least three e-folding times of the series. Members share their
    blocks, so that a forcing which they share is not counted once for each.
    """
    times = ~np.isnan(series).all(axis=1)
    centred = np.nan_to_num(less_member_means(series[times]))
    power = np.square(abs(np.fft.rfft(centred, 2 * len(centred), axis=0))).sum(axis=1)
    covariances = np.fft.irfft(power)
    memory = max(int(np.argmax(covariances < covariances[0] / np.e)), 1)
    wanted = np.clip(len(centred) // (_MEMORIES_IN_A_BLOCK * memory), 1, _MOST_BLOCKS)
    if wanted < _LEAST_BLOCKS:
        warn_of_gap("The series changes too seldom to test its parts. Remove any trend or jump.")
    blocks = np.zeros(len(series), int)
    blocks[times] = equal_blocks(steps[times], int(wanted))
    return blocks


def estimate(
    matrix: TiledMatrix, terms: np.ndarray, instruments: np.ndarray, blocks: np.ndarray
) -> Estimates:
    """For each column y, the b that solves Z'X b = Z'y, over the rows at which it has values.

    X holds a constant and the (term, time, member) `terms`, and Z a constant and as many
    `instruments`. With Z = X this is least squares. The matrix has a row for each time and member,
    and each member has a constant of its own. Rows at which a term is NaN are left out.
    """
    known = ~np.isnan(terms).any(axis=0)
    times, matrix = np.nonzero(known)[0], without_offsets(matrix, known)
    x, z = (_design(each, known) for each in (terms, instruments))
    size, n_blocks = x.shape[1], blocks.max() + 1
    pairs = (z[:, :, None] * x[:, None, :]).reshape(len(x), -1)
    coefficients = np.full((1 + n_blocks, size, matrix.shape[1]), np.nan)
    counts = np.zeros((n_blocks, matrix.shape[1]))
    for batch in column_batches(matrix, n_blocks * size * (size + 1)):
        sums = group_sums(matrix.select(columns=batch), blocks[times], n_blocks, pairs, z)
        counts[:, batch] = sums[:, 0]
        for start in range(0, len(batch), _CELLS_AT_ONCE):
            some = slice(start, start + _CELLS_AT_ONCE)
            coefficients[..., batch[some]] = _solved(sums[..., some], size, len(x))
    return Estimates(coefficients, counts)


def tested(
    estimates: Estimates, term: int, grid: xr.DataArray, cells: tuple[Hashable, ...], rate: float
) -> dict[str, xr.Variable]:
    """`p_value`, `significant` and `field_p_value` of a term, on a `grid` ending in `cells`."""
    areas, (coefficients, counts) = flat_areas(grid, cells), estimates
    is_testable = (counts.sum(axis=0) >= LEAST_TIMES) & ((counts > 0).sum(axis=0) >= _LEAST_BLOCKS)
    rounding = _ROUNDING * np.linalg.norm(coefficients[0], axis=0)
    p_value, field_p_value = np.full(grid.size, np.nan), np.full(grid.size // len(areas), np.nan)
    for number, own in enumerate(np.arange(grid.size).reshape(-1, len(areas))):
        used = is_testable[own] & (rounding[own] > 0)
        if len(own := own[used]):
            found = _p_values(
                coefficients[:, term, own], counts[:, own], rounding[own], areas[used]
            )
            p_value[own], field_p_value[number] = found
    by_cell, others = xr.Variable(grid.dims, p_value.reshape(grid.shape)), grid.ndim - len(cells)
    return {
        "p_value": by_cell,
        "significant": significant(by_cell, rate, cells),
        "field_p_value": xr.Variable(
            grid.dims[:others], field_p_value.reshape(grid.shape[:others])
        ),
    }


def _solved(sums: np.ndarray, size: int, n_rows: int) -> np.ndarray:
    """(1 + block, term, cell) coefficients, from each block's sums of Z'X and then of Z'y."""
    whole = sums.sum(axis=0, keepdims=True)
    counts, found = whole[0, 0], np.full((len(sums) + 1, size, sums.shape[2]), np.nan)

    def by_subset(rows: slice, cells: np.ndarray) -> np.ndarray:
        own = whole[:, rows, cells]
        return np.concatenate([own, own - sums[:, rows, cells]]) / counts[cells]

    full, gappy = np.flatnonzero(counts == n_rows), np.flatnonzero((counts > 0) & (counts < n_rows))
    # Cells without gaps share their Z'X, so the first stands for all.
    distinct, products = np.r_[gappy, full[:1]], slice(size**2, None)
    normal = by_subset(slice(size**2), distinct).transpose(2, 0, 1)
    normal = normal.reshape(len(distinct), len(found), size, size)
    normal[:, 1:] += _RIDGE * np.eye(size)
    solvable = abs(np.linalg.det(normal[:, 0])) > _SINGULAR
    if len(full) and solvable[-1]:
        found[..., full] = np.linalg.inv(normal[-1]) @ by_subset(products, full)
    own = np.flatnonzero(solvable[: len(gappy)])
    right = by_subset(products, gappy[own]).transpose(2, 0, 1)[..., None]
    found[..., gappy[own]] = np.linalg.solve(normal[own], right)[..., 0].transpose(1, 2, 0)
    return found


def _design(terms: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(known row, 1 + term): the constant, and the terms less each member's mean."""
    centred = less_member_means(np.where(known, terms, np.nan))
    return np.vstack([np.ones(known.sum()), centred[:, known]]).T


def _p_values(
    estimates: np.ndarray, counts: np.ndarray, rounding: np.ndarray, areas: np.ndarray
) -> tuple[np.ndarray, float]:
    """Each cell's p-value and the whole map's, from (1 + block, cell) estimates.

    With c the weighted map and V its jackknife covariance, |c|^2 / tr V follows an F distribution
    nearly, whose first degrees of freedom are the map's dimensions, d = (tr V)^2 / tr V^2.
    """
    whole, parts = estimates[0], estimates[1:]
    error, own_degrees_of_freedom = jackknife(parts, counts > 0)
    error = np.hypot(error, rounding)
    departures = np.where(counts > 0, parts - parts.mean(axis=0, where=counts > 0), 0)
    # The few blocks with a strong index make most of the error. One cell may hide that by chance.
    shares = np.square(departures / error).sum(axis=1) + _RIDGE
    most = len(parts) - 1
    degrees_of_freedom = np.clip(shares.sum() ** 2 / np.square(shares).sum(), 2, most)
    coverage = counts.sum(axis=0) / counts.sum(axis=0).max()
    fewer = np.minimum(own_degrees_of_freedom, degrees_of_freedom * coverage)
    by_cell = 2 * stdtr(fewer, -abs(whole) / error)

    # A cell with few values would otherwise rule the map by its noise.
    weights = areas * coverage
    seen = dimensions(departures * np.sqrt(weights))
    # A few blocks show fewer dimensions than there are: this is the Huynh-Feldt correction.
    d = np.clip(((most + 1) * seen - 2) / max(most - seen, _RIDGE), 1, len(whole))
    ratio = weights @ np.square(whole) / (weights @ np.square(error))
    return by_cell, float(fdtrc(d, (d - 1) * most + degrees_of_freedom, ratio))
