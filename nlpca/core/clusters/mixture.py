"""A mixture of Gaussians with one covariance, which sketches the shape of a cloud of samples."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.distance import pdist
from torch import Tensor

from nlpca.core.clusters.kmeans import k_means

MOST_COMPONENTS = 16
_PATIENCE = 3  # further components that are tried after the best number so far
_N_STARTS, _N_ITERATIONS = 6, 20
_SAMPLES_PER_COMPONENT = 5
_PRICE = 1.3  # of a parameter, in log-likelihood. Akaike's 1 would split true states.
_ONE_PEAK = 2  # standard deviations. Two Gaussians that are no further apart make one peak.
_LEAST_VARIANCE = 1e-3  # within a component, as a share of the cloud's


@dataclass(frozen=True)
class Mixture:
    """Components in a space, `points @ whitening`, in which each has the variance 1 all round.

    Attributes
    ----------
    whitening : ndarray of shape (feature, axis)
    means : ndarray of shape (component, axis)
    weights : ndarray of shape (component,)
    """

    whitening: np.ndarray
    means: np.ndarray
    weights: np.ndarray

    def density(self, places: np.ndarray) -> np.ndarray:
        """The logarithm of the density at (..., axis) places, but for a constant."""
        squares = np.square(places[..., None, :] - self.means).sum(-1)
        return np.logaddexp.reduce(np.log(self.weights) - squares / 2, axis=-1)

    @property
    def discriminants(self) -> np.ndarray:
        """(1 + feature, component): a point belongs where `[1, point] @ discriminants` is most."""
        constants = np.log(self.weights) - np.square(self.means).sum(1) / 2
        return np.vstack([constants, self.whitening @ self.means.T])


def best_mixture(points: Tensor, n_independent: float) -> Mixture:
    """That with the best penalised likelihood, for centred (sample, feature) points of full rank.

    The points count as `n_independent` samples. The draws are the same at every call.
    """
    n_samples, n_features = points.shape
    sphering = _whitening(points.T @ points / n_samples)
    sphered, rng = (points @ sphering).float(), np.random.default_rng(0)
    # k-means splits wide axes first. On sphered points it also finds states along narrow ones.
    views = torch.stack([(points / points.std()).float(), sphered])
    price = _PRICE * (n_features + 1) / n_independent
    best = _as_mixture(sphering, sphered.new_zeros(1, n_features), sphered.new_ones(1))
    best_score = -n_features / 2 - price
    for count in range(2, min(MOST_COMPONENTS, n_samples // _SAMPLES_PER_COMPONENT) + 1):
        if count > len(best.weights) + _PATIENCE:
            break
        centroids = k_means(views, [count], _N_STARTS, rng)[0][:, 0]
        nearest = torch.cdist(centroids, views).argmin(1, keepdim=True)
        members = nearest == torch.arange(count, device=points.device)[:, None]
        likelihoods, means, weights = _maximised(sphered, members.float())
        likelihood, start = likelihoods.max(0)
        score = float(likelihood) - price * count
        found = _as_mixture(sphering, means[start], weights[start])
        # A bend needs many close components. A single close pair is one state, split by chance.
        if score > best_score and np.sum(pdist(found.means) < _ONE_PEAK) != 1:
            best, best_score = found, score
    return best


def _as_mixture(sphering: Tensor, means: Tensor, weights: Tensor) -> Mixture:
    whitening = _whitening(_within(means, weights)).double()
    parts = sphering @ whitening, means.double() @ whitening, weights.double()
    return Mixture(*(part.cpu().numpy() for part in parts))


def _maximised(points: Tensor, shares: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Expectation-maximisation from (start, component, sample) shares, for sphered points.

    Returns each start's mean log-likelihood, but for a constant, and its means and weights.
    """
    for _ in range(_N_ITERATIONS):
        sizes = shares.sum(2) + 1e-6
        means, weights = shares @ points / sizes[..., None], sizes / len(points)
        precision = torch.linalg.inv(_within(means, weights))
        slopes = means @ precision
        logits = slopes @ points.T + (weights.log() - (slopes * means).sum(2) / 2)[..., None]
        # Shares below exp(-30) count for nothing, and subnormal ones would be slow.
        shares = (logits - logits.amax(1, keepdim=True)).clamp_(min=-30).softmax(1)
    trace = precision.diagonal(dim1=1, dim2=2).sum(1)
    return logits.logsumexp(1).mean(1) + (precision.logdet() - trace) / 2, means, weights


def _within(means: Tensor, weights: Tensor) -> Tensor:
    """The covariance within components: the identity, less that between them."""
    identity = torch.eye(means.shape[-1], device=means.device)
    return (1 + _LEAST_VARIANCE) * identity - means.mT @ (weights[..., None] * means)


def _whitening(covariance: Tensor) -> Tensor:
    variances, axes = torch.linalg.eigh(covariance)
    return axes * variances.rsqrt()
