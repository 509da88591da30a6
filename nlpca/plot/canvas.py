"""What all figures share: their axes, colours and wording."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nlpca.conventions.basis import SHARES
from nlpca.conventions.provenance import phases_of
from nlpca.conventions.units import parse_unit
from nlpca.errors import InputError
from nlpca.plot.page import PAGE_WIDTH, Page, font_size, new_page, page_scale, size_ticks
from nlpca.plot.style import Letters, lettered, plain

Where = Axes | Sequence[Axes] | np.ndarray | None
Labelled = xr.DataArray | xr.Dataset

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
RED, BLUE, GREEN, YELLOW = "#D55E00", "#0072B2", "#009E73", "#E6C229"
PINK, SKY, GREY = "#CC79A7", "#56B4E9", "#777777"
PHASES = {1: ("El Niño", RED), 0: ("neutral", YELLOW), -1: ("La Niña", BLUE)}
_SIMULATED = "simulated data"


def panels(
    ax: Where,
    count: int,
    *sources: Labelled | None,
    columns: int | None = None,
    height: float = 3.2,
    width: float = PAGE_WIDTH,
    in_3d: Sequence[int] = (),
) -> tuple[Figure, list[Any]]:
    """The given axes, or a new figure with rows of this height; marked if a source is simulated."""
    if ax is not None:
        figure, axes = borrowed(ax, count, sources)
        for number, each in enumerate(axes):
            if (each.name == "3d") != (number in in_3d):
                verb = "needs" if number in in_3d else "cannot have"
                raise InputError(f"Panel {number + 1} of this figure {verb} projection='3d'.")
        return figure, axes
    columns = columns or count
    rows = -(-count // columns)
    across, up = page_scale()
    figure = new_page(across * width, up * rows * height, "constrained")
    if in_3d:
        # The layout does not make room for the label of a vertical axis in 3-D.
        figure.set_layout_engine("constrained", rect=(0, 0, 0.975, 1))
    grid = figure.add_gridspec(rows, columns)
    kinds = ["3d" if number in in_3d else None for number in range(count)]
    axes = [figure.add_subplot(grid[n], projection=kind) for n, kind in enumerate(kinds)]
    for each in axes:
        size_ticks(each)
        each.locator_params(nbins=3 if each.name == "3d" else 5)
    mark_simulated(figure, sources)
    return figure, axes


def borrowed(ax: Any, count: int, sources: Iterable[Labelled | None]) -> tuple[Figure, list[Any]]:
    """The caller's axes as a list, and their figure."""
    axes = list(np.ravel(ax))
    if len(axes) != count or not all(isinstance(each, Axes) for each in axes):
        raise InputError(
            f"This figure has {count} panel(s), but `ax` holds {len(axes)} item(s). Pass "
            f"{count} matplotlib axes, or leave `ax` out."
        )
    if is_simulated(sources):
        # The rest of the caller's figure may show observations, so only these axes are marked.
        for each in axes:
            each.annotate(
                _SIMULATED,
                (0.99, 0.02),
                xycoords="axes fraction",
                ha="right",
                va="bottom",
                size="small",
                style="italic",
                bbox={"color": "white", "alpha": 0.8, "pad": 1},
            )
    return axes[0].figure.figure, axes


def count_of(ax: Any) -> int:
    """How many axes the caller gave."""
    return 0 if ax is None else int(np.size(ax))


def is_simulated(sources: Iterable[Labelled | None]) -> bool:
    """Whether any of these results comes from simulated data."""
    return any(getattr(each, "attrs", {}).get("source") == "simulated" for each in sources)


def mark_simulated(figure: Figure, sources: Iterable[Labelled | None]) -> None:
    """Put a notice at the foot of a figure, if any of its sources is simulated."""
    if is_simulated(sources):
        figure.supxlabel(_SIMULATED, x=0.99, ha="right", size="small", style="italic")


def phase_styles(data: object) -> dict[int, tuple[str, str]]:
    """Each phase's name and colour. They are ENSO's, unless `data` comes from another index."""
    signed = {1: ("positive", RED), -1: ("negative", BLUE)}
    return PHASES | signed if phases_of(data) else PHASES


def described(values: xr.DataArray, name: str | None = None) -> str:
    """'name (units)'. The name is by default the data's own."""
    name = str(name or values.attrs.get("long_name") or values.name or "value")
    units = str(values.attrs.get("units", ""))
    units = "°C" if parse_unit(units) == parse_unit("degC") else units
    return f"{name} ({units})" if units not in ("", "1") else name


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


def add_legend(axes: Sequence[Axes]) -> None:
    """One legend for all panels: above a figure of ours, or else inside the first axes."""
    figure, size = axes[0].figure, font_size()
    is_ours = isinstance(figure, Page) and figure.get_constrained_layout()
    entries = {
        label: handle
        for each in (figure.axes if is_ours else axes)
        for handle, label in zip(*each.get_legend_handles_labels(), strict=True)
    }
    if not entries:
        return
    handles, labels = list(entries.values()), list(entries)
    if not is_ours:
        axes[0].legend(handles, labels, fontsize=size)
        return
    figure.legends.clear()  # that of a result drawn before
    columns = _legend_columns(labels, 72 * figure.bbox.width / figure.dpi / size)
    figure.legend(
        handles, labels, loc="outside upper center", ncols=columns, fontsize=size, frameon=False
    )


def _legend_columns(labels: list[str], room: float) -> int:
    """The columns of the legend with the fewest rows that fits a width, given in font sizes."""
    lengths = np.array([len(label) for label in labels])
    for rows in range(1, len(labels)):
        columns = np.array_split(lengths, -(-len(labels) // rows))
        if sum(4.8 + 0.55 * column.max() for column in columns) <= room:
            return len(columns)
    return 1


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


def start_at_zero(ax: Axes, headroom: float = 1.08) -> None:
    """Show y from zero to above all that the axes hold, earlier results included."""
    ax.set_ylim(0, headroom * max(ax.dataLim.y1, 1e-6))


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


def as_points(scores: xr.DataArray) -> np.ndarray:
    """(sample, mode) values of labelled scores, whatever their sample dimensions."""
    require(scores, ["mode"], "a model's scores() or transform()")
    if "mode" not in scores.dims:
        scores = scores.expand_dims("mode")
    return scores.transpose(..., "mode").values.reshape(-1, scores.sizes["mode"])
