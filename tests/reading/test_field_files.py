import numpy as np
import pandas as pd
import pytest
import xarray as xr

from nlpca.errors import InputError
from nlpca.grids.regions import area_mean
from nlpca.reading.field_files import open_field
from tests.made import assert_same, kelvin, make_curvilinear, make_field, westward


def numbered(field, numbers, **attrs):
    return field.assign_coords(time=("time", numbers, attrs))


def on_calendar(field, calendar):
    time = xr.date_range("1990", periods=len(field), freq="MS", calendar=calendar, use_cftime=True)
    return field.assign_coords(time=time.shift(14, "D"))


def by_attributes(field):
    field = field.rename(lat="a", lon="b", time="c")
    return field.assign_coords(
        a=field.a.assign_attrs(units="degrees_N"), b=field.b.assign_attrs(standard_name="longitude")
    )


def with_extras(field):
    dataset = field.assign_attrs(grid_mapping="crs").to_dataset()
    dataset["edges"] = (("lat", "nv"), field.lat.values[:, None] + [-5, 5])
    dataset["time_bnds"] = (("time", "nv"), np.zeros((len(field), 2)))
    dataset["lat"].attrs["bounds"] = "edges"
    return dataset.assign(crs=0, mask=field[0].drop_vars("time").notnull().astype("i1"))


def stamped_at_the_end(field):
    edges = (pd.date_range("1990", periods=49, freq="MS") - pd.Timestamp("1990")).days.values
    dataset = numbered(field, edges[1:], units="days since 1990-01-01", bounds="span").to_dataset()
    return dataset.assign(span=(("time", "nv"), np.column_stack([edges[:-1], edges[1:]])))


def unindexed(field):
    places = {"Latitude": ("row", field.lat.values), "Longitude": ("col", field.lon.values)}
    sst = (("record", "row", "col"), field.values, field.attrs)
    return xr.Dataset({"sst": sst, **places}, {"date": ("record", field.time.values)})


FORMS = {
    "long names": lambda f: f.rename(lat="latitude", lon="longitude", time="valid_time"),
    "capitals": lambda f: f.rename(lat="LAT", lon="LON", time="TIME"),
    "X Y T": lambda f: f.rename(lat="Y", lon="X", time="T"),
    "known by attributes": by_attributes,
    "axes without an index": unindexed,
    "time last": lambda f: f.transpose("lon", "lat", "time"),
    "north first": lambda f: f.isel(lat=slice(None, None, -1)),
    "east first": lambda f: f.isel(lon=slice(None, None, -1)),
    "-180..180": westward,
    "beyond 360": lambda f: f.assign_coords(lon=f.lon + 360 * (f.lon < 80)).sortby("lon"),
    "seam": lambda f: xr.concat([f, f.isel(lon=[0]).assign_coords(lon=[360.0])], "lon"),
    "depth": lambda f: f.expand_dims(zlev=[0.0], axis=1),
    "bounds, crs and mask": with_extras,
    "mid-month": lambda f: f.assign_coords(time=f.time + np.timedelta64(15, "D")),
    "end of period": stamped_at_the_end,
    "unsorted": lambda f: f.isel(time=np.random.default_rng(0).permutation(len(f))),
    "months since": lambda f: numbered(f, np.arange(48), units="months since 1990-1-15"),
    "IRI": lambda f: numbered(
        f, np.arange(48) + 360.5, units="months since 1960-01-01", calendar="360"
    ),
    "ice flag": lambda f: f.fillna(-1000),
    "undeclared fill": lambda f: f.fillna(9.96921e36),
    **{
        calendar: lambda f, calendar=calendar: on_calendar(f, calendar)
        for calendar in ("noleap", "all_leap", "360_day", "julian", "standard")
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_opens_as_its_clean_twin(field, saved, form):
    path = saved(FORMS[form](field))
    assert_same(open_field(path), field, atol=0)
    part = open_field(path, lat=(-10, 20), lon=(120, -90), time=("1991", "1992-06"))
    twin = field.sel(lat=slice(-10, 20), lon=slice(120, 270), time=slice("1991", "1992-06"))
    assert_same(part, twin, atol=0)


def test_packed_integers(field, saved):
    packing = {"dtype": "i2", "scale_factor": 0.001, "add_offset": 27.0, "_FillValue": -32768}
    assert_same(open_field(saved(field, encoding={"sst": packing})), field, atol=6e-4)


def test_two_fill_values(field, saved):
    marked = field.copy()
    marked[:24, 0, 1], marked[24:, 0, 1] = -77.0, 88.0
    path = saved(marked.assign_attrs(_FillValue=np.float32(-77), missing_value=np.float32(88)))
    assert_same(open_field(path), field, atol=0)


@pytest.mark.parametrize("box", [(-60, 30), (300, 30), (300, 390)])
@pytest.mark.parametrize("form", [lambda f: f, westward])
def test_a_box_across_greenwich(field, saved, box, form):
    assert_same(open_field(saved(form(field)), lon=box), westward(field).sel(lon=slice(-60, 30)))


def test_a_pacific_file_split_at_the_date_line_comes_out_continuous(field, saved):
    pacific = field.sel(lon=slice(120, 270))
    assert_same(open_field(saved(westward(pacific))), pacific)


def test_model_years_beyond_numpy_dates(field, saved):
    path = saved(numbered(field, np.arange(48) * 30, units="days since 1-1-1", calendar="360_day"))
    opened = open_field(path, time=(2, 3))
    assert opened.time.dt.year.values.tolist() == [2] * 12 + [3] * 12
    np.testing.assert_array_equal(opened, field[12:36])


@pytest.mark.parametrize("length", [1, 6])
def test_files_that_differ_in_calendar_units_and_direction(saved, tmp_path, length):
    field = make_field(3 * length)
    forms = [
        lambda f: on_calendar(field, "360_day")[: len(f)],
        lambda f: kelvin(westward(f)),
        lambda f: f.isel(lat=slice(None, None, -1)),
    ]
    paths = [
        saved(form(field[number * length : (number + 1) * length]), f"part{number}.nc")
        for number, form in enumerate(forms)
    ]
    for source in (tmp_path, str(tmp_path / "part*.nc"), paths):
        assert_same(open_field(source), field)
    assert_same(open_field(tmp_path, time=("1990-03", "1990-03")), field[2:3])


@pytest.mark.parametrize("freq", ["MS", "D"])
def test_files_with_a_single_date_each(saved, tmp_path, freq):
    field = make_field(3, start="1990-01-31", freq=freq)
    for number in range(3):
        saved(field[number], f"{number}.nc")
    assert_same(open_field(tmp_path), field)


@pytest.mark.filterwarnings("ignore:Consolidated")
@pytest.mark.parametrize("version", [2, 3])
def test_zarr(field, tmp_path, version):
    field.chunk(lat=2).to_dataset().to_zarr(tmp_path / "store", zarr_format=version)
    opened = open_field(tmp_path / "store")
    assert opened.chunks is None
    assert_same(opened, field, atol=0)


def test_the_file_is_closed_and_simulated_data_stays_marked(field, saved):
    path = saved(field.to_dataset().assign_attrs(source="simulated"))
    opened = open_field(path)
    saved(field + 1)
    assert_same(opened, field, atol=0)
    assert opened.attrs == {"units": "degC", "source": "simulated"}


def test_daily_data_stays_daily_unless_resampled(saved):
    daily = make_field(365 + 40, freq="D")
    assert_same(open_field(saved(daily), time=("1990-02-10", "1990-03")), daily[40:90])
    # The nine days of the last February make no monthly mean.
    assert_same(open_field(saved(daily), resample="monthly"), daily.resample(time="MS").mean()[:13])
    assert_same(open_field(saved(daily), resample="annual"), daily.resample(time="YS").mean()[:1])


def test_daily_files_on_two_calendars(saved, tmp_path):
    daily = make_field(60, freq="D")
    saved(daily[:30].convert_calendar("noleap"), "a.nc")
    saved(daily[30:], "b.nc")
    assert_same(open_field(tmp_path), daily)


def test_members_and_leads_get_standard_names(field, saved):
    forecast = field[:2].expand_dims(number=[0, 1, 2], forecastMonth=[1, 2])
    opened = open_field(saved(forecast.rename(time="forecast_reference_time")))
    assert opened.dims == ("time", "member", "lead", "lat", "lon")


def test_a_table_without_a_map(saved):
    table = make_field().isel(lat=1, drop=True).rename(lon="station")
    table["station"] = list("abcdefghijkl")
    assert_same(open_field(saved(table)), table)


def test_curvilinear_box_and_areas(saved):
    ocean = make_curvilinear()
    area = (
        xr.ones_like(ocean[0].drop_vars("time"))
        .cumsum("j")
        .rename("areacello")
        .drop_attrs(deep=False)
    )
    inside = (abs(ocean.nav_lat) <= 10) & (abs(ocean.nav_lon) >= 170)
    expected = ocean.where(inside).weighted(area).mean(["j", "i"])
    box = {"lat": (-10, 10), "lon": (170, -170)}
    for opened in (
        open_field(saved(xr.merge([ocean, area], compat="override"), "both.nc"), **box),
        open_field(saved(ocean), cell_area=saved(area, "area.nc"), **box),
        open_field(saved(ocean), cell_area=area, **box),
    ):
        assert opened.lat.ndim == 2
        np.testing.assert_allclose(area_mean(opened), expected, rtol=1e-6)


def test_several_variables(field, saved):
    path = saved(xr.Dataset({"sst": field, "error": field / 10}))
    with pytest.raises(InputError, match=r"\['sst', 'error'\].*variable="):
        open_field(path)
    with pytest.raises(InputError, match=r"no variable 'tos'.*'sst', 'error'"):
        open_field(path, "tos")
    assert_same(open_field(path, "error"), field / 10)


def test_several_levels(field, saved):
    path = saved(xr.concat([field, field - 3], xr.Variable("depth", np.float32([5.1, 50]))))
    with pytest.raises(InputError, match=r"'depth': 5.1, 50.*level=5.1"):
        open_field(path)
    with pytest.raises(InputError, match="no level 7"):
        open_field(path, level=7)
    assert_same(open_field(path, level=5.1), field)
    assert_same(open_field(path, level={"depth": 50}), field - 3)


def test_duplicate_times(field, saved, tmp_path):
    saved(field[:30], "a.nc")
    saved(FORMS["mid-month"](field[28:] + 1), "b.nc")
    with pytest.raises(InputError, match=r"1992-05-01, 1992-06-01.*duplicates='first'"):
        open_field(tmp_path)
    for keep, cut in (("first", 30), ("last", 28)):
        twin = xr.concat([field[:cut], field[cut:] + 1], "time")
        assert_same(open_field(tmp_path, duplicates=keep), twin)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"lat": (50, 60)}, "empty.*lat -20 to 20"),
        ({"lon": (5, 25)}, "empty"),
        ({"lat": (120, 280)}, "swapped"),
        ({"lat": 5}, "pair"),
        ({"time": (2001, 2002)}, "empty.*1990-01 to 1993-12"),
        ({"time": "1990"}, "pair"),
        ({"time": ("Jan 1990", None)}, "write 'Jan 1990' as"),
        ({"resample": "weekly"}, "monthly"),
    ],
)
def test_bad_options(field, saved, options, cause):
    with pytest.raises(InputError, match=cause):
        open_field(saved(field), **options)


def test_files_that_cannot_be_used(field, saved, tmp_path):
    for absent in (tmp_path / "absent.nc", tmp_path / "*.nc", tmp_path):
        with pytest.raises(InputError, match="no NetCDF file"):
            open_field(absent)
    (tmp_path / "page.nc").write_text("<html>Not found</html>")
    with pytest.raises(InputError, match="cannot be read"):
        open_field(tmp_path / "page.nc")
    for kind in ("NETCDF4", "NETCDF3_CLASSIC"):
        path = saved(field, f"{kind}.nc", format=kind)
        path.write_bytes(path.read_bytes()[:-2000])
        with pytest.raises(InputError, match="cut short"):
            open_field(path)
    with pytest.raises(InputError, match="grid"):
        open_field([saved(field[:9], "a.nc"), saved(field[9:, 1:], "b.nc")])


@pytest.mark.parametrize(
    ("name", "variable", "first", "n_times"),
    [
        ("ersstv5_pacific_1950-2022.nc", "sst", "1950-01", 876),
        ("hadslp_eastpacific_1871-1998.nc", "slp", "1871-01", 1536),
        ("era5_psl_25deg_points_1940-2022.nc", "psl", "1940-01", 996),
        ("ersstv5_monthly/*.nc", "sst", "2011-07", 18),
        ("conventions/ersstv5_psl_*", "sst", "2010-01", 128),
        ("conventions/HadISST1_*", "sst", "2023-01", 9),
        ("conventions/iri_*", "sst", "1960-01", 12),
        ("conventions/era5_cds_*", "t2m", "2005-01", 240),
        ("conventions/oisst_*", "sst", "1981-12", 1),
        ("conventions/tos_Omon_*", "tos", "2000-01", 1),
    ],
)
@pytest.mark.filterwarnings("ignore:.*multiple fill values")
def test_observed_files_have_the_values_that_xarray_reads(data_dir, name, variable, first, n_times):
    opened = open_field(data_dir / name, variable if "oisst" in name or "*." in name else None)
    assert (opened.name, str(opened.time.values[0])[:7], len(opened)) == (variable, first, n_times)
    with xr.open_dataset(max(data_dir.glob(name)), decode_times=False) as dataset:
        last = dataset[variable][-1].squeeze().load()
    last = last.where(last != -1000)
    if opened.lat.ndim == 1:
        y, x = last.dims
        last = last.assign_coords({x: last[x] % 360}).sortby([y, x])
        np.testing.assert_array_equal(opened.lat, last[y])
        np.testing.assert_array_equal(opened.lon, last[x])
    np.testing.assert_array_equal(opened[-1], last)


def test_two_layouts_of_ersst_agree(data_dir):
    box = {"lat": (-20, 20), "lon": (130, -80), "time": ("2011-07", "2012")}
    monthly = open_field(data_dir / "ersstv5_monthly", "sst", **box)
    joined = open_field(data_dir / "conventions/ersstv5_psl_*", **box)
    assert (monthly - joined).shape == monthly.shape == joined.shape
    # The two copies differ a little, far less than one month from the next.
    assert abs(monthly - joined).mean() < abs(joined.diff("time")).mean() / 10
