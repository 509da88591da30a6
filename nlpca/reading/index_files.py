"""Reading a published or home-made index."""

import csv
import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import SIGNED_PHASES, attrs_of, names_enso
from nlpca.conventions.stamps import with_period
from nlpca.errors import InputError
from nlpca.reading.field_files import open_field
from nlpca.reading.formats import open_whole
from nlpca.reading.index_dates import dated, padded
from nlpca.reading.index_titles import declares_three_month_mean
from nlpca.reading.table_layouts import ANOMALY_HEADING, series_in
from nlpca.reading.text_tables import DATE_HEADING, as_numbers, find_tables
from nlpca.times.axis import LOOK_AHEAD, TimeAxis
from nlpca.times.leads import valid_time
from nlpca.times.periods import Season

_log = logging.getLogger(__name__)

_NETCDF_SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
_LARGEST_TEXT = 10_000_000  # bytes; five centuries of a hundred indices take less
_NINES = re.compile(r"-?(9\.99?|9\.999|99+(\.9*)?)")


def read_index(
    path: str | os.PathLike[str],
    *,
    column: str | int | None = None,
    missing: float | Sequence[float] = (),
    day_first: bool | None = None,
    century: int | None = None,
    encoding: str = "utf-8-sig",
    period: Season | None = None,
) -> xr.DataArray:
    """Read a daily, monthly or yearly index from a text, CSV or NetCDF file.

    A text file may have a row for each day, week, month or year, as those of NOAA, CRU and the
    Bureau of Meteorology do. Titles, footers, separators, decimal commas and most spellings of
    dates need no option. The options settle what a file leaves open; the error says which.
    NetCDF may have any step and calendar.

    Parameters
    ----------
    path : str or path
        The file. A text file may have up to 10 MB.
    column : str or int, optional
        The column, table or variable, by name or by its number (from 1) among the choices.
    missing : float or sequence of float, optional
        Missing-value codes other than the usual -99.9, -999, 1e20 and the like.
    day_first : bool, optional
        Whether 01/02/1950 is in February.
    century : int, optional
        The century of the earliest date, such as 1900, if years have two digits.
    encoding : str, optional
        The encoding of a text file that is not UTF-8.
    period : str or sequence of int, optional
        The months that each yearly or quarterly value averages: "annual", a season such as "DJF"
        or (12, 1, 2), or "monthly" for single months. See `as_field`.

    Returns
    -------
    xarray.DataArray
        The index, (time,), with NaN for the days or months missing inside the record. Monthly
        values are dated by the month's first day, a table's yearly values by 1 January, and a
        season such as DJF by its middle month. The attribute `look_ahead` is 1 if the file
        declares monthly values to be seasons, the ONI, the RONI or a 3-month running mean.
        Its phases are called positive and negative, unless its heading or file name holds ONI,
        RONI or a Niño box.

    Examples
    --------
    >>> import nlpca, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "oni.txt")
    ...     _ = file.write_text("SEAS YR ANOM\\nNDJ 1997 2.39\\nDJF 1998 2.24\\n")
    ...     index = nlpca.read_index(file)
    >>> index.values.tolist(), index.time.dt.month.values.tolist()
    ([2.39, 2.24], [12, 1])
    """
    file, codes = Path(path).expanduser(), np.atleast_1d(missing).tolist()
    if not file.is_file():
        raise InputError(f"There is no index file at {file}. Check it; download a URL first.")
    with file.open("rb") as stream:
        content = stream.read(_LARGEST_TEXT + 1)
    try:
        if content.startswith(_NETCDF_SIGNATURES):
            index, step = _from_netcdf(file, column, codes), None
        elif len(content) > _LARGEST_TEXT:
            raise InputError(f"a text file over {_LARGEST_TEXT // 10**6} MB is not an index.")
        else:
            text = content.decode(encoding, errors="replace")
            index, step = _from_text(text, file.stem, column, codes, day_first, century)
    except (InputError, csv.Error) as error:
        raise InputError(f"{file}: {error}") from None
    if not names_enso(index.name, index.attrs.get("long_name"), file.stem):
        index.attrs |= SIGNED_PHASES
    if period is None:
        return index
    return with_period(index.dropna("time"), period, by_year=step == "YS")


def _from_text(
    text: str, stem: str, column: Any, codes: list, day_first: bool | None, century: int | None
) -> tuple[xr.DataArray, str | None]:
    """The index in the text of the file named `stem`, and its step."""
    tables, notes, declared = find_tables(text)
    found = [(table, each) for table in tables for each in series_in(table, day_first, century)]
    names = [f"{table.title(tables)} {each.name}".strip() for table, each in found]
    anomalies = list(filter(ANOMALY_HEADING.fullmatch, names))
    if column is None and len(tables) == len(anomalies) == 1:
        column = anomalies[0]
    _, written = found[chosen := _choose(names, column)]
    places = [f"line {line}" for line, _ in written.cells]
    values = _without_codes(as_numbers(written.cells), codes + declared, places)
    index, step = dated(written, values, places)
    is_smoothed = declares_three_month_mean(names[chosen], names, [*notes, stem])
    if step == "MS" and (is_smoothed or written.dated_by == "season"):
        index.attrs[LOOK_AHEAD] = 1
    return padded(index, step).assign_attrs(long_name=written.name or stem), step


def _from_netcdf(file: Path, column: str | int | None, codes: list[float]) -> xr.DataArray:
    with open_whole(file) as dataset:
        variables = xr.decode_cf(dataset, decode_times=False, decode_coords="all").squeeze()
    found = [str(n) for n, v in variables.items() if v.ndim == 1 and v.dtype.kind in "iuf"]
    names = [name for name in found if not DATE_HEADING.fullmatch(name)]
    series = open_field(file, names[_choose(names, column)]).squeeze(drop=True)
    time = valid_time(series)
    values = _without_codes(series.values, codes, [str(date)[:19] for date in time.values])
    attrs = attrs_of(series, "long_name", "units", "source", "cell_methods", "season", LOOK_AHEAD)
    index = xr.DataArray(values, {"time": time.variable}, name=series.name, attrs=attrs)
    step = {12: "MS", 360: "D", 365: "D", 366: "D"}.get(TimeAxis.of(series).steps_per_year or 0)
    heading = f"{series.name}\n{attrs.get('long_name', '')}"
    if step == "MS" and declares_three_month_mean(heading, names, [file.stem]):
        index.attrs.setdefault(LOOK_AHEAD, 1)
    return padded(index, step)


def _choose(names: list[str], column: str | int | None) -> int:
    """The position of the one series with this name, or number, or with this in its name."""
    if not names:
        raise InputError("it holds no series of numbers along time.")
    wanted = "" if column is None else str(column).casefold()
    numbered = list(enumerate((name.casefold() for name in names), 1))
    matches = [n for n, name in numbered if wanted and name == wanted] or [
        n for n, name in numbered if (n == int(wanted) if wanted.isdecimal() else wanted in name)
    ]
    if len(matches) == 1:
        return matches[0] - 1
    choices = ", ".join(f"{n} ({name or 'unnamed'})" for n, name in enumerate(names, 1))
    problem = f"{column!r} does not name one series" if wanted else "it holds several series"
    raise InputError(f"{problem}. Pass `column=` with a number or a name: {choices}.")


def _without_codes(values: np.ndarray, codes: list[float], places: list[str]) -> np.ndarray:
    """NaN for each missing-value code. A run of nines is one only if it lies far from the rest."""
    values = np.where(np.abs(values) < 1e10, values.astype(float), np.nan)
    for code in codes:
        values[np.isclose(values, code, rtol=1e-6, atol=0)] = np.nan
    nines = np.array([_NINES.fullmatch(f"{value:.7g}") is not None for value in values])
    ordinary = values[~nines & ~np.isnan(values)]
    if not ordinary.size:
        raise InputError("all its values are missing.")
    distance = np.abs(values - np.median(ordinary))
    if (coded := nines & (distance > 2 * np.nanmax(distance[~nines]))).any():
        _log.info("Read %s as missing.", ", ".join(f"{v:g}" for v in np.unique(values[coded])))
        values[coded] = np.nan
    usual = np.median(np.abs(np.unique(ordinary) - np.median(ordinary)))
    if (wild := ~coded & (distance > 50 * usual)).any() and np.unique(ordinary).size > 5:
        raise InputError(
            f"{places[wild.argmax()]}: {values[wild.argmax()]:g} lies far from all the rest. "
            f"Correct it or, if it marks a gap, pass missing={values[wild.argmax()]:g}."
        )
    return values
