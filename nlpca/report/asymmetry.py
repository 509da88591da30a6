"""ENSO's asymmetry in a run's report."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pandas as pd

from nlpca.conventions.provenance import phases_of
from nlpca.enso.asymmetry import enso_alpha, has_ends, pacific_of, peak_longitudes
from nlpca.enso.coverage import IndexUnavailableError
from nlpca.models.nlpca.findings import p_text
from nlpca.preprocess.several import each_field
from nlpca.report.document import Section
from nlpca.runs.results import Results
from nlpca.tiles.convoy import let_others_pass

ALPHA_MEANS = (
    "The usual measure of ENSO's asymmetry, alpha, is the quadratic coefficient of the second "
    "principal component of sea surface temperature on the first. Below 0, strong El Niños lie "
    "further east than La Niñas; observations give about -0.3."
)
EOFS_MIX = (
    "the second pattern (EOF) is not separated from the third, so another sample could give quite "
    "another alpha"
)
ALPHA_METHOD = (
    "ENSO's asymmetry was measured by the quadratic coefficient of the second principal component "
    "on the first (Karamperidou et al. 2017), with an interval from a jackknife over blocks of "
    "years."
)


def add_results(results: Results) -> None:
    """Alpha and the E and C indices, if the run's field is SST of the equatorial Pacific."""
    if not results.has_map or (raw := results.all_raw) is None:
        return
    for field in each_field(raw):
        # A field of another quantity or region has no alpha, so nothing is missing.
        with results.notes.optional("ENSO's asymmetry"), suppress(IndexUnavailableError):
            pacific = pacific_of(field)
            let_others_pass(field)
            results["asymmetry"] = found = enso_alpha(pacific)
            if has_ends(results.run.model):
                found.update(peak_longitudes(results.run.model))
            return


def is_shown(results: Results) -> bool:
    """A run with another index than ENSO's is about something else, so only results.nc has it."""
    return "asymmetry" in results and not phases_of(results.run.series("index"))


def section(results: Results) -> Section:
    return Section("Are El Niño and La Niña asymmetric?", _paragraphs(results))


def with_interval(found: Any, name: str, label: str = "") -> str:
    """Such as '-0.33 (-0.41 to -0.24)'. A `label` opens the brackets."""
    value, low, high = (float(found[name + end]) for end in ("", "_low", "_high"))
    return "-" if pd.isna(value) else f"{value:z.2f} ({label}{low:z.2f} to {high:z.2f})"


def _paragraphs(results: Results) -> Iterator[str]:
    found = results["asymmetry"]
    alpha = with_interval(found, "alpha", f"{found.level:.0%} interval: ")
    yield (
        f"{ALPHA_MEANS} Here alpha = {alpha}, with {p_text(found['p_value'].item())} for no "
        "asymmetry. It does not depend on this run's model: it comes from the anomalies within "
        "20°S to 20°N, 140°E to 80°W, less a quadratic trend."
    )
    if "Monahan" in results.run.config.paper.citation:
        yield "It is not the alpha of Monahan (2001), which is a mode's score."
    if found["eofs_mix"]:
        yield f"In this record {EOFS_MIX}."
