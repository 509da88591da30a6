"""Whether the linear part of two composites differs from zero."""

import nlpca
from benchmarks.claims import Trial
from benchmarks.claims.regression import RELATED, UNRELATED, Pair


def follows(pair: Pair) -> list[bool]:
    found = nlpca.composites(*pair, season="DJF")
    return [found["antisymmetric_field_p_value"] <= 0.05, found["antisymmetric_significant"].any()]


TRIAL = Trial(
    covers=["composites"],
    claims=["`composites`: the field has a linear part", "`composites`: some cell has one"],
    ask=follows,
    nulls=UNRELATED,
    true=RELATED,
    n_records=50,
)
