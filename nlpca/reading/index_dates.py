"""The time axis of an index. Its step is "YS", "MS" or "D" as in pandas, or None for any other."""

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.reading.table_layouts import WrittenSeries
from nlpca.times.calendar import calendar_of, month_starts


def dated(
    written: WrittenSeries, values: np.ndarray, places: list[str]
) -> tuple[xr.DataArray, str | None]:
    """A table's values on their dates, and its step. `places` name the values in errors."""
    months, days, known = written.months, written.days, ~np.isnan(values)
    gaps = np.diff(np.unique(31 * months + days))
    step: str | None
    if not gaps.size or np.median(gaps) >= 27:
        step = "YS" if written.dated_by == "year" else "MS"
        time, kept = month_starts(months), np.flatnonzero(known)
    else:
        step = "D" if np.median(gaps) == 1 else None
        time, is_real = _days(months, days, known)
        if (unreal := known & ~is_real).any():
            raise InputError(f"{places[unreal.argmax()]} gives a day that its month lacks.")
        kept = np.flatnonzero(is_real)
    kept = kept[np.argsort(time[kept], kind="stable")]
    if (repeats := time[kept[:-1]] == time[kept[1:]]).any():
        first, second = kept[repeats.argmax() :][:2]
        raise InputError(
            f"{places[first]} and {places[second]} both give {str(time[first])[:10]}. Keep one "
            "value a date. Clock times are not read: average each day, or save it as NetCDF."
        )
    return xr.DataArray(values[kept], {"time": time[kept]}, name="index"), step


def _days(months: np.ndarray, days: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The dates, and which exist. Values on 30 February and on no 31st make a 360-day calendar."""
    is_360 = (known & (months % 12 == 1) & (days == 30)).any() and days[known].max() == 30
    first, last = f"{months.min() // 12:04}-01-01", f"{months.max() // 12 + 1:04}-01-01"
    every = xr.date_range(first, last, calendar="360_day" if is_360 else "proleptic_gregorian")
    keys, wanted = (every.year * 12 + every.month - 1) * 100 + every.day, months * 100 + days
    return every.values[np.searchsorted(keys, wanted)], np.isin(wanted, keys)


def padded(index: xr.DataArray, step: str | None) -> xr.DataArray:
    """The index from its first value to its last, with NaN at each absent step.

    One that never has 29 February does not gain it.
    """
    own, known = index.indexes["time"], index["time"].values[index.notnull().values]
    if step:
        calendar, use_cftime = calendar_of(index["time"]), own.dtype == object
        every = xr.date_range(own[0], own[-1], freq=step, calendar=calendar, use_cftime=use_cftime)
        absent = ~every.floor("D").isin(own.floor("D"))
        if not ((own.month == 2) & (own.day == 29)).any() and calendar != "360_day":
            absent &= (every.month != 2) | (every.day != 29)
        index = index.reindex(time=np.sort(np.append(own.values, every.values[absent])))
    return index.sel(time=slice(known[0], known[-1]))
