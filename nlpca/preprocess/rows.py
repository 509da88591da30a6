"""Sums and joins of (sample, feature) rows, whether they are in memory or on disk."""

from collections.abc import Iterator, Sequence

import numpy as np

from nlpca.memory import require_memory
from nlpca.preprocess.layout import Matrix
from nlpca.tiles.matrix import Index, Rotation, TiledMatrix, Tiles, compact, tiled

_VALUES_AT_ONCE = 2**24


def rotated(rows: Matrix) -> Matrix:
    """Rows with the same PCs and distances: these, or their rotation, which needs no read."""
    return rotation.values if (rotation := tiled(rows).rotation) else rows


def squared_lengths(rows: Matrix) -> np.ndarray:
    """(row,): each row's sum of squares."""
    n_rows = len(rows)

    def add_up(tiles: Tiles) -> tuple[np.ndarray]:
        lengths = np.zeros(n_rows)
        for part, _, tile in tiles:
            lengths[part] += np.einsum("ij,ij->i", tile, tile, dtype=float)
        return (lengths,)

    return tiled(rotated(rows)).summed(add_up)[0]


def in_batches(rows: Matrix) -> Iterator[tuple[slice, np.ndarray]]:
    """Runs of whole rows that fit in memory, with their places."""
    count = _VALUES_AT_ONCE // rows.shape[1] + 1
    for start in range(0, len(rows), count):
        part = slice(start, min(start + count, len(rows)))
        yield part, np.asarray(rows[part], dtype=float)


def side_by_side(matrices: Sequence[Matrix], scales: list[float]) -> Matrix:
    """Matrices of the same rows as one, each multiplied by its scale."""
    if scales == [1]:
        return matrices[0]
    if any(isinstance(matrix, TiledMatrix) for matrix in matrices):
        return _tiled_side_by_side([tiled(matrix) for matrix in matrices], scales)
    widths = [matrix.shape[1] for matrix in matrices]
    require_memory(
        sum(matrix.size * matrix.dtype.itemsize for matrix in matrices),
        f"Joining {len(matrices[0]):,} samples of {sum(widths):,} cells",
        "Choose smaller regions, or coarsen the grids.",
    )
    rows = np.hstack([np.asarray(matrix) for matrix in matrices])
    rows *= np.repeat(scales, widths).astype(rows.dtype)
    return rows


def _tiled_side_by_side(matrices: list[TiledMatrix], scales: list[float]) -> TiledMatrix:
    """Scaled matrices as one, which is read in the largest one's runs of rows."""
    row_parts, n_rows = max(matrices, key=lambda matrix: matrix.size).row_parts, len(matrices[0])
    dtype = np.result_type(*(matrix.dtype for matrix in matrices))
    sources, start = [], 0
    column_parts: list[Index] = []
    for matrix, scale in zip(matrices, scales, strict=True):
        for part in matrix.column_parts:
            columns = np.arange(matrix.shape[1])[part]
            sources.append((matrix.select(columns=columns), dtype.type(scale)))
            column_parts.append(compact(start + columns))
        start += matrix.shape[1]

    def read(i: int, j: int) -> np.ndarray:
        matrix, scale = sources[j]
        return np.asarray(matrix[row_parts[i]]) * scale

    joined = TiledMatrix(row_parts, column_parts, read, (n_rows, start), dtype)
    parts = [(x.rotation, scale) for x, scale in zip(matrices, scales, strict=True) if x.rotation]
    if len(parts) == len(matrices):
        joined.rotation = Rotation(
            np.hstack([scale * own.values for own, scale in parts]),
            lambda mixing: np.hstack([scale * own.maps(mixing) for own, scale in parts]),
        )
    return joined
