"""A forecaster's fields and target, dated by the last month that they have seen."""

from typing import Any

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import LOOK_AHEAD, look_ahead
from nlpca.errors import InputError
from nlpca.grids.axes import as_field
from nlpca.preprocess import several
from nlpca.preprocess.preparation import Preparation
from nlpca.preprocess.several import Maps, Prepare, by_field, each_field
from nlpca.times.calendar import is_dates, month_number, month_starts, time_steps
from nlpca.times.months import distinct_months


def monthly_fields(data: Any) -> Maps:
    """One standard field or a dict of them, after checking that each is one monthly record."""

    def checked(field: Any) -> xr.DataArray:
        field = as_field(field) if isinstance(field, xr.DataArray) else None
        if field is None or "time" not in field.dims or not is_dates(field["time"]):
            raise InputError("A forecast needs a series of dated maps, as open_field gives.")
        if axes := sorted({"member", "lead"} & set(field.dims)):
            raise InputError(f"A forecast needs one record, without the axes {axes}. Select one.")
        if (per_year := time_steps(field["time"])[1]) != 12:
            raise InputError(
                f"A forecast needs monthly data, not {per_year} time step(s) a year. Average "
                "shorter steps with open_field(..., resample='monthly')."
            )
        return field

    return by_field(checked, several.as_fields(data) or data)


def months_ahead(fields: Maps, prepare: Prepare) -> int:
    """How many months beyond its date a prepared map has seen, through running means."""

    def ahead(field: xr.DataArray, own: Preparation | None) -> int:
        return (look_ahead(field) or 0) + (own.look_ahead if own else 0)

    return max(each_field(by_field(ahead, fields, prepare)))


def dated(scores: xr.DataArray, ahead: int) -> xr.DataArray:
    """Scores moved to the last month that they have seen, which is `ahead` of their own."""
    scores = scores.reset_coords(drop=True)
    if not ahead:
        return scores
    return scores.assign_coords(time=month_starts(month_number(scores["time"]) + ahead))


def checked_series(series: xr.DataArray) -> xr.DataArray:
    """A target as floats in order of time, with only the attributes that a forecast needs."""
    distinct_months(series)
    if series.ndim != 1 or series.dtype.kind not in "fiu" or np.isinf(series).any():
        raise InputError(
            f"target must be one series of finite numbers along `time`, not {series.dtype} values "
            f"along {list(series.dims)}. For a field's mean, give its box instead."
        )
    told = {"long_name": series.name or "the index"} | series.attrs
    attrs = {key: str(told[key]) for key in ("long_name", "units", "phases") if key in told}
    series, ahead = series.reset_coords(drop=True).sortby("time"), look_ahead(series) or 0
    return series.astype(float).drop_attrs(deep=False).assign_attrs(attrs | {LOOK_AHEAD: ahead})


def seen_within(series: xr.DataArray, months: np.ndarray) -> xr.DataArray:
    """The values of `series` that have seen nothing outside `months`."""
    own, ahead = month_number(series["time"]), look_ahead(series) or 0
    inside = np.isin(own[:, None] + np.arange(-ahead, ahead + 1), months).all(1)
    return series[inside & np.isfinite(series.values)]


def at_months(series: xr.DataArray, months: np.ndarray) -> np.ndarray:
    """A sorted series at month numbers of any shape, with NaN where it has no value."""
    own = month_number(series["time"])
    places = np.searchsorted(own, months).clip(max=len(own) - 1)
    return np.where(own[places] == months, series.values[places], np.nan)
