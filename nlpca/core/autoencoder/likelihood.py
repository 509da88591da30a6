"""A score for curves and surfaces that charges for their length.

Reconstruction error cannot choose a curve's smoothness, even on held-out samples: a longer curve
lies nearer to any cloud of points. The likelihood of "a point on the curve plus Gaussian scatter"
can, because a longer curve spreads its probability more thinly.
"""

import math

import numpy as np
import torch
from torch import Tensor

from nlpca.core.autoencoder.ensemble import Networks
from nlpca.core.devices import by_rows, row_slices

_CENTRES_ON_A_CURVE = 48
_CENTRES_ON_A_SURFACE = 128
_EM_STEPS = 3
# So many training samples fix the centres and the scatter well enough, however long the record.
_MOST_TRAINING_SAMPLES = 256
# In units of PC 1's variance. It keeps the covariance invertible where the data has no scatter.
_LEAST_SCATTER = 1e-5
# A smaller power of 2 adds nothing to 1 in float64, and CPUs are slow where it underflows.
_LEAST_POWER = -60


def block_log_likelihoods(
    networks: Networks, series: Tensor, blocks: np.ndarray, held_out: np.ndarray
) -> Tensor:
    """(network, block) sums of the held-out samples' log-likelihoods, less a constant a sample.

    The model is a mixture of equally weighted Gaussians. Their centres lie on the network's curve,
    at evenly spaced quantiles of the training samples' scores, and their one full covariance is
    fitted to those samples by EM. `series` is (sample, M), `blocks` numbers each sample's block,
    and `held_out` is a (network, sample) mask. Blocks that a network trained on get zero.
    """
    n_held_out = held_out.sum(1, keepdims=True)
    order = np.argsort(~held_out, axis=1, kind="stable")  # held-out samples come first
    n_training = len(series) - n_held_out
    count = min(_MOST_TRAINING_SAMPLES, n_training.min())
    training = np.take_along_axis(order, n_held_out + np.arange(count) * n_training // count, 1)
    tested = order[:, : n_held_out.max()]
    arrays = (training, tested, blocks[tested], np.take_along_axis(held_out, tested, 1))

    is_curve = networks.architecture.bottleneck == 1
    n_centres = _CENTRES_ON_A_CURVE if is_curve else _CENTRES_ON_A_SURFACE
    device = series.device
    train, test, block, counted = (torch.tensor(x, device=device) for x in arrays)

    def log_densities(part: slice) -> Tensor:
        mixture = _fit_mixture(networks[part].trimmed(), series[train[part]], n_centres)
        runs = row_slices(test.shape[1], n_centres * len(train[part]), device)
        return torch.cat([_log_density(series[test[part, run]], *mixture) for run in runs], 1)

    densities = torch.cat(by_rows(log_densities, len(networks), n_centres * count, device))
    sums = series.new_zeros(len(networks), int(blocks.max()) + 1)
    return sums.scatter_add_(1, block, densities * counted)


def _fit_mixture(networks: Networks, samples: Tensor, n_centres: int) -> tuple[Tensor, Tensor]:
    """(network, centre, M) centres and (network, M, M) precisions, for (network, sample, M)."""
    n_samples, n_inputs = samples.shape[1:]
    units = networks.encode(samples)
    approximations, position = networks.decode(units), units[..., 0]
    if networks.architecture.circular:
        position = torch.atan2(units[..., 1], position)
    ranks = (torch.arange(n_centres, device=units.device) + 0.5) * n_samples / n_centres
    centres = approximations.take_along_dim(position.argsort(1)[:, ranks.long(), None], dim=1)

    identity = torch.eye(n_inputs, dtype=samples.dtype, device=samples.device)
    residuals = samples - approximations
    scatter = residuals.mT @ residuals / n_samples
    # A curve leaves no residual along itself, so EM starts from some scatter in every direction.
    scatter += identity * scatter.diagonal(dim1=1, dim2=2).amax(1)[:, None, None] / 2
    moments = samples.mT @ samples
    for _ in range(_EM_STEPS):
        precision = torch.linalg.inv_ex(scatter + _LEAST_SCATTER * identity).inverse
        densities, _ = _relative_densities(samples, centres, precision)
        responsibilities = densities.div_(densities.sum(1, keepdim=True))
        cross = samples.mT @ responsibilities.mT @ centres
        own = (centres * responsibilities.sum(2, keepdim=True)).mT @ centres
        scatter = (moments - cross - cross.mT + own) / n_samples
    return centres, torch.linalg.inv_ex(scatter + _LEAST_SCATTER * identity).inverse


def _log_density(samples: Tensor, centres: Tensor, precision: Tensor) -> Tensor:
    squares = ((samples @ precision) * samples).sum(2)
    log_determinant = torch.linalg.slogdet(precision).logabsdet[:, None]
    densities, log_largest = _relative_densities(samples, centres, precision)
    return densities.sum(1).log() + log_largest + (log_determinant - squares) / 2


def _relative_densities(
    samples: Tensor, centres: Tensor, precision: Tensor
) -> tuple[Tensor, Tensor]:
    """(network, centre, sample) exp(-(x - c)' P (x - c) / 2), over each sample's largest.

    The logarithm of that largest comes second, without its term in x alone.
    """
    pulls = centres @ precision / math.log(2)  # `exp2` is several times faster than `exp`
    powers = torch.baddbmm((pulls * centres).sum(2, keepdim=True), pulls, samples.mT, beta=-0.5)
    largest = powers.amax(1)
    return powers.sub_(largest[:, None]).clamp_(min=_LEAST_POWER).exp2_(), largest * math.log(2)
