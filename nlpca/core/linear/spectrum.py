"""The leading eigenpairs of symmetric matrices, by block Lanczos with thick restarts."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from nlpca.errors import ConvergenceError
from nlpca.threads import share_out

# Narrow blocks converge in a smaller basis, but a pass costs no less with fewer vectors than this.
_LEAST_WIDTH = 8
_MOST_STEPS = 5000
_STEPS_PER_CHECK = 4  # of convergence, which costs about as much as that many steps
_LEAST_LEFT = 1e-3  # a row of which less is new has lost too many digits to be orthogonal
_LEAST_FOR_CONVOLUTION = 1000
_ENTRIES_IN_A_BAND = 2**20


@dataclass(frozen=True)
class SymmetricOperator:
    """A symmetric matrix A, or a batch of them, known by its products.

    `multiply` takes float64 rows (*batch, row, size) to a new float64 tensor `rows @ A`.
    `dtype` is the precision in which it works.
    """

    multiply: Callable[[Tensor], Tensor]
    size: int
    dtype: torch.dtype
    device: torch.device
    batch: tuple[int, ...] = ()

    def dense(self) -> Tensor:
        """A itself, (*batch, size, size)."""
        identity = torch.eye(self.size, dtype=torch.float64, device=self.device)
        return self.multiply(identity.expand(*self.batch, -1, -1))


def leading_eigenpairs(matrix: Tensor | SymmetricOperator, count: int) -> tuple[Tensor, Tensor]:
    """The `count` eigenvalues that are largest by value, descending, and their eigenvectors.

    `matrix` is (..., size, size) and may be indefinite. Returns float64 values (..., count) and
    orthonormal columns (..., size, count) of arbitrary sign; `count` is capped at the size.
    Each pair has |A v - value v| <= tolerance |value|, or is as exact as the matrix's precision
    allows. The tolerance is 1e-6 for float32 and 1e-10 for float64.
    """
    operator = matrix if isinstance(matrix, SymmetricOperator) else _as_operator(matrix)
    tolerance = 1e-10 if operator.dtype == torch.float64 else 1e-6
    for width in (max(count // 4, _LEAST_WIDTH), count):
        capacity = _capacity(operator.size, count, width)
        if operator.size <= 2 * capacity:
            dense = matrix if isinstance(matrix, Tensor) else operator.dense()
            values, vectors = torch.linalg.eigh(dense.double())
            return values.flip(-1)[..., :count], vectors.flip(-1)[..., :count]
        start = random_rows(width, operator.size, operator.device)
        values, vectors, errors = block_lanczos(operator, count, start, capacity, tolerance)
        # A block finds only as many copies of a repeated eigenvalue as it has vectors.
        spreads = values[..., :-width] - values[..., width - 1 : -1]
        if not (spreads <= 100 * errors[..., :-width]).any():
            break
    return values, vectors


def precise_product(rows: Tensor, matrix: Tensor) -> Tensor:
    """Float64 `rows @ matrix` to the matrix's own precision, even where TF32 has been allowed."""
    library = torch.backends.cuda if matrix.is_cuda else torch.backends.mkldnn
    if matrix.dtype == torch.float64 or library.matmul.fp32_precision in ("none", "ieee"):
        return (rows.to(matrix.dtype) @ matrix).double()
    return torch.cat([rows @ columns.double() for columns in matrix.split(512, -1)], -1)


def symmetric_product(rows: Tensor, matrix: Tensor) -> Tensor:
    """`precise_product` of a few rows with a symmetric matrix, which may be large."""
    onednn: Any = torch.backends.mkldnn
    if (
        (matrix.device.type, matrix.dtype) == ("cpu", torch.float32)
        and matrix.numel() == matrix.shape[-1] ** 2 > _LEAST_FOR_CONVOLUTION**2
        and onednn.is_available()
        and onednn.conv.fp32_precision in ("none", "ieee")
    ):
        # BLAS repacks the whole matrix for so few rows. A 1 x 1 convolution reads it just once.
        size = matrix.shape[-1]
        filters = rows.float().reshape(-1, size, 1, 1)

        def convolved(band: Tensor) -> Tensor:
            image = band.view(1, -1, 1, size).permute(0, 3, 1, 2)
            # On one thread `conv2d` would go back to BLAS.
            return torch.mkldnn_convolution(image, filters, None, (0, 0), (1, 1), (1, 1), 1)

        bands = matrix.view(size, size).split(_ENTRIES_IN_A_BAND // size + 256)
        product = torch.cat(share_out(convolved, bands), dim=2)
        return product.reshape(rows.shape).to(torch.float64, memory_format=torch.contiguous_format)
    return precise_product(rows, matrix)


def _as_operator(matrix: Tensor) -> SymmetricOperator:
    return SymmetricOperator(
        lambda rows: symmetric_product(rows, matrix),
        matrix.shape[-1],
        matrix.dtype,
        matrix.device,
        tuple(matrix.shape[:-2]),
    )


def _capacity(size: int, count: int, width: int) -> int:
    """Vectors in the basis. More save passes over the matrix, but make each check dearer."""
    return width * math.ceil(max(96, min(size // 16, 320), 3 * count + 4 * width) / width)


def random_rows(count: int, size: int, device: torch.device) -> Tensor:
    """Float64 noise, (count, size). It is drawn on the host, so that every device starts alike."""
    noise = torch.rand(count, size, generator=torch.Generator().manual_seed(0), device="cpu")
    return noise.sub_(0.5).to(device, torch.float64)


def block_lanczos(
    operator: SymmetricOperator,
    count: int,
    start: Tensor,
    capacity: int,
    tolerance: float,
    *,
    absolute_tolerance: Callable[[], Tensor | float] = lambda: 0.0,
    residual_sizes: Callable[[Tensor, Tensor], Tensor] = lambda rows, _: rows.norm(dim=-1),
    check_every_step: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """The `count` leading eigenvalues, their vectors, and the bounds that their residuals met.

    Each step multiplies one block of rows, the first of which spans `start`, (width, size). The
    basis is restarted from its best vectors when it holds `capacity`, a multiple of the width.
    A residual, measured by `residual_sizes(residuals, values)`, may be `tolerance` times its
    eigenvalue plus `absolute_tolerance()`. Convergence is checked now and then, or at every step
    if a product costs more than a check.
    """
    width, block = len(start), _orthonormal(start).expand(*operator.batch, -1, -1)
    basis = block.new_empty(*operator.batch, capacity, operator.size)
    projected = block.new_zeros(*operator.batch, capacity, capacity)
    floor = torch.finfo(operator.dtype).eps
    filled, coupled, first_check = 0, 0, 4 * count // width + 4

    for step in range(1, _MOST_STEPS):
        newest = slice(filled, filled := filled + width)
        basis[..., newest, :] = block
        known = basis[..., :filled, :]
        image = operator.multiply(block)
        # But for rounding, an image overlaps only its own block and the one before.
        recent = basis[..., coupled:filled, :]
        overlap = image @ recent.mT
        image -= overlap @ recent
        size = torch.linalg.vector_norm(image, dim=(-2, -1))
        projected[..., newest, :filled] = rounding = image @ known.mT
        projected[..., newest, coupled:filled].add_(overlap)
        image -= rounding @ known

        is_due = step >= first_check and step % _STEPS_PER_CHECK == 0
        if check_every_step or is_due or filled == capacity:
            values, mixing = torch.linalg.eigh(projected[..., :filled, :filled])
            values, mixing = values.flip(-1), mixing.flip(-1).mT
            residuals = residual_sizes(mixing[..., :count, newest] @ image, values[..., :count])
            allowed = torch.maximum(
                tolerance * values[..., :count].abs() + absolute_tolerance(),
                floor * values.abs().amax(-1, keepdim=True),
            )
            if ((residuals <= allowed) | (allowed == 0)).all():
                return values[..., :count], (mixing[..., :count, :] @ known).mT, allowed

        block, coupled = _next_block(image, size, known, step), newest.start
        if filled == capacity:
            coupled = 0
            filled = width * max(count // width + 2, capacity // width // 3)
            basis[..., :filled, :] = mixing[..., :filled, :] @ known
            projected[..., :filled, :filled] = values[..., :filled].diag_embed()
    raise ConvergenceError(
        f"The leading {count} eigenvectors did not converge in {_MOST_STEPS:,} steps. "
        "Ask for another number of modes, as the last may be too like the next."
    )


def _next_block(image: Tensor, size: Tensor, basis: Tensor, step: int) -> Tensor:
    """Orthonormal rows that span `image`, which was of this `size` until `basis` was taken out."""
    columns, triangle = torch.linalg.qr(image.mT)
    if (triangle.diagonal(dim1=-2, dim2=-1).abs().amin(-1) > _LEAST_LEFT * size).all():
        return columns.mT
    # Noise as small as rounding supplies directions once a low-rank matrix has no more.
    noise = _orthonormal(random_rows(image.shape[-2], image.shape[-1], image.device)).roll(step, -1)
    block = _orthonormal(image.addcmul_(noise, (1e-15 * size[..., None, None]).clamp_min(1e-200)))
    # Where most of a row cancels, what is left is not yet orthogonal. Twice is enough.
    for _ in range(2):
        block = _orthonormal(block - (block @ basis.mT) @ basis)
    return block


def _orthonormal(rows: Tensor) -> Tensor:
    return torch.linalg.qr(rows.mT).Q.mT
