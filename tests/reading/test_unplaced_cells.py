import numpy as np
import pytest
import xarray as xr

import nlpca
from nlpca.grids.cells import cell_areas, describe_grid


def test_fill_values_in_a_curvilinear_grid_do_not_spoil_their_neighbours_areas():
    lon, lat = np.meshgrid(np.arange(100.0, 120, 2), np.arange(-8.0, 8, 2))
    values = np.random.default_rng(0).normal(size=(30, *lat.shape))
    values[:, :3, :4], lat[:3, :4], lon[:3, :4] = np.nan, 9.96921e36, 9.96921e36
    coords = {"lat": (("j", "i"), lat), "lon": (("j", "i"), lon)}
    raw = xr.DataArray(values, coords, ("time", "j", "i"))
    field = nlpca.as_field(raw)
    assert describe_grid(field).startswith("lat -8 to 6")
    np.testing.assert_allclose(cell_areas(field), 1, atol=0.02)
    model = nlpca.EOF(n_modes=2).fit(raw)
    np.testing.assert_allclose(model.transform(raw), model.scores(), atol=1e-9)


@pytest.mark.parametrize("mark", [(-1, -1), (-1, 359), (0, 0)])
@pytest.mark.parametrize("unused", [np.s_[-4:, 3:6], np.s_[-1, -1]])  # a region may cut a block
def test_cells_beside_nemos_unused_ones_keep_their_own_areas(mark, unused):
    lon, lat = np.meshgrid(np.arange(100.0, 120, 2), np.arange(50.0, 80, 2))
    expected, values = np.cos(np.deg2rad(lat)), np.ones(lat.shape)
    values[unused], lat[unused], lon[unused] = np.nan, *mark
    coords = {"lat": (("j", "i"), lat), "lon": (("j", "i"), lon)}
    areas = cell_areas(nlpca.as_field(xr.DataArray(values, coords, ("j", "i")))).values
    np.testing.assert_allclose(areas[values == 1], (expected / expected.max())[values == 1], 0.01)
