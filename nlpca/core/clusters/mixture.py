"""A mixture of Gaussians with one covariance, which sketches the shape of a cloud of samples."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.cluster.hierarchy import fclusterdata
from torch import Tensor

from nlpca.core.clusters.kmeans import k_means

MOST_COMPONENTS = 16
_PATIENCE = 3  # further components that are tried after the best number so far
_N_STARTS, _N_ITERATIONS = 6, 20
_SAMPLES_PER_COMPONENT = 5
_PRICE = 1.3  # of a parameter, in log-likelihood. Akaike's 1 would split true states.
# A few samples of many PCs always have a gap in some direction. A mixture that found one by chance
# gains up to about 2 for each parameter.
_BEYOND_CHANCE = 2.3
_LEAST_VARIANCE = 1e-3  # within a component, as a share of the cloud's
# These are in a component's standard deviations. An axis is kept if the components have this
# variance along it, or if one lies this far out.
_LEAST_SPREAD, _FAR = 0.6, 3
_ONE_PEAK = 2  # two Gaussians that are no further apart have no dip between them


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
    # Log-likelihoods are counted from that of one Gaussian, and for each parameter of a component.
    per_parameter, best_count, best_gain = n_independent / (n_features + 1), 1, 0.0
    means, weights = sphered.new_zeros(1, n_features), sphered.new_ones(1)
    for count in range(2, min(MOST_COMPONENTS, n_samples // _SAMPLES_PER_COMPONENT) + 1):
        if count > best_count + _PATIENCE:
            break
        centroids = k_means(views, [count], _N_STARTS, rng)[0][:, 0]
        nearest = torch.cdist(centroids, views).argmin(1, keepdim=True)
        members = nearest == torch.arange(count, device=points.device)[:, None]
        likelihoods, found_means, found_weights = _maximised(sphered, members.float())
        likelihood, start = likelihoods.max(0)
        gain = (float(likelihood) + n_features / 2) * per_parameter
        if gain - best_gain > _PRICE * (count - best_count):
            best_count, best_gain = count, gain
            means, weights = found_means[start], found_weights[start]
    whitening = _whitening(_within(means, weights)).double()
    parts = sphering @ whitening, means.double() @ whitening, weights.double()
    mixture = _simplified(*(part.cpu().numpy() for part in parts))
    if best_gain < _BEYOND_CHANCE * (len(mixture.weights) - 1):
        return Mixture(sphering.cpu().numpy(), np.zeros((1, n_features)), np.ones(1))
    return mixture


def _simplified(whitening: np.ndarray, means: np.ndarray, weights: np.ndarray) -> Mixture:
    """Without the axes along which components only stand side by side, and with close ones merged.

    A state that is wider than the others takes several components, which would cut it into strips.
    """
    if len(weights) == 1:
        return Mixture(whitening, means, weights)
    variances, axes = np.linalg.eigh((weights * means.T) @ means)
    is_spread = variances >= min(_LEAST_SPREAD, variances.max())
    axes = axes[:, is_spread | (abs(means @ axes) > _FAR).any(0)]
    groups = fclusterdata(means @ axes, _ONE_PEAK, "distance", method="complete")
    shares = weights * (groups == np.unique(groups)[:, None])
    weights = shares.sum(1)
    return Mixture(whitening @ axes, shares @ means @ axes / weights[:, None], weights)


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
