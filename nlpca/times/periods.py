"""The period that a value averages, which its date alone does not tell.

January's values, winter means and annual means may all be dated 1 January. So the time coordinate
of such data declares its period in an attribute: "monthly", "annual", a season such as "DJF", or
all the seasons of a year, as in "DJF MAM JJA SON".

The coordinate's encoding is marked too, and so is that of whole records of months. xarray keeps
the mark when it selects times, and drops it in `resample`, which the attribute outlives.
"""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from nlpca.errors import InputError
from nlpca.times.calendar import WRITTEN_MONTH
from nlpca.times.steps import Step

PERIOD = "averaging_period"
UNKNOWN = "unknown"  # goes with any yearly data: for leads in years, and models from older files
# The attribute of a time coordinate whose dates are known to lie within their periods:
# "middle" if they were moved there from the end by the file's bounds, or else "start".
STAMPS = "stamps"
DECLARE_PERIOD = (
    "Say which months it averages with period=, as in nlpca.as_field(data, period='annual') or "
    "open_field(path, period='DJF'); period='monthly' is for single months, and 'daily' for days."
)

Season = str | int | Sequence[int]
_INITIALS = "JFMAMJJASOND"


def season_months(season: Any, option: str = "season") -> list[int]:
    """The months, 1 to 12 in order, of a season written as "DJF", as (12, 1, 2) or as one month."""
    if isinstance(season, str):
        initials = _INITIALS if season == "annual" else season.upper()
        firsts = [n for n in range(12) if (2 * _INITIALS).startswith(initials, n)]
        if season and len(firsts) > 1:
            raise InputError(
                f"{option}={season!r} could be any of the months {[n + 1 for n in firsts]}. Give "
                "the month's number."
            )
        months = [(firsts[0] + n) % 12 + 1 for n in range(len(initials))] if firsts else []
    else:
        months = list(season) if isinstance(season, Iterable) else [season]
    numbers = all(isinstance(m, Integral) and m is not True and m in range(1, 13) for m in months)
    if not (numbers and 1 <= len(months) <= 12 and (np.diff(months) % 12 == 1).all()):
        raise InputError(
            f"{option}={season!r} is not a run of up to 12 consecutive months. Write their "
            "initials, as in 'DJF' or 'JJAS', their numbers, as in (12, 1, 2), or 'annual'."
        )
    return [int(month) for month in months]


def season_name(months: Iterable[int]) -> str:
    """The months' initials, as in DJF."""
    return "".join(_INITIALS[(month - 1) % 12] for month in months)


def period_name(first: int, length: int, every: int = 12) -> str:
    """The name of means over `length` months, which start at the month number `first`.

    They repeat after `every` months: (11, 3) gives "DJF", and (11, 3, 3) "DJF MAM JJA SON".
    """
    if length == 1:
        return "monthly"
    # From the season that holds January, or else from the year's first.
    firsts = sorted(range(first, first + 12, every), key=lambda month: (month + length - 1) % 12)
    name = " ".join(season_name(range(month + 1, month + 1 + length)) for month in firsts)
    return "annual" if name == _INITIALS else name


def period_length(period: str) -> int:
    """How many months a value averages."""
    return 1 if period == "monthly" else len(season_months(period.split()[0], PERIOD))


def declared_step(period: str, keys: np.ndarray, *, marked: bool) -> tuple[Step, str] | None:
    """The step and period of seasonal or annual means with these `date_keys`.

    None if the dates contradict the period, as when it has outlived a further averaging.
    """
    seasons, (months, within) = period.split(), np.divmod(np.sort(keys), WRITTEN_MONTH)
    season, every, gaps = season_months(seasons[0], PERIOD), 12 // len(seasons), np.diff(months)
    is_outside = ((months + 1 - season[0]) % every >= len(season)).any()
    is_finer = len(gaps) > 0 and np.median(gaps) < every / 2
    # Dates that lie evenly further apart are of longer means, unless they were only selected.
    is_even = len(gaps) > 0 and np.ptp(gaps) <= 2 and (len(gaps) > 1 or gaps[0] == 12)
    is_coarser = is_even and gaps.min() > every + 1 and not (marked and np.ptp(within) == 0)
    if is_outside or is_finer or is_coarser or (every == 12 and is_year_in_doubt(season, months)):
        return None
    if len(gaps) and not (gaps % 12).any():  # one season of several
        first = int(months[0] - (months[0] + 1 - season[0]) % every)
        return Step.of_months(12, first), period_name(first, len(season))
    return Step.of_months(every, season[0] - 1), period


def is_year_in_doubt(season: list[int], months: np.ndarray) -> bool:
    """Whether all dates are in January, of a season such as NDJ that lies mostly before it.

    Such a date may lie in the season, or stand for the year in which the season starts.
    """
    return 1 in season[len(season) // 2 + 1 :] and bool((months % 12 == 0).all())
