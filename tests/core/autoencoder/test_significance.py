"""The surrogates, the statistics, and the tests built of them."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ortho_group
from sklearn.decomposition import PCA

from benchmarks.inputs import red_noise
from nlpca.core.autoencoder import significance
from nlpca.core.autoencoder.bends import Shape, shape_gains
from nlpca.core.autoencoder.selection import Reason
from nlpca.core.autoencoder.significance import (
    Significance,
    SurrogateTest,
    influence,
    surrogate_test,
)
from nlpca.core.autoencoder.surrogates import Surrogates
from nlpca.core.estimator import Timing


def drawn(series, timing, count=1, seed=0):
    return Surrogates(torch.tensor(series), timing).draw(count, np.random.default_rng(seed)).numpy()


@given(n_samples=st.integers(20, 99), seed=st.integers(0, 99))
def test_undated_surrogates_keep_every_circular_cross_covariance(n_samples, seed):
    series = np.random.default_rng(seed).exponential(size=(n_samples, 3)).cumsum(1)
    series -= series.mean(0)
    (surrogate,) = drawn(series, Timing.consecutive(n_samples), seed=seed + 1)
    assert abs(surrogate - series).mean() > 0.1
    for lag in (0, 1, 7):
        np.testing.assert_allclose(
            surrogate.T @ np.roll(surrogate, lag, 0), series.T @ np.roll(series, lag, 0), atol=1e-8
        )


@given(n_years=st.integers(10, 30), months=st.sets(st.integers(0, 11), min_size=1))
def test_dated_surrogates_keep_the_covariance_of_each_month_with_each(n_years, months):
    steps = (12 * np.arange(n_years)[:, None] + sorted(months)).ravel()
    series = np.random.default_rng(0).exponential(size=(len(steps), 2)) * (1 + steps[:, None] % 12)
    (surrogate,) = drawn(series, Timing(steps, 0 * steps, 12))
    covariances = [np.cov(x.reshape(n_years, -1).T) for x in (series, surrogate)]
    np.testing.assert_allclose(*covariances, atol=1e-8)


@pytest.mark.parametrize("shared", [0, 2])
def test_members_stay_as_alike_as_they_were(shared):
    rng = np.random.default_rng(0)
    members = rng.normal(size=(4, 300, 1)) + shared * rng.normal(size=(300, 1))
    timing = Timing(np.tile(np.arange(300), 4), np.repeat(np.arange(4), 300))
    for surrogate in drawn(members.reshape(-1, 1), timing, 3):
        between = np.corrcoef(surrogate.reshape(4, -1))[np.triu_indices(4, 1)]
        np.testing.assert_allclose(between, shared**2 / (1 + shared**2), atol=0.2)


@pytest.mark.parametrize(("unit", "per_year"), [("D", 365), ("W", 52), ("12h", 730)])
def test_leap_days_take_no_variance_from_a_century_of_januaries(unit, per_year):
    dates = np.arange("1900-01-01", "2000-01-01", dtype=f"datetime64[{unit}]")
    steps = np.flatnonzero(dates.astype("datetime64[M]").astype(int) % 12 == 0)
    series = red_noise(len(dates), np.ones(2), 0.9, 0)[steps]
    surrogates = drawn(series, Timing(steps, 0 * steps, per_year), 10)
    assert surrogates.var() == pytest.approx(series.var(), rel=0.07)


def test_gaps_do_not_make_surrogates_less_persistent():
    kept = np.random.default_rng(0).random(3000) > 0.3
    steps, series = np.flatnonzero(kept), red_noise(3000, np.ones(1), 0.95, 0)[kept]
    next_to = np.flatnonzero(np.diff(steps) == 1)
    (surrogate,) = drawn(series, Timing(steps, 0 * steps))
    assert np.corrcoef(surrogate[next_to, 0], surrogate[next_to + 1, 0])[0, 1] > 0.93


@given(seed=st.integers(0, 99))
def test_the_arch_and_the_s_are_polynomial_regressions_on_pc_1(seed):
    series = np.random.default_rng(seed).exponential(size=(80, 4)) * [3, 2, 1, 1]
    pcs = PCA().fit_transform(series)
    left = [np.polyfit(pcs[:, 0], pcs[:, 1:], n, full=True)[1].sum() for n in (1, 2, 3)]
    turned = 7 + 0.01 * series @ ortho_group.rvs(4, random_state=seed)
    gains = shape_gains(torch.tensor(np.stack([series, turned])), 1)
    np.testing.assert_allclose(gains[0, :2], -np.diff(left) / np.square(pcs).sum(), atol=1e-9)
    np.testing.assert_allclose(gains[1], gains[0], atol=1e-8)


@given(seed=st.integers(0, 99))
def test_the_horseshoe_is_the_best_arch_from_any_side(seed):
    series = np.random.default_rng(seed).exponential(size=(80, 4)) * [3, 2, 1, 1]
    pca = PCA(2, whiten=True)
    plane, explained = pca.fit_transform(series) @ [1, 1j], []
    for angle in np.radians(np.arange(0, 180, 5)):
        turned = plane * np.exp(1j * angle)
        left = np.polyfit(turned.real, turned.imag, 2, full=True)[1].item()
        explained.append(1 - left / np.square(turned.imag).sum())
    gain = shape_gains(torch.tensor(series[None]), 1)[0, list(Shape).index(Shape.HORSESHOE)]
    assert gain == pytest.approx(max(explained) * pca.explained_variance_ratio_[1])


def test_influence_is_the_share_of_the_gain_lost_without_a_group(monkeypatch):
    def arch_share(series):
        pcs = PCA().fit_transform(series)
        line, arch = (np.polyfit(pcs[:, 0], pcs[:, 1:], n, full=True)[1].sum() for n in (1, 2))
        return (line - arch) / np.square(pcs).sum()

    series, groups = np.random.default_rng(0).exponential(size=(80, 3)), np.arange(80) // 10
    expected = [1 - arch_share(series[groups != n]) / arch_share(series) for n in range(8)]
    found = influence(torch.tensor(series), groups, 1, Shape.ARCH)
    np.testing.assert_allclose(found, expected, atol=1e-6)

    monkeypatch.setattr(significance, "_MOST_INFLUENCES", 1)
    farthest = groups[np.square(series - series.mean(0)).sum(1).argmax()]
    found = influence(torch.tensor(series), groups, 1, Shape.ARCH)
    assert np.flatnonzero(np.isfinite(found)).tolist() == [farthest]


def test_masked_samples_count_as_if_absent():
    series = torch.tensor(np.random.default_rng(0).exponential(size=(1, 50, 4)))
    present = torch.arange(50) % 3 > 0
    expected = shape_gains(series[:, present], 2)
    torch.testing.assert_close(shape_gains(series, 2, present[None]), expected)


@pytest.mark.parametrize(
    ("shape", "curve"),
    [
        (Shape.ARCH, lambda t: [t, 0.4 * t**2]),
        (Shape.S, lambda t: [2 * t, 0.7 * np.sin(np.pi * t)]),
        (Shape.HORSESHOE, lambda t: [t, 3 * t**2]),
        (Shape.RING, lambda t: [1.3 * np.cos(np.pi * t), np.sin(np.pi * t)]),
    ],
)
def test_each_shape_is_seen_by_its_own_statistic(shape, curve):
    rng = np.random.default_rng(0)
    series = np.c_[*curve(rng.uniform(-1, 1, 300)), np.zeros(300)] + 0.1 * rng.normal(size=(300, 3))
    test = surrogate_test(torch.tensor(series), Timing.consecutive(300), 1, 199, rng)
    assert (test.shape(), test.p_value) == (shape, 0.005)


@pytest.mark.parametrize(("gain", "p_value"), [(19.5, 0.05), (19, 0.1), (0.5, 1)])
def test_p_counts_the_data_and_ties(gain, p_value):
    gains = np.r_[gain, np.arange(1.0, 20)][:, None] * [1, 0, 0, 0]
    gains[:, 1:] = gains[:, :1]
    assert SurrogateTest(gains).p_value == p_value


@pytest.mark.parametrize(("true_p", "n_surrogates"), [(0.5, 199), (0.0, 199), (0.05, 3199)])
def test_more_surrogates_are_drawn_only_while_p_is_in_doubt(monkeypatch, true_p, n_surrogates):
    rng = np.random.default_rng(0)

    def uniform_gains(series, n_leading):
        values = [1 - true_p] if len(series) == 1 else rng.random(len(series))
        return torch.tensor(values)[:, None].expand(-1, len(Shape))

    monkeypatch.setattr(significance, "shape_gains", uniform_gains)
    test = surrogate_test(torch.zeros(20, 2), Timing.consecutive(20), 1, 199, rng)
    assert test.n_surrogates == n_surrogates
    assert test.p_value == pytest.approx(true_p, abs=0.1)


@pytest.mark.parametrize(
    ("p_values", "failure"),
    [
        ([], None),
        ([0.01, 0.05, 0.02, 0.03], None),
        ([0.01, 0.3, 0.2], Reason.ONE_EPISODE),
        ([0.01, 0.2, 0.3], Reason.TREND),
        ([0.08, 0.3, 0.2], Reason.NOISE),
        ([0.08, 0.06, 0.02, 0.4], Reason.UNEVEN_NOISE),
    ],
)
def test_the_failure_that_is_named(p_values, failure):
    tests = (Reason.NOISE, Reason.ONE_EPISODE, Reason.TREND, Reason.UNEVEN_NOISE)
    assert Significance(p_values=dict(zip(tests, p_values, strict=False))).failure == failure


def test_a_pc_with_two_values_has_no_arch_and_no_s():
    """Its square and cube repeat the constant and the PC itself."""
    rng = np.random.default_rng(0)
    series = np.c_[np.repeat([-3.0, 3.0], 100), 0.3 * rng.normal(size=(200, 2))]
    series[:, 1:] -= np.repeat(series[:, 1:].reshape(2, 100, 2).mean(1), 100, axis=0)
    gains = shape_gains(torch.tensor(series, dtype=torch.float32)[None], 1)[0]
    assert gains.isfinite().all() and gains[:2].max() < 1e-8
