"""The fields that a run fits beside its main one: `fields.NAME.*` in the commands."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

import xarray as xr

from nlpca.errors import InputError
from nlpca.options import check_choice
from nlpca.preprocess.several import Maps
from nlpca.reading.formats import is_url
from nlpca.runs import inputs
from nlpca.runs.config import DataConfig, TrainConfig, literal, typed

_MAIN = "data"
_SOURCE_OPTIONS = ("path", "source", "url", "refresh", "seed")
_OPTIONS = (
    *_SOURCE_OPTIONS,
    "lat",
    "lon",
    "time",
    *inputs.FILE_OPTIONS,
    *inputs.PREPARATION_OPTIONS,
)


def data_configs(config: TrainConfig) -> dict[str, DataConfig]:
    """Each further field's options: its own, and for the rest those of `data`.

    A field from another file does not take over what describes the main one, such as `variable`.
    """
    configs = {}
    for name, own in config.fields.items():
        if name == _MAIN or not re.fullmatch(r"\w+", name):
            raise InputError(f"A field cannot be named {name!r}. Use another word, as in 'ssh'.")
        if unknown := sorted(set(own) - set(_OPTIONS)):
            raise InputError(f"There is no option fields.{name}.{unknown[0]}. Use {_OPTIONS}.")
        options = asdict(config.data)
        if own.keys() & {"path", "source"}:
            of_the_file = {"path", "url", *inputs.FILE_OPTIONS} - {"resample"}
            options |= dict.fromkeys(of_the_file) | {"source": "file"}
        with named_for(name) as group:
            configs[name] = typed(literal(options | own), DataConfig)
            inputs.preparation(configs[name], group)
    return configs


def located(config: TrainConfig) -> TrainConfig:
    """`config` with all its files downloaded and its paths absolute."""
    config, fields = replace(config, data=inputs.located(config.data)), {}
    for name, data in data_configs(config).items():
        with named_for(name):
            found = vars(inputs.located(data))
        moved = {key: found[key] for key in _OPTIONS if found[key] != getattr(data, key)}
        fields[name] = config.fields[name] | moved
    return replace(config, fields=fields)


def relocated(config: TrainConfig, moved: Mapping[str, str | None]) -> TrainConfig:
    """`config` with the new paths in `moved`: of `data`, `cell_area`, or a further field."""
    fields, data = dict(config.fields), config.data
    for name in moved.keys() - {_MAIN, "cell_area"}:
        check_choice("A key of moved", name, [_MAIN, "cell_area", *fields])
        # Having a path would otherwise cost a field the options that it took from the main one.
        before = data_configs(config)[name]
        fields[name] = {key: getattr(before, key) for key in _OPTIONS} | {"path": moved[name]}
    path, areas = moved.get(_MAIN) or data.path, moved.get("cell_area") or data.cell_area
    return replace(config, data=replace(data, path=path, cell_area=areas), fields=fields)


def refuse_stored_urls(config: TrainConfig, typed_in: Collection[Any], cure: str) -> None:
    """A stored config may be a stranger's, so only a URL that the reader typed is contacted."""
    for data in (config.data, *data_configs(config).values()):
        for place in (data.path or data.url, data.cell_area):
            if place not in typed_in and is_url(place):
                raise InputError(
                    f"The run names the URL {place}, and nlpca contacts only those that you type. "
                    f"If you trust it, {cure}."
                )


def open_further(config: TrainConfig) -> dict[str, xr.DataArray]:
    """The further fields, raw, by name."""
    raw = {}
    for name, data in data_configs(config).items():
        with named_for(name) as group:
            raw[name] = inputs.open_fitted(data, group)
    return raw


def beside(main: Any, further: dict[str, Any], name: Any) -> Maps:
    """What a model takes: `main` alone, or all by name. The main field has its variable's name."""
    if not further:
        return main
    usable = re.fullmatch(r"\w+", str(name or "")) and name not in further
    return {name if usable else _MAIN: main, **further}


def prepared(config: TrainConfig, raw: Maps) -> tuple[Maps, Any]:
    """`inputs.prepared` of the one field, or of each."""
    if not isinstance(raw, dict):
        return inputs.prepared(raw, config.data)
    main, fields, fitted = next(iter(raw)), {}, {}
    fields[main], fitted[main] = inputs.prepared(raw[main], config.data)
    for name, data in data_configs(config).items():
        with named_for(name) as group:
            fields[name], fitted[name] = inputs.prepared(raw[name], data, group)
    return fields, fitted if any(fitted.values()) else None


@contextmanager
def named_for(name: str, group: str = "fields") -> Iterator[str]:
    """Name the field in the block's errors. Gives what its options start with."""
    try:
        yield f"+{group}.{name}"
    except InputError as error:
        raise InputError(f"Field '{name}': {error}") from error
