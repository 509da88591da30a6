"""`model=forecast`: a forecast of an index from the latest month, and its skill in the past."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr
from torch.utils.tensorboard import SummaryWriter

from nlpca import plot
from nlpca.conventions.provenance import SIGNED_PHASES
from nlpca.errors import InputError
from nlpca.models.forecast_inputs import at_months
from nlpca.models.forecaster import Forecaster
from nlpca.report.document import Figure, Part, Section
from nlpca.report.kinds import forecast_text, workflow_of
from nlpca.report.kinds.base import Training, Workflow
from nlpca.runs import board, folders
from nlpca.runs.results import Results, joined
from nlpca.runs.run import Metrics
from nlpca.runs.wording import SKILL_MEANS
from nlpca.statistics.analogues import analogues
from nlpca.times.calendar import month_name, month_number
from nlpca.validation.hindcast import hindcast

_AVERAGED = ("correlation", "rmse", "crps", "brier_skill", "coverage")


class ForecastWorkflow(Workflow):
    title = "Forecast"
    question = (
        "What will the index do in the coming months, and how good were such forecasts in the "
        "past? A forecast's lead is the number of months after the last one that it has seen."
    )
    estimator = Forecaster

    @classmethod
    def make_model(cls, options: dict[str, Any], where: str) -> Forecaster:
        if not isinstance(embedding := options.get("embedding"), dict):
            raise InputError(f"Choose the embedding as in {where}.embedding.name=isomap.")
        own = {key: value for key, value in embedding.items() if key != "name"}
        kind = workflow_of(embedding.get("name"), f"{where}.embedding.name")
        made = kind.make_model(own, f"{where}.embedding")
        return super().make_model(options | {"embedding": made}, where)

    def fit(self, training: Training) -> None:
        for model in self.run.models.values():
            model.set_params(**self._target(model))
        super().fit(training)
        for name, model in self.run.models.items():
            training.stage("Forecasting years that are held out")
            split = asdict(self.run.config.hindcast)
            self.run.analyses[_group(name)] = hindcast(model, training.raw, **split)
        self.run.analyses["forecast"] = self._latest(self.run.model.scores())

    @staticmethod
    def headline(metrics: Metrics) -> Metrics:
        return {name: metrics["models"][folders.MAIN_MODEL][name] for name in _AVERAGED}

    def log_curves(self, writer: SummaryWriter) -> None:
        for name in self.run.models:
            skill = self.run.analyses[_group(name)]["skill"].sel(season="all", drop=True)
            board.log_curves(writer, f"{name} hindcast", skill, "lead")

    def answer(self) -> Iterator[Part]:
        forecast = self.run.analyses["forecast"]
        yield forecast_text.outlook(forecast, self.run.model)
        yield forecast_text.record(self.run.analyses["hindcast"], forecast)
        yield forecast_text.forecast_table(forecast)

    def cautions(self) -> Iterator[str]:
        yield from forecast_text.cautions(self.run.model, self.run.analyses["hindcast"])
        yield from super().cautions()

    def add_results(self, results: Results) -> None:
        config, model = results.config, self.run.model
        if config.forecast.path or config.hindcasts:
            raise InputError(
                "forecast.path is for a dynamical ensemble, which a run of model=eof, isomap or "
                "nlpca verifies. To forecast from newer observations, give them as data.path."
            )
        results["scores"] = scores = model.scores()
        results["target"] = model.target_
        if config.data.path:
            results["new_scores"] = new = model.scores(results.all_new_raw)
            results["target"] = joined(model.observed(results.all_new_raw), model.target_)
            start, fitted_end = (month_number(each["time"])[-1] for each in (new, scores))
            if start < fitted_end:
                raise InputError(
                    f"{config.data.path} ends in {month_name(start)}, inside the training years, "
                    "so the run has seen what followed. For a forecast from that month, train with "
                    f"data.time=[null,{month_name(start)}]."
                )
            scores = joined(new, scores)
            # The answer then tells of the new forecast too.
            results["forecast"] = self.run.analyses["forecast"] = self._latest(scores)
        when = config.analogues.of or month_name(month_number(scores["time"])[-1])
        found = analogues(scores, when, n=config.analogues.n, past_only=True)
        leads = np.r_[0, model.sorted_leads]
        followed = at_months(results["target"], month_number(found["time"])[:, None] + leads)
        results["analogues"] = found.assign(followed=(("analogue", "lead"), followed), lead=leads)

    def main_figure(self, results: Results) -> Figure:
        caption = "The forecast with its 90% interval, and the probability of each phase."
        return Figure("plume", caption, plot.plume, results["forecast"], results["target"])

    def sections(self, results: Results) -> Iterator[Section]:
        result = results["hindcast"]

        def figure(draw: Any, caption: str) -> Figure:
            return Figure(draw.__name__, caption, draw, result)

        skill: list[Part] = [
            *forecast_text.held_out_skill(result, self.run.config.hindcast.until),
            figure(plot.skill_by_lead, f"The skill by lead, beside the baselines. {SKILL_MEANS}"),
        ]
        yield Section("How good were such forecasts in the past?", skill)
        caption = "The same skill by the season of the last month seen, as in DJF for Dec to Feb."
        yield Section("Does the season matter?", [figure(plot.skill_by_season, caption)])
        caption = "On the diagonal, a phase came as often as its probability said."
        trust: list[Part] = [forecast_text.coverage(result), figure(plot.reliability, caption)]
        yield Section("Can the probabilities be trusted?", trust)
        analogues = forecast_text.analogue_table(results["analogues"])
        yield Section("What followed similar months in the past?", [analogues])
        fits = {name: self.run.analyses[_group(name)] for name in self.run.models}
        tables = [
            forecast_text.skill_table(fits),
            forecast_text.difference_table(result),
            forecast_text.season_table(result),
        ]
        yield Section("The skill in numbers", tables, folded=True)

    def methods(self, results: Results) -> Iterator[str]:
        config = self.run.config
        yield from forecast_text.methods(self.run.model, results["hindcast"], config.hindcast.until)
        if config.data.detrend:
            yield "The index's own trend was removed for each fit, and added back to the forecasts."

    def _target(self, model: Forecaster) -> dict[str, Any]:
        """The options that make the run's index the target, unless the model has its own."""
        data = self.run.config.data
        if model.target is not None or model.minus is not None:
            return {}
        if data.index.path is not None and (index := self.run.series("index")) is not None:
            # A high SOI is not the warm phase.
            return {
                "target": index.assign_attrs(SIGNED_PHASES if data.index.warm_when_negative else {})
            }
        return {"target": data.index.box or data.nino_box, "minus": data.index.minus}

    def _latest(self, scores: xr.DataArray) -> xr.Dataset:
        model, last = self.run.model, month_number(scores["time"])[-1]
        forecast = model.predict_from_scores(scores).isel(time=-1)
        if month_number(forecast["time"]) != last:
            missing = np.setdiff1d(
                last - np.arange(max(model.lags) + 1), month_number(scores["time"])
            )
            raise InputError(
                f"A forecast from {month_name(last)} needs the {max(model.lags)} months before it, "
                f"but {month_name(missing[-1])} is missing. Give data that holds it and, for a "
                "running mean, its neighbours."
            )
        return forecast

    def model_metrics(self, name: str) -> Metrics:
        """The skill at each lead, and its mean over the leads."""
        fit = self.run.models[name].regression_
        ours = self.run.analyses[_group(name)].sel(model="forecast")
        by_lead = {
            f"lead_{lead}": {key: ours[key].sel(lead=lead).item() for key in _AVERAGED}
            for lead in ours["lead"].values
        }
        means = {key: ours[key].mean().item() for key in _AVERAGED}
        return {"ridge": fit.ridge, "gamma": fit.gamma, **means, **by_lead}


def _group(name: str) -> str:
    return "hindcast" if name == folders.MAIN_MODEL else f"hindcast_{name}"
