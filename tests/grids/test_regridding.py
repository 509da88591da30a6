import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import nlpca
from nlpca import InputError, regrid
from tests.made import as_downloaded, assert_same, kelvin, make_curvilinear, make_field


def smooth(lat, lon):
    return np.cos(np.deg2rad(lat)) * np.cos(np.deg2rad(lon - 40)) + np.sin(np.deg2rad(lat))


def globe(n_lat, n_lon, west=0.0):
    lat, lon = (np.arange(n_lat) + 0.5) * 180 / n_lat - 90, west + np.arange(n_lon) * 360 / n_lon
    return xr.DataArray(smooth(lat[:, None], lon), {"lat": lat, "lon": lon}, name="sst")


def as_curvilinear(field):
    lat, lon = xr.broadcast(field.lat, field.lon)
    positions = {"lat": (("y", "x"), lat.values), "lon": (("y", "x"), lon.values)}
    return field.drop_vars(["lat", "lon"]).rename(lat="y", lon="x").assign_coords(positions)


def as_mesh(field):
    """Its ocean cells alone, in no order."""
    mesh = as_curvilinear(field).stack(cell=("y", "x"), create_index=False).dropna("cell")
    return mesh.isel(cell=np.random.default_rng(0).permutation(mesh.sizes["cell"]))


def halved(field):
    """The same cells, each cut in four."""
    for dim in ("lat", "lon"):
        quarter = float(field[dim][1] - field[dim][0]) / 4
        centres = np.add.outer(field[dim].values, [-quarter, quarter]).ravel()
        field = field.isel({dim: np.arange(len(centres)) // 2}).assign_coords({dim: centres})
    return field


@given(*[st.integers(2, 30)] * 4, st.floats(-180, 180), st.floats(-180, 180))
def test_the_global_mean_is_conserved(n_lat, n_lon, m_lat, m_lon, west, other_west):
    old = globe(n_lat, n_lon, west)
    old = old.copy(data=np.random.default_rng(0).random(old.shape))
    new = regrid(old, like=globe(m_lat, m_lon, other_west))
    means = [x.weighted(np.cos(np.deg2rad(x.lat))).mean().item() for x in (old, new)]
    assert new.notnull().all()
    assert means[1] == pytest.approx(means[0], abs=1e-3)


def test_nested_cells_give_their_weighted_mean_without_land():
    fine = make_field(3, lat=np.arange(0.5, 60), lon=np.arange(170.5, 190))
    fine = fine.where(np.random.default_rng(0).random(fine.shape) > 0.4)  # gaps that move
    weights = np.cos(np.deg2rad(fine.lat)) * xr.ones_like(fine)
    values, present, whole = (
        x.coarsen(lat=3, lon=4).sum() for x in (fine * weights, weights * fine.notnull(), weights)
    )
    for least in (0, 0.6):
        expected = (values / present).where(present >= least * whole)
        assert_same(regrid(fine, like=expected, min_coverage=least), expected)
    assert 0.1 < expected.isnull().mean() < 0.9


def test_any_names_directions_and_longitudes_give_the_same():
    field = make_field(3, lon=range(120, 300, 10))
    like = make_field(1, lat=range(-15, 16, 6), lon=range(130, 280, 15))
    expected = regrid(field, like)
    assert_same(regrid(as_downloaded(field), like=as_downloaded(like)), expected)
    assert expected.attrs == field.attrs and expected.dtype == "f4" and expected.name == "sst"


def test_the_space_between_two_boxes_stays_empty():
    boxes = globe(18, 36).isel(lon=[*range(5), *range(12, 17)])
    new = regrid(boxes, like=globe(18, 72))
    assert new.sel(lon=slice(55, 105)).isnull().all() and new.sel(lon=[20, 140]).notnull().all()


@pytest.mark.parametrize("form", [as_curvilinear, as_mesh])
def test_other_grids_agree_with_the_exact_overlaps_and_keep_their_land(form):
    old, like = globe(60, 90, -177).sel(lat=slice(-60, 60)), globe(20, 30).sel(lat=slice(-50, 50))
    old = (old + 20).where((abs(old.lat) > 20) | (abs(old.lon) > 30))
    exact, found = regrid(old, like), regrid(form(old), like)
    assert abs(found - exact).max() < 0.03 and found.count() >= 0.99 * exact.count()
    assert found.sel(lat=slice(-10, 10), lon=[348, 0, 12]).isnull().all()


@pytest.mark.parametrize("form", [lambda x: x, as_mesh])
def test_onto_a_sheared_grid_or_a_mesh_across_the_date_line(form):
    like = make_curvilinear(1)[0] if form is not as_mesh else as_mesh(globe(30, 60))
    new = regrid(globe(90, 180), like=like)
    assert new.shape == like.shape and new.notnull().all()
    assert abs(new - smooth(new.lat, new.lon)).max() < 0.03  # edge cells are off centre


@pytest.mark.parametrize("form", [lambda x: x, as_curvilinear, as_mesh])
def test_dask_stays_lazy(form):
    from dask.callbacks import Callback

    field, like = form(make_field(6).expand_dims(member=2)), make_field(1, lon=range(0, 360, 45))
    computed = []
    with Callback(start=computed.append):
        lazy = regrid(field.copy(data=field.chunk(4).data), like)
    assert lazy.chunks and not computed
    assert_same(lazy.compute(), regrid(field, like))


def test_a_model_ocean_keeps_its_mean_and_its_coasts(data_dir, pacific_file):
    tos = nlpca.open_field(next(data_dir.glob("conventions/tos_Omon_*")))
    new = regrid(tos, like=nlpca.open_field(pacific_file))
    box = {"lat": (-15, 15), "lon": (161, 261)}
    means = [nlpca.area_mean(nlpca.select_region(x, **box)).item() for x in (tos, new)]
    assert means[1] == pytest.approx(means[0], abs=0.03)
    assert new.sel(lat=-24, lon=134).isnull() and 15 < new.min() < new.max() < 33


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda f: f.isel(lat=0), {}, "needs maps"),
        (lambda f: f.isel(lat=[0]), {}, "single lat"),
        (lambda f: f.assign_coords(lat=f.lat + 60), {}, "do not overlap"),
        (lambda f: f, {"min_coverage": 2}, "from 0 to 1"),
    ],
)
def test_what_cannot_be_regridded(change, options, cause):
    with pytest.raises(InputError, match=cause):
        regrid(change(make_field(2)), like=make_field(1), **options)


@pytest.mark.parametrize("prepare", [None, nlpca.Preparation()])
@pytest.mark.parametrize("form", [kelvin, as_downloaded, as_curvilinear])
def test_a_model_regrids_new_data_and_says_so_once(prepare, form, caplog):
    field = make_field(lon=range(120, 240, 10))
    model = nlpca.EOF(n_modes=2, prepare=prepare).fit(field)
    model.transform(field)
    assert not caplog.text
    np.testing.assert_allclose(model.transform(form(halved(field))), model.scores(), atol=0.02)
    assert caplog.text.count("Regridded the data from") == 1
    with pytest.raises(InputError, match="does not reach"):
        model.transform(form(halved(field[:, 2:])))


def test_a_missing_station_is_not_made_up_from_its_neighbours():
    stations = as_mesh(make_field())
    stations = stations.assign_coords(cell=np.arange(stations.sizes["cell"]))
    with pytest.raises(InputError, match="another grid"):
        nlpca.EOF().fit(stations).transform(stations.isel(cell=slice(1, None)))


@pytest.mark.parametrize(
    "options",
    [None, {"anomalies": False, "running_mean": 3}, {"detrend": 1, "smooth_121": True}],
    ids=str,
)
@pytest.mark.parametrize("form", [kelvin, as_curvilinear])
def test_coarse_data_is_not_charged_with_the_detail_of_the_fitted_mean(options, form, caplog):
    coarse = make_field(lon=range(120, 240, 10))
    fine = halved(coarse[:, 1:-1, 1:-1])
    detail = xr.DataArray(np.resize([1.0, -1.0], 20), dims="lon")  # which no coarse cell shows
    if options and "detrend" in options:
        detail = detail * (np.cos(fine.time.dt.month) + np.linspace(1, 2, 48))
    prepare = options and nlpca.Preparation(**options)
    model = nlpca.EOF(n_modes=2, prepare=prepare).fit(fine.copy(data=fine + detail))
    np.testing.assert_allclose(model.transform(form(coarse)), model.scores(), atol=0.02)
    assert caplog.text.count("Regridded the data from") == 1


def test_a_gaussian_grid_reaches_the_poles_and_a_cropped_one_does_not():
    sines, weights = np.polynomial.legendre.leggauss(64)
    t42 = globe(64, 16).assign_coords(lat=np.rad2deg(np.arcsin(sines))) ** 2
    polar = globe(181, 8).assign_coords(lat=np.arange(-90.0, 91))
    assert regrid(t42, polar).notnull().all() and regrid(t42[:-1], polar)[-1].isnull().all()
    mean = nlpca.area_mean(regrid(t42, polar))
    assert mean == pytest.approx(weights @ t42.values.mean(1) / 2, rel=1e-3)


def test_a_files_cell_bounds_give_the_edges_and_the_areas(saved):
    edges = np.array([40.0, 10, 5, 0])
    lat = ("lat", [15.0, 7, 2], {"bounds": "span"})
    field = xr.DataArray(
        np.outer([1.0, 2, 3], np.ones(4)), {"lat": lat, "lon": range(0, 360, 90)}, ("lat", "lon")
    )
    file = field.to_dataset(name="x").assign(span=(("lat", "nv"), np.c_[edges[:-1], edges[1:]]))
    opened = nlpca.open_field(saved(file), "x")
    mean = np.average([1, 2, 3], weights=np.diff(np.sin(np.deg2rad(edges))))
    assert nlpca.area_mean(opened) == pytest.approx(mean)
    np.testing.assert_allclose(regrid(opened, field[:2].assign_coords(lat=[20, 60]))[0], mean)
    thinned = opened[::2]  # whose cells no longer meet
    assert regrid(thinned, field[:2].assign_coords(lat=[7, 8])).notnull().all()


def test_the_corners_of_a_mesh_give_its_areas(saved):
    corners = np.deg2rad([[[0, 0, 1], [0, 0, 2]], [[0, 1, 0], [10, 12, 10]]])
    coords = {
        axis: ("cell", x.mean(1), {"units": "radian", "bounds": f"{axis}_bnds"})
        for axis, x in zip(("lat", "lon"), corners, strict=True)
    }
    bounds = {f"{axis}_bnds": (("cell", "nv"), x) for axis, x in zip(coords, corners, strict=True)}
    mesh = nlpca.open_field(saved(xr.Dataset({"x": ("cell", [0.0, 1]), **bounds}, coords)))
    assert nlpca.area_mean(mesh) == pytest.approx(0.8, abs=1e-3)


def test_coarse_cells_that_reach_beyond_the_fitted_region_leave_no_bias():
    sst = nlpca.simulated_pacific(years=10)
    model = nlpca.EOF(n_modes=3, prepare=nlpca.Preparation()).fit(sst[:, 8:-8, 10:-12])
    bias = model.transform(regrid(sst, sst[:, ::3, ::3])).mean("time") / model.scores().std("time")
    assert abs(bias).max() < 1e-3
