"""New data put on the times of a fitted record: over its periods, or some of its steps later."""

import numpy as np
import xarray as xr

from nlpca.times.averaging import MONTHS_IN, resampled, seasonal_means
from nlpca.times.axis import TimeAxis
from nlpca.times.calendar import month_number, month_starts, shifted
from nlpca.times.periods import season_months


def dated_later(data: xr.DataArray, lag: int, like: TimeAxis) -> xr.DataArray:
    """The data labelled `lag` steps of the axis `like` later. Months get their first day."""
    if not lag or (dim := like.time.name) not in data.coords:
        return data
    time = data[dim].variable
    if not like.is_dated:
        later = time.values + lag * np.diff(np.unique(like.time)).min()
    elif like.step and like.is_submonthly:
        later = shifted(time, lag * like.step.seconds).values
    else:
        later = month_starts(month_number(time) + lag * 12 // (like.steps_per_year or 12))
    return data.assign_coords({dim: xr.Variable(time.dims, later, time.attrs, time.encoding)})


def averaged_like(field: xr.DataArray, like: TimeAxis) -> xr.DataArray:
    """The field's means over the month, season or year of `like`, if it has a shorter step."""
    axis, period = TimeAxis.of(field), like.period
    if not (axis.is_dated and like.is_dated and period and axis.span < like.span):
        return field
    if period in MONTHS_IN:
        return resampled(field, period)
    return seasonal_means(field, season_months(period)) if like.steps_per_year == 1 else field
