"""Putting new data in the units of fitted data, and refusing it if it lies absurdly far away."""

import numpy as np
import xarray as xr

from nlpca.conventions.units import Attrs, conversion, declares_anomaly
from nlpca.errors import InputError
from nlpca.grids.regridding import coarsener, on_fitted_grid
from nlpca.tiles.chunks import evenly, map_tiles
from nlpca.tiles.matrix import TiledMatrix
from nlpca.tiles.sums import mean_map, rms

# In standard deviations. The strongest El Niño month of the tropical Pacific lies about 3 from the
# mean of the anomalies, or 13 from that of four quiet years; its raw SST lies about 40 away.
_FAR = 15
_SAMPLED_ROWS, _SAMPLED_CELLS = 61, 509  # primes, so as not to keep step with months or longitudes
_DECLARE = "If these are anomalies, set attrs['units_metadata'] = 'temperature: difference'."


def checked_conversion(
    new: TiledMatrix,
    attrs: Attrs,
    mean: np.ndarray,
    spread: float,
    fitted_attrs: Attrs,
    *,
    check_range: bool,
) -> tuple[float, float]:
    """The scale and offset that put (sample, cell) values in the fitted data's units.

    The attributes alone decide the conversion; the values can only lead to a refusal. `mean` is the
    fitted data's in each cell, and `spread` its standard deviation about that mean.
    """
    scale, offset = conversion(attrs, fitted_attrs)
    # An offset is wrong for anomalies that do not say what they are, so it is always checked.
    if not (check_range or offset):
        return scale, offset
    values, mean = _sample_and_mean(new, mean)
    values = values * scale + offset
    # A changed climate may shift a field by much of its size, or of its contrasts across the map.
    too_far = rms(values - mean) > max(_FAR * spread, _FAR / 3 * mean.std(), rms(mean) / 2)
    if check_range and _only_one_is_anomaly(attrs, fitted_attrs):
        # Attributes can be stale, so pass data whose mean map is as near as chance would put it.
        independent = max(len(new) / 6, 1)  # monthly maps stay alike for about half a year
        too_far |= rms(mean_map(values) - mean) > spread * (1 + 5 / np.sqrt(independent))
    if too_far:
        advice = (
            "was fitted on anomalies, so pass nlpca.anomalies(new, climatology=...), not raw values"
            if declares_anomaly(fitted_attrs) or rms(mean) < spread
            else "was fitted on raw values, so pass raw values, not anomalies"
        )
        raise InputError(
            f"The data lies far from the fitted data: its typical size is {rms(values):.4g}, "
            f"against {np.hypot(rms(mean), spread):.4g}. The model {advice}. Check attrs['units'] "
            f"too: it is {attrs.get('units')!r}, and was {fitted_attrs.get('units')!r}. "
            + (_DECLARE if offset else "If the data is right as it is, pass check_range=False.")
        )
    return scale, offset


def on_grid_of_mean(field: xr.DataArray, mean: xr.DataArray) -> xr.DataArray:
    """`on_fitted_grid`, with coarser data regridded as its departures from the fitted `mean`."""
    if (coarsen := coarsener(field, mean)) is None:
        return on_fitted_grid(field, mean)
    mean = (mean / conversion(field.attrs, mean.attrs)[0]).astype(field.dtype)
    field = on_fitted_grid(field, coarse := coarsen(mean))
    field = on_fitted_grid(field.copy(data=field.data - coarse.values), mean)
    return field.copy(data=field.data + mean.values)


def sampled_spread(matrix: TiledMatrix, mean: np.ndarray) -> float:
    """The standard deviation of (sample, cell) values about each cell's `mean`, from a sample."""
    return rms(np.subtract(*_sample_and_mean(matrix, mean)))


def converted(field: xr.DataArray, scale: float, offset: float) -> xr.DataArray:
    """`scale * field + offset`, worked out in float64 and kept in the field's own precision."""
    if (scale, offset) == (1, 0):
        return field
    data = map_tiles(lambda v, _: (v.astype(float) * scale + offset).astype(v.dtype), field.data)
    return field.copy(deep=False, data=data)


def converted_like(field: xr.DataArray, other: xr.DataArray) -> xr.DataArray:
    """A standard field in the units of `other`, another part of the same record."""
    scale, offset = conversion(field.attrs, other.attrs)
    if (scale, offset) == (1, 0):
        return field
    field, units = converted(field, scale, offset), other.attrs["units"]
    if offset:
        ours, theirs = (TiledMatrix.of(part.data, 1) for part in (field, other))
        cells = evenly(ours.shape[1], _SAMPLED_CELLS)
        apart = mean_map(_sample(ours, cells)) - mean_map(_sample(theirs, cells))
        if rms(apart) > abs(offset) / 2:
            raise InputError(
                f"Converted from '{field.attrs['units']}' to '{units}', one part of the data lies "
                f"{rms(apart):.4g} from the other. Check their attrs['units']. {_DECLARE}"
            )
    return field.assign_attrs(units=units)


def _only_one_is_anomaly(attrs: Attrs, fitted_attrs: Attrs) -> bool:
    both_described = all({"units", "long_name"} & set(each) for each in (attrs, fitted_attrs))
    return both_described and declares_anomaly(attrs) != declares_anomaly(fitted_attrs)


def _sample_and_mean(matrix: TiledMatrix, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some (row, cell) values and those cells' `mean`, if possible from what a pass has kept."""
    if (held := matrix.sample()) and np.isfinite(mean[held.columns]).sum() >= _SAMPLED_ROWS:
        matrix, mean = TiledMatrix.of(held.values, 1), mean[held.columns]
    cells = _sampled_cells(matrix, mean)
    return _sample(matrix, cells), mean[cells]


def _sampled_cells(matrix: TiledMatrix, mean: np.ndarray) -> np.ndarray:
    """Cells that have a mean; on disk, from three of the tiles that cover the map."""
    cells = np.flatnonzero(~np.isnan(mean))
    if not len(cells):
        raise InputError("The data holds no values: all are missing. Is the region all land?")
    if len(matrix.column_parts) > 3:
        tile_of = np.empty(len(mean), int)
        for number, columns in enumerate(matrix.column_parts):
            tile_of[columns] = number
        cells = cells[np.isin(tile_of[cells], tile_of[cells[len(cells) * np.r_[1, 3, 5] // 6]])]
    return cells[evenly(len(cells), _SAMPLED_CELLS)]


def _sample(matrix: TiledMatrix, cells: np.ndarray) -> np.ndarray:
    """Maps from all over the record; from its start if it is on disk, where few tiles are read."""
    rows = evenly(len(matrix), _SAMPLED_ROWS)
    in_one_tile = len(matrix.row_parts) == 1
    return np.asarray(matrix.select(rows if in_one_tile else np.arange(len(rows)), cells), float)
