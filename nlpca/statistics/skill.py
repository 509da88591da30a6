"""How good forecasts and their probabilities are, and whether one method beats another.

Every measure is a function of sums over the starts. So one pass gives them for each season and
target month, and again without each block of years, which is what the jackknife needs.
"""

from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from nlpca.threads import share_out
from nlpca.times.blocks import equal_blocks, jackknife
from nlpca.times.calendar import month_number

MEASURES = ("correlation", "rmse", "crps", "brier_skill", "reliability", "coverage")
SEASONS = ("all", "DJF", "MAM", "JJA", "SON")
PHASES = xr.DataArray([-1, 0, 1], {"phase": [-1, 0, 1]})
INTERVAL = 0.9  # of a forecast
_CONFIDENCE = 0.95  # of a difference in skill
_N_BINS = 5
_BLOCK_MONTHS = 48  # about one cycle of ENSO, over which errors are alike
_MOST_BLOCKS = 30
_COLUMNS_AT_ONCE = 32  # of leads and cells, each with 25 terms for each start and method

Edge = float | xr.DataArray  # between two phases


def phase_of(values: xr.DataArray, cold: Edge, warm: Edge) -> xr.DataArray:
    """-1 at or below `cold`, 1 at or above `warm`, 0 between, and NaN where `values` is."""
    return (1.0 * (values >= warm) - (values <= cold)).where(values.notnull())


def skewed(z: Any, skew: Any) -> Any:
    """The standardised gamma value at the standard normal's quantile z (Wilson and Hilferty 1931).

    It is (2 / g) ((1 + g z / 6 - g^2 / 36)^3 - 1) for the skewness g, and z itself for g = 0.
    """
    shift = z - skew / 6
    step = skew * shift / 6
    return shift * (1 + step + step**2 / 3)


def normal_forecast(
    mean: xr.DataArray,
    spread: xr.DataArray,
    cold: Edge,
    warm: Edge,
    observed: xr.DataArray | None = None,
    *,
    skew: Edge = 0.0,
    floor: Edge = -np.inf,
) -> xr.Dataset:
    """`forecast`, `low`, `high` and each phase's `probability` for a normal distribution.

    With `observed` there is also each forecast's `crps`, s (z (2 F(z) - 1) + 2 f(z) - 1 / sqrt(pi))
    for the standardised error z, where F and f are the standard normal distribution and density.
    The interval and probabilities, but not the CRPS, are `skewed`. No value is below `floor`.
    """
    centre, lower, upper, skewness, least = (
        _values(each, mean) for each in (mean, cold, warm, skew, floor)
    )
    sigma = _values(spread, mean).clip(min=1e-30)  # a constant series is forecast without error

    def share_below(edge: np.ndarray) -> np.ndarray:
        standard = (edge - centre) / sigma
        root = np.cbrt(1 + skewness * standard / 2)  # this inverts `skewed`
        return ndtr(3 * standard / (1 + root + root**2) + skewness / 6)

    below, above = share_below(lower), 1 - share_below(upper)
    z = ndtri((1 + INTERVAL) / 2)
    low, high = (centre + sigma * skewed(end, skewness) for end in (-z, z))
    unbounded = {"forecast": centre, "low": low, "high": high}
    values = {name: np.maximum(each, least) for name, each in unbounded.items()}
    if observed is not None:
        z = (_values(observed, mean) - centre) / sigma
        density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
        values["crps"] = sigma * (z * (2 * ndtr(z) - 1) + 2 * density - 1 / np.sqrt(np.pi))
    shares = np.stack([below, (1 - below - above).clip(min=0), above], axis=-1)
    variables = {name: (mean.dims, each) for name, each in values.items()}
    variables["probability"] = ((*mean.dims, "phase"), shares)
    return xr.Dataset(variables, mean.coords).assign_coords(phase=PHASES.values)


def ensemble_forecast(
    members: xr.DataArray, cold: Edge, warm: Edge, observed: xr.DataArray
) -> xr.Dataset:
    """What `normal_forecast` gives, for the members' own distribution. NaN members are left out.

    The CRPS is mean |x - observed| - mean |x - x'| / 2, over the members x and x'.
    """
    members = members.transpose(..., "member")
    count = members.count("member").where(lambda n: n > 0)
    ordered = members.copy(data=np.sort(members.values))
    rank = xr.DataArray(np.arange(members.sizes["member"]), dims="member")
    # In sorted members the sum over all pairs is a sum over ranks.
    half_distance = (ordered * (2 * rank + 1 - count)).sum("member") / count**2

    def quantile(share: float) -> xr.DataArray:
        weights = (1 - abs(rank - share * (count - 1))).clip(min=0)
        return (ordered * weights).sum("member").where(count.notnull())

    return xr.Dataset(
        {
            "forecast": members.sum("member") / count,
            "low": quantile((1 - INTERVAL) / 2),
            "high": quantile((1 + INTERVAL) / 2),
            "probability": (phase_of(members, cold, warm) == PHASES).sum("member") / count,
            "crps": abs(members - observed).sum("member", min_count=1) / count - half_distance,
        }
    )


def skill_of(
    methods: dict[str, xr.Dataset],
    observed: xr.DataArray,
    phase: xr.DataArray,
    *,
    reach: int,
    valid: xr.DataArray,
    normal: Edge = 0.0,
) -> xr.Dataset:
    """The measures of `hindcast`, which explains them, over the starts that all methods have.

    `methods` holds results of `normal_forecast` or `ensemble_forecast`: first the one that is
    judged, then the baselines, "climatology" among them. `observed` and its `phase` lie along the
    starts' `time` and any other axes, and `valid` holds their dates. Correlations are those of
    departures from `normal`. `reach` is the longest lead in months.
    """
    observed = observed.reset_coords(drop=True).transpose("time", ...)
    names, frame = list(methods), observed.isel(time=0, drop=True)

    def columns(array: Edge, **trailing: int) -> np.ndarray:
        values = _values(array, observed, **trailing)
        return values.reshape(len(observed), frame.size, *trailing.values())

    months = month_number(observed["time"])
    n_blocks = np.clip((np.ptp(months) + 1) // max(_BLOCK_MONTHS, reach), 1, _MOST_BLOCKS)
    groups = equal_blocks(months, n_blocks) * len(SEASONS) + 1 + (months + 1) % 12 // 3
    targets = columns(xr.DataArray(month_number(valid) % 12, dims=valid.dims))
    truth, centre, phases = columns(observed), columns(normal), columns(phase)
    forecasts = [
        [columns(each[name]) for name in ("forecast", "low", "high", "crps")]
        + [columns(each["probability"], phase=3)]
        for each in methods.values()
    ]

    def scored(first: int) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
        some = np.s_[:, first : first + _COLUMNS_AT_ONCE]
        shared = truth[some], centre[some], phases[some]
        terms = np.stack([_terms([x[some] for x in each], *shared) for each in forecasts], 2)
        terms[~np.isfinite(terms).all((2, 3))] = 0
        sums = _sums(terms, groups[:, None], n_blocks * len(SEASONS))
        sums = sums.reshape(n_blocks, len(SEASONS), *sums.shape[1:])
        sums[:, 0] = sums.sum(1)
        return _results(sums, _sums(terms, targets[some], 12), names.index("climatology"))

    parts, variables = share_out(scored, range(0, frame.size, _COLUMNS_AT_ONCE)), {}
    for name, (dims, _) in parts[0].items():
        values = np.concatenate([part[name][1] for part in parts], axis=-1)
        variables[name] = (*dims, *frame.dims), values.reshape((*values.shape[:-1], *frame.shape))
    labels = {"measure": list(MEASURES), "season": list(SEASONS), "target_month": range(1, 13)}
    labels |= {"model": names, "baseline": names[1:]}
    centres = (np.arange(_N_BINS) + 0.5) / _N_BINS
    return xr.Dataset(variables, {**frame.coords, **labels, "bin": centres}).transpose(..., "bin")


def _results(
    sums: np.ndarray, by_month: np.ndarray, climatology: int
) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
    """Each result's axes and (..., column) values, from (block, season) and (month,) `_sums`."""
    total = sums.sum(0)
    skill = _measures(total, climatology)
    gain = skill[:, :, :1] - skill[:, :, 1:]
    partial = _measures(total - sums, climatology, axis=2)
    without_block = (partial[:, :, :, :1] - partial[:, :, :, 1:]).swapaxes(0, 1)
    errors = [MEASURES.index("rmse"), MEASURES.index("crps")]
    with np.errstate(invalid="ignore", divide="ignore"):
        error, degrees_of_freedom = jackknife(without_block, sums[:, None, :, :1, ..., 0] > 0)
        p_values = stdtr(degrees_of_freedom[errors, 0], (gain / error)[errors, 0])
    half = error * stdtrit(degrees_of_freedom, (1 + _CONFIDENCE) / 2)
    count, predicted, happened = np.split(total[0, ..., -3 * _N_BINS :].swapaxes(1, 2), 3, axis=1)
    divisor = np.where(count > 0, count, np.nan)
    by_baseline, by_bin = ("measure", "season", "baseline"), ("model", "bin")
    return {
        **{name: (("model",), skill[place, 0]) for place, name in enumerate(MEASURES)},
        "n_verified": ((), total[0, 0, :, 0].astype(int)),
        "p_value": ((), p_values.max((0, 1))),
        "skill": (("measure", "season", "model"), skill),
        "skill_by_month": (("measure", "target_month", "model"), _measures(by_month, climatology)),
        "difference": (by_baseline, gain),
        "difference_low": (by_baseline, gain - half),
        "difference_high": (by_baseline, gain + half),
        "bin_count": (by_bin, count.astype(int)),
        "bin_probability": (by_bin, predicted / divisor),
        "bin_frequency": (by_bin, happened / divisor),
    }


def _values(array: Edge, like: xr.DataArray, **trailing: int) -> np.ndarray:
    """The array's values, broadcast to the axes of `like` and then the `trailing` ones."""
    return xr.as_variable(array).set_dims({**like.sizes, **trailing}).values


def _terms(
    method: list[np.ndarray], observed: np.ndarray, normal: np.ndarray, phase: np.ndarray
) -> np.ndarray:
    """(start, column, term): what each forecast adds to the sums that `_measures` unpacks."""
    forecast, low, high, crps, probability = method
    f, o, outcome = forecast - normal, observed - normal, phase[..., None] == PHASES.values
    brier, covered = ((probability - outcome) ** 2).sum(-1), (low <= observed) & (observed <= high)
    plain = [np.ones_like(o), f, o, f * f, o * o, f * o, (f - o) ** 2, crps, brier, covered]
    bins = (np.nan_to_num(probability) * _N_BINS).astype(int).clip(max=_N_BINS - 1)
    places = (bins + _N_BINS * np.arange(o.size).reshape(*o.shape, 1)).ravel()
    binned = [
        np.bincount(places, amounts, o.size * _N_BINS).reshape(*o.shape, _N_BINS)
        for amounts in (None, probability.ravel(), outcome.ravel())
    ]
    return np.concatenate([np.stack(plain, -1), *binned], axis=-1)


def _sums(terms: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """(group, method, column, term) sums of (start, column, method, term) terms."""
    n_starts, n_columns, *shape = terms.shape
    rows, size = (groups * n_columns + np.arange(n_columns)).ravel(), n_starts * n_columns
    adding = sparse.coo_array(
        (np.ones(size), (rows, np.arange(size))), (n_groups * n_columns, size)
    )
    return (adding @ terms.reshape(size, -1)).reshape(n_groups, n_columns, *shape).swapaxes(1, 2)


def _measures(sums: np.ndarray, climatology: int, axis: int = 1) -> np.ndarray:
    """(measure, ...) from (..., term) sums that have the methods along `axis`."""
    with np.errstate(invalid="ignore", divide="ignore"):
        means = sums / sums[..., :1]
        _, f, o, ff, oo, fo, squared, crps, brier, covered = np.moveaxis(means, -1, 0)[:10]
        variances = (ff - f * f) * (oo - o * o)
        defined = (sums[..., 0] > 2) & (variances > 1e-12 * ff * oo)
        correlation = np.where(defined, (fo - f * o) / np.sqrt(variances), np.nan)
        # Climatology forecasts no departure.
        np.moveaxis(correlation, axis, 0)[climatology] = np.nan
        brier_skill = 1 - brier / brier.take([climatology], axis)
        count, predicted, happened = np.split(means[..., 10:], 3, axis=-1)
        reliability = ((predicted - happened) ** 2 / np.where(count == 0, 1, count)).sum(-1) / 3
    return np.stack([correlation, np.sqrt(squared), crps, brier_skill, reliability, covered])
