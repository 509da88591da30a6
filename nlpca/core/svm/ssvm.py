"""Smooth SVMs on tensors: one machine, or one for every fold, class and parameter."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from nlpca.core.devices import free_memory
from nlpca.core.svm.descent import minimise
from nlpca.core.svm.loss import Problems
from nlpca.memory import require_memory
from nlpca.threads import one_thread

KERNELS = ("linear", "gaussian", "reduced")


@dataclass(frozen=True)
class Settings:
    """The checked options of `SSVM`."""

    nus: tuple[float, ...]
    alpha: float
    kernel: str
    gamma: float | None
    n_centres: int
    solver: str
    max_iter: int
    seed: int

    def work(self, n_samples: int, n_features: int) -> float:
        """Roughly, the multiply-adds of one fit at every nu."""
        width = {"linear": n_features, "reduced": self.n_centres}.get(self.kernel, n_samples)
        return 10.0 * len(self.nus) * n_samples * (width + 1) ** 2


@dataclass(frozen=True)
class FeatureMap:
    """The points themselves, or exp(-gamma |x - c|^2) for each row c of `centres`."""

    centres: Tensor | None = None
    gamma: float = 0.0

    @classmethod
    def fit(cls, settings: Settings, points: Tensor) -> Self:
        if settings.kernel == "linear":
            return cls()
        gamma = settings.gamma or 1 / (float(points.var(0, correction=0).sum()) or 1.0)
        kept = np.arange(len(points))
        if settings.kernel == "reduced":
            kept = np.random.default_rng(settings.seed).permutation(kept)[: settings.n_centres]
        require_memory(
            8 * len(kept) * (4 * len(points) + 4 * len(kept)),
            f"A Gaussian kernel of {len(points):,} samples against {len(kept):,}",
            "Use kernel='reduced', with fewer n_centres.",
            available=free_memory(points.device),
        )
        return cls(points[torch.as_tensor(kept, device=points.device)], gamma)

    def __call__(self, points: Tensor) -> Tensor:
        """(..., sample, feature) points to (..., weight, sample) features; the last one is 1."""
        if self.centres is not None:
            middle = self.centres.mean(0)
            distances = torch.cdist(points - middle, self.centres - middle)
            points = distances.square_().mul_(-self.gamma).exp_()
        ones = points.new_ones(*points.shape[:-2], 1, points.shape[-2])
        return torch.cat([points.mT, ones], -2).contiguous()


def train(
    settings: Settings, features: Tensor, labels: Tensor, n_classes: int
) -> tuple[Tensor, int]:
    """The (plane, weight) optimum at the first nu, and the steps taken to reach it.

    `features` are (weight, sample) and `labels` are class numbers from 0.
    """
    signs = _signs(labels, n_classes)
    ridge = features.new_full((len(signs), len(features)), 1 / settings.nus[0])
    problems = Problems(features[None], signs, ridge, settings.alpha)
    start = torch.zeros_like(ridge)
    return minimise(problems, start, solver=settings.solver, max_iter=settings.max_iter)


def winners(decisions: Tensor) -> Tensor:
    """Class numbers (..., sample) from decision values (..., plane, sample)."""
    if decisions.shape[-2] == 1:
        return (decisions[..., 0, :] > 0).short()
    return decisions.max(-2).indices.short()


@one_thread()
def predict_by_fold(
    settings: Settings,
    points: Tensor,
    labels: Tensor,
    n_classes: int,
    training: Tensor,
    *,
    rescale: bool,
) -> Tensor:
    """The class that each fold's machine gives every sample: (set, nu, fold, target, sample).

    `points` are (set, sample, feature), `labels` (target, sample) and `training` (fold, sample).
    With `rescale`, each fold divides a set by its first feature's spread over the training part.
    """
    scales = leading_spread(points, training) if rescale else None
    signs = _signs(labels, n_classes)
    if settings.kernel == "linear":
        features = FeatureMap()(points)
        planes = _planes_by_fold(settings, features, signs, training, scales)
        return torch.stack([winners(w @ x) for w, x in zip(planes, features, strict=True)])

    def one_fold(values: Tensor, mask: Tensor) -> Tensor:
        features = FeatureMap.fit(settings, values[mask])(values)
        planes = _planes_by_fold(settings, features[None], signs, mask[None], None)
        return winners(planes[0] @ features)

    def one_set(number: int) -> Tensor:
        folds = [
            one_fold(points[number] / (1 if scales is None else scales[number, fold]), mask)
            for fold, mask in enumerate(training)
        ]
        return torch.cat(folds, 1)

    return torch.stack([one_set(number) for number in range(len(points))])


def leading_spread(points: Tensor, training: Tensor) -> Tensor:
    """(set, fold) standard deviations of the first feature over each fold's training part."""
    shares = training.to(points.dtype)
    shares = (shares / shares.sum(1, keepdim=True)).T
    first = points[..., 0]
    variance = first.square() @ shares - (first @ shares).square()
    return variance.sqrt().where(variance > 0, 1.0)


def _signs(labels: Tensor, n_classes: int) -> Tensor:
    """(..., plane, sample): one plane for two classes, or else each against the rest."""
    classes = torch.arange(int(n_classes == 2), n_classes, device=labels.device)
    return (labels[..., None, :] == classes[:, None]).to(torch.int8) * 2 - 1


def _planes_by_fold(
    settings: Settings, features: Tensor, signs: Tensor, training: Tensor, scales: Tensor | None
) -> Tensor:
    """(set, nu, fold, target, plane, weight) optima, which apply to the unscaled features."""
    n_sets, width, n_samples = features.shape
    nus = features.new_tensor(settings.nus)

    def solve(masks: Tensor, spreads: Tensor, start: Tensor) -> Tensor:
        shape = (n_sets, len(nus), len(masks), *signs.shape[:2], width)
        # Dividing the features by s is the same as multiplying their ridge by s^2. In this form
        # all folds share one feature matrix.
        ridge = features.new_ones(shape) / nus.view(-1, 1, 1, 1, 1)
        ridge[..., :-1] *= spreads.square()[:, None, :, None, None, None]
        masked = (signs * masks[:, None, None]).repeat(len(nus), 1, 1, 1).view(-1, n_samples)
        problems = Problems(features, masked, ridge.view(-1, width), settings.alpha)
        start = start.expand(shape).reshape(-1, width)
        found, _ = minimise(problems, start, solver=settings.solver, max_iter=settings.max_iter)
        return found.view(shape)

    scales = features.new_ones(n_sets, len(training)) if scales is None else scales
    start = features.new_zeros(width)
    if len(training) > 2:
        start = solve(training.any(0, keepdim=True), scales.mean(1, keepdim=True), start)
    return solve(training, scales, start)
