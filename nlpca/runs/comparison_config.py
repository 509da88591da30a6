"""The compare command's options."""

from dataclasses import dataclass
from typing import Any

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
