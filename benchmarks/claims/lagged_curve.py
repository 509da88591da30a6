"""NLPCA's open curve through maps that are joined with those of the two years before."""

from dataclasses import replace
from functools import partial

from benchmarks.claims import curve, without

TRIAL = replace(
    curve.TRIAL,
    claims=["`NLPCA`, with lags to 24 months: mode 1 is curved"],
    ask=partial(curve.is_curved, lags=range(0, 25, 3)),
    nulls=without(curve.TRIAL.nulls, "gaps", "winters only"),  # no window bridges a gap
    n_records=50,
)
