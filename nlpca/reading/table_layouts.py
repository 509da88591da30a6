"""The series in a table that has a row for each day, month or year."""

import re
from itertools import pairwise
from statistics import mode
from typing import NamedTuple

import numpy as np

from nlpca.errors import InputError
from nlpca.reading.date_spellings import SEASONS, WHOLE_YEAR, month_of, read_dates, refuse_any
from nlpca.reading.text_tables import DATE_HEADING, NUMBER, Table

ANOMALY_HEADING = re.compile(r"anom(aly)?", re.I)
_MONTH_HEADING = re.compile(r"months?|mon|mo|mm", re.I)
_DAY = re.compile(r"[0-2]?\d|3[01]")
_SEASON = re.compile(rf"(?<![a-z])({'|'.join(SEASONS)})(?![a-z])", re.I)


class WrittenSeries(NamedTuple):
    """One series of a table. Each value has its (line number, text), month number and day."""

    name: str
    cells: list[tuple[int, str]]
    months: np.ndarray
    days: np.ndarray
    dated_by: str  # "year", "season" or "date"


def series_in(table: Table, day_first: bool | None, century: int | None) -> list[WrittenSeries]:
    """Every series that the table holds."""
    widths = np.array([_width(cells) for cells in table.rows.values()])
    width, dates = mode(widths.tolist()), table.column(table.date_column)
    header, month_at, day_at = _header(table, width), table.date_column, -1
    widest = max(map(len, table.rows.values()))
    months, days = read_dates(dates, day_first, century)
    if all(map(WHOLE_YEAR.fullmatch, dates.values())):
        if (month_at := _month_column(table, header, width)) >= 0:
            within = np.array([month_of(cell) for cell in table.column(month_at).values()])
            refuse_any(table.column(month_at), within == 0, "is not a month. Use 1 to 12, or Jan.")
            months += within - 1
        elif widest > table.date_column + 12 or sum(map(bool, map(month_of, header))) > 2:
            return [_series_across(table, header, widths, months)]
    if month_at >= 0 and (days == 1).all() and len(set(months)) < 0.75 * len(months):
        day_at, days = _day_column(table, header, month_at) or (day_at, days)
    names = header + [""] * (widths.max() - len(header))
    others = [at for at in range(len(names)) if at not in (month_at, day_at)]
    chosen = [at for at in others if _is_series(names[at], table, at)]
    if header and len(header) in chosen:
        beyond = table.column(len(header))
        problem = "has no heading. If commas are decimal marks, separate columns with semicolons."
        refuse_any(beyond, map(NUMBER.fullmatch, beyond.values()), problem)
    if table.aligned_by_spaces and len(chosen) > 1:
        refuse_any(dates, widths < width, "lacks a cell. Write -99.9 in its place, to show which.")
    # CPC repeats a heading, as in NINO3 ANOM NINO4 ANOM; the one before tells them apart.
    names = [f"{a} {b}" if b and names.count(b) > 1 else b for a, b in pairwise(["", *names])]
    seasons = all(map(_SEASON.search, table.column(month_at).values()))
    dated_by = "year" if month_at < 0 else "season" if seasons else "date"
    return [
        WrittenSeries(names[at], [*table.column(at).items()], months, days, dated_by)
        for at in chosen
    ]


def _width(cells: list[str]) -> int:
    return max((n for n, cell in enumerate(cells, 1) if cell), default=0)


def _header(table: Table, width: int) -> list[str]:
    """The line of column names: the last above the rows, unless that one gives units or a rule."""
    lines = [[cell.lstrip("#% ") for cell in cells] for cells in table.above[:-4:-1]]
    lines = [list(filter(None, cells)) for cells in lines] if table.aligned_by_spaces else lines
    for cells in lines:
        if sum(cell[:1].isalpha() and month_of(cell) > 0 for cell in cells) > 2:
            return cells
    dated = [c for c in lines if _width(c) >= width and any(map(DATE_HEADING.fullmatch, c))]
    header = (dated or lines or [[]])[0]
    fits = len(header) == width or not table.aligned_by_spaces
    return header if fits and any(header[1:]) else []


def _is_series(name: str, table: Table, at: int) -> bool:
    """Whether a column holds values, and not part of the date or pandas' or R's row numbers."""
    cells, dates = list(table.column(at).values()), table.column(table.date_column).values()
    if DATE_HEADING.fullmatch(name) or all(map(str.startswith, cells, dates)):
        return False
    counts = len(cells) > 2 and all(map(str.isdecimal, cells))
    counts = counts and set(np.diff([float(cell) for cell in cells])) == {1}
    has_values = any(map(NUMBER.fullmatch, cells)) and not counts
    return has_values or bool(ANOMALY_HEADING.fullmatch(name))


def _month_column(table: Table, header: list[str], width: int) -> int:
    """The column headed "month", or else one beside the years that holds mostly months, or -1."""
    at = table.date_column
    found = [n for n, name in enumerate(header) if _MONTH_HEADING.fullmatch(name) and n != at]
    years_repeat = len(set(table.column(at).values())) < len(table.rows)
    for beside in (at + 1, abs(at - 1)) if 2 < width <= 12 or years_repeat else ():
        cells = table.column(beside).values()
        months = [month_of(cell) for cell in cells]
        # With one row a year, small numbers that vary are values, such as counts of storms.
        fits = (len(set(months)) > 1) == years_repeat or all(map(str.isalpha, cells))
        found += [beside] if fits and 2 * months.count(0) < len(months) else []
    return found[0] if found else -1


def _day_column(table: Table, header: list[str], month_at: int) -> tuple[int, np.ndarray] | None:
    """The column headed "day", or else one beside the months that holds days, and those days."""
    headed = [at for at, name in enumerate(header) if name.lower() in ("day", "dd")]
    for at in [*headed, month_at + 1, abs(month_at - 1)]:
        cells = [cell.removesuffix(".0") for cell in table.column(at).values()]
        days = np.array([int(cell) if _DAY.fullmatch(cell) else 0 for cell in cells])
        # Numbers that stay low count the pentads or dekads of a month.
        if at in headed or (days.all() and days.max() > 12):
            refuse_any(table.column(at), days == 0, "is not a day. Use 1 to 31.")
            return at, days
    return None


def _series_across(
    table: Table, header: list[str], widths: np.ndarray, januaries: np.ndarray
) -> WrittenSeries:
    """The one series of a table with a row for each year, and a column for each month."""
    start, width, lines = table.date_column + 1, mode(widths.tolist()), list(table.rows)
    twelve = {month: start + month - 1 for month in range(1, 13)}
    columns = {month: at for at, name in enumerate(header) if (month := month_of(name))}
    steps = np.diff(list(columns))
    if len(columns) <= 2:
        if width > start + 13:
            raise InputError(f"line {lines[0]} has a year, but neither a month nor twelve values.")
        columns = twelve
    elif steps.min() < 0 < steps.max() and (steps % 12 == 1).mean() > 0.5:
        raise InputError("the months must run from January to December, or their year is unclear.")
    elif table.aligned_by_spaces and (1 in columns or len(header) < width):  # years may be unheaded
        columns = {month: at + start - min(columns.values()) for month, at in columns.items()}
    if len(columns) <= 10 and _width(header) >= start + 12 and columns.items() <= twelve.items():
        columns = twelve  # the other months have names in another language
    # Only the last row can stop early without leaving it open which months are absent.
    short = table.aligned_by_spaces & (widths <= max(columns.values())) & (lines < np.max(lines))
    for row in np.flatnonzero(short | (widths > max(len(header), start + 13))):
        raise InputError(
            f"line {lines[row]} has {widths[row] - start} values for {len(columns)} months. "
            "Write -99.9 for each missing one, and nothing else on the line."
        )
    cells = [cell for at in columns.values() for cell in table.column(at).items()]
    months = np.add.outer(list(columns), januaries - 1).ravel()
    dated_by = "season" if sum(name.lower() in SEASONS for name in header) > 2 else "date"
    return WrittenSeries("", cells, months, np.ones_like(months), dated_by)
