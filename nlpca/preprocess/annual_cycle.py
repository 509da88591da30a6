"""Fitting the mean annual cycle, and subtracting it."""

from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import SPREAD
from nlpca.errors import InputError
from nlpca.grids.axes import as_field, picked
from nlpca.grids.maps import as_maps
from nlpca.grids.regions import Span
from nlpca.memory import require_memory
from nlpca.notices import warn_of_gap
from nlpca.preprocess.matching import sampled_spread
from nlpca.tiles.chunks import map_tiles
from nlpca.tiles.matrix import TiledMatrix
from nlpca.tiles.sums import group_means, least_squares_and_gaps, mean_map
from nlpca.times.axis import TimeAxis, is_submonthly, step_of
from nlpca.times.cadence import Cadence
from nlpca.times.calendar import day_of_year, describe_span, month_number
from nlpca.times.periods import PERIOD

_HARMONICS = 4
_CYCLE_DIMS = ("month", "dayofyear", "hour")
_BASE_IN_FOLDS = "In a cross-validation, two years of the base must lie outside each test block."
_MONTH_OF_DAY = np.repeat(np.arange(12), [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


def fit_cycle(
    field: xr.DataArray, n_leading: int, dates: xr.DataArray, base: Span, *, two_years_needed: bool
) -> xr.DataArray:
    """The climatology of a stack of maps: along `month`, `dayofyear`, or that and `hour`."""
    used = _base_rows(dates, base)
    if two_years_needed:
        _require_two_years(dates, used)
    matrix = TiledMatrix.of(field.data, n_leading).select(rows=used)
    if (per_year := step_of(dates).per_year) <= 12:
        months, groups = np.unique(month_number(dates)[used] % 12 + 1, return_inverse=True)
        means, labels = group_means(matrix, groups, len(months)), {"month": months}
    else:
        means, labels = _harmonic_cycle(matrix, dates[used], per_year)
    normals = as_maps(means, field, n_leading, **labels)
    spread = sampled_spread(matrix, mean_map(means.reshape(-1, matrix.shape[1])))
    normals.name = field.name
    normals.attrs = {**field.attrs, "base": describe_span(dates.values[used]), SPREAD: spread}
    if per_year < 12 and (period := TimeAxis.of(field).period):
        normals.attrs[PERIOD] = period
    return normals


def as_climatology(normals: Any) -> xr.DataArray:
    """A climatology from a file or from xarray's groupby, in the form that `fit_cycle` gives."""
    if isinstance(normals, xr.Dataset) and len(normals.data_vars) == 1:
        (normals,) = normals.data_vars.values()
    month, normals = getattr(normals, "coords", {}).get("month"), as_field(normals)
    if month is not None and month.size == 1 and "month" not in normals.dims:
        # That of annual data has one map, and a standard field drops axes of length one.
        normals = normals.drop_vars("month", errors="ignore").expand_dims(month=[month.item()])
    if normals.sizes.get("time") == 12:
        months = month_number(normals["time"]) % 12 + 1
        normals = normals.assign_coords(time=months).rename(time="month")
    if not {"month", "dayofyear"} & set(normals.xindexes):
        raise InputError(
            f"A climatology needs a `month` or `dayofyear` coordinate, but its axes are "
            f"{list(normals.dims)}. Make it with nlpca.climatology(field)."
        )
    dims = _cycle_dims(normals)
    normals = picked(normals, {dim: np.argsort(normals.indexes[dim]) for dim in dims})
    return normals.transpose(*dims, ...).astype(float).compute()


def cadence_of(normals: xr.DataArray) -> Cadence:
    """What the data that a climatology suits must average, as far as it says."""
    is_monthly = "month" in normals.dims and (np.diff(normals["month"]) == 1).any()
    period = normals.attrs.get(PERIOD, "monthly" if is_monthly else "")
    return Cadence("monthly" if is_monthly and period == "monthly" else "", period)


def cycle_terms(dates: xr.DataArray) -> np.ndarray:
    """(date, term): the shapes that an annual cycle is made of, apart from the constant."""
    if not is_submonthly(dates):
        return _indicators(month_number(dates) % 12)
    hours = _hour_of_day(dates) * (step_of(dates).per_year > 366)
    return np.column_stack([_harmonics(day_of_year(dates))[:, 1:], _indicators(hours)])


def cycle_at(normals: xr.DataArray, dates: xr.DataArray) -> np.ndarray:
    """(date, ...): the climatology at each of some dates."""
    return _flat(normals)[_positions(dates, normals)]


def mean_and_spread(normals: xr.DataArray) -> tuple[xr.DataArray, float]:
    """The raw data's mean map, and its standard deviation about it, as the climatology has them."""
    maps = _flat(normals)
    first_map = normals.isel(dict.fromkeys(_cycle_dims(normals), 0), drop=True)
    mean = first_map.copy(deep=False, data=mean_map(maps).reshape(first_map.shape))
    if SPREAD in normals.attrs:
        return mean, float(normals.attrs[SPREAD])
    return mean, sampled_spread(TiledMatrix.of(maps, 1), mean.values.ravel())


def without_cycle(
    field: xr.DataArray, dates: xr.DataArray, normals: xr.DataArray, scale: float, offset: float
) -> xr.DataArray:
    """`scale * field + offset - normals`, as exact as in float64. Both are on one grid."""
    means = _flat(normals)
    n_leading = field.ndim - means.ndim + 1
    positions = _positions(dates, normals).reshape(field.shape[:n_leading])
    means = means - offset if offset else means

    def departures(block: np.ndarray, place: tuple[slice, ...]) -> np.ndarray:
        here, cells = positions[place[:n_leading]].ravel(), place[n_leading:]
        maps = block.reshape(len(here), *block.shape[n_leading:])
        result, parts = np.empty(maps.shape, maps.dtype), [means[:, *cells]]
        if maps.dtype == np.float32 and len(maps) >= 2 * len(means):
            # Rounded values and then their errors: as exact, and faster if each is used often.
            rounded = parts[0].astype(np.float32)
            parts = [rounded, (parts[0] - rounded).astype(np.float32)]
        # Maps that follow each other in the cycle, as a year's months do, go in one step.
        for start, end in pairwise([0, *np.flatnonzero(np.diff(here) != 1) + 1, len(here)]):
            run = slice(here[start], here[start] + end - start)
            values = maps[start:end] if scale == 1 else maps[start:end] * np.float64(scale)
            for part in parts:
                values = np.subtract(values, part[run], out=result[start:end])
        return result.reshape(block.shape)

    return field.copy(deep=False, data=map_tiles(departures, field.data))


def _harmonic_cycle(
    matrix: TiledMatrix, dates: xr.DataArray, per_year: int
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """A mean and annual harmonics for each time of day, on the days of the year that have data.

    Each day's own mean would keep 1/n of the weather of n years (Narapusetty et al. 2009).
    """
    days, reach = day_of_year(dates), -(-365 // per_year)
    covered = np.unique((np.unique(days)[:, None] + np.arange(-reach, reach + 1) - 1) % 365 + 1)
    sub_daily = per_year > 366
    hours, hour_of_row = np.unique(_hour_of_day(dates) * sub_daily, return_inverse=True)
    if len(hours) > 2 * per_year / 360 + 1:
        raise InputError(
            f"The data falls on {len(hours)} different times of day, too irregular for a daily "
            "cycle. Average it first, as with field.resample(time='D').mean()."
        )
    require_memory(
        16 * len(covered) * len(hours) * matrix.shape[1],
        f"A climatology of {matrix.shape[1]:,} cells at {len(covered) * len(hours):,} times a year",
        "Choose a smaller region, coarsen the grid, or average to days or months.",
    )
    means = np.empty((len(covered), len(hours), matrix.shape[1]))
    has_gaps = np.zeros(matrix.shape[1], bool)
    for hour in range(len(hours)):
        rows = np.flatnonzero(hour_of_row == hour)
        coefficients, gappy = least_squares_and_gaps(matrix.select(rows), _harmonics(days[rows]))
        means[:, hour], has_gaps[gappy] = _harmonics(covered) @ coefficients, True
    # Harmonics say nothing of a month that a cell never has, as under winter ice.
    months, groups = np.unique(_MONTH_OF_DAY[days - 1], return_inverse=True)
    if len(gappy := np.flatnonzero(has_gaps)):
        monthly = group_means(matrix.select(columns=gappy), groups, len(months))
        for month, unseen in zip(months, np.isnan(monthly), strict=True):
            of_month = _MONTH_OF_DAY[covered - 1] == month
            means[np.ix_(of_month, range(len(hours)), gappy[unseen])] = np.nan
    return means, {"dayofyear": covered, **({"hour": hours} if sub_daily else {})}


def _harmonics(days: np.ndarray) -> np.ndarray:
    angles = 2 * np.pi * np.outer(days / 365, np.arange(1, _HARMONICS + 1))
    return np.column_stack([np.ones(len(days)), np.cos(angles), np.sin(angles)])


def _indicators(labels: np.ndarray) -> np.ndarray:
    return (labels[:, None] == np.unique(labels)[1:]).astype(float)


def _hour_of_day(dates: xr.DataArray) -> np.ndarray:
    return dates.dt.hour.values + dates.dt.minute.values / 60


def _cycle_dims(normals: xr.DataArray) -> list[str]:
    return [dim for dim in _CYCLE_DIMS if dim in normals.dims and dim in normals.coords]


def _flat(normals: xr.DataArray) -> np.ndarray:
    return normals.values.reshape(-1, *normals.shape[len(_cycle_dims(normals)) :])


def _base_rows(dates: xr.DataArray, base: Span) -> np.ndarray:
    if base is None:
        return np.arange(dates.size)
    try:
        used = np.flatnonzero(
            TimeAxis.of(dates.assign_coords(time=dates.values)).within(base, "base")
        )
    except InputError as error:
        raise InputError(f"{error} {_BASE_IN_FOLDS}") from error
    years = month_number(dates[used]) // 12
    ends = (base.start, base.stop) if isinstance(base, slice) else base
    asked = [int(str(end).partition("-")[0]) for end in ends if end is not None]
    if any(not years.min() <= year <= years.max() for year in asked):
        warn_of_gap(f"Of base={base} the data covers only {describe_span(dates[used])}.")
    return used


def _require_two_years(dates: xr.DataArray, used: np.ndarray) -> None:
    months = month_number(dates)
    years_of_month = np.bincount(np.unique(months[used]) % 12, minlength=12)
    if years_of_month[months % 12].min() < 2:
        raise InputError(
            "Anomalies need at least two years of each calendar month, but the climatology would "
            f"come from {describe_span(dates[used])}. Use a longer period or base, or pass "
            f"climatology=nlpca.climatology(longer_record). {_BASE_IN_FOLDS}"
        )


def _positions(dates: xr.DataArray, normals: xr.DataArray) -> np.ndarray:
    """Which of the climatology's maps, flattened, goes with each date."""
    labels = normals[normals.dims[0]].values
    per_year = step_of(dates).per_year if (dates.values != dates.values[0]).any() else np.inf
    if normals.dims[0] == "month":
        wanted, reach = month_number(dates) % 12 + 1, 1
    elif per_year <= 12:
        raise InputError(
            "The climatology is daily but the data is monthly. Make the climatology from "
            "open_field(..., resample='monthly')."
        )
    else:
        wanted = dates.dt.dayofyear.values if labels[-1] == 366 else day_of_year(dates)
        reach = int(np.median(np.diff(labels, append=labels[-1] + 1))) + 1
    positions = np.searchsorted(labels, wanted, side="right") - 1
    if (absent := (positions < 0) | (wanted - labels[positions] >= reach)).any():
        raise InputError(
            f"The climatology lacks {normals.dims[0]} {np.unique(wanted[absent])[:12].tolist()}, "
            "which the data has. Make it from a record that covers the whole year."
        )
    if "hour" not in normals.dims:
        return positions
    hours = normals.indexes["hour"].get_indexer(_hour_of_day(dates))
    if hours.min() < 0 or per_year <= 366:
        raise InputError(
            f"The climatology is for {normals.sizes['hour']} times of day, and the data has others "
            "or is daily. Make the climatology from data with the same time step."
        )
    return positions * normals.sizes["hour"] + hours
