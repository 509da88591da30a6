"""What the loss and the BFGS update read and write, in the layout that all their forms share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from nlpca.core.autoencoder.architecture import Architecture

# Kernels take this many samples, or weights, at once.
LANES = 32
# A step along which the gradient grew by less than this says nothing of the curvature.
LEAST_CURVATURE = 1e-12


def whole_lanes(size: int) -> int:
    """`size` rounded up to a multiple of `LANES`."""
    return -(-size // LANES) * LANES


@dataclass(frozen=True)
class Problem:
    """What a batch of networks is to fit. The sample axis is padded to a multiple of `LANES`."""

    architecture: Architecture
    series: Tensor  # (M, sample)
    targets: Tensor  # what the outputs should be: as a rule, `series` itself
    width: Tensor  # (network,)
    penalty: Tensor  # (network,)
    # (network, sample): how often a sample counts; negative where held out, zero for padding.
    counts: Tensor


class Evaluation(NamedTuple):
    """The weights to try, and the buffers that take the answer. All lead with the network axis."""

    weights: Tensor
    gradient: Tensor
    output: Tensor  # (network, feature, M)
    objective: Tensor  # training error plus penalties
    train_error: Tensor
    validation_error: Tensor
    whole_error: Tensor  # over all samples, from all bottleneck units

    @classmethod
    def at(cls, weights: Tensor, architecture: Architecture) -> "Evaluation":
        """Empty buffers for (network, weight) `weights`."""
        n_networks, n_features = len(weights), architecture.n_features(weights.shape[1])
        output = weights.new_zeros(n_networks, n_features, architecture.n_inputs)
        return cls(weights, torch.zeros_like(weights), output, *weights.new_zeros(4, n_networks))


class Position(NamedTuple):
    """Where each network stands, and where it heads. Weight axes are a multiple of `LANES` long."""

    n_weights: Tensor  # (network,): the rest is padding
    weights: Tensor
    gradient: Tensor
    # (network, weight, weight) or, to stand for a larger one, (network, 2, step, weight): the last
    # steps and the changes in the gradient, oldest first.
    inverse_hessian: Tensor
    direction: Tensor  # -inverse_hessian @ gradient
    slope: Tensor  # gradient . direction
    length: Tensor  # |direction|


def as_arrays(tensors: Evaluation | Position) -> Any:
    """The same tuple for a Numba kernel, of arrays that share the tensors' memory."""
    return type(tensors)(*(tensor.numpy() for tensor in tensors))  # type: ignore[arg-type]


# Takes the indices of the networks that were running when the block of iterations began. Only the
# plain forms need them; the others skip a finished network by themselves.
Kernel = Callable[[Tensor], None]
