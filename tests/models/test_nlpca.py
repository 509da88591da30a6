import random

import numpy as np
import pytest
import torch
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter
from sklearn.decomposition import PCA

import nlpca
from nlpca import NLPCA, InputError
from nlpca.core.autoencoder import ensemble
from nlpca.datasets.simulated import simulated_curve, simulated_index
from tests.own_networks import deep
from tests.parabola import QUICK, parabola
from tests.stray_devices import stray_tensors_rejected


def saddle(n=400):
    rng = np.random.default_rng(0)
    u, v = rng.uniform(-1, 1, (2, n)) * [[2], [1]]
    return u, v, np.c_[u, v, 0.15 * u**2 - 0.4 * v**2, 0 * u] + 0.02 * rng.normal(size=(n, 4))


def red_noise(seed=0):
    shocks = np.random.default_rng(seed).normal(size=(400, 5)) * [1, 0.7, 0.5, 0.3, 0.2]
    return lfilter([1], [1, -0.8], shocks, axis=0)


def r(a, b):
    return np.corrcoef(a, b)[0, 1]


def explained(data, approximation):
    return 1 - ((data - np.asarray(approximation)) ** 2).sum() / ((data - data.mean(0)) ** 2).sum()


@pytest.fixture(scope="module")
def pacific():
    sst = nlpca.simulated_pacific(years=40)
    return nlpca.anomalies(nlpca.select_region(sst, lat=(-19, 19)))


@pytest.fixture(scope="module")
def model(pacific):
    return NLPCA(n_modes=2, hidden=range(1, 5), n_members=10, n_surrogates=19).fit(pacific)


def test_the_simulated_pacifics_true_curve_is_found(pacific, model):
    truth = simulated_curve(simulated_index(years=40)).sel(lat=pacific.lat)
    truth = truth - truth.mean("time")
    found = model.inverse_transform(model.scores().sel(mode=[1]))
    linear = model.eof.inverse_transform(model.eof.scores().sel(mode=[1]))
    assert ((found - truth) ** 2).mean() < 0.6 * ((linear - truth) ** 2).mean()
    assert model.significance()["verdict"].values[0] == "significant"
    assert "simulated" in repr(model) and model.candidates().attrs["source"] == "simulated"


def test_shares_are_those_of_the_reconstructed_weighted_field(pacific, model):
    weights = np.cos(np.deg2rad(pacific.lat))
    variance = (weights * (pacific - pacific.mean("time")) ** 2).sum()
    for n, share in enumerate(model.explained_variance_ratio().cumsum().values, 1):
        residual = pacific - model.inverse_transform(model.scores().isel(mode=slice(n)))
        assert 1 - float((weights * residual**2).sum() / variance) == pytest.approx(share, abs=1e-5)
    np.testing.assert_allclose(model.summary()["fev"], model.explained_variance_ratio())


def test_the_consensus_partitions_the_variance(model):
    pcs = model.eof.scores().values
    curve = model.curve(scores=model.scores().values[:, 0]).values
    parts = curve.var(0).sum() + (pcs - curve).var(0).sum()
    assert parts == pytest.approx(pcs.var(0).sum(), rel=5e-3)


def test_scores_are_standardised_and_transform_repeats_them(pacific, model):
    scores = model.scores()
    assert scores.dims == ("time", "mode")
    np.testing.assert_allclose(
        [scores.mean("time"), scores.std("time")], [[0, 0], [1, 1]], atol=1e-9
    )
    assert r(scores[:, 0], model.eof.scores()[:, 0]) > 0.9
    xr.testing.assert_allclose(model.transform(pacific[100:110]), scores[100:110], atol=1e-4)


def test_the_tables_agree_with_each_other(model):
    members, widths = model.candidates().sel(mode=1), model.widths().sel(mode=1)
    assert members.sizes["member"] == 4 * 3 * 10
    assert (members["candidate"] == (members["validation_error"] <= members["train_error"])).all()
    counts = members.to_dataframe().groupby(["width", "penalty"])["candidate"].sum().to_xarray()
    assert (counts == widths["n_candidates"]).all() and widths["weight"].sum() == pytest.approx(1)
    assert set(members["verdict"].values) == {"linear", "overfitted", "candidate", "selected"}
    selected = members.isel(member=members["verdict"] == "selected")
    assert selected["nmsd"] == 0 and selected["width"] == model.summary()["width"][0]
    eof_shares = model.eof.explained_variance_ratio()
    assert widths["fev"].sel(width=1, penalty=0) == pytest.approx(float(eof_shares[0]))
    np.testing.assert_allclose(members["fev"] / members["fev_eof_space"], float(eof_shares.sum()))


def test_maps_along_the_curve_are_the_inverse_transform(model):
    expected = model.inverse_transform(np.array([[-1.0], [2.0]]))
    np.testing.assert_allclose(model.maps_along([-1, 2]), expected, atol=1e-6)


@pytest.mark.parametrize("modal", [True, False])
def test_a_width_within_the_bottleneck_is_pca(modal):
    data = red_noise()
    fit = NLPCA(n_modes=2, modal=modal, hidden=1, n_surrogates=0).fit(data)
    oracle = PCA(2).fit(data)
    expected = oracle.inverse_transform(oracle.transform(data))
    np.testing.assert_allclose(fit.inverse_transform(fit.scores()), expected, atol=1e-6)
    assert fit.explained_variance_ratio().sum() == pytest.approx(
        oracle.explained_variance_ratio_.sum()
    )
    assert fit.significance()["verdict"].values[0] == "untested"
    assert np.isnan(fit.significance()["p_value"]).all()


def test_a_curve_through_noise_gives_way_to_pca_except_under_the_papers_rule():
    options = {"hidden": 3, "n_members": 30, "n_surrogates": 19}
    default, paper = (
        NLPCA(**options, selection=s).fit(red_noise()) for s in ("consensus", "monahan")
    )
    assert default.summary()["linear"].item() and default.summary()["reason"] == "noise"
    assert default.summary()["gain"].item() == 0
    assert "selected" not in default.candidates()["verdict"]
    assert paper.significance()["p_value"].item() == default.significance()["p_value"].item() > 0.05
    members = paper.candidates()
    best = members["fev"].where(members["candidate"]).max().item()
    assert paper.explained_variance_ratio().item() == pytest.approx(best, abs=1e-5)


@pytest.mark.parametrize("rank", [1, 2])
def test_exactly_flat_data_is_neither_curved_nor_significant(rank):
    rng = np.random.default_rng(0)
    data = rng.integers(2 * rank, size=(60, rank)) @ rng.normal(size=(rank, 5))
    options = {"hidden": 3, "n_members": 12, "n_surrogates": 19, "selection": "monahan"}
    row = NLPCA(n_modes=rank, modal=False, **options).fit(data).summary()
    assert row["linear"].item() and row["p_value"].item() == 1


def test_an_ensemble_at_one_time_is_held_out_by_member():
    t, data = parabola(120)
    fit = NLPCA(**QUICK).fit(xr.DataArray(data[None], dims=("time", "member", "feature")))
    assert r(fit.scores().values.ravel(), t) > 0.99
    assert nlpca.bootstrap(fit, n_resamples=10)["gain_interval"][0] > 0


def test_lorenz_attractor():
    lorenz = nlpca.lorenz63()
    curve = NLPCA(n_members=20, n_surrogates=19).fit(lorenz)
    surface = NLPCA(n_modes=2, modal=False, hidden=4, n_members=12, n_surrogates=0).fit(lorenz)
    assert curve.explained_variance_ratio().item() >= 0.74
    assert surface.explained_variance_ratio().item() >= 0.99


def test_gamma_is_an_uncorrelated_rotation_of_beta():
    u, _, data = saddle()
    fit = NLPCA(n_modes=2, modal=False, hidden=5, n_members=12, n_surrogates=0).fit(data)
    expected = PCA(2).fit_transform(fit.bottleneck().values)
    expected = expected[:, np.argsort([-abs(r(gamma, u)) for gamma in expected.T])]
    np.testing.assert_allclose(abs(fit.scores()), abs(expected / expected.std(0)), atol=1e-6)
    share = explained(data, fit.inverse_transform(fit.scores()))
    assert fit.explained_variance_ratio().item() == pytest.approx(share) and share > 0.998
    corner = fit.surface().isel(score_1=0, score_2=-1)
    field = fit.inverse_transform(np.array([[corner.score_1, corner.score_2]]))
    np.testing.assert_allclose(fit.eof.transform(field.values)[0], corner, atol=1e-6)


def test_the_hierarchical_network_orders_its_modes():
    u, v, data = saddle()
    fit = NLPCA(n_modes=2, modal=False, hierarchical=True, hidden=6, n_surrogates=0).fit(data)
    first, second = fit.explained_variance_ratio().values
    assert first > PCA(1).fit(data).explained_variance_ratio_[0] > second > 0.05
    assert first == pytest.approx(explained(data, fit.inverse_transform(fit.scores()[:, :1])))
    leading, next_one = fit.scores().values.T
    assert abs(r(leading, u)) > 2 * abs(r(leading, v)) and abs(r(next_one, v)) > abs(r(next_one, u))


def circular_correlation(a, b):
    """Fisher and Lee's (1983) coefficient."""
    x, y = (np.sin(angle[:, None] - angle) for angle in (a, b))
    return (x * y).sum() / np.sqrt((x**2).sum() * (y**2).sum())


@pytest.mark.parametrize("in_order", [True, False])
def test_the_circular_bottleneck_finds_the_phase_of_a_loop(in_order):
    rng = np.random.default_rng(0)
    phase = np.arange(400) * 0.37 if in_order else rng.uniform(0, 2 * np.pi, 400)
    loop = np.c_[1.5 * np.cos(phase), np.sin(phase), 0.4 * np.cos(2 * phase)]
    data = loop + 0.1 * rng.normal(size=loop.shape)
    fit = NLPCA(circular=True, hidden=[4, 6], n_members=12, n_surrogates=19).fit(data)
    angle = fit.scores().values[:, 0]
    correlation = circular_correlation(angle, phase)
    assert (correlation if in_order else abs(correlation)) > 0.95
    assert abs(angle).max() <= np.pi
    assert explained(data, fit.inverse_transform(fit.scores())) > 0.97


def test_h_rejects_a_zigzag_of_lower_error():
    _, data = parabola(n=150, noise=0.45)
    options = {"hidden": 10, "n_members": 60, "patience": 300, "n_surrogates": 0}
    fit = NLPCA(**options, penalty=[0, 0.01, 0.1], selection="hsieh").fit(data)
    members = fit.candidates().sel(mode=1).to_dataframe().query("candidate")
    chosen, closest = (
        members.query("verdict == 'selected'").iloc[0],
        members.loc[members.fev.idxmax()],
    )
    assert members.H.min() == chosen.H
    assert closest.fev > chosen.fev + 0.01 and closest.inconsistency > 1.5 * chosen.inconsistency


def test_arc_length_scores_advance_evenly_along_the_same_curve():
    _, data = parabola()
    even, raw = (NLPCA(**QUICK, arc_length=choice).fit(data) for choice in (True, False))
    chords = np.linalg.norm(even.curve().diff("score"), axis=1)
    assert chords.std() < 0.01 * chords.mean()
    assert abs(r(raw.scores()[:, 0], raw.bottleneck()[:, 0])) == pytest.approx(1)
    fields = [fit.inverse_transform(fit.transform(1.3 * data)) for fit in (even, raw)]
    np.testing.assert_allclose(*fields, atol=1e-6)


def test_a_seed_fixes_the_result_and_no_global_generator_moves():
    _, data = parabola()
    NLPCA(**QUICK).fit(data)  # importing Lightning is not under test

    def states():
        return random.getstate(), torch.get_rng_state().tolist(), str(np.random.get_state())  # noqa: NPY002

    before = states()
    first, again, other, both = (NLPCA(**QUICK, seed=s).fit(data) for s in (3, 3, 4, [3, 4]))
    assert states() == before
    xr.testing.assert_identical(first.scores(), again.scores())
    assert not first.scores().equals(other.scores())
    apart = np.concatenate([fit.candidates()["fev"] for fit in (first, other)], axis=1)
    np.testing.assert_array_equal(both.candidates()["fev"], apart)


@settings(max_examples=6)
@given(scale=st.sampled_from([1e-6, 1e4]), offset=st.floats(-1e5, 1e5), tensor=st.booleans())
def test_units_and_offset_do_not_matter(scale, offset, tensor):
    t, data = parabola()
    data = scale * (data + offset)
    fit = NLPCA(**QUICK).fit(torch.tensor(data) if tensor else data)
    assert r(fit.scores()[:, 0], t) > 0.99
    assert explained(data, fit.inverse_transform(fit.scores())) > 0.975


def test_each_mode_can_have_its_own_width():
    fit = NLPCA(n_modes=2, hidden=[[4], [3]], penalty=0, n_members=4, n_surrogates=0).fit(
        saddle()[2]
    )
    assert fit.candidates()["width"].values.tolist() == [[4] * 4, [3] * 4]


@pytest.mark.parametrize(
    "options",
    [
        {"n_modes": 2, "hidden": [[3], [1]], "n_surrogates": 19},
        {"n_modes": 2, "modal": False, "hierarchical": True},
        {"circular": True},
        {"selection": "hsieh", "penalty": np.array([0, 0.1]), "validation": "random"},
    ],
)
def test_every_variant_keeps_its_device_and_survives_saving(options, tmp_path):
    *_, data = saddle(200)
    NLPCA(**QUICK).fit(data)  # Lightning cannot be imported under the check
    with stray_tensors_rejected():
        fit = NLPCA(**QUICK | options).fit(data)
    fit.save(tmp_path / "model.nc")
    loaded = nlpca.load(tmp_path / "model.nc")
    assert repr(loaded) == repr(fit)
    for method in (
        *("scores", "explained_variance_ratio", "summary", "candidates", "widths"),
        *("significance", "bottleneck", "curve"),
    ):
        xr.testing.assert_identical(getattr(loaded, method)(), getattr(fit, method)())
    fields = [each.inverse_transform(each.transform(data + 0.1)) for each in (fit, loaded)]
    xr.testing.assert_allclose(*fields)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_surrogates": 18}, "could never reach 0.05"),
        ({"hidden": [2, 0]}, "hidden must be a whole number"),
        ({"hidden": "4"}, "hidden must be a number"),
        ({"hidden": [[4]], "n_modes": 2}, "one for each mode"),
        ({"selection": "best"}, "consensus"),
        ({"penalty": -1}, "penalty"),
        ({"hierarchical": True}, "modal=False"),
        ({"circular": True, "modal": False}, "modal=True"),
        ({"n_modes": 4}, "Lower n_modes"),
        ({"device": "cuda:99"}, "absent"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        NLPCA(**options).fit(parabola()[1])


def test_too_few_samples_and_no_fit():
    with pytest.raises(InputError, match="at least 20 samples"):
        NLPCA().fit(parabola(19)[1])
    with pytest.raises(InputError, match="not fitted"):
        NLPCA().candidates()


@pytest.fixture
def problems(monkeypatch):
    """What the kernel is given for every batch of members."""
    seen, assemble = [], ensemble._assemble

    def recording(*arguments):
        problem, starts = assemble(*arguments)
        seen.append(problem)
        return problem, starts

    monkeypatch.setattr(ensemble, "_assemble", recording)
    return seen


def by_year(problem):
    return problem.counts[:, :480].reshape(-1, 40, 12).numpy()


@pytest.mark.parametrize(("options", "whole"), [({}, True), ({"validation": "random"}, False)])
def test_whole_years_are_held_out_unless_single_months_are_asked(pacific, problems, options, whole):
    NLPCA(**QUICK, **options).fit(pacific)
    counts = by_year(problems[0])
    assert ((counts < 0).sum((1, 2)) == 96).all()
    assert (np.ptp(counts, axis=2) == 0).all() == whole


def test_the_bootstrap_refits_the_searchs_width_and_penalty_to_resampled_years(pacific, problems):
    fit = NLPCA(**QUICK | {"penalty": 0.002}, validation="random").fit(pacific)
    result = nlpca.bootstrap(fit, n_resamples=11, level=0.8)
    searched, refits = problems
    for problem in (searched, refits):
        assert (problem.width == 3).all() and (problem.penalty == 0.002).all()
    repeats = abs(by_year(refits))
    assert not np.ptp(repeats, axis=2).any() and (repeats.sum((1, 2)) == 480).all()
    assert len(np.unique(repeats, axis=0)) == 11
    # Of eleven values, the 10th and 90th percentiles are the second from each end.
    np.testing.assert_allclose(result["gain_interval"], np.sort(result["resampled_gains"])[[1, -2]])


class TestObservedSST:
    @pytest.fixture(scope="class")
    @staticmethod
    def sst(pacific_file):
        return nlpca.open_field(pacific_file, lat=(-19, 19), lon=(125, -69), time=("1950", "1998"))

    def test_default_fits_gain_and_agree_between_seeds(self, sst):
        anom = nlpca.anomalies(sst)
        fits = [NLPCA(seed=seed, n_surrogates=0 if seed else 199).fit(anom) for seed in range(3)]
        assert fits[0].significance()["p_value"].item() <= 0.02
        curves = [fit.eof.transform(fit.inverse_transform(fit.scores())).values for fit in fits]
        for fit, curve in zip(fits, curves, strict=True):
            assert fit.summary()["gain"].item() >= 0.043
            assert r(fit.scores()[:, 0], nlpca.nino_index(anom)) >= 0.88
            assert ((curve - curves[0]) ** 2).sum(1).mean() / curve.var(0).sum() < 0.02

    def test_the_circular_bottleneck_finds_the_annual_cycle(self, sst):
        angle = NLPCA(circular=True, n_members=20, n_surrogates=0).fit(sst).scores().values[:, 0]
        assert circular_correlation(angle, sst["time.month"].values * np.pi / 6) > 0.95


@pytest.mark.gpu
def test_a_model_fitted_on_cuda_matches_the_cpus_and_loads(pacific, tmp_path):
    cpu, cuda = (NLPCA(device=device).fit(pacific) for device in ("cpu", "cuda"))
    cuda.save(tmp_path / "model.nc")
    assert r(nlpca.load(tmp_path / "model.nc").transform(pacific)[:, 0], cpu.scores()[:, 0]) > 0.995
    assert cuda.summary()["fev"].item() == pytest.approx(cpu.summary()["fev"].item(), abs=0.005)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "options",
    [
        {"n_modes": 2, "modal": False, "hierarchical": True},
        {"circular": True},
        {"selection": "hsieh", "penalty": [0.01, 0.1]},
        {"lags": range(0, 7, 3)},
        {"hidden": 70, "n_eofs": 14},  # beyond both Triton kernels
        {"network": deep, "patience": 20},
    ],
    ids=lambda options: next(iter(options)),
)
def test_other_kinds_of_fit_on_cuda_match_the_cpus(pacific, options):
    options = {"hidden": 4, "penalty": 0.01, "n_members": 20} | options
    cpu, cuda = (NLPCA(device=device, **options).fit(pacific) for device in ("cpu", "cuda"))
    medians = [model.candidates()["fev"].median().item() for model in (cpu, cuda)]
    assert medians[1] == pytest.approx(medians[0], abs=0.005)
    expected, found = (model.significance().sel(mode=1) for model in (cpu, cuda))
    if cpu.circular:  # its test has no surrogates
        assert found["p_value"].item() == pytest.approx(expected["p_value"].item(), abs=0.02)
        return
    assert found["p_whole_record"].item() == pytest.approx(
        expected["p_whole_record"].item(), abs=0.02
    )
    gains = [each["surrogate_gains"][:19].mean().item() for each in (expected, found)]
    assert gains[1] == pytest.approx(gains[0], rel=0.05)


@pytest.mark.gpu
def test_a_long_record_and_its_bootstrap_on_cuda_match_the_cpus():
    data, options = parabola(9000)[1], {"hidden": [3, 4], "penalty": 0, "n_members": 20}
    cpu, cuda = (NLPCA(device=device, **options).fit(data) for device in ("cpu", "cuda"))
    assert abs(r(cuda.scores()[:, 0], cpu.scores()[:, 0])) > 0.999
    intervals = [nlpca.bootstrap(model, n_resamples=20)["gain_interval"] for model in (cpu, cuda)]
    np.testing.assert_allclose(*intervals, rtol=0.02)
