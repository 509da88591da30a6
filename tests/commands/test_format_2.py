"""Runs and models that nlpca 0.2.0 stored, from the simulated Pacific. Never rewrite them.

`stored/format_2/results.nc` holds what `results_of` gave then.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import nlpca
from nlpca.commands.evaluate import evaluate
from tests.own_networks import deep

STORED = Path(__file__).parents[1] / "stored/format_2"
FILES = {
    "nlpca/model": {},
    "nlpca/model_own": {"network": deep},
    "isomap/model": {},
    "isomap/classifier": {},
    "forecast/model": {},
    "two_fields_with_lags": {},
}


def results_of(file, new):
    model = nlpca.load(STORED / f"{file}.nc", **FILES[file])
    if isinstance(model, nlpca.Forecaster):
        return dict(model.predict(new)[["forecast", "high", "probability"]])
    if isinstance(model, nlpca.PhaseClassifier):
        return {"phases": model.predict(new), "probabilities": model.predict_proba(new)}
    if file == "two_fields_with_lags":
        scores = model.transform({"west": new[..., :20], "east": new[..., 20:]})
        return {"scores": scores, "maps": model.inverse_transform(scores[:2])["east"]}
    scores = model.transform(new)
    return {"scores": scores, "maps": model.inverse_transform(scores[:2])}


@pytest.fixture(scope="module")
def then():
    return xr.load_dataset(STORED / "results.nc")


@pytest.mark.parametrize("file", FILES)
def test_a_model_gives_what_it_gave(file, then):
    for name, found in results_of(file, then["new"]).items():
        expected = then[f"{file.replace('/', '_')}_{name}"]
        np.testing.assert_allclose(found.values.ravel(), expected, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("kind", ["nlpca", "isomap", "forecast"])
def test_a_run_gives_a_whole_report(kind, configure, blank_images, tmp_path):
    folder = shutil.copytree(STORED / kind, tmp_path / kind)
    evaluate(configure("imports=[tests.own_networks]", command="evaluate"), folder)
    report = (folder / "report.html").read_text(encoding="utf-8")
    assert "Left out" not in report and report.count("<img") > 2
