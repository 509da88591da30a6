"""Quasi-Newton descent of a whole batch of networks.

The rules are in `policy`, and the arithmetic is in `loss` and `curvature`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from nlpca.core.autoencoder.optimiser import policy
from nlpca.core.autoencoder.optimiser.curvature import (
    bind_update,
    starting_inverse_hessian,
    update_backend,
)
from nlpca.core.autoencoder.optimiser.loss import bind_loss, loss_backend
from nlpca.core.autoencoder.optimiser.problem import Evaluation, Position, Problem, whole_lanes
from nlpca.core.backend import Backend, default_backend
from nlpca.core.cuda_graphs import recorded
from nlpca.threads import all_threads

_THINNING = 8
_LEAST_THINNED = 512
_PATIENCE_DIVISOR = 4
# Weights times samples, over all evaluations, that take one core about half a second.
_WORK_IN_A_BLOCK = 4 * 10**9


def stages(problem: Problem) -> list[Problem]:
    """Ever larger random shares of a long record's samples, and last `problem` itself.

    Most steps go into finding the curve's shape, which a few samples show as well as all.
    """
    n_samples = problem.counts.shape[1]
    size = whole_lanes(n_samples // _THINNING)
    if size < _LEAST_THINNED:
        return [problem]
    drawn = np.sort(np.random.default_rng(0).choice(n_samples, size, replace=False))
    kept = torch.tensor(drawn, device=problem.counts.device)
    parts = {name: getattr(problem, name)[..., kept] for name in ("series", "targets", "counts")}
    return [*stages(replace(problem, **parts)), problem]


class Descent:
    """BFGS with backtracking. Each iteration is one evaluation; a refused step is retried next."""

    def __init__(
        self, problem: Problem, weights: Tensor, *, patience: int, backend: Backend | None = None
    ) -> None:
        backend = backend or default_backend(weights.device)
        shape = problem.architecture
        n_networks = len(weights)
        self.trial = Evaluation.at(weights.clone(), shape)
        self.best_weights = weights.clone()
        self.running = torch.ones(n_networks, dtype=torch.bool, device=weights.device)
        self._moved = self.running.clone()
        self._table = weights.new_tensor(policy.Progress())[:, None].repeat(1, n_networks)
        self.progress = policy.Progress(*self._table)
        self._problem, self._patience = problem, int(min(patience, policy.MAX_ITERATIONS))

        widths, which = problem.width.unique(return_inverse=True)
        n_weights = widths.new_tensor([shape.n_weights(width) for width in widths.tolist()])
        self._position = Position(
            n_weights=n_weights[which],
            weights=weights.clone(),
            gradient=torch.zeros_like(weights),
            inverse_hessian=starting_inverse_hessian(weights),
            direction=torch.zeros_like(weights),
            slope=weights.new_zeros(n_networks),
            length=weights.new_ones(n_networks),
        )
        self._evaluate = bind_loss(problem, self.trial, self.running, backend)
        self._update = bind_update(self._position, self.trial, self._moved, backend)
        size = weights.shape[1]
        forms = {loss_backend(shape, size, backend), update_backend(size, backend)}
        self._is_recordable = weights.is_cuda and forms == {"triton"}
        self._is_fused = forms == {"numba"}
        self._replay: Callable[[], None] | None = None

    def longest_block(self) -> int:
        """The evaluations for which a CPU's kernel may run unattended. With other forms it is 1.

        That kernel passes from a finished network to the next, so a longer block wastes nothing.
        """
        if not self._is_fused:
            return 1
        n_samples, size = self._problem.counts.shape[1], self.best_weights.shape[1]
        return _WORK_IN_A_BLOCK // (int(self.running.sum()) * size * (n_samples + size))

    @torch.inference_mode()
    def advance(self, n_evaluations: int) -> None:
        """Run a block of evaluations. The host waits for the device only at its start."""
        if self._is_fused:
            self._run_fused(n_evaluations)
            return
        active = self.running.nonzero()[:, 0]
        with all_threads():  # on a CPU, these networks are large or the user's own code
            for _ in range(n_evaluations):
                if self._replay:
                    self._replay()
                    continue
                self._iterate(active)
                if self._is_recordable:
                    self._replay = recorded(partial(self._iterate, active), active.device)

    def take_over(self, other: "Descent") -> None:
        """Start from the best weights, and the curvature, that `other` found on fewer samples.

        Patience is for crossing plateaus, which `other` has done, so less of it is needed now.
        """
        self._patience = -(-self._patience // _PATIENCE_DIVISOR)
        for weights in (self.trial.weights, self._position.weights, self.best_weights):
            weights.copy_(other.best_weights)
        self._position.inverse_hessian.copy_(other._position.inverse_hessian)

    def finish(self) -> Evaluation:
        """Every network, evaluated at its weights of least validation error."""
        self.trial.weights.copy_(self.best_weights)
        self.running.fill_(True)
        if self._is_fused:
            self._run_fused(0)
        else:
            self._evaluate(self.running.nonzero()[:, 0])
        self.running.fill_(False)
        return self.trial

    def _run_fused(self, n_trials: int) -> None:
        from nlpca.core.autoencoder.optimiser.descent_numba import advance

        state = self.trial, self._position, self._table, self.best_weights, self.running
        advance(self._problem, *state, self._patience, n_trials)

    def _iterate(self, active: Tensor) -> None:
        """One trial of every network. All state changes in place, as a CUDA graph needs."""
        trial, position, progress = self.trial, self._position, self.progress
        self._evaluate(active)
        accepted = policy.is_accepted(progress, trial.objective, position.slope, position.length)
        moved = torch.logical_and(accepted, self.running, out=self._moved)
        after = policy.after_trial(progress, moved, trial.objective, trial.validation_error)
        improved = after.best_error < progress.best_error
        torch.where(improved[:, None], trial.weights, self.best_weights, out=self.best_weights)
        torch.stack(after, out=self._table)
        self.running.logical_and_(policy.goes_on(progress, self._patience))
        self._update(active)
        step = policy.step_size(progress, position.length)[:, None]
        torch.addcmul(position.weights, step, position.direction, out=trial.weights)
