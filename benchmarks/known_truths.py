"""Points near known curves, and measures of a fitted curve against them."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

import nlpca

# Plane curves, for t from -1 to 1.
SHAPES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "horseshoe": lambda t: np.c_[1.2 * np.sin(2.2 * t), -np.cos(2.2 * t)],
    "S": lambda t: np.c_[2 * t, 0.7 * np.sin(np.pi * t)],
    "ring": lambda t: np.c_[1.3 * np.cos(np.pi * t), np.sin(np.pi * t)],
}


def points_near(shape: str, seed: int, n_samples: int = 500, scatter: float = 0.15) -> np.ndarray:
    """(sample, 5) points on one of `SHAPES`, plus white noise in all five dimensions."""
    rng = np.random.default_rng(seed)
    on_curve = np.pad(SHAPES[shape](rng.uniform(-1, 1, n_samples)), ((0, 0), (0, 3)))
    return on_curve + scatter * rng.normal(size=on_curve.shape)


def distance_from_truth(model: nlpca.NLPCA, shape: str) -> float:
    """The root mean square distance from the fitted samples' approximations to the true curve."""
    truth = np.pad(SHAPES[shape](np.linspace(-1, 1, 2000)), ((0, 0), (0, 3)))
    found = model.inverse_transform(model.scores()).values
    return float(np.sqrt(cdist(found, truth, "sqeuclidean").min(1).mean()))


def turning(model: nlpca.NLPCA) -> float:
    """Degrees through which mode 1 turns in PC space, from its scores' 1st to 99th percentile."""
    ends = model.scores().sel(mode=1).quantile([0.01, 0.99]).values
    chords = np.diff(model.curve(scores=np.linspace(*ends, 200)).values, axis=0)
    chords /= np.linalg.norm(chords, axis=1, keepdims=True)
    return float(np.degrees(np.arccos((chords[1:] * chords[:-1]).sum(1).clip(-1, 1)).sum()))


def largest_nmsd(models: list[nlpca.NLPCA]) -> float:
    """The largest NMSD between any two fits to one record."""
    curves = [model.curve(scores=model.scores().values[:, 0]).values for model in models]
    return max(
        2 * np.square(a - b).sum(1).mean() / (a.var(0).sum() + b.var(0).sum())
        for a in curves
        for b in curves
    )
