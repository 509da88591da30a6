import pickle

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

import nlpca
from benchmarks.inputs import red_noise
from nlpca import EOF, Forecaster, InputError, Isomap, Preparation
from nlpca.core.forecasting.ridge import tuned_ridge
from nlpca.statistics.skill import PHASES, phase_of

SHORT = {"leads": [1, 6], "lags": [0, 3]}


@pytest.fixture(scope="module")
def raw():
    return nlpca.simulated_pacific(years=30)[:, 9:22:3, ::4]


@pytest.fixture(scope="module")
def smoothed(raw):
    """Fitted to 20 years with all that could look ahead: gaps, a running mean and a trend."""
    gappy = raw.where(np.random.default_rng(0).random(raw.shape) > 0.03)
    prepare = Preparation(detrend=2, running_mean=3, standardize=True)
    return gappy, Forecaster(prepare=prepare, **SHORT).fit(gappy[:240])


@settings(max_examples=4)
@given(st.integers(245, 358))
def test_a_forecast_depends_on_its_starting_month_and_on_nothing_later(smoothed, start):
    data, model = smoothed
    when = data.time[start]
    expected = model.predict(data).sel(time=when)
    xr.testing.assert_allclose(model.predict(data[: start + 1]).isel(time=-1), expected, atol=1e-5)
    later = model.predict(data.where(data.time <= when, data + 2)).sel(time=when)
    xr.testing.assert_allclose(later, expected, atol=1e-5)
    changed = model.predict(data.where(data.time != when, data + 2)).sel(time=when)
    assert abs(changed.forecast - expected.forecast).max() > 0.01


def test_data_that_was_smoothed_beforehand_starts_a_month_later(raw):
    smooth = nlpca.running_mean(raw, 3)
    assert Forecaster(**SHORT).fit(smooth).predict(smooth).time[-1] == raw.time[-1]


def test_no_training_start_touches_the_months_of_a_held_out_block(raw, monkeypatch):
    def checked(starts, targets, folds, **options):
        # A map's 3-month mean reaches 2 months behind its start, and the target 1 month ahead.
        spans = starts.months[:, None] + np.arange(-3 - 2, 12 + 2)
        for train, test in zip(folds.train, folds.test, strict=True):
            held_out = np.arange(starts.months[test][0], spans[test].max() + 1)
            assert not np.isin(spans[train], held_out).any()
        assert (folds.test.sum(0) == 1).all()
        return tuned_ridge(starts, targets, folds, **options)

    monkeypatch.setattr("nlpca.models.forecast.regression.tuned_ridge", checked)
    target = nlpca.running_mean(nlpca.nino_index(raw), 3)
    model = Forecaster(target=target, prepare=Preparation(running_mean=3), **SHORT).fit(raw)
    model.leads = [2, 3]
    assert "not fitted" in repr(model)


def test_a_trend_is_put_back_and_the_base_period_is_kept(raw):
    prepare = Preparation(detrend=1, base=(1950, 1959))
    warming = (raw + 0.01 * xr.DataArray(np.arange(360), dims="time")).assign_attrs(raw.attrs)
    steady, warm = (Forecaster(prepare=prepare, **SHORT).fit(x[:300]) for x in (raw, warming))
    added = warm.predict(warming).forecast - steady.predict(raw).forecast
    # Against the base, a month's anomaly has gained 0.12 for each year since the base's middle.
    expected = 0.12 * (added.valid_time.dt.year - 1954.5)
    assert abs(added - expected).max() < 0.12
    index = nlpca.nino_index(warming, base=(1950, 1959))
    np.testing.assert_allclose(warm.observed(warming), index, atol=1e-4)


def test_a_series_is_used_only_where_it_has_seen_the_fitted_months_alone(raw):
    index = nlpca.running_mean(nlpca.nino_index(raw), 3).convert_calendar("noleap")
    changed = index.copy()
    changed[239:] = 9
    first, second = (Forecaster(target=x, **SHORT).fit(raw[:240]) for x in (index, changed))
    xr.testing.assert_identical(first.predict(raw[:240]), second.predict(raw[:240]))


def test_a_second_field_that_leads_the_target_is_used(raw):
    index = nlpca.nino_index(raw)
    herald = raw[:, :2, :3].copy(
        data=np.roll(index.values, -6)[:, None, None] + 0 * raw[:, :2, :3].values
    )
    fields = {"herald": herald.assign_attrs(units="m"), "sst": raw}
    model = Forecaster(target_field="sst", **SHORT).fit({n: x[:280] for n, x in fields.items()})
    forecast = model.predict(fields).forecast.sel(lead=6)[-70:-6]
    assert np.corrcoef(forecast, index[-64:])[0, 1] > 0.95


@pytest.mark.parametrize("prepare", [None, Preparation(anomalies=False, standardize=True)])
def test_without_a_climatology_the_observed_target_is_in_the_fitted_units(raw, prepare, tmp_path):
    metres = nlpca.anomalies(raw).assign_attrs(units="m")
    centimetres = (100 * metres).assign_attrs(metres.attrs, units="cm")
    model = Forecaster(target=(-5, 5, 200, 260), prepare=prepare, **SHORT).fit(metres)
    model.save(tmp_path / "model.nc")
    observed = nlpca.load(tmp_path / "model.nc").observed(centimetres)
    np.testing.assert_allclose(observed, nlpca.box_index(metres, (-5, 5, 200, 260)), atol=1e-5)
    assert observed.units == "m"


def test_a_series_that_leads_the_target_is_used(raw):
    index = nlpca.nino_index(raw)
    data = {"herald": index.shift(time=-6).convert_calendar("noleap"), "sst": raw}
    model = Forecaster(**SHORT).fit({name: x[:280] for name, x in data.items()})
    forecast = model.predict({name: x[:-6] for name, x in data.items()}).forecast.sel(lead=6)
    assert np.corrcoef(forecast[-64:], index[-64:])[0, 1] > 0.95


def test_a_leads_forecast_does_not_depend_on_the_others(raw):
    few, many = (
        Forecaster(leads=leads, lags=[0, 3], gamma=[0.1, 1]).fit(raw).predict(raw)
        for leads in ([1, 14], range(1, 25))
    )
    xr.testing.assert_allclose(few, many.sel(lead=[1, 14]))


def test_rain_gets_terciles_of_its_season_and_no_negative_interval(raw):
    season = 20 + 18 * np.cos(np.pi * raw.time.dt.month / 6)
    rain = (season * np.random.default_rng(0).gamma(1.2, size=len(raw))).rename("rain")
    found = Forecaster(target=rain, **SHORT).fit(raw).predict(raw).sel(lead=1)
    assert found.low.min() >= 0 and "threshold" not in found.attrs
    np.testing.assert_allclose(found.probability.mean("time"), 1 / 3, atol=0.03)
    known, dry = found.isel(time=slice(-1)), rain.time.dt.month.isin([5, 6, 7]).values[4:]
    for months in (dry, ~dry):
        below, above = rain.values[4:] <= known.lower_edge, rain.values[4:] >= known.upper_edge
        np.testing.assert_allclose([below[months].mean(), above[months].mean()], 1 / 3, atol=0.08)
    legend = nlpca.plot.plume(Forecaster(target=rain, **SHORT).fit(raw).predict(raw)).legends[0]
    assert "above normal" in [text.get_text() for text in legend.texts]


def test_a_season_without_any_rain_is_surely_normal(raw):
    is_wet = raw.time.dt.month < 7
    rain = (is_wet * np.random.default_rng(0).gamma(2, size=len(raw))).rename("rain")
    found = Forecaster(target=rain, **SHORT).fit(raw).predict(raw).sel(lead=6)
    dry = found.isel(time=found.valid_time.dt.month >= 7)
    assert (dry.low == 0).all() and dry.high.max() < 1e-4
    np.testing.assert_allclose(dry.probability.sel(phase=0), 1, atol=1e-3)


@pytest.mark.parametrize("target", ["series", "field", (-1, 1, 199, 201)])
def test_months_that_are_often_dry_get_their_phases_frequencies(raw, target):
    dry_years = np.tile([30, 30, 30, 27, 24, 18, 15, 6, 0, 0, 24, 30], (30, 1))
    rng = np.random.default_rng(0)
    is_wet = rng.permuted(np.arange(30)[:, None] >= dry_years, axis=0).reshape(-1, 1, 1)
    rain = raw.copy(data=is_wet * rng.gamma(1, 10, raw.shape)).rename("rain").drop_attrs(deep=False)
    target = rain[:, 0, 0] if target == "series" else target
    model = Forecaster(target=target, ridge=1e6, **SHORT).fit(rain)
    found = model.predict(rain).sel(lead=1).isel(time=slice(-1))
    observed = found.forecast.copy(data=model.observed(rain).values[4:])
    happened = phase_of(observed, found.lower_edge, found.upper_edge) == PHASES
    truth = {4: [0, 27, 3], 5: [0, 24, 6], 6: [18, 2, 10], 7: [15, 5, 10], 8: [10, 10, 10]}
    for month, years in truth.items():
        for shares in (found.probability, happened):
            shares = shares.isel(time=found.valid_time.dt.month == month)
            mean = shares.mean(set(shares.dims) - {"phase"})
            np.testing.assert_allclose(mean, np.array(years) / 30, atol=0.04)


def test_a_dry_month_is_likelier_when_the_field_foretells_it(raw):
    index = nlpca.nino_index(raw).shift(time=1).drop_attrs(deep=False).rename("rain")
    rain = (index - index.quantile(0.8).item()).clip(min=0)
    found = nlpca.hindcast(Forecaster(target=rain, threshold=0.01, **SHORT), raw, n_folds=3)
    assert found.brier_skill.sel(model="forecast", lead=1) > 0.3
    assert found.probability.sel(phase=-1).mean() < 0.01


def test_a_season_without_any_rain_has_no_correlation(raw):
    rain = (raw.time.dt.month < 7) * np.random.default_rng(0).gamma(2, size=len(raw))
    found = nlpca.hindcast(Forecaster(target=rain, **SHORT), raw, n_folds=3)
    by_month = found.skill_by_month.sel(measure="correlation", model="forecast")
    assert by_month[6:].isnull().all() and by_month[:6].notnull().all()
    assert found.normal.min() >= 0


@pytest.mark.parametrize("target", ["field", (-1, 1, 199, 201)])
def test_the_anomaly_of_rain_is_never_below_that_of_none(raw, target):
    season = 20 + 18 * np.cos(np.pi * raw.time.dt.month.values / 6)[:, None, None]
    rain = raw.copy(data=season * np.random.default_rng(0).gamma(0.5, size=raw.shape))
    rain = rain.rename("rain").drop_attrs(deep=False)
    found = Forecaster(target=target, **SHORT).fit(rain).predict(rain)
    cycle = rain.groupby("time.month").mean().sel(month=found.valid_time.dt.month)
    cycle = cycle if target == "field" else cycle.sel(lat=0, lon=200)
    assert (found.low + cycle).min() == pytest.approx(0, abs=1e-3)


def test_a_nino_index_that_is_no_anomaly_is_not_always_el_nino(raw):
    for options in ({"target": nlpca.nino_index(raw) + 27}, {"prepare": None}):
        found = Forecaster(**options, **SHORT).fit(raw).predict(raw)
        np.testing.assert_allclose(found.probability.mean("time"), 1 / 3, atol=0.1)


def test_a_series_that_ends_early_gives_no_stale_forecast(raw):
    series = raw[:, 0, 0].reset_coords(drop=True)
    model = Forecaster(**SHORT).fit({"sst": raw, "other": series})
    assert model.predict({"sst": raw[:-10], "other": series}).time[-1] == raw.time[-11]
    with pytest.raises(InputError, match="1979-12 is missing"):
        model.predict({"sst": raw, "other": series[:-10]})


def test_without_its_own_past_a_series_is_forecast_from_the_fields_less_surely(raw, caplog):
    red = raw[:, 0, 0].copy(data=red_noise(360, np.ones(1), 0.9, 0)[:, 0])
    model = Forecaster(target=red[:300], **SHORT).fit(raw)
    without = model.predict(raw).isel(time=-1, lead=0)
    assert "fields alone" in caplog.text
    told = model.predict_from_scores(model.scores(raw), observed=red).isel(time=-1, lead=0)
    assert told.high - told.low < 0.6 * (without.high - without.low)


def test_fields_that_were_not_fitted_are_ignored(raw):
    fields = {"sst": raw, "west": raw[:, :, :8]}
    model = Forecaster(**SHORT).fit(fields)
    xr.testing.assert_identical(model.predict(fields | {"daily": raw[:1]}), model.predict(fields))


@pytest.mark.parametrize("kind", ["box", "series", "fields", "isomap", "maps"])
def test_it_is_saved_pickled_and_cloned(raw, kind, tmp_path):
    data = {"west": raw[:, :, :8], "sst": raw} if kind == "fields" else raw
    options = {
        "box": {"target": (-5, 5, 200, 260), "minus": (-5, 5, 140, 170), "gamma": [0.1, 1]},
        "series": {"target": nlpca.running_mean(nlpca.nino_index(raw), 3), "threshold": 1.0},
        "fields": {"target_field": "sst", "prepare": {"west": None, "sst": Preparation(detrend=2)}},
        "maps": {"target": "field"},
        "isomap": {"embedding": Isomap(n_modes=3, n_neighbors=20)},
    }[kind]
    model = Forecaster(**SHORT, **options).fit(data)
    expected = model.predict(data)
    np.testing.assert_allclose(
        expected.probability.sum("phase").where(expected.forecast.notnull(), 1), 1, atol=1e-6
    )
    model.save(tmp_path / "model.nc")
    loaded = nlpca.load(tmp_path / "model.nc")
    for other in (loaded, pickle.loads(pickle.dumps(model)), clone(loaded).fit(data)):
        xr.testing.assert_allclose(other.predict(data), expected, atol=1e-5)
        assert other.predict(data).attrs == expected.attrs
    assert "not fitted" in repr(clone(model))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: Forecaster().fit(x[:143]), "too short for leads up to 12"),
        (lambda x: Forecaster(leads=[400]).fit(x), "too short"),
        (lambda x: Forecaster(target=nlpca.nino_index(x)[300:]).fit(x[:200]), "too short"),
        (
            lambda x: Forecaster(target=x[x.time.dt.season == "DJF", 0, 0]).fit(x),
            "every calendar month, but they share no Mar, Apr, May, Jun, Jul, Aug, Sep, Oct, Nov",
        ),
        (lambda x: Forecaster(leads=[0, 1]), "leads"),
        (lambda x: Forecaster(lags=[-1]), "lags"),
        (lambda x: Forecaster(target="5"), "box"),
        (lambda x: Forecaster(target=x), "one series"),
        (lambda x: Forecaster(target="field", minus="3"), "minus"),
        (lambda x: Forecaster(**SHORT).fit(x).predict(x.drop_isel(time=-3)), "1979-10 is missing"),
        (
            lambda x: Forecaster(**SHORT).fit(x).predict(x.where(x.time < x.time[-1])),
            "1979-12 is missing",
        ),
        (lambda x: Forecaster(prepare=Preparation(season="DJF")), "season"),
        (lambda x: Forecaster(embedding=EOF(prepare=Preparation())), "to the Forecaster"),
        (lambda x: Forecaster().fit(x[::12]), "monthly"),
        (lambda x: Forecaster().fit(x.values), "dated maps"),
        (lambda x: Forecaster().fit(x.expand_dims(member=2)), "one record"),
        (lambda x: Forecaster().fit(x, nlpca.nino_index(x)), "target=series"),
        (lambda x: Forecaster(target_field="t").fit({"sst": x}), "target_field"),
        (lambda x: Forecaster().fit({"ssh": x.assign_attrs(units="m"), "sst": x}), "target_field"),
        (lambda x: Forecaster().predict(x), "not fitted"),
        (lambda x: Forecaster().fit(x[:144]).predict(x[:36]), "37 months in a row"),
    ],
)
def test_bad_input_is_explained(raw, call, message):
    with pytest.raises(InputError, match=message):
        call(raw)


@pytest.mark.parametrize(("first", "running_mean"), [(1663, 1), (2247, 3)])
def test_a_hindcast_may_cross_the_range_of_numpys_dates(raw, first, running_mean):
    model = Forecaster(prepare=Preparation(detrend=1, running_mean=running_mean), **SHORT)
    time = xr.date_range(str(first), periods=len(raw), freq="MS", calendar="noleap")
    found, usual = (
        nlpca.hindcast(model, x, n_folds=3) for x in (raw.assign_coords(time=time), raw)
    )
    np.testing.assert_allclose(found.forecast, usual.forecast, atol=1e-3)
    for name in ("time", "valid_time"):
        np.testing.assert_array_equal(found[name].dt.year, usual[name].dt.year + first - 1950)
        np.testing.assert_array_equal(found[name].dt.month, usual[name].dt.month)
