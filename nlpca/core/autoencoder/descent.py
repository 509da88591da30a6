"""Quasi-Newton descent of a whole batch of networks in lockstep.

This is the policy, for every device: which steps are accepted, and when a network is done. The
arithmetic is in `loss` and `curvature`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from nlpca.core.autoencoder.curvature import bind_update, starting_inverse_hessian, update_backend
from nlpca.core.autoencoder.loss import bind_loss, loss_backend
from nlpca.core.autoencoder.problem import Evaluation, Position, Problem, whole_lanes
from nlpca.core.autoencoder.stopping import EarlyStopping
from nlpca.core.backend import Backend, default_backend
from nlpca.core.cuda_graphs import recorded

_SUFFICIENT_DECREASE = 1e-4
_BACKTRACK = 0.3
# After ten refusals in a row, float32 can resolve no further descent.
_SMALLEST_FRACTION = _BACKTRACK**9.5
_THINNING = 8
_LEAST_THINNED = 512
_PATIENCE_DIVISOR = 4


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
        self.stopping = EarlyStopping(weights, patience)
        self.running = torch.ones(n_networks, dtype=torch.bool, device=weights.device)
        self._moved = self.running.clone()
        self._objective = weights.new_full((n_networks,), torch.inf)
        self._fraction = weights.new_ones(n_networks)
        self._step = weights.new_zeros(n_networks)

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
        self._replay: Callable[[], None] | None = None

    @torch.inference_mode()
    def advance(self, n_evaluations: int) -> None:
        """Run a block of evaluations. The host waits for the device only at its start."""
        active = self.running.nonzero()[:, 0]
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
        self.stopping = EarlyStopping(
            self.trial.weights, -(-self.stopping.patience // _PATIENCE_DIVISOR)
        )
        for weights in (self.trial.weights, self._position.weights, self.stopping.best_weights):
            weights.copy_(other.stopping.best_weights)
        self._position.inverse_hessian.copy_(other._position.inverse_hessian)

    def finish(self) -> Evaluation:
        """Every network, evaluated at its weights of least validation error."""
        self.trial.weights.copy_(self.stopping.best_weights)
        self.running.fill_(True)
        self._evaluate(self.running.nonzero()[:, 0])
        self.running.fill_(False)
        return self.trial

    def _iterate(self, active: Tensor) -> None:
        self._evaluate(active)
        self._judge_trial()
        self._update(active)
        self._propose_trial()

    def _judge_trial(self) -> None:
        trial, moved = self.trial, self._moved
        expected = self._position.slope.clamp(max=0)
        bar = torch.addcmul(self._objective, self._step, expected, value=_SUFFICIENT_DECREASE)
        torch.lt(trial.objective, bar, out=moved).logical_and_(self.running)
        torch.where(moved, trial.objective, self._objective, out=self._objective)
        self._fraction.mul_(_BACKTRACK).masked_fill_(moved, 1.0)
        patient = self.stopping.observe(moved, trial.weights, trial.validation_error)
        self.running.logical_and_(patient).logical_and_(self._fraction > _SMALLEST_FRACTION)

    def _propose_trial(self) -> None:
        position = self._position
        # Steps longer than 1 throw tanh units into saturation, from which they seldom return.
        torch.div(self._fraction, position.length.clamp(min=1), out=self._step)
        torch.addcmul(
            position.weights, self._step[:, None], position.direction, out=self.trial.weights
        )
