"""The words and figures of the regressions and composites on a run's index or its modes."""

from collections.abc import Iterator
from pathlib import Path

from nlpca import plot
from nlpca.conventions.provenance import phases_of
from nlpca.report.data_text import step_of
from nlpca.report.document import Figure, Part, Section
from nlpca.runs.index import index_title
from nlpca.runs.results import Results
from nlpca.runs.wording import duration, listing

_MOST_NAMED = 60  # seasons, in a caption
_WARM_WHEN_NEGATIVE = (
    "Warm is El Niño, in which this index is negative, so the linear part has the opposite "
    "sign to a regression on it."
)


def section(results: Results) -> Section:
    named = {"regression": index_title(results.run), "regression_on_modes": "the modes"}
    series = " and ".join(text for name, text in named.items() if name in results) or "the index"
    return Section(f"How does the field vary with {series}?", _parts(results))


def methods(results: Results) -> Iterator[str]:
    if tested := results.keys() & {"regression", "regression_on_modes", "composites"}:
        maps = {"Composites" if name == "composites" else "Regressions" for name in tested}
        yield (
            f"{listing(sorted(maps)).capitalize()} were tested at each cell against random phases "
            "(Ebisuzaki 1997), at a false discovery rate of "
            f"{100 * results.config.false_discovery_rate:g}% (Benjamini and Hochberg 1995)."
        )
    if "composites" in results:
        yield "The composites' parts were tested by the jackknife over blocks of time."


def _parts(results: Results) -> Iterator[Part]:
    index, wanted = index_title(results.run), results.config.regression
    field = f"the field in {Path(wanted.path).name}" if wanted.path else "the field"
    later = f", at a lag of {duration(wanted.lag, step_of(results.run))}" if wanted.lag else ""
    dots = (
        "Dots mark the cells that are significant, allowing for autocorrelation. Of them, "
        f"{100 * results.config.false_discovery_rate:g}% are expected to be chance."
    )
    for name, series in (("regression", index), ("regression_on_modes", "each mode's score")):
        if (found := results.get(name)) is not None:
            caption = f"The change in {field} for one standard deviation of {series}{later}."
            yield Figure(name, f"{caption} {dots}", plot.regression_maps, found)
            dots = "Dots are as above."
    if (found := results.get("composites")) is not None:
        high, low = ("positive", "negative") if phases_of(found) else ("warm", "cold")
        times = "times" if found.season == "ALL" else "seasons"
        caption = (
            f"Composites: the mean maps of the {high} and the {low} {times}, in which {index} is "
            "over one standard deviation from its mean. Their linear part changes sign with the "
            f"index, and their nonlinear part does not. Each part's p is for its whole map. {dots}"
        )
        if results["index"]["index"].attrs["warm_sign"] < 0:
            caption += f" {_WARM_WHEN_NEGATIVE}"
        if found["n_warm"] + found["n_cold"] <= _MOST_NAMED:
            caption += f" {high.capitalize()}: {', '.join(found['warm_season'].values)}."
            caption += f" {low.capitalize()}: {', '.join(found['cold_season'].values)}."
        yield Figure("composites", caption, plot.composite_maps, found)
