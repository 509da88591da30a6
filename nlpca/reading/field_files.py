"""Opening a field from the files that people have."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from nlpca.conventions.areas import TO_EDGES
from nlpca.conventions.missing import MASK_ALL, RANGE_ATTRS
from nlpca.conventions.provenance import ModelRun, attrs_of
from nlpca.conventions.stamps import with_period
from nlpca.errors import refusing_damage
from nlpca.grids.axes import (
    as_field,
    from_west,
    interpreted,
    map_dims,
    ordered,
    picked,
    western_edge,
    without_single_levels,
)
from nlpca.grids.cells import on_grid
from nlpca.grids.regions import Span, cropped, enclosing
from nlpca.options import check_choice
from nlpca.reading.choices import area_variable, pick_level, pick_variable
from nlpca.reading.formats import PathLike, find_files, open_whole
from nlpca.reading.joining import joined, on_one_calendar, require_one_record, within
from nlpca.tiles.bands import COMPRESSED, is_compressed
from nlpca.tiles.chunks import is_small, load_or_chunk
from nlpca.times.averaging import MONTHS_IN, resampled
from nlpca.times.axis import TimeAxis
from nlpca.times.calendar import is_dates
from nlpca.times.periods import Season


def open_field(
    path: PathLike | Sequence[PathLike],
    variable: str | None = None,
    *,
    lat: Span = None,
    lon: Span = None,
    time: Span = None,
    level: Any = None,
    resample: str | None = None,
    duplicates: str | None = None,
    cell_area: PathLike | xr.DataArray | None = None,
    stamps: str | None = None,
    period: Season | None = None,
    valid_range: bool | None = None,
) -> xr.DataArray:
    """Read one variable from NetCDF, Zarr or GRIB files, whatever their conventions.

    Where the files leave a choice, the error lists the choices and names the option.

    Parameters
    ----------
    path : path or list of paths
        A file or Zarr store, or a folder, glob or list of them, which are joined along time. GRIB
        needs ``pip install 'nlpca[grib]'``. A URL may be of OPeNDAP, NetCDF or a ``.zarr`` store.
    variable : str, optional
        Needed if the file holds several fields.
    lat, lon, time : pairs, optional
        (south, north), (west, east) and (first, last), as for `select_region`.
    level : number or dict, optional
        The value to take on a depth or pressure axis, or {axis: value}.
    resample : {"monthly", "annual"}, optional
        Average finer data.
    duplicates : {"first", "last"}, optional
        Which to keep of a time that comes twice, in the files' order.
    cell_area : path or xarray.DataArray, optional
        The cells' areas, if the data's own file has none.
    stamps : {"start", "end"}, optional
        Whether a date starts or ends the period that its map describes. Needed only for files
        without time bounds whose dates are the 1st of each month from a February to a January,
        or whose weeks meet days.
    period : str or sequence of int, optional
        The months that each yearly or quarterly value averages, as for `as_field`, if the file has
        no time bounds to say so.
    valid_range : bool, optional
        True masks every value outside the file's valid range, and False ignores that range. By
        default a few distinct values outside it are masked as flags, and more are refused.

    Returns
    -------
    xarray.DataArray
        (time, [member, lead,] lat, lon), with NaN where it is missing. Monthly values are dated
        with their month's first day. A field above 500 MB stays on disk. It keeps a CMIP file's
        `source_id`, `variant_label` and `experiment_id`, by which `compare` groups runs.

    Examples
    --------
    >>> import tempfile
    >>> import nlpca
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = nlpca.simulated_pacific(years=2).to_netcdf(f"{folder}/sst.nc")
    ...     sst = nlpca.open_field(f"{folder}/sst.nc", lat=(-5, 5), lon=(190, -120))
    >>> sst.dims, len(sst)
    (('time', 'lat', 'lon'), 24)
    """
    for option, value, allowed in (
        ("resample", resample, tuple(MONTHS_IN)),
        ("duplicates", duplicates, ("first", "last")),
        ("valid_range", valid_range, (True, False)),
    ):
        if value is not None:
            check_choice(option, value, allowed)
    files = find_files(path)
    with ExitStack() as stack:
        opened = [_open_part(file, variable, level, valid_range, stack) for file in files]
        parts = [part for part, _ in opened]
        require_one_record([Path(file) for file in files], parts, [levels for _, levels in opened])
        parts, is_one_file = on_one_calendar(parts, stamps), len(files) == 1
        if time is not None and not is_one_file:
            parts = within(parts, time)
        if cell_area is not None:
            areas = cell_area
            if not isinstance(areas, xr.DataArray):
                areas, _ = _open_part(find_files(areas)[0], None, None, None, stack)
            parts[0] = _with_areas(parts[0], as_field(areas))
        parts = [enclosing(part, lat, lon, time if is_one_file else None) for part in parts]
        load = is_small(sum(part.nbytes for part in parts))
        with refusing_damage(path):
            parts = [cropped(load_or_chunk(part, load=load), lat, lon, None) for part in parts]
    field = with_period(joined(parts, duplicates), period)
    if time is not None and "time" in field.dims:
        field = picked(field, {"time": np.flatnonzero(TimeAxis.of(field, "time").within(time))})
    if lon is None and "lon" in field.coords:
        field = from_west(field, western_edge(field["lon"].values) if "lon" in field.dims else 0)
    # The file's packing and chunks may not suit what is saved from this.
    field.encoding = {COMPRESSED: True} if field.chunks and is_compressed(opened[0][0]) else {}
    stale = ("actual_range", "grid_mapping") if "lat" in field.coords else ("actual_range",)
    field.attrs = {key: value for key, value in field.attrs.items() if key not in stale}
    return field if resample is None else resampled(field, resample)


def _open_part(
    file: Path | str, variable: str | None, level: Any, valid_range: bool | None, stack: ExitStack
) -> tuple[xr.DataArray, dict[str, float]]:
    """One file's field with standard names, still unread, and the levels at which it lies."""
    dataset = stack.enter_context(open_whole(file, variable))
    field = pick_variable(dataset, variable, Path(file).name)
    if area := area_variable(dataset, field):
        field = field.assign_coords(cell_area=dataset[area].variable)
    field, levels = pick_level(interpreted(field, dataset), level)
    field = without_single_levels(field)
    if dataset.attrs.get("source") == "simulated":
        field.attrs["source"] = "simulated"
    field.attrs |= attrs_of(dataset, *ModelRun._fields)
    if valid_range is False:
        field.attrs = {key: value for key, value in field.attrs.items() if key not in RANGE_ATTRS}
    field.encoding |= {"source": str(file), MASK_ALL: valid_range}
    needed = {"lat", "lon", "cell_area", "time", "lead", *field.dims, *chain(*TO_EDGES.values())}
    if "lead" in field.coords:
        needed.update(name for name, c in field.coords.variables.items() if is_dates(c))
    unneeded = [name for name in field.coords if name not in needed]
    return field.drop_vars(unneeded) if unneeded and map_dims(field) else field, levels


def _with_areas(field: xr.DataArray, areas: xr.DataArray) -> xr.DataArray:
    field = ordered(field)
    grid = field.isel({dim: 0 for dim in field.dims if dim not in map_dims(field)}, drop=True)
    return field.assign_coords(cell_area=on_grid(areas, grid, "the field").variable)
