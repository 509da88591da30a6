import numpy as np
import pytest
import xarray as xr

import nlpca
from nlpca import InputError, remove_drift


@pytest.fixture(scope="module")
def made():
    """Observations, their values at each start and lead, and a drifting model's perfect members."""
    observed = nlpca.simulated_pacific(years=10)[:, 12:18, 30:36].astype(float, keep_attrs=True)
    starts = np.arange(1, 115, 6)
    truth = observed.drop_vars("time")[xr.Variable(("start", "lead"), starts[:, None] + range(4))]
    truth = truth.rename(start="time").assign_coords(
        time=observed.time[starts], lead=("lead", range(4), {"units": "months"})
    )
    drift = truth.lead * truth.time.dt.month * truth.lon / 1000
    runs = truth + drift + xr.DataArray([-1, 1], dims="member") + 273.15
    return observed, truth, runs.drop_attrs(deep=False).assign_attrs(units="K")


def test_a_drift_by_start_month_and_lead_goes_exactly(made):
    observed, truth, runs = made
    corrected = remove_drift(runs, observed=observed)
    np.testing.assert_allclose(corrected.mean("member").transpose(*truth.dims), truth)
    np.testing.assert_allclose(corrected.std("member"), 1)
    assert corrected.units == "degC"


def test_a_start_is_left_out_of_its_own_climatology(made):
    runs = made[2]
    expected = runs[4] - runs[[0, 2, 6, 8, 10, 12, 14, 16, 18]].mean(["time", "member"])
    for found in (remove_drift(runs)[4], remove_drift(runs[4], hindcasts=runs)):
        np.testing.assert_allclose(found.transpose(*expected.dims), expected, atol=1e-9)


@pytest.mark.parametrize("unit", ["days", "months"])
def test_monthly_starts_on_varying_days_go_by_their_month(unit):
    rng = np.random.default_rng(0)
    days = rng.integers(0, 7, 72).astype("m8[D]")
    starts, values = xr.date_range("2000", periods=72, freq="MS") + days, rng.normal(size=(6, 24))
    coords = {"time": starts, "lead": ("lead", [0, 1], {"units": unit})}
    found = remove_drift(xr.DataArray(values.reshape(72, 2), coords))
    np.testing.assert_allclose(found.values.reshape(6, 24), values - (values.sum(0) - values) / 5)


def test_monthly_leads_from_either_side_of_the_first_are_not_mixed():
    days = np.repeat([0, -2] * 3, 12) * np.tile([0, 1], 36)
    starts = xr.date_range("2000", periods=72, freq="MS") + days.astype("m8[D]")
    coords = {"time": starts, "lead": ("lead", [0, 1], {"units": "months"})}
    runs = xr.DataArray(starts.month.values[:, None] + [0.0, 1], coords)
    assert abs(remove_drift(runs)).max() < 1e-12


@pytest.mark.parametrize("step", [1, 12])
def test_corrected_noise_has_no_correlation_with_the_observations(step):
    """Each of 60 modes is a trial of twelve years, with an annual cycle."""
    rng, time = np.random.default_rng(0), xr.date_range("1950", periods=150, freq="MS")
    values = rng.normal(size=(150, 60)) + np.cos(np.pi * np.arange(150) / 6)[:, None]
    observed = xr.DataArray(values, {"time": time, "mode": range(60)})
    coords = {"time": time[:144:step], "lead": ("lead", [0, 1], {"units": "months"})}
    noise = 0.1 * rng.normal(size=(144 // step, 2, 60))
    runs = xr.DataArray(noise, coords | {"mode": range(60)}, ("time", "lead", "mode"))
    found = nlpca.verify_forecast(remove_drift(runs, observed=observed), observed)
    assert abs(found.correlation.sel(model="forecast").mean()) < 0.08


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda runs: remove_drift(runs[0]), "other years"),
        (lambda runs: remove_drift(runs[0], hindcasts=runs[1::2]), "1950-02"),
        (lambda runs: remove_drift(runs, hindcasts=runs[:, :2]), "leads"),
        (lambda runs: remove_drift(runs[:, 0]), "axis `lead`"),
    ],
)
def test_too_few_hindcasts_are_refused(made, call, message):
    with pytest.raises(InputError, match=message):
        call(made[2])


def test_decadal_hindcasts_are_projected_and_verified(data_dir):
    observed = nlpca.open_field(data_dir / "conventions/FOSI.SST.eastern_pacific.nc")
    runs = nlpca.open_field(data_dir / "conventions/CESM-DP-LE.SST.eastern_pacific.nc")
    runs["lead"].attrs["units"] = "years"
    model = nlpca.EOF(n_modes=2, prepare=nlpca.Preparation()).fit(observed)
    found = nlpca.verify_forecast(
        model.transform(remove_drift(runs, observed=observed)), model.scores()
    )
    first = found.sel(lead=1, mode=1)
    assert first.n_verified == 61
    assert first.correlation.sel(model="forecast") > first.correlation.sel(model="persistence")
