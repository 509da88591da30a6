"""Where does the density of the samples dip between the components of a mixture?

A mixture's own density has ripples even on a flat cloud, so it only says where to look. Its
components are joined by the tree that keeps to high density, and so follows a bend. Along each
edge the samples are counted around both ends and around the mixture's lowest point between them.
The ratios of those counts give each point of the tree a height. A dip is the fall from a peak to
the lowest point on its way to a higher one.
"""

import numpy as np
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
_LEAST_DEPTH = 0.1  # in log density. A straight edge on a bend can make a dip this shallow.
_LEVEL = 0.01
_LOOSEST_LEVEL, _LOWER_PEAK_LEVEL = 0.1, 0.25

Link = tuple[int, int]


def peak_of_components(points: np.ndarray, mixture: Mixture, blocks: np.ndarray) -> np.ndarray:
    """(component,): numbers that are equal unless a significant dip lies between two components.

    Errors come from leaving out each of the samples' `blocks`.
    """
    count = len(mixture.weights)
    heights, counted, links = _heights(points @ mixture.whitening, mixture, blocks)
    dips = _dips(heights, counted, links)
    # Any component might have shown a dip on its way to any other.
    level = _LEVEL / max(count * (count - 1), 1)
    cut = {link for link, (below_lower, _) in dips.items() if below_lower <= level}
    # It is evidence in itself if every component is a peak, and then each dip needs less.
    level = min(_LEVEL ** (1 / max(count - 1, 1)), _LOOSEST_LEVEL)
    if count - 1 == sum(
        below_lower <= _LOWER_PEAK_LEVEL and below_mean <= level
        for below_lower, below_mean in dips.values()
    ):
        cut = set(dips)
    joined = np.zeros((2 * count, 2 * count))
    for link in set(links) - cut:
        joined[link] = 1
    return connected_components(joined, directed=False)[1][:count]


def _heights(
    points: np.ndarray, mixture: Mixture, blocks: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[Link]]:
    """The tree's log densities, (point, 1 + block left out), samples counted at each, and links.

    The components come first. Point `count + c` lies on the edge from c towards component 0.
    """
    means, count = mixture.means, len(mixture.means)
    edges = means - means[:, None]
    density = mixture.density(means[:, None] + _ALONG[:, None, None, None] * edges)
    # An edge costs the integral of 1 / density along it. Only the order of the costs matters.
    costs = np.logaddexp.reduce(-density) + np.log(np.linalg.norm(edges, axis=2) + 1e-9)
    tree = minimum_spanning_tree(np.triu(1 + costs - costs.min(), 1))
    order, parents = breadth_first_order(tree, 0, directed=False)
    heights, counted, links = np.zeros((2 * count, blocks.max() + 2)), np.ones(2 * count), []
    for child, parent in zip(order[1:], parents[order[1:]], strict=True):
        lowest = _ALONG[_MIDDLE][density[_MIDDLE, parent, child].argmin()]
        sums = _counts_along(points - means[parent], edges[parent], child, lowest, blocks)
        start, middle, end = np.log(np.vstack([sums.sum(0), sums.sum(0) - sums]) + 0.5).T
        heights[count + child] = heights[parent] + middle - start
        heights[child] = heights[parent] + end - start
        counted[[parent, count + child, child]] = np.exp([start[0], middle[0], end[0]])
        links += [(parent, count + child), (count + child, child)]
    return heights, counted, links


def _counts_along(
    points: np.ndarray, means: np.ndarray, end: int, between: float, blocks: np.ndarray
) -> np.ndarray:
    """(block, 3): samples around the origin, a share `between` of the way, and `means[end]`.

    Other components would fill a dip, so their samples are cut away. The cuts run parallel to the
    edge: the boundaries between clusters would narrow it midway, and make a dip of their own.
    """
    length = np.linalg.norm(means[end]) + 1e-9
    direction = means[end] / length
    aside = means - np.outer(means @ direction, direction)
    aside = aside[np.linalg.norm(aside, axis=1) > _ASIDE]
    kept = (points @ aside.T <= _CUT * np.square(aside).sum(1)).all(1, keepdims=True)
    offsets = (points @ direction)[:, None] - length * np.array([0, between, 1])
    weights = np.exp(-np.square(offsets / max(_LEAST_WIDTH, _WIDTH_PER_LENGTH * length)) / 2)
    return block_sums(weights, kept.astype(float), blocks)[..., 0]


def _dips(heights: np.ndarray, counted: np.ndarray, links: list[Link]) -> dict[Link, np.ndarray]:
    """The links at which two peaks meet as the level falls, each with two p-values.

    They are those of its lying below the lower peak, and below the mean of both.
    """
    height, summit, dips = heights[:, 0].take, np.arange(len(heights)), {}
    for link in sorted(links, key=lambda link: -height(link).min()):
        saddle = min(link, key=height)
        lower, higher = sorted(summit.take(link), key=height)
        summit[summit == lower] = higher
        if height(lower) - height(saddle) > _LEAST_DEPTH:
            depths = np.c_[heights[lower], heights[[lower, higher]].mean(0)] - heights[[saddle]].T
            error, degrees_of_freedom = jackknife(depths[1:])
            # An empty place does not vary between blocks, so Poisson's error is the least.
            error = error.clip(min=(2 * counted[saddle]) ** -0.5)
            dips[link] = stdtr(degrees_of_freedom, -depths[0] / error)
    return dips
