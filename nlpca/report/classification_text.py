"""The sentences, tables and figures on a run's classification of phases."""

from collections.abc import Iterator

import xarray as xr

from nlpca import plot
from nlpca.plot.canvas import phase_styles
from nlpca.report.document import Figure, Part, Section, Table
from nlpca.runs.classification import PHASE_NAMES, SAVED
from nlpca.runs.index import phases_defined
from nlpca.runs.results import Results
from nlpca.runs.run import Metrics, Run
from nlpca.runs.wording import counted, listing
from nlpca.times.calendar import month_name, month_number

_BASELINES = {
    "pca": "PCA's scores",
    "nino34": "a threshold on the index",
    "persistence": "persistence",
    "majority": "the commonest phase",
}
_RELATIONS = _BETTER, _WORSE, _ALIKE, _UNTESTED = (
    "better than",
    "worse than",
    "not surely different from",
    "too short a test to compare with",
)
_PCA = ("PCA", "Varimax PCA")  # methods that are not set against PCA
_ANALYSES = {
    "classification": "this run's protocol",
    SAVED: "the saved classifier",
    "tables": "the paper's Tables 1 and 2",
    "neighbour_search": "the best number of neighbours",
    "dimension_scan": "the best number of modes",
    "without_neutral": "without neutral months",
}
_PHASES = PHASE_NAMES | {"all_phases": "all three"}


def sentences(metrics: Metrics, method: str) -> Iterator[str]:
    """For each phase: how often it is misclassified, and whether that beats each baseline."""
    result = metrics.get("classification", {}).get("classification", {})
    for number, phase in enumerate(phase for phase in PHASE_NAMES if phase in result):
        errors, name = result[phase], PHASE_NAMES[phase]
        by_relation: dict[str, list[str]] = {relation: [] for relation in _RELATIONS}
        for baseline in _baselines(errors, method):
            error = errors[f"{baseline}_test_error"]
            by_relation[_relation(errors, baseline)].append(f"{_BASELINES[baseline]} ({error:.1%})")
        verdicts = (f"{how} {listing(them, 'or')}" for how, them in by_relation.items() if them)
        task = f"Telling {name} months from the rest{_ahead(result['lead'])}"
        start = f"For {name} months it" if number else f"{task}, a classifier on the scores"
        yield (
            f"{start} is wrong in {errors['test_error']:.1%} of test months. That is "
            f"{', and '.join(verdicts)}."
        )


def tasks_against_pca(metrics: Metrics, analysis: str = "classification") -> dict[str, bool]:
    """Whether the method surely beats PCA at recognising each phase, where a test can tell."""
    result = metrics.get("classification", {}).get(analysis, {})
    return {
        f"recognising {name} months": relation == _BETTER
        for phase, name in PHASE_NAMES.items()
        if phase in result and (relation := _relation(result[phase], "pca")) != _UNTESTED
    }


def beside_pca(tasks: dict[str, bool]) -> str:
    """Such as 'better than PCA at A, and no better than PCA at B or C'."""
    won, lost = ([task for task in tasks if tasks[task] == outcome] for outcome in (True, False))
    clauses = [f"better than PCA at {listing(won)}"] if won else []
    clauses += [f"no better than PCA at {listing(lost, 'or')}"] if lost else []
    return ", and ".join(clauses)


def paper_conclusion(metrics: Metrics) -> Iterator[str]:
    """Whether the main claim of Tseng (2022) holds here, if the run repeats that paper."""
    if tasks := tasks_against_pca(metrics, "tables"):
        verdict = "holds" if all(tasks.values()) else "is not borne out"
        yield (
            f"The paper's finding, that ISOMAP tells the phases apart better than PCA, {verdict}. "
            f"By the paper's own protocol, and allowing for chance, it does {beside_pca(tasks)}."
        )


def cautions(run: Run) -> Iterator[str]:
    if "classification" in run.analyses and run.config.classification.protocol == "paper":
        yield (
            "The classifier's errors are too low: the paper's protocol trains on the months next "
            "to those that it tests. For a fair test, train with classification.protocol=blocked."
        )


def sections(results: Results, method: str) -> Iterator[Section]:
    if not (found := results.run.metrics.get("classification")):
        return
    yield Section("Which phase are the latest months in?", _latest_phases(results))
    yield Section("Do the scores tell the phases apart?", _evidence(results, method))
    papers = ("tables", "neighbour_search", "dimension_scan")
    parts: list[Part] = [
        x for name in papers if name in results for x in _figures(results[name], name)
    ]
    if parts:
        opening = (
            "The paper's protocol tests on random months, whose neighbours are in the training "
            "data, and reports the best result of a search. Its errors, which are the ones set "
            "beside the paper's, therefore tend to be lower than those on blocks of years."
        )
        yield Section("What does the paper's protocol give?", [opening, *parts])
    yield Section("All the classifiers' errors", [_all_errors(found, method)], folded=True)


def methods(run: Run) -> Iterator[str]:
    if (result := run.analyses.get("classification")) is None:
        return
    wanted = run.config.classification
    yield phases_defined(run).replace(" are runs", " were defined as runs")
    kernel = "linear" if wanted.ssvm["kernel"] == "linear" else "Gaussian"
    yield (
        f"Following Tseng (2022), each phase was told from the rest{_ahead(wanted.lead)} by a "
        f"smooth support vector machine (Lee and Mangasarian 2001) on the scores, with a {kernel} "
        "kernel."
    )
    if wanted.drop_neutral:
        yield "Neutral months were left out."
    if wanted.protocol == "paper":
        yield f"Errors are means over {result.sizes['fold']} folds of random months."
    else:
        yield (
            f"Errors were cross-validated on {result.sizes['fold']} consecutive blocks, with a "
            "gap of at least a year beside each and the modes refitted in each fold."
        )


def _ahead(lead: int) -> str:
    return f" {counted(lead, 'month')} ahead" if lead else ""


def _baselines(errors: Metrics, method: str) -> list[str]:
    skipped = "pca" if method in _PCA else None
    return [name for name in _BASELINES if name in errors["against"] and name != skipped]


def _relation(errors: Metrics, baseline: str) -> str:
    against = errors["against"][baseline]
    low, high = against["difference_low"], against["difference_high"]
    if low is None or high is None:
        return _UNTESTED
    return _BETTER if high < 0 else _WORSE if low > 0 else _ALIKE


def _evidence(results: Results, method: str) -> Iterator[Part]:
    found = results.run.metrics["classification"]
    is_blocked = found["classification"]["protocol"] == "blocked"
    tested = "blocks of years" if is_blocked else "random months"
    yield (
        f"{phases_defined(results.run)} The classifier is tested on {tested} that it was not "
        "trained on, and so is each simpler rule that it is set against."
    )
    errors = results["classification"]
    if method in _PCA:
        errors = errors.drop_sel(baseline="pca")
    yield from _figures(errors, "classification")
    if SAVED in found:
        yield (
            "The saved classifier, which labels new data, has the harder task of telling all "
            "three phases apart at once. It is wrong in "
            f"{found[SAVED]['all_phases']['test_error']:.1%} of test months."
        )


def _figures(errors: xr.Dataset, name: str) -> Iterator[Figure]:
    of = f"For {_ANALYSES[name]}:"
    if name in ("classification", "tables"):
        caption = (
            f"{of} the test error less each baseline's, with its 95% interval. Where that crosses "
            "0, the record cannot tell which is better."
        )
        yield Figure(f"{name}_differences", caption, plot.error_differences, errors)
    if errors.sizes.get("n_neighbors", 1) > 1:
        caption = f"{of} the errors by k, the number of neighbours."
        yield Figure(f"{name}_by_k", caption, plot.errors_by_k, errors)
    if errors.sizes["dimension"] > 1:
        caption = f"{of} the errors by dimension, the number of modes that the classifier sees."
        yield Figure(f"{name}_by_dimension", caption, plot.errors_by_dimension, errors)


def _all_errors(found: Metrics, method: str) -> Table:
    rows = [
        {
            "analysis": _ANALYSES[name],
            "protocol": result["protocol"],
            "phase": title,
            **({"neighbours": own["n_neighbors"]} if "n_neighbors" in own else {}),
            "modes": own["dimension"],
            "training": own["train_error"],
            "test": own["test_error"],
            **{_BASELINES[x]: own[f"{x}_test_error"] for x in _baselines(own, method)},
        }
        for name, result in found.items()
        for phase, title in _PHASES.items()
        if (own := result.get(phase))
    ]
    caption = "The share of months misclassified in training and in the test, and by each baseline."
    return Table(caption, rows, ".1%")


def _latest_phases(results: Results) -> Iterator[Table]:
    """What the classifier makes of the last year of new observations."""
    if (phases := results.get("new_phase")) is None:
        return
    if phases.dims != ("time",):
        why = "The new data is not one series. Its phases are in results.nc, as new_phase."
        results.notes.leave_out("the table of the latest phases", why)
        return
    last, styles = phases.isel(time=slice(-12, None)), phase_styles(results.get("phase"))
    table = {
        title: [month_name(month) for month in month_number(last[name])]
        for name, title in (("time", "month"), ("phase_time", "predicted for"))
        if name in last.coords
    }
    table["phase"] = [styles.get(phase, "-")[0] for phase in last.values]
    ahead = _ahead(phases.attrs["lead"])
    yield Table(f"The phases that the classifier gives the new observations{ahead}.", table)
