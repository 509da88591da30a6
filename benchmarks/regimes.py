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

# scikit-learn takes minutes, so it does part of the work and its time is scaled up. These numbers
# are divided by the scale.
_TIMED_SURROGATES, _TIMED_STARTS = 10, 100


def run(scale: int, device: str = "cpu") -> None:
    record = _record(scale)
    nlpca.Regimes(n_surrogates=19, device=device).fit(record[:300])  # compiles
    ours = measure(partial(nlpca.Regimes(device=device).fit, record), warm=False, repeats=1)
    model, summary = ours.result, ours.result.summary()
    scores, count = model.embedding_.estimator_.scores_, summary["n_regimes"].item()
    n_surrogates, n_starts = max(_TIMED_SURROGATES // scale, 1), max(_TIMED_STARTS // scale, 1)
    points = scores.float().numpy()
    surrogates = torch.cat(list(surrogates_of(scores, model.embedding_.timing_, n_surrogates)))

    def final() -> float:
        peer = KMeans(count, n_init=n_starts, random_state=0)
        for half in np.array_split(points, 2):
            peer.fit(half)
        return peer.fit(points).inertia_

    def some_surrogates() -> float:
        peers = [KMeans(k, n_init=N_STARTS, random_state=0) for k in model.n_regimes]
        values = surrogates.float().cpu().numpy()
        return np.mean([peer.fit(each).inertia_ for each in values for peer in peers])

    clusters, test = (measure(work, warm=False, repeats=1) for work in (final, some_surrogates))
    seconds = clusters.seconds * model.n_starts / n_starts
    seconds += test.seconds * (1 + model.n_surrogates) / n_surrogates
    total = scores.square().sum().item()
    inertia = total * (1 - summary["between_share"].item())
    of_noise = total * (1 - model.significance()["surrogate_shares"][:n_surrogates].mean().item())
    report(
        f"Regimes on {device}, {len(points):,} days of 10 PCs",
        ours,
        {"scikit-learn's KMeans": Measurement(seconds, test.megabytes, None)},
        f"inertia {inertia / clusters.result - 1:+.3%} of the peer's, "
        f"and {of_noise / test.result - 1:+.3%} in the surrogates",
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
