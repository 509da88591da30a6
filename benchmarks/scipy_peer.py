"""The peer for NLPCA: SciPy's L-BFGS with a NumPy gradient, one member after another."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from nlpca.core.autoencoder.optimiser.policy import LEAST_GAIN, MAX_ITERATIONS
from nlpca.core.autoencoder.stopping import draw_counts


def train_members(
    pcs: np.ndarray, blocks: np.ndarray, widths: Sequence[int], n_members: int, bottleneck: int = 1
) -> np.ndarray:
    """Each member's share of the PCs' variance. Hold-outs and stopping are NLPCA's defaults."""
    rng, x = np.random.default_rng(0), np.ascontiguousarray((pcs / pcs[:, 0].std()).T)
    errors = [
        _train(x, counts > 0, width, bottleneck, rng)
        for width in widths
        if width > bottleneck  # NLPCA does not train these either
        for counts in draw_counts(rng, blocks, n_members)
    ]
    return 1 - np.array(errors) / x.var(axis=1).sum()


def _train(
    x: np.ndarray, used: np.ndarray, width: int, bottleneck: int, rng: np.random.Generator
) -> float:
    sizes = [len(x), width, bottleneck, width, len(x)]
    shapes = [(out, into + 1) for into, out in pairwise(sizes)]
    ends = np.cumsum([0, *map(np.prod, shapes)])
    train, held_out = np.ascontiguousarray(x[:, used]), np.ascontiguousarray(x[:, ~used])

    def forward(vector: np.ndarray, data: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        layers = [vector[ends[n] : ends[n + 1]].reshape(shape) for n, shape in enumerate(shapes)]
        values = [data]
        for number, layer in enumerate(layers):
            z = layer[:, :-1] @ values[-1] + layer[:, -1:]
            values.append(z if number % 2 else np.tanh(z))
        return layers, values

    def error(vector: np.ndarray, data: np.ndarray) -> float:
        residual = forward(vector, data)[1][-1] - data
        return np.vdot(residual, residual) / data.shape[1]

    def loss_and_gradient(vector: np.ndarray) -> tuple[float, np.ndarray]:
        layers, values = forward(vector, train)
        residual, gradient = values[-1] - train, np.empty_like(vector)
        slope = residual * (2 / train.shape[1])
        for number in (3, 2, 1, 0):
            part = gradient[ends[number] : ends[number + 1]].reshape(shapes[number])
            part[:, :-1], part[:, -1] = slope @ values[number].T, slope.sum(axis=1)
            if number:
                slope = layers[number][:, :-1].T @ slope
            if number % 2:
                slope *= 1 - values[number] ** 2
        return np.vdot(residual, residual) / train.shape[1], gradient

    start = np.concatenate([rng.uniform(-1, 1, a * b) / np.sqrt(b - 1) for a, b in shapes])
    best, least, to_beat, waited = start, np.inf, np.inf, 0

    def stop_early(intermediate_result: OptimizeResult) -> None:
        nonlocal best, least, to_beat, waited
        waited += 1
        if (found := error(intermediate_result.x, held_out)) < least:
            best, least = intermediate_result.x.copy(), found
        if least < to_beat:
            to_beat, waited = least * (1 - LEAST_GAIN), 0
        if waited >= 50:
            raise StopIteration

    limits = {"maxiter": MAX_ITERATIONS}
    minimize(
        loss_and_gradient, start, jac=True, method="L-BFGS-B", callback=stop_early, options=limits
    )
    return error(best, x)
