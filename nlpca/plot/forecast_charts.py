"""A forecast of an index, and a hindcast's skill."""

import calendar
from math import ceil
from typing import Unpack

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nlpca.errors import InputError
from nlpca.plot import canvas
from nlpca.plot.canvas import BLUE, GREEN, GREY, PINK, RED, SKY, Where, require
from nlpca.plot.cartography.atlas import Group, draw_groups
from nlpca.plot.cartography.map_style import MapOptions
from nlpca.plot.style import Color, Letters, Style, StyleOptions, plain
from nlpca.times.calendar import month_name, month_number

_MONTHS_SHOWN = 18  # before a forecast's start
_LEAST_IN_BIN = 20  # fewer forecasts give too rough a frequency
_MODELS = {
    "forecast": ("k", "o-"),
    "linear_inverse_model": (GREEN, "s-"),
    "autoregression": (SKY, "v-"),
    "persistence": (PINK, "^-"),
    "climatology": (GREY, ":"),
}
MEASURES = {
    "correlation": "Correlation",
    "rmse": "RMSE",
    "crps": "CRPS",
    "brier_skill": "Brier skill",
}
_TERCILES = {-1: "below normal", 0: "near normal", 1: "above normal"}
_SEASONS = {"DJF": (BLUE, "o-"), "MAM": (GREEN, "s-"), "JJA": (RED, "^-"), "SON": (PINK, "d-")}


def plume(
    forecast: xr.Dataset,
    observed: xr.DataArray | None = None,
    *,
    ax: Where = None,
    **options: Unpack[StyleOptions],
) -> Figure:
    """A forecast with its 90% interval, beside the probability of each phase.

    Parameters
    ----------
    forecast : xarray.Dataset
        From `Forecaster.predict` or `hindcast`. Of several starts, the last is drawn.
    observed : xarray.DataArray, optional
        The monthly index, as `Forecaster.observed` gives it.
    ax : matplotlib axes, optional
        Two, or one for the forecast without the probabilities. By default a new figure is made.
    **options
        - `color`, `label`: the colour of the forecast and its interval, and the name in the legend.
          With them and `ax`, several results can share the axes.
        - `letters`: the panels' letters, as in "cd". By default several start from (a).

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
    style = Style(**options)
    require(forecast, ["forecast", "low", "high", "probability"], "Forecaster.predict()")
    forecast = _of_series(forecast).isel(time=-1, missing_dims="ignore")
    axes = canvas.panels(ax, 1 if canvas.count_of(ax) == 1 else 2, forecast, height=3.5)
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
    if "threshold" in forecast.attrs:
        for sign in (-1, 1):
            path.axhline(sign * forecast.attrs["threshold"], color="0.75", lw=0.7, zorder=0)
    else:
        for edge, legend in (("lower_edge", "terciles"), ("upper_edge", None)):
            path.plot(months, forecast[edge], color="0.5", lw=0.7, zorder=1, label=legend)
    path.set_ylabel(plain(canvas.described(forecast["forecast"])))
    _month_ticks(path)
    for bars in axes[1:]:
        _phase_bars(bars, months, forecast["probability"].sortby("phase"), forecast, "Probability")
        _month_ticks(bars)
    titles = [f"Forecast from {month_name(start)}", "Phases"]
    return canvas.finish(axes, titles[: len(axes)], style.letters, of=style.label)


def skill_by_lead(
    result: xr.Dataset, *, ax: Where = None, **options: Unpack[StyleOptions]
) -> Figure:
    """Correlation, RMSE, CRPS and Brier skill by lead, for a forecast and its baselines.

    Parameters
    ----------
    result : xarray.Dataset
        From `hindcast`, or from `verify_forecast` with several starts; its first mode is drawn.
    ax : matplotlib axes, optional
        One for each of the four measures. By default a new figure is made.
    **options
        - `color`, `label`: the colour of the forecast's lines, and the name in the legend. With
          them and `ax`, several results can share the axes.
        - `letters`: the panels' letters, as in "cd". By default several start from (a).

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
    style = Style(**options)
    skill = _skill(result).sel(season="all")
    axes = canvas.panels(ax, 4, result, columns=2, height=2.6)
    for view, measure in zip(axes, MEASURES, strict=True):
        for model in (name for name in _MODELS if name in skill["model"]):
            values = skill.sel(model=model, measure=measure)
            name, (colour, marks) = model.replace("_", " "), _MODELS[model]
            if model == "forecast":
                name, colour = style.name(name), style.colour(colour)
            _by_lead(view, values, name, colour, marks)
    better = ["higher", "lower", "lower", "higher"]
    titles = zip(MEASURES.values(), better, strict=True)
    return canvas.finish(
        axes, [f"{name}: {side} is better" for name, side in titles], style.letters
    )


def skill_by_season(
    result: xr.Dataset, *, ax: Where = None, **options: Unpack[StyleOptions]
) -> Figure:
    """Correlation and Brier skill by lead, for the forecasts that start in each season.

    Parameters
    ----------
    result : xarray.Dataset
        From `hindcast`, or from `verify_forecast` with several starts; its first mode is drawn.
    ax : matplotlib axes, optional
        One for each of the two measures. By default a new figure is made.
    **options
        - `color`, `label`: the colour of the lines, and the name in the legend. With them and `ax`,
          several results can share the axes.
        - `letters`: the panels' letters, as in "cd". By default several start from (a).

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
    style = Style(**options)
    skill, measures = _skill(result).sel(model="forecast"), ("correlation", "brier_skill")
    axes = canvas.panels(ax, 2, result)
    for view, measure in zip(axes, measures, strict=True):
        for season, (colour, marks) in _SEASONS.items():
            values, name = skill.sel(season=season, measure=measure), style.part(f"from {season}")
            _by_lead(view, values, name, style.colour(colour), marks)
    return canvas.finish(axes, [MEASURES[measure] for measure in measures], style.letters)


def skill_by_month(result: xr.Dataset, *, letters: Letters = True, ax: Where = None) -> Figure:
    """The forecasts' correlation by lead, and by the calendar month that is forecast.

    Parameters
    ----------
    result : xarray.Dataset
        From `hindcast`, or from `verify_forecast` with several starts; its first mode is drawn.
    letters : bool or sequence of str, default True
        The panel's letter, as in "c". True gives none.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> result = nlpca.hindcast(nlpca.Forecaster(), nlpca.simulated_pacific(years=30), until=1969)
    >>> nlpca.plot.skill_by_month(result).axes[0].get_ylabel()
    'Target month'
    """
    skill = _skill(result, "skill_by_month").sel(model="forecast", measure="correlation")
    (view,) = canvas.panels(ax, 1, result, width=5.5, height=3.6)
    colours = colormaps["RdBu_r"].resampled(20)
    cells = view.imshow(skill.transpose("target_month", "lead"), colours, vmin=-1, vmax=1)
    leads = _lead_axis(view, skill)
    shown = range(len(leads))[canvas.every_few(len(leads), 12)]
    view.set_xticks(shown, [f"{leads[place]:g}" for place in shown])
    view.set_yticks(range(12), calendar.month_abbr[1:])
    view.set(ylabel="Target month", aspect="auto")
    view.figure.colorbar(cells, ax=view, label="Correlation")
    return canvas.finish([view], ["Skill by target month"], letters)


def skill_maps(result: xr.Dataset, *, ax: Where = None, **style: Unpack[MapOptions]) -> Figure:
    """The correlation of a field's forecasts at up to four leads, with dots where `has_skill`.

    Parameters
    ----------
    result : xarray.Dataset
        The `hindcast` of a `Forecaster(target="field")`.
    ax : matplotlib axes, optional
        One for each lead. By default a new figure is made.
    **style
        The colours (`cmap`, `levels`), panel `letters`, `projection` and `coastlines`; see `maps`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> sst = nlpca.simulated_pacific(years=30)[:, ::3, ::3]
    >>> result = nlpca.hindcast(nlpca.Forecaster(target="field", leads=[6]), sst, until=1969)
    >>> nlpca.plot.skill_maps(result).axes[0].get_title("left")
    'Lead 6'
    """
    require(result, ["correlation", "has_skill"], "hindcast()")
    ours = result[["correlation", "has_skill"]].sel(model="forecast", lead=few_leads(result))
    titles = [f"Lead {lead}" for lead in ours["lead"].values]
    dots = list(ours["has_skill"])
    group = Group(list(ours["correlation"]), titles, "Correlation", 1.0, stippled=dots)
    return draw_groups([group], ax, result, **style)


def reliability(result: xr.Dataset, *, ax: Where = None, **options: Unpack[StyleOptions]) -> Figure:
    """How often a phase came, against the probability that it was given, at up to three leads.

    Parameters
    ----------
    result : xarray.Dataset
        From `hindcast`, or from `verify_forecast` with several starts; its first mode is drawn.
        Bins of fewer than 20 forecasts are left out.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure is made.
    **options
        - `color`, `label`: the colour of the lines, and the name in the legend. With them and `ax`,
          several results can share the axes.
        - `letters`: the panel's letter, as in "c". By default it has none.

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
    style = Style(**options)
    require(result, ["bin_frequency"], "hindcast()")
    ours = _of_series(result).sel(model="forecast").isel(mode=0, missing_dims="ignore")
    (view,) = canvas.panels(ax, 1, result, width=4.2, height=4.2)
    view.plot([0, 100], [0, 100], color="0.75", lw=0.8)
    places = np.unique(np.ceil(ours.sizes["lead"] * np.array([0.25, 0.5, 1])).astype(int) - 1)
    for place, (colour, marks) in zip(places, _SEASONS.values(), strict=False):
        bins = ours.isel(lead=place)
        frequency = 100 * bins["bin_frequency"].where(bins["bin_count"] >= _LEAST_IN_BIN)
        given, name = 100 * bins["bin_probability"], style.part(f"lead {bins['lead'].values}")
        view.plot(given, frequency, marks, color=style.colour(colour), ms=4, label=name)
    view.set(xlabel="Forecast probability (%)", ylabel="Observed frequency (%)")
    return canvas.finish([view], ["Reliability"], style.letters)


def forecast_skill(
    verified: xr.Dataset, *, ax: Where = None, **options: Unpack[StyleOptions]
) -> Figure:
    """Draw an ensemble forecast's spread and error by lead, and its members' phases.

    Parameters
    ----------
    verified : xarray.Dataset
        The result of `verify_forecast`. The second panel needs its `phases`.
    ax : matplotlib axes, optional
        One for each panel, or one for the first alone. By default a new figure is made.
    **options
        - `color`, `label`: the colour of the spread and the error, and the name in the legend. With
          them and `ax`, several results can share the axes.
        - `letters`: the panels' letters, as in "cd". By default several start from (a).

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
    >>> nlpca.plot.forecast_skill(nlpca.verify_forecast(forecast, scores)).axes[0].get_xlabel()
    'Lead (months)'
    """
    style = Style(**options)
    require(verified, ["lead", "spread", "distance"], "verify_forecast()")
    verified = verified.sortby("lead")
    count = 1 + ("phase_share" in verified and canvas.count_of(ax) != 1)
    axes = canvas.panels(ax, count, verified, width=2.4 * (count + 1), height=3.5)
    for name, text, colour, marks in (
        ("spread", style.part("spread"), style.colour(PINK), "o--"),
        ("distance", style.part("mean to observation"), style.colour(GREEN), "s-"),
        ("climatology_distance", "climatology to observation", GREY, ".:"),
    ):
        _by_lead(axes[0], verified[name], text, colour, marks)
    axes[0].set_ylabel("Distance in the embedding")
    canvas.start_at_zero(axes[0])
    for view in axes[1:]:
        _phase_bars(view, _lead_axis(view, verified), verified["phase_share"], verified, "Members")
    title = "Spread and error" if verified["n_verified"].any() else "Spread; no observations yet"
    return canvas.finish(axes, [title, "Phases"][:count], style.letters)


def few_leads(result: xr.Dataset) -> np.ndarray:
    """Up to four of the leads, evenly spread: 3, 6, 9 and 12 of twelve."""
    leads = result["lead"].values
    return np.unique(leads[np.ceil(len(leads) * np.arange(1, 5) / 4).astype(int) - 1])


def forecast_phases(forecast: xr.Dataset) -> dict[int, tuple[str, str]]:
    """`canvas.phase_styles`, but terciles have their own words."""
    styles = canvas.phase_styles(forecast)
    if "lower_edge" not in forecast:
        return styles
    return {phase: (_TERCILES[phase], colour) for phase, (_, colour) in styles.items()}


def _of_series(result: xr.Dataset) -> xr.Dataset:
    if "normal" in result and (cells := set(result["normal"].dims) - {"time", "lead"}):
        raise InputError(
            f"This result has maps. Select one cell along {sorted(map(str, cells))}, or draw them "
            "with maps_by or skill_maps."
        )
    return result


def _skill(result: xr.Dataset, name: str = "skill") -> xr.DataArray:
    require(result, [name], "hindcast(), or of verify_forecast() with several starts")
    return _of_series(result)[name].isel(mode=0, missing_dims="ignore").sortby("lead")


def _by_lead(view: Axes, values: xr.DataArray, label: str, colour: Color, marks: str) -> None:
    leads = _lead_axis(view, values)
    if values.notnull().any():
        view.plot(leads, values, marks, color=colour, ms=3.5, lw=1.2, label=label)


def _lead_axis(view: Axes, result: canvas.Labelled) -> np.ndarray:
    """Label x as the result's lead, and return the leads as numbers."""
    leads, unit = result["lead"].values, result["lead"].attrs.get("units")
    if leads.dtype.kind == "m":
        leads, unit = leads / np.timedelta64(1, "D"), "days"
    view.set_xlabel(plain(f"Lead ({unit})" if unit else "Lead"))
    canvas.whole_ticks(view)
    return leads


def _phase_bars(
    view: Axes, x: np.ndarray, shares: xr.DataArray, origin: xr.Dataset, name: str
) -> None:
    """Stack the (lead, phase) shares, in per cent."""
    below, width = np.zeros(len(x)), 0.85 * (abs(np.diff(x)).min() if len(x) > 1 else 1)
    for phase in shares["phase"].values:
        share = 100 * shares.sel(phase=phase).fillna(0).values
        text, colour = forecast_phases(origin).get(phase, (f"class {phase}", f"C{abs(phase)}"))
        view.bar(x, share, width, below, color=colour, label=text)
        below = below + share
    view.set(ylabel=f"{name} (%)", ylim=(0, 100))


def _month_ticks(view: Axes) -> None:
    """Dates on an axis of month numbers, a whole number of seasons apart."""
    first, last = int(np.ceil(view.dataLim.x0)), int(view.dataLim.x1)
    most = max(round(0.6 * view.xaxis.get_tick_space()), 2)
    ticks = range(last, first - 1, -3 * ceil((last - first + 1) / (3 * most)))
    view.set_xticks(ticks, map(month_name, ticks))
