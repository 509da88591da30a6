"""Whether a field's response to a series is nonlinear."""

from functools import partial

import numpy as np
import xarray as xr

import nlpca
from benchmarks.claims import Trial
from benchmarks.claims.regression import UNRELATED, Pair
from benchmarks.null_records import multiplicative, weak_parabola


def winters(seed: int, bend: float = 0, uneven: bool = False) -> Pair:
    """Sixty independent winters of 30 series of size k^-0.6, and a skewed index.

    The second series gains 0.8 times the index, and the third `bend` times its square. `uneven`
    noise has the size exp(index / 2).
    """
    rng = np.random.default_rng(seed)
    index = rng.normal(size=60)
    index += 0.1 * index**2
    values = rng.normal(size=(60, 30)) * np.arange(1, 31) ** -0.6
    values *= np.exp(0.5 * index[:, None]) if uneven else 1
    values[:, 1:3] += np.c_[0.8 * index, bend * index**2]
    time = {"time": xr.date_range("1950-01-01", periods=60, freq="YS")}
    return xr.DataArray(values, time, ("time", "series")), xr.DataArray(index, time)


def _on_first_series(record: xr.DataArray) -> Pair:
    return record[:, 1:], record[:, 0]


def _straight(seed: int, unrelated: str) -> Pair:
    field, series = UNRELATED[unrelated](seed)
    return field + 0.3 * series, series


STRAIGHT = {name: partial(_straight, unrelated=name) for name in UNRELATED} | {
    "noise that follows the index": lambda seed: _on_first_series(multiplicative(seed)),
    "60 winters": winters,
    "60 uneven winters": partial(winters, uneven=True),
}
BENT = {
    "60 bent winters": partial(winters, bend=0.3),
    "weak parabola": lambda seed: _on_first_series(weak_parabola(seed)),
}


def is_bent(pair: Pair) -> list[bool]:
    found = nlpca.response(*pair)
    return [found["field_p_value"] <= 0.05, found["significant"].any()]


TRIAL = Trial(
    covers=["response"],
    claims=["`response`: the field is nonlinear", "`response`: some cell is nonlinear"],
    ask=is_bent,
    nulls=STRAIGHT,
    true=BENT,
    n_records=100,
)
