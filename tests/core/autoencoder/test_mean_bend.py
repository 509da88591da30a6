"""The jackknife tests of whether the mean bends."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import kstest, norm, ortho_group, uniform

from nlpca.core.autoencoder.bends import Shape
from nlpca.core.autoencoder.mean_bend import Coefficients, MeanTest, jackknife_subsets


def mean_test(series, n_leading=1, trend=None):
    subsets = jackknife_subsets(np.arange(len(series)) * 36 // len(series), 0)
    trend = np.ones((1, len(series))) if trend is None else trend
    return MeanTest(series, n_leading, subsets, trend)


@given(n_blocks=st.integers(10, 200), memory=st.floats(0, 50))
def test_each_sample_is_left_out_once_in_each_of_three_cuts(n_blocks, memory):
    whole, *parts = jackknife_subsets(np.repeat(np.arange(n_blocks), 2), memory)
    left_out = ~np.reshape(parts, (-1, 3, 2 * n_blocks))
    assert whole.all() and (left_out.sum(0) == 1).all() and left_out.any(2).all()
    assert min(n_blocks, 12) <= len(left_out) <= 20
    assert (left_out[..., ::2] == left_out[..., 1::2]).all()


@pytest.mark.parametrize("spread", [[1.0], [1, 1, 1], [1, 0.5, 0.2, 0.1]])
def test_p_is_uniform_for_a_mean_of_zero(spread):
    subsets = jackknife_subsets(np.arange(60), 0)
    samples = spread * np.random.default_rng(0).normal(size=(400, 60, len(spread)))
    means = subsets @ samples / subsets.sum(1, keepdims=True)
    found = [Coefficients.of(each) for each in means]
    assert kstest([each.p_value for each in found], "uniform").pvalue > 0.01
    variance = np.mean([each.variance for each in found])
    assert variance == pytest.approx(np.square(spread).sum() / 60, rel=0.05)


@pytest.mark.parametrize(
    ("shape", "curve"),
    [
        (Shape.ARCH, lambda t: [t, 0.2 * t**2]),
        (Shape.S, lambda t: [2 * t, 0.7 * np.sin(np.pi * t)]),
        (Shape.HORSESHOE, lambda t: [t, 1.94 * t**2]),  # as deep as it is wide
        (Shape.HORSESHOE, lambda t: [t, 4 * t**2]),
        (Shape.RING, lambda t: [np.cos(np.pi * t), np.sin(np.pi * t)]),
    ],
)
def test_each_shape_passes(shape, curve):
    rng = np.random.default_rng(0)
    series = np.c_[*curve(rng.uniform(-1, 1, 300)), np.zeros(300)] + 0.1 * rng.normal(size=(300, 3))
    assert mean_test(series).p_values[shape] < 0.001


@pytest.mark.parametrize("size", [lambda a: np.exp(a / 2), abs, lambda a: np.exp(-(a**2))])
@pytest.mark.parametrize("noise", [norm(), uniform(-(3**0.5), 2 * 3**0.5)])
def test_noise_whose_size_follows_pc_1_seldom_passes(size, noise):
    rng, passed = np.random.default_rng(0), 0
    for _ in range(12):
        first, later = rng.normal(size=(360, 1)), noise.rvs((360, 3), random_state=rng)
        passed += mean_test(np.c_[first, 0.4 * size(first) * later]).p_value <= 0.05
    assert passed <= 2


@pytest.mark.parametrize("gamma_shape", [0.5, 1, 2])
def test_independent_skewed_pcs_seldom_pass_however_long_the_record(gamma_shape):
    records = np.random.default_rng(0).gamma(gamma_shape, size=(6, 2000, 3)) * [1, 0.6, 0.3]
    assert sum(mean_test(series).p_value <= 0.05 for series in records) <= 1


def test_a_saddle_bends_a_plane_and_a_trend_bends_nothing():
    rng, time = np.random.default_rng(0), np.linspace(-1, 1, 300)
    u, v, noise = rng.normal(size=(3, 300)) * [[2], [1], [0.2]]
    assert mean_test(np.c_[u, v, 0.1 * u * v + noise], 2).p_values[Shape.ARCH] < 0.001
    drifting = np.c_[4 * time + v, time**2 + noise]
    assert mean_test(drifting).p_value < 0.01
    assert mean_test(drifting, trend=np.vander(time, 3).T).p_value > 0.05


@settings(max_examples=5)
@given(seed=st.integers(0, 99))
def test_p_does_not_depend_on_origin_scale_or_axes(seed):
    series = np.random.default_rng(seed).exponential(size=(72, 3)) * [3, 2, 1]
    moved = 7 + 1e-3 * series @ ortho_group.rvs(3, random_state=seed)
    assert mean_test(moved).p_values == pytest.approx(mean_test(series).p_values, abs=1e-6)


@pytest.mark.parametrize("first", [np.linspace(-1, 1, 72), np.tile([-1.0, 1], 36)])
def test_points_on_a_line_have_no_bend(first):
    assert mean_test(np.outer(first, [3, 2, 0])).p_value > 0.5
