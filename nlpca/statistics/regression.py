"""A field's regression on a series, the maps of its response to one, and what a series leaves."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import attrs_of, source_of
from nlpca.errors import InputError
from nlpca.grids.axes import as_field, map_dims, named
from nlpca.grids.maps import as_maps, in_order_of, samples_first
from nlpca.notices import report_dropped
from nlpca.options import check_count, check_share
from nlpca.preprocess import regressors
from nlpca.preprocess.regressors import LONGEST_LAG, Series, less_member_means, with_members_of
from nlpca.statistics.jackknifed import LEAST_TIMES, blocks_for, estimate, tested
from nlpca.statistics.significance import Regression, regress_columns, significant
from nlpca.tiles.matrix import TiledMatrix
from nlpca.times.axis import TimeAxis
from nlpca.times.pairing import paired

_LEAST_TIMES = 4
_TAPER = 2  # standard deviations, beyond which the tested square levels off
_COLLINEAR = 1e-3  # of a term's size; rounding to float32 leaves far less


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
        over the other's periods. If both have ensemble members, these are pooled, each about its
        own mean.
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
    check_share("false_discovery_rate", false_discovery_rate)
    pair = Pair(field, series, lag)
    values = np.array([_standardised(each, lag, _LEAST_TIMES) for each in pair.values])
    same_gaps = (np.isnan(values) == np.isnan(values[0])).all()
    batches = [values] if same_gaps else values[:, None]
    found = np.concatenate([regress_columns(pair.matrix, x, pair.axis) for x in batches], axis=1)
    maps = dict(zip(Regression._fields, found, strict=True))
    result = pair.labelled(maps, ["slope"], false_discovery_rate)
    p_value = result["p_value"].variable
    return result.assign(significant=significant(p_value, false_discovery_rate, pair.cells))


def response(
    field: xr.DataArray,
    series: xr.DataArray,
    *,
    lag: int = 0,
    given: Series | None = None,
    false_discovery_rate: float = 0.05,
) -> xr.Dataset:
    """Find whether a field answers a high and a low index with mirror images, or is bent.

    With x the standardised series, each cell is fitted by least squares as
    `constant + linear x + quadratic (x^2 - 1)`. The quadratic part is tested by the jackknife over
    blocks of time, which allows for autocorrelation, and for noise whose size follows the series or
    the season. So that one event cannot decide, the test weights times by `x^2 / (1 + x^2 / 4)`.

    Parameters
    ----------
    field : xarray.DataArray
        Anomalies, (time, lat, lon), without their annual cycle and any trend.
    series : xarray.DataArray
        An index, (time,), or a model's `scores()`. It is matched to the field by date, and ensemble
        members are pooled; see `regress`.
    lag : int, default 0
        How many of its time steps the field comes after the series. Negative means before.
    given : xarray.DataArray, or a list, dict or Dataset of them, optional
        Other series to hold fixed. They and their squares join the fit, at the series' own times.
    false_discovery_rate : float, default 0.05
        The expected share of a map's significant cells that are so by chance.

    Returns
    -------
    xarray.Dataset
        The maps `linear` and `quadratic`, in the field's units, and the quadratic part's `p_value`
        and `significant`. `field_p_value` tests its whole area-weighted map at once, and so says
        whether the response is nonlinear at all. The p-values are NaN if the record spans under
        nine e-folding times of the series, as when that is mostly a trend.

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=60))
    >>> result = nlpca.response(anom, nlpca.nino_index(anom))
    >>> result.quadratic.dims, bool(result.field_p_value < 0.05)
    (('lat', 'lon'), True)
    """
    check_share("false_discovery_rate", false_discovery_rate)
    pair = Pair(field, series, lag, given)
    grid, found = as_maps(np.empty(pair.matrix.shape[1]), pair.field, pair.n_leading), []
    for values in pair.values:
        x = _standardised(values, lag, LEAST_TIMES)
        terms = _response_terms(x, pair.given)
        instruments = np.array([x, x**2 / (1 + (x / _TAPER) ** 2), *terms[2:]])
        blocks = blocks_for(x, pair.axis.steps)
        _, linear, quadratic = estimate(pair.matrix, terms, terms, 0 * blocks).coefficients[0, :3]
        estimates = estimate(pair.matrix, terms, instruments, blocks)
        test = tested(estimates, 2, grid, pair.cells, false_discovery_rate)
        found.append({"linear": linear, "quadratic": quadratic, **test})
    maps = {name: np.array([each[name] for each in found]) for name in found[0]}
    whole = maps.pop("field_p_value")
    result = pair.labelled(maps, ["linear", "quadratic"], false_discovery_rate)
    others = {dim: size for dim, size in result["linear"].sizes.items() if dim not in pair.cells}
    return result.assign(field_p_value=(list(others), whole.reshape(list(others.values()))))


def regress_out(
    field: xr.DataArray, series: Series, degree: int = 1, *, lags: int | Sequence[int] = 0
) -> xr.DataArray:
    """Take from each cell its least-squares fit to other series, as for a field without ENSO.

    To refit this in each fold of a validation, to apply it to new data, or for `CoupledModes`,
    use `Preparation(regress_out=series)`.

    Parameters
    ----------
    field : xarray.DataArray
        Anomalies, (time, lat, lon). Ensemble members share one fit, whatever their offsets.
    series : xarray.DataArray, or a list, dict or Dataset of them
        Indices, or a model's `scores()`. They are put on the field's times, as by `match_months`.
    degree : {1, 2, 3}
        The highest power of each series in the fit. 2 also removes a nonlinear `response`.
    lags : int or sequence of int, default 0
        How many of its time steps the field comes after the series. All are fitted together.

    Returns
    -------
    xarray.DataArray
        The residual, with a mean of zero, at the times for which every series has every lag. A
        field that is on disk stays lazy.

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=20))
    >>> rest = nlpca.regress_out(anom, index := nlpca.nino_index(anom))
    >>> bool(abs(nlpca.regress(rest, index).slope).max() < 1e-5)
    True
    """
    listed, lags = regressors.as_list(series, "series"), regressors.checked_lags(lags, degree)
    standard, n_leading = samples_first(field, sample_dims(named(field), listed[0])[0])
    terms = regressors.terms_at(standard, n_leading, listed, lags, degree)
    standard, terms = regressors.where_known(standard, terms)
    fit = regressors.fit_terms(standard, terms)
    return in_order_of(field, regressors.without_terms(standard, terms, fit))


class Pair:
    """A field as a (time x member, cell) `matrix`, and series as (series, time, member) `values`.

    `given` holds further series and their squares in that form. Its gaps are gaps in `values` too.
    """

    def __init__(
        self, field: xr.DataArray, series: xr.DataArray, lag: int, given: Series | None = None
    ) -> None:
        check_count("lag", lag, least=-LONGEST_LAG, most=LONGEST_LAG)
        field, series = as_field(field), named(series)
        samples = sample_dims(field, series)
        series = with_members_of(field, series).transpose(*samples, ...)
        self.n_leading = len(samples)
        self.cells = map_dims(field) or tuple(dim for dim in field.dims if dim not in samples)
        unaveraged = TimeAxis.of(field, samples[0])
        field, matched = paired(field, series, samples[0], lag)
        self.field = field.transpose(*samples, ..., *self.cells)
        self.matrix = TiledMatrix.of(self.field.data, len(samples))
        self.axis = TimeAxis.of(field, samples[0])
        shape = len(self.field), len(self.matrix) // len(self.field)
        self.values = matched.transpose(..., *samples).values.astype(float).reshape(-1, *shape)
        self.given = np.empty((0, *shape))
        if given is not None:
            # If the series has the longer step, the field's averaging has taken the lag already.
            is_averaged = self.axis.is_dated and self.axis.span > unaveraged.span
            listed, lags = regressors.as_list(given, "given"), [0 if is_averaged else lag]
            terms = regressors.terms_at(self.field, len(samples), listed, lags, degree=2)
            self.given = np.moveaxis(terms.values.reshape(*shape, -1), -1, 0)
            gaps = np.isnan(self.given).any(axis=0)
            report_dropped((~gaps).sum(), gaps.size, "maps, at which a given series has no value")
            self.values[:, gaps] = np.nan
        self.labels: Any = {dim: matched[dim].values for dim in series.dims[len(samples) :]}
        title = str(series.attrs.get("long_name") or series.name or "the series")
        self.attrs = {"series": title, "lag": int(lag)}
        self.source = source_of(series) | source_of(field)

    def labelled(self, maps: dict[str, np.ndarray], in_units: list[str], rate: float) -> xr.Dataset:
        """(series, cell) `maps` on the field's grid. Those named `in_units` get its units."""
        result = xr.Dataset(attrs=self.attrs | {"false_discovery_rate": rate} | self.source)
        for name, values in maps.items():
            result[name] = as_maps(values, self.field, self.n_leading, **self.labels)
            result[name].attrs = dict(self.source)
        for name in in_units:
            long_name = str(self.field.attrs.get("long_name") or self.field.name or name)
            result[name].attrs |= {"long_name": long_name, **attrs_of(self.field, "units")}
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


def _standardised(values: np.ndarray, lag: int, least: int) -> np.ndarray:
    if np.isinf(values).any():
        raise InputError("The series holds infinite values. Turn them into NaN.")
    known, centred = ~np.isnan(values), less_member_means(values)
    if (count := known.any(axis=1).sum()) < least or not np.ma.masked_invalid(values).ptp(0).any():
        raise InputError(
            f"At lag {lag} the series and the field share {count} times. A regression needs at "
            f"least {least}, over which the series varies."
        )
    return centred / centred[known].std()


def _response_terms(x: np.ndarray, given: np.ndarray) -> np.ndarray:
    """(term, time, member): x, its square, and an orthogonal basis of what is `given`."""
    known = ~np.isnan(x)
    others = given[:, known] - given[:, known].mean(axis=1, keepdims=True)
    _, sizes, axes = np.linalg.svd(others / np.sqrt(known.sum()), full_matrices=False)
    rows = np.vstack([x[known], x[known] ** 2 - 1, axes[sizes > _COLLINEAR] * np.sqrt(known.sum())])
    rank = np.linalg.matrix_rank(rows / np.sqrt(known.sum()), _COLLINEAR)
    if rank < len(rows) or known.sum() < 2 * len(rows):
        raise InputError(
            "The series and its square cannot be told apart from each other, or from what is "
            "given. It needs more than two values, and more times or fewer given series."
        )
    terms = np.full((len(rows), *x.shape), np.nan)
    terms[:, known] = rows
    return terms
