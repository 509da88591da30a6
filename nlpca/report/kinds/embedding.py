"""The report of any reducer: Tseng's (2022) figures, and the classification of phases."""

from collections.abc import Iterator
from typing import Any, ClassVar

from torch.utils.tensorboard import SummaryWriter

from nlpca import plot
from nlpca.models.reducer import Reducer
from nlpca.report import cautions, classification_text, sequences, source_field
from nlpca.report.document import Figure, Part, Section, Table
from nlpca.report.kinds.base import Requests, Training
from nlpca.report.kinds.reducer import ReducerWorkflow, variance_shares
from nlpca.runs import classification
from nlpca.runs.folders import MAIN_MODEL
from nlpca.runs.notes import Notes
from nlpca.runs.results import Results
from nlpca.runs.run import Metrics, Run
from nlpca.runs.wording import counted, fit_title, listing, options_as_text


class EmbeddingWorkflow(ReducerWorkflow):
    """A model in whose scores the phases are classified. ISOMAP's and EOF's reports add to it."""

    estimator: ClassVar[type[Any]] = Reducer
    question = (
        "Which few numbers describe the field? The model gives each sample a score on each of its "
        "modes, and is set beside principal component analysis (PCA), the linear standard."
    )
    method = ""  # its name in sentences and figures; by default that of its class
    shown_maps: ClassVar[str] = "patterns"  # the result that is shown by field and by lag
    shows_the_answer: ClassVar[str] = "embedding"  # the first figure, if the data can give it
    from_field: ClassVar[Requests] = (
        *ReducerWorkflow.from_field,
        source_field.patterns,
        source_field.predicted_phases,
    )

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.method = self.method or self.estimator.__name__
        if run.config.classification.enabled:
            classification.unfitted_ssvm(run.config)  # refuses wrong options before any work

    def model_metrics(self, name: str) -> Metrics:
        return variance_shares(self.run.models[name])

    def model_sections(self, results: Results) -> Iterator[Section]:
        """The evidence that is particular to the method."""
        yield from ()

    def model_methods(self, results: Results) -> Iterator[str]:
        """The sentences of the methods paragraph that describe the model."""
        modes = counted(results["scores"].sizes["mode"], "mode")
        yield f"We reduced the samples to {modes} by {self.method}."
        yield "A mode's pattern comes from regressing the field on it."

    def fit(self, training: Training) -> None:
        for name in self.run.models:
            training.stage(f"Fitting the {fit_title(name)}")
            self.fit_model(name, training)
        if self.run.config.classification.enabled and "index" in self.run.analyses:
            with training.notes.optional(classification.SUBJECT):
                training.stage(f"Cross-validating {classification.SUBJECT}")
                classification.validate_and_fit(self.run, training.raw)

    def metrics(self, notes: Notes) -> Metrics:
        return super().metrics(notes) | classification.metrics(self.run)

    @staticmethod
    def headline(metrics: Metrics) -> Metrics:
        model = metrics["models"][MAIN_MODEL]
        found = {"fev": model["share_all"], "residual_variance": model.get("residual_variance")}
        return found | classification.headline(metrics)

    def log_curves(self, writer: SummaryWriter) -> None:
        classification.log_curves(writer, self.run)

    def answer(self) -> Iterator[Part]:
        yield " ".join(self.model_sentences())
        yield from super().answer()
        if phases := list(classification_text.sentences(self.run.metrics, self.method)):
            yield " ".join(phases)

    def model_sentences(self) -> Iterator[str]:
        shares = self.run.model.explained_variance_ratio().values
        modes = ("Mode 1 explains", "Modes 1 and 2 explain", "Modes 1, 2 and 3 explain")
        leading = listing(f"{share:.1%}" for share in shares[:3])
        yield f"{modes[len(shares[:3]) - 1]} {leading} of the variance."
        if len(shares) > 3:
            yield f"All {len(shares)} modes together explain {shares.sum():.1%}."

    def cautions(self) -> Iterator[str]:
        yield from cautions.of_modes(self.run.model, "Mode")
        yield from super().cautions()
        yield from classification_text.cautions(self.run)

    def main_figure(self, results: Results) -> Figure:
        return self._figures(results)[0]

    def sections(self, results: Results) -> Iterator[Section]:
        _, *others = self._figures(results)
        by_field = sequences.figures(results, self.shown_maps, "mode", "The leading patterns")
        parts: list[Part] = [*others, *by_field, *sequences.tables(results)]
        if results.has_trajectory("the figure trajectory"):
            caption = "The path of the latest samples through modes 1 and 2, over the earlier ones."
            path = results.observed, results.get("phase")
            parts.append(Figure("trajectory", caption, plot.trajectory, *path))
        yield Section("What do the modes look like?", parts)
        yield from self.model_sections(results)
        yield from classification_text.sections(results, self.method)
        yield from super().sections(results)
        if len(self.run.models) > 1:
            yield Section("The variants", [self._variants_table()])

    def methods(self, results: Results) -> Iterator[str]:
        yield from self.model_methods(results)
        yield from classification_text.methods(self.run)
        yield from super().methods(results)

    def _figures(self, results: Results) -> list[Figure]:
        """The patterns, the samples and the series, with the one that shows the answer first."""

        def beside_pca(linear: str, own: str) -> dict[str, Any]:
            pca = {"PCA": results[linear]} if linear in results else {}
            return {**pca, self.method: results[own]}

        figures, scores, phase = [], results["scores"], results.get("phase")
        if results.has_map and results.keys() & {"patterns", "components"}:
            caption = "The pattern of each leading mode"
            if "patterns" in results:
                maps = beside_pca("eof_patterns", "patterns")
                caption += ", for one standard deviation of its score"
            else:
                maps = beside_pca("eofs", "components")
            shares = beside_pca("eof_shares", "explained_variance_ratio")
            caption += ". The share of the variance that it explains is in brackets."
            figures.append(Figure("patterns", caption, plot.compared_patterns, maps, shares))
        if scores.sizes["mode"] > 1:
            events = results.get("events") if scores.ndim == 2 else None
            caption = "Each dot is one sample, placed by its scores. Near dots are alike."
            if phase is not None:
                caption += " Colours are the index's phases."
            if events is not None:
                caption += " The peaks of the strongest events are named."
            points = beside_pca("pcs", "scores"), phase, events
            figures.append(Figure("embedding", caption, plot.embedding, *points))
        figures.append(sequences.series_figure(results, results.observed.isel(mode=slice(3))))
        return sorted(figures, key=lambda figure: figure.name != self.shows_the_answer)

    def _variants_table(self) -> Table:
        rows = [
            {
                "fit": fit_title(name),
                "options": options_as_text(self.run.config.variants.get(name, {})),
                "mode 1": own["share_1"],
                "all modes": own["share_all"],
            }
            for name, own in self.run.metrics["models"].items()
        ]
        return Table(
            "Further fits to the same data, and the variance that they explain.", rows, ".1%"
        )
