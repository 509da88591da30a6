"""Numbers that stand for "missing", beyond the fill values that xarray masks."""

from functools import reduce
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import xarray as xr

from nlpca.conventions.units import parse_unit
from nlpca.errors import InputError
from nlpca.tiles.chunks import map_tiles

RANGE_ATTRS = ("valid_range", "valid_min", "valid_max")
MASK_ALL = "nlpca_mask_all"  # the encoding that `open_field(valid_range=True)` sets

_MOST_FLAGS = 10  # products mark land, ice, coast and the like with a few codes
# What NetCDF leaves where nothing was written. Its fill for floats is beyond any limit below.
_DEFAULT_FILLS = {"i2": -32767, "u2": 65535, "i4": -2147483647, "u4": 4294967295}
# The arrays that `without_flags` has returned, by id, so that none is searched twice.
_cleared: WeakValueDictionary[int, np.ndarray] = WeakValueDictionary()


def without_flags(field: xr.DataArray) -> xr.DataArray:
    """The field as floats, with NaN for flags.

    A flag is a value outside the file's valid range, NetCDF's default fill, a value beyond 9e29,
    or a temperature of -999 or less, such as HadISST's ice.
    """
    data = field.data
    if _cleared.get(id(data)) is data or getattr(data, "name", "").startswith("nlpca"):
        return field
    if data.dtype.kind not in "fiub":
        raise InputError(f"The data must be real numbers, not {data.dtype}.")
    if data.dtype not in (np.float32, np.float64):
        data = data.astype(float)
    name, mask_all = field.name, field.encoding.get(MASK_ALL)
    (lowest, highest), (least, most) = _possible_range(field), _valid_range(field)
    fill_from, fill_to = _default_fill(field.encoding)

    def cleared(block: np.ndarray, place: Any) -> np.ndarray:
        low, high = np.fmin.reduce(block, None), np.fmax.reduce(block, None)
        unfilled = low > fill_to or high < fill_from
        if unfilled and low > max(lowest, least) and high < min(highest, most):
            return block
        flags = ((block <= lowest) | (block >= highest)) & np.isfinite(block)
        if not unfilled:
            flags |= (block >= fill_from) & (block <= fill_to)
        block = np.where(flags, np.nan, block)
        outside = (block < least) | (block > most)
        if not mask_all and len(codes := np.unique(block[outside])) > _MOST_FLAGS:
            raise InputError(
                f"'{name}' has {len(codes)} different values outside its valid range, {least:.4g} "
                f"to {most:.4g}: too many for flags. If the range is left over from other data, as "
                "on anomalies, ignore it with valid_range=False in nlpca.open_field. If those "
                "values are bad, mask them with valid_range=True."
            )
        block[outside] = np.nan
        return block

    data = map_tiles(cleared, data)
    if isinstance(data, np.ndarray):
        data = data.view()  # the caller may go on to write to its own array
        _cleared[id(data)] = data
    field = field.copy(deep=False, data=data)
    field.attrs = {key: value for key, value in field.attrs.items() if key not in RANGE_ATTRS}
    field.encoding.pop("source", None)  # what is computed from this is no longer the file's values
    return field


def with_versions_merged(field: xr.DataArray) -> xr.DataArray:
    """ERA5's `expver` axis as one record: final values (1) where they exist, else preliminary."""
    if "expver" not in field.dims:
        return field
    versions = [field.isel(expver=at, drop=True) for at in np.argsort(field["expver"].values)]
    return reduce(xr.DataArray.fillna, versions).assign_attrs(field.attrs)


def _possible_range(field: xr.DataArray) -> tuple[float, float]:
    temperature = parse_unit(field.attrs.get("units")).quantity == "temperature"
    return (-999, 9e19) if temperature or field.name == "sst" else (-9e29, 9e29)


def _default_fill(encoding: dict) -> tuple[float, float]:
    """The interval that holds only the fill of packed integers, if the file names no other."""
    fill = _DEFAULT_FILLS.get(np.dtype(encoding.get("dtype", float)).str[1:])
    if not fill or "source" not in encoding or {"_FillValue", "_Unsigned"} & encoding.keys():
        return np.inf, -np.inf
    first, last = sorted(_unpacked(fill + side, encoding) for side in (-0.5, 0.5))
    return first, last


def _valid_range(field: xr.DataArray) -> tuple[float, float]:
    """The least and the greatest valid value, in the field's units, with room for rounding.

    The range holds only for values straight from a file. Arithmetic keeps the attributes but drops
    the encoding, which is how other values are recognised.
    """
    attrs, encoding = field.attrs, field.encoding
    if "source" not in encoding:
        return -np.inf, np.inf
    declared = np.ravel(attrs.get("valid_range", []))
    limits = declared if len(declared) == 2 else (attrs.get("valid_min"), attrs.get("valid_max"))
    packed, ends = np.dtype(encoding.get("dtype", float)).kind != "f", []
    for limit, outwards in zip(map(np.asarray, limits), (-1, 1), strict=True):
        if limit.dtype.kind not in "fiu" or limit.size != 1:
            ends.append(outwards * np.inf * np.sign(encoding.get("scale_factor", 1)))
        elif limit.dtype.kind != "f" and packed:
            if str(encoding.get("_Unsigned")).lower() == "true":
                limit = limit.astype(f"u{limit.itemsize}")
            ends.append(_unpacked(limit.item() + outwards / 2, encoding))
        else:  # NOAA gives the range of packed integers in the field's own units
            rounding = abs(encoding.get("scale_factor", 0)) / 2 if packed else 0
            ends.append(limit.item() + outwards * (rounding + 1e-6 * abs(limit.item())))
    return min(ends), max(ends)


def _unpacked(stored: float, encoding: dict) -> float:
    return float(stored * float(encoding.get("scale_factor", 1)) + encoding.get("add_offset", 0))
