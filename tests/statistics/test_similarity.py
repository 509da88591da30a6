import tracemalloc
from unittest.mock import patch

import dask.array
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA

from nlpca.errors import InputError
from nlpca.statistics.similarity import (
    pattern_correlation,
    pointwise_correlation,
    variance_partition,
)


@pytest.fixture
def pair(monthly):
    a, b = np.random.default_rng(0).normal(size=(2, 30, 4, 5))
    coords = {"time": monthly(range(30)).time, "lat": [0.0, 20, 40, 60], "lon": np.arange(5.0)}
    return xr.DataArray(a, coords=coords), xr.DataArray(a + b, coords=coords)


def test_pointwise_correlation_agrees_with_xarray_despite_gaps(pair):
    a, b = pair
    a[3, 1, 1] = b[4, 1, 1] = a[:, 0, 0] = np.nan
    result = pointwise_correlation(a.assign_attrs(source="simulated", units="K"), b + 1e5)
    np.testing.assert_allclose(result, xr.corr(a, b, "time"))
    assert result.attrs == {"long_name": "pointwise correlation", "source": "simulated"}


def test_lazy_fields_give_the_same(pair, out_of_core):
    lazy = [field.chunk(time=7) for field in pair]
    for diagnostic in (pointwise_correlation, pattern_correlation, variance_partition):
        xr.testing.assert_allclose(diagnostic(*lazy), diagnostic(*pair))


@patch.multiple("nlpca.tiles.chunks", LOAD_BELOW=0, TILE_BYTES=100)
@given(times=st.integers(1, 30), lats=st.integers(1, 4), seed=st.integers(0, 99))
def test_chunks_with_gaps_are_pooled_exactly(times, lats, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(2, 30, 4)).cumsum(1) + 1e5
    values[rng.random(values.shape) < 0.2] = values[0, :15, 0] = values[1, :, 3] = np.nan
    a, b = (xr.DataArray(each, dims=("time", "station")) for each in values)
    lazy = a.chunk(time=times, station=lats)
    np.testing.assert_allclose(pointwise_correlation(lazy, b), xr.corr(a, b, "time"), atol=1e-9)
    total, apart = a.where(b.notnull()).var("time").mean(), np.square(a - b).mean("time").mean()
    parts = variance_partition(lazy, b.chunk(time=4))
    np.testing.assert_allclose([parts["total"], parts["residual"]], [total, apart / total])


def test_a_single_series_of_any_size_can_stand_for_a_field(pair):
    series = 1e22 * pair[1][:, 0, 0].reset_coords(drop=True)
    expected = xr.corr(pair[0], series, "time")
    for a, b in ((pair[0], series), (series, pair[0].chunk(time=7))):
        np.testing.assert_allclose(pointwise_correlation(a, b), expected)
    assert pointwise_correlation(series, -series).item() == pytest.approx(-1)


@pytest.mark.parametrize("which", [0, 1])
def test_infinite_values_are_refused(pair, which):
    pair[which][3, 1, 1] = np.inf
    with pytest.raises(InputError, match="infinite"):
        pointwise_correlation(*pair)


@patch.multiple("nlpca.tiles.chunks", LOAD_BELOW=0, TILE_BYTES=2e6)
def test_fields_on_disk_take_far_less_memory_than_their_size():
    values = dask.array.random.default_rng(0).random((4000, 4000), "f4", chunks=(50, -1))
    field = xr.DataArray(values, dims=("time", "station"))
    pointwise_correlation(field[:200], field[:200])  # the imports are not to be counted
    tracemalloc.start()
    with dask.config.set(num_workers=2):
        correlation = pointwise_correlation(field, -field)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < field.nbytes / 2
    np.testing.assert_allclose(correlation, -1)


def test_a_constant_cell_has_no_correlation(pair):
    assert pointwise_correlation(pair[0], xr.full_like(pair[1], 0.1)).isnull().all()


@pytest.mark.parametrize("area_weights", [True, False])
def test_pattern_correlation_agrees_with_numpy(pair, area_weights):
    a, b = pair[0][0], pair[1][:2]
    a[0, 0] = np.nan
    weights = np.repeat(np.cos(np.deg2rad(a.lat.values)), 5)[1:] if area_weights else None
    cov = np.cov([a.values.ravel()[1:], *b.values.reshape(2, -1)[:, 1:]], aweights=weights)
    result = pattern_correlation(a, b.isel(lat=slice(None, None, -1)), area_weights=area_weights)
    np.testing.assert_allclose(result, cov[0, 1:] / np.sqrt(cov[0, 0] * cov.diagonal()[1:]))


@pytest.mark.parametrize("area_weights", [True, False])
def test_pca_partitions_the_variance_exactly(pair, area_weights):
    field = pair[0]
    scale = np.repeat(np.cos(np.deg2rad(field.lat.values)) ** 0.5, 5) if area_weights else 1
    rows = field.values.reshape(30, -1) * scale
    pca = PCA(2).fit(rows)
    fitted = field.copy(data=(pca.inverse_transform(pca.transform(rows)) / scale).reshape(30, 4, 5))
    parts = variance_partition(field, fitted, area_weights=area_weights)
    assert float(parts.explained) == pytest.approx(pca.explained_variance_ratio_.sum())
    assert float(parts.remainder) == pytest.approx(0, abs=1e-12)


def test_a_shrunken_approximation_leaves_a_remainder(pair):
    field = (pair[0] - pair[0].mean("time")).isel(lat=0, drop=True).rename(lon="feature")
    assert float(variance_partition(field, field / 2).remainder) == pytest.approx(0.5)


def test_other_grids_are_refused(pair):
    with pytest.raises(InputError, match="`lon`"):
        pattern_correlation(pair[0], pair[1].assign_coords(lon=pair[1].lon + 2))


@pytest.mark.parametrize("measure", [pattern_correlation, variance_partition])
def test_maps_along_other_axes_are_refused(pair, measure):
    stations = pair[1].isel(lat=0, drop=True).rename(lon="station")
    with pytest.raises(InputError, match="different axes"):
        measure(pair[0], stations)
