"""Are the samples more clustered than linear Gaussian noise with their covariance and spectra?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from nlpca.core.autoencoder.surrogates import Surrogates
from nlpca.core.clusters.kmeans import k_means
from nlpca.core.devices import rows_at_once
from nlpca.core.estimator import Timing

N_STARTS = 3  # for the data as for each surrogate, or the data would win by its better search
_CHUNK = 2**21
_ROUNDING = 1e-5
_LEAST_OBSERVED = 0.85


def surrogates_of(points: Tensor, timing: Timing, count: int, width: int = 1) -> Iterator[Tensor]:
    """Batches (surrogate, sample, feature) with exactly the points' mean and covariance.

    The caller needs `width` numbers for each sample of a batch. The draws are the same at every
    call. Gaps would change the covariance a little, and how well k-means does hangs on it.
    """
    mean, rng = points.mean(0), np.random.default_rng(0)
    left, sizes, right = torch.linalg.svd(points - mean, full_matrices=False)
    pcs = (left * sizes / sizes[0]).float()
    source = Surrogates(pcs, replace(timing, lagging=None))
    if source.observed_share < _LEAST_OBSERVED:
        # Holes make noise of uneven size, which clusters badly. So the gaps are closed instead.
        source = Surrogates(pcs, Timing.consecutive(len(pcs)))
    size = max(source.size, width * len(points))
    step = rows_at_once(size, points.device, on_cpu=_CHUNK)
    for start in range(0, count, step):
        drawn = source.draw(min(step, count - start), rng).double()
        drawn = drawn - drawn.mean(1, keepdim=True)
        drawn /= drawn.norm(dim=1, keepdim=True).clamp(min=1e-30)
        variances, axes = torch.linalg.eigh(drawn.mT @ drawn)
        sphering = (axes * variances.clamp(min=_ROUNDING).rsqrt()[:, None]) @ axes.mT
        yield drawn @ ((sphering * sizes) @ right) + mean


def shares_between(
    points: Tensor, timing: Timing, counts: Sequence[int], n_surrogates: int
) -> np.ndarray:
    """(1 + surrogate, count): the share of the variance between k-means clusters, data first."""
    rng = np.random.default_rng(0)
    # Only the plain form of k-means holds every sample's distance to every centroid.
    width = N_STARTS * (1 if points.device.type == "cpu" else len(counts) * max(counts))
    shares = [k_means(points[None], counts, N_STARTS, rng)[1]]
    for records in surrogates_of(points, timing, n_surrogates, width):
        shares.append(k_means(records, counts, N_STARTS, rng)[1])
    return torch.cat(shares).cpu().numpy()


def excesses(shares: np.ndarray) -> np.ndarray:
    """Each record's shares in standard deviations above the mean of all records, at each count."""
    return (shares - shares.mean(0)) / shares.std(0).clip(min=_ROUNDING)


def p_value(shares: np.ndarray) -> float:
    """The share of the records whose largest excess reaches the data's, search and all."""
    largest = excesses(shares).max(1)
    return float(np.mean(largest >= largest[0] - 0.01))
