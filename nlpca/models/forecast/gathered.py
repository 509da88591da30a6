"""A target whose field is read once, and then serves a fit to any part of its record.

Without gaps, a box's mean and a library's PCs are the same linear function of every map. So their
anomalies are the raw series less their own climatology, which needs no more than the series.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import prepared_attrs
from nlpca.models.forecast import raw_field
from nlpca.models.forecast.library import Library
from nlpca.models.forecast.target import Target
from nlpca.preprocess.annual_cycle import fit_cycle, without_cycle
from nlpca.preprocess.preprocessor import Preprocessor
from nlpca.preprocess.several import Maps
from nlpca.times.calendar import month_number


@dataclass(eq=False, kw_only=True)
class Gathered(Target):
    """A target that takes only the dates from the fields it is given, so they may be condensed."""

    raw: xr.DataArray  # the maps, or along (time, series) the box's mean and any library's PCs
    least: np.ndarray | None  # of each map, if the target may have a floor
    cycle: xr.DataArray | None = None

    def fit(self, fields: Maps, fitted: Preprocessor) -> Self:
        if (own := self.own(fitted.preparations)) and own.anomalies:
            raw = self.raw[self._rows(fields)]
            self.cycle = fit_cycle(raw, 1, raw["time"], own.base, two_years_needed=True)
        return self

    def maps(self, fields: Maps, fitted: Preprocessor) -> xr.DataArray:
        raw = self.raw[self._rows(fields)]
        if self.cycle is None:
            return raw
        if self.is_field:
            raw.attrs = prepared_attrs(raw, self.cycle.attrs, departures=True, standardized=False)
        return without_cycle(raw, raw["time"], self.cycle, 1.0, 0.0)

    def box_mean(self, maps: xr.DataArray, fields: Maps) -> xr.DataArray:
        return maps[:, 0]

    def box_weights(self, ocean: xr.DataArray) -> np.ndarray | None:
        return None if self.is_field else np.eye(ocean.size)[0]

    def pcs(self, maps: xr.DataArray, projection: np.ndarray) -> np.ndarray:
        return super().pcs(maps, projection) if self.is_field else maps.values[:, 1:]

    def climatology(self, fitted: Preprocessor) -> xr.DataArray | None:
        return self.cycle

    def least_values(self, fields: Maps) -> np.ndarray:
        assert self.least is not None
        return self.least[self._rows(fields)]

    def _rows(self, fields: Maps) -> np.ndarray:
        return np.isin(month_number(self.raw["time"]), month_number(self.own(fields)["time"]))


def gathered(target: Target, fields: Maps, library: Library | None) -> Gathered | None:
    """The target with all that it needs of `fields`. None if that is nothing, or may have gaps."""
    field = raw_field.quickest(target.own(fields))
    if target.is_series or isinstance(target, Gathered) or raw_field.full_cells(field) is None:
        return None
    raw = field
    if not target.is_field:
        box = ("box", str(target.given), str(target.minus))
        mean = raw_field.remembered(field, box, lambda: target.box_mean(field, fields))
        raw = mean.expand_dims("series", -1)
        if library:
            pcs = raw_field.projected(field, library.projection)
            raw = xr.DataArray(np.c_[mean, pcs], mean.coords, raw.dims, mean.name, mean.attrs)
    least = target.least_values(fields) if target.may_have_floor else None
    return Gathered(target.given, target.minus, target.field, raw=raw, least=least)
