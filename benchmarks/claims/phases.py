"""Whether any cell in any phase of a cycle differs from the mean."""

from collections.abc import Callable
from functools import partial

import numpy as np
import xarray as xr

import nlpca
from benchmarks.claims import Trial, unrelated_pairs
from benchmarks.claims.regression import PAIRS, Pair, unrelated
from benchmarks.null_records import damped_wave, red, steady_wave


def _angle(record: xr.DataArray) -> xr.DataArray:
    centred = record - record.mean("time")
    return np.arctan2(centred.isel(series=1), centred.isel(series=0))


def any_cell(pair: Pair) -> bool:
    field, other = pair
    return nlpca.phase_composites(field, _angle(other))["significant"].any()


def _seen_twice(seed: int, wave: Callable[..., xr.DataArray]) -> Pair:
    """One wave, with noise of its own size in the field, and without any in the angle."""
    return wave(seed, noise=1.0), wave(seed, noise=0)


def _lognormal(seed: int) -> Pair:
    field, wave = unrelated(np.random.default_rng(seed), 50, 0.3, 0)[0], damped_wave(seed)
    return np.exp(0.7 * field).assign_coords(time=wave["time"]), wave


TRIAL = Trial(
    covers=["phase_composites"],
    claims=["`phase_composites`: some cell is significant"],
    ask=any_cell,
    nulls=PAIRS
    | unrelated_pairs({"damped wave": damped_wave})
    | {"red by a steady wave": lambda seed: (red(seed), steady_wave(seed, noise=0))}
    | {"360 lognormal cells": _lognormal},
    true={
        "faint damped wave": partial(_seen_twice, wave=damped_wave),
        "steady wave": partial(_seen_twice, wave=steady_wave),
    },
    n_records=25,
)
