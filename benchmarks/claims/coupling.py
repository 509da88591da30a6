"""Whether two fields have a coupled mode."""

from functools import partial

import numpy as np
import xarray as xr

import nlpca
from benchmarks.claims import Trial, each_of, unrelated_pairs
from benchmarks.null_records import NULLS, Record, red

Fields = dict[str, xr.DataArray]
_VARIANTS = {
    "MCA": {"method": "mca"},
    "CCA": {"method": "cca"},
    # Fields that have lost the same terms are alike in that.
    "CCA of detrended anomalies": {"method": "cca", "prepare": nlpca.Preparation(detrend=1)},
}


def sharing(seed: int, n_shared: int, size: float = 1.5, record: Record = red) -> Fields:
    """Two records whose first `n_shared` series both gain `size` times those of a third."""
    first, second, third = (record(3 * seed + number) for number in range(3))
    shared = size * third * (np.arange(10) < n_shared)
    return {"a": first + shared, "b": second + shared}


def is_coupled(fields: Fields) -> list[bool]:
    options = {"n_modes": 1, "n_surrogates": 99, "n_folds": 0}
    models = (nlpca.CoupledModes(**own, **options) for own in _VARIANTS.values())
    return [model.fit(fields).summary()["p_value"][0] <= 0.05 for model in models]


TRIAL = Trial(
    covers=["CoupledModes.summary"],
    claims=[f"`CoupledModes`, {variant}: mode 1 is coupled" for variant in _VARIANTS],
    ask=is_coupled,
    nulls=each_of(unrelated_pairs(NULLS), lambda pair: dict(zip("ab", pair, strict=True))),
    true={f"r = {r}": partial(sharing, n_shared=1, size=(r / (1 - r)) ** 0.5) for r in (0.3, 0.6)},
    n_records=30,
)
