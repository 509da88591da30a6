"""The smooth SVM's objective with its gradient and curvature, for a batch of problems."""

from dataclasses import dataclass
from math import exp, log1p
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nlpca.core.backend import Backend, default_backend
from nlpca.core.kernels import kernel
from nlpca.core.lanes import routine
from nlpca.threads import share_out, thread_budget

# Beyond this value of alpha * z, the smooth plus function equals the plain one in float64.
_SATURATED = 40.0
# Lifts the curvature's diagonal above its rounding error, so that it always factorises.
_LIFT = 1 + 1e-13
# With more features than this, BLAS beats the loops below.
_WIDEST_FOR_LOOPS = 256
_TILE = 512
_UNROLLED = 32
_SAMPLES_PER_THREAD = 50_000
_FAST_MATH = dict.fromkeys(["reassoc", "contract", "nsz", "arcp"], True)


@dataclass(frozen=True)
class Problems:
    """Minimise (sum_i p(1 - y_i x_i.w, alpha)^2 + sum_j ridge_j w_j^2) / 2, many times over.

    Problems come in equal, consecutive groups, each of which shares one feature matrix.
    """

    features: Tensor  # (group, feature, sample), float64, contiguous
    signs: Tensor  # (problem of a group, sample), int8: y, or 0 for a sample that is left out
    ridge: Tensor  # (problem, feature)
    alpha: float


class Evaluation(NamedTuple):
    value: Tensor  # (row, 1)
    gradient: Tensor  # (row, feature)
    solved: Tensor  # (row, n_solves, feature)


def backend_for(features: Tensor) -> Backend:
    """The form of `evaluate` that suits (group, feature, sample) features."""
    loops = default_backend(features.device) == "numba" and features.shape[1] <= _WIDEST_FOR_LOOPS
    return "numba" if loops else "torch"


def evaluate(
    problems: Problems, rows: Tensor, weights: Tensor, n_solves: int, backend: Backend
) -> Evaluation:
    """The objective of the problems numbered `rows`, at their (row, feature) `weights`.

    With H the Hessian, `solved` is empty for `n_solves` = 0, the inverse of H times the gradient
    for 1, and the inverse of H for as many as there are features (at least two).
    """
    form = _evaluate_by_numba if backend == "numba" else _evaluate_plainly
    value, gradient, hessian = form(problems, rows, weights, n_solves > 0)
    if n_solves == 0:
        return Evaluation(value, gradient, hessian)
    hessian.diagonal(dim1=1, dim2=2).add_(problems.ridge[rows]).mul_(_LIFT)
    factor = torch.linalg.cholesky_ex(hessian).L
    sides = gradient[..., None] if n_solves == 1 else torch.ones_like(gradient).diag_embed()
    # Unlike cholesky_solve, these never wait for the device to report an error code.
    halfway = torch.linalg.solve_triangular(factor, sides, upper=False)
    solved = torch.linalg.solve_triangular(factor.mT, halfway, upper=True).mT
    return Evaluation(value, gradient, solved)


def _evaluate_by_numba(
    problems: Problems, rows: Tensor, weights: Tensor, with_hessian: bool
) -> tuple[Tensor, ...]:
    """As `_evaluate_plainly`, with only the lower triangle of each Hessian."""
    count, width = weights.shape
    hessians = np.zeros((count, width if with_hessian else 0, width))
    results = np.empty((count, 1)), np.empty((count, width)), hessians
    shared = problems.features.numpy(), problems.signs.numpy(), problems.ridge.numpy()

    def loops(own: tuple[np.ndarray, ...]) -> None:
        # The padding keeps the rows from falling into the same cache sets.
        scratch, near = np.empty((width + 4, _TILE + 8)), np.empty(_TILE, np.uint32)
        _evaluate_in_loops(*shared, problems.alpha, *own, scratch, near)

    by_row = rows.numpy(), weights.numpy(), *results
    n_parts = min(thread_budget(), 1 + count * problems.signs.shape[1] // _SAMPLES_PER_THREAD)
    share_out(loops, zip(*(np.array_split(array, n_parts) for array in by_row), strict=True))
    return tuple(map(torch.from_numpy, results))


def _evaluate_plainly(
    problems: Problems, rows: Tensor, weights: Tensor, with_hessian: bool
) -> tuple[Tensor, ...]:
    """The value, the gradient and the Hessian less its ridge, which is empty unless asked for."""
    features, alpha, per_group = problems.features, problems.alpha, len(problems.signs)

    def by_group(values: Tensor, matrices: Tensor) -> Tensor:
        spread = values.new_zeros(len(problems.ridge), values.shape[1]).index_copy_(0, rows, values)
        return (spread.view(len(matrices), per_group, -1) @ matrices).flatten(0, 1)[rows]

    signs, ridge = problems.signs[rows % per_group], problems.ridge[rows]
    sharpened = alpha * (1 - signs * by_group(weights, features))
    near = (signs != 0) & (sharpened > -_SATURATED)
    sharpened = sharpened.clamp_min(-_SATURATED)
    plus = torch.nn.functional.softplus(sharpened, threshold=_SATURATED) * near / alpha
    slope = sharpened.sigmoid() * near
    value = (plus.square().sum(1, keepdim=True) + (ridge * weights**2).sum(1, keepdim=True)) / 2
    gradient = ridge * weights - by_group(signs * plus * slope, features.mT)
    if not with_hessian:
        return value, gradient, gradient[:, None][:, :0]
    bend = slope * (slope + alpha * plus * (1 - slope))
    scaled = features[rows // per_group].mul_(bend.sqrt()[:, None])
    return value, gradient, scaled @ scaled.mT


@routine
def _sum_over_samples(
    features: np.ndarray,
    signs: np.ndarray,
    alpha: float,
    weights: np.ndarray,
    gradient: np.ndarray,
    hessian: np.ndarray,
    scratch: np.ndarray,
    near: np.ndarray,
) -> float:
    """Add the samples' terms to `gradient` and to the lower triangle of `hessian`, if not empty."""
    width, n_samples = features.shape
    margin, force, bend, bent = scratch[-1], scratch[-2], scratch[-3], scratch[-4]
    value = 0.0
    for first in range(0, n_samples, _TILE):
        size = min(_TILE, n_samples - first)
        sign = signs[first:]
        for i in range(size):
            margin[i] = 0.0
        for j in range(width):
            feature, weight = features[j, first:], weights[j]
            for i in range(size):
                margin[i] += weight * feature[i]
        # Few samples are near or inside the margin. List them, without a branch to mispredict.
        count = 0
        for i in range(size):
            near[count] = i
            count += (sign[i] != 0) & (alpha * (1 - sign[i] * margin[i]) > -_SATURATED)
        for n in range(count):
            plus, slope = 1 - sign[near[n]] * margin[near[n]], 1.0
            if alpha * plus < _SATURATED:
                grown = exp(alpha * plus)
                plus, slope = log1p(grown) / alpha, grown / (1 + grown)
            value += plus * plus
            force[n] = sign[near[n]] * plus * slope
            bend[n] = slope * (slope + alpha * plus * (1 - slope))
        # Weightless padding spares the short sums below their scalar tails.
        while count % _UNROLLED:
            near[count], force[count], bend[count] = 0, 0.0, 0.0
            count += 1
        for j in range(width):
            feature, packed, total = features[j, first:], scratch[j], 0.0
            for n in range(count):
                packed[n] = feature[near[n]]
            for n in range(count):
                total += force[n] * packed[n]
                bent[n] = bend[n] * packed[n]
            gradient[j] -= total
            for k in range(min(j + 1, len(hessian))):
                total = 0.0
                for n in range(count):
                    total += bent[n] * scratch[k, n]
                hessian[j, k] += total
    return value


@kernel(fastmath=_FAST_MATH, error_model="numpy", nogil=True, _nrt=False)
def _evaluate_in_loops(
    features: np.ndarray,
    signs: np.ndarray,
    ridge: np.ndarray,
    alpha: float,
    rows: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    gradients: np.ndarray,
    hessians: np.ndarray,
    scratch: np.ndarray,
    near: np.ndarray,
) -> None:
    """The routines that it calls inherit its fast maths."""
    count, width = weights.shape
    for n in range(count):
        row, gradient, value = rows[n], gradients[n], 0.0
        for j in range(width):
            gradient[j] = ridge[row, j] * weights[n, j]
            value += gradient[j] * weights[n, j]
        matrix, sign = features[row // len(signs)], signs[row % len(signs)]
        value += _sum_over_samples(
            matrix, sign, alpha, weights[n], gradient, hessians[n], scratch, near
        )
        values[n, 0] = value / 2
