"""How often a forecast reads its field, and that it finds what plain fits of each fold do."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

import nlpca
from nlpca import EOF, Forecaster, Preparation, hindcast
from nlpca.models.forecast import raw_field
from nlpca.preprocess import short_records
from nlpca.tiles import chunks

BOX = (-5, 5, 190, 240)
BOX_BANDS = 0.4  # of the field, at most
MODEL = Forecaster(leads=[3], lags=[0, 3], embedding=EOF(n_modes=4))


@pytest.fixture(autouse=True)
def small_fields_are_condensed(monkeypatch):
    monkeypatch.setattr(short_records, "_LEAST_CELLS_PER_MAP", 1)


@pytest.fixture(scope="module")
def sst():
    """In kelvin and with land, and with more cells than maps."""
    field = nlpca.simulated_pacific(years=16)[:, ::3, ::4] + 273
    return field.where(field["lon"] < 280).rename("sst").assign_attrs(units="K")


@pytest.fixture(scope="module")
def library():
    return [nlpca.simulated_pacific(years=30, seed=1)[:, ::3, ::4]]


@pytest.fixture
def opened(saved, monkeypatch):
    monkeypatch.setattr(chunks, "LOAD_BELOW", 1e5)
    monkeypatch.setattr(chunks, "TILE_BYTES", 60_000)
    return lambda field, **options: nlpca.open_field(
        saved(field, "sst.nc", encoding={"sst": options})
    )


@pytest.fixture
def plain_hindcast(monkeypatch):
    def call(model, field, **split):
        with monkeypatch.context() as patch:
            patch.setattr(short_records, "_LEAST_CELLS_PER_MAP", 10**9)
            patch.setattr(raw_field, "full_cells", lambda field: None)
            return hindcast(model, field.astype(float), **split)

    return call


def assert_alike(ours, plain):
    for name in {"forecast", "low", "observed", "probability", "baseline_forecast"} & set(plain):
        np.testing.assert_allclose(ours[name], plain[name], rtol=0, atol=1e-5)
        assert ours[name].attrs == plain[name].attrs


@pytest.mark.parametrize(
    ("options", "n_reads"),
    [
        ({}, 2 + BOX_BANDS),
        # A further band shows the running mean that no map is empty.
        ({"target": BOX, "prepare": Preparation(base=(1950, 1963), running_mean=3)}, 2.7),
        ({"library": True}, 3 + BOX_BANDS),
        ({"library": True, "target": "field"}, 1),
    ],
)
def test_a_hindcast_adds_no_read_to_a_fit(
    sst, library, opened, reads, plain_hindcast, options, n_reads
):
    model = replace(MODEL, **options | ({"library": library} if "library" in options else {}))
    lazy = opened(sst)
    reads.clear()
    fitted = replace(model).fit(lazy)
    assert 1 <= sum(size for _, size in reads) / sst.size <= n_reads
    reads.clear()
    ours = hindcast(model, lazy, n_folds=3)
    assert not reads
    assert_alike(ours, plain_hindcast(model, sst, n_folds=3))
    # Maps are loaded, and then fitted in their own precision.
    plain = model.fit(sst if model.target == "field" else sst.astype(float))
    recent = sst[-6:].astype(float)
    assert_alike(fitted.predict(recent), plain.predict(recent))
    np.testing.assert_allclose(fitted.normals_.floor, plain.normals_.floor, rtol=1e-6)


def test_a_hindcast_with_a_library_unpacks_a_file_once(sst, library, opened, reads):
    lazy = opened(sst, zlib=True, chunksizes=(1, *sst.shape[1:]))
    reads.clear()
    hindcast(replace(MODEL, target=BOX, library=library), lazy, n_folds=3)
    assert sum(size for _, size in reads) == sst.size


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_box_with_gaps_is_averaged_as_anomalies(sst, library, opened, on_disk):
    gappy = sst.where((sst["time"].dt.year % 3 > 0) | (sst["lon"] < 190) | (sst["lon"] > 205))
    model = replace(MODEL, library=library, prepare=Preparation())
    found = hindcast(model, opened(gappy) if on_disk else gappy, until=1962)
    expected = model.fit(gappy[:156]).predict(gappy)["forecast"].sel(time=found["time"])
    np.testing.assert_allclose(found["forecast"], expected, atol=1e-4)
    index = nlpca.nino_index(gappy, base=(1950, 1962))
    np.testing.assert_allclose(found["observed"][:-3, 0], index[159:], atol=1e-4)


@pytest.mark.parametrize("target", [BOX, "field"])
def test_no_fold_learns_from_its_test_years(sst, library, target):
    model, changed = replace(MODEL, target=target, library=library), sst.astype(float)
    changed[-24:] += np.random.default_rng(0).normal(0, 5, changed[-24:].shape) - 300
    first, second = (
        hindcast(replace(model, embedding=EOF(n_modes=4, check_range=False)), field, until=1962)
        for field in (sst.astype(float), changed)
    )
    for name in ("forecast", "low"):
        xr.testing.assert_allclose(first[name][:-24], second[name][:-24], rtol=0, atol=1e-6)


def test_the_same_values_under_other_labels_are_read_anew(sst, opened):
    lazy = opened(sst)
    here = replace(MODEL).fit(lazy).target_
    moved = replace(MODEL).fit(lazy.assign_coords(lon=lazy["lon"] - 16)).target_
    expected = nlpca.nino_index(sst.assign_coords(lon=sst["lon"] - 16))
    np.testing.assert_allclose(moved, expected, atol=1e-4)
    assert abs(moved - here).max() > 0.1
