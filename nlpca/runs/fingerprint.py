"""Whether a run's source still holds the data that was fitted."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from nlpca.preprocess.several import Maps, each_field
from nlpca.tiles.matrix import TiledMatrix, Tiles, panels
from nlpca.times.axis import TimeAxis

# Another platform or release may round an average or a change of units differently.
_ROUNDING = 4 * np.finfo(np.float32).eps
# Of the scores' spread. Gaps are filled a little differently in new data than in the fit.
_SCORE_TOLERANCE = 0.01
_SCORE_TOLERANCE_WITH_GAPS = 0.1


def fingerprint(raw: xr.DataArray) -> xr.Dataset:
    """For each map: its time step, its number of values, and a checksum of them.

    The checksum is a sum with a different weight for every cell. Unlike a hash, it can be compared
    with a tolerance, which is in proportion to `norm`, the root of the sum of squares. `bits` is
    such a sum of the values' float32 bit patterns, which is exact in whatever order it is added up.
    """
    matrix = TiledMatrix.of(raw.data, 1)
    n_maps, cells = len(matrix), np.arange(matrix.shape[1], dtype=np.uint32)

    def add_up(tiles: Tiles) -> tuple[np.ndarray, ...]:
        (count, total, squares), bits = np.zeros((3, n_maps)), np.zeros(n_maps, np.uint32)
        for rows, columns, block in panels(tiles):
            present = np.isfinite(block)
            values = block if (is_full := present.all()) else np.where(present, block, 0)
            count[rows] += block.shape[1] if is_full else present.sum(axis=1, dtype=np.uint16)
            patterns = values.astype(np.float32, copy=False).view(np.uint32)
            bits[rows] += np.einsum("rc,c->r", patterns, 2 * cells[columns] + 1)
            values = values.astype(float, copy=False)
            total[rows] += values @ (2 + np.cos(cells[columns], dtype=float))
            squares[rows] += np.vecdot(values, values)
        return count, total, squares, bits

    count, total, squares, bits = matrix.summed(add_up)
    columns = {"count": count, "checksum": total, "norm": np.sqrt(squares), "bits": bits}
    columns["step"] = TimeAxis.of(raw, raw.dims[0]).steps
    return xr.Dataset({name: ("map", column) for name, column in columns.items()})


def digest(taken: xr.Dataset) -> str:
    """A fingerprint in 16 characters, by which a reader can tell two reports' data apart."""
    exact = (taken[name].values.astype("<i8").tobytes() for name in ("step", "count", "bits"))
    return hashlib.sha256(b"".join(exact)).hexdigest()[:16]


def fingerprints(raw: Maps) -> dict[str, xr.Dataset]:
    """Each field's, by its group in the run's analyses."""
    return {name: fingerprint(x) for name, x in by_fingerprint(raw).items()}


def by_fingerprint(raw: Maps) -> dict[str, xr.DataArray]:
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
