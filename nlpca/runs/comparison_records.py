"""The records that the compare command's paths stand for, and the models that they belong to."""

import glob
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from nlpca.conventions.provenance import ModelRun
from nlpca.errors import InputError
from nlpca.grids.axes import interpreted
from nlpca.reading.choices import pick_variable
from nlpca.reading.formats import find_files, open_whole
from nlpca.runs.comparison_config import RECORD_OPTIONS
from nlpca.times.axis import LEAST_YEARS
from nlpca.validation.comparison import MOST_RECORDS, require_few

# Its `name`, `model` and `path`, and the options of `open_field` that are its own.
Record = dict[str, Any]


def listed_records(entries: Any, data: dict[str, Any]) -> list[Record]:
    """The records, the reference first, with absolute paths, names of their own, and models.

    An entry is a path, a glob or a mapping. `data` holds the options that all records share.
    """
    if not entries:
        raise InputError(
            "Name the records, the reference first, as in 'records=[obs.nc,models/*.nc]'."
        )
    given, n_paths = [], 0
    for entry in entries if isinstance(entries, list) else [entries]:
        given.append([_checked(entry)] if isinstance(entry, dict) else _matches(str(entry)))
        require_few(n_paths := n_paths + len(given[-1]))
    found: dict[str, tuple[Record, ModelRun]] = {}
    for matches in given:
        for record, run in _runs(matches, data | matches[0]):
            # A glob may match the reference again.
            options = {key: record.get(key) for key in ("path", "name", *RECORD_OPTIONS)}
            found.setdefault(repr(options), (record, run))
    require_few(len(found))
    return _named(list(found.values()))


def _matches(pattern: str) -> list[Record]:
    """A pattern that matches nothing stays, to be reported in its own row.

    Matches that are spread over several folders get the folders' names as their models.
    """
    path = Path(pattern).expanduser().absolute()
    found = [] if path.exists() else islice(glob.iglob(str(path)), MOST_RECORDS + 1)  # noqa: PTH207
    paths = sorted(map(Path, found)) or [path]
    root = Path(os.path.commonpath([each.parent for each in paths]))
    return [
        {
            "path": str(each),
            "folder": each.relative_to(root).parts[0] if each.parent != root else "",
        }
        for each in paths
    ]


def _checked(record: Record) -> Record:
    allowed = ["path", "name", "model", *RECORD_OPTIONS]
    if not record.get("path") or set(record) - set(allowed):
        raise InputError(f"A record needs a path, and takes only {allowed}, but one is {record}.")
    return record | {"path": str(Path(str(record["path"])).expanduser().absolute())}


def _runs(matches: list[Record], options: dict[str, Any]) -> Iterator[tuple[Record, ModelRun]]:
    """One entry's runs. A folder may hold several, and several of a glob's files may be one."""
    groups: dict[tuple[ModelRun, str], dict[str, Record]] = defaultdict(dict)
    for record in matches:
        for file, run in _declared(record["path"], options["variable"]).items():
            is_known = run.source_id and run.variant_label
            groups[run, "" if is_known else record["path"]][file] = record
    for (run, _), group in groups.items():
        files, record = list(group), next(iter(group.values()))
        if not options["duplicates"] and _are_members(files, options["variable"]):
            folder = record.get("folder") or Path(record["path"]).name
            for file in files:
                yield record | {"path": file, "folder": folder, "member": Path(file).stem}, run
        elif files == _files(record["path"]):
            yield record, run
        else:
            path = files[0] if len(files) == 1 else files
            yield record | {"path": path, "member": run.variant_label}, run


def _files(path: str) -> list[str]:
    try:
        return list(map(str, find_files(path)))
    except InputError:  # its own row will give the cause, as for any fault below
        return [path]


def _declared(path: str, variable: str | None) -> dict[str, ModelRun]:
    """Which run each file is of. In a folder, one scenario may continue the historical runs."""
    runs = dict.fromkeys(_files(path), ModelRun())
    for file in runs:
        with suppress(InputError), open_whole(Path(file), variable) as dataset:
            runs[file] = ModelRun.of(dataset)
    experiments = " ".join(sorted({run.experiment_id for run in runs.values()}))
    if re.fullmatch(r"historical (ssp|rcp)\S+", experiments):
        return {file: run._replace(experiment_id=experiments) for file, run in runs.items()}
    return runs


def _are_members(files: list[str], variable: str | None) -> bool:
    """Whether the files share ten years of one variable, which the parts of a record do not."""

    def contents(file: str) -> set[tuple[Any, int]]:
        with open_whole(Path(file), variable) as dataset:
            field = interpreted(pick_variable(dataset, variable, Path(file).name), dataset)
            return {(field.name, year) for year in np.unique(field["time"].dt.year)}

    with suppress(ValueError, KeyError, AttributeError):
        if len(files) > 1:
            first = contents(files[0])
            return all(len(first & contents(file)) >= LEAST_YEARS for file in files[1:])
    return False


def _named(found: list[tuple[Record, ModelRun]]) -> list[Record]:
    """Names and models: the user's, or else the declared ones, the folders' or the files'."""
    file_names = _file_names([record["path"] for record, _ in found])
    records, runs = [], {run for _, run in found}
    for (record, run), file_name in zip(found, file_names, strict=True):
        period = record.get("time")
        period = " to ".join(map(str, period)) if isinstance(period, list) else ""
        member = record.get("member", "")
        if record.get("name"):
            model, name = str(record["name"]), _words(record["name"], member)
        elif run.source_id:
            model = _words(run.model_among(runs), period)
            name = _words(model, member or run.variant_label)
        else:
            model = _words(record.get("folder") or file_name, period)
            name = _words(model, member) if member else _words(file_name, period)
        options = {key: record[key] for key in ("path", *RECORD_OPTIONS) if key in record}
        records.append(options | {"name": name, "model": str(record.get("model") or model)})
    counts = Counter(record["name"] for record in records)
    for record, (given, run), file_name in zip(records, found, file_names, strict=True):
        if counts[record["name"]] > 1 and run.source_id and not given.get("name"):
            record["name"] = file_name  # as for two versions of one run
    if repeated := [name for name, n in Counter(x["name"] for x in records).items() if n > 1]:
        raise InputError(
            f"Two records are named {repeated[0]!r}. Name each, as in {{path:a.nc,name:early}}."
        )
    return records


def _file_names(paths: list[str | list[str]]) -> list[str]:
    """The files' own names, with their folders where they would clash."""
    files = [Path(path if isinstance(path, str) else path[0]) for path in paths]
    root = os.path.commonpath([file.parent for file in files])
    counts = Counter(file.stem for file in set(files))
    return [file.stem if counts[file.stem] == 1 else str(file.relative_to(root)) for file in files]


def _words(*parts: object) -> str:
    return " ".join(str(part) for part in parts if part)
