"""Every kind of time axis, with what each value averages worked out by hand."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, cached_property

import cftime
import numpy as np
import xarray as xr

import nlpca

FIRST = 1991  # so that six years hold two leap years


def written(dates):
    """Days since year 0, with 31 in every month, which compare across calendars."""
    return np.array([(d.year * 12 + d.month - 1) * 31 + d.day - 1 + d.hour / 24 for d in dates])


def on_days(days, months=range(1, 13), date=datetime):
    return lambda year: [date(year, month, day) for month in months for day in days]


def every(hours):
    def starts(year):
        dates = (datetime(year, 1, 1) + timedelta(hours=h) for h in range(0, 366 * 24, hours))
        return [date for date in dates if date.year == year]

    return starts


def without_leap_day(year):
    return [date for date in every(24)(year) if (date.month, date.day) != (2, 29)]


@dataclass(frozen=True, eq=False)
class Kind:
    """`starts` gives a year's steps, each `days` long or so. `keep` picks those of the record."""

    name: str
    days: float
    starts: object
    keep: object = None
    period: str | None = None  # that it must declare
    years: int = 6

    @cached_property
    def grid(self):
        """The start, middle and end of every step of these years and their neighbours."""
        edges = [d for year in range(FIRST - 2, FIRST + self.years + 2) for d in self.starts(year)]
        starts, ends = edges[:-1], edges[1:]
        if self.days <= 1:
            ends = [start + timedelta(self.days) for start in starts]
        middles = [start + (end - start) / 2 for start, end in zip(starts, ends, strict=True)]
        kept = [
            FIRST <= d.year < FIRST + self.years and (not self.keep or self.keep(d)) for d in starts
        ]
        ends = written(starts) + self.days if self.days <= 1 else written(ends)
        return np.array(starts), written(starts), written(middles), ends, np.array(kept)

    @cached_property
    def steps(self):
        return np.flatnonzero(self.grid[-1])

    @cached_property
    def dates(self):
        return self.grid[0][self.steps]

    @property
    def start(self):
        return self.grid[1][self.steps]

    @property
    def middle(self):
        return self.grid[2][self.steps]

    @property
    def end(self):
        return self.grid[3][self.steps]

    @property
    def months(self):
        return (self.start // 31).astype(int)

    @property
    def is_monthly(self):
        return self.days == 30

    @property
    def has_members(self):
        return self.name == "members"

    def dated(self, values, dims=("station",), **options):
        field = xr.DataArray(
            values, {"time": self.dates}, ("time", *dims)[: values.ndim], **options
        )
        return nlpca.as_field(field, period=self.period)

    @cached_property
    def field(self):
        """(time, [member,] station) noise."""
        dims = ("member", "station") if self.has_members else ("station",)
        shape = len(self.steps), *[2] * self.has_members, 3
        return self.dated(np.random.default_rng(0).normal(size=shape) * [3, 2, 1], dims)

    @cached_property
    def series(self):
        return self.dated(np.random.default_rng(1).normal(size=len(self.steps)))

    @cache  # noqa: B019
    def of_years(self, years):
        return Kind(self.name, self.days, self.starts, self.keep, self.period, years)


def in_winter(date):
    return date.month in (12, 1, 2)


KINDS = {
    kind.name: kind
    for kind in [
        Kind("monthly", 30, on_days([1])),
        Kind("gappy", 30, on_days([1]), lambda d: (d.year, d.month) not in [(1993, 2), (1995, 7)]),
        Kind("members", 30, on_days([1])),
        Kind("daily", 1, every(24)),
        Kind("sub-daily", 0.5, every(12)),
        Kind("no 29 February", 1, without_leap_day),
        Kind("360-day", 1, on_days(range(1, 31), date=cftime.Datetime360Day)),
        Kind("winter-only", 1, every(24), in_winter),
        Kind("pentads", 5, lambda year: without_leap_day(year)[::5]),
        Kind("8-day", 8, every(8 * 24)),
        Kind("dekads", 10, on_days([1, 11, 21])),
        Kind("half months", 15, on_days([1, 16])),
        Kind("seasons", 90, on_days([1], [3, 6, 9, 12]), period="DJF"),
        Kind("winters", 90, on_days([1], [3, 6, 9, 12]), in_winter, period="DJF"),
        Kind("annual", 360, on_days([1], [1]), period="annual"),
        Kind("undeclared", 360, on_days([1], [1])),
    ]
}
_OUT_OF_LINE = [
    {"pentads", "8-day"},
    {"pentads", "dekads"},
    {"8-day", "dekads"},
    {"8-day", "half months"},
    {"dekads", "half months"},
    {"seasons", "annual"},
    {"winters", "annual"},
]


class Refusal(str):
    """The cause that an error must name."""


def why_unpaired(a, b):
    names = {a.name, b.name}
    if "undeclared" in names and len(names) > 1:
        return Refusal("undeclared period.*period=")
    if names in _OUT_OF_LINE:
        return Refusal("do not line up")
    return Refusal("in common") if names == {"winter-only", "annual"} else None


def why_unlike(fitted, new):
    """Why a model that was fitted to one kind refuses the other."""
    is_alike = fitted.days == new.days and (
        fitted is new or "undeclared" not in (fitted.name, new.name)
    )
    if is_alike and (fitted.name, new.name) != ("winters", "seasons"):
        return None
    return Refusal("is for .* data, but the new data holds")


@cache
def _weights(source, target):
    """For each time of `target`: the rows of `source` that make its value; none if too few."""
    if source.days >= target.days:
        last = np.searchsorted(source.start, target.middle, "right") - 1
        is_inside = (last >= 0) & (target.middle < source.end[last])
        return np.where(is_inside, last, 0), np.where(is_inside, last + 1, 0)
    edges = [target.start, target.end]
    (first, end), (low, high) = (np.searchsorted(x, edges) for x in (source.middle, source.grid[2]))
    is_whole = end - first >= np.rint((0.75 if target.days <= 30 else 0.97) * (high - low))
    return first, np.where(is_whole, end, first)


def put_on(target, source, values, combine=None):
    """(time, ...) values of `source` on the times of `target`, with NaN where there are none."""
    values, (first, end) = np.asarray(values, float), _weights(source, target)
    result = np.full((len(first), *values.shape[1:]), np.nan)
    if source.days >= target.days:
        result[end > first] = values[first[end > first]]
        return result
    for row in np.flatnonzero(end > first):
        result[row] = (combine or np.mean)(values[first[row] : end[row]], axis=0)
    return result


def both_on_longer(a, x, b, y):
    """The values `x` of `a` and `y` of `b`, at the times of the longer step that both have."""
    longer = b if b.days > a.days else a
    x, y = put_on(longer, a, x), put_on(longer, b, y)
    shared = np.isfinite(x).reshape(len(x), -1).all(1) & np.isfinite(y).reshape(len(y), -1).all(1)
    return x[shared], y[shared]
