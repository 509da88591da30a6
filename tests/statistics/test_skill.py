import numpy as np
import pytest
import scores
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, signal, stats

import nlpca
from nlpca.statistics.skill import PHASES, ensemble_forecast, normal_forecast, phase_of, skill_of


def red(rng, n_months, n_records):
    white = rng.standard_normal((n_months + 50, n_records))
    values = signal.lfilter([np.sqrt(1 - 0.8**2)], [1, -0.8], white, axis=0)[50:]
    time = xr.date_range("1950", periods=n_months, freq="MS")
    return xr.DataArray(values, {"time": time}, ("time", "record"))


def judged(observed, **means):
    methods = {
        name: normal_forecast(mean, xr.DataArray(1.0), -0.5, 0.5, observed)
        for name, mean in (means | {"climatology": 0 * observed}).items()
    }
    phase, valid = phase_of(observed, -0.5, 0.5), observed.time + np.timedelta64(65, "D")
    return methods, skill_of(methods, observed, phase, reach=12, valid=valid)


@given(st.floats(-2, 2), st.floats(0.1, 2), st.floats(-3, 3))
def test_a_normal_forecast_agrees_with_scipy(mean, spread, observed):
    found = normal_forecast(
        xr.DataArray(mean), xr.DataArray(spread), -0.5, 0.5, xr.DataArray(observed)
    )
    truth = stats.norm(mean, spread)
    assert (found.low, found.high) == pytest.approx(truth.interval(0.9))
    np.testing.assert_allclose(
        found.probability, np.diff(truth.cdf([-99, -0.5, 0.5, 99])), atol=1e-12
    )
    below, above = np.linspace(-20, observed, 9001), np.linspace(observed, 20, 9001)
    crps = integrate.simpson(truth.cdf(below) ** 2, x=below) + integrate.simpson(
        truth.sf(above) ** 2, x=above
    )
    assert found.crps == pytest.approx(crps, abs=1e-5)


@given(st.floats(0.1, 1.5))
def test_a_skewed_forecast_agrees_with_a_gamma_distribution(skew):
    found = normal_forecast(xr.DataArray(2.0), xr.DataArray(1.0), 1.5, 2.5, skew=skew)
    truth = stats.pearson3(skew, 2, 1)
    assert (found.low, found.high) == pytest.approx(truth.interval(0.9), abs=0.025)
    np.testing.assert_allclose(
        found.probability, np.diff(truth.cdf([-99, 1.5, 2.5, 99])), atol=0.01
    )


def test_an_ensemble_with_missing_members_agrees_with_scores():
    rng = np.random.default_rng(0)
    members, observed = red(rng, 30, 9).rename(record="member"), red(rng, 30, 1).squeeze()
    members[::3, 2:5] = np.nan
    found = ensemble_forecast(members, -0.5, 0.5, observed)
    crps = scores.probability.crps_for_ensemble(members, observed, "member", preserve_dims="all")
    np.testing.assert_allclose(found.crps, crps)
    np.testing.assert_allclose([found.low, found.high], members.quantile([0.05, 0.95], "member"))
    warm = (members >= 0.5).sum("member") / members.count("member")
    np.testing.assert_allclose(found.probability.sel(phase=1), warm)


@pytest.mark.parametrize("season", ["all", "DJF", "JJA", 4])
def test_the_measures_agree_with_scores(season):
    rng = np.random.default_rng(1)
    observed = red(rng, 300, 1).squeeze()
    forecast = 0.7 * observed + 0.5 * red(rng, 300, 1).squeeze()
    observed[7], forecast[100:104] = np.nan, np.nan
    methods, result = judged(observed, forecast=forecast)
    kept = (observed + forecast).notnull() & (
        observed.time.dt.month == 2  # two months before the target month
        if season == 4
        else (observed.time.dt.season == season) | (season == "all")
    )
    o, ours, usual = observed[kept], *(each.isel(time=kept) for each in methods.values())
    outcome = 1.0 * (phase_of(o, -0.5, 0.5) == PHASES)
    brier = [scores.probability.brier_score(each.probability, outcome) for each in (ours, usual)]
    pairs = xr.Dataset({"p": ours.probability, "o": outcome}).to_dataframe()
    bins = pairs.groupby(pairs.p * 5 // 1)
    expected = [
        scores.continuous.correlation.pearsonr(ours.forecast, o),
        scores.continuous.rmse(ours.forecast, o),
        ours.crps.mean(),
        1 - brier[0] / brier[1],
        np.average((bins.p.mean() - bins.o.mean()) ** 2, weights=bins.size()),
        ((ours.low <= o) & (o <= ours.high)).mean(),
    ]
    if season == 4:
        found = result.skill_by_month.sel(target_month=4)
    else:
        found = result.skill.sel(season=season)
    np.testing.assert_allclose(found.sel(model="forecast"), expected)


def test_equally_good_methods_seldom_differ_and_a_better_one_does():
    rng = np.random.default_rng(2)
    observed = red(rng, 480, 300)
    first, second = (0.5 * (observed + red(rng, 480, 300)) for _ in range(2))
    found = judged(observed, forecast=first, other=second)[1]
    found = found.sel(measure=["correlation", "rmse", "crps", "brier_skill"], season="all")
    differs = (found.difference_low > 0) | (found.difference_high < 0)
    share = differs.sel(baseline="other").mean("record")
    assert ((share > 0.02) & (share < 0.09)).all()
    assert (found.difference_high.sel(baseline="climatology", measure="rmse") < 0).mean() > 0.9


def test_an_ensemble_forecast_is_verified_with_the_same_measures():
    rng = np.random.default_rng(3)
    observed = red(rng, 480, 2).rename(record="mode").assign_coords(mode=[1, 2])
    starts = np.arange(1, 470, 5)
    truth = observed.drop_vars("time").isel(
        time=xr.Variable(("start", "lead"), starts[:, None] + [0, 3])
    )
    truth = truth.rename(start="time").assign_coords(
        time=observed.time[starts], lead=("lead", [0, 3], {"units": "months"})
    )
    members = truth + xr.DataArray(
        0.3 * rng.standard_normal((len(starts), 8)), dims=("time", "member")
    )
    found = nlpca.verify_forecast(members, observed, threshold=0.5)
    ours, persistence = (found.sel(model=name) for name in ("forecast", "persistence"))

    def departures(values, of=truth):
        design = np.c_[starts[:, None] % 12 == np.arange(12), starts]
        normal = design @ np.linalg.lstsq(design, of.values.reshape(len(of), -1))[0]
        return values - of.copy(data=normal.reshape(of.shape))

    mean = departures(members.mean("member"))
    np.testing.assert_allclose(ours.correlation, xr.corr(mean, departures(truth), "time"))
    # April is forecast from April at lead 0, and from January at lead 3.
    for lead, month in ((0, 4), (3, 1)):
        errors = (members.mean("member") - truth).sel(lead=lead, time=truth.time.dt.month == month)
        april = ours.skill_by_month.sel(measure="rmse", target_month=4, lead=lead)
        np.testing.assert_allclose(april, (errors**2).mean("time") ** 0.5)
    crps = scores.probability.crps_for_ensemble(members, truth, "member", reduce_dims=["time"])
    np.testing.assert_allclose(ours.crps, crps.transpose("lead", "mode"))
    before = observed[starts - 1].assign_coords(time=truth.time)
    np.testing.assert_allclose(
        persistence.correlation, xr.corr(departures(truth), departures(before, before), "time")
    )
    assert (ours.brier_skill > 0.6).all()
