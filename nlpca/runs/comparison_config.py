"""The compare command's options, and the records that they name."""

import glob
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nlpca.errors import InputError

Record = dict[str, Any]  # its `name`, its `path`, and the options of `open_field` that are its own

# What a record may set for itself. The region and the preparation are the same for all.
RECORD_OPTIONS = (
    "variable",
    "time",
    "level",
    "resample",
    "duplicates",
    "stamps",
    "period",
    "valid_range",
)


@dataclass
class CompareConfig:
    records: Any
    data: dict[str, Any]  # checked by `open_field` and `Preparation`
    model: dict[str, Any]
    n_exchanges: int
    level: float
    seed: int
    title: str | None
    format: str
    overwrite: bool


def listed_records(entries: Any) -> list[Record]:
    """The records, the reference first, each with an absolute path and a name of its own.

    A text is a path, or a glob of which each match is a record. A mapping is one record.
    """
    records: list[Record] = []
    for entry in entries if isinstance(entries, list) else [entries] * bool(entries):
        given = [entry] if isinstance(entry, dict) else [{"path": x} for x in _matches(str(entry))]
        for record in map(_checked, given):
            if record not in records:  # a glob may match the reference again
                records.append(record)
    if not records:
        raise InputError(
            "Name the records, the reference first, as in 'records=[obs.nc,models/*.nc]'."
        )
    return [record | {"name": name} for record, name in zip(records, _names(records), strict=True)]


def _matches(pattern: str) -> list[str]:
    """A pattern that matches nothing stays, to be reported in its own row."""
    path = Path(pattern).expanduser()
    return [pattern] if path.exists() else sorted(glob.glob(str(path))) or [pattern]  # noqa: PTH207


def _checked(record: Record) -> Record:
    allowed = ["path", "name", *RECORD_OPTIONS]
    if not record.get("path") or set(record) - set(allowed):
        raise InputError(f"A record needs a path, and takes only {allowed}, but one is {record}.")
    return record | {"path": str(Path(str(record["path"])).expanduser().absolute())}


def _names(records: list[Record]) -> list[str]:
    """The user's names, or else the files', with their period or folders where they would clash."""
    root = os.path.commonpath([Path(record["path"]).parent for record in records])
    stems = [Path(record["path"]).stem for record in records]
    paths = Counter(Path(path).stem for path in {record["path"] for record in records})
    names = []
    for record, stem in zip(records, stems, strict=True):
        name = stem if paths[stem] == 1 else str(Path(record["path"]).relative_to(root))
        if isinstance(period := record.get("time"), list):
            name += " " + " to ".join(map(str, period))
        names.append(str(record.get("name") or name))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"Two records are named {repeated[0]!r}. Name each, as in {{path:a.nc,name:early}}."
        )
    return names
