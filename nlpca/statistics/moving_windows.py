"""A statistic in windows that move through a record, and whether it changes."""

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view

from nlpca.errors import InputError
from nlpca.notices import report_dropped
from nlpca.options import check_count
from nlpca.preprocess.samples import Samples
from nlpca.times.axis import LEAST_YEARS

_LEAST_FULL = 0.75  # of the fullest window's samples
_N_SHUFFLES = 999


class MovingWindows:
    """Every run of `years` years of the samples, a year apart. Members share their windows.

    Attributes
    ----------
    rows : list of numpy.ndarray
        The numbers of each window's samples.
    """

    def __init__(self, samples: Samples, years: int) -> None:
        check_count("window", years, least=LEAST_YEARS)
        times = samples.times
        year = (samples.steps - samples.steps.min()) // (samples.steps_per_year or 1)
        n_years = year.max() + 1
        if 3 * years > 2 * n_years:
            raise InputError(
                f"A window of {years} years needs a record of {1.5 * years:.0f}, and this one "
                f"has {n_years}. Use a shorter window or a longer record."
            )
        starts = np.arange(n_years - years + 1)
        rows = [np.flatnonzero((year >= start) & (year < start + years)) for start in starts]
        counts = np.array([len(own) for own in rows])
        starts = starts[counts >= _LEAST_FULL * counts.max()]
        report_dropped(len(starts), len(rows), "windows, which lack over a quarter of their times")
        self.rows = [rows[start] for start in starts]
        first_year = int((times.time.dt.year if times.is_dated else times.time).min())
        self._middles = first_year + starts + years // 2
        self._share = counts.max() / len(year)

    def label(self, values: np.ndarray) -> xr.DataArray:
        """A value for each window, along `middle_year`."""
        return xr.DataArray(values, {"middle_year": self._middles})

    def change_p_value(self, refits: np.ndarray, widening: float, seed: int) -> float:
        """The p of no change in a vector, from its (block, component) refits without each block.

        To first order, a window departs from the whole record by the sum of what its blocks'
        absence changes. The largest such departure is set against the largest with the blocks
        shuffled, which allows for having looked at every window. The shuffled ones are
        multiplied by `widening`, for the memory that the blocks' edges cut.
        """
        orders = np.tile(np.arange(len(refits)), (1 + _N_SHUFFLES, 1))
        orders[1:] = np.random.default_rng(seed).permuted(orders[1:], axis=1)
        effects = (refits - refits.mean(0))[orders]  # (order, block, component)
        in_a_window = max(round(self._share * len(refits)), 1)
        departures = sliding_window_view(effects, in_a_window, axis=1).sum(-1)
        largest = np.linalg.norm(departures, axis=-1).max(1)
        # A shuffle that keeps the extreme window's blocks together ties, but for rounding.
        return float(np.mean(widening * largest >= (1 - 1e-9) * largest[0]))
