import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from nlpca.core.forecasting.mixing import mixing_weights, recent_means
from nlpca.core.forecasting.normals import Normals

MONTHS = np.arange(23_400, 24_120)


@given(st.integers(0, 99), st.integers(1, 3))
def test_each_months_own_polynomial_is_found_exactly_through_gaps(seed, degree):
    rng, time = np.random.default_rng(seed), np.linspace(-1, 1, 720)
    values = (
        rng.normal(size=(12, 2, degree + 1))[MONTHS % 12] * np.vander(time, degree + 1)[:, None]
    ).sum(-1)
    gappy = np.where(rng.random(values.shape) < 0.2, np.nan, values)
    normals = Normals.fit(gappy[:600], MONTHS[:600], degree)
    np.testing.assert_allclose(normals.at(MONTHS), values, atol=1e-5)
    assert not normals.scale.any()


def test_noise_shares_one_trend_and_the_wet_season_does_not_tilt_the_dry():
    size = np.where(MONTHS % 12 < 6, 1.0, 100.0)[:, None]
    normals = Normals.fit(size * np.random.default_rng(0).normal(size=(720, 200)), MONTHS, 1)
    # One dry month's own slope would have an error of 0.22, and an unweighted common one of 4.6.
    assert normals.polynomials[:6, 1].std() < 0.13
    np.testing.assert_allclose(normals.scale.mean(1), size[:12, 0], rtol=0.05)
    assert abs(normals.skew.mean()) < 0.05


@given(st.integers(0, 99))
def test_recent_means_are_rolling_means_over_what_is_there(seed):
    rng = np.random.default_rng(seed)
    months = np.flatnonzero(rng.random(60) < 0.7)
    values, ends = rng.normal(size=(len(months), 2)), np.arange(5, 50)
    table = pd.DataFrame(values, months).reindex(range(60))
    expected = [table.loc[ends], table.shift(1).rolling(3, min_periods=1).mean().loc[ends]]
    np.testing.assert_allclose(recent_means(values, months, ends, (0, 1, 4)), expected, atol=1e-9)


def test_weights_leave_the_prior_only_for_a_guess_that_helps():
    rng, prior = np.random.default_rng(0), np.array([1.0, 0.0])
    guesses, noise = rng.normal(size=(2, 600, 50)), rng.normal(size=(600, 50))
    useless = mixing_weights(guesses, guesses[0] + noise, prior, 6)
    np.testing.assert_allclose(useless.T - prior, 0, atol=0.02)
    useful = mixing_weights(guesses, guesses[1] + 0.1 * noise, prior, 6)
    np.testing.assert_allclose(useful.T - prior[::-1], 0, atol=0.03)
