"""What a forecast needs of every map of its target's field. On disk, each is read at most once."""

from collections.abc import Callable, Hashable
from typing import TypeVar

import numpy as np
import torch
import xarray as xr

from nlpca.core.linear.products import times
from nlpca.tiles.bands import in_bands
from nlpca.tiles.matrix import TiledMatrix, known_of

Found = TypeVar("Found")


def remembered(field: xr.DataArray, key: Hashable, find: Callable[[], Found]) -> Found:
    """`find()`, which a field on disk keeps for the next fit or hindcast."""
    if field.chunks is None:
        return find()
    from dask.base import tokenize

    # The same values may come again with other units or coordinates.
    if (key := (key, tokenize(field))) not in (known := known_of(field.data)):
        known[key] = find()
    return known[key]


def quickest(field: xr.DataArray) -> xr.DataArray:
    """The field, from its temporary copy if a fit has made one."""
    return in_bands(field, 1) if "bands" in known_of(field.data) else field


def full_cells(field: xr.DataArray) -> np.ndarray | None:
    """The (cell,) mask of those with values. None if any has gaps, or only a read could tell."""
    if field.chunks is not None:
        mixture = known_of(field.data).get(1)
        return ~np.isnan(mixture.mean) if mixture else None
    missing = np.isnan(field.values)
    return ~missing[0].ravel() if (missing == missing[0]).all() else None


def ocean_of(field: xr.DataArray) -> xr.DataArray:
    """The map of the cells that have a value at least half of the time."""
    if (full := full_cells(field)) is not None:
        return field.isel(time=0, drop=True).copy(data=full.reshape(field.shape[1:])).compute()
    return remembered(field, "ocean", lambda: (field.notnull().mean("time") >= 0.5).compute())


def least_values(field: xr.DataArray) -> np.ndarray:
    """(time,): each map's least value, or NaN if it is empty."""
    if (mixture := known_of(field.data).get(1)) and mixture.is_itself:
        return mixture.record.least
    return remembered(field, "least", lambda: field.min(field.dims[1:]).values)


def projected(field: xr.DataArray, projection: np.ndarray) -> np.ndarray:
    """(time, pc) PCs, in float64. A gap counts as 0, so a field with gaps should hold anomalies."""

    def product() -> np.ndarray:
        filled = TiledMatrix.of(field.data, 1).map(lambda _, __, x: np.where(np.isnan(x), 0, x))
        return times(filled, torch.tensor(projection, dtype=torch.float64, device="cpu")).numpy()

    return remembered(field, ("pcs", hash(projection.tobytes())), product)
