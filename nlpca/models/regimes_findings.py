"""The work of `Regimes.fit`, from scores to tables."""

import warnings

import numpy as np
import xarray as xr
from torch import Tensor

from nlpca.core.clusters import noise, verdict
from nlpca.core.clusters.partition import (
    Partition,
    checked_labels,
    halves_correlation,
    k_means_partition,
)
from nlpca.core.clusters.persistence import transition_counts
from nlpca.core.estimator import Timing
from nlpca.groups import Groups
from nlpca.times.blocks import equal_blocks

# For two clusters of a round cloud, that is an angle of 36 degrees between the halves' patterns.
SAME_CLUSTER = 0.6
_MOST_LABELLED = 99  # surrogates
_QUANTILES = [0.05, 0.5, 0.95]


def findings(
    scores: Tensor,
    pcs: Tensor,
    timing: Timing,
    counts: list[int],
    n_starts: int,
    n_surrogates: int,
    seed: int,
) -> tuple[Groups, np.ndarray]:
    """The tables of the model and the labels, from 0. `scores` are clustered, and `pcs` tested."""
    tested = verdict.tested_counts(len(pcs), counts)
    shares = noise.shares_between(pcs, timing, tested, n_surrogates)
    p_value, excess = noise.p_value(shares), noise.excesses(shares)[0]
    peaks, points = verdict.separate_peaks(pcs, timing), scores.cpu().numpy()

    count = max(counts, key=lambda k: (k == peaks.count, excess[tested.index(k)]))
    if peaks.partition and count == peaks.count and len(counts) > 1 and scores is pcs:
        method, partition, space = "peaks", peaks.partition, scores.new_tensor(peaks.apart)
    else:
        method, space = "k-means", scores
        partition = k_means_partition(scores, count, n_starts, seed)
    sizes = np.bincount(checked_labels(partition, points, "n_regimes"))
    rank = np.argsort(np.argsort(-sizes, kind="stable"))
    partition = Partition(partition.discriminants, rank[partition.clusters])
    labels = partition.labels(points)
    centroids = np.stack([points[labels == label].mean(0) for label in range(count)])
    halves = halves_correlation(space, labels, equal_blocks(verdict.times_of(timing), 2), n_starts)
    summary = {
        "verdict": verdict.in_words(p_value, peaks.count),
        "p_value": p_value,
        "n_peaks": peaks.count,
        "set_aside": peaks.reason,
        "n_regimes": count,
        "method": method,
        "between_share": centroids[labels].var(0).sum() / points.var(0).sum(),
        "halves_agree": halves.min() >= SAME_CLUSTER,
        "halves_correlation": ("regime", halves),
        "share": ("regime", np.bincount(labels) / len(labels)),
        "centroid": (("regime", "mode"), centroids),
    }
    test = {
        "p_value": p_value,
        "between_share": ("n_clusters", shares[0]),
        "surrogate_shares": (("surrogate", "n_clusters"), shares[1:]),
        "excess": ("n_clusters", excess),
    }
    cells = {
        "discriminants": (("term", "cell"), partition.discriminants),
        "clusters": ("cell", partition.clusters),
    }
    return {
        "summary": xr.Dataset(summary),
        "significance": xr.Dataset(test, {"n_clusters": tested}),
        "transitions": _transitions(scores, partition, timing, min(n_surrogates, _MOST_LABELLED)),
        "partition": xr.Dataset(cells),
    }, labels


def _transitions(points: Tensor, partition: Partition, timing: Timing, n_noise: int) -> xr.Dataset:
    count, labels = partition.clusters.max() + 1, [partition.labels(points.cpu().numpy())]
    for records in noise.surrogates_of(points, timing, n_noise):
        labels.extend(partition.labels(records.cpu().numpy()).astype(np.int16))
    found = [transition_counts(each, count, timing) for each in labels]
    counts = xr.DataArray(found, dims=("record", "regime", "to"))
    totals, stays = counts.sum("to"), (counts * np.eye(count)).sum("to")
    # A cluster that is never left has an infinite lifetime, and one that is never entered has none.
    rates = xr.Dataset({"probability": counts / totals, "lifetime": totals / (totals - stays)})
    of_noise = rates.isel(record=slice(1, None)).rename({name: f"noise_{name}" for name in rates})
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # all are NaN
        of_noise = of_noise.quantile(_QUANTILES, "record", method="nearest")
    return rates.isel(record=0).assign(n_transitions=counts[0]).merge(of_noise)
