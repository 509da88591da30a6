"""`model=coupled`: the patterns in which two fields vary together."""

from collections.abc import Iterator
from typing import Any

import xarray as xr

from nlpca import plot
from nlpca.errors import InputError
from nlpca.models.coupled import CoupledModes, findings
from nlpca.plot import canvas
from nlpca.report import cautions, sequences
from nlpca.report.data_text import step_of
from nlpca.report.document import Figure, Section
from nlpca.report.kinds.base import Training, Workflow
from nlpca.runs.results import Results
from nlpca.runs.run import Metrics
from nlpca.runs.wording import duration

_METHODS = {"mca": "maximum covariance analysis", "cca": "canonical correlation analysis"}
_CAPTIONS = {
    "patterns": "Each field's change for one standard deviation of its own score.",
    "heterogeneous_patterns": (
        "Each cell's correlation with the other field's score, which the fit inflates."
    ),
}
_MOST_MODES = 3


class CoupledWorkflow(Workflow):
    title = "Coupled modes"
    estimator = CoupledModes
    question = (
        "Do the two fields vary together? A coupled mode is a pattern in each field, with a score "
        "for each that says how strong it is at each time. The fit makes any two scores correlate, "
        "so judge a mode by p, the chance that unrelated fields do as well, and by held-out times."
    )
    columns = {  # noqa: RUF012
        "held_out_correlation": ("held out", "z.2f", "mode 1's correlation on held-out times"),
        "coupling_p_value": ("p", ".2g", "the chance that unrelated fields do as well as mode 1"),
    }

    def fit(self, training: Training) -> None:
        if len(self.run.config.fields) != 1:
            raise InputError("model=coupled needs one more field, as in +fields.slp.path=FILE.")
        training.stage("Fitting the coupled modes")
        for model in self.run.models.values():
            model.set_params(prepare=training.preparation).fit(training.raw, dim=training.dim)

    def model_metrics(self, name: str) -> Metrics:
        rows = self.run.models[name].summary().to_dataframe().to_dict("index")
        return {f"mode_{number}": row for number, row in rows.items()}

    @staticmethod
    def headline(metrics: Metrics) -> Metrics:
        first = metrics["models"]["model"]["mode_1"]
        held_out, p_value = first["held_out_correlation"], first["p_value"]
        return {"held_out_correlation": held_out, "coupling_p_value": p_value}

    def answer(self) -> Iterator[str]:
        yield from findings(self.run.model.summary())
        yield from self._delay()

    def _delay(self) -> Iterator[str]:
        if lag := self.run.model.lag:
            later, earlier = self.run.names[::-1] if lag > 0 else self.run.names
            delay = duration(abs(lag), step_of(self.run))
            yield f"The field {later} is taken {delay} after {earlier}."

    def cautions(self) -> Iterator[str]:
        samples = self.run.preprocessors[0].samples
        scores = samples.unlabel(self.run.model.scores()[self.run.names[1]])[:, :_MOST_MODES]
        for number, values in enumerate(scores.T, 1):
            if cautions.trend_share(values, samples.steps) >= cautions.MUCH_OF_A_SERIES:
                yield (
                    f"Mode {number} follows a trend, which the test does not take for coupling. "
                    "To study the variability alone, train with data.detrend=true."
                )
        yield from super().cautions()

    def add_results(self, results: Results) -> None:
        model = self.run.model
        if results.config.data.path or results.config.forecast.path:
            raise InputError("For new data, use transform or predict of nlpca.load('model.nc').")
        results["summary"], scores = model.summary(), model.scores()
        results.update({f"scores_{name}": own for name, own in scores.items()})
        for name in ("patterns", "homogeneous_patterns", "heterogeneous_patterns"):
            results.add_maps(name, getattr(model, name)())

    def main_figure(self, results: Results) -> Figure:
        return next(_by_mode("patterns", results))

    def sections(self, results: Results) -> Iterator[Section]:
        yield Section("The other field's patterns", list(_by_mode("patterns", results))[1:])
        scores = {name: results[f"scores_{name}"][..., :_MOST_MODES] for name in self.run.names}
        caption = "Each field's scores, in standard deviations."
        yield Section("When is each mode strong?", [Figure("scores", caption, _both, scores)])
        figures = _by_mode("heterogeneous_patterns", results)
        yield Section("Where does each field follow the other?", figures)

    def methods(self, results: Results) -> Iterator[str]:
        model, n_pcs = self.run.model, results["summary"].attrs["n_pcs"]
        pcs = f"up to {n_pcs} leading principal components of each field"
        fitted = pcs if model.method == "cca" else "the two whole fields"
        yield f"We applied {_METHODS[model.method]} to {fitted}."
        yield from self._delay()
        if model.n_surrogates:
            yield (
                f"Each mode was tested on what the earlier ones leave of {pcs}, against "
                f"{model.n_surrogates} surrogates with random phases (Prichard and Theiler 1994), "
                "and as many with random signs of their cosine transform. We give the larger p."
            )
        if model.n_folds:
            yield f"The modes were fitted again without each of {model.n_folds} blocks of time."


def _by_mode(name: str, results: Results) -> Iterator[Figure]:
    """One figure for both fields, or two if only one is a map."""
    return sequences.drawn(name, _CAPTIONS[name], results.whole_maps[name], "mode", _MOST_MODES)


def _both(scores: dict[str, xr.DataArray]) -> Any:
    (name, first), (other, second) = scores.items()
    axes = plot.series(first, color="k", label=name).axes
    plot.series(second, color="C1", label=other, ax=axes)
    return canvas.finish(axes, canvas.mode_names(first, "Mode"))
