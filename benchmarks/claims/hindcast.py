"""Whether forecasts from a field beat every baseline, at any of the twelve default leads."""

import numpy as np
import xarray as xr

import nlpca
from benchmarks.claims import Trial, as_sst, each_of, unrelated_pairs, without
from benchmarks.claims.regression import Pair
from benchmarks.null_records import NULLS, red, two_trends


def has_skill(pair: Pair) -> bool:
    field, target = pair
    found = nlpca.hindcast(nlpca.Forecaster(target=target.rename("index")), as_sst(field))
    return bool(found["has_skill"].any())


def seasonal_rain(seed: int) -> Pair:
    field = red(seed)
    season = 20 + 18 * np.cos(np.pi * field["time.month"] / 6)
    return field, season * np.random.default_rng([seed, 1]).gamma(3, size=len(field))


def trend_in_white_noise(seed: int, power: int = 1) -> Pair:
    """The field has a linear and a quadratic trend too."""
    field = two_trends(seed)
    values = 4 * np.linspace(0, 1, 600) ** power + np.random.default_rng([seed, 1]).normal(size=600)
    return field, xr.DataArray(values, {"time": field["time"]})


def follows(seed: int, correlation: float) -> Pair:
    """The target is the field's first series of six months before, in red noise."""
    field, noise = red(seed), red(seed + 2**40)[:, 0]
    return field, correlation * field[:, 0].shift(time=6) + np.sqrt(1 - correlation**2) * noise


# A forecast needs one unbroken record.
_PAIRS = unrelated_pairs(without(NULLS, "gaps", "members", "winters only"))

TRIAL = Trial(
    covers=["hindcast"],
    claims=["`hindcast`: the forecast has skill at some lead"],
    ask=has_skill,
    nulls=each_of(_PAIRS, lambda pair: (pair[0], pair[1][:, 0]))
    | {
        "seasonal rain": seasonal_rain,
        "trend in white noise": trend_in_white_noise,
        "curved trend": lambda seed: trend_in_white_noise(seed, power=3),
    },
    true={f"r = {r} at 6 months": lambda seed, r=r: follows(seed, r) for r in (0.6, 0.9)},
    n_records=12,
    allowed=0.06,
)
