"""When the samples that a model makes of a field lie, to match labels and to split the field."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import Any, Self

import numpy as np
import xarray as xr

from nlpca.conventions.stamps import with_period
from nlpca.errors import InputError
from nlpca.grids.axes import named
from nlpca.models.eof import EOF
from nlpca.models.nlpca.model import NLPCA
from nlpca.models.reducer import Reducer
from nlpca.preprocess.layout import Matrix, Samples
from nlpca.preprocess.preparation import Preparation
from nlpca.preprocess.preprocessor import Data, FieldData, as_input, for_each, without_tensor
from nlpca.preprocess.series import for_fitting
from nlpca.preprocess.several import Maps, by_field, by_name, first_field, match_fields
from nlpca.preprocess.short_records import condensed
from nlpca.times.axis import LOOK_AHEAD, TimeAxis, look_ahead
from nlpca.times.blocks import fold_gap
from nlpca.times.calendar import date_keys
from nlpca.times.pairing import dated_axis, known_at, labels_at, values_at
from nlpca.times.periods import DECLARE_PERIOD
from nlpca.times.steps import Step


@dataclass(frozen=True)
class DatedSamples:
    """The fields as the caller gave them, and the samples that a model makes of them.

    Both are placed on one scale of whole steps: months if there are dates, years along a `year`
    axis, and otherwise positions, which count as months. With `by_month=False`, dated data is
    counted in its first field's own time steps, such as days.
    """

    fields: Maps  # standard, each with a coordinate along its first axis
    order: np.ndarray  # where each time of the first stood in the caller's data
    samples: Samples
    model: Reducer  # with its preprocessor fitted
    for_folds: Maps  # the fields, or smaller ones in which the model finds the same scores
    by_month: bool = True

    @classmethod
    def fit(
        cls, model: Reducer, data: FieldData, dim: str, *, by_month: bool = True
    ) -> tuple[Self, Matrix]:
        """The samples that `model` makes of all of `data`, and their rows, perhaps rotated."""
        fields, order = _standard(as_input(data, dim), dim)
        small, whole = condensed_for(model, fields), replace(model)
        rows = whole.fit_rows(small, str(first_field(fields).dims[0]))
        return cls(fields, order, whole.samples_, whole, small, by_month), rows

    @classmethod
    def transform(cls, model: Reducer, data: FieldData, dim: str) -> tuple[Self, Matrix]:
        """The samples, and the rows, that a fitted `model` makes of new `data`."""
        fields, order = _standard(model.preprocessor_.select(data), dim)
        rows, samples = model.to_rows(fields)
        return cls(fields, order, samples, model, fields), rows

    def counted_for(self, phase: Data) -> Self:
        """The same in time steps, if both the samples and their labels are finer than months."""
        labels = self._labelled(phase, "phase")
        is_fine = self.samples.is_submonthly and TimeAxis.of(labels).is_submonthly
        return replace(self, by_month=not is_fine)

    @property
    def dim(self) -> Hashable:
        return self._axis.time.name

    @cached_property
    def steps(self) -> np.ndarray:
        """(row,): the step that each sample lies at."""
        time = self.samples.frame[self.dim]
        return self.samples.unlabel(time.copy(data=self._on_scale(time)))

    @property
    def steps_per_year(self) -> int:
        return self._scale.per_year

    @cached_property
    def look_ahead(self) -> int:
        """How many steps beyond its own a sample has seen, through its period and any filter."""
        return self.samples.steps_seen_ahead(self._scale)

    @cached_property
    def look_back(self) -> int:
        """How many steps before its own a sample holds, through its lags."""
        longest = 0 if self.model.lags is None else max(self.model.lags)
        return -(-longest * self.steps_per_year // (self.samples.steps_per_year or 12))

    def gap(self, lead: int = 0) -> int:
        """The steps to leave out beside a test block, to keep a year and `lead` from its data."""
        apart = self.steps_per_year + lead
        return fold_gap(apart, look_ahead=self.look_ahead, look_back=self.look_back)

    def split(self, test: np.ndarray, gap: int) -> tuple[Maps, Maps]:
        """The parts of the fields to fit and to transform, for a (row,) mask of one test block.

        The first lies more than `gap` steps from the block. The second holds the block, with the
        times around it that means and lags may need. Find their samples' rows with `rows_of`.
        """
        tested = self.steps[test]

        def distance(field: xr.DataArray) -> np.ndarray:
            steps = self._on_scale(field[self.dim])
            # A later sample's lags must be in the fitted part too, which keeps it further away.
            later = steps - tested.max()
            return np.maximum(tested.min() - steps, later + self.look_back * (later > 0))

        is_plain = self.model.prepare is None and not isinstance(self.fields, dict)
        margin = self.look_back if is_plain else self.gap()
        return (
            by_field(lambda field: field[distance(field) > gap], self.for_folds),
            by_field(lambda field: field[distance(field) <= margin], self.for_folds),
        )

    def rows_of(self, part: Samples) -> np.ndarray:
        """The row numbers of samples that were made from a part of the fields."""
        return part.unlabel(self.samples.label(np.arange(len(self.steps)))).astype(int)

    def labels_of(self, phase: Data, lead: int = 0) -> np.ndarray:
        """(row,): the commonest phase in each sample's period, or NaN if it has none.

        With a `lead`, it is that of the step so many after the last that the sample has seen.
        """
        ahead = lead + self.look_ahead if lead else 0
        return self._by_row(self._matched(self._labelled(phase, "phase"), ahead), "phase")

    def index_of(self, index: Data, *, known: bool = False) -> np.ndarray:
        """(row,): an index over each sample's period or, if `known`, its latest finished value."""
        series, times = self._labelled(index, "index"), self.samples.times
        if not self._axis.is_dated:
            matched = self._matched(series, self.look_ahead - look_ahead(series) if known else 0)
        elif known:
            series = with_period(series, "annual") if "year" in series.dims else series
            if None in (dated_axis(series).period, times.period):
                values_at(series, times)  # refuses undeclared periods, unless both are dated alike
            matched = known_at(series, times.last_seen()).assign_coords(time=times.time)
        else:
            matched = (
                self._matched(series, 0) if "year" in series.dims else values_at(series, times)
            )
        return self._by_row(matched, "index")

    @cached_property
    def _axis(self) -> TimeAxis:
        field = first_field(self.fields)
        return TimeAxis.of(field[field.dims[0]].reset_coords(drop=True))

    @property
    def _scale(self) -> Step:
        is_by_month = self.by_month and self._axis.is_dated
        return Step.of_months(1) if is_by_month or not self._axis.step else self._axis.step

    def _on_scale(self, time: xr.DataArray) -> np.ndarray:
        if self._axis.is_dated:
            return self._scale.numbers(date_keys(time))
        if self._axis.step:
            return time.values.astype(int)
        return self._axis.time.to_index().get_indexer(time.to_index())

    def _labelled(self, series: Data, name: str) -> xr.DataArray:
        """A series with dates or years as it is. Any other gets the first field's, by position."""
        values = np.asarray(series := without_tensor(series))
        if values.dtype.kind not in "biuf":
            raise InputError(f"`{name}` must hold numbers or booleans, with NaN where unknown.")
        if isinstance(series, xr.DataArray) and self._axis.step:
            series = named(series).astype(float, keep_attrs=True)
            if self._axis.is_dated or "year" in series.xindexes:
                return series
        if values.shape != self.order.shape:
            raise InputError(
                f"`{name}` is matched by position, as it or the field has no dates, so it "
                f"needs shape {self.order.shape} and not {values.shape}."
            )
        labels = {self.dim: self._axis.time.variable}
        ahead = {LOOK_AHEAD: look_ahead(series)}
        return xr.DataArray(values[self.order].astype(float), labels, [self.dim], attrs=ahead)

    def _matched(self, labels: xr.DataArray, ahead: int) -> xr.DataArray:
        """Along the samples' times: the labels of their periods, or of the step so many `ahead`."""
        times = self.samples.times
        wanted = self._on_scale(times.time) + ahead
        if "year" in labels.xindexes and self._axis.step:
            matched = _by_year(labels, wanted // self.steps_per_year).swap_dims(year=self.dim)
        elif not self._axis.is_dated:
            positions = labels.assign_coords({self.dim: np.arange(len(labels))})
            matched = positions.reindex({self.dim: wanted})
        elif ahead and times.period is None:
            raise InputError(f"A lead cannot be counted from {times}. {DECLARE_PERIOD}")
        else:
            later = replace(times, step=self._scale, period=self._scale.name, steps=wanted)
            matched = labels_at(labels, later if ahead else times)
        return matched.assign_coords({self.dim: times.time.variable})

    def _by_row(self, matched: xr.DataArray, name: str) -> np.ndarray:
        if (values := self.samples.unlabel(matched)).ndim > 1:
            raise InputError(
                f"`{name}` has dimensions {matched.dims}, but the field's samples lie along "
                f"{self.samples.frame.dims}. Select one series."
            )
        return values


def condensed_for(model: Reducer, fields: Maps) -> Maps:
    """Standard fields with their cells rotated into few features, if `model` cannot tell."""

    def own(field: xr.DataArray, prepare: Preparation | None) -> xr.DataArray:
        if prepare and not prepare.acts_on_time_alone:
            return field
        return condensed(*for_fitting(field, field.dims[0]), model.area_weights)

    from nlpca.models.isomap import Isomap  # which imports Numba, and reports must not

    if type(model) not in (EOF, NLPCA, Isomap) or getattr(model, "rotation", None):
        return fields
    named = by_name(fields)
    small = by_field(own, named, for_each(list(named), model.prepare))
    return small if isinstance(fields, dict) else first_field(small)


def _standard(data: Any, dim: str) -> tuple[Maps, np.ndarray]:
    """The standard field or fields, and where each time of the first stood in `data`."""
    if isinstance(data, dict) and not all(x.indexes for x in data.values()):
        match_fields(data, dim)  # refuses unequal lengths, which positions as labels would hide
    found = by_field(_with_coordinate, data, dim)
    return by_field(itemgetter(0), found), first_field(found)[1]


def _with_coordinate(data: Data, dim: str) -> tuple[xr.DataArray, np.ndarray]:
    """The standard field, and where each of its times stood in `data`."""
    field, _ = for_fitting(without_tensor(data), dim)
    along, order = field.dims[0], np.arange(len(field))
    if along not in field.xindexes:
        return field.assign_coords({along: order}), order
    assert isinstance(data, xr.DataArray)
    given = named(data)[along].to_index()
    if not given.is_unique:
        raise InputError(f"Values of '{along}' come twice. Drop the repeats, or renumber them.")
    # By rank, since the standard field may spell its dates in another way.
    order[field.indexes[along].argsort()] = given.argsort()
    return field, order


def _by_year(series: xr.DataArray, years: np.ndarray) -> xr.DataArray:
    index = series.indexes["year"]
    if not index.is_unique:
        raise InputError("A year comes twice in the series. Drop the repeats.")
    if not index.isin(years).any():
        raise InputError(
            f"The series covers {index.min()} to {index.max()} and the field {years.min()} to "
            f"{years.max()}: they have no year in common."
        )
    return series.reset_coords(drop=True).reindex(year=years).drop_vars("year")
