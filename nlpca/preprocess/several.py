"""Several fields by name: told from one field, and matched by date."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import xarray as xr

from nlpca.conventions.names import numeric_variables
from nlpca.errors import InputError
from nlpca.grids.axes import SAMPLE_DIMS, picked
from nlpca.grids.maps import samples_first
from nlpca.preprocess.preparation import Preparation
from nlpca.preprocess.series import for_fitting
from nlpca.times.calendar import (
    DAY,
    date_keys,
    describe_span,
    is_dates,
    time_steps,
)

Fields = dict[str, xr.DataArray]
Maps = Any  # a DataArray, or `Fields` if the model was given several
Prepare = Preparation | Mapping[str, Preparation | None] | None

ONLY = ""  # the name, in a dict of one, of a field that was given alone


def as_fields(data: Any, dim: Hashable = "time") -> Fields | None:
    """The fields of a dict, or of a Dataset. None if `data` is one field."""
    if isinstance(data, xr.Dataset):
        data = _variables(data, dim)
    if not isinstance(data, Mapping):
        return None
    if not data or not all(isinstance(name, str) and name != ONLY for name in data):
        raise InputError("Give several fields by name, as in {'sst': sst, 'ssh': ssh}.")
    return by_field(labelled, data)


def by_field(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """`function` of one field or, if `first` is a dict, of each field, with its name in any error.

    Of `others`, a dict gives each field its own entry, and anything else goes to all.
    """
    if isinstance(first, xr.Dataset) or not isinstance(first, Mapping):
        return function(first, *others)
    results = {}
    for name, field in first.items():
        try:
            own = (other[name] if isinstance(other, dict) else other for other in others)
            results[name] = function(field, *own)
        except InputError as error:
            if name == ONLY:
                raise
            raise type(error)(f"Field '{name}': {error}") from error
    return results


def by_name(maps: Any) -> dict[str, Any]:
    """Several fields as they are, and one as a dict of one."""
    return maps if isinstance(maps, dict) else {ONLY: maps}


def each_field(maps: Any) -> list[Any]:
    """The one field, or all of several, as a list."""
    return list(by_name(maps).values())


def first_field(maps: Any) -> Any:
    """The one field, or the first of several, whose dates label the samples."""
    return each_field(maps)[0]


def check_prepare(prepare: Any) -> None:
    """Raise unless `prepare` is a valid Preparation, None, or a dict of those by field."""
    for each in prepare.values() if isinstance(prepare, Mapping) else [prepare]:
        if isinstance(each, Preparation):
            each.check_options()
        elif each is not None:
            raise InputError(
                "prepare must be an nlpca.Preparation or None, or a dict of those by field, not "
                f"{prepare!r}."
            )


def unfitted(prepare: Any) -> Any:
    """Unfitted copies of a preparation, or of a dict of them."""
    return by_field(lambda each: each and replace(each), prepare)


def match_fields(fields: Mapping[str, xr.DataArray], dim: Hashable = "time") -> Fields:
    """Standard fields at the times and members that all have, with the first field's labels.

    Monthly and longer means are matched by month, whatever their calendar or day. Shorter steps are
    matched by the date as written, a `year` axis by year, and other axes by label or position.
    """
    stacks = by_field(lambda field: samples_first(field, dim), dict(fields))
    matched = {name: field for name, (field, _) in stacks.items()}
    axes = {name: list(field.dims[:n_leading]) for name, (field, n_leading) in stacks.items()}
    if len(set(map(tuple, axes.values()))) > 1:
        raise InputError(
            f"The fields must run over the same sample axes, but they have {axes}. Select a "
            "member, or rename an axis, so that they do."
        )
    for axis in first_field(axes):
        places = _common_places({name: field[axis] for name, field in matched.items()}, matched)
        matched = {name: picked(field, {axis: places[name]}) for name, field in matched.items()}
        if axis in (first := first_field(matched)).coords:
            labels = {axis: first[axis].variable}
            matched = {name: field.assign_coords(labels) for name, field in matched.items()}
    single = {n: x["time"] for n, x in matched.items() if "time" in x.coords and not x["time"].ndim}
    if len(single) > 1:
        _common_places({name: date.expand_dims("time")["time"] for name, date in single.items()})
    return matched


def labelled(field: Any) -> Any:
    """A bare array as (sample, feature), and anything else as it is."""
    islabelled = isinstance(field, xr.DataArray | xr.Dataset)
    return field if islabelled else for_fitting(field, "sample")[0]


def _common_places(axes: Fields, fields: Fields | None = None) -> dict[str, np.ndarray]:
    """For each field's labels along one axis, the positions of those that all fields have."""
    axis, dated = first_field(axes).name, [is_dates(labels) for labels in axes.values()]
    if all(dated):
        resolution = _shared_resolution(axes)
        keys = {name: date_keys(time, resolution=resolution) for name, time in axes.items()}
    elif any(dated):
        raise InputError(
            f"Of the fields {list(axes)}, only some have dates, so they cannot be matched. Give "
            "each a `time` coordinate of dates."
        )
    elif fields and all(axis in field.coords for field in fields.values()):
        keys = {name: labels.values for name, labels in axes.items()}
    elif len(set((sizes := {name: x.size for name, x in axes.items()}).values())) == 1:
        keys = {name: np.arange(size) for name, size in sizes.items()}
    else:
        raise InputError(
            f"Without labels along '{axis}', fields are matched by position, but their lengths "
            f"are {sizes}. Give them coordinates, or equal lengths."
        )
    if repeating := [name for name, own in keys.items() if len(np.unique(own)) < len(own)]:
        raise InputError(f"Values of '{axis}' come twice in {repeating}. Drop the repeats.")
    common = first_field(keys)
    common = common[np.isin(common, reduce(np.intersect1d, keys.values()))]
    if not len(common):
        raise InputError(_nothing_in_common(axes))
    orders = {name: np.argsort(own) for name, own in keys.items()}
    return {n: order[np.searchsorted(keys[n], common, sorter=order)] for n, order in orders.items()}


def _shared_resolution(axes: Fields) -> int | None:
    """The `resolution` at which dates of one time step are matched. Unlike steps are refused."""
    per_year = {name: time_steps(time)[1] or 12 for name, time in axes.items() if time.size > 1}
    most = max(per_year.values(), default=12)
    if most > 1.1 * min(per_year.values(), default=12):  # calendars differ by a few days
        raise InputError(
            f"The fields have different time steps: {per_year} a year. Average them alike, with "
            "open_field(..., resample='monthly') or Preparation(season=...)."
        )
    return None if most <= 12 else DAY if most <= 366 else 60


def _nothing_in_common(axes: Fields) -> str:
    if not is_dates(first_field(axes)):
        axis = first_field(axes).name
        return f"The fields {list(axes)} have no label along '{axis}' in common."
    spans = "; ".join(f"'{name}' runs from {describe_span(time)}" for name, time in axes.items())
    return (
        f"The fields have no dates in common: {spans}. Choose periods that overlap. Yearly values "
        "must be dated in the same month."
    )


def _variables(dataset: xr.Dataset, dim: Hashable) -> Fields:
    """The variables that are series of maps, and so neither masks, bounds nor single series."""
    numeric = {str(n): dataset[n] for n in numeric_variables(dataset) if dataset[n].ndim > 1}
    sample_dims = {dim, "year", "sample", "valid_time", *SAMPLE_DIMS}
    if not numeric:
        raise InputError(f"The Dataset holds no field, only {list(dataset.data_vars)}.")
    return {name: x for name, x in numeric.items() if sample_dims & set(x.dims)} or numeric
