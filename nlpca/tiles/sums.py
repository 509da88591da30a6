"""Sums down the columns of a matrix with gaps, in float64 and a tile at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from nlpca.errors import InputError
from nlpca.memory import require_memory
from nlpca.tiles.matrix import Index, TiledMatrix, Tiles

_PANEL = 2**17  # values turned to float64 at once, which stay in the cache
_FEW_ROWS = 3
_NORMAL_EQUATIONS = 2**23  # elements of them that are held at once


@dataclass(frozen=True)
class ColumnStatistics:
    """Each column's `total` and `count` of values, and which rows hold any value."""

    total: np.ndarray
    count: np.ndarray
    occupied: np.ndarray
    varies: np.ndarray


def column_statistics(matrix: TiledMatrix) -> ColumnStatistics:
    """Look at every value once. Infinite values are refused."""
    (n_rows, n_columns), dtype = matrix.shape, matrix.dtype

    def look(tiles: Tiles) -> tuple[np.ndarray, ...]:
        total, count = np.zeros(n_columns), np.zeros(n_columns, np.int32)
        low, high = np.full((2, n_columns), np.nan, dtype)
        occupied = np.zeros(n_rows, bool)
        for rows, columns, block in tiles:
            block_total, block_count = _column_sums(block)
            total[columns] += block_total
            count[columns] += block_count
            low[columns] = np.fmin(low[columns], np.fmin.reduce(block))
            high[columns] = np.fmax(high[columns], np.fmax.reduce(block))
            occupied[rows] |= block_count.max() == len(block) or ~np.isnan(block).all(axis=1)
            del block  # before the next tile is read
        return total, count, occupied, low, high

    def join(*results: tuple[np.ndarray, ...]) -> list[np.ndarray]:
        ways = (np.add, np.add, np.logical_or, np.fmin, np.fmax)
        return [way(first, second) for way, first, second in zip(ways, *results, strict=True)]

    total, count, occupied, low, high = matrix.summed(look, join, keep_sample=True)
    return ColumnStatistics(total, count, occupied, high > low)


def group_means(
    matrix: TiledMatrix, groups: np.ndarray, n_groups: int, *, least: np.ndarray | int = 1
) -> np.ndarray:
    """(group, column) means of the rows in each group; NaN with fewer than `least` values."""
    shape = (n_groups, matrix.shape[1])
    require_memory(
        16 * n_groups * shape[1],
        f"Averaging {shape[1]:,} cells over {n_groups:,} periods",
        "Choose a smaller region, or coarsen the grid.",
    )
    count_type = np.min_scalar_type(len(matrix))

    def add_up(tiles: Tiles) -> tuple[np.ndarray, np.ndarray]:
        total, count = np.zeros(shape), np.zeros(shape, count_type)
        for rows, columns, block in tiles:
            for group in np.unique(groups[rows]):
                part = block[_regular(groups[rows] == group)]
                if len(part) <= _FEW_ROWS and isinstance(columns, slice):
                    _add_rows(part, total[group, columns], count[group, columns])
                else:
                    part_total, part_count = _column_sums(part)
                    total[group, columns] += part_total
                    count[group, columns] += part_count.astype(count_type)
            del block, part  # before the next tile is read
        return total, count

    total, count = matrix.summed(add_up, keep_sample=True)
    _require_finite(total)
    total[count < np.reshape(least, (-1, 1))] = np.nan
    return np.divide(total, count, out=total, where=count > 0)


def column_means(matrix: TiledMatrix) -> np.ndarray:
    """Each column's mean; NaN for one without values."""
    return group_means(matrix, np.zeros(len(matrix), int), 1)[0]


def mean_map(values: np.ndarray) -> np.ndarray:
    """`column_means` of (map, ...) values in memory, flattened."""
    total, count = _column_sums(values.reshape(len(values), -1))
    return total / np.where(count > 0, count, np.nan)


def row_means(matrix: TiledMatrix, weights: np.ndarray) -> np.ndarray:
    """Each row's mean of the values that it has, by (column,) `weights`; NaN if it has none."""
    n_rows = len(matrix)

    def add_up(tiles: Tiles) -> tuple[np.ndarray, np.ndarray]:
        total, weight = np.zeros((2, n_rows))
        for rows, columns, block in tiles:
            present = ~np.isnan(block)
            total[rows] += np.einsum("rc,c->r", np.where(present, block, 0), weights[columns])
            weight[rows] += np.einsum("rc,c->r", present, weights[columns])
        return total, weight

    total, weight = matrix.summed(add_up)
    return total / np.where(weight > 0, weight, np.nan)


def least_squares(matrix: TiledMatrix, design: np.ndarray) -> np.ndarray:
    """(term, column) coefficients of each column's regression on the (row, term) `design`.

    The first term must be the constant 1. Each column is fitted to the values that it has; one
    without any gets NaN.
    """
    n_terms, n_columns = design.shape[1], matrix.shape[1]
    level, moments, present = matrix.summed(partial(_moments, design, n_columns), _joined_moments)
    count = present[0]
    coefficients = _inverse(design.T @ design) @ moments

    # A column with gaps has normal equations of its own.
    gappy = np.flatnonzero((count > 0) & (count < len(design)))
    for start in range(0, len(gappy), step := _NORMAL_EQUATIONS // n_terms**2):
        chosen = gappy[start : start + step]
        (normal,) = matrix.select(columns=chosen).summed(partial(_normals, design, len(chosen)))
        inverse = _inverse(normal.reshape(-1, n_terms, n_terms))
        coefficients[:, chosen] = np.einsum("cij,jc->ic", inverse, moments[:, chosen])
    coefficients[0] += level
    coefficients[:, count == 0] = np.nan
    return coefficients


def standard_deviations(matrix: TiledMatrix) -> np.ndarray:
    """Each column's standard deviation about its own mean; 0 for one without values."""
    mean = column_means(matrix)
    squares = matrix.map(lambda _, columns, block: np.square(block - mean[columns]))
    return np.sqrt(np.nan_to_num(column_means(squares)))


def rms(values: np.ndarray) -> float:
    """The root mean square of the values that are present; 0 if none is."""
    present = values[np.isfinite(values)].astype(float)
    # A dot product would wake BLAS's threads, which then spin on the cores that torch needs.
    return float(np.sqrt(np.square(present).sum() / max(len(present), 1)))


def subtract_precisely(values: np.ndarray, mean: np.ndarray, out: np.ndarray | None) -> np.ndarray:
    """`values` less a float64 `mean`. In two parts that is as exact as float64, with no copy."""
    coarse = mean.astype(values.dtype)
    difference = np.subtract(values, coarse, out=out)
    difference -= (mean - coarse).astype(values.dtype)
    return difference


def _regular(chosen: np.ndarray) -> Index:
    """A mask of rows as a slice if they come at even intervals, since that needs no copy."""
    rows = np.flatnonzero(chosen)
    if len(steps := set(np.diff(rows).tolist())) > 1:
        return rows
    return slice(rows[0], rows[-1] + 1, steps.pop() if steps else 1)


def _column_sums(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Only columns whose plain sum is NaN need a second look."""
    with np.errstate(invalid="ignore"):
        total = block.sum(axis=0, dtype=float)
        count = np.full(len(total), len(block), np.int32)
        if len(gappy := np.flatnonzero(np.isnan(total))):
            part = block.take(gappy, axis=1)
            missing = np.isnan(part)
            part[missing] = 0
            total[gappy] = part.sum(axis=0, dtype=float)
            count[gappy] -= missing.sum(axis=0, dtype=np.int32)
    _require_finite(total)
    return total, count


def _add_rows(rows: np.ndarray, total: np.ndarray, count: np.ndarray) -> None:
    """Add the values that are present, in place. For a few long rows nothing is faster."""
    for row in rows:
        present = row == row
        with np.errstate(invalid="ignore"):
            np.add(total, row, out=total, where=present)
        count += present


def _moments(design: np.ndarray, n_columns: int, tiles: Tiles) -> tuple[np.ndarray, ...]:
    """A level for each column, design' (values - level), and design' (1 where there is a value).

    Working from a column's first values keeps a large mean, as pressure has, out of the rounding.
    """
    moments, present = np.zeros((2, design.shape[1], n_columns))
    level = np.full(n_columns, np.nan)
    for terms, columns, block in _panels(design, tiles):
        missing = np.isnan(block)
        level[columns] = np.where(present[0, columns], level[columns], np.fmax.reduce(block))
        with np.errstate(invalid="ignore"):
            block -= level[columns]
            block[missing] = 0
            _require_finite(product := terms.T @ block)
        moments[:, columns] += product
        present[:, columns] += terms.T @ np.logical_not(missing, out=block)
    return level, moments, present


def _joined_moments(*results: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    (level, moments, present), (other_level, other_moments, other_present) = results
    moments += other_moments + np.nan_to_num(other_level - level) * other_present
    return np.where(present[0], level, other_level), moments, present + other_present


def _normals(design: np.ndarray, n_columns: int, tiles: Tiles) -> tuple[np.ndarray]:
    """Each column's design' design over the rows that it has, flattened."""
    products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
    normal = np.zeros((n_columns, products.shape[1]))
    for terms, columns, block in _panels(products, tiles):
        normal[columns] += ~np.isnan(block.T) @ terms
    return (normal,)


def _panels(design: np.ndarray, tiles: Tiles) -> Iterator[tuple[np.ndarray, Index, np.ndarray]]:
    """Float64 copies of a few rows of a tile at a time, with their `design` rows and columns."""
    for rows, columns, block in tiles:
        terms, step = design[rows], max(_PANEL // block.shape[1], 16)
        for start in range(0, len(block), step):
            yield terms[start : start + step], columns, block[start : start + step].astype(float)


def _inverse(normal: np.ndarray) -> np.ndarray:
    """Terms that the rows cannot tell apart share the fit, instead of making it fail."""
    return np.linalg.pinv(normal, rcond=1e-10, hermitian=True)


def _require_finite(sums: np.ndarray) -> None:
    if not np.isfinite(sums).all():
        raise InputError(
            "The data holds infinite values. If they mark missing data, turn them into NaN with "
            "field.where(np.isfinite(field))."
        )
