"""Events sorted into types by where they lie in an embedding."""

from typing import Any

import numpy as np
import torch
import xarray as xr

from nlpca.conventions.provenance import source_of
from nlpca.core.clusters import noise, verdict
from nlpca.core.clusters.partition import checked_labels, k_means_partition
from nlpca.core.estimator import Timing
from nlpca.errors import InputError
from nlpca.options import check_count
from nlpca.statistics.episodes import Episodes, Span

# Events are few, so many starts cost little and make the result steady.
_N_STARTS = 300
_N_SURROGATES = 199


def event_types(
    scores: xr.DataArray,
    events: xr.Dataset,
    *,
    n_types: int,
    field: xr.DataArray | None = None,
    span: Span = "peak",
    seed: int = 0,
) -> xr.Dataset:
    """Sort events into types, by k-means on where they lie in an embedding.

    k-means finds types whether or not there are any, so look at `verdict`, which is that of
    `Regimes`. Warm and cold events lie apart by their definition, so it asks whether the events of
    one phase fall into types. A phase needs 10 events for that.

    Parameters
    ----------
    scores : xarray.DataArray
        Dated scores of any model, (time, mode), with any time step.
    events : xarray.Dataset
        A table along `event` with `name`, `phase`, `peak`, `start`, `end` and `peak_time`, such as
        `enso_events` gives. Events that peak outside the scores' months are left out.
    n_types : int
        The number of types.
    field : xarray.DataArray, optional
        Maps to average over each type.
    span : {"peak", "whole"}
        An event lies at its mean score over the three months around its peak, or over all its
        months. Months without scores are left out of that mean.
    seed : int, default 0
        Seeds the 300 starts of k-means. The verdict does not depend on it.

    Returns
    -------
    xarray.Dataset
        Along `event`: `name`, `phase`, `peak`, `time`, `position` (mode) and `event_type`. Along
        `type`, numbered from the highest mean peak to the lowest: `n_events`, `centre` (mode) and,
        with `field`, `composite`. `verdict`, `p_value` and `n_peaks` are as in `Regimes.summary`,
        for `verdict_phase`: the phase that is the most clustered, or 0 if none could be tested.

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=(1981, 2010)))
    >>> scores = anom.sel(lat=0, lon=[180, 250], method="nearest").rename(lon="mode")
    >>> events = nlpca.enso_events(nlpca.oni(anom))
    >>> nlpca.event_types(scores, events, n_types=2)["centre"].shape
    (2, 2)
    """
    check_count("n_types", n_types)
    check_count("seed", seed, least=0, most=2**32 - 1)
    placed = Episodes.of_events(scores, events, span)
    points = placed.points
    if n_types > (distinct := len(np.unique(points, axis=0))):
        raise InputError(
            f"n_types={n_types} is more than the {distinct} distinct event(s) within the scores. "
            "Ask for fewer types, or use a longer period."
        )
    partition = k_means_partition(torch.from_numpy(points), n_types, _N_STARTS, seed)
    labels = checked_labels(partition, points, "n_types")
    mean_peak = np.bincount(labels, placed.table["peak"].values) / np.bincount(labels)
    labels = np.argsort(np.argsort(-mean_peak, kind="stable"))[labels]
    events_of_type = [np.flatnonzero(labels == number) for number in range(n_types)]
    result = placed.table.assign(
        position=(("event", "mode"), points),
        event_type=("event", labels + 1),
        n_events=("type", np.bincount(labels)),
        centre=(("type", "mode"), np.stack([points[own].mean(axis=0) for own in events_of_type])),
        **_verdict(points, placed.table["phase"].values),
    ).assign_coords(type=np.arange(1, n_types + 1))
    if "mode" in scores.coords:
        result = result.assign_coords(mode=np.atleast_1d(scores["mode"]))
    result.attrs = source_of(scores)
    if field is not None:
        maps = placed.composites(field, *events_of_type)
        result["composite"] = xr.concat(maps, "type", coords="minimal", compat="override")
        result.attrs |= source_of(field)
    return result


def _verdict(points: np.ndarray, phases: np.ndarray) -> dict[str, Any]:
    """That of the most clustered phase. Its p is multiplied by the number of phases tested."""
    found = []
    for phase in np.unique(phases):
        own = torch.from_numpy(points[phases == phase])
        if len(own) >= verdict.LEAST_SAMPLES and own.std(0).any():
            timing, counts = Timing.consecutive(len(own)), verdict.tested_counts(len(own))
            p_value = noise.p_value(noise.shares_between(own, timing, counts, _N_SURROGATES))
            found.append((verdict.separate_peaks(own, timing).count, p_value, phase))
    n_peaks, p_value, phase = min(found, key=lambda x: (-x[0], x[1]), default=(1, np.nan, 0))
    p_value = np.minimum(p_value * len(found), 1)
    words = verdict.in_words(p_value, n_peaks)
    return {"verdict": words, "p_value": p_value, "n_peaks": n_peaks, "verdict_phase": phase}
