"""The sentences, tables and figures on a run's classification of phases."""

from collections.abc import Iterator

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
_RELATIONS = (
    "better than",
    "worse than",
    "not surely different from",
    "too short a test to compare with",
)
_ANALYSES = {
    "classification": "this run's",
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
    ahead = f" {counted(result['lead'], 'month')} ahead" if result.get("lead") else ""
    for number, phase in enumerate(phase for phase in PHASE_NAMES if phase in result):
        errors, name = result[phase], PHASE_NAMES[phase]
        by_relation: dict[str, list[str]] = {relation: [] for relation in _RELATIONS}
        for baseline in _baselines(errors, method):
            error = errors[f"{baseline}_test_error"]
            by_relation[_relation(errors, baseline)].append(f"{_BASELINES[baseline]} ({error:.1%})")
        verdicts = (f"{how} {listing(them, 'or')}" for how, them in by_relation.items() if them)
        start = (
            f"For {name} months it is wrong in"
            if number
            else f"Telling {name} months from the rest{ahead}, a classifier on the scores is "
            "wrong in"
        )
        error = errors["test_error"]
        yield f"{start} {error:.1%} of test months. That is {', and '.join(verdicts)}."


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
    parts: list[Part] = [x for name in papers if name in results for x in _figures(results, name)]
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
    ahead = f", {counted(wanted.lead, 'month')} ahead," if wanted.lead else ""
    kernel = "linear" if wanted.ssvm["kernel"] == "linear" else "Gaussian"
    yield (
        f"Following Tseng (2022), each phase was told from the rest{ahead} by a smooth support "
        f"vector machine (Lee and Mangasarian 2001) on the scores, with a {kernel} kernel"
        f"{', leaving out neutral months' * wanted.drop_neutral}."
    )
    if wanted.protocol == "paper":
        yield f"Errors are means over {result.sizes['fold']} folds of random months."
    else:
        yield (
            f"Errors were cross-validated on {result.sizes['fold']} consecutive blocks, with a "
            "gap of at least a year beside each and the modes refitted in each fold."
        )


def _baselines(errors: Metrics, method: str) -> list[str]:
    """PCA is not set against itself, rotated or not."""
    skipped = "pca" if method in ("PCA", "Varimax PCA") else None
    return [name for name in _BASELINES if name in errors["against"] and name != skipped]


def _relation(errors: Metrics, baseline: str) -> str:
    against = errors["against"][baseline]
    low, high = against["difference_low"], against["difference_high"]
    if low is None or high is None:
        return _RELATIONS[3]
    return _RELATIONS[0 if high < 0 else 1 if low > 0 else 2]


def _evidence(results: Results, method: str) -> Iterator[Part]:
    found = results.run.metrics["classification"]
    is_blocked = found["classification"]["protocol"] == "blocked"
    tested = "blocks of years" if is_blocked else "random months"
    errors = next(x for phase, x in found["classification"].items() if phase in _PHASES)
    meanings = {
        "pca": "the same classifier on PCA's scores",
        "nino34": "a threshold on the index alone",
        "persistence": "persistence of the phase at the start",
        "majority": "always naming the commonest phase",
    }
    yield (
        f"{phases_defined(results.run)} The classifier is tested on {tested} that it was not "
        "trained on. It is set against these baselines: "
        f"{listing(meanings[name] for name in _baselines(errors, method))}."
    )
    yield from _figures(results, "classification")
    if SAVED in found:
        yield (
            "The saved classifier, which labels new data, has the harder task of telling all "
            "three phases apart at once. It is wrong in "
            f"{found[SAVED]['all_phases']['test_error']:.1%} of test months."
        )


def _figures(results: Results, name: str) -> Iterator[Figure]:
    errors = results[name]
    if name in ("classification", "tables"):
        caption = (
            "The test error less each baseline's, with its 95% interval. Where that crosses 0, "
            "the record cannot tell which is better."
        )
        yield Figure(f"{name}_differences", caption, plot.error_differences, errors)
    if errors.sizes.get("n_neighbors", 1) > 1:
        caption = "The errors by k, the number of neighbours."
        yield Figure(f"{name}_by_k", caption, plot.errors_by_k, errors)
    if errors.sizes["dimension"] > 1:
        caption = "The errors by dimension, the number of modes that the classifier sees."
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
    ahead = f", {counted(lead, 'month')} ahead" if (lead := phases.attrs["lead"]) else ""
    yield Table(f"The phases that the classifier gives the new observations{ahead}.", table)
