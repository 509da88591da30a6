"""A forecaster's fields and target, dated by the last month that they have seen."""

from calendar import month_abbr
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.grids.axes import as_field
from nlpca.preprocess import several
from nlpca.preprocess.several import Maps, by_field
from nlpca.times.averaging import resampled
from nlpca.times.axis import LOOK_AHEAD, TimeAxis, look_ahead
from nlpca.times.calendar import is_dates, month_number
from nlpca.times.pairing import dated_axis


def monthly_field(field: Any) -> xr.DataArray:
    """A standard field, after checking that it is one monthly record."""
    field = as_field(field) if isinstance(field, xr.DataArray) else None
    if field is None or "time" not in field.dims or not is_dates(field["time"]):
        raise InputError("A forecast needs a series of dated maps, as open_field gives.")
    if axes := sorted({"member", "lead"} & set(field.dims)):
        raise InputError(f"A forecast needs one record, without the axes {axes}. Select one.")
    TimeAxis.of(field).require_monthly("A forecast")
    return field


def monthly_fields(data: Any) -> Maps:
    """One `monthly_field`, or a dict of them. In a dict, a series becomes a field of one cell."""

    def as_cells(field: Any) -> Any:
        is_series = isinstance(field, xr.DataArray) and field.dims == ("time",)
        return checked_series(field).expand_dims("series", -1) if is_series else field

    if isinstance(data, Mapping) and not isinstance(data, xr.Dataset):
        # The first field holds the target, so series come last.
        names = sorted(data, key=lambda name: np.ndim(data[name]) == 1)
        data = by_field(as_cells, {name: data[name] for name in names})
    return by_field(monthly_field, several.as_fields(data) or data)


def lead_years(leads: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each year of leads that is wanted, such as 13 to 24, and the wanted leads within it.

    A year's leads share their training starts, whichever of them are asked for. So they share one
    eigendecomposition, and no lead's forecast depends on the others.
    """
    for year in np.unique((leads - 1) // 12):
        yield 12 * year + np.arange(1, 13), leads[(leads - 1) // 12 == year]


def dated(scores: xr.DataArray) -> xr.DataArray:
    """Scores moved to the last month that they have seen."""
    scores, ahead = scores.reset_coords(drop=True), look_ahead(scores)
    if not ahead:
        return scores
    later = scores.indexes["time"].shift(ahead, "MS").floor("D")
    return scores.assign_coords(time=later).assign_attrs({LOOK_AHEAD: 0})


def checked_series(series: xr.DataArray) -> xr.DataArray:
    """A series as monthly floats in order, with only the attributes that a forecast needs."""
    axis = dated_axis(series)
    if series.ndim != 1 or series.dtype.kind not in "fiu" or np.isinf(series).any():
        raise InputError(
            f"Expected one series of finite numbers along `time`, not {series.dtype} values along "
            f"{list(series.dims)}. To forecast a field or its mean, give target='field' or a box."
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
    kept = series[inside & np.isfinite(by_cell(series)).any(1)]
    if not len(kept):
        raise InputError("The record is too short: the target has no value in the fields' months.")
    held = month_number(kept["time"])
    if np.ptp(held) >= 12 and len(absent := np.setdiff1d(np.arange(12), held % 12)):
        raise InputError(
            "A forecast needs the target and the fields in every calendar month, but they share no "
            f"{', '.join(month_abbr[month + 1] for month in absent)}. Give the whole year, and "
            "select your season from the forecasts by their valid_time."
        )
    return kept


def by_cell(target: xr.DataArray) -> np.ndarray:
    """(time, cell) values of maps, or of a series."""
    return target.values.reshape(len(target), -1)


def at_months(values: np.ndarray, months: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """(time, ...) values at rising `months`, taken at `wanted` of any shape; NaN where absent."""
    places = np.searchsorted(months, wanted).clip(max=len(months) - 1)
    found = values[places].astype(float, copy=False)
    found[months[places] != wanted] = np.nan
    return found
