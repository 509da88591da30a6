"""Whether two or more series hold an oscillation, with its period, phase and amplitude."""

from typing import Any

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import source_of
from nlpca.errors import InputError
from nlpca.grids.maps import samples_first
from nlpca.notices import report_dropped
from nlpca.options import check_share
from nlpca.preprocess.samples import Samples
from nlpca.statistics.turning import SIGNIFICANCE_LEVEL, Turning
from nlpca.times.pairing import values_at

_MOST_SERIES = 100
_LEAST_TIMES = 20
_LEAST_SHARE = 1e-10  # of a variance; less is rounding


def oscillation(
    scores: xr.DataArray, *, origin: xr.DataArray | float = 0.0, level: float = 0.9
) -> xr.Dataset:
    """Test whether series go round in one direction, and give the period, phase and amplitude.

    In an oscillation that travels or changes shape, one series leads another, so that
    `x(t) y(t + lag) - y(t) x(t + lag)` has a mean. For noise that looks the same backwards it has
    none, however smoothed, filtered or bent that noise is. This mean is tested in octave bands, by
    its scatter between 16 blocks of time. The period is the peak of the quadrature spectrum or, if
    over 30% of the steps are missing, that of a damped sine fitted to this mean at each lag.

    A standing oscillation, one pattern that only changes sign, does not turn and is not found.
    Any steady lead passes, such as that of noise which drifts downstream.

    Parameters
    ----------
    scores : xarray.DataArray
        (time, mode): from 2 to 100 series at 20 times or more, such as the leading PCs. Lagged
        noise always turns, so take them from a model without `lags`. More than two count by their
        variance. Gaps are allowed, members are pooled, and each member loses a quadratic trend.
    origin : float or xarray.DataArray
        Where the phase is zero: so many radians after the first series peaks, or where this other
        series does.
    level : float
        The probability of the period's interval.

    Returns
    -------
    xarray.Dataset
        `p_value`, and `significant` if that is at most 0.05. `period` is in time steps, which its
        `units` name, such as "7 days". Its interval is from `period_low` to `period_high`. Noise
        has a period too, which means nothing.
        `phase` (time,) grows from -pi to pi in the plane that turns most. `amplitude` (time,) is
        the distance from the centre, where both of that plane's axes have unit variance.

    Examples
    --------
    >>> import numpy as np, xarray as xr, nlpca
    >>> waves = np.sin(2 * np.pi * np.arange(300)[:, None] / 28 - [0, 1])
    >>> noise = np.random.default_rng(0).normal(0, 0.3, waves.shape)
    >>> found = nlpca.oscillation(xr.DataArray(waves + noise, dims=("time", "mode")))
    >>> bool(found.significant), round(float(found.period))
    (True, 28)
    """
    check_share("level", level)
    samples, values = series_rows(scores)
    if scores.attrs.get("lags"):
        raise InputError("Lagged noise always turns. Pass the scores of a model without lags.")
    if (n_times := samples.time.size) < _LEAST_TIMES:
        raise InputError(
            f"The test needs at least {_LEAST_TIMES} times, not {n_times}. Use a longer period."
        )
    values = _without_trends(values, samples)
    turning = Turning(values, samples.steps, samples.members)
    p_value, pair = turning.p_value, values @ turning.plane
    # Uncorrelated axes of unit variance make an ellipse a circle, on which the phase runs evenly.
    point = np.linalg.solve(np.linalg.cholesky(np.cov(pair.T, ddof=0)), pair.T).T @ [1, 1j]
    if isinstance(origin, xr.DataArray):
        zero = _phase_at_peak(_on_samples(origin, samples), point)
    elif isinstance(origin, int | float | np.number) and np.isfinite(origin):
        zero = _phase_at_peak(values[:, 0], point) + origin
    else:
        raise InputError(f"origin must be an angle in radians or a series, not {origin!r}.")

    unit = {"units": samples.step.units if samples.step else "time steps"}
    period, low, high = turning.period(level)
    phase = samples.label(np.angle(point * np.exp(-1j * zero)))
    variables: dict[str, Any] = {
        "p_value": p_value,
        "significant": p_value <= SIGNIFICANCE_LEVEL,
        "period": ((), period, unit),
        "period_low": ((), low, unit),
        "period_high": ((), high, unit),
        "phase": phase.assign_attrs(units="radians", **source_of(scores)),
        "amplitude": samples.label(abs(point)).assign_attrs(source_of(scores)),
    }
    return xr.Dataset(variables, attrs={"level": level, **source_of(scores)})


def series_rows(scores: Any) -> tuple[Samples, np.ndarray]:
    """The samples at which every series has a value, and the (sample, series) values."""
    if not isinstance(scores, xr.DataArray) or not scores.ndim:
        raise InputError("The series must be a DataArray along time, as model.scores() gives.")
    scores, _ = samples_first(scores, "time" if "time" in scores.dims else scores.dims[0])
    others = [dim for dim in scores.dims[1:] if dim != "member"]
    if len(others) != 1 or not 2 <= scores.shape[-1] <= _MOST_SERIES:
        raise InputError(
            f"An oscillation is sought in 2 to {_MOST_SERIES} series along one axis, not in data "
            f"of sizes {dict(scores.sizes)}. Pass the leading PCs, as from EOF().fit(x).scores()."
        )
    if np.isinf(values := scores.values.astype(float)).any():
        raise InputError("The series hold infinite values. Turn them into NaN.")
    known = scores.notnull()
    if not (whole := known.all(others)).any():
        raise InputError("At no time do all the series have a value. Leave out the empty ones.")
    report_dropped(int(whole.sum()), int(known.any(others).sum()), "times that lack some series")
    samples, positions = Samples.where(whole, scores.dims[0])
    samples.times.require_distinct()
    return samples, values.reshape(-1, values.shape[-1])[positions]


def _without_trends(values: np.ndarray, samples: Samples) -> np.ndarray:
    """The series less each member's quadratic trend, since two unlike trends make half a turn.

    A pair of series is standardised too, so that their units do not matter.
    """
    sizes, left = np.square(values).mean(0), np.empty_like(values)
    for member in np.unique(samples.members):
        own = samples.members == member
        trends = np.linalg.qr(np.vander(samples.steps[own] - samples.steps[own].mean(), 3))[0]
        left[own] = values[own] - trends @ (trends.T @ values[own])
    varying = left[:, left.var(0) > _LEAST_SHARE * sizes]
    if varying.shape[1] < 2 or np.linalg.eigvalsh(np.corrcoef(varying.T))[-2] < _LEAST_SHARE:
        raise InputError("Apart from trends, the series vary along one line, so they cannot turn.")
    return left / left.std(0) if left.shape[1] == 2 else left


def _on_samples(series: xr.DataArray, samples: Samples) -> np.ndarray:
    values = samples.unlabel(values_at(series, samples.times)).astype(float)
    if values.ndim > 1 or np.unique(values[np.isfinite(values)]).size < 2:
        raise InputError("origin must be one series, which varies over the times of the scores.")
    return values


def _phase_at_peak(series: np.ndarray, point: np.ndarray) -> float:
    known = np.isfinite(series)
    return float(np.angle((series[known] - series[known].mean()) @ point[known]))
