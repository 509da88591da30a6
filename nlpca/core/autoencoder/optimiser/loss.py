"""The networks' errors and gradients: the one entry point, and its plain torch form."""

from functools import partial

import torch
from torch import Tensor

from nlpca.core.autoencoder.architecture import Architecture
from nlpca.core.autoencoder.network import TanhNetwork
from nlpca.core.autoencoder.optimiser.problem import Evaluation, Kernel, Problem
from nlpca.core.backend import Backend


def loss_backend(shape: Architecture, n_weights: int, backend: Backend) -> Backend:
    """`backend` if it has a kernel for networks of this kind and size, and otherwise "torch"."""
    if not isinstance(shape, TanhNetwork):
        return "torch"
    if backend == "triton":
        from nlpca.core.autoencoder.optimiser import loss_triton

        return backend if loss_triton.supports(shape, n_weights) else "torch"
    return backend


def bind_loss(problem: Problem, trial: Evaluation, running: Tensor, backend: Backend) -> Kernel:
    """A function that fills in `trial`, at least for the networks where `running` is true."""
    backend = loss_backend(problem.architecture, trial.weights.shape[1], backend)
    if backend == "numba":
        from nlpca.core.autoencoder.optimiser import loss_numba

        return loss_numba.bind(problem, trial, running)
    if backend == "triton":
        from nlpca.core.autoencoder.optimiser import loss_triton

        return loss_triton.bind(problem, trial, running)
    return partial(_evaluate, problem, trial, running)


@torch.inference_mode(False)
@torch.enable_grad()
def _evaluate(problem: Problem, trial: Evaluation, running: Tensor, active: Tensor) -> None:
    if active.is_cpu:  # where it costs no wait to drop the networks that stopped within the block
        active = active[running[active]]
        if not len(active):
            return
    shape, width = problem.architecture, problem.width[active]
    weights = trial.weights[active].requires_grad_()
    targets = problem.targets.T
    counts = problem.counts[active]
    train, held_out, every = (
        part / part.sum(-1, keepdim=True)
        for part in (counts.clamp(min=0), counts.clamp(max=0), counts.abs())
    )

    units = shape.encode(weights, width, problem.series.T)
    # A hierarchical network's heads see its first 1, 2, ... P units.
    seen = torch.ones(shape.n_units, shape.n_units, device=units.device).tril()[-shape.n_heads :]
    heads = units * seen[:, None, None]
    approximations, output, shrinkage = shape.reconstruct(weights, width, heads, targets, train)
    residuals = approximations - targets
    squared = (residuals * residuals).sum(-1)
    train_error = (squared.mean(0) * train).sum(-1)
    penalty = problem.penalty[active] * shape.squared_input_weights(weights, width)
    objective = train_error + shrinkage + penalty
    (gradient,) = torch.autograd.grad(objective.sum(), weights)

    with torch.no_grad():
        trial.gradient[active] = gradient
        trial.output[active] = output
        trial.objective[active] = objective
        trial.train_error[active] = train_error
        trial.validation_error[active] = (squared.mean(0) * held_out).sum(-1)
        trial.whole_error[active] = (squared[-1] * every).sum(-1)
