"""Classical scaling of a table of distances, and measures of how well it does."""

import torch
from torch import Tensor

from nlpca.core.devices import free_memory, rows_at_once
from nlpca.core.linear.spectrum import SymmetricOperator, leading_eigenpairs, symmetric_product
from nlpca.memory import require_memory

# An eigenvalue below this share of the trace is the rounding error of float32 distances.
_LEAST_SHARE = 1e-6


def scale_classically(distances: Tensor, n_modes: int) -> tuple[Tensor, Tensor, Tensor]:
    """Leading eigenpairs of B = -H D^2 H / 2, for (batch, point, point) distances D.

    H removes the mean. Returns the values (batch, mode), with zero for any that is not positive,
    the vectors (batch, point, mode), and each point's mean squared distance (batch, point).
    """
    # Squared in place and put back, as a second table would double the memory.
    squares = distances.square_()
    means = squares.mean(-1).double()
    values, vectors = leading_eigenpairs(_double_centred(squares), n_modes)
    squares.sqrt_()
    trace = means.sum(-1, keepdim=True) / 2
    return values.where(values > _LEAST_SHARE * trace, 0), vectors, means


def _double_centred(squares: Tensor) -> SymmetricOperator:
    def multiply(rows: Tensor) -> Tensor:
        image = symmetric_product(rows - rows.mean(-1, keepdim=True), squares)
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
    values = torch.linalg.eigvalsh(inner)
    return float(values.clamp_max(0).abs().sum() / values.abs().sum())


def residual_variance(distances: Tensor, points: Tensor, sources: Tensor) -> Tensor:
    """1 - R^2 between given and embedded distances, in the first 1, 2, ... dimensions.

    `distances` is (..., point, source), `points` (..., point, mode), and `sources` indexes the
    points. Pairs of a point with itself are left out. Sums have the precision of `points`.
    """
    coordinates = points.movedim(-1, 0).contiguous()
    anchors = coordinates[..., sources]
    # The sums of x, x^2 and x y, for embedded distances x and given distances y.
    sums = points.new_zeros(len(coordinates), 3, *points.shape[:-2])
    given_sums = points.new_zeros(2, *points.shape[:-2])
    step = rows_at_once(anchors[0].numel(), points.device)
    dot = torch.linalg.vecdot
    for chunk, nearby in zip(distances.split(step, -2), coordinates.split(step, -1), strict=True):
        given = chunk.to(points.dtype).flatten(-2)
        given_sums += torch.stack([given.sum(-1), dot(given, given)])
        squares, found = given.new_zeros(chunk.shape), []
        for ours, theirs in zip(nearby, anchors, strict=True):
            gaps = ours.unsqueeze(-1) - theirs.unsqueeze(-2)
            embedded = squares.addcmul_(gaps, gaps).sqrt().flatten(-2)
            found += [embedded.sum(-1), squares.sum((-2, -1)), dot(embedded, given)]
        sums += torch.stack(found).view_as(sums)
    n_pairs = (distances.shape[-2] - 1) * len(sources)
    (x, xx, xy), (y, yy) = sums.transpose(0, 1) / n_pairs, given_sums / n_pairs
    return (1 - (xy - x * y) ** 2 / ((xx - x * x) * (yy - y * y))).clamp(0, 1).movedim(0, -1)
