"""The interval of ENSO's alpha."""

import numpy as np
import xarray as xr

import nlpca
from benchmarks.claims import Trial, as_sst
from benchmarks.null_records import SPREAD, weak_parabola

_BEND = 0.25
# The second series has the variance of its noise, plus 2 bend^2.
_ALPHA = _BEND / np.sqrt(SPREAD[1] ** 2 + 2 * _BEND**2)


def misses(record: xr.DataArray) -> bool:
    found = nlpca.asymmetry(as_sst(record))
    return not found["alpha_low"] < _ALPHA < found["alpha_high"]


TRIAL = Trial(
    covers=["asymmetry"],
    claims=["`asymmetry`: alpha's 90% interval misses"],
    ask=misses,
    nulls={"weak parabola": lambda seed: weak_parabola(seed, _BEND)},
    n_records=300,
    allowed=0.1,
)
