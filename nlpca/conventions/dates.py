"""Turning the numbers or text on a time axis into dates."""

import re
import warnings
from collections.abc import Hashable, Mapping

import numpy as np
import xarray as xr
from xarray.coding.times import decode_cf_datetime

from nlpca.conventions.names import names_axis
from nlpca.conventions.provenance import attrs_of
from nlpca.errors import InputError
from nlpca.times.calendar import (
    DAY,
    WRITTEN_MONTH,
    date_keys,
    is_dates,
    month_starts,
    seconds_of,
    unit_of,
)
from nlpca.times.periods import PERIOD, STAMPS, period_name

_CALENDARS = {"360": "360_day", "365": "365_day", "366": "366_day", "no_leap": "noleap"}
_TIME_UNITS = re.compile(" since | as %Y", re.IGNORECASE)
_WHOLE_MONTHS = re.compile(r"\s*(month|year)s? since\s+(\d+)(?:-(\d+))?")
_YEAR_ZERO = re.compile(r"since\s+0+-")
_DATE_TEXT = re.compile(r"\d{4}-\d\d(-\d\d([T_ ][\d:.]+)?)?")
# Numbers without units are read as dates only if every one of them spells a date in these years.
_FIRST_YEAR, _LAST_YEAR = 1700, 2300
_DAYS_IN_A_MONTH = 27  # at the least


def with_dates(field: xr.DataArray, source: xr.Dataset | None) -> xr.DataArray:
    """The field with every coordinate that holds dates decoded. `source` is its file, if any."""
    variables: Mapping = {} if source is None else source.variables
    coords = field.coords.variables
    decoded = {
        name: _from_units(coord, variables.get(coord.attrs.get("bounds")))
        for name, coord in coords.items()
        if coord.dtype.kind in "iuf" and _TIME_UNITS.search(str(coord.attrs.get("units")))
    }
    if not decoded and not any(map(is_dates, coords.values())):
        for name, coord in coords.items():
            if (dates := _spelled(name, coord, source is not None)) is None:
                continue
            decoded[name] = xr.Variable(coord.dims, dates)
            # Decadal hindcasts that start in whole years count their leads in years too.
            if (lead := coords.get("lead")) is not None and _is_bare(lead) and _are_years(coord):
                decoded["lead"] = xr.Variable(lead.dims, lead.data, {"units": "years"})
    return field.assign_coords(decoded) if decoded else field


def _from_units(coord: xr.Variable, bounds: xr.Variable | None) -> xr.Variable:
    numbers, units = coord.values.astype(float), coord.attrs["units"]
    if np.isnan(numbers).any():
        raise InputError("Some of the file's times are missing values. Repair its time axis.")
    calendar = str(coord.attrs.get("calendar", "standard")).lower()
    calendar = _CALENDARS.get(calendar, calendar)
    attrs = attrs_of(coord, "standard_name", STAMPS, PERIOD)
    edges = bounds.values if bounds is not None and bounds.shape == (*coord.shape, 2) else None
    try:
        if " as %" in units:
            numbers, since = _elapsed(numbers, units, calendar)
            edges = None if edges is None else _elapsed(edges, units, calendar)[0]
            units = since
        if edges is not None:
            ends = xr.Variable((*coord.dims, "end"), _dates(np.sort(edges), units, calendar))
            numbers, found = _within_bounds(numbers, np.sort(edges), ends)
            attrs |= found
        elif "bounds" in coord.attrs:
            attrs["bounds"] = coord.attrs["bounds"]
        return xr.Variable(coord.dims, _dates(numbers, units, calendar), attrs)
    except (ValueError, OverflowError, KeyError) as error:
        raise InputError(
            f"Times in '{coord.attrs['units']}' on the calendar '{calendar}' cannot be read. Open "
            "the file with xarray.open_dataset(path, decode_times=False), and assign its dates "
            "yourself."
        ) from error


def _within_bounds(
    numbers: np.ndarray, edges: np.ndarray, ends: xr.Variable
) -> tuple[np.ndarray, dict[str, str]]:
    """Times that lie within their ascending (..., 2) bounds, and the attributes that those give.

    Some models stamp a mean with the end of its period: January's with 1 February.
    """
    low, high = edges[..., 0], edges[..., 1]
    days = np.diff(seconds_of(ends))[..., 0] / DAY
    # The stamp of a month or more may be a little off, and then lie in the wrong one.
    is_early = (days < _DAYS_IN_A_MONTH) & (low <= numbers) & (numbers < high)
    is_kept = (days == 0) | (numbers == low) | is_early
    at_end = ~is_kept & (numbers > (low + 3 * high) / 4)
    attrs = {STAMPS: "middle" if at_end.any() else "start"}
    # Weeks and pentads are dated by their start, since their dates alone must give their edges.
    is_several_days = (days > 1.5) & (days < _DAYS_IN_A_MONTH)
    numbers = np.where(is_several_days, low, np.where(is_kept, numbers, (low + high) / 2))

    # Some files end a period on its last day, and others on the next one's first.
    months = (date_keys(ends).reshape(-1, 2) + 4 * DAY) // WRITTEN_MONTH
    lengths = np.diff(months)[:, 0]
    length = int(np.median(lengths))
    firsts = np.sort(months[lengths == length, 0])
    every = int(np.gcd.reduce([12, *np.diff(firsts)]))
    # A file of one month may be part of a monthly record, which needs no period.
    is_sparse = length > 1 or (len(firsts) > 1 and every > 1)
    if is_sparse and len(firsts) and 0 < length <= every and np.median(days) >= _DAYS_IN_A_MONTH:
        attrs[PERIOD] = period_name(firsts[0], length, every)
    return numbers, attrs


def _dates(numbers: np.ndarray, units: str, calendar: str) -> np.ndarray:
    """The dates of numbers in CF's "... since ..." units."""
    if whole := _WHOLE_MONTHS.match(units.lower()):
        elapsed = numbers * (12 if whole[1] == "year" else 1)
        origin = int(whole[2]) * 12 + int(whole[3] or 1) - 1
        if not np.any(np.abs(np.diff(np.unique(elapsed))) < 0.5):
            return month_starts(origin + np.floor(elapsed + 0.02).astype(int))
    if _YEAR_ZERO.search(units) and calendar in ("standard", "gregorian", "julian"):
        calendar = "proleptic_gregorian"  # climatologies use year 0, which those calendars lack
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", xr.SerializationWarning)
        return decode_cf_datetime(numbers, units, calendar)


def _elapsed(numbers: np.ndarray, units: str, calendar: str) -> tuple[np.ndarray, str]:
    """CDO's absolute times, such as 19800115.5 in "day as %Y%m%d.%f", in "since" units."""
    step, whole = units.split()[0].lower(), np.floor(numbers).astype(np.int64)
    if step == "year":
        return numbers, "years since 0-1"
    if step == "month":
        return whole // 100 * 12 + whole % 100 - 1.0, "months since 0-1"
    if step != "day":
        raise ValueError(units)
    import cftime

    since = "days since 1970-01-01"
    days = [
        cftime.datetime(n // 10**4, n // 100 % 100, n % 100, calendar=calendar) for n in whole.flat
    ]
    counted = np.reshape(cftime.date2num(days, since, calendar), whole.shape)
    return counted + np.round((numbers - whole) * 86400) / 86400, since


def _spelled(name: Hashable, coord: xr.Variable, from_file: bool) -> np.ndarray | None:
    """The dates of a time axis that spells them out: "1980-01-15", 19800115, 198001 or 1980."""
    if coord.ndim != 1 or not (name == "Times" or names_axis(name, coord, "time")):
        return None
    if coord.dtype.kind in "SUO":
        return _from_text(coord.values)
    unit = unit_of(coord)
    if coord.dtype.kind not in "iuf" or not (unit in ("", "1", "year", "yr") or "yyyy" in unit):
        return None
    numbers = coord.values.astype(float)
    years = {digits: numbers // 10**digits for digits in (0, 2, 4)}
    spelled = [n for n, y in years.items() if y.min() >= _FIRST_YEAR and y.max() <= _LAST_YEAR]
    if unit in ("year", "yr") or spelled == [0]:
        # In an array, a user's own numbers stay the labels of its results.
        return _from_years(numbers) if from_file else None
    if not spelled or (numbers % 1).any():
        return None
    digits = numbers.astype(np.int64) if spelled == [4] else numbers.astype(np.int64) * 100 + 1
    return _from_text([f"{n // 10**4}-{n // 100 % 100:02}-{n % 100:02}" for n in digits])


def _from_years(years: np.ndarray) -> np.ndarray | None:
    """Whole years, or decimal years that step by whole months."""
    steps = np.diff(np.sort(years)) * 12
    if (
        not np.isfinite(years).all()
        or (steps < 0.5).any()
        or (abs(steps - steps.round()) > 0.1).any()
    ):
        return None
    return month_starts(np.floor(years * 12 + 0.06).astype(int))


def _from_text(values: np.ndarray | list[str]) -> np.ndarray | None:
    if not isinstance(values[0], str | bytes):
        return None
    texts = np.asarray(values).astype(str)
    if not all(map(_DATE_TEXT.fullmatch, texts)):
        return None
    try:
        return np.char.replace(texts, "_", "T").astype("M8[s]")
    except ValueError:
        return None


def _is_bare(coord: xr.Variable) -> bool:
    return coord.dtype.kind in "iuf" and not unit_of(coord)


def _are_years(coord: xr.Variable) -> bool:
    return coord.dtype.kind in "iuf" and coord.values.max() < 10**4 and not (coord.values % 1).any()
