"""What a field measures, by its own account, and conversions between the usual units."""

import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import xarray as xr

from nlpca.errors import InputError

Attrs = Mapping[Any, Any]
Quantity = Literal["temperature", "pressure"]

# CF's standard names, then the variable names of CMIP, ERA5, NOAA and the Met Office.
_QUANTITY_NAMES: dict[Quantity, str] = {
    "temperature": r"\w*temperature(_anomaly)?|(analysed_)?sst(a|_?anom\w*)?|tos|ts|skt|tas|t2m",
    "pressure": r"\w*air_pressure\w*|(m?slp|psl|msl)(a|_?anom\w*)?|prmsl|ps|sp|pres",
}


class Unit(NamedTuple):
    """A value v in this unit is `scale * v + offset` in degC, hPa, m, m/s or mm/s."""

    quantity: str
    scale: float = 1.0
    offset: float = 0.0


_SPELLINGS = {
    Unit("temperature"): "c celsius centigrade celsiusscale ℃",
    Unit("temperature", 1.0, -273.15): "k kelvin kelvins kelvinscale",
    Unit("temperature", 5 / 9, -160 / 9): "f fahrenheit",
    Unit("pressure"): "hpa mb mbar millibar millibars hectopascal hectopascals",
    Unit("pressure", 0.01): "pa pascal pascals nm-2",
    Unit("pressure", 10.0): "kpa",
    Unit("length"): "m meter meters metre metres gpm",
    Unit("length", 0.01): "cm centimeter centimeters",
    Unit("length", 0.001): "mm",
    Unit("speed"): "ms-1",
    Unit("speed", 0.01): "cms-1",
    Unit("rainfall"): "kgm-2s-1 mms-1",
    Unit("rainfall", 1 / 86400): "mmday-1 mmd-1",
}
_UNITS = {name: unit for unit, names in _SPELLINGS.items() for name in names.split()}


def parse_unit(text: object) -> Unit:
    """The unit that a `units` attribute names; an unknown one is a quantity of its own."""
    name = re.sub(r"^(degrees?|deg\.?|°)|[\s_*^.]", "", str(text or "").strip().lower())
    name = re.sub(r"/([a-z]+)(\d?)", lambda per: f"{per[1]}-{per[2] or 1}", name)
    return _UNITS.get(name, Unit(name))


def quantity_of(field: xr.DataArray) -> Quantity | None:
    """Whether a field is a temperature or a pressure; None for anything else, or if it is silent.

    The `units` attribute decides. Without it the `standard_name` does, and without that a
    conventional variable name such as sst, tos, slp, psl or msl. The values are never looked at.
    """
    if units := field.attrs.get("units"):
        return next((name for name in _QUANTITY_NAMES if name == parse_unit(units).quantity), None)
    label = str(field.attrs.get("standard_name") or field.name).lower()
    return next(
        (name for name, spelled in _QUANTITY_NAMES.items() if re.fullmatch(spelled, label)), None
    )


def declares_anomaly(attrs: Attrs) -> bool:
    """Whether the attributes say that the values are departures from something.

    CF says so with `units_metadata` or the standard name, and `nlpca.anomalies` with the long name.
    """
    if "temperature: on_scale" in (metadata := str(attrs.get("units_metadata", ""))):
        return False
    names = f"{attrs.get('standard_name', '')} {attrs.get('long_name', '')}".lower()
    return "temperature: difference" in metadata or "anomal" in names


def conversion(source: Attrs, target: Attrs) -> tuple[float, float]:
    """The scale and offset that take data with the attributes `source` to the units of `target`.

    A temperature anomaly takes no offset, so there is none if either side declares anomalies.
    Data that does not name its units is left as it is.
    """
    units, target_units = source.get("units"), target.get("units")
    if not units or not target_units:
        return 1.0, 0.0
    have, want = parse_unit(units), parse_unit(target_units)
    if have.quantity != want.quantity:
        raise InputError(
            f"The data is in '{units}', which cannot be converted to '{target_units}'. Check the "
            f"variable, or convert it and set attrs['units'] = '{target_units}'."
        )
    scale, offset = have.scale / want.scale, (have.offset - want.offset) / want.scale
    return scale, 0.0 if declares_anomaly(source) or declares_anomaly(target) else offset
