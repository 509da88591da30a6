"""Noise, one peak, or separate regimes?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.linalg import orth
from torch import Tensor

from nlpca.core.autoencoder.significance import SIGNIFICANCE_LEVEL
from nlpca.core.clusters.dips import peak_of_components
from nlpca.core.clusters.mixture import best_mixture
from nlpca.core.clusters.partition import Partition
from nlpca.core.clusters.persistence import comes_by_the_clock, one_way_share, transition_counts
from nlpca.core.estimator import Timing
from nlpca.times.blocks import equal_blocks

LEAST_SAMPLES = 10
COUNTS = range(2, 9)  # the numbers of clusters that are always tested
SAMPLES_PER_CLUSTER = 3
_CYCLE = 0.4  # the `one_way_share` from which the samples go round
_MOST_PCS, _SAMPLES_PER_PC = 20, 10
_LEAST_INDEPENDENT = 20
_LEAST_BLOCKS, _MOST_BLOCKS, _INDEPENDENT_PER_BLOCK = 10, 40, 5
_N_PARTS, _PRESENT = 8, 0.25
# Of the first PC's size. Fainter ones make components too dear to follow a thin, winding cloud.
_FAINTEST_PC = 0.08


@dataclass(frozen=True)
class Peaks:
    """The peaks that count as regimes, or else why those that there are do not.

    `reason` is "cycle", "episode", "season" or "wave", and empty if no peak was set aside.
    `apart` holds the samples in the space that tells several peaks apart.
    """

    count: int = 1
    partition: Partition | None = None
    reason: str = ""
    apart: np.ndarray | None = None


def tested_counts(n_samples: int, asked: Sequence[int] = ()) -> list[int]:
    """The numbers of clusters over which the test against noise searches."""
    return sorted(k for k in {*COUNTS, *asked} if k * SAMPLES_PER_CLUSTER <= n_samples)


def in_words(p_value: float, n_peaks: int) -> str:
    """The verdict."""
    if np.isnan(p_value):
        return "too few to test"
    if n_peaks > 1:
        return f"{n_peaks} separate regimes"
    if p_value <= SIGNIFICANCE_LEVEL:
        return "preferred patterns, but one peak"
    return "no more clustered than noise"


def times_of(timing: Timing) -> np.ndarray:
    """What blocks are cut from: the steps or, for an ensemble at a few times, the rows."""
    are_enough = len(np.unique(timing.steps)) >= _LEAST_BLOCKS
    return timing.steps if are_enough else np.arange(len(timing.steps))


def separate_peaks(points: Tensor, timing: Timing) -> Peaks:
    """The recurring peaks in the density of (sample, feature) points. It has no seed."""
    mean = points.mean(0)
    _, sizes, axes = torch.linalg.svd(points - mean, full_matrices=False)
    most = min(_MOST_PCS, max(len(points) // _SAMPLES_PER_PC, 2))
    axes = axes[sizes > _FAINTEST_PC * sizes[0]][:most].T
    pcs = (points - mean) @ axes
    values, times = pcs.cpu().numpy(), times_of(timing)
    n_independent = _independent_samples(values)
    mixture = best_mixture(pcs, n_independent)
    n_blocks = np.clip(n_independent // _INDEPENDENT_PER_BLOCK, _LEAST_BLOCKS, _MOST_BLOCKS)
    peaks = peak_of_components(values, mixture, equal_blocks(times, int(n_blocks)))
    n_components = len(peaks)
    components = Partition(mixture.discriminants, np.arange(n_components)).labels(values)
    # A cycle that lingers here and there has peaks too. Unlike states that merely follow in a
    # fixed order, it needs further components for the way between them.
    changes = transition_counts(components, n_components, timing)
    if len(set(peaks)) > 1:  # a wave within each state does not join them
        changes *= peaks != peaks[:, None]
    if one_way_share(changes) >= _CYCLE and n_components > len(set(peaks)):
        return Peaks(reason="cycle")
    kept, reason = np.unique(peaks), ""
    for name, places in _places(timing):
        recurring = [peak for peak in kept if _recurs(peaks[components] == peak, places)]
        if len(recurring) < len(kept):
            kept, reason = np.array(recurring), reason or name
    if len(kept) < 2:
        return Peaks(reason=reason)
    if any(comes_by_the_clock(peaks[components] == peak, timing) for peak in kept):
        return Peaks(reason="wave")

    is_kept = np.isin(peaks, kept)
    means = mixture.means[is_kept]
    apart = values @ mixture.whitening @ orth((means[1:] - means[0]).T)
    slopes = axes.cpu().numpy() @ mixture.discriminants[1:, is_kept]
    constants = mixture.discriminants[0, is_kept] - mean.cpu().numpy() @ slopes
    partition = Partition(np.vstack([constants, slopes]), np.searchsorted(kept, peaks[is_kept]))
    return Peaks(len(kept), partition, reason, apart)


def _independent_samples(pcs: np.ndarray) -> float:
    """Of third moments, the first by which a mixture differs from a Gaussian, in red noise."""
    memory = np.mean(((pcs[1:] * pcs[:-1]).sum(0) / np.square(pcs).sum(0)).clip(min=0) ** 3)
    return max(len(pcs) * (1 - memory) / (1 + memory), _LEAST_INDEPENDENT)


def _places(timing: Timing) -> list[tuple[str, np.ndarray]]:
    """The record, the members, the year and the day, throughout each of which a regime recurs."""
    per_year = timing.steps_per_year or 1
    per_day = max(per_year // 360, 1)
    episodes = [("episode", times_of(timing)), ("episode", timing.members)]
    return [*episodes, ("season", timing.steps % per_year), ("season", timing.steps % per_day)]


def _recurs(is_member: np.ndarray, places: np.ndarray) -> bool:
    """Whether a cluster has a quarter of its usual share in most eighths of the `places`.

    The two sides of a step cannot both do so.
    """
    parts = equal_blocks(places, _N_PARTS)
    shares = np.bincount(parts, is_member) / np.bincount(parts)
    return bool(np.mean(shares > _PRESENT * is_member.mean()) > 0.5)
