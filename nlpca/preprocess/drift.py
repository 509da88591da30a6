"""Removing a dynamical model's drift from its forecasts."""

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import attrs_of, source_of
from nlpca.conventions.units import conversion
from nlpca.errors import InputError
from nlpca.grids.axes import as_field
from nlpca.grids.regridding import on_fitted_grid
from nlpca.preprocess.matching import converted
from nlpca.times.axis import TimeAxis
from nlpca.times.calendar import DAY, date_keys, elapsed, month_number
from nlpca.times.pairing import at_valid_times

_LEAST_YEARS = 2
_NEAR = 3.5 * DAY  # so that starts on one day of the week find each other
_NEAR_IF_MONTHLY = 7 * DAY
_MONTHLY_GAP = 21 * DAY  # the least between starts that come once a month, give or take a week
_YEAR = 365 * DAY


def remove_drift(
    forecast: xr.DataArray,
    *,
    hindcasts: xr.DataArray | None = None,
    observed: xr.DataArray | None = None,
) -> xr.DataArray:
    """Subtract a dynamical model's own mean state, which drifts with the lead, from its forecast.

    For each start and lead, that is the mean of the hindcasts that start at the same time of
    another year: in the same month or, for steps shorter than a month, within a week. If a month
    has several starts, they are those nearest the same day and within three. Leaving out the
    start's own year keeps the verification honest.

    With `observed`, the start's own year counts too, if it is among the hindcasts. The observed
    mean of the other years is low whenever that year is high, which would give a forecast without
    skill a negative correlation. With n years, the hindcasts' squared error is then too small by
    one part in n, and that of the climatology in `verify_forecast` by up to two.

    Parameters
    ----------
    forecast : xarray.DataArray
        A field or an index along `lead`, with one start or several along `time`, and any members.
    hindcasts : xarray.DataArray, optional
        The same model's forecasts from other years, with the same grid and leads. By default
        `forecast` is itself such a set.
    observed : xarray.DataArray, optional
        Observations with the forecast's time step or a shorter one. Their mean over the same years
        is put in place of the model's, so that the result is like them: raw if they are raw, in
        their units and on their grid, which the forecast's must cover. Hindcasts without an
        observation are then not used.

    Returns
    -------
    xarray.DataArray
        With the axes of `forecast`: its anomalies or, with `observed`, the corrected forecast.

    Examples
    --------
    >>> import nlpca, xarray as xr
    >>> starts = xr.date_range("2001-05", periods=3, freq="12MS")
    >>> runs = xr.DataArray([[0, 10], [1, 11], [5, 15.0]], {"time": starts, "lead": [0, 1]})
    >>> nlpca.remove_drift(runs).values.tolist()
    [[-3.0, -3.0], [-1.5, -1.5], [4.5, 4.5]]
    """
    runs = _with_starts(forecast, "forecast")
    past = runs if hindcasts is None else _with_starts(hindcasts, "hindcasts")
    if not np.isin(runs["lead"], past["lead"]).all():
        raise InputError(
            f"The hindcasts have the leads {past['lead'].values}, but the forecast has "
            f"{runs['lead'].values}. Select the leads that both have."
        )
    past = past.sel(lead=runs["lead"].values)
    past = past.mean("member", keep_attrs=True) if "member" in past.dims else past
    if observed is None:
        past = _on_grid_of(past, runs, "the forecast")
        result = runs - _mean_of_years(_in_units_of(past, runs), runs, own_year=False)
        result.attrs = attrs_of(runs, "units", "source")
    else:
        observed = as_field(observed)
        if "member" in observed.dims:
            raise InputError("`observed` must be one record. Select one of its members.")
        truth = at_valid_times(observed, past)
        if truth.isnull().all():
            raise InputError(
                "`observed` has no time in common with the hindcasts. Give their years."
            )
        runs, past = (
            _in_units_of(_on_grid_of(each, observed, "the observed field"), observed)
            for each in (runs, past)
        )
        result = runs - _mean_of_years(past - truth.variable, runs, own_year=True)
        result.attrs = observed.attrs | source_of(runs)
    result = result.rename(forecast.name).transpose(*runs.dims)
    return result if "time" in as_field(forecast).dims else result.squeeze("time")


def _with_starts(runs: xr.DataArray, name: str) -> xr.DataArray:
    runs = as_field(runs)
    if "lead" not in runs.dims or "time" not in runs.coords or "lead" in runs["time"].dims:
        raise InputError(
            f"Drift goes by start and lead, so `{name}` needs an axis `lead` and its start dates "
            f"as `time`, but its axes are {list(runs.dims)}."
        )
    return runs if "time" in runs.dims else runs.expand_dims("time")


def _on_grid_of(field: xr.DataArray, other: xr.DataArray, whose: str) -> xr.DataArray:
    grid = other.isel(
        dict.fromkeys(("time", "member", "lead"), 0), drop=True, missing_dims="ignore"
    )
    scalars = [name for name, coord in grid.coords.items() if not coord.ndim]
    return on_fitted_grid(field, grid.drop_vars(scalars), whose) if grid.ndim else field


def _in_units_of(field: xr.DataArray, other: xr.DataArray) -> xr.DataArray:
    """The field in the other's units, if both declare theirs."""
    return converted(field, *conversion(field.attrs, other.attrs))


def _mean_of_years(past: xr.DataArray, runs: xr.DataArray, *, own_year: bool) -> xr.Variable:
    """For each start of `runs`, the mean of `past` over the starts at that time of year."""
    alike, is_other_year = _same_time_of_year(
        runs["time"], past["time"], by_month=not TimeAxis.of(runs).is_submonthly
    )
    others = alike & is_other_year
    if (few := others.sum(1) < _LEAST_YEARS).any():
        raise InputError(
            f"The drift of the start on {str(runs['time'].values[few][0])[:10]} needs hindcasts "
            f"from that time of the calendar in at least {_LEAST_YEARS} other years. Give the "
            "whole set as `hindcasts`."
        )
    weights = xr.DataArray(
        (alike if own_year else others).astype(past.dtype), dims=("start", "time")
    )
    past = xr.DataArray(past.variable)
    count = xr.dot(weights, past.notnull().astype(past.dtype), optimize=True)
    total = xr.dot(weights, past.fillna(0), optimize=True)
    return (total / count.where(count > 0)).rename(start="time").variable


def _same_time_of_year(
    wanted: xr.DataArray, had: xr.DataArray, *, by_month: bool
) -> tuple[np.ndarray, np.ndarray]:
    """(wanted, had): which start of each year stands for each wanted one, and if in another."""
    months = [month_number(starts) for starts in (wanted, had)]
    is_same_month = months[0][:, None] % 12 == months[1] % 12
    if by_month and all(len(np.unique(own)) == len(own) for own in months):
        return is_same_month, months[0][:, None] != months[1]
    seconds = [elapsed(date_keys(starts), "noleap") for starts in (wanted, had)]
    near = _NEAR_IF_MONTHLY if (np.diff(seconds[1]) >= _MONTHLY_GAP).all() else _NEAR
    apart = np.subtract.outer(*seconds)
    years = np.rint(apart / _YEAR)
    off = np.abs(apart - years * _YEAR)
    if by_month:  # leads count from the start's month, so a day earlier can be a month earlier
        off = np.where(is_same_month, off, np.inf)
    # Starts are in order, so the nearest of a year is nearer than both of its neighbours.
    before, after = (np.pad(off, ((0, 0), pad), constant_values=np.inf) for pad in ((1, 0), (0, 1)))
    return (off <= near) & (off <= before[:, :-1]) & (off <= after[:, 1:]), years != 0
