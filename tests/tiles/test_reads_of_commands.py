"""The commands on a field that stays on disk: how often they read it, and what they find."""

import numpy as np
import pytest
import xarray as xr

import nlpca
from nlpca.commands.evaluate import compute_results
from nlpca.commands.train import train
from nlpca.runs.fingerprint import Source, fingerprint
from nlpca.tiles import chunks
from tests.commands.conftest import configure  # noqa: F401

QUICK = "model.hidden=1", "model.n_members=2", "model.n_surrogates=0", "uncertainty.n_resamples=0"


@pytest.fixture(scope="module")
def sst():
    field = nlpca.simulated_pacific(years=25)
    finer = np.linspace(*field["lon"].values[[0, -1]], 2 * field.sizes["lon"])
    return field.interp(lon=finer).astype("f4").rename("sst").assign_attrs(units="degC")


@pytest.fixture
def path(sst, saved):
    return saved(sst, encoding={"sst": {"chunksizes": (1, *sst.shape[1:])}})


def keep_on_disk(monkeypatch, sst):
    monkeypatch.setattr(chunks, "LOAD_BELOW", 0.99 * sst.nbytes)
    monkeypatch.setattr(chunks, "TILE_BYTES", sst.nbytes / 7)


def test_a_run_with_its_folds_takes_two_reads_and_its_report_a_checksum_and_one_more(
    sst,
    path,
    reads,
    configure,  # noqa: F811
    tmp_path,
    monkeypatch,
):
    options = configure("event_types=2", command="evaluate")
    with monkeypatch.context() as patch:
        keep_on_disk(patch, sst)
        run = train(configure(*QUICK, f"data.path={path}"), tmp_path / "run")
        assert run.analyses["held_out"].sizes["fold"] == 5 and "oni" in run.analyses
        assert sum(size for _, size in reads) <= 2 * sst.size
        reads.clear()
        ours = compute_results(run, options)
        assert sum(size for _, size in reads) <= 2 * sst.size
    plain = compute_results(run, options)
    assert list(ours) == list(plain) and ours.notes == plain.notes
    for name in (
        "analogues",
        "event_types",
        "regression",
        "composites",
        "asymmetry",
        "variance_partition",
        "correlation_maps_1",
    ):
        xr.testing.assert_allclose(ours[name], plain[name], atol=2e-5)
    gappy = sst[:3].where(sst["lon"] > 180)
    fitted = nlpca.NLPCA(hidden=1, n_members=2, n_surrogates=0, prepare=nlpca.Preparation())
    ours, plain = (each.eof.transform(gappy)[:, 0] for each in (run.model, fitted.fit(sst)))
    np.testing.assert_allclose(abs(ours), abs(plain), rtol=0.05)


@pytest.mark.parametrize("part", [slice(None), slice(3)])
def test_a_fingerprint_taken_along_the_way_is_the_plain_one(sst, path, reads, monkeypatch, part):
    keep_on_disk(monkeypatch, sst)
    source = Source(nlpca.open_field(path))
    source.field()[:, part].compute()
    n_reads, taken = len(reads), source.fingerprint()
    assert (len(reads) == n_reads) == (part == slice(None))
    xr.testing.assert_allclose(taken, fingerprint(sst), rtol=1e-12)
    xr.testing.assert_equal(taken["bits"], fingerprint(sst)["bits"])
