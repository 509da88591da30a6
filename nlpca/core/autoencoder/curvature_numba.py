"""`update_inverse_hessian` and the next direction, fused for a CPU.

It works in place, on only those rows and columns of the padded matrix that a network uses.
"""

import numpy as np
from torch import Tensor

from nlpca.core.autoencoder.problem import LANES, LEAST_CURVATURE, Evaluation, Kernel, Position
from nlpca.core.kernels import share_torch_threads, threaded_kernel
from nlpca.core.lanes import aligned_empty, loader, routine, spreader, store, total

Array = np.ndarray
load, spread = loader(4 * LANES), spreader(LANES)
_ROWS_AT_ONCE = 4


def bind(position: Position, trial: Evaluation, moved: Tensor) -> Kernel:
    """See `bind_update`."""
    scratch = aligned_empty(share_torch_threads(), 3, trial.weights.shape[1])
    tensors = (
        *(moved, position.n_weights, trial.weights, trial.gradient, position.weights),
        *(position.gradient, position.inverse_hessian, position.direction),
        *(position.slope, position.length),
    )
    run = _bind_update(scratch, *(tensor.numpy() for tensor in tensors))
    return lambda active: run()


@threaded_kernel
def _bind_update(
    thread: int, n_threads: int,
    scratch: Array, moved: Array, n_weights: Array, new_weights: Array, new_gradient: Array,
    weights: Array, gradient: Array, inverse_hessian: Array, direction: Array,
    slope: Array, length: Array,
) -> None:  # fmt: skip
    # Always the same networks, since their matrices are then in this core's cache.
    for b in range(thread, len(moved), n_threads):
        if moved[b]:
            slope[b], length[b] = _network(
                n_weights[b], new_weights[b], new_gradient[b], weights[b], gradient[b],
                inverse_hessian[b], direction[b], scratch[thread],
            )  # fmt: skip


@routine
def _network(
    size: int, new_weights: Array, new_gradient: Array, weights: Array, gradient: Array,
    inverse_hessian: Array, direction: Array, scratch: Array,
) -> tuple[float, float]:  # fmt: skip
    step, change, partner = scratch[0], scratch[1], scratch[2]
    curvature = bend = slope = squared_length = spread(0.0)
    for n in range(0, size, LANES):
        store(step, n, load(new_weights, n) - load(weights, n))
        store(change, n, load(new_gradient, n) - load(gradient, n))
        store(partner, n, spread(0.0))
        store(weights, n, load(new_weights, n))
        store(gradient, n, load(new_gradient, n))
        curvature += load(step, n) * load(change, n)
    r = 1 / total(curvature) if total(curvature) > LEAST_CURVATURE else 0.0

    # The matrix is symmetric, so its products are sums of rows, with no sum across lanes.
    # This first pass goes along the rows, which the processor can then fetch ahead.
    for i in range(0, size, _ROWS_AT_ONCE):
        for n in range(0, size, LANES):
            bent = load(partner, n)
            for row in range(np.uint64(i), np.uint64(i + _ROWS_AT_ONCE)):
                bent += load(inverse_hessian[row], n) * change[row]
            store(partner, n, bent)
    for n in range(0, size, LANES):
        bend += load(partner, n) * load(change, n)
    half_gain = 0.5 * (1 + r * total(bend))
    for n in range(0, size, LANES):
        store(partner, n, (load(step, n) * half_gain - load(partner, n)) * r)

    for n in range(0, size, LANES):
        steps, partners, heading = load(step, n), load(partner, n), spread(0.0)
        for i in range(size):
            entries = load(inverse_hessian[i], n) + steps * partner[i] + partners * step[i]
            store(inverse_hessian[i], n, entries)
            heading -= entries * gradient[i]
        store(direction, n, heading)
        slope += heading * load(gradient, n)
        squared_length += heading * heading
    return total(slope), np.sqrt(total(squared_length))
