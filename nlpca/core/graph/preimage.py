"""An approximate way back from scores to rows, for embeddings that have no decoder."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nlpca.core.devices import rows_at_once
from nlpca.core.graph.neighbours import nearest_neighbours
from nlpca.times.blocks import blocks_of_length

_N_AVERAGED = 10


@dataclass(frozen=True)
class Preimage:
    """x(y) = y P + trust * (the mean, over fitted samples near y, of what y P misses there).

    `trust`, from 0 to 1, is near 1 on a curved manifold and near 0 where the misses are noise.
    `error` is the share of the rows' variance that x(y) misses, with y's own block left out.
    """

    rows: Tensor
    scores: Tensor
    patterns: Tensor
    trust: float
    error: float

    def __call__(self, scores: Tensor) -> Tensor:
        """(sample, feature) rows for (sample, mode) scores; NaN where a score is."""
        rows = scores @ self.patterns
        known = scores.isfinite().all(1).nonzero()[:, 0]
        among = torch.arange(len(self.rows), device=rows.device)
        for part, nearby in _nearby_misses(self, among, scores[known]):
            rows[known[part]] += self.trust * nearby
        return rows


def fit_preimage(rows: Tensor, scores: Tensor, patterns: Tensor, *, block: int) -> Preimage:
    """Set `trust` by least squares, predicting alternate runs of `block` rows from the others.

    Runs, because a month's nearest neighbours are the months beside it, which share its noise.
    """
    linear = Preimage(rows, scores, patterns, 0.0, 1.0)
    numbers = torch.arange(len(rows), device=rows.device)
    blocks = blocks_of_length(np.arange(len(rows)), block, at_least=4)
    is_odd = torch.tensor(blocks % 2 == 1, device=rows.device)
    sums = scores.new_zeros(4)
    for held_out in (is_odd, ~is_odd):
        asked = numbers[held_out]
        for part, nearby in _nearby_misses(linear, numbers[~held_out], scores[asked]):
            truth = rows[asked[part]].double()
            missed = truth - scores[asked[part]] @ patterns
            pairs = (truth, truth), (missed, missed), (missed, nearby), (nearby, nearby)
            sums += torch.stack([left.flatten() @ right.flatten() for left, right in pairs])
    total, linear_error, agreement, spread = sums.tolist()
    trust = min(max(agreement / spread, 0.0), 1.0) if spread else 0.0
    error = (linear_error - 2 * trust * agreement + trust**2 * spread) / total
    return Preimage(rows, scores, patterns, trust, max(error, 0.0))


def _nearby_misses(
    fitted: Preimage, among: Tensor, scores: Tensor
) -> Iterator[tuple[slice, Tensor]]:
    """For each slice of `scores`, the weighted mean miss of its neighbours `among` the rows."""
    count = min(_N_AVERAGED + 1, len(among))
    # In the rows' own precision, for which the fit has already compiled the search.
    lengths, nearest = nearest_neighbours(fitted.scores[among].to(fitted.rows.dtype), count, scores)
    # Weights reach zero at the last neighbour, so that the map has no jumps.
    weights = (1 - (lengths / lengths[:, -1:]).square()).nan_to_num(0.0) + 1e-12
    weights = (weights / weights.sum(1, keepdim=True))[:, None]
    step = rows_at_once(count * fitted.rows.shape[1] // 8 + 1, scores.device)
    for start in range(0, len(scores), step):
        part = slice(start, start + step)
        chosen = among[nearest[part]]
        mean_row = weights[part] @ fitted.rows[chosen].double()
        yield part, (mean_row - weights[part] @ fitted.scores[chosen] @ fitted.patterns)[:, 0]
