"""Leading EOFs of a centred (sample, feature) matrix."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from nlpca.core.devices import free_memory
from nlpca.core.linear.products import Matrix, as_tensor, gram, gram_product, has_whole_rows, times
from nlpca.core.linear.spectrum import leading_eigenpairs
from nlpca.core.linear.tiled import REACH, LeadingVectors, block_width, leading_left_vectors
from nlpca.core.signs import mode_signs
from nlpca.memory import require_memory
from nlpca.tiles.matrix import TiledMatrix

# A Gram matrix is cheaper than repeated passes while its side is below this many blocks of vectors.
_GRAM_BLOCKS, _GRAM_BLOCKS_ON_DISK = 60, 20
# Modes with a smaller share of the variance are rounding errors. Float32's allows for a mean, such
# as 300 K, that was far larger than the anomalies when they were rounded.
_LEAST_SHARE_FLOAT32, _LEAST_SHARE = 1e-10, 1e-14


@dataclass(frozen=True)
class EOFBasis:
    """Orthonormal `patterns` (mode, feature), `scores` (sample, mode) and their `variances`.

    All are float64, and variances divide by the number of samples.
    """

    patterns: Tensor
    scores: Tensor
    variances: Tensor
    total_variance: float

    def project(self, matrix: Any) -> Tensor:
        """(sample, mode) scores of centred (sample, feature) rows."""
        rows = matrix if isinstance(matrix, TiledMatrix) else as_tensor(matrix)
        return times(rows, self.patterns.T)


def movable_work(matrix: Any, n_modes: int) -> float:
    """Roughly, the multiply-adds that a GPU could take over. Tiles stay where they are read."""
    if isinstance(matrix, TiledMatrix):
        return 0.0
    short, long = sorted(matrix.shape)
    return float(short) * long * min(short, _GRAM_BLOCKS * block_width(n_modes, matrix)) / 2


def leading_eofs(matrix: Any, n_modes: int, device: torch.device | str) -> EOFBasis:
    """The leading EOFs of centred rows: a tensor, an array or a tiled matrix.

    `n_modes` is capped at the rank. The leading subspace is found on the matrix's shorter side,
    and the modes within it in float64, so the scores are exactly uncorrelated. They are the
    projections of the rows, for float32 tiles to float32's precision.
    """
    device = torch.device(device)
    if getattr(matrix, "rotation", None) and (basis := _from_rotation(matrix, n_modes, device)):
        return basis
    short, long = sorted(matrix.shape)
    count, streamed = min(n_modes, short), isinstance(matrix, TiledMatrix)
    width = block_width(count, matrix)
    by_gram = short <= (_GRAM_BLOCKS_ON_DISK if streamed else _GRAM_BLOCKS) * width
    if streamed:  # each tile must span the shorter side
        by_gram &= has_whole_rows(matrix.T if matrix.shape[0] < matrix.shape[1] else matrix)
    needed = (6 * matrix.dtype.itemsize if streamed else 40) * long * width
    needed += 16 * short**2 if by_gram else 600 * short * width
    if not streamed:
        matrix = as_tensor(matrix)
        needed += matrix.nbytes * (by_gram * 2 + (matrix.device != device))
    require_memory(
        needed,
        f"Finding {count} EOFs of {matrix.shape[0]:,} samples and {matrix.shape[1]:,} cells",
        "Ask for fewer modes, choose a smaller region, or coarsen the grid.",
        available=free_memory(device),
    )
    rows = matrix if streamed else matrix.to(device)
    subspace, scores, squares = _leading_subspace(rows, count, by_gram, device)
    _, singular, rotation = torch.linalg.svd(scores, full_matrices=False)
    least = _LEAST_SHARE_FLOAT32 if matrix.dtype.itemsize < 8 else _LEAST_SHARE
    rank = int((singular.square() > least * squares).sum())
    patterns = rotation[:rank] @ subspace.T
    signs = mode_signs(patterns)
    return EOFBasis(
        patterns=patterns.mul_(signs[:, None]),
        scores=scores @ (rotation[:rank].T * signs),
        variances=singular[:rank].square() / len(scores),
        total_variance=float(squares) / len(scores),
    )


def _from_rotation(matrix: TiledMatrix, n_modes: int, device: torch.device) -> EOFBasis | None:
    """The EOFs in one read, or None if the rotation's precision does not reach the last one."""
    assert matrix.rotation
    found = leading_eofs(matrix.rotation.values, n_modes, device)
    reach = REACH[torch.float32 if matrix.dtype.itemsize < 8 else torch.float64]
    if len(found.variances) < n_modes or found.variances[-1] < reach * found.variances[0]:
        return None
    maps = torch.from_numpy(matrix.rotation.maps(found.scores.T.cpu().numpy())).to(device)
    # Scores regressed out of the rows are orthogonal but for rounding, which this removes.
    factor = torch.linalg.cholesky(maps @ maps.T)
    patterns = factor.inverse() @ maps
    signs = mode_signs(patterns)
    return replace(found, patterns=patterns.mul_(signs[:, None]), scores=found.scores * signs)


def _leading_subspace(
    rows: Matrix, count: int, by_gram: bool, device: torch.device
) -> tuple[Tensor, Tensor, Tensor]:
    """An orthonormal (feature, count) basis, the rows' scores in it, and their sum of squares."""
    is_wide = rows.shape[0] < rows.shape[1]
    wide: Any = rows if is_wide else rows.T
    vectors, squares, products = (
        _from_gram_matrix(wide, count, device)
        if by_gram
        else leading_left_vectors(wide, count, device, judge_right=is_wide)
    )
    if products is None:
        subspace = torch.linalg.qr(times(rows.T, vectors)).Q if is_wide else vectors
        squares = subspace.new_zeros(())
        return subspace, times(rows, subspace, squares), squares
    if not is_wide:
        return vectors, products[0], squares
    # A' U has orthogonal columns but for the tolerance, so Cholesky's factor is as good as QR's.
    inverse = torch.linalg.cholesky(products[0].T @ products[0], upper=True).inverse()
    return products[0] @ inverse, products[1] @ inverse, squares


def _from_gram_matrix(wide: Matrix, count: int, device: torch.device) -> LeadingVectors:
    """The leading left singular vectors of a matrix that is no taller than wide.

    Float32 serves where the last of them is within its `REACH`.
    """
    on_disk = isinstance(wide, TiledMatrix)
    # On a GPU, float32 products may be rounded further, to TF32.
    on_cpu = on_disk or device.type == "cpu"
    try_float32 = wide.dtype.itemsize == 4 and on_cpu and len(wide) > 10 * count
    for dtype in [torch.float32, torch.float64] if try_float32 else [torch.float64]:
        matrix = gram(wide, dtype).to(device)
        if dtype == torch.float64 or 1e-20 < matrix.trace() < 1e20:
            values, vectors = leading_eigenpairs(matrix, count)
            if in_reach := values[-1] > REACH[dtype] * values[0]:
                break
    # For a matrix on disk, these products save a pass.
    products = gram_product(wide.T, vectors, None) if on_disk and in_reach else None
    return LeadingVectors(vectors, matrix.trace(), products)
