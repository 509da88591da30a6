import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from nlpca.errors import InputError
from nlpca.statistics.verification import verify_forecast

TIME = xr.date_range("2000-01-01", periods=24, freq="MS", calendar="noleap")
OBSERVED = xr.DataArray(np.c_[np.arange(24.0), np.zeros(24)], {"time": TIME, "mode": [1, 2]})


def forecast(start=21):
    """Two members that lie 3 either side of a mean, which misses the truth by 4."""
    values = np.zeros((2, 5, 2))
    values[..., 0] = start + np.arange(5) + np.array([[-3], [3]])
    values[..., 1] = 4
    coords = {
        "lead": ("lead", np.arange(5), {"units": "months"}),
        "mode": [1, 2],
        "time": (np.datetime64("2000-01") + start).astype("M8[ns]"),
    }
    return xr.DataArray(values, coords, ("member", "lead", "mode"), attrs={"source": "simulated"})


def test_distances_by_valid_month_and_nan_where_nothing_is_observed():
    result = verify_forecast(forecast(), OBSERVED)
    np.testing.assert_allclose(result["spread"], 3)
    np.testing.assert_allclose(result["distance"], [4, 4, 4, np.nan, np.nan])
    np.testing.assert_allclose(result["member_distance"][:3], 5)
    np.testing.assert_allclose(result["climatology_distance"][:3], [9.5, 10.5, 11.5])
    assert result["n_verified"].values.tolist() == [1, 1, 1, 0, 0]
    assert result.source == "simulated"
    assert verify_forecast(forecast(40), OBSERVED)["distance"].isnull().all()


def test_other_layouts_give_the_same():
    usual = forecast()
    dates = xr.date_range("2001-10-01", periods=5, freq="MS") + np.timedelta64(14, "D")
    bare = usual.drop_vars(["time", "lead"])
    for other in (
        usual.expand_dims("time").transpose(),
        bare.assign_coords(valid_time=("lead", dates)),
        bare.rename(lead="time").assign_coords(time=dates),
        usual.assign_coords(lead=dates.values - usual.time.values),
    ):
        np.testing.assert_allclose(
            verify_forecast(other, OBSERVED)["distance"], [4] * 3 + [np.nan] * 2
        )
    one = verify_forecast(usual.isel(member=0, lead=2), OBSERVED)
    assert (one["spread"].item(), one["distance"].item()) == (0, 5)


def test_several_starts_are_pooled():
    result = verify_forecast(xr.concat([forecast(3) * [1, 0], forecast()], "time"), OBSERVED)
    np.testing.assert_allclose(result["distance"], [8**0.5] * 3 + [0, 0])
    np.testing.assert_allclose(result["distance_by_start"].sel(lead=0), [0, 4])
    assert result["n_verified"].values.tolist() == [2, 2, 2, 1, 1]


@given(st.integers(0, 99))
def test_the_members_error_splits_into_spread_and_the_means_error(seed):
    members = forecast(3).isel(member=[0, 0, 1, 1])
    members = members + np.random.default_rng(seed).normal(size=members.shape)
    members[0, 3:] = np.nan
    result = verify_forecast(members, OBSERVED)
    np.testing.assert_allclose(result.member_distance, np.hypot(result.spread, result.distance))
    assert result["distance"].notnull().all()


@pytest.mark.parametrize("starts", [np.arange(4, 460, 12), np.arange(400, 448)])
def test_knowing_the_annual_cycle_and_the_trend_is_no_skill(starts):
    """Each of 20 modes is a trial."""
    rng, time = np.random.default_rng(0), xr.date_range("1980", periods=480, freq="MS")
    normal = np.arange(480)[:, None] / 50 + 3 * np.cos(np.pi * np.arange(480)[:, None] / 6)
    observed = xr.DataArray(normal + rng.normal(size=(480, 20)), {"time": time, "mode": range(20)})
    values = normal[starts[:, None] + [0, 2]] + rng.normal(size=(30, len(starts), 2, 20))
    coords = {"time": time[starts], "lead": ("lead", [0, 2], {"units": "months"})}
    members = xr.DataArray(values, coords | {"mode": range(20)}, ("member", *coords, "mode"))
    found = verify_forecast(members, observed)
    assert abs(found.correlation.sel(model=["forecast", "persistence"]).mean("mode")).max() < 0.12
    assert found.brier_skill.sel(model="forecast").mean() < 0
    np.testing.assert_allclose(found.climatology_distance, 20**0.5, rtol=0.08)


def test_phase_shares_count_only_members_that_have_one():
    nan = np.nan
    phases = forecast().sel(mode=1, drop=True).copy(data=[[1, 1, 0, nan, nan], [1, -1, 0, -1, nan]])
    shares = verify_forecast(forecast(), OBSERVED, phases=phases)["phase_share"]
    np.testing.assert_array_equal(shares.sel(phase=1), [1, 0.5, 0, 0, nan])
    np.testing.assert_array_equal(shares.sel(phase=-1), [0, 0.5, 0, 1, nan])


def test_refusals():
    usual = forecast()
    for given_, phases, cause in (
        (usual.sel(mode=[1]), None, "one model"),
        (usual.assign_coords(lead=np.arange(5)).drop_attrs(), None, "no known unit"),
        (usual.expand_dims(system=2), None, "system"),
        (usual.values, None, "transform"),
        (usual, usual.sel(mode=1)[:, :2], "PhaseClassifier"),
        (usual, usual.sel(mode=1) / 7, "PhaseClassifier"),
    ):
        with pytest.raises(InputError, match=cause):
            verify_forecast(given_, OBSERVED, phases=phases)
