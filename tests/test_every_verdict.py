"""Every public verdict is in `benchmarks.verdicts`, and that keeps a true table."""

import inspect
import re
import shutil

import pandas as pd

import nlpca
from benchmarks import verdicts
from benchmarks.claims import Trial
from tests.test_docstrings import PUBLIC, sections

TRIALS = verdicts.trials()
CLAIMS = verdicts.claims_of(TRIALS.values())
RATES = verdicts.PAGE.with_suffix(".csv")
# What a result holds if it says whether something is real.
VERDICT = re.compile(r"p_value|significant|verdict|separated|`difference")
NO_VERDICTS = {"NLPCA.candidates": "its `verdict` says which networks were used"}


def gives_a_verdict(item):
    return bool(VERDICT.search(sections(inspect.getdoc(item) or "").get("Returns", "")))


def test_every_public_verdict_has_a_trial():
    names = {name.removeprefix("nlpca.") for name, item in PUBLIC.items() if gives_a_verdict(item)}
    assert {"regress", "hindcast", "EOF.spectrum", "NLPCA.summary", *NO_VERDICTS} <= names
    covered = {name for trial in TRIALS.values() for name in trial.covers}
    assert names - covered - set(NO_VERDICTS) == set(), "Add a module to benchmarks/claims/."


def test_the_table_has_one_row_for_each_claim_and_agrees_with_the_rates():
    rates = pd.read_csv(RATES)
    assert set(rates["verdict"]) <= set(CLAIMS)
    assert f"\n{verdicts.table(rates, CLAIMS)}\n" in verdicts.PAGE.read_text()


def test_a_rerun_counts_rightly_and_keeps_the_other_rows(tmp_path):
    def refuse(seed):
        raise nlpca.InputError("Too short.")

    trial = Trial(
        covers=[],
        claims=["new"],
        ask=lambda number: number % 2 == 1,
        nulls={"even": lambda seed: 2 * seed, "any": lambda seed: seed, "short": refuse},
        true={"odd": lambda seed: 2 * seed + 1},
    )
    page, rates = (tmp_path / path.name for path in (verdicts.PAGE, RATES))
    shutil.copy(verdicts.PAGE, page)
    shutil.copy(RATES, rates)
    for n_records in (4, 10):
        verdicts.store(verdicts.measure(trial, n_records), [*CLAIMS, "new"], page)
    row = "| new | 10 | 5 | **25.0** | any: **50** | odd: 100 |\n"
    assert row in page.read_text()
    assert page.read_text().replace(row, "") == verdicts.PAGE.read_text()
    assert rates.read_text() == RATES.read_text() + (
        "new,5,False,all,30,10,25\n"
        "new,5,False,even,10,0,0\n"
        "new,5,False,any,10,0,50\n"
        "new,5,False,short,10,10,\n"
        "new,5,True,odd,10,0,100\n"
    )
