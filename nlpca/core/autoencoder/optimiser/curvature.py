"""The BFGS update of each network's inverse Hessian: the one entry point, and its torch form."""

from functools import partial

import torch
from torch import Tensor

from nlpca.core.autoencoder.optimiser.problem import LEAST_CURVATURE, Evaluation, Kernel, Position
from nlpca.core.backend import Backend
from nlpca.core.bfgs import update_inverse_hessian

_STARTING_INVERSE_CURVATURE = 5.0
# A whole inverse Hessian costs more than the network's gradient above this many weights, so the
# last few steps stand for it (L-BFGS).
_MOST_WEIGHTS_FOR_A_MATRIX = 1024
_STEPS_REMEMBERED = 10


def inverse_hessian_shape(n_weights: int) -> tuple[int, ...]:
    """The shape of one network's part of `Position.inverse_hessian`."""
    is_whole = n_weights <= _MOST_WEIGHTS_FOR_A_MATRIX
    return (n_weights, n_weights) if is_whole else (2, _STEPS_REMEMBERED, n_weights)


def starting_inverse_hessian(weights: Tensor) -> Tensor:
    """What is assumed of the curvature at (network, weight) `weights`, before any step."""
    start = weights.new_zeros(len(weights), *inverse_hessian_shape(weights.shape[1]))
    if start.ndim == 3:
        start.diagonal(dim1=1, dim2=2).fill_(_STARTING_INVERSE_CURVATURE)
    return start


def update_backend(n_weights: int, backend: Backend) -> Backend:
    """`backend` for a whole inverse Hessian, and "torch" for the steps that stand for one."""
    return backend if len(inverse_hessian_shape(n_weights)) == 2 else "torch"


def bind_update(position: Position, trial: Evaluation, moved: Tensor, backend: Backend) -> Kernel:
    """A function that takes the networks where `moved` is true from `position` to `trial`.

    It updates their inverse Hessians, as `update_inverse_hessian` does, and their directions.
    """
    backend = update_backend(trial.weights.shape[1], backend)
    if backend == "numba":
        from nlpca.core.autoencoder.optimiser import curvature_numba

        return curvature_numba.bind(position, trial, moved)
    if backend == "triton":
        from nlpca.core.autoencoder.optimiser import curvature_triton

        return curvature_triton.bind(position, trial, moved)
    return partial(_update, position, trial, moved)


def _update(position: Position, trial: Evaluation, moved: Tensor, active: Tensor) -> None:
    chosen = moved[active, None]
    old_weights, old_gradient = position.weights[active], position.gradient[active]
    weights = torch.where(chosen, trial.weights[active], old_weights)
    gradient = torch.where(chosen, trial.gradient[active], old_gradient)
    step, change = weights - old_weights, gradient - old_gradient

    inverse_hessian = position.inverse_hessian[active]
    if inverse_hessian.ndim == 3:
        update_inverse_hessian(inverse_hessian, step, change, least_curvature=LEAST_CURVATURE)
        direction = -(inverse_hessian @ gradient[..., None])[..., 0]
    else:
        latest = torch.stack([step, change], 1)[:, :, None]
        curved = ((step * change).sum(1) > LEAST_CURVATURE)[:, None, None, None]
        shifted = torch.cat([inverse_hessian[:, :, 1:], latest], 2)
        inverse_hessian = torch.where(curved, shifted, inverse_hessian)
        direction = -_limited_memory_product(inverse_hessian, gradient)

    position.weights[active] = weights
    position.gradient[active] = gradient
    position.inverse_hessian[active] = inverse_hessian
    position.direction[active] = direction
    position.slope[active] = (gradient * direction).sum(-1)
    position.length[active] = direction.norm(dim=-1)


def _limited_memory_product(history: Tensor, gradient: Tensor) -> Tensor:
    """H @ gradient for the H that BFGS builds from `history` (Byrd, Nocedal and Schnabel 1994)."""
    steps, changes = history.unbind(1)
    products = steps @ changes.mT
    curvatures = products.diagonal(dim1=1, dim2=2)
    scale = curvatures[:, -1] / changes[:, -1].square().sum(1)
    scale = scale.where(curvatures[:, -1] > 0, _STARTING_INVERSE_CURVATURE)[:, None, None]
    upper = products.triu() + torch.diag_embed(curvatures == 0)  # rows not yet filled
    back = torch.linalg.solve_triangular(upper, steps @ gradient[..., None], upper=True)
    scaled = scale * (gradient[..., None] - changes.mT @ back)
    wanted = curvatures[..., None] * back - changes @ scaled
    forth = torch.linalg.solve_triangular(upper.mT, wanted, upper=False)
    return (scaled + steps.mT @ forth)[..., 0]
