"""An approximate way back from scores to rows, for embeddings that have no decoder."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nlpca.core.devices import by_rows
from nlpca.core.graph.neighbours import nearest_neighbours
from nlpca.threads import Result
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

        def correct(part: slice, nearby: Tensor) -> None:
            rows[known[part]] += self.trust * nearby

        _with_nearby_misses(correct, self, among, scores[known])
        return rows


def fit_preimage(rows: Tensor, scores: Tensor, patterns: Tensor, *, block: int) -> Preimage:
    """Set `trust` by least squares, predicting alternate runs of `block` rows from the others.

    Runs, because a month's nearest neighbours are the months beside it, which share its noise.
    """
    linear = Preimage(rows, scores, patterns, 0.0, 1.0)
    numbers = torch.arange(len(rows), device=rows.device)
    blocks = blocks_of_length(np.arange(len(rows)), block, at_least=4)
    is_odd = torch.tensor(blocks % 2 == 1, device=rows.device)

    def sums_over(held_out: Tensor) -> list[Tensor]:
        asked = numbers[held_out]

        def sums(part: slice, nearby: Tensor) -> Tensor:
            truth = rows[asked[part]].double()
            missed = truth - scores[asked[part]] @ patterns
            pairs = (truth, truth), (missed, missed), (missed, nearby), (nearby, nearby)
            return torch.stack([left.flatten() @ right.flatten() for left, right in pairs])

        return _with_nearby_misses(sums, linear, numbers[~held_out], scores[asked])

    parts = torch.stack([*sums_over(is_odd), *sums_over(~is_odd)])
    total, linear_error, agreement, spread = parts.sum(0).tolist()
    trust = min(max(agreement / spread, 0.0), 1.0) if spread else 0.0
    error = (linear_error - 2 * trust * agreement + trust**2 * spread) / total
    return Preimage(rows, scores, patterns, trust, max(error, 0.0))


def _with_nearby_misses(
    use: Callable[[slice, Tensor], Result], fitted: Preimage, among: Tensor, scores: Tensor
) -> list[Result]:
    """`use` each slice of `scores`, with the weighted mean miss of its neighbours `among` rows."""
    count = min(_N_AVERAGED + 1, len(among))
    # In the rows' own precision, for which the fit has already compiled the search.
    lengths, nearest = nearest_neighbours(fitted.scores[among].to(fitted.rows.dtype), count, scores)
    # Weights reach zero at the last neighbour, so that the map has no jumps.
    weights = (1 - (lengths / lengths[:, -1:]).square()).nan_to_num(0.0) + 1e-12
    weights = (weights / weights.sum(1, keepdim=True))[:, None]

    def of_part(part: slice) -> Result:
        chosen = among[nearest[part]]
        mean_row = weights[part] @ fitted.rows[chosen].double()
        mean_scores = weights[part] @ fitted.scores[chosen]
        return use(part, (mean_row - mean_scores @ fitted.patterns)[:, 0])

    return by_rows(of_part, len(scores), count * fitted.rows.shape[1] // 8 + 1, scores.device)
