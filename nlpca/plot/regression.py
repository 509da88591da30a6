"""Maps of a field's regression on a series."""

from typing import Unpack

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from nlpca.grids.axes import map_dims
from nlpca.plot.atlas import Group, draw_groups
from nlpca.plot.canvas import Where, described, require
from nlpca.plot.map_style import MapOptions


def regression_maps(
    regression: xr.Dataset,
    *,
    limit: float | None = None,
    ax: Where = None,
    **style: Unpack[MapOptions],
) -> Figure:
    """Draw the slopes that `regress` gives, with dots where they are significant.

    Parameters
    ----------
    regression : xarray.Dataset
        The result of `regress`. Each mode, member or other label along its axes gets a panel.
    limit : float, optional
        Where the colour scale ends, on both sides of zero.
    ax : matplotlib axes, optional
        One for each panel. By default a new figure is made.
    **style
        `cmap`, `levels`, `letters`, `projection` and `coastlines`, as in `maps`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=30))
    >>> figure = nlpca.plot.regression_maps(nlpca.regress(anom, nlpca.nino_index(anom)))
    >>> figure.axes[0].get_title("left")
    'Regression on Nino-3.4'
    """
    require(regression, ["slope", "significant"], "regress(field, series)")
    slope, lag = regression["slope"], int(regression.attrs.get("lag", 0))
    axes = [dim for dim in slope.dims if dim not in map_dims(slope)] if map_dims(slope) else []
    series = regression.attrs.get("series", "the series")
    steps = f"{abs(lag)} time step{'s' * (abs(lag) > 1)}"
    when = f", with the field {steps} {'later' if lag > 0 else 'earlier'}" if lag else ""
    panels, titles = [], []
    for position in np.ndindex(*(slope.sizes[dim] for dim in axes)):
        panels.append(panel := regression.isel(dict(zip(axes, position, strict=True))))
        labels = [f"{dim} {panel[dim].item()}" for dim in axes]
        titles.append(f"Regression on {', '.join([series] * ('mode' not in axes) + labels)}{when}")
    label = f"{described(slope)} per standard deviation"
    dots = [panel["significant"] for panel in panels]
    group = Group([panel["slope"] for panel in panels], titles, label, limit, stippled=dots)
    return draw_groups([group], ax, regression, **style)[0]
