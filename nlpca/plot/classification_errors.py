"""How well an embedding tells the phases apart."""

from typing import Any, Unpack

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nlpca.errors import InputError
from nlpca.plot import canvas
from nlpca.plot.canvas import BLUE, GREEN, GREY, PINK, RED, Where, require
from nlpca.plot.style import PAGE_WIDTH, Style, StyleOptions

_BASELINES: dict[str, tuple[str, str, Any]] = {
    "pca": ("PCA", BLUE, "--"),
    "nino34": ("index threshold", GREEN, "-."),
    "persistence": ("persistence", PINK, (0, (5, 1.5, 1, 1.5, 1, 1.5))),
    "majority": ("commonest phase", GREY, ":"),
}
_FOLDS = {"blocked": "held-out years", "paper": "random folds"}
# By axis of the result: the option that searches it, its name in the variables, and its label.
_SEARCHES = {
    "n_neighbors": ("n_neighbors", "k", "Number of neighbours k"),
    "dimension": ("dimensions", "dimension", "Dimension"),
}
_ORIGIN = "cross_validate()"


def errors_by_k(result: xr.Dataset, *, ax: Where = None, **options: Unpack[StyleOptions]) -> Figure:
    """Draw the classification errors by ISOMAP's number of neighbours, with the baselines'.

    Parameters
    ----------
    result : xarray.Dataset
        The result of `cross_validate` with a sequence of `n_neighbors`. Each of its targets gets a
        panel.
    ax : matplotlib axes, optional
        One for each target. By default a new figure is made.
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
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=10))
    >>> result = nlpca.cross_validate(
    ...     anom,
    ...     nlpca.nino_index(anom) > 0,
    ...     embedding=nlpca.Isomap(n_neighbors=[12, 24]),
    ...     classifier=nlpca.SSVM(),
    ...     protocol="paper",
    ...     n_repeats=1,
    ... )
    >>> nlpca.plot.errors_by_k(result).axes[0].get_xlabel()
    'Number of neighbours k'
    """
    return _errors_along(result, "n_neighbors", Style(**options), ax)


def errors_by_dimension(
    result: xr.Dataset, *, ax: Where = None, **options: Unpack[StyleOptions]
) -> Figure:
    """Draw the classification errors by the number of modes used, with the baselines'.

    Parameters
    ----------
    result : xarray.Dataset
        The result of `cross_validate` with a sequence of `dimensions`. Each of its targets gets a
        panel.
    ax : matplotlib axes, optional
        One for each target. By default a new figure is made.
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
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=10))
    >>> result = nlpca.cross_validate(
    ...     anom,
    ...     nlpca.nino_index(anom) > 0,
    ...     embedding=nlpca.EOF(n_modes=2),
    ...     classifier=nlpca.SSVM(),
    ...     protocol="paper",
    ...     n_repeats=1,
    ...     dimensions=[1, 2],
    ... )
    >>> nlpca.plot.errors_by_dimension(result).axes[0].get_xlabel()
    'Dimension'
    """
    return _errors_along(result, "dimension", Style(**options), ax)


def error_differences(
    result: xr.Dataset, *, ax: Where = None, **options: Unpack[StyleOptions]
) -> Figure:
    """Draw the test error minus each baseline's, with its confidence interval.

    The method is marked as better or worse only where the interval leaves out zero. The titles
    give the lead and the kind of folds.

    Parameters
    ----------
    result : xarray.Dataset
        The result of `cross_validate`. Each of its targets gets a panel.
    ax : matplotlib axes, optional
        One for each target. By default a new figure is made.
    **options
        - `color`, `label`: the colour of the points and intervals, and the name in the legend. With
          them and `ax`, several results can share the axes.
        - `letters`: the panels' letters, as in "cd". By default several start from (a).

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=10))
    >>> result = nlpca.cross_validate(
    ...     anom,
    ...     nlpca.nino_index(anom) > 0,
    ...     embedding=nlpca.EOF(n_modes=2),
    ...     classifier=nlpca.SSVM(),
    ...     protocol="paper",
    ...     n_repeats=1,
    ...     lead=3,
    ... )
    >>> print(nlpca.plot.error_differences(result).axes[0].get_title("left"))
    All classes
    lead 3 months, random folds
    """
    style = Style(**options)
    require(result, ["difference", "difference_low", "difference_high"], _ORIGIN)
    targets = _by_target(result)
    axes = canvas.panels(ax, len(targets), result, height=3.1, width=_width(targets))
    names = [_BASELINES.get(name, (name,))[0] for name in result["baseline"].values]
    method, colour = style.name(_method(result)), style.colour(RED)
    interval = style.part(f"{result.attrs['confidence']:.0%} interval")
    for view, one in zip(axes, targets.values(), strict=True):
        middle, low, high = (100 * one[f"difference{x}"].values for x in ("", "_low", "_high"))
        # Each result drawn before has left one collection, and this one goes below them.
        rows = canvas.named_rows(view, names) + 0.18 * len(view.collections)
        view.axvline(0, color="k", lw=0.8)
        view.hlines(rows, low, high, color=colour, label=interval)
        for chosen, marker, face, text in (
            (high < 0, "<", colour, f"{method} is better"),
            ((low <= 0) & (high >= 0), "o", "w", style.part("no clear difference")),
            (low > 0, ">", colour, f"{method} is worse"),
        ):
            if chosen.any():
                view.plot(middle[chosen], rows[chosen], marker, color=colour, mfc=face, label=text)
        view.set_xlabel("Test error minus the baseline's\n(percentage points)")
        if ax is None:
            view.tick_params(labelleft=view is axes[0])
    return canvas.finish(axes, list(targets), style.letters, of=style.label)


def _errors_along(result: xr.Dataset, dim: str, style: Style, ax: Where) -> Figure:
    require(result, ["test_error", "baseline"], _ORIGIN)
    option, short, axis = _SEARCHES[dim]
    if result.sizes.get(dim, 0) < 2:
        raise InputError(f"This result did not search {option}. Give it as a sequence of values.")
    targets = _by_target(result)
    axes = canvas.panels(ax, len(targets), result, height=3.5, width=_width(targets))
    for view, one in zip(axes, targets.values(), strict=True):
        x, name, own = one[dim].values, style.name(_method(result)), style.colour(RED)
        test, train = (100 * one[f"{part}_error_by_{short}"].values for part in ("test", "train"))
        view.plot(x, test, ".-", color=own, label=f"{name}, test", zorder=3)
        view.plot(x, train, color=own, lw=0.9, alpha=0.5, label=f"{name}, training")
        for baseline in one["baseline"].values:
            text, colour, dashes = _BASELINES.get(baseline, (baseline, "k", ":"))
            text, colour = style.part(text), style.colour(colour)
            if (curve := f"{baseline}_test_error_by_{short}") in one:
                view.plot(x, 100 * one[curve].values, color=colour, ls=dashes, label=text)
            else:
                level = 100 * float(one[f"{baseline}_test_error"].mean())
                view.axhline(level, color=colour, ls=dashes, label=text)
        view.set(xlabel=axis, ylabel="Error (%)")
        _limit_errors(view, style.part(_BASELINES["majority"][0]))
        canvas.whole_ticks(view)
    return canvas.finish(axes, list(targets), style.letters, of=style.label)


def _limit_errors(view: Axes, name: str) -> None:
    """The commonest phase, if far above the rest, would flatten them, so it is given in words."""
    highest = {x.get_label(): np.nanmax(x.get_ydata(), initial=0.1) for x in view.get_lines()}
    majority = highest.pop(name, 0)
    top = 1.25 * max(highest.values())
    view.set_ylim(0, top if majority > top else max(top, 1.05 * majority))
    if majority > top:
        note = f"{name}: {majority:.1f}% \N{UPWARDS ARROW}"
        corner = 0.98, 0.97 - 0.08 * len(view.texts)  # below the notes of earlier results
        view.text(
            *corner, note, transform=view.transAxes, ha="right", va="top", size="small", c=GREY
        )
        next(x for x in view.get_lines() if x.get_label() == name).remove()


def _by_target(result: xr.Dataset) -> dict[str, xr.Dataset]:
    """Each target's part of the result, by its title."""
    lead, unit = int(result.attrs.get("lead", 0)), "year" if "year" in result.dims else "month"
    folds = _FOLDS[result.attrs["protocol"]]
    protocol = f"\nlead {lead} {unit if lead == 1 else unit + 's'}, {folds}"
    if "target" not in result.coords:
        return {"All classes" + protocol: result}
    result, styles = canvas.along(result, "target", _ORIGIN), canvas.phase_styles(result)
    return {
        (styles[n][0] if n in styles else f"Class {n}") + protocol: result.sel(target=n)
        for n in result["target"].values
    }


def _method(result: xr.Dataset) -> str:
    return str(result.attrs["embedding"]).upper()


def _width(targets: dict[str, xr.Dataset]) -> float:
    return max(5.0, PAGE_WIDTH * len(targets) / 2)
