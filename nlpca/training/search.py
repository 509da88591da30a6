"""The search over widths and penalties for one mode."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch
from torch import Tensor

from nlpca.core.autoencoder import agreement
from nlpca.core.autoencoder.ensemble import Cohort, Networks
from nlpca.core.autoencoder.likelihood import block_log_likelihoods
from nlpca.core.autoencoder.modes import Manifold
from nlpca.core.autoencoder.selection import (
    NMSD_LIMIT,
    Choice,
    Rule,
    Setting,
    assess,
    choose,
    is_candidate,
    medoid,
    pooled,
)
from nlpca.core.autoencoder.stopping import fold_counts
from nlpca.core.devices import map_on
from nlpca.training.task import Stream, Task

# Of each setting and seed, on a record of at least `_SHORT_RECORD` samples: three rounds of
# five-fold cross-validation.
_NETWORKS_SCORED = 15
_SHORT_RECORD = 600
_MOST_GROWTH = 3


@dataclass(frozen=True)
class Grid:
    """What is searched. Networks come in this order, the last axis running fastest."""

    widths: list[int]
    penalties: list[float]
    seeds: list[int]
    n_networks: int
    # Whether there is a choice, so that a setting whose candidates disagree can be passed over.
    searched: bool
    # Whether `n_networks` is the default for a long record, which a short one may exceed.
    grows: bool = False

    def for_record(self, n_samples: int) -> "Grid":
        """The grid to train on that many samples."""
        return replace(self, n_networks=_grown(self.n_networks, n_samples)) if self.grows else self

    @property
    def size(self) -> int:
        return len(self.widths) * len(self.penalties) * len(self.seeds) * self.n_networks


@dataclass(frozen=True)
class Search:
    """The trained networks, setting by setting and seed by seed within each, and the outcome."""

    networks: Networks | None  # None if every width is linear
    nmsd: Tensor  # of each candidate from its setting's medoid; NaN for the other networks
    inconsistency: Tensor  # NaN unless the rule needs it
    choice: Choice


def search(
    task: Task, grid: Grid, rule: Rule, steps: np.ndarray, *, bend_shown: bool = False
) -> Search:
    """Train the whole grid as one ensemble, and apply `rule`. `steps` are the samples' times."""
    shape, series = task.architecture, task.series
    pairs = product(grid.widths, grid.penalties)
    settings = [Setting(*pair) for pair in pairs if pair[0] > shape.bottleneck]
    size = grid.n_networks * len(grid.seeds)
    nmsd, inconsistency = series.new_full((2, len(settings) * size), torch.nan)
    networks = block_scores = None
    if settings:
        networks = task.train(_cohorts(task, grid, settings, rule), "search")
        if rule == "hsieh":
            nearest = agreement.nearest_pairs(series, torch.tensor(steps, device=series.device))
            inconsistency = agreement.inconsistency(networks, series, nearest)
        fev = task.fev(networks.whole_error)
        cost = networks.whole_error * inconsistency
        passed = is_candidate(networks.train_error, networks.validation_error).view(-1, size)

        def assessed(number: int) -> Setting:
            candidates = number * size + passed[number].nonzero()[:, 0]
            if not len(candidates):
                return settings[number]
            pairwise = agreement.pairwise_nmsd(networks[candidates], series)
            nmsd[candidates] = pairwise[medoid(pairwise)]
            return assess(
                settings[number], rule, candidates, pairwise, fev[candidates], cost[candidates]
            )

        settings = map_on(series.device, assessed, range(len(settings)))
        if rule == "consensus" and len(settings) > 1:
            block_scores, n_scored = _held_out_scores(task, grid, networks)
            means = block_scores.sum(1) / n_scored
            settings = [replace(x, log_likelihood=y) for x, y in zip(settings, means, strict=True)]

    choice = choose(
        settings,
        rule,
        linear_fev=None if shape.circular else task.fev(task.linear_error),
        searched=grid.searched,
        bend_shown=bend_shown,
        block_scores=block_scores,
        rng=np.random.default_rng(task.key(Stream.VOTES, grid.seeds[0])),
    )
    return Search(networks, nmsd, inconsistency, choice)


def chosen_manifold(task: Task, found: Search, rule: Rule) -> Manifold:
    """The network that `found` chose or, under the consensus rule, its candidates' consensus."""
    setting, networks = found.choice.setting, found.networks
    if setting is None or networks is None:
        return task.linear
    if rule != "consensus":
        return task.manifold_of(networks, setting.network)
    agreeing = (found.nmsd <= NMSD_LIMIT).view(len(found.choice.settings), -1)
    weights = task.series.new_tensor([each.weight for each in found.choice.settings])
    shares = (agreeing * weights[:, None] / agreeing.sum(1, keepdim=True).clamp(min=1)).flatten()
    seen = task.series @ task.cycle.projector if task.cycle else task.series
    counted = shares > 0
    follower = agreement.consensus(networks[counted], shares[counted], seen, task.series)
    return task.manifold_of(task.on_whole_series(follower), 0)


def support(task: Task, found: Search, rule: Rule, manifold: Manifold) -> Setting | None:
    """The leading setting. For a consensus, its counts are of all settings' candidates."""
    setting, networks = found.choice.setting, found.networks
    if setting is None or networks is None or manifold.weights is None:
        return None
    if rule != "consensus":
        return setting
    curve = (manifold.project(task.points) - task.linear.centre) / task.linear.scale
    candidates = networks[found.nmsd.isfinite()]
    return pooled(setting, agreement.nmsd_from(candidates, task.series, curve.float()))


def _grown(n_networks: int, n_samples: int) -> int:
    """More networks for a short record, on which each costs less and fewer become candidates."""
    growth = np.clip(_SHORT_RECORD / n_samples, 1, _MOST_GROWTH)
    return 5 * int(n_networks * growth / 5)


def _cohorts(task: Task, grid: Grid, settings: list[Setting], rule: Rule) -> list[Cohort]:
    """Under the consensus rule all settings share their hold-outs, to be compared like for like."""
    return [
        Cohort(
            task.key(Stream.SEARCH, seed, setting.width),
            grid.n_networks,
            setting.width,
            setting.penalty,
            folds=task.key(Stream.FOLDS, seed) if rule == "consensus" else None,
        )
        for setting, seed in product(settings, grid.seeds)
    ]


def _held_out_scores(task: Task, grid: Grid, networks: Networks) -> tuple[np.ndarray, int]:
    """(setting, block) held-out log-likelihoods, and the number of samples in those blocks."""
    scored = range(min(grid.n_networks, _grown(_NETWORKS_SCORED, len(task.blocks))))
    folds = [fold_counts(task.key(Stream.FOLDS, seed), task.blocks, scored) for seed in grid.seeds]
    held_out = np.concatenate(folds) < 0
    place = torch.arange(len(networks), device=task.series.device) % grid.n_networks
    some = networks[place < len(scored)]
    n_settings = len(some) // len(held_out)
    sums = block_log_likelihoods(some, task.series, task.blocks, np.tile(held_out, (n_settings, 1)))
    totals = sums.view(n_settings, len(held_out), -1).sum(1).double().cpu().numpy()
    sizes = np.bincount(task.blocks)
    times_tested = np.bincount(task.blocks, held_out.sum(0)) / sizes
    tested = times_tested > 0
    return totals[:, tested] / times_tested[tested], int(sizes[tested].sum())
