"""A new page for maps. Matplotlib lays it out, and the page then takes the height of the maps."""

import textwrap
from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from matplotlib.text import Text

from nlpca.plot.canvas import Labelled, new_page
from nlpca.plot.cartography.geography import Cells, draw_frame
from nlpca.plot.cartography.map_style import MapStyle
from nlpca.plot.style import PAGE_WIDTH, font_size, page_scale

_LONGEST_BAR, _TALLEST_MAP = 3.5, 4.4  # inches at the default figure.figsize


def new_grid(
    counts: Sequence[int],
    cells: Sequence[Cells],
    style: MapStyle,
    sources: Sequence[Labelled | None],
) -> tuple[list[Any], dict[str, Any]]:
    """Framed axes for groups of so many maps, and the keywords that size their colour bars.

    A map goes without latitudes or longitudes only where its neighbour, to the left or below, has
    the same ones.
    """
    projections = [style.crs(sum(each.extent[:2]) / 2) for each in cells]
    shapes = np.array([each.shape_in(crs) for each, crs in zip(cells, projections, strict=True)])
    places = _places(counts, shapes.max())
    rows, columns = places.max(axis=0) + 1
    row_shapes = [shapes[places[:, 0] == row].max() for row in range(rows)]
    (across, up), em = page_scale(), font_size("axes.labelsize") / 72
    width = min(across * PAGE_WIDTH, up * columns * _TALLEST_MAP / shapes.max())
    width = max(width, 8 * em * columns)  # a page too narrow for its text grows
    height = width / columns * sum(row_shapes)
    figure = new_page(width, height + em * (8 + 3 * rows), sources)  # until `fit_page`
    figure.set_layout_engine("constrained", hspace=0, wspace=0, w_pad=0.5 * em, h_pad=0.4 * em)
    grid = figure.add_gridspec(rows, columns, height_ratios=row_shapes)
    boxes = {tuple(place): each.extent for place, each in zip(places, cells, strict=True)}
    for (row, column), each, crs in zip(places, cells, projections, strict=True):
        view = figure.add_subplot(grid[row, column], projection=crs, aspect="auto", anchor="N")
        below, left = boxes.get((row + 1, column)), boxes.get((row, column - 1))
        draw_frame(view, each, lons=below != each.extent, lats=left != each.extent)
    shrink = min(0.85, across * _LONGEST_BAR * len(counts) / width)
    bar = {"shrink": shrink, "aspect": shrink * width / len(counts) / (0.8 * em)}
    return figure.axes, bar | {"pad": 0.6 * em / height, "panchor": False}


def fit_page(axes: Sequence[Any], bars: Sequence[Any], cells: Sequence[Cells]) -> None:
    """Wrap titles and labels to their columns, and make the page as high as the maps need."""
    figure = axes[0].figure
    layout = figure.get_layout_engine()
    layout.execute(figure)
    # Matplotlib has no public handle on a title at the left, and wraps only at the page's edge.
    wrapped = [_wrap(view._left_title, view.bbox.width) for view in axes]
    wrapped += [_wrap(bar.xaxis.label, 0.85 * figure.bbox.width / len(bars)) for bar in bars]
    if any(wrapped):
        figure.set_figheight(figure.get_figheight() + sum(wrapped) / figure.dpi)
        layout.execute(figure)
    # The maps still fill their rows, whose heights are in proportion to what they need.
    needed = axes[0].bbox.width * sum(axes[0].get_gridspec().get_height_ratios())
    rows = {view.get_subplotspec().rowspan: view.bbox.intervaly for view in axes}
    _stretch_rows(figure, np.array(list(rows.values())), needed)
    for view, each in zip(axes, cells, strict=True):
        if hasattr(view, "projection"):
            view.set_aspect("equal")
        else:
            view.set_box_aspect(each.shape_in(None))


def _stretch_rows(figure: Any, rows: np.ndarray, needed: float) -> None:
    """Make the (row, 2) spans of pixels `needed` high in all. What lies between keeps its size."""
    heights, before = np.diff(rows)[:, 0], figure.bbox.height
    figure.set_figheight((before + needed - heights.sum()) / figure.dpi)
    for view in figure.axes:
        box = view.get_position(original=True).frozen()
        ends = before * box.intervaly
        ends += (needed / heights.sum() - 1) * (ends[:, None] - rows[:, 0]).clip(0, heights).sum(1)
        box.intervaly = ends / figure.bbox.height
        view.set(position=box, in_layout=True)
    figure.is_laid_out = True


def _places(counts: Sequence[int], shape: float) -> np.ndarray:
    """(map, 2) rows and columns. One group fills the rows; several get a column each."""
    rows = max(counts)
    if len(counts) > 1:
        return np.array([(r, c) for c, n in enumerate(counts) for r in range(rows - n, rows)])
    # The fewest columns that keep the page from growing much taller than it is wide.
    columns = next((n for n in range(1, rows) if ceil(rows / n) * shape / n <= 0.75), rows)
    return np.array([divmod(n, columns) for n in range(rows)])


def _wrap(text: Text, width: float) -> float:
    """Break the text into lines of at most this many pixels. Returns the height that it gains."""
    whole, before = text.get_text(), text.get_window_extent().height
    for letters in range(len(whole), 7, -2):
        if text.get_window_extent().width <= width:
            break
        text.set_text(textwrap.fill(whole, letters, break_on_hyphens=False))
    return text.get_window_extent().height - before
