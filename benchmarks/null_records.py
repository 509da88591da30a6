"""The records on which every verdict is tried: noise of many kinds, and true structure in noise.

Each is a function of a seed that gives a (time, series) array of ten series, monthly from 1950 for
50 years unless it says otherwise. In `NULLS` the mean does not bend, nothing turns, and records of
different seeds are unrelated. What is true in `CURVES` or `WAVES` is a null for other questions:
a parabola does not turn.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import xarray as xr
from scipy.signal import lfilter
from scipy.special import ndtr

from benchmarks.inputs import red_noise

Record = Callable[[int], xr.DataArray]

SPREAD = np.arange(1, 11) ** -0.8
WAVE_PERIOD = 40
# Defaults are tuned on seeds below this, and measured on seeds from it on.
FIRST_SEED = 10_000
_SPIN_UP = 200


def red(seed: int, n_months: int = 600, memory: float = 0.9) -> xr.DataArray:
    """Independent Gaussian AR(1) series, the k-th of size k^-0.8."""
    time = xr.date_range("1950-01-01", periods=n_months, freq="MS")
    values = red_noise(n_months, SPREAD, memory, seed)
    return xr.DataArray(values, {"time": time}, ("time", "series"))


def smoothed(seed: int) -> xr.DataArray:
    """An 11-month running mean of red noise with a lag-1 correlation of 0.6."""
    means = red(seed, 610, 0.6).rolling(time=11).mean().values[10:]
    return red(seed).copy(data=means / means[:, 0].std())


def red_plus_white(seed: int) -> xr.DataArray:
    """Half of each series' variance is red, and half is white."""
    white = SPREAD * np.random.default_rng([seed, 1]).normal(size=(600, 10))
    return (red(seed) + white) / np.sqrt(2)


def heavy_tailed(seed: int) -> xr.DataArray:
    """Red noise whose shocks follow Student's t with 3 degrees of freedom."""
    shocks = np.random.default_rng(seed).standard_t(3, (_SPIN_UP + 600, 10)) / np.sqrt(3)
    values = lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], shocks, axis=0)[_SPIN_UP:]
    return red(seed).copy(data=SPREAD * values)


def stormy(seed: int) -> xr.DataArray:
    """Heavy tails in all series at once: their size is exp(z / 2), for an unseen red series z."""
    return red(seed) * np.exp(0.5 * _unseen(seed, 1) - 0.25)


def multiplicative(seed: int) -> xr.DataArray:
    """The size of the later series is exp(first series / 2). Their mean stays zero."""
    series = red(seed)
    series.values[:, 1:] *= np.exp(0.5 * series.values[:, :1])
    return series


def skewed(seed: int) -> xr.DataArray:
    """Independent lognormal series, with a skewness of 1.75."""
    lognormal = np.exp(0.5 * red(seed) / SPREAD)
    mean, variance = np.exp(0.125), np.exp(0.25) * np.expm1(0.25)
    return SPREAD * (lognormal - mean) / np.sqrt(variance)


def seasonal_variance(seed: int) -> xr.DataArray:
    """The first series is largest in winter, and the second in summer."""
    series = red(seed)
    cycle = 0.5 * np.cos(2 * np.pi * series["time.month"].values / 12)
    series.values[:, :2] *= np.c_[1 + cycle, 1 - cycle]
    return series


def one_outlier(seed: int) -> xr.DataArray:
    """One month lies 5 and 10 standard deviations out in the first two series."""
    series = red(seed)
    series.values[np.random.default_rng(seed).integers(600), :2] = [5, 10] * SPREAD[:2]
    return series


def wild_map(seed: int) -> xr.DataArray:
    """One month is moved by 4 to 40 times the first series' size, in a random direction."""
    series, rng = red(seed), np.random.default_rng([seed, 1])
    direction = rng.normal(size=10)
    series.values[rng.integers(600)] += (
        4 * 10 ** rng.random() * direction / np.linalg.norm(direction)
    )
    return series


def step(seed: int) -> xr.DataArray:
    """Two series jump by 4 standard deviations, at one time between the 10th and 40th year."""
    series = red(seed)
    series.values[np.random.default_rng(seed).integers(120, 480) :, :2] += [4, -4] * SPREAD[:2]
    return series


def two_trends(seed: int) -> xr.DataArray:
    """One series rises steadily, and another falls and rises again. All seeds share both."""
    time = np.linspace(-1, 1, 600)
    series = red(seed)
    series.values[:, :2] += np.c_[3 * time, 2.5 * time**2]
    return series


def with_gaps(seed: int, record: Record = red) -> xr.DataArray:
    """A decade is missing, and a tenth of the other months."""
    kept = np.random.default_rng(seed).random(600) > 0.1
    kept[200:320] = False
    return record(seed).isel(time=kept)


def pooled_members(seed: int, record: Record = red) -> xr.DataArray:
    """(member, time, series): five members of twenty years, which share half of their variance."""
    shared, *own = (record(6 * seed + number)[:240] for number in range(6))
    return xr.concat(own, "member") + shared


def winters_only(seed: int, record: Record = red) -> xr.DataArray:
    """December, January and February."""
    series = record(seed)
    return series.isel(time=series["time.month"].isin([12, 1, 2]))


def weak_parabola(seed: int, bend: float = 0.25) -> xr.DataArray:
    """Red noise over 45 years, whose second series gains `bend` times the square of the first."""
    series = red(seed, 540)
    series.values[:, 1] += bend * series.values[:, 0] ** 2
    return series


def bent(seed: int) -> xr.DataArray:
    """A parabola that is plain to see."""
    return weak_parabola(seed, bend=0.5)


def horseshoe(seed: int) -> xr.DataArray:
    """A slow walk to and fro along 250 degrees of an ellipse, in red scatter of size 0.15."""
    along = 2.2 * (2 * ndtr(_unseen(seed, 1)) - 1)
    return _in_scatter(seed, np.c_[1.2 * np.sin(along), -np.cos(along)], 0.15)


def roll(seed: int) -> xr.DataArray:
    """A walk over a sheet that is rolled up one and a half times, in red scatter of size 0.05."""
    along, across = ndtr(_unseen(seed, 2, memory=0.8)).T
    angle = 1.5 * np.pi * (1 + 2 * along)
    sheet = np.c_[angle * np.cos(angle), angle * np.sin(angle), 10 * across] / 7
    return _in_scatter(seed, sheet, 0.05)


def damped_wave(
    seed: int, noise: float = 0.5, period: float = WAVE_PERIOD, memory: float = 0.95
) -> xr.DataArray:
    """A wave that travels through the first two series, in red noise of `noise` times its size.

    The wave is `z(t) = memory exp(2 pi i / period) z(t - 1) + shock`, so its phase wanders, and by
    default it forgets it in half a turn.
    """
    shocks = np.random.default_rng([seed, 3]).normal(size=(_SPIN_UP + 600, 2)) @ [1, 1j]
    advance = memory * np.exp(2j * np.pi / period)
    wave = lfilter([np.sqrt(1 - memory**2)], [1, -advance], shocks)[_SPIN_UP:]
    return _in_scatter(seed, np.c_[wave.real, wave.imag], noise)


def steady_wave(seed: int, noise: float = 1.0, period: float = WAVE_PERIOD) -> xr.DataArray:
    """A travelling wave that keeps its phase and size, in red noise of `noise` times its size."""
    angle = 2 * np.pi * (np.arange(600) / period + np.random.default_rng([seed, 3]).random())
    return _in_scatter(seed, np.sqrt(2) * np.c_[np.cos(angle), np.sin(angle)], noise)


def standing_wave(seed: int, noise: float = 1.0, period: float = WAVE_PERIOD) -> xr.DataArray:
    """A wave in the first series alone, which swings but does not turn."""
    return _in_scatter(seed, steady_wave(seed, 0, period).values[:, :1], noise)


def _unseen(seed: int, n_series: int, memory: float = 0.9) -> np.ndarray:
    """(time, series) red noise of unit variance, independent of `red(seed)`."""
    return red_noise(600, np.ones(n_series), memory, seed + 2**32)


def _in_scatter(seed: int, signal: np.ndarray, size: float) -> xr.DataArray:
    """`signal` in the first series, plus red noise of one size in all ten."""
    series = size * red(seed) / SPREAD
    series.values[:, : signal.shape[1]] += signal
    return series


NULLS: dict[str, Record] = {
    "red": red,
    "slow red": partial(red, memory=0.97),
    "short and fast": partial(red, n_months=300, memory=0.5),
    "smoothed": smoothed,
    "red plus white": red_plus_white,
    "heavy-tailed": heavy_tailed,
    "stormy": stormy,
    "multiplicative": multiplicative,
    "skewed": skewed,
    "seasonal variance": seasonal_variance,
    "outlier": one_outlier,
    "wild map": wild_map,
    "step": step,
    "trends": two_trends,
    "gaps": with_gaps,
    "members": pooled_members,
    "winters only": winters_only,
}
CURVES: dict[str, Record] = {
    "weak parabola": weak_parabola,
    "bent": bent,
    "horseshoe": horseshoe,
    "roll": roll,
}
WAVES: dict[str, Record] = {
    "damped wave": damped_wave,
    "faint damped wave": partial(damped_wave, noise=1.0),
    "steady wave": steady_wave,
    "standing wave": standing_wave,
}
