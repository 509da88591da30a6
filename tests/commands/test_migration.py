"""Runs that nlpca 0.1.0 stored."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from omegaconf import OmegaConf

import nlpca
from nlpca import InputError
from nlpca.commands.evaluate import compute_results, evaluate
from nlpca.runs.run import Run

STORED = Path(__file__).parents[1] / "stored/format_1"
REGION = {"lat": slice(-2, 2), "lon": slice(200, 230)}
# What 0.1.0's evaluate gives for January, May and September 2001 of the simulated Pacific.
NEW_SCORES = {
    "nlpca": [[1.6874], [0.3563], [-0.7339]],
    "isomap": [[12.1903, -2.1197], [2.6258, 1.3644], [-5.8156, 1.8565]],
}
NEW_PHASES = [1, 0, 0, 0, 0, 0, 0, 0, 0, -1, 0, 0]


@pytest.fixture(scope="module")
def pacific():
    return nlpca.simulated_pacific()


def edit_config(folder, **changes):
    config = OmegaConf.merge(OmegaConf.load(folder / "config.yaml"), changes)
    OmegaConf.save(config, folder / "config.yaml")


@pytest.mark.parametrize("kind", NEW_SCORES)
def test_a_run_opens_whole_and_scores_new_files_as_it_did(
    kind, configure, pacific, blank_images, tmp_path
):
    folder = shutil.copytree(STORED / kind, tmp_path / kind)
    pacific.sel(time="2001").to_netcdf(tmp_path / "new.nc")
    evaluate(configure(f"data.path={tmp_path}/new.nc", command="evaluate"), folder)
    report = (folder / "report.html").read_text(encoding="utf-8")
    assert "Left out" not in report and report.count("<img") > 5
    results = xr.load_datatree(folder / "results.nc")
    np.testing.assert_allclose(results["new_scores/new_scores"][::4], NEW_SCORES[kind], atol=1e-3)
    if kind == "isomap":
        np.testing.assert_array_equal(results["new_phase/new_phase"], NEW_PHASES)
    for file in (STORED / kind).iterdir():
        assert (folder / file.name).read_bytes() == file.read_bytes()


@pytest.mark.parametrize("kind", NEW_SCORES)
def test_its_model_files_still_take_anomalies_and_its_models_raw_data(kind, pacific):
    sst = pacific.sel(**REGION, time=slice("1981", "2000"))
    anom = nlpca.anomalies(sst, climatology=xr.load_dataarray(STORED / kind / "climatology.nc"))
    for file in (STORED / kind).glob("model*.nc"):
        model = nlpca.load(file)
        np.testing.assert_allclose(model.transform(anom), model.scores(), atol=1e-3)
        approximation = model.inverse_transform(model.scores())
        assert nlpca.pointwise_correlation(anom, approximation).min() > 0.8
    for model in Run.read(STORED / kind).fitted_models:
        np.testing.assert_allclose(model.transform(sst), model.scores(), atol=1e-3)


def test_a_trend_is_recovered_only_from_an_unchanged_source(configure, pacific, tmp_path):
    folder = shutil.copytree(STORED / "isomap", tmp_path / "run")
    sst = pacific.sel(REGION)
    sst = sst.copy(data=sst.values + np.linspace(0, 5, len(sst))[:, None, None])
    fitted, new = sst.sel(time=slice("1981", "2000")), sst.sel(time="2001")
    fitted.to_netcdf(source := tmp_path / "${sst}.nc")
    new.to_netcdf(tmp_path / "new.nc")
    # As 0.1.0 did: a model of prepared data, and the climatology beside it.
    edit_config(folder, data={"path": str(source), "detrend": True})
    (folder / "classifier.nc").unlink()
    nlpca.climatology(fitted).to_netcdf(folder / "climatology.nc")
    trend = nlpca.Preparation(anomalies=False, detrend=1)  # which it fitted after the climatology
    detrended = trend.fit_transform(nlpca.anomalies(fitted))
    model = nlpca.Isomap(n_modes=2, n_neighbors=12).fit(detrended)
    model.save(folder / "model.nc")

    options = configure(f"data.path={tmp_path}/new.nc", command="evaluate")
    expected = model.transform(
        trend.transform(nlpca.anomalies(new, climatology=nlpca.climatology(fitted)))
    )
    results = compute_results(Run.read(folder), options)
    np.testing.assert_allclose(results["new_scores"], expected, atol=1e-3)
    assert results.field is not None
    fitted[24:].to_netcdf(source)
    with pytest.raises(InputError, match="trend was not stored"):
        compute_results(Run.read(folder), options)


def test_a_classifier_that_was_saved_without_its_lead_is_pointed_out(tmp_path):
    folder = shutil.copytree(STORED / "isomap", tmp_path / "run")
    edit_config(folder, classification={"lead": 6})
    assert "each month's own phase" in Run.read(folder).metrics["notes"][-1]
