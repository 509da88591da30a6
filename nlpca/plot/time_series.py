"""Scores through time, beside an index."""

from collections.abc import Hashable

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from nlpca.errors import InputError
from nlpca.plot import canvas
from nlpca.plot.canvas import BLUE, GREY, RED, Where
from nlpca.plot.style import Color, Letters, Style, plain
from nlpca.times.axis import TimeAxis
from nlpca.times.calendar import day_of_year, is_dates, month_number
from nlpca.times.pairing import match_months

_MOST_MODES = 6
_WEAK = 0.3  # an index with a lesser correlation is drawn faintly, or it would hide the scores


def series(
    scores: xr.DataArray,
    index: xr.DataArray | None = None,
    *,
    color: Color = None,
    label: str | None = None,
    letters: Letters = True,
    ax: Where = None,
) -> Figure:
    """Draw the scores through time, with a panel for each mode and a line for each member.

    Parameters
    ----------
    scores : xarray.DataArray
        (time, mode), with up to six modes, in any calendar.
    index : xarray.DataArray, optional
        A monthly series. It is matched by year and month, and scaled to each mode's mean and
        standard deviation. Where it correlates negatively, as the SOI does, its sign is reversed.
    color, label : optional
        The colour of the scores, and the name in the legend. With them and `ax`, several results
        can share the axes.
    letters : bool or sequence of str, default True
        The panels' letters, as in "cd". True starts from (a) if there are several.
    ax : matplotlib axes, optional
        One for each mode. By default a new figure is made.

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
    style = Style(color, label)
    canvas.require(scores, ["mode"], "a model's scores()")
    scores = scores if "mode" in scores.dims else scores.expand_dims("mode")
    if scores.sizes["mode"] > _MOST_MODES:
        raise InputError(
            f"{scores.sizes['mode']} modes are more than the {_MOST_MODES} that fit on a page. "
            "Select some, as in scores.sel(mode=[1, 2])."
        )
    dim = sample_dim(scores)
    matched = None if index is None else _one_series(index, scores[dim])
    steps = TimeAxis.of(scores, dim).steps
    x = unbridged(_positions(scores[dim]), steps)
    axes = canvas.panels(ax, scores.sizes["mode"], scores, index, columns=1, height=2.3)
    titles = canvas.mode_names(scores, "Mode")
    for number, view in enumerate(axes):
        values = scores.isel(mode=number).transpose(dim, ...).values.reshape(scores.sizes[dim], -1)
        lines = view.plot(x, unbridged(values, steps), color=style.colour("k"), lw=0.9)
        lines[0].set_label(style.name("" if matched is None else "score"))
        if matched is not None:
            scaled, r = _scaled_like(matched.values, values)
            name = plain(matched.attrs.get("long_name") or matched.name or "index")
            name += ", rescaled and sign reversed" if r < 0 else ", rescaled"
            colour = GREY if color is not None else RED if r < 0 else BLUE
            pen = {"color": colour, "lw": 0.9, "zorder": 1, "alpha": 1 if abs(r) >= _WEAK else 0.25}
            view.plot(x, unbridged(scaled, steps), label=name, **pen)
            titles[number] += f", r = {r:.2f}".replace("-", "\N{MINUS SIGN}")
        view.axhline(0, color="0.8", lw=0.6, zorder=0)
        view.set(ylabel="Score", xmargin=0.01)
        view.ticklabel_format(axis="x", useOffset=False)
    axes[-1].set_xlabel("Year" if is_dates(scores[dim]) else plain(dim).capitalize())
    return canvas.finish(axes, titles, letters, of=label)


def sample_dim(scores: xr.DataArray) -> Hashable:
    """The dimension along which the scores follow one another."""
    dims = [dim for dim in scores.dims if dim != "mode"]
    if not dims:
        raise InputError("These are the scores of one sample. Pass a series of them.")
    return "time" if "time" in dims else dims[0]


def unbridged(points: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Points of a line that breaks where times are missing."""
    return np.insert(points, np.flatnonzero(np.diff(steps) > 1) + 1, np.nan, axis=0)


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
