"""`python -m benchmarks.verdicts [NAME ...]`: how often is each verdict false, and how often found?

It runs the trials in `benchmarks/claims/`, all or those named, and rewrites their rows of the table
in docs/verdicts.md. The other rows are kept. Nothing is timed.
"""

import argparse
import logging
import pkgutil
import re
import zlib
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import binom

import nlpca
from benchmarks import claims
from benchmarks.claims import Trial
from benchmarks.null_records import FIRST_SEED

PAGE = Path(__file__).parents[1] / "docs" / "verdicts.md"
_HEAD = [
    "| Verdict | Records of each kind | Allowed, % | False, % | False by kind, % | Found, % |",
    "|---|---|---|---|---|---|",
]
_TABLE = re.compile(rf"^{re.escape(_HEAD[0])}\n(\|.*\n)+", re.MULTILINE)
# A rate is set in bold if the allowed one would give so many false claims less often than this.
_SELDOM = 0.01


def trials() -> dict[str, Trial]:
    """Every trial, by the name of its module."""
    names = [module.name for module in pkgutil.iter_modules(claims.__path__)]
    return {name: import_module(f"{claims.__name__}.{name}").TRIAL for name in names}


def rows_of(page: Path) -> dict[str, str]:
    """The page's rows, by the claim that heads each."""
    lines = _TABLE.search(page.read_text()).group().splitlines()[len(_HEAD) :]
    return {line.split(" | ")[0].removeprefix("| "): line for line in lines}


def write_rows(page: Path, measured: dict[str, str], order: list[str]) -> None:
    """Put the measured rows in the page's table, which then has a row for each claim in `order`."""
    rows = rows_of(page) | measured
    lines = [rows.get(claim, _row(claim, "not measured", "", "", "", "")) for claim in order]
    page.write_text(_TABLE.sub(lambda _: "\n".join([*_HEAD, *lines, ""]), page.read_text()))


def measure(trial: Trial, n_records: int) -> dict[str, str]:
    """The trial's rows of the table, by claim."""
    nulls, true = (
        {name: _answers(trial, name, case, n_records) for name, case in cases.items()}
        for cases in (trial.nulls, trial.true)
    )
    rows = {}
    for column, claim in enumerate(trial.claims):
        overall = np.concatenate(list(nulls.values()))[:, column]
        false = [
            f"{name} {_rate(answers[:, column], n_records, trial.allowed)}"
            for name, answers in nulls.items()
        ]
        found = [f"{name} {_rate(answers[:, column], n_records)}" for name, answers in true.items()]
        rows[claim] = _row(
            claim,
            n_records,
            f"{100 * trial.allowed:g}",
            _rate(overall, len(overall), trial.allowed, ".1f"),
            ", ".join(false),
            ", ".join(found),
        )
    return rows


def _answers(trial: Trial, name: str, case: Callable[[int], Any], n_records: int) -> np.ndarray:
    """(record, claim), for the records that are not refused."""
    # Kinds of record that share a seed share their noise, so each gets seeds of its own.
    first, answers = FIRST_SEED + zlib.crc32(name.encode()), []
    for seed in range(first, first + n_records):
        try:
            answers.append(np.array(trial.ask(case(seed)), dtype=bool).reshape(len(trial.claims)))
        except nlpca.InputError as error:
            refusal = error
    if len(answers) < n_records:
        print(f"{name}: {n_records - len(answers)} refused. {refusal}")
    return np.array(answers, dtype=bool).reshape(-1, len(trial.claims))


def _rate(made: np.ndarray, n_records: int, allowed: float = 1, style: str = ".0f") -> str:
    if not len(made):
        return "refused"
    text = format(100 * made.mean(), style)
    if binom.sf(made.sum() - 1, len(made), allowed) < _SELDOM:
        text = f"**{text}**"
    return text if len(made) == n_records else f"{text} ({n_records - len(made)} refused)"


def _row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def main() -> None:
    known = trials()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)}")
    parser.add_argument("--records", type=int, help="of each kind, instead of the trial's own")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no trial {', '.join(sorted(unknown))}; use {', '.join(known)}")
    logging.getLogger("nlpca").setLevel(logging.ERROR)
    order = sorted((claim for trial in known.values() for claim in trial.claims), key=str.lower)
    for name in options.names or known:
        rows = measure(known[name], options.records or known[name].n_records)
        write_rows(PAGE, rows, order)
        print(*rows.values(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
