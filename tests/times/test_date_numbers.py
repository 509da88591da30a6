import cftime
import numpy as np
import xarray as xr

from nlpca.times.calendar import day_of_month, month_number


def test_the_remembered_numbers_of_model_dates_follow_any_change():
    dates = np.array([cftime.Datetime360Day(2500, month, 30) for month in (1, 2, 3)])
    time = xr.Variable("time", dates)
    month_number(time)[:] = 0
    assert month_number(time).tolist() == [30000, 30001, 30002]
    for year in range(40):  # a new date may take the address of one that is gone
        time.values[1] = cftime.Datetime360Day(year + 1, 2, year % 30 + 1)
        assert month_number(time).tolist() == [30000, 12 * year + 13, 30002]
        assert day_of_month(time).tolist() == [30, year % 30 + 1, 30]
