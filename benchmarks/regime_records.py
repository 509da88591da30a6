"""Thirty winters of daily values in ten series, with and without separate states.

Each is a function of a seed. The noise has a lag-1 correlation of 0.8 and, where there are states,
a standard deviation of 1 in every series.
"""

from functools import partial

import numpy as np
import xarray as xr
from scipy.special import ndtr

from benchmarks.inputs import red_noise
from benchmarks.null_records import SPREAD, Record

_DAYS = xr.date_range("1980-12-01", "2010-02-28")
WINTER_DAYS = _DAYS[_DAYS.month.isin([12, 1, 2])]
TRIANGLE = np.array([[0, 0], [1, 0], [0.5, np.sqrt(0.75)]])
ROW = np.array([[0.0], [1], [2]])


def winters(seed: int, spread: np.ndarray = SPREAD) -> xr.DataArray:
    """Gaussian noise."""
    values = red_noise(len(WINTER_DAYS), spread, 0.8, seed)
    return xr.DataArray(values, {"time": WINTER_DAYS}, ("time", "series"))


def true_states(seed: int, shares: tuple[float, ...]) -> np.ndarray:
    """Each day's state. It is drawn afresh on 15% of days, so three equal states last ten days."""
    rng = np.random.default_rng([seed, 4])
    draws = rng.choice(len(shares), len(WINTER_DAYS) + 1, p=shares)
    return draws[np.cumsum(rng.random(len(WINTER_DAYS)) < 0.15)]


def states(
    seed: int, centres: np.ndarray, shares: tuple[float, ...] = (1 / 3, 1 / 3, 1 / 3)
) -> xr.DataArray:
    """Noise around the (state, series) `centres`."""
    series = winters(seed, np.ones(10))
    series.values[:, : centres.shape[1]] += centres[true_states(seed, shares)]
    return series


def unequally_wide(seed: int) -> xr.DataArray:
    """Three states 5 apart, with standard deviations of 0.8, 1 and 1.25 in every series."""
    state = true_states(seed, (1 / 3, 1 / 3, 1 / 3))
    series = winters(seed, np.ones(10)) * np.array([0.8, 1, 1.25])[state, None]
    series.values[:, :2] += 5 * TRIANGLE[state]
    return series


def _of_noise(change: Record) -> Record:
    """The record whose leading series are `change` of (series, time) noise of unit size."""

    def record(seed: int) -> xr.DataArray:
        series = winters(seed, np.ones(10))
        changed = np.atleast_2d(change(series.values.T)).T
        series.values[:, : changed.shape[1]] = changed
        return series * SPREAD

    return record


ONE_PEAK: dict[str, Record] = {
    "daily Gaussian": winters,
    "daily exponential": _of_noise(lambda x: -np.log(ndtr(x[:3]))),
    "daily parabola": _of_noise(lambda x: [x[0], x[1] + x[0] ** 2]),
    "daily S": _of_noise(lambda x: [x[0], x[1] / 2 + 1.5 * np.sin(2 * x[0])]),
    "daily step": _of_noise(lambda x: [x[0], x[1] / 2 + 1.5 * np.tanh(2 * x[0])]),
    "daily zigzag": _of_noise(lambda x: [x[0], 0.6 * x[1] + np.arcsin(np.sin(2.5 * x[0]))]),
    "daily helix": _of_noise(
        lambda x: [x[0], *(x[1:3] / 2 + [np.cos(2 * x[0]), np.sin(2 * x[0])])]
    ),
    "daily heavy tails": _of_noise(lambda x: x[:9] * np.exp(x[9] / 2)),
    "daily flat top": _of_noise(lambda x: 4 * ndtr(x[0])),
}
THREE_STATES: dict[str, Record] = {
    "4 apart": partial(states, centres=4 * TRIANGLE),
    "3 apart": partial(states, centres=3 * TRIANGLE),
    "3 apart in a row": partial(states, centres=3 * ROW),
    "4 apart, unequal": partial(states, centres=4 * TRIANGLE, shares=(0.6, 0.25, 0.15)),
    "5 apart, unequally wide": unequally_wide,
}
