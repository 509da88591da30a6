"""Cohorts of networks, and their packing into batches of bounded size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nlpca.core.autoencoder.architecture import Architecture
from nlpca.core.autoencoder.cycles import CyclePlane
from nlpca.core.autoencoder.network import TanhNetwork
from nlpca.core.autoencoder.optimiser.curvature import inverse_hessian_shape
from nlpca.core.autoencoder.optimiser.problem import Problem, whole_lanes
from nlpca.core.autoencoder.stopping import draw_counts, fold_counts
from nlpca.core.backend import default_backend
from nlpca.core.devices import free_memory
from nlpca.errors import InputError
from nlpca.memory import require_memory

# A CPU gains nothing from more, and an interrupted fit loses at most one batch.
_CPU_BATCH_BYTES = 64e6
# Random draws are made for this many networks at a time, however the batches are cut.
_DRAW = 16
# Samples that check `seeing_only`, and the mean squared change, in series units, that fails it.
_N_PROBES, _MOST_MISFIT = 32, 1e-4


@dataclass(frozen=True)
class Cohort:
    """Networks that differ only in their starting weights and held-out samples."""

    key: tuple[int, ...]  # seeds their draws
    size: int
    width: int
    penalty: float = 0.0
    resample: tuple[int, ...] | None = None  # seeds a bootstrap resample of its blocks
    folds: tuple[int, ...] | None = None  # seeds hold-outs that other cohorts can share


@dataclass(frozen=True)
class Ensemble:
    """Everything that decides a set of networks' results."""

    architecture: Architecture
    series: Tensor  # (sample, M)
    blocks: np.ndarray  # (sample,): what is held out together
    cohorts: Sequence[Cohort]
    patience: int
    cycle: CyclePlane | None = None  # for a circular bottleneck

    @property
    def n_networks(self) -> int:
        return sum(cohort.size for cohort in self.cohorts)


@dataclass(frozen=True)
class Networks:
    """Trained networks. Errors are mean squared distances, in the units of their series."""

    architecture: Architecture
    width: Tensor
    penalty: Tensor
    weights: Tensor
    output: Tensor
    train_error: Tensor
    validation_error: Tensor
    whole_error: Tensor
    iterations: Tensor

    def __len__(self) -> int:
        return len(self.width)

    def __getitem__(self, index: Any) -> "Networks":
        return replace(self, **{name: values[index] for name, values in self.tensors().items()})

    @classmethod
    def join(cls, parts: Sequence["Networks"]) -> "Networks":
        """The networks of all `parts`, in order."""
        joined = {name: torch.cat([getattr(x, name) for x in parts]) for name in parts[0].tensors()}
        return cls(parts[0].architecture, **joined)

    def tensors(self) -> dict[str, Any]:
        """All that differs from network to network, by name."""
        return {name: values for name, values in vars(self).items() if name != "architecture"}

    def encode(self, inputs: Tensor) -> Tensor:
        """(sample, M) inputs, or each network's own, to (network, sample, unit) values."""
        return self.architecture.encode(self.weights, self.width, inputs)

    def decode(self, units: Tensor) -> Tensor:
        """(network, sample, unit) bottleneck values to (network, sample, M)."""
        return self.architecture.decode(self.weights, self.width, self.output, units)

    def approximate(self, inputs: Tensor) -> Tensor:
        """(sample, M) inputs to each network's (network, sample, M) approximation."""
        narrow = self.trimmed()
        return narrow.decode(narrow.encode(inputs))

    def trimmed(self) -> "Networks":
        """The same networks, padded only to the widest of them."""
        size = max(map(self.architecture.n_weights, self.width.unique().tolist()))
        output = self.output[:, : self.architecture.n_features(size)]
        return replace(self, weights=self.weights[:, :size], output=output)

    def seeing_only(self, projector: Tensor, series: Tensor) -> "Networks":
        """Networks that do for `series` what these, as they were trained, do for its projection.

        Training leaves the weights on all other directions as they were drawn.
        """
        changed = replace(self, weights=self.weights.clone())
        self.architecture.project_inputs(changed.weights, self.width, projector)
        some = series[:: -(-len(series) // _N_PROBES)]
        misfit = changed.approximate(some) - self.approximate(some @ projector)
        if misfit.square().mean((1, 2)).nanmedian() > _MOST_MISFIT:
            raise InputError(
                "The data has a regular cycle, and a circular network must see that cycle's plane "
                "alone. So the encoder's inputs must go to one Linear layer and nowhere else, and "
                "the decoder cannot share that layer."
            )
        return changed


def resample_blocks(key: tuple[int, ...], n_blocks: int) -> np.ndarray:
    """How often each block occurs in one draw with replacement. At least two blocks occur."""
    rng = np.random.default_rng(key)
    while True:
        repeats = np.bincount(rng.integers(n_blocks, size=n_blocks), minlength=n_blocks)
        if np.count_nonzero(repeats) > 1:
            return repeats


def batches(ensemble: Ensemble, device: torch.device) -> Iterator[tuple[Problem, Tensor]]:
    """Problems and their (network, weight) starts, in the cohorts' order, each fitting in memory.

    The draws are made on the host, so a seed gives the same starts and splits on every device.
    """
    widest = max(cohort.width for cohort in ensemble.cohorts)
    size = whole_lanes(max(ensemble.architecture.n_weights(x.width) for x in ensemble.cohorts))
    cost = _bytes_per_network(ensemble, widest, size, device)
    free = free_memory(device)
    require_memory(
        _DRAW * cost,
        f"Training networks of width {widest} on {len(ensemble.blocks):,} samples",
        "Lower n_eofs or hidden.",
        available=free,
    )
    budget = min(free / 2, _CPU_BATCH_BYTES) if device.type == "cpu" else free / 2

    draws: list[tuple[Cohort, int]] = []
    n_networks = 0
    for cohort in ensemble.cohorts:
        for first in range(0, cohort.size, _DRAW):
            count = min(_DRAW, cohort.size - first)
            if draws and (n_networks + count) * cost > budget:
                yield _assemble(ensemble, draws, size, device)
                draws, n_networks = [], 0
            draws.append((cohort, first))
            n_networks += count
    yield _assemble(ensemble, draws, size, device)


def _bytes_per_network(ensemble: Ensemble, width: int, size: int, device: torch.device) -> int:
    shape, n_samples = ensemble.architecture, len(ensemble.blocks)
    curvature = prod(inverse_hessian_shape(size))
    if isinstance(shape, TanhNetwork) and default_backend(device) == "numba":
        return 4 * (curvature + 2 * n_samples)
    return 4 * (3 * curvature + 8 * n_samples * shape.n_heads * shape.n_activations(width))


def _assemble(
    ensemble: Ensemble, draws: list[tuple[Cohort, int]], size: int, device: torch.device
) -> tuple[Problem, Tensor]:
    shape, blocks = ensemble.architecture, ensemble.blocks
    sizes = [min(_DRAW, cohort.size - first) for cohort, first in draws]
    weights = np.zeros((sum(sizes), size), dtype=np.float32)
    n_blocks = int(blocks.max()) + 1
    # By block, and last the zero that the padding counts.
    counts, each = np.zeros((sum(sizes), n_blocks + 1), dtype=np.float32), np.arange(n_blocks)
    shared_counts = cache(partial(fold_counts, blocks=each))
    for (cohort, first), n, end in zip(draws, sizes, np.cumsum(sizes), strict=True):
        rng = np.random.default_rng((*cohort.key, first))
        start = shape.starting_weights(rng, cohort.width, n)
        repeats = None if cohort.resample is None else resample_blocks(cohort.resample, n_blocks)
        weights[end - n : end, : start.shape[1]] = start
        counts[end - n : end, :-1] = (
            draw_counts(rng, each, n, repeats)
            if cohort.folds is None
            else shared_counts(cohort.folds, networks=range(first, first + n))
        )

    padded = np.pad(blocks, (0, whole_lanes(len(blocks)) - len(blocks)), constant_values=n_blocks)
    series = torch.zeros((shape.n_inputs, len(padded)), dtype=torch.float32, device=device)
    series[:, : len(blocks)] = ensemble.series.T

    def per_network(values: Any, dtype: torch.dtype) -> Tensor:
        return torch.tensor(np.repeat(values, sizes), dtype=dtype, device=device)

    problem = Problem(
        architecture=shape,
        series=ensemble.cycle.projector @ series if ensemble.cycle else series,
        targets=series,
        width=per_network([cohort.width for cohort, _ in draws], torch.int64),
        penalty=per_network([cohort.penalty for cohort, _ in draws], torch.float32),
        counts=torch.tensor(counts, device=device)[:, torch.tensor(padded, device=device)],
    )
    starts = torch.tensor(weights, device=device)
    if ensemble.cycle:
        shape.wind(starts, problem.width, problem.series.T, ensemble.cycle.filters)
    return problem, starts
