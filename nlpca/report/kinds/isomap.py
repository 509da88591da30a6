"""`model=isomap`: an embedding by geodesic distances, shown beside PCA's."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from nlpca import plot
from nlpca.errors import InputError
from nlpca.models.isomap import Isomap
from nlpca.report import classification_text, source_field
from nlpca.report.data_text import step_of
from nlpca.report.document import Figure, Section
from nlpca.report.kinds.embedding import EmbeddingWorkflow
from nlpca.report.kinds.reducer import ReducerWorkflow
from nlpca.runs import board
from nlpca.runs.folders import MAIN_MODEL
from nlpca.runs.results import Results
from nlpca.runs.run import Metrics
from nlpca.runs.wording import as_text, counted, duration


class IsomapWorkflow(EmbeddingWorkflow):
    title = method = "ISOMAP"
    estimator = Isomap
    shown_maps = "components"
    from_field = (
        *ReducerWorkflow.from_field,
        source_field.patterns_and_other_neighbour_counts,
        source_field.predicted_phases,
    )
    question = (
        "Does ISOMAP describe the field better than principal component analysis (PCA)? Both give "
        "each sample a few coordinates, its scores on the modes. PCA keeps the straight distances "
        "between samples, and ISOMAP (isometric feature mapping) those along chains of similar "
        "ones."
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
        tasks, findings = classification_text.tasks_against_pca(self.run.metrics), []
        with suppress(InputError):
            test = self.run.model.significance()
            tasks = {"describing the data's shape": test["verdict"].item() == "significant"} | tasks
            findings.append(test.attrs["finding"])
        if tasks:
            yield f"Allowing for chance, ISOMAP does {classification_text.beside_pca(tasks)}."
        else:
            yield "This run does not test whether ISOMAP does better than PCA."
        yield from findings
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
            "by isometric feature mapping (ISOMAP; Tenenbaum et al. 2000), linking "
            f"each to its {model.n_neighbors_} nearest neighbours{searched}."
        )
        if model.min_separation_:
            gap = duration(model.min_separation_, step_of(self.run))
            yield f"Only samples at least {gap} apart were linked."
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
