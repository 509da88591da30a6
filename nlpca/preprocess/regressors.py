"""Other series as the terms of a regression: matched to a record's times, or taken out of it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.grids.axes import named
from nlpca.grids.maps import as_maps
from nlpca.notices import report_dropped
from nlpca.options import check_count, searched
from nlpca.parameters import Parameters
from nlpca.preprocess.samples import storable
from nlpca.tiles.chunks import map_tiles
from nlpca.tiles.matrix import TiledMatrix, compact
from nlpca.tiles.sums import group_means, least_squares, mean_map, subtract_precisely
from nlpca.times.axis import LOOK_AHEAD, TimeAxis, look_ahead
from nlpca.times.pairing import values_at

Series = xr.DataArray | xr.Dataset | Sequence[xr.DataArray] | Mapping[str, xr.DataArray]

LONGEST_LAG = 10**5
_MOST_TERMS = 100


@dataclass(repr=False)
class SeriesAsText(Parameters):
    """Series in the form of an option, which can be compared, cloned and saved with a model."""

    texts: list[str]

    @classmethod
    def of(cls, series: Any, option: str) -> Self:
        texts = []
        for each in as_list(series, option):
            bare = storable(each.reset_coords(drop=True)).drop_attrs(deep=False)
            whole = bare.assign_attrs({LOOK_AHEAD: look_ahead(each)}).to_dataset(name="series")
            coded = {
                dim: xr.coders.CFDatetimeCoder().encode(whole[dim].variable) for dim in whole.coords
            }
            texts.append(json.dumps(whole.assign_coords(coded).to_dict()))
        return cls(texts)

    def read(self) -> list[xr.DataArray]:
        return [xr.decode_cf(xr.Dataset.from_dict(json.loads(x)))["series"] for x in self.texts]

    def __repr__(self) -> str:
        return f"<{len(self.texts)} series>"

    def __sklearn_is_fitted__(self) -> bool:
        return True


def as_list(series: Any, option: str) -> list[xr.DataArray]:
    """One series, or those of a list, a dict or a Dataset."""
    if isinstance(series, SeriesAsText):
        return series.read()
    listed = list(series.values()) if isinstance(series, Mapping) else series
    listed = listed if isinstance(listed, list | tuple) else [listed]
    if not listed or not all(isinstance(each, xr.DataArray) for each in listed):
        raise InputError(f"{option} must be a series as a DataArray, or a list or dict of them.")
    return [named(each) for each in listed]


def checked_lags(lags: Any, degree: Any, prefix: str = "") -> list[int]:
    """The distinct lags, if they and the degree are valid. `prefix` starts the options' names."""
    check_count(f"{prefix}degree", degree, most=3)
    for lag in (distinct := searched(f"{prefix}lags", lags)):
        check_count(f"{prefix}lags", lag, least=-LONGEST_LAG, most=LONGEST_LAG)
    return distinct


def with_members_of(field: xr.DataArray, series: xr.DataArray) -> xr.DataArray:
    """The series with its members in the field's order, if both have members."""
    if "member" not in field.dims or "member" not in series.dims:
        return series
    have, wanted = series.get_index("member"), field.get_index("member")
    if have.equals(wanted):
        return series
    if not (have.is_unique and wanted.isin(have).all()):
        raise InputError("The series lacks some of the field's members. Select the same in both.")
    return series.isel(member=have.get_indexer(wanted))


def less_member_means(values: np.ndarray) -> np.ndarray:
    """(..., time, member) departures from each member's mean in time. Gaps stay NaN."""
    masked = np.ma.masked_invalid(values)
    return (masked - masked.mean(axis=-2, keepdims=True)).filled(np.nan)


def without_offsets(matrix: TiledMatrix, known: np.ndarray) -> TiledMatrix:
    """The rows that the (time, member) mask `known` picks, with all members moved to one mean."""
    matrix, members = matrix.select(rows=np.flatnonzero(known)), np.nonzero(known)[1]
    if known.shape[1] == 1:
        return matrix
    means = group_means(matrix, members, known.shape[1])
    offsets = (means - mean_map(means)).astype(matrix.dtype)
    return matrix.map(lambda rows, columns, block: block - offsets[:, columns][members[rows]])


def terms_at(
    field: xr.DataArray, n_leading: int, series: list[xr.DataArray], lags: list[int], degree: int
) -> xr.DataArray:
    """(time, ..., term): the powers of each standardised series, `lags` before each of the maps.

    Members share a series that has none. Further axes of a series, such as `mode`, give more terms.
    """
    sizes = {dim: field.sizes[dim] for dim in field.dims[:n_leading]}
    if not sizes or "lead" in field.coords:
        raise InputError("Series can be matched only to a record along time, without leads.")
    axis, columns = TimeAxis.of(field, field.dims[0]), []
    for each, lag in product(series, lags):
        if np.isinf(each).any() or ("member" in each.dims and "member" not in sizes):
            raise InputError("A series has infinite values, or members that the data lacks.")
        # In their own units, the terms could differ in size by more than rounding allows.
        along = [dim for dim in each.dims if dim in (*sizes, "time")]
        scaled = (each.astype(float) - each.mean(along)) / each.std(along).where(lambda x: x > 0, 1)
        scaled = with_members_of(field, scaled.assign_attrs(each.attrs))
        matched = values_at(scaled, axis, later=-lag).variable
        values = matched.set_dims(sizes | dict(matched.sizes)).values.reshape(*sizes.values(), -1)
        if values.shape[-1] * len(series) * len(lags) * degree > _MOST_TERMS:
            raise InputError(f"A fit takes at most {_MOST_TERMS} terms. Use fewer series or lags.")
        columns += [values**power for power in range(1, degree + 1)]
    labels = {dim: field[dim].variable for dim in sizes if dim in field.coords}
    ahead = {LOOK_AHEAD: max(0, max(map(look_ahead, series)) - min(lags))}
    return xr.DataArray(np.concatenate(columns, -1), labels, (*sizes, "term"), attrs=ahead)


def where_known(field: xr.DataArray, terms: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    """Both at the times that have every term, in some member."""
    known: Any = terms.notnull().all("term").values.reshape(len(terms), -1).any(axis=1)
    if not known.any():
        raise InputError("At no time of the data does every series have a value at every lag.")
    report_dropped(known.sum(), len(known), "times, at which a series to regress out has no value")
    return field[compact(np.flatnonzero(known))], terms[known]


def fit_terms(field: xr.DataArray, terms: xr.DataArray) -> xr.DataArray:
    """Maps along `term` of each cell's least-squares coefficients, with the constant first.

    The slopes are those within the members, so offsets between them do not count.
    """
    values = np.moveaxis(terms.values.reshape(len(terms), -1, terms.sizes["term"]), -1, 0)
    known = ~np.isnan(values).any(axis=0)
    if (count := known.sum()) <= len(values) + known.any(axis=0).sum():
        raise InputError(f"{count} times are too few for {len(values)} terms. Use fewer.")
    within = less_member_means(np.where(known, values, np.nan))[:, known]
    design = np.column_stack([np.ones(count), within.T + values[:, known].mean(axis=1)])
    matrix = without_offsets(TiledMatrix.of(field.data, terms.ndim - 1), known)
    found = least_squares(matrix, design)
    return as_maps(found, field, terms.ndim - 1, term=np.arange(len(found)))


def without_terms(field: xr.DataArray, terms: xr.DataArray, fit: xr.DataArray) -> xr.DataArray:
    """The field less a fit of `fit_terms`."""
    values, maps, n_leading = terms.values, fit.values, terms.ndim - 1

    def residual(block: np.ndarray, place: tuple[slice, ...]) -> np.ndarray:
        own = maps[:, *place[n_leading:]]
        fitted = np.tensordot(values[place[:n_leading]], own[1:], 1)
        fitted += own[0]
        return subtract_precisely(block, fitted, None)

    result = field.copy(deep=False, data=map_tiles(residual, field.data))
    ahead = max(look_ahead(field), look_ahead(terms))
    return result.assign_attrs({LOOK_AHEAD: ahead} if ahead else {})
