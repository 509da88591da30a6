import shutil
import sys

import eccodes
import numpy as np
import pytest
import xarray as xr

from nlpca.errors import InputError
from nlpca.grids.axes import as_field
from nlpca.reading.field_files import open_field
from nlpca.times.leads import valid_time
from tests.made import assert_same

GRID = {
    "Ni": 3,
    "Nj": 2,
    "latitudeOfFirstGridPointInDegrees": 10,
    "latitudeOfLastGridPointInDegrees": 0,
    "longitudeOfFirstGridPointInDegrees": 100,
    "longitudeOfLastGridPointInDegrees": 120,
    "iDirectionIncrementInDegrees": 10,
    "jDirectionIncrementInDegrees": 10,
}
MAP = np.arange(6.0).reshape(2, 3)


def write_grib(path, messages):
    """Each message's map is MAP plus ten times its position."""
    with path.open("wb") as file:
        for number, keys in enumerate(messages):
            message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib1")
            for key, value in (GRID | keys).items():
                eccodes.codes_set(message, key, value)
            eccodes.codes_set_values(message, MAP.ravel() + 10 * number)
            eccodes.codes_write(message, file)
            eccodes.codes_release(message)
    return path


def months_of(dates):
    return [str(date)[:7] for date in np.ravel(dates)]


@pytest.fixture
def reanalysis(tmp_path):
    analysed = [{"shortName": "2t", "dataDate": d, "dataTime": 0} for d in (20080101, 20080201)]
    accumulated = [
        {"shortName": "tp", "dataType": "fc", "dataDate": d, "dataTime": 1800, "step": 12}
        for d in (20071231, 20080131)
    ]
    return write_grib(tmp_path / "era5.grib", analysed + accumulated)


def test_analyses_and_accumulations_get_their_months(reanalysis, tmp_path):
    for name, first in (("t2m", 0), ("tp", 20)):
        opened = open_field(tmp_path, name)
        assert (opened.dims, months_of(opened.time)) == (
            ("time", "lat", "lon"),
            ["2008-01", "2008-02"],
        )
        np.testing.assert_allclose(opened, [MAP[::-1] + first, MAP[::-1] + first + 10], atol=1e-3)
    assert list(tmp_path.iterdir()) == [reanalysis]
    with pytest.raises(InputError, match=r"'t2m', 'tp'.*variable="):
        open_field(reanalysis)
    with pytest.raises(InputError, match="no variable 'sst'"):
        open_field(reanalysis, "sst")


def test_monthly_means_of_a_seasonal_forecast(tmp_path):
    seasonal = {
        "localDefinitionNumber": 16,
        "stream": "msmm",
        "dataType": "fcmean",
        "shortName": "2t",
    }
    seasonal |= {"dataTime": 0, "timeRangeIndicator": 10}
    messages = [
        seasonal
        | {
            "dataDate": start,
            "P1": days * 24 // 256,
            "P2": days * 24 % 256,
            "verifyingMonth": month,
            "forecastMonth": lead,
        }
        for start, lead, days, month in [
            (20160101, 1, 31, 201601),
            (20160101, 2, 60, 201602),
            (20160201, 1, 29, 201602),
            (20160201, 2, 60, 201603),
        ]
    ]
    opened = open_field(write_grib(tmp_path / "forecast", messages))
    assert months_of(valid_time(opened)) == ["2016-01", "2016-02", "2016-02", "2016-03"]
    np.testing.assert_allclose(opened.sel(lat=10, lon=100), [[0, 10], [20, 30]], atol=1e-3)


def test_a_cut_file_is_refused(reanalysis):
    reanalysis.write_bytes(reanalysis.read_bytes()[:-30])
    with pytest.raises(InputError, match="cut short"):
        open_field(reanalysis, "tp")


def test_without_cfgrib_the_error_gives_the_command(reanalysis, monkeypatch):
    monkeypatch.setitem(sys.modules, "cfgrib", None)
    with pytest.raises(InputError, match=r"pip install 'nlpca\[grib\]'"):
        open_field(reanalysis)


def test_observed_files(data_dir, tmp_path):
    era5, ukmo = (
        shutil.copy(file, tmp_path) for file in sorted(data_dir.glob("conventions/*.grib"))
    )
    rain = open_field(era5, "tp")
    assert months_of(rain.time[[0, -1]]) == ["2008-01", "2024-12"]
    forecast = open_field(ukmo)
    assert forecast.sizes == {"time": 2, "member": 28, "lead": 3, "lat": 6, "lon": 11}
    assert months_of(valid_time(forecast)[:, 0]) == ["2016-01", "2016-02"]
    assert forecast.notnull().all()
    assert len(list(tmp_path.iterdir())) == 2


def test_hourly_accumulations_are_one_record(tmp_path):
    starts_and_steps = [(1800, 20071231, 6), (1800, 20071231, 12), (600, 20080101, 6)]
    messages = [
        {"shortName": "tp", "dataType": "fc", "dataDate": date, "dataTime": time, "step": step}
        for time, date, step in starts_and_steps
    ]
    path = write_grib(tmp_path / "era5.grib", messages)
    opened = open_field(path)
    assert opened.dims == ("time", "lat", "lon") and opened.time.dt.hour.values.tolist() == [
        0,
        6,
        12,
    ]
    np.testing.assert_allclose(opened.sel(lat=10, lon=100), [0, 10, 20], atol=1e-3)
    own = xr.load_dataarray(path, engine="cfgrib", indexpath="", decode_timedelta=True)
    assert_same(as_field(own).dropna("time"), opened)
