import numpy as np
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from nlpca.grids.axes import as_field
from nlpca.grids.cells import cell_areas
from nlpca.grids.regions import area_mean, select_region
from tests.made import as_downloaded, make_curvilinear, make_field


@given(west=st.integers(-360, 400), width=st.integers(30, 359), turns=st.integers(-1, 0))
def test_a_box_runs_east_from_its_western_edge(west, width, turns):
    field = make_field(2)
    part = select_region(as_downloaded(field), lon=(west, west + width + 360 * turns))
    expected = [lon % 360 for lon in range(west, west + width + 1) if lon % 30 == 0]
    assert (np.diff(part.lon) == 30).all()
    np.testing.assert_array_equal(part, field.sel(lon=expected))


def test_monthly_values_belong_to_their_month_whatever_the_stamp(field):
    field["time"] = field.time + np.timedelta64(15, "D")
    assert len(select_region(field, time=("1990-01-31", "1990-12-01"))) == 12


def test_area_mean_equals_weighted_mean(field):
    expected = field.weighted(np.cos(np.deg2rad(field.lat))).mean(["lat", "lon"])
    xr.testing.assert_allclose(area_mean(as_downloaded(field)), expected)
    assert area_mean(field).attrs == field.attrs


def test_uneven_latitudes_count_by_their_width():
    lat = np.rad2deg(np.arcsin(np.linspace(-0.9, 0.9, 40)))  # bands of equal area
    areas = cell_areas(make_field(2, lat=lat)).values[1:-1]
    np.testing.assert_allclose(areas, areas.mean(), rtol=0.02)


def test_curvilinear_areas_follow_the_jacobian():
    ocean = as_field(make_curvilinear())
    j = np.arange(8.0)[:, None]
    exact = np.cos(np.deg2rad(ocean.lat.values)) * (5 * (9 - 0.6 * j) - 0.2)
    ratio = (cell_areas(ocean).values / exact)[1:-1, 1:-1]
    np.testing.assert_allclose(ratio, ratio.mean(), rtol=0.01)
