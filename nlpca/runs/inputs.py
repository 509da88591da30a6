"""From a data config to the field that is fitted."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from nlpca.datasets.download import fetch
from nlpca.datasets.lorenz import lorenz63
from nlpca.datasets.simulated import simulated_pacific
from nlpca.enso.boxes import NINO_BOXES, box_index
from nlpca.errors import InputError
from nlpca.grids.axes import map_dims
from nlpca.grids.regions import select_region
from nlpca.preprocess.preparation import Preparation
from nlpca.reading.choices import listed
from nlpca.reading.field_files import open_field
from nlpca.reading.formats import is_url
from nlpca.reading.index_files import read_index
from nlpca.runs.config import DataConfig
from nlpca.runs.notes import Notes
from nlpca.tiles.bands import in_bands
from nlpca.times.axis import TimeAxis
from nlpca.times.calendar import is_dates

FILE_OPTIONS = (
    "variable",
    "level",
    "resample",
    "duplicates",
    "cell_area",
    "stamps",
    "period",
    "valid_range",
)
PREPARATION_OPTIONS = [option.name for option in fields(Preparation)]
_BOXES = (*NINO_BOXES, "dmi", "atl3")
_AROUND_THE_BOXES: dict[str, Any] = {"lat": [-25, 25], "lon": None, "time": None, "cell_area": None}


def located(data: DataConfig) -> DataConfig:
    """`data` with its file downloaded and its paths absolute, so that it opens from anywhere."""
    if data.path is None and data.source == "file":
        raise InputError("data=file needs data.path=FILE.")
    if data.path is None and data.source not in ("simulated", "lorenz"):
        data = replace(data, path=str(fetch(data.source, url=data.url, refresh=data.refresh)))
    elif data.path is not None:
        data = replace(data, source="file")
    elif data.source == "lorenz":  # which has no dates, and no annual cycle
        data = replace(data, anomalies=False)
    if names := [x if x in _BOXES else _absolute(x) for x in _to_regress_out(data)]:
        data = replace(data, regress_out=names)
    index = replace(data.index, path=_absolute(data.index.path))
    return replace(
        data, path=_absolute(data.path), cell_area=_absolute(data.cell_area), index=index
    )


def open_raw(data: DataConfig, group: str = "data") -> xr.DataArray:
    """The chosen region and period, as the source has them. `group` holds the file's options."""
    region: dict[str, Any] = {"lat": data.lat, "lon": data.lon, "time": data.time}
    if data.path is None:
        make = lorenz63 if data.source == "lorenz" else simulated_pacific
        return select_region(make(seed=data.seed), **region)
    options = {name: getattr(data, name) for name in FILE_OPTIONS}
    with named_as_typed(FILE_OPTIONS, group):
        if not isinstance(data.level, list):
            return open_field(data.path, **options, **region)
        field = open_field(data.path, **options | {"level": None}, **region)
        levels = field[field.dims[-1]]
        if map_dims(field) or not data.level or not np.isin(data.level, levels).all():
            raise InputError(
                f"level={data.level} picks several levels of data without a map, but the last "
                f"axis, '{levels.name}', holds {listed(levels.values)}."
            )
        return field.isel({levels.name: np.isin(levels, data.level)})


def open_fitted(data: DataConfig, group: str = "data") -> xr.DataArray:
    """`open_raw` for a field that will be read several times."""
    raw = open_raw(data, group)
    return in_bands(raw, 1 + ("member" in raw.dims[1:]))


def in_time_steps(data: DataConfig, raw: xr.DataArray, notes: Notes) -> DataConfig:
    """`data` with a running mean that is given in months as one in the field's time steps."""
    if data.running_mean_unit == "steps" or data.running_mean == 1:
        return data
    if TimeAxis.of(raw).steps_per_year == 1 or data.season is not None:
        what = f"the {data.running_mean}-month running mean"
        notes.leave_out(what, "The data has one mean a year, which is taken as it is.")
        return replace(data, running_mean=1)
    if not TimeAxis.of(raw).is_monthly:
        raise InputError(
            "A running mean in months needs monthly data. Add data.resample=monthly, or count "
            "time steps with data.running_mean_unit=steps."
        )
    return data


def preparation(data: DataConfig, group: str = "data") -> Preparation | None:
    """The unfitted preparation that `data` asks for, or None if it asks for no step.

    No file is read, so it lacks the series to regress out.
    """
    options: Any = {name: getattr(data, name) for name in PREPARATION_OPTIONS}
    asked = Preparation(**options | {"regress_out": None})
    with named_as_typed(PREPARATION_OPTIONS, group):
        asked.check_options()
    return None if asked == Preparation(anomalies=False) and not data.regress_out else asked


def prepared(
    raw: xr.DataArray, data: DataConfig, group: str = "data"
) -> tuple[xr.DataArray, Preparation | None]:
    """The field to fit, and the fitted preparation that made it."""
    if (fitted := preparation(data, group)) is None:
        return raw, None
    if data.anomalies and TimeAxis.of(raw).step is None:
        raise InputError(
            f"No dates were found in {data.path}, so its annual cycle cannot be removed. Give its "
            "time axis units such as 'days since 1900-01-01' or, to fit the values as they are, "
            f"add {group}.anomalies=false."
        )
    if names := _to_regress_out(data):
        fitted.regress_out = [_series_named(name, data) for name in names]
    with named_as_typed(["period", *PREPARATION_OPTIONS], group):
        return fitted.fit_transform(raw, dim=sample_dim(raw)), fitted


def sample_dim(field: xr.DataArray) -> str:
    """The axis to fit along. In a standard field it comes first, whatever its name."""
    return str(field.dims[0])


def is_dated(field: xr.DataArray) -> bool:
    return "time" in field.coords and is_dates(field["time"])


@contextmanager
def named_as_typed(options: Iterable[str], group: str) -> Iterator[None]:
    """To the block's errors, add how the command line takes the options that they name."""
    try:
        yield
    except InputError as error:
        words = f" {error}".replace("(", " ").replace(" must ", "=")
        if named := [f"{group}.{name}=" for name in options if f" {name}=" in words]:
            raise InputError(f"{error} In a command, write {' or '.join(named)}") from error
        raise


def _to_regress_out(data: DataConfig) -> list[str]:
    return [str(name) for name in np.ravel(data.regress_out or [])]


def _series_named(name: str, data: DataConfig) -> xr.DataArray:
    """A named box of the whole file, which the fitted region need not hold, or an index's file."""
    if name in _BOXES:
        return box_index(open_raw(replace(data, **_AROUND_THE_BOXES)), name)
    if not Path(name).is_file():
        raise InputError(f"regress_out names {name}, which is no file, nor one of {_BOXES}.")
    return read_index(name)


def _absolute(path: str | None) -> str | None:
    return path if not path or is_url(path) else str(Path(path).expanduser().absolute())
