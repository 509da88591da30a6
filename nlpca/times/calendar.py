"""Dates as whole numbers, in any calendar."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from nlpca.errors import InputError

DAY = 86400  # seconds
_SECONDS_IN = {"week": 7 * DAY, "day": DAY, "hour": 3600, "minute": 60, "second": 1}
_MONTHS_IN = {"year": 12, "month": 1}
LEAD_UNITS = (*_MONTHS_IN, *_SECONDS_IN)
_MONTH_STARTS = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30])

Dates = xr.DataArray | xr.Variable


def is_dates(time: Dates) -> bool:
    """Whether a coordinate holds dates, as NumPy's or cftime's."""
    if time.dtype.kind == "O" and time.size:
        return hasattr(time.values.flat[0], "calendar")
    return time.dtype.kind == "M"


def calendar_of(time: Dates) -> str:
    """The CF name of the dates' calendar."""
    return "proleptic_gregorian" if time.dtype.kind == "M" else time.values.flat[0].calendar


def month_number(time: Dates) -> np.ndarray:
    """year * 12 + month - 1 of each date."""
    if not is_dates(time):
        raise InputError(
            f"'{getattr(time, 'name', 'time')}' holds {time.dtype} values, not dates. Give the "
            "data a time coordinate of dates, as nlpca.open_field does."
        )
    if time.dtype.kind == "M":
        return time.values.astype("M8[M]").astype(np.int64) + 1970 * 12
    return _each(time, lambda date: date.year * 12 + date.month - 1)


def day_of_month(time: Dates) -> np.ndarray:
    """1 to 31 for each date."""
    if time.dtype.kind == "M":
        return (time.values.astype("M8[D]") - time.values.astype("M8[M]")).astype(np.int64) + 1
    return _each(time, lambda date: date.day)


def is_month_start(time: Dates) -> np.ndarray:
    """Whether each date is midnight on the 1st."""
    return (day_of_month(time) == 1) & (seconds_of(time) % DAY == 0)


def shifted(time: xr.Variable, seconds: int) -> xr.Variable:
    """The dates so many seconds later."""
    step = np.timedelta64(seconds, "s")
    return xr.Variable(time.dims, time.values + (step if time.dtype.kind == "M" else step.item()))


def unit_of(coord: Dates) -> str:
    """A coordinate's units, in the lower case and the singular."""
    return str(coord.attrs.get("units", "")).strip().lower().removesuffix("s")


def day_of_year(time: xr.DataArray) -> np.ndarray:
    """1 to 365 for each date: 29 February counts as the 28th, and 360-day years are stretched."""
    month, day = month_number(time) % 12, day_of_month(time)
    if calendar_of(time) == "360_day":
        return (30 * month + day - 1) * 365 // 360 + 1
    return _MONTH_STARTS[month] + np.where(month == 1, np.minimum(day, 28), day)


def month_starts(months: np.ndarray) -> np.ndarray:
    """The first instant of each month number: NumPy dates, or cftime's beyond their range."""
    months = np.asarray(months)
    if months.min() >= 1678 * 12 and months.max() < 2262 * 12:
        return (months - 1970 * 12).astype("M8[M]").astype("M8[ns]")
    import cftime

    first = np.vectorize(lambda n: cftime.DatetimeProlepticGregorian(n // 12, n % 12 + 1, 1))
    distinct, places = np.unique(months, return_inverse=True)
    return first(distinct)[places.ravel()].reshape(months.shape)


def time_steps(time: xr.DataArray) -> tuple[np.ndarray, int | None]:
    """Each time's position in steps, which jumps at missing times, and the steps in a year.

    Monthly data is counted in month numbers and annual data in years. Without dates the steps in a
    year are unknown, unless the axis is named `year`.
    """
    if not is_dates(time):
        values = time.values.astype(float) if time.dtype.kind in "iufm" else np.arange(time.size)
        gaps = np.diff(np.unique(values))
        steps = np.rint((values - values.min()) / (gaps.min() if len(gaps) else 1))
        return steps.astype(np.int64), 1 if time.name == "year" else None
    seconds = seconds_of(time)
    gaps = np.diff(np.sort(seconds, axis=None))
    gaps = np.sort(gaps[gaps > 0])
    months = month_number(time)
    if not len(gaps) or (step := gaps[(len(gaps) - 1) // 2]) >= 27 * DAY:
        common = np.gcd.reduce(np.diff(months.ravel()))
        length = 12 if common and common % 12 == 0 else 3 if common == 3 else 1
        return months // length, 12 // length
    if step > 0.9 * DAY:  # some records move their daily stamp from midnight to noon
        seconds, step = seconds // DAY * DAY, round(step / DAY) * DAY
    year = {"360_day": 360, "all_leap": 366}.get(calendar_of(time), 365) * DAY
    steps = np.rint((seconds - seconds.min()) / step).astype(np.int64) + seconds.min() // step
    return steps, round(year / step)


def is_submonthly(time: xr.DataArray) -> bool:
    """Whether the dates are less than a month apart, as daily and weekly ones are."""
    return (time_steps(time)[1] or 12) > 12


def date_keys(time: xr.DataArray, *, resolution: int | None = None) -> np.ndarray:
    """Whole numbers that rise with the date as it is written, and are the same in every calendar.

    They count seconds as if every month had 31 days, rounded down to `resolution` or to the month.
    """
    keys = month_number(time) * 31 * DAY
    if resolution is None:
        return keys
    within = (day_of_month(time) - 1) * DAY + seconds_of(time) % DAY
    return keys + within // resolution * resolution


def common_dates(times: Sequence[xr.DataArray]) -> list[np.ndarray]:
    """Several files' dates on one calendar. Monthly or longer means get their month's first day."""
    months = [month_number(time) for time in times]
    ends = np.cumsum([len(part) for part in months])[:-1]
    several = [time for time in times if time.size > 1]
    if several:
        monthly = not any(map(is_submonthly, several))
    else:
        days = [30 * part + day_of_month(time) for part, time in zip(months, times, strict=True)]
        gaps = np.diff(np.unique(days))
        one_a_month = len(np.unique(months)) == len(gaps) + 1
        monthly = len(gaps) > 0 and bool(np.median(gaps) >= (10 if one_a_month else 27))
    if monthly:
        return np.split(month_starts(np.concatenate(months)), ends)
    if len({(calendar_of(time), time.dtype.kind) for time in times}) == 1:
        return [time.values for time in times]
    try:
        return [np.array([str(date) for date in time.values], "M8[s]") for time in times]
    except ValueError as error:
        raise InputError(
            f"The files mix the calendars {sorted(set(map(calendar_of, times)))}, whose days do "
            "not match. Open each kind apart with resample='monthly', and join the results."
        ) from error


def require_distinct(time: xr.DataArray, cure: str = "field.drop_duplicates('time')") -> None:
    """Raise if a time step comes twice. `time` is sorted."""
    if is_dates(time):
        steps, per_year = time_steps(time)
        stamps = steps if per_year and per_year <= 12 else seconds_of(time)
        if len(repeated := time.values[1:][np.diff(stamps) == 0]):
            listed = ", ".join(str(date)[:10] for date in repeated[:5])
            raise InputError(
                f"{len(repeated)} time(s) come more than once: {listed}"
                f"{', ...' if len(repeated) > 5 else ''}. Choose which to keep with {cure}."
            )


def in_period(time: xr.DataArray, period: Any, option: str = "time") -> np.ndarray:
    """Which dates lie in (first, last). Each end is a year, a month, a day or None, and counts."""
    if isinstance(period, slice):
        period = (period.start, period.stop)
    if isinstance(period, str) or not hasattr(period, "__len__") or len(period) != 2:
        raise InputError(f"{option} must be a pair such as ('1950', '1998-06'), not {period!r}.")
    months = month_number(time)
    # A monthly value belongs to its month, whichever day it is stamped with.
    days = day_of_month(time) if is_submonthly(time) else None
    inside = np.ones(time.shape, bool)
    for end, sign, fallback in zip(period, (1, -1), ((1, 1), (12, 31)), strict=True):
        if end is None:
            continue
        match = re.fullmatch(r"(\d{1,4})(?:-(\d\d?)(?:-(\d\d?)(?:[T ].*)?)?)?", str(end).strip())
        if not match or not 1 <= (month := int(match[2] or fallback[0])) <= 12:
            raise InputError(f"{option}: write {end!r} as '1950', '1950-06' or '1950-06-15'.")
        beyond = 32 * (months - (int(match[1]) * 12 + month - 1))
        if days is not None:
            beyond += days - int(match[3] or fallback[1])
        inside &= sign * beyond >= 0
    if not inside.any():
        raise InputError(f"{option}={period} is empty: the data runs from {describe_span(time)}.")
    return inside


def describe_span(time: Dates | np.ndarray) -> str:
    """'1950-01 to 1998-12'."""
    dates = np.asarray(time)
    return f"{str(dates.min())[:7]} to {str(dates.max())[:7]}"


def valid_time(field: xr.DataArray) -> xr.DataArray:
    """The date that each map describes: its `time`, or for a forecast its start plus its `lead`."""
    coords = field.coords
    if "lead" in coords or "lead" in field.dims:
        for name in ("valid_time", "time", *coords):
            if name in coords and is_dates(dates := field[name]):
                marked = name == "valid_time" or dates.attrs.get("standard_name") == "time"
                if "lead" in dates.dims or (marked and "lead" not in field.dims):
                    return dates.reset_coords(drop=True)
    if "time" not in coords:
        raise InputError(
            f"The data has no dates: its axes are {list(field.dims)}. Give it a `time` coordinate."
        )
    time = field["time"].reset_coords(drop=True)
    months = time.copy(data=month_number(time))
    if "lead" not in field.dims and (
        "lead" not in coords or field["lead"].ndim or not field["lead"]
    ):
        return time
    lead = field["lead"].reset_coords(drop=True)
    unit = unit_of(lead)
    if unit in _MONTHS_IN and lead.dtype.kind != "m":
        ahead = lead * _MONTHS_IN[unit] - lead.attrs.get("first_month", 0)
        months = months + np.floor(ahead).astype(int)
        return months.copy(data=month_starts(months.values)).drop_attrs()
    if lead.dtype.kind != "m":
        if unit not in _SECONDS_IN:
            raise InputError(
                "The forecast's leads have no known unit, so its valid dates are unknown. Add a "
                "`valid_time` coordinate, or set the lead's attrs['units'] to 'months' (0 for the "
                "starting month), 'years', 'days' or 'hours'."
            )
        lead = lead.copy(data=np.rint(lead.values * float(_SECONDS_IN[unit])).astype("m8[s]"))
    if time.dtype.kind == "O":
        starts, leads = xr.broadcast(time, lead)
        return starts.copy(data=starts.values + leads.values.astype("m8[us]").astype(object))
    return time + lead


def seconds_of(time: Dates) -> np.ndarray:
    """Each date in seconds from a midnight, which depends on the kind of dates."""
    if time.dtype.kind == "M":
        return time.values.astype("M8[s]").astype(np.int64)
    return _each(time, lambda d: d.toordinal() * DAY + d.hour * 3600 + d.minute * 60 + d.second)


def _each(time: Dates, number: Any) -> np.ndarray:
    return np.fromiter(map(number, time.values.flat), np.int64, time.size).reshape(time.shape)
