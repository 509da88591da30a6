"""Finding NetCDF, Zarr and GRIB files, and opening them unread."""

import glob
import os
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import xarray as xr
from xarray.backends import CachingFileManager, NetCDF4DataStore, StoreBackendEntrypoint
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

from nlpca.conventions.forecasts import MONTHLY_FORECASTS, is_chain_of_steps
from nlpca.errors import InputError
from nlpca.reading.choices import listed
from nlpca.reading.classic_netcdf import is_cut_short
from nlpca.tiles.chunks import READ_IN_PARTS

PathLike = str | os.PathLike[str]

_GRIB_SUFFIXES = (".grib", ".grib1", ".grib2", ".grb", ".grb1", ".grb2")
_SUFFIXES = (".nc", ".nc4", ".cdf", ".zarr", *_GRIB_SUFFIXES)
_UNDECODED: dict[str, Any] = {"decode_times": False, "decode_timedelta": False}


def is_url(path: object) -> bool:
    """Whether a path is a URL. One with a password is refused, since runs and reports record it."""
    if re.match(r"\w\w+://[^/]*:[^/]*@", str(path)):
        raise InputError("The URL holds a password. Take it out, and put it in ~/.netrc.")
    return bool(re.match(r"\w\w+://", str(path)))


def find_files(path: PathLike | Sequence[PathLike]) -> Sequence[Path | str]:
    """The files or stores that a path, a folder, a glob or a list stands for. A URL stays text."""
    if not isinstance(path, str | os.PathLike):
        if not isinstance(path, Sequence) or not len(path):
            raise InputError(f"Expected a path or a list of paths, not {type(path).__name__}.")
        return [file for item in path for file in find_files(item)]
    if is_url(path):
        return [str(path)]
    place = Path(path).expanduser()
    if place.is_file() or any((place / name).exists() for name in ("zarr.json", ".zgroup")):
        return [place]
    if place.is_dir():
        found = [f for f in place.iterdir() if f.suffix.lower() in _SUFFIXES and f.name[0] != "."]
    else:
        found = [Path(name) for name in glob.glob(str(place), recursive=True)]  # noqa: PTH207
    if not found:
        raise InputError(
            f"There is no NetCDF file, GRIB file or Zarr store at {place}. Check the path."
        )
    return sorted(found)


def open_whole(file: Path | str, variable: str | None = None) -> xr.Dataset:
    """A file's contents with undecoded times, unless it is cut short or of another format.

    A GRIB file can hold fields with different axes; `variable` chooses among those.
    """
    if isinstance(file, str):
        return _open_url(file)
    try:
        signature = b""
        if file.is_file():
            with file.open("rb") as stream:
                signature = stream.read(4)
        if signature == b"GRIB" or file.suffix.lower() in _GRIB_SUFFIXES:
            return _open_grib(file, variable)
        # HDF5 checks a file's length itself, but NetCDF-3 reads zeros past the end.
        if signature.startswith(b"CDF") and is_cut_short(file):
            raise InputError(f"{file} is cut short. Download or copy it again.")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*(multiple fill values|consolidated metadata)")
            if file.is_dir():
                return xr.open_dataset(file, engine="zarr", **_UNDECODED)
            return _open_netcdf(file)
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError, EOFError, KeyError) as error:
        raise _unreadable(file, error) from error


def _open_netcdf(file: Path) -> xr.Dataset:
    path, lock = str(file.absolute()), NETCDF4_PYTHON_LOCK
    store = NetCDF4DataStore(CachingFileManager(_without_chunk_caches, path, mode="r", lock=lock))
    dataset = xr.open_dataset(store, engine=StoreBackendEntrypoint, **_UNDECODED)
    for name, variable in dataset.variables.items():
        if _is_read_in_parts(store.ds[name]):
            variable.encoding[READ_IN_PARTS] = True
    return dataset


def _without_chunk_caches(path: str, mode: Any) -> Any:
    """With its cache, HDF5 reads a whole map for each band of it."""
    import netCDF4

    file = netCDF4.Dataset(path, mode)
    for variable in filter(_is_read_in_parts, file.variables.values()):
        variable.set_var_chunk_cache(0)
    return file


def _is_read_in_parts(variable: Any) -> bool:
    """Whether it is a stack of maps, in chunks of whole lines that need no unpacking."""
    stored = variable.chunking() if variable.ndim > 2 else None
    has_whole_lines = isinstance(stored, list) and stored[-1] == variable.shape[-1]
    return has_whole_lines and not any(variable.filters().values())


def _open_url(url: str) -> xr.Dataset:
    try:
        if url.rstrip("/").endswith(".zarr"):
            return xr.open_dataset(url, engine="zarr", **_UNDECODED)
        # A plain file is tried first, since a failed try of OPeNDAP prints the server's reply.
        with suppress(OSError):
            return xr.open_dataset(f"{url}#mode=bytes", engine="netcdf4", **_UNDECODED)
        return xr.open_dataset(url, engine="netcdf4", **_UNDECODED)
    except Exception as error:  # each library that speaks a protocol has errors of its own
        raise InputError(
            f"{url} cannot be opened as OPeNDAP, NetCDF or Zarr ({error}). Check the address and "
            "the connection, or download the file."
        ) from error


def _unreadable(file: Path, error: Exception) -> InputError:
    return InputError(
        f"{file} cannot be read as NetCDF, GRIB or Zarr ({error}). If it is cut short, download it "
        "again; if it is compressed, unpack it."
    )


def _open_grib(file: Path, variable: str | None) -> xr.Dataset:
    try:
        import cfgrib
        from eccodes import GribInternalError
    except ImportError as error:
        raise InputError(
            f"{file} is a GRIB file, which needs cfgrib. Install it with: pip install 'nlpca[grib]'"
        ) from error

    def datasets(**options: Any) -> list[xr.Dataset]:
        # Without indexpath="", cfgrib leaves an index file beside the user's.
        options |= {"indexpath": "", "errors": "raise"}
        try:
            return cfgrib.open_datasets(str(file), backend_kwargs=options, **_UNDECODED)
        except GribInternalError as error:
            raise _unreadable(file, error) from error

    groups = datasets(read_keys=["forecastMonth", "indexingDate"])
    attrs = next(iter(groups[0].data_vars.values())).attrs
    if attrs.get("GRIB_dataType") in MONTHLY_FORECASTS and "GRIB_forecastMonth" in attrs:
        # The members of a lagged ensemble start on different days, and share a nominal start.
        start = "indexing_time" if "GRIB_indexingDate" in attrs else "time"
        groups = datasets(time_dims=("forecastMonth", start))
    elif any(
        is_chain_of_steps(group["time"].variable, group["valid_time"].variable)
        for group in groups
        if variable in (None, *group.data_vars)
    ):  # along starts and steps, the hours that the file lacks would be empty maps
        groups = datasets(time_dims=("valid_time",))
    holding = [group for group in groups if variable is None or variable in group.data_vars]
    if len(holding) == 1:
        return holding[0]
    names = sorted({str(name) for group in groups for name in group.data_vars})
    if holding and (variable is not None or len(names) == 1):
        raise InputError(
            f"{file.name} holds '{variable or names[0]}' on several kinds of level or step. Choose "
            "one with xarray.open_dataset(path, engine='cfgrib', filter_by_keys=...), and pass "
            "the array on."
        )
    problem = "holds several fields" if variable is None else f"has no variable '{variable}'"
    raise InputError(
        f"{file.name} {problem}: it has [{listed(names)}]. Choose one, as in variable='{names[0]}'."
    )
