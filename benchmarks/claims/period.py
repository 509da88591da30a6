"""The interval of an oscillation's period."""

import xarray as xr

import nlpca
from benchmarks.claims import Trial
from benchmarks.claims.turning import TRAVELLING
from benchmarks.null_records import WAVE_PERIOD


def misses(record: xr.DataArray) -> bool:
    found = nlpca.oscillation(record[..., :2])
    return not found["period_low"] < WAVE_PERIOD < found["period_high"]


TRIAL = Trial(
    covers=["oscillation"],
    claims=["`oscillation`: the period's 90% interval misses"],
    ask=misses,
    nulls=TRAVELLING,
    allowed=0.1,
)
