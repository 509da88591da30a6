"""The mean anomaly of a box, or the difference of two, as an index."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import SIGNED_PHASES, as_index, attrs_of
from nlpca.conventions.units import declares_anomaly, parse_unit
from nlpca.enso.coverage import IndexUnavailableError, covered_box, dated_map
from nlpca.errors import InputError
from nlpca.grids.axes import map_dims
from nlpca.grids.regions import area_mean
from nlpca.options import check_flag
from nlpca.preprocess.anomalies import anomalies

Edges = tuple[tuple[float, float], tuple[float, float]]  # (south, north), (west, east)
Box = str | Sequence[float]

NINO_BOXES: dict[str, Edges] = {
    "1+2": ((-10, 0), (270, 280)),
    "3": ((-5, 5), (210, 270)),
    "3.4": ((-5, 5), (190, 240)),
    "4": ((-5, 5), (160, 210)),
    "monahan": ((-7, 7), (189, 241)),
}
_NAMED_AS_ANOMALY = re.compile(r"anom|^(sst|m?slp|ssh)a$", re.IGNORECASE)


@dataclass(frozen=True)
class BoxIndex:
    """The definition of an index: its first box, less its second if it has one."""

    name: str
    title: str
    boxes: tuple[Edges, ...]
    is_sst: bool = True
    is_enso: bool = False


_NAMED = {
    **{
        key: BoxIndex("nino" + re.sub(r"\D", "", key), f"Niño-{key}", (edges,), is_enso=True)
        for key, edges in NINO_BOXES.items()
    },
    "monahan": BoxIndex(
        "nino34", "Niño-3.4 (Monahan's box)", (NINO_BOXES["monahan"],), is_enso=True
    ),
    "dmi": BoxIndex("dmi", "Dipole Mode Index", (((-10, 10), (50, 70)), ((-10, 0), (90, 110)))),
    "atl3": BoxIndex("atl3", "ATL3", (((-3, 3), (-20, 0)),)),
}


def box_index(
    field: xr.DataArray,
    box: Box,
    *,
    minus: Box | None = None,
    base: tuple | None = None,
    is_anomaly: bool | None = None,
) -> xr.DataArray:
    """The area-weighted mean anomaly of any box, or the difference between two boxes.

    Parameters
    ----------
    field : xarray.DataArray
        Raw values or anomalies, (time, lat, lon), with or without ensemble members, of which each
        loses its own annual cycle. An index that is given by name needs a temperature.
    box : str or (south, north, west, east)
        Degrees, with longitudes going east in either convention. Or a name: "dmi", the Indian
        Ocean's Dipole Mode Index (10S-10N, 50E-70E less 10S-0, 90E-110E); "atl3", the Atlantic
        Niño (3S-3N, 20W-0); or a region of `nino_index`, such as "3.4".
    minus : str or (south, north, west, east), optional
        A second box, whose mean anomaly is subtracted.
    base : (int, int), optional
        The first and last year of the climatology, which is then removed from anomalies too. By
        default the whole record.
    is_anomaly : bool, optional
        True takes the values as they are, and False removes their mean annual cycle. By default
        the cycle is removed unless the field's name, `long_name`, `standard_name` or
        `units_metadata` says that it holds anomalies, as the results of `anomalies` do.

    Returns
    -------
    xarray.DataArray
        The index, (time,), in degC if it is given by name and otherwise in the field's units. It
        is NaN when less than half of a box has data. Unless it is a Niño box, figures and reports
        call its phases "positive" and "negative".

    Examples
    --------
    >>> import nlpca
    >>> sst = nlpca.simulated_pacific(years=10)
    >>> nlpca.box_index(sst, (-5, 5, -150, -90), minus=(-5, 5, 130, 160)).long_name
    '5S-5N, 150W-90W minus 5S-5N, 130E-160E'
    """
    wanted = definition(box, minus)
    field = dated_map(field, wanted.title, "temperature" if wanted.is_sst else None)
    first, *others = (
        box_anomaly(field, wanted.title, edges, base=base, is_anomaly=is_anomaly)
        for edges in wanted.boxes
    )
    index = first - others[0] if others else first
    attrs = {"long_name": wanted.title, **attrs_of(field, "units")}
    if wanted.is_sst:
        index, attrs["units"] = in_celsius(index, field), "degC"
    if not wanted.is_enso:
        attrs |= SIGNED_PHASES
    return as_index(index, wanted.name, field, **attrs)


def definition(box: Box, minus: Box | None = None) -> BoxIndex:
    """What the options `box` and `minus` stand for. Wrong ones are refused."""
    first = _parsed("box", box)
    if minus is None:
        return first
    second = _parsed("minus", minus)
    if len(boxes := first.boxes + second.boxes) > 2:
        raise InputError("'dmi' is a difference of two boxes already, so minus= does not apply.")
    title = f"{first.title} minus {second.title}"
    return BoxIndex("box_difference", title, boxes, first.is_sst or second.is_sst)


def box_anomaly(
    field: xr.DataArray,
    title: str,
    edges: Edges,
    *,
    base: tuple | None = None,
    is_anomaly: bool | None = None,
) -> xr.DataArray:
    """The mean anomaly of a box of a `dated_map`, in the field's units."""
    if is_anomaly is None:
        name = {"long_name": "anomaly"} if _NAMED_AS_ANOMALY.search(str(field.name)) else {}
        is_anomaly = declares_anomaly(field.attrs | name)
    check_flag("is_anomaly", is_anomaly)
    box = covered_box(field, title, *edges)
    present, cells = box.notnull().compute(), map_dims(box)
    counts = present.sum(cells)
    if not (most := int(counts.max())):
        raise IndexUnavailableError(f"The field has no data in the box of {title}.")
    mean = area_mean(box)
    if base is not None or not is_anomaly:
        try:
            # With gaps, a mean of raw values would swing with the cells that happen to report.
            if counts.min() < present.any(counts.dims).sum():
                mean = area_mean(anomalies(box, base=base, by_member=True))
            else:
                mean = anomalies(mean, base=base, by_member=True)
        except InputError as error:
            if base is not None:
                raise
            raise IndexUnavailableError(
                f"{title} needs anomalies. {error} If the field holds anomalies already, say so "
                "with is_anomaly=True or in its long_name."
            ) from error
    return mean.copy(data=np.where(2 * counts.values >= most, mean.values, np.nan))


def in_celsius(anomaly: xr.DataArray, field: xr.DataArray) -> xr.DataArray:
    """An anomaly in the units of the temperature `field`, in degC."""
    return anomaly.copy(data=parse_unit(field.attrs.get("units")).scale * anomaly.values)


def _parsed(option: str, box: Any) -> BoxIndex:
    if (name := str(box).lower()) in _NAMED:
        return _NAMED[name]
    try:
        south, north, west, east = edges = np.array(box, dtype=float).tolist()
        is_box = bool(np.isfinite(edges).all()) and -90 <= south < north <= 90 and west != east
    except (TypeError, ValueError):
        is_box = False
    if not is_box:
        raise InputError(
            f"{option} must be [south, north, west, east] in degrees, or one of "
            f"{', '.join(map(repr, _NAMED))}, not {box!r}."
        )
    lats = "-".join(_degrees(lat, "NS") for lat in (south, north))
    lons = "-".join(_degrees((lon + 180) % 360 - 180, "EW") for lon in (west, east))
    title = lats if east - west >= 360 else f"{lats}, {lons}"
    return BoxIndex("box", title, (((south, north), (west, east)),), is_sst=False)


def _degrees(angle: float, sides: str) -> str:
    return f"{abs(angle):g}{'' if abs(angle) in (0, 180) else sides[angle < 0]}"
