"""Which of a field's coordinates are its time, member, lead, latitude and longitude."""

from collections.abc import Hashable

import numpy as np
import xarray as xr
from cf_xarray.criteria import coordinate_criteria

from nlpca.errors import InputError
from nlpca.times.calendar import is_dates, unit_of
from nlpca.times.leads import LEAD_UNITS

# Lower-case names or CF standard names by which each axis is known, the surest first.
_NAMES = {
    "lat": "lat latitude nav_lat lats xlat latcell",
    "lon": "lon longitude nav_lon lons xlong long loncell",
    "lead": "lead forecast_period lead_time leadtime step forecastmonth leadtime_month fcmonth l",
    "member": "member realization realisation number member_id ensemble ensemble_member ens m",
    "time": "time forecast_reference_time init_time init start_time valid_time t s date",
}
_RANKS = {axis: {n: i for i, n in enumerate(names.split())} for axis, names in _NAMES.items()}
_CF_MARKS = {
    axis: {key: set(map(str.lower, values)) for key, values in coordinate_criteria[name].items()}
    for axis, name in (("lat", "latitude"), ("lon", "longitude"))
}
# These names alone prove nothing: tables and spherical harmonics use them for other axes.
_VAGUE_NAMES = ("l", "step", "m", "number")
_PLANE_COORDINATES = ("grid_l", "projection_")  # the standard names of rotated and projected axes


def with_standard_names(field: xr.DataArray, *, from_file: bool) -> xr.DataArray:
    """The field with those of time, member, lead, lat and lon that it has, under these names."""
    for axis in _NAMES:
        if (name := _find(field, axis, from_file)) is not None and name != axis:
            field = _renamed(field, name, axis)
    return field


def names_axis(name: Hashable, variable: xr.Variable | None, axis: str) -> bool:
    """Whether a variable's name or attributes mark it as `axis`."""
    return _rank(name, variable, axis) is not None


def numeric_variables(dataset: xr.Dataset) -> list[Hashable]:
    """The variables that are arrays of numbers, and not the bounds of a coordinate."""
    bounds = {values.attrs.get("bounds") for values in dataset.variables.values()}
    return [
        name
        for name, values in dataset.data_vars.variables.items()
        if values.ndim
        and values.dtype.kind in "fiu"
        and name not in bounds
        and not str(name).lower().endswith(("_bnds", "_bounds", "_bnd"))
    ]


def own_coordinates(variable: xr.DataArray | xr.Variable) -> list[str]:
    """The names in a variable's CF `coordinates` attribute."""
    return str(variable.encoding.get("coordinates") or "").split()


def _rank(name: Hashable, variable: xr.Variable | None, axis: str) -> int | None:
    """How surely a variable is `axis`: its best place in `_NAMES`, or None if nothing marks it."""
    attrs = {} if variable is None else variable.attrs
    if _is_on_a_plane(attrs):
        return None
    marks, ranks = _CF_MARKS.get(axis, {}), _RANKS[axis]
    clues = [str(name).lower(), str(attrs.get("standard_name")).lower()]
    found = [ranks[clue] for clue in clues if clue in ranks]
    if any(str(attrs[key]).lower() in marks[key] for key in marks.keys() & attrs.keys()):
        found.append(1)
    return min(found, default=None)


def _is_on_a_plane(attrs: dict) -> bool:
    return str(attrs.get("standard_name")).startswith(_PLANE_COORDINATES)


def _find(field: xr.DataArray, axis: str, from_file: bool) -> Hashable | None:
    """The field's own name for one of the standard axes, or None if it has no such axis."""
    coords = field.coords.variables
    if axis == "time":
        return _find_time(field, from_file)
    if axis in coords or (axis in field.dims and axis not in _CF_MARKS):
        return axis
    if axis in _CF_MARKS:
        return _find_position(field, axis)
    scalars = [name for name, coord in coords.items() if axis == "lead" and not coord.ndim]
    names = [
        name
        for name in (*field.dims, *scalars)
        if name not in _NAMES
        and not (name in coords and is_dates(coords[name]))
        and (str(name).lower() not in _VAGUE_NAMES or _is_declared(field, name, axis, from_file))
    ]
    return next(iter(_surest(field, names, axis)), None)


def _surest(field: xr.DataArray, names: list[Hashable], axis: str) -> list[Hashable]:
    """Those of the coordinates that have the best `_rank` for `axis`."""
    coords = field.coords.variables
    ranks = {n: rank for n in names if (rank := _rank(n, coords.get(n), axis)) is not None}
    return [name for name, rank in ranks.items() if rank == min(ranks.values())]


def _is_declared(field: xr.DataArray, name: Hashable, axis: str, from_file: bool) -> bool:
    """Whether more than its vague name says that an axis is the lead or the member."""
    coord, has_map = field[name], "lat" in field.coords and "lon" in field.coords
    described = f"{coord.attrs.get('standard_name')} {coord.attrs.get('long_name')}".lower()
    if axis == "lead":
        timed = coord.dtype.kind == "m" or unit_of(coord) in LEAD_UNITS
        return has_map or timed or "forecast" in described
    # ECMWF's files and forecasts call their members `number`, and the IRI's `M`.
    by_convention = "lead" in field.dims or (has_map and from_file)
    return by_convention or any(word in described for word in ("realization", "ensemble", "member"))


def _find_position(field: xr.DataArray, axis: str) -> Hashable | None:
    coords = field.coords.variables
    names = [n for n, c in coords.items() if n not in _NAMES and names_axis(n, c, axis)]
    # A staggered grid has a set of positions for each kind of variable.
    own = [name for name in names if name in own_coordinates(field)]
    if not (found := _surest(field, own or names, axis)):
        return _x_or_y(field, axis)
    first = coords[found[0]]
    if others := [n for n in found[1:] if first.ndim == 2 and not coords[n].equals(first)]:
        raise InputError(
            f"Both '{found[0]}' and '{others[0]}' could be the data's {axis}. Drop the positions "
            "of the other grid with drop_vars, or name the right ones, as in "
            "field.encoding['coordinates'] = 'TLONG TLAT'."
        )
    return found[0]


def _x_or_y(field: xr.DataArray, axis: str) -> Hashable | None:
    """Axes named X and Y stand for longitude and latitude, unless they cannot be degrees."""
    coords = field.coords.variables
    found = {str(dim).lower(): dim for dim in field.dims if dim in coords}
    names = found.get("x", found.get("lon")), found.get("y", found.get("lat"))
    if None in names:
        return None
    x, y = (coords[name] for name in names)
    for coord, limit in ((x, 720), (y, 90)):
        degrees = str(coord.attrs.get("units", "deg")).lower().startswith("deg")
        if _is_on_a_plane(coord.attrs) or not degrees or coord.dtype.kind not in "iuf":
            return None
        if np.abs(coord.values).max() > limit:
            return None
    counted = all(c.values[0] in (0, 1) and (np.diff(c.values) == 1).all() for c in (x, y))
    return None if counted else names[axis == "lat"]


def _find_time(field: xr.DataArray, from_file: bool) -> Hashable | None:
    coords = field.coords.variables
    in_place = "time" in coords and ("time" in field.dims or "lead" in field.dims)
    if in_place and (not from_file or is_dates(coords["time"])):
        return "time"
    dated = [name for name, coord in coords.items() if is_dates(coord)]
    # An axis of dates comes first, then dates that label an axis without being its index.
    if axes := [name for name in dated if name in field.dims and name not in _NAMES]:
        return (_surest(field, axes, "time") or axes)[0]
    others = _NAMES.keys() - {"time"}
    labels = [n for n in dated if coords[n].ndim == 1 and coords[n].dims[0] not in others]
    if undated := [dim for dim in field.dims if str(dim).lower() == "time"]:
        labels = [name for name in labels if coords[name].dims[0] == undated[0]]
        return (_surest(field, labels, "time") or labels or undated)[0]
    single = [name for name in dated if not coords[name].ndim and name != "valid_time"]
    single = [] if "time" in coords else _surest(field, single, "time")
    return next(iter(single or labels), None)


def _renamed(field: xr.DataArray, name: Hashable, axis: str) -> xr.DataArray:
    if name == "valid_time":
        field = field.assign_coords({name: field[name].assign_attrs(standard_name="time")})
    if axis == "time" and axis in field.coords:
        field = field.drop_vars(axis)
    if name in field.dims:
        return field.rename({name: axis})
    coord = field[name].variable
    field = field.drop_vars([name])
    if axis == "time" and coord.ndim == 1:
        field = field.drop_vars(coord.dims, errors="ignore").swap_dims({coord.dims[0]: axis})
        coord = xr.Variable(axis, coord.data, coord.attrs)
    return field.assign_coords({axis: coord})
