"""Single times, or events of several months, as points in an embedding."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import attrs_of
from nlpca.errors import InputError
from nlpca.grids.axes import named
from nlpca.notices import report_dropped
from nlpca.options import check_choice
from nlpca.tiles.chunks import loaded
from nlpca.tiles.sums import mean_map
from nlpca.times.axis import TimeAxis
from nlpca.times.calendar import WRITTEN_MONTH, describe_span, keys_of_span, month_number
from nlpca.times.pairing import dated_axis, values_at
from nlpca.times.periods import DECLARE_PERIOD
from nlpca.times.steps import MONTH

Span = Literal["peak", "whole"]


@dataclass(frozen=True)
class Episodes:
    """Single times or events, each a point in the embedding.

    Attributes
    ----------
    table : xarray.Dataset
        Each episode's `name` and `time`, along `event`. Events also have `phase` and `peak`.
    axis : TimeAxis
        The times of the scores.
    rows : list of numpy.ndarray
        For each episode, the positions on `axis` that it averages.
    start, end : numpy.ndarray
        (episode,): the `date_keys` at which each starts and ends.
    points : numpy.ndarray
        (episode, mode): the mean scores.
    """

    table: xr.Dataset
    axis: TimeAxis
    rows: list[np.ndarray]
    start: np.ndarray
    end: np.ndarray
    points: np.ndarray

    @classmethod
    def of_times(cls, scores: xr.DataArray) -> Self:
        """Every time that has scores."""
        axis = TimeAxis.of(scores := complete_scores(scores))
        table = xr.Dataset({"name": ("event", axis.labels()), "time": ("event", axis.time.values)})
        rows = list(np.arange(len(scores))[:, None])
        return cls(table, axis, rows, *axis.edges(axis.steps), scores.values)

    @classmethod
    def of_events(cls, scores: xr.DataArray, events: xr.Dataset, span: Span) -> Self:
        """The events whose peak has scores, at their mean over the peak's season or their whole."""
        needed = ["name", "phase", "peak", "start", "end", "peak_time"]
        if not isinstance(events, xr.Dataset) or not set(needed) <= set(events.variables):
            raise InputError(f"`events` must be a Dataset with {needed} along `event`.")
        check_choice("span", span, ("peak", "whole"))
        axis = TimeAxis.of(scores := complete_scores(scores))
        if axis.period is None:
            raise InputError(f"Events cannot be placed among {axis}. {DECLARE_PERIOD}")
        starts, ends = axis.edges(axis.steps)

        def meets(first: np.ndarray, last: np.ndarray) -> np.ndarray:
            """(event, time): whether a time's period reaches into these months."""
            start, end = first[:, None] * WRITTEN_MONTH, (last[:, None] + 1) * WRITTEN_MONTH
            return (ends > start) & (starts < end)

        if n_events := events.sizes["event"]:
            peak = month_number(events["peak_time"])
            events = events.isel(event=meets(peak, peak).any(1))
        if not events.sizes["event"]:
            raise InputError(
                f"No event peaks within the scores, which cover {describe_span(scores['time'])}. "
                "Use a longer period, or events from an index that overlaps it."
            )
        report_dropped(events.sizes["event"], n_events, "events, which peak outside the scores")
        first, last, peak = (month_number(events[name]) for name in ("start", "end", "peak_time"))
        reach = 1 if axis.span <= MONTH else 0  # a seasonal mean is the peak's season by itself
        inside = meets(peak - reach, peak + reach) if span == "peak" else meets(first, last)
        points = inside @ scores.values / inside.sum(axis=1, keepdims=True)
        table = events[["name", "phase", "peak"]].assign(time=events["peak_time"]).drop_attrs()
        rows = [np.flatnonzero(row) for row in inside]
        return cls(table, axis, rows, first * WRITTEN_MONTH, (last + 1) * WRITTEN_MONTH, points)

    def find(self, when: Any) -> int:
        """The position of the episode with this name, or else of the one that holds this date."""
        text = str(when.values if isinstance(when, xr.DataArray) else when).strip()
        names = self.table["name"].values
        found = np.flatnonzero(names == text)
        if not len(found):
            found = np.flatnonzero(names == text.replace("T", " ")[:16])
        if not len(found):
            with suppress(InputError):
                first, end = keys_of_span((text, text), "when", by_day=True)
                found = np.flatnonzero((self.start < end) & (self.end > first))
        if len(found) != 1:
            raise InputError(
                f"when={text!r} matches {len(found)} of the {len(names)} times or events, which "
                f"run from {names[0]} to {names[-1]}. Give one by its name, or a date within it."
            )
        return int(found[0])

    def composites(self, field: xr.DataArray, *groups: Any) -> list[xr.DataArray]:
        """For each group of episodes, the mean of their mean maps, so that all count equally."""
        if dated_axis(field := named(field)).span > self.axis.span:
            raise InputError(
                f"The field holds {TimeAxis.of(field)}, but the scores hold {self.axis}. Pass the "
                "field that the scores came from."
            )
        # All are taken at once, since a few maps of a large file can cost a whole read.
        wanted = np.concatenate([self.rows[n] for group in groups for n in group])
        rows, places = np.unique(wanted, return_inverse=True)
        times = replace(self.axis, time=self.axis.time[rows], steps=self.axis.steps[rows])
        maps = loaded(values_at(field, times, may_miss=True).transpose("time", ...))
        if (absent := maps.isnull().all(set(maps.dims) - {"time"}).values[places]).any():
            raise InputError(
                f"The field covers {describe_span(field['time'])} and lacks "
                f"{times.labels()[places][absent][0]}. Pass the field that the scores came from."
            )
        attrs = {"long_name": str(field.name or "composite")}
        attrs |= attrs_of(field, "long_name", "units", "source")

        def composite(group: Any) -> xr.DataArray:
            means = [mean_map(maps.values[np.searchsorted(rows, self.rows[n])]) for n in group]
            mean = mean_map(np.array(means)).reshape(maps.shape[1:])
            return (
                maps.isel(time=0, drop=True)
                .copy(data=mean)
                .drop_attrs(deep=False)
                .assign_attrs(attrs)
            )

        return [composite(group) for group in groups]


def complete_scores(scores: xr.DataArray) -> xr.DataArray:
    """A model's float (time, mode) scores in order of time, without the times that have none."""
    dated_axis(scores)
    axes = ("time", "mode")
    scores = scores if "mode" in scores.dims else scores.expand_dims("mode")
    scores = scores.squeeze([d for d, n in scores.sizes.items() if n == 1 and d not in axes])
    if scores.ndim != 2:
        raise InputError(
            f"The scores must lie along time and mode alone, not {list(scores.dims)}. Pass a "
            "model's scores(), and select one member if there are several."
        )
    scores = scores.transpose(*axes).sortby("time").dropna("time").astype(float, keep_attrs=True)
    if not scores.size:
        raise InputError("All the scores are missing. Pass a fitted model's scores().")
    return scores
