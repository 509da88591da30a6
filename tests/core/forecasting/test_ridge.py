import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

from nlpca.core.forecasting.inverse_model import inverse_model
from nlpca.core.forecasting.ridge import Starts, seasonal_kernel, seasonal_spread, tuned_ridge
from nlpca.times.blocks import blocked_folds


def problem(seed, count=140):
    rng = np.random.default_rng(seed)
    x, months = rng.standard_normal((count, 4)) / 2, np.arange(count) + 5
    signal = np.sin(2 * x[:, :3]) * (1 + np.cos(np.pi * months / 6))[:, None]
    return Starts(x, months), signal + 0.5 * rng.standard_normal((count, 3))


def kernel(starts, gamma):
    x, angles = starts.predictors, np.pi * np.subtract.outer(starts.months, starts.months) / 6
    return (x @ x.T + rbf_kernel(x, gamma=gamma)) * (1 + np.cos(angles) / 2)


@given(st.integers(0, 1000), st.floats(0.01, 100), st.integers(0, 15), st.integers(0, 15))
def test_held_out_errors_are_those_of_refitting_without_the_block(seed, ridge, before, after):
    starts, y = problem(seed, 80)
    folds, k = blocked_folds(starts.months, 3, gap=(before, after)), kernel(starts, 0.7)
    fits = tuned_ridge(starts, y.T[..., None], folds, gammas=[0.7], ridges=[ridge])
    held_out = np.hstack([fit.held_out for fit in fits])
    for train, test in zip(folds.train, folds.test, strict=True):
        oracle = KernelRidge(kernel="precomputed", alpha=ridge).fit(k[train][:, train], y[train])
        np.testing.assert_allclose(held_out[test], oracle.predict(k[test][:, train]), atol=1e-7)


def fitted_values(fit, starts):
    return seasonal_kernel(starts, starts[fit.centres], fit.gamma) @ fit.weights


def test_each_leads_choice_and_forecasts_are_those_of_its_own_grid_search():
    (starts, y), ridges = problem(0), [0.01, 0.1, 1, 10, 100]
    y = np.stack([y, np.random.default_rng(0).standard_normal(y.shape)])
    folds = blocked_folds(starts.months, 7, gap=(3, 6))
    fits = tuned_ridge(starts, y, folds, gammas=[0.05, 1.0], ridges=ridges)
    assert fits[0].ridge < fits[1].ridge
    splits = [
        tuple(map(np.flatnonzero, pair)) for pair in zip(folds.train, folds.test, strict=True)
    ]
    for fit, own in zip(fits, y, strict=True):
        searches = {
            gamma: GridSearchCV(
                KernelRidge(kernel="precomputed"),
                {"alpha": ridges},
                cv=splits,
                scoring="neg_mean_squared_error",
            ).fit(kernel(starts, gamma), own)
            for gamma in (0.05, 1.0)
        }
        gamma = max(searches, key=lambda each: searches[each].best_score_)
        assert (fit.gamma, fit.ridge) == (gamma, searches[gamma].best_params_["alpha"])
        expected = searches[gamma].predict(kernel(starts, gamma))
        np.testing.assert_allclose(fitted_values(fit, starts), expected)


def test_a_long_record_with_fewer_centres_gives_nearly_the_same():
    starts, y = problem(1, 500)
    options = {"folds": blocked_folds(starts.months, 7, gap=3), "gammas": [0.3], "ridges": [1.0]}
    (exact,) = tuned_ridge(starts, y[None], **options)
    (few,) = tuned_ridge(starts, y[None], most_centres=200, **options)
    assert len(few.weights) == 200
    allowed = 0.02 * np.std(y - exact.held_out)
    assert np.std(few.held_out - exact.held_out) < allowed
    assert np.std(fitted_values(few, starts) - fitted_values(exact, starts)) < allowed


@pytest.mark.parametrize(("copies", "n_centres"), [(1, 600), (40, 640), (50, 650)])
def test_a_long_record_has_more_centres_for_more_predictors(copies, n_centres):
    starts, y = problem(2, 660)
    starts = Starts(np.tile(starts.predictors, copies) / np.sqrt(copies), starts.months)
    folds = blocked_folds(starts.months, 7, gap=3)
    (fit,) = tuned_ridge(starts, y[None], folds, gammas=[0.3], ridges=[1.0], most_centres=650)
    assert len(fit.centres) == n_centres
    exact = KernelRidge(kernel="precomputed").fit(k := kernel(starts, 0.3), y).predict(k)
    assert abs(fitted_values(fit, starts) - exact).max() < 0.03 * np.std(y - exact)


def test_the_spread_follows_the_season():
    months = np.arange(12000)
    true = 1 + 0.3 * np.cos(np.pi * (months - 3) / 6)
    errors = (true * np.random.default_rng(0).standard_normal(12000))[:, None]
    errors[::7] = np.nan
    spread = seasonal_spread(errors, months)[:, 0]
    assert (spread.argmax(), spread.argmin()) == (3, 9)
    assert spread == pytest.approx(true[:12], abs=0.13)


def test_the_inverse_model_recovers_a_damped_oscillation_across_a_hole():
    months = np.r_[0:40, 55:90]
    state = (0.98 * np.exp(0.2j)) ** months
    scores = np.column_stack([state.real, state.imag])
    propagator, readout = inverse_model(scores, months, 3 * scores[:, :1])
    for steps in (1, 9):
        forecast = scores @ np.linalg.matrix_power(propagator, steps) @ readout
        np.testing.assert_allclose(forecast[:, 0], 3 * (state * state[steps]).real, atol=1e-9)
