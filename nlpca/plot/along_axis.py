"""Results along modes, lags or phases, for one field or for several side by side."""

from collections.abc import Mapping, Sequence
from typing import Unpack

import numpy as np
import xarray as xr
from matplotlib.colors import Colormap
from matplotlib.figure import Figure

from nlpca.errors import InputError
from nlpca.options import check_count
from nlpca.plot import canvas
from nlpca.plot.canvas import Where, described
from nlpca.plot.cartography.atlas import Group, draw_groups
from nlpca.plot.cartography.map_style import MapOptions, MapStyle
from nlpca.plot.patterns import extrapolation_note, pattern_label
from nlpca.plot.style import Letters, plain

Fields = xr.DataArray | Mapping[str, xr.DataArray]


def maps_by(
    fields: Fields, dim: str, *, n_maps: int = 8, ax: Where = None, **style: Unpack[MapOptions]
) -> Figure:
    """Maps along one axis, with a column and a colour scale for each field.

    Parameters
    ----------
    fields : xarray.DataArray, or a dict of them by name
        (dim, lat, lon), such as a model's `components()` or `maps_along()`, or `phase_composites`,
        whose significant cells get dots. Select along any further axis first, as in
        `.sel(mode=1)`.
    dim : str
        "mode", "lag", "phase" or "score". Lags are drawn from the earliest time to the latest.
    n_maps : int
        The most maps of a field: the leading modes, or else evenly spaced ones.
    ax : matplotlib axes, optional
        One for each map, field by field.
    **style
        The colours (`cmap`, `levels`), panel `letters`, `projection` and `coastlines`; see `maps`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=10))
    >>> patterns = nlpca.EOF(lags=[0, 6, 12]).fit(anom).patterns()
    >>> figure = nlpca.plot.maps_by(patterns.sel(mode=1), "lag")
    """
    check_count("n_maps", n_maps)
    groups = []
    for name, field in _by_name(fields, dim).items():
        count = min(n_maps, field.sizes[dim])
        last = count if dim == "mode" else field.sizes[dim]
        places = np.linspace(0, last - 1, count).round().astype(int)
        shown = [field.isel({dim: n}) for n in (places[::-1] if dim == "lag" else places)]
        titles = [(f"{name}, " if name else "") + _title(each, dim) for each in shown]
        maps = [each.drop_vars(dim) for each in shown]
        dots = [each["significant"] for each in maps if "significant" in each.coords]
        groups.append(Group(maps, titles, pattern_label(field), may_be_raw=True, stippled=dots))
    return draw_groups(groups, ax, **style)


def sections_by(
    fields: Fields,
    dim: str,
    *,
    cmap: str | Colormap | None = None,
    levels: int | Sequence[float] | None = None,
    letters: Letters = True,
    ax: Where = None,
) -> Figure:
    """For data without a map, such as winds by pressure: its one axis against `dim`.

    Parameters
    ----------
    fields : xarray.DataArray, or a dict of them by name
        Each has `dim` and one more axis. Pressures and depths increase downwards.
    dim : str
        "mode", "lag", "phase" or "score". Lags run from the earliest time to the latest.
    cmap, levels, letters : optional
        A colour map; a number of its bands, or their edges; and the panels' letters, as in "cd".
    ax : matplotlib axes, optional
        One for each field. By default a new figure is made.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import nlpca
    >>> patterns = nlpca.EOF(lags=range(9)).fit(nlpca.lorenz63()).patterns()
    >>> figure = nlpca.plot.sections_by(patterns.sel(mode=1), "lag")
    """
    named, style = _by_name(fields, dim), MapStyle(cmap=cmap, levels=levels, letters=letters)
    axes = canvas.panels(ax, len(named), *named.values())
    for each, field in zip(axes, named.values(), strict=True):
        if field.ndim != 2:
            raise InputError(f"A section needs '{dim}' and one more axis, not {list(field.dims)}.")
        field = field.transpose(..., dim)
        heights, rows = field[field.dims[0]], np.arange(len(field))
        scale = Group([field], [], "", may_be_raw=True).scale(style, each is axes[0])
        mesh = each.pcolormesh(field[dim], rows, field.values, norm=scale.norm, cmap=scale.colours)
        scale.add_bar(mesh, [each], pattern_label(field))
        if "significant" in field.coords:
            row, column = np.nonzero(field["significant"].values)
            each.plot(field[dim].values[column], row, "k.", markersize=3, gid="stippling")
        ticks = rows[canvas.every_few(len(rows), 12)]
        each.set_yticks(ticks, [plain(value) for value in heights.values[ticks]])
        each.set(xlabel=described(field[dim]), ylabel=plain(described(heights)))
        if dim == "lag":
            each.invert_xaxis()
        is_pressure = heights.attrs.get("units") in ("hPa", "Pa", "mb", "mbar", "millibar")
        is_downwards = is_pressure or heights.attrs.get("positive") == "down"
        if is_downwards and heights.values[-1] > heights.values[0]:
            each.invert_yaxis()
    return canvas.finish(axes, list(named), letters)


def _by_name(fields: Fields, dim: str) -> dict[str, xr.DataArray]:
    named = dict(fields) if isinstance(fields, Mapping) else {"": fields}
    if not named:
        raise InputError("There is no field to draw.")
    origin = "a model's components() or maps_along(), or phase_composites"
    return {name: canvas.along(field, dim, origin) for name, field in named.items()}


def _title(one: xr.DataArray, dim: str) -> str:
    title = canvas.signed(f"{dim} {one[dim].item():.4g}")
    if "n_samples" in one.coords:
        return f"{title} (n = {int(one['n_samples'])})"
    return title + extrapolation_note(one)
