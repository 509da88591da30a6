"""Whether any cell of a map follows a series."""

from functools import partial

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter

import nlpca
from benchmarks.claims import Trial, each_of, unrelated_pairs, without
from benchmarks.null_records import NULLS

Pair = tuple[xr.DataArray, xr.DataArray]
_SHAPE = (12, 30)


def unrelated(rng: np.random.Generator, years: int, of_field: float, of_series: float) -> Pair:
    """Monthly red noise on a map whose neighbouring cells correlate 0.8, and a series apart."""
    maps = _red(rng, of_field, 12 * years, _SHAPE[0] * _SHAPE[1]).reshape(-1, *_SHAPE)
    rows, columns = (gaussian_filter(np.eye(n), (0, 1.06), mode="wrap") for n in _SHAPE)
    maps = rows @ maps @ columns
    time = (np.datetime64("1900-01") + np.arange(12 * years)).astype("M8[ns]")
    coords = {"time": time, "lat": 2.0 * np.arange(_SHAPE[0]), "lon": 2.0 * np.arange(_SHAPE[1])}
    field = xr.DataArray((maps / maps.std()).astype(np.float32), coords)
    return field, xr.DataArray(_red(rng, of_series, 12 * years), {"time": time})


def _red(rng: np.random.Generator, memory: float, *shape: int) -> np.ndarray:
    """Stationary AR(1) noise of unit variance along the first axis."""
    shocks = rng.standard_normal(shape, np.float32)
    shocks[1:] *= np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], shocks, axis=0)


def _with_missing_values(seed: int) -> Pair:
    field, series = unrelated(rng := np.random.default_rng(seed), 40, 0.8, 0.9)
    field.values[rng.random(field.shape) < 0.2] = np.nan
    field.values[:240, :4] = series.values[300:360] = np.nan
    return field, series


def _lognormal(seed: int) -> Pair:
    field, series = unrelated(np.random.default_rng(seed), 40, 0.3, 0.9)
    return np.exp(0.7 * field), series


def _related(seed: int, years: int, correlation: float) -> Pair:
    """A third of the map follows the series."""
    field, series = unrelated(np.random.default_rng(seed), years, 0.6, 0.9)
    field[:, :4] += correlation / np.sqrt(1 - correlation**2) * series
    return field, series


# Records with the same trends are truly related.
PAIRS = unrelated_pairs(without(NULLS, "trends"))
UNRELATED = each_of(PAIRS, lambda pair: (pair[0], pair[1].isel(series=0))) | {
    "360 cells, 20 years": lambda seed: unrelated(np.random.default_rng(seed), 20, 0.97, 0.97),
    "360 cells, values missing": _with_missing_values,
    "360 lognormal cells": _lognormal,
}
RELATED = {
    f"r = {correlation} over {years} years": partial(_related, years=years, correlation=correlation)
    for years, correlation in ((30, 0.2), (30, 0.5), (70, 0.5))
}

TRIAL = Trial(
    covers=["regress"],
    claims=["`regress`: some cell is significant"],
    ask=lambda pair: nlpca.regress(*pair)["significant"].any(),
    nulls=UNRELATED,
    true=RELATED,
    n_records=50,
)
