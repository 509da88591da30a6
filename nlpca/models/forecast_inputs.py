"""A forecaster's fields and target, dated by the last month that they have seen."""

from typing import Any

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.grids.axes import as_field
from nlpca.preprocess import several
from nlpca.preprocess.several import Maps, by_field
from nlpca.times.averaging import resampled
from nlpca.times.axis import LOOK_AHEAD, TimeAxis, look_ahead
from nlpca.times.calendar import is_dates, month_number, month_starts
from nlpca.times.pairing import dated_axis


def monthly_fields(data: Any) -> Maps:
    """One standard field or a dict of them, after checking that each is one monthly record."""

    def checked(field: Any) -> xr.DataArray:
        field = as_field(field) if isinstance(field, xr.DataArray) else None
        if field is None or "time" not in field.dims or not is_dates(field["time"]):
            raise InputError("A forecast needs a series of dated maps, as open_field gives.")
        if axes := sorted({"member", "lead"} & set(field.dims)):
            raise InputError(f"A forecast needs one record, without the axes {axes}. Select one.")
        TimeAxis.of(field).require_monthly("A forecast")
        return field

    return by_field(checked, several.as_fields(data) or data)


def dated(scores: xr.DataArray, ahead: int) -> xr.DataArray:
    """Scores moved to the last month that they have seen, which is `ahead` of their own."""
    scores = scores.reset_coords(drop=True)
    if not ahead:
        return scores
    later = month_starts(month_number(scores["time"]) + ahead)
    return scores.assign_coords(time=later).assign_attrs({LOOK_AHEAD: 0})


def checked_series(series: xr.DataArray) -> xr.DataArray:
    """A target as monthly floats in order, with only the attributes that a forecast needs."""
    axis = dated_axis(series)
    if series.ndim != 1 or series.dtype.kind not in "fiu" or np.isinf(series).any():
        raise InputError(
            f"target must be one series of finite numbers along `time`, not {series.dtype} values "
            f"along {list(series.dims)}. For a field's mean, give its box instead."
        )
    if axis.is_submonthly:
        series = resampled(series, "monthly")
    TimeAxis.of(series).require_monthly("A forecast's target")
    told = {"long_name": series.name or "the index"} | series.attrs
    attrs = {key: str(told[key]) for key in ("long_name", "units", "phases") if key in told}
    series, ahead = series.reset_coords(drop=True).sortby("time"), look_ahead(series)
    return series.astype(float).drop_attrs(deep=False).assign_attrs(attrs | {LOOK_AHEAD: ahead})


def seen_within(series: xr.DataArray, months: np.ndarray) -> xr.DataArray:
    """The values of `series` that have seen nothing outside `months`."""
    own, ahead = month_number(series["time"]), look_ahead(series)
    inside = np.isin(own[:, None] + np.arange(-ahead, ahead + 1), months).all(1)
    return series[inside & np.isfinite(series.values)]


def at_months(series: xr.DataArray, months: np.ndarray) -> np.ndarray:
    """A sorted series at month numbers of any shape, with NaN where it has no value."""
    own = month_number(series["time"])
    places = np.searchsorted(own, months).clip(max=len(own) - 1)
    return np.where(own[places] == months, series.values[places], np.nan)
