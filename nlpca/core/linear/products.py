"""Products with a tensor, or with a matrix that is read one tile at a time."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nlpca.core.devices import map_on
from nlpca.threads import share_out, thread_budget
from nlpca.tiles.matrix import TiledMatrix, Tiles, panels

Matrix = Tensor | TiledMatrix


def as_tensor(values: Any) -> Tensor:
    """A tensor of an array's values, which shares its memory if PyTorch can."""
    if isinstance(values, Tensor):
        return values
    return torch.from_numpy(np.require(values, requirements=["C", "W"]))


def has_whole_rows(matrix: Matrix) -> bool:
    """Whether each row lies in one tile. A tensor is a single tile."""
    return isinstance(matrix, Tensor) or len(matrix.column_parts) == 1


def times(matrix: Matrix, right: Tensor, squares: Tensor | None = None) -> Tensor:
    """`matrix @ right`, in the precision and on the device of `right`.

    The matrix's sum of squares is added to `squares`.
    """
    if isinstance(matrix, TiledMatrix):
        return _in_one_pass(matrix, right, squares, None)[0]
    whole: Any = slice(None), slice(None), matrix
    parts = list(panels([whole]))
    n_threads = max(1, min(len(parts), thread_budget() if right.is_cpu else 1))
    # The panels of a tall matrix fill rows of their own. Those of a wide one add to all rows.
    n_sums = n_threads if len(matrix) < matrix.shape[1] else 1
    # Transposed, as BLAS is up to twice as fast when the result's rows are long.
    sums = right.new_zeros(n_sums, right.shape[1], len(matrix))
    sums_of_squares = right.new_zeros(n_threads, dtype=torch.float64)

    def multiply(thread: int) -> None:
        for rows, columns, values in parts[thread::n_threads]:
            panel = torch.as_tensor(values, dtype=right.dtype, device=right.device)
            sums[thread % n_sums, :, rows].addmm_(right[columns].T, panel.T)
            if squares is not None:
                sums_of_squares[thread] += torch.linalg.vector_norm(panel).square()

    share_out(multiply, range(n_threads))
    if squares is not None:
        squares += sums_of_squares.sum()
    return (sums.sum(0) if n_sums > 1 else sums[0]).T.contiguous()


def gram_product(
    matrix: Matrix, right: Tensor, squares: Tensor | None, less: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Y = A @ right - less, and A' @ Y. They take one pass if the tiles hold whole rows."""
    less = right.new_zeros(1, 1) if less is None else less
    if isinstance(matrix, TiledMatrix) and has_whole_rows(matrix):
        product, image = _in_one_pass(matrix, right, squares, less)
        return product, image
    product = times(matrix, right, squares).sub_(less)
    return product, times(matrix.T, product)


def gram(matrix: Matrix, dtype: torch.dtype) -> Tensor:
    """`matrix @ matrix.T`, multiplied in `dtype`. Each column must lie in one tile."""
    if isinstance(matrix, TiledMatrix):
        precision = np.float32 if dtype == torch.float32 else np.float64
        return torch.from_numpy(matrix.summed(partial(_gram_of_tiles, precision), np.add))
    wide = matrix.to(dtype)
    result, step = wide.new_empty(len(wide), len(wide)), 96 if wide.is_cpu else len(wide) // 6 + 96

    # This is most of a fit's work, and copying one triangle from the other nearly halves it.
    def fill_band(start: int) -> None:
        band = wide[start : start + step] @ wide[start:].T
        result[start : start + step, start:], result[start:, start : start + step] = band, band.T

    map_on(wide.device, fill_band, range(0, len(wide), step))
    return result


@np.errstate(over="ignore", invalid="ignore")  # the caller then tries float64
def _gram_of_tiles(precision: type, tiles: Tiles) -> Any:
    blocks: Any = (tile.astype(precision, copy=False) for _, _, tile in tiles)
    return sum((block @ block.T).astype(float) for block in blocks)


def _in_one_pass(
    matrix: TiledMatrix, right: Tensor, squares: Tensor | None, less: Tensor | None
) -> list[Tensor]:
    """Tiles are multiplied where they are read, since moving them would cost more."""
    host = None if less is None else less.to(right.dtype).cpu().numpy()
    work = partial(_multiplied, len(matrix), right.cpu().numpy(), host, squares is not None)
    sum_of_squares, *products = matrix.summed(work)
    if squares is not None:
        squares += float(sum_of_squares)
    return [torch.from_numpy(product).to(right.device) for product in products]


def _multiplied(
    n_rows: int, right: np.ndarray, less: np.ndarray | None, squared: bool, tiles: Tiles
) -> list[np.ndarray]:
    """These tiles' part in the sum of squares, in Y = A @ right and, given `less`, in A' @ Y."""
    squares, product = np.zeros(()), np.zeros((n_rows, right.shape[1]), right.dtype)
    image = np.zeros(0 if less is None else right.shape, right.dtype)
    for tile in tiles:
        for rows, columns, values in panels([tile]):
            panel = values.astype(right.dtype, copy=False)
            product[rows] += panel @ right[columns]
            if squared:
                squares += np.square(panel).sum(dtype=float)
        if less is not None:
            product[tile[0]] -= np.broadcast_to(less, product.shape)[tile[0]]
            for rows, columns, values in panels([tile]):
                image[columns] += values.T.astype(right.dtype, copy=False) @ product[rows]
    return [squares, product, image]
