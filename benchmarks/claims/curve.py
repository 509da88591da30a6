"""NLPCA's open curve."""

import xarray as xr

import nlpca
from benchmarks.claims import LEVEL, Trial, without
from benchmarks.null_records import CURVES, NULLS


def is_curved(record: xr.DataArray, **options: object) -> bool:
    """The test needs no networks, and no fit finds a curve that it has not let pass."""
    return nlpca.NLPCA(hidden=1, **options).fit(record).summary()["p_value"].item() <= LEVEL


TRIAL = Trial(
    covers=["NLPCA.summary", "NLPCA.significance"],
    claims=["`NLPCA`: mode 1 is curved"],
    ask=is_curved,
    nulls=NULLS,
    true=without(CURVES, "roll"),  # a sheet, not a curve
    n_records=200,
)
