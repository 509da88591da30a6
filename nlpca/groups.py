"""How a model's parts are written down: what was fitted as groups, and the options as JSON."""

import json
from collections.abc import Callable, Mapping
from datetime import date
from typing import Any

import cftime
import numpy as np
import pandas as pd
import xarray as xr

from nlpca.errors import InputError
from nlpca.parameters import class_named, name_of

Groups = dict[str, xr.Dataset]

# Stands for a function, with its name as a reminder. The name is never imported.
CODE = "user_code"
# What JSON lacks is stored as {tag: [arguments]}. These make it again.
_MAKERS: dict[str, Any] = {
    "tuple": lambda *x: x,
    "range": range,
    "slice": slice,
    "date": np.datetime64,
    "model_date": lambda name, parts: cftime.datetime(*parts, calendar=name),  # type: ignore[misc]
    "period": pd.Period,
}


def nest(name: str, groups: Groups) -> Groups:
    """A part's groups, named for a place inside its owner's file."""
    return {f"{name}/{key}": group for key, group in groups.items()}


def unnest(name: str, groups: Groups) -> Groups:
    """The inverse of `nest`."""
    prefix = f"{name}/"
    return {key.removeprefix(prefix): groups[key] for key in groups if key.startswith(prefix)}


def to_json(estimator: object) -> str:
    """An estimator's class and options as text."""
    return json.dumps(describe(estimator), default=str)


def from_json(text: str) -> Any:
    """The unfitted estimator that `to_json` described."""
    return build(json.loads(text))


def describe(value: Any) -> Any:
    """An estimator or an option in JSON's types, from which `build` makes an equal one."""
    if isinstance(value, xr.DataArray) and value.size > 2 and value.coords:
        return None  # data, such as a forecaster's target, which its model stores as a group
    if isinstance(value, xr.DataArray | np.ndarray):
        array = np.asarray(value)
        value = list(array) if array.ndim else array[()]
    if isinstance(value, list):
        return [describe(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": describe(list(value))}
    if isinstance(value, slice | range):
        return {type(value).__name__: describe([value.start, value.stop, value.step])}
    if isinstance(value, date | np.datetime64):
        return {"date": [str(np.datetime64(value))]}
    if isinstance(value, cftime.datetime):
        return {"model_date": [value.calendar, [*value.timetuple()[:6], value.microsecond]]}
    if isinstance(value, pd.Period):
        return {"period": [str(value), value.freqstr]}
    if isinstance(value, Mapping):
        return {"by_name": {key: describe(item) for key, item in value.items()}}
    if callable(value):
        function = getattr(value, "func", value)  # of a partial
        return {CODE: f"{function.__module__}.{getattr(function, '__name__', 'network')}"}
    if not hasattr(value, "get_params"):
        return np.asarray(value).tolist()
    name = name_of(type(value))
    options = {key: describe(item) for key, item in value.get_params(deep=False).items()}
    return {"class": name, "options": options}


def build(value: Any, network: Callable[..., Any] | None = None) -> Any:
    """`from_json` of the parsed text, with `network` in place of the user's function."""
    if isinstance(value, list):
        return [build(item, network) for item in value]
    if not isinstance(value, dict):
        return value
    for tag in value.keys() & _MAKERS.keys():
        return _MAKERS[tag](*build(value[tag], network))
    if CODE in value:
        if network is None:
            raise InputError(
                f"This model was fitted with your own network, {value[CODE]}, and a model file "
                "holds no code. Pass that function: nlpca.load(path, network=make)."
            )
        return network
    if "by_name" in value:
        return {key: build(item, network) for key, item in value["by_name"].items()}
    options = {name: build(item, network) for name, item in value["options"].items()}
    return class_named(value["class"])(**options)
