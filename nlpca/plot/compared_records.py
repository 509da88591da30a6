"""Records side by side: their curves, and their rankings by bend and by alpha."""

from itertools import cycle

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from nlpca.conventions.basis import BASIS
from nlpca.errors import InputError
from nlpca.plot import canvas
from nlpca.plot.canvas import BLUE, GREEN, GREY, PINK, RED, SKY, YELLOW, Where, along, require
from nlpca.plot.manifolds import basis_mark
from nlpca.plot.style import Letters, legend_text, plain

_DASHES = ["-", "--", ":", "-.", (0, (6, 1, 1, 1, 1, 1))]
_STYLES = [{"ls": ls, "color": c} for ls in _DASHES for c in (RED, BLUE, GREEN, PINK, YELLOW, SKY)]
_ORIGIN = "compare(records)"
_WINDOWS = ["window_min", "window_max"]
_MOST_BANDS = 4
_DIFFERS = 0.05
_ROW_HEIGHT = 0.7  # over which one model's runs are spread, of the step between rows


def compared_curves(comparison: xr.Dataset, *, letters: Letters = True, ax: Where = None) -> Figure:
    """Draw several records' curves in the reference's PCs: 2 against 1, and 3 against 1.

    The reference is black. Among more than four records only it has a band; to see the others',
    select a few with `comparison.sel(dataset=[...])`.

    Parameters
    ----------
    comparison : xarray.Dataset
        The result of `compare`.
    letters : bool or sequence of str, default True
        The panels' letters, as in "cd". True starts from (a) if there are several.
    ax : matplotlib axes, optional
        Two, or one for the first panel alone. By default a new figure is made.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=30))
    >>> comparison = nlpca.compare({"early": anom[:180], "late": anom[180:]})
    >>> len(nlpca.plot.compared_curves(comparison).axes)
    2
    """
    comparison = along(comparison, "dataset", _ORIGIN, ["curve", "band", "dataset"])
    count = 1 if comparison.sizes["pc"] == 2 or canvas.count_of(ax) == 1 else 2
    n_records, reference = comparison.sizes["dataset"], comparison.attrs.get("reference")
    axes = canvas.panels(ax, count, comparison, height=3.5)
    mark = basis_mark(axes, comparison.attrs.get(BASIS))
    for pc, view in enumerate(axes, 1):
        styles = cycle(_STYLES)
        for number, name in enumerate(map(str, comparison["dataset"].values)):
            record, label = comparison.isel(dataset=number), legend_text(name)
            points, band = record["curve"].values.T, record["band"].values[..., pc]
            if name == reference:
                pen = {"color": "black", "lw": 2.2, "zorder": 4, "label": f"{label} (reference)"}
            else:
                pen = {**next(styles), "lw": 1.4, "zorder": 3, "label": label}
            view.plot(points[0], points[pc], gid=mark, **pen)
            if name == reference or n_records <= _MOST_BANDS:
                view.fill_between(points[0], *band, color=pen["color"], alpha=0.15, lw=0)
        names = canvas.mode_names(comparison, "The reference's PC", "pc")
        view.set(xlabel=names[0], ylabel=names[pc])
    if ax is None and count == 2:
        axes[1].sharey(axes[0])  # or noise in PC 3 would look as large as the bend in PC 2
        axes[1].autoscale()
    titles = [f"Shading: {comparison.attrs['level']:.0%} band", ""]
    figure = canvas.finish(axes, titles[:count], letters)
    if ax is None:  # the legend of many records needs room of its own
        legend_height = figure.legends[0].get_window_extent().height / figure.dpi
        figure.set_figheight(figure.get_figheight() + legend_height)
    return figure


def bend_ranking(comparison: xr.Dataset, *, ax: Where = None) -> Figure:
    """Rank models by their bend, with the nearest to the reference's at the top.

    Each row shows a model's mean, its members, and the range of its windows of the reference's
    length. A model without two such windows has its interval instead. The shading is where a
    perfect model would lie.

    Parameters
    ----------
    comparison : xarray.Dataset
        The result of `compare`. Choose models with `comparison.sel(model=[...])`.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=30))
    >>> comparison = nlpca.compare({"early": anom[:180], "late": anom[180:]})
    >>> nlpca.plot.bend_ranking(comparison).axes[0].get_xlabel()
    'Bend, as a multiple of that of early'
    """
    require(comparison, ["model_bend", "member_bend", "model", "dataset"], _ORIGIN)
    name, level = comparison.attrs["reference"], comparison.attrs["level"]
    runs = along(comparison[["member_bend", "bend_low", "bend_high"]], "dataset", _ORIGIN)
    is_reference = runs["dataset"].values.astype(str) == name
    columns = ["model_bend", "model_bend_low", "model_bend_high", "model_p_value", "n_windows"]
    table = along(comparison[[*columns, *_WINDOWS]], "model", _ORIGIN).to_dataframe()
    if table.empty:
        raise InputError("There is nothing to rank: the comparison holds only the reference.")
    (view,) = canvas.panels(ax, 1, comparison, height=1.8 + 0.16 * len(table))
    table["height"] = canvas.named_rows(view, list(table.index))
    differs, has_windows = table["model_p_value"] <= _DIFFERS, table["n_windows"] >= 2
    for label, colour, marker, rows in (
        ("no clear difference", BLUE, "o", table[~differs]),
        (f"differs (adjusted p ≤ {_DIFFERS})", RED, "D", table[differs]),
    ):
        if len(rows):
            view.plot(rows["model_bend"], rows["height"], marker, c=colour, ms=5, label=label)
    for label, width, ends, rows in (
        ("windows as long as the reference", 5, _WINDOWS, table[has_windows]),
        (f"{level:.0%} interval", 1.4, ["model_bend_low", "model_bend_high"], table[~has_windows]),
    ):
        if len(rows):
            low, high = rows[ends].to_numpy().T
            view.hlines(rows["height"], low, high, GREY, lw=width, alpha=0.4, zorder=1, label=label)
    heights = table["height"].where(has_windows).reindex(runs["source_id"].values[~is_reference])
    bends, heights = np.broadcast_arrays(runs["member_bend"].values[~is_reference].T, heights)
    if np.isfinite(heights).any():
        view.plot(bends.ravel(), heights.ravel(), "k|", ms=6, mew=0.9, label="members")
    for _, row in runs[["bend_low", "bend_high"]].to_dataframe()[is_reference].iterrows():
        label = f"a perfect model ({level:.0%})"
        view.axvspan(row["bend_low"], row["bend_high"], color=GREEN, alpha=0.12, lw=0, label=label)
    view.axvline(1, color="black", lw=1.2, zorder=1)
    view.axvline(0, color=GREY, lw=0.8, zorder=1)
    view.set_xlabel(f"Bend, as a multiple of that of {plain(name)}")
    return canvas.finish([view])


def alpha_ranking(comparison: xr.Dataset, *, ax: Where = None) -> Figure:
    """Rank several records by ENSO's asymmetry, alpha, with its interval.

    The runs of one model share a row. The reference's interval is shaded, and records whose alpha
    differs from it are red. Those whose EOFs 2 and 3 mix, so that their alpha and its interval are
    unreliable, are grey crosses.

    Parameters
    ----------
    comparison : xarray.Dataset
        The result of `compare`.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=30))
    >>> comparison = nlpca.compare({"early": anom[:180], "late": anom[180:]})
    >>> nlpca.plot.alpha_ranking(comparison).axes[0].get_xlabel()
    'Alpha, with its 90% interval'
    """
    table = along(comparison, "dataset", _ORIGIN, ["alpha", "alpha_difference_p_value", "dataset"])
    table = table.drop_dims(set(table.dims) - {"dataset"}).to_dataframe().dropna(subset="alpha")
    if table.empty:
        raise InputError("No record has an alpha, which needs SST of the equatorial Pacific.")
    names = table.index.to_series().astype(str)
    is_reference = names == comparison.attrs.get("reference")
    # Results of 0.2.0 have neither `source_id` nor `eofs_mix`.
    models = names.where(is_reference, table.get("source_id", names))
    mixed = table.get("eofs_mix", False) & ~is_reference
    runs = table["alpha"].groupby(models)
    order = runs.mean().sort_values().index
    (view,) = canvas.panels(ax, 1, comparison, height=1.6 + 0.2 * len(order))
    heights = models.map(pd.Series(canvas.named_rows(view, list(order)), order))
    heights += _ROW_HEIGHT * ((runs.cumcount() + 0.5) / runs.transform("size") - 0.5)
    differs = table["alpha_difference_p_value"] <= _DIFFERS
    for label, colour, marker, chosen in (
        ("reference", "black", "s", is_reference),
        (f"differs from it (p ≤ {_DIFFERS})", RED, "D", differs & ~mixed),
        ("no clear difference", BLUE, "o", ~is_reference & ~differs & ~mixed),
        ("EOFs 2 and 3 mix", GREY, "x", mixed),
    ):
        if chosen.any():
            view.plot(table["alpha"][chosen], heights[chosen], marker, c=colour, ms=4, label=label)
            rows = table[chosen & ~mixed]
            view.hlines(heights[rows.index], rows["alpha_low"], rows["alpha_high"], colour, lw=1)
    for _, row in table[is_reference].iterrows():
        view.axvspan(row["alpha_low"], row["alpha_high"], color="black", alpha=0.08, lw=0)
    view.axvline(0, color=GREY, lw=0.8)
    view.grid(axis="y", alpha=0.25)
    view.set_xlabel(f"Alpha, with its {comparison.attrs['level']:.0%} interval")
    return canvas.finish([view])
