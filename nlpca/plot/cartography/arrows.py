"""Arrows on those maps of a figure that are the components of a vector."""

import re
from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np
import xarray as xr

from nlpca.plot.cartography.geography import Cells, thinned
from nlpca.plot.style import font_size, plain

_PER_INCH = 5
_EASTWARD = re.compile(r"eastward|zonal|\btau[xu]|\bu(?=(a|as|o|wnd|wind|flx|cur)?(\d+m?)?\b)")
_NORTHWARD = {"eastward": "northward", "zonal": "meridional", "taux": "tauy", "tauu": "tauv"}


def draw_arrows(
    axes: Sequence[Any], cells: Sequence[Cells], maps: Sequence[xr.DataArray], titles: Sequence[str]
) -> None:
    """Draw each vector on the axes of both its components, with a key to the arrows' length."""
    for i, j in permutations(range(len(maps)), 2):
        if not _are_components(maps[i], maps[j], titles[i], titles[j]):
            continue
        (lon, lat, u), (*_, v) = (thinned(axes[i], cells[i], maps[n], _PER_INCH) for n in (i, j))
        size = np.hypot(u, v).filled(0)
        key = float(f"{np.quantile(size[size > 0], 0.98) if size.any() else 1:.0e}")
        style: dict[str, Any] = {"units": "inches", "scale_units": "inches", "headwidth": 4}
        if hasattr(axes[i], "projection"):
            from cartopy.crs import PlateCarree

            # Cartopy takes directions in degrees, of which those of longitude narrow polewards.
            angle = np.arctan2(v * np.cos(np.radians(lat)), u)
            u, v, style["transform"] = size * np.cos(angle), size * np.sin(angle), PlateCarree()
        label = plain(f"{key:g} {maps[i].attrs.get('units', '')}")
        font = {"size": font_size("xtick.labelsize")}
        for ax in (axes[i], axes[j]):
            arrows = ax.quiver(lon, lat, u, v, scale=0.7 * key * _PER_INCH, width=0.011, **style)
            corner = 1 + np.array([-0.3, 0.09]) * ax.figure.dpi / ax.bbox.size
            ax.quiverkey(arrows, *corner, key, label, labelpos="W", fontproperties=font)


def _are_components(east: xr.DataArray, north: xr.DataArray, title: str, other: str) -> bool:
    """Whether their titles or `long_name`s say so, and they share a grid and units.

    Loadings do not count, since each field's have a scale of their own. Nor do maps on curvilinear
    grids, whose components may follow the grid's lines.
    """
    names = [(title, other)]
    if title.partition(", ")[2] == other.partition(", ")[2]:  # of one mode, lag or phase
        names.append((str(east.attrs.get("long_name")), str(north.attrs.get("long_name"))))
    for pair in names:
        first, second = (name.lower().replace("_", " ") for name in pair)
        if first != second == _EASTWARD.sub(lambda word: _NORTHWARD.get(word[0], "v"), first):
            same_grid = all(east[x].variable.equals(north[x].variable) for x in ("lat", "lon"))
            same_units = east.attrs.get("units") == north.attrs.get("units")
            return same_grid and same_units and east["lat"].ndim == 1 and east.name != "components"
    return False
