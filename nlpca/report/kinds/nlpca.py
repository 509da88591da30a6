"""`model=nlpca`: curves or a surface, with their uncertainty and Monahan's (2001) diagnostics."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch.utils.tensorboard import SummaryWriter

import nlpca
from nlpca import plot
from nlpca.models.eof import EOF
from nlpca.models.nlpca import NLPCA
from nlpca.models.nlpca_findings import verdicts
from nlpca.preprocess.several import first_field
from nlpca.report import index_maps
from nlpca.report.document import Figure, Part, Section
from nlpca.report.kinds import nlpca_sections, nlpca_text
from nlpca.report.kinds.base import Training
from nlpca.report.kinds.nlpca_text import summary_rows
from nlpca.report.kinds.reducer import ReducerWorkflow, add_pca, variance_shares
from nlpca.runs import board, classification
from nlpca.runs.folders import MAIN_MODEL
from nlpca.runs.inputs import sample_dim
from nlpca.runs.notes import Notes
from nlpca.runs.results import Results, main_maps
from nlpca.runs.run import Metrics
from nlpca.runs.wording import fit_title

_MODEL_TABLES = ("summary", "widths", "candidates", "significance", "scores", "bottleneck")
_CURVES_BY_WIDTH = ("fev", "n_candidates", "largest_nmsd", "agreement")


class NLPCAWorkflow(ReducerWorkflow):
    title = "Nonlinear PCA"
    question = nlpca_text.QUESTION
    estimator = NLPCA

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
        add_pca(results, self.run.model.eof)
        for name, model in self.run.models.items():
            for part, values in _model_results(model):
                add = results.add_maps if part.startswith("maps_") else results.__setitem__
                add(f"{name}_{part}", values)
        if (field := results.field) is None:
            return
        if self.run.model.lags and 0 not in self.run.model.lags:
            why = "They compare each map with the model's at lag 0. Add that to model.lags."
            results.notes.leave_out("the variance partition, correlations and composites", why)
            return
        with results.notes.optional("the variance partition"):
            approximation = _approximation(self.run.model, results["scores"], field)
            results["variance_partition"] = nlpca.variance_partition(
                field,
                approximation,
                area_weights=self.run.model.area_weights,
                dim=sample_dim(field),
            )
        if results.has_map:
            with results.notes.optional("the correlation maps"):
                self._add_correlation_maps(results, field)
        if results.has_map and "index" in results:
            with results.notes.optional("the composites"):
                self._add_composites(results, field)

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

    def _add_correlation_maps(self, results: Results, field: xr.DataArray) -> None:
        """At each rank: for PCA, and for the first modal and the first nonmodal fit."""
        if "member" in field.dims:
            raise nlpca.InputError("They are drawn for one record, and the data is an ensemble.")
        for rank in range(1, self.run.model.n_modes + 1):
            fits = {f"{rank}-D PCA": self.run.model.eof}
            for model in self.run.models.values():
                if model.n_modes == rank or (model.modal and model.n_modes > rank):
                    kind = "modal" if model.modal else "nonmodal"
                    fits.setdefault(f"{rank}-D {kind} NLPCA", model)
            if len(fits) > 1:  # a surface has no approximation of a lower rank
                maps = xr.Dataset()
                for name, model in fits.items():
                    leading = model.scores().isel(mode=slice(rank))
                    approximation = _approximation(model, leading, field)
                    maps[name] = nlpca.pointwise_correlation(
                        field, approximation, dim=sample_dim(field)
                    )
                results[f"correlation_maps_{rank}"] = maps

    def _add_composites(self, results: Results, field: xr.DataArray) -> None:
        parts = results["composites"] = index_maps.composites(results, field)
        for eof, part in zip(results["eofs"], ("antisymmetric", "symmetric"), strict=False):
            r = nlpca.pattern_correlation(
                parts[part], eof, area_weights=self.run.model.area_weights
            )
            parts[f"{part}_with_eof_{int(eof['mode'])}"] = abs(r.item())


def _approximation(model: NLPCA | EOF, scores: xr.DataArray, field: xr.DataArray) -> xr.DataArray:
    """The main field at the scores' own times, in the chunks of `field` if that stays on disk."""
    lag = 0 if model.lags else None
    if field.chunks is None:
        return first_field(model.inverse_transform(scores, lag=lag))
    # Each map is a mixture of a few corners: the maps at zero, and at one unit of each PC. So each
    # chunk can be made by itself.
    pcs = scores.values.reshape(-1, scores.sizes["mode"])
    if isinstance(model, NLPCA):
        pcs, model = model.estimator_.decode(torch.tensor(pcs)).numpy(), model.eof
    corners = xr.DataArray(np.eye(1 + pcs.shape[1])[:, 1:], dims=("corner", "mode"))
    maps = first_field(model.inverse_transform(corners, lag=lag))
    samples = scores.isel(mode=0, drop=True)
    shares = np.c_[1 - pcs.sum(1), pcs].reshape(*samples.shape, -1)
    weights = xr.DataArray(shares, samples.coords, (*samples.dims, "corner"))
    chunks = {dim: max(sizes) for dim, sizes in field.chunksizes.items()}
    factors = (x.chunk({dim: chunks.get(dim, -1) for dim in x.dims}) for x in (weights, maps))
    return xr.dot(*factors, dim="corner", optimize=True).assign_attrs(maps.attrs)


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
