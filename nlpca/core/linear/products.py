"""Products with a tensor, or with a matrix that is read one tile at a time."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

from nlpca.tiles.matrix import Index, TiledMatrix, Tiles

_PANEL = 2**19  # elements that are multiplied at once, and stay in the cache
_MOST_IN_A_PANEL = 4096  # rows or columns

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
    result = right.new_zeros(len(matrix), right.shape[1])
    for rows, columns in _panels(matrix.shape):
        panel = matrix[rows, columns].to(right)
        result[rows].addmm_(panel, right[columns])
        if squares is not None:
            squares += torch.linalg.vector_norm(panel).square()
    return result


def there_and_back(
    matrix: Matrix, right: Tensor, squares: Tensor | None, less: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Y = A @ right - less, and A' @ Y. They take one pass if the tiles hold whole rows."""
    less = right.new_zeros(1, 1) if less is None else less
    if isinstance(matrix, TiledMatrix) and has_whole_rows(matrix):
        there, back = _in_one_pass(matrix, right, squares, less)
        return there, back
    there = times(matrix, right, squares).sub_(less)
    return there, times(matrix.T, there)


def gram(matrix: Matrix, dtype: torch.dtype) -> Tensor:
    """`matrix @ matrix.T`, multiplied in `dtype`. Each column must lie in one tile."""
    if isinstance(matrix, TiledMatrix):
        precision = np.float32 if dtype == torch.float32 else np.float64
        return torch.from_numpy(matrix.summed(partial(_gram_of_tiles, len(matrix), precision))[0])
    wide = matrix.to(dtype)
    result, step = wide.new_empty(len(wide), len(wide)), max(len(wide) // 6 + 1, 96)
    # Most of one triangle is copied from the other.
    for start in range(0, len(wide), step):
        band = wide[start : start + step] @ wide[start:].T
        result[start : start + step, start:], result[start:, start : start + step] = band, band.T
    return result


def _gram_of_tiles(n_rows: int, precision: DTypeLike, tiles: Tiles) -> list[np.ndarray]:
    result = np.zeros((n_rows, n_rows))
    for _, _, tile in tiles:
        for start in range(0, tile.shape[1], _MOST_IN_A_PANEL):
            panel = tile[:, start : start + _MOST_IN_A_PANEL].astype(precision, copy=False)
            with np.errstate(over="ignore", invalid="ignore"):  # the caller then tries float64
                result += panel @ panel.T
        del tile, panel  # before the next is read
    return [result]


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
    """These tiles' part in the sum of squares, in A @ right and, given `less`, in the way back."""
    squares, there = np.zeros(()), np.zeros((n_rows, right.shape[1]), right.dtype)
    back = None if less is None else np.zeros(right.shape, right.dtype)
    for rows, columns, tile in tiles:
        factor, product = right[columns], there[rows]
        for some_rows, some_columns in _panels(tile.shape):
            panel = tile[some_rows, some_columns].astype(right.dtype, copy=False)
            product[some_rows] += panel @ factor[some_columns]
            if squared:
                squares += _sum_of_squares(panel)
        if less is not None and back is not None:
            product -= np.broadcast_to(less, there.shape)[rows]
            _add_transposed_product(back, columns, tile, product)
        if not isinstance(rows, slice):
            there[rows] = product
        del tile, panel  # before the next is read
    return [squares, there] if back is None else [squares, there, back]


def _add_transposed_product(
    result: np.ndarray, place: Index, tile: np.ndarray, right: np.ndarray
) -> None:
    """result[place] += tile.T @ right, without a temporary of that size."""
    target = result[place]
    for rows, columns in _panels(tile.shape):
        target[columns] += tile[rows, columns].T.astype(right.dtype, copy=False) @ right[rows]
    if not isinstance(place, slice):
        result[place] = target


def _sum_of_squares(panel: np.ndarray) -> float:
    """Short sums in the panel's own precision, and their total in float64."""
    wide = panel if panel.shape[0] < panel.shape[1] else panel.T
    return float(np.einsum("ij,ij->j", wide, wide).sum(dtype=float))


def _panels(shape: tuple[int, ...]) -> Iterator[tuple[slice, slice]]:
    """The rows and columns of strips that are cut across a matrix's longer side."""
    step = min(max(_PANEL // max(min(shape), 1), 256), _MOST_IN_A_PANEL)
    for start in range(0, max(shape), step):
        strip = slice(start, start + step)
        yield (strip, slice(None)) if shape[0] >= shape[1] else (slice(None), strip)
