"""Centred filters in time: the running mean, and Lanczos's low, high and band pass."""

from collections.abc import Callable, Hashable
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.grids.axes import SAMPLE_DIMS, as_field, picked
from nlpca.notices import report_dropped
from nlpca.options import check_number
from nlpca.threads import one_thread, only_this_thread, share_out
from nlpca.tiles.chunks import map_tiles, picklable
from nlpca.tiles.sums import require_finite
from nlpca.times.axis import LOOK_AHEAD, TimeAxis, look_ahead

_CELLS_AT_ONCE = 2048
_FEWEST_TIMES_AT_ONCE, _MOST_TIMES_AT_ONCE = 16, 128
_LEAST_WEIGHT = 0.5  # that the values which a window has must carry
# Summed in float32, a longer one would make a constant cell vary, and `standardize` enlarge that.
_SHORT_WINDOW = 7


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
    weights = np.full((1, window), 1 / window, field.dtype if window <= _SHORT_WINDOW else float)
    return _filtered(field, weights, 0.5 / window, "A running mean")


def lanczos_filter(
    field: xr.DataArray, low_pass: float | None, high_pass: float | None, window: int
) -> xr.DataArray:
    """The periods of a standard field that are longer than `low_pass` and shorter than `high_pass`.

    It is the difference of two low passes (Duchon 1979). Beside a gap in some cells, each of those
    is rescaled to the values that its window has. The ends are NaN, as with `running_mean`.
    """
    lags = np.arange(window) - window // 2

    def low_passing(period: float) -> np.ndarray:
        weights = np.sinc(2 * lags / period) * np.sinc(lags / (window // 2 + 1))
        return weights / weights.sum()

    kept = low_passing(low_pass) if low_pass else 1.0 * (lags == 0)
    weights = np.array([kept, -low_passing(high_pass)] if high_pass else [kept])
    return _filtered(field, weights, _LEAST_WEIGHT, "A filter")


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


def _window_means(values: np.ndarray, weights: np.ndarray, least: float, out: np.ndarray) -> None:
    """For each whole window of (time, cell) values, the sum of its means by (mean, lag) `weights`.

    Each mean's weights sum to 1 or -1. Beside a gap it is of the values that are there, if those
    carry the `least` weight. As a product with a banded matrix, this is faster than an FFT.
    """
    window = weights.shape[1]
    step = np.clip(window // 2, _FEWEST_TIMES_AT_ONCE, _MOST_TIMES_AT_ONCE)
    bands = np.stack([np.pad(weights, ((0, 0), (at, step - 1 - at))) for at in range(step)], 1)
    whole, signs = bands.sum(axis=0), np.sign(weights.sum(axis=1))[:, None, None]

    @np.errstate(invalid="ignore")
    def fill(corner: tuple[int, int]) -> None:
        start, first = corner
        cells = slice(first, first + _CELLS_AT_ONCE)
        some = values[start : start + step + window - 1, cells].astype(weights.dtype, copy=False)
        count, centres = len(some) - window + 1, some[window // 2 :]
        means = whole[:count, : len(some)] @ some
        gappy = ~np.isfinite(means).all(axis=0) & ~np.isnan(centres[:count]).all(axis=0)
        if gappy.any():
            own, present = bands[:, :count, : len(some)], ~np.isnan(some[:, gappy])
            require_finite(filled := np.where(present, some[:, gappy], 0))
            carried = signs * (own @ present.astype(weights.dtype))
            is_known = (carried >= least) & ~np.isnan(centres[:count, gappy])
            means[:, gappy] = (own @ filled / np.where(is_known, carried, np.nan)).sum(axis=0)
        out[start : start + count, cells] = means

    share_out(fill, product(range(0, len(out), step), range(0, out.shape[1], _CELLS_AT_ONCE)))


def _filtered(field: xr.DataArray, weights: np.ndarray, least: float, name: str) -> xr.DataArray:
    """The field's `_window_means`, with NaN where a window is not whole."""
    window = weights.shape[1]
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

    threads = only_this_thread if field.chunks else one_thread  # a pass has threads of its own

    def padded(block: np.ndarray) -> np.ndarray:
        block = np.moveaxis(block, axis, 0)
        values = block.reshape(len(block), -1)
        result = np.full(values.shape, np.nan, values.dtype)
        with threads():
            _window_means(values, weights, least, result[half : len(values) - half])
        return np.moveaxis(result.reshape(block.shape), 0, axis)

    def blanked(block: np.ndarray, place: tuple[slice, ...]) -> np.ndarray:
        block[broken[place[: broken.ndim]]] = np.nan
        return block

    smooth = with_margins(padded, field.data, {axis: half}, {axis: np.nan})
    result = field.copy(deep=False, data=map_tiles(blanked, smooth))
    result.encoding = {}
    return result.assign_attrs({LOOK_AHEAD: look_ahead(field) + int(half)})
