import pickle
import warnings

import numpy as np
import pytest
import torch
import xarray as xr
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import nlpca
from benchmarks.claims.coupling import sharing
from benchmarks.null_records import red
from nlpca import CoupledModes, InputError, Preparation
from nlpca.core.estimator import Timing
from nlpca.core.linear import coupling
from nlpca.core.linear.removed_terms import RemovedTerms
from nlpca.times.blocks import blocked_folds
from tests.stray_devices import stray_tensors_rejected

BARE = {"n_surrogates": 0, "n_folds": 0}


@pytest.fixture(scope="module")
def fields():
    """On two grids, one with more cells than times and one with fewer, and both noisy."""
    anom = nlpca.anomalies(nlpca.simulated_pacific(years=12)).astype(float)
    noise = np.random.default_rng(0).normal(size=anom.shape)
    return {
        "a": anom[:, ::2, ::4],
        "b": (anom + noise)[:, 1::4, 1::9].rename("ssh").drop_attrs().assign_attrs(units="m"),
    }


def fitted_by_xeofs(method, first, second, **options):
    """Its scores and shares. Its own correlations are too large by n / (n - 1)."""
    cross = pytest.importorskip("xeofs.cross")
    with warnings.catch_warnings(action="ignore"):
        peer = getattr(cross, method)(3, use_pca=False, solver="full", **options)
        peer.fit(first, second, "time")
        return peer.scores(), peer.squared_covariance_fraction()


@pytest.mark.parametrize("lag", [0, 5])
def test_mca_agrees_with_xeofs(fields, lag):
    first = fields["a"][: 144 - lag]
    second = fields["b"][lag:].assign_coords(time=first.time)
    scores, shares = fitted_by_xeofs("MCA", first, second, use_coslat=True)
    model = CoupledModes(lag=lag, **BARE).fit(fields)
    np.testing.assert_allclose(model.summary().correlation, xr.corr(*scores, "time"), atol=1e-6)
    np.testing.assert_allclose(model.summary().covariance_share, shares, atol=1e-6)
    signs = xr.corr(model.scores()["a"], scores[0], "time")
    np.testing.assert_allclose(abs(signs), 1, atol=1e-6)
    maps = model.heterogeneous_patterns()["b"], model.homogeneous_patterns()["b"]
    for found, series in zip(maps, scores, strict=True):
        assert abs(found * signs - xr.corr(second, series, "time")).max() < 1e-6


def test_cca_agrees_with_xeofs(fields):
    pcs = [nlpca.EOF(n_modes=10).fit(x).scores().rename(mode="pc") for x in fields.values()]
    scores, shares = fitted_by_xeofs("CCA", *pcs)
    model = CoupledModes(method="cca", **BARE).fit(fields)
    np.testing.assert_allclose(model.summary().correlation, xr.corr(*scores, "time"), atol=1e-6)
    np.testing.assert_allclose(model.summary().covariance_share, shares, atol=1e-6)
    np.testing.assert_allclose(abs(xr.corr(model.scores()["b"], scores[1], "time")), 1, atol=1e-6)


def test_patterns_are_regressions_on_the_scores(fields):
    model = CoupledModes(**BARE).fit(fields)
    expected = nlpca.regress(fields["b"], model.scores()["b"])["slope"]
    np.testing.assert_allclose(model.patterns()["b"], expected, atol=1e-8)
    assert model.patterns()["b"].units == "m"


@pytest.mark.parametrize("method", ["mca", "cca"])
def test_only_the_planted_modes_are_coupled(method):
    summary = CoupledModes(method=method).fit(sharing(0, n_shared=2)).summary()
    assert (summary.p_value <= 0.05).values.tolist() == [True, True, False]
    assert summary.held_out_correlation[0] > 0.5 > 0.3 > summary.held_out_correlation[2]


def test_unrelated_red_fields_are_seldom_coupled_and_have_no_held_out_correlation():
    model = CoupledModes(n_modes=1, method="cca", n_surrogates=39)
    found = [model.fit({"a": red(n), "b": red(n + 99)}).summary() for n in range(15)]
    found = xr.concat(found, "seed")
    assert (found.p_value <= 0.05).sum() <= 2
    assert found.correlation.mean() > 0.55 and abs(found.held_out_correlation.mean()) < 0.1


def test_fields_that_lost_the_same_terms_are_not_coupled_by_that():
    """Turned phases alone, and folds that refit only the modes, are fooled by these."""

    def ensemble(seed):
        return xr.concat([red(seed + n)[:120] for n in range(3)], "member")

    prepare = Preparation(by_member=True, detrend=1, regress_out=red(999)[:, :2])
    model = CoupledModes(n_modes=1, method="cca", n_surrogates=19, prepare=prepare)
    found = [model.fit({"a": ensemble(n), "b": ensemble(n + 3)}).summary() for n in range(0, 60, 6)]
    found = xr.concat(found, "seed")
    assert found.p_value.mean() > 0.3 and found.held_out_correlation.mean() < 0.2


def test_each_fold_fits_only_the_terms_that_were_removed():
    terms = np.polynomial.legendre.legvander(np.linspace(-1, 1, 600), 2)
    raw = red(0).values + 5 * terms[:, 2:]
    pcs = raw - terms[:, :2] @ np.linalg.lstsq(terms[:, :2], raw)[0]
    removed = RemovedTerms.among(torch.tensor(terms), torch.tensor(pcs), np.zeros(600))
    expected = raw[:400] - terms[:400, :2] @ np.linalg.lstsq(terms[:400, :2], raw[:400])[0]
    found = removed.taken_from(torch.tensor(pcs), torch.arange(600) < 400)
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_shared_trend_is_no_coupling_and_hides_none():
    fields = sharing(0, n_shared=1)
    for field in fields.values():
        field[:, 5] += np.linspace(-5, 5, 600)
    first, second = CoupledModes(n_modes=2, n_folds=0).fit(fields).summary().p_value
    assert second <= 0.01 and first > 0.05


def test_a_bent_relation_is_told_from_a_straight_one():
    first, noise = red(0), 0.3 * red(1)
    straight = CoupledModes(n_surrogates=19).fit({"a": first, "b": first + noise})
    assert "cannot be told from a straight line" in repr(straight)
    bent = CoupledModes(n_surrogates=19).fit({"a": first, "b": first + 0.3 * first**2 + noise})
    assert bent.summary().bend_p_value < 0.01 and "is bent" in repr(bent)


@pytest.mark.parametrize("lag", [4, -2])
def test_predictions_go_both_ways_and_have_their_own_dates(lag):
    first = red(0)[:, :3].drop_isel(time=[100, 101])
    second = 5 - 2 * red(0)[:, :3].shift(time=lag).dropna("time")
    model = CoupledModes(lag=lag, **BARE).fit({"a": first[:400], "b": second})
    for found, truth in (
        (model.predict(first[450:500]), second),
        (model.predict({"b": second[450:500]}), first),
    ):
        np.testing.assert_allclose(found, truth.sel(time=found.time), atol=0.05)


def test_raw_monthly_data_predicts_winter_means_and_the_model_survives_storage(tmp_path):
    sst = nlpca.simulated_pacific(years=25)[:, ::4, ::6]
    prepare = {"sst": Preparation(detrend=1), "winter": Preparation(season="DJF")}
    model = CoupledModes(prepare=prepare).fit({"sst": sst, "winter": sst[..., 5:]})
    model.save(tmp_path / "model.nc")
    for copy in (nlpca.load(tmp_path / "model.nc"), pickle.loads(pickle.dumps(model))):
        xr.testing.assert_identical(copy.summary(), model.summary())
        xr.testing.assert_allclose(copy.transform({"sst": sst})["sst"], model.scores()["sst"])
        assert repr(copy) == repr(model)
    winters = prepare["winter"].fit_transform(sst[..., 5:])
    assert nlpca.variance_partition(winters, model.predict(sst))["residual"] < 0.3


@settings(max_examples=4, deadline=None, phases=[Phase.generate])
@given(st.integers(-9, 9), st.sampled_from(["mca", "cca"]), st.integers(20, 144))
def test_units_chunks_and_the_order_of_the_fields_change_nothing(fields, exponent, method, times):
    expected = CoupledModes(method=method, lag=2, n_surrogates=0).fit(fields).summary()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nlpca.tiles.chunks.LOAD_BELOW", 0)
        patch.setattr("nlpca.tiles.chunks.TILE_BYTES", 1e5)
        swapped = {"b": fields["b"] * 10.0**exponent, "a": fields["a"].chunk(time=times)}
        found = CoupledModes(method=method, lag=-2, n_surrogates=0).fit(swapped).summary()
    xr.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_lag_never_pairs_two_members():
    first = xr.concat([red(0)[:60], red(1)[:60]], "member")
    second = first.shift(time=3).fillna(9.0)
    summary = CoupledModes(lag=3, **BARE).fit({"a": first, "b": second}).summary()
    np.testing.assert_allclose(summary.correlation, 1)


def test_every_tensor_is_made_on_the_device():
    rows = [(each - each.mean("time")).values for each in (red(0), red(1))]
    with stray_tensors_rejected():
        x, y = coupling.fit(rows, [np.arange(600)] * 2, 2, 20, "cpu", whiten=False).pcs
        removed = RemovedTerms.among(x.new_ones(600, 1), y, np.arange(600) // 300)
        p = coupling.p_values(x, y, removed, 2, Timing.consecutive(600), 19, 0)
        folds = blocked_folds(np.arange(600), 3, gap=12)
        held_out = coupling.held_out_correlations([x, y], [removed] * 2, 2, folds, whiten=True)
    assert torch.isfinite(p + held_out).all()


@pytest.mark.parametrize(
    ("options", "names", "message"),
    [
        ({}, "a", "two fields"),
        ({"lag": 140}, "ab", "pair 4 times"),
        ({"method": "pls"}, "ab", "not known"),
        ({"method": "cca", "lag": 130}, "ab", "Lower n_pcs"),
        ({"n_surrogates": 10**9}, "ab", "at most"),
    ],
)
def test_bad_input_is_refused(fields, options, names, message):
    with pytest.raises(InputError, match=message):
        CoupledModes(**options).fit({name: fields[name] for name in names})
