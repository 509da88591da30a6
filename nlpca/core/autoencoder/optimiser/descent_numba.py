"""A block of iterations of the standard network on a CPU, in one kernel.

A thread takes one network through the whole block, so that its inverse Hessian stays in the cache.
It then claims the next that is free, so no thread waits for another that has more to do.
"""

from typing import Any

import numpy as np
from numba.extending import overload
from torch import Tensor

from nlpca.core.autoencoder.optimiser import curvature_numba, loss_numba, policy
from nlpca.core.autoencoder.optimiser.problem import Evaluation, Position, Problem, as_arrays
from nlpca.core.kernels import threaded_kernel
from nlpca.core.lanes import claim, routine

for rule in (policy.step_size, policy.is_accepted, policy.after_trial, policy.goes_on):
    routine(rule)


@overload(policy.where, strict=False)
def _where(condition: Any, chosen: Any, other: Any) -> Any:
    return lambda condition, chosen, other: np.float32(chosen if condition else other)


def advance(
    problem: Problem, trial: Evaluation, position: Position, progress: Tensor, best_weights: Tensor,
    running: Tensor, patience: int, n_trials: int,
) -> None:  # fmt: skip
    """Do what `Descent._iterate` does, `n_trials` times. With 0, only evaluate `trial`."""
    scratch = loss_numba.workspace(problem, trial), curvature_numba.workspace(trial)
    state = as_arrays(trial), as_arrays(position), progress.numpy(), best_weights.numpy()
    # The widest go first, so that the threads end at nearly the same time.
    active = np.flatnonzero(running)
    active = active[np.argsort(-problem.width.numpy()[active])]
    _advance(active, np.zeros(1, np.int64), *scratch, *state, running.numpy(), patience, n_trials)


@threaded_kernel
def _advance(
    thread: int, n_threads: int, active: np.ndarray, n_claimed: np.ndarray, for_loss: Any,
    for_update: np.ndarray, trial: Any, position: Any, table: np.ndarray, best_weights: np.ndarray,
    running: np.ndarray, patience: int, n_trials: int,
) -> None:  # fmt: skip
    while True:
        turn = claim(n_claimed)
        if turn >= len(active):
            return
        b = active[turn]
        row, weights = table[:, b], trial.weights[b]
        progress = policy.Progress(row[0], row[1], row[2], row[3], row[4], row[5])
        ends = loss_numba.training_first(b, thread, for_loss)
        for _ in range(max(n_trials, 1)):
            loss_numba.evaluate(b, thread, for_loss, trial, ends)
            if not n_trials:
                break
            objective, least = trial.objective[b], progress.best_error
            moved = policy.is_accepted(progress, objective, position.slope[b], position.length[b])
            progress = policy.after_trial(progress, moved, objective, trial.validation_error[b])
            if progress.best_error < least:
                for i in range(len(weights)):
                    best_weights[b, i] = weights[i]
            if moved:
                curvature_numba.update(b, for_update[thread], position, trial)
            step = policy.step_size(progress, position.length[b])
            for i in range(len(weights)):
                weights[i] = position.weights[b, i] + step * position.direction[b, i]
            if not policy.goes_on(progress, patience):
                running[b] = False
                break
        for field, value in enumerate(progress):
            row[field] = value
