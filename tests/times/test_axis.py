import cftime
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from sklearn.dummy import DummyClassifier

import nlpca
from nlpca import EOF, InputError, Preparation
from nlpca.times.axis import TimeAxis
from nlpca.times.blocks import jackknife
from nlpca.times.calendar import as_written, date_keys, elapsed
from tests.made import make_field

CALENDARS = ["proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"]


def dated(values, time):
    return xr.DataArray(np.asarray(values, float), {"time": time}, "time")


@given(st.sampled_from(CALENDARS), st.lists(st.integers(0, 10**11), min_size=2, max_size=9))
def test_seconds_are_counted_as_cftime_counts_them(calendar, seconds):
    dates = cftime.num2date(seconds, "seconds since 0001-01-01", calendar)
    counted = elapsed(keys := date_keys(xr.DataArray(dates)), calendar)
    assert np.diff(counted).tolist() == np.diff(seconds).tolist()
    assert as_written(counted, calendar).tolist() == keys.tolist()


@pytest.mark.parametrize(
    ("days", "per_year"),
    [((1, 15), 24), ((8, 23), 24), ((5, 15, 25), 36), ((10, 20, 31), 36), (range(1, 27, 5), 72)],
)
def test_steps_within_a_month_are_regular_wherever_they_are_stamped(days, per_year):
    months = pd.date_range("1999", "2004-12", freq="MS")
    time = [month.replace(day=min(day, month.days_in_month)) for month in months for day in days]
    axis = TimeAxis.of(dated(np.zeros(len(time)), time))
    assert axis.steps_per_year == per_year
    assert axis.steps.tolist() == list(range(1999 * per_year, 2005 * per_year))


def test_a_period_does_not_outlive_a_further_average(field):
    seasons = nlpca.as_field(field.resample(time="QS-DEC").mean(), period="JJA")
    assert TimeAxis.of(seasons).period == "DJF MAM JJA SON"
    for data in (seasons, nlpca.as_field(field)):
        assert TimeAxis.of(data.resample(time="YS").mean()).period is None
    assert TimeAxis.of(nlpca.as_field(field).rolling(time=3).mean()[1::12]).period is None


def test_a_monthly_model_takes_decembers_that_were_picked_from_months():
    field = nlpca.as_field(make_field(120))
    model = EOF(n_modes=2, prepare=Preparation()).fit(field)
    picked = model.transform(field[[11, 47, 95]])
    np.testing.assert_allclose(picked, model.scores()[[11, 47, 95]], atol=1e-4)


def test_year_numbers_can_declare_a_season(monthly):
    index = monthly(np.arange(60.0))
    summers = nlpca.as_field(xr.DataArray(np.zeros(3), {"year": [2001, 2002, 2003]}), period="JJA")
    assert nlpca.match_months(index, summers.time).values.tolist() == [18, 30, 42]
    with pytest.raises(InputError, match="dates are monthly"):
        nlpca.as_field(index, period="DJF")


def test_a_lag_moves_the_months_that_are_averaged():
    field = make_field(240)
    winters = Preparation(anomalies=False, season="DJF").fit_transform(field[:, 2, 2])
    springs = Preparation(anomalies=False, season="MAM").fit_transform(field)[1:, 3, 3]
    r = nlpca.regress(field, winters, lag=3)["correlation"][3, 3]
    assert r.item() == pytest.approx(np.corrcoef(winters, springs)[0, 1], abs=1e-5)


def test_a_lead_counts_from_the_end_of_an_annual_mean(monthly):
    field = nlpca.as_field(make_field(20, start="2000", freq="YS"), period="annual")
    is_february = monthly(np.arange(252) % 12 == 1) & (monthly(np.arange(252)) > 24)
    always = DummyClassifier(strategy="constant", constant=1)
    model = nlpca.PhaseClassifier(embedding=EOF(n_modes=1), classifier=always, lead=2)
    assert model.fit(field, is_february).score(field, is_february) == 19 / 20


@pytest.mark.parametrize(
    ("call", "notice"),
    [
        (lambda x: Preparation(season="DJF").fit(x), "2 of 5 DJF means"),
        (lambda x: Preparation(running_mean=5).fit(x), "4 of 48 times"),
        (lambda x: EOF(lags=[0, 6]).fit(x), "6 of 48 samples"),
        (lambda x: EOF().fit({"a": x, "b": x[8:]}), "8 of 48 times of 'a'"),
        (lambda x: nlpca.regress(x, x[:40, 2, 2]), "8 of 48 times"),
    ],
)
def test_whatever_is_dropped_is_counted_once(field, caplog, call, notice):
    call(field)
    assert caplog.text.count("Left out") == caplog.text.count(f"Left out {notice}") == 1


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"low_pass": 20}, [45, 400]),
        ({"high_pass": 100}, [8, 45]),
        ({"low_pass": 20, "high_pass": 100}, [45]),
    ],
)
def test_a_lanczos_filter_keeps_its_band_and_says_how_far_it_sees(options, kept):
    days = np.arange(1500)
    waves = {period: np.sin(2 * np.pi * days / period) for period in (8, 45, 400)}
    series = dated(sum(waves.values()), pd.date_range("2000", periods=len(days)))
    filtered = Preparation(anomalies=False, filter_length=201, **options).fit_transform(series)
    np.testing.assert_allclose(filtered, sum(waves[period] for period in kept)[100:-100], atol=0.03)
    assert filtered.attrs["look_ahead"] == 100


def test_a_filter_on_disk_and_beside_gaps(out_of_core):
    field = make_field(200, freq="D")
    field[90, 2, 2] = np.nan
    prepare = Preparation(anomalies=False, low_pass=10)
    filtered = prepare.fit_transform(field)
    weights = signal.firwin(23, 1 / 10, window="lanczos", fs=1)[1:-1]
    np.testing.assert_allclose(filtered[:, 3, 3], np.convolve(field[:, 3, 3], weights, "valid"))
    assert filtered[:, 2, 2].isnull().sum() == 1
    assert abs(filtered[:, 2, 2] - 27).max() < 2
    np.testing.assert_allclose(prepare.transform(field.chunk(time=50)), filtered, rtol=1e-6)


def test_drift_tells_apart_the_starts_of_one_month():
    starts = pd.DatetimeIndex([f"{y}-05-{d}" for y in range(2000, 2006) for d in (1, 11, 21, 31)])
    lead = ("lead", range(3), {"units": "days"})
    runs = xr.DataArray(starts.day.values[:, None] * [1.0, 2, 3], {"time": starts, "lead": lead})
    assert abs(nlpca.remove_drift(runs)).max() < 1e-12
    mondays = pd.date_range("2000", "2006", freq="W-MON")
    years = xr.DataArray(mondays.year.values[:, None] * np.ones(3), {"time": mondays, "lead": lead})
    in_june = nlpca.remove_drift(years).sel(time="2000-06")
    np.testing.assert_allclose(in_june, 2000 - np.mean(range(2001, 2006)))


def test_persistence_starts_from_the_start_whichever_leads_are_selected(monthly):
    observed = monthly(np.random.default_rng(0).normal(size=240)).expand_dims(mode=[1])
    starts = np.arange(4, 220, 12)
    coords = {"time": observed.time.values[starts], "lead": ("lead", range(9), {"units": "months"})}
    truth = observed.values[0]
    runs = xr.DataArray(truth[starts[:, None] + range(9)], coords).expand_dims(mode=[1])
    expected = np.corrcoef(signal.detrend([truth[starts - 1], truth[starts + 6]]))[0, 1]
    for some in (runs, runs.sel(lead=[6, 7]), runs.sel(lead=6)):
        found = nlpca.verify_forecast(some, observed)["correlation"]
        assert found.sel(model="persistence", lead=6).item() == pytest.approx(expected)


def test_the_jackknife_of_a_mean_is_its_standard_error_without_the_empty_blocks():
    values = np.random.default_rng(0).normal(size=9)
    without = np.r_[(values.sum() - values) / 8, values.mean()]
    error, degrees_of_freedom = jackknife(without, np.arange(10) < 9)
    assert error == pytest.approx(values.std(ddof=1) / 3)
    assert 2 <= degrees_of_freedom <= 8


@given(st.integers(0, 99), st.sampled_from([0.004, 0.02, 0.1, 0.3, 0.6]))
def test_days_that_were_picked_from_a_record_stay_days(seed, share):
    random = np.random.default_rng(seed)
    index = dated(random.normal(size=3000), pd.date_range("2000", periods=3000))
    picked = index[np.sort(random.choice(3000, round(3000 * share), replace=False))]
    np.testing.assert_array_equal(nlpca.match_months(index, picked.time), picked)


def test_picked_days_suit_a_daily_model_and_no_monthly_one():
    days = make_field(1100, freq="D")
    model, some = EOF(n_modes=1, prepare=Preparation()).fit(days), [17, 200, 433]
    np.testing.assert_allclose(model.transform(days[some]), model.scores()[some], atol=1e-4)
    with pytest.raises(InputError, match="is for monthly data"):
        EOF(n_modes=1).fit(make_field()).transform(days[some])


def test_winters_of_unlike_lengths_go_together_and_can_be_thinned():
    field = make_field(240)
    short, long = (
        Preparation(anomalies=False, season=season).fit_transform(field[:, 2, 2])
        for season in ("DJF", "NDJFM")
    )
    np.testing.assert_array_equal(nlpca.match_months(short, long.time), short)
    np.testing.assert_allclose(nlpca.match_months(field[:, 2, 2], short[::2].time), short[::2])
    with pytest.raises(InputError, match="undeclared period"):
        nlpca.match_months(field[:, 2, 2], short.resample(time="2YS").mean().time)


def test_weeks_meet_days_once_their_edges_are_known():
    days = dated(np.arange(700), pd.date_range("2000-01-03", periods=700))
    weeks = days.resample(time="7D").mean()
    with pytest.raises(InputError, match="may start or end"):
        nlpca.match_months(days, weeks.time)
    ends = weeks.assign_coords(time=weeks.time + pd.Timedelta(days=7))
    for known in (nlpca.as_field(weeks, stamps="start"), nlpca.as_field(ends, stamps="end")):
        np.testing.assert_allclose(nlpca.match_months(days, known.time), weeks)
    mondays = nlpca.as_field(days[::7], period="daily")
    np.testing.assert_allclose(nlpca.match_months(days, mondays.time), mondays)


@pytest.mark.parametrize(("first", "spelled"), [("OCT", "ONDJFMAMJJAS"), ("JUL", "JASONDJFMAMJ")])
def test_years_that_start_in_another_month_are_spelled_out(first, spelled):
    months = dated(np.arange(120), pd.date_range("2000", periods=120, freq="MS"))
    years = months.resample(time=f"YS-{first}").mean()[1:-1]
    with pytest.raises(InputError, match="Spell out"):
        nlpca.as_field(years, period="annual")
    declared = nlpca.as_field(years, period=spelled)
    np.testing.assert_allclose(nlpca.match_months(months, declared.time), years)


def test_a_year_number_holds_its_seasons_middle_month(tmp_path):
    months = dated(np.arange(120), pd.date_range("2000", periods=120, freq="MS"))
    (table := tmp_path / "ndj.txt").write_text("year value\n2001 23\n2002 35\n2003 47\n")
    winters = nlpca.read_index(table, period="NDJ")
    np.testing.assert_allclose(nlpca.match_months(months, winters.time), winters)
    with pytest.raises(InputError, match="A date in January"):
        nlpca.as_field(months[::12], period="NDJ")
