"""The dates for which a forecast is valid, and the step of its values."""

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.times.calendar import (
    DAY,
    calendar_of,
    date_keys,
    is_dates,
    month_number,
    month_starts,
    seconds_of,
    unit_of,
)
from nlpca.times.steps import SHORTEST_MONTH, Step

_SECONDS_IN = {"week": 7 * DAY, "day": DAY, "hour": 3600, "minute": 60, "second": 1}
_MONTHS_IN = {"year": 12, "month": 1}
LEAD_UNITS = (*_MONTHS_IN, *_SECONDS_IN)


def valid_time(field: xr.DataArray) -> xr.DataArray:
    """The date that each map describes: its `time`, or for a forecast its start plus its `lead`."""
    coords = field.coords
    if "lead" in coords or "lead" in field.dims:
        for name in ("valid_time", "time", *coords):
            if name in coords and is_dates(dates := field[name]):
                marked = name == "valid_time" or dates.attrs.get("standard_name") == "time"
                if "lead" in dates.dims or (marked and "lead" not in field.dims):
                    return dates.reset_coords(drop=True)
    if "time" not in coords:
        raise InputError(
            f"The data has no dates: its axes are {list(field.dims)}. Give it a `time` coordinate."
        )
    time = field["time"].reset_coords(drop=True)
    numbers = month_number(time)  # which refuses anything but dates
    has_one_lead = "lead" in coords and not field["lead"].ndim and bool(field["lead"])
    if "lead" not in field.dims and not has_one_lead:
        return time
    lead = field["lead"].reset_coords(drop=True)
    unit = unit_of(lead)
    if unit in _MONTHS_IN and lead.dtype.kind != "m":
        ahead = lead * _MONTHS_IN[unit] - lead.attrs.get("first_month", 0)
        months = time.copy(data=numbers) + np.floor(ahead).astype(int)
        return months.copy(data=month_starts(months.values)).drop_attrs()
    if lead.dtype.kind != "m":
        if unit not in _SECONDS_IN:
            raise InputError(
                "The forecast's leads have no known unit, so its valid dates are unknown. Add a "
                "`valid_time` coordinate, or set the lead's attrs['units'] to 'months' (0 for the "
                "starting month), 'years', 'days' or 'hours'."
            )
        lead = lead.copy(data=np.rint(lead.values * float(_SECONDS_IN[unit])).astype("m8[s]"))
    if time.dtype.kind == "O":
        starts, leads = xr.broadcast(time, lead)
        return starts.copy(data=starts.values + leads.values.astype("m8[us]").astype(object))
    return time + lead


def start_keys(forecast: xr.DataArray) -> np.ndarray:
    """The `date_keys` of the starts along `time`, or of valid dates less their one lead."""
    time, lead = forecast["time"], forecast["lead"]
    if time.attrs.get("standard_name") == "time" and lead.size == 1:
        back = (-lead).assign_attrs(lead.attrs, first_month=-lead.attrs.get("first_month", 0))
        coords = {"time": time.values, "lead": back.variable}
        time = valid_time(xr.DataArray(np.zeros((time.size, 1)), coords))
    return date_keys(time).ravel()


def lead_step(lead: xr.DataArray, valid: xr.DataArray) -> Step:
    """The step of a forecast's values, from its leads and its `valid` dates.

    It must not change when some leads are selected: every seventh day is still a daily value.
    """
    unit, seconds = unit_of(lead), seconds_of(valid)
    along = valid.dims.index("lead") if valid.sizes.get("lead", 1) > 1 else None
    gaps = np.diff(np.sort(seconds, along), axis=along or 0).ravel()
    if unit in _MONTHS_IN or (gaps >= SHORTEST_MONTH).all():
        return Step.of_months(_MONTHS_IN.get(unit, 1), int(month_number(valid).min()))
    length = 7 * DAY if unit == "week" else int(np.gcd.reduce([DAY, *gaps]))
    return Step(calendar_of(valid), length, int(seconds.min() // DAY * DAY % length))


def is_forecast(data: xr.DataArray) -> bool:
    """Whether the data has leads, and says for which dates they are valid."""
    try:
        return ("lead" in data.coords or "lead" in data.dims) and valid_time(data) is not None
    except InputError:
        return False
