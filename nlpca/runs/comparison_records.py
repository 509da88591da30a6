"""The records that the compare command's paths stand for, and the models that they belong to."""

import glob
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from nlpca.errors import InputError
from nlpca.grids.axes import interpreted
from nlpca.reading.choices import pick_variable
from nlpca.reading.formats import find_files, open_whole
from nlpca.runs.comparison_config import RECORD_OPTIONS
from nlpca.validation.comparison import MOST_RECORDS, require_few

# Its `name`, `model` and `path`, and the options of `open_field` that are its own.
Record = dict[str, Any]


class _Run(NamedTuple):
    """CMIP's global attributes that say which run a file is of. Each is "" if it is absent."""

    source_id: str = ""
    variant_label: str = ""
    experiment_id: str = ""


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
    found: dict[str, tuple[Record, _Run]] = {}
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


def _runs(matches: list[Record], options: dict[str, Any]) -> Iterator[tuple[Record, _Run]]:
    """One entry's runs. A folder may hold several, and several of a glob's files may be one."""
    groups: dict[tuple[Any, ...], list[tuple[Path, Record, _Run]]] = defaultdict(list)
    for record in matches:
        path = Path(record["path"])
        try:
            files = list(map(Path, find_files(path)))
        except InputError:
            files = [path]
        for file in files:
            run = _declared(file, options["variable"])
            if file != path:  # a folder may continue a historical run with a scenario
                key: tuple[Any, ...] = (path, run.source_id, run.variant_label)
            else:
                key = run if run.source_id and run.variant_label else (path,)
            groups[key].append((file, record, run))
    n_groups = Counter(key[0] for key in groups)
    for key, group in groups.items():
        files, (_, record, run) = [file for file, _, _ in group], group[0]
        if not options["duplicates"] and _start_together(files, options["variable"]):
            folder = record.get("folder") or Path(record["path"]).name
            for file in files:
                yield record | {"path": str(file), "folder": folder, "member": file.stem}, run
        elif isinstance(key[0], Path) and n_groups[key[0]] == 1:
            yield record, run
        else:
            paths = str(files[0]) if len(files) == 1 else list(map(str, files))
            yield record | {"path": paths, "member": run.variant_label}, run


def _declared(file: Path, variable: str | None) -> _Run:
    try:
        with open_whole(file, variable) as dataset:
            return _Run(*(str(dataset.attrs.get(name, "")) for name in _Run._fields))
    except InputError:  # its own row will give the cause
        return _Run()


def _start_together(files: list[Path], variable: str | None) -> bool:
    """Whether the files are members, which hold one variable from one date on, and not parts."""

    def start(file: Path) -> tuple[Any, str]:
        with open_whole(file, variable) as dataset:
            field = interpreted(pick_variable(dataset, variable, file.name), dataset)
            return field.name, str(field["time"].values.min())[:10]

    try:
        first = start(files[0]) if len(files) > 1 else None
        return first is not None and all(start(file) == first for file in files[1:])
    except (ValueError, KeyError):  # its own row will give the cause
        return False


def _named(found: list[tuple[Record, _Run]]) -> list[Record]:
    """Names and models: the user's, or else the declared ones, the folders' or the files'."""
    experiments = Counter(
        source for source, _ in {(x.source_id, x.experiment_id) for _, x in found}
    )
    file_names = _file_names([record["path"] for record, _ in found])
    records = []
    for (record, run), file_name in zip(found, file_names, strict=True):
        period = record.get("time")
        period = " to ".join(map(str, period)) if isinstance(period, list) else ""
        experiment = run.experiment_id if experiments[run.source_id] > 1 else ""
        member = record.get("member", "")
        if record.get("name"):
            model, name = str(record["name"]), _words(record["name"], member)
        elif run.source_id:
            model = _words(run.source_id, experiment, period)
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
