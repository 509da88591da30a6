"""Seasonal kernel ridge regression, tuned on held-out blocks without refitting.

With the kernel matrix K = U diag(s) U', the fitted values for a ridge r are H y, where
H = U diag(s / (s + r)) U'. Had the rows S been left out, their errors would be exactly
(I - H[S, S])^-1 (y - H y)[S]. So one eigendecomposition serves every lead, ridge and block.

Only NumPy's linear algebra is used. SciPy's has threads of its own, and taking turns between them
made a hindcast seven times slower.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nlpca.memory import require_memory
from nlpca.threads import share_out
from nlpca.times.blocks import Folds

_MOST_CENTRES = 1200  # a century of months; beyond it time and memory grow only linearly
_LEAST_CENTRES = 600
_CENTRES_PER_PREDICTOR = 4  # the kernel's linear part, which makes most of a forecast, has rank 3
_SEASONAL_WEIGHT = 0.5
_ANGLES = 2 * np.pi * np.arange(12) / 12
_MONTH_COSINES = np.cos(_ANGLES[:, None] - _ANGLES)  # between each two calendar months


@dataclass(frozen=True)
class Starts:
    """Predictors (start, feature), and the month number of each start."""

    predictors: np.ndarray
    months: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Starts":
        return Starts(self.predictors[rows], self.months[rows])


@dataclass(frozen=True)
class RidgeFit:
    """One lead's regression: the kernel between new starts and the centres, times `weights`."""

    centres: np.ndarray  # their places among the fitted starts
    weights: np.ndarray  # (centre, target)
    gamma: float
    ridge: float
    held_out: np.ndarray  # (start, target): each start's forecast without its block
    squared_error: float  # the sum over the held-out forecasts


def seasonal_kernel(first: Starts, second: Starts, gamma: float) -> np.ndarray:
    """(x . y + exp(-gamma |x - y|^2)) (1 + cos(2 pi (difference of months) / 12) / 2)."""
    x, y = first.predictors, second.predictors
    products = x @ y.T
    kernel = products * (2 * gamma)
    kernel -= gamma * (x**2).sum(1)[:, None]
    kernel -= gamma * (y**2).sum(1)
    np.exp(kernel, out=kernel)
    kernel += products
    kernel *= (1 + _SEASONAL_WEIGHT * _MONTH_COSINES[:, second.months % 12])[first.months % 12]
    return kernel


def tuned_ridge(
    starts: Starts,
    targets: np.ndarray,
    folds: Folds,
    *,
    gammas: Sequence[float],
    ridges: Sequence[float],
    most_centres: int = _MOST_CENTRES,
) -> list[RidgeFit]:
    """For each lead, the regression of least held-out squared error.

    `targets` are (lead, start, target). Each start must test in one of `folds`. A record of more
    than `most_centres` starts is fitted in the span of a random sample of them (Nystrom's method).
    """
    n_leads, count, width = targets.shape
    targets = np.hstack(list(targets))
    enough = max(_CENTRES_PER_PREDICTOR * starts.predictors.shape[1], _LEAST_CENTRES)
    n_centres = count if count <= most_centres else min(enough, most_centres)
    require_memory(
        8.0 * count * (3 * len(ridges) * targets.shape[1] + 4 * n_centres),
        f"Tuning {len(ridges):,} ridges on {count:,} starts",
        "Search fewer values of ridge, or forecast fewer leads.",
    )
    chosen = np.sort(np.random.default_rng(0).permutation(count)[:n_centres])
    candidates: list[list[RidgeFit]] = [[] for _ in range(n_leads)]
    for gamma in gammas:
        values, vectors, to_weights = _spectrum(starts, starts[chosen], gamma)
        projected = vectors.T @ targets
        errors = _held_out_errors(values, vectors, targets, projected, folds, ridges)
        squares = (errors**2).sum(1).reshape(len(ridges), n_leads, width).sum(2)
        best = squares.argmin(0)
        penalties = np.repeat(np.take(ridges, best), width)
        weights = to_weights @ (projected / (values[:, None] + penalties))
        for lead, place in enumerate(best):
            own = np.s_[:, lead * width : (lead + 1) * width]
            held_out, error = targets[own] - errors[place][own], squares[place, lead]
            fit = RidgeFit(chosen, weights[own], gamma, ridges[place], held_out, error)
            candidates[lead].append(fit)
    return [min(fits, key=lambda fit: fit.squared_error) for fits in candidates]


def seasonal_spread(errors: np.ndarray, months: np.ndarray) -> np.ndarray:
    """(calendar month, ...): the root mean square of (start, ...) errors, by month of the start.

    One calendar month has too few errors, so the others count too, with weights exp(2 cos(angle)).
    Errors that are NaN are left out.
    """
    weights, known = np.exp(2 * _MONTH_COSINES)[:, months % 12], np.isfinite(errors)
    squares = np.tensordot(weights, np.where(known, errors, 0) ** 2, 1)
    with np.errstate(invalid="ignore"):
        return np.sqrt(squares / np.tensordot(weights, known, 1))


def _spectrum(
    starts: Starts, centres: Starts, gamma: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """s and U of the kernel matrix, and the matrix that turns U's coefficients into weights."""
    values, vectors = np.linalg.eigh(seasonal_kernel(centres, centres, gamma))
    if len(centres.months) == len(starts.months):
        return values.clip(min=0), vectors, vectors
    kept = values > 1e-8 * values[-1]
    whitening = vectors[:, kept] / np.sqrt(values[kept])
    features = seasonal_kernel(starts, centres, gamma) @ whitening
    values, rotation = np.linalg.eigh(features.T @ features)
    return values, features @ (rotation / np.sqrt(values)), whitening @ (rotation * np.sqrt(values))


def _held_out_errors(
    values: np.ndarray,
    vectors: np.ndarray,
    targets: np.ndarray,
    projected: np.ndarray,
    folds: Folds,
    ridges: Sequence[float],
) -> np.ndarray:
    """(ridge, start, column): target less forecast, by the fold in which each start tests."""
    shrinkages = values / (values + np.asarray(ridges)[:, None])
    fitted = np.tensordot(vectors, shrinkages[:, :, None] * projected, (1, 1))
    residuals = targets - fitted.swapaxes(0, 1)
    errors = np.empty_like(residuals)

    def fill(fold: int) -> None:
        test, train = folds.test[fold], folds.train[fold]
        left_out, tested = vectors[~train], test[~train]
        identity, own = np.eye(len(left_out)), residuals[:, ~train]
        for place, root in enumerate(np.sqrt(shrinkages)):
            half = left_out * root
            errors[place, test] = np.linalg.solve(identity - half @ half.T, own[place])[tested]

    share_out(fill, range(len(folds.test)))
    return errors
