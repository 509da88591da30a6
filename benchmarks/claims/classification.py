"""Whether a classifier does better than always naming the commonest class."""

import xarray as xr

import nlpca
from benchmarks.claims import Trial
from benchmarks.claims.regression import PAIRS, Pair
from benchmarks.null_records import red


def beats_majority(pair: Pair) -> bool:
    field, other = pair
    index = other.isel(series=0)
    index = index.isel(member=0) if "member" in index.dims else index
    found = nlpca.cross_validate(
        field, index > index.median(), embedding=nlpca.EOF(n_modes=3), classifier=nlpca.SSVM()
    )
    return found["difference_high"].sel(baseline="majority") < 0


def _related(seed: int) -> tuple[xr.DataArray, xr.DataArray]:
    return red(2 * seed), red(2 * seed) + red(2 * seed + 1)


TRIAL = Trial(
    covers=["cross_validate"],
    claims=["`cross_validate`: the classifier beats the majority"],
    ask=beats_majority,
    nulls=PAIRS,
    true={"r = 0.7": _related},
    n_records=6,
    allowed=0.025,  # one side of a 95% interval
)
