import numpy as np
import pandas as pd
import pytest
import xarray as xr

from nlpca import InputError, as_field, open_field
from nlpca.times.axis import TimeAxis
from tests.made import make_field

DAY, SECOND = pd.Timedelta(days=1), pd.Timedelta(seconds=1)
MONTHS = pd.date_range("1990-01", periods=25, freq="MS")
FIRST, NEXT = MONTHS[:-1], MONTHS[1:]
QUARTERS = "DJF MAM JJA SON"


def bounded(stamps, *edges, **attrs):
    def days(dates):
        return np.asarray((dates - MONTHS[0]) / DAY)

    time = ("time", days(stamps), {"units": "days since 1990-1-1", "bounds": "span"})
    file = make_field(len(stamps)).assign_coords(time=time).to_dataset().assign_attrs(attrs)
    return file.assign(span=(("time", "nv"), np.column_stack([days(each) for each in edges])))


def every(months, start, periods=8):
    return pd.date_range(start, periods=periods, freq=pd.DateOffset(months=months))


MONTHLY = {
    "stamped at the end": (NEXT, FIRST, NEXT),
    "descending": (NEXT, NEXT, FIRST),
    "stamped a little late": (NEXT + SECOND, FIRST, NEXT),
    "stamped a little early": (FIRST - SECOND, FIRST, NEXT),
    "ending on the last day": (NEXT, FIRST, NEXT - DAY),
    "from one last day to the next": (FIRST - DAY, FIRST - DAY, NEXT - DAY),
    "without width": (FIRST, FIRST, FIRST),
    "never written": (FIRST, FIRST + pd.NaT, NEXT),
}


@pytest.mark.parametrize("form", MONTHLY)
def test_each_value_gets_the_month_of_its_bounds(saved, form):
    assert open_field(saved(bounded(*MONTHLY[form]))).indexes["time"].tolist() == FIRST.tolist()


def test_bounds_that_were_left_behind_when_the_dates_changed_are_refused(saved):
    file = saved(bounded(FIRST + pd.DateOffset(years=10), FIRST, NEXT))
    with pytest.raises(InputError, match=r"2000-01 to 2001-12.*far outside.*1990-01 to 1991-12"):
        open_field(file)
    assert as_field(xr.load_dataset(file)[make_field(1).name]).indexes["time"][0].year == 2000


@pytest.mark.parametrize("units", ["months since 1989-12-31", "months since 1990"])
def test_bounds_in_units_of_their_own(saved, units):
    file = bounded(NEXT, FIRST, NEXT)
    file["span"] = ("nv", "time"), np.add.outer([0, 1], np.arange(24)), {"units": units}
    assert open_field(saved(file)).indexes["time"].tolist() == FIRST.tolist()


def test_bounds_without_width_do_not_settle_the_stamps(saved):
    path = saved(bounded(NEXT, NEXT, NEXT))
    with pytest.raises(InputError, match="stamps='end'"):
        open_field(path)
    assert open_field(path, stamps="end").indexes["time"].tolist() == FIRST.tolist()


@pytest.mark.parametrize(("freq", "later"), [("D", "12h"), ("3h", "90min"), ("7D", "0h")])
def test_shorter_means_that_are_stamped_with_their_ends(saved, freq, later):
    edges = pd.date_range("1990", periods=21, freq=freq)
    stamps = edges[1:] + np.resize([1, -1], 20) * SECOND
    found = open_field(saved(bounded(stamps, edges[:-1], edges[1:]))).indexes["time"]
    assert found.tolist() == (edges[:-1] + pd.Timedelta(later)).tolist()


@pytest.mark.parametrize(
    ("step", "low", "high", "period"),
    [
        (12, "1990-01-01", "1991-01-01", "annual"),
        (12, "1990-01-01", "1990-12-31", "annual"),
        (12, "1989-12-31", "1990-12-31", "annual"),
        (12, "1989-12-01", "1990-03-01", "DJF"),
        (12, "1990-01-01", "1990-02-01", "monthly"),
        (3, "1989-12-01", "1990-03-01", QUARTERS),
        # CDO's yearmean and seasmean of values without bounds give the first and last stamps.
        (12, "1990-01-01", "1990-12-01", "annual"),
        (12, "1990-01-16", "1990-12-16", "annual"),
        (12, "1990-01-31", "1990-12-31", "annual"),
        (3, "1989-12-01", "1990-02-01", QUARTERS),
        (3, "1989-12-16", "1990-02-15", QUARTERS),
        (12, "1989-12-16", "1990-02-15", "DJF"),
        (12, "1989-12-01", "1990-02-01", None),  # which may be DJ or DJF
    ],
)
def test_bounds_declare_the_period(saved, step, low, high, period):
    low, high = every(step, low), every(step, high)
    axis = TimeAxis.of(open_field(saved(bounded(high, low, high, CDO="version 2"))))
    assert axis.period == period and (np.diff(axis.steps) == 1).all()
    assert axis.time.dt.year[0] == 1990


def test_the_incomplete_seasons_at_the_ends_of_a_record_are_counted(saved, caplog):
    low, high = every(3, "1989-12-01", 9).tolist(), every(3, "1990-02-01", 9).tolist()
    low, high = pd.Index([MONTHS[0], *low[1:]]), pd.Index([*high[:-1], low[-1]])
    axis = TimeAxis.of(open_field(saved(bounded(high, low, high))))
    assert axis.period == QUARTERS and (np.diff(axis.steps) == 1).all()
    assert "2 of its 3-month means lack months" in caplog.text


@pytest.mark.parametrize(
    ("kept", "period"), [(range(6), QUARTERS), ([0, 2, 4, 6], "DJF JJA"), ([0, 4, 8], "DJF")]
)
def test_one_file_a_season(saved, tmp_path, kept, period):
    edges = every(3, "1989-12-01", 10)
    whole = bounded(edges[1:], edges[:-1], edges[1:])
    for number in kept:
        saved(whole.isel(time=[number]), f"{number}.nc")
    axis = TimeAxis.of(open_field(tmp_path))
    assert axis.period == period and (np.diff(axis.steps) == 1).all()
