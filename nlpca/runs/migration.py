"""Runs of earlier formats, brought up to date in memory, one format at a time.

Format 1 is nlpca 0.1.0's, and format 2 is 0.2.0's. The folder itself is not rewritten.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import SIGNED_PHASES, SPREAD
from nlpca.errors import InputError
from nlpca.notices import gaps_unreported
from nlpca.preprocess.annual_cycle import as_climatology, mean_and_spread
from nlpca.preprocess.anomalies import anomalies
from nlpca.preprocess.preparation import Preparation
from nlpca.runs import folders, inputs
from nlpca.runs.config import TrainConfig, literal
from nlpca.runs.fingerprint import gives_fitted_scores

RUN_FORMAT = 3
FIRST_SEALED_FORMAT = 3  # before, analyses.nc had no checksum

# NLPCA's test against noise and its consensus were other than today's, and its report must say so.
_WORDING_OF_FORMAT_1 = {
    "bend": "the gain of a small network over PCA",
    "setting": "comes from the setting",
    "consensus": (
        "The curve is the mean of the networks that agree, at the smallest width that explains "
        "about as much variance as any."
    ),
}

_OLD_HINDCAST = (
    "nlpca 0.2.0 measured this skill with the target's annual cycle and trend left in, and either "
    "can pass for skill. Train again for a verdict."
)


def updated_options(options: dict[str, Any], version: int, folder: Path) -> dict[str, Any]:
    """The contents of a config.yaml of format `version`, as today's format would have them."""
    if version == 1:
        options = _options_from_format_1(options, folder)
    if version <= 2:
        options = _options_from_format_2(options)
    return options


def update_run(run: Any, version: int, folder: Path) -> None:
    """Give a `Run` that was read from format `version` what that format did not store."""
    if version == 1:
        _attach_preparation(run, folder)
        run.metrics["notes"] += _classifier_notes(run.config) if run.classifier else []
        run.metrics["wording"] = _WORDING_OF_FORMAT_1
    if version <= 2:
        # Months are counted as they were, but other time steps are not.
        is_monthly = run.preprocessors[0].samples.is_monthly
        for name, group in run.analyses.items():
            if name.startswith("fingerprint") and not is_monthly:
                del group["step"]
            if name.startswith("hindcast"):
                group.attrs["caution"] = _OLD_HINDCAST
            if name == "forecast" and not run.model.definition_.is_enso:
                group.attrs |= SIGNED_PHASES
            for series in [*group.values(), getattr(run.model, "target_", group)]:
                if title := series.attrs.get("long_name"):
                    series.attrs["long_name"] = title.replace("Nino", "Niño")


def _options_from_format_2(options: dict[str, Any]) -> dict[str, Any]:
    """Each key that format 3 added gets the value that does what 0.2.0 did."""
    data = options["data"] | dict.fromkeys(("period", "low_pass", "high_pass", "filter_length"))
    data["index"]["period"] = data["by_member"] = None
    data |= {"regress_out": None, "regress_out_lags": 0, "regress_out_degree": 1}
    data["event_index"] = "oni"
    if (index := data["index"])["path"] and not (index["name"] or index["warm_when_negative"]):
        index["name"] = "the ONI"  # as any file without a name was taken to be
    for model in (options["model"], *options["variants"].values()):
        if (reducer := model.get("embedding") or model).get("name") == "isomap":
            reducer["min_separation"] = 0
    return options | {"imports": [], "data": data}


def _options_from_format_1(options: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The data options are made to say what 0.1.0 really did."""
    added = {"stamps": None, "valid_range": False, "season": None, "standardize": False}
    data = options["data"] | added
    data["running_mean_unit"] = "steps"
    data["index"] |= {"box": None, "minus": None, "name": None}
    if not (folder / folders.CLIMATOLOGY).exists():  # as for undated data, whatever was asked
        data |= {"anomalies": False, "base": None, "detrend": False}
    return literal(options | {"data": data})


def _attach_preparation(run: Any, folder: Path) -> None:
    """Format 1's models took prepared data, and the run kept the climatology beside them."""
    models, data = run.fitted_models, run.config.data
    if (unfitted := inputs.preparation(data)) is None:
        return
    climatology = xr.load_dataarray(folder / folders.CLIMATOLOGY) if data.anomalies else None
    if climatology is not None:  # which held the spread of the anomalies alone
        seasonal = mean_and_spread(as_climatology(climatology))[1]
        climatology.attrs[SPREAD] = np.hypot(seasonal, climatology.attrs.get("anomaly_rms", 0.0))
    preparation = Preparation.from_climatology(climatology, **unfitted.get_params())
    if data.detrend:
        # If the source cannot give the trend again, the preparation refuses data and says why.
        with suppress(InputError), gaps_unreported():
            raw = run.open_source()
            detrending = Preparation(anomalies=False, detrend=1)
            trend = detrending.fit(anomalies(raw, climatology=climatology)).to_groups()["trend"]
            whole = unfitted.restore(preparation.to_groups() | {"trend": trend})
            if gives_fitted_scores(models[0], whole.transform(raw)):
                preparation = whole
    for model in models:
        model.attach_preparation(preparation)


def _classifier_notes(config: TrainConfig) -> list[str]:
    """A warning if the saved classifier is not the one whose skill the run reports."""
    wanted = config.classification
    if not (wanted.lead or wanted.dimensions or wanted.drop_neutral):
        return []
    return [
        "nlpca 0.1.0 saved this run's classifier without its lead, dimensions and drop_neutral. It "
        "gives each month's own phase, and the errors here are not its errors. Train again to "
        "save the one that was validated."
    ]
