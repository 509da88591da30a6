"""The months for which ECMWF's and Copernicus's forecasts and accumulations are valid."""

import numpy as np
import xarray as xr

from nlpca.conventions.names import names_axis
from nlpca.times.calendar import (
    DAY,
    is_dates,
    is_month_start,
    month_number,
    month_starts,
    seconds_of,
    shifted,
)

_COUNTED_FROM_ONE = ("forecastMonth", "leadtime_month", "fcmonth")
_SYMBOLS = {"s": "seconds", "min": "minutes", "h": "hours", "hr": "hours", "d": "days"}
_DATES = ("time", "valid_time")
MONTHLY_FORECASTS = ("fcmean", "hcmean")  # GRIB's data types for a seasonal forecast's means


def with_valid_dates(field: xr.DataArray) -> xr.DataArray:
    """A field with decoded dates and its own axis names, dated by the periods that it describes."""
    for name, coord in field.coords.variables.items():
        units = _SYMBOLS.get(str(coord.attrs.get("units")))
        if units and names_axis(name, coord, "lead"):
            field = field.assign_coords({name: field[name].assign_attrs(units=units).variable})
    coords = field.coords.variables
    for name in _COUNTED_FROM_ONE:
        if name in coords and coords[name].dtype.kind in "iuf" and coords[name].values.min() > 0:
            counted = field[name].assign_attrs(units="months", first_month=1)
            if name == "forecastMonth":  # ECMWF's valid time beside it is the month's end
                field = field.drop_vars("valid_time", errors="ignore")
            return field.assign_coords({name: counted.variable})
    # cfgrib gives every field a start `time`, a `step` and their sum, `valid_time`.
    if "step" not in coords or not all(n in coords and is_dates(coords[n]) for n in _DATES):
        return field
    start, valid = (coords[name].to_base_variable() for name in _DATES)
    seconds = [dates.copy(data=seconds_of(dates)) for dates in (start, valid)]
    ahead = seconds[1] - seconds[0]
    if is_chain_of_steps(*seconds):
        places = (xr.Variable("valid", at.ravel()) for at in np.indices(valid.shape))
        field = field.isel(dict(zip(valid.dims, places, strict=True)))
        field = field.drop_vars(["time", "step", "valid_time"]).rename(valid="time")
        return field.assign_coords(time=valid.values.ravel())
    if coords["step"].size == 1 and ahead.values.max() <= DAY:
        # A reanalysis accumulates over a short forecast, which may start in the month before.
        field = field.squeeze("step") if "step" in field.dims else field
        dates = field["valid_time"].variable
        return field.drop_vars(["step", "valid_time"]).assign_coords(time=dates)
    declared = field.attrs.get("GRIB_dataType") in MONTHLY_FORECASTS
    if declared or (ahead.values.min() >= 28 * DAY and np.all(is_month_start(valid))):
        # The step of a monthly mean runs to the end of its month.
        months = month_starts(month_number(shifted(valid, -1)))
        return field.assign_coords(valid_time=(valid.dims, months, valid.attrs))
    return field


def is_chain_of_steps(start: xr.Variable, valid: xr.Variable) -> bool:
    """Whether (start, step) times, in seconds, are one record, as ERA5's hourly accumulations are.

    Such forecasts last at most a day, and no two of them are valid at the same time.
    """
    is_table = valid.ndim == 2 and min(valid.shape) > 1
    return is_table and len(np.unique(valid)) == valid.size and (valid - start).values.max() <= DAY
