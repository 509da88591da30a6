import numpy as np
import pytest
import xarray as xr

import nlpca
from nlpca import InputError
from nlpca.commands.evaluate import evaluate
from nlpca.commands.train import train
from nlpca.report.sweep import sweep_page
from nlpca.runs.run import Run

QUICK = ("model.leads=[1,6]", "model.lags=[0,3]", "hindcast.until=1994")


@pytest.fixture(scope="module")
def folder(configure, sst_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep") / "0"
    data = f"data.path={sst_file}", "data.time=[1971,2004]"
    train(configure("experiment=enso_forecast", *data, *QUICK), folder)
    return folder


def test_a_stored_run_forecasts_from_a_few_newer_months(configure, folder, sst, tmp_path):
    sst[-12:-10].to_netcdf(path := tmp_path / "newer.nc")
    evaluate(configure(f"data.path={path}", command="evaluate"), folder)
    model = nlpca.Forecaster(leads=[1, 6], lags=[0, 3])
    results = xr.load_datatree(folder / "results.nc", decode_timedelta=False)
    expected = model.fit(sst[:-12]).predict(sst[:-10]).isel(time=-1)
    xr.testing.assert_allclose(results["forecast"].to_dataset(), expected, atol=1e-4)
    skill = nlpca.hindcast(model, sst[:-12], until=1994).skill
    np.testing.assert_allclose(results["hindcast"].skill, skill, atol=1e-4)
    nearest = results["analogues"].isel(analogue=0)
    index = model.target_.shift(time=-6).sel(time=nearest.time)
    assert nearest.followed.sel(lead=6) == pytest.approx(index.item(), abs=1e-4)
    report = (folder / "report.html").read_text()
    assert "From the data up to 2005-02" in report
    winter = skill.sel(model="forecast", measure="correlation", season="DJF", lead=1).item()
    assert f"December to February, as this one does, it is {winter:.2f}" in report
    assert report.count("<img") == 5 and "Penland, C." in report
    assert sweep_page(folder.parent).figures[0].draw().axes[0].get_xlabel() == "Mean CRPS"


@pytest.mark.parametrize(
    ("months", "message"), [(slice(-10, -8), "2005-02 is missing"), (slice(60), "training years")]
)
def test_newer_data_must_go_on_from_the_run(results_of, folder, sst, tmp_path, months, message):
    sst[months].to_netcdf(path := tmp_path / "newer.nc")
    with pytest.raises(InputError, match=message):
        results_of(Run.read(folder), f"data.path={path}")


def test_a_published_index_is_forecast_from_two_fields(
    configure, results_of, sst, sst_file, tmp_path
):
    (-nlpca.nino_index(sst)).rename("soi").to_series().to_csv(index := tmp_path / "soi.csv")
    arguments = (
        *(f"data.path={sst_file}", "+fields.west.lon=[120,180]", f"data.index.path={index}"),
        *("data.index.warm_when_negative=true", "+variants.few.embedding={name:eof,n_modes:2}"),
    )
    train(configure("model=forecast", *arguments, *QUICK), tmp_path / "run")
    run = Run.read(tmp_path / "run")
    np.testing.assert_allclose(run.model.target_, -nlpca.nino_index(sst), atol=1e-5)
    assert run.models["few"].scores().sizes["mode"] == 2
    results = results_of(run, f"data.path={sst_file}")
    legend = nlpca.plot.plume(results["forecast"]).legends[0]
    assert "above normal" in [text.get_text() for text in legend.texts]


def test_maps_are_forecast_with_a_library_that_evaluate_does_not_need(configure, sst, tmp_path):
    sst[:, ::3, ::5].to_netcdf(path := tmp_path / "sst.nc")
    run = nlpca.simulated_pacific(years=20, seed=7)[:, ::2, ::3]
    run.to_netcdf(library := tmp_path / "model_a.nc")
    arguments = f"data.path={path}", f"library.path={tmp_path}/model_*.nc", "model.target=field"
    train(
        configure("model=forecast", *arguments, "data.time=[1971,2004]", *QUICK), tmp_path / "run"
    )
    library.unlink()
    evaluate(configure(f"data.path={path}", command="evaluate"), tmp_path / "run")
    report = (tmp_path / "run/report.html").read_text()
    assert "From the data up to 2005-12" in report and "of 1 run," in report
    assert "Ham, Y.-G." in report and report.count("<img") == 5
    with pytest.raises(InputError, match="matches no file"):
        train(configure("model=forecast", *arguments), tmp_path / "again")


def test_a_dynamical_ensemble_loses_its_drift(results_of, fit, sst, tmp_path):
    run = fit(sst, "classification.enabled=false")
    starts = np.arange(3, 400, 12)
    runs = sst.drop_vars("time")[xr.Variable(("start", "lead"), starts[:, None] + range(3))]
    lead = "lead", range(3), {"units": "months"}
    runs = runs.rename(start="time").assign_coords(time=sst.time[starts], lead=lead)
    (runs + runs.lead).rename("sst").drop_attrs(deep=False).to_netcdf(path := tmp_path / "runs.nc")
    drifting, corrected = (
        results_of(run, f"forecast.path={path}", *more)["forecast"]
        for more in ([], [f"hindcasts={path}"])
    )
    assert corrected.distance.max() < 1e-3 * drifting.distance.max()
    np.testing.assert_allclose(corrected.correlation.sel(model="forecast"), 1, atol=1e-5)
