import dask.array
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from nlpca import memory
from nlpca.errors import NotEnoughMemoryError
from nlpca.grids.axes import as_field
from nlpca.grids.regions import area_mean
from nlpca.models.eof import EOF
from nlpca.preprocess.anomalies import anomalies, climatology
from nlpca.preprocess.filters import running_mean
from nlpca.preprocess.layout import Layout
from nlpca.preprocess.smoothing import smooth_121
from nlpca.reading.field_files import open_field
from nlpca.tiles.matrix import TiledMatrix
from tests.made import assert_same, kelvin, make_field, westward

CHUNKS = {"time": (1, 5, 12), "space": (48, 2, 3), "both": (16, 3, 8)}


@given(st.tuples(*[st.integers(2, 5)] * 4), st.integers(0, 4), st.integers(0, 99))
def test_selection_equals_numpy_however_chunked(chunks, n_row_axes, seed):
    values = np.arange(120.0).reshape(3, 2, 4, 5)
    matrix = TiledMatrix.of(dask.array.from_array(values, chunks), n_row_axes)
    random = np.random.default_rng(seed)
    rows, columns = (random.permutation(n)[: random.integers(1, n + 1)] for n in matrix.shape)
    expected = values.reshape(matrix.shape)[np.ix_(rows, columns)]
    np.testing.assert_array_equal(np.asarray(matrix.select(rows, columns)), expected)


@pytest.mark.filterwarnings("ignore:Consolidated")
@pytest.mark.parametrize("store", [*CHUNKS, "contiguous", "zarr", "files"])
def test_a_field_on_disk_gives_the_same_model(field, saved, tmp_path, out_of_core, store):
    stored, path = westward(field.fillna(-1000)).isel(lat=slice(None, None, -1)), tmp_path / "s"
    if store == "zarr":
        stored.chunk(lon=2).to_dataset().to_zarr(path)
    elif store == "files":
        path = [saved(stored[:20], "a.nc"), saved(stored[20:], "b.nc")]
    else:
        path = saved(stored, encoding={"sst": {"chunksizes": CHUNKS.get(store)}})
    anom = anomalies(open_field(path))
    assert anom.data.npartitions > 1
    model, twin = EOF(n_modes=3).fit(anom), EOF(n_modes=3).fit(anomalies(field))
    assert_same(model.scores(), twin.scores(), atol=1e-3)
    assert_same(model.components(), twin.components())
    assert_same(model.transform(anom), model.scores())


@pytest.mark.parametrize("chunks", CHUNKS.values())
def test_every_step_works_tile_by_tile(field, out_of_core, chunks):
    field = field.drop_isel(time=20)
    field = field.where(np.random.default_rng(0).random(field.shape) > 0.05)
    lazy = field.chunk(dict(zip(field.dims, chunks, strict=True)))
    for step in (
        running_mean,
        smooth_121,
        lambda f: anomalies(f, detrend=True),
        lambda f: anomalies(kelvin(f), climatology=climatology(field)),
    ):
        assert step(lazy).chunks
        assert_same(step(lazy), step(field))
    assert_same(area_mean(lazy), area_mean(field))
    np.testing.assert_allclose(np.asarray(Layout.fit(lazy)[1]), Layout.fit(field)[1], atol=1e-5)


def test_lazy_members_are_pooled(field, out_of_core):
    ensemble = xr.concat([field, make_field(seed=1)], "member")
    matrix = Layout.fit(anomalies(ensemble.chunk(member=1, time=7)))[1]
    np.testing.assert_allclose(np.asarray(matrix), Layout.fit(anomalies(ensemble))[1], atol=1e-5)


def test_small_lazy_fields_are_simply_loaded(field):
    lazy = field.chunk(time=5)
    assert isinstance(Layout.fit(lazy)[1], np.ndarray)
    assert anomalies(lazy).chunks is None
    assert lazy.chunks


def test_work_that_cannot_fit_is_refused_before_any_is_read(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 2e9)
    one_chunk = dask.array.zeros((5000, 10**6), chunks=-1, dtype="f4")
    with pytest.raises(NotEnoughMemoryError, match=r"GB of memory.*chunks"):
        EOF().fit(one_chunk)
    with pytest.raises(NotEnoughMemoryError, match=r"20\.0 GB.*smaller region"):
        np.asarray(TiledMatrix.of(dask.array.zeros((5000, 10**6), chunks=(500, -1), dtype="f4"), 1))


@pytest.mark.parametrize("chunks", [(1, 5, 12), (48, 2, 3)])
def test_tiles_are_whole_stored_chunks_whatever_the_axes_are_called(
    field, saved, out_of_core, chunks
):
    stored = field.rename(lat="latitude", lon="longitude", time="valid_time")
    path = saved(stored, encoding={"sst": {"chunksizes": chunks, "zlib": True}})
    with xr.open_dataarray(path) as own:
        for lazy in (open_field(path), as_field(own)):
            for sizes, chunk in zip(lazy.chunks, chunks, strict=True):
                assert all(size % chunk == 0 for size in sizes[:-1])
