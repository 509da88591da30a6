"""The months and days that a column of written dates stands for."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import compress

import numpy as np

from nlpca.errors import InputError

_YEAR = r"(?:1[5-9]|2[0-4])\d\d"
WHOLE_YEAR = re.compile(rf"{_YEAR}(?:\.0)?")
DECIMAL_YEAR = re.compile(rf"{_YEAR}(?:[.,]\d+)?")
SEASONS = {"djfmamjjasondj"[month - 1 : month + 2]: month for month in range(1, 13)}

_NAMES = "january february march april may june july august september october november december"
_NAMED = {name[:n]: month for month, name in enumerate(_NAMES.split(), 1) for n in range(3, 10)}
_NAMED |= SEASONS
_MONTH_OF = _NAMED | {form.format(n): n for n in range(1, 13) for form in ("{}", "{:02}")}
_DAY, _MONTH_NAME = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", f"(?P<month>{'|'.join(_NAMED)})"
# Patterns, not `pandas.to_datetime`: models write 30 February, and years before 1678.
_SPELLINGS = [
    rf"(?P<year>{_YEAR})(?P<month>0[1-9]|1[0-2])(?P<day>[0-3]\d)?(?:\.0)?",  # 199712, 19971215
    r"(?P<year>\d{4})[-/ m_](?P<month>\d\d?)",  # 1997-12
    r"(?P<year>\d{4})[-/.] ?(?P<month>\d\d?)[-/.] ?(?P<day>\d\d?)",  # 1997-12-15
    rf"(?P<month>\d\d?)(?:[-/ ]|\.(?={_YEAR}))(?P<year>\d{{4}})",  # 12/1997
    r"(?P<first>\d\d?)[-/.] ?(?P<second>\d\d?)[-/.] ?(?P<year>\d{4}|\d\d)",  # 12/15/97, 15.12.1997
    rf"(?P<year>\d{{4}})[\W_]*{_MONTH_NAME}\W*(?:{_DAY})?",  # 1997-Dec
    rf"(?:{_DAY}\W*(?:of )?)?{_MONTH_NAME}[\W_]*(?P<year>\d{{4}}|\d\d)",  # 15-Dec-97
    rf"{_MONTH_NAME}[\W_]*{_DAY}\W+(?P<year>\d{{4}}|\d\d)",  # December 15, 1997
]
_PATTERNS = [re.compile(spelling, re.I) for spelling in _SPELLINGS]


def month_of(cell: str) -> int:
    """1 to 12 for a month's number or name, or a season's middle month (1 for DJF); otherwise 0."""
    return _MONTH_OF.get(re.sub(r"[.,]0*$", "", cell.lower()), 0)


@lru_cache(maxsize=8192)
def date_parts(cell: str) -> dict[str, str]:
    """A cell's `year`, `month` and `day`, or `first` and `second` if either may be the month."""
    matches = (pattern.fullmatch(cell) for pattern in _PATTERNS)
    return next((match.groupdict("1") for match in matches if match), {})


def refuse_any(cells: dict[int, str], faulty: Iterable[object], problem: str) -> None:
    """Raise for the first faulty one of these cells, which are keyed by line number."""
    for line, cell in compress(cells.items(), faulty):
        raise InputError(f"line {line}: {cell!r} {problem}")


def read_dates(dates: dict[int, str], day_first: bool | None, century: int | None) -> np.ndarray:
    """Two rows: year * 12 + month - 1 for the date on each line, and its day (1 if it has none).

    The column is read as a whole. If its dates allow both orders of day and month, and span several
    years, the order in which no month comes twice is taken: 01/02/1950 is then in February.
    """
    if all(map(DECIMAL_YEAR.fullmatch, dates.values())):
        fraction, year = np.modf([float(date.replace(",", ".")) for date in dates.values()])
        is_month = np.isin(hundredths := np.round(fraction * 100, 6), range(1, 13))  # 1950.12
        # The margin covers rounded month starts (1950.08) and February's and March's early ones.
        months = year * 12 + (hundredths - 1 if is_month.all() else fraction * 12 + 0.1)
        return np.array([months, np.ones(len(dates))], int)
    parts = [date_parts(date) for date in dates.values()]
    refuse_any(dates, (not part for part in parts), "is not written like the other dates.")
    years = np.array([int(part["year"]) for part in parts])
    if any(short := [len(part["year"]) == 2 for part in parts]):
        if century is None or century % 100:
            refuse_any(dates, short, "has no century. Pass the earliest, such as century=1900.")
        years = np.unwrap(years % 100, period=100)
        years += (century or 0) - years.min() // 100 * 100
    orders = {False: ("first", "second"), True: ("second", "first")}
    readings = []
    for month, day in orders.values() if day_first is None else [orders[day_first]]:
        months = np.array([month_of(part.get("month") or part[month]) for part in parts])
        readings.append((months, [int(part.get("day") or part.get(day, "1")) for part in parts]))
    likeliest = max((months for months, _ in readings), key=np.count_nonzero)
    refuse_any(dates, likeliest == 0, "has no month from 1 to 12.")
    valid = [np.array([years * 12 + months - 1, days]) for months, days in readings if months.all()]
    valid = [each for each in valid if np.ptp(years) and len(set(each[0])) == len(dates)] or valid
    problem = "may give the day or the month first. Pass day_first=True or day_first=False."
    refuse_any(dates, (valid[0] != valid[-1]).any(axis=0), problem)
    return valid[0]
