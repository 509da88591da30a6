import numpy as np
import pytest
import xarray as xr
from scipy import signal, stats

import nlpca
from benchmarks import null_records as records
from nlpca.statistics.estimates import Estimate


def dated(values, freq="MS"):
    time = xr.date_range("1950", periods=len(values), freq=freq)
    return xr.DataArray(values, {"time": time}, ("time", "mode"))


def off_by(angle, truth):
    return abs(np.angle(np.exp(1j * (angle - truth)))).max()


ANGLE = 2 * np.pi * np.arange(600) / 25
ELLIPSE = dated(np.c_[3 * np.cos(ANGLE), 0.1 * np.cos(ANGLE - 0.5)])


def test_in_one_dimension_the_test_of_blocks_is_students():
    blocks = np.random.default_rng(0).normal(0.4, 1, 16)
    assert Estimate.of_mean(blocks).p_value == pytest.approx(stats.ttest_1samp(blocks, 0).pvalue)


def test_noise_is_seldom_an_oscillation():
    kinds = (records.NULLS | records.CURVES).values()
    found = [
        nlpca.oscillation(kind(100 * number + seed)[..., :2])["significant"]
        for number, kind in enumerate(kinds)
        for seed in range(5)
    ]
    assert np.mean(found) <= 0.08


def test_a_band_pass_filter_makes_a_peak_but_no_oscillation():
    band = signal.butter(3, [2 / 60, 2 / 24], "band", output="sos")
    filtered = (dated(signal.sosfiltfilt(band, records.red(seed), axis=0)) for seed in range(20))
    assert sum(nlpca.oscillation(each)["significant"].item() for each in filtered) <= 3


@pytest.mark.parametrize(
    "sampled", [records.with_gaps, records.winters_only, records.pooled_members]
)
def test_a_wave_is_found_with_its_period_however_it_is_sampled(sampled):
    found = [nlpca.oscillation(sampled(seed, records.damped_wave)) for seed in range(10)]
    assert sum(each["significant"].item() for each in found) >= 8
    assert np.median([each["period"] for each in found]) == pytest.approx(40, rel=0.1)
    assert sum(bool(each["period_low"] < 40 < each["period_high"]) for each in found) >= 7


@pytest.mark.parametrize("period", [9, 18, 28, 60])
def test_winter_months_alone_give_the_period_and_not_its_alias(period):
    wave = records.winters_only(0, lambda seed: records.steady_wave(seed, 0.5, period))
    found = nlpca.oscillation(wave[:, :2])
    assert found["period"].item() == pytest.approx(period, rel=0.02)
    assert found["period_high"] / found["period_low"] < 1.1


def test_a_45_day_wave_in_noise_of_twice_its_size_has_its_period():
    angle = 2 * np.pi * np.arange(7300) / 45
    noise = records.red(0, 7300).values[:, :2] / records.SPREAD[:2]
    wave = dated(np.c_[np.cos(angle), np.sin(angle)] + np.sqrt(2) * noise, "D")
    found = nlpca.oscillation(wave)
    assert found["period_low"] < 45 < found["period_high"]
    assert found["period"].item() == pytest.approx(45, rel=0.1)
    assert found["period"].attrs["units"] == "days"
    angle = np.arctan2(wave[:, 1], wave[:, 0])
    assert nlpca.cycle_period(angle) == pytest.approx(45, rel=0.1)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_phase_runs_evenly_forwards_from_the_first_series_peak(sign):
    found = nlpca.oscillation(ELLIPSE * [1, sign])
    assert off_by(found["phase"], ANGLE) < 0.06  # the trend takes a little from the ends
    np.testing.assert_allclose(found["amplitude"], np.sqrt(2), rtol=0.06)


def test_the_origin_is_an_angle_or_another_series_peak():
    phase = nlpca.oscillation(ELLIPSE)["phase"]
    assert off_by(nlpca.oscillation(ELLIPSE, origin=1.0)["phase"], phase - 1) < 1e-9
    index = ELLIPSE[:, 0].copy(data=5 + np.cos(ANGLE - 2))[100:]
    assert off_by(nlpca.oscillation(ELLIPSE, origin=index)["phase"], phase - 2) < 0.01


def test_a_wave_is_found_behind_larger_noise():
    wave = records.steady_wave(0, noise=0.3)
    wave[:, 5] *= 10
    found = nlpca.oscillation(wave.roll(series=3))
    assert found["period"].item() == pytest.approx(40, rel=0.05)
    assert (
        abs(np.mean(np.exp(1j * (found["phase"].values - 2 * np.pi * np.arange(600) / 40)))) > 0.9
    )


@pytest.mark.parametrize("seed", range(3))
def test_rotation_units_trends_and_order_change_nothing(seed):
    def numbers(series):
        return nlpca.oscillation(series)[["p_value", "period", "period_high"]].to_array().values

    rng, wave = np.random.default_rng(seed), records.damped_wave(seed)
    rotated = wave.copy(data=wave.values @ np.linalg.qr(rng.normal(size=(10, 10)))[0])
    trends = np.vander(np.linspace(0, 3, 600), 3) @ rng.normal(size=(3, 10))
    for changed in (rotated, wave + trends, wave[rng.permutation(600)].T):
        np.testing.assert_allclose(numbers(changed), numbers(wave), rtol=1e-6)
    np.testing.assert_allclose(numbers(wave[:, :2] * [1e14, 1]), numbers(wave[:, :2]), rtol=1e-6)


def test_copies_of_a_member_add_no_evidence():
    wave = records.damped_wave(0)
    alone, pooled = (nlpca.oscillation(each) for each in (wave, wave.expand_dims(member=4)))
    assert pooled["p_value"].item() == pytest.approx(alone["p_value"].item())
    assert pooled["phase"].dims == ("time", "member")


def test_times_that_lack_a_series_are_counted(caplog):
    holed = ELLIPSE.copy()
    holed[10:13, 1] = np.nan
    assert nlpca.oscillation(holed)["phase"].count() == 597
    assert "3 of 600" in caplog.text


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        (ELLIPSE.values, {}, "must be a DataArray"),
        (ELLIPSE[:, 0], {}, "2 to 100 series"),
        (ELLIPSE.expand_dims(level=2), {}, "2 to 100 series"),
        (ELLIPSE[:19], {}, "at least 20 times"),
        (ELLIPSE * [1, 0], {}, "along one line"),
        (ELLIPSE[:, [0, 0]], {}, "along one line"),
        (ELLIPSE * [1, np.nan], {}, "At no time"),
        (ELLIPSE + np.array([0, np.inf]), {}, "infinite"),
        (ELLIPSE[[0, *range(600)]], {}, "more than once"),
        (ELLIPSE.assign_attrs(lags="0, 3"), {}, "without lags"),
        (ELLIPSE, {"origin": "1997"}, "angle in radians or a series"),
        (ELLIPSE, {"origin": ELLIPSE}, "one series"),
        (ELLIPSE, {"level": 90}, "level"),
    ],
)
def test_bad_input_is_refused(scores, options, message):
    with pytest.raises(nlpca.InputError, match=message):
        nlpca.oscillation(scores, **options)


def test_the_observed_qbo(data_dir):
    winds = nlpca.open_field(data_dir / "qbo_winds_1953-2024.nc", variable="u")
    winds = winds.sel(time=slice("1956", "2000"), pressure=[70, 50, 40, 30, 20, 15, 10])
    found = nlpca.oscillation(winds)
    assert found["p_value"] < 0.001
    assert found["period"].item() == pytest.approx(28, abs=0.5)


@pytest.mark.parametrize("months", [range(1, 13), [12, 1, 2]], ids=["all year", "winters"])
def test_the_observed_mjo(data_dir, months):
    file = data_dir / "indices/rmm.74toRealtime.txt"
    rmm = xr.concat([nlpca.read_index(file, column=n) for n in (1, 2)], "mode").T
    found = nlpca.oscillation(rmm[rmm["time.month"].isin(months)])
    assert found["p_value"] < 0.001
    assert found["period"].item() == pytest.approx(50, rel=0.1)


def test_the_scores_of_lagged_noise_are_refused():
    scores = nlpca.EOF(n_modes=2, lags=range(0, 25, 3)).fit_transform(records.red(0))
    with pytest.raises(nlpca.InputError, match="without lags"):
        nlpca.oscillation(scores)


@pytest.mark.parametrize(
    ("freq", "units"),
    [("YS", "years"), ("QS", "3 months"), ("MS", "months"), ("7D", "7 days"), ("6h", "6 hours")],
)
def test_the_period_names_its_time_step(freq, units):
    period = nlpca.oscillation(dated(ELLIPSE.values[:200], freq))["period"]
    assert period.item() == pytest.approx(25, rel=0.05) and period.units == units
