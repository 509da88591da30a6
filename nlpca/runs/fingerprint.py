"""Whether a run's source still holds the data that was fitted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from nlpca.preprocess.several import Maps, each_field
from nlpca.times.axis import TimeAxis

# Another platform or release may round an average or a change of units differently.
_ROUNDING = 4 * np.finfo(np.float32).eps
# Of the scores' spread. Gaps are filled a little differently in new data than in the fit.
_SCORE_TOLERANCE = 0.01
_SCORE_TOLERANCE_WITH_GAPS = 0.1


def fingerprint(raw: xr.DataArray) -> xr.Dataset:
    """For each map: its time step, its number of values, and a checksum of them.

    The checksum is a sum with a different weight for every cell. Unlike a hash, it can be compared
    with a tolerance, which is in proportion to `norm`, the root of the sum of squares.
    """
    weights = 2 + np.cos(np.arange(raw[0].size))
    rows = []
    for values in raw.values:
        present = np.isfinite(values := values.ravel())
        values = np.where(present, values, np.float64(0))
        rows.append((present.sum(), values @ weights, np.sqrt(values @ values)))
    columns = dict(zip(("count", "checksum", "norm"), np.transpose(rows), strict=True))
    columns["step"] = TimeAxis.of(raw, raw.dims[0]).steps
    return xr.Dataset({name: ("map", column) for name, column in columns.items()})


def fingerprints(raw: Maps) -> dict[str, xr.Dataset]:
    """Each field's, by its group in the run's analyses. A field on disk is not read for this."""
    return {name: fingerprint(x) for name, x in by_fingerprint(raw).items() if x.chunks is None}


def by_fingerprint(raw: Maps) -> dict[str, xr.DataArray]:
    """The fields, by the names of their fingerprints."""
    return {"fingerprint" + f"_{n}" * bool(n): x for n, x in enumerate(each_field(raw))}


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
