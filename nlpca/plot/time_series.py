"""Scores through time, beside an index."""

from collections.abc import Hashable
from math import ceil
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from nlpca.errors import InputError
from nlpca.plot import canvas
from nlpca.plot.canvas import BLUE, GREY, RED, Where
from nlpca.plot.style import Style, StyleOptions, plain
from nlpca.times.axis import TimeAxis
from nlpca.times.calendar import day_of_year, is_dates, month_number
from nlpca.times.pairing import match_months

_MOST_MODES = 6
_MOST_TIMES, _N_MEANS = 2500, 120  # a line of more is a solid block; the means drawn over it
_MOST_TURNS = 30
_WEAK = 0.3  # an index with a lesser correlation is drawn faintly, or it would hide the scores


def series(
    scores: xr.DataArray,
    index: xr.DataArray | None = None,
    *,
    ax: Where = None,
    **options: Unpack[StyleOptions],
) -> Figure:
    """Draw the scores through time, with a panel for each mode and a line for each member.

    Above 2,500 times the series is faint, under its means over runs of samples. An angle, which
    has the `units` "radians", is broken where it wraps round, and only its last 30 turns are drawn.

    Parameters
    ----------
    scores : xarray.DataArray
        (time, mode), with up to six modes, in any calendar.
    index : xarray.DataArray, optional
        A monthly series. It is matched by year and month, and scaled to each mode's mean and
        standard deviation. Where it correlates negatively, as the SOI does, its sign is reversed.
    ax : matplotlib axes, optional
        One for each mode. By default a new figure is made.
    **options
        - `color`, `label`: the colour of the scores, and the name in the legend. With them and
          `ax`, several results can share the axes.
        - `letters`: the panels' letters, as in "cd". By default several start from (a).

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=5))
    >>> scores = nlpca.EOF(n_modes=3).fit(anom).scores()
    >>> len(nlpca.plot.series(scores, nlpca.nino_index(anom)).axes)
    3
    """
    style = Style(**options)
    scores = canvas.along(scores, "mode", "a model's scores()")
    if scores.sizes["mode"] > _MOST_MODES:
        raise InputError(
            f"{scores.sizes['mode']} modes are more than the {_MOST_MODES} that fit on a page. "
            "Select some, as in scores.sel(mode=[1, 2])."
        )
    dim, is_angle = sample_dim(scores), scores.attrs.get("units") == "radians"
    scores, titles = scores.transpose(dim, ...), canvas.mode_names(scores, "Mode")
    if (
        is_angle
        and len(wraps := _wraps(scores.values.reshape(len(scores), -1)[:, 0])) > _MOST_TURNS
    ):
        scores = scores[wraps[-_MOST_TURNS] :]
        titles = [f"{title}, the last {len(scores):,} times" for title in titles]
    matched = None if index is None else _one_series(index, scores[dim])
    steps, x = TimeAxis.of(scores, dim).steps, _positions(scores[dim])
    run = ceil(len(x) / _N_MEANS) if len(x) > _MOST_TIMES and not is_angle else 1

    def line(values: np.ndarray, run: int = run) -> tuple[np.ndarray, np.ndarray]:
        points = np.c_[x, values]
        if run > 1:
            points = pd.DataFrame(points).groupby(np.arange(len(x)) // run).mean().to_numpy()
        else:
            points = unbridged(points, steps, _wraps(values) if is_angle else ())
        return points[:, 0], points[:, 1]

    axes = canvas.panels(ax, len(titles), scores, index, columns=1, height=2.3)
    colour = style.colour("k")
    for number, view in enumerate(axes):
        values = scores.isel(mode=number).values.reshape(len(x), -1)
        name = style.name("" if matched is None else "score")
        for member in values.T:
            if run > 1:
                view.plot(*line(member, 1), color=colour, lw=0.4, alpha=0.2, zorder=0.5)
                name = style.part(f"means of {run} samples")
            view.plot(*line(member), color=colour, lw=0.9, label=name)
        if matched is not None:
            scaled, r = _scaled_like(matched.values, values)
            name = plain(matched.attrs.get("long_name") or matched.name or "index")
            name += ", rescaled and sign reversed" if r < 0 else ", rescaled"
            own = GREY if style.color is not None else RED if r < 0 else BLUE
            pen = {"color": own, "lw": 0.9, "zorder": 1, "alpha": 1 if abs(r) >= _WEAK else 0.25}
            view.plot(*line(scaled), label=name, **pen)
            titles[number] += canvas.signed(f", r = {r:.2f}")
        view.axhline(0, color="0.8", lw=0.6, zorder=0)
        view.set(ylabel="Angle (radians)" if is_angle else "Score", xmargin=0.01)
        view.ticklabel_format(axis="x", useOffset=False)
        view.locator_params("x", integer=True)
    axes[-1].set_xlabel("Year" if is_dates(scores[dim]) else plain(dim).capitalize())
    return canvas.finish(axes, titles, style.letters, of=style.label)


def sample_dim(scores: xr.DataArray) -> Hashable:
    """The dimension along which the scores follow one another."""
    dims = [dim for dim in scores.dims if dim != "mode"]
    if not dims:
        raise InputError("These are the scores of one sample. Pass a series of them.")
    return "time" if "time" in dims else dims[0]


def unbridged(points: np.ndarray, steps: np.ndarray, breaks: Any = ()) -> np.ndarray:
    """Points of a line that breaks where times are missing, and before the rows `breaks`."""
    return np.insert(points, [*np.flatnonzero(np.diff(steps) > 1) + 1, *breaks], np.nan, axis=0)


def _wraps(angles: np.ndarray) -> np.ndarray:
    """The rows at which an angle has just jumped between -pi and pi."""
    return np.flatnonzero(abs(np.diff(angles)) > np.pi) + 1


def _positions(time: xr.DataArray) -> np.ndarray:
    """Dates as years with a fraction, which serves every calendar and any century."""
    if is_dates(time):
        return month_number(time) // 12 + (day_of_year(time) - 1) / 365
    return time.values.astype(float) if time.dtype.kind in "iuf" else np.arange(float(time.size))


def _one_series(index: xr.DataArray, time: xr.DataArray) -> xr.DataArray:
    matched = match_months(index, time)
    if matched.ndim > 1:
        raise InputError(f"The index has dimensions {index.dims}. Select one series along `time`.")
    return matched


def _scaled_like(index: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, float]:
    """The index on the scale of (time, member) values, and its correlation with them."""
    repeated = np.broadcast_to(index[:, None], values.shape)
    both = np.isfinite(repeated + values)
    a, b = repeated[both], values[both]
    if a.size < 3 or not a.std() * b.std():
        raise InputError(
            "The index and the scores need three or more shared times in which both vary. "
            "Leave the index out, or use one that overlaps more."
        )
    r = float(np.corrcoef(a, b)[0, 1])
    return b.mean() + np.copysign(b.std() / a.std(), r) * (index - a.mean()), r
