"""The one owner of what is known about a record's times."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.times.blocks import equal_blocks
from nlpca.times.calendar import (
    DAY,
    WRITTEN_MONTH,
    calendar_of,
    date_keys,
    describe_span,
    is_dates,
    keys_of_span,
    month_starts,
    unit_of,
)
from nlpca.times.leads import is_forecast, lead_step, valid_time
from nlpca.times.periods import PERIOD, UNKNOWN, declared_step, period_length
from nlpca.times.steps import MONTH, Step

LOOK_AHEAD = "look_ahead"
"""The attribute that holds how many time steps beyond its own period a value has seen."""

LEAST_YEARS = 10
_YEARS_IN_BLOCK = 4  # about one cycle of ENSO
_LEAST_BLOCKS = 8
_JUNE = 5


def look_ahead(data: object) -> int:
    """The steps that `data` has seen ahead: 1 for a centred 3-month mean, and 0 unless it says."""
    return int(getattr(data, "attrs", {}).get(LOOK_AHEAD, 0))


@dataclass(frozen=True, eq=False)
class TimeAxis:
    """When each sample lies, what period it averages, and how far ahead it has seen.

    Attributes
    ----------
    time : xarray.DataArray
        The labels along the axis: dates, years, or anything else.
    steps, members : numpy.ndarray
        (sample,): each one's step, whose count jumps at missing times, and its ensemble member.
    step : Step or None
        None without dates, unless the axis is named `year`.
    period : str or None
        What a value averages. That is its step if this is a month or less, such as "daily", and
        otherwise what the dates declare, such as "DJF". None if they do not.
    look_ahead : int
        The steps beyond its period that a value has seen, as through a centred filter.
    """

    time: xr.DataArray
    steps: np.ndarray
    members: np.ndarray
    step: Step | None
    period: str | None
    look_ahead: int = 0

    @staticmethod
    def of(data: xr.DataArray, dim: Hashable | None = None) -> "TimeAxis":
        """The axis of a standard field or series, or of a coordinate, with a sample at each time.

        `dim` is by default `time`, or else `year`, or else the first axis. A forecast's times are
        the distinct dates for which it is valid.
        """
        if dim in (None, "time") and is_forecast(data):
            time = valid_time(data)
            # Leads without a unit only number the dates of one run.
            if time.dims != ("lead",) or unit_of(data["lead"]) or data["lead"].dtype.kind == "m":
                own = lead_step(data["lead"], time)
                time = xr.DataArray(np.unique(time), dims="time", name="time")
                name = own.name
                if own.months == 12:  # leads in years go with whatever observed years average
                    name, time.attrs[PERIOD] = "annual", UNKNOWN
                steps = own.numbers(date_keys(time))
                return TimeAxis(time, steps, 0 * steps, own, name, look_ahead(data))
            time = xr.DataArray(time.variable.to_base_variable()).rename(lead="time")
        else:
            names = (dim,) if dim else ("time", "year", *data.dims[:1])
            dim = next((name for name in names if name in data.coords or name in data.dims), None)
            time = xr.DataArray([0]) if dim is None else data[dim].reset_coords(drop=True)
            time = time if time.ndim else time.expand_dims(time.name)
        steps, step, period = _placed(time, data.attrs.get("season"))
        return TimeAxis(time, steps, np.zeros_like(steps), step, period, look_ahead(data))

    @staticmethod
    def of_months(months: np.ndarray) -> "TimeAxis":
        """The monthly axis of these month numbers."""
        time = xr.DataArray(month_starts(months), dims="time", name="time")
        return TimeAxis(time, months, 0 * months, Step.of_months(1), "monthly")

    @property
    def is_dated(self) -> bool:
        return is_dates(self.time)

    @property
    def steps_per_year(self) -> int | None:
        """12 for monthly data, 365 or 360 for daily, 1 for yearly, and None without dates."""
        return self.step.per_year if self.step else None

    @property
    def is_submonthly(self) -> bool:
        return self.step is not None and not self.step.months

    @property
    def is_monthly(self) -> bool:
        return self.step is not None and self.step.months == 1

    @property
    def span(self) -> int:
        """The seconds that a value averages, in months of 30 days. Its step, if undeclared."""
        assert self.step
        if self.period is None or self.is_submonthly:
            return self.step.seconds
        return MONTH * period_length(self.period)

    def __str__(self) -> str:
        """Such as "monthly values" or "DJF means"."""
        if self.step is None:
            return "values without dates"
        if self.period is None:
            return f"{self.step.name} values of an undeclared period"
        if self.period == "monthly" and not self.is_monthly:
            return f"single months at {self.step.name} steps"
        return f"{self.period} {'means' if self.span > MONTH else 'values'}"

    def edges(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `date_keys` at which the periods of these steps start, and at which they end."""
        assert self.step
        starts = self.step.instants(steps)
        if self.span <= DAY:  # so that 28 February never takes in another calendar's 29th
            return starts, starts + self.span
        is_whole = self.span == self.step.seconds
        return starts, self.step.instants(*((steps + 1, 0) if is_whole else (steps, self.span)))

    def middles(self, steps: np.ndarray) -> np.ndarray:
        """The `date_keys` of the middle of these steps' periods."""
        assert self.step
        return self.step.instants(steps, self.span // 2)

    def last_seen(self, later: int = 0) -> np.ndarray:
        """The `date_keys` at which each sample, or the one `later` steps on, can first be known."""
        return self.edges(self.steps + self.look_ahead + later)[1]

    def steps_seen_ahead(self, scale: Step) -> int:
        """How many steps of `scale` any sample has seen beyond the one that holds its date."""
        if not self.is_dated:
            return self.look_ahead
        assert self.step
        dates = date_keys(self.time)
        ends = self.edges(self.step.numbers(dates) + self.look_ahead)[1]
        return int((scale.numbers(ends - 1) - scale.numbers(dates)).max())

    def labels(self) -> np.ndarray:
        """(time,): each date as text, as finely as the step needs: 1997-12, or 1997-12-25."""
        seconds = self.step.seconds if self.step else MONTH
        style = "%Y-%m" + ("" if seconds >= MONTH else "-%d" if seconds >= DAY else "-%d %H:%M")
        return self.time.dt.strftime(style).values.astype(str)

    def within(self, span: Any, option: str = "time") -> np.ndarray:
        """Which times lie in (first, last). Each end is a year, a month, a day or None."""
        # A monthly value belongs to its month, whichever day it is stamped with.
        first, end = keys_of_span(span, option, by_day=self.is_submonthly)
        keys = date_keys(self.time)
        if not (inside := (first <= keys) & (keys < end)).any():
            raise InputError(
                f"{option}={span} is empty: the data runs from {describe_span(self.time)}."
            )
        return inside

    def has_whole_window(self, length: int) -> np.ndarray:
        """For each run of `length` samples, whether no time step is missing from it."""
        steps = self.steps
        return steps[length - 1 :] - steps[: max(len(steps) - length + 1, 0)] == length - 1

    def year_blocks(self) -> np.ndarray:
        """(sample,): blocks, from 0, of four years, or fewer in a short record.

        Years run from June to May. ENSO forgets its past fastest then, and no winter is cut.
        Members share their blocks, so that a forcing which they share counts once.
        """
        if self.step is None:
            raise InputError(
                "The data has no dates, and it is resampled by years. Give it a `time` coordinate."
            )
        years = self.steps
        if self.step.per_year > 1:
            years = (self.middles(self.steps) // WRITTEN_MONTH - _JUNE) // 12
        if (n_years := len(np.unique(years))) < LEAST_YEARS:
            raise InputError(
                f"The data touches {n_years} year(s), and resampling needs at least {LEAST_YEARS}. "
                "Use a longer period."
            )
        return equal_blocks(years, max(n_years // _YEARS_IN_BLOCK, _LEAST_BLOCKS))

    def require_distinct(self, cure: str = "field.drop_duplicates('time')") -> None:
        """Raise if a date, or a month or longer step, comes twice."""
        if self.is_dated:
            stamps = date_keys(self.time) if self.is_submonthly else self.steps
            _, first, counts = np.unique(stamps, return_index=True, return_counts=True)
            if len(repeated := self.time.values[first[counts > 1]]):
                listed = ", ".join(str(date)[:10] for date in repeated[:5])
                raise InputError(
                    f"{len(repeated)} time(s) come more than once: {listed}"
                    f"{', ...' if len(repeated) > 5 else ''}. Choose which to keep with {cure}."
                )

    def require_monthly(self, task: str, error: type[InputError] = InputError) -> None:
        """Raise unless there is at most one value a month, and as a rule one every month."""
        if not (self.is_dated and self.is_monthly):
            raise error(
                f"{task} needs monthly data, not {self}. Average shorter steps with "
                "open_field(..., resample='monthly') or .resample(time='MS').mean()."
            )
        self.require_distinct()


def _placed(time: xr.DataArray, season: str | None) -> tuple[np.ndarray, Step | None, str | None]:
    """Each label's step, the step itself, and the period. `season` is the data's own attribute."""
    if not is_dates(time):
        values = time.values.astype(float) if time.dtype.kind in "iufm" else np.arange(time.size)
        gaps = np.diff(np.unique(values))
        steps = np.rint((values - values.min()) / (gaps.min() if len(gaps) else 1))
        return steps.astype(np.int64), Step.of_months(12) if time.name == "year" else None, None
    keys = date_keys(time)
    shown, numbers = _step_shown(keys.tobytes(), calendar_of(time))
    step, declared = shown, time.attrs.get(PERIOD, season or "")
    # Scattered dates that carry the mark of a monthly record are single months. One date in every
    # year is not enough to tell, since it may have been taken from a running mean.
    n_in_a_row = np.sum(np.diff(numbers) == 1)
    are_picked = PERIOD in time.encoding and 2 * n_in_a_row < len(keys) - 1
    period = step.name if step.months <= 1 else None
    if declared == "daily" and (PERIOD in time.encoding or step.seconds <= DAY):
        step, period = Step(calendar_of(time), DAY), declared
    elif declared == "monthly" or len(declared) == 1 or (are_picked and not declared):
        period = period or "monthly"
    elif declared not in ("", "daily", UNKNOWN) and not declared.endswith("-day"):
        found = declared_step(declared, keys, marked=PERIOD in time.encoding)
        step, period = found or (step, period)
    return numbers.copy() if step == shown else step.numbers(keys), step, period


@lru_cache(maxsize=16)
def _step_shown(key_bytes: bytes, calendar: str) -> tuple[Step, np.ndarray]:
    """The step that `date_keys` fall on, and each one's number. A fit asks dozens of times."""
    step = Step.of(keys := np.frombuffer(key_bytes, np.int64), calendar)
    return step, step.numbers(keys)


def step_of(dates: xr.DataArray) -> Step:
    """The step that dates, in any shape and order, lie on."""
    return _step_shown(date_keys(dates).tobytes(), calendar_of(dates))[0]


def is_submonthly(dates: xr.DataArray) -> bool:
    """Whether dates, in any shape and order, lie on a step other than of whole months."""
    return not step_of(dates).months
