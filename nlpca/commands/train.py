"""Fit what a config asks for, and write the run's folder."""

import re
import shutil
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from omegaconf import OmegaConf
from torch.utils.tensorboard import SummaryWriter

from nlpca import __version__
from nlpca.enso.boxes import NINO_BOXES
from nlpca.errors import InputError
from nlpca.options import check_choice, check_count
from nlpca.preprocess.layout import to_be_saved
from nlpca.preprocess.several import by_field, each_field, first_field
from nlpca.report.kinds import Workflow, workflow_of
from nlpca.report.kinds.base import Training
from nlpca.runs import board, folders, further_fields, inputs
from nlpca.runs.config import TrainConfig, literal, typed
from nlpca.runs.fingerprint import Source, by_fingerprint, digest
from nlpca.runs.index import checked_box, index_series
from nlpca.runs.notes import Notes
from nlpca.runs.run import Run, read_config
from nlpca.runs.user_network import imported, trusted_network
from nlpca.times.axis import TimeAxis
from nlpca.times.cadence import Cadence
from nlpca.training.monitor import Monitor

_LIBRARIES = ("torch", "lightning", "numba", "numpy", "xarray", "scikit-learn")


def train(config: TrainConfig, folder: Path, *, label: str = "", progress: bool = True) -> Run:
    """Train into `folder`. An unfinished run there goes on from its checkpoints."""
    _check_options(config)
    for module in config.imports:
        imported(module, "imports")
    kind = workflow_of(config.model.get("name"))
    run = Run(config, _unfitted_models(config, kind))
    workflow = kind(run)
    run.config = further_fields.located(config)
    with folders.locked(folder):
        taken = folders.files_to_replace(folder, folders.RUN_FILES, config.overwrite)
        logs = (folder / folders.TENSORBOARD).glob("events.out.*")
        outdated_logs = list(logs) if folders.METRICS in taken else []
        _fit(workflow, folder, label, progress)
        run.write(folder)
        for file in outdated_logs:
            file.unlink()
        shutil.rmtree(folder / folders.CHECKPOINTS, ignore_errors=True)
    print(f"{workflow.opening().summary()}\nThe run is in {folder}")
    return run


def repeated(folder: Path, overrides: list[str]) -> TrainConfig:
    """The options of the run in `folder`, which may be a stranger's, under the user's own."""
    stored = replace(read_config(folder), imports=[], scheduler=None, overwrite=False)
    given = OmegaConf.from_dotlist([override.lstrip("+") for override in overrides])
    for group in ("data", "model", "experiment"):
        if isinstance(given.get(group), str):
            raise InputError(
                f"repeat= takes changes of single options, such as ++model.seed=1, but not "
                f"{group}={given[group]}. For that, train without repeat=."
            )
    merged: Any = OmegaConf.merge(literal(asdict(stored)), given)
    config = typed(merged, TrainConfig)
    for options in (config.model, *config.variants.values()):
        trusted_network(options, config.imports)
    typed_in = [override.partition("=")[2].strip("'\"") for override in overrides]
    further_fields.refuse_stored_urls(config, typed_in, "give it again, as in ++data.path=URL")
    return config


def _fit(workflow: Workflow, folder: Path, label: str, progress: bool) -> None:
    """Read the data, and fill the workflow's run. Only logs and checkpoints are written."""
    run, notes = workflow.run, Notes()
    raw = inputs.open_fitted(run.config.data)
    run.config = replace(run.config, data=inputs.in_time_steps(run.config.data, raw, notes))
    further = further_fields.open_further(run.config)
    sources = by_field(Source, further_fields.beside(raw, further, raw.name))
    all_raw = by_field(Source.field, sources)
    series = index_series(run.config.data, first_field(all_raw), notes)
    run.analyses |= {name: x.to_dataset(name=name) for name, x in series.items()}
    all_fields, preparation = further_fields.prepared(run.config, all_raw)
    with SummaryWriter(str(folder / folders.TENSORBOARD)) as writer:
        monitor = Monitor(progress=progress, checkpoints=folder / folders.CHECKPOINTS)
        dim = inputs.sample_dim(raw)
        with to_be_saved():
            workflow.fit(Training(all_raw, all_fields, preparation, dim, monitor, writer, notes))
        taken = {name: each.fingerprint() for name, each in by_fingerprint(sources).items()}
        run.analyses |= taken
        run.metrics = {
            "label": label,
            "kind": run.config.model["name"],
            **_plain(workflow.metrics(notes)),
            "time_steps": [Cadence.of(TimeAxis.of(each)).step for each in each_field(all_raw)],
            "checksums": [digest(each) for each in taken.values()],
            "versions": {"nlpca": __version__, **{name: version(name) for name in _LIBRARIES}},
            "notes": notes,
            "threads": torch.get_num_threads(),
        }
        workflow.log_curves(writer)
        board.log_hparams(writer, run.config, workflow.headline(run.metrics))


def _check_options(config: TrainConfig) -> None:
    inputs.preparation(config.data)
    further_fields.data_configs(config)
    check_choice("data.nino_box", config.data.nino_box, NINO_BOXES)
    checked_box(config.data.index)
    check_choice("data.running_mean_unit", config.data.running_mean_unit, ("steps", "months"))
    check_choice("classification.protocol", config.classification.protocol, ("blocked", "paper"))
    check_count("classification.lead", config.classification.lead, least=0, most=1200)
    check_count("classification.seed", config.classification.seed, least=0, most=2**32 - 1)
    check_count("data.seed", config.data.seed, least=0)
    for name, least, most in (("n_resamples", 10, 10**5), ("n_folds", 2, 10**3)):
        if count := getattr(config.uncertainty, name):
            check_count(f"uncertainty.{name}, unless it is 0,", count, least=least, most=most)


def _unfitted_models(config: TrainConfig, kind: type[Workflow]) -> dict[str, Any]:
    """The main model and its variants, by name."""
    options = {key: value for key, value in config.model.items() if key != "name"}
    models = {folders.MAIN_MODEL: kind.make_model(options, "model")}
    for name, changes in config.variants.items():
        if name in models or not re.fullmatch(r"\w+", name):
            raise InputError(f"A variant cannot be named {name!r}. Use letters, digits and _.")
        if changes.keys() & {"lags", "n_lag_pcs"}:
            raise InputError(f"variants.{name} cannot have other lags than the model. Sweep them.")
        models[name] = kind.make_model(options | changes, f"variants.{name}")
    return models


def _plain(value: Any) -> Any:
    """Metrics as JSON holds them: Python's own numbers, and None for an undefined one."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not np.isfinite(value) else value
