"""The bend by its definition, and noise to plant one in."""

import numpy as np
import xarray as xr
from scipy.signal import lfilter


def bend_by_polyfit(anom):
    """The area-weighted (cell,) bend of (time, lat, lon) anomalies, with 0 on land."""
    weighted = (anom - anom.mean("time")) * np.sqrt(np.cos(np.deg2rad(anom.lat)))
    rows = weighted.fillna(0).values.reshape(len(anom), -1).astype(float)
    first = rows @ np.linalg.svd(rows, full_matrices=False)[2][0]
    return np.polyfit(first / first.std(), rows, 2)[0] / first.std()


def red_series(seed, n_months, bend=0.0):
    """Four monthly red series. The first has unit variance, and the second gains its square."""
    shocks = np.random.default_rng(seed).standard_normal((n_months, 4))
    values = lfilter([0.6], [1, -0.8], shocks, axis=0) * [1, 0.4, 0.3, 0.2]
    values[:, 1] += bend * values[:, 0] ** 2
    time = xr.date_range("1700", periods=n_months, freq="MS")
    return xr.DataArray(values, {"time": time}, ("time", "series"))
