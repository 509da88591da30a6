"""How alike two fields or two maps are, by the measures of Monahan (2001)."""

from collections.abc import Hashable, Sequence

import xarray as xr

from nlpca.conventions.provenance import source_of
from nlpca.errors import InputError
from nlpca.grids.axes import SAMPLE_DIMS, map_dims
from nlpca.grids.regions import area_mean
from nlpca.options import check_flag
from nlpca.tiles.chunks import load_or_chunk
from nlpca.tiles.matrix import TiledMatrix
from nlpca.tiles.sums import pair_moments
from nlpca.times.axis import TimeAxis
from nlpca.times.pairing import on_common_times

_ROUNDING = 1e-12  # a series that varies by less than this part of its mean is constant


def pointwise_correlation(
    field: xr.DataArray, approximation: xr.DataArray, *, dim: str = "time"
) -> xr.DataArray:
    """Map how well an approximation follows a field: their correlation in time at each cell.

    Parameters
    ----------
    field, approximation : xarray.DataArray
        Both (time, lat, lon); either may be a part of the other, or a single series. Each cell
        uses the times at which both have a value.
    dim : str, default "time"
        The dimension to correlate along.

    Returns
    -------
    xarray.DataArray
        Pearson's correlation, (lat, lon); NaN where either is constant.

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=(1981, 2010)))
    >>> round(float(nlpca.pointwise_correlation(anom, 2 * anom).min()), 6)
    1.0
    """
    moments = _moments(*_aligned(field, approximation, dim), dim)
    return correlation_from(moments).assign_attrs(source_of(approximation) | source_of(field))


def correlation_from(moments: Sequence[xr.DataArray]) -> xr.DataArray:
    """`pointwise_correlation` from maps of the two means, the two variances and the covariance."""
    (mean_a, mean_b, aa, bb, ab), attrs = moments, {"long_name": "pointwise correlation"}
    varies = (aa > (_ROUNDING * mean_a) ** 2) & (bb > (_ROUNDING * mean_b) ** 2)
    return _result(ab / (aa * bb).where(varies) ** 0.5, "correlation", attrs)


def pattern_correlation(
    a: xr.DataArray, b: xr.DataArray, *, area_weights: bool = True
) -> xr.DataArray:
    """How alike two maps are: their centred correlation, over the cells that both have.

    Parameters
    ----------
    a, b : xarray.DataArray
        Maps on one grid; either may be a part of the other.
    area_weights : bool, default True
        Weight each cell by its area.

    Returns
    -------
    xarray.DataArray
        The correlation, along any other dimensions such as `mode`. For two single maps,
        `float(result)` gives a plain number.

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=(1981, 2010)))
    >>> round(float(nlpca.pattern_correlation(anom[0], 1 - anom[0])), 6)
    -1.0
    """
    attrs = {"long_name": "pattern correlation", **source_of(b), **source_of(a)}
    a, b = _aligned(a, b)
    _require_same_cells(a, b)
    both = a.notnull() & b.notnull()
    a, b = a.astype(float).where(both), b.astype(float).where(both)
    a, b = a - _map_mean(a, area_weights), b - _map_mean(b, area_weights)
    ab, aa, bb = (_map_mean(product, area_weights) for product in (a * b, a * a, b * b))
    return _result(ab / (aa * bb).where(aa * bb > 0) ** 0.5, "correlation", attrs)


def variance_partition(
    field: xr.DataArray,
    approximation: xr.DataArray,
    *,
    area_weights: bool = True,
    dim: str = "time",
) -> xr.Dataset:
    """How a field's variance divides between an approximation and what it leaves.

    Parameters
    ----------
    field, approximation : xarray.DataArray
        Both (time, lat, lon), in the same units. Only values that both have count.
    area_weights : bool, default True
        Weight each cell by its area. Use the setting that the model was fitted with.
    dim : str, default "time"
        The dimension along which the field varies.

    Returns
    -------
    xarray.Dataset
        `total`, the mean variance of a cell, and three fractions of it: `explained` is the
        approximation's variance, `residual` its mean squared error, and `remainder` is
        1 - explained - residual. The remainder is zero for PCA, and for a network whose output
        layer is at its least-squares optimum.

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=(1981, 2010)))
    >>> parts = nlpca.variance_partition(anom, anom / 2)
    >>> [round(float(parts[name]), 3) for name in ("explained", "residual", "remainder")]
    [0.25, 0.25, 0.5]
    """
    pair = _aligned(field, approximation, dim)
    _require_same_cells(*pair)
    parts = partition_from(_moments(*pair, dim), area_weights)
    return parts.assign_attrs(source_of(approximation) | source_of(field))


def partition_from(moments: Sequence[xr.DataArray], area_weights: bool) -> xr.Dataset:
    """`variance_partition` from maps of the two means, the two variances and the covariance."""
    mean_a, mean_b, aa, bb, ab = moments
    squared_error = (aa + bb - 2 * ab).clip(0) + (mean_a - mean_b) ** 2
    total, explained, residual = (
        _map_mean(each, area_weights).drop_attrs(deep=False) for each in (aa, bb, squared_error)
    )
    parts = {
        "total": total,
        "explained": explained / total,
        "residual": residual / total,
        "remainder": 1 - (explained + residual) / total,
    }
    return xr.Dataset(parts)


def _moments(a: xr.DataArray, b: xr.DataArray, dim: str) -> list[xr.DataArray]:
    """Maps of the means, the variances and the covariance along `dim`, where both have values."""
    pairs = load_or_chunk(a + 1j * b).transpose(dim, ...)
    grid = pairs.isel({dim: 0}).drop_vars([n for n, c in pairs.coords.items() if dim in c.dims])
    moments = pair_moments(TiledMatrix.of(pairs.data, 1))
    return [xr.DataArray(each.reshape(grid.shape), grid.coords, grid.dims) for each in moments]


def _require_same_cells(a: xr.DataArray, b: xr.DataArray) -> None:
    if set(_cell_dims(a)) != set(_cell_dims(b)):
        raise InputError(
            f"The two maps lie along different axes, {a.dims} and {b.dims}. Put them on one grid."
        )


def _aligned(
    a: xr.DataArray, b: xr.DataArray, dim: str | None = None
) -> tuple[xr.DataArray, xr.DataArray]:
    """Both on the same coordinates. One may be a part of the other, or have a shorter step."""
    if dim is not None and not (dim in a.dims and dim in b.dims):
        raise InputError(f"Both need the dimension {dim!r}, but they have {a.dims} and {b.dims}.")
    if "time" in a.dims and "time" in b.dims:
        first, second = TimeAxis.of(a, "time"), TimeAxis.of(b, "time")
        is_dated = first.is_dated and second.is_dated and min(a["time"].size, b["time"].size) > 1
        if is_dated and (first.span, first.period) != (second.span, second.period):
            a, b = on_common_times({"first": a, "second": b}).values()
    shared = [name for name in a.dims if name in b.dims]
    try:
        left, right = xr.align(a, b, join="inner", copy=False)
    except ValueError as error:
        raise InputError(f"The two do not lie on one grid: {error}") from error
    for name in shared:
        if left.sizes[name] < min(a.sizes[name], b.sizes[name]):
            raise InputError(
                f"The two have only {left.sizes[name]} values of `{name}` in common, out of "
                f"{a.sizes[name]} and {b.sizes[name]}. Put them on the same `{name}` first."
            )
    return left, right


def _map_mean(values: xr.DataArray, area_weights: bool) -> xr.DataArray:
    check_flag("area_weights", area_weights)
    if area_weights and map_dims(values):
        return area_mean(values)
    return values.mean(_cell_dims(values))


def _cell_dims(values: xr.DataArray) -> Sequence[Hashable]:
    """The axes of the map, or else the one axis of features."""
    others = [dim for dim in values.dims if dim not in (*SAMPLE_DIMS, "mode")]
    if cells := map_dims(values):
        return cells
    if "feature" in others or len(others) == 1:
        return ["feature"] if "feature" in others else others
    raise InputError(
        f"A map needs `lat` and `lon`, or one axis such as `station`, but this has {values.dims}."
    )


def _result(values: xr.DataArray, name: str, attrs: dict[str, str]) -> xr.DataArray:
    return values.compute().rename(name).drop_attrs(deep=False).assign_attrs(attrs)
