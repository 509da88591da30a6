"""`python -m benchmarks.verdicts [NAME ...]`: how often is each verdict false, and how often found?

It runs the trials in `benchmarks/claims/`, all or those named, and replaces their lines of
docs/verdicts.csv. The table in docs/verdicts.md is then written from that file. Nothing is timed.
"""

import argparse
import logging
import pkgutil
import re
import zlib
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binom

import nlpca
from benchmarks import claims
from benchmarks.claims import Trial
from benchmarks.null_records import FIRST_SEED

PAGE = Path(__file__).parents[1] / "docs" / "verdicts.md"
# Of so many `records` of a `kind`, some are `refused`, and a share of the rest get the verdict.
COLUMNS = ["verdict", "allowed_percent", "truth", "kind", "records", "refused", "claimed_percent"]
_ALL_NULLS = "all"
_HEAD = [
    "| Verdict | Records | Allowed, % | False, % | Worst kind, % | Found, % |",
    "|---|---|---|---|---|---|",
]
_TABLE = re.compile(rf"^{re.escape(_HEAD[0])}\n(\|.*\n)+", re.MULTILINE)
# A rate is set in bold if the allowed one would give so many false claims less often than this.
_SELDOM = 0.01


def trials() -> dict[str, Trial]:
    """Every trial, by the name of its module."""
    names = [module.name for module in pkgutil.iter_modules(claims.__path__)]
    return {name: import_module(f"{claims.__name__}.{name}").TRIAL for name in names}


def claims_of(some_trials: Iterable[Trial]) -> list[str]:
    """The trials' claims, in the table's order."""
    return sorted((claim for trial in some_trials for claim in trial.claims), key=str.lower)


def measure(trial: Trial, n_records: int) -> pd.DataFrame:
    """The trial's rates, with one line for each verdict and kind of record."""
    nulls, true = (
        {kind: _answers(trial, kind, case, n_records) for kind, case in cases.items()}
        for cases in (trial.nulls, trial.true)
    )
    groups = [(False, _ALL_NULLS, n_records * len(nulls), np.concatenate(list(nulls.values())))]
    groups += [(False, kind, n_records, answers) for kind, answers in nulls.items()]
    groups += [(True, kind, n_records, answers) for kind, answers in true.items()]
    lines = []
    for column, claim in enumerate(trial.claims):
        for truth, kind, records, answers in groups:
            refused = records - len(answers)
            percent = 100 * answers[:, column].mean() if len(answers) else np.nan
            lines.append((claim, 100 * trial.allowed, truth, kind, records, refused, percent))
    return pd.DataFrame(lines, columns=COLUMNS).round(4)


def store(measured: pd.DataFrame, order: list[str], page: Path = PAGE) -> None:
    """Replace the measured verdicts' lines beside the page, and write its table from them all.

    Verdicts that are not in `order` are dropped.
    """
    before = pd.read_csv(page.with_suffix(".csv"))
    rates = pd.concat([before[~before["verdict"].isin(measured["verdict"])], measured])
    rates = pd.concat([rates[rates["verdict"] == claim] for claim in order])
    rates.to_csv(page.with_suffix(".csv"), index=False, float_format="%g")
    page.write_text(_TABLE.sub(lambda _: table(rates, order), page.read_text()))


def table(rates: pd.DataFrame, order: list[str]) -> str:
    """The page's table, with a row for each verdict in `order`."""
    rows = [[claim, *_summary(rates[rates["verdict"] == claim])] for claim in order]
    return "\n".join([*_HEAD, *(f"| {' | '.join(row)} |" for row in rows), ""])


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


def _summary(rates: pd.DataFrame) -> list[str]:
    """The cells of one verdict's row."""
    if rates.empty:
        return ["not measured", "", "", "", ""]
    nulls, true = (rates[rates["truth"] == truth].set_index("kind") for truth in (False, True))
    overall = nulls.loc[_ALL_NULLS]
    worst = nulls.loc[nulls["claimed_percent"].drop(_ALL_NULLS).fillna(0).idxmax()]
    return [
        str(worst["records"]),
        f"{overall['allowed_percent']:g}",
        _rate(overall, ".1f"),
        f"{worst.name}: {_rate(worst)}" if worst["claimed_percent"] > 0 else "",
        "; ".join(f"{kind}: {_rate(line)}" for kind, line in true.iterrows()),
    ]


def _rate(line: pd.Series, style: str = ".0f") -> str:
    answered = line["records"] - line["refused"]
    if not answered:
        return "refused"
    text = format(line["claimed_percent"], style)
    claimed = round(answered * line["claimed_percent"] / 100)
    too_many = binom.sf(claimed - 1, answered, line["allowed_percent"] / 100) < _SELDOM
    return f"**{text}**" if too_many and not line["truth"] else text


def main() -> None:
    known = trials()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)}")
    parser.add_argument("--records", type=int, help="of each kind, instead of the trial's own")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no trial {', '.join(sorted(unknown))}; use {', '.join(known)}")
    logging.getLogger("nlpca").setLevel(logging.ERROR)
    for name in options.names or known:
        measured = measure(known[name], options.records or known[name].n_records)
        store(measured, claims_of(known.values()))
        print(table(measured, known[name].claims), flush=True)


if __name__ == "__main__":
    main()
