"""When the samples that a model makes of a field lie, to match labels and to split the field."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from operator import itemgetter
from typing import Any, Self

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import look_ahead
from nlpca.core.lags import checked_lags
from nlpca.errors import InputError
from nlpca.grids.axes import named
from nlpca.models.reducer import Reducer
from nlpca.preprocess.layout import Matrix, Samples
from nlpca.preprocess.preparation import Preparation
from nlpca.preprocess.preprocessor import Data, FieldData, as_input, without_tensor
from nlpca.preprocess.seasons import season_months
from nlpca.preprocess.series import for_fitting
from nlpca.preprocess.several import by_field, each_field, first_field, match_fields
from nlpca.times.calendar import date_keys, is_dates, month_number, month_starts, time_steps
from nlpca.times.months import match_months


@dataclass(frozen=True)
class DatedSamples:
    """A field as the caller gave it, and the samples that are left of it after `prepare`.

    Both are placed on one scale of whole steps: months if there are dates, years along a `year`
    axis, and otherwise positions, which count as months. With `by_month=False`, dated data is
    counted in its own time steps, such as days. Of several fields the first is `field`, since the
    samples carry its dates, and `fields` holds all.
    """

    field: xr.DataArray  # standard, with a coordinate along its first axis
    order: np.ndarray  # where each of its times stood in the caller's data
    samples: Samples
    prepare: Preparation | None
    by_month: bool = True
    longest_lag: int = 0  # in the samples' own time steps
    fields: dict[str, Self] | None = None

    @classmethod
    def of(cls, model: Reducer, data: FieldData, dim: str, *, by_month: bool = True) -> Self:
        """The samples of a model that was fitted to `data`."""
        return cls._of(model, _standard(as_input(data, dim), dim), model.samples_, by_month)

    @classmethod
    def fit(
        cls, model: Reducer, data: FieldData, dim: str, *, by_month: bool = True
    ) -> tuple[Self, Matrix]:
        """Fit the preparation and layout of `model` to all of `data`; also return the rows."""
        given = _standard(as_input(data, dim), dim)
        fields = by_field(itemgetter(0), given)
        rows = model.fit_rows(fields, str(first_field(fields).dims[0]))
        return cls._of(model, given, model.samples_, by_month), rows

    @classmethod
    def transform(cls, model: Reducer, data: FieldData, dim: str) -> tuple[Self, Matrix]:
        """The samples, and the rows, that a fitted `model` makes of new `data`."""
        given = _standard(model.preprocessor_.select(data), dim)
        rows, samples = model.to_rows(by_field(itemgetter(0), given))
        return cls._of(model, given, samples, True), rows

    @classmethod
    def _of(cls, model: Reducer, given: Any, samples: Samples, by_month: bool) -> Self:
        longest = max(checked_lags(model.lags)) if model.lags is not None else 0
        prepare = dict(model.prepare) if isinstance(model.prepare, Mapping) else model.prepare
        parts = by_field(
            lambda x, own: cls(x[0], x[1], samples, own, by_month, longest), given, prepare
        )
        return replace(first_field(parts), fields=parts) if isinstance(parts, dict) else parts

    @property
    def dim(self) -> Hashable:
        return self.field.dims[0]

    @cached_property
    def steps(self) -> np.ndarray:
        """(row,): the step that each sample lies at."""
        return self._field_steps[self.samples.unlabel(self._positions)]

    @cached_property
    def steps_per_year(self) -> int:
        if self._is_dated and not self.by_month:
            return time_steps(self.field[self.dim])[1] or 12
        return 1 if self._is_yearly else 12

    @cached_property
    def look_ahead(self) -> int:
        """How many steps beyond its own a sample has seen, through running and seasonal means."""
        years = max(own._years_seen_ahead for own in each_field(self.fields or self))
        return ceil(round(years * self.steps_per_year, 6))

    @cached_property
    def look_back(self) -> int:
        """How many steps before its own a sample holds, through its lags."""
        years = self.longest_lag / (self.samples.steps_per_year or self.steps_per_year)
        return ceil(round(years * self.steps_per_year, 6))

    @property
    def _years_seen_ahead(self) -> float:
        years = (look_ahead(self.field) or 0) / (time_steps(self.field[self.dim])[1] or 12)
        season_length = len(self.field.attrs.get("season", ""))
        if self.prepare is not None:
            years += self.prepare.look_ahead / (self.samples.steps_per_year or 12)
            if self.prepare.season is not None:
                season_length = len(season_months(self.prepare.season))
        # A season is dated by its middle month, or the later of two.
        return years + max(season_length - 1, 0) // 2 / 12

    def gap(self, lead: int = 0) -> int:
        """The steps to leave out beside a test block, to keep a year and `lead` from its data."""
        return self.steps_per_year + lead + 2 * self.look_ahead + self.look_back

    def split(self, test: np.ndarray, gap: int) -> tuple[Any, Any]:
        """The parts of the field to fit and to transform, for a (row,) mask of one test block.

        The first lies more than `gap` steps from the block. The second holds the block, with the
        times around it that `prepare` and lags may need. Find their samples' rows with `rows_of`.
        Several fields give two dicts.
        """
        tested, parts = self.steps[test], self.fields or self

        def distance(own: Self) -> np.ndarray:
            steps = self._field_steps if own.field is self.field else self._steps_at(own.field)
            # A later sample's lags must be in the fitted part too, which keeps it further away.
            later = steps - tested.max()
            return np.maximum(tested.min() - steps, later + self.look_back * (later > 0))

        is_prepared = any(own.prepare is not None for own in each_field(parts))
        margin = self.gap() if is_prepared else self.look_back
        return (
            by_field(lambda own: own.field[distance(own) > gap], parts),
            by_field(lambda own: own.field[distance(own) <= margin], parts),
        )

    def rows_of(self, part: Samples) -> np.ndarray:
        """The row numbers of samples that were made from a part of the field."""
        return part.unlabel(self.samples.label(np.arange(len(self.steps)))).astype(int)

    def values_of(self, series: Data, name: str, *, ahead: int = 0) -> np.ndarray:
        """(row,): `series` at `ahead` steps after each sample, or NaN where it has no value.

        Dates are matched by month, and a `year` axis by year. Anything else goes by position.
        """
        series = without_tensor(series)
        if np.asarray(series).dtype.kind not in "biuf":
            raise InputError(f"`{name}` must hold numbers or booleans, with NaN where unknown.")
        positions = self._positions
        wanted = positions.copy(data=self._field_steps[positions.values] + ahead)
        labelled = named(series).astype(float) if isinstance(series, xr.DataArray) else None
        if labelled is not None and "year" in labelled.xindexes and self._has_years:
            matched = _by_year(labelled, wanted // self.steps_per_year, name)
        elif labelled is not None and self._is_dated:
            dates = xr.DataArray(month_starts(wanted.values), dims=[self.dim], name=self.dim)
            matched = match_months(labelled, dates).assign_coords(positions.coords)
        elif ahead:
            by_step = self._by_position(series, name).assign_coords(step=self._field_steps)
            if not by_step.indexes["step"].is_unique:
                raise InputError(f"With a lead, `{name}` needs dates, and one value a month.")
            matched = wanted.copy(data=by_step.reindex(step=wanted.values).values)
        else:
            matched = positions.copy(data=self._by_position(series, name).values[positions.values])
        values = self.samples.unlabel(matched)
        if values.ndim > 1:
            raise InputError(
                f"`{name}` has dimensions {matched.dims}, but the field's samples lie along "
                f"{self.samples.frame.dims}. Select one series."
            )
        return values

    @property
    def _is_dated(self) -> bool:
        return is_dates(self.field[self.dim])

    @property
    def _is_yearly(self) -> bool:
        return self.dim == "year" and self.field["year"].dtype.kind in "iuf"

    @property
    def _has_years(self) -> bool:
        return self._is_dated or self._is_yearly

    @cached_property
    def _field_steps(self) -> np.ndarray:
        time = self.field[self.dim]
        if self._is_dated:
            return month_number(time) if self.by_month else time_steps(time)[0]
        return time.values.astype(int) if self._is_yearly else np.arange(len(time))

    @cached_property
    def _positions(self) -> xr.DataArray:
        """For each time of the samples, its position in the field; a season's is its month's."""
        time = self.samples.frame[self.dim].reset_coords(drop=True)
        if self.prepare is not None and self.prepare.season is not None:
            found = np.searchsorted(month_number(self.field[self.dim]), month_number(time))
        else:
            found = self.field.indexes[self.dim].get_indexer(time.to_index())
        return xr.DataArray(found, time.coords)

    def _steps_at(self, other: xr.DataArray) -> np.ndarray:
        """Another field's times in steps of `field`. Those beyond its ends count as its ends."""
        ours, theirs = self.field[self.dim], other[self.dim]
        if self._is_dated:
            resolution = None if self.by_month or self.steps_per_year <= 12 else 1
            keys = [date_keys(time, resolution=resolution) for time in (theirs, ours)]
        elif self._is_yearly:
            keys = [theirs.values, ours.values]
        else:
            return ours.to_index().get_indexer(theirs.to_index())
        return np.interp(keys[0], keys[1], self._field_steps)

    def _by_position(self, series: Data, name: str) -> xr.DataArray:
        values = np.asarray(series, dtype=float)
        if values.shape != self.order.shape:
            raise InputError(
                f"`{name}` is matched by position, as it or the field has no dates, so it "
                f"needs shape {self.order.shape} and not {values.shape}."
            )
        return xr.DataArray(values[self.order], dims="step")


def _standard(data: Any, dim: str) -> Any:
    """`_with_coordinate` of one field, or of each of several."""
    if isinstance(data, dict) and not all(x.indexes for x in data.values()):
        match_fields(data, dim)  # refuses unequal lengths, which positions as labels would hide
    return by_field(_with_coordinate, data, dim)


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


def _by_year(series: xr.DataArray, years: xr.DataArray, name: str) -> xr.DataArray:
    index = series.indexes["year"]
    if not index.is_unique:
        raise InputError(f"A year comes twice in `{name}`. Drop the repeats.")
    places = xr.Variable(years.dims, index.get_indexer(years.values))
    if (places < 0).all():
        raise InputError(
            f"`{name}` covers {index.min()} to {index.max()} and the field {years.min().item()} to "
            f"{years.max().item()}: they have no year in common."
        )
    matched = series.reset_coords(drop=True).drop_vars("year").isel(year=places)
    return matched.where(places >= 0).assign_coords(years.coords)
