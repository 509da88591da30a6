"""How good forecasts and their probabilities are, and whether one method beats another.

Every measure is a function of sums over the starts. So one pass gives them for each season, and
again without each block of years, which is what the jackknife needs.
"""

import numpy as np
import xarray as xr
from scipy.special import ndtr, ndtri, stdtrit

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

Edge = float | xr.DataArray  # between two phases


def phase_of(values: xr.DataArray, cold: Edge, warm: Edge) -> xr.DataArray:
    """-1 at or below `cold`, 1 at or above `warm`, 0 between, and NaN where `values` is."""
    return (1.0 * (values >= warm) - (values <= cold)).where(values.notnull())


def normal_forecast(
    mean: xr.DataArray,
    spread: xr.DataArray,
    cold: Edge,
    warm: Edge,
    observed: xr.DataArray | None = None,
) -> xr.Dataset:
    """`forecast`, `low`, `high` and each phase's `probability` for a normal distribution.

    With `observed` there is also each forecast's `crps`, s (z (2 F(z) - 1) + 2 f(z) - 1 / sqrt(pi))
    for the standardised error z, where F and f are the standard normal distribution and density.
    """
    centre, lower, upper = (_values(xr.DataArray(each), mean) for each in (mean, cold, warm))
    sigma = _values(spread, mean).clip(min=1e-100)  # a constant series is forecast without error
    half = ndtri((1 + INTERVAL) / 2) * sigma
    below, above = ndtr((lower - centre) / sigma), ndtr((centre - upper) / sigma)
    values = {"forecast": centre, "low": centre - half, "high": centre + half}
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
    methods: dict[str, xr.Dataset], observed: xr.DataArray, phase: xr.DataArray, *, reach: int
) -> xr.Dataset:
    """The measures of `hindcast`, which explains them, over the starts that all methods have.

    `methods` holds results of `normal_forecast` or `ensemble_forecast`: first the one that is
    judged, then the baselines, "climatology" among them. `observed` and its `phase` lie along the
    starts' `time` and any other axes. `reach` is the longest lead in months.
    """
    observed = observed.reset_coords(drop=True).transpose("time", ...)
    names, frame = list(methods), observed.isel(time=0, drop=True)
    outcome = _values(phase, observed)[..., None] == PHASES.values
    terms = np.stack([_terms(each, observed, outcome) for each in methods.values()], axis=1)
    verified = np.isfinite(terms).all((1, -1), keepdims=True)
    sums = _sums(np.where(verified, terms, 0), month_number(observed["time"]), reach)
    total, climatology = sums.sum(0), names.index("climatology")
    skill = _measures(total, climatology)
    gain = skill[:, :, :1] - skill[:, :, 1:]
    partial = _measures(total - sums, climatology, axis=2)
    without_block = (partial[:, :, :, :1] - partial[:, :, :, 1:]).swapaxes(0, 1)
    with np.errstate(invalid="ignore"):
        error, degrees_of_freedom = jackknife(without_block, sums[:, None, :, :1, ..., 0] > 0)
    half = error * stdtrit(degrees_of_freedom, (1 + _CONFIDENCE) / 2)

    by_method = ("measure", "season", "model", *frame.dims)
    by_baseline = ("measure", "season", "baseline", *frame.dims)
    by_bin = ("model", *frame.dims, "bin")
    count, predicted, happened = np.split(total[0, ..., -3 * _N_BINS :], 3, axis=-1)
    divisor = np.where(count > 0, count, np.nan)
    variables = {
        **{name: (by_method[2:], skill[n, 0].copy()) for n, name in enumerate(MEASURES)},
        "n_verified": (frame.dims, total[0, 0, ..., 0].astype(int)),
        "skill": (by_method, skill),
        "difference": (by_baseline, gain),
        "difference_low": (by_baseline, gain - half),
        "difference_high": (by_baseline, gain + half),
        "bin_count": (by_bin, count.astype(int)),
        "bin_probability": (by_bin, predicted / divisor),
        "bin_frequency": (by_bin, happened / divisor),
    }
    labels = {"measure": list(MEASURES), "season": list(SEASONS), "model": names}
    centres = (np.arange(_N_BINS) + 0.5) / _N_BINS
    return xr.Dataset(variables, {**frame.coords, **labels, "baseline": names[1:], "bin": centres})


def _values(array: xr.DataArray, like: xr.DataArray, **trailing: int) -> np.ndarray:
    return array.variable.set_dims({**like.sizes, **trailing}).values


def _terms(method: xr.Dataset, observed: xr.DataArray, outcome: np.ndarray) -> np.ndarray:
    """(start, ..., term): what each forecast adds to the sums that `_measures` unpacks."""
    f, low, high, crps = (_values(method[n], observed) for n in ("forecast", "low", "high", "crps"))
    o, probability = observed.values, _values(method["probability"], observed, phase=3)
    brier = ((probability - outcome) ** 2).sum(-1)
    plain = [np.ones_like(o), f, o, f * f, o * o, f * o, (f - o) ** 2, crps, brier]
    in_bin = np.floor(probability * _N_BINS).clip(max=_N_BINS - 1)[..., None] == np.arange(_N_BINS)
    binned = [(in_bin * x[..., None]).sum(-2) for x in (np.ones(3), probability, outcome)]
    return np.concatenate([np.stack([*plain, (low <= o) & (o <= high)], -1), *binned], axis=-1)


def _sums(terms: np.ndarray, months: np.ndarray, reach: int) -> np.ndarray:
    """(block, season, method, ..., term) from (start, method, ..., term)."""
    span = np.ptp(months) + 1
    n_blocks = np.clip(span // max(_BLOCK_MONTHS, reach), 1, _MOST_BLOCKS)
    block = equal_blocks(months, n_blocks)
    season = 1 + (months + 1) % 12 // 3
    sums = np.zeros((n_blocks, len(SEASONS), *terms.shape[1:]))
    np.add.at(sums, (block, season), terms)
    sums[:, 0] = sums.sum(1)
    return sums


def _measures(sums: np.ndarray, climatology: int, axis: int = 1) -> np.ndarray:
    """(measure, ...) from (..., term) sums that have the methods along `axis`."""
    with np.errstate(invalid="ignore", divide="ignore"):
        means = sums / sums[..., :1]
        _, f, o, ff, oo, fo, squared, crps, brier, covered = np.moveaxis(means, -1, 0)[:10]
        variances = (ff - f * f) * (oo - o * o)
        defined = (sums[..., 0] > 2) & (variances > 1e-12 * ff * oo)
        correlation = np.where(defined, (fo - f * o) / np.sqrt(variances), np.nan)
        # Climatology's forecast varies only from fold to fold, against the years left out.
        np.moveaxis(correlation, axis, 0)[climatology] = np.nan
        brier_skill = 1 - brier / brier.take([climatology], axis)
        count, predicted, happened = np.split(means[..., 10:], 3, axis=-1)
        reliability = ((predicted - happened) ** 2 / np.where(count == 0, 1, count)).sum(-1) / 3
    return np.stack([correlation, np.sqrt(squared), crps, brier_skill, reliability, covered])
