"""Two records matched by the periods that their values average, and never by position alone."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from nlpca.errors import InputError
from nlpca.notices import report_dropped
from nlpca.tiles.matrix import compact
from nlpca.times.averaging import lines_up, means_over
from nlpca.times.axis import LOOK_AHEAD, TimeAxis
from nlpca.times.calendar import WRITTEN_MONTH, date_keys, describe_span, month_number
from nlpca.times.leads import valid_time
from nlpca.times.periods import DECLARE_PERIOD, PERIOD, UNKNOWN
from nlpca.times.steps import MONTH


def match_months(series: xr.DataArray, time: xr.DataArray) -> xr.DataArray:
    """Put a series on other times, matching by date in any calendar.

    Where the series has the shorter step, it is averaged over each time's period: monthly values
    over a winter, or daily values over a month. Where it has the longer, each time gets the value
    of the period that it lies in. Yearly and quarterly dates must declare their period; see
    `as_field`.

    Parameters
    ----------
    series : xarray.DataArray
        With dates along `time`.
    time : xarray.DataArray
        The dates wanted, such as `field.time`. They must overlap the series.

    Returns
    -------
    xarray.DataArray
        The series on `time`, with NaN where it has no value or too few to average. Its attribute
        `look_ahead`, which counts time steps, is dropped if the new steps are shorter.

    Examples
    --------
    >>> import nlpca
    >>> sst = nlpca.simulated_pacific(years=5)
    >>> winters = nlpca.Preparation(season="DJF").fit_transform(sst)
    >>> nlpca.match_months(nlpca.nino_index(sst), winters.time).shape
    (4,)
    """
    month_number(time)  # refuses anything but dates
    dates, places = np.unique(time.values, return_inverse=True)
    wanted = xr.Variable("time", dates, time.attrs, time.encoding)
    axis = TimeAxis.of(xr.DataArray(dates, {"time": wanted}, "time"))
    matched = values_at(series, axis).drop_vars("time")
    matched = matched.isel(time=xr.Variable(time.dims, places.reshape(time.shape)))
    return matched.assign_coords({time.name or "time": time.variable})


def values_at(
    series: xr.DataArray, axis: TimeAxis, *, later: int = 0, may_miss: bool = False
) -> xr.DataArray:
    """The series over the period of each of the axis's times, or of the step so many `later`.

    The result has the axis's labels, and is NaN where the series does not cover a period. It must
    cover some, unless it `may_miss` them all.
    """
    dim = axis.time.dims[0]
    if not axis.is_dated:
        return _by_label(series, axis, dim, later).assign_coords({dim: axis.time.variable})
    own, steps = dated_axis(series), axis.steps + later
    _require_comparable(own, axis)
    if _is_finer(own, axis):
        distinct, places = np.unique(steps, return_inverse=True)
        series, whole = means_over(series, own, replace(axis, steps=distinct))
        rows, found = (np.cumsum(whole) - 1)[places], whole[places]
    else:
        rows, found = rows_holding(own, axis.middles(steps))
    if not (found.any() or may_miss):
        raise _nothing_in_common(own, axis)
    matched = _taken(series, "time", rows, found).swap_dims(time=dim)
    if _is_finer(axis, own):
        matched.attrs.pop(LOOK_AHEAD, None)
    return matched.assign_coords({dim: axis.time.variable})


def labels_at(labels: xr.DataArray, axis: TimeAxis, *, later: int = 0) -> xr.DataArray:
    """`values_at` for classes, which have no mean: a period gets its commonest."""
    if not axis.is_dated or not _is_finer(dated_axis(labels), axis):
        return values_at(labels, axis, later=later)
    classes = xr.DataArray(np.unique(labels.values[labels.notnull().values]), dims="class")
    shares = values_at((labels == classes).where(labels.notnull()), axis, later=later)
    # A tie goes to the class that is nearest the mean, so +1 and -1 tie as 0.
    votes = shares - 1e-6 * abs(classes - (shares * classes).sum("class"))
    commonest = classes[votes.fillna(0).argmax("class")].where(shares.notnull().all("class"))
    return commonest.rename(labels.name).assign_attrs(labels.attrs)


def paired(
    field: xr.DataArray, series: xr.DataArray, dim: Hashable = "time", lag: int = 0
) -> tuple[xr.DataArray, xr.DataArray]:
    """Both on the times of whichever has the longer step, over which the other is averaged.

    The field comes `lag` of its own time steps after the series. The series is NaN at the times
    for which it has no value, which a notice counts.
    """
    axis = TimeAxis.of(field, dim)
    if axis.is_dated and _is_finer(axis, own := dated_axis(series)):
        _require_comparable(own, axis)
        earlier = replace(axis, steps=axis.steps - lag)
        field, whole = means_over(field, earlier, own)
        if not whole.any():
            raise _nothing_in_common(own, axis)
        rows, found = rows_holding(own, earlier.middles(earlier.steps))
        n_kept = (found & whole[rows]).sum()
        report_dropped(n_kept, len(rows), "times, in no whole period of the series")
        series = series.isel(time=whole)
        field = field.assign_coords(time=series["time"].variable)
    else:
        series = values_at(series, axis, later=-lag)
    known = series.notnull().any([other for other in series.dims if other != dim])
    report_dropped(int(known.sum()), known.size, "times, at which the series has no value")
    return field, series


def known_at(series: xr.DataArray, instants: np.ndarray, *, stale: bool = False) -> xr.DataArray:
    """Along `time`, the latest value whose data were all in at each of the `date_keys`.

    It is NaN if there is none, or if a later one is missing and `stale` values are not wanted.
    """
    own = dated_axis(series)
    order = np.argsort(own.steps)
    places = np.searchsorted(own.last_seen()[order], instants, side="right") - 1
    is_latest = instants < own.last_seen(later=1)[order[places]]
    return _taken(series, "time", order[places], (places >= 0) & (is_latest | stale))


def on_common_times(fields: dict[str, xr.DataArray]) -> dict[str, xr.DataArray]:
    """Dated fields at the times that all have. Those of a shorter step are averaged to the longest.

    They get the dates of the first field that has that step.
    """
    axes = {name: TimeAxis.of(field, "time") for name, field in fields.items()}
    longest = max(axes, key=lambda name: axes[name].span)
    onto, rows, shared = axes[longest], {}, np.ones(axes[longest].time.size, bool)
    fields = dict(fields)
    for name, axis in axes.items():
        axis.require_distinct()
        _require_comparable(axis, onto, (f"The field '{name}'", f"'{longest}'"))
        if _is_finer(axis, onto):
            fields[name], found = means_over(fields[name], axis, onto)
            rows[name] = np.cumsum(found) - 1
        else:
            rows[name], found = rows_holding(axis, onto.middles(onto.steps))
        shared &= found
    if not shared.any():
        spans = "; ".join(f"'{n}' runs from {describe_span(x.time)}" for n, x in axes.items())
        raise InputError(
            f"The fields have no dates in common: {spans}. Choose periods that overlap."
        )
    for name, axis in axes.items():
        places, found = rows_holding(onto, axis.middles(axis.steps))
        n_kept = (found & shared[places]).sum()
        report_dropped(n_kept, len(found), f"times of '{name}', which another field lacks")
    time = fields[longest]["time"].variable[shared]
    return {
        name: field.isel(time=compact(rows[name][shared])).assign_coords(time=time)
        for name, field in fields.items()
    }


def at_valid_times(observed: xr.DataArray, forecast: xr.DataArray) -> xr.DataArray:
    """The observations over each period that a forecast describes; NaN where there are none."""
    axis, own, valid = TimeAxis.of(forecast), dated_axis(observed), valid_time(forecast)
    if own.period is None and axis.time.attrs.get(PERIOD) == UNKNOWN:
        axis = replace(axis, period=None)
    if own.span > axis.span:
        raise InputError(
            f"The forecast holds {axis}, but the observations hold {own}. Average the forecast, or "
            "give observations with its time step."
        )
    places = xr.Variable(valid.dims, np.searchsorted(date_keys(axis.time), date_keys(valid)))
    matched = values_at(observed, axis, may_miss=True).drop_vars("time").swap_dims(time="valid")
    return matched.isel(valid=places).assign_coords(valid.coords)


def rows_holding(axis: TimeAxis, instants: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The position of the time whose period holds each of the `date_keys`, and whether one does."""
    order = np.argsort(axis.steps)
    starts, ends = axis.edges(axis.steps[order])
    places = np.searchsorted(starts, instants, side="right") - 1
    return order[places], (places >= 0) & (instants < ends[places])


def dated_axis(series: xr.DataArray) -> TimeAxis:
    """The axis of a series, after checking that it has dates and that none comes twice."""
    if not isinstance(series, xr.DataArray) or "time" not in series.dims or not series.size:
        raise InputError(
            "The series must be a DataArray with dates along `time`, as `oni` and `read_index` "
            "give."
        )
    month_number(series["time"])  # refuses anything but dates
    axis = TimeAxis.of(series)
    axis.require_distinct("series.drop_duplicates('time')")
    return axis


def _require_comparable(
    first: TimeAxis, second: TimeAxis, names: tuple[str, str] = ("The series", "the field")
) -> None:
    """Raise unless it is known which values of the one axis make up each value of the other."""
    fine, coarse = sorted((first, second), key=lambda x: (x.span, -(x.steps_per_year or 0)))
    both, fits = f"{names[0]} holds {first}, and {names[1]} {second}", lines_up(fine, coarse)
    # Two undeclared periods are taken for the same only if they are dated alike.
    is_alike = fits and (fine.span, fine.period) == (coarse.span, coarse.period)
    if None in (first.period, second.period) and not is_alike:
        raise InputError(f"{both}, so which go together is unknown. {DECLARE_PERIOD}")
    assert coarse.step
    if fine.span < coarse.span and not (coarse.step.is_fixed or PERIOD in coarse.time.attrs):
        raise InputError(
            f"{both}, whose dates may start or end their periods. Say which with stamps='start' or "
            "stamps='end' in nlpca.as_field or open_field; for single days, pass period='daily'."
        )
    if not (fits or _are_same_season(fine, coarse)):
        raise InputError(
            f"{both}, whose periods do not line up. Give one of them in shorter time steps, "
            "average both alike, or pair yearly values along a `year` axis."
        )


def _is_finer(axis: TimeAxis, other: TimeAxis) -> bool:
    """Whether `axis` has several values to average in each period of the `other`."""
    return axis.span < other.span and axis.steps_per_year != 1


def _are_same_season(first: TimeAxis, second: TimeAxis) -> bool:
    """Whether yearly means each hold the other's middle, as those of DJF and NDJFM do."""
    return all(
        one.steps_per_year == 1
        and (one.middles(one.steps[:1]) - other.edges(other.steps[:1])[0]) % (12 * WRITTEN_MONTH)
        < other.span // MONTH * WRITTEN_MONTH
        for one, other in ((first, second), (second, first))
    )


def _nothing_in_common(series: TimeAxis, field: TimeAxis) -> InputError:
    return InputError(
        f"The series covers {describe_span(series.time)} and the field "
        f"{describe_span(field.time)}: they have no whole period in common. Use a series, or a "
        "period, that overlaps."
    )


def _by_label(series: xr.DataArray, axis: TimeAxis, dim: Hashable, later: int) -> xr.DataArray:
    """Without dates, times are matched by their labels, or without those by position."""
    if dim not in series.dims or TimeAxis.of(series, dim).is_dated:
        raise InputError(f"Only one of the field and the series has dates along `{dim}`.")
    if dim not in series.coords and series.sizes[dim] != axis.time.size:
        raise InputError(f"Without labels along `{dim}`, the series needs {axis.time.size} values.")
    if not (labels := series.get_index(dim)).is_unique:
        raise InputError(f"Values of '{dim}' come twice in the series. Drop the repeats.")
    rows = labels.get_indexer(axis.time.values) if dim in series.coords else np.arange(len(labels))
    if later:
        places = pd.Index(axis.steps).get_indexer(axis.steps + later)
        rows = np.where(places >= 0, rows[places], -1)
    return _taken(series, dim, rows, rows >= 0)


def _taken(
    series: xr.DataArray, dim: Hashable, rows: np.ndarray, found: np.ndarray
) -> xr.DataArray:
    """The series at these rows, NaN where they are not `found`, and without labels along `dim`."""
    bare = series.drop_vars([name for name, coord in series.coords.items() if dim in coord.dims])
    numbered = bare.assign_coords({dim: np.arange(bare.sizes[dim])})
    places = np.where(found, rows, -1)
    return numbered.reindex({dim: places}).drop_vars([dim]).assign_attrs(series.attrs)
