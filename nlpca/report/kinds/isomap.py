"""`model=isomap`: an embedding by geodesic distances, shown beside PCA's."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import xarray as xr
from torch.utils.tensorboard import SummaryWriter

from nlpca import plot
from nlpca.errors import InputError
from nlpca.models.isomap import Isomap
from nlpca.notices import gaps_unreported
from nlpca.preprocess.several import Maps
from nlpca.report.document import Figure, Section
from nlpca.report.kinds.embedding import EmbeddingWorkflow
from nlpca.runs import board
from nlpca.runs.folders import MAIN_MODEL
from nlpca.runs.results import Results
from nlpca.runs.run import Metrics
from nlpca.runs.wording import as_text, counted

# Refitting at other neighbour counts, for one figure, is not worth the wait on longer records.
_MOST_SAMPLES_TO_REFIT = 3000


class IsomapWorkflow(EmbeddingWorkflow):
    title = method = "ISOMAP"
    estimator = Isomap
    shown_maps = "components"
    question = (
        "Which states of the field are alike? ISOMAP (isometric feature mapping) gives each sample "
        "a few coordinates, its scores on the modes. They keep the distances along chains of "
        "similar samples, where principal component analysis (PCA) keeps those in a straight line."
    )

    def model_metrics(self, name: str) -> Metrics:
        model = self.run.models[name]
        residual = model.residual_variance()
        if "n_neighbors" in residual.dims:
            residual = residual.sel(n_neighbors=model.n_neighbors_)
        eigenvalues = model.eigenvalues().values
        p_value = np.nan
        with suppress(InputError):  # the report says why there is no test
            p_value = model.significance()["p_value"].item()
        return {
            "n_modes": len(eigenvalues),
            "n_neighbors": model.n_neighbors_,
            "min_separation": model.min_separation_,
            "residual_variance": residual.values[-1],
            "p_value": p_value,
            **{f"eigenvalue_{n}": value for n, value in enumerate(eigenvalues[:3], 1)},
            **super().model_metrics(name),
        }

    def log_curves(self, writer: SummaryWriter) -> None:
        for name, model in self.run.models.items():
            residual = model.residual_variance()
            board.log_curves(writer, f"{name}/residual_variance", residual, "dimension")
        super().log_curves(writer)

    def model_sentences(self) -> Iterator[str]:
        with suppress(InputError):
            yield self.run.model.significance().attrs["finding"]
        yield from super().model_sentences()

    def cautions(self) -> Iterator[str]:
        if (n_pieces := self.run.model.estimator_.embedding_.graph.n_pieces) > 1:
            yield (
                f"The chains of neighbours fell into {n_pieces} pieces, which were joined at their "
                "closest samples. Distances between the pieces rest on those few links."
            )
        yield from super().cautions()

    def add_results(self, results: Results) -> None:
        super().add_results(results)
        results["eigenvalues"] = self.run.model.eigenvalues()
        results["residual_variance"] = self.run.model.residual_variance()
        with results.notes.optional("the test of the shape"):
            results["significance"] = self.run.model.significance()
        results.add_maps("components", self.run.model.components())
        is_searched = "n_neighbors" in results["residual_variance"].dims
        if results.all_fields is not None and not is_searched:
            self._add_other_neighbour_counts(results, results.all_fields)

    def model_sections(self, results: Results) -> Iterator[Section]:
        own = self.run.metrics["models"][MAIN_MODEL]
        caption = (
            "The residual variance is the share of the variance of the distances along chains that "
            "the scores miss. More modes (dimensions) add little once it levels off. The chains "
            "link each sample to its k nearest neighbours. This fit has "
            f"{as_text(own['residual_variance'], '.3f')}, with k = {own['n_neighbors']} and "
            f"{counted(own['n_modes'], 'mode')}."
        )
        residual, test = results["residual_variance"], results.get("significance")
        if test is not None:
            caption += (
                " The band holds 90% of the records of linear noise, and the crosses are the data "
                "measured in the same way. Heavy tails or outliers can also put them below it, so "
                "a shape must gain more over PCA than the noise too. This one gains "
                f"{test['gain']:.3f}, and the noise {test['surrogate_gain'].median():.3f}."
            )
        figure = Figure("residual_variance", caption, plot.residual_variance, residual, test)
        yield Section("How many modes and neighbours are enough?", [figure])

    def model_methods(self, results: Results) -> Iterator[str]:
        model = self.run.model
        searched = (
            ", a number chosen by the residual variance" if np.ndim(model.n_neighbors) else ""
        )
        yield (
            f"We embedded the samples in {counted(results['scores'].sizes['mode'], 'dimension')} "
            "by isometric feature mapping (ISOMAP; Tenenbaum et al. 2000; Tseng 2022), linking "
            f"each to its {model.n_neighbors_} nearest neighbours{searched}."
        )
        if model.min_separation_:
            steps = counted(model.min_separation_, "time step")
            yield f"Only samples at least {steps} apart were linked."
        if model.n_landmarks:
            yield f"Geodesic distances were measured from {model.n_landmarks:,} landmarks."
        if (test := results.get("significance")) is not None:
            yield (
                f"We tested {test.n_samples:,} samples of the {test.n_pcs} leading principal "
                f"components against {test.sizes['surrogate']} phase-randomised surrogates "
                "(Prichard and Theiler 1994), by ISOMAP's residual variance in up to three "
                "dimensions and by its gain over PCA's, and took the larger p."
            )
        yield "A mode's pattern and explained variance come from regressing the field on it."

    @gaps_unreported()
    def _add_other_neighbour_counts(self, results: Results, field: Maps) -> None:
        model = self.run.model
        if results["scores"][..., 0].size > _MOST_SAMPLES_TO_REFIT:
            results.notes.leave_out(
                "the residual variance at other numbers of neighbours",
                f"It is slow above {_MOST_SAMPLES_TO_REFIT:,} samples. To have it, train with a "
                "list as model.n_neighbors.",
            )
            return
        curves = {model.n_neighbors_: results["residual_variance"]}
        counts = {max(2, round(model.n_neighbors_ * factor)) for factor in (0.25, 0.5, 2, 4)}
        for count in sorted(counts - set(curves)):
            with results.notes.optional(f"the residual variance with {count} neighbours"):
                other = replace(model, n_neighbors=count, prepare=None)
                curves[count] = other.fit(field, results.sample_dim).residual_variance()
        results["residual_variance"] = xr.concat([curves[k] for k in sorted(curves)], "n_neighbors")
