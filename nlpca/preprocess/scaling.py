"""Dividing each cell by its standard deviation."""

import numpy as np
import xarray as xr

from nlpca.grids.maps import as_maps
from nlpca.tiles.chunks import map_tiles
from nlpca.tiles.matrix import TiledMatrix
from nlpca.tiles.sums import standard_deviations


def fit_scale(field: xr.DataArray, n_leading: int, raw_mean: xr.DataArray) -> xr.DataArray:
    """Each cell's standard deviation; 0 where it is no more than the raw values' rounding."""
    deviations = standard_deviations(TiledMatrix.of(field.data, n_leading))
    size = np.fmax(np.abs(raw_mean.values.ravel()), deviations)
    deviations[deviations <= max(2 * float(np.finfo(field.dtype).eps), 1e-12) * size] = 0
    return as_maps(deviations, field, n_leading)


def divided(field: xr.DataArray, n_leading: int, scale: xr.DataArray) -> xr.DataArray:
    """The field over `scale`, and 0 in the cells where that is 0."""
    factors = (1 / np.where(scale.values > 0, scale.values, np.inf)).astype(field.dtype)
    data = map_tiles(lambda block, place: block * factors[place[n_leading:]], field.data)
    return field.copy(deep=False, data=data)
