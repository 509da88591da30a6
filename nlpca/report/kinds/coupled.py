"""`model=coupled`: the patterns in which two fields vary together."""

from collections.abc import Iterator
from typing import Any

import xarray as xr

from nlpca import plot
from nlpca.errors import InputError
from nlpca.models.coupled import CoupledModes, findings
from nlpca.report import cautions, index_maps
from nlpca.report.document import Figure, Section
from nlpca.report.kinds.base import Training, Workflow
from nlpca.runs.results import Results
from nlpca.runs.run import Metrics
from nlpca.runs.wording import counted

_METHODS = {"mca": "maximum covariance analysis", "cca": "canonical correlation analysis"}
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
        if lag := self.run.model.lag:
            later, earlier = self.run.names[::-1] if lag > 0 else self.run.names
            yield f"The field {later} is taken {counted(abs(lag), 'time step')} after {earlier}."
        yield from findings(self.run.model.summary())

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
        caption = "Each field's change for one standard deviation of its own score."
        return self._by_mode("patterns", caption, results)

    def sections(self, results: Results) -> Iterator[Section]:
        scores = {name: results[f"scores_{name}"][..., :_MOST_MODES] for name in self.run.names}
        caption = "Each field's scores, in standard deviations."
        yield Section("When is each mode strong?", [Figure("scores", caption, _both, scores)])
        caption = "Each cell's correlation with the other field's score, which the fit inflates."
        figure = self._by_mode("heterogeneous_patterns", caption, results)
        yield Section("Where does each field follow the other?", [figure])

    def methods(self, results: Results) -> Iterator[str]:
        model, n_pcs = self.run.model, results["summary"].attrs["n_pcs"]
        pcs = f"up to {n_pcs} leading principal components of each field"
        fitted = pcs if model.method == "cca" else "the two whole fields"
        yield f"We applied {_METHODS[model.method]} to {fitted}."
        if model.n_surrogates:
            yield (
                f"Each mode was tested on what the earlier ones leave of {pcs}, against "
                f"{model.n_surrogates} surrogates with random phases (Prichard and Theiler 1994), "
                "and as many with random signs of their cosine transform. We give the larger p."
            )
        if model.n_folds:
            yield f"The modes were fitted again without each of {model.n_folds} blocks of time."
        yield from index_maps.methods(results)

    def _by_mode(self, name: str, caption: str, results: Results) -> Figure:
        maps = results.whole_maps[name]
        if all("lon" in each.coords for each in maps.values()):
            return Figure(name, caption, plot.maps_by, maps, "mode", n_maps=_MOST_MODES)
        return Figure(name, caption, plot.sections_by, maps, "mode")


def _both(scores: dict[str, xr.DataArray]) -> Any:
    (name, first), (other, second) = scores.items()
    axes = plot.series(first, color="k", label=name).axes
    return plot.series(second, color="C1", label=other, ax=axes)
