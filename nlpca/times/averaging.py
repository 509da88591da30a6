"""Means over the periods of a coarser time axis."""

from dataclasses import replace
from functools import partial
from math import ceil
from typing import Any

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.notices import report_dropped
from nlpca.tiles.chunks import is_small, load_or_chunk
from nlpca.tiles.matrix import TiledMatrix, compact
from nlpca.tiles.sums import group_means
from nlpca.times.axis import LOOK_AHEAD, TimeAxis
from nlpca.times.calendar import DAY, WRITTEN_MONTH, describe_span, month_starts
from nlpca.times.periods import DECLARE_PERIOD, PERIOD, STAMPS, period_name, season_name
from nlpca.times.steps import MONTH, Step

MONTHS_IN = {"monthly": 1, "annual": 12}
# The share of its time steps that a mean needs. With fewer, the annual cycle would bias it.
_SHARE_OF_A_MONTH, _SHARE_OF_MORE = 0.75, 0.97
_MANY_STEPS = 3  # a period that holds so many steps may cut through the first and the last


def seasonal_means(field: xr.DataArray, months: list[int]) -> xr.DataArray:
    """One mean for each complete season, dated by its middle month, or the later of two.

    A cell that lacks a value at any time of a season has no mean for it.
    """
    step, period = Step.of_months(12, months[0] - 1), period_name(months[0] - 1, len(months))
    means = _calendar_means(field, step, period, dated_by=len(months) // 2, share=1.0)
    return means.assign_attrs(season=season_name(months))


def resampled(field: xr.DataArray, period: str) -> xr.DataArray:
    """Means over calendar months or years, dated by their first day.

    Periods with too few time steps are left out, and cells with too few are NaN.
    """
    if "time" not in field.dims or "lead" in field.dims:
        raise InputError(f"resample needs a time axis and no leads; found {list(field.dims)}.")
    step = Step.of_months(MONTHS_IN[period])
    if TimeAxis.of(field).span >= step.seconds:
        return field
    return _calendar_means(field, step, period)


def means_over(
    field: xr.DataArray, axis: TimeAxis, onto: TimeAxis, share: float | None = None
) -> tuple[xr.DataArray, np.ndarray]:
    """The means over those periods of `onto` that have `share` of their steps, and which do.

    `axis` is the field's. Each of its steps belongs to the period that holds its middle. The means
    lie along `time`, without dates.
    """
    assert axis.step and onto.step
    share = share or (_SHARE_OF_A_MONTH if onto.span <= MONTH else _SHARE_OF_MORE)
    edges, order = onto.edges(onto.steps), np.argsort(axis.steps)
    expected = np.diff(np.searchsorted(axis.middles(_steps_around(axis, onto)), edges), axis=0)[0]
    least = np.maximum(np.rint(share * expected), 1)
    first, end = np.searchsorted(axis.middles(axis.steps[order]), edges)
    whole = end - first >= least

    field = field.transpose("time", ...)
    runs = [order[start:stop] for start, stop in zip(first[whole], end[whole], strict=True)]
    coords = {name: c for name, c in field.coords.variables.items() if "time" not in c.dims}
    values = _run_means(field.data, runs, least[whole])
    means = xr.DataArray(values, coords, field.dims, field.name, field.attrs)
    if axis.look_ahead:  # which now counts longer steps
        means.attrs[LOOK_AHEAD] = ceil(axis.look_ahead * axis.step.seconds / onto.step.seconds)
    return load_or_chunk(means), whole


def lines_up(fine: TimeAxis, coarse: TimeAxis) -> bool:
    """Whether each period of `coarse` is made of whole periods of `fine`, or of many short ones."""
    assert fine.step
    is_within_days = coarse.span <= DAY and coarse.span % fine.span == 0
    if is_within_days or (fine.is_submonthly and coarse.span >= _MANY_STEPS * fine.span):
        return True
    own_starts, own_ends = fine.edges(_steps_around(fine, coarse))
    starts, ends = coarse.edges(coarse.steps)
    near = (starts >= own_starts[0]) & (ends <= own_ends[-1])
    share_edges = np.isin(starts[near], own_starts).all() and np.isin(ends[near], own_ends).all()
    return bool(share_edges) and fine.span in (coarse.span, fine.step.seconds)


def _steps_around(axis: TimeAxis, coarse: TimeAxis) -> np.ndarray:
    """Every step of the axis's range, and those of any `coarse` period that reaches into it."""
    assert axis.step
    margin = 2 * coarse.span // axis.step.seconds + 2
    return np.arange(axis.steps.min() - margin, axis.steps.max() + margin)


def _calendar_means(
    field: xr.DataArray, step: Step, period: str, *, dated_by: int = 0, share: float | None = None
) -> xr.DataArray:
    """Means over a `period` in each `step`, dated by the month that lies `dated_by` into it."""
    axis = TimeAxis.of(field)
    as_they_are = "To take the values as they are, pass season=None."
    if axis.period is None:
        raise InputError(f"No {period} means can be made of {axis}. {DECLARE_PERIOD} {as_they_are}")
    middles = axis.middles(axis.steps)
    steps = step.numbers(middles)
    onto = replace(axis, step=step, period=period)
    onto = replace(onto, steps=np.unique(steps[middles < onto.edges(steps)[1]]))
    is_averaged = not axis.is_submonthly and axis.span > MONTH
    if is_averaged and (axis.span > onto.span or not lines_up(axis, onto)):
        raise InputError(f"The data holds {axis} already, and so no {period} means. {as_they_are}")
    means, whole = means_over(field, axis, onto, share)
    if not whole.any():
        raise InputError(
            f"The data, from {describe_span(axis.time)}, holds no complete {period} season or "
            "mean: each lacks some of its time steps."
        )
    report_dropped(whole.sum(), len(whole), f"{period} means, which are incomplete")
    dates = month_starts(step.instants(onto.steps[whole]) // WRITTEN_MONTH + dated_by)
    time = xr.Variable("time", dates, {STAMPS: "start"})
    time.encoding[PERIOD] = period
    if step.months > 1:
        time.attrs[PERIOD] = period
    return means.assign_coords(time=time)


def _run_means(data: Any, runs: list[np.ndarray], least: np.ndarray) -> Any:
    """The mean of each run of positions on the first axis; NaN with under `least` values."""
    dtype, shape = np.result_type(data.dtype, np.float32), (len(runs), *data.shape[1:])
    lengths = [len(run) for run in runs]
    if not runs:
        return np.empty(shape, dtype)
    if hasattr(data, "dask") and data.numblocks[0] == 1:  # bands stay bands
        of_band = partial(_run_means, runs=runs, least=least)
        meta = np.empty((0,) * data.ndim, dtype)
        return data.map_blocks(of_band, chunks=(len(runs), *data.chunks[1:]), meta=meta)
    if hasattr(data, "dask") and not is_small(8.0 * np.prod(shape)) and (least == lengths).all():
        return np.stack([data[compact(run)].mean(0, dtype=float).astype(dtype) for run in runs])
    matrix = TiledMatrix.of(data.astype(dtype, copy=False), 1).select(rows=np.concatenate(runs))
    groups = np.repeat(np.arange(len(runs)), lengths)
    return group_means(matrix, groups, len(runs), least=least).astype(dtype).reshape(shape)
