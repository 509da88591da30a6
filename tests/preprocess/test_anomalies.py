import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from nlpca.errors import InputError
from nlpca.models.eof import EOF
from nlpca.preprocess.anomalies import anomalies, climatology
from nlpca.reading.field_files import open_field
from tests.made import as_downloaded, assert_same, kelvin, make_curvilinear, make_field


def by_groupby(field, base=slice(None), key="time.month"):
    field = field.astype(float)
    return field.groupby(key) - field.sel(time=base).groupby(key).mean()


@given(month=st.integers(1, 12), length=st.integers(24, 60), hidden=st.sampled_from([0, 0.1]))
def test_any_start_and_length_equals_groupby(month, length, hidden):
    field = make_field(length, start=f"1990-{month}")
    field = field.where(np.random.default_rng(length).random(field.shape) >= hidden)
    before = field.copy()
    assert_same(anomalies(field), by_groupby(field), atol=1e-6)
    xr.testing.assert_identical(field, before)


def test_missing_months_and_a_base_period(field):
    field = field.drop_isel(time=[40, 41])
    assert_same(anomalies(field, base=(1990, 1991)), by_groupby(field, slice("1990", "1991")))


def test_pascals_in_float32_lose_nothing(field):
    pressure = (field + 101300).assign_attrs(units="Pa")
    assert anomalies(pressure).dtype == np.float32
    assert_same(anomalies(pressure), by_groupby(pressure), atol=1e-6)


@pytest.mark.parametrize("base", [None, (1991, 1992)])
@pytest.mark.parametrize(("freq", "size"), [("MS", 48), ("D", 1461), ("12h", 2922)])
def test_a_pure_trend_leaves_no_sawtooth_even_with_gaps(freq, size, base):
    field = make_field(size, freq=freq)[:, 1:].astype(float)
    years = np.arange(size) / (size / 4)
    field[:] = (years + np.cos(2 * np.pi * years))[:, None, None]
    field[size // 8 : size // 3, 0, 0] = np.nan
    # Days are placed in a year of 365, so 29 February is off by one.
    assert abs(anomalies(field, detrend=1, base=base)).max() < (1e-9 if freq == "MS" else 0.02)


def test_an_array_that_the_user_opened(field):
    result = anomalies(as_downloaded(field.fillna(-1000).assign_attrs(source="simulated")))
    assert_same(result.assign_coords(lon=result.lon % 360).sortby("lon"), anomalies(field))
    assert (result.units, result.source) == ("degC", "simulated")


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
@pytest.mark.parametrize(("freq", "n_times"), [("D", 705), ("D", 800), ("7D", 260)])
def test_a_short_daily_record_keeps_its_variance(calendar, freq, n_times):
    time = xr.date_range("1991", periods=n_times, freq=freq, calendar=calendar)
    weather = make_field(n_times, freq=freq).assign_coords(time=time)
    weather = 0 * weather + np.random.default_rng(0).standard_normal(weather.shape)
    angle = 2 * np.pi * weather.time.dt.dayofyear / (360 if calendar == "360_day" else 365)
    result = anomalies(weather + 20 + 8 * np.cos(angle - 1) + 2 * np.sin(2 * angle))
    # Nine coefficients take that many degrees of freedom from the weather.
    assert ((result - weather) ** 2).mean().item() == pytest.approx(9 / n_times, rel=0.3)


def test_the_daily_climatology_is_each_cell_s_least_squares_fit():
    field = make_field(1095, freq="D", start="1993")
    field = field.where(np.random.default_rng(0).random(field.shape) > 0.2)
    field[field.time.dt.month == 2, 1, 1] = np.nan
    angles = 2 * np.pi * np.outer(field.time.dt.dayofyear, range(1, 5)) / 365
    design = np.column_stack([np.ones(1095), np.cos(angles), np.sin(angles)])
    for cell, result in zip(field[:, 1, :2].T.values, anomalies(field)[:, 1, :2].T, strict=True):
        seen = np.isfinite(cell)
        expected = cell - design @ np.linalg.lstsq(design[seen], cell[seen])[0]
        np.testing.assert_allclose(result, expected, atol=1e-5)
    assert climatology(field)[:, 1, 1].isnull().sum() == 28


def test_leap_days_do_not_shift_the_daily_climatology():
    field = make_field(1461, freq="D")
    time = field.time.dt
    day = time.dayofyear - (time.is_leap_year & (time.dayofyear > 59))
    assert abs(anomalies(field * 0 + 100 * np.sin(2 * np.pi * day / 365))).max() < 1e-9


def test_daily_winters_get_a_climatology_of_their_own_days():
    field = make_field(1500, freq="D")
    winters = field[field.time.dt.month.isin([12, 1, 2])]
    assert anomalies(winters).std().item() == pytest.approx(anomalies(field).std().item(), rel=0.1)
    with pytest.raises(InputError, match="lacks dayofyear"):
        anomalies(field, climatology=climatology(winters))


def test_the_daily_cycle_is_removed_as_it_changes_with_the_season(saved):
    field = make_field(2920, freq="6h", start="1993", lon=[0, 30])
    time = field.time.dt
    cycle = np.cos(2 * np.pi * time.hour / 24) * (5 + 3 * np.sin(2 * np.pi * time.dayofyear / 365))
    assert_same(anomalies(field + cycle), anomalies(field))
    normals = xr.load_dataarray(saved(climatology(field + cycle)))
    assert normals.dims == ("dayofyear", "hour", "lat", "lon")
    assert_same(anomalies((field + cycle)[7], climatology=normals), anomalies(field)[7])
    with pytest.raises(InputError, match="times of day"):
        anomalies(field.resample(time="D").mean(), climatology=normals)


@pytest.mark.parametrize("days", [np.arange(1, 366), np.arange(1, 366, 7)])
def test_daily_and_weekly_climatologies_of_version_0_1_apply(days):
    field = make_field(365, freq="D", start="1993")
    normals = field[days - 1].rename(time="dayofyear").assign_coords(dayofyear=days)
    expected = field - normals.values[np.arange(365) // (days[1] - 1)]
    assert_same(anomalies(field, climatology=normals.assign_attrs(anomaly_rms=0.7)), expected)


def test_annual_data():
    annual = make_field(9, freq="YS")
    assert_same(anomalies(annual), annual - annual.mean("time"))


def test_members_share_one_climatology(field):
    ensemble = xr.concat([field + 1, field - 1], "realization")
    assert_same(anomalies(ensemble).isel(member=0), anomalies(field) + 1)


@pytest.mark.parametrize("reopen", [xr.load_dataarray, open_field])
def test_a_saved_climatology_fits_other_grids_and_units(field, saved, reopen):
    pacific = field.sel(lat=slice(-10, 20), lon=slice(120, 270))
    normals = reopen(saved(climatology(pacific)))
    result = anomalies(as_downloaded(kelvin(field[-5:])), climatology=normals)
    assert_same(result, anomalies(pacific)[-5:])
    assert result.units == "degC"
    assert_same(anomalies(field[7], climatology=normals), anomalies(pacific)[7])


def test_a_climatology_made_with_xarray(field):
    normals = field.groupby("time.month").mean()
    assert_same(anomalies(field[:3], climatology=normals), anomalies(field)[:3])


def test_a_curvilinear_climatology_crops_new_data():
    ocean = make_curvilinear()
    part = ocean.isel(j=slice(2, 6), i=slice(3, 9))
    new = ocean.rename(j="y", i="x").isel(y=slice(None, None, -1))
    assert_same(anomalies(new, climatology=climatology(part)), anomalies(part))


START = pd.Timestamp("1992-11-01")
VALID = pd.date_range(START, periods=4, freq="MS")
DAYS = (VALID - START).days.values
LEADS = {
    "valid_time": {"lead": range(4), "valid_time": ("lead", VALID), "time": START},
    "time along lead": {"lead": range(4), "time": ("lead", VALID)},
    "months": {"lead": ("lead", range(4), {"units": "months"}), "time": START},
    "IRI": {"L": ("L", np.arange(4) + 0.5, {"units": "months"}), "S": START},
    "Copernicus": {"forecastMonth": range(1, 5), "forecast_reference_time": START},
    "timedelta": {"step": VALID - START, "time": START},
    "days": {"lead_time": ("lead_time", DAYS, {"units": "days"}), "init": START},
}


def forecast_of(field, coords):
    truth = field.sel(time=VALID).drop_vars("time").rename(time=next(iter(coords)))
    return xr.concat([truth, truth + 0.5], "number").assign_coords(coords)


@pytest.mark.parametrize("through_file", [False, True])
@pytest.mark.parametrize("form", LEADS)
def test_forecasts_go_by_their_valid_month(field, saved, form, through_file):
    forecast = forecast_of(field, LEADS[form])
    forecast = open_field(saved(forecast)) if through_file else forecast
    model = EOF(n_modes=2).fit(anomalies(field))
    scores = model.transform(anomalies(forecast, climatology=climatology(field)))
    assert scores.dims == ("member", "lead", "mode")
    np.testing.assert_allclose(scores[0], model.scores().sel(time=VALID), atol=1e-4)


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
def test_forecasts_from_several_starts(field, calendar):
    starts = [field[at : at + 4].drop_vars("time").rename(time="lead") for at in (10, 12)]
    time = field.convert_calendar(calendar).time[[10, 12]]
    forecast = xr.concat(starts, time).assign_coords(lead=pd.to_timedelta([5, 35, 65, 95], "D"))
    result = anomalies(forecast, climatology=climatology(field))
    np.testing.assert_allclose(result[1], anomalies(field)[12:16], atol=1e-5)
    one_lead = anomalies(forecast.isel(lead=2), climatology=climatology(field))
    np.testing.assert_array_equal(one_lead, result[:, 2])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda f: anomalies(f[:23]), "two years"),
        (lambda f: anomalies(f, detrend="quadratic"), "detrend='quadratic' is not known"),
        (lambda f: anomalies(f, climatology=climatology(f), detrend=True), "Preparation"),
        (lambda f: anomalies(f, base=(1990, 1990)), "two years"),
        (lambda f: anomalies(f, base=(1961, 1980)), "base=.* is empty"),
        (lambda f: anomalies(f.where(f.time != f.time[3], np.inf)), "infinite"),
        (lambda f: anomalies(f[[0, 0, *range(30)]]), "more than once"),
        (lambda f: anomalies(f.drop_vars("time")), "no dates"),
        (lambda f: anomalies(f.to_dataset()), "Pick a variable"),
        (lambda f: anomalies(f, climatology=climatology(f[:6])), r"lacks month \[7,"),
        (lambda f: anomalies(f[:, 1:], climatology=climatology(f)), "another grid"),
        (lambda f: anomalies(anomalies(f), climatology=climatology(f)), "raw values"),
        (lambda f: anomalies(anomalies(f), climatology=climatology(kelvin(f))), "raw values"),
        (lambda f: anomalies(f + 273.15, climatology=climatology(f)), "units"),
        (lambda f: anomalies(f.assign_attrs(units="Pa"), climatology=climatology(f)), "converted"),
        (lambda f: anomalies(f, climatology=climatology(make_field(730, freq="D"))), "daily"),
        (
            lambda f: anomalies(
                forecast_of(f, {"lead": range(4), "time": START}), climatology=climatology(f)
            ),
            "no known unit",
        ),
    ],
)
def test_bad_input_names_its_cause(field, call, cause):
    with pytest.raises(InputError, match=cause):
        call(field)


@pytest.mark.parametrize("form", LEADS)
def test_one_lead_of_an_opened_forecast_keeps_its_month(field, saved, form):
    one = open_field(saved(forecast_of(field, LEADS[form]))).isel(member=0, lead=2)
    result = anomalies(one, climatology=climatology(field))
    np.testing.assert_allclose(result, anomalies(field).sel(time=VALID[2]), atol=1e-5)
