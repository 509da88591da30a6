"""The attributes that results inherit from their data."""

import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple, Self

import xarray as xr

from nlpca.times.axis import LOOK_AHEAD, look_ahead
from nlpca.times.periods import PERIOD

SIGNED_PHASES = {"phases": "positive and negative"}
"""The attribute of an index other than ENSO's, and of all that is derived from its phases."""

SPREAD = "standard_deviation"
"""A climatology's attribute for the standard deviation of the raw values about their time mean."""

_ENSO_NAME = re.compile(r"(?<![a-z])(r?oni(?![a-z])|ni[nñ]o[\W_]?[1-4]|oceanic.ni[nñ]o)", re.I)
_DESCRIPTION = ("units", "units_metadata", "long_name", "standard_name", "source", "base")


class ModelRun(NamedTuple):
    """CMIP's attributes that say which run a file or a field is of. Each is "" if it is absent."""

    source_id: str = ""
    variant_label: str = ""
    experiment_id: str = ""

    @classmethod
    def of(cls, data: object) -> Self:
        return cls(*(str(getattr(data, "attrs", {}).get(name, "")) for name in cls._fields))

    def model_among(self, runs: Iterable[Self]) -> str:
        """The model's name, with the experiment if some of its `runs` are of another."""
        experiments = {run.experiment_id for run in runs if run.source_id == self.source_id}
        return (
            f"{self.source_id} {self.experiment_id}".strip()
            if len(experiments) > 1
            else self.source_id
        )


def attrs_of(data: Any, *names: str) -> dict[Any, Any]:
    """Those of the named attributes that `data` has."""
    return {name: data.attrs[name] for name in names if name in data.attrs}


def phases_of(data: object) -> dict[str, str]:
    """The attribute to pass on if the phases of `data` are not El Niño and La Niña."""
    is_signed = getattr(data, "attrs", {}).get("phases") == SIGNED_PHASES["phases"]
    return dict(SIGNED_PHASES) if is_signed else {}


def names_enso(*names: object) -> bool:
    """Whether one of an index's names holds ONI, RONI or a Niño box."""
    return any(_ENSO_NAME.search(str(name)) for name in names)


def source_of(data: xr.DataArray) -> dict[str, str]:
    """The attribute that marks all that is derived from simulated data."""
    return attrs_of(data, "source")


def as_index(
    values: xr.DataArray, name: str, field: xr.DataArray, *, ahead: int = 0, **attrs: str
) -> xr.DataArray:
    """`values` as an index of `field` that sees `ahead` time steps further than the field does."""
    inherited = {LOOK_AHEAD: look_ahead(field) + ahead, **source_of(field)}
    return values.rename(name).drop_attrs(deep=False).assign_attrs(attrs | inherited)


def prepared_attrs(
    field: xr.DataArray, known: Mapping[Hashable, Any], *, departures: bool, standardized: bool
) -> dict[Hashable, Any]:
    """The attributes that are true of a prepared field. `known` are the fitted data's."""
    attrs = attrs_of(field, *_DESCRIPTION, "season", LOOK_AHEAD)
    if departures:
        attrs.pop("standard_name", None)
        attrs.pop("units_metadata", None)
        name = str(field.attrs.get("long_name", field.name or ""))
        attrs["long_name"] = name if "anomal" in name.lower() else f"{name} anomaly".strip()
    attrs |= {key: known[key] for key in ("units", "base") if key in known}
    if known.get("source") == "simulated":
        attrs["source"] = "simulated"
    return attrs | ({"units": "1"} if standardized else {})


def described(array: xr.DataArray) -> xr.DataArray:
    """The array with only the attributes that say what it is, which NetCDF can hold."""
    kinds = dict.fromkeys((*_DESCRIPTION, PERIOD), str) | {SPREAD: float}
    kept = array.copy(deep=False)
    kept.attrs = {key: kinds[key](value) for key, value in array.attrs.items() if key in kinds}
    return kept
