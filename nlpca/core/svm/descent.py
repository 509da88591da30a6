"""Descent to the smooth SVM's optimum, for a whole batch of problems at once."""

from dataclasses import replace
from itertools import product

import torch
from torch import Tensor

from nlpca.core.backend import Backend
from nlpca.core.bfgs import update_inverse_hessian
from nlpca.core.devices import free_memory
from nlpca.core.svm.loss import Problems, backend_for, evaluate
from nlpca.errors import ConvergenceError
from nlpca.memory import require_memory
from nlpca.threads import threads_for

SOLVERS = ("gradient", "newton")

# A problem is solved when a Newton step would gain less than this share of the objective.
_TOLERANCE = 1e-12
_ARMIJO = 1e-4
_STEPS_PER_METRIC = 4
_STEPS_PER_SYNC = 4


def minimise(
    problems: Problems, start: Tensor, *, solver: str, max_iter: int, backend: Backend | None = None
) -> tuple[Tensor, int]:
    """The optimal (problem, feature) weights, and the most steps that any problem took.

    The objective is strictly convex, so `start` changes the work and not the answer.
    """
    backend = backend or backend_for(problems.features)
    n_groups, width, n_samples = problems.features.shape
    per_group = len(problems.signs)
    each = 8 * width * (6 * width + 16)
    if backend != "numba":
        each += 8 * n_samples * (width + 10)
    free = free_memory(start.device)
    work = f"A smooth SVM of {n_samples:,} samples and {width - 1:,} features"
    require_memory(each, work, "Use kernel='reduced', or fewer features.", available=free)
    room = max(1, free // 2 // each)
    weights, most = start.clone(), 0
    numbers = torch.arange(len(start), device=start.device).view(n_groups, per_group)
    for groups, members in product(
        _slices(n_groups, max(1, room // per_group)), _slices(per_group, room)
    ):
        rows = numbers[groups, members].flatten()
        part = replace(
            problems,
            features=problems.features[groups],
            signs=problems.signs[members],
            ridge=problems.ridge[rows],
        )
        with threads_for(0 if backend == "numba" else len(rows) * n_samples * width**2):
            weights[rows], steps = _descend(part, start[rows], solver, max_iter, backend)
        most = max(most, steps)
    return weights, most


def _slices(count: int, size: int) -> list[slice]:
    return [slice(first, first + size) for first in range(0, count, size)]


def _descend(
    problems: Problems, start: Tensor, solver: str, max_iter: int, backend: Backend
) -> tuple[Tensor, int]:
    """One trial step of every unsolved problem in each pass; a refused step is tried shorter.

    "newton" takes its direction from the Hessian at every step. "gradient" takes it from the
    gradients, through a BFGS metric that is reset to the inverse Hessian now and then.
    """
    newton, width = solver == "newton", start.shape[1]
    # A Hessian's cost, counted in gradients, grows with the width.
    period = 1 if newton else max(_STEPS_PER_METRIC, width // 32)
    block = period if start.device.type == "cpu" else period * -(-_STEPS_PER_SYNC // period)
    n_solves = 1 if newton else width

    result, rows = start.clone(), torch.arange(len(start), device=start.device)
    weights = start.contiguous()
    value, gradient, metric = evaluate(problems, rows, weights, n_solves, backend)
    length = torch.ones_like(value)
    for iteration in range(1, max_iter + 1):
        step = _newton_step(metric, gradient) * -length
        trial = weights + step
        exact = iteration % period == 0
        new = evaluate(problems, rows, trial, n_solves if exact else 0, backend)
        taken = new.value <= value.add(_dot(gradient, step), alpha=_ARMIJO)
        if exact:
            metric = new.solved.where(taken[..., None], metric)
        else:
            # A refused step overshot the margin, and says little about the curvature here.
            metric = update_inverse_hessian(metric, step * taken, new.gradient - gradient)
        weights, value = trial.where(taken, weights), new.value.where(taken, value)
        gradient = new.gradient.where(taken, gradient)
        length = (length * 4).clamp_max_(1).where(taken, length / 2)
        if iteration % block:
            continue
        gain = _dot(new.gradient, _newton_step(new.solved, new.gradient))
        solved = (gain.abs() < _TOLERANCE * new.value)[:, 0]
        if solved.any():
            result[rows] = trial
            if solved.all():
                return result, iteration
            left = (~solved).nonzero()[:, 0]
            rows, weights, value, gradient, metric, length = (
                state[left] for state in (rows, weights, value, gradient, metric, length)
            )
    raise ConvergenceError(
        f"{len(rows)} of {len(start)} smooth SVMs did not converge in max_iter={max_iter} steps. "
        "Raise max_iter, lower nu, or subtract the mean from features that lie far from zero."
    )


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(1, keepdim=True)


def _newton_step(solved: Tensor, gradient: Tensor) -> Tensor:
    """The inverse Hessian times the gradient, from either form that `evaluate` gives."""
    return (solved if solved.shape[1] == 1 else gradient[:, None].bmm(solved))[:, 0]
