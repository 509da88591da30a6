"""Events sorted into types by where they lie in an embedding."""

from contextlib import suppress

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import source_of
from nlpca.errors import InputError
from nlpca.options import check_count
from nlpca.statistics.episodes import Episodes, Span

# Events are few, so many starts cost little and make the result steady.
_STARTS_A_TYPE, _MOST_STARTS = 30, 300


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

    k-means finds types whether or not there are any, so look at `silhouette`: it is near 1 if
    they lie well apart, and near 0 if they merge.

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
        Seeds the 50 starts of k-means.

    Returns
    -------
    xarray.Dataset
        Along `event`: `name`, `phase`, `peak`, `time`, `position` (mode) and `event_type`. Along
        `type`, numbered from the highest mean peak to the lowest: `n_events`, `centre` (mode) and,
        with `field`, `composite`. `silhouette` is NaN for one type, or for one event in each.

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
    labels = _k_means(points, n_types, seed)
    mean_peak = np.bincount(labels, placed.table["peak"].values) / np.bincount(labels)
    labels = np.argsort(np.argsort(-mean_peak, kind="stable"))[labels]
    events_of_type = [np.flatnonzero(labels == number) for number in range(n_types)]
    result = placed.table.assign(
        position=(("event", "mode"), points),
        event_type=("event", labels + 1),
        n_events=("type", np.bincount(labels)),
        centre=(("type", "mode"), np.stack([points[own].mean(axis=0) for own in events_of_type])),
        silhouette=_silhouette(points, labels) if 1 < n_types < len(points) else np.nan,
    ).assign_coords(type=np.arange(1, n_types + 1))
    if "mode" in scores.coords:
        result = result.assign_coords(mode=np.atleast_1d(scores["mode"]))
    result.attrs = source_of(scores)
    if field is not None:
        maps = [placed.composite(field, own) for own in events_of_type]
        result["composite"] = xr.concat(maps, "type", coords="minimal", compat="override")
        result.attrs |= source_of(field)
    return result


def _k_means(points: np.ndarray, n_types: int, seed: int) -> np.ndarray:
    """The labels of the best of many starts. SciPy's loads ten times as fast as scikit-learn's."""
    from scipy.cluster.vq import ClusterError, kmeans2

    rng, trials = np.random.default_rng(seed), []
    for _ in range(min(_STARTS_A_TYPE * n_types, _MOST_STARTS)):
        with suppress(ClusterError):  # a start that leaves a type empty
            trials.append(kmeans2(points, n_types, minit="++", missing="raise", seed=rng))
    return min(trials, key=lambda trial: np.square(points - trial[0][trial[1]]).sum())[1]


def _silhouette(points: np.ndarray, labels: np.ndarray) -> float:
    """The mean of (b - a) / max(a, b), which is 0 for an event that is alone in its type.

    a is an event's mean distance to the others of its type, and b that to the nearest other type.
    """
    from scipy.spatial.distance import cdist

    is_of_type = labels[:, None] == np.arange(labels.max() + 1)
    sums, sizes = cdist(points, points) @ is_of_type, is_of_type.sum(0)
    a = sums[is_of_type] / np.maximum(sizes[labels] - 1, 1)
    b = np.where(is_of_type, np.inf, sums / sizes).min(1)
    return float(np.mean((sizes[labels] > 1) * (b - a) / np.maximum(a, b)))
