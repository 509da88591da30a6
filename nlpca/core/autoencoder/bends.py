"""How much variance a few fixed shapes explain beyond the leading PCs, in closed form.

These are the surrogate test's statistics. A free network gains so much on noise that a weak curve
drowns; a polynomial of low degree gains little, has no seed, and costs almost nothing.
"""

from enum import StrEnum
from itertools import combinations_with_replacement
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

# Products of more PCs than this would be too many to fit.
_MOST_PREDICTORS = 3
# The directions in a plane from which a horseshoe is sought.
ANGLES = np.linspace(0, np.pi, 36, endpoint=False)
# Where a PC has only two values, its square has no variance of its own but for rounding.
_LEAST_CURVATURE = 1e-3
_TINY = 1e-12
_RIDGE = 1e-10


class Shape(StrEnum):
    """With P leading PCs: what is regressed on what."""

    ARCH = "arch"  # the later PCs on a quadratic in the leading ones
    S = "S"  # the later PCs on a cubic in the leading ones, beyond the quadratic
    HORSESHOE = "horseshoe"  # an arch so deep that it may face any way in the plane of PCs P, P + 1
    RING = "ring"  # the square of PC P + 1 on that of PC 1, where one falls as the other rises


def shape_gains(series: Tensor, n_leading: int, present: Tensor | None = None) -> Tensor:
    """(series, shape): the share of each series' variance that each `Shape` adds to PCA's.

    `series` is (series, sample, M) with M above `n_leading`, and each gets its own PCs. `present`
    is a (series, sample) mask of the samples that count.
    """
    ones = torch.ones_like(series[..., 0]) if present is None else present.to(series.dtype)
    count = ones.sum(1, keepdim=True)
    centred = series.mT - (ones[:, None] @ series).mT / count[..., None]
    if present is not None:
        centred *= ones[:, None]
    squares, axes = torch.linalg.eigh(centred @ centred.mT)
    squares, pcs = squares.flip(1), axes.flip(2).mT @ centred  # (series, pc, sample)
    spreads = (squares[:, : n_leading + 1].clamp(min=_TINY * squares[:, :1]) / count).sqrt()
    *leading, following = (pcs[:, : n_leading + 1] / spreads[..., None]).unbind(1)

    quadratic, cubic = (products(leading, degree) for degree in (2, 3))
    explained = _explained([ones, *leading], [*quadratic, *cubic], pcs[:, n_leading:])
    gains = [
        explained[:, : len(quadratic)].sum(1),
        explained[:, len(quadratic) :].sum(1),
        _best_arch(leading[-1], following, count) * squares[:, n_leading],
        _hollowness(leading[0], following, ones) * squares[:, n_leading],
    ]
    return torch.stack(gains, dim=1) / squares.sum(1, keepdim=True)


def products(pcs: list[Any], degree: int) -> list[Any]:
    """The terms of that degree in a polynomial of the first few `pcs`, arrays or tensors."""
    return [prod(each) for each in combinations_with_replacement(pcs[:_MOST_PREDICTORS], degree)]


def _explained(given: list[Tensor], added: list[Tensor], targets: Tensor) -> Tensor:
    """(series, added): the sum of squares of `targets` that each further predictor explains."""
    # The normal equations in float64, since a GPU takes a batch of QR factors one at a time.
    predictors = torch.stack([*given, *added], dim=1).double()
    gram = predictors @ predictors.mT
    # A predictor that repeats earlier ones, as where a PC has only two values, explains nothing.
    gram.diagonal(dim1=1, dim2=2).add_(_RIDGE * gram[:, :1, 0]).mul_(1 + _RIDGE)
    factor, moments = torch.linalg.cholesky_ex(gram).L, predictors @ targets.double().mT
    coefficients = torch.linalg.solve_triangular(factor, moments, upper=False)
    return coefficients[:, len(given) :].square().sum(2).to(targets.dtype)


def _best_arch(first: Tensor, second: Tensor, count: Tensor) -> Tensor:
    """The largest R^2 of b on a^2, over rotations (a, b) of two standardised PCs.

    As a and b are uncorrelated, R^2 = E(a^2 b)^2 / (E(a^4) - 1 - E(a^3)^2). The moments are taken
    once, and then rotated.
    """
    plane = torch.stack([first, second], dim=1)
    pairs = (plane[:, None] * plane[:, :, None]).flatten(1, 2)
    third, fourth = (pairs @ each.mT / count[..., None] for each in (plane, pairs))
    a, b = (first.new_tensor(np.c_[np.cos(x), np.sin(x)]) for x in (ANGLES, ANGLES + np.pi / 2))
    aa = (a[:, None] * a[:, :, None]).flatten(1)
    aab, aaa, aaaa = ((aa @ m * x).sum(2) for m, x in ((third, b), (third, a), (fourth, aa)))
    return (aab.square() / (aaaa - 1 - aaa.square()).clamp(min=_LEAST_CURVATURE)).amax(1)


def _hollowness(first: Tensor, second: Tensor, ones: Tensor) -> Tensor:
    """The squared correlation of two standardised PCs' squares if it is negative, and otherwise 0.

    It is 1 on an ellipse, and 0 for independent PCs of any distribution.
    """
    correlation = torch.cosine_similarity(first.square() - ones, second.square() - ones, dim=1)
    return correlation.clamp(max=0).square()
