"""The months or events that lie nearest one another in an embedding."""

import logging
from typing import Any

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import phases_of, source_of
from nlpca.errors import InputError
from nlpca.options import check_count, check_flag
from nlpca.statistics.episodes import Episodes, Span
from nlpca.times.calendar import WRITTEN_MONTH

_log = logging.getLogger(__name__)


def analogues(
    scores: xr.DataArray,
    when: Any,
    *,
    n: int = 5,
    gap: int = 12,
    field: xr.DataArray | None = None,
    events: xr.Dataset | None = None,
    span: Span = "peak",
    past_only: bool = False,
) -> xr.Dataset:
    """Find the times, or events, most like a given one: those nearest it in an embedding.

    Parameters
    ----------
    scores : xarray.DataArray
        Dated scores of any model, (time, mode), with any time step.
    when : str or date
        The target, such as "1997-12" or "1997-12-25".
        With `events`, an event's name or a month within it.
    n : int, default 5
        How many analogues to find. Fewer come back, with a warning, if there are no more.
    gap : int, default 12
        Leave out whatever lies within this many months of the target, and times as close to a
        nearer analogue.
    field : xarray.DataArray, optional
        Maps to average over the target and over its analogues.
    events : xarray.Dataset, optional
        Compare these events instead of single times.
        A table along `event` with `name`, `phase`, `peak`, `start`, `end` and `peak_time`, such as
        `enso_events` gives. Events that peak outside the scores' months are left out.
    span : {"peak", "whole"}
        An event lies at its mean score over the three months around its peak, or over all its
        months. Months without scores are left out of that mean.
    past_only : bool, default False
        Leave out whatever comes after the target.

    Returns
    -------
    xarray.Dataset
        `name`, `time` and the Euclidean `distance` along `analogue`, nearest first. With `field`,
        also the maps `target` and `composite`, in which every analogue counts alike.

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=(1981, 2010)))
    >>> scores = anom.sel(lat=0, lon=[180, 250], method="nearest").rename(lon="mode")
    >>> found = nlpca.analogues(scores, "1997-12", n=3, field=anom)
    >>> found["distance"].shape, found["composite"].dims
    ((3,), ('lat', 'lon'))
    """
    check_flag("past_only", past_only)
    check_count("n", n)
    check_count("gap", gap, least=0)
    pool = Episodes.of_times(scores) if events is None else Episodes.of_events(scores, events, span)
    target = pool.find(when)
    distance = np.linalg.norm(pool.points - pool.points[target], axis=1)

    def apart_from(one: int) -> np.ndarray:
        reach = gap * WRITTEN_MONTH
        return (pool.start >= pool.end[one] + reach) | (pool.end <= pool.start[one] - reach)

    allowed = apart_from(target) & ((pool.start < pool.start[target]) | (not past_only))
    chosen: list[int] = []
    while len(chosen) < n and allowed.any():
        chosen.append(int(np.where(allowed, distance, np.inf).argmin()))
        allowed[chosen[-1]] = False
        if events is None:
            allowed &= apart_from(chosen[-1])
    name = str(pool.table["name"].values[target])
    if not chosen:
        raise InputError(
            f"Nothing lies more than gap={gap} months {'before' if past_only else 'from'} {name}. "
            "Use a longer record or a smaller gap."
        )
    if len(chosen) < n:
        _log.warning("The record holds only %d analogue(s) of %s, not %d.", len(chosen), name, n)
    result = pool.table.assign(distance=("event", distance)).isel(event=chosen)
    result = result.drop_vars("event", errors="ignore").rename_dims(event="analogue")
    result = result.assign_coords(analogue=np.arange(1, len(chosen) + 1))
    result.attrs = {"when": name, "gap": int(gap), **source_of(scores)}
    if field is not None:
        result["target"], result["composite"] = pool.composites(field, [target], chosen)
        result.attrs |= source_of(field)
    return result


def event_distances(
    scores: xr.DataArray, events: xr.Dataset, *, span: Span = "peak"
) -> xr.DataArray:
    """How far apart each two events lie in an embedding.

    Parameters
    ----------
    scores : xarray.DataArray
        Dated scores of any model, (time, mode), with any time step.
    events : xarray.Dataset
        A table along `event` with `name`, `phase`, `peak`, `start`, `end` and `peak_time`, such as
        `enso_events` gives. Events that peak outside the scores' months are left out.
    span : {"peak", "whole"}
        An event lies at its mean score over the three months around its peak, or over all its
        months. Months without scores are left out of that mean.

    Returns
    -------
    xarray.DataArray
        Euclidean distances, (event, other). Both axes hold the events' names, and `phase` lies
        along `event`.

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=(1981, 2010)))
    >>> scores = anom.sel(lat=0, lon=[180, 250], method="nearest").rename(lon="mode")
    >>> events = nlpca.enso_events(nlpca.oni(anom))
    >>> nlpca.event_distances(scores, events).dims
    ('event', 'other')
    """
    placed = Episodes.of_events(scores, events, span)
    names = placed.table["name"].values
    return xr.DataArray(
        np.linalg.norm(placed.points[:, None] - placed.points, axis=-1),
        dims=("event", "other"),
        coords={"event": names, "other": names, "phase": ("event", placed.table["phase"].values)},
        name="distance",
        attrs=source_of(scores) | phases_of(events),
    )
