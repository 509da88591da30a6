"""What the user may set on every figure: colour, label, letters, and sizes through rcParams."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_lowercase
from typing import Any, TypedDict

import numpy as np
from matplotlib import rcParams, rcParamsDefault
from matplotlib.colors import is_color_like
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import Formatter, FuncFormatter, ScalarFormatter
from matplotlib.typing import ColorType

from nlpca.errors import InputError

Color = ColorType | None
Letters = bool | Sequence[str]

PAGE_WIDTH = 7.2  # inches at the default figure.figsize: two columns of a journal
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
# Matplotlib's defaults suit a single panel. These are relative to font.size.
_COMPACT = {
    "axes.titlesize": "medium",
    "legend.fontsize": "small",
    "xtick.labelsize": "small",
    "ytick.labelsize": "small",
}


class StyleOptions(TypedDict, total=False):
    """The keywords of every figure of one result's lines or points."""

    color: Color
    label: str | None
    letters: Letters


@dataclass(frozen=True)
class Style:
    """`StyleOptions` with their defaults. None leaves the colour, or the name, to the figure."""

    color: Color = None
    label: str | None = None
    letters: Letters = True

    def __post_init__(self) -> None:
        if self.color is not None and not is_color_like(self.color):
            raise InputError(f"color={self.color!r} is not one of matplotlib's, such as 'C0'.")

    def colour(self, usual: Any) -> Any:
        """The colour of the main line or points."""
        return usual if self.color is None else self.color

    def name(self, usual: str) -> str:
        """The legend's entry for the main line or points."""
        return legend_text(usual if self.label is None else self.label)

    def part(self, text: str) -> str:
        """The legend's entry for one of the result's several lines."""
        return legend_text(text if self.label is None else f"{self.label}, {text}")


def plain(text: object) -> str:
    """Text that matplotlib shows as it is, rather than as mathematics between dollar signs."""
    return str(text).replace("$", r"\$")


def legend_text(name: object) -> str:
    """A name as a legend shows it. Matplotlib would hide one that starts with an underscore."""
    return f" {plain(name)}" if str(name).startswith("_") else plain(name)


def check_letters(letters: Letters) -> None:
    """Raise unless these are panel letters, or a flag."""
    if not isinstance(letters, bool | Sequence):
        raise InputError(f"letters must be True, False or like 'cd', not {letters!r}.")


def lettered(titles: Sequence[str], letters: Letters) -> list[str]:
    """The titles, each after its panel's letter. True starts from (a) if there are several."""
    check_letters(letters)
    if letters is False or (letters is True and len(titles) == 1):
        return list(titles)
    given = ascii_lowercase * len(titles) if letters is True else letters
    if len(given) < len(titles):
        raise InputError(f"letters needs {len(titles)} items, one a panel, not {letters!r}.")
    return [f"({letter}) {title}" for letter, title in zip(given, titles, strict=False)]


def page_scale() -> tuple[float, float]:
    """The width and height of figure.figsize, over matplotlib's defaults."""
    (width, height), usual = rcParams["figure.figsize"], rcParamsDefault["figure.figsize"]
    return width / usual[0], height / usual[1]


def font_size(key: Any = "legend.fontsize") -> float:
    """In points: the size that this rcParam was given, or else a compact one."""
    size = rcParams[key]
    if size == rcParamsDefault[key]:
        size = _COMPACT.get(key, size)
    return FontProperties(size=size).get_size_in_points()


def size_ticks(ax: Any) -> None:
    """Give the tick labels their sizes. Those of a 3-D box's z axis follow y's."""
    ax.tick_params(labelsize=font_size("ytick.labelsize"))
    ax.tick_params("x", labelsize=font_size("xtick.labelsize"))
    ax.yaxis.get_offset_text().set(x=-0.02, ha="right")  # or its "1e-5" would hide the title


def in_power_of_ten(limits: Any, label: str) -> tuple[Formatter, str]:
    """The ticks' format, and the label with any power of ten, which matplotlib writes over it."""
    size = np.abs(limits).max()
    if not (0 < size < 0.01 or 1e6 <= size < np.inf):
        return ScalarFormatter(), label
    power = int(np.floor(np.log10(size)))
    ticks = FuncFormatter(lambda x, _: Formatter.fix_minus(f"{x / 10**power:zg}"))
    return ticks, f"{label} \N{MULTIPLICATION SIGN}10{str(power).translate(_RAISED)}"
