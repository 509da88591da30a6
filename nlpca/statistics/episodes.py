"""Single months, or events of several months, as points in an embedding."""

import re
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import attrs_of
from nlpca.errors import InputError
from nlpca.grids.axes import named
from nlpca.options import check_choice
from nlpca.times.calendar import describe_span, month_number
from nlpca.times.months import distinct_months, month_name, monthly_scores

Span = Literal["peak", "whole"]


@dataclass(frozen=True)
class Episodes:
    """Single months or events, each a point in the embedding.

    Attributes
    ----------
    table : the `name` and `time` of each, along `event`; for events also `phase` and `peak`.
    months : the month numbers whose scores each averages.
    first, last : (episode,) month numbers of their ends.
    points : (episode, mode) mean scores.
    """

    table: xr.Dataset
    months: list[np.ndarray]
    first: np.ndarray
    last: np.ndarray
    points: np.ndarray

    @classmethod
    def of_months(cls, scores: xr.DataArray) -> Self:
        """Every month that has scores."""
        scores = monthly_scores(scores)
        months = month_number(scores["time"])
        columns = {"name": list(map(month_name, months)), "time": scores["time"].values}
        table = xr.Dataset({name: ("event", column) for name, column in columns.items()})
        return cls(table, list(months[:, None]), months, months, scores.values)

    @classmethod
    def of_events(cls, scores: xr.DataArray, events: xr.Dataset, span: Span) -> Self:
        """The events whose peak has scores, at their mean over the peak's season or their whole."""
        needed = ["name", "phase", "peak", "start", "end", "peak_time"]
        if not isinstance(events, xr.Dataset) or not set(needed) <= set(events.variables):
            raise InputError(f"`events` must be a Dataset with {needed} along `event`.")
        check_choice("span", span, ("peak", "whole"))
        scores = monthly_scores(scores)
        have = month_number(scores["time"])
        if events.sizes["event"]:
            events = events.isel(event=np.isin(month_number(events["peak_time"]), have))
        if not events.sizes["event"]:
            raise InputError(
                f"No event peaks within the scores, which cover {describe_span(scores['time'])}. "
                "Use a longer period, or events from an index that overlaps it."
            )
        first, last, peak = (month_number(events[name]) for name in ("start", "end", "peak_time"))
        low, high = (peak - 1, peak + 1) if span == "peak" else (first, last)
        inside = (have >= low[:, None]) & (have <= high[:, None])
        points = inside @ scores.values / inside.sum(axis=1, keepdims=True)
        table = events[["name", "phase", "peak"]].assign(time=events["peak_time"]).drop_attrs()
        return cls(table, [have[row] for row in inside], first, last, points)

    def find(self, when: Any) -> int:
        """The position of the episode with this name, or else of the one that holds this month."""
        text = str(when.values if isinstance(when, xr.DataArray) else when).strip()
        names = self.table["name"].values
        found = np.flatnonzero(names == text)
        date = re.fullmatch(r"(\d{1,4})(?:-(0?[1-9]|1[0-2])(?:-\d\d?(?:[T ].*)?)?)?", text)
        if not len(found) and date:
            low, high = (int(date[1]) * 12 + int(date[2] or month) - 1 for month in (1, 12))
            found = np.flatnonzero((self.first <= high) & (self.last >= low))
        if len(found) != 1:
            raise InputError(
                f"when={text!r} matches {len(found)} of the {len(names)} months or events, which "
                f"run from {names[0]} to {names[-1]}. Give one by its name, or a month within it "
                "as in '1997-12'."
            )
        return int(found[0])

    def composite(self, field: xr.DataArray, chosen: Any) -> xr.DataArray:
        """The mean of these episodes' mean maps, so that long ones count no more than short."""
        field = named(field)
        row_of = {month: row for row, month in enumerate(distinct_months(field))}
        means = []
        for months in (self.months[n] for n in chosen):
            if absent := [month for month in months if month not in row_of]:
                raise InputError(
                    f"The field covers {describe_span(field['time'])} and lacks "
                    f"{month_name(absent[0])}. Pass the field that the scores came from."
                )
            rows = [row_of[month] for month in months]
            means.append(field.isel(time=rows).astype(float).mean("time"))
        mean = xr.concat(means, "episode", coords="minimal", compat="override").mean("episode")
        attrs = {"long_name": str(field.name or "composite")}
        attrs |= attrs_of(field, "long_name", "units", "source")
        return mean.compute().drop_attrs(deep=False).assign_attrs(attrs)
