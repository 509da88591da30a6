"""Oscillations, in the two leading series and in all ten. Circular fits use the second test."""

import xarray as xr

import nlpca
from benchmarks.claims import Trial, without
from benchmarks.null_records import CURVES, NULLS, WAVES, damped_wave, pooled_members, winters_only
from benchmarks.null_records import with_gaps as gaps

TRAVELLING = without(WAVES, "standing wave") | {
    "wave with gaps": lambda seed: gaps(seed, damped_wave),
    "wave in members": lambda seed: pooled_members(seed, damped_wave),
    "wave in winters": lambda seed: winters_only(seed, damped_wave),
}


def turns(record: xr.DataArray) -> list[bool]:
    return [nlpca.oscillation(record[..., :n_series])["significant"] for n_series in (2, 10)]


TRIAL = Trial(
    covers=["oscillation"],
    claims=["`oscillation`: two series turn", "`oscillation`, circular `NLPCA`: ten series turn"],
    ask=turns,
    nulls=NULLS | CURVES | {"standing wave": WAVES["standing wave"]},
    true=TRAVELLING,
    n_records=200,
)
