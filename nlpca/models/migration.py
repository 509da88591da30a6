"""Model files of earlier formats, brought up to date as they are read, one format at a time.

Format 1 is nlpca 0.1.0's, and format 2 is 0.2.0's. A new option needs no line here if its default
does what the earlier release did, as `prepare=None` does.
"""

import json
from typing import Any

import numpy as np
import xarray as xr

from nlpca.core.autoencoder.selection import Reason
from nlpca.core.autoencoder.significance import SIGNIFICANCE_LEVEL
from nlpca.groups import Groups, describe, nest, unnest
from nlpca.models.forecast.stored_parts import to_group
from nlpca.models.nlpca.migration import update_tables
from nlpca.preprocess.several import ONLY
from nlpca.times.axis import LOOK_AHEAD, TimeAxis, look_ahead
from nlpca.times.periods import PERIOD, UNKNOWN, period_name, season_months

FORMAT_VERSION = 3
FIRST_SEALED_FORMAT = 3  # earlier files have no checksum

_REASONS = {
    "linear noise gains as much over PCA": Reason.NOISE,
    "the candidates agree at no width": Reason.NO_AGREEMENT,
    "no robust network does better than PCA": Reason.NO_GAIN,
    "every member did worse on held-out samples than on the others": Reason.NO_CANDIDATES,
    "no width is larger than the bottleneck": Reason.LINEAR_WIDTH,
    "the smallest robust width near the best": Reason.SMALLEST_ROBUST_WIDTH,
    "the width given": Reason.GIVEN_WIDTH,
    "the largest width whose candidates all agree": Reason.LARGEST_ROBUST_WIDTH,
    "the least H = MSE x I": Reason.LEAST_H,
}


def migrate(model: dict[str, Any], groups: Groups, version: int) -> None:
    """Bring the description and the groups of a file of format `version` up to date, in place."""
    for step in (_from_format_1, _from_format_2)[version - 1 :]:
        step(model, groups)


def _from_format_2(model: dict[str, Any], groups: Groups) -> None:
    _base_as_dates(model, groups)
    reducer = model["options"].get("embedding") or model
    if reducer["class"] == "Isomap":  # which linked samples however near in time
        reducer["options"]["min_separation"] = 0
        for graph in (group for name, group in groups.items() if name.endswith("fit/graph")):
            graph.attrs["min_separation"] = 0
    for prefix in ("", "embedding/"):
        if f"{prefix}scores" in groups:
            _gather_preprocessor(groups, prefix)
            if f"{prefix}fit/tables/significance" in groups:
                update_tables(unnest(f"{prefix}fit/tables", groups))
            _declare_times(unnest(f"{prefix}preprocessor", groups))
    if model["class"] == "Forecaster":
        _forecaster_parts(model["options"], groups)
    for name, group in groups.items():
        if name.endswith("preparation/fitted"):
            del group.attrs["steps_per_year"]


def _base_as_dates(model: dict[str, Any], groups: Groups) -> None:
    """A base of NumPy's dates was saved as nanoseconds since 1970, so 0 may be a date or a year."""
    spans = [x.attrs.get("base", "") for group in groups.values() for x in group.values()]

    def dated(end: Any) -> Any:
        is_date = isinstance(end, int) and (abs(end) > 9999 or (not end and "1970-" in str(spans)))
        return describe(np.datetime64(end, "ns")) if is_date else end

    def mended(options: dict[str, Any]) -> dict[str, Any]:
        has_base = isinstance(options.get("base"), list)
        return options | {"base": [dated(end) for end in options["base"]]} if has_base else options

    model |= json.loads(json.dumps(model), object_hook=mended)
    for group in (group for group in groups.values() if "options" in group.attrs):
        group.attrs["options"] = json.dumps(json.loads(group.attrs["options"], object_hook=mended))


def _forecaster_parts(options: dict[str, Any], groups: Groups) -> None:
    """One ridge served all leads. The target had one trend, and no cycle, scale or own past."""
    old, lags = groups["regression"], np.unique(options["lags"])
    trend, n_leads = old["trend"], old.sizes["lead"]
    lag_weights = np.exp((lags[0] - lags) / options["memory"])
    regression = {
        "lags": lags,
        "lag_weights": lag_weights / (old.attrs["scale"] * np.linalg.norm(lag_weights)),
        "centres": old["predictors"].values,
        "centre_months": old["months"].values,
        **{name: np.full(n_leads, float(old.attrs[name])) for name in ("gamma", "ridge")},
        "weights": old["weights"].values.T[..., None],
        "patterns": np.ones((1, 1)),
        "mix": np.tile([[1.0], [0.0], [0.0]], (n_leads, 2, 1, 1)),
        "spread": old["spread"].values.T[:, None, :, None].repeat(2, axis=1),
    }
    normals = {
        "origin": 12 * trend.attrs["centre"] - 0.5,
        "unit": 12 * trend.attrs["half_span"],
        "polynomials": np.tile(trend.values[:, None], (12, 1, 1)),
        "scale": np.ones((12, 1)),
        **{"widening": [1.0], "skew": [0.0], "floor": np.full((12, 1), -np.inf)},
    }
    groups |= {"regression": to_group(regression), "normals": to_group(normals)}


def _declare_times(groups: Groups) -> None:
    """The samples did not say which season they average, nor how far a running mean had seen."""
    saved = [group for name, group in groups.items() if name.endswith("/preparation")]
    for samples in (group for name, group in groups.items() if name.endswith("samples")):
        if "time" in samples.dims and TimeAxis.of(samples["time"]).period is None:
            samples["time"].attrs[PERIOD] = UNKNOWN
        for options in (json.loads(group.attrs["options"])["options"] for group in saved):
            samples.attrs[LOOK_AHEAD] = max(look_ahead(samples), options["running_mean"] // 2)
            if options["season"] is not None:
                months = season_months(options["season"])
                samples["time"].attrs[PERIOD] = period_name(months[0] - 1, len(months))


def _gather_preprocessor(groups: Groups, prefix: str) -> None:
    """A reducer's preparation, layout, lags and samples lay apart, and one field unlike several."""
    parts = ("preparation", "layout", "fields", "lagged", "samples")
    old = {
        key.removeprefix(prefix): groups.pop(key)
        for key in list(groups)
        if key.startswith(tuple(prefix + part for part in parts))
    }
    new = {"samples": old["samples"], **nest("lagged", unnest("lagged", old))}
    alone = xr.Dataset(attrs={"scales": json.dumps({ONLY: 1.0}), "dim": "time"})
    new["fields"] = old.get("fields/joint", alone)
    described = json.loads(old["preparation"].attrs["options"]) if "preparation" in old else {}
    for number, name in enumerate(json.loads(new["fields"].attrs["scales"])):
        field = f"field_{number}"
        new[f"{field}/layout"] = old["layout" if name == ONLY else f"fields/{field}"]
        own, place = described, "preparation"
        if "by_name" in described:
            own, place = described["by_name"][name], f"preparation/{field}"
        if own:
            new[f"{field}/preparation"] = xr.Dataset(attrs={"options": json.dumps(own)})
            new |= nest(f"{field}/preparation", unnest(place, old))
    groups |= nest(f"{prefix}preprocessor", new)


def _from_format_1(model: dict[str, Any], groups: Groups, prefix: str = "") -> None:
    if model["class"] == "PhaseClassifier":
        _from_format_1(model["options"]["embedding"], groups, "embedding/")
        # The classifier always saw every mode.
        groups["chosen"]["dimension"] = groups["embedding/scores"].sizes["mode"]
    if (layout := groups.get(f"{prefix}layout")) is not None:
        field = json.loads(layout.attrs["field"])
        if field["attrs"].pop("climatology_rms", None) is not None:  # its mark of anomalies
            field["attrs"]["units_metadata"] = "temperature: difference"
        layout.attrs["field"] = json.dumps(field)
    if model["class"] == "NLPCA":
        names = ("summary", "significance", "widths")
        for number in groups[f"{prefix}fit/tables/summary"]["mode"].values:
            mode = groups[f"{prefix}fit/mode_{number}"]
            mode.attrs["width"] = mode.sizes["output_row"] - 1 if "weights" in mode else 0
        _nlpca_tables(*(groups[f"{prefix}fit/tables/{name}"] for name in names))


def _nlpca_tables(summary: xr.Dataset, test: xr.Dataset, widths: xr.Dataset) -> None:
    """Reasons were sentences, and there was one test, whose statistic was a network's gain."""
    unknown = xr.full_like(test["p_value"], np.nan)
    blank = xr.full_like(test["p_value"], "", dtype=str)
    summary["reason"] = "mode", [_REASONS[text].value for text in summary["reason"].values]
    summary["share_at_bound"] = unknown
    for table in (summary, test):
        table["failed_test"] = xr.where(
            test["p_value"] > SIGNIFICANCE_LEVEL, Reason.NOISE.value, ""
        )
        table["influential"] = blank
    test["p_whole_record"], test["shape"] = test["p_value"], blank
    test["p_without_influential"] = test["p_detrended"] = unknown
    gains = test["surrogate_gains"]
    mean, spread = (gains.mean("surrogate"), gains.std("surrogate")) if gains.size else (0, 1)
    test["statistic"], test["surrogate_statistics"] = (
        (x - mean) / spread for x in (test["gain"], gains)
    )
    chosen = (widths["width"] == summary["width"]) & (widths["penalty"] == summary["penalty"])
    widths["weight"] = (chosen & ~summary["linear"]).transpose(*widths["fev"].dims).astype(float)
    widths["log_likelihood"] = xr.full_like(widths["fev"], np.nan)
