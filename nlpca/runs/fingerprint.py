"""Whether a run's source still holds the data that was fitted."""

import hashlib
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from nlpca.preprocess.several import Maps, each_field
from nlpca.tiles.chunks import is_read_here, read_by
from nlpca.tiles.matrix import Index, TiledMatrix, Tiles, chunk_slices, panels, read_block
from nlpca.times.axis import TimeAxis

# Another platform or release may round an average or a change of units differently.
_ROUNDING = 4 * np.finfo(np.float32).eps
# Of the scores' spread. Gaps are filled a little differently in new data than in the fit.
_SCORE_TOLERANCE = 0.01
_SCORE_TOLERANCE_WITH_GAPS = 0.1
_KEPT_TILES = 3


def fingerprint(raw: xr.DataArray) -> xr.Dataset:
    """For each map: its time step, its number of values, and a checksum of them.

    The checksum is a sum with a different weight for every cell. Unlike a hash, it can be compared
    with a tolerance, which is in proportion to `norm`, the root of the sum of squares. `bits` is
    such a sum of the values' float32 bit patterns, which is exact in whatever order it is added up.
    """
    return _as_table(raw, TiledMatrix.of(raw.data, 1).summed(_map_sums, operator.add))


class Source:
    """A field that is about to be fitted, whose fingerprint is taken while the fit reads it.

    The first few tiles that are read stay in memory, so an index's box costs no read of its own.
    """

    def __init__(self, raw: xr.DataArray) -> None:
        self._raw, self._n_tiles = raw, getattr(raw.data, "npartitions", 1)
        self._sums: dict[tuple[int, ...], list] = {}
        self._kept: dict[tuple[int, ...], np.ndarray] = {}

    def field(self) -> xr.DataArray:
        """What the fit is to read."""
        return read_by(self._raw, self._tile) if is_read_here(self._raw) else self._raw

    def fingerprint(self) -> xr.Dataset:
        if len(self._sums) < self._n_tiles:
            return fingerprint(self._raw)
        return _as_table(self._raw, [x for at in sorted(self._sums) for x in self._sums[at]])

    def _tile(self, numbers: tuple[int, ...]) -> np.ndarray:
        if numbers in self._kept:
            return self._kept[numbers].view()
        array = self._raw.data
        block = read_block(array, numbers)
        if numbers not in self._sums:
            rows, *on_map = (
                chunk_slices(x)[at] for x, at in zip(array.chunks, numbers, strict=True)
            )
            cells = np.ravel_multi_index(np.ogrid[tuple(on_map)], array.shape[1:]).ravel()
            self._sums[numbers] = _map_sums([(rows, cells, block.reshape(len(block), -1))])
        if len(self._kept) < _KEPT_TILES:
            self._kept[numbers] = block
        return block.view()


def digest(taken: xr.Dataset) -> str:
    """A fingerprint in 16 characters, by which a reader can tell two reports' data apart."""
    exact = (taken[name].values.astype("<i8").tobytes() for name in ("step", "count", "bits"))
    return hashlib.sha256(b"".join(exact)).hexdigest()[:16]


def by_fingerprint(raw: Any) -> dict[str, Any]:
    """The fields, by the names of their fingerprints."""
    return {f"fingerprint_{n}" if n else "fingerprint": x for n, x in enumerate(each_field(raw))}


def is_unchanged(raw: Maps, stored: Mapping[str, xr.Dataset], model: Any) -> bool:
    """Whether `raw` is what `model` was fitted to. Its scores tell what fingerprints do not."""
    fields = by_fingerprint(raw)
    if not all(has_fingerprint(x, stored[name]) for name, x in fields.items() if name in stored):
        return False
    return all("step" in stored.get(name, ()) for name in fields) or gives_fitted_scores(model, raw)


def has_fingerprint(raw: xr.DataArray, stored: xr.Dataset) -> bool:
    """Whether `raw` is, but for rounding, the field from which `stored` was taken."""
    found, exact = fingerprint(raw), [name for name in ("step", "count") if name in stored]
    return found[exact].equals(stored[exact]) and bool(
        (abs(found["checksum"] - stored["checksum"]) <= _ROUNDING * stored["norm"]).all()
    )


def gives_fitted_scores(model: Any, data: Maps) -> bool:
    """Whether `data` holds just the fitted samples, and every one is given its fitted scores."""
    fitted, found = model.scores(), model.transform(data)
    dim = fitted.dims[0]
    fitted, found = fitted.dropna(dim, how="all"), found.dropna(dim, how="all")
    if not np.array_equal(TimeAxis.of(fitted, dim).steps, TimeAxis.of(found, dim).steps):
        return False
    has_gaps = any(layout.n_filled_values for layout in model.preprocessor_.layouts.values())
    tolerance = _SCORE_TOLERANCE_WITH_GAPS if has_gaps else _SCORE_TOLERANCE
    return found.shape == fitted.shape and np.allclose(
        found, fitted, rtol=0, atol=tolerance * float(fitted.std()), equal_nan=True
    )


def _map_sums(tiles: Tiles) -> list[tuple[Index, np.ndarray, np.ndarray]]:
    """For each tile: its maps, their count, checksum and sum of squares, and their `bits`."""
    found = []
    for rows, columns, tile in tiles:
        sums, bits = np.zeros((3, len(tile))), np.zeros(len(tile), np.uint32)
        cells = np.r_[columns].astype(np.uint32)
        weights, odd = 2 + np.cos(cells, dtype=float), 2 * cells + 1
        for at, part, block in panels([(slice(0, len(tile)), slice(0, len(cells)), tile)]):
            present = np.isfinite(block)
            values = block if (is_full := present.all()) else np.where(present, block, 0)
            sums[0, at] += block.shape[1] if is_full else present.sum(axis=1, dtype=np.uint16)
            patterns = values.astype(np.float32, copy=False).view(np.uint32)
            bits[at] += np.einsum("rc,c->r", patterns, odd[part])
            values = values.astype(float, copy=False)
            sums[1:, at] += values @ weights[part], np.vecdot(values, values)
        found.append((rows, sums, bits))
    return found


def _as_table(raw: xr.DataArray, by_tile: list[tuple[Index, np.ndarray, np.ndarray]]) -> xr.Dataset:
    sums, bits = np.zeros((3, len(raw))), np.zeros(len(raw), np.uint32)
    for rows, own_sums, own_bits in by_tile:
        sums[:, rows] += own_sums
        bits[rows] += own_bits
    columns = {"count": sums[0], "checksum": sums[1], "norm": np.sqrt(sums[2]), "bits": bits}
    columns["step"] = TimeAxis.of(raw, raw.dims[0]).steps
    return xr.Dataset({name: ("map", column) for name, column in columns.items()})
