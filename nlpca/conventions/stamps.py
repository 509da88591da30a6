"""Which period a date stands for: the one that it starts, or the one that it ends."""

from typing import Any

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.options import check_choice
from nlpca.times.calendar import (
    DAY,
    calendar_of,
    date_keys,
    day_of_month,
    describe_span,
    is_dates,
    is_month_start,
    month_number,
    month_starts,
    seconds_of,
    shifted,
)
from nlpca.times.periods import PERIOD, STAMPS, Season, is_year_in_doubt, period_name, season_months
from nlpca.times.steps import MEAN_MONTH, SHORTEST_MONTH, Step

_MODEL_CALENDARS = ("noleap", "all_leap", "360_day")


def with_resolved_stamps(field: xr.DataArray, stamps: str | None = None) -> xr.DataArray:
    """A named field whose dates lie within the periods that its maps describe."""
    return resolve_stamps([field], stamps, whole_files=False)[0]


def resolve_stamps(
    parts: list[xr.DataArray], stamps: str | None, *, whole_files: bool
) -> list[xr.DataArray]:
    """`with_resolved_stamps` of the parts of one record.

    Monthly dates on the 1st, from a February to a January, are what whole years look like when
    each mean is stamped with its end. Whole files like that are refused unless `stamps` is given.
    An array may have been cut to any months, so it is refused only if it is also on a model's
    calendar or has lost its bounds.
    """
    if stamps is not None:
        check_choice("stamps", stamps, ("start", "end"))
    times = [part.coords.variables.get("time") for part in parts]
    dated = [time for time in times if time is not None and is_dates(time)]
    if len(dated) < len(parts) or "lead" in parts[0].dims:
        if stamps == "end":
            raise InputError("stamps='end' needs a time axis of dates, and no forecast leads.")
        return parts
    if stamps == "start" and any(time.attrs.get(STAMPS) == "middle" for time in dated):
        raise InputError("The time bounds say that dates are ends of periods. Drop stamps='start'.")
    if stamps is None and all(STAMPS in time.attrs for time in dated):
        return parts
    lost_bounds = "bounds" in dated[0].attrs or "bounds" in dated[0].encoding
    modelled = lost_bounds or calendar_of(dated[0]) in _MODEL_CALENDARS
    values = [_in_calendar_months(time) for time in dated]
    if stamps == "end":
        starts = _period_starts(values)
        values = [
            time if time.attrs.get(STAMPS) == "middle" else start
            for time, start in zip(values, starts, strict=True)
        ]
    elif stamps is None and (modelled or whole_files):
        _refuse_february_to_january(values)
    if stamps is not None and not (step := _step_of(*values)).is_fixed:
        declared = {PERIOD: step.name}  # weeks, whose edges are now known
        parts = [part.assign_coords(time=part["time"].assign_attrs(declared)) for part in parts]
    return list(map(with_resolved_dates, parts, (time.values for time in values)))


def with_resolved_dates(field: xr.DataArray, dates: np.ndarray) -> xr.DataArray:
    """The field with these dates, marked so that no part of it is taken for end-stamped.

    Monthly dates are marked as monthly, so that a few selected Decembers still count as months.
    """
    time = field.coords.variables["time"]
    attrs = {STAMPS: "start"} | {key: value for key, value in time.attrs.items() if key != "bounds"}
    resolved = xr.Variable(time.dims, dates, attrs)
    if PERIOD in time.encoding or (resolved.size > 2 and _step_of(resolved).months == 1):
        resolved.encoding[PERIOD] = "monthly"
    return field.assign_coords(time=resolved)


def with_period(field: xr.DataArray, period: Any, *, by_year: bool = False) -> xr.DataArray:
    """A named field whose dates declare that its values average `period`, if that is given.

    Of several seasons a year, any one may be named. A yearly date outside its season stands for the
    season whose middle month lies in that year, and so does any date that is only `by_year`.
    """
    if period is None:
        return field
    if "time" not in field.coords and "year" in field.dims:
        januaries = month_starts(12 * field["year"].values)
        field, by_year = field.rename(year="time").assign_coords(time=januaries), True
    if "time" not in field.coords or "lead" in field.coords or not is_dates(field["time"]):
        raise InputError("period= needs a time axis of dates or years, and no forecast leads.")
    time = field["time"].variable.to_base_variable()
    step = _step_of(time)
    if period == "monthly" and step.months == 1 and time.size > 1:
        return field
    every = step.months if time.size > 1 else 12
    months = [1] if period in ("daily", "monthly") else season_months(period, "period")
    if step.seconds < DAY or (period != "daily" and every < max(len(months), 2)):
        raise InputError(
            f"period={period!r} says what each value averages, but the dates are {step.name}. To "
            "average them, use resample= or season=."
        )
    if period not in ("daily", "monthly"):
        time = _within_season(time, period, every, by_year)
        period = period_name(months[0] - 1, len(months), every)
    attrs = time.attrs | {STAMPS: "start", PERIOD: period}
    return field.assign_coords(time=xr.Variable(time.dims, time.values, attrs, {PERIOD: period}))


def _within_season(time: xr.Variable, period: Season, every: int, by_year: bool) -> xr.Variable:
    """Dates that lie in the seasons that they stand for, which come `every` so many months."""
    months, dated = season_months(period, "period"), month_number(time)
    is_declared = time.attrs.get(PERIOD) == period
    if period == "annual" and not (is_declared or np.isin(dated % 12, (0, 11)).all()):
        raise InputError(
            "Yearly dates that are not in January or December may be those of calendar years or of "
            "others. Spell out the months: period='JFMAMJJASOND', or 'ONDJFMAMJJAS' from October."
        )
    is_in_doubt = every == 12 and is_year_in_doubt(months, dated)
    if is_in_doubt and not by_year:
        raise InputError(
            f"A date in January may lie in period={period!r}, or stand for the year in which it "
            "starts. Date each value in its season's middle month."
        )
    outside = (dated + 1 - months[0]) % every >= len(months)
    if not (is_in_doubt or outside.any()):
        return time
    if every < 12 or not (is_in_doubt or outside.all()):
        raise InputError(f"Some of the dates do not fall in period={period!r}. Check both.")
    middle = dated // 12 * 12 + months[len(months) // 2] - 1
    return xr.Variable(time.dims, month_starts(middle), time.attrs)


def _step_of(*times: xr.Variable) -> Step:
    return Step.of(np.concatenate([date_keys(x).ravel() for x in times]), calendar_of(times[0]))


def _refuse_february_to_january(times: list[xr.Variable]) -> None:
    months = np.concatenate([month_number(time).ravel() for time in times])
    if months.min() % 12 != 1 or months.max() % 12 != 0 or len(np.unique(months % 12)) < 12:
        return
    if all(is_month_start(time).all() for time in times):
        raise InputError(
            f"The dates are the 1st of each month from {describe_span(month_starts(months))}. "
            "Models such as CESM stamp January's mean with 1 February, and without time bounds "
            "that cannot be told from a record that starts in February. Say which it is with "
            "stamps='end' (the first map is January's) or stamps='start' (it is February's), in "
            "nlpca.open_field(path, ...) or nlpca.as_field(array, ...)."
        )


def _period_starts(times: list[xr.Variable]) -> list[xr.Variable]:
    """The start of the period that each date ends."""
    seconds = np.unique(np.concatenate([seconds_of(time).ravel() for time in times]))
    step = np.median(np.diff(seconds)) if len(seconds) > 1 else MEAN_MONTH
    if step < SHORTEST_MONTH:
        return [shifted(time, -int(step)) for time in times]
    length = round(step / MEAN_MONTH)
    firsts = (month_starts(month_number(shifted(time, -1)) - (length - 1)) for time in times)
    return [xr.Variable(time.dims, first) for time, first in zip(times, firsts, strict=True)]


def _in_calendar_months(time: xr.Variable) -> xr.Variable:
    """Dates a twelfth of a year apart skip some months and hit others twice; give each its own."""
    if time.size < 3 or time.ndim != 1:
        return time
    elapsed, months = seconds_of(time), month_number(time)
    elapsed = elapsed - elapsed[0]
    steps = np.r_[0, np.cumsum(np.rint(np.diff(elapsed) / MEAN_MONTH))].astype(int)
    if not np.ptp(months - steps) or np.diff(steps).min() < 1:
        return time
    step = elapsed[-1] / steps[-1]
    if abs(step - MEAN_MONTH) > 0.1 * DAY or np.ptp(elapsed - step * steps) > 1.5 * DAY:
        return time
    # A date up to four days before a month's start stands for that month.
    origin = np.median((months - steps + (day_of_month(time) + 3) / 31)[:12])
    return xr.Variable(time.dims, month_starts(int(origin) + steps), time.attrs)
