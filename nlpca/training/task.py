"""What one mode's training is asked to do, and on what."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from nlpca.core.autoencoder.architecture import Architecture
from nlpca.core.autoencoder.cycles import CyclePlane, cycle_plane
from nlpca.core.autoencoder.ensemble import Cohort, Ensemble, Networks
from nlpca.core.autoencoder.modes import Manifold, principal_plane
from nlpca.training.monitor import Monitor


class Stream(IntEnum):
    """Independent random streams, so that no part of a fit changes another's draws."""

    SEARCH = 1
    FOLDS = 2
    SURROGATES = 3
    BOOTSTRAP = 4
    RESAMPLES = 5
    VOTES = 6


@dataclass(frozen=True)
class Task:
    """One mode's data and the settings that all its ensembles share."""

    points: Tensor  # (sample, M) float64: the PCs, less the earlier modes
    blocks: np.ndarray  # (sample,): what is held out together
    total_variance: float  # of the whole field, in the points' units
    architecture: Architecture
    patience: int
    mode: int  # counted from 1
    monitor: Monitor

    @cached_property
    def linear(self) -> Manifold:
        """PCA with as many dimensions as the bottleneck."""
        return principal_plane(self.points, self.architecture.bottleneck)

    @cached_property
    def series(self) -> Tensor:
        """What the networks see: the points, all divided by their PC 1's standard deviation."""
        return ((self.points - self.linear.centre) / self.linear.scale).float()

    @cached_property
    def cycle(self) -> CyclePlane | None:
        return cycle_plane(self.series) if self.architecture.circular else None

    @cached_property
    def linear_error(self) -> float:
        return self.error(self.linear)

    def error(self, manifold: Manifold, counts: Tensor | None = None) -> float:
        """The mean squared distance from the points to their approximation, in series units."""
        squared = (manifold.project(self.points) - self.points).square().sum(1)
        mean = squared.mean() if counts is None else squared @ counts / counts.sum()
        return float(mean) / self.linear.scale**2

    @cached_property
    def unexplained(self) -> float:
        """The error that the earlier modes leave, in series units."""
        return float(self.points.square().sum(1).mean()) / self.linear.scale**2

    @property
    def share(self) -> float:
        """The part of the whole field's variance that one unit of the series' variance is."""
        return self.linear.scale**2 / self.total_variance

    def fev(self, error: Any) -> Any:
        """The share of the whole field's variance that a fit with this error adds."""
        return (self.unexplained - error) * self.share

    def manifold_of(self, networks: Networks, index: int) -> Manifold:
        """One network's manifold, without its padding."""
        network = networks[index : index + 1].trimmed()
        return replace(
            self.linear,
            architecture=self.architecture,
            weights=network.weights[0].double(),
            output=network.output[0].double(),
            width=int(network.width),
        )

    def key(self, stream: Stream, seed: int, index: int = 0) -> tuple[int, ...]:
        """The seed of one cohort, resample or other part of a stream."""
        return (seed, self.mode, int(stream), index)

    def train(self, cohorts: Sequence[Cohort], label: str) -> Networks:
        """Train `cohorts` on this task's series."""
        from nlpca.training.trainer import train  # Lightning takes seconds to import

        ensemble = Ensemble(
            self.architecture, self.series, self.blocks, cohorts, self.patience, self.cycle
        )
        networks = train(ensemble, self.points.device, self.monitor, f"mode {self.mode} {label}")
        return self.on_whole_series(networks)

    def on_whole_series(self, networks: Networks) -> Networks:
        """Trained `networks`, made to take the whole series if they saw only a cycle's plane."""
        return networks.seeing_only(self.cycle.projector, self.series) if self.cycle else networks
