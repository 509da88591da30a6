"""Sums down the columns of a matrix with gaps, a tile at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from nlpca.errors import InputError
from nlpca.memory import require_memory
from nlpca.tiles.matrix import Index, TiledMatrix, Tiles, compact, panels

_NORMAL_EQUATIONS = 2**23  # elements of them that are held at once


@dataclass(frozen=True)
class ColumnStatistics:
    """Each column's `total` and `count` of values, and which rows hold any value."""

    total: np.ndarray
    count: np.ndarray
    occupied: np.ndarray
    varies: np.ndarray


class DesignSums(NamedTuple):
    """Sums over the rows at which each column has a value x, for a (row, term) design.

    The `level` is one of the column's own values. It keeps a large mean, as pressure has, out of
    the rounding.
    """

    level: np.ndarray  # (column,)
    terms: np.ndarray  # (term, column), of each term
    products: np.ndarray  # (term, column), of each term times (x - level)
    squares: np.ndarray  # (column,), of (x - level)^2


def column_statistics(matrix: TiledMatrix) -> ColumnStatistics:
    """Look at every value once. Infinite values are refused."""
    (n_rows, n_columns), dtype = matrix.shape, matrix.dtype

    def look(tiles: Tiles) -> tuple[np.ndarray, ...]:
        total, count = np.zeros(n_columns), np.zeros(n_columns, np.int32)
        low, high = np.full((2, n_columns), np.nan, dtype)
        occupied = np.zeros(n_rows, bool)
        for rows, columns, block in panels(tiles):
            block_total, block_count = _column_sums(block)
            total[columns] += block_total
            count[columns] += block_count
            low[columns] = np.fmin(low[columns], np.fmin.reduce(block))
            high[columns] = np.fmax(high[columns], np.fmax.reduce(block))
            occupied[rows] |= ~np.isnan(block).all(axis=1)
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
            for group, chosen in _by_group(groups[rows]):
                part_total, part_count = _column_sums(block[chosen])
                total[group, columns] += part_total
                count[group, columns] += part_count.astype(count_type)
        return total, count

    total, count = matrix.summed(add_up, keep_sample=True)
    total[count < np.reshape(least, (-1, 1))] = np.nan
    return np.divide(total, count, out=total, where=count > 0)


def group_sums(
    matrix: TiledMatrix, groups: np.ndarray, n_groups: int, terms: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    """(group, term + factor, column) sums over the rows at which each column has a value.

    They are those of the (row, term) `terms`, and then those of the values times each of `factors`.
    """
    n_terms, shape = terms.shape[1], (terms.shape[1] + factors.shape[1], matrix.shape[1])

    def add_up(tiles: Tiles) -> dict[int, np.ndarray]:
        # A thread's tiles may hold only a few of the groups.
        sums: dict[int, np.ndarray] = defaultdict(partial(np.zeros, shape))
        for rows, columns, block in panels(tiles):
            values, squares, missing = _without_gaps(block.astype(float))
            require_finite(squares)
            for group, own in _by_group(groups[rows]):
                own_missing = missing if len(missing) == 1 else missing[own]
                sums[group][:n_terms, columns] += _term_sums(terms[rows][own], own_missing)
                sums[group][n_terms:, columns] += factors[rows][own].T @ values[own]
        return sums

    def join(first: dict[int, np.ndarray], second: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
        for group, sums in second.items():
            first[group] += sums
        return first

    by_group = matrix.summed(add_up, join)
    return np.stack([by_group[group] for group in range(n_groups)])


def column_means(matrix: TiledMatrix) -> np.ndarray:
    """Each column's mean; NaN for one without values."""
    return group_means(matrix, np.zeros(len(matrix), int), 1)[0]


def mean_map(values: np.ndarray) -> np.ndarray:
    """`column_means` of (map, ...) values in memory, flattened."""
    return column_means(TiledMatrix.of(values, 1))


def row_means(matrix: TiledMatrix, weights: np.ndarray) -> np.ndarray:
    """Each row's mean of the values that it has, by (column,) `weights`; NaN if it has none."""
    n_rows = len(matrix)

    def add_up(tiles: Tiles) -> tuple[np.ndarray, np.ndarray]:
        total, weight = np.zeros((2, n_rows))
        for rows, columns, block in panels(tiles):
            present = ~np.isnan(block)
            total[rows] += np.einsum("rc,c->r", np.where(present, block, 0), weights[columns])
            weight[rows] += np.einsum("rc,c->r", present, weights[columns])
        return total, weight

    total, weight = matrix.summed(add_up)
    return total / np.where(weight > 0, weight, np.nan)


def design_sums(matrix: TiledMatrix, design: np.ndarray) -> DesignSums:
    """What a regression on the (row, term) `design` needs, in the design's precision.

    The first term must be the constant 1.
    """
    return matrix.summed(partial(_design_sums, design, matrix.shape[1]), _joined_design_sums)


def least_squares(matrix: TiledMatrix, design: np.ndarray) -> np.ndarray:
    """(term, column) coefficients of each column's regression on the (row, term) `design`.

    The first term must be the constant 1. Each column is fitted to the values that it has; one
    without any gets NaN.
    """
    return least_squares_and_gaps(matrix, design)[0]


def least_squares_and_gaps(
    matrix: TiledMatrix, design: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`least_squares`, and the numbers of the columns that lack some values but not all."""
    n_terms, sums = design.shape[1], design_sums(matrix, design.astype(float))
    count = sums.terms[0]
    coefficients = _inverse(design.T @ design) @ sums.products

    # A column with gaps has normal equations of its own.
    gappy = np.flatnonzero((count > 0) & (count < len(design)))
    for start in range(0, len(gappy), step := _NORMAL_EQUATIONS // n_terms**2):
        chosen = gappy[start : start + step]
        pairs = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
        normal = design_sums(matrix.select(columns=chosen), pairs).terms
        inverse = _inverse(normal.T.reshape(-1, n_terms, n_terms))
        coefficients[:, chosen] = np.einsum("cij,jc->ic", inverse, sums.products[:, chosen])
    coefficients[0] += sums.level
    coefficients[:, count == 0] = np.nan
    return coefficients, gappy


def standard_deviations(matrix: TiledMatrix) -> np.ndarray:
    """Each column's standard deviation about its own mean; 0 for one without values."""
    mean = column_means(matrix)
    squares = matrix.map(lambda _, columns, block: np.square(block - mean[columns]))
    return np.sqrt(np.nan_to_num(column_means(squares)))


def pair_moments(pairs: TiledMatrix) -> np.ndarray:
    """(5, column): the means of a and b, their variances and their covariance; NaN without values.

    The matrix holds a + i b, so that both are read at once, and a gap in either is one in both.
    """

    def add_up(tiles: Tiles) -> np.ndarray:
        moments = np.zeros((6, pairs.shape[1]))
        for _, columns, block in panels(tiles):
            values, missing = np.stack([block.real, block.imag], dtype=float), np.isnan(block)
            require_finite(values[np.isinf(values)])
            np.copyto(values, 0, where=missing)
            count = len(block) - missing.sum(axis=0)
            means = values.sum(axis=1) / np.maximum(count, 1)
            a, b = np.subtract(values, means[:, None], out=values, where=~missing)
            products = [np.einsum("rc,rc->c", x, y) for x, y in ((a, a), (b, b), (a, b))]
            moments[:, columns] = _pooled(moments[:, columns], np.vstack([count, means, products]))
        return moments

    count, means, products = np.split(pairs.summed(add_up, _pooled), [1, 3])
    return np.where(count > 0, np.vstack([means, products / np.maximum(count, 1)]), np.nan)


def product_moments(
    matrix: TiledMatrix, level: np.ndarray, factors: Sequence[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """(product, 5, column): `pair_moments` of the matrix with each `level + left @ right`.

    All take one read, and leave out the rows at which any `left` is NaN. The (column,) `level`
    must be near the mean, since it guards the rounding.
    """
    dtype, n_columns = matrix.dtype, matrix.shape[1]
    known = ~np.isnan(np.hstack([left for left, _ in factors])).any(axis=1)
    narrow = [
        (left[known].astype(dtype), right.astype(dtype, copy=False)) for left, right in factors
    ]

    def add_up(tiles: Tiles) -> list[np.ndarray]:
        sums, rounded = np.zeros((len(narrow), 6, n_columns)), level.astype(dtype)
        for rows, columns, block in panels(tiles):
            a, aa, missing = _without_gaps(block - rounded[columns])
            count = len(a) - missing.sum(axis=0) * (len(a) // len(missing))
            of_a = count, np.ones(len(a), dtype) @ a, aa
            for own, (all_left, all_right) in zip(sums, narrow, strict=True):
                left, right = all_left[rows], all_right[:, columns]
                if len(missing) == 1:  # then the product itself need not be formed
                    b, bb = left.sum(axis=0) @ right, ((left.T @ left @ right) * right).sum(axis=0)
                else:
                    product = np.where(missing, 0, left @ right)
                    b, bb = product.sum(axis=0), np.einsum("rc,rc->c", product, product)
                own[:, columns] += [*of_a, b, bb, (left.T @ a * right).sum(axis=0)]
        return [sums]

    count, *sums = matrix.select(rows=np.flatnonzero(known)).summed(add_up)[0].swapaxes(0, 1)
    a, aa, b, bb, ab = sums / np.where((count > 0) & ~np.isnan(sums[2]), count, np.nan)
    means = level.astype(dtype) + a, level + b
    return np.stack([*means, aa - a * a, bb - b * b, ab - a * b], axis=1)


def rms(values: np.ndarray) -> float:
    """The root mean square of the values that are present; 0 if none is."""
    present = values[np.isfinite(values)].astype(float)
    # A dot product would wake BLAS's threads, which then spin on the cores that torch needs.
    return float(np.sqrt(np.square(present).sum() / max(len(present), 1)))


def subtract_precisely(values: np.ndarray, mean: np.ndarray, out: np.ndarray | None) -> np.ndarray:
    """`values` less a float64 `mean`, rounded to their own precision only afterwards."""
    return np.subtract(values, mean, out=np.empty_like(values) if out is None else out)


def _by_group(groups: np.ndarray) -> Iterator[tuple[int, Index]]:
    """Each group, with its places."""
    order = np.argsort(groups, kind="stable")
    for places in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        yield groups[places[0]], compact(places)


def _column_sums(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    present = ~np.isnan(block)
    with np.errstate(invalid="ignore"):
        total = block.sum(axis=0, dtype=float, where=True if present.all() else present)
    require_finite(total)
    return total, present.sum(axis=0, dtype=np.int32)


@np.errstate(invalid="ignore")
def _design_sums(design: np.ndarray, n_columns: int, tiles: Tiles) -> DesignSums:
    terms, products = np.zeros((2, design.shape[1], n_columns), design.dtype)
    level, squares = np.full(n_columns, np.nan, design.dtype), np.zeros(n_columns)
    for rows, columns, block in panels(tiles):
        top = np.fmax.reduce(block) if np.isnan(block[0]).any() else block[0]
        require_finite(top[np.isinf(top)])  # less itself, it would pass for a gap
        level[columns] = np.where(terms[0, columns], level[columns], top)
        values, own_squares, missing = _without_gaps(block - level[columns])
        squares[columns] += own_squares
        products[:, columns] += design[rows].T @ values
        terms[:, columns] += _term_sums(design[rows], missing)
    require_finite(squares)
    return DesignSums(level, terms, products, squares)


def _without_gaps(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values with their gaps set to 0, each column's sum of squares, and where the gaps were.

    That last has a single row if every column is either full or empty, as at sea and on land.
    """
    squares = np.einsum("rc,rc->c", values, values)
    if not (has_gaps := np.isnan(squares)).any():
        return values, squares, has_gaps[None]
    np.copyto(values, 0, where=(missing := np.isnan(values)))
    is_land = (missing == has_gaps).all()
    return values, np.einsum("rc,rc->c", values, values), has_gaps[None] if is_land else missing


def _term_sums(terms: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """(term, column) sums of (row, term) `terms`, over the rows that `_without_gaps` has found."""
    if len(missing) == 1:
        return terms.sum(axis=0)[:, None] * ~missing
    return terms.T @ (~missing).astype(terms.dtype)


def _joined_design_sums(first: DesignSums, second: DesignSums) -> DesignSums:
    """The second's sums are moved to the first's level, and added to its arrays."""
    level, terms, products, squares = first
    level, shift = np.where(terms[0], level, second.level), np.nan_to_num(second.level - level)
    squares += second.squares + shift * (2 * second.products[0] + shift * second.terms[0])
    products += second.products + shift * second.terms
    terms += second.terms
    return DesignSums(level, terms, products, squares)


def _pooled(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The count, two means and three sums of products of two runs of rows (Chan et al. 1979)."""
    count = first[0] + second[0]
    share, (a, b) = second[0] / np.maximum(count, 1), second[1:3] - first[1:3]
    between = first[0] * share * [a * a, b * b, a * b]
    return np.vstack([count, first[1:3] + share * [a, b], first[3:] + second[3:] + between])


def _inverse(normal: np.ndarray) -> np.ndarray:
    """Terms that the rows cannot tell apart share the fit, instead of making it fail."""
    return np.linalg.pinv(normal, rcond=1e-10, hermitian=True)


def require_finite(sums: np.ndarray) -> None:
    """Refuse data whose values, or their sums, are infinite."""
    if not np.isfinite(sums).all():
        raise InputError(
            "The data holds infinite values. If they mark missing data, turn them into NaN with "
            "field.where(np.isfinite(field))."
        )
