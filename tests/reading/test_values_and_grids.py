"""Missing values, positions, areas and axes as other programs write them."""

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from nlpca.conventions import missing
from nlpca.errors import InputError
from nlpca.grids.axes import as_field
from nlpca.grids.regions import area_mean, select_region
from nlpca.models.eof import EOF
from nlpca.reading.classic_netcdf import is_cut_short
from nlpca.reading.field_files import open_field
from tests.made import assert_same, kelvin, make_curvilinear, make_field

NORTH, EAST = {"units": "degrees_north"}, {"units": "degrees_east"}
PACKING = {"scale_factor": np.float32(0.01), "add_offset": np.float32(20)}


def write_raw(path, field, stored, attrs):
    field.coords.to_dataset().to_netcdf(path)
    with netCDF4.Dataset(path, "a") as file:
        variable = file.createVariable("v", stored.dtype, field.dims)
        variable.set_auto_maskandscale(False)
        variable.setncatts(attrs)
        variable[:] = stored
    return path


@pytest.mark.parametrize(
    ("dtype", "flag", "attrs"),
    [
        ("f4", -99, {"valid_range": np.float32([-3, 45])}),
        ("f4", -99, {"valid_min": np.float32(-3)}),
        ("f8", 251, {"valid_max": 45.0}),
        ("i2", -9900, {"valid_range": np.int16([-2300, 2500]), **PACKING}),
        ("i2", 2501, {"valid_max": np.int16(2500), **PACKING}),
        ("i2", -32767, PACKING),
        ("i4", -2147483647, {}),
    ],
)
def test_values_are_masked_as_netcdf4_masks_them(field, tmp_path, dtype, flag, attrs):
    values = (field.values - 20) * 100 if "scale_factor" in attrs else field.values
    stored = np.nan_to_num(values, nan=flag).astype(dtype)
    stored[:, 0, 1] = flag
    path = write_raw(tmp_path / "v.nc", field, stored, attrs)
    with netCDF4.Dataset(path) as file:
        expected = file["v"][:].astype(float).filled(np.nan)
    assert np.isnan(expected).sum() == len(field)
    for opened in (open_field(path), as_field(xr.load_dataarray(path))):
        np.testing.assert_allclose(opened, expected, atol=1e-4)
        assert not {"valid_range", "valid_min", "valid_max"} & opened.attrs.keys()


def test_a_range_in_the_fields_own_units_on_packed_integers(field, tmp_path):
    stored = np.nan_to_num((field.values - 20) * 100, nan=-9900).round().astype("i2")
    attrs = {"valid_range": np.float32([field.min(), field.max()]), **PACKING}
    assert_same(open_field(write_raw(tmp_path / "v.nc", field, stored, attrs)), field, atol=0.006)


def test_flags_of_a_field_on_disk(field, saved, out_of_core):
    opened = open_field(saved(field.fillna(-99).assign_attrs(valid_range=[-3.0, 45.0])))
    assert opened.chunks
    assert_same(opened.compute(), field, atol=0)


def test_a_range_left_over_on_anomalies_masks_nothing_unasked(field, saved):
    stale = (field - 27).assign_attrs(valid_range=[-1.8, 45.0])
    assert_same(as_field(stale), stale)
    with pytest.raises(InputError, match="valid_range=False"):
        open_field(saved(stale))
    assert_same(open_field(saved(stale), valid_range=False), stale)
    assert_same(open_field(saved(stale), valid_range=True), stale.where(stale >= -1.8))


def test_a_standard_field_is_not_searched_for_flags_again(field, monkeypatch):
    standard = as_field(field)
    field[0, 2, 2] = -1000
    assert np.isnan(as_field(field)[0, 2, 2])
    monkeypatch.delattr(missing, "map_tiles")
    assert as_field(standard) is standard


def test_final_values_of_era5_come_before_preliminary_ones(field, saved):
    final, early = (
        field.where(field.time <= field.time[-3]),
        (field + 1).where(field.time >= field.time[-3]),
    )
    both = xr.concat([early, final], pd.Index([5, 1], name="expver")).transpose("time", ...)
    expected = xr.concat([field[:-2], field[-2:] + 1], "time")
    assert_same(open_field(saved(both)), expected)
    assert_same(as_field(both), expected)
    assert_same(open_field(saved(both), level=1), final)


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"])
@given(
    dtypes=st.lists(st.sampled_from(["i1", "i2", "f4", "f8"]), min_size=1, max_size=3),
    unlimited=st.booleans(),
    width=st.integers(1, 5),
)
def test_a_classic_file_is_cut_short_once_it_loses_a_value(
    tmp_path_factory, form, dtypes, unlimited, width
):
    path = tmp_path_factory.mktemp("classic") / "file.nc"
    with netCDF4.Dataset(path, "w", format=form) as file:
        file.title, file.numbers = "x" * width, np.arange(width, dtype="i2")
        file.createDimension("time", None if unlimited else 3)
        file.createDimension("x", width)
        for number, dtype in enumerate(dtypes):
            variable = file.createVariable(f"v{number}", dtype, ("time", "x"))
            variable.units = "K"
            variable[:3] = np.ones((3, width))
    whole = path.read_bytes()
    assert not is_cut_short(path)
    for length in (len(whole) - 4, 30):  # at most three bytes are padding
        path.write_bytes(whole[:length])
        assert is_cut_short(path)


def test_a_classic_file_that_lacks_only_its_last_values_is_refused(field, saved):
    path = saved(field, format="NETCDF3_CLASSIC", unlimited_dims=["time"])
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InputError, match="is cut short"):
        open_field(path)


def on_a_mesh(field, lat_attrs=NORTH, lon_attrs=EAST, scale=1.0):
    lon, lat = (x.ravel() * scale for x in np.meshgrid(field.lon, field.lat))
    places = {"clat": ("cell", lat, lat_attrs), "clon": ("cell", lon, lon_attrs)}
    cells = field.values.reshape(len(field), -1)
    return xr.DataArray(cells, {"time": field.time, **places}, ("time", "cell"), "sst")


def test_positions_in_radians(field, saved):
    attrs = [{"standard_name": name, "units": "radian"} for name in ("latitude", "longitude")]
    opened = open_field(saved(on_a_mesh(field, *attrs, np.pi / 180)), lat=(0, 10), lon=(60, 120))
    box = field.sel(lat=slice(0, 10), lon=slice(60, 120))
    np.testing.assert_array_equal(opened, box.values.reshape(len(box), -1))


@pytest.mark.parametrize(
    ("name", "attrs"), [("size", {"cell_measures": "area: size"}), ("area", {})]
)
def test_the_areas_of_a_mesh(field, saved, name, attrs):
    mesh = on_a_mesh(field).assign_attrs(attrs)
    areas = xr.DataArray(np.arange(1.0, 61), dims="cell")
    opened = open_field(saved(mesh.to_dataset().assign({name: areas})))
    np.testing.assert_allclose(area_mean(opened), mesh.weighted(areas).mean("cell"), rtol=1e-6)


def test_each_variable_of_a_staggered_grid_has_its_own_positions_and_areas(field, saved):
    lon, lat = np.meshgrid(field.lon, field.lat)
    plane, pop = ("nlat", "nlon"), xr.Dataset(coords={"time": field.time})
    for grid, shift, name in (("U", 1, "uvel"), ("T", 0, "sst")):
        own = {"coordinates": f"{grid}LONG {grid}LAT"}
        pop[f"{grid}LONG"], pop[f"{grid}LAT"] = (
            (plane, lon + shift, EAST),
            (plane, lat + shift, NORTH),
        )
        pop[f"{grid}AREA"] = (plane, np.full(lat.shape, 5.0 + shift), own)
        pop[name] = (("time", *plane), field.values, own)
    for name, shift in (("sst", 0), ("uvel", 1)):
        opened, array = open_field(saved(pop), name), xr.load_dataset(saved(pop))[name]
        np.testing.assert_array_equal(opened.lat, lat + shift)
        np.testing.assert_array_equal(opened.cell_area, 5 + shift)
        np.testing.assert_array_equal(as_field(array).lon, lon + shift)
    with pytest.raises(InputError, match=r"'ULAT' and 'TLAT'|'TLAT' and 'ULAT'"):
        as_field(array.drop_encoding())


def test_wrf_repeats_its_grid_at_every_time(saved):
    ocean = make_curvilinear()
    places = {"XLAT": ocean.nav_lat.variable, "XLONG": ocean.nav_lon.variable}
    wrf = ocean.reset_coords(drop=True).assign_coords(
        {k: v.set_dims(ocean.sizes) for k, v in places.items()}
    )
    xr.testing.assert_equal(open_field(saved(wrf)), open_field(saved(ocean)))


@pytest.mark.parametrize("names", [("rlat", "rlon"), ("y", "x"), ("lat", "lon")])
@pytest.mark.parametrize("pole", [(39.25, -162.0, 0.0), (-20.0, 50.0, 30.0)])
@pytest.mark.parametrize("declared", ["pole", "crs: lat lon pole: rlat rlon"])
def test_a_rotated_grid_is_placed_as_proj_places_it(saved, names, pole, declared):
    pyproj = pytest.importorskip("pyproj")
    keys = ("grid_north_pole_latitude", "grid_north_pole_longitude", "north_pole_grid_longitude")
    mapping = {
        "grid_mapping_name": "rotated_latitude_longitude",
        **dict(zip(keys, pole, strict=True)),
    }
    field = make_field(3, lon=range(-20, 21, 5)).assign_attrs(grid_mapping=declared)
    crs = pyproj.CRS.from_cf(mapping)
    to_earth = pyproj.Transformer.from_crs(crs, crs.source_crs, always_xy=True)
    lon, lat = to_earth.transform(*np.meshgrid(field.lon, field.lat))
    field["lat"].attrs["standard_name"], field["lon"].attrs["standard_name"] = (
        "grid_latitude",
        "grid_longitude",
    )
    field = field.rename({a: b for a, b in zip(("lat", "lon"), names, strict=True) if a != b})
    opened = open_field(saved(field.to_dataset().assign(pole=((), 0, mapping))))
    np.testing.assert_allclose(opened.lat, lat, atol=1e-6)
    np.testing.assert_allclose((opened.lon - lon + 180) % 360, 180, atol=1e-6)
    with pytest.raises(InputError, match=r"rotated.*grid_mapping"):
        select_region(field, lat=(40, 50))


@pytest.mark.parametrize("order", [("lat", "lon"), ("lon", "lat")])
def test_a_stacked_map_keeps_its_area_weights(order):
    field = make_field(lat=[85, 70, 40, 20, 0])
    stacked = field.stack(cell=order).dropna("cell")
    np.testing.assert_allclose(area_mean(stacked), area_mean(field), rtol=1e-6)
    shares = [EOF(n_modes=3).fit(data).explained_variance_ratio() for data in (stacked, field)]
    np.testing.assert_allclose(*shares, rtol=1e-4)


def test_a_stacked_curvilinear_map_keeps_its_area_weights():
    ocean = make_curvilinear()
    np.testing.assert_allclose(area_mean(ocean.stack(cell=("j", "i"))), area_mean(ocean), rtol=1e-6)


@pytest.mark.parametrize("name", ["m", "number"])
def test_a_vague_name_alone_makes_no_members(field, saved, name):
    table = xr.DataArray(
        field.values, {"time": field.time, name: np.arange(5)}, ("time", name, "l")
    )
    assert as_field(table).dims == open_field(saved(table)).dims == ("time", name, "l")
    assert EOF(n_modes=2).fit(table).components().dims == ("mode", name, "l")
    table[name].attrs["standard_name"] = "realization"
    assert as_field(table).dims == ("time", "member", "l")
    maps = field.expand_dims({name: [0, 1]})
    assert name in as_field(maps).dims
    assert "member" in open_field(saved(maps)).dims


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (lambda f: f.rename("tos"), lambda f: f.rename("tas"), "variables: a.nc has 'tos'.*'tas'"),
        (
            lambda f: f.expand_dims(level=[850.0]),
            lambda f: f.expand_dims(level=[200.0]),
            "levels: a.nc has level=850.*level=200",
        ),
        (lambda f: f.assign_coords(height=2), lambda f: f.assign_coords(height=10), "height=10"),
        (lambda f: f, lambda f: kelvin(f).drop_attrs(), "units: a.nc has 'degC'.*none"),
        (lambda f: f, lambda f: f.assign_attrs(units="Pa"), "'Pa'.*cannot be converted"),
    ],
)
def test_files_of_different_records_are_not_joined(field, saved, first, second, cause):
    with pytest.raises(InputError, match=cause):
        open_field([saved(first(field[:24]), "a.nc"), saved(second(field[24:]), "b.nc")])


def test_anomalies_in_kelvin_join_without_an_offset(field, saved):
    anom = (field - 27).assign_attrs(units="degC", long_name="SST anomaly")
    paths = [saved(anom[:24], "a.nc"), saved(anom[24:].assign_attrs(units="K"), "b.nc")]
    assert_same(open_field(paths), anom)


def test_a_level_that_the_file_lacks_is_refused(field, saved):
    for single in (field.expand_dims(level=[850.0]), field.assign_coords(plev=850.0)):
        assert_same(open_field(saved(single), level=850), field)
        with pytest.raises(InputError, match=r"no level 500.*850"):
            open_field(saved(single), level=500)
    with pytest.raises(InputError, match="has no levels"):
        open_field(saved(field), level=500)


def test_errors_list_a_handful_of_values(field, saved):
    with pytest.raises(InputError, match=r": 0, 1, 2, 3, 4, \.\.\., 59 \(60 in all\)\. Choose"):
        open_field(saved(field.expand_dims(depth=np.arange(60))))
    with pytest.raises(InputError, match=r"'v4', \.\.\., 'v29' \(30 in all\)"):
        open_field(saved(xr.Dataset({f"v{n}": field for n in range(30)})))
