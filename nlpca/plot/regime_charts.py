"""The evidence for regimes."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from nlpca.plot import canvas
from nlpca.plot.canvas import GREY, RED, Where, require
from nlpca.plot.style import Letters

_N_BINS = 120
_NOISE = "90% of linear Gaussian surrogates"


def regime_density(
    scores: xr.DataArray, summary: xr.Dataset, *, letters: Letters = True, ax: Where = None
) -> Figure:
    """Draw the density of the samples, in the plane in which the centroids lie furthest apart.

    The plane can hide a dip, and chance makes small ones. The verdict does not rest on it.

    Parameters
    ----------
    scores : xarray.DataArray
        Those that were clustered: `model.embedding_.scores()`.
    summary : xarray.Dataset
        The result of `Regimes.summary`.
    letters : bool or sequence of str, default True
        The panel's letter, as in "c".
    ax : matplotlib axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> model = nlpca.Regimes(n_surrogates=19).fit(nlpca.lorenz63())
    >>> figure = nlpca.plot.regime_density(model.embedding_.scores(), model.summary())
    >>> figure.axes[0].get_xlabel()
    'First direction of the centroids'
    """
    require(summary, ["centroid", "verdict"], "Regimes.summary()")
    points, centroids = canvas.as_points(scores), summary["centroid"].values
    points = points[np.isfinite(points).all(1)]
    # Two centroids fix one direction, and a trace of the samples' covariance then gives the other.
    plane = np.linalg.eigh(np.cov(centroids.T) + 1e-6 * np.atleast_2d(np.cov(points.T)))[1]
    plane = plane[:, ::-1][:, :2]
    points, centroids = points @ plane, centroids @ plane
    (view,) = canvas.panels(ax, 1, summary, width=5.4, height=4.4)
    if plane.shape[1] == 1:
        view.hist(points[:, 0], "auto", density=True, color=GREY)
        centroids = np.c_[centroids, 0 * centroids]
        view.set_ylabel("Density")
    else:
        counts, x, y = np.histogram2d(points[:, 0], points[:, 1], _N_BINS)
        # Two thirds of Scott's width, which suits a single peak.
        width = 2 / 3 * len(points) ** (-1 / 6) * points.std(0) / [x[1] - x[0], y[1] - y[0]]
        density = gaussian_filter(counts, width, mode="constant").T
        middles = (x[1:] + x[:-1]) / 2, (y[1:] + y[:-1]) / 2
        bands = view.contourf(*middles, density / density.max(), np.arange(11) / 10, cmap="Blues")
        view.figure.colorbar(bands, ax=view, label="Density over its greatest value")
        view.set_ylabel("Second direction")
    view.scatter(*centroids.T, s=170, color="white", edgecolors=RED, zorder=3, clip_on=False)
    for number, place in zip(summary["regime"].values, centroids, strict=True):
        view.text(*place, str(number), ha="center", va="center_baseline", zorder=4)
    view.set_xlabel("First direction of the centroids")
    return canvas.finish([view], [summary["verdict"].item().capitalize()], letters)


def regime_evidence(test: xr.Dataset, *, letters: Letters = True, ax: Where = None) -> Figure:
    """Draw how much more of the variance lies between clusters than it does for noise.

    Parameters
    ----------
    test : xarray.Dataset
        The result of `Regimes.significance`.
    letters : bool or sequence of str, default True
        The panel's letter, as in "c".
    ax : matplotlib axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> test = nlpca.Regimes(n_surrogates=19).fit(nlpca.lorenz63()).significance()
    >>> nlpca.plot.regime_evidence(test).axes[0].get_xlabel()
    'Clusters'
    """
    require(test, ["surrogate_shares", "between_share"], "Regimes.significance()")
    low, usual, high = 100 * test["surrogate_shares"].quantile([0.05, 0.5, 0.95], "surrogate")
    view = _beside_noise(100 * test["between_share"] - usual, low - usual, high - usual, test, ax)
    view.set(xlabel="Clusters", ylabel="Variance between clusters,\nless that of noise (% of all)")
    return canvas.finish([view], [f"p = {test['p_value'].item():.2g} over all numbers"], letters)


def regime_lifetimes(
    transitions: xr.Dataset, *, letters: Letters = True, ax: Where = None
) -> Figure:
    """Draw how long each cluster lasts, beside how long linear noise stays in it.

    Parameters
    ----------
    transitions : xarray.Dataset
        The result of `Regimes.transitions`.
    letters : bool or sequence of str, default True
        The panel's letter, as in "c".
    ax : matplotlib axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> found = nlpca.Regimes(n_surrogates=19).fit(nlpca.lorenz63()).transitions()
    >>> nlpca.plot.regime_lifetimes(found).axes[0].get_ylabel()
    'Time steps'
    """
    require(transitions, ["lifetime", "noise_lifetime"], "Regimes.transitions()")
    low, _, high = transitions["noise_lifetime"]
    view = _beside_noise(transitions["lifetime"], low, high, transitions, ax)
    view.set(xlabel="Cluster", ylabel="Time steps")
    canvas.start_at_zero(view)
    return canvas.finish([view], ["Mean lifetime"], letters)


def _beside_noise(
    values: xr.DataArray, low: xr.DataArray, high: xr.DataArray, source: xr.Dataset, ax: Where
) -> Axes:
    (view,), places = canvas.panels(ax, 1, source, width=4.6), values[values.dims[0]].values
    view.vlines(places, low, high, color=GREY, alpha=0.4, lw=10, label=_NOISE)
    view.plot(places, values, "o", color=RED, label="the data")
    view.set(xticks=places, xlim=(places[0] - 0.5, places[-1] + 0.5))
    return view
