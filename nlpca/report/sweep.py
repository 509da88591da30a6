"""The runs of a sweep, side by side."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from nlpca import plot
from nlpca.report.data_text import origin
from nlpca.report.document import Figure, Page, Part, Table
from nlpca.report.kinds import workflow_of
from nlpca.runs import folders
from nlpca.runs.notes import Notes
from nlpca.runs.run import Metrics, read_metrics
from nlpca.runs.wording import as_text, counted

_PCA = "principal component analysis (PCA) with as many modes"
# By key of a workflow's headline: a column's heading, its format, and its meaning.
_COLUMNS = {
    "fev": ("variance", ".1%", "the share that the fit explains"),
    "pca_fev": ("PCA's variance", ".1%", f"the same for {_PCA}"),
    "held_out_fev": ("held out", ".1%", "the share explained in samples left out of the fit"),
    "width": ("width", ".0f", "the hidden units of mode 1's networks, where 1 is a straight line"),
    "robust": ("robust", "", "whether most networks lie near the curve"),
    "p_value": ("p", ".2g", "the chance that noise bends as much as mode 1"),
    "residual_variance": ("residual", ".1%", "what ISOMAP misses of the distances' variance"),
    "test_error": ("test error", ".1%", "the share of test months put in the wrong phase"),
    "pca_test_error": ("PCA's error", ".1%", f"the same for {_PCA}"),
    "correlation": ("correlation", "z.2f", "of the forecasts; all skill is a mean over the leads"),
    "rmse": ("RMSE", ".3g", "their root mean square error"),
    "crps": ("CRPS", ".3g", "the continuous ranked probability score, their distribution's error"),
    "brier_skill": ("Brier skill", "z.2f", "of the phases' probabilities, from 0 to a perfect 1"),
    "coverage": ("coverage", ".0%", "the share of observations inside the 90% interval"),
}
# What the runs can be ranked by: the words for the best, and the figure's axis.
_RANKINGS = {
    "crps": ("has the least forecast error (CRPS)", "Mean CRPS"),
    "test_error": ("misclassifies the fewest test months", "Test error (%)"),
    "held_out_fev": ("explains the most variance in held-out samples", "Held-out variance (%)"),
    "fev": ("explains the most variance", "Variance explained (%)"),
}


def sweep_page(folder: Path) -> Page:
    """Each finished job's headline results, labelled by the options in which the jobs differ."""
    jobs = sorted(folder.glob("[!.]*/"), key=lambda job: (len(job.name), job.name))
    runs = {job.name: read_metrics(job) for job in jobs if (job / folders.METRICS).exists()}
    given = {name: run["label"].split(", ") for name, run in runs.items()}
    shared = set.intersection(*map(set, given.values()))
    table = pd.DataFrame(
        {"run": name, "options": ", ".join(x for x in given[name] if x not in shared)}
        | workflow_of(run["kind"]).headline(run)
        for name, run in runs.items()
    ).dropna(axis=1, how="all")
    cautions, notes = [], Notes()
    for job in jobs:
        if (file := job / folders.FAILURE).exists():
            cautions.append(f"Job {job.name} failed. {file.read_text(encoding='utf-8')}")
        elif job.name.isdigit() and job.name not in runs:
            notes.leave_out(f"job {job.name}", "It is still running, or was stopped.")
    simulated = any(run["data"]["simulated"] for run in runs.values())
    common = f", all with {', '.join(sorted(shared))}" if any(shared) else ""
    columns = dict(_COLUMNS)
    for run in runs.values():
        columns |= workflow_of(run["kind"]).columns
    answer: list[Part] = [_table(table, columns)]
    if measures := [key for key in _RANKINGS if key in table]:
        key = max(measures, key=lambda key: table[key].count())  # the first that most runs have
        answer[:0] = _best(table, key), _figure(table, key, simulated)
        cautions += _cautions(runs, table, key)
    return Page(
        title=f"The runs in {folder.name}",
        subject=f"{counted(len(runs), 'finished run')}{common}.",
        simulated=simulated,
        answer=answer,
        cautions=cautions,
        notes=notes,
        facts={f"run {name}": origin(run) for name, run in runs.items()},
    )


def _best(table: pd.DataFrame, key: str) -> str:
    ranked = table.dropna(subset=key).sort_values(key, ascending="fev" not in key, kind="stable")
    best, style = ranked.iloc[0], _COLUMNS[key][1]
    name = f"{best['run']} ({best.options})" if best.options else best["run"]
    text = f"Run {name} {_RANKINGS[key][0]}: {best[key]:{style}}"
    if len(ranked) > 1:
        text += f", against {ranked[key].iloc[-1]:{style}} for the worst"
    return f"{text}. For a run's own report, with its methods, evaluate its folder."


def _cautions(runs: Metrics, table: pd.DataFrame, key: str) -> Iterator[str]:
    if len(runs) == 1:
        return
    if "fev" in key:
        yield (
            "More modes or a longer curve explain more variance even of noise, so the most is not "
            "by itself the best model."
        )
    else:
        yield (
            "The best of several test results is partly luck, so expect that run to do a little "
            "worse on new data."
        )
    if len({(run["data"]["n_samples"], run["data"]["n_cells"]) for run in runs.values()}) > 1:
        yield "The runs differ in their samples or cells, so they were not set the same task."
    if missing := table[key].isna().sum():
        yield f"The ranking leaves out {counted(missing, 'run')} without that measure."


def _table(table: pd.DataFrame, columns: dict[str, tuple[str, str, str]]) -> Table:
    cells, meanings = table[["run", "options"]].copy(), []
    for key, (heading, style, meaning) in columns.items():
        if key in table:
            cells[heading] = table[key].map(lambda value, style=style: as_text(value, style))
            meanings.append(f"{heading[0].upper()}{heading[1:]}: {meaning}.")
    return Table(" ".join(meanings), cells.replace({"True": "yes", "False": "no"}))


def _figure(table: pd.DataFrame, key: str, simulated: bool) -> Figure:
    labels = (table["run"] + ": " + table["options"]).str.removesuffix(": ")
    values = table.set_index(labels).filter([key, f"pca_{key}"]) * (1 if key == "crps" else 100)
    linear = values.get(f"pca_{key}", pd.Series()).dropna()
    return Figure(
        "sweep",
        f"Run by run. {'Higher explains more' if 'fev' in key else 'Lower is better'}.",
        plot.sweep,
        values[key].to_dict(),
        metric=_RANKINGS[key][1],
        baseline=linear.to_dict() if len(linear) == len(values) else None,
        simulated=simulated,
    )
