"""What is normal in each month: all that the calendar alone can forecast."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_ROUNDING = 1e-6  # of float32 values, relative to their size
_MOST_SKEW = 2.0  # an exponential distribution's


@dataclass(frozen=True)
class Normals:
    """The annual cycle and trend of several cells, and the scatter about them.

    Each calendar month has its own polynomial in time. The twelve trends are drawn towards their
    precision-weighted mean by 1 - 11 / Q, if that is positive, where Q is their chi-square about
    it (after James and Stein). So they differ only as far as the record shows, and the wet season's
    sampling error does not become a trend in the dry season.

    Months are month numbers, of any shape, and results have one more axis, `cell`.
    """

    origin: float  # the polynomials are in (month - origin) / unit
    unit: float
    polynomials: np.ndarray  # (calendar month, power, cell)
    scale: np.ndarray  # (calendar month, cell): the departures' root mean square
    widening: np.ndarray  # (cell,): how much larger they are in years that were not fitted
    skew: np.ndarray  # (cell,)
    floor: np.ndarray  # (calendar month, cell): 0 where none was negative, else minus infinity

    @classmethod
    def fit(cls, values: np.ndarray, months: np.ndarray, degree: int) -> Self:
        """Fit (time, cell) values, which may have gaps. A month with too few gets NaN."""
        origin, unit, n_terms = months.mean(), np.ptp(months) / 2 + 1, degree + 1
        powers = np.vander((months - origin) / unit, n_terms, increasing=True)
        in_month = 1.0 * (months % 12 == np.arange(12)[:, None])
        known, filled = np.isfinite(values), np.nan_to_num(values.astype(float))
        count = np.where(in_month @ known > n_terms + 1, in_month @ known, np.nan)
        rounding = _ROUNDING * abs(filled).max(0) + 1e-30

        def departures(polynomials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            left = values - _evaluated(polynomials, months, powers[:, 1])
            return left, np.sqrt(in_month @ np.nan_to_num(left) ** 2 / count)

        terms = in_month[:, None] * powers.T  # (calendar month, power, time)
        products = np.tensordot(terms[:, :, None] * powers.T, known, 1).transpose(0, 3, 1, 2)
        inverse = np.linalg.inv(products + 1e-10 * np.eye(n_terms))
        polynomials = np.einsum("mcij,mjc->mic", inverse, terms @ filled)
        variances = np.fmax(departures(polynomials)[1], rounding) ** 2
        precision = 1 / np.einsum("mcii,mc->mic", inverse, variances)
        common = np.average(polynomials, 0, precision)
        chi_square = (precision * (polynomials - common) ** 2).sum(0)
        polynomials = common + (1 - 11 / np.maximum(chi_square, 11)) * (polynomials - common)
        polynomials[:, 0] = 0
        polynomials[:, 0] = in_month @ np.nan_to_num(departures(polynomials)[0]) / count
        left, scale = departures(polynomials)
        scale[scale <= rounding] = 0
        standard = left / np.where(scale == 0, np.nan, scale)[months % 12]
        years = np.maximum(known.sum(0) / 12, n_terms + 1)
        widening = np.sqrt((years + n_terms) / (years - n_terms))
        # A gamma distribution's median lies a sixth of its skewness below its mean. The third
        # moment would follow one outlier.
        middle = np.isfinite(standard).sum(0, keepdims=True) // 2
        median = np.take_along_axis(np.sort(standard, 0), middle, 0)[0]
        skew = np.nan_to_num(-6 * median).clip(-_MOST_SKEW, _MOST_SKEW)
        floor = np.tile(np.where((values < 0).any(0), -np.inf, 0.0), (12, 1))
        return cls(origin, unit, polynomials, scale, widening, skew, floor)

    def at(self, months: np.ndarray) -> np.ndarray:
        """The normal values of these months."""
        return _evaluated(self.polynomials, months, (months - self.origin) / self.unit)

    def standardised(self, departures: np.ndarray, months: np.ndarray) -> np.ndarray:
        """Departures from normal in units of their month's `scale`, and 0 where that is 0."""
        return departures / np.where(self.scale == 0, np.inf, self.scale)[months % 12]


def _evaluated(polynomials: np.ndarray, months: np.ndarray, time: np.ndarray) -> np.ndarray:
    """(..., cell): each month's own polynomial at its `time`."""
    coefficients = polynomials.swapaxes(0, 1)[:, months % 12]
    return np.polynomial.polynomial.polyval(time[..., None], coefficients, tensor=False)
