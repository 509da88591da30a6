"""The classification of the index's phases in a run: its validation and its numbers."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from torch.utils.tensorboard import SummaryWriter

import nlpca
from nlpca.conventions.provenance import phases_of
from nlpca.enso.boxes import NINO_BOXES
from nlpca.enso.coverage import IndexUnavailableError, require_box
from nlpca.notices import gaps_unreported
from nlpca.preprocess.several import Maps, first_field
from nlpca.runs import board
from nlpca.runs.config import TrainConfig, build
from nlpca.runs.index import event_series
from nlpca.runs.run import Metrics, Run
from nlpca.times.calendar import month_number, month_starts
from nlpca.times.leads import valid_time
from nlpca.times.steps import Step

SAVED = "saved_classifier"  # the analysis that validates classifier.nc
SUBJECT = "the classification of the index's phases"  # as the log and the notes call it
_SHARED_OPTIONS = ("protocol", "lead", "dimensions", "drop_neutral", "seed")
_TARGETS = (1, -1)
# The two targets' keys in metrics.json, with their names: for ENSO, and for any other index.
_ENSO_PHASES = {"el_nino": "El Niño", "la_nina": "La Niña"}
_SIGNED_PHASES = {"positive": "positive", "negative": "negative"}
PHASE_NAMES = _ENSO_PHASES | _SIGNED_PHASES


def unfitted_ssvm(config: TrainConfig) -> Any:
    """The classifier that `classification.ssvm` describes. Wrong options are refused."""
    options = {"device": config.model.get("device", "auto"), **config.classification.ssvm}
    ssvm = build(nlpca.SSVM, options, "classification.ssvm")
    ssvm.settings()
    return ssvm


@gaps_unreported()
def validate_and_fit(run: Run, raw: Maps) -> None:
    """Cross-validate the phases into `run.analyses`, and fit `run.classifier` to all months."""
    from nlpca.runs.tseng import tseng_analyses
    from nlpca.validation.cross_validation import validate_targets
    from nlpca.validation.phase_classifier import fitted_on

    wanted, phase = run.config.classification, nlpca.enso_phase(event_series(run))
    parts = {"embedding": replace(run.model), "classifier": unfitted_ssvm(run.config)}
    task = nlpca.PhaseClassifier(**parts, **{x: getattr(wanted, x) for x in _SHARED_OPTIONS})
    # Two classifiers, each of one phase against the rest, and the saved one, which tells all apart.
    run.analyses["classification"], of_saved = validate_targets(
        task, raw, phase, [list(_TARGETS), None], _baseline_index(run, first_field(raw))
    )
    seen = run.model.samples_.steps_seen_ahead(Step.of_months(1))  # a lead counts from there
    months_ahead = wanted.lead + seen if wanted.lead else 0
    run.analyses[SAVED] = of_saved.assign_attrs(months_ahead=months_ahead)
    run.classifier = fitted_on(run.model, task, raw, phase)
    if wanted.paper_tables:
        run.analyses |= tseng_analyses(raw, phase, **parts, seed=wanted.seed)


def predict(run: Run, raw: Maps) -> xr.DataArray:
    """The saved classifier's phases, with the attribute `lead` in months.

    With a lead, the coordinate `phase_time` gives the month that each phase is predicted for.
    """
    phases = run.classifier.predict(raw).assign_attrs(lead=run.classifier.lead)
    if not run.classifier.lead:
        return phases
    dates = valid_time(phases)
    months = month_number(dates) + run.analyses[SAVED].attrs["months_ahead"]
    return phases.assign_coords(phase_time=(dates.dims, month_starts(months)))


def metrics(run: Run) -> Metrics:
    """Under `classification`, each cross-validation's mean errors. Empty if there is none."""
    found = {name: _mean_errors(result) for name, result in _validations(run).items()}
    return {"classification": found} if found else {}


def headline(metrics: Metrics) -> Metrics:
    """The test errors of the model and of PCA, averaged over the two phases."""
    if not (errors := metrics.get("classification", {}).get("classification")):
        return {}
    return {
        name: float(np.mean([errors[phase][name] for phase in PHASE_NAMES if phase in errors]))
        for name in ("test_error", "pca_test_error")
    }


def log_curves(writer: SummaryWriter, run: Run) -> None:
    steps = {"test_error_by_k": "n_neighbors", "test_error_by_dimension": "dimension"}
    for name, result in _validations(run).items():
        for curve in steps.keys() & result.keys():
            board.log_curves(writer, f"{name}/{curve}", result[curve], steps[curve])


def _baseline_index(run: Run, raw: xr.DataArray) -> xr.DataArray | None:
    """The run's Niño-3.4 if the fitted region lacks its box. Otherwise each fold makes its own.

    An index other than ENSO's is always the run's, in the standard deviations of its phases.
    """
    data, oni = run.config.data, run.analyses["oni"]["oni"]
    if phases_of(oni):
        index = run.analyses["index"]["index"]
        return index.copy(data=(index.values - oni.attrs["mean"]) / oni.attrs["spread"])
    if data.index.path is not None or str(data.index.box or data.nino_box) != "3.4":
        return None
    try:
        require_box(raw, "Niño-3.4", *NINO_BOXES["3.4"])
    except IndexUnavailableError:
        return run.analyses["index"]["index"]
    return None


def _phase_keys(data: object) -> dict[str, str]:
    return _SIGNED_PHASES if phases_of(data) else _ENSO_PHASES


def _validations(run: Run) -> dict[str, xr.Dataset]:
    return {name: result for name, result in run.analyses.items() if "test_error" in result}


def _mean_errors(result: xr.Dataset) -> Metrics:
    found: Metrics = {name: result.attrs[name] for name in ("protocol", "lead")}
    parts = {"all_phases": result}
    if "target" in result.dims:
        parts = {
            phase: result.sel(target=n, drop=True)
            for phase, n in zip(_phase_keys(result), _TARGETS, strict=True)
        }
    for phase, own in parts.items():
        rates = {name: own[name].mean().item() for name in own if str(name).endswith("_error")}
        chosen = {
            name: int(own[f"chosen_{name}"].median())
            for name in ("n_neighbors", "dimension")
            if f"chosen_{name}" in own
        }
        differences = own[["difference", "difference_low", "difference_high"]].to_dataframe()
        found[phase] = {**rates, **chosen, "against": differences.to_dict("index")}
    return found
