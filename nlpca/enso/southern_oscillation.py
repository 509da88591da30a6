"""The Southern Oscillation Index, from a field of sea-level pressure."""

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import as_index, attrs_of
from nlpca.enso.coverage import (
    REACH_KM,
    IndexUnavailableError,
    cells_near,
    dated_map,
    require_monthly,
)
from nlpca.grids.axes import as_field
from nlpca.grids.cells import describe_grid
from nlpca.preprocess.anomalies import anomalies
from nlpca.preprocess.filters import running_mean
from nlpca.times.axis import TimeAxis

_STATIONS = {"Tahiti": (-17, 211), "Darwin": (-12, 131)}
_YEARS_FOR_A_MEAN = 10  # the mean of ten is within a third of a standard deviation of the true one


def soi(slp: xr.DataArray) -> xr.DataArray:
    """Monahan's (2001) Southern Oscillation Index, which is negative in El Niño.

    It is the centred 3-month mean of the pressure anomaly at Tahiti less that at Darwin. In each
    month a station takes the anomaly of the nearest cell that has one, within 1,500 km, so gaps
    that move from month to month do not break the index. A cell has an anomaly if it holds that
    calendar month in ten years, or in half as many years as the best cell within reach.

    Parameters
    ----------
    slp : xarray.DataArray
        Monthly sea-level pressure, raw or as anomalies, (time, lat, lon). Its units, or failing
        those its standard name or name, must say that it is a pressure. With one map a year, such
        as winter means, the index is not smoothed again.

    Returns
    -------
    xarray.DataArray
        The index in the field's units, (time,). The first and last months are NaN, as are those
        within a month of one in which a station has no cell. The attributes `tahiti_cell` and
        `darwin_cell` give the cells used most, and `look_ahead` is one more than the field's.

    Examples
    --------
    >>> import nlpca
    >>> slp = (1040 - nlpca.simulated_pacific(years=10)).assign_attrs(units="hPa")
    >>> index = nlpca.soi(slp)
    >>> index.shape, index.units
    ((120,), 'hPa')
    """
    slp = dated_map(slp, "The SOI", "pressure")
    is_seasonal = TimeAxis.of(slp).steps_per_year == 1
    if not is_seasonal:
        require_monthly(slp, "The SOI")
    tahiti, tahiti_cell = _station_series(slp, "Tahiti")
    darwin, darwin_cell = _station_series(slp, "Darwin")
    attrs = {"tahiti_cell": tahiti_cell, "darwin_cell": darwin_cell, **attrs_of(slp, "units")}
    index = anomalies(tahiti - darwin, by_member=True)
    index, ahead = (index, 0) if is_seasonal else (running_mean(index, 3), 1)
    return as_index(index, "soi", slp, ahead=ahead, long_name="Southern Oscillation Index", **attrs)


def _station_series(slp: xr.DataArray, station: str) -> tuple[xr.DataArray, str]:
    """The station's pressure, apart from an annual cycle, and the cell that it mostly comes from.

    That is the nearest cell's series if it is whole, or else the nearest anomaly at each time.
    """
    lat, lon = _STATIONS[station]
    cells = cells_near(slp, lat, lon)
    if all(positions.size for positions in cells.values()):
        nearest = slp.isel({dim: positions[0] for dim, positions in cells.items()})
        series = as_field(nearest.reset_coords(drop=True)).astype(float)
        if series.notnull().all():
            return series.compute(), _position(nearest)
        near = slp.isel({dim: xr.Variable("cell", positions) for dim, positions in cells.items()})
        departures = _cell_anomalies(as_field(near.reset_coords(drop=True)).compute())
        if (present := departures.notnull()).any():
            first = present.argmax("cell")
            commonest = np.bincount(first.values[present.any("cell").values]).argmax()
            return departures.isel(cell=first), _position(near.isel(cell=commonest))
    raise IndexUnavailableError(
        f"The field ({describe_grid(slp)}) has no data within {REACH_KM:,.0f} km of {station} "
        f"(lat {lat:g}, lon {lon:g}). Open a larger region, or read a published SOI with "
        "`read_index`."
    )


def _cell_anomalies(series: xr.DataArray) -> xr.DataArray:
    """Departures from each cell's own annual cycle; NaN where too few years define that cycle."""
    years = series.groupby("time.month").count("time")
    enough = years >= (years.max("cell") / 2).clip(2, _YEARS_FOR_A_MEAN)
    usable = enough.sel(month=series.time.dt.month).drop_vars("month")
    return anomalies(series.astype(float), by_member=True).where(usable)


def _position(cell: xr.DataArray) -> str:
    return f"lat {float(cell.lat):g}, lon {float(cell.lon):g}"
