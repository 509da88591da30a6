"""`NLPCA(network=...)` and `to_torch`."""

import pickle
from functools import partial

import numpy as np
import pytest
import torch
import xarray as xr
from torch import nn

import nlpca
from nlpca import NLPCA, InputError, Monitor
from nlpca.core.autoencoder.ensemble import Cohort, Ensemble, batches
from nlpca.core.autoencoder.optimiser.loss import bind_loss
from nlpca.core.autoencoder.optimiser.problem import Evaluation
from nlpca.core.autoencoder.user_network import UserNetwork
from tests.own_networks import deep
from tests.parabola import QUICK, parabola

OWN = {"network": deep, "hidden": 4, "penalty": 0, "n_members": 10, "patience": 20}


@pytest.fixture(scope="module")
def model():
    return NLPCA(**OWN | {"hidden": [1, 3, 5], "penalty": [0, 0.01]}).fit(parabola(200)[1])


def pcs_of(model):
    return torch.tensor(model.eof.scores().values)


def test_the_users_network_finds_a_known_curve_and_is_tested(model):
    t, data = parabola(200)
    truth = np.c_[t, 0.5 * t**2, 0 * t]
    found = model.inverse_transform(model.scores()).values
    assert np.square(found - truth).sum(1).mean() < 0.6 * np.square(data - truth).sum(1).mean()
    row = model.summary().isel(mode=0)
    assert row["verdict"] == "significant" and row["robust"]
    assert nlpca.bootstrap(model, n_resamples=10)["gain_interval"][0] > 0
    assert any(isinstance(layer, nn.GELU) for layer in model.to_torch().modules())


def tied(n_inputs, width, bottleneck):
    """With a shared weight, a frozen one and a random buffer."""

    class Jitter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("shift", torch.randn(width))

        def forward(self, x):
            return x + self.shift

    encoder, decoder = deep(n_inputs, width, bottleneck)
    decoder[2].weight = encoder[2].weight
    decoder[0].bias.requires_grad_(False)
    return encoder.insert(1, Jitter()), decoder


@pytest.mark.parametrize("make", [deep, tied])
def test_the_batched_loss_is_each_modules_own(make):
    shape, series = UserNetwork(3, make=make), torch.tensor(parabola(64)[1]).float()
    cohorts = [Cohort((width,), 2, width, 0.1) for width in (2, 4)]
    ((problem, weights),) = batches(
        Ensemble(shape, series, np.arange(64), cohorts, 5), series.device
    )
    trial = Evaluation.at(weights, shape)
    bind_loss(problem, trial, torch.ones(4, dtype=torch.bool), "numba")(torch.arange(4))
    for n, width in enumerate(problem.width.tolist()):
        encoder, (decoder, _) = shape.modules(weights[n], width, trial.output[n])
        train = series[problem.counts[n] > 0]
        loss = (decoder(encoder(train)) - train).square().sum(1).mean()
        loss = loss + 0.1 * encoder[0].weight.square().sum()
        loss.backward()
        slopes = [
            torch.zeros(x.numel()) if x.grad is None else x.grad.flatten()
            for x in nn.Sequential(encoder, decoder).parameters()
        ]
        expected = torch.cat(slopes)
        torch.testing.assert_close(trial.objective[n], loss)
        torch.testing.assert_close(trial.gradient[n, : len(expected)], expected)
        assert not trial.gradient[n, len(expected) :].any()


def test_a_large_network_trains_without_a_whole_hessian():
    data = parabola(150)[1]
    fit = NLPCA(**OWN | {"hidden": 32, "n_members": 5, "n_surrogates": 0}).fit(data)
    assert fit.explained_variance_ratio().item() > 0.97


def test_a_users_circular_network_goes_round_a_ring():
    phase = np.random.default_rng(0).uniform(0, 2 * np.pi, 200)
    data = np.c_[1.3 * np.cos(phase), np.sin(phase), 0.3 * np.cos(2 * phase)]
    angle = NLPCA(**OWN, circular=True, n_surrogates=0).fit(data).scores().values[:, 0]
    assert max(abs(np.exp(1j * (angle + sign * phase)).mean()) for sign in (1, -1)) > 0.97


def regular_loop():
    """A cycle in two series, beside loud noise in a third."""
    rng, phase = np.random.default_rng(0), 0.37 * np.arange(300)
    data = np.c_[1.5 * np.cos(phase), np.sin(phase), 0.8 * rng.normal(size=300)]
    return phase, data + 0.05 * rng.normal(size=data.shape)


@pytest.mark.parametrize("selection", ["consensus", "monahan"])
def test_a_users_circular_network_ignores_what_lies_outside_a_regular_cycle(selection):
    phase, data = regular_loop()
    fit = NLPCA(**OWN, circular=True, n_surrogates=0, selection=selection).fit(data)
    trained = fit.candidates()["fev"].median().item()
    assert fit.explained_variance_ratio().item() == pytest.approx(trained, abs=0.01)
    assert abs(np.exp(1j * (fit.scores().values[:, 0] - phase)).mean()) > 0.95


def test_an_encoder_that_cannot_be_kept_to_the_cycles_plane_is_refused():
    def normalising(*sizes):
        encoder, decoder = deep(*sizes)
        return nn.Sequential(nn.LayerNorm(sizes[0]), encoder), decoder

    with pytest.raises(InputError, match="one Linear layer"):
        NLPCA(**OWN | {"network": normalising}, circular=True).fit(regular_loop()[1])


def test_the_seed_alone_fixes_the_result():
    data, options = parabola(60)[1], OWN | {"n_members": 5, "patience": 3, "n_surrogates": 0}
    first = NLPCA(**options).fit(data).candidates()
    torch.rand(1)
    state = torch.get_rng_state()
    xr.testing.assert_identical(NLPCA(**options).fit(data).candidates(), first)
    assert torch.equal(torch.get_rng_state(), state)


def test_checkpoints_are_not_reused_after_the_code_changes(tmp_path):
    class Power(nn.Module):
        def forward(self, x):
            return x.tanh() ** exponent

    def make(*sizes):
        encoder, decoder = deep(*sizes)
        return encoder, decoder.insert(1, Power())

    options = {"network": make, "n_members": 2, "patience": 2, "n_surrogates": 0}
    for exponent in (1, 1, 3):  # noqa: B007
        NLPCA(**OWN | options).fit(parabola(60)[1], monitor=Monitor(checkpoints=tmp_path))
    assert len(list(tmp_path.iterdir())) == 2


def test_the_file_holds_weights_and_load_asks_for_the_code(model, tmp_path):
    model.save(path := tmp_path / "model.nc")
    new = parabola(20, seed=1)[1]
    for copy in (nlpca.load(path, network=deep), pickle.loads(pickle.dumps(model))):
        xr.testing.assert_allclose(copy.transform(new), model.transform(new))
    with pytest.raises(InputError, match=r"own_networks\.deep.*network="):
        nlpca.load(path)
    for other in (partial(deep, activation="Tanh"), tied):
        with pytest.raises(InputError, match="do not give the stored results"):
            nlpca.load(path, network=other)
    NLPCA(**QUICK).fit(new).save(path)
    with pytest.raises(InputError, match="no network of your own"):
        nlpca.load(path, network=deep)


def with_layer(layer):
    def make(n_inputs, width, bottleneck):
        encoder, decoder = deep(n_inputs, width, bottleneck)
        return encoder.insert(1, layer(width)), decoder

    return make


SAME = deep(3, 4, 1)


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (nn.Linear(3, 1), "must be a function"),
        (lambda *sizes: deep(*sizes)[0], "two torch modules"),
        (
            lambda m, width, p: deep(m, width, p + 1),
            r"must map \(sample, 3\) values to \(sample, 1",
        ),
        (
            lambda m, width, p: deep(m + 1, width, p),
            r"^(?!.*dropout)The encoder of width 4 failed.*shapes.*Check the sizes of its layers",
        ),
        (lambda *sizes: SAME, "same weights at every call"),
        (with_layer(lambda width: nn.Dropout()), "dropout"),
        (with_layer(nn.BatchNorm1d), "batch normalisation"),
    ],
)
def test_a_network_that_cannot_serve_is_refused(network, message):
    with pytest.raises(InputError, match=message):
        NLPCA(**OWN | {"network": network}).fit(parabola(40)[1])


@pytest.mark.parametrize(
    "options", [{}, {"hidden": 1}, {"circular": True}, {"n_modes": 2, "modal": False}, OWN]
)
def test_to_torch_gives_the_models_own_approximation(options):
    fit = NLPCA(**QUICK | options).fit(5 * parabola(100)[1])
    module, pcs = fit.to_torch(), pcs_of(fit)
    expected = fit.eof.transform(fit.inverse_transform(fit.scores()).values)
    np.testing.assert_allclose(module(pcs).detach(), expected, atol=2e-3)
    np.testing.assert_allclose(module.encoder(pcs.float()).detach(), fit.bottleneck(), atol=1e-4)
    assert torch.autograd.gradcheck(module.double(), pcs[:2].requires_grad_())


def test_to_torch_is_a_trainable_copy_and_later_modes_take_the_residual():
    fit = NLPCA(**QUICK, n_modes=2).fit(parabola(100)[1])
    pcs, before = pcs_of(fit), fit.inverse_transform(fit.scores())
    first = fit.to_torch(1)
    both = first(pcs) + fit.to_torch(2)(pcs - first(pcs))
    np.testing.assert_allclose(both.detach(), fit.eof.transform(before.values), atol=1e-3)
    first(pcs).square().sum().backward()
    assert all(x.grad.any() for x in first.parameters()) and len(list(first.parameters())) == 8
    torch.optim.SGD(first.parameters(), lr=1.0).step()
    xr.testing.assert_identical(fit.inverse_transform(fit.scores()), before)
