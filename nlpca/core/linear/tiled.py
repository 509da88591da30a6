"""The leading singular vectors of a large matrix A, in as few passes over it as can be."""

import math
from collections import deque
from typing import NamedTuple

import torch
from torch import Tensor

from nlpca.core.linear.products import Matrix, as_tensor, gram_product, has_whole_rows, times
from nlpca.core.linear.spectrum import SymmetricOperator, block_lanczos, random_rows
from nlpca.tiles.matrix import TiledMatrix

# A A' in each precision gives accurate modes down to this share of the first one's variance.
REACH = {torch.float32: 1e-3, torch.float64: 1e-6}

_SPARE_VECTORS = 10
_SPARE_VECTORS_ON_DISK = 26  # a pass costs more there than a wider block does
_MOST_BLOCKS = 30
_REMEMBERED_BLOCKS = 3
_SAMPLE_ITERATIONS = 4
_SAMPLE_STEP = 13  # between the columns of a tensor that are sampled; a prime, unlike a year
# A mode is found when its residual is below this share of its own variance, plus this of the total.
_OWN_SHARE, _TOTAL_SHARE = 1e-4, 1e-6
# How far a block of unit vectors may lie from the span of earlier ones, and still count as in it.
_MOST_MISFIT = {torch.float64: 1e-5, torch.float32: 1e-3}
_EXACT = 1e-8  # the same, for the vectors that are the result


class LeadingVectors(NamedTuple):
    """Left singular vectors U, (row, count), and the matrix's sum of `squares`.

    `products` are A' U and A A' U, if they could be had without another pass.
    """

    vectors: Tensor
    squares: Tensor
    products: tuple[Tensor, Tensor] | None


def block_width(count: int, matrix: Matrix) -> int:
    """How many vectors `leading_left_vectors` multiplies in each pass over the matrix."""
    on_disk = isinstance(matrix, TiledMatrix)
    return min(count + (_SPARE_VECTORS_ON_DISK if on_disk else _SPARE_VECTORS), *matrix.shape)


def leading_left_vectors(
    wide: Matrix, count: int, device: torch.device, *, judge_right: bool
) -> LeadingVectors:
    """The leading eigenvectors of A A', for a matrix A that is no taller than wide.

    Only a few blocks of vectors as long as a row of A are held at once, however many passes are
    needed. With `judge_right` it is the right singular vectors that must meet the tolerance.
    """
    size, width = wide.shape[0], block_width(count, wide)
    capacity = width * min(math.ceil(size / width) + 3, _MOST_BLOCKS)
    # The solver needs room for its basis, so a small A A' is bordered with zeros.
    border = max(0, capacity + width - size)
    start, dtype = _start_and_precision(wide, count, width)
    gram = _Gram(wide, dtype, device)
    reach = REACH[dtype] / 10 if dtype == torch.float32 else REACH[dtype]

    def bordered(rows: Tensor) -> Tensor:
        return torch.nn.functional.pad(rows, (0, border))

    def multiply(rows: Tensor) -> Tensor:
        return bordered(gram.times(rows[:, :size].T).T)

    def residual_sizes(residuals: Tensor, values: Tensor) -> Tensor:
        # If r is the residual of u, then that of the right vector A' u / s is A' r / s.
        usable = judge_right and values[-1] > reach * values[0]
        if usable and (lengths := gram.product_lengths(residuals[:, :size].T)) is not None:
            return lengths / values.sqrt()
        return residuals.norm(dim=1)

    values, vectors, _ = block_lanczos(
        SymmetricOperator(multiply, size + border, dtype, device),
        count,
        bordered(start.T.to(device)),
        capacity,
        _OWN_SHARE,
        absolute_tolerance=lambda: _TOTAL_SHARE * gram.trace,
        residual_sizes=residual_sizes,
        check_every_step=True,
    )
    vectors = torch.linalg.qr(vectors[:size]).Q
    products = gram.recalled(vectors) if values[-1] > reach * values[0] else None
    return LeadingVectors(vectors, gram.trace, products)


def _start_and_precision(wide: Matrix, count: int, width: int) -> tuple[Tensor, torch.dtype]:
    """The leading vectors of the columns that an earlier pass has kept, or else random ones.

    Such a start saves about two passes. The columns also show whether float32 will do.
    """
    noise = random_rows(width, wide.shape[0], torch.device("cpu")).T
    sample, vectors = _sampled_columns(wide), noise
    if sample is None or sample.shape[1] < width:
        return noise, torch.float64
    for _ in range(_SAMPLE_ITERATIONS):
        image = gram_product(sample.T, vectors, None)[1]
        vectors, values, _ = torch.linalg.svd(image, full_matrices=False)
    if width >= count + 2:
        vectors[:, -1] = noise[:, -1]  # for a mode that lies wholly in other columns
    in_reach = 1e-12 < values[0] < 1e20 and values[count - 1] > REACH[torch.float32] * values[0]
    return vectors, sample.dtype if in_reach else torch.float64


def _sampled_columns(wide: Matrix) -> Tensor | None:
    if isinstance(wide, TiledMatrix):
        return None if (held := wide.sample()) is None else as_tensor(held.values)
    # On a GPU, float32 products may be rounded further, to TF32.
    return wide[:, ::_SAMPLE_STEP].contiguous() if wide.device.type == "cpu" else None


class _Block(NamedTuple):
    """Vectors V, with A' V and, once it is known, A A' V."""

    vectors: Tensor
    product: Tensor
    image: Tensor | None = None


class _Gram:
    """Products with A A', in one pass if the tiles hold either whole columns or whole rows.

    Whole rows, as most files' chunks have, need a look ahead. Given A' V, a pass yields both
    W, the new part of A A' V, and A' W. Lanczos's next block is a combination of W and the earlier
    blocks, so the same combination of their products with A' starts the next pass. Rounding errors
    build up on the way. They show in a block that is no longer such a combination, and an extra
    pass then multiplies it directly.
    """

    def __init__(self, matrix: Matrix, dtype: torch.dtype, device: torch.device) -> None:
        self.matrix, self.dtype = matrix, dtype
        self.trace = torch.zeros((), dtype=torch.float64, device=device)  # known after a pass
        self._blocks: deque[_Block] = deque(maxlen=_REMEMBERED_BLOCKS)
        self._ahead: list[_Block] = []

    def times(self, vectors: Tensor) -> Tensor:
        """A A' `vectors`, in float64."""
        squares = None if self.trace else self.trace
        if has_whole_rows(self.matrix) and not has_whole_rows(self.matrix.T):
            product, image = self._looking_ahead(vectors, squares)
        else:
            product, image = gram_product(self.matrix.T, vectors.to(self.dtype), squares)
        self._blocks.append(_Block(vectors.clone(), product, image.double()))
        return image.to(torch.float64, copy=True)

    def recalled(self, vectors: Tensor) -> tuple[Tensor, Tensor] | None:
        """A' `vectors` and A A' `vectors`, if they are a combination of the latest blocks."""
        self._ahead = []
        if (found := self._combined(list(self._blocks), vectors, _EXACT)) is None:
            return None
        product, weights = found
        images = [block.image for block in self._blocks if block.image is not None]
        return product.double(), torch.cat(images, 1) @ weights

    def product_lengths(self, vectors: Tensor) -> Tensor | None:
        """The length of A' v for each of the `vectors`, if the look ahead tells it."""
        longest = float(vectors.norm(dim=0).max())
        blocks, misfit = [*self._blocks, *self._ahead], longest * _MOST_MISFIT[self.dtype]
        found = self._combined(blocks, vectors, misfit) if self._ahead else None
        return found and found[0].norm(dim=0).double()

    def _looking_ahead(self, vectors: Tensor, squares: Tensor | None) -> tuple[Tensor, Tensor]:
        misfit = _MOST_MISFIT[self.dtype]
        found = self._ahead and self._combined([*self._blocks, *self._ahead], vectors, misfit)
        self._ahead = []
        product = found[0] if found else times(self.matrix.T, vectors.to(self.dtype), squares)
        if len(self._blocks) == self._blocks.maxlen:
            self._blocks.popleft()
        # Taking the known part away within the pass keeps it out of the rounding of A' W.
        blocks = [*self._blocks, _Block(vectors, product)]
        known = sum(b.vectors @ (b.product.T @ product).double() for b in blocks)
        known = torch.as_tensor(known).to(self.dtype)
        new, ahead = gram_product(self.matrix, product, None, known)
        self._ahead = [_Block(new.double(), ahead)]
        return product, new.double() + known

    def _combined(
        self, blocks: list[_Block], vectors: Tensor, misfit: float
    ) -> tuple[Tensor, Tensor] | None:
        """A' `vectors` from the products of `blocks`, and their weights; None if none fit."""
        known = torch.cat([block.vectors for block in blocks], 1)
        lengths = known.norm(dim=0).clamp_min(1e-300)
        # Weights that cancel each other would magnify the products' rounding errors.
        cutoff = torch.finfo(self.dtype).eps / _MOST_MISFIT[self.dtype]
        weights = torch.linalg.pinv(known / lengths, rtol=cutoff) @ vectors / lengths[:, None]
        if not (known @ weights - vectors).norm(dim=0).max() <= misfit:
            return None
        product = blocks[0].product.new_zeros(len(blocks[0].product), vectors.shape[1])
        for block, part in zip(blocks, weights.split(blocks[0].vectors.shape[1]), strict=True):
            product.addmm_(block.product, part.to(self.dtype))
        return product, weights
