"""Small fields with known contents."""

import numpy as np
import pandas as pd
import xarray as xr


def make_field(
    n_times=48, *, lat=range(-20, 21, 10), lon=range(0, 360, 30), start="1990-01", freq="MS", seed=0
):
    """Raw SST: an annual cycle, three modes, a little noise and one land cell."""
    random = np.random.default_rng(seed)
    lat, lon = np.array(lat, float), np.array(lon, float)
    time = pd.date_range(start, periods=n_times, freq=freq, unit="ns")
    season = np.cos(2 * np.pi * time.day_of_year.values / 365)[:, None, None]
    amplitudes = random.standard_normal((n_times, 3)) * [0.6, 0.35, 0.2]
    values = np.tensordot(amplitudes, random.standard_normal((3, len(lat), len(lon))), 1)
    values += 27 + season * lat[:, None] / 20 + 0.05 * random.standard_normal(values.shape)
    values[:, 0, 1] = np.nan
    coords = {"time": time, "lat": lat, "lon": lon}
    return xr.DataArray(values.astype("f4"), coords, tuple(coords), "sst", {"units": "degC"})


def make_curvilinear(n_times=36):
    """A sheared grid whose rows get closer towards the north."""
    field = make_field(n_times, lat=range(8), lon=range(10))
    j, i = np.meshgrid(np.arange(8.0), np.arange(10.0), indexing="ij")
    coords = {
        "time": field.time,
        "nav_lat": (("j", "i"), -20 + 9 * j - 0.3 * j**2 + 0.2 * i, {"units": "degrees_north"}),
        "nav_lon": (("j", "i"), (160 + 5 * i + j + 180) % 360 - 180, {"units": "degrees_east"}),
    }
    return xr.DataArray(field.values, coords, ("time", "j", "i"), "tos", field.attrs)


def kelvin(field):
    return (field.astype(float) + 273.15).assign_attrs(field.attrs, units="K")


def westward(field):
    """The same field on -180..180."""
    return field.assign_coords(lon=(field.lon + 180) % 360 - 180).sortby("lon")


def as_downloaded(field):
    """Other names, order, directions and longitudes, as a user may have them from xarray."""
    field = westward(field).isel(lat=slice(None, None, -1)).expand_dims(depth=[0.0])
    names = {"lat": "latitude", "lon": "longitude", "time": "valid_time"}
    return field.rename(names).transpose("longitude", "depth", "valid_time", ...)


def assert_same(result, twin, atol=1e-4):
    assert result.dims == twin.dims
    xr.testing.assert_allclose(
        result.reset_coords(drop=True), twin.reset_coords(drop=True), rtol=0, atol=atol
    )
