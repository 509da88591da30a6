"""Moving figures. Save one with `animation.save("name.gif", writer="pillow")`."""

from dataclasses import replace
from typing import Any, Unpack, cast

import numpy as np
import xarray as xr
from matplotlib.animation import FuncAnimation
from matplotlib.figure import Figure

from nlpca.options import check_count
from nlpca.plot import canvas
from nlpca.plot.canvas import GREY, PHASES, Where
from nlpca.plot.cartography.atlas import draw_groups
from nlpca.plot.cartography.geography import Cells, as_map
from nlpca.plot.cartography.map_style import MapOptions
from nlpca.plot.embeddings import as_path, faded_history, one_plane
from nlpca.plot.patterns import along_curve
from nlpca.plot.style import Style, StyleOptions
from nlpca.plot.time_series import unbridged

_FRAME_MS = 150


def animate_maps(
    along: xr.DataArray,
    *,
    limit: float | None = None,
    ax: Where = None,
    **style: Unpack[MapOptions],
) -> FuncAnimation:
    """Animate the field along a curve: a frame for each score, all on one colour scale.

    Parameters
    ----------
    along : xarray.DataArray
        (score, lat, lon), from `NLPCA.maps_along`.
    limit : float, optional
        Where the colour scale ends, on both sides of zero. By default it spans 99.5% of the values.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure is made.
    **style
        The colours (`cmap`, `levels`), panel `letters`, `projection` and `coastlines`; see `maps`.

    Returns
    -------
    matplotlib.animation.FuncAnimation
        Write it with `animation.save("name.gif", writer="pillow")`.

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=5))
    >>> model = nlpca.NLPCA(hidden=2, penalty=0, n_members=4, n_surrogates=0)
    >>> moving = nlpca.plot.animate_maps(model.fit(anom).maps_along([-0.5, 0.5]))
    >>> page = moving.to_jshtml()  # for a notebook
    """
    group = along_curve(along, limit)
    frames = [as_map(each) for each in group.maps]
    first = replace(group, maps=frames[:1], titles=group.titles[:1], unshown=frames[1:])
    figure = draw_groups([first], ax, **style)
    axes = [figure.axes[0] if ax is None else np.ravel(cast(Any, ax))[0]]
    mesh = next(each for each in (*axes[0].images, *axes[0].collections[::-1]) if each.colorbar)
    cells = Cells.of(frames[0])

    def show(number: int) -> None:
        mesh.set_array(cells.values(frames[number]))
        canvas.set_titles(axes, [group.titles[number]], style.get("letters", True))

    return _animation(figure, show, range(len(frames)), is_ours=ax is None)


def animate_trajectory(
    scores: xr.DataArray,
    phase: xr.DataArray | None = None,
    *,
    last: int = 60,
    tail: int = 12,
    ax: Where = None,
    **options: Unpack[StyleOptions],
) -> FuncAnimation:
    """Animate the recent path through the first two modes, over the faded history.

    Parameters
    ----------
    scores : xarray.DataArray
        (time, mode), with at least two modes.
    phase : xarray.DataArray, optional
        The result of `enso_phase`, which is matched by month and colours the points.
    last : int, default 60
        How many of the latest samples get a frame.
    tail : int, default 12
        How many earlier samples each frame joins with a line.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure is made.
    **options
        - `color`, `label`: the colour of the path, and the name in the legend. With them and `ax`,
          several results can share the axes.
        - `letters`: the panel's letter, as in "c". By default it has none.

    Returns
    -------
    matplotlib.animation.FuncAnimation
        Write it with `animation.save("name.gif", writer="pillow")`.

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=5))
    >>> scores = nlpca.EOF(n_modes=3).fit(anom).scores()
    >>> page = nlpca.plot.animate_trajectory(scores, last=2).to_jshtml()  # for a notebook
    """
    style = Style(**options)
    check_count("last", last)
    check_count("tail", tail, least=0)
    points, phases, names, steps = as_path(scores, phase)
    view = one_plane(scores, ax)
    faded_history(view, points, phases, phase)
    (path,) = view.plot([], [], ".-", color=style.colour("k"), lw=1, ms=4, label=style.name(""))
    figure = canvas.finish([view])
    (head,) = view.plot([], [], "o", mec="k", ms=10)

    def show(number: int) -> None:
        behind = slice(max(number - tail, 0), number + 1)
        path.set_data(*unbridged(points[behind], steps[behind]).T)
        head.set(data=points[number][:, None], mfc=PHASES.get(phases[number], ("", GREY))[1])
        canvas.set_titles([view], [names[number]], style.letters)

    return _animation(figure, show, range(len(points))[-last:], is_ours=ax is None)


def _animation(figure: Figure, show: Any, frames: range, *, is_ours: bool) -> FuncAnimation:
    show(frames[0])
    if is_ours:
        # Laid out once, the frames draw faster and do not jitter.
        figure.draw_without_rendering()
        figure.set_layout_engine("none")
    return FuncAnimation(figure, show, frames, interval=_FRAME_MS)
