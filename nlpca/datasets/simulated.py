"""A simulated tropical Pacific whose true nonlinear mode is known."""

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.times.calendar import month_starts
from nlpca.times.periods import PERIOD, STAMPS

_LAT = np.arange(-30.0, 31.0, 2.0)
_LON = np.arange(120.0, 301.0, 2.0)
_YEARS = (1950, 2022)
_SPIN_UP_MONTHS = 120

# Coarse outlines, as (lon, lat) corners.
# fmt: off
_COASTS: dict[str, list[tuple[float, float]]] = {
    "Americas": [
        (243, 33), (249, 23), (251, 23), (255, 19), (263, 15), (268, 14), (275, 9), (282, 7),
        (279, -1), (279, -6), (284, -15), (289, -18), (288.5, -33), (303, -33), (303, 6),
        (296, 11), (287, 12), (283, 9), (277, 10.5), (276.5, 15.5), (272, 16), (273, 21.5),
        (269, 21), (268, 18.5), (264, 19), (262, 24), (263, 29), (275, 29.5), (279, 25),
        (280.5, 27), (279, 33),
    ],
    "Australia": [
        (117, -33), (117, -21), (121, -19), (126, -13.5), (129, -15), (131, -11.5), (137, -12),
        (135, -15), (141, -17.5), (142, -11), (146.5, -19), (153, -25), (153, -33),
    ],
    "New Guinea": [(131, -1), (141, -2.5), (147, -6), (151, -10.5), (139, -8.5), (137, -5)],
    "Luzon": [(119.5, 19), (122.5, 18.5), (123, 13), (119.5, 14)],
    "China": [(117, 33), (122.5, 33), (121.5, 28), (117, 23)],
}
# fmt: on


def simulated_pacific(*, seed: int = 0, years: int | tuple[int, int] = _YEARS) -> xr.DataArray:
    """Simulate the tropical Pacific's SST, with an ENSO whose true curve is known.

    SST = annual cycle + `simulated_curve` of `simulated_index` + Gaussian noise that is red in
    time and correlated in space. Results and figures made from it say that it is simulated.

    Parameters
    ----------
    seed : int, default 0
        Fixes the random numbers.
    years : int or (first, last), default (1950, 2022)
        A number of years from 1950, or the first and the last.

    Returns
    -------
    xarray.DataArray
        Raw monthly SST in degC, (time, lat, lon), on 2 degrees over 30S-30N, 120E-60W. Land is NaN.

    Examples
    --------
    >>> import nlpca
    >>> nlpca.simulated_pacific(years=2).shape
    (24, 31, 91)
    """
    index = simulated_index(seed=seed, years=years)
    sst = _noise(np.random.default_rng([seed, 1]), index.size)
    sst += _curve(index.values)
    sst.reshape(-1, 12, _LAT.size, _LON.size)[:] += _annual_cycle()
    return xr.DataArray(
        sst,
        coords={"time": index.time, **_grid()},
        dims=("time", "lat", "lon"),
        name="sst",
        attrs={"long_name": "sea surface temperature", "units": "degC", "source": "simulated"},
    )


def simulated_index(*, seed: int = 0, years: int | tuple[int, int] = _YEARS) -> xr.DataArray:
    """The true ENSO index of `simulated_pacific` with the same arguments.

    It is a noisy oscillator with a period near four years and a variance near one, largest in
    the northern winter and skewed towards warm events.

    Parameters
    ----------
    seed : int, default 0
        Fixes the random numbers.
    years : int or (first, last), default (1950, 2022)
        A number of years from 1950, or the first and the last.

    Returns
    -------
    xarray.DataArray
        (time,): each month's position along `simulated_curve`.

    Examples
    --------
    >>> import nlpca
    >>> nlpca.simulated_index(years=(1980, 1989)).size
    120
    """
    first, last = (
        (_YEARS[0], _YEARS[0] + years - 1) if isinstance(years, int | np.integer) else years
    )
    if last < first:
        raise InputError(f"years={years} holds no year. Give (first, last) or a positive number.")
    months = np.arange(first * 12, (last + 1) * 12)
    kicks = np.random.default_rng([seed, 0]).standard_normal((_SPIN_UP_MONTHS + months.size, 2))
    turn, state, path = np.exp(2j * np.pi / 46), 1 + 0j, []
    for kick in kicks @ [0.27, 0.27j]:
        state = turn * state / (1 + 0.014 * abs(state) ** 2) + kick
        path.append(state.real)
    locked = np.array(path[_SPIN_UP_MONTHS:]) * (
        1 + 0.2 * np.cos(2 * np.pi * (months % 12 - 11) / 12)
    )
    skewed = locked + 0.3 * _bend(locked)
    return xr.DataArray(
        skewed,
        coords={"time": ("time", month_starts(months), {STAMPS: "start"}, {PERIOD: "monthly"})},
        dims="time",
        name="index",
        attrs={"long_name": "true ENSO index", "source": "simulated"},
    )


def simulated_curve(index: xr.DataArray | np.ndarray | float) -> xr.DataArray:
    """The true, noise-free SST anomaly of `simulated_pacific` at values of its index.

    Warm events peak in the east and cold ones near the date line, so the curve is bent.

    Parameters
    ----------
    index : xarray.DataArray, 1-D array or float
        Positions along the curve, as `simulated_index` gives.

    Returns
    -------
    xarray.DataArray
        (..., lat, lon) in degC, with the axes of `index` first.

    Examples
    --------
    >>> import nlpca
    >>> nlpca.simulated_curve([-2, 0, 2]).dims
    ('index', 'lat', 'lon')
    """
    if not isinstance(index, xr.DataArray):
        values = np.asarray(index, dtype=float)
        index = xr.DataArray(values, coords={"index": values}, dims=("index",) * values.ndim)
    return xr.DataArray(
        _curve(index.values),
        coords={**index.coords, **_grid()},
        dims=(*index.dims, "lat", "lon"),
        name="sst",
        attrs={"long_name": "true SST anomaly", "units": "degC", "source": "simulated"},
    )


def _grid() -> dict[str, tuple[str, np.ndarray, dict[str, str]]]:
    return {
        "lat": ("lat", _LAT.copy(), {"units": "degrees_north"}),
        "lon": ("lon", _LON.copy(), {"units": "degrees_east"}),
    }


def _bend(index: np.ndarray) -> np.ndarray:
    """A hyperbola, with a mean near zero for an index of unit variance."""
    return np.hypot(index, 1.0) - 1.36


def _blob(lat: float, lon: float, height: float, width: float) -> np.ndarray:
    return np.exp(-(((_LAT[:, None] - lat) / height) ** 2) - ((_LON - lon) / width) ** 2)


def _curve(index: np.ndarray) -> np.ndarray:
    tongue = _blob(-1, 226, 10, 52) + 0.3 * _blob(-6, 277, 11, 17)
    horseshoe = _blob(5, 140, 14, 22) + _blob(24, 190, 8, 32) + _blob(-24, 200, 8, 32)
    asymmetry = 1.7 * _blob(-5, 270, 11, 26) - 1.1 * _blob(0, 180, 12, 28)
    patterns = np.stack([tongue - 0.2 * horseshoe, asymmetry])
    patterns[:, _land()] = np.nan
    amplitudes = np.stack([index, _bend(index)], axis=-1)
    return np.tensordot(amplitudes.astype(np.float32), patterns.astype(np.float32), axes=1)


def _annual_cycle() -> np.ndarray:
    lat = _LAT[:, None]
    cold_tongue = _blob(-1, 265, 5, 45) + 1.3 * _blob(-16, 285, 14, 28)
    mean = 29.3 - 7.5 * (lat / 30) ** 2 - 4 * cold_tongue - 3 * _blob(27, 240, 10, 22)
    angle = 2 * np.pi * np.arange(12)[:, None, None] / 12
    return mean - 3.2 * lat / 30 * np.cos(angle - 0.6) + 1.5 * cold_tongue * np.cos(angle - 1.1)


def _noise(generator: np.random.Generator, n_months: int) -> np.ndarray:
    rows, columns = _smoother(_LAT, 8.0), _smoother(_LON, 20.0)
    weather = generator.standard_normal((n_months, rows.shape[1], columns.shape[1]), np.float32)
    memory = 0.8
    weather[1:] *= (1 - memory**2) ** 0.5
    for month in range(1, n_months):
        weather[month] += memory * weather[month - 1]
    noise = 0.05 * generator.standard_normal((n_months, _LAT.size, _LON.size), np.float32)
    noise += 0.31 * rows @ weather @ columns.T
    return noise


def _smoother(axis: np.ndarray, scale: float) -> np.ndarray:
    """(point, knot) weights that turn white noise at the knots into a smooth unit-variance line."""
    knots = np.arange(axis[0] - scale, axis[-1] + scale, scale / 2)
    weights = np.exp(-(((axis[:, None] - knots) / scale) ** 2))
    return (weights / np.linalg.norm(weights, axis=1, keepdims=True)).astype(np.float32)


def _land() -> np.ndarray:
    """Cells from which a line to the west crosses a coast an odd number of times."""
    lat, land = _LAT[:, None], np.zeros((_LAT.size, _LON.size), dtype=bool)
    for corners in _COASTS.values():
        for (lon0, lat0), (lon1, lat1) in zip(corners, [*corners[1:], corners[0]], strict=True):
            if lat0 != lat1:
                crossing = lon0 + (lat - lat0) * (lon1 - lon0) / (lat1 - lat0)
                land ^= ((lat0 > lat) != (lat1 > lat)) & (crossing < _LON)
    return land
