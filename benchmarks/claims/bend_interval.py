"""The intervals of a bend's size, and of its projection on a reference's."""

from functools import partial

import numpy as np
import xarray as xr

import nlpca
from benchmarks.claims import Trial
from benchmarks.null_records import bent, red


def parabola(seed: int, bend: float, n_months: int, memory: float) -> tuple[xr.DataArray, ...]:
    """A reference, a record, and the record's true bend."""
    series = red(2 * seed, n_months, memory)
    series.values[:, 1] += bend * series.values[:, 0] ** 2
    return bent(2 * seed + 1), series, xr.DataArray(bend * np.eye(10)[1], dims="series")


def misses(case: tuple[xr.DataArray, ...]) -> list[bool]:
    reference, record, true = case
    model = nlpca.NLPCA(hidden=1, n_surrogates=0)
    found = nlpca.compare({"reference": reference, "record": record}, model=model, n_exchanges=19)
    yardstick, row = found["bend_map"].values[0] / np.sqrt(10), found.sel(dataset="record")
    bend, own = true.values @ yardstick / (yardstick @ yardstick), nlpca.asymmetry(record)
    return [
        not row["bend_low"] < bend < row["bend_high"],
        not own["bend_size_low"] < true.max() < own["bend_size_high"],
    ]


TRIAL = Trial(
    covers=["compare", "asymmetry"],
    claims=[
        "`compare`: the bend's 90% interval misses",
        "`asymmetry`: the 90% interval of the bend's size misses",
    ],
    ask=misses,
    nulls={
        "weak parabola": partial(parabola, bend=0.25, n_months=540, memory=0.9),
        "165 years": partial(parabola, bend=0.15, n_months=1980, memory=0.9),
        "short and fast": partial(parabola, bend=0.15, n_months=300, memory=0.5),
    },
    n_records=100,
    allowed=0.1,
)
