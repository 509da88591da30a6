"""How often `compare` and the models that are no reducers read a short record on disk."""

from dataclasses import replace

import dask
import numpy as np
import pytest
import xarray as xr

import nlpca
from nlpca.commands.train import train
from nlpca.validation import protocols
from tests.commands.conftest import configure  # noqa: F401
from tests.tiles.test_short_records import opened, sst  # noqa: F401

# ruff: noqa: F811

QUICK = {"model": nlpca.NLPCA(hidden=1, n_members=2, n_eofs=3, n_surrogates=0), "n_exchanges": 19}


@pytest.fixture(scope="module")
def other(sst):
    field = nlpca.simulated_pacific(years=20, seed=1) + sst.roll(time=2).values
    return field.astype("f4").rename("sst").assign_attrs(units="K")


@pytest.fixture
def n_reads(sst, reads):
    return lambda: sum(size for _, size in reads) / sst.size


def assert_same(ours, exact):
    """To 1e-5 of each variable's size, or of 1."""
    assert set(ours) == set(exact)
    for name, values in exact.items():
        size = max(float(abs(values).fillna(0).max()), 1) if values.dtype.kind == "f" else 0
        xr.testing.assert_allclose(ours[name], values, rtol=0, atol=1e-5 * size)


def as_height(field):
    """A field without an alpha, whose region would be averaged to 2 degrees if it were large."""
    return field.assign_attrs(units="m", long_name="height", standard_name="altitude")


def test_compare_reads_a_large_record_three_times_and_the_reference_four(
    sst, other, opened, n_reads
):
    records = {"reference": as_height(sst), "run": as_height(other)}
    ours = nlpca.compare({name: opened(field) for name, field in records.items()}, **QUICK)
    assert n_reads() == 4 + 3
    assert_same(ours, nlpca.compare(records, **QUICK))


def test_compare_reads_the_region_of_alpha_once_more(sst, opened, n_reads):
    assert nlpca.compare({"reference": opened()}, **QUICK)["alpha"].notnull().all()
    assert 4 < n_reads() < 5


@pytest.mark.parametrize("onto", ["a region", "a coarse grid", "a fine grid"])
def test_compare_reads_a_record_once_to_put_it_on_other_cells(sst, other, opened, n_reads, onto):
    shifted = sst.assign_coords(lon=sst["lon"] + 0.7)[..., 1:-1]
    grids = {"a region": sst[:, 10:20], "a coarse grid": sst[:, ::3, ::3], "a fine grid": shifted}
    records = {"reference": as_height(grids[onto]), "run": as_height(other)}
    with dask.config.set({"array.chunk-size": 400_000}):
        ours = nlpca.compare(records | {"run": opened(records["run"])}, **QUICK)
    assert 0 < n_reads() <= 1
    assert_same(ours, nlpca.compare(records, **QUICK))


@pytest.mark.parametrize(
    ("options", "most"),
    [
        ({"method": "mca", "prepare": nlpca.Preparation(detrend=1)}, 2),
        ({"method": "cca", "lag": 2, "prepare": nlpca.Preparation(detrend=1)}, 2),
        ({"method": "cca"}, 6),  # the annual cycle leaves PC 10 beyond float32's reach
    ],
)
def test_coupled_modes_read_each_field_twice(sst, other, opened, n_reads, options, most):
    model = nlpca.CoupledModes(n_surrogates=19, **options)
    ours = replace(model).fit({"a": opened(), "b": opened(other)})
    assert 2 <= n_reads() / 2 <= most
    exact = model.fit({"a": sst.astype(float), "b": other.astype(float)})
    assert_same(ours.summary(), exact.summary())
    for result in ("scores", "patterns", "heterogeneous_patterns"):
        assert_same(getattr(ours, result)(), getattr(exact, result)())


def test_regimes_read_a_field_for_its_products_its_eofs_and_its_means(sst, opened, n_reads):
    model = nlpca.Regimes(n_regimes=2, n_surrogates=19, prepare=nlpca.Preparation(detrend=1))
    ours = replace(model).fit(opened())
    assert n_reads() == 3
    prepared = nlpca.Preparation(detrend=1).fit_transform(sst.astype(float))
    means = prepared.groupby(model.fit(sst).labels()).mean() - prepared.mean("time")
    np.testing.assert_allclose(ours.patterns(), means, atol=1e-5)
    assert_same(ours.summary(), model.summary())


def test_a_run_embeds_each_fold_once_and_reads_no_more_to_classify(
    opened, n_reads, configure, tmp_path, monkeypatch
):
    embedded, embed = [], protocols.embed
    monkeypatch.setattr(protocols, "embed", lambda *x: embedded.append(x) or embed(*x))
    opened(nlpca.simulated_pacific(years=20).astype("f4").rename("sst"))
    (path,) = tmp_path.glob("*.nc")
    run = train(configure("model=eof", "model.n_modes=3", f"data.path={path}"), tmp_path / "run")
    assert run.classifier and len(embedded) == 7 * 2  # the model's, and the baseline's
    assert n_reads() < 2 + 1.1  # and the bands that hold the boxes
