"""How often a field on disk is read, and by whom."""

import operator
import os
import signal
import sys
import threading
import time

import dask
import dask.array
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import nlpca
from nlpca.errors import InputError
from nlpca.tiles import chunks
from nlpca.tiles import matrix as tiled_matrix
from nlpca.tiles.matrix import TiledMatrix
from nlpca.tiles.passes import on_cluster, run_pass
from nlpca.tiles.sums import column_statistics, design_sums, group_means, least_squares

CHUNKS = {"time": (1, 60, 100), "space": (120, 10, 10)}


@pytest.fixture(scope="module")
def climate():
    """Ten years of 60 modes whose variances fall as a climate field's do, with noise and land."""
    random = np.random.default_rng(0)
    lat, lon, k = np.linspace(20, 79, 60), np.arange(100.0), np.arange(60)[:, None, None]
    waves = np.cos(np.pi * (k // 8) * (lat[:, None] - 20) / 59) * np.cos(np.pi * (k % 8) * lon / 99)
    values = np.tensordot(random.standard_normal((120, 60)) / np.arange(1, 61), waves, 1)
    values += 0.1 * random.standard_normal(values.shape) + 290
    values[:, :10, :20] = np.nan
    coords = {"time": xr.date_range("1990", periods=120, freq="MS"), "lat": lat, "lon": lon}
    return xr.DataArray(values.astype("f4"), coords, name="sst", attrs={"units": "K"})


@pytest.fixture(scope="module")
def exact(climate):
    return nlpca.EOF(prepare=nlpca.Preparation()).fit(climate)


@pytest.fixture
def on_disk(monkeypatch):
    """The climate has about eight tiles, and a quarter of its cells are kept as a sample."""
    monkeypatch.setattr(chunks, "LOAD_BELOW", 0)
    monkeypatch.setattr(chunks, "TILE_BYTES", 400_000)
    monkeypatch.setattr(tiled_matrix, "SAMPLE_VALUES", 120 * 1500)


def assert_same_modes(model, exact):
    shares = model.explained_variance_ratio(), exact.explained_variance_ratio()
    np.testing.assert_allclose(*shares, rtol=1e-5)
    errors = abs(model.scores() - exact.scores()) / exact.scores().std("time")
    assert errors.max() < 2e-3


@pytest.mark.parametrize("chunks", CHUNKS.values())
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(("longest", "most"), [(120, 2), (100, 5)], ids=["short", "long"])
def test_a_fit_takes_few_reads(
    climate, exact, saved, on_disk, reads, monkeypatch, chunks, compressed, longest, most
):
    monkeypatch.setattr("nlpca.tiles.chunks._MOST_MAPS", longest)
    path = saved(climate, encoding={"sst": {"chunksizes": chunks, "zlib": compressed}})
    with dask.config.set(num_workers=2):
        if compressed:
            model = nlpca.EOF().fit(nlpca.anomalies(nlpca.open_field(path)))
        else:
            model = nlpca.EOF(prepare=nlpca.Preparation()).fit(nlpca.open_field(path))
    threads, sizes = zip(*reads, strict=True)
    assert sum(sizes) <= most * climate.size
    assert len(set(threads)) > 1 and threading.get_ident() not in threads
    assert_same_modes(model, exact)


@settings(max_examples=10)
@given(st.tuples(st.integers(7, 30), st.integers(5, 12)), st.integers(2, 4))
def test_sums_do_not_depend_on_how_the_tiles_are_shared_out(chunks, n_threads):
    random = np.random.default_rng(chunks)
    values = np.where(random.random((30, 12)) < 0.2, np.nan, 1e5 + random.random((30, 12)))
    values[:15, 0], values[:, 1] = np.nan, 7.0
    design, groups = np.vander(np.linspace(-1, 1, 30), 3, True), np.arange(30) % 4
    whole, tiled = (TiledMatrix.of(v, 1) for v in (values, dask.array.from_array(values, chunks)))
    with dask.config.set(num_workers=n_threads):
        for sums in (
            lambda matrix: least_squares(matrix, design),
            lambda matrix: group_means(matrix, groups, 4),
            lambda matrix: np.concatenate(list(vars(column_statistics(matrix)).values())),
        ):
            np.testing.assert_allclose(sums(tiled), sums(whole), rtol=1e-12, atol=1e-9)


@pytest.mark.parametrize("chunks", [None, (70, -1), (-1, 90)])
@pytest.mark.parametrize("shape", [(150, 200), (200, 150)])
def test_sums_with_a_design_equal_numpys_in_any_order_and_panels(shape, chunks, monkeypatch):
    monkeypatch.setattr(tiled_matrix, "_WIDEST_PANEL", 40)
    random = np.random.default_rng(0)
    values = np.where(random.random(shape) < 0.2, np.nan, 1e5 + random.random(shape))
    matrix = TiledMatrix.of(dask.array.from_array(values, chunks) if chunks else values, 1)
    rows, columns = np.arange(shape[0])[::-1], random.permutation(shape[1])
    design, values = np.vander(random.random(shape[0]), 3, True), values[np.ix_(rows, columns)]
    with dask.config.set(num_workers=2):
        sums = design_sums(matrix.select(rows, columns), design)
    departures = np.nan_to_num(values - sums.level)
    assert abs(departures).max() < 1
    np.testing.assert_allclose(sums.terms, design.T @ ~np.isnan(values))
    np.testing.assert_allclose(sums.products, design.T @ departures, atol=1e-10)
    np.testing.assert_allclose(sums.squares, (departures**2).sum(axis=0))


def test_the_sample_follows_selections_and_maps(monkeypatch):
    monkeypatch.setattr(tiled_matrix, "SAMPLE_VALUES", 6 * 9)
    values = np.arange(120.0).reshape(6, 20)
    matrix = TiledMatrix.of(dask.array.from_array(values, (4, 7)), 1)
    assert matrix.sample() is None
    column_statistics(matrix)
    rows, columns = np.array([5, 0, 3]), np.arange(19, 2, -1)
    changed = matrix.select(rows, columns).map(lambda _, at, block: block * columns[at])
    held, found = changed.sample()
    assert 5 <= len(held) <= 9
    np.testing.assert_array_equal(found, (values[np.ix_(rows, columns)] * columns)[:, held])


def test_a_cluster_does_the_reading_and_outlives_a_killed_worker(
    climate, exact, saved, on_disk, reads, tmp_path
):
    distributed = pytest.importorskip("distributed")
    field = nlpca.open_field(saved(climate, encoding={"sst": {"chunksizes": CHUNKS["time"]}}))

    def kill_once_in_the_second_pass(block):
        with (tmp_path / "readers").open("a") as log:
            print(os.getpid(), file=log)
        if len((tmp_path / "readers").read_text().split()) > 1.5 * n_tiles:
            try:
                (tmp_path / "killed").touch(exist_ok=False)
            except FileExistsError:
                return block
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    n_tiles = field.data.npartitions
    field.data = field.data.map_blocks(kill_once_in_the_second_pass, meta=climate.values[:0])
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        on_cluster(cluster.scheduler_address),
    ):
        model = nlpca.EOF(prepare=nlpca.Preparation()).fit(field)
        model.save(tmp_path / "model.nc")
        with pytest.raises(InputError, match="without persist"):
            nlpca.anomalies(climate.chunk(time=60).persist())
    readers = set((tmp_path / "readers").read_text().split())
    assert (tmp_path / "killed").exists() and len(readers) >= 2
    assert str(os.getpid()) not in readers and not reads
    assert_same_modes(model, exact)
    assert_same_modes(nlpca.load(tmp_path / "model.nc"), exact)


def test_an_error_in_one_task_ends_the_others_before_they_have_read_their_share():
    seen = []

    def work(items):
        for item in items:
            if item == 0:
                raise KeyboardInterrupt
            seen.append(item)
            time.sleep(0.01)

    with dask.config.set(num_workers=2), pytest.raises(KeyboardInterrupt):
        run_pass(work, range(4000), operator.add)
    assert len(seen) < 2000


def test_a_scheduler_that_cannot_be_used_is_named(monkeypatch):
    with pytest.raises(InputError, match="scheduler=nonsense://"), on_cluster("nonsense://"):
        pass
    assert dask.array.ones(3).sum().compute() == 3
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"nlpca\[cluster\]"), on_cluster("nonsense://"):
        pass
