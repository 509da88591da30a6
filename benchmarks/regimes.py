"""The whole default `Regimes.fit`, against its k-means alone by scikit-learn."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import torch
import xarray as xr
from sklearn.cluster import KMeans

import nlpca
from benchmarks.harness import Measurement, measure, report
from benchmarks.inputs import red_noise
from nlpca.core.clusters.noise import N_STARTS, surrogates_of

# scikit-learn takes minutes, so it clusters this many surrogates and its time is scaled up.
_TIMED_SURROGATES = 10


def run(scale: int, device: str = "cpu") -> None:
    record = _record(scale)
    nlpca.Regimes(n_surrogates=19, device=device).fit(record[:300])  # compiles
    ours = measure(partial(nlpca.Regimes(device=device).fit, record), warm=False)
    model, summary = ours.result, ours.result.summary()
    scores, count = model.embedding_.estimator_.scores_, summary["n_regimes"].item()
    points = scores.float().numpy()

    def final() -> float:
        peer = KMeans(count, n_init=model.n_starts, random_state=0)
        for half in np.array_split(points, 2):
            peer.fit(half)
        return peer.fit(points).inertia_

    def some_surrogates() -> None:
        batches = surrogates_of(scores, model.embedding_.timing_, _TIMED_SURROGATES)
        for surrogate in torch.cat(list(batches)).float().numpy():
            for k in model.n_regimes:
                KMeans(k, n_init=N_STARTS, random_state=0).fit(surrogate)

    clusters, test = (measure(work, warm=False, repeats=1) for work in (final, some_surrogates))
    seconds = clusters.seconds + test.seconds * (1 + model.n_surrogates) / _TIMED_SURROGATES
    inertia = (1 - summary["between_share"].item()) * scores.square().sum().item()
    report(
        f"Regimes on {device}, {len(points):,} days of 10 PCs",
        ours,
        {"scikit-learn's KMeans": Measurement(seconds, test.megabytes, None)},
        f"inertia {inertia / clusters.result - 1:+.3%} of the peer's",
    )


def run_gpu() -> None:
    run(1, "cuda")
    run(10, "cuda")


def _record(scale: int) -> xr.DataArray:
    """ERA-20C's winters if they are at hand. A larger scale gives members with added noise."""
    file = Path(os.environ.get("NLPCA_DATA_DIR", ""), "era20c_z500_djf_daily_pcs_1900-2010.nc")
    if file.exists():
        record = nlpca.open_field(file)
    else:
        days = xr.date_range("1900-01-01", "2010-12-31")
        values = red_noise(len(days), np.arange(1, 11) ** -0.4, 0.85, 0)
        record = xr.DataArray(values, {"time": days}, ("time", "pc"))[days.month.isin([12, 1, 2])]
    if scale == 1:
        return record
    size = 0.3 * record.values.std(0)
    members = [record + red_noise(len(record), size, 0.85, seed) for seed in range(1, scale + 1)]
    return xr.concat(members, "member").transpose("time", ...)
