"""The smooth SVM and Tseng's search over k, beside scikit-learn."""

from functools import partial

import numpy as np
import xarray as xr
from sklearn import manifold
from sklearn.svm import LinearSVC

from benchmarks.harness import measure, report
from nlpca.core.svm.descent import SOLVERS
from nlpca.datasets.simulated import simulated_pacific
from nlpca.enso.events import enso_phase
from nlpca.enso.indices import oni
from nlpca.models.eof import EOF
from nlpca.models.isomap import Isomap
from nlpca.models.ssvm import SSVM
from nlpca.preprocess.anomalies import anomalies
from nlpca.validation.cross_validation import cross_validate
from nlpca.validation.folds import random_folds

_YEARS, _MODES, _TARGETS = 42, 20, (1, -1)


def run(scale: int) -> None:
    """One fit, and the search: at ten times the size, over three values of k."""
    anom, phase = _simulated(_YEARS * scale)
    _single_fit(anom, phase)
    _search(anom, phase, range(8, 61) if scale == 1 else range(20, 61, 20), "cpu")


def run_gpu() -> None:
    """The search on CUDA."""
    _search(*_simulated(_YEARS), range(8, 61), "cuda")


def _simulated(years: int) -> tuple[xr.DataArray, xr.DataArray]:
    sst = simulated_pacific(years=years)
    return anomalies(sst), enso_phase(oni(sst)).fillna(0)


def _single_fit(anom: xr.DataArray, phase: xr.DataArray) -> None:
    scores = EOF(n_modes=_MODES).fit(anom).scores().values
    X, y = scores / scores[:, 0].std(), phase.values == 1
    peer = measure(partial(LinearSVC(C=50, dual=False).fit, X, y), repeats=20)
    for solver in SOLVERS:
        ours = measure(partial(SSVM(solver=solver).fit, X, y), repeats=20)
        agreement = np.mean(ours.result.predict(X) == peer.result.predict(X))
        name = f"SSVM.fit, {solver}, {len(X):,} x {_MODES}"
        report(name, ours, {"LinearSVC": peer}, f"{agreement:.1%} of labels agree")


def _search(anom: xr.DataArray, phase: xr.DataArray, counts: range, device: str) -> None:
    peer = measure(partial(_peer_search, anom, phase, counts), repeats=1, warm=False)
    for solver in SOLVERS:
        search = partial(
            cross_validate,
            anom,
            phase,
            target=_TARGETS,
            embedding=Isomap(
                n_modes=_MODES,
                n_neighbors=counts,
                min_separation=0,
                area_weights=False,
                device=device,
            ),
            classifier=SSVM(solver=solver, device=device),
            protocol="paper",
        )
        ours = measure(search)
        apart = np.abs(ours.result.test_error_by_k.values - peer.result).max()
        name = f"{len(counts)} values of k x 200 SSVMs, {solver}, {len(anom):,} months, {device}"
        report(name, ours, {"Isomap + LinearSVC": peer}, f"test errors within {apart:.4f}")


def _peer_search(anom: xr.DataArray, phase: xr.DataArray, counts: range) -> np.ndarray:
    """(target, k) mean test errors, on the same folds."""
    rows = anom.stack(cell=("lat", "lon")).dropna("cell").values
    folds = random_folds(
        np.arange(len(rows)), 5, n_repeats=20, seed=0, used=np.ones(len(rows), bool)
    )
    labels = phase.values == np.array(_TARGETS)[:, None]
    errors = np.zeros((len(labels), len(counts), len(folds.test)))
    for place, k in enumerate(counts):
        scores = manifold.Isomap(n_neighbors=k, n_components=_MODES).fit_transform(rows)
        for fold, (train, test) in enumerate(zip(folds.train, folds.test, strict=True)):
            X = scores / scores[train, 0].std()
            for target, y in enumerate(labels):
                machine = LinearSVC(C=50, dual=False).fit(X[train], y[train])
                errors[target, place, fold] = np.mean(machine.predict(X[test]) != y[test])
    return errors.mean(-1)
