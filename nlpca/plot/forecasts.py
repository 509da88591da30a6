"""A forecast of an index, and a hindcast's skill."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nlpca.plot import canvas
from nlpca.plot.canvas import BLUE, GREEN, GREY, PINK, RED, SKY, Where, require
from nlpca.plot.page import font_size
from nlpca.plot.style import Color, Letters, Style, plain
from nlpca.times.calendar import month_number
from nlpca.times.months import month_name

_MONTHS_SHOWN = 18  # before a forecast's start
_LEAST_IN_BIN = 20  # fewer forecasts give too rough a frequency
_MODELS = {
    "forecast": ("k", "o-"),
    "linear_inverse_model": (GREEN, "s-"),
    "persistence": (PINK, "^-"),
    "climatology": (GREY, ":"),
}
_MEASURES = {
    "correlation": "Correlation",
    "rmse": "RMSE",
    "crps": "CRPS",
    "brier_skill": "Brier skill",
}
_SEASONS = {"DJF": (BLUE, "o-"), "MAM": (GREEN, "s-"), "JJA": (RED, "^-"), "SON": (PINK, "d-")}


def plume(
    forecast: xr.Dataset,
    observed: xr.DataArray | None = None,
    *,
    color: Color = None,
    label: str | None = None,
    letters: Letters = True,
    ax: Where = None,
) -> Figure:
    """A forecast with its 90% interval, beside the probability of each phase.

    Parameters
    ----------
    forecast : xarray.Dataset
        From `Forecaster.predict` or `hindcast`. Of several starts, the last is drawn.
    observed : xarray.DataArray, optional
        The monthly index, as `Forecaster.observed` gives it.
    color, label : optional
        The colour of the forecast and its interval, and the name in the legend. With them and `ax`,
        several results can share the axes.
    letters : bool or sequence of str, default True
        The panels' letters, as in "cd". True starts from (a) if there are several.
    ax : matplotlib axes, optional
        Two, or one for the forecast without the probabilities. By default a new figure is made.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> sst = nlpca.simulated_pacific(years=20)
    >>> model = nlpca.Forecaster().fit(sst)
    >>> len(nlpca.plot.plume(model.predict(sst), model.observed(sst)).axes)
    2
    """
    style = Style(color, label)
    require(forecast, ["forecast", "low", "high", "probability"], "Forecaster.predict()")
    forecast = forecast.isel(time=-1, missing_dims="ignore")
    figure, axes = canvas.panels(ax, 1 if canvas.count_of(ax) == 1 else 2, forecast, height=3.5)
    start, leads = int(month_number(forecast["time"])), forecast["lead"].values
    path, bounds = axes[0], (forecast["low"], forecast["high"])
    # Months are counted from year 0, so that forecasts from several starts can share the axes.
    months, name = start + leads, style.part("90% interval")
    path.fill_between(months, *bounds, color=style.colour(SKY), alpha=0.35, lw=0, label=name)
    pen = {"color": style.colour("k"), "ms": 3, "lw": 1, "label": style.name("forecast")}
    path.plot(months, forecast["forecast"], "o--", **pen)
    if observed is not None:
        by_month = dict(zip(month_number(observed["time"]), observed.values, strict=True))
        shown = np.arange(start - _MONTHS_SHOWN, months[-1] + 1)
        path.plot(shown, [by_month.get(n, np.nan) for n in shown], color="k", label="observed")
    for sign in (-1, 1):
        path.axhline(sign * forecast.attrs["threshold"], color="0.75", lw=0.7, zorder=0)
    path.set_ylabel(plain(canvas.described(forecast["forecast"])))
    _month_ticks(path)
    for bars in axes[1:]:
        below = np.zeros(len(leads))
        for phase, (name, colour) in sorted(canvas.phase_styles(forecast).items()):
            share = 100 * forecast["probability"].sel(phase=phase).values
            bars.bar(months, share, 0.85, below, color=colour, label=name)
            below = below + share
        bars.set(ylabel="Probability (%)", ylim=(0, 100))
        _month_ticks(bars)
    titles = [f"Forecast from {month_name(start)}", "Phases"]
    canvas.set_titles(axes, titles[: len(axes)], letters, of=label)
    canvas.add_legend(axes)
    return figure


def skill_by_lead(
    result: xr.Dataset,
    *,
    color: Color = None,
    label: str | None = None,
    letters: Letters = True,
    ax: Where = None,
) -> Figure:
    """Correlation, RMSE, CRPS and Brier skill by lead, for a forecast and its baselines.

    Parameters
    ----------
    result : xarray.Dataset
        From `hindcast`, or from `verify_forecast` with several starts; its first mode is drawn.
    color, label : optional
        The colour of the forecast's lines, and the name in the legend. With them and `ax`, several
        results can share the axes.
    letters : bool or sequence of str, default True
        The panels' letters, as in "cd". True starts from (a) if there are several.
    ax : matplotlib axes, optional
        One for each of the four measures. By default a new figure is made.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> result = nlpca.hindcast(nlpca.Forecaster(), nlpca.simulated_pacific(years=30), until=1969)
    >>> len(nlpca.plot.skill_by_lead(result).axes)
    4
    """
    style = Style(color, label)
    skill = _skill(result).sel(season="all")
    figure, axes = canvas.panels(ax, 4, result, columns=2, height=2.6)
    for view, measure in zip(axes, _MEASURES, strict=True):
        for model in (name for name in _MODELS if name in skill["model"]):
            values = skill.sel(model=model, measure=measure)
            name, (colour, marks) = model.replace("_", " "), _MODELS[model]
            if model == "forecast":
                name, colour = style.name(name), style.colour(colour)
            _by_lead(view, values, name, colour, marks)
    better = ["higher", "lower", "lower", "higher"]
    titles = zip(_MEASURES.values(), better, strict=True)
    canvas.set_titles(axes, [f"{name}: {side} is better" for name, side in titles], letters)
    canvas.add_legend(axes)
    return figure


def skill_by_season(
    result: xr.Dataset,
    *,
    color: Color = None,
    label: str | None = None,
    letters: Letters = True,
    ax: Where = None,
) -> Figure:
    """Correlation and Brier skill by lead, for the forecasts that start in each season.

    Parameters
    ----------
    result : xarray.Dataset
        As for `skill_by_lead`.
    color, label : optional
        The colour of the lines, and the name in the legend. With them and `ax`, several results can
        share the axes.
    letters : bool or sequence of str, default True
        The panels' letters, as in "cd". True starts from (a) if there are several.
    ax : matplotlib axes, optional
        One for each of the two measures. By default a new figure is made.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> result = nlpca.hindcast(nlpca.Forecaster(), nlpca.simulated_pacific(years=30), until=1969)
    >>> len(nlpca.plot.skill_by_season(result).axes[0].lines)
    4
    """
    style = Style(color, label)
    skill, measures = _skill(result).sel(model="forecast"), ("correlation", "brier_skill")
    figure, axes = canvas.panels(ax, 2, result)
    for view, measure in zip(axes, measures, strict=True):
        for season, (colour, marks) in _SEASONS.items():
            values, name = skill.sel(season=season, measure=measure), style.part(f"from {season}")
            _by_lead(view, values, name, style.colour(colour), marks)
    canvas.set_titles(axes, [_MEASURES[measure] for measure in measures], letters)
    canvas.add_legend(axes)
    return figure


def reliability(
    result: xr.Dataset, *, color: Color = None, label: str | None = None, ax: Where = None
) -> Figure:
    """How often a phase came, against the probability that it was given, at up to three leads.

    Parameters
    ----------
    result : xarray.Dataset
        As for `skill_by_lead`. Bins of fewer than 20 forecasts are left out.
    color, label : optional
        The colour of the lines, and the name in the legend. With them and `ax`, several results can
        share the axes.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> result = nlpca.hindcast(nlpca.Forecaster(), nlpca.simulated_pacific(years=30), until=1969)
    >>> len(nlpca.plot.reliability(result).axes)
    1
    """
    style = Style(color, label)
    require(result, ["bin_frequency"], "hindcast()")
    ours = result.sel(model="forecast").isel(mode=0, missing_dims="ignore")
    figure, axes = canvas.panels(ax, 1, result, width=4.2, height=4.2)
    axes[0].plot([0, 100], [0, 100], color="0.75", lw=0.8)
    places = np.unique(np.ceil(ours.sizes["lead"] * np.array([0.25, 0.5, 1])).astype(int) - 1)
    for place, (colour, marks) in zip(places, _SEASONS.values(), strict=False):
        bins = ours.isel(lead=place)
        frequency = 100 * bins["bin_frequency"].where(bins["bin_count"] >= _LEAST_IN_BIN)
        name = style.part(f"lead {bins['lead'].values}")
        axes[0].plot(
            100 * bins["bin_probability"],
            frequency,
            marks,
            color=style.colour(colour),
            ms=4,
            label=name,
        )
    axes[0].set(xlabel="Forecast probability (%)", ylabel="Observed frequency (%)")
    canvas.set_titles(axes, ["Reliability"])
    canvas.add_legend(axes)
    return figure


def _skill(result: xr.Dataset) -> xr.DataArray:
    require(result, ["skill"], "hindcast(), or of verify_forecast() with several starts")
    return result["skill"].isel(mode=0, missing_dims="ignore").sortby("lead")


def _by_lead(view: Axes, values: xr.DataArray, label: str, colour: Color, marks: str) -> None:
    leads, unit = values["lead"].values, values["lead"].attrs.get("units")
    if leads.dtype.kind == "m":
        leads, unit = leads / np.timedelta64(1, "D"), "days"
    if values.notnull().any():
        view.plot(leads, values, marks, color=colour, ms=3.5, lw=1.2, label=label)
    view.set_xlabel(plain(f"Lead ({unit})" if unit else "Lead"))
    canvas.whole_ticks(view)


def _month_ticks(view: Axes) -> None:
    """Dates on an axis of month numbers, a whole number of seasons apart."""
    first, last = int(np.ceil(view.dataLim.x0)), int(view.dataLim.x1)
    most = max(int(72 * view.bbox.width / view.figure.dpi / font_size("xtick.labelsize") / 5), 2)
    step = 3 * -(-(last - first + 1) // (3 * most))
    ticks = np.arange(last, first - 1, -step)
    view.set_xticks(ticks, [month_name(n) for n in ticks.tolist()])
