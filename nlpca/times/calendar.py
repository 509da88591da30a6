"""Dates as whole numbers, in any calendar."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr

from nlpca.errors import InputError

DAY = 86400  # seconds
WRITTEN_MONTH = 31 * DAY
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
    return _each(time, _month_of)


def day_of_month(time: Dates) -> np.ndarray:
    """1 to 31 for each date."""
    return date_keys(time) % WRITTEN_MONTH // DAY + 1


def is_month_start(time: Dates) -> np.ndarray:
    """Whether each date is midnight on the 1st."""
    return date_keys(time) % WRITTEN_MONTH == 0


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


def date_keys(time: Dates) -> np.ndarray:
    """Whole numbers that rise with the date as it is written, and are the same in every calendar.

    They count seconds from year 0 as if every month had 31 days.
    """
    if time.dtype.kind == "M":
        within = (time.values.astype("M8[s]") - time.values.astype("M8[M]")).astype(np.int64)
    else:
        within = _each(time, _seconds_into_month)
    return month_number(time) * WRITTEN_MONTH + within


def days_before(months: Any, calendar: str) -> Any:
    """The days from the start of year 0 to that of each month number."""
    if calendar == "360_day":
        return 30 * months
    februaries = (months + 10) // 12  # that have ended
    leap_days = {"noleap": 0, "all_leap": februaries, "julian": (februaries + 3) // 4}
    gregorian = (februaries + 3) // 4 - (februaries + 99) // 100 + (februaries + 399) // 400
    return 365 * (months // 12) + _MONTH_STARTS[months % 12] + leap_days.get(calendar, gregorian)


def elapsed(keys: Any, calendar: str) -> Any:
    """`date_keys` as seconds in a calendar. A day that it lacks counts as its month's last."""
    months, within = np.divmod(keys, WRITTEN_MONTH)
    day, last = days_before(months, calendar) + within // DAY, days_before(months + 1, calendar) - 1
    return np.minimum(day, last) * DAY + within % DAY


def as_written(seconds: np.ndarray, calendar: str) -> np.ndarray:
    """The inverse of `elapsed`."""
    days = seconds // DAY
    months = days * 4800 // days_before(4800, calendar) - 1  # by the mean month of 400 years
    for _ in range(2):
        months += days >= days_before(months + 1, calendar)
    return months * WRITTEN_MONTH + seconds - days_before(months, calendar) * DAY


def month_name(month: int) -> str:
    """A month number as 1997-12."""
    return f"{month // 12:04d}-{month % 12 + 1:02d}"


def years_name(first: int, last: int) -> str:
    """The year or years that something spans, as in 1997 or 1997-98."""
    if first == last:
        return str(first)
    return f"{first}-{last % 100:02d}" if first // 100 == last // 100 else f"{first}-{last}"


def keys_of_span(span: Any, option: str, *, by_day: bool) -> tuple[float, float]:
    """The `date_keys` from and before which dates lie in (first, last).

    Each end is a year, a month, a day or None, and counts. Its day is read only `by_day`.
    """
    if isinstance(span, slice):
        span = (span.start, span.stop)
    if isinstance(span, str) or not hasattr(span, "__len__") or len(span) != 2:
        raise InputError(f"{option} must be a pair such as ('1950', '1998-06'), not {span!r}.")

    def key(end: Any, month: int, day: int) -> int:
        match = re.fullmatch(r"(\d{1,4})(?:-(\d\d?)(?:-(\d\d?)(?:[T ].*)?)?)?", str(end).strip())
        if not match or not 1 <= (month := int(match[2] or month)) <= 12:
            raise InputError(f"{option}: write {end!r} as '1950', '1950-06' or '1950-06-15'.")
        day = int(match[3]) if by_day and match[3] else day
        return (int(match[1]) * 12 + month - 1) * WRITTEN_MONTH + (day - 1) * DAY

    first, last = span
    return (
        -np.inf if first is None else key(first, 1, 1),
        np.inf if last is None else key(last, 12, 31) + DAY,
    )


def describe_span(time: Dates | np.ndarray) -> str:
    """'1950-01 to 1998-12'."""
    dates = np.asarray(time)
    return f"{str(dates.min())[:7]} to {str(dates.max())[:7]}"


def seconds_of(time: Dates) -> np.ndarray:
    """Each date in seconds from the start of year 0 of its own calendar."""
    return elapsed(date_keys(time), calendar_of(time))


def _month_of(date: Any) -> int:
    return date.year * 12 + date.month - 1


def _seconds_into_month(date: Any) -> int:
    return (date.day - 1) * DAY + date.hour * 3600 + date.minute * 60 + date.second


@dataclass(frozen=True)
class _DateObjects:
    """cftime's dates, which never change. While they are held, their addresses identify them."""

    addresses: bytes
    dates: np.ndarray = field(compare=False)


def _each(time: Dates, number: Callable[[Any], int]) -> np.ndarray:
    dates = time.values.flatten()
    return _numbered(_DateObjects(dates.tobytes(), dates), number).reshape(time.shape).copy()


@lru_cache(maxsize=16)
def _numbered(objects: _DateObjects, number: Callable[[Any], int]) -> np.ndarray:
    """This loops in Python, and a fit asks about the same dates a hundred times."""
    return np.fromiter(map(number, objects.dates), np.int64, len(objects.dates))
