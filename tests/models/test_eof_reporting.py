"""Patterns in physical units, standardised scores, North's errors and the varimax rotation."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.stats import ortho_group

import nlpca
from benchmarks.north import FILTERS, rates
from benchmarks.rotation import criterion, regional_modes
from nlpca import EOF, InputError
from nlpca.core.estimator import Timing
from nlpca.core.linear.sampling import effective_samples
from nlpca.core.linear.varimax import varimax

FIELD = regional_modes(200, 12, 20).astype(float).assign_attrs(units="hPa")
N = len(FIELD)
KINDS = [
    {"rotation": rotation, "standardize_scores": standardize}
    for rotation in (None, "varimax")
    for standardize in (False, True)
]
close = np.testing.assert_allclose


def with_variances(variances, n_samples=200):
    """Rows whose principal components have exactly these variances."""
    noise = np.random.default_rng(0).normal(size=(n_samples, len(variances)))
    return np.linalg.qr(noise - noise.mean(0)).Q * np.sqrt(n_samples * np.array(variances))


def test_patterns_scores_and_errors_agree_with_eofs():
    from eofs.standard import Eof

    peer = Eof(FIELD.values, weights=np.sqrt(np.cos(np.deg2rad(FIELD.lat.values)))[:, None], ddof=0)
    model = EOF(n_modes=4, standardize_scores=True).fit(FIELD)
    pcs = peer.pcs(pcscaling=1, npcs=4)
    signs = np.sign((pcs * model.scores().values).sum(0))
    close(model.scores() * signs, pcs, atol=1e-7)
    regression = peer.eofsAsCovariance(neofs=4)
    close(model.patterns() * signs[:, None, None], regression, atol=1e-7)
    assert model.patterns().units == "hPa" and "units" not in model.components().attrs
    spectrum = model.spectrum()
    as_if_independent = spectrum["ratio_error"] * np.sqrt(spectrum["effective_samples"] / N)
    close(as_if_independent, peer.northTest(4, vfscaled=True), rtol=1e-6)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("n_modes", [3, 8])
def test_the_rotation_agrees_with_xeofs(n_modes):
    from xeofs import single

    fitted, new = FIELD[:150], FIELD[150:]
    unrotated = single.EOF(n_modes=n_modes, use_coslat=True, solver="full").fit(fitted, "time")
    peer = single.EOFRotator(n_modes=n_modes, rtol=1e-14, max_iter=10_000).fit(unrotated)
    model = EOF(n_modes=n_modes, rotation="varimax").fit(fitted).align_signs(peer.scores())
    close(model.explained_variance_ratio(), peer.explained_variance_ratio(), atol=1e-5)
    close(model.components(), peer.components(), atol=1e-4)
    # The area weights differ by a constant factor.
    scale = float(peer.scores().std() / model.scores().std())
    close(scale * model.scores(), peer.scores().T, atol=2e-3)
    close(scale * model.transform(new), peer.transform(new).T, atol=2e-3)
    expected = peer.inverse_transform(peer.scores().sel(mode=[1, 2]))
    close(model.inverse_transform(model.scores().sel(mode=[1, 2])), expected, atol=1e-3)


@pytest.mark.parametrize("options", KINDS)
def test_patterns_are_regressions_and_the_field_is_rebuilt_as_by_plain_eofs(options):
    model = EOF(n_modes=5, **options).fit(FIELD).align_signs(-EOF().fit(FIELD).scores())
    scores, plain = model.scores(), EOF(n_modes=5).fit(FIELD)
    standard = scores / scores.std("time")
    close(np.corrcoef(scores.T), np.eye(5), atol=1e-9)
    assert np.allclose(scores, standard) == options["standardize_scores"]
    close(model.patterns(), xr.cov(standard, FIELD, "time", ddof=0), atol=1e-8)
    close(model.transform(FIELD), scores, atol=1e-8)
    close(model.inverse_transform(scores), plain.inverse_transform(plain.scores()), atol=1e-8)
    first = FIELD.mean("time") + standard.sel(mode=1) * model.patterns().sel(mode=1)
    close(model.inverse_transform(scores.sel(mode=[1])), first.transpose("time", ...), atol=1e-8)
    shares = model.explained_variance_ratio()
    close(shares.sum(), plain.explained_variance_ratio().sum())
    assert (np.diff(shares) < 0).all()
    xr.testing.assert_allclose(model.spectrum(), plain.spectrum())


@pytest.mark.parametrize("options", KINDS)
def test_a_file_and_a_pickle_hold_everything(options, tmp_path):
    model = EOF(n_modes=3, **options).fit(FIELD)
    model.align_signs(-model.scores(), modes=[2]).save(tmp_path / "model.nc")
    for copy in (nlpca.load(tmp_path / "model.nc"), pickle.loads(pickle.dumps(model))):
        for name in ("scores", "components", "patterns", "spectrum", "explained_variance_ratio"):
            xr.testing.assert_allclose(getattr(copy, name)(), getattr(model, name)(), rtol=1e-12)
        close(copy.transform(FIELD[:5]), model.transform(FIELD[:5]))


def test_with_lags_it_is_the_maps_that_are_rotated():
    field, options = FIELD[:, ::3, ::3], {"n_modes": 4, "rotation": "varimax"}
    lagged = EOF(lags=[0, 2], **options).fit(field)
    earlier = field.shift(time=2)
    stacked = EOF(**options).fit(xr.concat([field, earlier], "copy").dropna("time"))
    close(lagged.scores(), stacked.scores(), atol=1e-4)
    close(lagged.patterns(), stacked.patterns().transpose("mode", "copy", ...), atol=1e-4)


def test_several_fields_get_patterns_in_their_own_units():
    fields = {"west": FIELD[..., :10], "east": (100 * FIELD[..., 10:]).assign_attrs(units="Pa")}
    model = EOF(n_modes=4, rotation="varimax", standardize_scores=True).fit(fields)
    for name, maps in model.patterns().items():
        close(maps, xr.cov(model.scores(), fields[name], "time", ddof=0), atol=1e-6)
        assert maps.units == fields[name].units


def test_two_regions_are_recovered_from_their_monopole_and_dipole():
    """The EOFs sit at the criterion's minimum, where its slope is zero."""
    common, contrast = with_variances([4, 1]).T
    west, east = np.r_[np.ones(5), np.zeros(7)], np.r_[np.zeros(5), np.ones(5), 0, 0]
    rows = np.outer(common + contrast, west) + np.outer(common - contrast, east) + 271.35
    patterns = EOF(n_modes=2, rotation="varimax").fit(rows).patterns().values
    # The regions' series are correlated, and the modes' are not. Two cells are constant.
    close(np.sort(patterns[:, [0, 5]], axis=0), np.array([[1, 1], [3, 3]]) / np.sqrt(2), atol=1e-6)
    close(patterns[:, 10:], 0, atol=1e-9)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(2, 7), st.integers(0, 1000))
def test_varimax_undoes_any_rotation_of_a_simple_structure(n_modes, seed):
    rng = np.random.default_rng(seed)
    simple = np.tile(np.eye(n_modes), 6) * rng.normal(size=6 * n_modes)
    mixed = ortho_group.rvs(n_modes, random_state=rng) @ simple
    rotation = varimax(mixed)
    close(rotation @ rotation.T, np.eye(n_modes), atol=1e-12)
    close(criterion(rotation @ mixed), criterion(simple), atol=1e-8)


def test_the_last_mode_is_compared_with_the_first_one_left_out():
    rows = with_variances([16, 8, 7.5, 3, 1, 0.95])
    spectrum = EOF(n_modes=5).fit(rows).spectrum()
    assert spectrum["separated"].values.tolist() == [True, False, False, True, False]
    assert spectrum["overlaps_next"].values.tolist() == [False, True, False, False, True]
    whole = EOF(n_modes=9).fit(rows[:, :4]).spectrum().isel(mode=-1)
    assert whole["mode"] == 4 and whole["separated"]


def test_a_model_of_format_1_leaves_out_the_mode_that_it_cannot_judge():
    model = nlpca.load(Path(__file__).parents[1] / "stored/format_1/nlpca/model.nc").eof
    assert model.spectrum().sizes["mode"] == model.patterns().sizes["mode"] - 1


@pytest.mark.parametrize("r", [0, 0.6, 0.9])
def test_the_effective_sample_size_of_red_noise_is_the_known_one(r):
    series = lfilter([1], [1, -r], np.random.default_rng(1).normal(size=(5000, 20)), axis=0)
    found = effective_samples(series - series.mean(0), Timing.consecutive(5000))
    close(found.mean(), 5000 * (1 - r**2) / (1 + r**2), rtol=0.08)


@pytest.mark.parametrize(
    ("name", "steps", "n_members"),
    [
        ("Red, 0.8", np.arange(600), 1),
        ("Oscillation of 48 steps", np.arange(900), 1),
        ("Red, 0.8", np.flatnonzero(np.arange(1800) % 12 < 4), 1),
        ("Red, 0.8", np.arange(60), 10),
    ],
)
def test_error_bars_hold_the_true_variance_two_times_in_three(name, steps, n_members):
    found = rates(FILTERS[name], steps, n_members=n_members, n_records=400)
    assert 0.61 < found["within 1 error"] < 0.75  # three standard errors about 68%
    assert found["within 1, taking N* = N"] < 0.55
    assert 0.29 < found["equal pair's bars apart"] < 0.48  # 1/e in theory


def test_an_irregular_axis_costs_no_memory():
    ages = np.r_[0, 1e-9, np.arange(1, N - 2), 1e6]
    found = EOF(n_modes=2).fit(FIELD.assign_coords(time=ages)).spectrum()["effective_samples"]
    assert (found > 0.7 * N).all()


@pytest.mark.parametrize(
    "options",
    [
        {"rotation": "promax"},
        {"rotation": True},
        {"rotation": "varimax", "n_modes": 1},
        {"rotation": "varimax", "n_modes": 10_000},
        {"standardize_scores": "yes"},
    ],
)
def test_wrong_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        EOF(**options)
