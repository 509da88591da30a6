"""Runs and models that nlpca 0.2.0 and 0.3.0 stored, from the simulated Pacific.

Never rewrite them. Each format's `results.nc` holds what `results_of` gave then.
"""

import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import nlpca
from nlpca.commands.evaluate import evaluate
from tests.own_networks import deep

STORED = Path(__file__).parents[1] / "stored"
RUNS = {
    2: ["nlpca", "isomap", "forecast"],
    3: ["nlpca", "isomap", "forecast", "regimes", "coupled"],
}
OTHER_FILES = {
    2: ["nlpca/model_own", "isomap/classifier", "two_fields_with_lags"],
    3: ["nlpca/model_own", "isomap/classifier", "two_fields_with_lags", "loop", "library", "maps"],
}
FILES = {n: [*(f"{run}/model" for run in RUNS[n]), *OTHER_FILES[n]] for n in RUNS}


def results_of(version, file, new):
    network = {"network": deep} if file.endswith("own") else {}
    model = nlpca.load(STORED / f"format_{version}/{file}.nc", **network)
    if isinstance(model, nlpca.Forecaster):
        return dict(model.predict(new)[["forecast", "high", "probability"]])
    if isinstance(model, nlpca.PhaseClassifier):
        return {"phases": model.predict(new), "probabilities": model.predict_proba(new)}
    if isinstance(model, nlpca.Regimes):
        return {"labels": model.predict(new), "maps": model.patterns()}
    if isinstance(model, nlpca.CoupledModes):
        scores = model.transform({"sst": new, "east": new.sel(lon=slice(220, None))})
        return scores | {"maps": model.patterns()["east"], "p": model.summary()["p_value"]}
    if file == "two_fields_with_lags":
        scores = model.transform({"west": new[..., :20], "east": new[..., 20:]})
        return {"scores": scores, "maps": model.inverse_transform(scores[:2])["east"]}
    scores = model.transform(new)
    return {"scores": scores, "maps": model.inverse_transform(scores[:2])}


@cache
def results_then(version):
    return xr.load_dataset(STORED / f"format_{version}/results.nc")


@pytest.mark.parametrize(("version", "file"), [(n, file) for n in FILES for file in FILES[n]])
def test_a_model_gives_what_it_gave(version, file):
    then = results_then(version)
    for name, found in results_of(version, file, then["new"]).items():
        expected = then[f"{file.replace('/', '_')}_{name}"]
        np.testing.assert_allclose(found.values.ravel(), expected, atol=1e-4, err_msg=name)


@pytest.mark.parametrize(("version", "run"), [(n, run) for n in RUNS for run in RUNS[n]])
def test_a_run_gives_a_whole_report(version, run, configure, blank_images, tmp_path):
    folder = shutil.copytree(STORED / f"format_{version}" / run, tmp_path / run)
    evaluate(configure("imports=[tests.own_networks]", command="evaluate"), folder)
    report = (folder / "report.html").read_text(encoding="utf-8")
    assert "Left out" not in report and report.count("<img") > 2
