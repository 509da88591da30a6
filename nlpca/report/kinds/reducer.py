"""What is common to the kinds of model that reduce a field to a few scores."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from nlpca import plot
from nlpca.conventions.provenance import phases_of
from nlpca.enso.events import enso_events, enso_phase
from nlpca.errors import InputError
from nlpca.plot.canvas import as_points
from nlpca.report import asymmetry, episodes, index_maps, sequences, source_field
from nlpca.report.document import Figure, Part, Section
from nlpca.report.kinds.base import Requests, Training, Workflow
from nlpca.runs import classification
from nlpca.runs.index import index_defined
from nlpca.runs.notes import Notes
from nlpca.runs.results import Results
from nlpca.runs.run import Metrics
from nlpca.statistics.verification import verify_forecast
from nlpca.times.pairing import match_months


class ReducerWorkflow(Workflow):
    """Scores, new observations, forecasts to verify, and the comparison of months and events."""

    from_field: ClassVar[Requests] = (
        source_field.phase_composites,
        source_field.analogues,
        source_field.event_types,
        source_field.regressions,
        asymmetry.add_results,
    )

    def fit_model(self, name: str, training: Training, **options: Any) -> None:
        """Fit a model to the prepared field, let it take raw data, and turn mode 1 to the index."""
        model = self.run.models[name].fit(training.fields, training.dim, **options)
        if training.preparation is not None:
            model.attach_preparation(training.preparation)
        has_sign = not getattr(model, "circular", False)  # an angle has none
        if has_sign and (index := self.run.series("index")) is not None:
            with training.notes.optional("aligning mode 1's sign to the index"):
                model.align_signs(index, modes=[1])

    def metrics(self, notes: Notes) -> Metrics:
        if "index" not in self.run.analyses:
            notes.leave_out(
                "all that needs an index, such as regressions, events and their classification",
                "Train with data.index.box or data.index.path.",
            )
        found = super().metrics(notes)
        if self.run.names:
            shares = self.run.model.explained_variance_by_field().sum("mode").to_series()
            found["fields"] = {name: {"fev": share} for name, share in shares.items()}
        return found

    def answer(self) -> Iterator[Part]:
        """What follows the kind's own verdict: fields, lags, and the mode most like the index."""
        if sentences := [*sequences.sentences(self.run), *self._nearest_mode()]:
            yield " ".join(sentences)

    def add_results(self, results: Results) -> None:
        model = self.run.model
        results["scores"] = model.scores()
        results["explained_variance_ratio"] = model.explained_variance_ratio()
        if self.run.names:
            results["explained_variance_by_field"] = model.explained_variance_by_field()
        if not results.has_map:
            results.notes.leave_out("every map", "The data has no latitudes and longitudes.")
        if (oni := self.run.series("oni")) is not None:
            results["phase"], results["events"] = enso_phase(oni), enso_events(oni)
        if results.config.data.path:
            self._project_observations(results)
        if results.config.forecast.path:
            self._verify_forecast(results)

    def sections(self, results: Results) -> Iterator[Section]:
        """Those that follow the kind's own."""
        yield index_maps.section(results)
        if asymmetry.is_shown(results):
            yield asymmetry.section(results)
        yield from episodes.sections(results)

    def methods(self, results: Results) -> Iterator[str]:
        yield from index_maps.methods(results)
        if asymmetry.is_shown(results):
            yield asymmetry.ALPHA_METHOD

    def index_by_sample(self) -> np.ndarray:
        """The run's index at each of the model's scores, flattened over members."""
        scores = self.run.model.scores()
        matched = match_months(self.run.analyses["index"]["index"], scores["time"])
        return (
            matched.broadcast_like(scores.isel(mode=0)).transpose(*scores.dims[:-1]).values.ravel()
        )

    def animations(self, results: Results) -> Iterator[Figure]:
        if results.has_trajectory("the animation of the trajectory"):
            path = results.observed, results.get("phase")
            yield Figure("trajectory", "The recent trajectory.", plot.animate_trajectory, *path)

    def _nearest_mode(self) -> Iterator[str]:
        if "index" not in self.run.analyses or self.run.is_circular:
            return
        with suppress(InputError):  # the index misses the run's times, which the notes say
            scores = pd.DataFrame(as_points(self.run.model.scores()))
            if len(r := scores.corrwith(pd.Series(self.index_by_sample())).dropna()):
                place = int(r.abs().idxmax())
                closest = " follows the index most closely. It" if place else ""
                yield (
                    f"Mode {place + 1}'s score{closest} correlates at {r[place]:z.2f} with "
                    f"{index_defined(self.run)}."
                )

    def _project_observations(self, results: Results) -> None:
        field = results.new_raw
        if axes := {"member", "lead"} & set(field.dims) - set(results["scores"].dims):
            raise InputError(
                f"data.path is for observations, but {results.config.data.path} has the axes "
                f"{sorted(axes)}. Give it as forecast.path."
            )
        results["new_scores"] = self.run.model.transform(results.all_new_raw)
        if self.run.model.lags:
            why = "With lags, a sample needs the times before it in the same file."
            results.notes.leave_out("the first times of the new data", why)
        if self.run.classifier is not None:
            results["new_phase"] = classification.predict(self.run, results.all_new_raw)

    def _verify_forecast(self, results: Results) -> None:
        if "member" in results["scores"].dims:
            raise InputError(
                "A forecast is verified against one record, but this run was fitted to an "
                "ensemble. Train on observations, or on one member."
            )
        forecast, classifier = results.read_forecast(), self.run.classifier
        results["forecast_scores"] = members = self.run.model.transform(forecast)
        phases = None if classifier is None else classification.predict(self.run, forecast)
        results["forecast"] = verify_forecast(members, results.observed, phases=phases)
        results["forecast"].attrs |= phases_of(self.run.series("oni"))
        if phases is not None:
            results["forecast"]["phase_share"].attrs["lead"] = phases.attrs["lead"]


def variance_shares(model: Any) -> dict[str, float]:
    """The shares of the variance that the three leading modes explain, and all modes together."""
    shares = model.explained_variance_ratio().values
    return {**{f"share_{n}": x for n, x in enumerate(shares[:3], 1)}, "share_all": shares.sum()}
