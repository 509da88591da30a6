"""Whether forecasts from a field do better than climatology."""

import nlpca
from benchmarks.claims import Trial, as_sst, without
from benchmarks.claims.regression import PAIRS, Pair
from benchmarks.null_records import red


def beats_climatology(pair: Pair) -> bool:
    field, other = pair
    forecaster = nlpca.Forecaster(target=other.isel(series=0).rename("index"), leads=[6])
    found = nlpca.hindcast(forecaster, as_sst(field), n_folds=3)
    return found["difference_high"].sel(measure="rmse", season="all", baseline="climatology") < 0


TRIAL = Trial(
    covers=["hindcast"],
    claims=["`hindcast`: the forecast beats climatology"],
    ask=beats_climatology,
    nulls=without(PAIRS, "gaps", "members", "winters only"),  # it needs one unbroken record
    true={"r = 0.53 at the lead": lambda seed: (red(seed), red(seed))},
    n_records=6,
    allowed=0.025,  # one side of a 95% interval
)
