"""The mean annual cycle, and departures from it."""

import xarray as xr

from nlpca.errors import InputError
from nlpca.grids.axes import as_field
from nlpca.grids.maps import map_dates, samples_first
from nlpca.grids.regions import Span
from nlpca.preprocess.annual_cycle import fit_cycle
from nlpca.preprocess.preparation import Preparation
from nlpca.preprocess.trends import Detrend, trend_degree


def climatology(field: xr.DataArray, *, base: Span = None) -> xr.DataArray:
    """The mean annual cycle, to save or to subtract from other data.

    Monthly data gets each calendar month's mean. Finer data gets a smooth cycle: the least-squares
    fit of a mean and four annual harmonics (Narapusetty et al. 2009), for each time of day.

    Parameters
    ----------
    field : xarray.DataArray
        Raw values with dates. Ensemble members are pooled.
    base : (first, last), optional
        The years to use, both included. By default all.

    Returns
    -------
    xarray.DataArray
        In float64: (month, lat, lon), for daily or weekly data (dayofyear, lat, lon), and for data
        finer than daily (dayofyear, hour, lat, lon).

    Examples
    --------
    >>> import nlpca
    >>> nlpca.climatology(nlpca.simulated_pacific(), base=(1961, 1990)).dims
    ('month', 'lat', 'lon')
    """
    field, n_leading = samples_first(field)
    return fit_cycle(field, n_leading, map_dates(field, n_leading), base, two_years_needed=False)


def anomalies(
    field: xr.DataArray,
    *,
    climatology: xr.DataArray | None = None,
    base: Span = None,
    by_member: bool | None = None,
    detrend: Detrend = False,
    check_range: bool = True,
) -> xr.DataArray:
    """The field less its mean annual cycle, and if asked less its trend.

    To treat new data as the fitted data was treated, use `Preparation`, which remembers both.

    Parameters
    ----------
    field : xarray.DataArray
        Raw values with dates. A forecast goes by the dates for which it is valid.
    climatology : xarray.DataArray, optional
        That of other data, as for a forecast, whose own mean would erase its signal. The result is
        then on its grid and in its units. By default the field's own, which takes two years.
    base : (first, last), optional
        The years of the field's own climatology. By default all.
    by_member : bool, optional
        True gives each ensemble member its own climatology and trend; see `Preparation`.
    detrend : {False, True, 1, 2, 3, "global_mean"}
        Also remove each cell's least-squares polynomial of this degree in time (True is 1), or
        each map's area-weighted mean.
    check_range : bool
        Whether to refuse a field that lies absurdly far from the given `climatology`.

    Returns
    -------
    xarray.DataArray
        With the field's axes and precision; the subtraction is as exact as in float64.

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(), detrend=2)
    >>> bool(abs(anom.mean("time")).max() < 1e-4)
    True
    """
    field = as_field(field)  # so the result ascends in time, whatever the order given
    if climatology is None:
        return Preparation(base=base, by_member=by_member, detrend=detrend).fit_transform(field)
    if base is not None:
        raise InputError("Give either climatology or base: a climatology has its base already.")
    if by_member:
        raise InputError("Give either climatology or by_member=True, which takes each one's own.")
    if trend_degree(detrend):
        raise InputError(
            "A trend fitted to the new data would erase its signal, and a climatology holds none. "
            f"Use nlpca.Preparation(detrend={detrend!r}).fit(old).transform(new), which carries "
            "the old data's trend on."
        )
    preparation = Preparation.from_climatology(climatology, by_member=by_member, detrend=detrend)
    return preparation.transform(field, check_range=check_range)
