"""A fitted curve or surface over the scatter of the PCs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from nlpca.conventions.basis import BASIS, bases_differ
from nlpca.errors import InputError
from nlpca.options import check_choice
from nlpca.plot import canvas
from nlpca.plot.canvas import GREY, RED, Where, require
from nlpca.plot.page import PAGE_WIDTH
from nlpca.plot.style import Color, Letters, Style, plain

_PLANES = [[0, 1], [1, 2], [0, 2], [0, 1, 2]]
_MARK = "nlpca_basis_"
_INSTEAD = "To set the curves of several fits side by side, use nlpca.compare."


def curve(
    pcs: xr.DataArray,
    fitted: xr.DataArray | xr.Dataset,
    *,
    planes: int = 3,
    color: Color = None,
    label: str | None = None,
    letters: Letters = True,
    ax: Where = None,
) -> Figure:
    """Draw a fitted curve over the samples' leading PCs.

    Each axis gives its PC's share of the fitted field's variance. A curve is refused over the
    PCs of other EOFs than its own, and in axes that already show such PCs; `compare` is for
    that.

    Parameters
    ----------
    pcs : xarray.DataArray
        (time, mode): `model.eof.scores()`, or `model.eof.transform` of other data.
    fitted : xarray.DataArray or xarray.Dataset
        `model.curve(mode)`, or `bootstrap(model)`, which adds a band: the area that the intervals
        of a plane's two PCs sweep out along the curve. The plane that sees the curve from its end
        has no band.
    planes : {3, 1}, default 3
        The three planes of PCs 1 to 3 and a view in 3-D, or PC 2 against PC 1 alone.
    color, label : optional
        The colour of the curve and its band, and the name in the legend. With them and `ax`,
        several results can share the axes.
    letters : bool or sequence of str, default True
        The panels' letters, as in "cd". True starts from (a) if there are several.
    ax : matplotlib axes, optional
        Three plain ones and a 3-D one, or one for PC 2 against PC 1 alone. By default a new figure
        is made.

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
    style = Style(color, label)
    check_choice("planes", planes, (1, 3))
    band = None
    if isinstance(fitted, xr.Dataset):
        require(fitted, ["curve", "band"], "bootstrap(model) for a modal fit, or use surface()")
        band = fitted["band"].transpose("bound", "score", "pc").values
    line = fitted["curve"] if isinstance(fitted, xr.Dataset) else fitted
    require(line, ["score", "pc"], "NLPCA.curve() or bootstrap(model)")
    points = line.transpose("score", "pc").values
    figure, views = _scatter(pcs, fitted, letters, ax, flat=planes == 1)
    colour, lengthwise = style.colour(RED), np.ptp(points[:, :3], axis=0).argmax()
    for view, plane in views:
        # Seen from its end, the band overlaps itself and is a shapeless block.
        if band is not None and len(plane) == 2 and lengthwise in plane:
            name = style.part(f"{fitted.attrs['level']:.0%} bootstrap band")
            outline = _swept(*band[..., plane])
            # `add_patch` would find the same limits, by going through each segment in turn.
            view.add_artist(PathPatch(outline, fc=colour, alpha=0.3, lw=0, zorder=0, label=name))
            view.update_datalim(band[..., plane].reshape(-1, 2))
            view.autoscale_view()
        view.plot(*points[:, plane].T, color=colour, lw=2, zorder=3, label=style.name("NLPCA"))
        if np.ptp(points[:, plane], axis=0).max() < 0.01 * np.ptp(points, axis=0).max():
            view.plot(*points[:1, plane].T, "o", color=colour, zorder=3)  # a line seen end-on
    canvas.add_legend([view for view, _ in views])
    return figure


def surface(
    pcs: xr.DataArray,
    fitted: xr.DataArray,
    scores: xr.DataArray | None = None,
    *,
    color: Color = None,
    label: str | None = None,
    letters: Letters = True,
    ax: Where = None,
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
    color, label : optional
        The colour of the mesh, and the name in the legend. With them and `ax`, several results can
        share the axes.
    letters : bool or sequence of str, default True
        The panels' letters, as in "cd". True starts from (a) if there are several.
    ax : matplotlib axes, optional
        Three plain ones and a 3-D one, or one for PC 2 against PC 1 alone. By default a new figure
        is made.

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
    style = Style(color, label)
    require(fitted, ["score_1", "score_2", "pc"], "NLPCA(modal=False).surface()")
    mesh = fitted.transpose("score_1", "score_2", "pc").values
    if scores is not None:
        mesh = np.where(_spanned(fitted, scores)[..., None], mesh, np.nan)
    lines = [*mesh[::2], *mesh.swapaxes(0, 1)[::2]]
    figure, views = _scatter(pcs, fitted, letters, ax)
    name = style.name("NLPCA surface")
    pen: dict[str, Any] = {"color": style.colour(RED), "lw": 0.6, "zorder": 3, "label": name}
    for view, plane in views:
        if len(plane) == 2:
            view.add_collection(LineCollection([line[:, plane] for line in lines], **pen))
            view.autoscale_view()
        else:
            broken = [np.vstack([line[:, plane], np.full(3, np.nan)]) for line in lines]
            view.plot(*np.vstack(broken).T, **pen)
    canvas.add_legend([view for view, _ in views])
    return figure


def basis_mark(axes: Sequence[Any], basis: str | None) -> str | None:
    """The `gid` for a line in the space of these EOFs. Raises if the axes show that of others."""
    marks = (line.get_gid() or "" for view in axes for line in view.lines)
    if any(bases_differ(basis, mark[len(_MARK) :]) for mark in marks if mark.startswith(_MARK)):
        raise InputError(f"These axes already show the PCs of other EOFs. {_INSTEAD}")
    return basis and _MARK + basis


def name_axes(view: Any, names: list[str]) -> None:
    """Label two or three axes, leaving a 3-D box room for its labels."""
    view.set(**dict(zip(("xlabel", "ylabel", "zlabel"), map(plain, names), strict=False)))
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
    pcs: xr.DataArray, fitted: canvas.Labelled, letters: Letters, ax: Where, *, flat: bool = False
) -> tuple[Figure, list[tuple[Any, list[int]]]]:
    points = canvas.as_points(pcs)
    n_pcs = min(points.shape[1], fitted.sizes["pc"])
    if n_pcs < 2 or list(pcs["mode"].values[:3]) != [1, 2, 3][: points.shape[1]]:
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
    flat = flat or n_pcs == 2 or canvas.count_of(ax) == 1
    planes = _PLANES[:1] if flat else _PLANES
    figure, axes = canvas.panels(
        ax,
        len(planes),
        pcs,
        fitted,
        columns=1 if flat else 2,
        height=4.2 if flat else 3.2,
        width=5 if flat else PAGE_WIDTH,
        in_3d=[] if flat else [3],
    )
    mark = basis_mark(axes, basis or pcs.attrs.get(BASIS))
    names = canvas.mode_names(pcs, "PC")
    for view, plane in zip(axes, planes, strict=True):
        dots = points[:, plane].T
        view.plot(*dots, ".", color=GREY, ms=4, mew=0, alpha=0.7, label="samples", gid=mark)
        name_axes(view, [names[n] for n in plane])
    canvas.set_titles(axes, [""] * len(axes), letters)
    return figure, list(zip(axes, planes, strict=True))


def _swept(lower: np.ndarray, upper: np.ndarray) -> Path:
    """The area of each point's box, and of the way from one box to the next."""
    corners = np.stack(
        [lower, np.c_[lower[:, 0], upper[:, 1]], upper, np.c_[upper[:, 0], lower[:, 1]]], axis=1
    )
    links = [
        np.stack([corners[:-1, a], corners[:-1, b], corners[1:, b], corners[1:, a]], axis=1)
        for a, b in ((0, 2), (1, 3))
    ]
    quadrilaterals = np.concatenate([corners, *links])
    triangles = np.concatenate([quadrilaterals[:, [0, 1, 2]], quadrilaterals[:, [0, 2, 3]]])
    # Triangles that all turn the same way fill their union once, so it can be translucent.
    clockwise = np.linalg.det(triangles[:, 1:] - triangles[:, :1]) < 0
    triangles[clockwise] = triangles[clockwise, ::-1]
    return Path.make_compound_path_from_polys(triangles)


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
