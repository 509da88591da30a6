"""Whether the nonlinear part of two composites differs from zero."""

import nlpca
from benchmarks.claims import Trial
from benchmarks.claims.regression import Pair
from benchmarks.claims.response import BENT, STRAIGHT


def is_bent(pair: Pair) -> list[bool]:
    is_yearly = pair[0].sizes["time"] == 60
    found = nlpca.composites(*pair, season=None if is_yearly else "DJF")
    return [found["symmetric_field_p_value"] <= 0.05, found["symmetric_significant"].any()]


TRIAL = Trial(
    covers=["composites"],
    claims=["`composites`: the field is nonlinear", "`composites`: some cell is nonlinear"],
    ask=is_bent,
    nulls=STRAIGHT,
    true=BENT,
    n_records=50,
)
