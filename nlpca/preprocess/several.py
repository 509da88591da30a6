"""Several fields by name: told from one field, and matched by date."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

import xarray as xr

from nlpca.conventions.names import numeric_variables
from nlpca.errors import InputError
from nlpca.grids.axes import SAMPLE_DIMS, picked
from nlpca.grids.maps import samples_first
from nlpca.notices import report_dropped
from nlpca.preprocess.preparation import Preparation
from nlpca.preprocess.series import for_fitting
from nlpca.times.axis import LOOK_AHEAD, look_ahead
from nlpca.times.calendar import is_dates
from nlpca.times.pairing import on_common_times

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
    """Standard fields at the times and members that all have, with one set of labels.

    Dates are matched by `on_common_times`, and other axes by label or else by position.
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
        is_dated = axis == "time" and all(is_dates(field[axis]) for field in matched.values())
        matched = on_common_times(matched) if is_dated else _on_common_labels(matched, axis)
    single = {n: x["time"] for n, x in matched.items() if "time" in x.coords and not x["time"].ndim}
    if len(single) > 1:
        on_common_times({name: date.expand_dims("time") for name, date in single.items()})
    # Joined, each has seen as far as any.
    if ahead := max(map(look_ahead, matched.values())):
        matched = {name: x.assign_attrs({LOOK_AHEAD: ahead}) for name, x in matched.items()}
    return matched


def labelled(field: Any) -> Any:
    """A bare array as (sample, feature), and anything else as it is."""
    is_labelled = isinstance(field, xr.DataArray | xr.Dataset)
    return field if is_labelled else for_fitting(field, "sample")[0]


def _on_common_labels(fields: Fields, axis: Hashable) -> Fields:
    """The fields at the labels along one axis that all have, in the first's order."""
    labels = {name: field.get_index(axis) for name, field in fields.items()}
    if len({is_dates(field[axis]) for field in fields.values()}) > 1:
        raise InputError(
            f"Of the fields {list(fields)}, only some have dates, so they cannot be matched. Give "
            "each a `time` coordinate of dates."
        )
    if not all(axis in field.coords for field in fields.values()):
        if len(set((sizes := {name: len(own) for name, own in labels.items()}).values())) > 1:
            raise InputError(
                f"Without labels along '{axis}', fields are matched by position, but their lengths "
                f"are {sizes}. Give them coordinates, or equal lengths."
            )
        first = first_field(fields)
        shared = {axis: first[axis].variable} if axis in first.coords else {}
        return {name: field.assign_coords(shared) for name, field in fields.items()}
    if repeating := [name for name, own in labels.items() if not own.is_unique]:
        raise InputError(f"Values of '{axis}' come twice in {repeating}. Drop the repeats.")
    common = reduce(lambda kept, own: kept[kept.isin(own)], labels.values())
    if common.empty:
        raise InputError(f"The fields {list(fields)} have no label along '{axis}' in common.")
    for name, own in labels.items():
        report_dropped(
            len(common), len(own), f"values of '{axis}' in '{name}', which another field lacks"
        )
    return {name: picked(x, {axis: labels[name].get_indexer(common)}) for name, x in fields.items()}


def _variables(dataset: xr.Dataset, dim: Hashable) -> Fields:
    """The variables that are series of maps, and so neither masks, bounds nor single series."""
    numeric = {str(n): dataset[n] for n in numeric_variables(dataset) if dataset[n].ndim > 1}
    sample_dims = {dim, "year", "sample", "valid_time", *SAMPLE_DIMS}
    if not numeric:
        raise InputError(f"The Dataset holds no field, only {list(dataset.data_vars)}.")
    return {name: x for name, x in numeric.items() if sample_dims & set(x.dims)} or numeric
