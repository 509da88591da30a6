"""What the user may set on every figure of maps."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypedDict

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap

from nlpca.errors import InputError
from nlpca.options import check_count, check_flag
from nlpca.plot.style import Letters, check_letters

_MOST_LEVELS = 200  # a colour map has 256 colours


class MapOptions(TypedDict, total=False):
    """The keywords of every figure of maps; `nlpca.plot.maps` describes them."""

    cmap: str | Colormap | None
    levels: int | Sequence[float] | None
    letters: Letters
    projection: Any
    coastlines: bool


@dataclass(frozen=True, kw_only=True)
class MapStyle:
    """`MapOptions` with their defaults. Wrong ones are refused."""

    cmap: str | Colormap | None = None
    levels: int | Sequence[float] | None = None
    letters: Letters = True
    projection: Any = None
    coastlines: bool = True

    def __post_init__(self) -> None:
        check_flag("coastlines", self.coastlines)
        if not isinstance(self.cmap, Colormap | None) and str(self.cmap) not in colormaps:
            raise InputError(f"cmap={self.cmap!r} is not one of matplotlib's, such as 'BrBG'.")
        if isinstance(self.levels, Integral):
            check_count("levels", self.levels, least=2, most=_MOST_LEVELS)
        elif self.levels is not None and not _are_edges(self.levels):
            raise InputError(
                f"levels must be a number of colours, or 2 to {_MOST_LEVELS} increasing values "
                f"between which they lie, not {self.levels!r}."
            )
        check_letters(self.letters)
        self.crs(0)

    def crs(self, middle: float) -> Any:
        """Cartopy's projection, or None. One given by name is centred on the longitude `middle`."""
        if self.projection is None:
            return None
        try:
            from cartopy import crs
        except ImportError as error:
            raise InputError("projection= needs cartopy: pip install 'nlpca[maps]'") from error
        if isinstance(self.projection, crs.Projection):
            return self.projection
        kind: Any = getattr(crs, str(self.projection), None)
        try:
            if issubclass(kind, crs.Projection):
                return kind(central_longitude=(middle + 180) % 360 - 180)
        except TypeError:  # no such class, or one that needs other arguments
            pass
        raise InputError(
            "projection must be one of cartopy's, or the name of one that takes a central "
            f"longitude, such as 'Robinson' or 'NorthPolarStereo', not {self.projection!r}."
        )


def _are_edges(levels: Any) -> bool:
    try:
        edges = np.asarray(levels, dtype=float)
    except (TypeError, ValueError):
        return False
    is_list = edges.ndim == 1 and 2 <= len(edges) <= _MOST_LEVELS
    return bool(is_list and np.isfinite(edges).all() and (np.diff(edges) > 0).all())
