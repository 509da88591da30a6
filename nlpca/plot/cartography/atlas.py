"""Several maps on one page, in groups that each share a colour scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from math import ceil
from typing import Any, NamedTuple, Unpack

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.colors import BoundaryNorm, Colormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nlpca.errors import InputError
from nlpca.plot import canvas
from nlpca.plot.canvas import Where
from nlpca.plot.cartography import map_grid
from nlpca.plot.cartography.arrows import draw_arrows
from nlpca.plot.cartography.geography import (
    Cells,
    as_map,
    draw_coastlines,
    draw_frame,
    draw_map,
    stipple,
)
from nlpca.plot.cartography.map_style import MapOptions, MapStyle
from nlpca.plot.style import in_power_of_ten, lettered, plain, size_ticks

MOST_PANELS = 26
_SHOWN = 0.995  # of the values lie within the scale, so that a few cells do not wash out the rest


@dataclass(frozen=True)
class Group:
    """Maps with their titles, and the label and limit of their colour bar."""

    maps: Sequence[xr.DataArray]
    titles: Sequence[str]
    label: str
    limit: float | None = None
    may_be_raw: bool = False
    unshown: Sequence[xr.DataArray] = ()  # an animation's later frames
    stippled: Sequence[xr.DataArray | None] = ()  # for each map, the cells that get dots

    def scale(self, style: MapStyle, first: bool) -> "Scale":
        """From blue to red around zero. Raw values far from zero, like kelvins, get viridis.

        Given edges are in the units of a figure's `first` bar; the others get as many colours.
        """
        if self.limit is not None and not 0 < self.limit < np.inf:
            raise InputError(f"limit must be a positive number, not {self.limit!r}.")
        values = np.concatenate([np.ravel(each) for each in (*self.maps, *self.unshown)])
        values = values[np.isfinite(values)]
        if not values.size:
            raise InputError("The maps hold no values: all are missing. Check the region.")
        low, high = float(values.min()), float(values.max())
        raw = self.may_be_raw and self.limit is None and high > low > 0.4 * high
        limit = self.limit or float(np.quantile(abs(values), _SHOWN)) or max(-low, high) or 1.0
        ends = (low, high) if raw else (-limit, limit)
        colours = colormaps.get_cmap(style.cmap or ("viridis" if raw else "RdBu_r"))
        if style.levels is None:
            ticks = MaxNLocator(5, symmetric=not raw, steps=[1, 2, 5, 10])
            beyond = not raw and max(-low, high) > 1.0001 * limit
            return Scale(Normalize(*ends), colours, ticks, "both" if beyond else "neither")
        edges = np.asarray(style.levels)
        if not (edges.ndim and first):
            count = len(edges) - 1 if edges.ndim else int(edges)
            edges = np.asarray(MaxNLocator(max(count, 2), symmetric=not raw).tick_values(*ends))
        colours = colours if len(edges) < colours.N else colours.resampled(len(edges) + 1)
        step = ceil(len(edges) / 7)
        named = edges[abs(edges).argmin() % step :: step]
        return Scale(BoundaryNorm(edges, colours.N, extend="both"), colours, named, "both")


class Scale(NamedTuple):
    """How values become colours, and the ticks and arrows of their bar."""

    norm: Normalize
    colours: Colormap
    ticks: Any
    extend: str

    def add_bar(self, mesh: Any, axes: Sequence[Any], label: str, **placing: Any) -> Any:
        """The axes of a new colour bar beside these."""
        bar = mesh.figure.colorbar(mesh, ax=axes, ticks=self.ticks, extend=self.extend, **placing)
        bar.formatter, label = in_power_of_ten([self.norm.vmin, self.norm.vmax], label)
        bar.set_label(plain(label))
        size_ticks(bar.ax)
        return bar.ax


def draw_groups(
    groups: Sequence[Group],
    ax: Where,
    *sources: canvas.Labelled | None,
    **options: Unpack[MapOptions],
) -> Figure:
    """One group fills the rows of the figure; several get a column each."""
    style, counts = MapStyle(**options), [len(group.maps) for group in groups]
    if not 0 < sum(counts) <= MOST_PANELS:
        raise InputError(f"A figure holds 1 to {MOST_PANELS} maps, not {sum(counts)}. Select some.")
    sources = (*sources, *(each for group in groups for each in group.maps))
    fields = [as_map(each) for group in groups for each in group.maps]
    cells = _cells_of(fields)
    scales = [group.scale(style, group is groups[0]) for group in groups]
    titles = lettered([title for group in groups for title in group.titles], style.letters)
    if ax is None:
        axes, placing = map_grid.new_grid(counts, cells, style, sources)
    elif style.projection is not None:
        raise InputError("With ax=, give the projection to those axes when you make them.")
    else:
        axes, placing = canvas.panels(ax, len(cells), *sources), {}
        for view, placed in zip(axes, cells, strict=True):
            draw_frame(view, placed)
    bars, first = [], 0
    for group, scale in zip(groups, scales, strict=True):
        own = range(first, first := first + len(group.maps))
        meshes = [draw_map(axes[n], cells[n], fields[n], scale.norm, scale.colours) for n in own]
        views = [axes[n] for n in own]
        bars.append(scale.add_bar(meshes[0], views, group.label, location="bottom", **placing))
    canvas.set_titles(axes, titles, letters=False)
    if ax is None:
        map_grid.fit_page(axes, bars, cells)
    dots = [each for group in groups for each in zip_longest(group.maps, group.stippled)]
    for view, placed, (_, significant) in zip(axes, cells, dots, strict=True):
        if significant is not None:
            stipple(view, placed, as_map(significant.astype(float)))
        if style.coastlines:
            draw_coastlines(view, placed)
    draw_arrows(axes, cells, fields, [title for group in groups for title in group.titles])
    return canvas.figure_of(axes)


def _cells_of(fields: list[xr.DataArray]) -> list[Cells]:
    cells = [Cells.of(fields[0])]
    for field in fields[1:]:
        same = all(field[x].variable.equals(fields[0][x].variable) for x in ("lat", "lon"))
        same = same and field.isnull().variable.equals(fields[0].isnull().variable)
        cells.append(cells[0] if same else Cells.of(field))
    return cells
