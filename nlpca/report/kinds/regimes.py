"""`model=regimes`: clusters of the field's states, and whether they are regimes."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from nlpca import plot
from nlpca.models.regimes import Regimes
from nlpca.models.regimes_text import sentences
from nlpca.preprocess.several import unfitted
from nlpca.report import cautions
from nlpca.report.data_text import step_of
from nlpca.report.document import Figure, Part, Section, Table
from nlpca.report.kinds import with_embedding_made
from nlpca.report.kinds.base import Training, Workflow
from nlpca.runs import folders
from nlpca.runs.results import Results
from nlpca.runs.run import Metrics
from nlpca.runs.wording import duration, fit_title


class RegimesWorkflow(Workflow):
    question = (
        "Does the field dwell in a few separate states? Clustering divides any record, so two "
        "things are tested: whether the samples are more clustered than noise, and whether their "
        "density has several peaks. Only separate peaks that recur are regimes."
    )
    estimator = Regimes
    columns: ClassVar = {
        "n_regimes": ("clusters", ".0f", "how many were kept"),
        "clustered_p_value": ("p", ".2g", "the chance that noise is as clustered"),
        "n_peaks": ("peaks", ".0f", "of the density; several are separate regimes"),
    }

    @classmethod
    def make_model(cls, options: dict[str, Any], where: str) -> Regimes:
        return super().make_model(with_embedding_made(options, where), where)

    def fit(self, training: Training) -> None:
        for name, model in self.run.models.items():
            training.stage(f"Clustering the data and its surrogates for the {fit_title(name)}")
            model.set_params(prepare=unfitted(training.preparation)).fit(training.raw, training.dim)

    def model_metrics(self, name: str) -> Metrics:
        return {key: x.item() for key, x in self.run.models[name].summary().items() if not x.ndim}

    @staticmethod
    def headline(metrics: Metrics) -> Metrics:
        own = metrics["models"][folders.MAIN_MODEL]
        counts = {name: own[name] for name in ("n_regimes", "n_peaks")}
        return counts | {"clustered_p_value": own["p_value"]}

    def answer(self) -> Iterator[Part]:
        yield " ".join(sentences(self.run.model.summary()))

    def cautions(self) -> Iterator[str]:
        if cautions.is_borderline(self.run.model.summary()["p_value"].item()):
            yield "p is near the limit of 0.05, so another period could change the verdict."
        yield from cautions.of_modes(self.run.reducer, "Mode")
        yield from super().cautions()

    def add_results(self, results: Results) -> None:
        model = self.run.model
        results["scores"] = model.embedding_.scores()
        for name in ("summary", "significance", "transitions", "labels"):
            results[name] = getattr(model, name)()
        results.add_maps("patterns", model.patterns())
        if not results.has_map:
            results.notes.leave_out("every map", "The data has no latitudes and longitudes.")
        with results.notes.optional("the shares by year"):
            results["shares_by_year"] = model.shares_by_year()
        if results.config.data.path:
            results["new_labels"] = model.predict(results.all_new_raw)
        if results.config.forecast.path:
            results["forecast_labels"] = model.predict(results.read_forecast())

    def main_figure(self, results: Results) -> Figure:
        caption = "The samples' density, in the plane that best parts the clusters' centroids."
        scores, summary = results["scores"], results["summary"]
        return Figure("regime_density", caption, plot.regime_density, scores, summary)

    def sections(self, results: Results) -> Iterator[Section]:
        summary, transitions = results["summary"], results["transitions"]
        if results.has_map:
            maps = {
                f"Cluster {number} ({share:.0%})": results["patterns"].sel(regime=number, drop=True)
                for number, share in summary["share"].to_series().items()
            }
            caption = "Each cluster's mean map less that of all samples, and its share of the time."
            yield Section("What do they look like?", [Figure("patterns", caption, plot.maps, maps)])
        caption = (
            "The variance between clusters, beside that of surrogates: Gaussian noise with the "
            "data's covariance and spectra. A skewed or bent cloud with one peak beats them too."
        )
        evidence = Figure("regime_evidence", caption, plot.regime_evidence, results["significance"])
        caption = (
            "Each half of the record was clustered alone. This is the correlation between being in "
            "a cluster by the one and by the other. Noise too can give steady clusters."
        )
        halves = summary["halves_correlation"].to_series()
        table = Table(caption, {"cluster": halves.index, "correlation": halves.values})
        yield Section("Are the samples more clustered than noise?", [evidence, table])
        step = duration(1, step_of(self.run))
        caption = f"Mean lifetimes, in steps of {step}. Only one above its bar outlasts red noise."
        lifetimes = Figure("regime_lifetimes", caption, plot.regime_lifetimes, transitions)
        chances, (low, _, high) = transitions["probability"], transitions["noise_probability"]
        cell = np.vectorize("{:.1%} ({:.1%} to {:.1%})".format)
        cells = chances.copy(data=cell(chances, low, high)).to_pandas().add_prefix("to ")
        caption = f"The chance of each cluster {step} later; in brackets, for 90% of surrogates."
        table = Table(caption, cells.rename_axis("from").reset_index())
        yield Section("How long do they last, and what follows?", [lifetimes, table])
        if (shares := results.get("shares_by_year")) is not None:
            rows = shares.to_pandas().add_prefix("cluster ").assign(samples=shares["n_samples"])
            caption = "Each cluster's share. Of winters alone, December counts with the next year."
            table = Table(caption, rows.reset_index(), ".0%")
            yield Section("The shares by year", [table], folded=True)

    def methods(self, results: Results) -> Iterator[str]:
        model, counts = self.run.model, results["significance"]["n_clusters"].values
        yield (
            f"We clustered {results['scores'].sizes['mode']} {type(model.embedding).__name__} "
            "scores. The share of the leading PCs' variance between k-means clusters was compared "
            f"with that of {model.n_surrogates} phase-randomised surrogates (Prichard and Theiler "
            f"1994), by its largest standardised excess over {counts[0]} to {counts[-1]} clusters. "
            "Dips in the density were sought between the components of a Gaussian mixture, and "
            "tested on counts of the samples, with errors from a block jackknife."
        )
