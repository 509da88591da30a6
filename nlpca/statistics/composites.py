"""The mean maps of the seasons in which an index is high or low, and how the two differ."""

import logging
from typing import Any

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import SIGNED_PHASES, attrs_of, phases_of
from nlpca.errors import InputError
from nlpca.grids.axes import as_field
from nlpca.grids.maps import as_maps
from nlpca.options import check_number, check_share
from nlpca.preprocess.regressors import less_member_means, without_offsets
from nlpca.statistics.jackknifed import blocks_for, estimate, tested
from nlpca.statistics.regression import Pair
from nlpca.statistics.significance import regress_columns, significant
from nlpca.tiles.sums import column_means
from nlpca.times.averaging import seasonal_means
from nlpca.times.axis import TimeAxis
from nlpca.times.calendar import WRITTEN_MONTH, years_name
from nlpca.times.pairing import dated_axis
from nlpca.times.periods import Season, season_months
from nlpca.times.steps import MONTH

_log = logging.getLogger(__name__)


def composites(
    anom: xr.DataArray,
    index: xr.DataArray,
    *,
    season: Season | None = "NDJ",
    threshold: float = 1.0,
    false_discovery_rate: float | None = 0.05,
) -> xr.Dataset:
    """Average a field over the seasons in which an index is high, and those in which it is low.

    The composites are those of Monahan (2001). With x the index's seasonal mean, standardised,
    their parts are the maps a1 and a2 for which a1 x + a2 (x^2 - mean x^2), averaged over the same
    seasons, gives both composites less the mean of all seasons. So the parts do not depend on the
    anomalies' base period. That definition of them is this project's own.

    Parameters
    ----------
    anom : xarray.DataArray
        Anomalies with any time step, (time, lat, lon).
    index : xarray.DataArray
        Any series, (time,). It is matched to the field by date, as in `regress`. If both have
        ensemble members, these are pooled, without the offsets between them.
    season : str, sequence of int or None, default "NDJ"
        Consecutive months, by their initials or numbers. Only complete seasons count. With None
        each time is taken by itself, which suits a field of seasonal or annual means.
    threshold : float, default 1.0
        The number of standard deviations that x must exceed, in either direction.
    false_discovery_rate : float or None, default 0.05
        Each composite is tested for differing from the mean of all seasons, as in `regress`, and
        each part for differing from zero, as in `response`. This is the expected share of chance
        cells among the significant ones. None skips the tests.

    Returns
    -------
    xarray.Dataset
        The maps `warm` (high index), `cold` (low index), `antisymmetric` (a1, the linear part) and
        `symmetric` (a2, the nonlinear part), and the numbers of seasons `n_warm` and `n_cold`.
        If every season is in a composite, as with `threshold=0`, the two cannot determine the
        parts, which are then NaN.
        `warm_years` and `cold_years` hold the year of each season's date, which is that of its
        middle month. Their labels `warm_season` and `cold_season` name them, as "1997-98".
        The tests give each map's `NAME_p_value` and `NAME_significant`. With ten seasons or more,
        `symmetric_field_p_value` and `antisymmetric_field_p_value` test each part's whole map.

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=(1981, 2010)))
    >>> maps = nlpca.composites(anom, nlpca.nino_index(anom), season="DJF")
    >>> bool(nlpca.pattern_correlation(maps.warm, maps.cold) < 0)
    True
    """
    check_number("threshold", threshold, zero_allowed=True)
    if false_discovery_rate is not None:
        check_share("false_discovery_rate", false_discovery_rate)
    dated_axis(anom := as_field(anom))
    if season is not None:
        anom = seasonal_means(anom, season_months(season))
    pair = Pair(anom, index, lag=0)
    if pair.labels:
        raise InputError(f"The index has dimensions {index.dims}. Select one series along `time`.")
    anom, axis, means, cells, x = pair.field, pair.axis, pair.matrix, pair.cells, pair.values[0]
    label = anom.attrs.get("season", axis.period if axis.span > MONTH and axis.period else "ALL")
    known, varies = ~np.isnan(x), np.ma.masked_invalid(x).ptp(0).any()
    x = less_member_means(x)
    x = x / x[known].std() if varies else 0 * x
    chosen = {"warm": x > threshold, "cold": x < -threshold}  # each (season, member)
    counts = {f"n_{name}": int(seasons.sum()) for name, seasons in chosen.items()}
    if not all(counts.values()):
        raise InputError(
            f"Of {known.sum()} complete {label} seasons, {counts['n_warm']} have a high index and "
            f"{counts['n_cold']} a low one, but each composite needs one. Use a longer record or a "
            "lower threshold."
        )
    level = without_offsets(means, known)
    warm, cold = (column_means(level[each[known]]) for each in chosen.values())
    membership = np.where(np.isnan(x), np.nan, list(chosen.values()))
    blocks = blocks_for(x, axis.steps) if false_discovery_rate else np.zeros(len(x), int)
    parts = estimate(means, np.array([x, x**2]), membership, blocks)
    _, antisymmetric, symmetric = parts.coefficients[0]
    if np.isnan(symmetric).all():
        _log.warning("These composites do not determine their parts. Use a higher threshold.")
    maps = {"warm": warm, "cold": cold, "antisymmetric": antisymmetric, "symmetric": symmetric}
    source, grid = pair.source, as_maps(warm, anom, pair.n_leading)
    phases = SIGNED_PHASES if "mode" in index.coords else phases_of(index)  # a mode's sign is free
    attrs: dict[str, Any] = {"season": label, **source, **phases}
    variables: dict[str, Any] = dict(counts)
    titles = {"warm": "positive", "cold": "negative"} if phases else {}
    for name, values in maps.items():
        title = f"{titles.get(name, name)} {label} composite"
        about = {"long_name": title, **attrs_of(anom, "units"), **source}
        variables[name] = grid.dims, values.reshape(grid.shape), about
    for name, seasons in chosen.items():
        members = anom["member"].values if pair.n_leading > 1 else None
        names = {f"{name}_season": _season_names(axis, seasons, members)}
        years = axis.time.dt.year.values[np.nonzero(seasons)[0]]
        variables[f"{name}_years"] = xr.DataArray(years, names)
    if false_discovery_rate is not None:
        for term, name in enumerate(("antisymmetric", "symmetric"), 1):
            test = tested(parts, term, grid, cells, false_discovery_rate)
            variables |= {f"{name}_{key}": values for key, values in test.items()}
        p_values = regress_columns(means, membership, axis).p_value
        for name, values in zip(chosen, p_values, strict=True):
            p_value = xr.Variable(grid.dims, values.reshape(grid.shape))
            variables[f"{name}_p_value"] = p_value
            variables[f"{name}_significant"] = significant(p_value, false_discovery_rate, cells)
        attrs["false_discovery_rate"] = false_discovery_rate
    return xr.Dataset(variables, grid.coords, attrs)


def _season_names(axis: TimeAxis, chosen: np.ndarray, members: np.ndarray | None) -> np.ndarray:
    """Each chosen season's year or years, as in 1997-98, or its date if a year has several."""
    names = axis.labels()
    if axis.steps_per_year == 1:
        years = [axis.time.dt.year.values] * 2
        if axis.period:
            starts, ends = axis.edges(axis.steps)
            years = [keys // WRITTEN_MONTH // 12 for keys in (starts, ends - 1)]
        names = np.array(list(map(years_name, *years)))
    seasons, member = np.nonzero(chosen)
    if members is None:
        return names[seasons]
    both = zip(names[seasons], members[member], strict=True)
    return np.array([f"{name} (member {number})" for name, number in both])
