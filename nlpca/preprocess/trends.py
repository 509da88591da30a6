"""Removing the long-term change from a field: a polynomial in each cell, or each map's mean."""

from numbers import Integral
from typing import Any, Literal

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.grids.axes import map_dims
from nlpca.grids.cells import flat_areas
from nlpca.grids.maps import as_maps, map_dates
from nlpca.tiles.chunks import map_tiles
from nlpca.tiles.matrix import TiledMatrix
from nlpca.tiles.sums import least_squares, row_means
from nlpca.times.calendar import day_of_year, is_submonthly, month_number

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


def fit_trend(field: xr.DataArray, n_leading: int, degree: int) -> xr.DataArray:
    """Each cell's least-squares polynomial in time, as maps of coefficients along `power`.

    Time runs from -1 to 1 over the record; the attributes say how.
    """
    dates = map_dates(field, n_leading)
    by_day = is_submonthly(dates)
    years = _years(dates, by_day)
    if len(np.unique(years)) < degree + 2:
        raise InputError(f"A trend of degree {degree} needs at least {degree + 2} times.")
    axis = {"centre": (years.max() + years.min()) / 2, "half_span": np.ptp(years) / 2}
    design = np.vander((years - axis["centre"]) / axis["half_span"], degree + 1, increasing=True)
    coefficients = least_squares(TiledMatrix.of(field.data, n_leading), design)
    trend = as_maps(coefficients, field, n_leading, power=np.arange(degree + 1))
    return trend.assign_attrs(axis, by_day=int(by_day))


def trend_terms(trend: xr.DataArray, dates: xr.DataArray) -> np.ndarray:
    """(date, power): what the trend's coefficients are multiplied by at each date."""
    years = _years(dates, trend.attrs["by_day"]).ravel()
    time = (years - trend.attrs["centre"]) / trend.attrs["half_span"]
    return np.vander(time, trend.sizes["power"], increasing=True)


def without_trend(field: xr.DataArray, n_leading: int, trend: xr.DataArray) -> xr.DataArray:
    """The field less a fitted trend, which is carried on to dates outside the fitted ones."""
    terms = trend_terms(trend, map_dates(field, n_leading)).reshape(*field.shape[:n_leading], -1)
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
