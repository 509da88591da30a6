"""One record from the fields of several files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from nlpca.conventions.stamps import resolve_stamps, with_resolved_dates
from nlpca.errors import InputError
from nlpca.grids.axes import map_dims, ordered, picked
from nlpca.grids.cells import describe_grid, on_grid
from nlpca.grids.regions import Span
from nlpca.preprocess.matching import converted_like
from nlpca.reading.choices import listed
from nlpca.times.axis import TimeAxis, is_submonthly
from nlpca.times.calendar import calendar_of, day_of_month, is_dates, month_number, month_starts
from nlpca.times.periods import PERIOD, period_name, season_months

_NARROW = "Narrow the path to the files of one record"


def require_one_record(
    files: Sequence[Path], parts: Sequence[xr.DataArray], levels: Sequence[dict]
) -> None:
    """Raise unless the files hold one variable, at one level, in units that can be compared."""
    first = parts[0]
    for file, part, level in zip(files[1:], parts[1:], levels[1:], strict=True):
        units = [field.attrs.get("units") for field in (first, part)]
        heights = [sorted(at.values()) for at in (levels[0], level)]
        if str(part.name).lower() != str(first.name).lower():
            kind, cure, values = "variables", f"{_NARROW}.", [f"'{first.name}'", f"'{part.name}'"]
        elif all(heights) and (
            len(levels[0]) != len(level) or not np.allclose(heights[0], heights[1], rtol=1e-4)
        ):
            kind, cure = "levels", f"{_NARROW}."
            values = [" ".join(f"{k}={v:g}" for k, v in at.items()) for at in (levels[0], level)]
        elif bool(units[0]) != bool(units[1]):
            kind, cure = "units", f"{_NARROW}, or give every file its units attribute."
            values = [f"'{unit}'" if unit else "none" for unit in units]
        else:
            continue
        raise InputError(
            f"The files have different {kind}: {files[0].name} has {values[0]}, and {file.name} "
            f"has {values[1]}. {cure}"
        )
    if len(parts) > 1 and (
        undated := [f.name for f, p in zip(files, parts, strict=True) if "time" not in p.coords]
    ):
        raise InputError(f"Files are joined along time, but there is none in {listed(undated)}.")


def on_one_calendar(parts: list[xr.DataArray], stamps: str | None) -> list[xr.DataArray]:
    """The parts with resolved dates of one kind. Monthly values get their month's first day."""
    parts = resolve_stamps(parts, stamps, whole_files=bool(map_dims(parts[0])))
    first = parts[0]
    if "time" not in first.coords or "lead" in first.coords:  # a forecast starts at an instant
        return parts
    times = [part["time"] for part in parts]
    if not all(map(is_dates, times)) or (len(parts) == 1 and "time" not in first.dims):
        return parts
    dates = common_dates([time if time.ndim else time.expand_dims("time") for time in times])
    return [
        with_resolved_dates(part, values.reshape(time.shape))
        for part, time, values in zip(parts, times, dates, strict=True)
    ]


def within(parts: list[xr.DataArray], period: Span) -> list[xr.DataArray]:
    """The parts without the times before and after a period, which need not be read."""
    times = [part["time"].values.ravel() for part in parts]
    inside = TimeAxis.of(xr.DataArray(dates := np.concatenate(times), {"time": dates})).within(
        period
    )
    spans = map(np.flatnonzero, np.split(inside, np.cumsum(list(map(len, times)))[:-1]))
    return [
        part.isel(time=slice(index[0], index[-1] + 1), missing_dims="ignore")
        for part, index in zip(parts, spans, strict=True)
        if len(index)
    ]


def joined(parts: list[xr.DataArray], duplicates: str | None) -> xr.DataArray:
    """Standard fields along one time axis, on the grid and in the units of the first."""
    field = parts[0] if len(parts) == 1 else ordered(_concatenated(parts))
    if "time" not in field.dims or not is_dates(field["time"]):
        return field
    if duplicates is None:
        TimeAxis.of(field, "time").require_distinct("duplicates='first' or duplicates='last'")
        return field
    kept = ~field.indexes["time"].duplicated(keep=duplicates)
    return picked(field, {"time": np.flatnonzero(kept)})


def _concatenated(parts: list[xr.DataArray]) -> xr.DataArray:
    first = parts[0]
    grid = first.isel(time=0, drop=True, missing_dims="ignore")
    dated = [name for name, coord in grid.coords.items() if is_dates(coord)]
    grid = grid.drop_vars(dated)
    for number, part in enumerate(parts[1:], 1):
        if any(part.sizes.get(dim) != size for dim, size in grid.sizes.items()):
            raise InputError(
                f"The files are on different grids: one has {describe_grid(first)}, another "
                f"{describe_grid(part)}. Choose a region that they share, or regrid them."
            )
        parts[number] = converted_like(on_grid(part, grid, "the first file"), first)
    field = xr.concat(parts, "time", coords=dated or "minimal", compat="override", join="override")
    seasons = {name for part in parts for name in str(part["time"].attrs.get(PERIOD, "")).split()}
    if len(seasons) > 1:  # as with a file for each. They count if they are evenly spaced.
        months = season_months(min(seasons - {"monthly"}))
        joint = period_name(months[0] - 1, len(months), max(12 // len(seasons), 1))
        field["time"].attrs.pop(PERIOD, None)
        if set(joint.split()) == seasons:
            field["time"].attrs[PERIOD] = joint
    return with_resolved_dates(field, field["time"].values) if is_dates(field["time"]) else field


def common_dates(times: Sequence[xr.DataArray]) -> list[np.ndarray]:
    """Several files' dates on one calendar. Monthly or longer means get their month's first day."""
    months = [month_number(time) for time in times]
    ends = np.cumsum([len(part) for part in months])[:-1]
    if several := [time for time in times if time.size > 1]:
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
