"""The regular steps on which dates fall.

Steps that follow the calendar are equally long in some simpler calendar: months, half months and
dekads in that of 360 days; pentads, and days without 29 February, in that of 365.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nlpca.times.calendar import DAY, WRITTEN_MONTH, as_written, days_before, elapsed

MONTH = 30 * DAY
SHORTEST_MONTH = 27 * DAY
MEAN_MONTH = 365.25 / 12 * DAY
_WANDER = 3 * DAY  # how far a stamp may move within its step, as a month's last day does
_LEAST_DATES = 4  # fewer dates do not show a step of several days
_SHARE_ALIKE = 0.8  # of the gaps between dates, for a step of several months
_MONTHS_NAMED = {1: "monthly", 3: "quarterly", 12: "yearly"}


@dataclass(frozen=True)
class Step:
    """A step of so many `seconds` in a `calendar`. Dates are given as `date_keys`.

    Step 0 starts at `origin`. With `restart`, each year has that many steps, from 1 January, and
    its last is cut short or drawn out, as with 8-day means. A step `is_fixed` if the calendar
    tells its edges; those of weeks depend on whether their dates start or end them.
    """

    calendar: str
    seconds: int
    origin: int = 0
    restart: int = 0
    is_fixed: bool = True

    @classmethod
    def of_months(cls, length: int, first: int = 0) -> Self:
        """`length` months, of which one run starts in the month number `first`."""
        return cls("360_day", length * MONTH, first % length * MONTH)

    @classmethod
    def of(cls, keys: np.ndarray, calendar: str) -> Self:
        """The step of a record that may have holes. A single date counts as a month.

        Dates that fall on no regular step are days or hours that were picked from a record.
        """
        keys = np.unique(keys)
        gaps = np.diff(elapsed(keys, calendar))
        usual = int(np.sort(gaps)[(len(gaps) - 1) // 2]) if len(gaps) else MONTH
        if usual < 1.5 * DAY:  # some records move their daily stamp from midnight to noon
            seconds = DAY if usual > 0.9 * DAY else usual
            return cls("noleap" if _skips_leap_days(keys, calendar) else calendar, seconds)
        in_months = np.rint(gaps / MEAN_MONTH).astype(int)
        middle_month = int(keys[len(keys) // 2] // WRITTEN_MONTH)
        monthly = cls.of_months(_months_apart(in_months), middle_month)
        is_long = usual >= SHORTEST_MONTH
        if is_long and np.ptp(keys % WRITTEN_MONTH) <= _WANDER:
            return monthly
        if len(keys) >= _LEAST_DATES and usual < 3 * SHORTEST_MONTH:
            for step, wander in cls._of_several_days(keys, calendar, round(usual / DAY) * DAY):
                numbers = step.numbers(keys)
                is_even = np.ptp(step._counted(keys) - numbers * step.seconds) <= wander
                if is_even and np.median(np.diff(numbers)) == 1:
                    return step
        if is_long and np.mean(in_months == monthly.months) >= _SHARE_ALIKE:
            return monthly
        hours = np.gcd.reduce([DAY, *gaps])
        return cls(calendar, DAY if hours % 3600 else int(hours))

    @classmethod
    def _of_several_days(
        cls, keys: np.ndarray, calendar: str, seconds: int
    ) -> list[tuple[Self, int]]:
        """Candidate steps of about this length, each with the seconds that dates may wander in it.

        They are: a fixed number of days, such as weeks; pentads; parts of a month, such as dekads;
        and steps that restart each year, such as 8-day means.
        """
        days = elapsed(keys, calendar) // DAY * DAY
        in_year = days - _new_year(keys // WRITTEN_MONTH // 12, calendar)
        a_year = max(round(365 * DAY / seconds), int(in_year.max() // seconds) + 1)
        first, late = int(days[0] % seconds), int(in_year.min() % seconds)
        wander = min(_WANDER, (seconds - DAY) // 2)
        divides_year = not first and days_before(12, calendar) * DAY % seconds == 0
        return [
            (cls(calendar, seconds, first, is_fixed=divides_year), 0),
            (cls("noleap", 5 * DAY), DAY),
            (cls("360_day", MONTH // max(round(MONTH / seconds), 2)), wander),
            (cls(calendar, seconds, late, a_year, is_fixed=not late), wander),
        ]

    @property
    def months(self) -> int:
        """Its length in whole months, which is 0 for any other step."""
        return self.seconds // MONTH if self.calendar == "360_day" and self.is_fixed else 0

    @property
    def per_year(self) -> int:
        """How many steps make a year, to the nearest."""
        days = {"360_day": 360, "all_leap": 366}.get(self.calendar, 365)
        return self.restart or round(days * DAY / self.seconds)

    @property
    def name(self) -> str:
        """Such as "monthly", "daily", "5-day" or "6-hourly"."""
        if self.months:
            return _MONTHS_NAMED.get(self.months, f"{self.months}-monthly")
        if self.seconds < DAY:
            return f"{self.seconds / 3600:.3g}-hourly"
        return "daily" if self.seconds == DAY else f"{self.seconds / DAY:g}-day"

    @property
    def units(self) -> str:
        """One step as a unit of time, such as "days", "7 days" or "3 months"."""
        sizes = {"years": 12 * MONTH, "months": MONTH} if self.months else {"days": DAY}
        unit = next((name for name, size in sizes.items() if size <= self.seconds), "hours")
        count = self.seconds / sizes.get(unit, 3600)
        return unit if count == 1 else f"{count:g} {unit}"

    def numbers(self, keys: np.ndarray) -> np.ndarray:
        """The step that each date falls in. For monthly data that is its month number."""
        counted = self._counted(keys)
        if self.months or self.seconds == DAY:
            return counted // self.seconds
        # Rounding keeps a date that wanders over its step's edge from joining the neighbour.
        whole = np.rint((counted - counted.min()) / self.seconds).astype(np.int64)
        return whole + (counted - whole * self.seconds).max() // self.seconds

    def instants(self, numbers: np.ndarray, later: int = 0) -> np.ndarray:
        """The keys of the instants `later` seconds after these steps start."""
        if not self.restart:
            return as_written(self.origin + numbers * self.seconds + later, self.calendar)
        years, place = np.divmod(numbers, self.restart)
        seconds = _new_year(years, self.calendar) + self.origin + place * self.seconds + later
        return as_written(seconds, self.calendar)

    def _counted(self, keys: np.ndarray) -> np.ndarray:
        """Seconds since `origin`, as if all steps were equally long."""
        seconds = elapsed(keys, self.calendar) - self.origin
        if self.restart:
            years = keys // WRITTEN_MONTH // 12
            seconds += years * self.restart * self.seconds - _new_year(years, self.calendar)
        return seconds // DAY * DAY if self.seconds >= DAY else seconds


def _months_apart(gaps: np.ndarray) -> int:
    """12 for one date a year, 2 to 6 if most dates are that many months apart, and else 1."""
    if gaps.any() and not (gaps % 12).any():
        return 12
    usual = (n for n in (2, 3, 4, 6, 12) if len(gaps) > 1 and np.mean(gaps == n) >= _SHARE_ALIKE)
    return next(usual, 3 if len(gaps) > 2 and np.gcd.reduce(gaps) == 3 else 1)


def _skips_leap_days(keys: np.ndarray, calendar: str) -> bool:
    """Whether the record reaches 28 February in a leap year, and never the 29th."""
    months, day = keys // WRITTEN_MONTH, keys % WRITTEN_MONTH // DAY + 1
    is_long = days_before(months + 1, calendar) - days_before(months, calendar) == 29
    return bool((day[is_long] == 28).any() and not (day[is_long] == 29).any())


def _new_year(years: np.ndarray, calendar: str) -> np.ndarray:
    return days_before(12 * years, calendar) * DAY
