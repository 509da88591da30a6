from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.decomposition import PCA

from nlpca.core.autoencoder import agreement
from nlpca.core.autoencoder.cycles import cycle_plane
from nlpca.core.autoencoder.ensemble import Cohort, Networks
from nlpca.core.autoencoder.likelihood import block_log_likelihoods
from nlpca.core.autoencoder.network import TanhNetwork
from nlpca.core.autoencoder.selection import Reason, Setting, assess, choose, pooled, votes
from nlpca.core.autoencoder.stopping import fold_counts
from nlpca.training.monitor import Monitor
from nlpca.training.search import Grid, chosen_manifold, search
from nlpca.training.task import Task

SHAPE = TanhNetwork(3)


def random_members(rng, n):
    weights, output = rng.normal(size=(n, SHAPE.n_weights(2))), rng.normal(size=(n, 3, 3))
    width, blank = torch.full((n,), 2), torch.zeros(n)
    return Networks(SHAPE, width, blank, torch.tensor(weights), torch.tensor(output), *[blank] * 4)


def test_nmsd_follows_its_definition_in_chunks(monkeypatch):
    monkeypatch.setattr("nlpca.core.devices.rows_at_once", lambda size, device: 2)
    rng = np.random.default_rng(0)
    members, series = random_members(rng, 4), torch.tensor(rng.normal(size=(50, 3)))
    curves = members.decode(members.encode(series))
    expected = [
        [((a - b) ** 2).sum(1).mean() / ((a.var(0) + b.var(0)).sum() / 2) for b in curves.numpy()]
        for a in curves.numpy()
    ]
    np.testing.assert_allclose(agreement.pairwise_nmsd(members, series), expected, atol=1e-9)


def test_nmsd_from_one_curve_is_a_row_of_the_pairwise_table(monkeypatch):
    monkeypatch.setattr("nlpca.core.devices.rows_at_once", lambda size, device: 2)
    rng = np.random.default_rng(0)
    members, series = random_members(rng, 4), torch.tensor(rng.normal(size=(50, 3)))
    found = agreement.nmsd_from(members, series, members.decode(members.encode(series))[2])
    np.testing.assert_allclose(found, agreement.pairwise_nmsd(members, series)[2], atol=1e-9)


def test_inconsistency_skips_neighbours_in_time():
    rng = np.random.default_rng(0)
    members, walk = random_members(rng, 3), rng.normal(size=(80, 3)).cumsum(0) / 5
    apart = abs(np.arange(80)[:, None] - np.arange(80)) > 1
    nearest = np.where(apart, cdist(walk, walk), np.inf).argmin(1)
    series = torch.tensor(walk)
    pairs = agreement.nearest_pairs(series, torch.arange(80))
    units = members.encode(series)[..., 0].numpy()
    expected = [1 - np.corrcoef(u, u[nearest])[0, 1] for u in units]
    np.testing.assert_allclose(agreement.inconsistency(members, series, pairs), expected)


def assessed(rule, positions):
    x = torch.tensor(positions)
    order = torch.arange(len(x))
    return assess(Setting(3, 0.0), rule, 10 + order, (x[:, None] - x).abs(), order / 10, x + 1)


@pytest.mark.parametrize(
    ("positions", "monahan", "consensus"),
    [
        ([0, 0.02, 0.049], True, True),
        ([0, 0.02, 0.051], False, True),
        ([0, 0.01], False, False),
        ([-0.02, 0.04, 0.05, 0.06, 0.5, 0.9], False, False),
        ([0.02, 0.04, 0.05, 0.06, 0.5, 0.9], False, True),
    ],
)
def test_robustness_under_each_rule(positions, monahan, consensus):
    assert assessed("monahan", positions).robust == monahan
    assert assessed("consensus", positions).robust == consensus


def test_each_rule_has_its_own_representative():
    members = [
        assessed(rule, [0, 0.02, 0.03]).network for rule in ("hsieh", "consensus", "monahan")
    ]
    assert members == [10, 11, 12]


SETTINGS = [
    Setting(width, 0.0, 5, fev=fev, cost=cost, robust=robust)
    for width, fev, cost, robust in [
        (2, 0.644, 3, True),
        (3, 0.646, 2, True),
        (4, 0.650, 4, True),
        (5, 0.700, 1, False),
    ]
]


@pytest.mark.parametrize(("rule", "width"), [("monahan", 4), ("hsieh", 5)])
def test_the_width_that_each_rule_takes(rule, width):
    assert choose(SETTINGS, rule, linear_fev=0.6, searched=True).setting.width == width


@pytest.mark.parametrize(
    ("settings", "linear_fev", "reason"),
    [
        (SETTINGS, 0.66, Reason.NO_GAIN),
        (SETTINGS[3:], 0.6, Reason.NO_AGREEMENT),
        ([Setting(3, 0.0)], 0.6, Reason.NO_CANDIDATES),
        ([], 0.6, Reason.LINEAR_WIDTH),
    ],
)
def test_pca_is_chosen_with_its_reason(settings, linear_fev, reason):
    choice = choose(settings, "consensus", linear_fev=linear_fev, searched=True)
    assert choice.setting is None and choice.reason is reason


@pytest.mark.parametrize("linear_fev", [0.6, 0.66])
def test_once_a_bend_is_shown_the_consensus_takes_the_best_supported_curve(linear_fev):
    """The one robust setting, if there is one, gains nothing."""
    settings = [
        Setting(2, 0.0, 5, fev=0.65, agreement=1.0, robust=linear_fev > 0.65),
        Setting(3, 0.0, 1, fev=0.70, agreement=1.0),
        Setting(4, 0.0, 20, fev=0.70, agreement=0.4),
    ]
    options = {"linear_fev": linear_fev, "searched": True}
    choice = choose(settings, "consensus", bend_shown=True, **options)
    assert choice.setting.width == 4 and choice.reason is Reason.NO_AGREEMENT
    assert choose(settings, "consensus", **options).setting is None
    assert choose(settings, "monahan", bend_shown=True, **options).setting is None


@pytest.mark.parametrize(
    ("nmsd", "agreement", "robust"),
    [([0.01, 0.05, 0.2, 0.3], 0.5, True), ([0.01, 0.06, 0.2], 1 / 3, False), ([0, 0], 1, False)],
)
def test_a_pooled_curve_is_robust_if_half_of_three_or_more_are_near(nmsd, agreement, robust):
    found = pooled(SETTINGS[0], torch.tensor(nmsd, dtype=torch.float64))
    assert (found.n_candidates, found.robust) == (len(nmsd), robust)
    assert found.agreement == pytest.approx(agreement)


def test_a_given_width_and_an_angle_are_kept_though_not_robust():
    assert choose(SETTINGS[3:], "monahan", linear_fev=0.6, searched=False).setting.width == 5
    assert choose(SETTINGS[3:], "consensus", linear_fev=None, searched=True).setting.width == 5


@pytest.mark.parametrize(("lead", "winner"), [(-2, 0), (0.1, 0), (0.9, 1), (9, 1)])
def test_a_longer_curve_must_lead_by_half_a_standard_error(lead, winner):
    rng = np.random.default_rng(0)
    simple, difference = 100 * rng.normal(size=100), rng.normal(size=100)
    longer = simple + (difference - difference.mean()) / difference.std() + lead / 10
    shares = votes(np.stack([simple, longer, simple - 90]), rng)
    assert shares[winner] > 0.5 and shares[2] == 0 and sum(shares) == pytest.approx(1)


def test_the_consensus_rule_passes_over_what_is_not_robust_and_prefers_the_smooth():
    settings = [replace(SETTINGS[0], penalty=penalty) for penalty in (0.0, 0.3)] + SETTINGS[3:]
    scores = np.random.default_rng(0).normal(size=(1, 30)) + np.array([[0], [0], [9]])
    rule = {"block_scores": scores, "rng": np.random.default_rng(0)}
    choice = choose(settings, "consensus", linear_fev=0.6, searched=True, **rule)
    assert [each.weight for each in choice.settings] == [0, 1, 0]


@given(n_blocks=st.integers(5, 40), seed=st.integers(0, 99))
def test_each_five_networks_hold_out_every_block_once(n_blocks, seed):
    counts = fold_counts((seed,), np.repeat(np.arange(n_blocks), 2), range(10))
    assert ((counts.reshape(2, 5, -1) < 0).sum(1) == 1).all()
    assert (counts[:, ::2] == counts[:, 1::2]).all()


@pytest.fixture
def task():
    """A noisy parabola that holds half of its field's variance."""
    rng = np.random.default_rng(0)
    t = rng.uniform(-1.7, 1.7, 200)
    points = 7 * (np.c_[t, 0.5 * t**2, 0 * t] + 0.25 * rng.normal(size=(200, 3)))
    points = torch.tensor(points - points.mean(0))
    total = 2 * float(points.var(0, correction=0).sum())
    return Task(points, np.arange(200) // 4, total, SHAPE, 30, 1, Monitor())


def test_all_pcs_are_divided_by_the_first_ones_standard_deviation(task):
    points = task.points.numpy()
    np.testing.assert_allclose(task.series, points / PCA(1).fit_transform(points).std(), rtol=1e-6)


def test_the_consensus_follows_the_mean_of_the_agreeing_candidates_and_no_others(task):
    found = search(task, Grid([4], [0.0], [0], 20, False), "consensus", np.arange(200))
    networks, agreeing = found.networks, found.nmsd <= 0.05
    stray = found.nmsd.where(agreeing, 0).argmax()
    found.nmsd[stray], agreeing[stray] = 0.051, False
    curves = networks.decode(networks.encode(task.series))
    mean = curves[agreeing].mean(0)

    spoiled = replace(networks, output=networks.output.where(agreeing[:, None, None], 9.0))
    curve, unmoved = (
        chosen_manifold(task, each, "consensus").project(task.points) / task.linear.scale
        for each in (found, replace(found, networks=spoiled))
    )
    assert torch.equal(curve, unmoved)
    medoid = curves[found.choice.setting.network]
    assert (curve - mean).square().sum() < 0.5 * (medoid - mean).square().sum()


def test_the_likelihood_is_near_that_of_the_true_mixture(task):
    network = task.train([Cohort((0,), 1, 3)], "")
    held_out = task.blocks[None] % 2 == 0
    sums = block_log_likelihoods(network, task.series, task.blocks, held_out)[0]
    assert not sums[1::2].any()
    t, unit = np.linspace(-1.7, 1.7, 300), 7 / task.linear.scale
    curve = np.c_[t, 0.5 * t**2, 0 * t]
    offsets = task.series.numpy()[held_out[0], None] - unit * (curve - curve.mean(0))
    densities = multivariate_normal(cov=np.eye(3) * (0.25 * unit) ** 2).logpdf(offsets)
    constant = 1.5 * np.log(2 * np.pi) + np.log(48)
    expected = (logsumexp(densities, 1) - np.log(300)).mean() + constant
    assert sums.sum() / held_out.sum() == pytest.approx(expected, abs=0.15)


def test_the_likelihood_rejects_a_zigzag_that_has_less_held_out_error():
    """The data is a straight Gaussian cloud, so any bend is too long."""
    points = torch.tensor(np.random.default_rng(0).normal(size=(600, 3)) * [1, 0.7, 0.1])
    cloud = Task(points - points.mean(0), np.arange(600) // 10, 1.5, SHAPE, 100, 1, Monitor())
    networks = cloud.train([Cohort((0,), 10, L, x, folds=(0,)) for L, x in [(2, 1), (8, 0)]], "")
    held_out = np.tile(fold_counts((0,), cloud.blocks, range(10)) < 0, (2, 1))
    sums = block_log_likelihoods(networks, cloud.series, cloud.blocks, held_out)
    (smooth_error, zigzag_error) = networks.validation_error.view(2, -1).mean(1)
    smooth, zigzag = sums.view(2, -1).sum(1)
    assert zigzag_error < 0.8 * smooth_error and zigzag < smooth


@pytest.mark.parametrize(("share", "regular"), [(0.9, True), (0.7, False)])
def test_only_a_regular_cycle_narrows_what_the_encoder_sees(share, regular):
    """The cycle gives `share` of the variance of two PCs, beside a larger PC of noise."""
    phase = np.arange(2400) * np.pi / 6
    noise = np.random.default_rng(0).normal(size=(2400, 3))
    cycle = np.sqrt(2 * share) * np.c_[np.cos(phase), np.sin(phase)]
    series = np.c_[2 * noise[:, 0], cycle + np.sqrt(1 - share) * noise[:, 1:]]
    plane = cycle_plane(torch.tensor(series - series.mean(0), dtype=torch.float32))
    np.testing.assert_allclose(plane.projector, np.diag([not regular, 1, 1]), atol=0.02)
