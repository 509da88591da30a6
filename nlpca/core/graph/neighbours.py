"""Exact Euclidean nearest neighbours."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nlpca.core.backend import default_backend
from nlpca.core.devices import free_memory
from nlpca.core.graph.nearest_numba import nearest_squared
from nlpca.core.graph.theiler import TheilerWindow
from nlpca.threads import thread_budget, threads_for

_LONGEST_SORTED_LIST = 256  # insertion costs the square of a list's length
_TREE_MOST_FEATURES = 6
_TREE_LEAST_PAIRS = 10**9
_TREE_MOST_HIDDEN = 100  # a tree must list the samples in the window too
_SQUARES_SAFELY = (1e-12, 1e18)  # lengths whose squares keep their digits in float32


class Neighbours(NamedTuple):
    """Float64 `lengths` and int64 `indices`, (query, neighbour), nearest first."""

    lengths: Tensor
    indices: Tensor

    def first(self, count: int) -> "Neighbours":
        """The nearest `count` of each query's neighbours."""
        return Neighbours(self.lengths[:, :count], self.indices[:, :count])


def nearest_neighbours(
    rows: Tensor, count: int, queries: Tensor | None = None, *, window: TheilerWindow | None = None
) -> Neighbours:
    """The `count` nearest of (sample, feature) `rows` to each query.

    Without queries, the nearest to each row, other than itself and those in its `window`. `rows`
    may then be a batch, (record, sample, feature).
    """
    window = window or TheilerWindow(np.arange(rows.shape[-2]), 1)  # each hides only itself
    if default_backend(rows.device) != "numba" or count > _LONGEST_SORTED_LIST:
        with threads_for(rows.numel() * len(rows if queries is None else queries)):
            return _by_products(rows, count, queries, window)
    if rows.ndim == 3:
        each = (nearest_neighbours(record, count, window=window) for record in rows)
        return Neighbours(*map(torch.stack, zip(*each, strict=True)))
    n_pairs = len(rows) * len(rows if queries is None else queries)
    suits_a_tree = rows.shape[1] <= _TREE_MOST_FEATURES and n_pairs >= _TREE_LEAST_PAIRS
    if suits_a_tree and window.most_hidden <= _TREE_MOST_HIDDEN:
        return _by_tree(rows, count, queries, window)
    if rows.dtype == torch.float32:
        found = _by_differences(rows, count, queries, window)
        if not n_pairs or _SQUARES_SAFELY[0] < found.lengths.max() < _SQUARES_SAFELY[1]:
            return found
    return _by_differences(rows.double(), count, queries, window)


def _by_differences(
    rows: Tensor, count: int, queries: Tensor | None, window: TheilerWindow
) -> Neighbours:
    asked = None if queries is None else queries.to(rows.dtype).contiguous().numpy()
    squares, indices = nearest_squared(rows.contiguous().numpy(), count, asked, window)
    return Neighbours(torch.from_numpy(np.sqrt(squares, dtype=float)), torch.from_numpy(indices))


def _by_tree(rows: Tensor, count: int, queries: Tensor | None, window: TheilerWindow) -> Neighbours:
    from scipy.spatial import KDTree

    asked, spare = (rows, window.most_hidden) if queries is None else (queries, 0)
    lengths, indices = KDTree(rows.numpy()).query(
        asked.numpy(), list(range(1, count + spare + 1)), workers=thread_budget()
    )
    if queries is None:
        kept = abs(window.steps[indices] - window.steps[:, None]) >= window.min_separation
        kept &= kept.cumsum(axis=1) <= count
        lengths, indices = (found[kept].reshape(-1, count) for found in (lengths, indices))
    return Neighbours(torch.from_numpy(lengths), torch.from_numpy(indices))


def _by_products(
    rows: Tensor, count: int, queries: Tensor | None, window: TheilerWindow
) -> Neighbours:
    """The plain form. It centres and works in float64, which also keeps TF32 out."""
    centre = rows.mean(-2, keepdim=True, dtype=torch.float64)
    rows = rows - centre
    asked = rows if queries is None else queries - centre
    norms = torch.linalg.vector_norm(rows, dim=-1).square().unsqueeze(-2)
    steps = torch.tensor(window.steps, device=rows.device)
    scratch = min(free_memory(rows.device) // 8, 2**30 if rows.is_cuda else 2**25)
    size = max(1, scratch // (8 * norms.numel()))
    lengths, indices = [], []
    for place, chunk in enumerate(asked.split(size, -2)):
        squares = (chunk @ rows.mT).mul_(-2).add_(norms)
        if queries is None:
            apart = steps[place * size :][:size, None] - steps
            squares.masked_fill_(apart.abs_() < window.min_separation, torch.inf)
        least, nearest = squares.topk(count, largest=False)
        lengths.append(least.add_(chunk.square().sum(-1, keepdim=True)).clamp_min_(0).sqrt_())
        indices.append(nearest)
    return Neighbours(torch.cat(lengths, -2), torch.cat(indices, -2))
