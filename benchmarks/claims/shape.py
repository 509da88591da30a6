"""ISOMAP's shape."""

import nlpca
from benchmarks.claims import LEVEL, Trial
from benchmarks.null_records import CURVES, NULLS

TRIAL = Trial(
    covers=["Isomap.significance"],
    claims=["`Isomap`: the shape beats noise"],
    ask=lambda record: nlpca.Isomap().fit(record).significance()["p_value"] <= LEVEL,
    nulls=NULLS,
    true=CURVES,
    n_records=30,
)
