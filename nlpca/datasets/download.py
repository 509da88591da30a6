"""NOAA's fields and indices, downloaded once and cached."""

import hashlib
import logging
import os
import re
import shutil
import sys
from datetime import date
from pathlib import Path
from typing import Any

from nlpca.errors import InputError
from nlpca.files import replacing
from nlpca.reading.formats import open_whole

_log = logging.getLogger(__name__)

_PSL = "https://downloads.psl.noaa.gov/Datasets/"
_CPC = "https://www.cpc.ncep.noaa.gov/data/indices/"
ADDRESSES = {
    "ersstv5": _PSL + "noaa.ersst.v5/sst.mnmean.nc",
    "ersstv6": _PSL + "noaa.ersst.v6/sst.mnmean.nc",
    "icoads_slp": _PSL + "icoads/2degree/enh/slp.mean.nc",
    "ncep_slp": _PSL + "ncep.reanalysis/Monthlies/surface/slp.mon.mean.nc",
    "oni": _CPC + "oni.ascii.txt",
    "roni": _CPC + "RONI.ascii.txt",
    "soi": _CPC + "soi",
}
RETRIES = 2
_INDEX_ROW = re.compile(r"\s*([A-Z]{3}\s+)?\d{4}[-\d.\s]+")


def fetch(
    name: str,
    *,
    url: str | None = None,
    cache: str | os.PathLike[str] | None = None,
    refresh: bool = False,
) -> Path:
    """Download one of NOAA's fields or indices, unless it is in the cache already.

    A failed download is tried twice more. Only a whole, readable file enters the cache, and
    parallel jobs download once. The date of a cached copy is logged, since the files grow monthly.

    Parameters
    ----------
    name : {"ersstv5", "ersstv6", "icoads_slp", "ncep_slp", "oni", "roni", "soi"}
        The data set.
    url : str, optional
        Replaces NOAA's address, for a mirror.
    cache : path, optional
        The cache's folder. Defaults to $NLPCA_CACHE_DIR, or else the user's cache folder.
    refresh : bool, default False
        Download again. The old copy is kept if that fails.

    Returns
    -------
    pathlib.Path
        The local copy, for `open_field` or `read_index`.

    Examples
    --------
    >>> import nlpca
    >>> sst = nlpca.open_field(nlpca.fetch("ersstv5"), lat=(-20, 20))  # doctest: +SKIP
    """
    import filelock
    import pooch

    if name not in ADDRESSES:
        raise InputError(f"There is no data set {name!r}. Choose from {', '.join(ADDRESSES)}.")
    address = url or ADDRESSES[name]
    folder = Path(cache or os.environ.get("NLPCA_CACHE_DIR") or pooch.os_cache("nlpca"))
    suffix = ".nc" if ADDRESSES[name].endswith(".nc") else ".txt"
    digest = hashlib.sha256(address.encode()).hexdigest()[:8]
    target = folder.expanduser() / f"{name}-{digest}{suffix}"
    version = _version(target)
    if version and not refresh:
        downloaded = date.fromtimestamp(target.stat().st_mtime)
        _log.info("Using the copy of %s from %s. For a newer one, set refresh.", name, downloaded)
        return target
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(target.with_suffix(".lock")):
            if _version(target) == version:  # or another job has just fetched it
                _download(address, target)
    except OSError as error:
        raise InputError(
            f"Cannot write to the download cache {target.parent}: {error}. Set NLPCA_CACHE_DIR "
            "to a folder that is writable and has room."
        ) from error
    return target


def _version(file: Path) -> tuple[int, int] | None:
    return (file.stat().st_ino, file.stat().st_mtime_ns) if file.is_file() else None


def _download(address: str, target: Path) -> None:
    import pooch
    import requests

    _log.warning("Downloading %s to %s", address, target)
    cure = "Download it another way, and pass the file as data.path (or to `open_field`)."
    if target.suffix != ".nc":
        cure = "Download it another way for `read_index`, or compute the index from data.path."

    def checked(url: str, file: str, _: Any) -> None:
        pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=2**16)(url, file, None)
        if not (_is_whole_field if target.suffix == ".nc" else _is_whole_index)(Path(file)):
            raise InputError(  # pooch tries again after a ValueError, which this is
                f"{address} sent an error page or a part of the file, so nothing was kept. {cure}"
            )

    # Under the lock this folder is one job's, so the next job clears what a killed one left.
    staging = target.with_name(f".{target.name}.partial")
    shutil.rmtree(staging, ignore_errors=True)
    name = target.name
    source = pooch.Pooch(staging, "", {name: None}, {name: address}, retry_if_failed=RETRIES)
    try:
        with replacing(target) as scratch:
            Path(source.fetch(name, downloader=checked)).replace(scratch)
    except requests.RequestException as error:
        status = "" if error.response is None else f" {error.response.status_code}"
        raise InputError(
            f"Could not download {address} ({type(error).__name__}{status}). {cure}"
        ) from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _is_whole_field(file: Path) -> bool:
    try:
        with open_whole(file) as dataset:
            return bool(dataset.data_vars)
    except InputError:
        return False


def _is_whole_index(file: Path) -> bool:
    """Mostly rows of a year and numbers, the last of them not cut short."""
    lines = file.read_text(encoding="ascii", errors="replace").splitlines(keepends=True)
    rows = [line for line in lines if _INDEX_ROW.fullmatch(line)]
    if len(rows) < 2 or 2 * len(rows) <= len(lines):
        return False
    return lines[-1].endswith("\n") or len(lines[-1]) >= len(rows[-2].rstrip())
