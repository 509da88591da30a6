"""One map on one axes, plain or cartopy's."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import xarray as xr
from matplotlib.colors import Colormap, ListedColormap, Normalize
from matplotlib.ticker import Locator

from nlpca.conventions.areas import unit_vectors
from nlpca.errors import InputError
from nlpca.grids.axes import as_field, east_of, map_dims, western_edge
from nlpca.plot.cartography.coastlines import coastlines
from nlpca.plot.style import font_size, size_ticks

LAND = "#A6A6A6"
_TICK_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 20, 30, 45, 60, 90, 180)
_MOST_PIXELS = 100_000  # that stand for a curvilinear grid
_MOST_QUADS = 20_000  # a larger grid is drawn as an image, whose cost is that of its pixels
_MOST_ALONG = 2000  # cells on a side of that image: a page's width at 300 dots an inch
_DOTS_PER_INCH = 16


@dataclass(frozen=True)
class Cells:
    """Where a field's values go: between edges in degrees, or for stations at their points.

    `source` holds the flat position in the field of each drawn cell, and -1 where there is none.
    """

    lon: np.ndarray
    lat: np.ndarray
    source: np.ndarray

    @classmethod
    def of(cls, field: xr.DataArray) -> Self:
        """For a map from `as_map`."""
        lon, lat = field["lon"], field["lat"]
        source = np.arange(field.size).reshape(field.shape)
        if field.ndim == 1:
            return cls(east_of(lon.values, western_edge(lon.values)), lat.values, source)
        if lon.ndim == lat.ndim == 1:
            lons, lats = lon.values, lat.values
            if source.size > _MOST_QUADS:
                (lons, columns), (lats, rows) = _evenly(lons), _evenly(lats)
                source = source[np.ix_(rows, columns)]
            return cls(_edges(lons), _edges(lats).clip(-90, 90), source)
        lon, lat = (axis.broadcast_like(field).transpose(*field.dims) for axis in (lon, lat))
        return cls(*_raster(lon.values.ravel(), lat.values.ravel(), field.notnull().values.ravel()))

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """West, east, south and north."""
        margin = 0 if self.source.ndim == 2 else 0.05 * max(np.ptp(self.lon), np.ptp(self.lat), 20)
        west, east, south, north = (f(x) for x in (self.lon, self.lat) for f in (min, max))
        return west - margin, east + margin, max(south - margin, -90), min(north + margin, 90)

    def shape_in(self, crs: Any) -> float:
        """Height over width in one of cartopy's projections, within reason.

        Without one, the proportions are true at the middle latitude.
        """
        left, right, bottom, top = self.extent if crs is None else self.extent_in(crs)
        narrowing = max(np.cos(np.radians((bottom + top) / 2)), 0.5) if crs is None else 1
        return float(np.clip((top - bottom) / (right - left) / narrowing, 0.18, 1.3))

    def extent_in(self, crs: Any) -> tuple[float, float, float, float]:
        """Left, right, bottom and top of what a projection can show of the map."""
        west, east, south, north = self.extent
        lon, lat = np.meshgrid(np.linspace(west, east, 181), np.linspace(south, north, 91))
        points = _projected(crs, lon.ravel(), lat.ravel())
        if np.isnan(points).all():
            raise InputError("This projection shows no part of the map. Choose another centre.")
        limits = np.transpose([crs.x_limits, crs.y_limits])
        (left, bottom), (right, top) = (f(points, 0).clip(*limits) for f in (np.nanmin, np.nanmax))
        return left, right, bottom, top

    def values(self, field: xr.DataArray) -> np.ma.MaskedArray:
        """The field's values in the drawn cells."""
        return np.ma.masked_invalid(np.append(field.values, np.nan)[self.source])


def as_map(field: xr.DataArray) -> xr.DataArray:
    """One map in memory, with its longitudes in one run."""
    field = as_field(field)
    if not {"lat", "lon"} <= set(field.coords) or not (dims := map_dims(field)):
        raise InputError(
            f"The data has no map to draw: its axes are {list(field.dims)}, without both lat and "
            "lon. The figures of scores work without one."
        )
    others = [dim for dim in field.dims if dim not in dims]
    if several := [dim for dim in others if field.sizes[dim] > 1]:
        raise InputError(f"A panel shows one map, but this has {several} too. Select or average.")
    return field.squeeze(others).compute()


def draw_map(ax: Any, cells: Cells, field: xr.DataArray, norm: Normalize, colours: Colormap) -> Any:
    """Colour the cells, grey where the field has no value."""
    style: dict[str, Any] = {"norm": norm, "cmap": colours.with_extremes(bad=LAND)}
    values = cells.values(field)
    if hasattr(ax, "projection"):
        from cartopy.crs import PlateCarree

        # Cartopy hides the cells that cross its seam as missing values, so those cannot be grey.
        style |= {"transform": PlateCarree(), "cmap": colours}
        if cells.source.ndim == 2:
            land = np.ma.masked_where(~np.ma.getmaskarray(values), cells.source)
            grey: dict[str, Any] = {"cmap": ListedColormap([LAND]), "transform": PlateCarree()}
            ax.pcolormesh(cells.lon, cells.lat, land, rasterized=True, **grey)
    if cells.source.ndim == 1:
        dots = {"ec": "k", "lw": 0.3, "plotnonfinite": True}
        return ax.scatter(cells.lon, cells.lat, c=values, **dots, **style)
    if values.size > _MOST_QUADS and "transform" not in style:
        placing = {"extent": cells.extent, "origin": "lower", "aspect": ax.get_aspect()}
        return ax.imshow(
            values, interpolation="nearest", interpolation_stage="data", **placing, **style
        )
    # As an image the cells leave no seams in a PDF, and the file stays small.
    return ax.pcolormesh(cells.lon, cells.lat, values, rasterized=True, **style)


def draw_frame(ax: Any, cells: Cells, *, lons: bool = True, lats: bool = True) -> None:
    """Show the cells' box, with its degrees along the bottom and the left if they are wanted."""
    west, east, south, north = cells.extent
    if hasattr(ax, "projection"):
        left, right, bottom, top = cells.extent_in(ax.projection)
        ax.set(xlim=(left, right), ylim=(bottom, top))
        meridians = _ticks(west, east, 0.35 * ax.xaxis.get_tick_space())
        ax.gridlines(
            draw_labels={"bottom": "x" if lons else False, "left": "y" if lats else False},
            rotate_labels=False,
            x_inline=False,
            y_inline=False,
            xlocs=np.unique((meridians + 180) % 360 - 180),
            linewidth=0.3,
            xlabel_style={"size": font_size("xtick.labelsize")},
            ylabel_style={"size": font_size("ytick.labelsize")},
        )
    else:
        size_ticks(ax)
        ax.tick_params(length=2.5, pad=2)
        ax.set(xlim=(west, east), ylim=(south, north))
        for axis, signs, wanted in ((ax.xaxis, "EW", lons), (ax.yaxis, "NS", lats)):
            axis.set_visible(wanted)
            axis.set(major_locator=_RoundDegrees(), major_formatter=partial(_degrees, *signs))


def draw_coastlines(ax: Any, cells: Cells) -> None:
    """Draw the shores. They are never cartopy's own, which it would download."""
    west, east, south, north = cells.extent
    if hasattr(ax, "projection"):
        # The corners of a projected map show more than the field's own box.
        middle, reach = (west + east) / 2, min(east - west, 180)
        box = middle - reach, middle + reach, south - reach, north + reach
        points = _projected(ax.projection, *coastlines(*box).T)
        jumps = abs(np.diff(points, axis=0)).max(axis=1) > np.ptp(ax.projection.x_limits) / 20
        points = np.insert(points, np.flatnonzero(jumps) + 1, np.nan, axis=0)
    else:
        points = coastlines(west, east, south, north)
    style = {"color": "0.15", "lw": 0.4, "gid": "coastlines"}
    ax.plot(*points.T, scalex=False, scaley=False, transform=ax.transData, **style)


def stipple(ax: Any, cells: Cells, chosen: xr.DataArray) -> None:
    """Dot the cells where `chosen` is 1, or every few of them if they are too small for a dot."""
    lon, lat, values = thinned(ax, cells, chosen, _DOTS_PER_INCH)
    dotted = values.filled(0) == 1
    points: Any = lon[dotted], lat[dotted]
    points = _projected(ax.projection, *points).T if hasattr(ax, "projection") else points
    style = {"ls": "", "marker": "o", "color": "k", "ms": 1.2, "mew": 0, "gid": "stippling"}
    ax.plot(*points, scalex=False, scaley=False, transform=ax.transData, **style)


def thinned(ax: Any, cells: Cells, field: xr.DataArray, per_inch: float) -> list[Any]:
    """The longitudes, latitudes and values of cells that lie at most so many to an inch."""
    lon, lat, values = cells.lon, cells.lat, cells.values(field)
    if values.ndim == 1:
        return [lon, lat, values]
    across, up = np.ceil(values.shape[::-1] / (per_inch * ax.bbox.size / ax.figure.dpi))
    lon, lat = np.meshgrid((lon[1:] + lon[:-1]) / 2, (lat[1:] + lat[:-1]) / 2)
    return [x[:: int(up), :: int(across)] for x in (lon, lat, values)]


def _projected(crs: Any, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """(point, 2) positions in a projection; NaN for those that it cannot show."""
    from cartopy.crs import PlateCarree

    points = crs.transform_points(PlateCarree(), lon, lat)[:, :2]
    return np.where(np.isfinite(points), points, np.nan)


def _edges(centres: np.ndarray) -> np.ndarray:
    if len(centres) == 1:
        return centres + np.array([-0.5, 0.5])
    padded = np.pad(centres.astype(float), 1, mode="reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2


def _evenly(centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced centres, as fine as the finest given, and the cell that each lies in."""
    count = 1 + round(np.ptp(centres) / np.diff(centres).min(initial=360))
    even = np.linspace(centres[0], centres[-1], min(count, _MOST_ALONG))
    return even, np.searchsorted(_edges(centres), even) - 1


def _raster(
    lon: np.ndarray, lat: np.ndarray, filled: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Regular pixels that each show the nearest cell.

    Drawn as they are, the cells of a curvilinear grid streak across the map at its seam and poles.
    """
    from scipy.spatial import KDTree

    # Ocean models leave fill values in the coordinates of cells that are far inland.
    placed = np.flatnonzero(np.isfinite(lon) & (abs(lat) <= 90))
    lon, lat = lon[placed], lat[placed]
    side = int(np.sqrt(min(16 * len(placed), _MOST_PIXELS) / 2))
    # A region cut from such a grid has an empty rim, which would pass for land.
    inside = filled[placed] if filled[placed].sum() > 9 else slice(None)
    spans = (east_of(lon[inside], western_edge(lon[inside])), 2 * side), (lat[inside], side)
    columns, rows = (np.linspace(x.min(), x.max(), n) for x, n in spans)
    tree = KDTree(unit_vectors(lat, lon))
    distance, nearest = tree.query(unit_vectors(*np.meshgrid(rows, columns, indexing="ij")))
    shown, back = np.unique(nearest, return_inverse=True)
    reach = 0.75 * tree.query(tree.data[shown], k=[min(9, len(placed))])[0][:, 0]
    source = np.where(distance <= reach[back].reshape(distance.shape), placed[nearest], -1)
    return _edges(columns), _edges(rows).clip(-90, 90), source


class _RoundDegrees(Locator):
    """As many ticks as the axis has room for, once the page is laid out."""

    def __call__(self) -> Any:
        axis: Any = self.axis
        # Matplotlib counts on labels of three letters, and longitudes have five.
        room = (axis.get_tick_space() + 1) * (0.6 if axis.axis_name == "x" else 1)
        low, high = sorted(axis.get_view_interval())
        return _ticks(low, high, room)


def _ticks(low: float, high: float, room: float) -> np.ndarray:
    step = next((s for s in _TICK_STEPS if (high - low) / s <= max(room, 2)), _TICK_STEPS[-1])
    return step * np.arange(np.ceil(low / step), np.floor(high / step) + 1)


def _degrees(positive: str, negative: str, angle: float, _position: int | None) -> str:
    angle = round((angle + 180) % 360 - 180, 4)
    side = "" if abs(angle) in (0, 180) else positive if angle > 0 else negative
    return f"{abs(angle):g}°{side}"
