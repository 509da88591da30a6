"""How a curve's width and penalty were chosen."""

from itertools import cycle
from typing import Unpack

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nlpca.errors import InputError
from nlpca.plot import canvas
from nlpca.plot.canvas import BLUE, GREEN, GREY, PINK, RED, SKY, YELLOW, Where, require
from nlpca.plot.style import Style, StyleOptions

_NMSD_LIMIT = 5  # per cent (Monahan 2001)
_PENS = list(zip((BLUE, GREEN, PINK, SKY, YELLOW, GREY), "os^Dv<", strict=True))
# By column of the table: the panel's title, and the label of its axis.
_PANELS = {
    "log_likelihood": ("held-out fit", "Log-likelihood \N{MINUS SIGN} best"),
    "weight": ("resulting weights", "Weight (%)"),
    "fev": ("fit to all samples", "Variance explained (%)"),
    "largest_nmsd": ("disagreement of networks", "NMSD (%)"),
}


def widths(
    table: xr.Dataset,
    summary: xr.Dataset | None = None,
    *,
    mode: int = 1,
    ax: Where = None,
    **options: Unpack[StyleOptions],
) -> Figure:
    """Show how a curve's hidden width and penalty were chosen.

    Under the default rule, the log-likelihood of held-out samples decides (first panel). A
    robust setting's weight in the final curve (second panel) is how often it wins when those scores
    are perturbed widely, and the simplest wins a near tie. The last two panels give the variance
    explained, and the normalised mean squared distance (NMSD) between the curves of networks that
    started differently. A setting is robust if at least three candidate networks are within 5%
    NMSD; the others are hollow. A fit that used no likelihood gets those two panels alone.

    Parameters
    ----------
    table : xarray.Dataset
        The result of `NLPCA.widths`.
    summary : xarray.Dataset, optional
        The result of `NLPCA.summary`, which adds PCA's variance and the setting that was chosen.
    mode : int, default 1
        The mode to show.
    ax : matplotlib axes, optional
        One for each panel, or two for the last two alone. By default a new figure is made.
    **options
        - `color`, `label`: one colour for all penalties, and a name that goes before their entries
          in the legend.
        - `letters`: the panels' letters, as in "cd". By default several start from (a).

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> model = nlpca.NLPCA(hidden=[2, 3], penalty=0, n_members=8, n_surrogates=0)
    >>> model = model.fit(nlpca.lorenz63())
    >>> len(nlpca.plot.widths(model.widths(), model.summary()).axes)
    4
    """
    style = Style(**options)
    require(table, ["width", "fev", "largest_nmsd", "n_candidates", "robust"], "NLPCA.widths()")
    shown, chosen = _shown(_of_mode(table, mode)), None
    if summary is not None:
        require(summary, ["pca_fev", "width"], "NLPCA.summary()")
        chosen = _of_mode(summary, mode)
    columns = list(_PANELS)
    if "weight" not in shown or canvas.count_of(ax) == 2:
        columns = columns[2:]
    axes = canvas.panels(ax, len(columns), table, columns=2, height=2.2 + 2 / len(columns))
    views = dict(zip(columns, axes, strict=True))
    x, penalties = shown["width"].values, shown["penalty"].values
    bar = 0.8 * np.diff(x, append=x[-1] + max(np.ptp(x), 1)).min() / len(penalties)
    for number, (penalty, (usual, marker)) in enumerate(zip(penalties, cycle(_PENS))):
        row, colour = shown.isel(penalty=number), style.colour(usual)
        name, weak = style.part(f"penalty {penalty:g}"), row["weak"].values
        for column, view in views.items():
            y = row[column].values
            if column == "weight":
                shift = bar * (number - (len(penalties) - 1) / 2)
                view.bar(x + shift, y, bar, color=colour, ec="w", lw=0.5)
                continue
            view.plot(x, y, color=colour, marker=marker, ms=4.5, lw=1.2, label=name)
            view.plot(x[weak], y[weak], marker, color=colour, mfc="w", ms=4.5, gid="not robust")
    disagreement = views["largest_nmsd"]
    if shown["weak"].any():
        disagreement.plot([], [], "o", color=GREY, mfc="w", ms=4.5, label="hollow: not robust")
    disagreement.axhline(_NMSD_LIMIT, color=GREY, ls=":", label=f"{_NMSD_LIMIT}% NMSD limit")
    if chosen is not None:
        _mark_choice(views, chosen, "weight" in shown, style)
    for column, view in views.items():
        view.set(xlabel="Hidden width L", ylabel=_PANELS[column][1])
        view.update_datalim([(x[0] - 0.3, 0), (x[-1] + 0.3, 0)], updatey=False)
        view.autoscale_view()
        canvas.whole_ticks(view)
    titles = [_PANELS[column][0] for column in columns]
    titles = [f"Mode {mode}: {titles[0]}", *(title.capitalize() for title in titles[1:])]
    return canvas.finish(axes, titles, style.letters)


def _shown(table: xr.Dataset) -> xr.Dataset:
    """The table in the units of the panels. It has weights only if the likelihood gave them."""
    shown = table[["robust"]].assign(
        # A linear width has no networks that could disagree.
        weak=~table["robust"].astype(bool) & (table["n_candidates"] > 0),
        fev=100 * table["fev"],
        # One candidate has nothing to disagree with, which is no sign of agreement.
        largest_nmsd=100 * table["largest_nmsd"].where(table["n_candidates"] != 1),
    )
    if "log_likelihood" in table and table["log_likelihood"].count() > 1:
        shown["log_likelihood"] = table["log_likelihood"] - table["log_likelihood"].max()
        shown["weight"] = 100 * table["weight"]
    return shown


def _mark_choice(views: dict[str, Axes], chosen: xr.Dataset, weighed: bool, style: Style) -> None:
    views["fev"].axhline(100 * float(chosen["pca_fev"]), color="k", ls="--", lw=1, label="PCA")
    width, linear = int(chosen["width"]), bool(chosen["linear"])
    name = "greatest weight" if weighed and not linear else "chosen"
    name += f": L = {width}" + (
        " (linear)" if linear else f", penalty {float(chosen['penalty']):g}"
    )
    for view in views.values():
        view.axvline(width, color=style.colour(RED), lw=1, zorder=0, label=style.part(name))


def _of_mode(table: xr.Dataset, mode: int) -> xr.Dataset:
    if mode not in (numbers := np.atleast_1d(table["mode"]).tolist()):
        raise InputError(f"mode must be one of {numbers}, not {mode!r}.")
    return table.sel(mode=mode) if "mode" in table.dims else table
