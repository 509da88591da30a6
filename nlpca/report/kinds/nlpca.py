"""`model=nlpca`: curves or a surface, with their uncertainty and Monahan's (2001) diagnostics."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from torch.utils.tensorboard import SummaryWriter

import nlpca
from nlpca import plot
from nlpca.models.nlpca.findings import verdicts
from nlpca.models.nlpca.loops import loop_test
from nlpca.models.nlpca.model import NLPCA
from nlpca.report import source_field
from nlpca.report.document import Figure, Part, Section
from nlpca.report.kinds import nlpca_sections, nlpca_text
from nlpca.report.kinds.base import Training
from nlpca.report.kinds.nlpca_text import summary_rows
from nlpca.report.kinds.reducer import ReducerWorkflow, variance_shares
from nlpca.runs import board, classification
from nlpca.runs.folders import MAIN_MODEL
from nlpca.runs.notes import Notes
from nlpca.runs.results import Results, main_maps
from nlpca.runs.run import Metrics, Run
from nlpca.runs.wording import fit_title

_MODEL_TABLES = ("summary", "widths", "candidates", "significance", "scores", "bottleneck")
_CURVES_BY_WIDTH = ("fev", "n_candidates", "largest_nmsd", "agreement")


class NLPCAWorkflow(ReducerWorkflow):
    title = "Nonlinear PCA"
    estimator = NLPCA
    from_field = (*ReducerWorkflow.from_field, source_field.approximations, source_field.composites)

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.question = nlpca_text.CYCLE_QUESTION if run.is_circular else nlpca_text.QUESTION

    def fit(self, training: Training) -> None:
        run, notes = self.run, training.notes
        for name in run.models:
            monitor = training.stage(f"Fitting the {fit_title(name)} and testing it against noise")
            monitor = replace(monitor, log=board.scalar_log(training.writer, name))
            self.fit_model(name, training, monitor=monitor)
        if n_resamples := run.config.uncertainty.n_resamples:
            with notes.optional("the bootstrap"):
                monitor = training.stage(f"Refitting mode 1 to {n_resamples} bootstrap resamples")
                run.analyses["bootstrap"] = nlpca.bootstrap(
                    run.model, n_resamples=n_resamples, monitor=monitor
                )
        if n_folds := run.config.uncertainty.n_folds:
            with notes.optional("the variance explained on held-out years"):
                run.analyses["held_out"] = nlpca.held_out_variance(
                    run.model,
                    training.raw,
                    training.dim,
                    n_folds=n_folds,
                    monitor=training.stage(f"Refitting without each of {n_folds} parts in turn"),
                )
        wanted = run.config.classification
        if wanted.lead or wanted.dimensions or wanted.drop_neutral or wanted.paper_tables:
            notes.leave_out(classification.SUBJECT, "It takes model=isomap or eof.")

    def model_metrics(self, name: str) -> Metrics:
        return {f"mode_{n}": row for n, row in summary_rows(self.run.models[name]).items()}

    def metrics(self, notes: Notes) -> Metrics:
        run = self.run
        found = super().metrics(notes) | {
            "eof": variance_shares(run.model.eof),
            "correlations": self._correlations(notes).to_dict(),
        }
        if run.is_circular:
            found["cycle"] = loop_test(run.model)
        if (bootstrap := run.analyses.get("bootstrap")) is not None:
            low, high = bootstrap["gain_interval"].values
            found["bootstrap"] = {"level": bootstrap.level, "low": low, "high": high}
        if (held_out := run.analyses.get("held_out")) is not None:
            found["held_out"] = {name: held_out[name].item() for name in ("nlpca", "pca")}
        return found

    @staticmethod
    def headline(metrics: Metrics) -> Metrics:
        modes = metrics["models"][MAIN_MODEL]
        return {
            **{name: sum(mode[name] for mode in modes.values()) for name in ("fev", "pca_fev")},
            **{name: modes["mode_1"][name] for name in ("width", "p_value")},
            "robust": None if modes["mode_1"]["linear"] else modes["mode_1"]["robust"],
            "held_out_fev": metrics.get("held_out", {}).get("nlpca"),
        }

    def log_curves(self, writer: SummaryWriter) -> None:
        for name, model in self.run.models.items():
            rows = summary_rows(model).items()
            sentences = verdicts(model.summary(), model.significance())
            for (mode, row), sentence in zip(rows, sentences, strict=True):
                tag, widths = f"{name} mode {mode}", model.widths().sel(mode=mode, drop=True)
                for curve in _CURVES_BY_WIDTH:
                    board.log_curves(writer, f"{tag} by width/{curve}", widths[curve], "width")
                writer.add_text(f"{tag}/verdict", sentence)
                if np.isfinite(row["p_value"]):
                    writer.add_scalar(f"{tag}/p_value", row["p_value"])

    def answer(self) -> Iterator[Part]:
        yield from nlpca_text.answer(self.run)
        yield from super().answer()

    def cautions(self) -> Iterator[str]:
        yield from nlpca_text.cautions(self.run)
        yield from super().cautions()

    def add_results(self, results: Results) -> None:
        super().add_results(results)
        source_field.add_pca(results, self.run.model.eof)
        for name, model in self.run.models.items():
            for part, values in _model_results(model):
                add = results.add_maps if part.startswith("maps_") else results.__setitem__
                add(f"{name}_{part}", values)

    def main_figure(self, results: Results) -> Figure:
        return nlpca_sections.main_figure(results)

    def sections(self, results: Results) -> Iterator[Section]:
        yield from nlpca_sections.evidence(results)
        yield from super().sections(results)
        yield from nlpca_sections.variants(results)
        yield nlpca_sections.tables(results)

    def methods(self, results: Results) -> Iterator[str]:
        yield from nlpca_text.methods(self.run)
        yield from super().methods(results)

    def animations(self, results: Results) -> Iterator[Figure]:
        if results.has_map and (curve := results.get(f"{MAIN_MODEL}_curve_1")) is not None:
            maps = main_maps(self.run.model.maps_along(curve["score"].values[::4]))
            yield Figure("maps_along", "The field along mode 1.", plot.animate_maps, maps)
        else:
            results.notes.leave_out("the animation of maps", "It needs a curve through maps.")
        yield from super().animations(results)

    def _correlations(self, notes: Notes) -> pd.DataFrame:
        """Among Monahan's alpha (modal), beta and gamma (nonmodal) series, and the index."""
        columns = {}
        for name, model in self.run.models.items():
            prefix, scores = "" if name == MAIN_MODEL else f"{name}_", model.scores()
            by_letter = (
                {"alpha": scores} if model.modal else {"beta": model.bottleneck(), "gamma": scores}
            )
            for letter, series in by_letter.items():
                for number, values in enumerate(series.values.reshape(-1, series.shape[-1]).T, 1):
                    columns[f"{prefix}{letter}_{number}"] = values
        if self.run.series("index") is not None:
            with notes.optional("the scores' correlations with the index"):
                columns["index"] = self.index_by_sample()
        return pd.DataFrame(columns).corr()


def _model_results(model: NLPCA) -> Iterator[tuple[str, Any]]:
    """One fit's tables, and its surface or its curves with the maps along them."""
    for table in _MODEL_TABLES:
        yield table, getattr(model, table)()
    if not model.modal and model.n_modes > 1:
        yield "surface", model.surface()
        return
    for mode in range(1, model.n_modes + 1):
        yield f"curve_{mode}", model.curve(mode)
        yield f"maps_{mode}", model.maps_along(mode=mode)
