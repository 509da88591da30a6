"""What a file's time bounds say: where each value belongs, and which months it averages."""

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.notices import warn_of_gap
from nlpca.times.calendar import DAY, day_of_month, describe_span, month_number, seconds_of
from nlpca.times.periods import PERIOD, STAMPS, period_name
from nlpca.times.steps import SHORTEST_MONTH

_FIRST_DAYS, _MID_MONTH, _LAST_DAYS = 2, 16, 28
_A_YEAR = 366 * DAY


def within_bounds(
    stamps: xr.Variable, low: xr.Variable, high: xr.Variable, *, by_cdo: bool
) -> xr.Variable:
    """Dates in the middle of their periods, with the attributes that the bounds give.

    Some models stamp a mean with the end of its period: January's with 1 February. Stamps that
    start their periods are kept, as are those within a day or less.
    """
    start, end = seconds_of(low), seconds_of(high)
    since_start, widths = seconds_of(stamps) - start, end - start
    dates, usual = low.values + (high.values - low.values) / 2, np.median(widths)
    # A season may be stamped with its year's first day, but nothing lies further from its period.
    if np.median(np.maximum(-since_start, since_start - widths)) > _A_YEAR:
        raise InputError(
            f"The file's dates ({describe_span(stamps)}) lie far outside its time bounds "
            f"({describe_span(low)}). If the dates are right, open it with xarray, and pass its "
            "variable to nlpca.as_field or save that alone."
        )
    attrs = {STAMPS: "middle" if np.median(since_start) > 0.75 * usual else "start"}
    if usual >= SHORTEST_MONTH:
        attrs |= _period(low, high, by_cdo)
        if not since_start.any() and day_of_month(low).max() <= _MID_MONTH:
            dates = stamps.values
    elif usual > 1.5 * DAY:  # the dates of weeks and pentads alone must give their edges
        dates, attrs[PERIOD] = low.values, f"{usual / DAY:.0f}-day"
    elif ((since_start >= 0) & (since_start < np.maximum(widths, 1))).all():
        dates = stamps.values
    return xr.Variable(stamps.dims, dates, stamps.attrs | attrs)


def _period(low: xr.Variable, high: xr.Variable, by_cdo: bool) -> dict[str, str]:
    """The `PERIOD` attribute for bounds of a month or more. Empty if they leave it open."""
    first, last = month_number(low).ravel(), month_number(high).ravel()
    is_whole = last - first == (longest := np.sort(last - first)[len(first) // 2])
    every = int(np.gcd.reduce([12, *np.diff(first[is_whole])]))
    # CDO bounds a mean of unbounded values by its first and last stamps: a year by 1 January and
    # 1 December. Other bounds are edges, on the first day of a month or on the last.
    if every < 3 or longest != every - 1:
        first = first + (day_of_month(low).ravel() >= _LAST_DAYS)
        last = last - (day_of_month(high).ravel() <= _FIRST_DAYS)
    lengths = last - first + 1
    length = int(np.sort(lengths)[len(lengths) // 2])
    # A file of one month may be part of a monthly record. CDO's bounds of a three-month mean, from
    # its first stamp to its last, look like the edges of two months.
    is_open = (length == 1 and (every == 1 or len(first) == 1)) or (by_cdo and length == 2)
    if is_open or not 0 < length <= every:
        return {}
    if n_short := int((lengths < length).sum()):
        warn_of_gap(
            f"By the file's time bounds, {n_short} of its {length}-month means lack months."
        )
    return {PERIOD: period_name(first[lengths == length][0], length, every)}
