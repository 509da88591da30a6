"""Means over seasons, which are runs of consecutive months, and over whole months or years."""

import logging
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import LOOK_AHEAD, look_ahead
from nlpca.conventions.stamps import STAMPS
from nlpca.errors import InputError
from nlpca.grids.maps import map_dates
from nlpca.tiles.chunks import load_or_chunk
from nlpca.tiles.matrix import TiledMatrix
from nlpca.tiles.sums import group_means
from nlpca.times.calendar import describe_span, month_number, month_starts, time_steps, valid_time

_log = logging.getLogger(__name__)

Season = str | int | Sequence[int]

MONTHS_IN = {"monthly": 1, "annual": 12}
_INITIALS = "JFMAMJJASOND"


def season_months(season: Any) -> list[int]:
    """The months, 1 to 12 in order, of a season written as "DJF", as (12, 1, 2) or as one month."""
    if isinstance(season, str):
        firsts = [n for n in range(12) if (2 * _INITIALS).startswith(season.upper(), n)]
        if season and len(firsts) > 1:
            raise InputError(
                f"season={season!r} could be any of the months {[n + 1 for n in firsts]}. Give the "
                "month's number."
            )
        months = [(firsts[0] + n) % 12 + 1 for n in range(len(season))] if firsts else []
    else:
        months = list(season) if isinstance(season, Iterable) else [season]
    numbers = all(isinstance(m, Integral) and m is not True and m in range(1, 13) for m in months)
    if not (numbers and 1 <= len(months) <= 12 and (np.diff(months) % 12 == 1).all()):
        raise InputError(
            f"season={season!r} is not a run of up to 12 consecutive months. Write their initials, "
            "as in 'DJF' or 'JJAS', or their numbers, as in (12, 1, 2)."
        )
    return [int(month) for month in months]


def season_name(months: list[int]) -> str:
    """The months' initials, as in DJF."""
    return "".join(_INITIALS[month - 1] for month in months)


def seasonal_means(field: xr.DataArray, n_leading: int, months: list[int]) -> xr.DataArray:
    """One mean for each complete season, along `time` and dated by its middle month.

    A cell that lacks a value at any time of a season has no mean for it.
    """
    field = _along_valid_time(field, n_leading)
    dates = field["time"]
    per_year = time_steps(dates)[1] or 12
    name = season_name(months)
    month_of_time = month_number(dates)
    # Winters alone, or one month a year, are monthly data too. Means of longer periods are not.
    if "season" in field.attrs:
        raise InputError(f"The data holds {field.attrs['season']} means already. Pass raw months.")
    firsts = month_of_time[month_of_time % 12 == months[0] - 1]
    spans = {}
    for first in np.unique(firsts):
        edges = np.searchsorted(month_of_time, first + np.arange(len(months) + 1))
        if (counts := np.diff(edges)).all() and (
            per_year <= 12 or (counts >= _steps_in_month(dates[edges[:-1]], per_year)).all()
        ):
            spans[first + len(months) // 2] = slice(edges[0], edges[-1])
    if not spans:
        raise InputError(
            f"The data, from {describe_span(dates)}, holds no complete {name} season. It needs "
            f"every time step of the months {months}, in a row."
        )
    means = [
        field.data[span].mean(axis=0, dtype=float).astype(field.dtype) for span in spans.values()
    ]
    coords = {key: c for key, c in field.coords.variables.items() if "time" not in c.dims}
    coords["time"] = month_starts(np.array(list(spans)))
    attrs = {**field.attrs, "season": name}
    if steps := look_ahead(field):
        attrs[LOOK_AHEAD] = -(-steps // max(per_year, 12))  # a time step is now a year
    return load_or_chunk(xr.DataArray(np.stack(means), coords, field.dims, field.name, attrs))


def resampled(field: xr.DataArray, period: str) -> xr.DataArray:
    """Means of a standard field over calendar months or years.

    A month needs three quarters of its steps and a year nearly all, or the annual cycle would bias
    the mean. Periods with fewer are left out, and cells with fewer are NaN.
    """
    if "time" not in field.dims or "lead" in field.dims:
        raise InputError(f"resample needs a time axis and no leads; found {list(field.dims)}.")
    length, months = MONTHS_IN[period], month_number(valid_time(field))
    expected = (time_steps(field["time"])[1] or 12) * length / 12
    if expected <= 1:
        return field
    least = max(round(expected * (0.75 if length == 1 else 0.97)), 1)
    periods, groups, counts = np.unique(months // length, return_inverse=True, return_counts=True)
    if not (whole := counts >= least).any():
        raise InputError(f"No {period} mean can be made: each needs {least} time steps.")
    if not whole.all():
        _log.warning("Left out %d incomplete %s mean(s).", (~whole).sum(), period)
    means = group_means(TiledMatrix.of(field.data, 1), groups, len(periods), least=least)
    values = means.astype(field.dtype)[whole].reshape(-1, *field.shape[1:])
    time = ("time", month_starts(periods[whole] * length), {STAMPS: "start"})
    coords = {**field.isel(time=0, drop=True).coords, "time": time}
    return xr.DataArray(values, coords, field.dims, field.name, field.attrs)


def _steps_in_month(dates: xr.DataArray, per_year: int) -> np.ndarray:
    days = dates.dt.days_in_month.values
    return days * round(per_year / 365) if per_year >= 360 else days // round(365 / per_year)


def _along_valid_time(field: xr.DataArray, n_leading: int) -> xr.DataArray:
    """The field with the dates for which it is valid as its first axis, `time`."""
    running = [dim for dim in ("time", "lead") if field.sizes.get(dim, 1) > 1]
    if len(running) > 1:
        raise InputError(
            "Forecasts from several starts reach a season at different leads. Pass one start at a "
            "time, as in forecast.isel(time=0)."
        )
    dim = running[0] if running else "time"
    leading = field.dims[:n_leading]
    dates = map_dates(field, n_leading).values.reshape(field.shape[:n_leading])
    dates = np.atleast_1d(dates[tuple(slice(None) if d == dim else 0 for d in leading)])
    field = field.squeeze([d for d in ("time", "lead") if d in leading and d != dim])
    field = field.drop_vars(["time", "lead", "valid_time"], errors="ignore")
    field = field.rename({dim: "time"}) if dim == "lead" else field
    if "time" not in field.dims:
        field = field.expand_dims("time")
    return field.assign_coords(time=dates).transpose("time", ...)
