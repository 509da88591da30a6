"""Splitting whatever a user passes to an estimator into sample axes and feature axes."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.grids.axes import as_field, map_dims, named
from nlpca.grids.cells import describe_grid
from nlpca.grids.maps import with_years_ascending
from nlpca.preprocess.matching import on_grid_of_mean
from nlpca.tiles.bands import in_bands
from nlpca.tiles.chunks import load_or_chunk
from nlpca.times.axis import TimeAxis


def for_fitting(data: Any, dim: Hashable) -> tuple[xr.DataArray, int]:
    """The data with its sample axes first, `dim` leading, and how many of those there are."""
    if not isinstance(data, xr.DataArray | xr.Dataset):
        values = _numbers(data)
        if values.ndim < 2:
            raise InputError(
                f"A bare array must be (sample, feature), not of shape {values.shape}."
            )
        features = (
            ["feature"] if values.ndim == 2 else [f"feature_{i}" for i in range(1, values.ndim)]
        )
        return load_or_chunk(xr.DataArray(values, dims=("sample", *features)).rename(None)), 1
    field = with_years_ascending(as_field(data))
    if dim not in field.dims:
        usual = {"time": ["year", "sample"], "valid_time": ["time"]}.get(str(dim), [])
        if dim in data.dims:  # it has been given its standard name
            before, after = ([d for d in a.dims if a.sizes[d] > 1] for a in (data, named(data)))
            usual = [str(dict(zip(before, after, strict=True)).get(dim, "time"))]
        if not (found := [name for name in usual if name in field.dims]):
            raise InputError(
                f"The data has no axis '{dim}', only {list(data.dims)}. Name the one that runs "
                "over samples, as in fit(data, dim=...)."
            )
        dim = found[0]
    if dim != "lead" and field.ndim > 2 and field.sizes.get("lead", 1) > 1:
        raise InputError(
            "A forecast's leads overlap in time, so they cannot all be samples. Fit one lead, as "
            "in field.isel(lead=0), or fit observations and pass the forecast to transform."
        )
    TimeAxis.of(field[dim].reset_coords(drop=True), dim).require_distinct()
    pooled = [name for name in ("member", "lead") if name in field.dims and name != dim]
    if field.ndim == 1 + len(pooled):
        pooled = []
    if field.ndim == 1:
        raise InputError(f"The data has only the axis '{dim}'. It needs a map or features too.")
    return in_bands(field.transpose(dim, *pooled, ...), 1 + len(pooled)), 1 + len(pooled)


def for_projecting(data: Any, grid: xr.DataArray, *, bare_fit: bool) -> xr.DataArray:
    """New data with the axes of `grid`, the fitted mean map, last."""
    if isinstance(data, xr.DataArray) and bare_fit:
        # The fit saw values by position, so these must not be turned or sorted by their labels.
        features = data.dims[-grid.ndim :]
        labels = [name for name, coord in data.coords.items() if set(coord.dims) & set(features)]
        names = dict(zip(features, grid.dims, strict=False))
        field = as_field(data.drop_vars(labels).rename(names))
    elif isinstance(data, xr.DataArray | xr.Dataset):
        field = on_grid_of_mean(as_field(data), grid)
        return field.transpose("year", ...) if "year" in field.dims[: -grid.ndim] else field
    elif map_dims(grid):
        raise InputError(
            "The model was fitted on a map, and a bare array does not say where its cells are. "
            "Pass an xarray.DataArray with lat and lon."
        )
    else:
        values = _numbers(data)
        field = load_or_chunk(xr.DataArray(values).rename(None))
        leading = field.dims[: max(values.ndim - grid.ndim, 0)]
        field = field.rename(dict(zip(leading, ["sample"], strict=False)))
    if field.shape[-grid.ndim :] != grid.shape:
        raise InputError(
            f"The data has shape {field.shape}, but the fitted data has {describe_grid(grid)}. "
            "Its last axes must be those features."
        )
    return field


def _numbers(data: Any) -> Any:
    try:
        values = data if hasattr(data, "dask") else np.ma.asarray(data)
        if values.dtype.kind not in "fiubO":
            raise TypeError(values.dtype)
        if values.dtype != np.float32:
            values = values.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Expected an xarray.DataArray or an array of real numbers, not {type(data).__name__} "
            f"({error}). For a file, use nlpca.open_field(path)."
        ) from error
    if values.size == 0:
        raise InputError(f"The data is empty: its shape is {values.shape}.")
    return np.asarray(values.filled(np.nan)) if isinstance(values, np.ma.MaskedArray) else values
