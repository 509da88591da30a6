"""Whether the bend, or alpha, changes from one window of a record to another."""

from functools import partial

import numpy as np
import xarray as xr

import nlpca
from benchmarks.claims import LEVEL, Trial, as_sst, each_of, without
from benchmarks.null_records import NULLS, bent, red, weak_parabola


def changes(sst: xr.DataArray) -> xr.DataArray:
    found = nlpca.asymmetry(sst, window=15)
    return found[["change_p_value", "alpha_change_p_value"]].to_dataarray() <= LEVEL


def turned_over(seed: int, n_months: int) -> xr.DataArray:
    """A weak parabola that opens the other way from the middle of the record on."""
    series = red(seed, n_months)
    signs = np.sign(np.arange(n_months) - n_months / 2)
    series.values[:, 1] += 0.25 * signs * (series.values[:, 0] ** 2 - 1)
    return as_sst(series)


TRIAL = Trial(
    covers=["asymmetry"],
    claims=["`asymmetry`: the bend changes", "`asymmetry`: alpha changes"],
    ask=changes,
    # A step is a change, and the members are too short for a window.
    nulls=each_of(
        without(NULLS, "step", "members") | {"weak parabola": weak_parabola, "bent": bent}, as_sst
    ),
    true={
        f"a bend that turns over in {years} years": partial(turned_over, n_months=12 * years)
        for years in (45, 100)
    },
    n_records=30,
)
