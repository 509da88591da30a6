"""`update_inverse_hessian` and the next direction, fused for a CPU.

It works in place, on only those rows and columns of the padded matrix that a network uses.
"""

from typing import Any

import numpy as np
from torch import Tensor

from nlpca.core.autoencoder.optimiser.problem import (
    LANES,
    LEAST_CURVATURE,
    Evaluation,
    Kernel,
    Position,
    as_arrays,
)
from nlpca.core.kernels import threaded_kernel
from nlpca.core.lanes import aligned_empty, loader, routine, spreader, store, total
from nlpca.threads import thread_budget

Array = np.ndarray
load, spread = loader(4 * LANES), spreader(LANES)
_ROWS_AT_ONCE = 4


def bind(position: Position, trial: Evaluation, moved: Tensor) -> Kernel:
    """See `bind_update`."""
    arrays = as_arrays(position), as_arrays(trial)
    return lambda _: _update(np.flatnonzero(moved), workspace(trial), *arrays)


def workspace(trial: Evaluation) -> Array:
    """Each thread's scratch for `update`."""
    return aligned_empty(thread_budget(), 3, trial.weights.shape[1])


@threaded_kernel
def _update(
    thread: int, n_threads: int, moved: Array, scratch: Array, position: Any, trial: Any
) -> None:
    for b in moved[thread::n_threads]:
        update(b, scratch[thread], position, trial)


@routine
def update(b: int, scratch: Array, position: Any, trial: Any) -> None:
    """Take network `b` from `position` to `trial`."""
    size, inverse_hessian = position.n_weights[b], position.inverse_hessian[b]
    weights, gradient, direction = position.weights[b], position.gradient[b], position.direction[b]
    new_weights, new_gradient = trial.weights[b], trial.gradient[b]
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
    position.slope[b], position.length[b] = total(slope), np.sqrt(total(squared_length))
