"""How many modes the data needs: the spectrum of EOFs, and ISOMAP's residual variance."""

from typing import Unpack

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from nlpca.plot import canvas
from nlpca.plot.canvas import Where, require
from nlpca.plot.style import Style, StyleOptions


def eof_spectrum(
    spectrum: xr.Dataset, *, ax: Where = None, **options: Unpack[StyleOptions]
) -> Figure:
    """Each EOF's share of the variance with North's error bar, hollow if it is not separated.

    The scale is logarithmic, so that the small modes' bars can be told apart too.

    Parameters
    ----------
    spectrum : xarray.Dataset
        The result of `EOF.spectrum`.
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
    >>> model = nlpca.EOF(prepare=nlpca.Preparation()).fit(nlpca.simulated_pacific(years=20))
    >>> nlpca.plot.eof_spectrum(model.spectrum()).axes[0].get_xlabel()
    'EOF'
    """
    style = Style(**options)
    spectrum = canvas.along(spectrum, "mode", "EOF.spectrum()", ["ratio_error", "separated"])
    (view,) = canvas.panels(ax, 1, spectrum, width=4.8)
    kinds = (
        (True, "separated", style.colour(canvas.BLUE), style.colour(canvas.BLUE)),
        (False, "overlaps a neighbour", style.colour(canvas.RED), "white"),
    )
    for separated, text, colour, face in kinds:
        some = spectrum.isel(mode=spectrum["separated"].values == separated)
        if some.sizes["mode"]:
            shares, errors = 100 * some["explained_variance_ratio"], 100 * some["ratio_error"]
            pen = {"color": colour, "mfc": face, "ms": 4, "capsize": 3, "lw": 1.2}
            view.errorbar(some["mode"], shares, errors, fmt="o", label=style.part(text), **pen)
    view.set(xlabel="EOF", ylabel="Variance explained (%)", yscale="log")
    view.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    view.yaxis.set_major_formatter("{x:g}")
    view.minorticks_off()
    view.grid(axis="y", color="0.92")
    canvas.whole_ticks(view)
    return canvas.finish([view], [view.get_title("left")], style.letters)


def residual_variance(
    residuals: xr.DataArray,
    significance: xr.Dataset | None = None,
    *,
    ax: Where = None,
    **options: Unpack[StyleOptions],
) -> Figure:
    """Draw ISOMAP's residual variance by dimension, and after a search also by k.

    The dimension at which it stops falling is the number of modes that the data needs.

    Parameters
    ----------
    residuals : xarray.DataArray
        The result of `Isomap.residual_variance`.
    significance : xarray.Dataset, optional
        The result of `Isomap.significance`. A band then holds 90% of the surrogates. Crosses show
        the data as it was tested, by its leading PCs and with landmarks.
    ax : matplotlib axes, optional
        One for each panel. By default a new figure is made.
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
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=5))
    >>> residuals = nlpca.Isomap(n_modes=4).fit(anom).residual_variance()
    >>> nlpca.plot.residual_variance(residuals).axes[0].get_xlabel()
    'Dimension'
    """
    style = Style(**options)
    residuals = canvas.along(residuals, "n_neighbors", "Isomap.residual_variance()", ["dimension"])
    views = [("dimension", "n_neighbors", "Dimension", "k = {}", "viridis")]
    if residuals.sizes["n_neighbors"] > 1:
        views.append(("n_neighbors", "dimension", "Number of neighbours k", "{}-D", "magma"))
    axes = canvas.panels(ax, len(views), residuals, width=2.4 * (len(views) + 1), height=3.6)
    if significance is not None:
        require(significance, ["surrogate_residual_variance"], "Isomap.significance()")
        band = significance["surrogate_residual_variance"].quantile([0.05, 0.95], "surrogate")
        tested, noise = significance["residual_variance"], style.colour(canvas.GREY)
        edged = {"color": noise, "alpha": 0.3, "lw": 3}  # the edge shows a single dimension too
        text = style.part(f"noise, k = {significance.attrs['n_neighbors']}")
        axes[0].fill_between(band["dimension"], *band, label=text, **edged)
        crosses = {"color": style.colour(canvas.RED), "ms": 6, "mew": 1.5, "zorder": 3}
        axes[0].plot(tested["dimension"], tested, "x", label=style.part("as tested"), **crosses)
    for view, (along, across, axis, name, colours) in zip(axes, views, strict=True):
        spaced = np.geomspace if across == "dimension" else np.linspace
        rows = np.unique(spaced(1, residuals.sizes[across], 5).round().astype(int)) - 1
        shades = colormaps[colours](np.linspace(0.1, 0.78, len(rows)))
        for row, shade, marker in zip(rows, shades, "os^Dv", strict=False):
            line = residuals.isel({across: row})
            text = name.format(line[across].item()) if across in line.coords else "ISOMAP"
            pen = {"color": style.colour(shade), "marker": marker, "ms": 3, "lw": 1.2}
            view.plot(line[along].values, line.values, label=style.part(text), **pen)
        view.set(xlabel=axis, ylabel="Residual variance")
        canvas.start_at_zero(view)
        canvas.whole_ticks(view)
    return canvas.finish(axes, [""] * len(axes), style.letters)
