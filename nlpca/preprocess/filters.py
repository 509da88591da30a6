"""Centred filters in time: the running mean, and Lanczos's low, high and band pass."""

from collections.abc import Callable, Hashable
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.grids.axes import SAMPLE_DIMS, as_field, picked
from nlpca.notices import report_dropped
from nlpca.options import check_number
from nlpca.tiles.chunks import map_tiles, picklable
from nlpca.times.axis import LOOK_AHEAD, TimeAxis, look_ahead

_CELLS_AT_ONCE = 1024  # bounds the memory of their Fourier transforms
_LEAST_WEIGHT = 0.5  # that the values which a window has must carry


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

    def averaged(values: np.ndarray) -> np.ndarray:
        count, half = len(values) - window + 1, window // 2
        means = values[:count].copy()
        for shift in range(1, window):
            means += values[shift : shift + count]
        means /= window
        if (holes := np.isnan(means) != np.isnan(values[half : half + count])).any():
            means[holes] = np.nanmean([values[n : n + count][holes] for n in range(window)], axis=0)
        return means

    return _filtered(as_field(field), window, averaged, "A running mean")


def lanczos_filter(
    field: xr.DataArray, low_pass: float | None, high_pass: float | None, window: int
) -> xr.DataArray:
    """The periods of a standard field that are longer than `low_pass` and shorter than `high_pass`.

    It is the difference of two low passes (Duchon 1979). Beside a gap in some cells, each of those
    is rescaled to the values that its window has. The ends are NaN, as with `running_mean`.
    """
    from scipy.signal import oaconvolve

    half = window // 2
    lags = np.arange(-half, half + 1)[:, None]

    def low_passed(values: np.ndarray, period: float) -> np.ndarray:
        weights = np.sinc(2 * lags / period) * np.sinc(lags / (half + 1))
        weights /= weights.sum()
        total, weight = (
            oaconvolve(each, weights, "valid", axes=0)
            for each in (np.nan_to_num(values), 1.0 * np.isfinite(values))
        )
        is_known = (weight >= _LEAST_WEIGHT) & np.isfinite(values[half:-half])
        return total / np.where(is_known, weight, np.nan)

    def passed(values: np.ndarray) -> np.ndarray:
        cells = values.reshape(len(values), -1)
        result = np.empty_like(cells[half:-half])
        for start in range(0, cells.shape[1], _CELLS_AT_ONCE):
            some = cells[:, start : start + _CELLS_AT_ONCE].astype(float)
            kept = low_passed(some, low_pass) if low_pass else some[half:-half]
            slow = low_passed(some, high_pass) if high_pass else 0
            result[:, start : start + _CELLS_AT_ONCE] = kept - slow
        return result.reshape(-1, *values.shape[1:])

    return _filtered(field, window, passed, "A filter")


def lanczos_window(low_pass: Any, high_pass: Any, length: Any) -> int:
    """The filter's number of weights, after checking its options; 1 if there is no filter."""
    given = {"low_pass": low_pass, "high_pass": high_pass}
    periods = {name: period for name, period in given.items() if period is not None}
    for name, period in periods.items():
        check_number(name, period)
        if period <= 2:
            raise InputError(f"{name} must be a period of over 2 time steps, not {period!r}.")
    if len(periods) == 2 and low_pass >= high_pass:
        raise InputError(
            f"A band pass keeps the periods from low_pass={low_pass} up to high_pass={high_pass}, "
            "so the first must be the shorter."
        )
    if length is None:
        return 2 * int(np.ceil(max(periods.values(), default=0))) + 1
    check_window("filter_length", length)
    if not periods or length < max(periods.values()):
        raise InputError("filter_length needs a low_pass or high_pass, and must be no shorter.")
    return length


def check_window(name: str, window: Any) -> None:
    """Raise unless `window` can be the length of a centred mean."""
    if window is True or not isinstance(window, Integral) or window < 1 or window % 2 == 0:
        raise InputError(f"{name} must be an odd number, to have a centre, not {window!r}.")


def whole_windows(smooth: xr.DataArray, window: int) -> xr.DataArray:
    """A filtered field without the times whose window is cut short. A forecast keeps its leads."""
    if "lead" in smooth.dims:
        return smooth
    dim = "time" if "time" in smooth.dims else "year"
    whole = TimeAxis.of(smooth[dim]).has_whole_window(window)
    if not whole.any():
        raise InputError(
            f"A running mean or filter of {window} steps needs that many times in a row."
        )
    report_dropped(whole.sum(), smooth.sizes[dim], f"times, which lack a whole window of {window}")
    return picked(smooth, {dim: np.flatnonzero(whole) + window // 2})


def with_margins(
    change: Callable[[np.ndarray], np.ndarray], array: Any, depth: dict, beyond: dict
) -> Any:
    """`change` of an array, or of each chunk with `depth` of its neighbours, or else `beyond`."""
    if isinstance(array, np.ndarray):
        return change(array)
    meta = np.empty((0,) * array.ndim, array.dtype)
    return array.map_overlap(picklable(change), depth, beyond, meta=meta)


def _empty_maps(field: xr.DataArray, map_dims: list[Hashable]) -> np.ndarray:
    """Which maps hold no value. Mostly the middle line of cells shows that there are none."""
    middle = {dim: [field.sizes[dim] // 2] for dim in map_dims[:-1]}
    empty = field.isel(middle).isnull().all(map_dims).values
    return field.isnull().all(map_dims).values if middle and empty.any() else empty


def _filtered(
    field: xr.DataArray, window: int, change: Callable[[np.ndarray], np.ndarray], name: str
) -> xr.DataArray:
    """`change` takes (time, ...) values, and gives one for each whole window among them."""
    dim = next((dim for dim in ("lead", "time", "year") if dim in field.dims), None)
    if dim is None or field.sizes[dim] < window:
        raise InputError(
            f"{name} of {window} needs that many times; the sizes are {dict(field.sizes)}."
        )
    times = TimeAxis.of(field[dim].reset_coords(drop=True), dim)
    times.require_distinct()
    axis, half, size = field.dims.index(dim), window // 2, field.sizes[dim]
    empty = _empty_maps(field, [name for name in field.dims if name not in (*SAMPLE_DIMS, dim)])
    broken = np.ones(empty.shape, bool)
    windows = np.lib.stride_tricks.sliding_window_view(np.moveaxis(empty, axis, -1), window, -1)
    jumps = ~times.has_whole_window(window)
    np.moveaxis(broken, axis, -1)[..., half : size - half] = jumps | windows.any(-1)

    def padded(block: np.ndarray) -> np.ndarray:
        result = np.full_like(block, np.nan)
        inner = np.moveaxis(result, axis, 0)[half : block.shape[axis] - half]
        inner[:] = change(np.moveaxis(block, axis, 0))
        return result

    def blanked(block: np.ndarray, place: tuple[slice, ...]) -> np.ndarray:
        block[broken[place[: broken.ndim]]] = np.nan
        return block

    smooth = with_margins(padded, field.data, {axis: half}, {axis: np.nan})
    result = field.copy(deep=False, data=map_tiles(blanked, smooth))
    result.encoding = {}
    return result.assign_attrs({LOOK_AHEAD: look_ahead(field) + int(half)})
