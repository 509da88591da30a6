"""What each verdict of the package claims, and the records on which that is false or true.

To add a verdict, put a module like `spectrum.py` in this folder. `benchmarks.verdicts` finds it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from benchmarks.null_records import Record

Cases = Mapping[str, Callable[[int], Any]]

LEVEL = 0.05
_OTHER_SEEDS = 2**40


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One call of the public API, and the verdicts that it gives.

    Attributes
    ----------
    covers : list of str
        The public functions and methods whose verdicts these are, such as "EOF.spectrum".
    claims : list of str
        Each verdict in a few words, which head its row of the table.
    ask : callable
        Takes a case's data, and says for each claim whether it was made.
    nulls, true : dict
        By name, functions of a seed that give data for which the claims are false, and true.
    n_records : int
        How many seeds each case gets.
    allowed : float
        The share of false claims that the verdict promises not to exceed.
    """

    covers: list[str]
    claims: list[str]
    ask: Callable[[Any], Any]
    nulls: Cases
    true: Cases = field(default_factory=dict)
    n_records: int = 100
    allowed: float = LEVEL


def without(cases: Cases, *names: str) -> dict[str, Callable[[int], Any]]:
    """The cases, less those that are no null for some verdict."""
    return {name: case for name, case in cases.items() if name not in names}


def each_of(cases: Cases, change: Callable[[Any], Any]) -> dict[str, Callable[[int], Any]]:
    """The cases, with their data changed into what a verdict takes."""
    return {name: lambda seed, case=case: change(case(seed)) for name, case in cases.items()}


def unrelated_pairs(records: Mapping[str, Record]) -> dict[str, Callable[[int], Any]]:
    """Two independent records of each kind."""
    return {
        name: lambda seed, record=record: (record(seed), record(seed + _OTHER_SEEDS))
        for name, record in records.items()
    }


def as_sst(record: xr.DataArray) -> xr.DataArray:
    """A small map of the equatorial Pacific, whose true EOFs have the record's series as PCs."""
    lon = np.arange(155.0, 280, 10)
    waves = np.cos(np.pi * np.outer(np.arange(10), np.arange(len(lon)) + 0.5) / len(lon))
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    patterns = xr.DataArray(waves, {"lon": lon}, ("series", "lon")).expand_dims(lat=[-2.0, 2.0])
    field = xr.dot(record, patterns, dim="series").transpose(..., "lat", "lon")
    return field.rename("sst").assign_attrs(units="degC")
