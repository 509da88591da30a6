"""`model=forecast`: a forecast from the latest month, and its skill in the past."""

import glob
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from torch.utils.tensorboard import SummaryWriter

from nlpca import plot
from nlpca.conventions.provenance import SIGNED_PHASES
from nlpca.errors import InputError
from nlpca.models.forecast.forecaster import Forecaster
from nlpca.models.forecast.inputs import at_months, monthly_fields
from nlpca.models.forecast.library import Learned
from nlpca.models.forecast.outlook import embedded
from nlpca.plot.forecast_charts import few_leads
from nlpca.report.document import Figure, Part, Section
from nlpca.report.episodes import one_mode_only
from nlpca.report.kinds import forecast_text, with_embedding_made
from nlpca.report.kinds.base import Training, Workflow
from nlpca.runs import board, folders
from nlpca.runs.config import LibraryConfig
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
        "What will the target do in the coming months, and how good were such forecasts in the "
        "past? A forecast's lead is the number of months after the last one that it has seen."
    )
    estimator = Forecaster

    @classmethod
    def make_model(cls, options: dict[str, Any], where: str) -> Forecaster:
        if options.get("library") is not None:
            raise InputError("Name the library's runs as in 'library.path=cmip6/*.nc'.")
        return super().make_model(with_embedding_made(options, where), where)

    def fit(self, training: Training) -> None:
        runs, fields = _library_runs(self.run.config.library), monthly_fields(training.raw)
        for model in self.run.models.values():
            model.set_params(library=runs, **self._target(model))
        super().fit(training)
        for name, model in self.run.models.items():
            training.stage("Forecasting years that are held out")
            split = asdict(self.run.config.hindcast)
            taught = replace(model, library=Learned(model.library_))
            self.run.analyses[_group(name)] = hindcast(taught, fields, **split)
        model, index = self.run.model, self.run.config.data.index
        if index.name and index.box and np.array_equal(model.target, index.box):
            model.target_.attrs["long_name"] = index.name
        self.run.analyses["forecast"] = self._latest(model.scores(), None)

    @staticmethod
    def headline(metrics: Metrics) -> Metrics:
        return {name: metrics["models"][folders.MAIN_MODEL][name] for name in _AVERAGED}

    def log_curves(self, writer: SummaryWriter) -> None:
        for name in self.run.models:
            result = forecast_text.over_the_map(self.run.analyses[_group(name)])
            skill = result["skill"].sel(season="all", drop=True)
            board.log_curves(writer, f"{name} hindcast", skill, "lead")

    def answer(self) -> Iterator[Part]:
        forecast, past = self.run.analyses["forecast"], self.run.analyses["hindcast"]
        outlook, verdict = (
            forecast_text.outlook(forecast, self.run.model),
            forecast_text.verdict(past),
        )
        record = forecast_text.record(past, forecast)
        # Maps cannot be put in a sentence, and a forecast without skill is no answer.
        if self.run.model.definition_.is_field or not np.any(past.get("has_skill", False)):
            yield from (verdict, outlook, record)
        else:
            yield from (outlook, record, verdict)
        if not self.run.model.definition_.is_field:
            yield forecast_text.forecast_table(forecast, self.run.model)

    def cautions(self) -> Iterator[str]:
        yield from forecast_text.cautions(self.run.analyses["hindcast"])
        yield from super().cautions()

    def add_results(self, results: Results) -> None:
        config, model = results.config, self.run.model
        if config.forecast.path or config.hindcasts:
            raise InputError(
                "forecast.path is for a dynamical ensemble, which a run of model=eof, isomap or "
                "nlpca verifies. To forecast from newer observations, give them as data.path."
            )
        results["scores"] = scores = model.scores()
        given = model.definition_.given
        results["target"] = given if isinstance(given, xr.DataArray) else model.target_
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
            results["forecast"] = self.run.analyses["forecast"] = self._latest(
                scores, results["target"]
            )
        if model.definition_.is_field:
            return
        when = config.analogues.of or month_name(month_number(scores["time"])[-1])
        found = analogues(embedded(model, scores), when, n=config.analogues.n, past_only=True)
        leads, target = np.r_[0, model.sorted_leads], results["target"]
        followed = at_months(
            target.values,
            month_number(target["time"]),
            month_number(found["time"])[:, None] + leads,
        )
        results["analogues"] = found.assign(followed=(("analogue", "lead"), followed), lead=leads)

    def main_figure(self, results: Results) -> Figure:
        if self.run.model.definition_.is_field:
            forecast = results["forecast"].sel(lead=few_leads(results["forecast"]))
            width = forecast["high"].copy(data=forecast["high"] - forecast["low"])
            maps = {"forecast": forecast["forecast"], "90% width": width}
            caption = "The forecast at each lead in months, and the width of its 90% interval."
            return Figure("forecast_maps", caption, plot.maps_by, maps, "lead")
        caption = "The forecast with its 90% interval, and the probability of each phase."
        return Figure("plume", caption, plot.plume, results["forecast"], results["target"])

    def sections(self, results: Results) -> Iterator[Section]:
        result, is_field = results["hindcast"], self.run.model.definition_.is_field
        means = forecast_text.over_the_map(result)

        def figure(draw: Any, caption: str, of: xr.Dataset = means) -> Figure:
            return Figure(draw.__name__, caption, draw, of)

        skill: list[Part] = [
            forecast_text.held_out_skill(result, self.run.config.hindcast.until),
            figure(plot.skill_by_lead, f"The skill by lead, beside the baselines. {SKILL_MEANS}"),
        ]
        if is_field:
            caption = "Each cell's correlation, with dots where every baseline is surely beaten."
            skill.append(figure(plot.skill_maps, caption, result))
        yield Section("How good were such forecasts in the past?", skill)
        caption = "The same skill by the season of the last month seen, as in DJF for Dec to Feb."
        seasons = [figure(plot.skill_by_season, caption)]
        if "skill_by_month" in result:
            seasons.append(figure(plot.skill_by_month, "The skill by the month that is forecast."))
        yield Section("Does the season matter?", seasons)
        fits = {name: self.run.analyses[_group(name)] for name in self.run.models}
        trust: list[Part] = [forecast_text.coverage(result)]
        tables = [forecast_text.skill_table(fits), forecast_text.season_table(means)]
        analogues: list[Part] = []
        if not is_field:
            caption = "On the diagonal, a phase came as often as its probability said."
            trust.append(figure(plot.reliability, caption))
            tables.append(forecast_text.difference_table(result))
            analogues += one_mode_only(embedded(self.run.model, results["scores"]))
            analogues.append(forecast_text.analogue_table(results["analogues"]))
        yield Section("Can the probabilities be trusted?", trust)
        yield Section("What followed similar months in the past?", analogues)
        yield Section("The skill in numbers", tables, folded=True)

    def methods(self, results: Results) -> Iterator[str]:
        until = self.run.config.hindcast.until
        return forecast_text.methods(self.run.model, results["hindcast"], until)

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

    def _latest(self, scores: xr.DataArray, observed: xr.DataArray | None) -> xr.Dataset:
        recent = scores[-max(self.run.model.lags) - 1 :]
        return self.run.model.predict_from_scores(recent, observed=observed).isel(time=-1)

    def model_metrics(self, name: str) -> Metrics:
        """The skill at each lead, and its mean over the leads."""
        fit = self.run.models[name].regression_
        ours = forecast_text.over_the_map(self.run.analyses[_group(name)]).sel(model="forecast")
        ours = ours.assign(ridge=("lead", fit.ridge), gamma=("lead", fit.gamma))
        keys = (*_AVERAGED, "has_skill", "ridge", "gamma")
        by_lead = {
            f"lead_{lead}": {key: ours[key].sel(lead=lead).item() for key in keys}
            for lead in ours["lead"].values
        }
        return {key: ours[key].mean().item() for key in _AVERAGED} | by_lead


def _library_runs(library: LibraryConfig) -> dict[str, Any] | None:
    """The option `library` of a `Forecaster`: each match of the glob is a run."""
    if library.path is None:
        return None
    if not (paths := sorted(glob.glob(str(Path(library.path).expanduser())))):  # noqa: PTH207
        raise InputError(f"library.path={library.path} matches no file. Give a glob of the runs.")
    return {path: asdict(library) | {"path": path} for path in paths}


def _group(name: str) -> str:
    return "hindcast" if name == folders.MAIN_MODEL else f"hindcast_{name}"
