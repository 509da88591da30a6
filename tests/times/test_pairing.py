import numpy as np
import pytest
import xarray as xr

from nlpca.errors import InputError
from nlpca.times.pairing import match_months


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
def test_values_follow_year_and_month(monthly, calendar):
    series = monthly([1, 2, 3, 4]).isel(time=[3, 0, 1])
    time = monthly(np.zeros(5), "1999-12-01", calendar).time
    matched = match_months(series, time)
    np.testing.assert_array_equal(matched, [np.nan, 1, 2, np.nan, 4])
    xr.testing.assert_equal(matched.time, time)


def test_each_day_gets_its_month(monthly):
    days = xr.DataArray(xr.date_range("2000-01-30", periods=3), dims="time", name="time")
    assert match_months(monthly([True, False]), days).values.tolist() == [True, True, False]


def test_periods_that_do_not_meet_are_both_named(monthly):
    with pytest.raises(InputError, match=r"2000-01 to 2000-02.*1980-01 to 1980-03"):
        match_months(monthly([1, 2]), monthly([0, 0, 0], "1980-01-01").time)


def test_a_repeated_month_is_named(monthly):
    with pytest.raises(InputError, match="more than once: 2000-02"):
        match_months(monthly([1, 2]).isel(time=[0, 1, 1]), monthly([0]).time)


def test_a_series_without_dates_is_refused(monthly):
    with pytest.raises(InputError, match="not dates"):
        match_months(xr.DataArray([1, 2], dims="time"), monthly([0]).time)


def test_a_look_ahead_in_months_is_not_passed_off_as_days(monthly):
    series = monthly([1, 2]).assign_attrs(look_ahead=1)
    days = xr.DataArray(xr.date_range("2000-01-30", periods=3), dims="time", name="time")
    assert "look_ahead" not in match_months(series, days).attrs
    assert match_months(series, monthly([0, 0, 0]).time).look_ahead == series.look_ahead == 1
