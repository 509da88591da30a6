"""k-means for many records, numbers of clusters and starts, as one batch."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

# As in scikit-learn: a start ends once the squares of its centroids' moves add up to no more than
# this share of a feature's mean variance.
TOLERANCE = 1e-4
MOST_ITERATIONS = 300
_FEW_SAMPLES = 64  # such as a report's events, which take less time than importing Numba


def k_means(
    records: Tensor,
    counts: Sequence[int],
    n_starts: int,
    rng: np.random.Generator,
    tolerance: float = TOLERANCE,
) -> tuple[Tensor, Tensor]:
    """The best start for each of (record, sample, feature) `records` and each number of clusters.

    Returns the centroids, (record, count, cluster, feature), of which those past a count mean
    nothing; and the share of the variance that lies between the clusters, (record, count).
    """
    mean = records.mean(1, keepdim=True)
    size = (records - mean).square().mean((1, 2), keepdim=True).sqrt()
    size = size.where(size > 0, 1)
    scaled = ((records - mean) / size).float()
    # The first k seeds of k-means++ are its seeds for k clusters, so all counts share them.
    seeds = _spread_seeds(scaled, rng.random((len(records), n_starts, max(counts))))
    lloyd = plain_lloyd
    if records.device.type == "cpu" and records.shape[1] > _FEW_SAMPLES:
        from nlpca.core.clusters.lloyd_numba import lloyd
    sizes = torch.tensor(list(counts), device=records.device).repeat_interleave(n_starts)
    centroids, between = lloyd(
        scaled, seeds.repeat(1, len(counts), 1, 1), sizes, tolerance, MOST_ITERATIONS
    )
    between, best = between.unflatten(1, (-1, n_starts)).max(2)
    centroids = centroids.unflatten(1, (-1, n_starts))
    centroids = centroids.take_along_dim(best[..., None, None, None], 2).squeeze(2)
    return centroids * size[:, None] + mean[:, None], between / scaled[0].numel()


def plain_lloyd(
    records: Tensor, centroids: Tensor, counts: Tensor, tolerance: float, most_iterations: int
) -> tuple[Tensor, Tensor]:
    """Lloyd's iteration from (record, start, cluster, feature) centroids, on any device.

    A start uses its first `counts[start]` centroids, and an empty cluster keeps its own. Returns
    the last centroids, and the sum of squares between the clusters of the centred `records`.
    """
    clusters = torch.arange(centroids.shape[2], device=records.device)
    unused = clusters >= counts[:, None]
    between = records.new_zeros(centroids.shape[:2], dtype=torch.float64)
    moving = torch.ones_like(between, dtype=torch.bool)
    for _ in range(most_iterations):
        half_squares = (centroids.square().sum(3) / 2).masked_fill(unused, torch.inf)
        distances = half_squares[..., None] - torch.einsum("rscf,rnf->rscn", centroids, records)
        members = (distances.argmin(2, keepdim=True) == clusters[:, None]).to(records)
        sizes = members.sum(3, keepdim=True)
        means = torch.einsum("rscn,rnf->rscf", members, records) / sizes
        moved = means.where(moving[..., None, None] & (sizes > 0), centroids)
        between = (sizes * moved.double().square()).sum((2, 3)).where(moving, between)
        moving, centroids = (moved - centroids).square().sum((2, 3)) > tolerance, moved
        if not moving.any():
            break
    return centroids, between


def _spread_seeds(records: Tensor, draws: np.ndarray) -> Tensor:
    """k-means++: each seed is a sample, drawn by its squared distance from the earlier seeds."""
    squares = records.square().sum(2)[:, None]
    chances, seeds = torch.ones_like(squares).repeat(1, draws.shape[1], 1), []
    for draw in records.new_tensor(draws).split(1, dim=2):
        running = chances.cumsum(2)
        chosen = torch.searchsorted(running, draw * running[..., -1:])
        seeds.append(seed := records.take_along_dim(chosen, 1))
        distances = (squares + seed.square().sum(2, keepdim=True)).baddbmm_(
            seed, records.mT, alpha=-2
        )
        chances = distances.clamp_(min=0) if len(seeds) == 1 else chances.minimum(distances.relu_())
    return torch.stack(seeds, 2)
