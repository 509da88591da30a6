"""Removing the long-term change from a field: a polynomial in each cell, or each map's mean."""

from numbers import Integral
from typing import Any, Literal

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import SPREAD
from nlpca.errors import InputError
from nlpca.grids.axes import map_dims
from nlpca.grids.cells import flat_areas
from nlpca.grids.maps import as_maps, map_dates
from nlpca.grids.regions import Span
from nlpca.notices import gaps_unreported
from nlpca.preprocess.annual_cycle import cycle_at, cycle_terms, fit_cycle, without_cycle
from nlpca.tiles.chunks import map_tiles
from nlpca.tiles.matrix import TiledMatrix
from nlpca.tiles.sums import column_means, least_squares, rms, row_means
from nlpca.times.axis import is_submonthly
from nlpca.times.calendar import day_of_year, month_number

Detrend = bool | int | Literal["global_mean"]


def trend_degree(detrend: Any) -> int:
    """The degree of the polynomial that the option `detrend` asks for; 0 if it asks for none."""
    if isinstance(detrend, str) and detrend == "global_mean":
        return 0
    if isinstance(detrend, Integral | np.bool_) and 0 <= int(detrend) <= 3:
        return int(detrend)
    raise InputError(
        f"detrend={detrend!r} is not known. Use False, True or 1 (a line), 2, 3 (a polynomial of "
        "that degree), or 'global_mean'."
    )


def fit_trend(
    field: xr.DataArray, n_leading: int, degree: int, *, with_cycle: bool = False
) -> xr.DataArray:
    """Each cell's least-squares polynomial in time, as maps of coefficients along `power`.

    Time runs from -1 to 1 over the record; the attributes say how. `with_cycle` fits an annual
    cycle beside it, which then holds the constant.
    """
    dates = map_dates(field, n_leading)
    by_day = is_submonthly(dates)
    years = _years(dates, by_day)
    if len(np.unique(years)) < degree + 2:
        raise InputError(f"A trend of degree {degree} needs at least {degree + 2} times.")
    axis = {"centre": (years.max() + years.min()) / 2, "half_span": np.ptp(years) / 2}
    design = np.vander((years - axis["centre"]) / axis["half_span"], degree + 1, increasing=True)
    if with_cycle:
        design = np.column_stack([design, cycle_terms(dates)])
    coefficients = least_squares(TiledMatrix.of(field.data, n_leading), design)[: degree + 1]
    if with_cycle:
        coefficients[0] *= 0  # which keeps land NaN
    trend = as_maps(coefficients, field, n_leading, power=np.arange(degree + 1))
    return trend.assign_attrs(axis, by_day=int(by_day))


def fit_cycle_and_trend(
    field: xr.DataArray, n_leading: int, base: Span, degree: int
) -> tuple[xr.DataArray, xr.DataArray, xr.DataArray]:
    """The climatology, the trend, and the annual cycle of the trend's terms, fitted together.

    A climatology holds a part of the trend, since each December is later than its January. Taking
    the whole trend away as well would leave a sawtooth. So the terms lose their own annual cycle.
    """
    dates = map_dates(field, n_leading)
    trend = fit_trend(field, n_leading, degree, with_cycle=True)
    detrended = without_trend(field, n_leading, trend)
    normals = fit_cycle(detrended, n_leading, dates, base, two_years_needed=True)
    terms = xr.DataArray(trend_terms(trend, dates), dims=("row", "power"))
    with gaps_unreported():
        cycle = fit_cycle(terms, 1, dates, base, two_years_needed=False).drop_attrs()
    cycle[..., 0] = 0
    if base is not None:  # or else the anomalies' mean is 0 already
        left = without_cycle(detrended, dates, normals, 1.0, 0.0)
        trend[0] = column_means(TiledMatrix.of(left.data, n_leading)).reshape(trend.shape[1:])
    normals.values += np.tensordot(cycle.values, trend.values, 1)
    normals.attrs[SPREAD] = np.hypot(normals.attrs[SPREAD], rms(trend.values[1]) / np.sqrt(3))
    return normals, trend, cycle


def trend_terms(
    trend: xr.DataArray, dates: xr.DataArray, cycle: xr.DataArray | None = None
) -> np.ndarray:
    """(date, power): what the trend's coefficients are multiplied by, less the terms' `cycle`."""
    dates = xr.DataArray(dates.values.ravel(), dims="time", name=dates.name)
    time = (_years(dates, trend.attrs["by_day"]) - trend.attrs["centre"]) / trend.attrs["half_span"]
    terms = np.vander(time, trend.sizes["power"], increasing=True)
    return terms if cycle is None else terms - cycle_at(cycle, dates)


def without_trend(
    field: xr.DataArray, n_leading: int, trend: xr.DataArray, cycle: xr.DataArray | None = None
) -> xr.DataArray:
    """The field less a fitted trend, which is carried on to dates outside the fitted ones."""
    terms = trend_terms(trend, map_dates(field, n_leading), cycle)
    terms = terms.reshape(*field.shape[:n_leading], -1)
    terms, coefficients = terms.astype(field.dtype), trend.values.astype(field.dtype)

    def detrended(block: np.ndarray, place: tuple[slice, ...]) -> np.ndarray:
        change = np.tensordot(terms[place[:n_leading]], coefficients[:, *place[n_leading:]], 1)
        return np.subtract(block, change, out=change)

    return field.copy(deep=False, data=map_tiles(detrended, field.data))


def without_map_mean(field: xr.DataArray, n_leading: int) -> xr.DataArray:
    """Each map less its own area-weighted mean, as for the PDO (Mantua et al. 1997)."""
    if not map_dims(field):
        raise InputError(
            f"detrend='global_mean' needs a map, but the axes are {list(field.dims)}. Use a "
            "polynomial, as with detrend=2."
        )
    areas = flat_areas(field, field.dims[n_leading:])
    means = row_means(TiledMatrix.of(field.data, n_leading), areas).astype(field.dtype)
    means = means.reshape(*field.shape[:n_leading], *[1] * (field.ndim - n_leading))
    data = map_tiles(lambda block, place: block - means[place[:n_leading]], field.data)
    return field.copy(deep=False, data=data)


def _years(dates: xr.DataArray, by_day: bool) -> np.ndarray:
    """Dates as fractional years, alike in every calendar. A month counts as its middle."""
    months = month_number(dates)
    if not by_day:
        return (months + 0.5) / 12
    return months // 12 + (day_of_year(dates) - 1 + dates.dt.hour.values / 24) / 365
