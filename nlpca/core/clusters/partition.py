"""A fitted classification of points, and whether the halves of a record give the same one."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from nlpca.core.clusters.kmeans import k_means
from nlpca.errors import InputError


@dataclass(frozen=True)
class Partition:
    """Cells with flat walls, each of which belongs to one cluster.

    Attributes
    ----------
    discriminants : ndarray of shape (1 + feature, cell)
        A point lies in the cell for which `[1, point] @ discriminants` is largest.
    clusters : ndarray of shape (cell,)
    """

    discriminants: np.ndarray
    clusters: np.ndarray

    @staticmethod
    def around(centroids: np.ndarray) -> "Partition":
        """Each point goes to the nearest of the (cluster, feature) centroids."""
        constants = -np.square(centroids).sum(1) / 2
        return Partition(np.vstack([constants, centroids.T]), np.arange(len(centroids)))

    def labels(self, points: np.ndarray) -> np.ndarray:
        """The clusters of (..., feature) points."""
        return self.clusters[(points @ self.discriminants[1:] + self.discriminants[0]).argmax(-1)]


def k_means_partition(points: Tensor, count: int, n_starts: int, seed: int) -> Partition:
    """The best of `n_starts` on (sample, feature) points, each run until no sample moves."""
    centroids, _ = k_means(points[None], [count], n_starts, np.random.default_rng(seed), 0)
    return Partition.around(centroids[0, 0].cpu().numpy())


def checked_labels(partition: Partition, points: np.ndarray, option: str) -> np.ndarray:
    """The points' labels, of which each cluster must have some."""
    labels, count = partition.labels(points), partition.clusters.max() + 1
    if (found := len(np.unique(labels))) < count:
        raise InputError(
            f"The samples lie at too few distinct places to fill more than {found} of {count} "
            f"clusters. Lower {option}, or look for a fill value among the data."
        )
    return labels


def halves_correlation(
    points: Tensor, labels: np.ndarray, halves: np.ndarray, n_starts: int
) -> np.ndarray:
    """(cluster,): how alike the k-means clusters are that each half of the samples gives alone.

    Each half's clusters label all the points, and are matched to `labels`. The result is the
    correlation between belonging to a cluster by the first half, and by the second.
    """
    clusters, members = np.arange(labels.max() + 1)[:, None], []
    for half in (0, 1):
        own = points[np.flatnonzero(halves == half)]
        found = k_means_partition(own, len(clusters), n_starts, 0).labels(points.cpu().numpy())
        shared = (labels == clusters).astype(float) @ (found == clusters).T
        is_member = found == clusters[linear_sum_assignment(shared, maximize=True)[1]]
        members.append(is_member - is_member.mean(1, keepdims=True))
    return np.prod(members, 0).sum(1) / np.linalg.norm(members, axis=2).prod(0).clip(min=1e-9)
