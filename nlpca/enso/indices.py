"""The ENSO indices of sea-surface temperature: the Niño boxes, the ONI and the relative ONI."""

import logging

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import as_index
from nlpca.enso.boxes import NINO_BOXES, Edges, box_anomaly, box_index, in_celsius
from nlpca.enso.coverage import by_calendar_year, dated_map, require_monthly
from nlpca.options import check_choice
from nlpca.preprocess.filters import running_mean
from nlpca.times.calendar import month_number

_log = logging.getLogger(__name__)

_TROPICS = ((-20, 20), (0, 360))
_BASE_YEARS = 30
_RELATIVE_BASE_START = 1991
_SCALE_YEARS = range(1950, 2021)
_YEARS_FOR_MONTHLY_SCALE = 10  # fewer values give too rough a standard deviation


def nino_index(
    field: xr.DataArray,
    region: str = "3.4",
    *,
    base: tuple | None = None,
    is_anomaly: bool | None = None,
) -> xr.DataArray:
    """The mean SST anomaly of a Niño box, weighted by area.

    Parameters
    ----------
    field : xarray.DataArray
        Raw SST or its anomalies, (time, lat, lon), with or without ensemble members. Its units,
        or failing those its standard name or name, must say that it is a temperature.
    region : {"3.4", "1+2", "3", "4", "monahan"}
        The box. Niño-3.4 is 5S-5N, 170W-120W; Monahan's (2001) is 7S-7N, 171W-119W.
    base : (int, int), optional
        The first and last year of the climatology, which is then removed from anomalies too. By
        default the whole record.
    is_anomaly : bool, optional
        True takes the values as they are, and False removes their mean annual cycle. By default
        the cycle is removed unless the field says that it holds anomalies; see `box_index`.

    Returns
    -------
    xarray.DataArray
        The index in degC, (time,), and NaN when less than half of the box has data. Its attribute
        `look_ahead` is the field's, or 0 if the field has none.

    Examples
    --------
    >>> import nlpca
    >>> index = nlpca.nino_index(nlpca.simulated_pacific(years=10), "3")
    >>> index.name, index.shape
    ('nino3', (120,))
    """
    region = str(region).lower()
    check_choice("region", region, NINO_BOXES)
    return box_index(field, region, base=base, is_anomaly=is_anomaly)


def oni(field: xr.DataArray) -> xr.DataArray:
    """NOAA's Oceanic Niño Index: the centred 3-month mean of the Niño-3.4 anomaly.

    The anomaly is against centred 30-year bases that move every five years: 1950-55 use 1936-65,
    1956-60 use 1941-70, and so on. Where the record lacks a base, early years use its first 30
    whole years and late years its last complete base. So pass the whole record and crop afterwards.

    Parameters
    ----------
    field : xarray.DataArray
        Monthly SST or its anomalies, (time, lat, lon), whose units or name say it is a temperature.

    Returns
    -------
    xarray.DataArray
        The index in degC, (time,), with each month's base in the coordinates `base_start` and
        `base_end`. The first and last months, and those beside a missing one, are NaN. Its
        attribute `look_ahead` is one more than the field's.

    Examples
    --------
    >>> import nlpca
    >>> june = nlpca.oni(nlpca.simulated_pacific(years=(1940, 1975))).sel(time="1958-06-01")
    >>> int(june.base_start), int(june.base_end)
    (1941, 1970)
    """
    nino = _sst_anomaly(field, "Niño-3.4", NINO_BOXES["3.4"])
    require_monthly(nino, "The ONI")
    years, first_whole, last_whole = _years_of(nino)
    # NOAA's series starts in 1950, a year that it joins to the next five.
    centred = (np.where(years == 1950, 1951, years) - 1) // 5 * 5 + 1 - _BASE_YEARS // 2
    latest = last_whole // 5 * 5 - _BASE_YEARS + 1
    starts = np.maximum(np.minimum(centred, latest), first_whole)
    index = running_mean(_departures(nino, starts), 3)
    return as_index(index, "oni", field, ahead=1, long_name="Oceanic Niño Index", units="degC")


def roni(field: xr.DataArray) -> xr.DataArray:
    """NOAA's Relative Oceanic Niño Index, which discounts the warming of the tropics as a whole.

    It is the centred 3-month mean of s (N - T), where N and T are the monthly anomalies of Niño-3.4
    and of 20S-20N against 1991-2020, and s = std(N) / std(N - T) for each calendar month, over
    1950-2020. With a warning, a record that lacks some of these years takes its nearest 30 whole
    years as the base, and s from those and what it has of 1950-2020. A record of under ten years
    has one factor s for all months.

    Parameters
    ----------
    field : xarray.DataArray
        Monthly SST or its anomalies, (time, lat, lon), over 20S-20N all around the globe. Its units
        or name must say that it is a temperature.

    Returns
    -------
    xarray.DataArray
        The index in degC, (time,), with the same coordinates and attributes as `oni` has.

    Examples
    --------
    >>> import nlpca, numpy as np, xarray as xr
    >>> time = xr.date_range("1985-01-01", "2022-12-01", freq="MS")
    >>> grid = {"time": time, "lat": np.arange(-20, 21, 5), "lon": np.arange(0, 360, 5)}
    >>> sst = xr.DataArray(np.random.default_rng(0).normal(27, 1, (456, 9, 72)), grid, name="sst")
    >>> int(nlpca.roni(sst).base_start[0])
    1991
    """
    tropics = _sst_anomaly(field, "The relative ONI", _TROPICS)
    nino = _sst_anomaly(field, "Niño-3.4", NINO_BOXES["3.4"])
    require_monthly(nino, "The relative ONI")
    years, first_whole, last_whole = _years_of(nino)
    start = max(min(_RELATIVE_BASE_START, last_whole - _BASE_YEARS + 1), first_whole)
    pair = xr.concat([nino, nino - tropics], "series", coords="minimal", compat="override")
    pair = _departures(pair, np.full_like(years, start))
    first, last = int(pair.base_start[0]), int(pair.base_end[0])
    scaled = np.union1d(np.arange(first, last + 1), years[np.isin(years, _SCALE_YEARS)])
    if first_whole > _SCALE_YEARS[0] or last_whole < _SCALE_YEARS[-1]:
        _log.warning(
            "The record lacks some of 1950-2020, so RONI's base is %d-%d, and its scale's %d-%d.",
            *(first, last, scaled[0], scaled[-1]),
        )
    year, month = pair.time.dt.year, pair.time.dt.month
    base = pair.where(pair.notnull().all("series") & year.isin(scaled))
    groups = month if last - first + 1 >= _YEARS_FOR_MONTHLY_SCALE else xr.ones_like(month)
    spread = base.groupby(groups).std([dim for dim in base.dims if dim != "series"])
    scale = (spread.isel(series=0) / spread.isel(series=1)).sel(month=groups).drop_vars("month")
    index = running_mean(pair.isel(series=1) * scale, 3)
    title = "Relative Oceanic Niño Index"
    return as_index(index, "roni", field, ahead=1, long_name=title, units="degC")


def _sst_anomaly(field: xr.DataArray, title: str, edges: Edges) -> xr.DataArray:
    return in_celsius(box_anomaly(dated_map(field, title, "temperature"), title, edges), field)


def _years_of(series: xr.DataArray) -> tuple[np.ndarray, int, int]:
    """Every year that a monthly record touches, and the first and last that it holds whole."""
    months = month_number(series.time)
    first, last = int(months.min()), int(months.max())
    return np.arange(first // 12, last // 12 + 1), (first + 11) // 12, (last + 1) // 12 - 1


def _departures(series: xr.DataArray, starts: np.ndarray) -> xr.DataArray:
    """Monthly departures from 30-year bases, which begin in `starts`, one a year."""
    years, first_whole, last_whole = _years_of(series)
    ends = starts + _BASE_YEARS - 1
    if last_whole - first_whole + 1 < _BASE_YEARS:
        starts, ends = np.full_like(years, years[0]), np.full_like(years, years[-1])
        _log.warning(
            "The record is shorter than 30 years, so the base is all of %d-%d.", years[0], years[-1]
        )
    table, rows = by_calendar_year(series)
    table = table.reshape(-1, 12, *table.shape[1:])
    departures = np.empty_like(table)
    for start, end in set(zip(starts, ends, strict=True)):
        base = np.ma.masked_invalid(table[start - years[0] : end - years[0] + 1])
        departures[starts == start] = table[starts == start] - base.mean(axis=0).filled(np.nan)
    values = departures.reshape(-1, *table.shape[2:])[rows]
    bases = {"base_start": ("time", starts[rows // 12]), "base_end": ("time", ends[rows // 12])}
    return series.transpose("time", ...).copy(data=values).assign_coords(bases)
