"""What is done with fitted models and their results."""

import tempfile
import warnings
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
import xeofs
from sklearn import manifold
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import LinearSVC

import nlpca
from benchmarks.harness import measure, report


def run(scale: int) -> None:
    """On 42 years, or ten times as many, of the eastern simulated Pacific."""
    sst = nlpca.simulated_pacific(seed=2, years=(1700, 1699 + 42 * scale)).sel(lon=slice(160, 280))
    anom = nlpca.anomalies(sst)
    isomap = nlpca.Isomap(n_modes=8, n_neighbors=25, min_separation=0, area_weights=False).fit(
        anom[:-120]
    )
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        _eofs(anom)
    _isomap(isomap, anom)
    _kernel_machine(isomap.scores(), nlpca.enso_phase(nlpca.oni(sst))[:-120])
    _without_peers(isomap, sst, anom)


def _eofs(anom: xr.DataArray) -> None:
    models = nlpca.EOF().fit(anom), xeofs.single.EOF(n_modes=10, use_coslat=True).fit(anom, "time")
    ours, peer = (measure(partial(model.transform, anom)) for model in models)
    apart = abs(abs(ours.result) - abs(peer.result)).isel(mode=0).max() / abs(peer.result).max()
    report("EOF.transform", ours, {"xeofs": peer}, f"mode 1 differs by {float(apart):.0e}")
    ours, peer = (measure(partial(model.inverse_transform, model.scores())) for model in models)
    report("EOF.inverse_transform", ours, {"xeofs": peer})


def _isomap(isomap: Any, anom: xr.DataArray) -> None:
    rows = anom.stack(cell=("lat", "lon")).dropna("cell").values
    theirs = manifold.Isomap(n_neighbors=25, n_components=8, n_jobs=-1).fit(rows[:-120])
    ours = measure(lambda: isomap.transform(anom[-120:]).values)
    peer = measure(lambda: theirs.transform(rows[-120:]))
    apart = np.abs(np.abs(ours.result) - np.abs(peer.result)).max() / np.abs(peer.result).max()
    report("Isomap.transform, 120 months", ours, {"scikit-learn": peer}, f"differs by {apart:.0e}")


def _kernel_machine(scores: xr.DataArray, phase: xr.DataArray) -> None:
    points, labels = scores.values / scores.values[:, 0].std(), phase.values == 1
    ours = measure(lambda: nlpca.SSVM(kernel="reduced").fit(points, labels))
    features = partial(rbf_kernel, points, ours.result.centres_, gamma=ours.result.gamma_)
    peer = measure(lambda: LinearSVC(C=50, dual=False).fit(features(), labels))
    alike = np.mean(ours.result.predict(points) == peer.result.predict(features()))
    report("SSVM.fit, reduced kernel", ours, {"LinearSVC": peer}, f"{alike:.1%} of labels agree")


def _without_peers(isomap: Any, sst: xr.DataArray, anom: xr.DataArray) -> None:
    index, scores = nlpca.oni(sst), isomap.scores()
    phase, events = nlpca.enso_phase(index), nlpca.enso_events(index)
    parts = {"embedding": isomap, "classifier": nlpca.SSVM()}
    forecast = xr.concat([scores[n : n + 6].drop_vars("time") for n in range(20)], "member")
    forecast = forecast.rename(time="lead").assign_coords(
        time=scores["time"].values[0], lead=("lead", range(6), {"units": "months"})
    )
    gappy = anom.where(np.random.default_rng(0).random(anom.shape) > 0.1)
    with tempfile.TemporaryDirectory() as folder:
        model_file, index_file = Path(folder) / "model.nc", Path(folder) / "oni.csv"
        index.to_series().to_csv(index_file)
        works = {
            "EOF.fit with a tenth missing": lambda: nlpca.EOF().fit(gappy),
            "Isomap.inverse_transform": lambda: isomap.inverse_transform(scores),
            "Isomap.save": lambda: isomap.save(model_file),
            "load": lambda: nlpca.load(model_file),
            "cross_validate, blocked": lambda: nlpca.cross_validate(anom, phase, target=1, **parts),
            "PhaseClassifier.fit": lambda: nlpca.PhaseClassifier(**parts).fit(anom, phase),
            "read_index": lambda: nlpca.read_index(index_file),
            "enso_phase and enso_events": lambda: (
                nlpca.enso_phase(index),
                nlpca.enso_events(index),
            ),
            "analogues": lambda: nlpca.analogues(scores, "1720-12", field=anom),
            "event_types": lambda: nlpca.event_types(scores, events, n_types=3, field=anom),
            "verify_forecast": lambda: nlpca.verify_forecast(forecast, scores),
            "plot.eof_maps, saved": lambda: _saved(nlpca.plot.eof_maps(isomap.components())),
        }
        for name, work in works.items():
            report(name, measure(work, repeats=2), {})


def _saved(figure: Any) -> None:
    figure.savefig(BytesIO(), format="png")
    plt.close(figure)
