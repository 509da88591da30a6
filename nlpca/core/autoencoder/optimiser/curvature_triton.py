"""`update_inverse_hessian` and the next direction, fused for CUDA: one program a network.

It works in place, on only those rows and columns of the padded matrix that a network uses.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from nlpca.core.autoencoder.optimiser.problem import LEAST_CURVATURE, Evaluation, Kernel, Position

OPTIONS = {"num_warps": 4, "enable_fp_fusion": True}
_ENTRIES_AT_ONCE = 2048


def constants(n_weights: int) -> dict[str, float]:
    """The sizes that `update_members` is compiled for."""
    columns = triton.next_power_of_2(n_weights)
    rows = min(_ENTRIES_AT_ONCE // columns, columns)
    return {"ROWS": rows, "COLUMNS": columns, "LEAST_CURVATURE": LEAST_CURVATURE}


def bind(position: Position, trial: Evaluation, moved: Tensor) -> Kernel:
    """See `bind_update`."""
    n_networks, n_weights = trial.weights.shape
    arguments = (
        *(moved, position.n_weights, trial.weights, trial.gradient, position.weights),
        *(position.gradient, position.inverse_hessian, position.direction),
        *(position.slope, position.length, n_weights),
    )
    sizes = constants(n_weights)

    def update(active: Tensor) -> None:
        with torch.cuda.device_of(moved):
            update_members[(n_networks,)](*arguments, **sizes, **OPTIONS)

    return update


@triton.jit
def _difference(new: tl.tensor, old: tl.tensor, at: tl.tensor, used: tl.tensor) -> tl.tensor:
    return tl.load(new + at, used, 0.0) - tl.load(old + at, used, 0.0)


@triton.jit
def update_members(
    moved: tl.tensor, sizes: tl.tensor, new_weights: tl.tensor, new_gradients: tl.tensor,
    weights: tl.tensor, gradients: tl.tensor, inverse_hessians: tl.tensor, directions: tl.tensor,
    slopes: tl.tensor, lengths: tl.tensor, n_weights: tl.tensor,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, LEAST_CURVATURE: tl.constexpr,
) -> None:  # fmt: skip
    """Take one network from its `Position` to its trial, if it has moved."""
    network = tl.program_id(0).to(tl.int64)
    if tl.load(moved + network):
        size, own = tl.load(sizes + network).to(tl.int32), network * n_weights
        column = tl.arange(0, COLUMNS)
        # Whole runs of 16 can be loaded as vectors. The padding among them is zero, and stays so.
        is_column = column < tl.cdiv(size, 16) * 16
        matrix = inverse_hessians + own * n_weights + column[None, :]
        reached = tl.load(new_weights + own + column, is_column, 0.0)
        gradient = tl.load(new_gradients + own + column, is_column, 0.0)
        step = reached - tl.load(weights + own + column, is_column, 0.0)
        change = gradient - tl.load(gradients + own + column, is_column, 0.0)
        curvature = tl.sum(step * change)
        r = tl.where(curvature > LEAST_CURVATURE, 1 / tl.maximum(curvature, LEAST_CURVATURE), 0.0)

        terms, first = tl.zeros((ROWS, COLUMNS), tl.float32), 0
        while first < size:
            row = first + tl.arange(0, ROWS)[:, None]
            entries = tl.load(matrix + row * n_weights, (row < size) & is_column[None, :], 0.0)
            terms += entries * _difference(new_gradients, gradients, own + row, row < size)
            first += ROWS
        mapped = tl.sum(terms, 0)
        half_gain = 0.5 * (1 + r * tl.sum(mapped * change))
        partner = (step * half_gain - mapped) * r

        slope, squares, first = tl.zeros((ROWS, 1), tl.float32), tl.zeros((ROWS, 1), tl.float32), 0
        while first < size:
            row = first + tl.arange(0, ROWS)[:, None]
            at, used = matrix + row * n_weights, (row < size) & is_column[None, :]
            entries = tl.load(at, used, 0.0)
            steps = _difference(new_weights, weights, own + row, row < size)
            # The matrix is symmetric, so these rows give their own part of `partner` again.
            partners = (steps * half_gain - tl.sum(entries * change[None, :], 1)[:, None]) * r
            entries += steps * partner[None, :] + partners * step[None, :]
            tl.store(at, entries, used)
            heading = -tl.sum(entries * gradient[None, :], 1)[:, None]
            tl.store(directions + own + row, heading, row < size)
            slope += heading * tl.load(new_gradients + own + row, row < size, 0.0)
            squares += heading * heading
            first += ROWS

        tl.debug_barrier()  # every thread is done with the old weights and gradient
        tl.store(weights + own + column, reached, is_column)
        tl.store(gradients + own + column, gradient, is_column)
        tl.store(slopes + network, tl.sum(slope))
        tl.store(lengths + network, tl.sqrt(tl.sum(squares)))
