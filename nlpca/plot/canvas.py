"""What all figures share: their axes, colours and wording."""

from collections.abc import Iterable, Sequence
from math import ceil
from typing import Any, TypeVar

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from nlpca.conventions.basis import SHARES
from nlpca.conventions.provenance import phases_of
from nlpca.conventions.units import parse_unit
from nlpca.errors import InputError
from nlpca.plot.style import PAGE_WIDTH, Letters, font_size, lettered, page_scale, plain, size_ticks

Where = Axes | Sequence[Axes] | np.ndarray | None
Labelled = xr.DataArray | xr.Dataset
Result = TypeVar("Result", xr.DataArray, xr.Dataset)

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
RED, BLUE, GREEN, YELLOW = "#D55E00", "#0072B2", "#009E73", "#E6C229"
PINK, SKY, GREY = "#CC79A7", "#56B4E9", "#777777"
PHASES = {1: ("El Niño", RED), 0: ("neutral", YELLOW), -1: ("La Niña", BLUE)}
_SIMULATED = "simulated data"
_UNNAMED = "__xarray_dataarray_variable__"  # what xarray saves a field without a name as
_CROWD = 1000  # samples, beyond which full-size dots would merge
_DOT = 3.5  # points across
_NOTE: dict[str, Any] = {"ha": "right", "va": "bottom", "size": "small", "style": "italic"}
_TRUETYPE: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}


class Page(Figure):
    """A figure whose PDFs embed TrueType fonts, since journals refuse matplotlib's Type 3."""

    is_laid_out = False  # if so, and nothing is changed, it can be drawn without another layout

    def savefig(self, fname: Any, **options: Any) -> None:  # type: ignore[override]
        """Save as `matplotlib.figure.Figure.savefig` does. The rcParams stay as they are."""
        # A PdfPages embeds its fonts when it is closed, by the rcParams of that moment.
        is_one_of_many = hasattr(fname, "get_pagecount")
        with plt.rc_context({} if is_one_of_many else _TRUETYPE):
            super().savefig(fname, **options)


def new_page(width: float, height: float, sources: Iterable[Labelled | None]) -> Figure:
    """A figure of pyplot's, of this size in inches, with a footnote if a source is simulated."""
    figure = plt.figure(figsize=(width, height), layout="constrained", FigureClass=Page)
    if _is_simulated(sources):
        figure.supxlabel(_SIMULATED, x=0.99, **_NOTE)
    return figure


def panels(
    ax: Where,
    count: int,
    *sources: Labelled | None,
    columns: int | None = None,
    height: float = 3.2,
    width: float = PAGE_WIDTH,
    in_3d: Sequence[int] = (),
) -> list[Any]:
    """The given axes, or new ones in rows of this height; marked if a source is simulated."""
    if ax is not None:
        return _borrowed(ax, count, sources, in_3d)
    columns = columns or count
    rows = ceil(count / columns)
    across, up = page_scale()
    figure = new_page(across * width, up * rows * height, sources)
    if in_3d:
        # The layout does not make room for the label of a vertical axis in 3-D.
        figure.set_layout_engine("constrained", rect=(0, 0, 0.975, 1))
    for n in range(count):
        view = figure.add_subplot(rows, columns, n + 1, projection="3d" if n in in_3d else None)
        size_ticks(view)
        view.locator_params(nbins=3 if n in in_3d else 5)
    return figure.axes


def _borrowed(
    ax: Any, count: int, sources: Sequence[Labelled | None], in_3d: Sequence[int]
) -> list[Any]:
    axes = list(np.ravel(ax))
    if len(axes) != count or not all(isinstance(each, Axes) for each in axes):
        raise InputError(
            f"This figure has {count} panel(s), but `ax` holds {len(axes)} item(s). Pass "
            f"{count} matplotlib axes, or leave `ax` out."
        )
    for number, each in enumerate(axes):
        if (each.name == "3d") != (number in in_3d):
            verb = "needs" if number in in_3d else "cannot have"
            raise InputError(f"Panel {number + 1} of this figure {verb} projection='3d'.")
        if _is_simulated(sources):
            # The rest of the caller's figure may show observations, so only these axes are marked.
            ground = {"color": "white", "alpha": 0.8, "pad": 1}
            each.annotate(_SIMULATED, (0.99, 0.03), xycoords="axes fraction", bbox=ground, **_NOTE)
    return axes


def figure_of(axes: Sequence[Axes]) -> Figure:
    """The whole figure, also of axes in a subfigure."""
    return axes[0].figure.figure


def count_of(ax: Any) -> int:
    """How many axes the caller gave."""
    return 0 if ax is None else int(np.size(ax))


def _is_simulated(sources: Iterable[Labelled | None]) -> bool:
    return any(getattr(each, "attrs", {}).get("source") == "simulated" for each in sources)


def phase_styles(data: object) -> dict[int, tuple[str, str]]:
    """Each phase's name and colour. They are ENSO's, unless `data` comes from another index."""
    signed = {1: ("positive", RED), -1: ("negative", BLUE)}
    return PHASES | signed if phases_of(data) else PHASES


def described(values: xr.DataArray, name: str | None = None) -> str:
    """'name (units)'. The name is by default the data's own."""
    name = str(name or values.attrs.get("long_name") or values.name or _UNNAMED)
    name = name.replace(_UNNAMED, "value")
    units = str(values.attrs.get("units", ""))
    units = "°C" if parse_unit(units) == parse_unit("degC") else units
    return f"{name} ({units})" if units not in ("", "1") else name


def signed(text: str) -> str:
    """With true minus signs."""
    return text.replace("-", "\N{MINUS SIGN}")


def dots(count: int, largest: float = _DOT) -> dict[str, Any]:
    """The marker for so many samples. All crowds get the same ink, so darkness shows density."""
    crowding = max(count / _CROWD, 1)
    ink = {"ms": min(_DOT / crowding**0.25, largest), "alpha": crowding**-0.5}
    return {"ls": "", "marker": "o", "mew": 0, "rasterized": crowding > 1, **ink}


def set_titles(
    axes: Sequence[Axes], titles: Sequence[str], letters: Letters = True, *, of: str | None = None
) -> None:
    """Titles at the left, after the panels' letters.

    Titles that describe one result name it, as `of`, and go below those of results drawn before.
    """
    named = titles if of is None else [f"{of}: {title}" for title in titles]
    for ax, alone, first in zip(axes, named, lettered(named, letters), strict=True):
        earlier = "" if of is None else ax.get_title("left")
        text = f"{earlier}\n{plain(alone)}" if earlier else plain(first)
        # With a given height, matplotlib does not measure all the ticks to find one.
        ax.set_title(text, loc="left", size=font_size("axes.titlesize"), y=1, pad=4)


def finish(
    axes: Sequence[Any],
    titles: Sequence[str] = (),
    letters: Letters = True,
    *,
    of: str | None = None,
) -> Figure:
    """The axes' figure, with any titles as in `set_titles`, and one legend for all panels.

    The legend goes above a figure of ours, or else inside the first axes.
    """
    if titles:
        set_titles(axes, titles, letters, of=of)
    figure = figure_of(axes)
    is_ours = isinstance(figure, Page) and figure.get_constrained_layout()
    entries = {
        label: handle
        for each in (figure.axes if is_ours else axes)
        for handle, label in zip(*each.get_legend_handles_labels(), strict=True)
    }
    if not entries:
        return figure
    if is_ours:
        legend = _legend_above(figure, list(entries.values()), list(entries))
    else:
        legend = axes[0].legend(entries.values(), entries, fontsize=font_size())
    for key, drawn in zip(legend.legend_handles, entries.values(), strict=True):
        if isinstance(drawn, Line2D) and drawn.get_rasterized():
            key.set(alpha=1, ms=_DOT)  # one of a crowd's `dots` is too faint alone
    return figure


def _legend_above(figure: Figure, handles: list[Any], labels: list[str]) -> Any:
    """The legend with the fewest rows that fits across the page. It replaces any earlier one."""
    style: dict[str, Any] = {"fontsize": font_size(), "frameon": False}
    for columns in dict.fromkeys(ceil(len(labels) / rows) for rows in range(1, len(labels) + 1)):
        figure.legends.clear()
        legend = figure.legend(handles, labels, loc="outside upper center", ncols=columns, **style)
        if legend.get_window_extent().width <= figure.bbox.width:
            break
    return legend


def named_rows(ax: Axes, names: Sequence[str]) -> np.ndarray:
    """The heights of rows with these names, from the top. Rows that the axes show already stay."""
    shown = [each.get_text() for each in ax.get_yticklabels()] if ax.has_data() else []
    names = list(map(plain, names))
    shown += [name for name in names if name not in shown]
    ax.set_yticks(range(len(shown)), shown)
    ax.set_ylim(len(shown) - 0.5, -0.5)
    return np.array([shown.index(name) for name in names])


def mode_names(scores: Labelled, word: str, dim: str = "mode") -> list[str]:
    """Such as 'PC 1 (52.4%)': with each mode's share of the variance, if the scores carry it."""
    shares = dict(enumerate(np.atleast_1d(scores.attrs.get(SHARES, [])), 1))
    numbers = np.atleast_1d(scores[dim]).tolist()
    return [f"{word} {n}" + (f" ({shares[n]:.1%})" if n in shares else "") for n in numbers]


def whole_ticks(ax: Axes) -> None:
    """Only whole numbers along x."""
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def start_at_zero(ax: Axes) -> None:
    """Show y from zero to above all that the axes hold, earlier results included."""
    ax.set_ylim(0, 1.08 * max(ax.dataLim.y1, 1e-6))


def require(result: Any, names: Sequence[str], origin: str) -> None:
    """Raise unless `result` has these dimensions or variables, as what `origin` gives does."""
    if isinstance(result, dict):
        raise InputError(f"Pick one of the fields {list(result)}, or draw all with plot.maps_by.")
    labelled = isinstance(result, Labelled)
    found = {*result.dims, *result.coords, *getattr(result, "data_vars", ())} if labelled else ()
    if missing := [name for name in names if name not in found]:
        raise InputError(
            f"This {type(result).__name__} has no {', '.join(f'`{n}`' for n in missing)}. "
            f"Pass the result of {origin}."
        )


def along(result: Result, dim: str, origin: str, names: Sequence[str] = ()) -> Result:
    """`result` with the axis `dim`, even if one entry was selected. It is checked by `require`."""
    require(result, names or [dim], origin)
    return result if dim in result.dims else result.expand_dims(dim)


def every_few(count: int, most: int) -> slice:
    """Evenly spaced ones of `count` ticks, at most so many."""
    return slice(None, None, ceil(count / most))


def as_points(scores: xr.DataArray) -> np.ndarray:
    """(sample, mode) values of labelled scores, whatever their sample dimensions."""
    scores = along(scores, "mode", "a model's scores() or transform()")
    return scores.transpose(..., "mode").values.reshape(-1, scores.sizes["mode"])
