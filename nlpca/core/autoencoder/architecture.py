"""The seam between a kind of network and everything that trains, selects and tests networks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

# Keeps the circular bottleneck finite at the origin.
LEAST_SQUARED_RADIUS = 1e-12


@dataclass(frozen=True)
class Architecture(ABC):
    """What all networks of an ensemble share, and how a batch of them encodes and decodes.

    A network is a vector of `weights`, padded with zeros to the batch's longest, a `width`, and an
    `output` matrix that maps its `features` to the M inputs' space. Methods take `weights` as
    (network, weight) and `width` as (network,); samples are shared, or lead with the network axis.
    """

    n_inputs: int
    bottleneck: int = 1
    circular: bool = False
    hierarchical: bool = False

    @property
    def n_units(self) -> int:
        """Units in the bottleneck layer: an angle takes two."""
        return 2 if self.circular else self.bottleneck

    @property
    def n_heads(self) -> int:
        """Reconstructions whose errors the loss averages."""
        return self.bottleneck if self.hierarchical else 1

    def encode(self, weights: Tensor, width: Tensor, inputs: Tensor) -> Tensor:
        """(..., sample, M) inputs to (network, sample, unit) bottleneck values."""
        units = self.free_units(weights, width, inputs)
        return on_unit_circle(units) if self.circular else units

    def decode(self, weights: Tensor, width: Tensor, output: Tensor, units: Tensor) -> Tensor:
        """(network, sample, leading unit) bottleneck values to (network, sample, M)."""
        missing = self.n_units - units.shape[-1]
        padded = nn.functional.pad(units, (0, missing)) if missing else units
        return (output.mT @ self.features(weights, width, padded).mT).mT

    @abstractmethod
    def n_weights(self, width: int) -> int:
        """The length of one network's weights, without padding."""

    @abstractmethod
    def n_features(self, n_weights: int) -> int:
        """The rows of `output`, for weights of that length."""

    @abstractmethod
    def n_activations(self, width: int) -> int:
        """About how many numbers one sample takes on its way through a network."""

    @abstractmethod
    def starting_weights(self, rng: np.random.Generator, width: int, n_networks: int) -> np.ndarray:
        """(network, weight) float32 random starts."""

    @abstractmethod
    def wind(self, weights: Tensor, width: Tensor, inputs: Tensor, filters: Tensor) -> None:
        """Make two-unit encoders give roughly `inputs @ filters`, changing `weights` in place."""

    @abstractmethod
    def project_inputs(self, weights: Tensor, width: Tensor, projector: Tensor) -> None:
        """Multiply each encoder's first matrix by an (M, M) `projector`, in place."""

    @abstractmethod
    def free_units(self, weights: Tensor, width: Tensor, inputs: Tensor) -> Tensor:
        """The bottleneck values before a circular bottleneck puts them on its circle."""

    @abstractmethod
    def features(self, weights: Tensor, width: Tensor, units: Tensor) -> Tensor:
        """(network, sample, feature) values that `output` multiplies. The first is the constant."""

    @abstractmethod
    def reconstruct(
        self, weights: Tensor, width: Tensor, units: Tensor, targets: Tensor, shares: Tensor
    ) -> tuple[Tensor, Tensor, Tensor | float]:
        """Decode for training, from (head, network, sample, unit) values.

        `shares` (network, sample) weigh the (sample, M) `targets`. Returns the approximations, the
        `output` that gave them, and what that output adds to each network's objective.
        """

    @abstractmethod
    def squared_input_weights(self, weights: Tensor, width: Tensor) -> Tensor:
        """(network,) sums of squares of the encoder's first weights, which the penalty shrinks."""

    @abstractmethod
    def modules(self, weights: Tensor, width: int, output: Tensor) -> tuple[nn.Module, nn.Module]:
        """One network as ordinary modules that do what `free_units` and `decode` do."""


def on_unit_circle(units: Tensor) -> Tensor:
    """(..., 2) values divided by their length."""
    return units * (units.square().sum(-1, keepdim=True) + LEAST_SQUARED_RADIUS).rsqrt()


def linear_layer(weight: Tensor, bias: Tensor) -> nn.Linear:
    """A float32 layer with copies of an (out, in) weight and its bias, drawing nothing."""
    layer = nn.Linear(weight.shape[1], len(weight), device="meta")
    layer.weight, layer.bias = (
        nn.Parameter(x.to(torch.float32, copy=True).contiguous()) for x in (weight, bias)
    )
    return layer
