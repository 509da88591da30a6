"""What the commands ask of a kind of model."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from torch.utils.tensorboard import SummaryWriter

from nlpca.preprocess.several import Maps, Prepare, unfitted
from nlpca.report import cautions, data_text
from nlpca.report.document import Figure, Page, Part, Section
from nlpca.runs.config import build
from nlpca.runs.notes import Notes
from nlpca.runs.results import Results
from nlpca.runs.run import Metrics, Run
from nlpca.runs.wording import fit_title
from nlpca.training.monitor import Monitor

Requests = Sequence[Callable[[Results], None]]
WORKFLOWS: dict[type, type["Workflow"]] = {}  # by the class of their models


@dataclass(frozen=True)
class Training:
    """The data to fit, and where a fit reports to."""

    raw: Maps  # the field or, if the run has further fields, a dict that starts with it
    fields: Maps  # the same, prepared once for all the run's models; a validation takes `raw`
    preparation: Prepare  # fitted, and by name for several fields; None if `fields` is `raw`
    dim: str  # the axis of samples
    monitor: Monitor
    writer: SummaryWriter
    notes: Notes

    def stage(self, doing: str) -> Monitor:
        """Say in one line what starts now. Its monitor shows progress bars only on a terminal."""
        if self.monitor.progress:
            print(f"{doing}...", file=sys.stderr, flush=True)
        return replace(self.monitor, progress=self.monitor.progress and sys.stderr.isatty())


class Workflow(ABC):
    """All that `train` and `evaluate` do differently for one kind of model, applied to one run.

    Defining a subclass with an `estimator` registers it for that class and its subclasses. The
    model needs `preprocessor_` (or a list, `preprocessors_`), and the options `prepare`,
    `area_weights` and `min_coverage`.
    """

    title: ClassVar[str] = ""  # of the report; by default the name of the model's class
    question: str  # that the report answers, with the terms that the answer needs
    estimator: ClassVar[type[Any]]  # a dataclass, whose fields are the options under `model`
    columns: ClassVar[dict[str, tuple[str, str, str]]] = {}  # of `headline`, beyond a sweep's own
    # The requests of `source_field` that follow `add_results`, which needs only the model.
    from_field: ClassVar[Requests] = ()

    def __init_subclass__(cls) -> None:
        if "estimator" in vars(cls):
            WORKFLOWS[cls.estimator] = cls

    def __init__(self, run: Run) -> None:
        self.run = run

    @classmethod
    def make_model(cls, options: dict[str, Any], where: str) -> Any:
        """An unfitted model from the options under the key `where`."""
        return build(cls.estimator, options, where)

    def fit(self, training: Training) -> None:
        """Fit the run's models, and put their validation in `run.analyses`."""
        for name, model in self.run.models.items():
            training.stage(f"Fitting the {fit_title(name)}")
            model.set_params(prepare=unfitted(training.preparation)).fit(training.raw)

    @abstractmethod
    def model_metrics(self, name: str) -> Metrics:
        """The numbers of the main model, or of a variant."""

    def metrics(self, notes: Notes) -> Metrics:
        """The numbers for metrics.json."""
        parts, layouts = self.run.preprocessors, self.run.layouts
        return {
            "data": {
                "simulated": any(each.provenance.get("source") == "simulated" for each in parts),
                "n_samples": len(parts[0].samples.steps),
                "n_cells": sum(each.n_cells for each in parts),
                "n_dropped_cells": sum(layout.n_dropped_cells for layout in layouts),
                "n_filled_values": sum(layout.n_filled_values for layout in layouts),
                "n_dropped_times": layouts[0].n_dropped_times,
            },
            "models": {name: self.model_metrics(name) for name in self.run.models},
        }

    @staticmethod
    @abstractmethod
    def headline(metrics: Metrics) -> Metrics:
        """The few of a run's metrics by which a sweep compares it. None is left out."""

    def log_curves(self, writer: SummaryWriter) -> None:  # noqa: B027
        """Show the finished fit in TensorBoard."""

    @abstractmethod
    def answer(self) -> Iterable[Part]:
        """What the run found, in a few plain sentences, for the terminal and the report."""

    def cautions(self) -> Iterator[str]:
        """What could mislead a reader of the answer, for the terminal and the report."""
        return cautions.of_data(self.run)

    @abstractmethod
    def add_results(self, results: Results) -> None:
        """Compute what results.nc holds, and note whatever this run's data cannot give."""

    @abstractmethod
    def main_figure(self, results: Results) -> Figure:
        """The one figure that shows the answer."""

    @abstractmethod
    def sections(self, results: Results) -> Iterable[Section]:
        """The evidence, in order. Each term is defined in the first section that uses it."""

    @abstractmethod
    def methods(self, results: Results) -> Iterable[str]:
        """The sentences of the methods paragraph that follow those on the data."""

    def opening(self) -> Page:
        """The part of the report that needs only the finished run."""
        config = self.run.config
        source = Path(config.data.path).name if config.data.path else "simulated data"
        return Page(
            title=config.title or f"{self.title or self.estimator.__name__} of {source}",
            subject=data_text.subject(self.run),
            simulated=self.run.metrics["data"]["simulated"],
            question=self.question,
            answer=list(self.answer()),
            cautions=list(self.cautions()),
        )

    def animations(self, results: Results) -> Iterable[Figure]:
        """What `animations=true` adds."""
        results.notes.leave_out("the animations", "This kind of model has none.")
        return ()
