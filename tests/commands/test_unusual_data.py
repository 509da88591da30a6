"""Data unlike the monthly, gapless Pacific SST."""

import os
import warnings

import numpy as np
import pytest
import xarray as xr

import nlpca
from nlpca.commands.evaluate import evaluate, report_page
from nlpca.errors import InputError
from nlpca.runs.run import Run


@pytest.fixture
def gappy(sst):
    return sst.where(np.random.default_rng(0).random(sst.shape) > 0.25)


@pytest.fixture
def index_file(sst, tmp_path):
    def index_file(name, months=slice(None)):
        nlpca.oni(sst)[months].to_series().to_csv(tmp_path / name)
        return f"data.index.path={tmp_path / name}"

    return index_file


@pytest.mark.parametrize("chunks", [None, {"time": 7, "member": 1, "lon": 10}])
def test_a_running_mean_spreads_empty_times_but_not_scattered_gaps(gappy, chunks):
    field = xr.concat([gappy[:30], gappy[:30]], "member").transpose("time", ...)
    field[10, 1] = np.nan
    expected = field.rolling(time=3, center=True, min_periods=1).mean().where(field.notnull())
    expected[[0, -1]] = expected[9:12, 1] = np.nan
    found = nlpca.running_mean(field.chunk(chunks) if chunks else field)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_smoothed_gappy_data_keeps_its_cells_and_reports_its_gaps_once(fit, gappy, sst, caplog):
    run = fit(gappy, "data.running_mean=3")
    assert run.metrics["data"]["n_cells"] == sst[0].count()
    assert "classification" in run.metrics
    assert caplog.text.count("Gaps in the data") == 1


def test_pca_is_not_set_against_itself(fit, results_of, words, sst):
    text = words(report_page(results_of(fit(sst))))
    assert "than the commonest phase" in text and "PCA's scores" not in text


def test_an_soi_is_not_taken_for_the_oni(fit, sst, index_file):
    with pytest.raises(InputError, match="warm_when_negative=true"):
        fit(sst, index_file("soi_monthly.csv"))
    assert fit(sst, index_file("soil.csv"), "classification.enabled=false").series("oni").size


def test_annual_means_are_not_matched_with_january(fit, results_of, words, sst, index_file):
    annual = "data.resample=annual", "classification.enabled=false", "overwrite=true"
    assert "correlates at" in words(report_page(results_of(fit(sst, *annual, index_file("m.csv")))))
    yearly = index_file("annual.csv", slice(12, None, 12))
    with pytest.raises(InputError, match=r"undeclared period.*data\.index\.period="):
        fit(sst, *annual, yearly)
    with pytest.raises(InputError, match=r"undeclared period.*data\.period="):
        fit(sst[::12], "overwrite=true", index_file("m.csv"))
    run = fit(sst, *annual, yearly, "data.index.period=annual")
    assert run.series("index").count() == 34


def test_an_annual_run_projects_new_years(fit, results_of, sst, sst_file):
    run = fit(sst[:360], "data.resample=annual")
    new = results_of(run, f"data.path={sst_file}")["new_scores"]
    assert len(new) == 35
    np.testing.assert_allclose(new[:30], run.model.scores(), atol=1e-3)


@pytest.mark.parametrize(("step", "name"), [("YS", "yearly"), ("D", "daily")])
def test_new_data_at_another_step_is_refused(fit, results_of, sst, tmp_path, step, name):
    run = fit(sst, "classification.enabled=false")
    new = sst[:4].assign_coords(time=xr.date_range("2006", periods=4, freq=step))
    new.to_netcdf(path := tmp_path / "new.nc")
    with pytest.raises(InputError, match=f"is for monthly data.*holds {name}"):
        results_of(run, f"data.path={path}")


def test_a_control_run_from_year_one_is_read_without_warnings(fit, sst, tmp_path):
    time = xr.date_range("0001-01-01", periods=len(sst), freq="MS", calendar="noleap")
    fit(sst.assign_coords(time=time), "classification.enabled=false")
    with warnings.catch_warnings():
        warnings.simplefilter("error", xr.SerializationWarning)
        assert Run.read(tmp_path / "run").model.scores()["time"].dt.year[0] == 1


def test_an_ensemble_gets_only_figures_that_can_be_drawn(fit, results_of, sst, index_file):
    members = xr.concat([sst[:120], sst[:120] + 0.1], "member").rename("sst")
    run = fit(members, index_file("oni.csv"), "classification.enabled=false")
    results = results_of(run)
    figures = {figure.name: figure for figure in report_page(results).figures}
    assert "trajectory" not in figures and "Left out: the figure trajectory" in results.notes[-1]
    assert figures["embedding"].draw().axes


def test_a_read_only_run_is_refused_before_any_work(configure, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # root can write anywhere
    with pytest.raises(InputError, match="read-only"):
        evaluate(configure(command="evaluate"), tmp_path)


def test_a_station_table_has_a_variance_partition():
    table = xr.DataArray(np.random.default_rng(0).normal(size=(40, 5)), dims=("time", "station"))
    model = nlpca.EOF(n_modes=2).fit(table)
    parts = nlpca.variance_partition(table, model.inverse_transform(model.scores()))
    assert float(parts["explained"]) == pytest.approx(float(model.explained_variance_ratio().sum()))


def test_daily_sst_gets_a_monthly_index_and_takes_monthly_forecasts(fit, results_of, sst, tmp_path):
    months = sst[:48]
    days = xr.date_range("1971-01-01", "1974-12-31")
    daily = months.reindex(time=days, method="ffill")
    run = fit(daily, "classification.enabled=false")
    np.testing.assert_allclose(run.series("index"), nlpca.nino_index(months), atol=1e-4)
    assert not run.metrics["notes"]

    run = fit(daily, "classification.enabled=false", "data.resample=monthly", "overwrite=true")
    leads = months[-3:].assign_coords(lead=("time", [0, 1, 2])).swap_dims(time="lead")
    xr.concat([leads, leads], "member").to_netcdf(path := tmp_path / "forecast.nc")
    verified = results_of(run, f"forecast.path={path}")["forecast"]
    np.testing.assert_allclose(verified["distance"], 0, atol=1e-2)

    run = fit(months, "classification.enabled=false", "overwrite=true")
    with pytest.raises(InputError, match="Give it as forecast"):
        results_of(run, f"data.path={path}")
