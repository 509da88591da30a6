"""Every public verdict is in `benchmarks.verdicts`, and that keeps a true table."""

import inspect
import re

import nlpca
from benchmarks import verdicts
from benchmarks.claims import Trial
from tests.test_docstrings import PUBLIC, sections

TRIALS = verdicts.trials()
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


def test_the_table_has_one_row_for_each_claim():
    claims = [claim for trial in TRIALS.values() for claim in trial.claims]
    assert sorted(verdicts.rows_of(verdicts.PAGE)) == sorted(claims)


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
    (page := tmp_path / "page.md").write_text(before := verdicts.PAGE.read_text())
    verdicts.write_rows(page, verdicts.measure(trial, 10), [*verdicts.rows_of(page), "new"])
    row = "| new | 10 | 5 | **25.0** | even 0, any **50**, short refused | odd 100 |\n"
    assert row in page.read_text()
    assert page.read_text().replace(row, "") == before
