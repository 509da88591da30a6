"""Months as points in an embedding, and the distances between events in it."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from nlpca.errors import InputError
from nlpca.options import check_count
from nlpca.plot import canvas
from nlpca.plot.callouts import Callouts
from nlpca.plot.canvas import GREEN, GREY, PHASES, PINK, Where
from nlpca.plot.manifolds import name_axes
from nlpca.plot.style import Style, StyleOptions, plain, size_ticks
from nlpca.plot.time_series import sample_dim, unbridged
from nlpca.statistics.episodes import complete_scores
from nlpca.statistics.verification import as_forecast, observed_at
from nlpca.times.axis import TimeAxis
from nlpca.times.calendar import month_name, month_number
from nlpca.times.leads import valid_time
from nlpca.times.pairing import labels_at, values_at

_MOST_NAMES, _MOST_ROW_NAMES = 12, 50  # beside points, and along a heat map


def embedding(
    scores: xr.DataArray | Mapping[str, xr.DataArray],
    phase: xr.DataArray | None = None,
    events: xr.Dataset | None = None,
    *,
    strong: float = 1.5,
    ax: Where = None,
    **options: Unpack[StyleOptions],
) -> Figure:
    """Draw the samples as points in the leading modes, in 2-D and in 3-D.

    Parameters
    ----------
    scores : xarray.DataArray, or a dict of them by method
        (time, mode). Each method gets a row. Two modes give the 2-D view alone.
    phase : xarray.DataArray, optional
        The result of `enso_phase`, which is matched by date and colours the points.
    events : xarray.Dataset, optional
        The result of `enso_events`. Up to 12 of the strongest are named at their peaks.
    strong : float, default 1.5
        The size of the index that an event must reach to be named.
    ax : matplotlib axes, optional
        For each method a plain and a 3-D one, or one for the 2-D view alone. By default a new
        figure is made.
    **options
        - `color`, `label`: instead of `phase`: one colour for the points, and their name in the
          legend.
        - `letters`: the panels' letters, as in "cd". By default several start from (a).

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=20))
    >>> scores = nlpca.EOF(n_modes=3).fit(anom).scores()
    >>> len(nlpca.plot.embedding(scores, nlpca.enso_phase(nlpca.oni(anom))).axes)
    2
    """
    style = Style(**options)
    if phase is not None and (style.color, style.label) != (None, None):
        raise InputError("`phase` colours and names the points. Leave it out, or color and label.")
    methods = dict(scores) if isinstance(scores, Mapping) else {"": scores}
    if not methods:
        raise InputError("There are no scores to draw. Pass a model's scores(), or a dict of them.")
    clouds = [_leading(each) for each in methods.values()]
    flat = min(c.shape[1] for c in clouds) == 2 or canvas.count_of(ax) == len(clouds)
    views = [(n, size) for n in range(len(clouds)) for size in ((2,) if flat else (2, 3))]
    if len(views) == 1:
        axes = canvas.panels(ax, 1, *methods.values(), height=4.4, width=5.2)
    else:
        in_3d = [n for n, (_, size) in enumerate(views) if size == 3]
        axes = canvas.panels(ax, len(views), *methods.values(), columns=2, height=3.6, in_3d=in_3d)
    for view, (number, size) in zip(axes, views, strict=True):
        own, points = list(methods.values())[number], clouds[number][:, :size]
        if phase is None:
            dots = canvas.dots(len(points))
            view.plot(*points.T, color=style.colour(GREY), label=style.name(""), **dots)
        else:
            _by_phase(view, points, _phases(own, phase), phase)
        name_axes(view, canvas.mode_names(own, "Mode")[:size])
        if events is not None:
            names, peaks = _strong_events(own, events, strong)
            view.plot(*peaks[:, :size].T, "o", mfc="none", mec="k", mew=0.8, ms=5.5, zorder=4)
            Callouts(view, names, peaks[:, :size], points)
    return canvas.finish(axes, [str(list(methods)[number]) for number, _ in views], style.letters)


def trajectory(
    scores: xr.DataArray,
    phase: xr.DataArray | None = None,
    *,
    last: int = 31,
    ax: Where = None,
    **options: Unpack[StyleOptions],
) -> Figure:
    """Draw the recent path through the first two modes, over the faded history.

    Parameters
    ----------
    scores : xarray.DataArray
        (time, mode), with at least two modes.
    phase : xarray.DataArray, optional
        The result of `enso_phase`, which is matched by date and colours the points.
    last : int, default 31
        How many of the latest samples the path joins. It breaks where times are missing.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure is made.
    **options
        - `color`, `label`: the colour of the path, and the name in the legend. With them and `ax`,
          several results can share the axes.
        - `letters`: the panel's letter, as in "c". By default it has none.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=5))
    >>> scores = nlpca.EOF(n_modes=3).fit(anom).scores()
    >>> nlpca.plot.trajectory(scores, last=12).axes[0].get_title("left")
    '1954-01 to 1954-12'
    """
    style = Style(**options)
    check_count("last", last)
    points, phases, names, steps = as_path(scores, phase)
    view = one_plane(scores, ax)
    recent = np.arange(len(points))[-last:]
    faded_history(view, points, phases, phase)
    path, colour = unbridged(points[recent], steps[recent]), style.colour("k")
    view.plot(*path.T, color=colour, lw=1, zorder=2, label=style.name(""))
    _by_phase(view, points[recent], phases[recent], phase, ms=6, mec=colour, mew=0.5, zorder=3)
    view.plot(*points[-1], "*", color=colour, mfc="w", ms=13, zorder=4, label=style.part("latest"))
    named = np.unique(np.linspace(recent[0], recent[-1], 6).round().astype(int))[::-1]
    Callouts(view, names[named].tolist(), points[named], points[recent])
    return canvas.finish(
        [view], [f"{names[recent[0]]} to {names[-1]}"], style.letters, of=style.label
    )


def forecast_members(
    forecast_scores: xr.DataArray,
    observed_scores: xr.DataArray,
    *,
    ax: Where = None,
    **options: Unpack[StyleOptions],
) -> Figure:
    """Draw an ensemble forecast's paths in the first two modes, and what was then observed.

    Parameters
    ----------
    forecast_scores : xarray.DataArray
        (member, lead, mode), from a model's `transform`. Of several starts, the latest is drawn.
    observed_scores : xarray.DataArray
        (time, mode): the same model's scores of the observations.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure is made.
    **options
        - `color`, `label`: the colour of the members and their mean, and the name in the legend.
          With them and `ax`, several results can share the axes.
        - `letters`: the panel's letter, as in "c". By default it has none.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=5))
    >>> scores = nlpca.EOF(n_modes=3).fit(anom).scores()
    >>> forecast = scores[-6:].drop_vars("time").rename(time="lead").expand_dims(member=2)
    >>> leads = ("lead", range(6), {"units": "months"})
    >>> forecast = forecast.assign_coords(time=scores["time"].values[-6], lead=leads)
    >>> nlpca.plot.forecast_members(forecast, scores).axes[0].get_title("left")
    'Forecast for 1954-07 to 1954-12'
    """
    style = Style(**options)
    forecast, history = as_forecast(forecast_scores), complete_scores(observed_scores)
    if "time" in forecast.dims:
        forecast = forecast.isel(time=int(np.argmax(forecast["time"].values)))
    forecast = forecast.sortby("lead")
    observed = observed_at(forecast, history).transpose("lead", "mode").values[:, :2]
    past, paths = _leading(history)[:, :2], forecast.values[..., :2]
    mean = forecast.mean("member").values[:, :2]
    view = one_plane(history, ax, forecast_scores)
    view.plot(*past.T, color="0.8", label="history", **canvas.dots(len(past)))
    lines = view.plot(*paths.T, "o-", c=style.colour(PINK), lw=0.7, alpha=0.6, ms=3, markevery=[-1])
    lines[0].set_label(style.part("members"))
    view.plot(*mean.T, "o-", c=style.colour("k"), lw=1.8, ms=3.5, label=style.part("ensemble mean"))
    if np.isfinite(observed).any():
        view.plot(*observed.T, "s-", color=GREEN, lw=1.8, ms=3.5, label="observed")
    months, ends = month_number(valid_time(forecast)), np.flatnonzero(np.isfinite(mean[:, 0]))
    ends = np.unique(np.r_[ends[:1], ends[-1:]])
    Callouts(view, [month_name(months[n]) for n in ends], mean[ends], np.vstack([mean, observed]))
    title = f"Forecast for {month_name(months[0])} to {month_name(months[-1])}"
    return canvas.finish([view], [title], style.letters, of=style.label)


def event_distances(distances: xr.DataArray, *, ax: Where = None) -> Figure:
    """Draw how unlike each pair of events is, as a heat map.

    Positive events come first, and the events of each phase are in order of time.

    Parameters
    ----------
    distances : xarray.DataArray
        (event, other), from `nlpca.event_distances`.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=20))
    >>> scores = nlpca.EOF(n_modes=3).fit(anom).scores()
    >>> events = nlpca.enso_events(nlpca.oni(anom))
    >>> nlpca.plot.event_distances(nlpca.event_distances(scores, events)).axes[0].get_title("left")
    'El Niño events, then La Niña events'
    """
    canvas.require(distances, ["event", "other", "phase"], "event_distances(scores, events)")
    order = np.argsort(-distances["phase"].values, kind="stable")
    table = distances.transpose("event", "other").isel(event=order, other=order)
    side = float(np.clip(2.2 + 0.13 * len(order), 4, 8))
    (view,) = canvas.panels(ax, 1, distances, height=side, width=side + 0.8)
    phases = table["phase"].values
    image = view.imshow(table.values, cmap="viridis", vmin=0, aspect="auto", interpolation="none")
    rows = np.arange(len(order))[canvas.every_few(len(order), _MOST_ROW_NAMES)]
    names = [plain(name) for name in table["event"].values[rows]]
    view.set_xticks(rows, names, rotation=90)
    view.set_yticks(rows, names)
    for labels in (view.get_xticklabels(), view.get_yticklabels()):
        for label, phase in zip(labels, phases[rows], strict=True):
            label.set_color(PHASES[phase][1])
    for border in np.flatnonzero(np.diff(phases)) + 0.5:
        view.axhline(border, color="w")
        view.axvline(border, color="w")
    key = view.figure.colorbar(image, ax=view, label="Distance in the embedding", aspect=30)
    size_ticks(key.ax)
    kinds = [canvas.phase_styles(distances)[phase][0] for phase in dict.fromkeys(phases)]
    title = " events, then ".join(kinds) + " events"
    return canvas.finish([view], [title[0].upper() + title[1:]])


def one_plane(scores: xr.DataArray, ax: Where, *others: xr.DataArray) -> Any:
    """One panel for the first two modes."""
    (view,) = canvas.panels(ax, 1, scores, *others, height=4.6, width=5.6)
    name_axes(view, canvas.mode_names(scores, "Mode")[:2])
    return view


def as_path(
    scores: xr.DataArray, phase: xr.DataArray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """In order of time: the points in the first two modes, their phases, names and time steps."""
    if len(_leading(scores)) > scores.sizes[dim := sample_dim(scores)]:
        raise InputError(f"A path is one series, but the scores have {scores.dims}. Select one.")
    scores = scores.sortby(dim).dropna(dim)
    axis = TimeAxis.of(scores, dim)
    names = axis.labels() if axis.is_dated else scores[dim].values.astype(str)
    return _leading(scores)[:, :2], _phases(scores, phase), names, axis.steps


def faded_history(view: Any, points: np.ndarray, phases: np.ndarray, origin: object) -> None:
    """All samples, pale enough for a path to stand out."""
    alpha = 0.3 * canvas.dots(len(points))["alpha"] ** 0.5
    _by_phase(view, points, phases, origin, alpha=alpha)


def _by_phase(
    view: Any, points: np.ndarray, phases: np.ndarray, origin: object, **style: Any
) -> None:
    style = canvas.dots(len(points)) | style
    for value, (name, colour) in canvas.phase_styles(origin).items():
        if (own := phases == value).any():
            order = {"zorder": 1.5 + 0.1 * abs(value), **style}
            view.plot(*points[own].T, color=colour, label=name, **order)
    if (rest := np.isnan(phases)).any():
        label = "undetermined" if not rest.all() else None
        view.plot(*points[rest].T, color=GREY, label=label, **style)


def _leading(scores: xr.DataArray) -> np.ndarray:
    points = canvas.as_points(scores)[:, :3].astype(float)
    if points.shape[1] < 2:
        raise InputError(
            "This figure needs two modes. Fit with n_modes=2 or more, or use series()."
        )
    return points


def _phases(scores: xr.DataArray, phase: xr.DataArray | None) -> np.ndarray:
    """Each point's phase, or NaN."""
    frame = scores.isel(mode=0, drop=True)
    if phase is None:
        return np.full(frame.size, np.nan)
    if "time" not in frame.dims:
        raise InputError("Phases are matched by date, but the scores have no `time` axis.")
    matched = labels_at(phase, TimeAxis.of(frame, "time"))
    values = matched.values.astype(float)
    if not np.isin(values[~np.isnan(values)], list(PHASES)).all() or matched.size > frame.size:
        raise InputError("`phase` must be one series of +1, 0 and -1, as enso_phase(index) gives.")
    return matched.broadcast_like(frame).transpose(*frame.dims).values.ravel().astype(float)


def _strong_events(
    scores: xr.DataArray, events: xr.Dataset, strong: float
) -> tuple[list[str], np.ndarray]:
    """Names, and the scores at their peaks, strongest first."""
    canvas.require(events, ["name", "peak", "peak_time"], "enso_events(index)")
    scores, size = complete_scores(scores), abs(events["peak"].values)
    events = events.isel(event=[n for n in np.argsort(-size) if size[n] >= strong])
    if not events.sizes["event"]:
        return [], scores.values[:0]
    peaks = TimeAxis.of_months(month_number(events["peak_time"]))
    points = values_at(scores, peaks, may_miss=True).values
    shown = np.flatnonzero(np.isfinite(points[:, 0]))[:_MOST_NAMES]
    return events["name"].values[shown].tolist(), points[shown]
