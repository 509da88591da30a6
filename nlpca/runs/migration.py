"""Runs of format 1, which nlpca 0.1.0 stored, brought up to date in memory.

Their models were fitted to prepared data, and the run kept the climatology beside them. The folder
itself is not rewritten.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import xarray as xr

from nlpca.errors import InputError
from nlpca.preprocess.anomalies import anomalies
from nlpca.preprocess.gaps import gaps_unreported
from nlpca.preprocess.preparation import Preparation
from nlpca.runs import folders, inputs
from nlpca.runs.config import DataConfig, TrainConfig, literal
from nlpca.runs.fingerprint import gives_fitted_scores


def updated_options(options: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The contents of config.yaml, with the data options that say what 0.1.0 really did."""
    added = {"stamps": None, "valid_range": False, "season": None, "standardize": False}
    data = options["data"] | added
    data["running_mean_unit"] = "steps"
    data["index"] |= {"box": None, "minus": None, "name": None}
    if not (folder / folders.CLIMATOLOGY).exists():  # as for undated data, whatever was asked
        data |= {"anomalies": False, "base": None, "detrend": False}
    return literal(options | {"data": data})


def attach_preparation(models: Sequence[Any], data: DataConfig, folder: Path) -> None:
    """Let the run's fitted `models`, the main one first, take raw data."""
    if (unfitted := inputs.preparation(data)) is None:
        return
    climatology = xr.load_dataarray(folder / folders.CLIMATOLOGY) if data.anomalies else None
    preparation = Preparation.from_climatology(climatology, **unfitted.get_params())
    if data.detrend:
        # If the source cannot give the trend again, the preparation refuses data and says why.
        with suppress(InputError), gaps_unreported():
            raw = inputs.open_raw(data)
            detrending = Preparation(anomalies=False, detrend=1)
            trend = detrending.fit(anomalies(raw, climatology=climatology)).to_groups()["trend"]
            whole = unfitted.restore(preparation.to_groups() | {"trend": trend})
            if gives_fitted_scores(models[0], whole.transform(raw)):
                preparation = whole
    for model in models:
        model.attach_preparation(preparation)


def classifier_notes(config: TrainConfig) -> list[str]:
    """A warning if the saved classifier is not the one whose skill the run reports."""
    wanted = config.classification
    if not (wanted.lead or wanted.dimensions or wanted.drop_neutral):
        return []
    return [
        "nlpca 0.1.0 saved this run's classifier without its lead, dimensions and drop_neutral. It "
        "gives each month's own phase, and the errors here are not its errors. Train again to "
        "save the one that was validated."
    ]
