"""Writes that leave either the old file or the new one, never a part."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_SEAL = b"\nnlpca_sha256="


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path beside `path`, and move it there if the block succeeds."""
    target = Path(path).expanduser()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{uuid.uuid4().hex}.{target.name}")
    try:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Replace a text file."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_netcdf(path: str | os.PathLike[str], data: Any, *, sealed: bool = False) -> None:
    """Replace a NetCDF file with any of xarray's containers.

    A `sealed` file ends in the checksum of all its other bytes, which NetCDF's readers ignore.
    """
    with replacing(path) as scratch:
        try:
            data.to_netcdf(scratch)
        except RuntimeError as error:  # how netCDF4 reports a full disk
            raise OSError(f"Could not write {path}: {error}. Is the disk full?") from error
        if sealed:
            with scratch.open("r+b") as file:
                file.write(_SEAL + hashlib.file_digest(file, "sha256").hexdigest().encode())


def is_sealed(path: Path) -> bool:
    """Whether a file ends in a checksum. Raises `ValueError` if its contents do not match."""
    contents, seal, checksum = path.read_bytes().rpartition(_SEAL)
    if seal and hashlib.sha256(contents).hexdigest().encode() != checksum:
        raise ValueError("The file does not match its checksum.")
    return bool(seal)
