"""Time axes as other programs write them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from nlpca.datasets.simulated import simulated_pacific
from nlpca.errors import InputError
from nlpca.grids.axes import as_field
from nlpca.grids.regions import select_region
from nlpca.preprocess.anomalies import anomalies
from nlpca.reading.field_files import open_field
from nlpca.times.calendar import is_dates, month_number
from nlpca.times.leads import valid_time
from tests.made import assert_same, make_field

START = {"standard_name": "forecast_reference_time"}


def numbered(field, numbers, **attrs):
    return field.assign_coords(time=("time", np.asarray(numbers), attrs))


def digits(field, form):
    return field.indexes["time"].strftime(form).astype(int)


def months_of(dates):
    return [str(date)[:7] for date in np.ravel(dates)]


def equal_steps(field, step, offset=0.0, **attrs):
    return numbered(
        field, np.arange(len(field)) * step + offset, units="days since 1990-1-1", **attrs
    )


def from_wrf(field):
    minutes = (field.indexes["time"] - pd.Timestamp("1990")).days * 1440.0
    elapsed = ("Time", minutes, {"units": "minutes since 1990-01-01 00:00:00"})
    return field.drop_vars("time").rename(time="Time").assign_coords(XTIME=elapsed)


def from_wrf_as_text(field):
    text = field.indexes["time"].strftime("%Y-%m-%d_%H:%M:%S").values.astype("S19")
    return field.drop_vars("time").rename(time="Time").to_dataset().assign(Times=("Time", text))


def accumulated(field):
    valid, step = field.indexes["time"] + pd.Timedelta(hours=6), pd.Timedelta(hours=12)
    return field.assign_coords(
        time=("time", valid - step, START), step=step, valid_time=("time", valid)
    )


def end_stamped(field):
    ends = xr.date_range("1990-02", periods=len(field), freq="MS", calendar="noleap")
    return field.assign_coords(time=ends)


FORMS = {
    "day as": lambda f: numbered(f, digits(f, "%Y%m%d") + 14.5, units="day as %Y%m%d.%f"),
    "day as, 360 days": lambda f: numbered(
        f, digits(f, "%Y%m30") * 1.0, units="day as %Y%m%d.%f", calendar="360_day"
    ),
    "month as": lambda f: numbered(f, digits(f, "%Y%m") + 0.5, units="month as %Y%m.%f"),
    "yyyymmdd": lambda f: numbered(f, digits(f, "%Y%m%d")).rename(time="date"),
    "yyyymm": lambda f: numbered(f, digits(f, "%Y%m")),
    "text": lambda f: numbered(f, f.indexes["time"].strftime("%Y-%m-%d")),
    "decimal years": lambda f: numbered(f, np.round(1990 + np.arange(len(f)) / 12, 3)),
    "decimal mid-months": lambda f: numbered(f, 1990 + (np.arange(len(f)) + 0.5) / 12, units="yr"),
    "equal steps": lambda f: equal_steps(f, 30.4375),
    "equal steps, no leap": lambda f: equal_steps(f, 365 / 12, calendar="noleap"),
    "equal steps, mid-month": lambda f: equal_steps(f, 30.4375, 15.2),
    "equal steps, a day early": lambda f: equal_steps(f, 30.4375, -1),
    "WRF": from_wrf,
    "WRF's text": from_wrf_as_text,
    "accumulated": accumulated,
}


@pytest.mark.parametrize("form", FORMS)
def test_each_spelling_gives_the_right_months(field, saved, form):
    path = saved(FORMS[form](field))
    assert_same(open_field(path), field, atol=0)
    assert_same(open_field(path, time=("1991-02", "1991-03")), field[13:15], atol=0)


@pytest.mark.parametrize("form", ["day as", "yyyymmdd", "equal steps", "WRF", "accumulated"])
def test_an_array_that_xarray_opened_gets_the_same_months(field, saved, form):
    standard = as_field(xr.load_dataarray(saved(FORMS[form](field))))
    assert standard.dims == field.dims
    assert months_of(standard.time) == months_of(field.time)


def test_equal_steps_keep_a_missing_month_missing(field, saved):
    path = saved(equal_steps(field, 30.4375).drop_isel(time=[5, 6]))
    assert_same(open_field(path), field.drop_isel(time=[5, 6]))


@pytest.mark.parametrize("numbers", [np.arange(48), np.arange(48) * 0.1, 19900101 + np.arange(48)])
def test_numbers_that_spell_no_dates_stay_numbers(field, saved, numbers):
    np.testing.assert_array_equal(open_field(saved(numbered(field, numbers))).time, numbers)


def test_year_numbers_are_dates_in_a_file_and_labels_in_an_array(field, saved):
    annual = numbered(field, np.arange(1948, 1996))
    opened = open_field(saved(annual), time=(1950, 1951))
    assert months_of(opened.time) == ["1950-01", "1951-01"]
    np.testing.assert_array_equal(opened, field[2:4])
    assert not is_dates(as_field(annual).time)


def test_lead_one_of_a_decadal_hindcast_is_the_year_after_its_start(field, saved):
    hindcast = numbered(field[:2], np.float32([1954, 1955])).rename(time="init")
    opened = open_field(saved(hindcast.expand_dims(lead=[1, 2, 3], axis=1)))
    assert opened.dims == ("time", "lead", "lat", "lon")
    assert valid_time(opened).dt.year.values.tolist() == [[1955, 1956, 1957], [1956, 1957, 1958]]


@pytest.mark.parametrize(
    ("numbers", "units"),
    [
        (366 + 730.485 * np.arange(12), "hour since 0000-01-01 00:00:00"),
        (np.arange(12) + 0.5, "months since 0000-01-01 00:00:00"),
    ],
)
def test_a_climatology_dated_in_year_zero(field, saved, numbers, units):
    opened = open_field(saved(numbered(field[:12], numbers, units=units)))
    assert month_number(opened.time).tolist() == list(range(12))
    np.testing.assert_array_equal(opened, field[:12])


def test_february_to_january_needs_stamps(field, saved):
    late = make_field(start="1990-02").copy(data=field.values)
    for data in (end_stamped(field), late):
        with pytest.raises(InputError, match=r"1990-02 to 1994-01.*stamps='end'"):
            open_field(saved(data), time=(1991, 1992))
        assert_same(open_field(saved(data), stamps="end"), field, atol=0)
        assert_same(open_field(saved(data), stamps="start"), late, atol=0)
    with pytest.raises(InputError, match="stamps='middle' is not known"):
        open_field(saved(field), stamps="middle")


def test_end_stamps_in_files_of_one_month_each(field, saved, tmp_path):
    for number, month in enumerate(end_stamped(field[:12])):
        saved(month.expand_dims("time"), f"{number:02}.nc")
    with pytest.raises(InputError, match="stamps="):
        open_field(tmp_path)
    assert_same(open_field(tmp_path, stamps="end"), field[:12])


@pytest.mark.parametrize("freq", ["D", "6h", "QS", "YS"])
def test_end_stamps_of_other_periods(saved, freq):
    field = make_field(9, freq=freq)
    late = field[:-1].assign_coords(time=field.time.values[1:])
    assert_same(open_field(saved(late), stamps="end"), field[:-1])


def test_bounds_settle_the_stamps(field, saved):
    edges = (pd.date_range("1990-02", periods=49, freq="MS") - pd.Timestamp("1990")).days.values
    span = (("time", "nv"), np.column_stack([edges[:-1], edges[1:]]))
    starts, ends = (
        numbered(field, numbers, units="days since 1990-1-1", bounds="span")
        .to_dataset()
        .assign(span=span)
        for numbers in (edges[:-1], edges[1:])
    )
    for data, stamps in ((starts, None), (ends, None), (ends, "end")):
        assert months_of(open_field(saved(data), stamps=stamps).time)[0] == "1990-02"
    with pytest.raises(InputError, match="bounds say"):
        open_field(saved(ends), stamps="start")


def test_an_end_stamped_array_is_refused_until_it_is_settled(field):
    lost_bounds = make_field(start="1990-02").copy(data=field.values)
    lost_bounds["time"].attrs["bounds"] = "time_bnds"
    for late in (end_stamped(field), lost_bounds):
        for use in (anomalies, lambda data: select_region(data, time=(1991, 1992))):
            with pytest.raises(InputError, match=r"nlpca.as_field\(array"):
                use(late)
        assert_same(anomalies(as_field(late, stamps="end")), anomalies(field))
        assert months_of(anomalies(as_field(late, stamps="start")).time)[0] == "1990-02"


def test_cuts_from_february_to_january_of_clean_data_are_accepted(field, saved):
    model = field.convert_calendar("noleap")
    for whole in (field, open_field(saved(model)), anomalies(model), select_region(model)):
        assert months_of(anomalies(whole[1:-11] * 2).time) == months_of(field.time[1:-11])
    assert len(as_field(model[1:])) == len(open_field(saved(model[1:]))) == 47
    for whole in (open_field(saved(field)), anomalies(field), simulated_pacific(years=4)):
        assert_same(open_field(saved(whole[1:-11], "cut.nc")), whole[1:-11])
    assert not field.time.attrs


def window_ends(run, months):
    return run.rename(time="step").assign_coords(
        time=((), months[0], START),
        step=("step", months[1:] - months[0]),
        valid_time=("step", months[1:]),
    )


def counted(name, first):
    def form(run, months):
        leads = (name, np.arange(6) + first, {"units": "months"})
        return run.rename(time=name).assign_coords({"time": ((), months[0], START), name: leads})

    return form


def counted_with_ends(run, months):
    forecast = counted("forecastMonth", 1)(run, months)
    return forecast.assign_coords(valid_time=("forecastMonth", months[1:]))


@pytest.mark.parametrize(
    "form",
    [
        window_ends,
        counted_with_ends,
        counted("leadtime_month", 1),
        counted("forecastMonth", 1),
        counted("lead", 0),
    ],
)
def test_a_seasonal_forecast_is_valid_from_its_starting_month(field, saved, form):
    run = field[16:22].drop_vars("time").expand_dims(number=[0, 1])
    forecast = form(run, field.indexes["time"][16:23])
    for opened in (open_field(saved(forecast)), as_field(as_field(forecast))):
        assert opened.dims == ("member", "lead", "lat", "lon")
        assert months_of(valid_time(opened)) == months_of(field.time[16:22])


def test_a_daily_forecast_keeps_its_valid_days(field):
    days = pd.date_range("1990-01-29", periods=7)
    forecast = as_field(window_ends(field[:6].drop_vars("time"), days))
    np.testing.assert_array_equal(valid_time(forecast), days[1:])


def test_observed_annual_files(data_dir):
    hindcast = open_field(data_dir / "conventions/CESM-DP-LE.SST.eastern_pacific.nc")
    record = open_field(data_dir / "conventions/FOSI.SST.eastern_pacific.nc")
    assert months_of(record.time[[0, -1]]) == ["1948-01", "2015-01"]
    assert months_of(valid_time(hindcast)[0, :2]) == ["1955-01", "1956-01"]
    assert "cell_area" in record.coords


@pytest.mark.parametrize(("units", "in_a_day"), [("s", 86400), ("h", 24), ("d", 1)])
def test_leads_in_units_that_are_written_as_symbols(field, saved, units, in_a_day):
    lead = ("lead", in_a_day * np.array([0, 3]), {"units": units})
    forecast = field[:1].expand_dims(lead=2).assign_coords(lead=lead)
    assert valid_time(open_field(saved(forecast))).dt.day.values.tolist() == [[1, 4]]


@pytest.mark.parametrize(("first", "month"), [(0, "2000-12"), (0.5, "2001-01"), (1, "2001-01")])
def test_months_are_counted_from_the_origins_day(field, saved, first, month):
    dated = numbered(field, first + np.arange(48), units="months since 2000-12-31")
    assert months_of(open_field(saved(dated)).time)[0] == month


def test_hindcasts_that_start_in_whole_years_count_their_leads_in_years(saved):
    coords = {"init": [1960, 1961, 1962], "lead": [1, 2], "lat": [0.0, 2], "lon": [10.0, 12]}
    field = open_field(saved(xr.DataArray(np.ones((3, 2, 2, 2)), coords, name="sst")))
    assert valid_time(field).dt.year.values.tolist() == [[1961, 1962], [1962, 1963], [1963, 1964]]
