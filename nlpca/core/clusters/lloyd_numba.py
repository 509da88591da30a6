"""Lloyd's iteration on a CPU, 64 samples at a time.

A cluster's members among those samples are the bits of one integer. Few samples change their
cluster in an iteration, and only those touch the sums.
"""

import numpy as np
import torch
from numba.cpython.unsafe.numbers import trailing_zeros
from torch import Tensor

from nlpca.core.kernels import threaded_kernel
from nlpca.core.lanes import aligned_empty, at_most, loader, minimum, routine, spreader, store
from nlpca.threads import thread_budget

_TILE = 64
load, spread = loader(4 * _TILE), spreader(_TILE)


def lloyd(
    records: Tensor, centroids: Tensor, counts: Tensor, tolerance: float, most_iterations: int
) -> tuple[Tensor, Tensor]:
    """`kmeans.plain_lloyd` for float32 tensors on the CPU."""
    (_, n_samples, n_features), most = records.shape, centroids.shape[2]
    padded = torch.nn.functional.pad(records, (0, 0, 0, -n_samples % _TILE))
    tiles = padded.unflatten(1, (-1, _TILE)).mT.contiguous().numpy()
    found, between = centroids.numpy().copy(), np.zeros(centroids.shape[:2])
    n_threads = thread_budget()
    members = np.empty((n_threads, tiles.shape[1], most), np.int64)
    # A cluster's sums, its size and half its centroid's square. Spare rows keep the threads apart.
    sums = np.empty((n_threads, most + 8, n_features + 2))
    scratch = members, sums, aligned_empty(n_threads, most, _TILE)
    limits = float(tolerance), most_iterations
    _run_starts(tiles, n_samples, found, counts.numpy(), *limits, between, *scratch)
    return torch.from_numpy(found), torch.from_numpy(between)


@threaded_kernel
def _run_starts(
    thread: int,
    n_threads: int,
    tiles: np.ndarray,
    n_samples: int,
    centroids: np.ndarray,
    counts: np.ndarray,
    tolerance: float,
    most_iterations: int,
    between: np.ndarray,
    all_members: np.ndarray,
    all_sums: np.ndarray,
    distances: np.ndarray,
) -> None:
    members, sums = all_members[thread], all_sums[thread]
    for task in range(thread, between.size, n_threads):
        record, start = divmod(task, len(counts))
        own = centroids[record, start, : counts[start]]
        members[:], sums[:] = 0, 0
        for _ in range(most_iterations):
            _reassign(tiles[record], n_samples, own, members, sums, distances[thread])
            move = between[record, start] = 0.0
            for cluster in range(len(own)):
                size = sums[cluster, -2]
                for feature in range(own.shape[1] if size else 0):
                    mean = np.float32(sums[cluster, feature] / size)
                    move += (mean - own[cluster, feature]) ** 2
                    between[record, start] += size * mean * mean
                    own[cluster, feature] = mean
            if move <= tolerance:
                break


@routine
def _reassign(
    tiles: np.ndarray,
    n_samples: int,
    centroids: np.ndarray,
    members: np.ndarray,
    sums: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Give each sample x to the nearest centroid c: that with the least `|c|^2 / 2 - x.c`."""
    count, n_features = centroids.shape
    half_squares = sums[:, -1]
    for cluster in range(count):
        half_squares[cluster] = 0
        for feature in range(n_features):
            half_squares[cluster] += centroids[cluster, feature] ** 2 / 2
    for tile in range(len(tiles)):
        for cluster in range(count):
            distance = spread(half_squares[cluster])
            for feature in range(n_features):
                column = load(tiles, (tile * n_features + feature) * _TILE)
                distance -= column * centroids[cluster, feature]
            store(distances, cluster * _TILE, distance)
        least = load(distances, 0)
        for cluster in range(1, count):
            least = minimum(least, load(distances, cluster * _TILE))
        n_left = n_samples - tile * _TILE
        unclaimed = -1 if n_left >= _TILE else (1 << n_left) - 1
        for cluster in range(count):
            now = at_most(load(distances, cluster * _TILE), least) & unclaimed
            unclaimed ^= now
            changed, members[tile, cluster] = now ^ members[tile, cluster], now
            while changed:
                lane = np.uint64(trailing_zeros(changed))  # type: ignore[call-arg]
                changed &= changed - 1
                sign = 2.0 * (now >> np.int64(lane) & 1) - 1
                for feature in range(n_features):
                    sums[cluster, feature] += sign * tiles[tile, feature, lane]
                sums[cluster, n_features] += sign
