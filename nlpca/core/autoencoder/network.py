"""The M-L-P-L-M bottleneck network (Kramer 1991), for which the fast kernels are written.

A network's weights are one vector: the P bottleneck biases, then one record a hidden unit, holding
its M input weights, encoder bias, P weights into the bottleneck, P weights out of it and decoder
bias. A narrower network is thus a wider one padded with zeros, and zeros get no gradient.

The output layer is linear, so it is not searched for but solved by least squares at each step
(variable projection, Golub and Pereyra 1973). That halves the number of steps.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from nlpca.core.autoencoder.architecture import Architecture, linear_layer

# Keeps the output layer's normal equations solvable in float32 when hidden units are nearly alike.
RIDGE = 1e-4


class Layers(NamedTuple):
    """Views of weight vectors, behind any batch axes."""

    encoder: Tensor  # (L, M)
    encoder_bias: Tensor  # (L,)
    bottleneck: Tensor  # (L, P)
    bottleneck_bias: Tensor  # (P,)
    decoder: Tensor  # (L, P)
    decoder_bias: Tensor  # (L,)


class TanhNetwork(Architecture):
    """One tanh layer of L units on each side of a linear bottleneck."""

    @property
    def record(self) -> int:
        """Weights that belong to one hidden unit."""
        return self.n_inputs + 2 * self.n_units + 2

    def layers(self, weights: Tensor) -> Layers:
        """Split (..., weight) vectors into layers. Padding short of a whole unit is left out."""
        m, p, width = self.n_inputs, self.n_units, self.n_features(weights.shape[-1]) - 1
        records = weights[..., p : self.n_weights(width)].unflatten(-1, (width, self.record))
        encoder, bias, bottleneck, decoder, decoder_bias = records.split([m, 1, p, p, 1], dim=-1)
        return Layers(
            encoder, bias[..., 0], bottleneck, weights[..., :p], decoder, decoder_bias[..., 0]
        )

    def n_weights(self, width: int) -> int:
        return self.n_units + width * self.record

    def n_features(self, n_weights: int) -> int:
        return 1 + (n_weights - self.n_units) // self.record

    def n_activations(self, width: int) -> int:
        return self.n_inputs + width

    def starting_weights(self, rng: np.random.Generator, width: int, n_networks: int) -> np.ndarray:
        """Uniform within one over the root of each layer's fan-in."""
        m, p = self.n_inputs, self.n_units
        fan_in = [width] * p + ([m] * (m + 1) + [width] * p + [p] * (p + 1)) * width
        return (rng.uniform(-1, 1, (n_networks, len(fan_in))) / np.sqrt(fan_in)).astype(np.float32)

    def wind(self, weights: Tensor, width: Tensor, inputs: Tensor, filters: Tensor) -> None:
        net = self.layers(weights)
        net.encoder.copy_(0.5 * net.decoder @ filters.T)
        net.bottleneck.copy_(2 * torch.linalg.pinv(net.decoder).mT)
        net.encoder_bias.zero_()
        net.bottleneck_bias.zero_()

    def project_inputs(self, weights: Tensor, width: Tensor, projector: Tensor) -> None:
        encoder = self.layers(weights).encoder
        encoder.copy_(encoder @ projector)

    def free_units(self, weights: Tensor, width: Tensor, inputs: Tensor) -> Tensor:
        net = self.layers(weights)
        # Samples lie on the last axis, as a CPU is several times slower along a few units.
        hidden = torch.tanh(net.encoder @ inputs.mT + net.encoder_bias[..., None])
        return (net.bottleneck.mT @ hidden + net.bottleneck_bias[..., None]).mT

    def features(self, weights: Tensor, width: Tensor, units: Tensor) -> Tensor:
        net = self.layers(weights)
        hidden = torch.tanh(net.decoder @ units.mT + net.decoder_bias[..., None])
        return torch.cat([torch.ones_like(hidden[..., :1, :]), hidden], dim=-2).mT

    def reconstruct(
        self, weights: Tensor, width: Tensor, units: Tensor, targets: Tensor, shares: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        features = self.features(weights, width, units)
        # At its optimum the output layer passes no gradient on, so it is solved outside the graph.
        with torch.no_grad():
            precise = features.double()
            weighted = (precise * shares[..., None]).mT
            gram = (weighted @ precise).mean(0)
            gram.diagonal(dim1=-2, dim2=-1)[:, 1:] += RIDGE
            output = torch.linalg.solve_ex(gram, (weighted @ targets.double()).mean(0)).result
            output = output.to(features.dtype)
        return features @ output, output, RIDGE * output[:, 1:].square().sum((1, 2))

    def squared_input_weights(self, weights: Tensor, width: Tensor) -> Tensor:
        return self.layers(weights).encoder.square().sum((1, 2))

    def modules(self, weights: Tensor, width: int, output: Tensor) -> tuple[nn.Module, nn.Module]:
        net = self.layers(weights)
        encoder = nn.Sequential(
            linear_layer(net.encoder, net.encoder_bias),
            nn.Tanh(),
            linear_layer(net.bottleneck.T, net.bottleneck_bias),
        )
        decoder = nn.Sequential(
            linear_layer(net.decoder, net.decoder_bias),
            nn.Tanh(),
            linear_layer(output[1:].T, output[0]),
        )
        return encoder, decoder
