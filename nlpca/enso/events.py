"""El Niño and La Niña events, by the rule of NOAA's Climate Prediction Center."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import phases_of, source_of
from nlpca.enso.coverage import by_calendar_year
from nlpca.errors import InputError
from nlpca.options import check_count, check_number
from nlpca.times.axis import LOOK_AHEAD, look_ahead
from nlpca.times.calendar import years_name

_LONGEST_LAG = 1200  # months


def enso_phase(index: xr.DataArray, *, threshold: float = 0.5, min_months: int = 5) -> xr.DataArray:
    """Label each month as El Niño (+1), La Niña (-1) or neutral (0).

    An event is a run of at least `min_months` at or beyond +-`threshold`, once the index is
    rounded to two decimals and then to one, with ties away from zero. This is the rule of NOAA's
    Climate Prediction Center. A month's label depends on later months; see `known_phase`.

    Parameters
    ----------
    index : xarray.DataArray
        A monthly anomaly along `time` that is positive in El Niño, such as `oni`.
    threshold : float, default 0.5
        The size that the rounded index must reach, for either phase.
    min_months : int, default 5
        The shortest run that counts as an event.

    Returns
    -------
    xarray.DataArray
        The phase, in the shape of `index`. It is NaN where the index is, and in a shorter run
        that meets a missing month or an end of the record, since that run may be an event.

    Examples
    --------
    >>> import nlpca
    >>> phase = nlpca.enso_phase(nlpca.oni(nlpca.simulated_pacific(years=30)))
    >>> sorted(set(phase.dropna("time").values.tolist()))
    [-1.0, 0.0, 1.0]
    """
    check_count("min_months", min_months)

    def phase(state: np.ndarray) -> np.ndarray:
        for start, stop, whole in _runs(state):
            if stop - start < min_months:
                state[start:stop] = 0 if whole else np.nan
        return state

    return _along_months(phase, index, threshold, "phase", "ENSO phase", ahead=min_months - 1)


def known_phase(
    index: xr.DataArray, *, threshold: float = 0.5, min_months: int = 1, lag: int | None = None
) -> xr.DataArray:
    """The ENSO state (+1, 0, -1) as it could be told at the end of each month, for forecasts.

    `enso_phase` looks ahead twice: it waits to see whether a run lasts, and a centred index such
    as the ONI holds the next month. This state uses finished values only.

    Parameters
    ----------
    index : xarray.DataArray
        A monthly anomaly along `time` that is positive in El Niño, such as `oni`.
    threshold : float, default 0.5
        The size that the rounded index must reach, for either phase.
    min_months : int, default 1
        How many of the latest finished values must all be beyond the threshold.
    lag : int, optional
        How many months back the latest finished value lies. The default is the index's
        `look_ahead` attribute, and at least 1. Pass 0 for an index that is not smoothed.

    Returns
    -------
    xarray.DataArray
        The state, in the shape of `index`; NaN where the values that it needs are missing.

    Examples
    --------
    >>> import nlpca
    >>> index = nlpca.oni(nlpca.simulated_pacific(years=30))
    >>> index.attrs["look_ahead"], nlpca.known_phase(index).attrs["look_ahead"]
    (1, 0)
    """
    wait = max(look_ahead(index), 1) if lag is None else lag
    check_count("lag", wait, least=0, most=_LONGEST_LAG)
    check_count("min_months", min_months)

    def known(state: np.ndarray) -> np.ndarray:
        # A run's first months are neutral, or unknown if it may have begun in a gap.
        before = np.r_[np.nan, 0 * np.abs(state)]
        for start, stop, _ in _runs(state):
            state[start : min(stop, start + min_months - 1)] = before[start]
        return np.r_[np.full(wait, np.nan), state][: state.size]

    title = "ENSO state known at the time"
    return _along_months(known, index, threshold, "known_phase", title, ahead=-wait)


def enso_events(index: xr.DataArray, *, threshold: float = 0.5, min_months: int = 5) -> xr.Dataset:
    """List the El Niño and La Niña events that `enso_phase` finds, in order of time.

    Parameters
    ----------
    index : xarray.DataArray
        A monthly anomaly along `time` that is positive in El Niño, such as `oni`.
    threshold : float, default 0.5
        The size that the rounded index must reach, for either phase.
    min_months : int, default 5
        The shortest run that counts as an event.

    Returns
    -------
    xarray.Dataset
        Along `event`: `name` (such as "1997-98"), `phase` (+1 or -1), the dates `start`, `end` and
        `peak_time`, the length in `months`, the index's `peak`, and `complete`, which is False
        where a missing month or an end of the record may have cut the event short.

    Examples
    --------
    >>> import nlpca
    >>> events = nlpca.enso_events(nlpca.oni(nlpca.simulated_pacific(years=30)))
    >>> bool((events["months"] >= 5).all())
    True
    """
    check_count("min_months", min_months)
    values, rows = by_calendar_year(index)
    if values.ndim > 1:
        raise InputError(f"The index has dimensions {index.dims}. Select one series along `time`.")
    state = _state(values, threshold)
    runs = [run for run in _runs(state) if run[1] - run[0] >= min_months]
    start, stop, whole = np.array(runs, dtype=int).reshape(-1, 3).T
    peak = np.array([a + np.abs(values[a:b]).argmax() for a, b, _ in runs], dtype=int)
    position = np.zeros(values.size, dtype=int)
    position[rows] = np.arange(rows.size)
    times, years = index.time.values, index.time.dt.year.values
    names = map(years_name, years[position[start]], years[position[stop - 1]])
    columns = {
        "name": np.array(list(names), dtype=str),
        "phase": state[start].astype(int),
        "start": times[position[start]],
        "end": times[position[stop - 1]],
        "months": stop - start,
        "peak_time": times[position[peak]],
        "peak": values[peak],
        "complete": whole.astype(bool),
    }
    return xr.Dataset(
        {name: ("event", column) for name, column in columns.items()},
        attrs=source_of(index) | phases_of(index),
    )


def _along_months(
    rule: Callable[[np.ndarray], np.ndarray],
    index: xr.DataArray,
    threshold: float,
    name: str,
    long_name: str,
    *,
    ahead: int,
) -> xr.DataArray:
    """Apply `rule`, which looks `ahead` months, to the index's states in consecutive months."""
    values, rows = by_calendar_year(index)
    result = np.apply_along_axis(rule, 0, _state(values, threshold))[rows]
    labelled = index.transpose("time", ...).copy(data=result).transpose(*index.dims).rename(name)
    if phases := phases_of(index):
        long_name = long_name.replace("ENSO", str(index.attrs.get("long_name", "index")))
    labelled.attrs, labelled.encoding = {"long_name": long_name, **source_of(index), **phases}, {}
    labelled.attrs[LOOK_AHEAD] = max(look_ahead(index) + ahead, 0)
    return labelled


def _state(values: np.ndarray, threshold: float) -> np.ndarray:
    """The sign of each value that rounds to the threshold or beyond, 0 for the rest, or NaN."""
    check_number("threshold", threshold)
    known = values[~np.isnan(values)]
    if known.size and np.abs(known).min() > 10 and np.ptp(np.sign(known)) == 0:
        raise InputError(
            f"The index lies between {known.min():.4g} and {known.max():.4g}, so it is not an "
            "anomaly. Take its `anomalies`, or read the file's anomaly column."
        )
    # The small excess keeps a decimal tie, such as 0.445 in float32, from rounding down.
    hundredths = np.floor(np.abs(values) * 100 + 0.5001)
    tenths = np.floor((hundredths + 5) / 10)
    return np.sign(values) * (tenths / 10 >= threshold) + 0.0


def _runs(state: np.ndarray) -> Iterator[tuple[int, int, bool]]:
    """Start, stop, and whether both neighbours are known, for each run of +1 or of -1."""
    padded = np.r_[np.nan, state, np.nan]
    for start, stop in pairwise(np.flatnonzero(padded[1:] != padded[:-1]).tolist()):
        if abs(padded[start + 1]) == 1:
            yield start, stop, not np.isnan(padded[start] + padded[stop + 1])
