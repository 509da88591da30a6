"""Where does the density of the samples dip between the components of a mixture?

A mixture's own density has ripples even on a flat cloud, so it only says where to look. Its
components are joined by the tree that keeps to high density, and so follows a bend. Along each
edge the samples are counted around both ends and around the mixture's lowest point between them.
The ratios of those counts give each point of the tree a height. A dip is the fall from a peak to
the lowest point on its way to a higher one.

Counts run across the whole width of the cloud, which makes them precise. But they also fall where
a winding cloud is merely narrow, so a dip must remain when each count is divided by that width.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree
from scipy.special import stdtr

from nlpca.core.clusters.mixture import Mixture
from nlpca.times.blocks import block_sums, jackknife

_ALONG = np.linspace(0, 1, 21)
_MIDDLE = slice(7, 14)  # of those places
# Lengths are in a component's standard deviations.
_LEAST_WIDTH, _WIDTH_PER_LENGTH = 0.35, 1 / 8
_ASIDE = 1.5  # a component this far from an edge's line has its samples cut away
_CUT = 0.25  # of the way to that component
_SLIGHTEST_BEND = 0.2  # of the greatest, for a direction in which the cloud's width is taken
_LEAST_DEPTH = 0.1  # in log density. A straight edge on a bend can make a dip this shallow.
_LEVEL = 0.01
_LOOSEST_LEVEL, _LOWER_PEAK_LEVEL = 0.1, 0.25

Link = tuple[int, int]


class _Tree(NamedTuple):
    """The components come first. Point `count + c` lies on the edge from c towards component 0."""

    heights: np.ndarray  # (point, 1 + block left out): log counts, relative to point 0
    ridge: np.ndarray  # (point,): the same for the counts divided by the cloud's width
    counted: np.ndarray  # (point,): the samples around each
    links: list[Link]


class _Dip(NamedTuple):
    """The p-values of a pass between two peaks."""

    on_ridge: float  # that it lies clearly below the lower peak, also allowing for the width
    below_lower: float  # that it lies below it at all, by the counts alone
    below_mean: float  # the same, for the mean of both peaks


def peak_of_components(points: np.ndarray, mixture: Mixture, blocks: np.ndarray) -> np.ndarray:
    """(component,): numbers that are equal unless a significant dip lies between two components.

    Errors come from leaving out each of the samples' `blocks`.
    """
    count = len(mixture.weights)
    tree = _tree(points @ mixture.whitening, mixture, blocks)
    dips = _dips(tree)
    # Any component might have shown a dip on its way to any other.
    level = _LEVEL / max(count * (count - 1), 1)
    cut = {link for link, dip in dips.items() if dip.on_ridge <= level}
    # It is evidence in itself if every component is a peak, and then each dip needs less.
    level = min(_LEVEL ** (1 / max(count - 1, 1)), _LOOSEST_LEVEL)
    if count - 1 == sum(
        dip.below_lower <= _LOWER_PEAK_LEVEL and dip.below_mean <= level for dip in dips.values()
    ):
        cut = set(dips)
    joined = np.zeros((2 * count, 2 * count))
    for link in set(tree.links) - cut:
        joined[link] = 1
    return connected_components(joined, directed=False)[1][:count]


def _tree(points: np.ndarray, mixture: Mixture, blocks: np.ndarray) -> _Tree:
    means, count = mixture.means, len(mixture.means)
    edges = means - means[:, None]
    density = mixture.density(means[:, None] + _ALONG[:, None, None, None] * edges)
    # An edge costs the integral of 1 / density along it. Only the order of the costs matters.
    costs = np.logaddexp.reduce(-density) + np.log(np.linalg.norm(edges, axis=2) + 1e-9)
    cheapest = minimum_spanning_tree(np.triu(1 + costs - costs.min(), 1))
    order, parents = breadth_first_order(cheapest, 0, directed=False)
    size = 2 * count
    tree = _Tree(np.zeros((size, blocks.max() + 2)), np.zeros(size), np.ones(size), [])
    for child, parent in zip(order[1:], parents[order[1:]], strict=True):
        lowest = _ALONG[_MIDDLE][density[_MIDDLE, parent, child].argmin()]
        weights, across = _around_edge(points - means[parent], edges[parent], child, lowest)
        sums = block_sums(weights, np.ones((len(points), 1)), blocks)[..., 0]
        counts = np.vstack([sums.sum(0), sums.sum(0) - sums]).T + 0.5
        ridge = np.log(counts[:, 0]) - [_log_width(across, each) for each in weights.T]
        path = [parent, count + child, child]
        tree.heights[path] = tree.heights[parent] + np.log(counts / counts[0])
        tree.ridge[path] = tree.ridge[parent] + ridge - ridge[0]
        tree.counted[path] = counts[:, 0]
        tree.links.extend(pairwise(path))
    return tree


def _around_edge(
    points: np.ndarray, means: np.ndarray, end: int, between: float
) -> tuple[np.ndarray, np.ndarray]:
    """The samples' weights at three places on an edge, and their coordinates across it.

    The places are the origin, a share `between` of the way to `means[end]`, and that end.
    Other components would fill a dip, so their samples are cut away. The cuts run parallel to the
    edge: the boundaries between clusters would narrow it midway, and make a dip of their own.
    """
    length = np.linalg.norm(means[end]) + 1e-9
    direction = means[end] / length
    aside = means - np.outer(means @ direction, direction)
    # Only the other components show in which directions the cloud winds.
    across = points @ orth(aside.T, _SLIGHTEST_BEND)[:, : len(means) - 2]
    aside = aside[np.linalg.norm(aside, axis=1) > _ASIDE]
    kept = (points @ aside.T <= _CUT * np.square(aside).sum(1)).all(1, keepdims=True)
    offsets = (points @ direction)[:, None] - length * np.array([0, between, 1])
    weights = np.exp(-np.square(offsets / max(_LEAST_WIDTH, _WIDTH_PER_LENGTH * length)) / 2)
    return weights * kept, across


def _log_width(across: np.ndarray, weights: np.ndarray) -> float:
    """Half the log determinant of the weighted covariance. An empty place has a component's."""
    total = weights.sum() + 1
    centred = across - weights @ across / total
    scatter = (weights * centred.T) @ centred + np.eye(across.shape[1])
    return np.linalg.slogdet(scatter / total)[1] / 2


def _dips(tree: _Tree) -> dict[Link, _Dip]:
    """The links at which two peaks meet as the level falls."""
    heights, ridge, counted, links = tree
    height, summit, dips = heights[:, 0].take, np.arange(len(heights)), {}
    for link in sorted(links, key=lambda link: -height(link).min()):
        saddle = min(link, key=height)
        lower, higher = sorted(summit.take(link), key=height)
        summit[summit == lower] = higher
        depth = height(lower) - height(saddle)
        ridge_depth = min(ridge[lower], ridge[higher]) - ridge[saddle]
        if depth > _LEAST_DEPTH and ridge_depth > 0:
            depths = np.c_[heights[lower], heights[[lower, higher]].mean(0)] - heights[[saddle]].T
            error, degrees_of_freedom = jackknife(depths[1:])
            # An empty place does not vary between blocks, so Poisson's error is the least.
            error = error.clip(min=(2 * counted[saddle]) ** -0.5)
            excess = min(depth, ridge_depth) - _LEAST_DEPTH
            on_ridge = stdtr(degrees_of_freedom[0], -excess / error[0])
            dips[link] = _Dip(on_ridge, *stdtr(degrees_of_freedom, -depths[0] / error))
    return dips
