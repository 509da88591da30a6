"""North's rule: is EOF 1 distinct from EOF 2?"""

import numpy as np

import nlpca
from benchmarks.claims import Trial, each_of, without
from benchmarks.null_records import NULLS, SPREAD, red

_TWO_EQUAL = np.r_[1, 1 / SPREAD[1], np.ones(8)]
# These add more variance to some directions than to others.
_UNEQUAL = ("multiplicative", "outlier", "wild map", "step", "trends")

TRIAL = Trial(
    covers=["EOF.spectrum"],
    claims=["`EOF.spectrum`: mode 1 is separated"],
    ask=lambda record: nlpca.EOF(n_modes=2).fit(record).spectrum()["separated"].sel(mode=1),
    nulls=each_of(without(NULLS, *_UNEQUAL), lambda record: record * _TWO_EQUAL),
    true={"variances of 3 to 1": red},
    n_records=50,
    allowed=0.37,  # the rule's own rate in a long record
)
