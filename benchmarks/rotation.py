"""Varimax-rotated EOFs against xeofs."""

import warnings

import numpy as np
import xarray as xr

from benchmarks.harness import measure, report
from nlpca.core.linear.varimax import varimax
from nlpca.models.eof import EOF


def run(scale: int) -> None:
    """50 years of 1,800 cells times `scale`."""
    field = regional_modes(600, 30, 60 * scale)
    for n_modes in (4, 10):
        _compare(field, n_modes)


def run_large() -> None:
    """100 years on a global grid of one degree."""
    field = regional_modes(1200, 180, 360)
    for n_modes in (10, 20):
        _compare(field, n_modes)


def regional_modes(n_times: int, n_lat: int, n_lon: int) -> xr.DataArray:
    """Thirty overlapping round patterns of falling strength at random places, and noise."""
    rng = np.random.default_rng(0)
    lat, lon = np.linspace(-60, 60, n_lat), np.linspace(100, 290, n_lon)
    middle_lat, middle_lon = rng.uniform((-60, 100), (60, 290), (30, 2)).T[..., None, None]
    maps = np.exp(-((lat[:, None] - middle_lat) ** 2 + (lon - middle_lon) ** 2) / 800)
    series = rng.standard_normal((n_times, 30)) * 0.93 ** np.arange(30)
    values = np.tensordot(series.astype("f4"), maps.astype("f4"), 1)
    values += 0.2 * rng.standard_normal(values.shape, np.float32)
    return xr.DataArray(values, {"time": np.arange(n_times), "lat": lat, "lon": lon})


def criterion(loadings: np.ndarray) -> float:
    """What varimax maximises, for (mode, ...) loadings."""
    squares = loadings.reshape(len(loadings), -1).astype(float) ** 2
    return float((squares / squares.sum(0)).var(1).sum())


def _compare(field: xr.DataArray, n_modes: int) -> None:
    from xeofs import single
    from xeofs.linalg._numpy._rotation import _varimax

    def by_xeofs() -> np.ndarray:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            model = single.EOF(n_modes=n_modes, use_coslat=True, random_state=0).fit(field, "time")
            rotated = single.EOFRotator(n_modes=n_modes).fit(model)
            return rotated.components(normalized=False).transpose("mode", ...).values

    size = f"{n_modes} modes of {field[0].size:,} cells"
    loadings = EOF(n_modes=n_modes).fit(field).estimator_.loadings_.cpu().numpy()
    model = EOF(n_modes=n_modes, rotation="varimax")
    works = {
        f"Rotated EOFs, {size}": (lambda: model.fit(field).patterns().values, by_xeofs),
        f"The rotation alone, {size}": (
            lambda: varimax(loadings) @ loadings,
            lambda: _varimax(loadings.T)[0].T,
        ),
    }
    for name, both in works.items():
        ours, peer = map(measure, both)
        note = f"criterion {criterion(ours.result):.6f}; xeofs {criterion(peer.result):.6f}"
        report(name, ours, {"xeofs": peer}, note)
