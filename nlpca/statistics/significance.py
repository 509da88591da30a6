"""Whether each cell of a map follows a series, given the memory of both and the number of cells.

The series is shifted round the record, as on a ring. That keeps its autocorrelation and breaks its
tie to the field, so a cell's covariances with the shifted copies show what chance alone gives. All
of them come from one matrix product, so the field is read once, a tile at a time.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from nlpca.memory import available_memory
from nlpca.preprocess.regressors import less_member_means, without_offsets
from nlpca.tiles.matrix import TiledMatrix
from nlpca.tiles.sums import DesignSums, design_sums
from nlpca.times.axis import TimeAxis

_SHIFTS = 64  # the most degrees of freedom that the test can have; its cost grows with them
_YEARS_TO_SHIFT = 20  # fewer whole years give too few copies to judge by
_YEARS_TO_SCALE = 5  # fewer do not show the variance of each time step of the year
_PARTS_OF_A_YEAR = 6  # with fewer years, the variance is pooled over two months at a time
_MOST_SUMS = 2**20  # held at once for a field in memory; there is one for each cell and term
_BYTES_PER_SUM = 128  # with each thread's copy and the temporaries, and room to spare
_LEAST_VALUES = 3
_CELLS_AT_ONCE = 4096


class Regression(NamedTuple):
    """Of each cell with each series, as (series, cell). NaN where a cell has too few values."""

    slope: np.ndarray
    correlation: np.ndarray
    p_value: np.ndarray


def regress_columns(matrix: TiledMatrix, series: np.ndarray, axis: TimeAxis) -> Regression:
    """Regress the columns of `matrix` on each of the (series, time, member) `series`.

    The matrix has a row for each time and member. Rows in which any series is NaN are left out,
    and each cell uses the remaining values that it has. Offsets between members do not count.
    """
    known = ~np.isnan(series).any(axis=0)
    times = known.any(axis=1)
    centred = np.nan_to_num(less_member_means(np.where(known, series, np.nan)))
    shifted = _shifted(centred[:, times], axis.steps[times], axis.steps_per_year or 1)
    design, n_shifts = _design(shifted[:, :, known[times]]).astype(matrix.dtype).T, shifted.shape[1]
    matrix = without_offsets(matrix, known)
    results = np.full((3, len(series), matrix.shape[1]), np.nan)
    for batch in column_batches(matrix, design.shape[1]):
        sums = design_sums(matrix.select(columns=batch), design)
        for start in range(0, len(batch), _CELLS_AT_ONCE):
            some = slice(start, start + _CELLS_AT_ONCE)
            own = DesignSums(*(each[..., some] for each in sums))
            results[..., batch[some]] = _regression(own, len(series), n_shifts)
    return Regression(*results)


def column_batches(matrix: TiledMatrix, n_sums: int) -> list[np.ndarray]:
    """The columns in batches that fit in memory with `n_sums` sums for each column."""
    # A field on disk is read again for each batch of cells, so its batches are as large as fit.
    on_disk = len(matrix.row_parts) * len(matrix.column_parts) > 1
    most = available_memory() // _BYTES_PER_SUM if on_disk else _MOST_SUMS
    cells = np.arange(matrix.shape[1])
    return np.array_split(cells, min(n_sums * len(cells) // most + 1, len(cells)))


def significant(p_values: xr.Variable, rate: float, cells: Sequence[Hashable]) -> xr.Variable:
    """The cells of each map that pass at this false discovery rate (Benjamini and Hochberg 1995).

    With a map's n p-values in order, those are the first k, for the last k with p(k) <= rate k / n.
    `cells` are the map's axes. Unlike SciPy's `false_discovery_control`, this allows for NaN.
    """
    ordered = p_values.transpose(..., *cells)
    maps = ordered.values.reshape(*ordered.shape[: ordered.ndim - len(cells)], -1)
    ranked = np.sort(maps)  # with NaN last
    tested = np.maximum(np.isfinite(maps).sum(axis=-1, keepdims=True), 1)
    passes = ranked <= rate * np.arange(1, maps.shape[-1] + 1) / tested
    passed = maps <= np.where(passes, ranked, -1).max(axis=-1, keepdims=True)
    attrs = {"long_name": f"significant at a false discovery rate of {rate:g}"}
    return xr.Variable(ordered.dims, passed.reshape(ordered.shape), attrs).transpose(*p_values.dims)


def fourier_terms(shifted: np.ndarray) -> np.ndarray:
    """The Fourier terms along the shifts of (..., shift, n) values, as (..., 2, frequency, n).

    The first half of the new axis holds their real parts, and the second their imaginary parts.
    """
    terms = np.fft.rfft(shifted, axis=-2, norm="forward")
    return np.stack([terms.real, terms.imag], axis=-3)


def random_phase_p(terms: np.ndarray, n_shifts: int) -> np.ndarray:
    """The two-sided p-value of the unshifted covariance, from the `fourier_terms` of all of them.

    It is the sum of those terms, whose phases are random if series and cell are unrelated (the
    null hypothesis of Ebisuzaki 1997). With amplitudes A, let r be that sum over its largest
    possible value, sum A. Then r is distributed nearly as a correlation in
    n = (sum A)^2 / sum A^2 dimensions, for which 1 - r^2 follows Beta((n - 1) / 2, 1 / 2).
    """
    from scipy.special import betainc

    # Each frequency stands for its negative too, except zero and the highest.
    copies = np.where(2 * np.arange(terms.shape[-2]) % n_shifts, 2, 1).astype(terms.dtype)
    powers = np.einsum("...pfc,...pfc->...fc", terms, terms)
    largest = (copies @ np.sqrt(powers)).astype(float)
    dimensions = largest**2 / (copies @ powers)
    unexplained = np.maximum(1 - (copies @ terms[..., 0, :, :] / largest) ** 2, 0)
    # For r to be near 1, all m phases must be near 0, which has a chance of order (1 - r)^(m / 2).
    # That is the Beta distribution's tail for n = m + 1, so a larger n falls to this as r^2 rises.
    excess = np.maximum(dimensions - (n_shifts + 1) // 2, 0)
    degrees_of_freedom = dimensions - (1 - unexplained) * excess - 1
    # In one dimension every shift gives the same size of covariance, which is no evidence.
    return np.where(degrees_of_freedom < 0.5, 1, betainc(degrees_of_freedom / 2, 0.5, unexplained))


def _shifted(series: np.ndarray, steps: np.ndarray, steps_per_year: int) -> np.ndarray:
    """(series, shift, time, member) copies of centred series, of which the first is unshifted.

    A variance that follows the season must stay with it. So a long record is shifted by whole
    years, and in a shorter one each value is scaled to the spread of the season that it lands in.
    Members move together, so that a forcing which they share is not counted once for each.
    """
    years, seasons = np.divmod(steps - steps.min(), steps_per_year)
    n_years, spread = len(np.unique(years)), np.ones((len(series), len(steps), 1))
    if n_years < _YEARS_TO_SHIFT and len(steps) >= 2 * len(np.unique(seasons)):
        is_short = n_years < _YEARS_TO_SCALE
        parts = seasons * _PARTS_OF_A_YEAR // steps_per_year if is_short else seasons
        squares = np.array([np.bincount(parts, each) for each in np.square(series).sum(axis=2)])
        spread = np.sqrt(squares[:, parts] / np.bincount(parts)[parts])[..., None]
    if n_years < _YEARS_TO_SHIFT:
        years, seasons = steps, 0 * steps
    turns = np.unique(years, return_inverse=True)[1]
    n_turns = turns.max() + 1
    ring = np.zeros((len(series), n_turns, seasons.max() + 1, series.shape[2]))
    ring[:, turns, seasons] = series / np.where(spread > 0, spread, 1)
    n_shifts = min(n_turns, _SHIFTS)
    shifts = np.arange(n_shifts) * n_turns // n_shifts
    return ring[:, (turns - shifts[:, None]) % n_turns, seasons] * spread[:, None]


def _design(shifted: np.ndarray) -> np.ndarray:
    """(term, row): 1, the series' squares, the series, and their copies' `fourier_terms`.

    The copies are (series, shift, row). The transform is linear, so taking it here spares one for
    each cell.
    """
    # After the shift, gaps fall on times that have data, so scale the copies again.
    sizes = np.linalg.norm(shifted, axis=-1, keepdims=True)
    shifted = shifted * sizes[:, :1] / np.where(sizes > 0, sizes, 1)
    shifted -= shifted.mean(axis=-1, keepdims=True)
    unshifted, terms = shifted[:, 0], fourier_terms(shifted).reshape(-1, shifted.shape[-1])
    return np.vstack([np.ones(terms.shape[1]), unshifted**2, unshifted, terms])


@np.errstate(invalid="ignore", divide="ignore")
def _regression(sums: DesignSums, n_series: int, n_shifts: int) -> np.ndarray:
    """The slope, the correlation and the p-value, each (series, cell), from sums with `_design`."""
    squares, series = slice(1, 1 + n_series), slice(1 + n_series, 1 + 2 * n_series)
    count = np.where(sums.terms[0] >= _LEAST_VALUES, sums.terms[0], np.nan)
    mean = sums.products[0] / count
    # These three are sums of products of departures from the means over each cell's own rows.
    products = sums.products - mean * sums.terms
    cell_squares = sums.squares - count * mean**2
    series_squares = sums.terms[squares] - sums.terms[series] ** 2 / count
    is_constant = series_squares <= 100 * np.finfo(products.dtype).eps * sums.terms[squares]
    series_squares[is_constant] = np.nan
    correlation = products[series] / np.sqrt(series_squares * cell_squares)
    terms = products[series.stop :].reshape(n_series, 2, -1, len(count))
    p_value = np.where(np.isnan(correlation), np.nan, random_phase_p(terms, n_shifts))
    return np.stack([products[series] / series_squares, correlation.clip(-1, 1), p_value])
