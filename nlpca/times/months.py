"""Monthly series matched by year and month, never by position."""

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.times.calendar import describe_span, month_number

LOOK_AHEAD = "look_ahead"


def match_months(series: xr.DataArray, time: xr.DataArray) -> xr.DataArray:
    """Put a monthly series on other times, matching by year and month in any calendar.

    Parameters
    ----------
    series : xarray.DataArray
        At most one value a month, along `time`.
    time : xarray.DataArray
        The dates wanted, such as `field.time`. They must share a month with the series.

    Returns
    -------
    xarray.DataArray
        The series on `time`, with NaN in the months that it lacks. Daily times each get their
        month's value, and then the attribute `look_ahead`, which counts time steps, is dropped.

    Examples
    --------
    >>> import nlpca
    >>> sst = nlpca.simulated_pacific(years=5)
    >>> nlpca.match_months(nlpca.nino_index(sst), sst.convert_calendar("noleap").time[:7]).shape
    (7,)
    """
    rows, found = month_rows(series, time)
    matched = series.drop_vars([n for n, c in series.coords.items() if "time" in c.dims])
    matched = matched.isel(time=xr.Variable(time.dims, rows))
    if not found.all():
        matched = matched.where(xr.Variable(time.dims, found)).assign_attrs(series.attrs)
    if time.ndim == 1 and np.unique(month_number(time)).size < time.size:
        matched.attrs = {key: value for key, value in series.attrs.items() if key != LOOK_AHEAD}
    return matched.assign_coords({time.name or "time": time.variable})


def month_rows(series: xr.DataArray, time: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """Where the month of each `time` lies in a monthly series, and whether it is there."""
    have, wanted = distinct_months(series), month_number(time)
    order = np.argsort(have)
    rows = order[np.searchsorted(have, wanted, sorter=order).clip(max=have.size - 1)]
    if not (found := have[rows] == wanted).any():
        raise InputError(
            f"The series covers {describe_span(series.time)} and the field {describe_span(time)}: "
            "they have no month in common. Use a series, or a period, that overlaps."
        )
    return rows, found


def distinct_months(series: xr.DataArray) -> np.ndarray:
    """The month number of each time, after checking that none comes twice."""
    if not isinstance(series, xr.DataArray) or "time" not in series.dims or not series.size:
        raise InputError(
            "A monthly series must be a DataArray with dates along `time`, as `oni` and "
            "`read_index` give."
        )
    months = month_number(series.time)
    distinct, counts = np.unique(months, return_counts=True)
    if counts.max() > 1:
        raise InputError(
            f"{month_name(distinct[counts.argmax()])} comes {counts.max()} times, but one value "
            "a month is needed. Drop the repeats, or average daily data with "
            "`.resample(time='MS').mean()`."
        )
    return months


def monthly_scores(scores: xr.DataArray) -> xr.DataArray:
    """A model's float (time, mode) scores in order of time, without the months that have none."""
    distinct_months(scores)
    axes = ("time", "mode")
    scores = scores if "mode" in scores.dims else scores.expand_dims("mode")
    scores = scores.squeeze([d for d, n in scores.sizes.items() if n == 1 and d not in axes])
    if scores.ndim != 2:
        raise InputError(
            f"The scores must lie along time and mode alone, not {list(scores.dims)}. Pass a "
            "model's scores(), and select one member if there are several."
        )
    scores = scores.transpose(*axes).sortby("time").dropna("time").astype(float, keep_attrs=True)
    if not scores.size:
        raise InputError("All the scores are missing. Pass a fitted model's scores().")
    return scores


def by_calendar_year(series: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """Float values (month, ...) for every month of the years covered, and each time's row.

    Absent months are NaN, so that nothing computed along the rows can bridge them.
    """
    months = distinct_months(series)
    rows = months - months.min() // 12 * 12
    values = series.transpose("time", ...).values
    table = np.full((rows.max() // 12 * 12 + 12, *values.shape[1:]), np.nan)
    table[rows] = values
    return table, rows


def month_name(month: int) -> str:
    """A month number as 1997-12."""
    return f"{month // 12:04d}-{month % 12 + 1:02d}"
