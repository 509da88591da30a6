"""How much variance a few fixed shapes explain beyond the leading PCs, in closed form.

These are the surrogate test's statistics. A free network gains so much on noise that a weak curve
drowns; a polynomial of low degree gains little, has no seed, and costs almost nothing.
"""

from enum import StrEnum
from itertools import combinations_with_replacement

import torch
from torch import Tensor

# Products of more PCs than this would be too many to fit.
_MOST_PREDICTORS = 3
_TINY = 1e-12
_RIDGE = 1e-10


class Shape(StrEnum):
    """With P leading PCs: what is regressed on what."""

    ARCH = "arch"  # the later PCs on a quadratic in the leading ones
    S = "S"  # the later PCs on a cubic in the leading ones, beyond the quadratic
    HORSESHOE = "horseshoe"  # the leading PCs on a quadratic in PC P + 1: deeper than it is wide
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

    quadratic, cubic = (_products(leading[:_MOST_PREDICTORS], degree) for degree in (2, 3))
    explained = _explained([ones, *leading], [*quadratic, *cubic], pcs[:, n_leading:])
    gains = [
        explained[:, : len(quadratic)].sum(1),
        explained[:, len(quadratic) :].sum(1),
        _explained([ones, following], [following.square()], pcs[:, :n_leading])[:, 0],
        _hollowness(leading[0], following, ones) * squares[:, n_leading],
    ]
    return torch.stack(gains, dim=1) / squares.sum(1, keepdim=True)


def _products(columns: list[Tensor], degree: int) -> list[Tensor]:
    return [torch.stack(each).prod(0) for each in combinations_with_replacement(columns, degree)]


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


def _hollowness(first: Tensor, second: Tensor, ones: Tensor) -> Tensor:
    """The squared correlation of two standardised PCs' squares if it is negative, and otherwise 0.

    It is 1 on an ellipse, and 0 for independent PCs of any distribution.
    """
    correlation = torch.cosine_similarity(first.square() - ones, second.square() - ones, dim=1)
    return correlation.clamp(max=0).square()
