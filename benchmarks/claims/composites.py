"""Whether any cell of a composite differs from the mean of all seasons."""

import nlpca
from benchmarks.claims import Trial
from benchmarks.claims.regression import RELATED, UNRELATED, Pair


def any_cell(pair: Pair) -> list[bool]:
    found = nlpca.composites(*pair, season="DJF")
    return [found["warm_significant"].any(), found["cold_significant"].any()]


TRIAL = Trial(
    covers=["composites"],
    claims=[f"`composites`: some {phase} cell is significant" for phase in ("warm", "cold")],
    ask=any_cell,
    nulls=UNRELATED,
    true=RELATED,
    n_records=50,
)
