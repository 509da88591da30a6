"""A record with fewer times than cells, known by its Gram matrix, against the plain path."""

import errno
import itertools
import multiprocessing
import os
import pickle
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import dask.array
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import nlpca
from nlpca.preprocess import short_records
from nlpca.tiles import bands, chunks
from nlpca.tiles.gram import ShortRecord
from nlpca.tiles.matrix import TiledMatrix
from nlpca.tiles.sums import product_moments
from nlpca.times.averaging import seasonal_means


@pytest.fixture(scope="module")
def sst():
    """Twenty years in kelvin, with a trend and an annual cycle 30 times the anomalies."""
    field = nlpca.simulated_pacific(years=20)
    months = xr.DataArray(np.arange(len(field)), dims="time")
    field = field + 273 + months / 200 + 30 * np.cos(months * np.pi / 6) * field["lat"] / 18
    return field.astype("f4").rename("sst").assign_attrs(units="K")


@pytest.fixture
def opened(sst, saved, monkeypatch):
    monkeypatch.setattr(chunks, "LOAD_BELOW", 1e6)
    monkeypatch.setattr(chunks, "TILE_BYTES", 400_000)
    names = (f"{number}.nc" for number in itertools.count())

    def on_disk(field=sst, **options):
        by_time = {"chunksizes": (1,) * (field.ndim - 2) + field.shape[-2:]}
        return nlpca.open_field(saved(field, next(names), encoding={"sst": by_time | options}))

    return on_disk


@pytest.fixture
def plainly(monkeypatch):
    def call(function, *arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(short_records, "_LEAST_CELLS_PER_MAP", 10**9)
            return function(*arguments, **options)

    return call


@settings(max_examples=15)
@given(st.integers(3, 12), st.integers(1, 30), st.sampled_from(["f4", "f8"]), st.integers(0, 99))
def test_a_rotation_keeps_every_distance_and_gives_any_map(n_rows, width, dtype, seed):
    random = np.random.default_rng(seed)
    values = (1e3 + random.normal(size=(n_rows, 2)) @ random.normal(size=(2, 30))).astype(dtype)
    values[:, random.random(30) < 0.3] = np.nan
    matrix = TiledMatrix.of(dask.array.from_array(values, (-1, width)), 1)
    weights, mixing = random.random(30), random.normal(size=(4, n_rows))
    references = np.arange(n_rows) % 2 * (np.arange(n_rows) > 1)
    record, maps = ShortRecord.read(matrix, weights, references, mixing)
    weighted = np.nan_to_num((values - values[0].astype(float)) * weights)
    expected, error = weighted @ weighted.T, 1e-5 if dtype == "f4" else 1e-11
    np.testing.assert_allclose(
        record.rotated @ record.rotated.T, expected, atol=error * expected.max()
    )
    np.testing.assert_array_equal(record.least, np.nanmin(values, 1))
    for found in (maps, record.maps(mixing)):
        np.testing.assert_allclose(found, mixing @ values, atol=10 * error)
    values[random.integers(n_rows), np.flatnonzero(~np.isnan(values[0]))[-1]] = np.nan
    assert ShortRecord.read(TiledMatrix.of(values, 1), weights, references, mixing)[0] is None


@pytest.mark.parametrize(
    ("options", "model_options", "most"),
    [
        ({}, {}, 2),
        ({"detrend": 2, "base": (1952, 1961)}, {"rotation": "varimax"}, 2),
        ({"detrend": 1, "running_mean": 3}, {}, 2.5),  # a band shows that no map is empty
        ({"anomalies": False}, {}, 5),  # the annual cycle leaves mode 4 beyond float32's reach
        ({"low_pass": 6, "regress_out": "index"}, {"lags": [0, 2], "n_lag_pcs": 8}, 2.5),
        ({"season": "DJF", "detrend": 1}, {}, 2),
        ({}, {"area_weights": False}, 3),
        ({"standardize": True}, {}, 5),
    ],
)
def test_a_model_on_disk_equals_one_in_memory(sst, opened, reads, options, model_options, most):
    if "regress_out" in options:
        options = options | {"regress_out": nlpca.nino_index(sst, "4")}
    model = nlpca.EOF(n_modes=3, prepare=nlpca.Preparation(**options), **model_options)
    ours, exact = replace(model).fit(opened()), model.fit(sst.astype(float))
    assert 2 <= sum(size for _, size in reads) / sst.size <= most
    np.testing.assert_allclose(
        ours.explained_variance_ratio(), exact.explained_variance_ratio(), rtol=1e-5
    )
    size = float(abs(exact.scores()).max())
    xr.testing.assert_allclose(ours.scores(), exact.scores(), rtol=0, atol=1e-5 * size)
    xr.testing.assert_allclose(ours.components(), exact.components(), rtol=0, atol=1e-5)
    for name, group in exact.preparation_.to_groups().items():
        xr.testing.assert_allclose(ours.preparation_.to_groups()[name], group, rtol=0, atol=1e-5)
    holed = sst.where(sst["lon"] % 7 > 0)
    copy = pickle.loads(pickle.dumps(ours))
    xr.testing.assert_allclose(copy.transform(holed), exact.transform(holed), atol=1e-3 * size)


def test_modes_too_weak_for_float32_and_gaps_take_the_longer_way(sst, opened):
    weak = sst.copy(data=np.cos(np.arange(240.0) ** 2)[:, None, None] * 500 + sst.values)
    gappy = sst.where(np.random.default_rng(0).random(sst.shape) > 1e-4)
    for field in (weak.astype("f4"), gappy):
        model = nlpca.EOF(n_modes=3, prepare=nlpca.Preparation())
        ours, exact = replace(model).fit(opened(field.drop_attrs(deep=False))), model.fit(field)
        xr.testing.assert_allclose(ours.components(), exact.components(), rtol=0, atol=1e-4)


def test_a_strong_trend_leaves_the_modes_beneath_it_exact(sst, opened, reads, plainly):
    drifting = sst.copy(data=sst.values + np.linspace(0, 200, 240, dtype="f4")[:, None, None])
    prepare = nlpca.Preparation(detrend=1)
    model = nlpca.EOF(n_modes=4, prepare=prepare)
    ours, exact = replace(model).fit(opened(drifting)), model.fit(drifting.astype(float))
    assert sum(size for _, size in reads) == 2 * sst.size
    size = float(exact.scores().std("time").min())
    xr.testing.assert_allclose(ours.scores(), exact.scores(), rtol=0, atol=1e-5 * size)
    xr.testing.assert_allclose(ours.patterns(), exact.patterns(), rtol=0, atol=1e-6)
    forecaster = nlpca.Forecaster(leads=[3], lags=[0], prepare=prepare)
    folds = nlpca.hindcast(forecaster, drifting, until=1963)
    plain = plainly(nlpca.hindcast, forecaster, drifting.astype(float), until=1963)
    xr.testing.assert_allclose(folds["forecast"], plain["forecast"], rtol=0, atol=1e-5)


def test_the_anomalies_of_a_repeated_annual_cycle_are_refused(sst, opened):
    repeated = opened(sst.copy(data=np.tile(sst.values[:12], (20, 1, 1))))
    with pytest.raises(nlpca.InputError, match="constant in time"):
        nlpca.EOF(prepare=nlpca.Preparation()).fit(repeated)


def test_a_field_on_disk_can_be_pickled_at_any_step(sst, opened):
    prepare = nlpca.Preparation(detrend=1, running_mean=3, smooth_121=True, standardize=True)
    for field in (lazy := opened(), prepare.fit_transform(lazy)):
        copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(field))))
        assert copy.chunks
        xr.testing.assert_identical(copy.compute(), field.compute())


def test_members_and_several_fields_are_read_twice(sst, opened, reads):
    ensemble = xr.concat([sst[:120], sst[120:].assign_coords(time=sst["time"][:120])], "member")
    ensemble = ensemble.transpose("time", ...)
    model = nlpca.EOF(n_modes=3, prepare=nlpca.Preparation(by_member=False))
    ours = replace(model).fit(opened(ensemble))
    xr.testing.assert_allclose(ours.scores(), model.fit(ensemble).scores(), atol=1e-3)
    lazy, west = opened(), sst[..., :70]
    reads.clear()
    ours = replace(model).fit({"a": lazy, "b": west.chunk(lat=5).copy(deep=False) * 2})
    assert sum(size for _, size in reads) == 2 * sst.size
    xr.testing.assert_allclose(ours.scores(), model.fit({"a": sst, "b": west}).scores(), atol=1e-4)


@pytest.mark.skipif(sys.platform != "linux", reason="finds open files in /proc")
def test_a_compressed_file_is_unpacked_once_into_a_copy_that_goes(
    sst, opened, reads, monkeypatch, tmp_path
):
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()

    def open_copies():
        return [x for x in Path("/proc/self/fd").iterdir() if scratch in x.resolve().parents]

    anom = nlpca.anomalies(opened(zlib=True))
    nlpca.EOF(n_modes=3).fit(anom).save(tmp_path / "model.nc")
    assert sum(size for _, size in reads) == sst.size and len(open_copies()) == 1
    assert not any(scratch.iterdir())  # so a killed process leaves nothing
    kept = pickle.dumps(anom)
    del anom
    assert not open_copies()
    xr.testing.assert_allclose(pickle.loads(kept), nlpca.anomalies(sst), atol=1e-5)

    def beyond_quota(*_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    usage = shutil.disk_usage(scratch)._replace(free=sst.nbytes)
    for lack in ((shutil, "disk_usage", lambda _: usage), (os, "posix_fallocate", beyond_quota)):
        with monkeypatch.context() as patch:
            patch.setattr(*lack)
            anom = nlpca.anomalies(opened(zlib=True))
        assert not open_copies() and not any(scratch.iterdir())
        xr.testing.assert_allclose(anom, nlpca.anomalies(sst), atol=1e-5)


def test_a_file_compressed_in_whole_series_is_unpacked_once_too(sst, opened, reads):
    lazy = opened(zlib=True, chunksizes=(len(sst), 4, 20))
    for detrend in (0, 1):
        nlpca.EOF(n_modes=3, prepare=nlpca.Preparation(detrend=detrend)).fit(lazy)
    assert sum(size for _, size in reads) == sst.size


@pytest.mark.parametrize("step", [{"standardize": True}, {"smooth_121": True}])
def test_steps_that_take_more_reads_unpack_only_once(sst, opened, reads, step):
    eof = nlpca.EOF(n_modes=2, prepare=nlpca.Preparation(**step))
    scores = eof.fit(opened(zlib=True)).scores()
    assert sum(size for _, size in reads) == sst.size
    xr.testing.assert_allclose(scores, eof.fit(sst).scores(), atol=1e-4 * float(scores.std()))


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("n_threads", [1, 2])
def test_a_damaged_file_is_refused_and_leaves_no_copy_or_process(
    sst, opened, saved, monkeypatch, tmp_path, n_threads
):
    monkeypatch.setattr(bands, "_BYTES_WORTH_A_PROCESS", 1000)
    monkeypatch.setattr(bands, "thread_budget", lambda: n_threads)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    path = saved(sst, encoding={"sst": {"zlib": True, "chunksizes": (1, *sst.shape[1:])}})
    with path.open("r+b") as file:
        file.seek(path.stat().st_size * 2 // 3)
        file.write(bytes(1000))
    before = set(multiprocessing.active_children())
    with pytest.raises(nlpca.InputError, match="is damaged") as kept_by_a_notebook:
        nlpca.anomalies(nlpca.open_field(path))
    assert kept_by_a_notebook.tb and not list(tmp_path.glob("nlpca-*"))
    assert set(multiprocessing.active_children()) <= before


def test_a_large_compressed_file_is_unpacked_by_several_processes(sst, opened, reads, monkeypatch):
    monkeypatch.setattr(bands, "_BYTES_WORTH_A_PROCESS", 1000)
    monkeypatch.setattr(bands, "thread_budget", lambda: 2)
    anom = nlpca.anomalies(lazy := opened(zlib=True)).compute()
    assert 0 < len(reads) <= lazy.data.npartitions - 2  # however slowly the other one starts
    xr.testing.assert_allclose(anom, nlpca.anomalies(sst), atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "target": "3",
            "minus": "4",
            "prepare": nlpca.Preparation(running_mean=3, base=(1950, 1964), detrend=2),
        },
    ],
)
def test_a_hindcast_reads_the_field_once_and_the_box(sst, opened, reads, plainly, options):
    forecaster = nlpca.Forecaster(leads=[3], lags=[0, 3], embedding=nlpca.EOF(n_modes=4), **options)
    ours = nlpca.hindcast(forecaster, opened(), n_folds=3)
    assert sum(size for _, size in reads) <= 2 * sst.size
    exact = plainly(nlpca.hindcast, forecaster, sst.astype(float), n_folds=3)
    for name in ("forecast", "observed", "probability", "baseline_forecast"):
        xr.testing.assert_allclose(ours[name], exact[name], rtol=0, atol=1e-5)
        assert ours[name].attrs == exact[name].attrs


@pytest.mark.parametrize("last_value", [0, -1e-3])
def test_a_hindcast_of_rain_keeps_the_floor_of_its_training_years(
    sst, opened, reads, plainly, last_value
):
    wet = np.cos(sst["time"].dt.month * np.pi / 6)
    rain = (nlpca.anomalies(sst) + 2 * wet).clip(0).astype("f4").rename("sst").drop_attrs()
    rain[-1, 10, 50] = last_value
    parts = {"target": (-5, 5, 190, 240), "embedding": nlpca.EOF(n_modes=3)}
    forecaster = nlpca.Forecaster(leads=[3], lags=[0], **parts)
    ours = nlpca.hindcast(forecaster, opened(rain), n_folds=3)
    assert sum(size for _, size in reads) <= 3 * sst.size
    exact = plainly(nlpca.hindcast, forecaster, rain.astype(float), n_folds=3)
    for name in ("forecast", "low", "probability", "baseline_forecast"):
        xr.testing.assert_allclose(ours[name], exact[name], rtol=0, atol=1e-5)
        assert ours[name].attrs == exact[name].attrs


def test_no_fold_learns_from_its_test_years(sst):
    forecaster = nlpca.Forecaster(leads=[3], lags=[0], embedding=nlpca.EOF(n_modes=4))
    changed = sst.astype(float)
    changed[-24:] += np.random.default_rng(0).normal(0, 5, changed[-24:].shape) + 3
    first, second = (
        nlpca.hindcast(forecaster, field, until=1963)["forecast"][:-24]
        for field in (sst.astype(float), changed)
    )
    xr.testing.assert_allclose(first, second, rtol=0, atol=1e-8)


def test_validations_read_the_field_once(sst, opened, reads, plainly):
    prepare, phase = nlpca.Preparation(detrend=1), nlpca.enso_phase(nlpca.oni(sst))
    model = nlpca.NLPCA(hidden=1, n_members=2, n_eofs=3, n_surrogates=0, prepare=prepare)
    parts = {"embedding": nlpca.Isomap(prepare=prepare), "classifier": nlpca.SSVM(), "n_folds": 3}
    lazy = opened()
    shares = nlpca.held_out_variance(model, lazy, n_folds=2)
    assert sum(size for _, size in reads) == sst.size
    errors = nlpca.cross_validate(lazy, phase, **parts)
    assert sum(size for _, size in reads) <= 2 * sst.size
    exact = plainly(nlpca.held_out_variance, model, sst, n_folds=2)
    xr.testing.assert_allclose(shares["pca_by_fold"], exact["pca_by_fold"], rtol=1e-5)
    xr.testing.assert_allclose(shares["nlpca_by_fold"], exact["nlpca_by_fold"], rtol=1e-2)
    xr.testing.assert_allclose(errors, plainly(nlpca.cross_validate, sst, phase, **parts))


def test_the_moments_with_a_product_are_numpys_where_both_have_values():
    random = np.random.default_rng(0)
    left, right = random.normal(size=(20, 2)), random.normal(size=(2, 9))
    values = np.where(random.random((20, 9)) < 0.2, np.nan, 1e4 + random.normal(size=(20, 9)))
    left[3], values = np.nan, values.astype("f4")
    matrix = TiledMatrix.of(dask.array.from_array(values, (7, 4)), 1)
    (found,) = product_moments(matrix, np.full(9, 1e4), [(left, right)])
    for ours, a, b in zip(found.T, values.T, 1e4 + (left @ right).T, strict=True):
        pair = np.array([a, b])[:, np.isfinite(a + b)]
        expected = [*pair.mean(axis=1), *np.cov(pair, bias=True)[[0, 1, 0], [0, 1, 1]]]
        np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("longest", [2500, 100], ids=["short", "long"])
def test_seasonal_means_that_only_just_fit_take_one_read(sst, opened, reads, monkeypatch, longest):
    monkeypatch.setattr(chunks, "_MOST_MAPS", longest)
    monkeypatch.setattr(chunks, "LOAD_BELOW", 1.5 * sst.nbytes / 12)
    field = opened()
    reads.clear()
    ours = seasonal_means(field, [6, 7, 8])
    assert ours.chunks is None and sum(size for _, size in reads) <= sst.size
    xr.testing.assert_allclose(ours, seasonal_means(sst, [6, 7, 8]))
