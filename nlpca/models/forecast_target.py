"""What a forecaster forecasts: a given series, or the mean of a box in one of its fields."""

from dataclasses import dataclass
from typing import Any, Self

import xarray as xr

from nlpca.enso.boxes import Box, box_index, definition
from nlpca.enso.coverage import IndexUnavailableError
from nlpca.errors import InputError
from nlpca.groups import Groups, nest, unnest
from nlpca.models.forecast_inputs import checked_series
from nlpca.options import check_choice
from nlpca.preprocess.preparation import Preparation
from nlpca.preprocess.preprocessor import Preprocessor
from nlpca.preprocess.samples import storable
from nlpca.preprocess.several import Maps, first_field
from nlpca.preprocess.trends import trend_degree


@dataclass(eq=False)
class Target:
    """The options `target`, `minus` and `target_field` of a `Forecaster`, which it checks."""

    given: Box | xr.DataArray
    minus: Box | None
    field: str | None
    # Without a climatology, this puts new data on the fitted grid and in the fitted units.
    plain: Preparation | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.given, xr.DataArray):
            definition(self.given, self.minus)
        elif self.minus is not None or self.field is not None:
            raise InputError("minus and target_field go with a box, but target is a series.")
        else:
            self.given = checked_series(self.given)

    def fit(self, fields: Maps, fitted: Preprocessor) -> Self:
        """Learn what `of` needs beside the preprocessor that was `fitted` to the fields."""
        if self.field is not None:
            if not fitted.names:
                raise InputError("target_field picks one of several fields, but there is only one.")
            check_choice("target_field", self.field, fitted.names)
        own = self._own(fitted.preparations)
        if not isinstance(self.given, xr.DataArray) and not (own and own.anomalies):
            self.plain = Preparation(anomalies=False).fit(self._own(fields))
        return self

    def of(self, fields: Maps, fitted: Preprocessor) -> xr.DataArray:
        """The series, or the box's mean against the fitted climatology, with its trend left in."""
        if isinstance(self.given, xr.DataArray):
            return self.given.copy()
        own = self._own(fitted.preparations)
        prepare = self.plain or Preparation.from_climatology(own.climatology_)
        field = prepare.transform(self._own(fields), check_range=False)
        try:
            return checked_series(box_index(field, self.given, minus=self.minus, is_anomaly=True))
        except IndexUnavailableError as error:
            if not fitted.names or self.field is not None:
                raise
            advice = f"To take it from another of {list(fields)} than the first, set target_field."
            raise IndexUnavailableError(f"{error} {advice}") from error

    def degree(self, fitted: Preprocessor) -> int:
        """That of the trend which the target loses: its field's, and 1 for "global_mean"."""
        own = self._own(fitted.preparations)
        return int(max(trend_degree(own.detrend), bool(own.detrend))) if own else 0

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

    def _own(self, parts: Any) -> Any:
        """The one field or preparation, or of several the one that holds the target."""
        return parts[self.field] if self.field else first_field(parts)
