import numpy as np
import pytest
import xarray as xr

import nlpca
from benchmarks import null_records as records
from nlpca.models.nlpca.findings import loop_findings
from nlpca.models.nlpca.loops import loop_test


def loop(record, **options):
    quick = {"hidden": 2, "penalty": 0, "n_members": 2, "patience": 3, "n_surrogates": 0}
    return nlpca.NLPCA(circular=True, **quick | options).fit(record)


def test_a_loop_has_the_verdict_of_its_series_whatever_the_seed_or_lags(tmp_path):
    wave = records.damped_wave(0)
    expected = nlpca.oscillation(wave)
    loop(wave, seed=1, n_members=6, lags=[0, 5, 10]).save(tmp_path / "loop.nc")
    for model in (loop(wave), nlpca.load(tmp_path / "loop.nc")):
        test = loop_test(model)
        for name in ("p_value", "period", "period_low", "period_high"):
            assert test[name] == pytest.approx(expected[name].item(), rel=1e-3)
        assert f"a period of {test['period']:.1f} months" in loop_findings(test)
        assert "follows that cycle" in loop_findings(test)


def test_a_loop_through_noise_is_told_from_a_cycle_in_later_pcs():
    wave = records.damped_wave(0, noise=0.1, period=10)
    wave[:, 2:4] = 2 * records.red(1, memory=0.3).values[:, :2] / records.SPREAD[:2]
    test = loop_test(loop(wave))
    assert test["period"] == pytest.approx(10, rel=0.1)
    assert "does not follow that cycle" in loop_findings(test)


def test_lagged_noise_turns_but_its_loop_is_no_oscillation():
    model = loop(records.bent(0), lags=range(0, 25, 3))
    assert nlpca.oscillation(model.eof.scores().drop_attrs())["significant"]
    assert "may be chance" in loop_findings(loop_test(model))


def test_a_loop_through_scattered_times_is_untested():
    scattered = np.cumsum(np.tile([2, 3], 100))
    assert "untested" in loop_findings(loop_test(loop(records.steady_wave(0)[scattered])))


def test_the_summary_and_the_printed_model_give_the_test_of_turning():
    wave = records.damped_wave(0)
    model, expected = loop(wave, n_modes=2, n_surrogates=19), nlpca.oscillation(wave)
    for table in (model.summary(), model.significance()):
        np.testing.assert_allclose(table["p_value"], [expected["p_value"], np.nan], rtol=1e-3)
        assert table["verdict"].values.tolist() == ["significant", "untested"]
    assert "Mode 1 is a closed loop" in str(model)
    assert f"a period of {expected['period']:.1f} months" in str(model)
    assert loop(records.bent(0), n_surrogates=19).summary()["verdict"] == "not significant"


def test_a_loops_scores_are_angles_and_its_period_is_a_time():
    wave = records.damped_wave(0)
    weekly = wave.assign_coords(time=xr.date_range("2000", periods=len(wave), freq="7D"))
    model = loop(weekly)
    assert model.scores().units == model.transform(weekly[:5]).units == "radians"
    assert "units" not in model.eof.scores().attrs
    assert nlpca.plot.series(model.scores()).axes[0].get_ylabel() == "Angle (radians)"
    assert f"a period of {7 * loop_test(model)['period']:.1f} days" in str(model)
