"""A record with fewer times than cells, known from one read by its Gram matrix.

Climatology, trend, seasons, filters and folds act on time alone: each turns the (time, cell) matrix
X into P X. With the cells' weights W, any square L for which L L' = (X W)(X W)' is X W with its
cells rotated, and P L has the same PCs and distances as P X W. Only maps need X again.
"""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from nlpca.threads import threads_for
from nlpca.tiles.chunks import evenly
from nlpca.tiles.matrix import (
    ColumnSample,
    Index,
    Rotation,
    TiledMatrix,
    Tiles,
    columns_at,
    compact,
)

_SAMPLED_CELLS = 2039  # a prime, so as not to keep step with longitudes
_PANEL_CELLS = 8192  # enough for a matrix product to run at its full rate
_ROWS_IN_CACHE = 32
_PROBE_STEP = 37  # between the cells that decide a panel's precision
_MOST_DRIFT = 30  # red noise that keeps 0.9 of its anomaly from month to month has 5


@dataclass(eq=False)
class ShortRecord:
    """A matrix X whose tiles hold whole columns, and whose columns are either full or empty.

    Each row is multiplied as its difference from its `references` row, which in turn is taken
    from row 0. With the first map of each calendar month as the reference, neither the mean nor
    the annual cycle takes up the digits of float32.

    Attributes
    ----------
    gram : numpy.ndarray
        Of the weighted differences.
    sample : ColumnSample
        Of the columns that hold values.
    least : numpy.ndarray
        Each row's least value, which shows whether the field is ever negative.
    """

    matrix: TiledMatrix
    weights: np.ndarray
    references: np.ndarray
    gram: np.ndarray
    sample: ColumnSample
    least: np.ndarray

    @classmethod
    def read(
        cls, matrix: TiledMatrix, weights: np.ndarray, references: np.ndarray, mixing: np.ndarray
    ) -> tuple[Self | None, Any]:
        """The record and `maps(mixing)`, in one read. There is none if the matrix has gaps."""
        sampled = np.zeros(matrix.shape[1], bool)
        sampled[evenly(matrix.shape[1], _SAMPLED_CELLS)] = True
        work = partial(_first_read, references, mixing, weights.astype(matrix.dtype), sampled)
        gram, maps, kept, lows = matrix.summed(work, lambda *both: list(map(operator.add, *both)))
        if not 1e-25 < gram.trace() < 1e25 or not kept:  # a gap makes it NaN
            return None, None
        columns, values = (np.concatenate(parts, -1) for parts in zip(*kept, strict=True))
        record = cls(
            matrix, weights, references, gram, ColumnSample(columns, values), np.min(lows, 0)
        )
        return record, _assembled(maps, matrix.shape[1])

    def maps(self, mixing: np.ndarray) -> np.ndarray:
        """`mixing @ X` for (map, time) weights, in float64 and in one read."""
        dtype = _precision(self.sample.values, self.references)
        pieces = self.matrix.summed(partial(_mixed_tiles, mixing, dtype), operator.add)
        return _assembled(pieces, self.matrix.shape[1])

    @cached_property
    def rotated(self) -> np.ndarray:
        """L, (time, at most as many), of the rows less the first."""
        try:  # row 0 is all zeros
            differences = np.pad(np.linalg.cholesky(self.gram[1:, 1:]), ((1, 0), (0, 0)))
        except np.linalg.LinAlgError:  # there are fewer patterns than maps
            differences = _factor_of_lower_rank(self.gram)
        return differences + differences[self.references]


@dataclass(eq=False)
class Mixture:
    """The matrix `mixing @ X` of a record, such as its anomalies, and that matrix's `mean` row."""

    record: ShortRecord
    mixing: np.ndarray
    mean: np.ndarray
    is_itself: bool = False  # whether `mixing` is the identity

    def maps(self, mixing: np.ndarray) -> np.ndarray:
        """`mixing` times this matrix, in one read of the record."""
        return self.record.maps(mixing @ self.mixing)

    def rotated(self) -> np.ndarray:
        """The weighted rows in the record's rotated cells, apart from a constant row."""
        rows = self.record.rotated
        return rows.copy() if self.is_itself else _product(self.mixing, rows)

    def centred(self, rows: np.ndarray, columns: np.ndarray) -> Rotation:
        """All rows in this order, centred and weighted, with these as the columns that are full."""
        record, centred = self.record, self.mixing[rows] - self.mixing.mean(axis=0)

        def maps(mixing: np.ndarray) -> np.ndarray:
            return record.maps(mixing @ centred).take(columns, axis=1) * record.weights[columns]

        return Rotation(_product(centred, record.rotated), maps)

    @property
    def varies(self) -> bool:
        """Whether the rows differ by more than rounding, as a repeated cycle's anomalies do not."""
        series = self.record.rotated.sum(axis=1)
        return np.ptp(self.mixing @ series) > 1e-12 * np.ptp(series)

    @cached_property
    def sample(self) -> ColumnSample:
        if self.is_itself:
            return self.record.sample
        columns, values = self.record.sample
        return ColumnSample(columns, _product(self.mixing, values).astype(values.dtype))


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    with threads_for(2 * left.size * right.shape[1]):
        return left @ right


def _factor_of_lower_rank(gram: np.ndarray) -> np.ndarray:
    # Rows of equal length keep the small ones clear of the large ones' rounding.
    lengths = np.sqrt(gram.diagonal())
    divisor = np.where(lengths > 0, lengths, 1)
    values, vectors = np.linalg.eigh(gram / np.outer(divisor, divisor))
    kept = values > max(-2 * values[0], 1e-14 * values[-1])  # rounding gives either sign
    return lengths[:, None] * vectors[:, kept] * np.sqrt(values[kept])


@np.errstate(over="ignore", invalid="ignore")
def _first_read(
    references: np.ndarray,
    mixing: np.ndarray,
    weights: np.ndarray,
    sampled: np.ndarray,
    tiles: Tiles,
) -> list:
    gram, maps, kept = np.zeros((len(references), len(references))), [], []
    least = np.full(len(references), np.inf)
    firsts, reference = np.unique(references, return_inverse=True)
    # Each row is its difference plus its reference, so only the differences lose precision.
    of_differences = np.where(np.isin(np.arange(len(references)), firsts), 0, mixing)
    of_firsts = of_differences @ np.eye(len(firsts))[reference] + mixing[:, firsts]
    for columns, tile, places in _full_columns(tiles):
        dtype = _precision(tile[:, places[::_PROBE_STEP]], references)
        at = compact(places)
        levels = columns_at(tile[firsts], at).astype(dtype)
        differences = np.empty((len(tile), len(places)), dtype)
        for rows in _row_blocks(len(tile)):
            values = columns_at(tile[rows], at)
            np.subtract(values, levels[reference[rows]], differences[rows])
            least[rows] = np.minimum(least[rows], values.min(axis=1, initial=np.inf))
        maps.append((columns, of_firsts @ levels + of_differences.astype(dtype) @ differences))
        if (chosen := sampled[columns]).any():
            kept.append((columns[chosen], tile[:, places[chosen]]))
        differences *= weights[columns]
        gram += differences @ differences.T
        if not np.isfinite(gram.trace()):
            break
    return [gram, maps, kept, [least]]


def _precision(values: np.ndarray, references: np.ndarray) -> np.dtype:
    """float64 for columns that drift far beyond their steps in time, and else their own type.

    In float32 the products of a strong trend would drown what is left once it has been removed.
    """
    differences = np.subtract(values, values[references], dtype=float)
    distances, steps = (
        np.vecdot(x, x) for x in (differences, np.diff(differences, axis=0, prepend=0))
    )
    return np.dtype(float) if distances.mean() > _MOST_DRIFT * np.median(steps) else values.dtype


def _mixed_tiles(mixing: np.ndarray, dtype: np.dtype, tiles: Tiles) -> list:
    narrow, pieces = mixing.astype(dtype), []
    for _, columns, tile in tiles:
        level = tile[0].astype(dtype)
        changes = sum(narrow[:, rows] @ (tile[rows] - level) for rows in _row_blocks(len(tile)))
        pieces.append((columns, np.outer(mixing.sum(axis=1), level) + changes))
    return pieces


def _full_columns(tiles: Tiles) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Wide panels of the columns that are not empty: their numbers, tile and places in it."""
    for _, part, tile in tiles:
        full = ~np.isnan(np.fmax.reduce(tile)) if np.isnan(tile[0]).any() else slice(None)
        places = np.arange(tile.shape[1])[full]
        for chosen in np.array_split(places, len(places) // _PANEL_CELLS + 1):
            yield np.r_[part][chosen], tile, chosen


def _row_blocks(n_rows: int) -> Iterator[slice]:
    return (slice(start, start + _ROWS_IN_CACHE) for start in range(0, n_rows, _ROWS_IN_CACHE))


def _assembled(pieces: list[tuple[Index, np.ndarray]], n_columns: int) -> np.ndarray:
    maps = np.full((len(pieces[0][1]), n_columns), np.nan)
    while pieces:
        columns, values = pieces.pop()
        maps[:, columns] = values
    return maps
