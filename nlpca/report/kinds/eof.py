"""`model=eof`: principal component analysis."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np
import xarray as xr

from nlpca import plot
from nlpca.errors import InputError
from nlpca.models.eof import EOF
from nlpca.report import source_field
from nlpca.report.document import Figure, Section, Table
from nlpca.report.kinds.embedding import EmbeddingWorkflow
from nlpca.report.kinds.reducer import ReducerWorkflow
from nlpca.runs.results import Results
from nlpca.runs.run import Run
from nlpca.runs.wording import listing

# Below this, simulated error bars hold the true variance clearly less often than they should.
_LEAST_EFFECTIVE_SAMPLES = 30


class EOFWorkflow(EmbeddingWorkflow):
    title = "EOFs"
    method = "PCA"
    estimator = EOF
    shows_the_answer = "patterns"
    from_field = (*ReducerWorkflow.from_field, source_field.predicted_phases)
    question = (
        "Which patterns hold most of the variance? Principal component analysis (PCA) splits a "
        "field into modes. Each is a fixed pattern, called an empirical orthogonal function (EOF), "
        "times a score that varies from sample to sample."
    )

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        if run.model.rotation:
            self.method = "Varimax PCA"

    def model_sentences(self) -> Iterator[str]:
        yield from super().model_sentences()
        if self.run.model.rotation:
            yield "The modes are rotated by varimax, so that each is strong in few places."
        elif self._spectrum is not None:
            distinct = self._spectrum["mode"].values[self._spectrum["separated"].values]
            if len(distinct):
                names = "Mode {} is" if len(distinct) == 1 else "Modes {} are"
                yield f"{names.format(listing(distinct))} distinct from the others beyond chance."

    def cautions(self) -> Iterator[str]:
        if self._spectrum is not None:
            yield from _mixed_modes(self._spectrum, rotated=bool(self.run.model.rotation))
            yield from _few_samples(self._spectrum)
        yield from super().cautions()

    def add_results(self, results: Results) -> None:
        super().add_results(results)
        results.add_maps("components", self.run.model.components())
        results.add_maps("patterns", self.run.model.patterns())
        with results.notes.optional("the spectrum"):
            results["spectrum"] = self.run.model.spectrum()

    def model_sections(self, results: Results) -> Iterator[Section]:
        if (spectrum := results.get("spectrum")) is None:
            return
        caption = (
            "Each EOF's share of the variance, with its standard error by the rule of North et al. "
            "(1982). Where two bars overlap, another record could give other mixtures of the two."
        )
        if self.run.model.rotation:
            caption += " These are the shares before the rotation, which spreads them more evenly."
        figure = Figure("spectrum", caption, plot.eof_spectrum, spectrum)
        yield Section("Are the modes distinct from each other?", [figure])
        yield Section("Each EOF's share of the variance", [_spectrum_table(spectrum)], folded=True)

    def model_methods(self, results: Results) -> Iterator[str]:
        model = self.run.model
        rotated = ", and rotated them by varimax (Kaiser 1958)" if model.rotation else ""
        count = results["scores"].sizes["mode"]
        yield f"Of the empirical orthogonal functions (EOFs), we kept the leading {count}{rotated}."
        if "spectrum" in results:
            yield (
                "The sampling errors of their variances follow North et al. (1982), with sample "
                "sizes reduced for autocorrelation."
            )

    @cached_property
    def _spectrum(self) -> xr.Dataset | None:
        with suppress(InputError):  # a lone mode, for which `add_results` leaves a note
            return self.run.model.spectrum()
        return None


def _spectrum_table(spectrum: xr.Dataset) -> Table:
    rows = [
        {
            "EOF": row.Index,
            "share": row.explained_variance_ratio,
            "standard error": row.ratio_error,
            "independent samples": f"{row.effective_samples:,.0f}",
            "distinct": row.separated,
        }
        for row in spectrum.to_dataframe().itertuples()
    ]
    caption = "Before any rotation. Autocorrelation leaves fewer independent samples than times."
    return Table(caption, rows, ".1%")


def _few_samples(spectrum: xr.Dataset) -> Iterator[str]:
    few = spectrum["mode"].values[spectrum["effective_samples"].values < _LEAST_EFFECTIVE_SAMPLES]
    if len(few):
        yield (
            f"The sampling error of EOF {listing(few)} is understated, since it rests on fewer "
            f"than {_LEAST_EFFECTIVE_SAMPLES} independent samples. A trend, or a short record, "
            "does that."
        )


def _mixed_modes(spectrum: xr.Dataset, *, rotated: bool) -> Iterator[str]:
    """Which runs of neighbouring EOFs have overlapping error bars."""
    overlaps = spectrum["overlaps_next"].values
    last_left_out = f"EOF {len(overlaps) + 1}, the first that is left out,"
    if rotated:  # which mixes those that it keeps in any case
        if overlaps[-1]:
            yield (
                f"{last_left_out} has the same variance as the one before it within sampling "
                "error, so the rotated modes may change with model.n_modes."
            )
        return
    runs = [
        f"{first} {'and' if last == first + 1 else 'to'} {last}"
        for first, last in 1 + np.flatnonzero(np.diff(np.r_[0, overlaps, 0])).reshape(-1, 2)
    ]
    if runs:
        among = f" {last_left_out} is among them." if overlaps[-1] else ""
        yield (
            f"EOFs {', and '.join(runs)} are not distinct: their variances are within sampling "
            "error of their neighbours'. Chance mixes them, so do not interpret them one by one."
            f"{among}"
        )
