import numpy as np
import pytest
import xarray as xr

import nlpca
from benchmarks import null_records as records


@pytest.mark.parametrize("direction", [1, -1])
def test_phases_run_forward_in_time_whichever_way_the_angle_turns(monthly, direction):
    turned = 2 * np.pi * (np.arange(96) + 0.5) / 16 - np.pi
    angle = monthly((direction * turned + np.pi) % (2 * np.pi) - np.pi)
    field = monthly(np.arange(96.0) % 16, calendar="noleap") * xr.DataArray([1, 2], dims="x")
    found = nlpca.phase_composites({"a": field[16:]}, angle, n_phases=4)["a"]
    np.testing.assert_allclose(found[:, 0], [1.5, 5.5, 9.5, 13.5])
    assert found["n_samples"].values.tolist() == [20] * 4
    assert nlpca.cycle_period(angle.drop_isel(time=range(30, 37))) == pytest.approx(16, rel=0.005)


def test_an_angle_must_be_one_series_of_consecutive_times(monthly):
    with pytest.raises(nlpca.InputError, match="one labelled series"):
        nlpca.cycle_period(monthly(np.arange(9.0)).expand_dims(mode=2))
    with pytest.raises(nlpca.InputError, match="no two times in a row"):
        nlpca.cycle_period(monthly(np.arange(9.0))[[0, 2, 5, 8]])
    with pytest.raises(nlpca.InputError, match="never changes"):
        nlpca.cycle_period(monthly(np.ones(30)))


@pytest.mark.parametrize("record", [records.damped_wave, records.steady_wave])
def test_only_cells_that_follow_the_cycle_are_significant(record):
    wave = record(0)
    phase = nlpca.oscillation(wave[:, :2])["phase"]
    found = nlpca.phase_composites(wave, phase)
    assert found["significant"].sel(phase=[1, 4, 5, 8]).isel(series=0).sum() >= 3
    assert found["significant"][:, 2:].mean() < 0.05
    lazy = nlpca.phase_composites(wave.chunk(time=100) + 1000, phase)
    np.testing.assert_allclose(lazy["p_value"], found["p_value"], rtol=1e-6)
    assert (
        "significant" not in nlpca.phase_composites(wave, phase, false_discovery_rate=None).coords
    )


def test_weak_times_and_empty_phases_are_left_out_of_pooled_members():
    wave = records.pooled_members(0, records.damped_wave)
    cycle = nlpca.oscillation(wave)
    kept = (cycle["amplitude"] > 1) & (cycle["phase"] < 0.75 * np.pi)
    found = nlpca.phase_composites(wave.isel(series=0), cycle["phase"].where(kept))
    assert found["n_samples"].sum() == kept.sum()
    assert found["p_value"].isnull().values.tolist() == [False] * 7 + [True]
    assert found["significant"].sel(phase=[1, 4, 8]).values.tolist() == [True, True, False]
