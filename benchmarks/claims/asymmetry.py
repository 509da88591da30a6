"""ENSO's alpha, and any field's bend."""

import nlpca
from benchmarks.claims import LEVEL, Trial, as_sst, each_of
from benchmarks.null_records import NULLS, weak_parabola

TRIAL = Trial(
    covers=["asymmetry"],
    claims=["`asymmetry`: alpha is not zero", "`asymmetry`: the bend is not zero"],
    ask=lambda sst: nlpca.asymmetry(sst)[["p_value", "bend_p_value"]].to_dataarray() <= LEVEL,
    nulls=each_of(NULLS, as_sst),
    true={
        "weak parabola": lambda seed: as_sst(weak_parabola(seed)),
        "simulated Pacific": lambda seed: nlpca.simulated_pacific(seed=seed, years=36)[:, ::3, ::3],
    },
    n_records=30,
)
