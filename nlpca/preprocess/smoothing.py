"""Smoothing in space."""

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.grids.axes import as_field, map_dims
from nlpca.preprocess.filters import with_margins


def smooth_121(field: xr.DataArray) -> xr.DataArray:
    """Weights 1-2-1 along latitude and then longitude, as in Monahan (2001).

    Missing neighbours are left out and the weights rescaled, so land stays NaN and does not leak
    in. Longitude wraps around if the field circles the globe.

    Parameters
    ----------
    field : xarray.DataArray
        Maps on a regular or curvilinear grid.

    Returns
    -------
    xarray.DataArray
        Of the same shape, with the same attributes.

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=3))
    >>> bool(nlpca.smooth_121(anom).std() < anom.std())
    True
    """
    field = as_field(field)
    if len(map_dims(field)) != 2:
        raise InputError(f"Smoothing needs a lat-lon map, but the axes are {list(field.dims)}.")
    wraps, lazy = _circles_globe(field), field.chunks is not None

    def smoothed(block: np.ndarray) -> np.ndarray:
        maps = block.reshape(-1, *block.shape[-2:])
        return _filter(maps, wraps and not lazy).reshape(block.shape)

    rows, columns = field.ndim - 2, field.ndim - 1
    beyond = {rows: np.nan, columns: "periodic" if wraps else np.nan}
    smooth = with_margins(smoothed, field.data, {rows: 1, columns: 1}, beyond)
    return field.copy(deep=False, data=smooth).drop_encoding()


def _filter(maps: np.ndarray, wraps: bool) -> np.ndarray:
    missing = np.isnan(maps)
    values = np.where(missing, 0, maps)
    present = ~(missing[:1] if (missing == missing[0]).all() else missing)
    present = present.astype(maps.dtype)
    for axis, circular in ((1, False), (2, wraps)):
        values = _sum_121(values, axis, circular)
        values *= present / np.maximum(_sum_121(present, axis, circular), 1)
    values[missing] = np.nan
    return values


def _sum_121(maps: np.ndarray, axis: int, circular: bool) -> np.ndarray:
    result = maps + maps
    source, target = maps.swapaxes(0, axis), result.swapaxes(0, axis)
    target[1:] += source[:-1]
    target[:-1] += source[1:]
    if circular:
        target[0] += source[-1]
        target[-1] += source[0]
    return result


def _circles_globe(field: xr.DataArray) -> bool:
    lon = field["lon"].values.astype(float)
    if lon.shape[-1] < 3:
        return False
    seam, step = ((lon[..., i] - lon[..., i - 1]) % 360 for i in (0, 1))
    return bool(np.median(seam) < 1.5 * np.median(step))
