"""Which steps are accepted, how long the next one is, and when a network is done.

These rules are the same on every device. They take (network,) tensors, and `descent_numba` compiles
them for one network's numbers. So they use only operators and `where`.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

MAX_ITERATIONS = 5000
# A gain is a fall by this share of the error. On a long record, smaller ones never end.
LEAST_GAIN = 1e-3
_SUFFICIENT_DECREASE = 1e-4
_BACKTRACK = 0.3
# After ten refusals in a row, float32 can resolve no further descent.
_SMALLEST_FRACTION = _BACKTRACK**9.5


class Progress(NamedTuple):
    """How far a network has come. The defaults are those before its first evaluation."""

    objective: Any = torch.inf  # where it stands
    fraction: Any = 1.0  # of a whole step, which shrinks with each refusal
    best_error: Any = torch.inf  # on the held-out samples
    error_to_beat: Any = torch.inf
    iterations: Any = -1.0  # the first evaluation is of the starting weights, and no iteration
    last_gain: Any = 0.0  # the iteration in which it beat that error


def where(condition: Tensor, chosen: Any, other: Tensor) -> Tensor:
    """`torch.where`, which copies no number to the device, since a CUDA graph could not."""
    if isinstance(chosen, Tensor):
        return torch.where(condition, chosen, other)
    return other.masked_fill(condition, chosen)


def step_size(progress: Progress, length: Any) -> Any:
    """The multiple to try of a direction of that `length`.

    Steps longer than 1 throw tanh units into saturation, from which they seldom return.
    """
    return progress.fraction / where(length < 1, 1.0, length)


def is_accepted(progress: Progress, objective: Any, slope: Any, length: Any) -> Any:
    """Armijo's rule, for a trial with that `objective` along a direction of that `slope`."""
    expected = step_size(progress, length) * where(slope > 0, 0.0, slope)
    return objective < progress.objective + _SUFFICIENT_DECREASE * expected


def after_trial(progress: Progress, moved: Any, objective: Any, validation_error: Any) -> Progress:
    """The progress after a trial with these errors, which was accepted where `moved`."""
    iterations = where(moved, progress.iterations + 1, progress.iterations)
    improved = moved & (validation_error < progress.best_error)
    best_error = where(improved, validation_error, progress.best_error)
    gained = best_error < progress.error_to_beat
    return Progress(
        where(moved, objective, progress.objective),
        where(moved, 1.0, progress.fraction * _BACKTRACK),
        best_error,
        where(gained, best_error * (1 - LEAST_GAIN), progress.error_to_beat),
        iterations,
        where(gained, iterations, progress.last_gain),
    )


def goes_on(progress: Progress, patience: int) -> Any:
    """Early stopping: a network goes on for `patience` iterations after its last gain."""
    is_patient = progress.iterations - progress.last_gain < patience
    can_descend = progress.fraction > _SMALLEST_FRACTION
    return is_patient & can_descend & (progress.iterations < MAX_ITERATIONS)
