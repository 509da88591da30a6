"""The means, squares and products of two fields' series in each cell, a chunk at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr


class Moments(NamedTuple):
    """Maps over the `n` times that both fields have.

    `a` and `b` are their means, and the others the sums of products of their departures.
    """

    n: np.ndarray
    a: np.ndarray
    b: np.ndarray
    aa: np.ndarray
    bb: np.ndarray
    ab: np.ndarray


def from_moments(
    measure: Callable[[Moments], Any], a: xr.DataArray, b: xr.DataArray, dim: str, n_maps: int = 1
) -> Any:
    """The labelled maps that `measure` makes of two aligned fields' float64 moments along `dim`.

    Either field may stay on disk.
    """
    return xr.apply_ufunc(
        lambda *pair: measure(Moments(*_moments(*pair)[..., 0])),
        a,
        b,
        input_core_dims=[[dim], [dim]],
        output_core_dims=[[]] * n_maps,
        dask="allowed",
    )


def _moments(a: Any, b: Any) -> np.ndarray:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return _of_one_chunk(a, b)
    import dask.array

    a, b = dask.array.broadcast_arrays(a, b)
    chunks = ((len(Moments._fields),), *a.chunks[:-1], (1,) * a.numblocks[-1])
    meta = np.empty((0,) * len(chunks))
    parts = dask.array.map_blocks(_of_one_chunk, a, b, new_axis=0, chunks=chunks, meta=meta)
    whole = dask.array.reduction(
        parts, lambda x, **_: x, _pooled, -1, keepdims=True, dtype=float, split_every=4, meta=meta
    )
    return whole.compute()


def _of_one_chunk(*pair: np.ndarray) -> np.ndarray:
    """(moment, ..., 1), from two arrays whose last axis is time."""
    absent = np.isnan(pair[0]) | np.isnan(pair[1])
    count, means, departures = absent.shape[-1] - absent.sum(axis=-1), [], []
    for series in pair:
        values = np.broadcast_to(series, absent.shape).astype(float)
        np.copyto(values, 0, where=absent)
        means.append(values.sum(axis=-1) / np.maximum(count, 1))
        values -= means[-1][..., None]
        np.copyto(values, 0, where=absent)
        departures.append(values)
    a, b = departures
    products = [np.einsum("...t,...t->...", x, y) for x, y in ((a, a), (b, b), (a, b))]
    return np.stack([count, *means, *products])[..., None]


def _pooled(parts: np.ndarray, **_: Any) -> np.ndarray:
    """(moment, ..., 1), from those of several runs of times along the last axis."""
    each = Moments(*parts)
    n = each.n.sum(axis=-1, keepdims=True)
    a, b = ((each.n * x).sum(axis=-1, keepdims=True) / np.maximum(n, 1) for x in (each.a, each.b))
    shift_a, shift_b = each.a - a, each.b - b
    sums = (each.aa, shift_a, shift_a), (each.bb, shift_b, shift_b), (each.ab, shift_a, shift_b)
    products = [(own + each.n * x * y).sum(axis=-1, keepdims=True) for own, x, y in sums]
    return np.stack([n, a, b, *products])
