"""MCA and CCA, beside xeofs."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
import xeofs

import nlpca
from benchmarks.harness import measure, report

Fields = dict[str, xr.DataArray]


def run(scale: int) -> None:
    """Scale 1 is 49 years of the tropical Pacific, and larger scales are longer records."""
    sst, other = (
        nlpca.anomalies(nlpca.simulated_pacific(years=49 * scale, seed=seed)) for seed in (0, 1)
    )
    fields = {"sst": sst, "other": other + sst.roll(time=3)}
    for method in ("mca", "cca"):
        with warnings.catch_warnings(action="ignore"):  # xeofs's calls of xarray are out of date
            peer = measure(partial(_by_xeofs, method, fields))
        expected = xr.corr(*peer.result.scores(), "time").values
        for what, options in (
            ("", {"n_surrogates": 0, "n_folds": 0}),
            (", tested and held out", {}),
        ):
            ours = measure(partial(nlpca.CoupledModes(method=method, **options).fit, fields))
            error = np.abs(ours.result.summary()["correlation"].values - expected).max()
            name = f"{method.upper()} of {len(sst):,} months{what}"
            report(name, ours, {"xeofs, bare fit": peer}, f"correlations differ by {error:.0e}")


def _by_xeofs(method: str, fields: Fields) -> Any:
    options = {"n_pca_modes": 10} if method == "cca" else {}
    model = getattr(xeofs.cross, method.upper())(3, use_coslat=True, random_state=0, **options)
    return model.fit(*fields.values(), "time")
