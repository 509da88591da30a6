"""Whether each cell of a map follows a series, given the memory of both and the number of cells.

The series is shifted round the record, as on a ring. That keeps its autocorrelation and breaks its
tie to the field, so a cell's covariances with the shifted copies show what chance alone gives. All
of them come from one matrix product, so the field is read once, a tile at a time.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.memory import require_memory
from nlpca.tiles.matrix import Index, TiledMatrix

_SHIFTS = 64  # the most degrees of freedom that the test can have; its cost grows with them
_PANEL_VALUES = 2**20  # cells are taken a panel at a time, which stays in the cache
_LEAST_VALUES = 3


class Regression(NamedTuple):
    """Of each cell with each series, as (series, cell). NaN where a cell has too few values."""

    slope: np.ndarray
    correlation: np.ndarray
    p_value: np.ndarray


def regress_columns(matrix: TiledMatrix, series: np.ndarray) -> Regression:
    """Regress the columns of `matrix` on each of the (series, time, member) `series`.

    The matrix has a row for each time and member. Rows in which any series is NaN are left out,
    and each cell uses the remaining values that it has.
    """
    known = ~np.isnan(series).any(axis=0)
    n_shifts = min(int(known.any(axis=1).sum()), _SHIFTS)
    design = _design(series, known, n_shifts).astype(matrix.dtype)
    matrix = matrix.select(rows=np.flatnonzero(known))
    results = np.full((3, len(series), matrix.shape[1]), np.nan)
    width = int(np.clip(_PANEL_VALUES // len(matrix), 64, 1024))
    for part, columns in enumerate(matrix.column_parts):
        cells = np.arange(matrix.shape[1])[columns]
        if len(matrix.row_parts) > 1:
            cure = "Pass fewer series at a time, or choose a smaller region."
            n_bytes = 2 * design.itemsize * len(design) * len(cells)
            require_memory(n_bytes, f"Testing {len(cells):,} cells", cure)
        unfinished: dict[int, _Sums] = {}
        for number, rows in enumerate(matrix.row_parts):
            tile = matrix.read(number, part)
            for start in range(0, len(cells), width):
                panel = slice(start, start + width)
                sums = unfinished.pop(start, None) or _Sums(design, len(cells[panel]))
                sums.add(rows, tile[:, panel])
                if number + 1 < len(matrix.row_parts):
                    unfinished[start] = sums
                else:
                    results[..., cells[panel]] = sums.regression(len(series), n_shifts)
    return Regression(*results)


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
    null hypothesis of Ebisuzaki 1997). With amplitudes A, that sum over its largest possible value,
    sum A, is distributed nearly as a correlation in n = (sum A)^2 / sum A^2 dimensions.
    """
    # Each frequency stands for its negative too, except zero and the highest.
    copies = np.where(2 * np.arange(terms.shape[-2]) % n_shifts, 2, 1).astype(terms.dtype)
    powers = np.einsum("...pfc,...pfc->...fc", terms, terms)
    largest = (copies @ np.sqrt(powers)).astype(float)
    dimensions = largest**2 / (copies @ powers)
    unexplained = np.maximum(1 - (copies @ terms[..., 0, :, :] / largest) ** 2, 0)
    # Near its largest value the sum has only one free phase for each two dimensions.
    excess = np.maximum(dimensions - (n_shifts + 1) // 2, 0)
    dimensions -= (1 - unexplained) * excess
    # In one dimension every shift gives the same size of covariance, which is no evidence.
    return np.where(dimensions < 1.5, 1, correlation_p(unexplained, dimensions - 1))


def correlation_p(unexplained: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """The two-sided p-value of a correlation r, from 1 - r^2 and the degrees of freedom.

    The exact one would take a third of a composite's time. So it is kept for few degrees and high
    correlations, and the rest come within 0.3% from a series that turns Student's t into a normal.
    """
    from scipy.special import betainc, ndtr

    exact = (freedom < 8) | (unexplained < 0.2)
    square = -(freedom - 0.5) * np.log(np.where(exact, 1, unexplained))
    p = 2 * ndtr(-np.sqrt(square) * (1 + (square + 3) / (48 * (freedom - 0.5) ** 2)))
    p[exact] = betainc(freedom[exact] / 2, 0.5, unexplained[exact])
    return p


def _design(series: np.ndarray, known: np.ndarray, n_shifts: int) -> np.ndarray:
    """(term, known row): 1, the centred series' squares, the series, and their `fourier_terms`.

    The transform is linear, so taking it here spares one for each cell. All but the constant and
    the squares sum to zero, so their products with a cell that has no gaps are its covariances.
    Members move together, so that a forcing which they share is not counted once for each.
    """
    centred = np.where(known, series - series[:, known].mean(axis=1)[:, None, None], 0)
    times = known.any(axis=1)
    centred, known = centred[:, times], known[times]
    n_times = len(known)
    shifts = np.arange(n_shifts) * n_times // n_shifts
    shifted = centred[:, (np.arange(n_times) - shifts[:, None]) % n_times][:, :, known]
    if not known.all():  # a member's gaps have moved onto its values
        sizes = np.linalg.norm(shifted, axis=-1, keepdims=True)
        shifted *= sizes[:, :1] / np.where(sizes > 0, sizes, 1)
        shifted -= shifted.mean(axis=-1, keepdims=True)
    unshifted, terms = shifted[:, 0], fourier_terms(shifted).reshape(-1, shifted.shape[-1])
    return np.vstack([np.ones(terms.shape[1]), unshifted**2, unshifted, terms])


class _Sums:
    """The products of the (term, row) `design` with some cells' values, gathered tile by tile."""

    def __init__(self, design: np.ndarray, n_cells: int) -> None:
        self.design = design
        self.products = np.zeros((), design.dtype)  # (term, cell), once rows have been added
        # The terms' sums over each cell's gaps. Few cells have any, so each has a row of its own.
        self.absent = np.zeros((n_cells, len(design)), design.dtype)
        self.squares = np.zeros(n_cells)
        # Working from a cell's first values keeps a large mean, as pressure has, out of rounding.
        self.level = np.full(n_cells, np.nan, design.dtype)

    @np.errstate(invalid="ignore")
    def add(self, rows: Index, block: np.ndarray) -> None:
        """Take in the cells' (row, cell) values at some of the rows."""
        design, level = self.design[:, rows], self.level
        np.copyto(level, block[0], where=np.isnan(level))
        if len(unseen := np.flatnonzero(np.isnan(level))):
            level[unseen] = np.fmax.reduce(block[:, unseen])
        values = block - level
        if np.isnan(squares := np.einsum("rc,rc->c", values, values)).any():
            missing = np.isnan(values)
            np.copyto(values, 0, where=missing)
            squares = np.einsum("rc,rc->c", values, values)
            empty = missing.all(axis=0)
            self.absent[empty] += design.sum(axis=1)
            gappy = np.flatnonzero(missing.any(axis=0) & ~empty)
            self.absent[gappy] += missing.T[gappy].astype(design.dtype) @ design.T
        if np.isinf(squares).any() or np.isinf(level).any():
            raise InputError("The field holds infinite values. Turn them into NaN.")
        self.products = design @ values + self.products
        self.squares += squares

    @np.errstate(invalid="ignore", divide="ignore")
    def regression(self, n_series: int, n_shifts: int) -> np.ndarray:
        """The slope, the correlation and the p-value, each (series, cell). It uses up the sums."""
        products, absent = self.products, self.absent.T
        squares, series = slice(1, 1 + n_series), slice(1 + n_series, 1 + 2 * n_series)
        count = self.design.shape[1] - absent[0].astype(float)
        mean = products[0] / np.where(count >= _LEAST_VALUES, count, np.nan)
        # Over the rows that a cell with gaps has, the terms no longer sum to zero.
        gappy = np.flatnonzero((absent[0] > 0) & ~np.isnan(mean))
        products[:, gappy] += mean[gappy].astype(absent.dtype) * absent[:, gappy]
        whole = self.design[squares].sum(axis=1, keepdims=True)
        series_squares = whole - absent[squares] - absent[series] ** 2 / count
        is_constant = series_squares <= 10 * np.finfo(whole.dtype).eps * whole
        series_squares[is_constant | np.isnan(mean)] = np.nan
        correlation = products[series] / np.sqrt(series_squares * (self.squares - count * mean**2))
        terms = products[series.stop :].reshape(n_series, 2, -1, len(count))
        p_value = np.where(np.isnan(correlation), np.nan, random_phase_p(terms, n_shifts))
        return np.stack([products[series] / series_squares, correlation.clip(-1, 1), p_value])
