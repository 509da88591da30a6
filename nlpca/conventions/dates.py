"""Turning the numbers or text on a time axis into dates."""

import re
import warnings
from collections.abc import Hashable

import cftime
import numpy as np
import xarray as xr
from xarray.coding.times import decode_cf_datetime

from nlpca.conventions.names import names_axis
from nlpca.conventions.provenance import attrs_of
from nlpca.conventions.time_bounds import within_bounds
from nlpca.errors import InputError
from nlpca.times.calendar import is_dates, month_starts, unit_of
from nlpca.times.periods import PERIOD, STAMPS

_CALENDARS = {"360": "360_day", "365": "365_day", "366": "366_day", "no_leap": "noleap"}
_TIME_UNITS = re.compile(" since | as %Y", re.IGNORECASE)
_WHOLE_MONTHS = re.compile(r"\s*(month|year)s? since\s+(\d+)(?:-(\d+))?(?:-(\d+))?")
_YEAR_ZERO = re.compile(r"since\s+0+-")
_DATE_TEXT = re.compile(r"\d{4}-\d\d(-\d\d([T_ ][\d:.]+)?)?")
# Numbers without units are read as dates only if every one of them spells a date in these years.
_FIRST_YEAR, _LAST_YEAR = 1700, 2300
_NEAR_THE_END = 0.14  # of a month: a bound on its last day is the start of the next


def with_dates(field: xr.DataArray, source: xr.Dataset | None) -> xr.DataArray:
    """The field with every coordinate that holds dates decoded. `source` is its file, if any."""
    coords = field.coords.variables
    decoded = {
        name: _from_units(coord, source)
        for name, coord in coords.items()
        if coord.dtype.kind in "iuf" and _TIME_UNITS.search(str(coord.attrs.get("units")))
    }
    if not decoded and not any(map(is_dates, coords.values())):
        for name, coord in coords.items():
            if (dates := _spelled(name, coord, source is not None)) is None:
                continue
            decoded[name] = xr.Variable(coord.dims, dates)
            # Decadal hindcasts that start in whole years count their leads in years too.
            lead = coords.get("lead")
            has_bare_lead = lead is not None and lead.dtype.kind in "iuf" and not unit_of(lead)
            if has_bare_lead and _are_years(coord):
                decoded["lead"] = field["lead"].assign_attrs(units="years").variable
    return field.assign_coords(decoded) if decoded else field


def _from_units(coord: xr.Variable, source: xr.Dataset | None) -> xr.Variable:
    """The dates of numbers in units such as "days since 1800", placed by any time bounds."""
    if np.isnan(coord.values).any():
        raise InputError("Some of the file's times are missing values. Repair its time axis.")
    calendar = str(coord.attrs.get("calendar", "standard")).lower()
    calendar, units = _CALENDARS.get(calendar, calendar), coord.attrs["units"]
    attrs = attrs_of(coord, "standard_name", STAMPS, PERIOD)
    bounds = None if source is None else source.variables.get(coord.attrs.get("bounds"))
    try:
        dates = xr.Variable(coord.dims, _dates(coord.values, units, calendar), attrs)
        if source is None or bounds is None or not _have_width(bounds, coord):
            dates.attrs |= attrs_of(coord, "bounds")
            return dates
        units = own if _TIME_UNITS.search(own := str(bounds.attrs.get("units"))) else units
        edges = np.sort(bounds.transpose(*coord.dims, ...).values)
        edges = _dates(edges, units, calendar, slack=_NEAR_THE_END)
    except (ValueError, OverflowError, KeyError) as error:
        raise InputError(
            f"Times in '{units}' on the calendar '{calendar}' cannot be read. Open the file with "
            "xarray.open_dataset(path, decode_times=False), and assign its dates yourself."
        ) from error
    low, high = (xr.Variable(coord.dims, edges[..., end]) for end in (0, 1))
    return within_bounds(dates, low, high, by_cdo="CDO" in source.attrs)


def _have_width(bounds: xr.Variable, coord: xr.Variable) -> bool:
    """Bounds that were never written, or that repeat the stamps, say nothing of the periods."""
    if bounds.size != 2 * coord.size or not set(coord.dims) < set(bounds.dims):
        return False
    edges = bounds.transpose(*coord.dims, ...).values
    return bool((abs(edges) < 1e30).all() and np.diff(edges).any())


def _dates(numbers: np.ndarray, units: str, calendar: str, slack: float = 0.02) -> np.ndarray:
    """The dates of numbers in these units. Counts of months round down, after adding `slack`."""
    numbers = numbers.astype(float)
    if " as %" in units:
        numbers, units = _elapsed(numbers, units, calendar)
    if whole := _WHOLE_MONTHS.match(units.lower()):
        elapsed = numbers * (12 if whole[1] == "year" else 1)
        origin = int(whole[2]) * 12 + int(whole[3] or 1) - 1 + (int(whole[4] or 1) - 1) / 31
        if not np.any(np.abs(np.diff(np.unique(elapsed))) < 0.5):
            return month_starts(np.floor(origin + elapsed + slack).astype(int))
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
    are_months = (steps > 0.5) & (abs(steps - steps.round()) <= 0.1)
    is_regular = np.isfinite(years).all() and are_months.all()
    return month_starts(np.floor(years * 12 + 0.06).astype(int)) if is_regular else None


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


def _are_years(coord: xr.Variable) -> bool:
    return coord.dtype.kind in "iuf" and coord.values.max() < 10**4 and not (coord.values % 1).any()
