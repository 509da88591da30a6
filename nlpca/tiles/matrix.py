"""A matrix that is read one tile at a time, made by the fields and multiplied by the solvers."""

import itertools
import math
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from nlpca.errors import refusing_damage
from nlpca.memory import require_memory
from nlpca.tiles.passes import require_readable, run_pass

Index = slice | np.ndarray
Chunks = tuple[tuple[int, ...], ...]
Tile = tuple[Index, Index, np.ndarray]  # its rows, its columns and its values
Tiles = Iterable[Tile]

SAMPLE_VALUES = 16_000_000
_MOST_SAMPLE_COLUMNS = 30_000
_PANEL_VALUES, _NARROWEST_PANEL, _WIDEST_PANEL = 2**19, 128, 2048
_GOLDEN = (math.sqrt(5) - 1) / 2


class ColumnSample(NamedTuple):
    """Some of a matrix's `columns`, and their (row, column) `values`."""

    columns: np.ndarray
    values: np.ndarray


@dataclass(eq=False)
class Rotation:
    """A matrix A in few columns: `values @ values.T` is A A'. `read(mixing)` is `mixing @ A`."""

    values: np.ndarray
    read: Callable[[np.ndarray], np.ndarray]
    _orders: list[tuple[np.ndarray, list]] = field(default_factory=list)

    def maps(self, mixing: np.ndarray) -> np.ndarray:
        """`mixing @ A`, in one read that also serves whatever has been ordered."""
        orders, self._orders = self._orders, []
        maps = self.read(np.vstack([*(ordered for ordered, _ in orders), mixing]))
        for ordered, delivered in orders:
            delivered.append(maps[: len(ordered)].astype(ordered.dtype))
            maps = maps[len(ordered) :]
        return maps

    def order(self, mixing: np.ndarray) -> Callable[[], np.ndarray]:
        """What gives `maps(mixing)` later, without a read if there has been one meanwhile."""
        delivered: list[np.ndarray] = []
        self._orders.append((mixing, delivered))

        def collect() -> np.ndarray:
            if not delivered:
                self.maps(mixing[:0])
            return delivered[0]

        return collect


@dataclass(eq=False)
class TiledMatrix:
    """A matrix whose tile `read(i, j)` lies at `row_parts[i]` and `column_parts[j]`.

    Its maker may also know its `rotation`, with which a solver need not read it for its PCs.
    """

    row_parts: Sequence[Index]
    column_parts: Sequence[Index]
    read: Callable[[int, int], np.ndarray]
    shape: tuple[int, int]
    dtype: np.dtype
    rotation: Rotation | None = field(default=None, init=False, repr=False)
    _sample: Callable[[], ColumnSample] | None = field(default=None, init=False, repr=False)

    @classmethod
    def of(cls, array: Any, n_row_axes: int) -> Self:
        """A NumPy or dask array, its leading axes flattened to rows and the others to columns."""
        shape = math.prod(array.shape[:n_row_axes]), math.prod(array.shape[n_row_axes:])
        if isinstance(array, np.ndarray):
            flat = array.reshape(shape)
            rows, columns = ([slice(0, size)] for size in shape)
            return cls(rows, columns, lambda i, j: flat[:], shape, array.dtype)
        require_readable(array)
        row_axes, column_axes = array.chunks[:n_row_axes], array.chunks[n_row_axes:]
        row_ids, column_ids = (list(np.ndindex(*map(len, c))) for c in (row_axes, column_axes))

        def read(i: int, j: int) -> np.ndarray:
            block = read_block(array, row_ids[i] + column_ids[j])
            return block.reshape(math.prod(block.shape[:n_row_axes]), -1)

        matrix = cls(_flat_parts(row_axes), _flat_parts(column_axes), read, shape, array.dtype)
        if mixture := known_of(array).get(n_row_axes):
            matrix._sample = lambda: mixture.sample
        return matrix

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def T(self) -> Self:
        """The transposed matrix."""
        rows, columns, read = self.column_parts, self.row_parts, self.read
        return type(self)(rows, columns, lambda i, j: read(j, i).T, self.shape[::-1], self.dtype)

    def summed(
        self,
        work: Callable[[Tiles], Any],
        join: Callable[[Any, Any], Any] | None = None,
        *,
        keep_sample: bool = False,
    ) -> Any:
        """One parallel pass: the sums of the arrays that `work` gives for each run of tiles.

        `join` combines two results of `work` in another way. With `keep_sample`, a matrix of
        several tiles also keeps some of its columns, for `sample`. A tile's values that do not own
        their data are borrowed, and must not be changed.
        """
        row_parts, column_parts, read = self.row_parts, self.column_parts, self.read
        places = list(itertools.product(range(len(row_parts)), range(len(column_parts))))
        join = join or _added
        sampling = keep_sample and len(places) > 1 and self._sample is None
        sampled = _spread_columns(self.shape) if sampling else None
        picks = {}
        if sampled is not None:
            taken, goes_to, _ = _pick(column_parts, self.shape[1], sampled)
            picks = {j: (kept, to) for (j, kept), to in zip(taken, goes_to, strict=True)}

        def run(some: Iterable[tuple[int, int]]) -> tuple[Any, list[Tile]]:
            pieces: list[Tile] = []

            def tile(i: int, j: int) -> Tile:
                block = read(i, j)
                if j in picks:
                    pieces.append((row_parts[i], picks[j][1], block[:, picks[j][0]].copy()))
                return row_parts[i], column_parts[j], block

            return work(itertools.starmap(tile, some)), pieces

        result, pieces = run_pass(run, places, lambda a, b: (join(a[0], b[0]), a[1] + b[1]))
        if sampled is not None:
            values = _assembled(pieces, (len(self), len(sampled)), self.dtype)
            self._sample = lambda: ColumnSample(sampled, values)
        return result

    def sample(self) -> ColumnSample | None:
        """Columns from all over the matrix that need no reading, if a pass has kept any.

        The pass may have been over a matrix of which this one is a selection or a map.
        """
        return self._sample() if self._sample else None

    def select(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Self:
        """The given distinct rows and columns, in that order. Tiles that hold none are not read."""
        row_picks, row_parts, n_rows = _pick(self.row_parts, self.shape[0], rows)
        column_picks, column_parts, n_columns = _pick(self.column_parts, self.shape[1], columns)
        read_whole, sample_of_whole = self.read, self._sample

        def read(i: int, j: int) -> np.ndarray:
            (tile_row, kept_rows), (tile_column, kept) = row_picks[i], column_picks[j]
            return columns_at(read_whole(tile_row, tile_column)[kept_rows], kept)

        def sample() -> ColumnSample:
            assert sample_of_whole
            held, values = sample_of_whole()
            if columns is not None:
                _, found, held = np.intersect1d(held, columns, True, return_indices=True)
                values = values.take(found, axis=1)
            return ColumnSample(held, values if rows is None else values[compact(rows)])

        selected = type(self)(row_parts, column_parts, read, (n_rows, n_columns), self.dtype)
        selected._sample = sample_of_whole and sample
        return selected

    def map(self, change: Callable[[Index, Index, np.ndarray], np.ndarray]) -> Self:
        """The matrix whose tiles are `change(rows, columns, values)`."""
        rows, columns, read, before = self.row_parts, self.column_parts, self.read, self._sample

        def sample() -> ColumnSample:
            assert before
            held, values = before()
            return ColumnSample(held, change(slice(0, len(values)), held, values.copy()))

        mapped = replace(self, read=lambda i, j: change(rows[i], columns[j], read(i, j)))
        mapped._sample = before and sample
        return mapped

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Index) -> Self:
        return self.select(rows=np.arange(len(self))[rows])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if len(self.row_parts) == len(self.column_parts) == 1:
            return np.array(self.read(0, 0), dtype, copy=copy)
        require_memory(
            self.size * self.dtype.itemsize,
            f"Loading {self.shape[0]:,} samples of {self.shape[1]:,} cells",
            "Choose a smaller region or period, or coarsen the grid.",
        )
        # A view would keep the whole of its tile in memory.
        pieces = self.summed(
            lambda tiles: [(*at, np.require(block, requirements="O")) for *at, block in tiles],
            operator.add,
        )
        return _assembled(pieces, self.shape, dtype or self.dtype)


def tiled(rows: Any) -> TiledMatrix:
    """A matrix as it is if it is tiled, and else as a single tile."""
    return rows if isinstance(rows, TiledMatrix) else TiledMatrix.of(np.asarray(rows), 1)


def read_block(array: Any, place: tuple[int, ...]) -> np.ndarray:
    """One block of a dask array, on the caller's thread. Its own `compute` would copy it."""
    from dask.local import get_sync

    with refusing_damage("A file of the field"):
        return array.blocks[place].to_delayed().item().compute(scheduler=get_sync)


def known_of(array: Any) -> dict[Any, Any]:
    """What reads have found out about a dask array, kept with it. A change to it renames it."""
    return vars(array).setdefault(f"known of {array.name}", {}) if hasattr(array, "dask") else {}


def place_tile(whole: np.ndarray, rows: Index, columns: Index, values: np.ndarray) -> None:
    """Put a tile into its place in `whole`."""
    scattered = not isinstance(rows, slice) and not isinstance(columns, slice)
    whole[np.arange(len(whole))[rows, None] if scattered else rows, columns] = values


def compact(index: np.ndarray) -> Index:
    """A slice in place of consecutive positions, since it needs no copy."""
    steps = index[1:] - index[:-1]
    if len(index) and (steps == 1).all():
        return slice(int(index[0]), int(index[-1]) + 1)
    if len(index) and (steps == -1).all():
        return slice(int(index[0]), int(index[-1]) - 1 if index[-1] else None, -1)
    return index


def columns_at(block: np.ndarray, index: Index) -> np.ndarray:
    """`block[:, index]`. For positions, `take` is faster and keeps the rows contiguous."""
    return block[:, index] if isinstance(index, slice) else block.take(index, axis=1)


def panels(tiles: Tiles) -> Iterator[Tile]:
    """The tiles cut across their longer sides, which bounds the temporaries of work on them.

    A tile may be a whole field in memory. The panels' values are views of it.
    """
    for rows, columns, block in tiles:
        step = np.clip(_PANEL_VALUES // max(min(block.shape), 1), _NARROWEST_PANEL, _WIDEST_PANEL)
        for start in range(0, max(block.shape), step):
            strip = slice(start, start + step)
            if block.shape[0] >= block.shape[1]:
                yield _part_of(rows, strip), columns, block[strip]
            else:
                yield rows, _part_of(columns, strip), block[:, strip]


def chunk_slices(sizes: tuple[int, ...]) -> list[slice]:
    """Where consecutive chunks of these sizes lie along their axis."""
    ends = itertools.accumulate(sizes)
    return [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]


def _part_of(index: Index, part: slice) -> Index:
    if not isinstance(index, slice):
        return index[part]
    positions = range(sys.maxsize)[index][part]
    return slice(positions.start, None if positions.stop < 0 else positions.stop, positions.step)


def _added(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [np.add(a, b, out=a) for a, b in zip(first, second, strict=True)]


def _assembled(pieces: list[Tile], shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    """One array from its pieces, which are let go one by one."""
    whole = np.empty(shape, dtype)
    while pieces:
        place_tile(whole, *pieces.pop())
    return whole


def _spread_columns(shape: tuple[int, int]) -> np.ndarray:
    """Steps of the golden ratio cover a map evenly, where equal ones may meet few longitudes."""
    count = min(max(SAMPLE_VALUES // shape[0], 1), _MOST_SAMPLE_COLUMNS)
    if count >= shape[1]:
        return np.arange(shape[1])
    return np.unique((np.arange(count) * _GOLDEN % 1 * shape[1]).astype(int))


def _flat_parts(chunks: Chunks) -> list[Index]:
    shape = tuple(map(sum, chunks))
    positions = np.arange(math.prod(shape)).reshape(shape)
    return [compact(positions[at].ravel()) for at in itertools.product(*map(chunk_slices, chunks))]


def _pick(
    parts: Sequence[Index], size: int, wanted: np.ndarray | None
) -> tuple[list[tuple[int, Index]], Sequence[Index], int]:
    """For each part with something wanted: its number, what to take, and where that goes."""
    if wanted is None:
        return [(number, slice(None)) for number in range(len(parts))], parts, size
    destination = np.full(size, -1)
    destination[wanted] = np.arange(len(wanted))
    picks, new_parts = [], []
    for number, part in enumerate(parts):
        goes_to = destination[part]
        taken = np.flatnonzero(goes_to >= 0)
        taken = taken[np.argsort(goes_to[taken], kind="stable")]
        if len(taken):
            picks.append((number, compact(taken)))
            new_parts.append(compact(goes_to[taken]))
    return picks, new_parts, len(wanted)
