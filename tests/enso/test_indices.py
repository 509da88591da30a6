import numpy as np
import pytest
import xarray as xr

import nlpca
from nlpca.datasets.lorenz import lorenz63
from nlpca.datasets.simulated import simulated_pacific
from nlpca.enso.coverage import IndexUnavailableError
from nlpca.enso.events import enso_phase
from nlpca.enso.indices import nino_index, oni, roni
from nlpca.enso.southern_oscillation import soi
from nlpca.errors import InputError
from nlpca.preprocess.anomalies import anomalies
from nlpca.reading.field_files import open_field
from nlpca.reading.index_files import read_index
from nlpca.times.pairing import match_months


def box_mean(field, south, north, west, east):
    box = field.sel(lat=slice(south, north), lon=slice(west, east)).astype(float)
    return box.weighted(np.cos(np.deg2rad(box.lat))).mean(("lat", "lon"))


def departures(series, base=slice(None)):
    return series.groupby("time.month") - series.sel(time=base).groupby("time.month").mean()


@pytest.fixture(scope="module")
def short(sst):
    return sst.isel(time=slice(120))


@pytest.fixture(scope="module")
def globe(monthly):
    grid = {"lat": np.arange(-25.0, 26, 5), "lon": np.arange(-180.0, 180, 5)}
    values = np.random.default_rng(0).normal(size=(48, 11, 72))
    return xr.DataArray(values, coords={"time": monthly(range(48)).time, **grid}, name="sst")


@pytest.mark.parametrize(
    ("region", "box"),
    [
        ("1+2", (-10, 0, 270, 280)),
        ("3", (-5, 5, 210, 270)),
        (3.4, (-5, 5, 190, 240)),
        (4, (-5, 5, 160, 210)),
        ("monahan", (-7, 7, 189, 241)),
    ],
)
def test_boxes_agree_with_xarray(short, region, box):
    index = nino_index(short, region)
    np.testing.assert_allclose(index, departures(box_mean(short, *box)), atol=1e-4)
    assert index.attrs["source"] == "simulated"


@pytest.mark.parametrize(
    "change",
    [
        lambda f: (f + 273.15).assign_attrs(units="K"),
        lambda f: (f * 1.8 + 32).assign_attrs(units="degF"),
        anomalies,
        lambda f: f.drop_attrs(),
        lambda f: f.assign_coords(lon=(f.lon + 180) % 360 - 180).sortby("lon"),
        lambda f: f.isel(lat=slice(None, None, -1)).transpose("lon", "time", "lat"),
        lambda f: f.convert_calendar("noleap"),
        lambda f: f.chunk(time=50),
        lambda f: f.expand_dims(member=2),
        lambda f: f.rename(lat="y", lon="x").assign_coords(
            lat=(("y", "x"), np.repeat(f.lat.values[:, None], f.lon.size, 1)),
            lon=(("y", "x"), np.repeat(f.lon.values[None], f.lat.size, 0)),
        ),
    ],
)
def test_the_form_of_the_field_does_not_matter(short, change):
    index = oni(change(short)).transpose(..., "time")
    np.testing.assert_allclose(index, np.broadcast_to(oni(short), index.shape), atol=1e-4)


def test_a_forecast_keeps_its_mean_anomaly(short):
    forecast = (short.isel(time=slice(3)) * 0 + 2).assign_attrs(short.attrs)
    with pytest.raises(IndexUnavailableError, match="is_anomaly=True"):
        nino_index(forecast)
    np.testing.assert_allclose(nino_index(forecast, is_anomaly=True), 2, atol=1e-5)


def test_gaps_do_not_bring_in_the_mean_gradient(short):
    steady = (short * 0 + short.lon / 10).assign_attrs(short.attrs)
    steady.loc[{"time": short.time[5], "lon": slice(190, 204)}] = np.nan
    steady.loc[{"time": short.time[6], "lon": slice(190, 230)}] = np.nan
    expected = np.where(np.arange(120) == 6, np.nan, 0)
    np.testing.assert_allclose(nino_index(steady), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("year", "base"), [(1951, 1950), (1970, 1951), (1971, 1956), (2005, 1986), (2021, 1991)]
)
def test_each_year_has_its_base(sst, year, base):
    series = departures(box_mean(sst, -5, 5, 190, 240), slice(str(base), str(base + 29)))
    june = oni(sst).sel(time=f"{year}-06-01")
    assert (june.base_start, june.base_end) == (base, base + 29)
    expected = series.sel(time=slice(f"{year}-05", f"{year}-07")).mean()
    assert float(june) == pytest.approx(float(expected), abs=1e-4)


def test_part_years_are_not_in_a_base(sst):
    index = oni(sst.sel(time=slice("1950-02", "2020-11")))
    assert (index.base_start.min(), index.base_end.max()) == (1951, 2015)


def test_bases_change_in_the_years_that_noaas_do(data_dir):
    path = data_dir / "indices/detrend.nino34.ascii.txt"
    normals = read_index(path, column="ClimAdjust").sel(time=slice("1950", "2022"))
    starts = oni(simulated_pacific(years=(1925, 2022))).base_start.sel(time=slice("1950", None))
    assert starts[0] == 1936
    ours, theirs = (np.diff(s.values.reshape(-1, 12), axis=0).any(1) for s in (starts, normals))
    np.testing.assert_array_equal(ours, theirs)


def test_gaps_of_constant_number_do_not_bring_in_the_mean_gradient(short):
    steady = (short * 0 + short.lon / 10).assign_attrs(short.attrs)
    hole = xr.where(short.time.dt.year % 2, 190, 240)
    np.testing.assert_allclose(nino_index(steady.where(steady.lon != hole)), 0, atol=1e-5)


@pytest.mark.parametrize(("last", "base"), [(2024, 1991), (2014, 1985)])
def test_the_relative_index_scales_months_and_then_averages_them(globe, monthly, last, base):
    time = monthly(range((last - 1944) * 12), "1945-01-01").time
    values = np.random.default_rng(0).normal(size=(time.size, *globe.shape[1:]))
    values += np.linspace(26, 28, time.size)[:, None, None] + globe.lon.values / 100
    sst = xr.DataArray(values, {"time": time, "lat": globe.lat, "lon": globe.lon % 360}, name="sst")
    sst, years = sst.sortby("lon"), slice(str(base), str(base + 29))
    nino, tropics = (
        departures(box_mean(sst, *box), years) for box in ((-5, 5, 190, 240), (-20, 20, 0, 360))
    )
    spreads = [
        s.sel(time=slice("1950", "2020")).values.reshape(-1, 12) for s in (nino, nino - tropics)
    ]
    scale = np.resize(np.divide(*np.nanstd(spreads, axis=1)), time.size)
    expected = (scale * (nino - tropics)).rolling(time=3, center=True).mean()
    np.testing.assert_allclose(roni(sst), expected, atol=1e-8)


def test_a_missing_month_is_not_bridged(short):
    assert np.flatnonzero(oni(short.drop_isel(time=50)).isnull()).tolist() == [0, 49, 50, 118]


def test_the_relative_index_ignores_warming_of_the_whole_tropics(globe):
    warming = xr.DataArray(np.linspace(0, 3, 48), dims="time")
    plain, warmed = roni(globe), roni((globe + warming).rename("sst"))
    assert float(xr.corr(plain, warmed)) == pytest.approx(1)
    assert float(plain.std()) == pytest.approx(float(oni(globe).std()), rel=0.05)


def test_the_soi_is_tahiti_less_darwin(globe):
    slp = (globe + 101_000).assign_attrs(units="Pa")
    difference = slp.sel(lat=-15, lon=-150, drop=True) - slp.sel(lat=-10, lon=130, drop=True)
    expected = departures(difference).rolling(time=3, center=True).mean()
    np.testing.assert_allclose(soi(slp), expected, atol=1e-8)
    masked = slp.where((slp.lat != -10) | (slp.lon != 130))
    assert soi(masked).attrs["darwin_cell"] == "lat -15, lon 130"


@pytest.mark.parametrize(
    ("index", "change", "cause"),
    [
        (nino_index, lambda f: f.sel(lon=slice(200, 300)), "does not cover"),
        (nino_index, lambda f: f.sel(lat=slice(0, 30)), "does not cover"),
        (nino_index, lambda f: f.drop_sel(lon=range(200, 230, 2)), "does not cover"),
        (nino_index, lambda f: f.where(f.lat > 10), "no data"),
        (nino_index, lambda f: f.assign_attrs(units="hPa"), "hPa"),
        (nino_index, lambda f: f.assign_attrs(units="m s-1"), "m s-1"),
        (nino_index, lambda f: lorenz63(n_samples=5), "needs a map"),
        (oni, lambda f: f.isel(time=slice(None, None, 12)), "needs monthly data"),
        (roni, lambda f: f, "does not cover"),
        (soi, lambda f: f, "pressure"),
        (soi, lambda f: f.drop_attrs(), "no units and is named 'sst'"),
        (soi, lambda f: (f + 1000).drop_attrs().rename(None), "units='hPa'"),
        (nino_index, lambda f: f.drop_attrs().rename("slp"), "needs a temperature"),
        (nino_index, lambda f: f.drop_attrs().rename("x"), "units='degC'"),
        (soi, lambda f: f.sel(lon=slice(180, 300)).assign_attrs(units="hPa"), "Darwin"),
    ],
)
def test_a_field_that_cannot_give_the_index_says_why(short, index, change, cause):
    with pytest.raises(IndexUnavailableError, match=cause):
        index(change(short))


@pytest.fixture(scope="module")
def pressure(monthly):
    """Forty years of a see-saw, on a steep mean gradient and an annual cycle that vary by cell."""
    rng = np.random.default_rng(0)
    grid = {"lat": np.arange(-31.0, 0, 2), "lon": np.arange(115.0, 230, 2)}
    noise = xr.DataArray(rng.normal(size=(480, 16, 58)), {"time": monthly(range(480)).time, **grid})
    see_saw = monthly(np.convolve(rng.normal(size=485), np.ones(6) / 6**0.5, "valid"))
    cycle = np.cos(noise.time.dt.month * np.pi / 6) * noise.lat / 3
    slp = 0.1 * noise + see_saw * np.tanh((noise.lon - 170) / 15) + cycle + 1000 - noise.lat
    return slp.assign_attrs(units="hPa")


@pytest.mark.parametrize("missing", [0.3, 0.7])
def test_gaps_that_move_leave_the_soi_whole_and_right(pressure, missing):
    gappy = pressure.where(np.random.default_rng(1).random(pressure.shape) > missing)
    whole, index = soi(pressure), soi(gappy)
    assert index[1:-1].notnull().all()
    assert float(((index - whole) ** 2).mean() ** 0.5 / whole.std()) < 0.15
    xr.testing.assert_allclose(soi(gappy.chunk(time=100)), index)
    xr.testing.assert_allclose(soi(gappy.expand_dims(member=2)).isel(member=1), index)


def test_a_cell_with_few_reports_does_not_stand_for_a_station(pressure):
    at_tahiti = (pressure.lat == -17) & (pressure.lon == 211)
    sparse = pressure.where(~at_tahiti | (pressure.time.dt.year < 2002))
    xr.testing.assert_identical(soi(sparse), soi(pressure.where(~at_tahiti)))


def test_a_month_without_reports_is_not_filled(pressure):
    gappy = pressure.where((pressure.time != pressure.time[50]) | (pressure.lon > 170))
    assert np.flatnonzero(soi(gappy).isnull()).tolist() == [0, 49, 50, 51, 479]


@pytest.mark.parametrize(("attrs", "seen"), [({}, 0), ({"look_ahead": 3}, 3)])
def test_an_index_adds_its_own_look_ahead_to_the_fields(globe, attrs, seen):
    sst, slp = globe.assign_attrs(attrs), globe.rename("slp").assign_attrs(attrs)
    indices = nino_index(sst), oni(sst), roni(sst), soi(slp)
    assert [index.attrs["look_ahead"] - seen for index in indices] == [0, 1, 1, 1]
    assert sst.attrs == attrs


def test_an_unknown_region_lists_the_choices(short):
    with pytest.raises(InputError, match="'monahan'"):
        nino_index(short, "5")


def test_observed_oni_and_phases_are_noaas(data_dir, pacific_file):
    years = {"time": slice("1980", "2021")}
    ours, published = oni(open_field(pacific_file)), read_index(data_dir / "indices/oni.ascii.txt")
    assert abs(ours - match_months(published, ours.time)).sel(years).max(skipna=False) < 0.02
    for index in (ours, published):
        phase = enso_phase(index).sel(years)
        assert [(phase == value).sum() for value in (1, -1, 0)] == [130, 141, 233]


def test_observed_soi_follows_the_published_one(data_dir):
    ours = soi(open_field(data_dir / "era5_psl_25deg_points_1940-2022.nc"))
    published = read_index(data_dir / "indices/soi_monthly.bom.txt")
    smoothed = published.rolling(time=3, center=True).mean()
    assert xr.corr(ours, match_months(smoothed, ours.time)) > 0.85


def test_a_mesh_listed_row_by_row_gives_the_grids_index():
    sst = nlpca.simulated_pacific(years=3)
    sst = sst.assign_coords(lat=sst.lat + 0.5)  # so that no row lies on the box's edge
    mesh = sst.stack(cell=("lat", "lon")).reset_index("cell")
    np.testing.assert_allclose(nlpca.nino_index(mesh), nlpca.nino_index(sst), atol=0.01)
