"""NLPCA as an estimator on rows: the EOFs beneath, and the modes fitted to their PCs."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from nlpca.core.autoencoder.architecture import Architecture
from nlpca.core.autoencoder.modes import Manifold, Mode, with_scores
from nlpca.core.autoencoder.network import TanhNetwork
from nlpca.core.autoencoder.selection import Reason, Rule, Setting
from nlpca.core.autoencoder.significance import (
    SIGNIFICANCE_LEVEL,
    Significance,
    assess_significance,
)
from nlpca.core.autoencoder.stopping import Validation, time_blocks
from nlpca.core.autoencoder.user_network import MakeNetwork, UserNetwork
from nlpca.core.devices import choose_device
from nlpca.core.estimator import Rows, Timing
from nlpca.core.linear.estimator import EOFEstimator
from nlpca.errors import InputError
from nlpca.threads import one_thread
from nlpca.training.monitor import Monitor
from nlpca.training.search import Grid, Search, chosen_manifold, search, support
from nlpca.training.task import Stream, Task

_LEAST_SAMPLES = 20
# The same for every fit, so that `seed` cannot change a verdict.
_SEED_OF_SURROGATES = 0
_TYPICAL_EVALUATIONS = 100


@dataclass(frozen=True)
class Outcome:
    """What became of one mode."""

    task: Task
    grid: Grid
    search: Search
    significance: Significance
    reason: Reason
    manifold: Manifold
    support: Setting | None  # None for a linear mode


@dataclass(kw_only=True, eq=False)
class NLPCAEstimator:
    """NLPCA of centred rows. It is a `RowEstimator`, with the options of `nlpca.NLPCA`.

    `grids` says what to search for each network. Fitting sets `eof_`, `modes_`, `scores_`,
    `blocks_` (the rows that are held out together) and `outcomes_` (every trained network).
    """

    n_modes: int
    modal: bool
    grids: list[Grid]
    n_eofs: int
    selection: Rule
    validation: Validation
    patience: int
    n_surrogates: int
    circular: bool
    hierarchical: bool
    arc_length: bool
    network: MakeNetwork | None
    device: str
    eof_: EOFEstimator = field(init=False, repr=False)
    modes_: list[Mode] = field(init=False, repr=False)
    scores_: Tensor = field(init=False, repr=False)
    blocks_: np.ndarray = field(init=False, repr=False)
    outcomes_: list[Outcome] = field(init=False, repr=False)

    @property
    def pcs_(self) -> Tensor:
        """The fitted rows' PCs, (sample, pc), in main memory."""
        return self.eof_.scores_.cpu()

    @one_thread()
    def fit(
        self, rows: Rows, timing: Timing, *, monitor: Monitor | None = None, tabulated: bool = True
    ) -> Self:
        """Unless `outcomes_` is to be `tabulated`, a mode that fails its tests trains nothing."""
        pcs = self._fit_eofs(rows, timing)
        self.blocks_ = (
            time_blocks(pcs, timing.steps, timing.steps_per_year, timing.span)
            if self.validation == "blocks"
            else np.arange(len(pcs))
        )
        self.modes_, self.outcomes_ = [], []
        grids = [grid.for_record(len(pcs)) for grid in self.grids]
        points = pcs.to(self.device_for(grids[0].size))
        for number, grid in enumerate(grids, 1):
            task = self.task(number, points, monitor or Monitor())
            outcome = self._fit_mode(task, grid, timing, tabulated)
            arc_length = self.arc_length and outcome.task.architecture.bottleneck == 1
            self.modes_.append(with_scores(outcome.manifold, points, arc_length=arc_length).cpu())
            self.outcomes_.append(outcome)
            points = points - outcome.manifold.project(points)
        self.scores_ = self.encode(self.pcs_)
        return self

    def transform(self, rows: Rows) -> Tensor:
        return self.encode(self.eof_.transform(rows).cpu())

    def inverse_transform(self, scores: Tensor) -> Tensor:
        return self.eof_.inverse_transform(self.decode(scores))

    def flip_signs(self, signs: Tensor) -> None:
        parts = zip(self.modes_, signs.split(self.modes_[0].n_scores), strict=True)
        self.modes_ = [replace(mode, rotation=mode.rotation * own) for mode, own in parts]
        self.scores_ = self.scores_ * signs

    def encode(self, pcs: Tensor) -> Tensor:
        """(sample, pc) PCs to (sample, mode) scores."""
        return torch.cat([mode.scores(points) for mode, points in self.residuals(pcs)], dim=1)

    def decode(self, scores: Tensor) -> Tensor:
        """Scores of the leading modes, (sample, mode), to (sample, pc) PCs."""
        parts = zip(self.modes_, scores.split(self.modes_[0].n_scores, dim=1), strict=False)
        return torch.stack([mode.points(own) for mode, own in parts]).sum(0)

    def residuals(self, pcs: Tensor | None = None) -> list[tuple[Mode, Tensor]]:
        """Each mode, with what the earlier ones leave of `pcs` (by default the fitted ones)."""
        pairs = [(self.modes_[0], self.pcs_ if pcs is None else pcs)]
        for mode in self.modes_[1:]:
            earlier, points = pairs[-1]
            pairs.append((mode, points - earlier.manifold.project(points)))
        return pairs

    def variance_shares(self) -> np.ndarray:
        """The share of the rows' variance that each mode adds; one in all for an unordered fit."""
        pcs = self.pcs_
        leading = range(1, self.n_modes + 1) if self.modal or self.hierarchical else [self.n_modes]
        residuals = [pcs, *(pcs - self.decode(self.scores_[:, :n]) for n in leading)]
        errors = [float(residual.square().sum(1).mean()) for residual in residuals]
        return -np.diff(errors) / self.eof_.basis_.total_variance

    def require_same_network(self, variance_shares: np.ndarray) -> None:
        """Refuse a `network` under which stored weights do not give the stored results."""
        sizes_match = all(
            x.weights is None or len(x.weights) == x.architecture.n_weights(x.width)
            for x in (mode.manifold for mode in self.modes_)
        )
        if not (
            sizes_match
            and torch.allclose(self.encode(self.pcs_), self.scores_, atol=1e-5)
            and np.allclose(self.variance_shares(), variance_shares, atol=1e-7)
        ):
            raise InputError(
                "With this network the stored weights do not give the stored results. Pass the "
                "function that the model was fitted with, as it was then."
            )

    def device_for(self, n_networks: int) -> torch.device:
        """Where that many networks are best trained on the fitted PCs."""
        mean_width = np.mean([grid.widths for grid in self.grids])
        per_evaluation = 5 * self.eof_.scores_.numel() * mean_width
        return choose_device(self.device, work=n_networks * _TYPICAL_EVALUATIONS * per_evaluation)

    def task(self, number: int, points: Tensor, monitor: Monitor) -> Task:
        """The training of mode `number` on (sample, pc) `points`."""
        total = self.eof_.basis_.total_variance
        return Task(points, self.blocks_, total, self.architecture_, self.patience, number, monitor)

    @property
    def architecture_(self) -> Architecture:
        """The kind and the sizes of the networks, once the EOFs are fitted."""
        bottleneck = 1 if self.modal else self.n_modes
        sizes = (self.eof_.scores_.shape[1], bottleneck, self.circular, self.hierarchical)
        return (
            TanhNetwork(*sizes) if self.network is None else UserNetwork(*sizes, make=self.network)
        )

    def _fit_mode(self, task: Task, grid: Grid, timing: Timing, tabulated: bool) -> Outcome:
        significance = assess_significance(
            task.series,
            timing,
            n_leading=task.architecture.bottleneck,
            n_surrogates=self.n_surrogates,
            key=task.key(Stream.SURROGATES, _SEED_OF_SURROGATES),
        )
        bend_shown = significance.p_value <= SIGNIFICANCE_LEVEL
        # PCA has no angle to put in a loop's place, and the paper's rule knows no test.
        test_decides = self.selection != "monahan" and not self.circular
        if significance.failure and test_decides and not tabulated:
            grid = replace(grid, widths=[])
        found = search(task, grid, self.selection, timing.steps, bend_shown=bend_shown)
        if significance.failure and test_decides and found.networks:
            reason, manifold = significance.failure, task.linear
        else:
            reason, manifold = found.choice.reason, chosen_manifold(task, found, self.selection)
        setting = support(task, found, self.selection, manifold)
        # The caller's monitor may hold open files, which cannot be pickled.
        task = replace(task, monitor=Monitor())
        return Outcome(task, grid, found, significance, reason, manifold, setting)

    def _fit_eofs(self, rows: Rows, timing: Timing) -> Tensor:
        if len(rows) < _LEAST_SAMPLES:
            raise InputError(
                f"NLPCA needs at least {_LEAST_SAMPLES} samples, and got {len(rows)}. "
                "Use a longer period."
            )
        self.eof_ = EOFEstimator(n_modes=self.n_eofs, device=self.device).fit(rows, timing)
        pcs = self.eof_.scores_
        if self.circular and pcs.shape[1] < 2:
            raise InputError("A closed curve needs two EOFs, but n_eofs or the data's rank is 1.")
        if self.n_modes > pcs.shape[1]:
            raise InputError(
                f"n_modes={self.n_modes} is more than the {pcs.shape[1]} EOF(s) that n_eofs and "
                "the data's rank allow. Lower n_modes."
            )
        return pcs
