"""How far networks are from each other (NMSD), their consensus, and how much each zigzags."""

from dataclasses import replace

import torch
from torch import Tensor

from nlpca.core.autoencoder.ensemble import Networks
from nlpca.core.autoencoder.optimiser.descent import Descent
from nlpca.core.autoencoder.optimiser.problem import Problem, whole_lanes
from nlpca.core.devices import by_rows, row_slices

# A correlation over this many samples is steady enough, and bounds the search for neighbours.
_MOST_PROBES = 4096
_CONSENSUS_EVALUATIONS = 120


def pairwise_nmsd(networks: Networks, series: Tensor) -> Tensor:
    """(network, network) NMSD between approximations A and B to a (sample, M) series.

    NMSD = mean |A - B|^2 / ((var A + var B) / 2).
    """
    products = series.new_zeros(len(networks), len(networks))
    sums = series.new_zeros(len(networks), series.shape[1])
    for run in row_slices(len(series), networks.output[:, 0].numel(), series.device):
        approximations = networks.approximate(series[run]).mT  # as they lie in memory
        products.addmm_(approximations.flatten(1), approximations.flatten(1).T)
        sums += approximations.sum(2)
    products /= len(series)
    squares = products.diagonal()
    variances = squares - (sums / len(series)).square().sum(1)
    distances = (squares[:, None] + squares - 2 * products).clamp(min=0)
    return 2 * distances / (variances[:, None] + variances)


def nmsd_from(networks: Networks, series: Tensor, approximation: Tensor) -> Tensor:
    """(network,) NMSD from one (sample, M) `approximation` to `series`."""

    def of_part(part: slice) -> Tensor:
        own = networks[part].approximate(series)
        distances = (own - approximation).square().sum((1, 2))
        return 2 * distances / (_sum_of_squares(own) + _sum_of_squares(approximation))

    return torch.cat(by_rows(of_part, len(networks), series.numel(), series.device))


def consensus(networks: Networks, shares: Tensor, seen: Tensor, series: Tensor) -> Networks:
    """One network that follows the mean of `networks`' approximations, weighted by `shares`.

    The mean varies far less from seed to seed than any network does, but it is no curve and has no
    scores. So the nearest network of at least the mean width is trained on, with the mean in place
    of the data as its target. `seen` is the part of `series` that encoders are given.
    """

    def of_run(run: slice) -> tuple[Tensor, Tensor]:
        approximations = networks.approximate(series[run]).mT
        mean = torch.tensordot(shares, approximations, 1)
        return mean.T, (approximations - mean).square().sum((1, 2))

    runs = by_rows(of_run, len(series), networks.output[:, 0].numel(), series.device)
    means, squares = zip(*runs, strict=True)
    distances = torch.stack(squares).sum(0)
    too_narrow = networks.width < (shares * networks.width).sum() - 1e-3
    start = networks[distances.masked_fill(too_narrow, torch.inf).argmin()[None]]

    # The target holds no noise to overfit, so every sample is used twice: to train and to validate.
    ones = torch.ones_like(series[:, :1])
    padding = series.new_zeros(whole_lanes(2 * len(series)) - 2 * len(series), series.shape[1])
    inputs, targets = (torch.cat([x, x, padding]).T.contiguous() for x in (seen, torch.cat(means)))
    counts = torch.cat([ones, -ones, padding[:, :1]]).view(1, -1)
    problem = Problem(start.architecture, inputs, targets, start.width, start.penalty, counts)
    descent = Descent(problem, start.weights, patience=_CONSENSUS_EVALUATIONS)
    descent.advance(_CONSENSUS_EVALUATIONS)
    best = descent.finish()
    follower = replace(start, weights=best.weights, output=best.output)
    return _scaled_to(follower, series)


def _scaled_to(network: Networks, series: Tensor) -> Networks:
    """`network` with the shift and the one factor that fit its approximation to centred `series`.

    The variance then splits exactly into the approximation's and the residual's. Solving the whole
    output layer would do that too, but would bend the curve towards the noise again.
    """
    approximation = network.approximate(series)[0]
    centre = approximation.mean(0)
    factor = ((approximation - centre) * series).sum() / (approximation - centre).square().sum()
    output = network.output * factor
    output[:, 0] -= factor * centre
    return replace(network, output=output)


def nearest_pairs(series: Tensor, steps: Tensor) -> Tensor:
    """(2, probe) indices: samples, and for each its nearest one that is not adjacent in time."""
    stride = -(-len(series) // _MOST_PROBES)
    probes = torch.arange(0, len(series), stride, device=series.device)

    def nearest(part: slice) -> Tensor:
        distances = torch.cdist(series[probes[part]], series)
        is_adjacent = (steps[probes[part], None] - steps).abs() <= 1
        return distances.masked_fill_(is_adjacent, torch.inf).argmin(1)

    found = by_rows(nearest, len(probes), len(series), series.device)
    return torch.stack([probes, torch.cat(found)])


def inconsistency(networks: Networks, series: Tensor, pairs: Tensor) -> Tensor:
    """I = 1 - corr(u, u of the nearest neighbour) for each network (after Hsieh 2007).

    With several bottleneck units the correlations are averaged.
    """

    def of_part(part: slice) -> Tensor:
        sides = (networks[part].encode(series[side]) for side in pairs)
        own, neighbours = (units - units.mean(1, keepdim=True) for units in sides)
        return 1 - torch.cosine_similarity(own, neighbours, dim=1).mean(1)

    return torch.cat(by_rows(of_part, len(networks), series[pairs].numel(), series.device))


def _sum_of_squares(values: Tensor) -> Tensor:
    """Of (..., sample, M) values about their mean."""
    return (values - values.mean(-2, keepdim=True)).square().sum((-2, -1))
