"""Is a record more clustered than Gaussian noise?"""

import nlpca
from benchmarks.claims import Trial
from benchmarks.null_records import CURVES, NULLS
from benchmarks.regime_records import winters

_GAUSSIAN = (
    *("red", "slow red", "short and fast", "smoothed", "red plus white", "seasonal variance"),
    *("gaps", "members", "winters only"),
)

TRIAL = Trial(
    covers=["Regimes.significance"],
    claims=["`Regimes`: more clustered than Gaussian noise"],
    ask=lambda record: (
        "noise" not in nlpca.Regimes(n_starts=3).fit(record).summary().verdict.item()
    ),
    nulls={name: NULLS[name] for name in _GAUSSIAN} | {"daily Gaussian": winters},
    true={"bent": CURVES["bent"], "horseshoe": CURVES["horseshoe"]},
    n_records=40,
    allowed=0.06,
)
