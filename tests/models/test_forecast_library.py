import numpy as np
import pytest
import xarray as xr
from sklearn.linear_model import Ridge

import nlpca
from nlpca import Forecaster, InputError, hindcast
from nlpca.models.forecast.library import _seasonal_ridge

SHORT = {"leads": [3, 9], "lags": [0, 3, 6, 12]}


def pacific(years, seed):
    return nlpca.simulated_pacific(years=years, seed=seed)[:, 9:22:3, ::4]


@pytest.fixture(scope="module")
def raw():
    return pacific(50, 0)


@pytest.fixture(scope="module")
def runs():
    return [pacific(100, seed) for seed in (1, 2, 3)]


def test_the_sums_give_the_ridge_regression_on_all_rows():
    rng, months = np.random.default_rng(0), np.arange(600) % 12
    rows = rng.normal(size=(600, 7))
    sums = np.stack([rows[months == m, :5].T @ rows[months == m] for m in range(12)])
    angles = np.pi * months[:, None] / 6
    design = np.hstack([rows[:, :5] * wave for wave in (1, np.cos(angles), np.sin(angles))])
    expected = Ridge(400, fit_intercept=False).fit(design, rows[:, 5:]).predict(design)
    found = np.einsum("sf,sft->st", rows[:, :5], _seasonal_ridge(sums)[months])
    np.testing.assert_allclose(found, expected, atol=1e-10)


def test_a_library_helps_a_short_record(raw, runs):
    alone, taught = (
        hindcast(Forecaster(library=library, **SHORT), raw, until=1961).rmse.sel(model="forecast")
        for library in (None, runs)
    )
    assert (taught < alone).all()


def test_units_calendars_cycles_members_and_files_do_not_matter(raw, runs, tmp_path):
    expected = Forecaster(library=runs, **SHORT).fit(raw).predict(raw)
    (runs[0] + 273.15).assign_attrs(units="K").to_netcdf(path := tmp_path / "run.nc")
    others = {
        "file": path,
        "anomalies": nlpca.anomalies(runs[1]).convert_calendar("noleap"),
        "members": runs[2].expand_dims(member=1).isel(lat=slice(None, None, -1)),
    }
    model = Forecaster(library=others, **SHORT).fit(raw)
    model.save(tmp_path / "model.nc")
    path.unlink()
    loaded = nlpca.load(tmp_path / "model.nc")
    xr.testing.assert_allclose(loaded.predict(raw), expected, atol=2e-3)
    xr.testing.assert_allclose(loaded.predict_from_scores(loaded.scores()), expected, atol=2e-3)
    loaded.library = [None]
    with pytest.raises(InputError, match="holds no runs"):
        loaded.fit(raw)


def test_runs_on_another_grid_teach_the_same(raw, runs):
    finer = [nlpca.regrid(run, like=nlpca.simulated_pacific(years=1)[:, 8:23]) for run in runs]
    first, second = (
        Forecaster(library=each, target=(-5, 5, 198, 258), minus=(-5, 5, 142, 170), **SHORT)
        .fit(raw)
        .predict(raw)
        .forecast
        for each in (runs, finer)
    )
    assert (first - second).std() < 0.1 * first.std()


def test_the_test_years_do_not_reach_a_forecast_through_the_library(raw, runs):
    changed = raw.copy()
    changed[241:] += np.random.default_rng(0).normal(size=raw[241:].shape)
    before, after = (
        hindcast(Forecaster(library=runs[:1], **SHORT), each, until=1969).forecast[0]
        for each in (raw, changed)
    )
    xr.testing.assert_allclose(before, after, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda raw, run: {"library": []}, "list of model runs"),
        (lambda raw, run: {"library": {"obs": raw + 1}}, "obs follows the observations"),
        (lambda raw, run: {"library": [run[:60]]}, "number 1: It needs 120 months"),
        (lambda raw, run: {"library": [run[..., :9]]}, "cover only"),
        (lambda raw, run: {"library": [run.assign_attrs(units="m")]}, "cannot be converted"),
        (lambda raw, run: {"library": [run[::12]]}, "monthly"),
        (lambda raw, run: {"library": [run], "prepare": None}, "anomalies=True"),
        (lambda raw, run: {"library": [run], "target": nlpca.oni(raw)}, "Give a box"),
    ],
)
def test_a_bad_library_is_explained(raw, runs, options, message):
    with pytest.raises(InputError, match=message):
        Forecaster(**options(raw, runs[0])).fit(raw)
