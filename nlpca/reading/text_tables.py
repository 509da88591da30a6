"""Finding the dated rows in a text file, among its titles, headers and footers."""

import csv
import logging
import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from nlpca.errors import InputError
from nlpca.reading.date_spellings import DECIMAL_YEAR, WHOLE_YEAR, date_parts

_log = logging.getLogger(__name__)

DATE_HEADING = re.compile(r"years?|yr|yyyy|months?|mon|mo|mm|seas(on)?|date|time|days?|dd", re.I)
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")  # no thousands separators

_BLANK = re.compile(r"|nan|na|n/a|n\.a\.|#n/a|null|none|missing|[-*.?]+", re.I)
_CLOCK = r"(?<=\d)[ T]\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?( ?Z| UTC|[+-]\d\d:?\d\d)?"
_RUN_TOGETHER = re.compile(r"(?<=\d)(?=-\d+\.\d)")  # 0.2-999.9 in CPC's fixed-width tables
_DAMAGED_DATE = re.compile(r"^\d|\d{3}")
_DAMAGED_ROW = re.compile(r"\d{3}.*\d[.,]\d")
_TYPOGRAPHY = str.maketrans({"\u2212": "-", "\u2013": "-", "\u00a0": " ", "\u200b": None})


class Table(NamedTuple):
    """The cells of dated rows, by line number, and of the lines of text above them."""

    rows: dict[int, list[str]]
    above: list[list[str]]
    date_column: int
    aligned_by_spaces: bool

    def column(self, at: int) -> dict[int, str]:
        return {line: "".join(cells[at : at + 1]) for line, cells in self.rows.items()}

    def title(self, tables: list["Table"]) -> str:
        """The last line above this table that is not above all the others too."""
        own = [cells for cells in self.above if any(cells not in other.above for other in tables)]
        return " ".join(filter(None, own[-1])) if own else ""


def find_tables(text: str) -> tuple[list[Table], list[str], list[float]]:
    """The file's tables, its other lines, and the missing-value code below PSL's tables.

    A new table starts where a date comes again after some lines of text.
    """
    lines = re.sub(_CLOCK, "", text.translate(_TYPOGRAPHY)).splitlines()
    separator, at, example = _format_of([line for line in lines if line.strip()])
    tables: list[Table] = []
    skipped: dict[int, list[str]] = {}
    for number, line in enumerate(lines, 1):
        cells = _split(line, separator)
        weight = _date_weight(cells, at)
        if not any(cells) or (weight and not any(cells[:at] + cells[at + 1 :])):
            continue
        like_a_row = (weight, len(cells)) == (_date_weight(example, at), len(example))
        if not (like_a_row or (weight and _has_value(cells, at))):
            skipped[number] = cells
            continue
        is_new = not tables or bool(skipped and _comes_again(cells, tables[-1]))
        if is_new:
            tables.append(Table({}, list(skipped.values()), at, separator is None))
        _check_skipped(skipped, tables[-1], len(example), inside=not is_new)
        tables[-1].rows[number], skipped = cells, {}
    _check_skipped(skipped, tables[-1], len(example), inside=False)
    footer = " ".join(next(iter(skipped.values()), [])).strip()
    codes = as_numbers([(0, footer)]).tolist() if NUMBER.fullmatch(footer) else []
    notes = [line for n, line in enumerate(lines, 1) if all(n not in t.rows for t in tables)]
    return tables, notes, [code for code in codes if abs(code) > 9]


def as_numbers(cells: list[tuple[int, str]]) -> np.ndarray:
    """The value in each (line, cell), with a decimal point or comma; NaN if it is blank."""
    values = np.full(len(cells), np.nan)
    for n, (line, cell) in enumerate(cells):
        if NUMBER.fullmatch(cell):
            values[n] = float(cell.replace(",", "."))
        elif not _BLANK.fullmatch(cell):
            raise InputError(f"line {line}: {cell!r} is not a number. Correct or clear it.")
    return values


def _format_of(lines: list[str]) -> tuple[str | None, int, list[str]]:
    """The separator and date column that fit most of a sample of lines, and one typical row."""
    votes: Counter[tuple[str | None, int]] = Counter()
    examples: dict[tuple[str | None, int], list[list[str]]] = {}
    for separator in ("\t", ";", "|", ",", None):
        for cells in (_split(line, separator) for line in lines[:: max(1, len(lines) // 50)]):
            for at in range(len(cells)):
                if (weight := _date_weight(cells, at)) and _has_value(cells, at):
                    votes[separator, at] += weight
                    examples.setdefault((separator, at), []).append(cells)
    for best, _ in votes.most_common(1):
        return *best, sorted(examples[best], key=len)[len(examples[best]) // 2]
    raise InputError(
        "no row has both a value and a date, such as 1997, 1997-12 or 1997-12-15. If the file is "
        "not UTF-8 text, pass `encoding=`; save a spreadsheet as CSV, with dates shown as dates."
    )


def _split(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return [cell.strip("\"'") for cell in _RUN_TOGETHER.sub(" ", line).split()]
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip().strip("\"'") for cell in cells]


def _date_weight(cells: list[str], at: int) -> int:
    """0 unless this cell dates the line. A year and month outvote a year, whole or decimal."""
    if at >= len(cells) or cells[0].startswith(("#", "%")):
        return 0
    return 11 if date_parts(cells[at]) else 10 if DECIMAL_YEAR.fullmatch(cells[at]) else 0


def _has_value(cells: list[str], at: int) -> bool:
    """Whether a number other than a year stands beside the date. PSL's first line has two years."""
    others = cells[:at] + cells[at + 1 :]
    return any(NUMBER.match(cell) and not WHOLE_YEAR.fullmatch(cell) for cell in others)


def _comes_again(cells: list[str], table: Table) -> bool:
    """Whether the table has this row's date already. A date may fill up to three cells."""
    for stop in range(table.date_column + 1, table.date_column + 4):  # year, month, day
        dates = {tuple(row[:stop]) for row in table.rows.values()}
        if len(dates) == len(table.rows):
            break
    return tuple(cells[:stop]) in dates


def _check_skipped(lines: dict[int, list[str]], table: Table, width: int, inside: bool) -> None:
    """A row of data whose date cannot be read must not pass for a title or a footer.

    Above and below the rows, a line that could be either is left out with a warning.
    """
    for line, cells in lines.items():
        if cells[0].startswith(("#", "%")):
            continue
        numbers = [c for c in cells[1:] if NUMBER.fullmatch(c) and not WHOLE_YEAR.fullmatch(c)]
        text = " ".join(cells)
        doubtful = bool(_DAMAGED_ROW.match(text))
        if numbers and len(cells) == width:
            date = cells[table.date_column]
            # Spreadsheets often give the year once, beside its first month.
            year_left_out = table.rows and not date and cells.count("") == 1 < width - 1
            if (inside and cells not in table.above) or year_left_out or _DAMAGED_DATE.search(date):
                raise InputError(f"line {line}: {date!r} is not a date. Correct or delete it.")
            # Months are headed 1 to 12, and pandas heads a series without a name 0.
            counting = all(c.isdecimal() and int(c) in (n, n + 1) for n, c in enumerate(numbers))
            doubtful = not (counting or DATE_HEADING.fullmatch(date))
        if doubtful:
            _log.warning("Left out line %d, which has no readable date: %.60s", line, text)
