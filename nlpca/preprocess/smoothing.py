"""Smoothing in time and in space."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import LOOK_AHEAD, look_ahead
from nlpca.errors import InputError
from nlpca.grids.axes import SAMPLE_DIMS, as_field, map_dims, picked
from nlpca.tiles.chunks import map_tiles
from nlpca.times.calendar import require_distinct, time_steps


def running_mean(field: xr.DataArray, window: int = 3) -> xr.DataArray:
    """The centred mean of `window` consecutive time steps.

    A gap in some cells only neither spreads nor closes: beside it, the mean is of the values that
    the window has.

    Parameters
    ----------
    field : xarray.DataArray
        A field or a series along `time` or `year`. A forecast is averaged along its leads.
    window : int
        An odd number of time steps.

    Returns
    -------
    xarray.DataArray
        Of the same shape, with NaN at the ends and around missing or empty times. Its attribute
        `look_ahead`, the steps that a value has seen beyond its date, has grown by `window // 2`.

    Examples
    --------
    >>> import nlpca
    >>> smooth = nlpca.running_mean(nlpca.simulated_pacific(years=3), 5)
    >>> smooth.attrs["look_ahead"], bool(smooth.isel(time=1).isnull().all())
    (2, True)
    """
    check_window("window", window)
    field = as_field(field)
    dim = next((dim for dim in ("lead", "time", "year") if dim in field.dims), None)
    if dim is None or field.sizes[dim] < window:
        raise InputError(
            f"A running mean of {window} needs that many times; the sizes are {dict(field.sizes)}."
        )
    require_distinct(field[dim])
    axis, half, size = field.dims.index(dim), window // 2, field.sizes[dim]
    jumps = ~_has_no_jump(field[dim], window)
    rows = [name for name in field.dims if name in (*SAMPLE_DIMS, dim)]
    empty = field.isnull().all([name for name in field.dims if name not in rows]).values
    broken = np.ones(empty.shape, bool)
    windows = np.lib.stride_tricks.sliding_window_view(np.moveaxis(empty, axis, -1), window, -1)
    np.moveaxis(broken, axis, -1)[..., half : size - half] = jumps | windows.any(-1)

    def averaged(block: np.ndarray) -> np.ndarray:
        result = np.empty_like(block)
        source, target = np.moveaxis(block, axis, 0), np.moveaxis(result, axis, 0)
        count = len(source) - window + 1
        inner = target[half : half + count]
        np.copyto(inner, source[:count])
        for shift in range(1, window):
            inner += source[shift : shift + count]
        inner /= window
        if (holes := np.isnan(inner) != np.isnan(source[half : half + count])).any():
            around = [source[shift : shift + count][holes] for shift in range(window)]
            inner[holes] = np.nanmean(around, axis=0)
        target[:half] = target[half + count :] = np.nan
        return result

    def blanked(block: np.ndarray, place: tuple[slice, ...]) -> np.ndarray:
        block[broken[place[: broken.ndim]]] = np.nan
        return block

    smooth = _with_margins(averaged, field.data, {axis: half}, {axis: np.nan})
    result = field.copy(deep=False, data=map_tiles(blanked, smooth)).drop_encoding()
    return result.assign_attrs({LOOK_AHEAD: (look_ahead(field) or 0) + int(half)})


def check_window(name: str, window: Any) -> None:
    """Raise unless `window` can be the length of a centred mean."""
    if window is True or not isinstance(window, Integral) or window < 1 or window % 2 == 0:
        raise InputError(f"{name} must be an odd number, to have a centre, not {window!r}.")


def steps_per_year(field: xr.DataArray) -> int:
    """How many time steps make a year; 0 unless a series of dates shows it."""
    is_series = field.sizes.get("time", 1) > 1 and "lead" not in field.dims
    return (time_steps(field["time"])[1] or 0) if is_series else 0


def require_same_step(fitted: int, new: int) -> None:
    """Raise unless a running mean of new data spans as long as it did in the fitted data."""
    # Calendars differ by a few days a year, which does not change what a window means.
    if new and abs(new / fitted - 1) > 0.1:
        raise InputError(
            f"The running mean was fitted to {fitted} time steps a year, but the data has {new}. "
            "Match them, as with open_field(..., resample='monthly')."
        )


def whole_windows(smooth: xr.DataArray, window: int) -> xr.DataArray:
    """A running mean without the times whose window is cut short. A forecast keeps its leads."""
    if "lead" in smooth.dims:
        return smooth
    dim = "time" if "time" in smooth.dims else "year"
    whole = _has_no_jump(smooth[dim], window)
    if not whole.any():
        raise InputError(f"running_mean={window} needs that many times in a row.")
    return picked(smooth, {dim: np.flatnonzero(whole) + window // 2})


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
        result = np.empty(maps.shape, maps.dtype)
        count = max(2**16 // maps[0].size, 1)  # what stays in the cache
        for at in range(0, len(maps), count):
            result[at : at + count] = _filter(maps[at : at + count], wraps and not lazy)
        return result.reshape(block.shape)

    rows, columns = field.ndim - 2, field.ndim - 1
    beyond = {rows: np.nan, columns: "periodic" if wraps else np.nan}
    smooth = _with_margins(smoothed, field.data, {rows: 1, columns: 1}, beyond)
    return field.copy(deep=False, data=smooth).drop_encoding()


def _has_no_jump(time: xr.DataArray, window: int) -> np.ndarray:
    """For each run of `window` times, whether no time step is missing from it."""
    steps = time_steps(time)[0]
    return steps[window - 1 :] - steps[: len(steps) - window + 1] == window - 1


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


def _with_margins(
    change: Callable[[np.ndarray], np.ndarray], array: Any, depth: dict, beyond: dict
) -> Any:
    if isinstance(array, np.ndarray):
        return change(array)
    return array.map_overlap(change, depth, beyond, meta=np.empty((0,) * array.ndim, array.dtype))
