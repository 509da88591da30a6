import numpy as np
import pytest
import xarray as xr

import nlpca
from benchmarks.inputs import red_noise
from nlpca import Forecaster, InputError, Preparation, hindcast

FORECASTS = ["forecast", "low", "high", "probability", "baseline_forecast"]
SHORT = {"leads": [1, 6], "lags": [0, 3]}


@pytest.fixture(scope="module")
def raw():
    return nlpca.simulated_pacific(years=60)[:, 9:22:3, ::4]


@pytest.fixture(scope="module")
def result(raw):
    return hindcast(Forecaster(), raw, n_folds=4)


def test_an_oscillator_is_forecast_better_than_by_persistence_with_honest_intervals(result, raw):
    np.testing.assert_array_equal(result.time, raw.time[36:])
    gain = result.sel(season="all", lead=[9, 12], measure="crps", baseline="persistence")
    assert (gain.difference_high < 0).all()
    assert (abs(result.coverage.sel(model="forecast") - 0.9) < 0.05).all()
    expected = xr.corr(result.forecast - result.normal, result.observed - result.normal, "time")
    np.testing.assert_allclose(result.correlation.sel(model="forecast"), expected)
    errors = (result.forecast - result.observed).where(result.valid_time.dt.month == 3)
    march = result.skill_by_month.sel(model="forecast", measure="rmse", target_month=3)
    np.testing.assert_allclose(march, (errors**2).mean("time") ** 0.5)


def test_a_fit_up_to_a_year_is_a_plain_fit_with_plain_baselines(raw):
    found = hindcast(Forecaster(**SHORT), raw, until=1989)
    expected = Forecaster(**SHORT).fit(raw[:480]).predict(raw).sel(time=slice("1990", None))
    xr.testing.assert_allclose(found[list(expected)], expected, atol=1e-5)
    index = nlpca.nino_index(raw, base=(1950, 1989))
    np.testing.assert_allclose(found.observed.sel(lead=6)[:-6], index[486:], atol=1e-4)
    baselines = found.baseline_forecast.sel(lead=6)
    persistence, climatology = (baselines.sel(baseline=n) for n in ("persistence", "climatology"))
    departures = index[486:] - climatology.values[:-6]
    np.testing.assert_allclose((persistence - climatology)[6:], departures, atol=1e-4)
    line = np.polynomial.Polynomial.fit(np.arange(480), index[:480], 1)
    np.testing.assert_allclose(climatology, line(np.arange(486, 726)), atol=0.05)


@pytest.mark.parametrize("case", ["until", "blocks", "smoothed", "smoothed target"])
def test_changing_what_a_forecast_is_verified_on_cannot_change_it(raw, case):
    """With blocks, that is all from the start to the end of the block's last forecast."""

    def forecasts(sst):
        options = {"prepare": Preparation(detrend=1, running_mean=3 if case == "blocks" else 1)}
        if case == "smoothed target":
            options["target"] = nlpca.running_mean(sst[:, 2, 10].reset_coords(drop=True), 5)
        data = nlpca.running_mean(sst, 5) if case == "smoothed" else {"a": sst, "b": sst[:, :2]}
        split = {"until": 1964} if case == "until" else {"n_folds": 3}
        return hindcast(Forecaster(**SHORT, **options), data, **split)

    sst = raw[:360]
    before = forecasts(sst)
    block = before.time[before.fold == (case != "until")]
    start, last = (int((sst.time < block[end]).sum()) for end in (0, -1))
    changed = sst.copy()
    changed[start + 1 : last + 13 + 2 * case.startswith("smoothed")] += 1.5
    after = forecasts(changed)
    first = {"time": block[0]}
    xr.testing.assert_allclose(after[FORECASTS].sel(first), before[FORECASTS].sel(first), atol=1e-5)
    assert abs(after.forecast - before.forecast).sel(time=block[3]).max() > 0.01


def test_noise_gets_no_skill(raw):
    noise = raw.copy(data=np.random.default_rng(0).standard_normal(raw.shape) * 3)
    found = hindcast(Forecaster(), noise, n_folds=4).sel(model="forecast")
    assert found.correlation.max() < 0.1
    assert -0.03 < found.brier_skill.mean() < 0.005
    assert (abs(found.coverage - 0.9) < 0.03).all()


@pytest.mark.parametrize("kind", ["rain", "trend", "trend in noise"])
def test_the_annual_cycle_and_a_trend_are_no_skill(raw, kind):
    rng, months = np.random.default_rng(0), raw.time.copy(data=np.arange(720.0))
    target = {
        "rain": (20 + 18 * np.cos(np.pi * months / 6)) * rng.gamma(3, size=720),
        "trend": months / 100,
        "trend in noise": months / 100 + rng.normal(size=720),
    }[kind]
    warming = (raw + months / 500).assign_attrs(raw.attrs)
    model = Forecaster(target=target.rename(kind), prepare=Preparation(), **SHORT)
    found = hindcast(model, warming, n_folds=4)
    assert not found.has_skill.any()
    assert not (found.correlation > 0.1).any()


def test_a_persistent_target_does_not_lose_to_persistence_nor_credit_the_fields(raw):
    red = raw[:, 0, 0].copy(data=red_noise(720, np.ones(1), 0.9, 0)[:, 0])
    found, more = (
        hindcast(Forecaster(target=red, leads=leads, lags=[0, 3]), raw, n_folds=3)
        for leads in ([1], [1, 18])
    )
    assert found.rmse.sel(model="forecast") < found.rmse.sel(model="persistence")
    assert not more.has_skill.any()
    xr.testing.assert_allclose(found, more.sel(lead=[1]))


def test_maps_have_skill_where_the_signal_is(raw):
    field = raw[:, 1:4, 6:16].copy()
    field[:, 0] = 25 + np.random.default_rng(0).normal(size=(720, 10))
    found = hindcast(Forecaster(target="field", leads=[1, 6], lags=[0, 3, 6]), field, n_folds=3)
    expected = xr.corr(found.forecast - found.normal, found.observed - found.normal, "time")
    ours = found.sel(model="forecast")
    np.testing.assert_allclose(ours.correlation, expected, atol=1e-4)
    assert ours.correlation[:, 1].min() > 0.3 and ours.correlation[:, 0].max() < 0.12
    assert not found.has_skill[:, 0].any()
    assert abs(ours.coverage.mean() - 0.9) < 0.03 and ours.coverage.min() > 0.82
    assert (ours.rmse < found.rmse.sel(model="persistence")).all()
    with pytest.raises(InputError, match="Select one cell"):
        nlpca.plot.skill_by_lead(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"until": 2009}, "nothing to test"),
        ({"until": 1955}, "1956-01 to 2009-12 held out: The record is too short"),
        ({"until": 1980, "n_folds": 3}, "either"),
        ({"n_folds": 1}, "n_folds"),
        ({"n_folds": 10**9}, "too few"),
    ],
)
def test_a_bad_split_is_explained(raw, options, message):
    with pytest.raises(InputError, match=message):
        hindcast(Forecaster(), raw, **options)
