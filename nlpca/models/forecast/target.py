"""What a forecaster forecasts: a given series, one of its fields, or the mean of a box in that."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import phases_of
from nlpca.enso.boxes import Box, box_index, definition, in_celsius
from nlpca.enso.coverage import IndexUnavailableError, covered_box
from nlpca.errors import InputError
from nlpca.grids.cells import flat_areas
from nlpca.groups import Groups, nest, unnest
from nlpca.memory import require_memory
from nlpca.models.forecast import raw_field
from nlpca.models.forecast.inputs import checked_series
from nlpca.options import check_choice
from nlpca.preprocess.preparation import Preparation
from nlpca.preprocess.preprocessor import Preprocessor
from nlpca.preprocess.samples import storable
from nlpca.preprocess.several import ONLY, Maps, by_field, first_field
from nlpca.preprocess.trends import trend_degree
from nlpca.tiles.chunks import loaded

FIELD = "field"
_BOX_ROUNDING = 1e-5  # of a box's mean, relative to its size
_NAMED_FOR_ENSO = re.compile(r"(?<![a-z])(ni[nñ]o|r?oni)(?![a-z])", re.IGNORECASE)


@dataclass(eq=False)
class Target:
    """The options `target`, `minus` and `target_field` of a `Forecaster`, which it checks."""

    given: Box | xr.DataArray
    minus: Box | None
    field: str | None
    # Without a climatology, this puts new data on the fitted grid and in the fitted units.
    plain: Preparation | None = None

    def __post_init__(self) -> None:
        if self.is_field:
            if self.minus is not None:
                raise InputError("minus goes with a box, but target is 'field'.")
        elif not isinstance(self.given, xr.DataArray):
            definition(self.given, self.minus)
        elif self.minus is not None or self.field is not None:
            raise InputError("minus and target_field go with a box, but target is a series.")
        else:
            self.given = checked_series(self.given)

    @property
    def is_field(self) -> bool:
        return isinstance(self.given, str) and self.given == FIELD

    @property
    def is_series(self) -> bool:
        return isinstance(self.given, xr.DataArray)

    @property
    def may_have_floor(self) -> bool:
        """Whether it is maps or a single box, and so bounded if its field is never negative."""
        if isinstance(self.given, xr.DataArray) or self.minus is not None:
            return False
        return self.is_field or not definition(self.given).is_sst

    @property
    def is_enso(self) -> bool:
        """Whether it is a Niño box, or a series that is named as one."""
        if isinstance(self.given, xr.DataArray):
            name = self.given.attrs["long_name"]
            return bool(_NAMED_FOR_ENSO.search(name)) and not phases_of(self.given)
        return not self.is_field and definition(self.given, self.minus).is_enso

    def at_hand(self, fields: Maps) -> Maps:
        """The fields, with the one whose maps are forecast in memory, where they must fit."""
        if not self.is_field:
            return fields
        own = self.own(fields)
        maps = raw_field.remembered(own, "maps", lambda: _in_memory(raw_field.quickest(own)))
        return by_field(lambda field: maps if field is own else field, fields)

    def fit(self, fields: Maps, fitted: Preprocessor) -> Self:
        """Learn what `of` needs beside the preprocessor that was `fitted` to the fields."""
        if not self.is_series and self.climatology(fitted) is None:
            self.plain = Preparation(anomalies=False).fit(self.own(fields))
        return self

    def climatology(self, fitted: Preprocessor) -> xr.DataArray | None:
        """What the `maps` have lost, if anything."""
        own = self.own(fitted.preparations)
        return own.climatology_ if own else None

    def maps(self, fields: Maps, fitted: Preprocessor) -> xr.DataArray:
        """The target's field against the fitted climatology, with its trend left in."""
        prepare = self.plain or Preparation.from_climatology(self.climatology(fitted))
        return prepare.transform(raw_field.quickest(self.own(fields)), check_range=False)

    def of(self, fields: Maps, fitted: Preprocessor) -> xr.DataArray:
        """The given series, the `maps`, or their mean over the box."""
        if isinstance(self.given, xr.DataArray):
            return self.given.copy()
        maps = self.maps(fields, fitted)
        if not self.is_field:
            return self.box_mean(maps, fields)
        return _in_memory(maps).assign_attrs({"long_name": str(maps.name)} | maps.attrs)

    def box_mean(self, maps: xr.DataArray, fields: Maps) -> xr.DataArray:
        """The series of the box in `maps`, which come from one of `fields`."""
        assert not isinstance(self.given, xr.DataArray)
        try:
            return checked_series(box_index(maps, self.given, minus=self.minus, is_anomaly=True))
        except IndexUnavailableError as error:
            if not isinstance(fields, Mapping) or self.field is not None:
                raise
            advice = f"To take it from another of {list(fields)} than the first, set target_field."
            raise IndexUnavailableError(f"{error} {advice}") from error

    def pcs(self, maps: xr.DataArray, projection: np.ndarray) -> np.ndarray:
        """(time, pc): a library's PCs of the `maps`."""
        return raw_field.projected(maps, projection)

    def box_weights(self, ocean: xr.DataArray) -> np.ndarray | None:
        """(cell,) weights that turn a map like `ocean` into the box's mean. None for a field."""
        if self.is_field:
            return None
        assert not isinstance(self.given, xr.DataArray)
        wanted, weights = definition(self.given, self.minus), np.zeros(ocean.size)
        numbers = ocean.copy(data=np.arange(float(ocean.size)).reshape(ocean.shape)).where(ocean)
        for sign, edges in zip((1, -1), wanted.boxes, strict=False):
            inside = np.isin(np.arange(ocean.size), covered_box(numbers, wanted.title, *edges))
            areas = flat_areas(ocean, ocean.dims) * inside
            weights += sign * areas / (areas.sum() or 1)
        return in_celsius(xr.DataArray(weights), ocean).values if wanted.is_sst else weights

    def floor(self, fields: Maps, fitted: Preprocessor) -> np.ndarray | None:
        """(calendar month, cell): the least possible anomaly, if the field is never negative.

        For rain that is the anomaly of a dry month, which is minus the climatology.
        """
        cycle = self.climatology(fitted) if self.may_have_floor else None
        if cycle is None or (self.least_values(fields) < 0).any():
            return None
        floor, weights = -cycle.values.reshape(12, -1), self.box_weights(cycle[0].notnull())
        if weights is None:
            return floor
        return (1 + _BOX_ROUNDING) * np.nan_to_num(floor) @ weights[:, None]

    def least_values(self, fields: Maps) -> np.ndarray:
        """(time,): of each raw map."""
        return raw_field.least_values(raw_field.quickest(self.own(fields)))

    def degree(self, fitted: Preprocessor) -> int:
        """The degree of the target's trend: that of its field's, and at least 1."""
        own = self.own(fitted.preparations)
        return max(trend_degree(own.detrend), 1) if own else 1

    def to_groups(self) -> Groups:
        """What the options in the model file cannot hold."""
        if isinstance(self.given, xr.DataArray):
            return {"given": storable(self.given).to_dataset(name="values")}
        return nest("plain_preparation", self.plain.to_groups() if self.plain else {})

    def restore(self, groups: Groups) -> Self:
        """Take back what `fit` learned."""
        if saved := unnest("plain_preparation", groups):
            self.plain = Preparation(anomalies=False).restore(saved)
        return self

    def own(self, parts: Any) -> Any:
        """The one field or preparation, or of several the one that holds the target."""
        if self.field is None:
            return first_field(parts)
        if not isinstance(parts, Mapping) or ONLY in parts:
            raise InputError("target_field picks one of several fields, but there is only one.")
        check_choice("target_field", self.field, list(parts))
        return parts[self.field]


def _in_memory(maps: xr.DataArray) -> xr.DataArray:
    remedy = "Choose a smaller region or a coarser grid."
    require_memory(80.0 * maps.size, "Forecasting maps", remedy)
    return loaded(maps)
