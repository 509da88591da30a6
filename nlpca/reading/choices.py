"""What a file leaves to the user: which variable, which level and which cell areas."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from nlpca.conventions.names import names_axis, numeric_variables, own_coordinates
from nlpca.errors import InputError
from nlpca.grids.axes import SAMPLE_DIMS, map_dims

_AREA_NAMES = ("cell_area", "areacello", "areacella", "tarea", "uarea", "areacell", "area")
_LEVEL_NAMES = ("lev", "depth", "height", "altitude", "pressure", "isobaric")
_WRF_TIMES = ("Times", "XTIME")
_MOST_LISTED = 6


def listed(values: Iterable[Any]) -> str:
    """The values for a message: all of a few, or else the first ones, the last and the count."""
    texts = [
        f"'{v}'" if isinstance(v, str) else f"{v:g}" if isinstance(v, np.floating) else str(v)
        for v in values
    ]
    if len(texts) <= _MOST_LISTED:
        return ", ".join(texts)
    return f"{', '.join(texts[: _MOST_LISTED - 1])}, ..., {texts[-1]} ({len(texts)} in all)"


def pick_variable(dataset: xr.Dataset, variable: str | None, source: str) -> xr.DataArray:
    """The variable named, or the only one that is a field."""
    places = [
        name
        for name, values in dataset.data_vars.variables.items()
        if name != variable
        and (name in _WRF_TIMES or any(names_axis(name, values, axis) for axis in ("lat", "lon")))
    ]
    dataset = dataset.set_coords(places) if places else dataset
    fields = numeric_variables(dataset)
    if variable is not None:
        if variable not in dataset.data_vars:
            raise InputError(f"{source} has no variable '{variable}'. It has [{listed(fields)}].")
        return dataset[variable]
    # Masks and other fixed maps have fewer axes than the fields that they go with.
    most = max((dataset.variables[name].ndim for name in fields), default=0)
    choices = [name for name in fields if dataset.variables[name].ndim >= min(most, 3)]
    if not choices:
        raise InputError(f"{source} holds no field, only [{listed(dataset.variables)}].")
    if len(choices) > 1:
        raise InputError(
            f"{source} holds several fields: [{listed(choices)}]. "
            f"Choose one, as in variable='{choices[0]}'."
        )
    return dataset[choices[0]]


def pick_level(field: xr.DataArray, level: Any) -> tuple[xr.DataArray, dict[str, float]]:
    """One level of each axis that is neither the map's nor a sample's, and those levels."""
    coords = field.coords.variables
    known = (*SAMPLE_DIMS, *map_dims(field), "month", "dayofyear", "year", "expver")
    extra = [dim for dim in field.dims if dim not in known]
    single = [name for name, coord in coords.items() if _is_single_level(name, coord)]
    wanted = dict(level) if isinstance(level, Mapping) else {}
    if level is not None and not isinstance(level, Mapping):
        several = [dim for dim in extra if field.sizes[dim] > 1]
        if not (axes := [*several, *extra, *single, *({"expver"} & set(field.dims))]):
            raise InputError(f"level={level!r} was given, but '{field.name}' has no levels.")
        wanted[axes[0]] = level
    if unknown := [dim for dim in wanted if dim not in (*field.dims, *single)]:
        raise InputError(f"level names {unknown}, but the axes are {list(field.dims)}.")
    levels = {}
    # Without a map, levels are the features.
    for dim in dict.fromkeys([*(extra if map_dims(field) else []), *single, *wanted]):
        values = field[dim].values.ravel()
        position = _position(values, wanted.get(dim))
        if position is None:
            example = listed(values[:1])
            example = example if len(extra) < 2 else f"{{'{dim}': {example}, ...}}"
            problem = f"has no level {wanted[dim]!r}" if dim in wanted else "has several levels"
            raise InputError(
                f"'{field.name}' {problem} along '{dim}': {listed(values)}. "
                f"Choose one, as in level={example}."
            )
        if dim in coords and values.dtype.kind in "fiu":
            levels[str(dim)] = float(values[position])
        field = field.isel({dim: position}, drop=True, missing_dims="ignore")
    return field, levels


def area_variable(dataset: xr.Dataset, field: xr.DataArray) -> str | None:
    """The name of the cell areas that the file holds for this field, if any."""
    declared = str(field.attrs.get("cell_measures", "")).partition("area:")[2].split()[:1]
    present = {str(name).lower(): str(name) for name in dataset.variables if name != field.name}
    positions = [
        coord
        for name, coord in field.coords.variables.items()
        if names_axis(name, coord, "lat") or names_axis(name, coord, "lon")
    ]
    spanned = {dim for coord in positions for dim in coord.dims}
    own = set(own_coordinates(field))
    for name in filter(None, (present.get(name.lower()) for name in (*declared, *_AREA_NAMES))):
        area = dataset.variables[name]
        # A staggered grid has areas for each set of positions.
        theirs = set(own_coordinates(area))
        same_cells = name in declared or not own or not theirs or own & theirs
        if area.ndim and same_cells and set(area.dims) in (spanned, set(field.dims[-2:])):
            return name
    return None


def _is_single_level(name: Hashable, coord: xr.Variable) -> bool:
    if coord.ndim or coord.dtype.kind not in "fiu":
        return False
    vertical = coord.attrs.get("axis") == "Z" or "positive" in coord.attrs
    return vertical or any(part in str(name).lower() for part in _LEVEL_NAMES)


def _position(values: np.ndarray, wanted: Any) -> int | None:
    if wanted is None:
        return 0 if len(values) == 1 else None
    if values.dtype.kind in "fiu" and isinstance(wanted, int | float | np.number):
        matches = np.isclose(values, wanted, rtol=1e-4)
    else:
        matches = values.astype(str) == str(wanted)
    return int(matches.argmax()) if matches.any() else None
