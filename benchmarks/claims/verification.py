"""Whether a given forecast's error differs from climatology's."""

from functools import partial

import xarray as xr

import nlpca
from benchmarks.claims import Trial, without
from benchmarks.claims.regression import PAIRS


def forecast_of(seed: int, kind: str, error: float = 1) -> tuple[xr.DataArray, xr.DataArray]:
    """The truth plus an unrelated record of its kind, which is as wrong as climatology."""
    observed, noise = (x[..., :1].rename(series="mode") for x in PAIRS[kind](seed))
    forecast = (observed + error * noise).expand_dims(lead=[0])
    forecast["lead"].attrs["units"] = "months"
    return forecast, observed


def differs(pair: tuple[xr.DataArray, xr.DataArray]) -> bool:
    found = nlpca.verify_forecast(*pair).sel(measure="rmse", season="all", baseline="climatology")
    return found["difference_low"] * found["difference_high"] > 0


# Observations have no members, and steps and wild maps differ in size from record to record.
_KINDS = without(PAIRS, "members", "step", "wild map")

TRIAL = Trial(
    covers=["verify_forecast"],
    claims=["`verify_forecast`: the error differs from climatology's"],
    ask=differs,
    nulls={kind: partial(forecast_of, kind=kind) for kind in _KINDS},
    true={"0.7 of its error": partial(forecast_of, kind="red", error=0.7)},
    n_records=15,
)
