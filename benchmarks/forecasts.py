"""A whole hindcast, against its kernel regression built from scikit-learn; and with a library."""

import tempfile
from pathlib import Path

import numpy as np
import xarray as xr
from sklearn.decomposition import PCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_predict
from threadpoolctl import threadpool_limits

import nlpca
from benchmarks.harness import Measurement, measure, report

_DEFAULTS = nlpca.Forecaster()
_N_RUNS = 103
_LEADS, _LAGS = np.array(_DEFAULTS.leads), np.array(_DEFAULTS.lags)


def run(scale: int) -> None:
    sst = nlpca.simulated_pacific(years=73 * scale)
    name = f"Hindcast in 7 blocks, {len(sst)} x {sst[0].size}"
    ours = measure(lambda: nlpca.hindcast(nlpca.Forecaster(), sst), repeats=2, warm=scale == 1)
    skill = ours.result["correlation"].sel(model="forecast", lead=6).item()
    if scale > 2:  # the peer's cost grows with the cube of the record
        report(name, ours, {}, f"correlation at 6 months {skill:.3f}")
        return
    with threadpool_limits(1):  # on several threads the peer is slower
        peer = measure(lambda: _hindcast(sst), repeats=1, warm=False)
        usual = measure(lambda: _hindcast(sst, by_lead=True), repeats=1, warm=False)
    found = ours.result
    for label, other in (("GridSearchCV, KernelRidge", peer), ("the same for each lead", usual)):
        departures = (found["forecast"].copy(data=other.result), found["observed"])
        theirs = (
            xr.corr(*(each - found["normal"] for each in departures), "time").sel(lead=6).item()
        )
        assert skill > theirs - 0.03
        report(
            name, ours, {label: other}, f"correlation at 6 months {skill:.3f}, peer's {theirs:.3f}"
        )
    if scale == 1:
        _with_library(sst, ours)


def _with_library(sst: xr.DataArray, alone: Measurement) -> None:
    """Runs of the size of CMIP6's historical ones, on a coarser grid. Eight stand in for all."""
    runs = [nlpca.simulated_pacific(years=165, seed=n + 1)[:, ::2, ::3].copy() for n in range(8)]

    def timed(library: list, count: int) -> Measurement:
        model = nlpca.Forecaster(library=[library[n % len(library)] for n in range(count)])
        return measure(lambda: nlpca.hindcast(model, sst), repeats=1, warm=False)

    taught = timed(runs, _N_RUNS)
    note = f"{taught.seconds / alone.seconds:.1f} times as long as without them"
    report(f"The same with {_N_RUNS} runs of 165 years, in memory", taught, {}, note)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{number}.nc" for number in range(len(runs))]
        for each, path in zip(runs, paths, strict=True):
            each.to_netcdf(path)
        for count in (10, _N_RUNS):
            report(f"The same with {count} runs, from files", timed(paths, count), {})


def _hindcast(sst: xr.DataArray, by_lead: bool = False) -> np.ndarray:
    """(start, lead) forecasts, with the held-out errors that intervals need, but no baselines."""
    months, forecasts = np.arange(len(sst)), []
    for block in np.array_split(months[_LAGS[-1] :], 7):
        train = (months < block[0]) | (months > block[-1] + _LEADS[-1])
        scores, index = _scores_and_index(sst, train)
        trend = np.polynomial.Polynomial.fit(months[train], index[train], 1)
        span = np.arange(-_LAGS[-1], _LEADS[-1] + 1)
        starts = months[np.isin(months[:, None] + span, months[train]).all(1)]
        targets = (index - trend(months))[starts[:, None] + _LEADS]
        kernel, new = _kernel(scores, starts, starts), _kernel(scores, block, starts)
        splits = [
            (
                np.flatnonzero(
                    (starts < held[0] - _LEADS[-1]) | (starts > held[-1] + np.ptp(span))
                ),
                np.flatnonzero(np.isin(starts, held)),
            )
            for held in np.array_split(starts, 7)
        ]
        # Its best case is one precomputed kernel, and one search for all leads.
        predicted = []
        for own in targets.T if by_lead else [targets]:
            search = GridSearchCV(
                KernelRidge(kernel="precomputed"),
                {"alpha": _DEFAULTS.ridge},
                cv=splits,
                scoring="neg_mean_squared_error",
            ).fit(kernel, own)
            cross_val_predict(search.best_estimator_, kernel, own, cv=splits)
            predicted.append(search.predict(new))
        forecasts.append(np.column_stack(predicted) + trend(block[:, None] + _LEADS))
    return np.concatenate(forecasts)


def _scores_and_index(sst: xr.DataArray, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    anom = sst.groupby("time.month") - sst[train].groupby("time.month").mean()
    areas = np.cos(np.deg2rad(sst.lat))
    index = anom.sel(lat=slice(-5, 5), lon=slice(190, 240)).weighted(areas).mean(("lat", "lon"))
    rows = (anom * np.sqrt(areas)).values[:, sst[0].notnull().values]
    design = np.vander(np.linspace(-1, 1, len(rows)), 2)
    rows -= design @ (np.linalg.pinv(design[train]) @ rows[train])
    scores = PCA(12, random_state=0).fit(rows[train]).transform(rows)
    return scores / np.sqrt(scores[train].var(0).sum()), index.values


def _kernel(scores: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    weights = np.exp(-_LAGS / _DEFAULTS.memory)[:, None]
    x, y = (
        (scores[starts[:, None] - _LAGS] * weights / np.linalg.norm(weights)).reshape(
            len(starts), -1
        )
        for starts in (first, second)
    )
    seasonal = 1 + np.cos(np.pi * (first[:, None] - second) / 6) / 2
    return (x @ y.T + rbf_kernel(x, y, gamma=_DEFAULTS.gamma)) * seasonal
