"""The parts of a report, and the one HTML page, needing no other file, that holds them."""

import shutil
import sys
import textwrap
from base64 import b64encode
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from importlib.resources import files
from inspect import signature
from pathlib import Path
from typing import Any, Self

import jinja2
import pandas as pd

from nlpca.files import write_text
from nlpca.report.references import cited_in
from nlpca.runs.notes import Notes
from nlpca.runs.run import now
from nlpca.runs.wording import as_text

SIMULATED = "These results come from simulated data, not from observations."
_PIXELS_PER_INCH = 110
_LONGEST_LINE = 100


class Figure:
    """A figure's file name and caption, the call that draws it and, once drawn, its image."""

    def __init__(
        self, name: str, caption: str, plot: Callable[..., Any], *data: Any, **options: Any
    ) -> None:
        self.name, self.caption, self.draw = name, caption, partial(plot, *data, **options)
        self.address, self.width = "", 0

    def styled(self, maps: dict[str, Any]) -> Self:
        """With the user's options for maps if it is a figure of maps, which all take `**style`."""
        if "style" in signature(self.draw).parameters:
            self.draw = partial(self.draw, **maps)
        return self

    def embed(self, image: bytes, inches: float, kind: str = "png") -> None:
        self.address = f"data:image/{kind};base64,{b64encode(image).decode()}"
        self.width = round(_PIXELS_PER_INCH * inches)


class Table:
    """A table whose caption explains its columns.

    `rows` is what a DataFrame takes. Fractional numbers get the format `style`, and truth values
    read "yes" and "no".
    """

    def __init__(self, caption: str, rows: Any, style: str = "z.2f") -> None:
        def cell(value: Any) -> str:
            if isinstance(value, bool):
                return "yes" if value else "no"
            return as_text(value, style if isinstance(value, float) else "")

        self.caption, self.cells = caption, pd.DataFrame(rows).map(cell)

    def __str__(self) -> str:
        return f"{_wrapped(self.caption)}\n{self.cells.to_string(index=False)}"


Part = str | Figure | Table  # a text is a paragraph


class Section:
    """One question and its evidence. A folded one opens on a click; an empty one is not shown."""

    def __init__(self, title: str, parts: Iterable[Part], *, folded: bool = False) -> None:
        self.title, self.parts, self.folded = title, list(parts), folded


@dataclass(kw_only=True)
class Page:
    """A report. All of its text is escaped when it is written, wherever it came from."""

    title: str
    subject: str  # which data, in one line
    simulated: bool
    answer: list[Part]
    cautions: list[str]
    question: str = ""  # with the terms that the answer needs
    origin: str = ""  # the run's date and its data's checksum
    notes: Notes = field(default_factory=Notes)
    sections: list[Section] = field(default_factory=list)
    methods: str = ""
    facts: dict[str, str] = field(default_factory=dict)
    settings: str = ""

    @property
    def parts(self) -> list[Part]:
        return [*self.answer, *(part for section in self.sections for part in section.parts)]

    @property
    def figures(self) -> list[Figure]:
        return [part for part in self.parts if isinstance(part, Figure)]

    def summary(self) -> str:
        """The answer and the cautions, for a terminal, which has shown the notes already."""
        blocks = [_wrapped(f"{self.subject} {SIMULATED}" if self.simulated else self.subject)]
        for part in self.answer:
            if not isinstance(part, Figure):
                blocks.append(_wrapped(part) if isinstance(part, str) else str(part))
        if self.cautions:
            items = (_wrapped(caution, "- ") for caution in self.cautions)
            blocks.append("\n".join(["What could mislead:", *items]))
        return "\n\n".join(blocks) + "\n"

    def write(self, path: Path) -> None:
        source = files("nlpca.report").joinpath("report.html.jinja").read_text(encoding="utf-8")
        known = {"references": cited_in(self.methods), "simulated_notice": SIMULATED, "now": now()}
        write_text(path, jinja2.Template(source, autoescape=True).render(vars(self) | known))


def _wrapped(text: str, bullet: str = "") -> str:
    """Broken into lines for a terminal. In a log it stays one line, which a search can find."""
    if not sys.stdout.isatty():
        return bullet + text
    width = min(shutil.get_terminal_size().columns, _LONGEST_LINE)
    indents: dict[str, Any] = {"initial_indent": bullet, "subsequent_indent": " " * len(bullet)}
    return textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False, **indents)
