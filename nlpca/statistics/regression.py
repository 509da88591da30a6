"""The map of a field's regression on a series, and where it is significant."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import attrs_of, source_of
from nlpca.errors import InputError
from nlpca.grids.axes import as_field, map_dims, named
from nlpca.grids.maps import as_maps
from nlpca.options import check_count, check_share
from nlpca.statistics.significance import Regression, regress_columns, significant
from nlpca.tiles.matrix import TiledMatrix
from nlpca.times.axis import TimeAxis
from nlpca.times.pairing import paired

_LONGEST_LAG = 10**5
_LEAST_TIMES = 4


def regress(
    field: xr.DataArray, series: xr.DataArray, lag: int = 0, *, false_discovery_rate: float = 0.05
) -> xr.Dataset:
    """Regress each cell of a field on a series, and find where the relation is significant.

    The slope is cov(field(t + lag), series(t)) / std(series). Its p-value allows for the
    autocorrelation of both: it is that of the random-phase test of Ebisuzaki (1997), in closed
    form. `significant` then allows for the number of cells (Benjamini and Hochberg 1995).

    Parameters
    ----------
    field : xarray.DataArray
        Anomalies, (time, lat, lon). Remove the annual cycle first, and any trend that is not of
        interest. Each cell uses the times at which both it and the series have a value.
    series : xarray.DataArray
        An index, (time,), or a model's `scores()`, which give a map for each mode. It is matched
        to the field by date, in any calendar, and whichever has the shorter time step is averaged
        over the other's periods. If both have ensemble members, these are pooled.
    lag : int, default 0
        How many of its time steps the field comes after the series. Negative means before.
    false_discovery_rate : float, default 0.05
        The expected share of a map's significant cells that are so by chance. It is also the
        chance that a map of an unrelated field has any.

    Returns
    -------
    xarray.Dataset
        The maps `slope`, in the field's units per standard deviation of the series,
        `correlation`, `p_value` (two-sided, for each cell by itself) and `significant`.

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=30))
    >>> result = nlpca.regress(anom, nlpca.nino_index(anom), lag=1).sel(lat=0, lon=220)
    >>> bool(result.slope > 0), bool(result.significant)
    (True, True)
    """
    check_count("lag", lag, least=-_LONGEST_LAG, most=_LONGEST_LAG)
    check_share("false_discovery_rate", false_discovery_rate)
    field, series = as_field(field), named(series)
    samples = sample_dims(field, series)
    field, matched = paired(field, with_members_of(field, series), samples[0], lag)
    field, matched = field.transpose(*samples, ...), matched.transpose(..., *samples)
    own = matched.dims[: -len(samples)]
    n_members = field.shape[1] if len(samples) > 1 else 1
    values = matched.values.astype(float).reshape(-1, len(field), n_members)
    values = np.array([_standardised(each, lag) for each in values])
    matrix, axis = TiledMatrix.of(field.data, len(samples)), TimeAxis.of(field, samples[0])
    same_gaps = (np.isnan(values) == np.isnan(values[0])).all()
    regressions = [
        regress_columns(matrix, each, axis) for each in ([values] if same_gaps else values[:, None])
    ]

    source = source_of(series) | source_of(field)
    title = str(series.attrs.get("long_name") or series.name or "the series")
    labels: dict[Any, Any] = {dim: matched[dim].values for dim in own}
    result = xr.Dataset(
        attrs={"series": title, "lag": int(lag), "false_discovery_rate": false_discovery_rate}
        | source
    )
    for name, maps in zip(Regression._fields, np.concatenate(regressions, axis=1), strict=True):
        result[name] = as_maps(maps, field, len(samples), **labels).assign_attrs(source)
    long_name = str(field.attrs.get("long_name") or field.name or "slope")
    result["slope"].attrs |= {"long_name": long_name, **attrs_of(field, "units")}
    cells = map_dims(field) or field.dims[len(samples) :]
    result["significant"] = significant(result["p_value"].variable, false_discovery_rate, cells)
    return result


def sample_dims(field: xr.DataArray, series: xr.DataArray) -> list[Hashable]:
    """The axis of time that both have, and `member` if both have that too."""
    shared = [dim for dim in series.dims if dim in field.dims and dim != "member"]
    if len(shared) != 1:
        raise InputError(
            f"The series must share one axis with the field, such as `time`, but it has "
            f"{list(series.dims)} and the field {list(field.dims)}. Select a series, or rename "
            "its axis."
        )
    return [*shared, *["member"] * ("member" in field.dims and "member" in series.dims)]


def with_members_of(field: xr.DataArray, series: xr.DataArray) -> xr.DataArray:
    """The series with its members in the field's order, if both have members."""
    if "member" not in field.dims or "member" not in series.dims:
        return series
    have, wanted = series.get_index("member"), field.get_index("member")
    if have.equals(wanted):
        return series
    if not (have.is_unique and wanted.isin(have).all()):
        raise InputError("The series lacks some of the field's members. Select the same in both.")
    return series.isel(member=have.get_indexer(wanted))


def _standardised(values: np.ndarray, lag: int) -> np.ndarray:
    if np.isinf(values).any():
        raise InputError("The series holds infinite values. Turn them into NaN.")
    known = ~np.isnan(values)
    if (count := known.any(axis=1).sum()) < _LEAST_TIMES or not np.ptp(values[known]):
        raise InputError(
            f"At lag {lag} the series and the field share {count} times. A regression needs at "
            f"least {_LEAST_TIMES}, over which the series varies."
        )
    return (values - values[known].mean()) / values[known].std()
