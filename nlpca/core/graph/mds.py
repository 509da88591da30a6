"""Classical scaling of a table of distances, and measures of how well it does."""

import torch
from torch import Tensor

from nlpca.core.devices import by_rows, free_memory
from nlpca.core.linear.spectrum import SymmetricOperator, leading_eigenpairs, symmetric_product
from nlpca.memory import require_memory
from nlpca.threads import threads_for

# An eigenvalue below this share of the trace is the rounding error of float32 distances.
_LEAST_SHARE = 1e-6
# A pass over a table waits for memory, as long as this many multiply-adds for each entry take.
_COST_OF_AN_ENTRY = 64


def scale_classically(distances: Tensor, n_modes: int) -> tuple[Tensor, Tensor, Tensor]:
    """Leading eigenpairs of B = -H D^2 H / 2, for (batch, point, point) distances D.

    H removes the mean. Returns the values (batch, mode), with zero for any that is not positive,
    the vectors (batch, point, mode), and each point's mean squared distance (batch, point).
    """
    # Squared in place and put back, as a second table would double the memory.
    with threads_for(_COST_OF_AN_ENTRY * distances.numel()):
        means = distances.square_().mean(-1).double()
    values, vectors = leading_eigenpairs(_double_centred(distances), n_modes)
    with threads_for(_COST_OF_AN_ENTRY * distances.numel()):
        distances.sqrt_()
    trace = means.sum(-1, keepdim=True) / 2
    return values.where(values > _LEAST_SHARE * trace, 0), vectors, means


def _double_centred(squares: Tensor) -> SymmetricOperator:
    def multiply(rows: Tensor) -> Tensor:
        centred = rows - rows.mean(-1, keepdim=True)
        with threads_for(_COST_OF_AN_ENTRY * squares.numel()):
            image = symmetric_product(centred, squares)
        return image.sub_(image.mean(-1, keepdim=True)).mul_(-0.5)

    *batch, _, size = squares.shape
    return SymmetricOperator(multiply, size, squares.dtype, squares.device, tuple(batch))


def negative_share(distances: Tensor) -> float:
    """The negative eigenvalues' share of B's spectrum, by size, for (point, point) distances."""
    require_memory(
        24 * distances.numel(),
        f"The whole spectrum of {len(distances):,} samples",
        "Estimate it with landmarks, as in Isomap(n_landmarks=2000).",
        available=free_memory(distances.device),
    )
    inner = distances.double().square_().mul_(-0.5)
    inner -= inner.mean(0)
    inner -= inner.mean(1, keepdim=True)
    with threads_for(len(inner) ** 3):
        values = torch.linalg.eigvalsh(inner)
    return float(values.clamp_max(0).abs().sum() / values.abs().sum())


def residual_variance(distances: Tensor, points: Tensor, sources: Tensor) -> Tensor:
    """1 - R^2 between given and embedded distances, in the first 1, 2, ... dimensions.

    `distances` is (..., point, source), `points` (..., point, mode), and `sources` indexes the
    points, ascending. Pairs of a point with itself are left out. Sums have `points`' precision.
    """
    coordinates = points.movedim(-1, 0).contiguous()
    anchors = coordinates[..., sources]
    dot = torch.linalg.vecdot

    def sums(part: slice, columns: slice) -> Tensor:
        """(dimension, 5, ...): of x, x^2, x y, y and y^2, for embedded x and given distances y."""
        given = distances[..., part, columns].to(points.dtype)
        squares, y = torch.zeros_like(given), given.flatten(-2)
        of_given, found = (y.sum(-1), dot(y, y)), []
        for ours, theirs in zip(coordinates[..., part], anchors[..., columns], strict=True):
            gaps = ours.unsqueeze(-1) - theirs.unsqueeze(-2)
            x = squares.addcmul_(gaps, gaps).sqrt().flatten(-2)
            found.append(torch.stack([x.sum(-1), squares.sum((-2, -1)), dot(x, y), *of_given]))
        return torch.stack(found)

    def sums_of_rows(part: slice) -> Tensor:
        if len(sources) < distances.shape[-2]:
            return sums(part, slice(None))
        # The table is symmetric, so what lies right of the diagonal stands for what lies below it.
        return sums(part, part) + 2 * sums(part, slice(part.stop, None))

    n_pairs = (distances.shape[-2] - 1) * len(sources)
    parts = by_rows(sums_of_rows, distances.shape[-2], anchors[0].numel(), points.device)
    x, xx, xy, y, yy = (torch.stack(parts).sum(0) / n_pairs).unbind(1)
    return (1 - (xy - x * y) ** 2 / ((xx - x * x) * (yy - y * y))).clamp(0, 1).movedim(0, -1)
