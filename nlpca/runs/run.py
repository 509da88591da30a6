"""A finished run: its folder's contents, written and read."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import pandas as pd
import xarray as xr
from omegaconf import OmegaConf

from nlpca.errors import InputError
from nlpca.files import is_sealed, write_netcdf, write_text
from nlpca.groups import Groups
from nlpca.models.storage import load, read_groups
from nlpca.preprocess.layout import Layout
from nlpca.preprocess.preprocessor import Preprocessor
from nlpca.preprocess.several import first_field
from nlpca.runs import folders, further_fields, inputs, migration
from nlpca.runs.config import TrainConfig, literal, typed
from nlpca.runs.user_network import trusted_network

Metrics = dict[str, Any]  # nested numbers and words; shares and errors are fractions


@dataclass
class Run:
    """What `train` makes and `evaluate` starts from."""

    config: TrainConfig
    models: dict[str, Any]  # the main one first
    classifier: Any = None  # a PhaseClassifier, or None
    analyses: Groups = field(default_factory=dict)
    metrics: Metrics = field(default_factory=dict)
    moved: Mapping[str, Any] = field(default_factory=dict)  # the paths that its reader typed

    @property
    def model(self) -> Any:
        return self.models[folders.MAIN_MODEL]

    @property
    def reducer(self) -> Any:
        """The main model, or the part of it that takes the fields."""
        return self.fitted_models[0]

    @property
    def preprocessors(self) -> list[Preprocessor]:
        """The main model's. One that holds several lists them as `preprocessors_`, main first."""
        return getattr(self.model, "preprocessors_", None) or [self.reducer.preprocessor_]

    @property
    def layouts(self) -> list[Layout]:
        """Each fitted field's, the main one first."""
        return [layout for each in self.preprocessors for layout in each.layouts.values()]

    @property
    def names(self) -> list[str]:
        """Those of the fitted fields, if there are several."""
        return [name for each in self.preprocessors for name in each.names]

    @property
    def climatology(self) -> xr.DataArray | None:
        """The annual cycle that the models subtract, if they do, from the main field."""
        preparation = first_field(self.preprocessors[0].preparations)
        return None if preparation is None else preparation.climatology_

    @property
    def fitted_models(self) -> list[Any]:
        """All that take fields: each model and the classifier, or the embedding within it."""
        models = [*self.models.values(), self.classifier]
        return [getattr(model, "embedding_", model) for model in models if model is not None]

    @property
    def is_circular(self) -> bool:
        """Whether the scores are angles round a loop."""
        return getattr(self.model, "circular", False)

    def series(self, name: str) -> xr.DataArray | None:
        """The run's `index` or `oni`, if it has one."""
        return self.analyses[name][name] if name in self.analyses else None

    def open_source(self) -> xr.DataArray:
        """The main field as its source has it now. No URL is contacted but those in `moved`."""
        cure = "give it as moved.data=URL, moved.cell_area=URL or +moved.FIELD=URL"
        further_fields.refuse_stored_urls(self.config, self.moved.values(), cure)
        return inputs.open_fitted(self.config.data)

    def write(self, folder: Path) -> None:
        """Fill `folder`, replacing what an earlier run left there."""
        files = {folders.model_file(name): model for name, model in self.models.items()}
        if self.classifier is not None:
            files[folders.CLASSIFIER] = self.classifier
        # The earlier run stays whole until every new file is on the disk.
        staging = folder / folders.STAGING
        if staging.exists():  # a killed run left it
            shutil.rmtree(staging)
        try:
            for name, model in files.items():
                model.save(staging / name)
            if (climatology := self.climatology) is not None:
                write_netcdf(staging / folders.CLIMATOLOGY, climatology)
            analyses = xr.DataTree.from_dict(self.analyses)
            write_netcdf(staging / folders.ANALYSES, analyses, sealed=True)
            write_text(staging / folders.CONFIG, OmegaConf.to_yaml(literal(asdict(self.config))))
            metrics = self.metrics | {"date": now(), "format": migration.RUN_FORMAT}
            metrics["has_classifier"] = self.classifier is not None
            write_text(staging / folders.METRICS, json.dumps(metrics, indent=2, allow_nan=False))
            _move_in(staging, folder)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    @classmethod
    def read(cls, folder: Path, imports: Sequence[str] = (), moved: Mapping[str, Any] = {}) -> Self:
        """The finished run in `folder`, whichever release stored it.

        A network of its own must be among `imports`. `moved` is as for `further_fields.relocated`.
        """
        metrics, config = read_metrics(folder), further_fields.relocated(read_config(folder), moved)
        models = {}
        for name, changes in {folders.MAIN_MODEL: {}, **config.variants}.items():
            network = trusted_network(config.model | changes, imports)
            models[name] = load(folder / folders.model_file(name), network=network)
        with folders.reading(folder / folders.ANALYSES) as file:
            if not is_sealed(file) and metrics["format"] >= migration.FIRST_SEALED_FORMAT:
                raise ValueError("The file has lost its checksum.")
            run = cls(config, models, None, read_groups(file), metrics, moved)
        if metrics.get("has_classifier") or (folder / folders.CLASSIFIER).exists():
            run.classifier = load(folder / folders.CLASSIFIER)
        migration.update_run(run, metrics["format"], folder)
        return run


def read_config(folder: Path) -> TrainConfig:
    """A finished run's options. They may be a stranger's, so nothing in them is resolved."""
    with folders.reading(folder / folders.CONFIG) as file:
        stored: Any = OmegaConf.to_container(OmegaConf.load(file))
        options = migration.updated_options(stored, read_metrics(folder)["format"], folder)
    return typed(literal(options, unescaped_only=True), TrainConfig)


def now() -> str:
    """The date and time, as a run and its report give them."""
    return f"{pd.Timestamp.now('UTC'):%Y-%m-%d %H:%M} UTC"


def read_metrics(folder: Path) -> Metrics:
    """A finished run's metrics."""
    with folders.reading(folder / folders.METRICS) as file:
        metrics = json.loads(file.read_text(encoding="utf-8"))
        version = int(metrics["format"])
    if version > migration.RUN_FORMAT:
        raise InputError(f"{folder} has run format {version}, which is too new. Upgrade nlpca.")
    return metrics


def flat(metrics: Metrics) -> Metrics:
    """The leaves, under keys such as "models.model.mode_1.fev"."""
    return pd.json_normalize(metrics).to_dict("records")[0]


def _move_in(staging: Path, folder: Path) -> None:
    outdated = [*folders.RUN_FILES, folders.FAILURE]
    if (folder / folders.METRICS).exists():
        outdated += map(folders.model_file, read_metrics(folder)["models"])
        folders.clear_evaluation(folder)
    for name in outdated:
        (folder / name).unlink(missing_ok=True)
    for file in sorted(staging.iterdir(), key=lambda file: file.name == folders.METRICS):
        file.replace(folder / file.name)
