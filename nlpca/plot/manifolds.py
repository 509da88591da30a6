"""A fitted curve or surface over the scatter of the PCs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Unpack
from weakref import WeakKeyDictionary

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from nlpca.conventions.basis import BASIS, bases_differ
from nlpca.errors import InputError
from nlpca.options import check_choice
from nlpca.plot import canvas
from nlpca.plot.callouts import Callouts
from nlpca.plot.canvas import GREY, RED, Where, require
from nlpca.plot.style import Style, StyleOptions, in_power_of_ten, plain

_PLANES = [[0, 1], [1, 2], [0, 2], [0, 1, 2]]
# The three PCs that axes show, so that a further curve is drawn over the same ones.
_SHOWN: WeakKeyDictionary[Any, np.ndarray] = WeakKeyDictionary()
# A smaller share of a curve's variance away from a line is rounding.
_STRAIGHT = 1e-8
_MARK = "nlpca_basis_"
_INSTEAD = "To set the curves of several fits side by side, use nlpca.compare."


def curve(
    pcs: xr.DataArray,
    fitted: xr.DataArray | xr.Dataset,
    *,
    planes: int = 3,
    years: Sequence[int] = (),
    ax: Where = None,
    **options: Unpack[StyleOptions],
) -> Figure:
    """Draw a fitted curve over the samples' PCs, opening on the two that hold its bend.

    Each axis gives its PC's share of the fitted field's variance. Axes that already show a curve
    keep their PCs. A curve is refused over the PCs of other EOFs than its own, and in axes that
    already show such PCs; `compare` is for that.

    Parameters
    ----------
    pcs : xarray.DataArray
        (time, mode): `model.eof.scores()`, or `model.eof.transform` of other data.
    fitted : xarray.DataArray or xarray.Dataset
        `model.curve(mode)`, or `bootstrap(model)`, which adds a band: the area that the intervals
        of a plane's two PCs sweep out along the curve. The plane that sees the curve from its end
        has no band.
    planes : {3, 1}, default 3
        The three planes of three PCs and a view in 3-D, or the first plane alone.
    years : sequence of int
        Years to name in the first plane, each at its sample farthest from the centre.
        `significance()["influence"]` tells which matter.
    ax : matplotlib axes, optional
        Three plain ones and a 3-D one, or one for the first plane alone. By default a new figure
        is made.
    **options
        - `color`, `label`: the colour of the curve and its band, and the name in the legend. With
          them and `ax`, several results can share the axes.
        - `letters`: the panels' letters, as in "cd". By default several start from (a).

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> model = nlpca.NLPCA(hidden=2, penalty=0, n_members=4, n_surrogates=0)
    >>> model = model.fit(nlpca.lorenz63())
    >>> figure = nlpca.plot.curve(model.eof.scores(), model.curve(), planes=1, color="C0")
    >>> figure.axes[0].get_xlabel()[:4]
    'PC 1'
    """
    style = Style(**options)
    check_choice("planes", planes, (1, 3))
    band = None
    if isinstance(fitted, xr.Dataset):
        require(fitted, ["curve", "band"], "bootstrap(model) for a modal fit, or use surface()")
        band = fitted["band"].transpose("bound", "score", "pc").values
    line = fitted["curve"] if isinstance(fitted, xr.Dataset) else fitted
    require(line, ["score", "pc"], "NLPCA.curve() or bootstrap(model)")
    points = line.transpose("score", "pc").values
    axes, shown = _scatter(pcs, fitted, ax, flat=planes == 1, curve=points)
    _name_years(axes[0], pcs.isel(mode=shown[0]), years)
    colour, lengthwise = style.colour(RED), np.ptp(points, axis=0).argmax()
    for view, plane in zip(axes, shown, strict=True):
        # Seen from its end, the band overlaps itself and is a shapeless block.
        if band is not None and len(plane) == 2 and lengthwise in plane:
            name = style.part(f"{fitted.attrs['level']:.0%} bootstrap band")
            outline = _swept(*band[..., plane])
            view.add_patch(PathPatch(outline, fc=colour, alpha=0.3, lw=0, zorder=0, label=name))
        view.plot(*points[:, plane].T, color=colour, lw=2, zorder=3, label=style.name("NLPCA"))
        if np.ptp(points[:, plane], axis=0).max() < 0.01 * np.ptp(points, axis=0).max():
            view.plot(*points[:1, plane].T, "o", color=colour, zorder=3)  # a line seen end-on
    return canvas.finish(axes, [""] * len(axes), style.letters)


def surface(
    pcs: xr.DataArray,
    fitted: xr.DataArray,
    scores: xr.DataArray | None = None,
    *,
    ax: Where = None,
    **options: Unpack[StyleOptions],
) -> Figure:
    """Draw a nonmodal fit's surface as a mesh over the samples' PCs, in the panels of `curve`.

    Parameters
    ----------
    pcs : xarray.DataArray
        (time, mode): `model.eof.scores()`, or `model.eof.transform` of other data.
    fitted : xarray.DataArray
        (score_1, score_2, pc), from `NLPCA.surface`.
    scores : xarray.DataArray, optional
        The model's `scores()`. They cut the mesh to the part that the samples span; the rest of its
        rectangle is extrapolation.
    ax : matplotlib axes, optional
        Three plain ones and a 3-D one, or one for the first plane alone. By default a new figure
        is made.
    **options
        - `color`, `label`: the colour of the mesh, and the name in the legend. With them and `ax`,
          several results can share the axes.
        - `letters`: the panels' letters, as in "cd". By default several start from (a).

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> model = nlpca.NLPCA(n_modes=2, modal=False, hidden=3, n_members=4, n_surrogates=0)
    >>> model = model.fit(nlpca.lorenz63())
    >>> len(nlpca.plot.surface(model.eof.scores(), model.surface(), model.scores()).axes)
    4
    """
    style = Style(**options)
    require(fitted, ["score_1", "score_2", "pc"], "NLPCA(modal=False).surface()")
    mesh = fitted.transpose("score_1", "score_2", "pc").values
    if scores is not None:
        mesh = np.where(_spanned(fitted, scores)[..., None], mesh, np.nan)
    gap = np.full(mesh.shape[-1], np.nan)
    lines = np.vstack([[*line, gap] for line in (*mesh[::2], *mesh.swapaxes(0, 1)[::2])])
    (axes, shown), name = _scatter(pcs, fitted, ax), style.name("NLPCA surface")
    for view, plane in zip(axes, shown, strict=True):
        view.plot(*lines[:, plane].T, color=style.colour(RED), lw=0.6, zorder=3, label=name)
    return canvas.finish(axes, [""] * len(axes), style.letters)


def basis_mark(axes: Sequence[Any], basis: str | None) -> str | None:
    """The `gid` for a line in the space of these EOFs. Raises if the axes show that of others."""
    marks = (line.get_gid() or "" for view in axes for line in view.lines)
    if any(bases_differ(basis, mark[len(_MARK) :]) for mark in marks if mark.startswith(_MARK)):
        raise InputError(f"These axes already show the PCs of other EOFs. {_INSTEAD}")
    return basis and _MARK + basis


def name_axes(view: Any, names: list[str]) -> None:
    """Label two or three axes, leaving a 3-D box room for its labels."""
    for letter, name in zip("xyz", names, strict=False):
        axis = getattr(view, f"{letter}axis")
        if isinstance(view.figure, canvas.Page):  # the caller's axes may share their ticks
            ticks, name = in_power_of_ten(axis.get_data_interval(), name)
            axis.set_major_formatter(ticks)
        axis.set_label_text(plain(name))
    if len(names) == 3:
        view.set_box_aspect(None, zoom=0.92)
        view.set_anchor("W")
        view.tick_params(pad=-1)
        for axis in (view.xaxis, view.yaxis, view.zaxis):
            axis.labelpad = -1
            axis.set_rotate_label(True)
        view.zaxis.set_tick_params(pad=4)
        view.zaxis.labelpad = view.yaxis.labelpad = 5
        view.computed_zorder = False


def _scatter(
    pcs: xr.DataArray,
    fitted: canvas.Labelled,
    ax: Where,
    *,
    flat: bool = False,
    curve: np.ndarray | None = None,
) -> tuple[list[Any], list[np.ndarray]]:
    """Axes with the samples, for the first of `_PLANES` or for all, and the PCs that each shows."""
    points = canvas.as_points(pcs)
    n_pcs = min(points.shape[1], fitted.sizes["pc"])
    if n_pcs < 2 or list(pcs["mode"].values[:n_pcs]) != list(range(1, n_pcs + 1)):
        raise InputError(
            "The figure needs at least PCs 1 and 2. Pass model.eof.scores(), from a fit with "
            "n_eofs of 2 or more."
        )
    basis = (fitted["curve"] if isinstance(fitted, xr.Dataset) else fitted).attrs.get(BASIS)
    if bases_differ(basis, pcs.attrs.get(BASIS)):
        raise InputError(
            "The curve and the PCs refer to different EOFs, so the figure would mean nothing. Pass "
            f"eof.scores() or eof.transform(data) of the curve's own model. {_INSTEAD}"
        )
    if flat or n_pcs == 2 or canvas.count_of(ax) == 1:
        axes = canvas.panels(ax, 1, pcs, fitted, height=4.2, width=5)
    else:
        axes = canvas.panels(ax, 4, pcs, fitted, columns=2, in_3d=[3])
    mark = basis_mark(axes, basis or pcs.attrs.get(BASIS))
    names, dots = canvas.mode_names(pcs, "PC"), canvas.dots(len(points), largest=2.2)
    order = np.arange(3) if curve is None else _holding_the_bend(curve[:, :n_pcs])
    shown = [_SHOWN.setdefault(axes[0], order)[plane] for plane in _PLANES[: len(axes)]]
    for view, plane in zip(axes, shown, strict=True):
        view.plot(*points[:, plane].T, color=GREY, label="samples", gid=mark, **dots)
        name_axes(view, [names[n] for n in plane])
    return axes, shown


def _holding_the_bend(curve: np.ndarray) -> np.ndarray:
    """The PC along which a (point, pc) curve runs and the one in which it bends, then another."""
    along = curve.var(0).argmax()
    line = np.c_[np.ones(len(curve)), curve[:, along]]
    bends = (curve - line @ np.linalg.lstsq(line, curve, rcond=None)[0]).var(0)
    pair = sorted([along, bends.argmax()]) if bends.max() > _STRAIGHT * curve.var() else [0, 1]
    return np.array([*pair, min({0, 1, 2} - set(pair))])


def _name_years(view: Any, plane: xr.DataArray, years: Sequence[int]) -> None:
    if not len(years):
        return
    if not {"time", "year"} & set(plane.coords):
        raise InputError("The PCs have no dates, so no year can be named. Leave out `years`.")
    own = plane["year"] if "year" in plane.coords else plane["time"].dt.year
    farthest = []
    for year in years:
        points = canvas.as_points(plane.where(own == year))
        if np.isnan(points).all():
            raise InputError(f"The PCs hold no sample of the year {year!r}.")
        farthest.append(points[np.nanargmax(np.square(points).sum(1))])
    view.plot(*np.transpose(farthest), "o", color="k", ms=3, zorder=4)
    Callouts(view, [str(year) for year in years], np.array(farthest), canvas.as_points(plane))


def _swept(lower: np.ndarray, upper: np.ndarray) -> Path:
    """The area of each point's box, and of the way from one box to the next."""
    from scipy.spatial import ConvexHull

    corners = [np.c_[x[:, 0], y[:, 1]] for x in (lower, upper) for y in (lower, upper)]
    pairs = [
        np.vstack(two) for two in pairwise(np.stack(corners, axis=1)) if np.isfinite(two).all()
    ]
    # Hulls all turn the same way, so they fill their union once and it can be translucent.
    # "QJ" lets a box without area have one too.
    hulls = [points[ConvexHull(points, qhull_options="QJ").vertices] for points in pairs]
    return Path.make_compound_path(*map(Path, hulls))


def _spanned(fitted: xr.DataArray, scores: xr.DataArray) -> np.ndarray:
    """Which nodes of the mesh lie in the samples' convex hull, to within half a step."""
    points = canvas.as_points(scores)[:, :2]
    if points.shape[1] < 2:
        raise InputError("A surface has two scores. Pass the same model's scores().")
    axes = [fitted[name].values for name in ("score_1", "score_2")]
    steps = np.array([axis[1] - axis[0] for axis in axes])
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    directions = np.stack([np.cos(angles), np.sin(angles)]) / steps[:, None]
    nodes = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    return (nodes @ directions <= np.nanmax(points @ directions, axis=0) + 0.5).all(axis=-1)
