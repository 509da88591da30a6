"""Whether a curve is real and useful, and how the runs of a sweep compare."""

import textwrap
from collections.abc import Mapping
from typing import Unpack

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from nlpca.errors import InputError
from nlpca.plot import canvas
from nlpca.plot.canvas import RED, Where, require
from nlpca.plot.style import PAGE_WIDTH, Style, StyleOptions, plain


def significance(test: xr.Dataset, *, ax: Where = None, **options: Unpack[StyleOptions]) -> Figure:
    """Draw how much the data bends, beside a histogram of how much linear noise does.

    A bend is significant if it lies beyond nearly all of the surrogates'. Each mode gets a
    panel, whose title gives the verdict and p.

    Parameters
    ----------
    test : xarray.Dataset
        The result of `NLPCA.significance`.
    ax : matplotlib axes, optional
        One for each mode. By default a new figure is made.
    **options
        - `color`, `label`: the colour of the data's line and the histogram, and the name in the
          legend. With them and `ax`, several results can share the axes.
        - `letters`: the panels' letters, as in "cd". By default several start from (a).

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> model = nlpca.NLPCA(hidden=2, penalty=0, n_members=4, n_surrogates=19)
    >>> test = model.fit(nlpca.lorenz63()).significance()
    >>> nlpca.plot.significance(test).axes[0].get_ylabel()
    'Surrogates'
    """
    style = Style(**options)
    test = canvas.along(test, "mode", "NLPCA.significance()", ["surrogate_statistics", "statistic"])
    if not np.isfinite(test["surrogate_statistics"].values).any():
        raise InputError(
            "No mode was tested against noise, so there are no surrogates to draw. Fit with "
            "n_surrogates of 19 or more, and a width above the number of bottleneck units."
        )
    count = test.sizes["mode"]
    axes = canvas.panels(
        ax, count, test, columns=min(count, 2), width=4.6 if count == 1 else PAGE_WIDTH
    )
    titles = []
    for view, number in zip(axes, test["mode"].values, strict=True):
        row = test.sel(mode=number)
        noise, own = row["surrogate_statistics"].values, float(row["statistic"])
        view.set(xlabel="Bend (standard deviations of the surrogates)", ylabel="Surrogates")
        if not len(noise := noise[np.isfinite(noise)]):
            titles.append(f"Mode {number}: untested")
            continue
        counts, edges = np.histogram(noise, np.histogram_bin_edges(np.append(noise, own), 36))
        name = style.part("linear Gaussian surrogates")
        view.stairs(counts, edges, fill=True, color=style.colour("0.15"), alpha=0.35, label=name)
        view.axvline(own, color=style.colour(RED), lw=2, label=style.name("the data"))
        view.locator_params(axis="y", integer=True)
        # The histogram is of the whole record, and p may come from a later test.
        later = {
            "one_episode": f" without {row['influential'].item()}",
            "trend": " once detrended",
            "uneven_noise": " in the mean",
        }
        verdict = row["verdict"].item() + later.get(row["failed_test"].item(), "")
        titles.append(f"Mode {number}: {verdict}, p = {float(row['p_value']):.2g}")
    return canvas.finish(axes, titles, style.letters, of=style.label)


def held_out_variance(
    result: xr.Dataset, *, ax: Where = None, **options: Unpack[StyleOptions]
) -> Figure:
    """Draw the variance that NLPCA and PCA explain on each run of held-out years, and on all.

    Parameters
    ----------
    result : xarray.Dataset
        The result of `nlpca.held_out_variance`.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure is made.
    **options
        - `color`, `label`: the colour of the points, and the name in the legend. With them and
          `ax`, several results can share the axes.
        - `letters`: the panel's letter, as in "c". By default it has none.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> model = nlpca.NLPCA(hidden=2, penalty=0, n_members=4, n_surrogates=0)
    >>> result = nlpca.held_out_variance(model, nlpca.lorenz63(), n_folds=2)
    >>> nlpca.plot.held_out_variance(result).axes[0].get_ylabel()
    'Variance explained (%)'
    """
    style = Style(**options)
    require(result, ["nlpca_by_fold", "pca_by_fold"], "held_out_variance(model, anom)")
    (view,) = canvas.panels(ax, 1, result, width=5)
    count = result.sizes["fold"]
    x = np.append(np.arange(1, count + 1), count + 1.5)
    shares = {n: 100 * np.append(result[f"{n}_by_fold"], result[n]) for n in ("pca", "nlpca")}
    view.vlines(x, shares["pca"], shares["nlpca"], color="0.7", zorder=1)
    view.plot(x, shares["pca"], "s", color=style.colour("k"), mfc="w", label=style.part("PCA"))
    view.plot(x, shares["nlpca"], "o", color=style.colour(RED), ms=5, label=style.name("NLPCA"))
    view.axvline(count + 0.75, color="0.85", lw=0.8)
    ticks = canvas.every_few(count, 12)
    view.set_xticks([*x[:-1][ticks], x[-1]], [*map(str, range(1, count + 1)[ticks]), "all"])
    view.set(xlabel="Run of years held out, in order of time", ylabel="Variance explained (%)")
    title = f"On unseen years: NLPCA {float(result['nlpca']):.1%}, PCA {float(result['pca']):.1%}"
    return canvas.finish([view], [title], style.letters, of=style.label)


def sweep(
    values: Mapping[str, float],
    *,
    metric: str,
    baseline: float | Mapping[str, float] | None = None,
    baseline_label: str = "PCA",
    simulated: bool = False,
    ax: Where = None,
    **options: Unpack[StyleOptions],
) -> Figure:
    """Draw one number for each run of a sweep, beside a baseline.

    Parameters
    ----------
    values : dict
        Each run's value, by the run's name.
    metric : str
        What the values are, for the label of the axis.
    baseline : float or dict, optional
        One value for all runs, or each run's own by name.
    baseline_label : str, default "PCA"
        Its name in the legend.
    simulated : bool, default False
        Whether to mark the figure as made from simulated data.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure is made.
    **options
        - `color`, `label`: the colour of the points, and the name in the legend. With them and
          `ax`, several results can share the axes.
        - `letters`: the panel's letter, as in "c". By default it has none.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> runs = {"hidden=2": 0.55, "hidden=3": 0.57}
    >>> nlpca.plot.sweep(runs, metric="FEV", baseline=0.52).axes[0].get_xlabel()
    'FEV'
    """
    style = Style(**options)
    if not values:
        raise InputError("There are no runs to compare. Pass a dict of values by run label.")
    labels = [textwrap.fill(str(run), 40) for run in values]
    lines = max(run.count("\n") + 1 for run in labels)
    source = xr.Dataset(attrs={"source": "simulated"}) if simulated else None
    (view,) = canvas.panels(ax, 1, source, height=1.4 + len(labels) * (0.1 + 0.15 * lines))
    rows = canvas.named_rows(view, labels)
    x = np.array(list(values.values()), float)
    view.plot(x, rows, "o", color=style.colour(RED), zorder=3, label=style.name("run"))
    if isinstance(baseline, Mapping):
        own = np.array([baseline.get(run) for run in values], float)
        view.plot(own, rows, "s", color="k", mfc="w", label=plain(baseline_label))
    elif baseline is not None:
        view.axvline(baseline, color="k", ls="--", lw=1, label=plain(baseline_label))
    view.set_xlabel(plain(metric))
    view.grid(axis="y", color="0.9")
    return canvas.finish([view], [view.get_title("left")], style.letters)
