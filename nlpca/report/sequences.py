"""A run's results by field, by lag and by phase of a cycle, with their words and figures."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr

from nlpca import plot
from nlpca.errors import InputError
from nlpca.grids.axes import map_dims
from nlpca.preprocess.several import Fields, by_name, first_field
from nlpca.report.document import Figure, Table
from nlpca.runs.index import index_title
from nlpca.runs.results import Results
from nlpca.runs.run import Metrics
from nlpca.runs.wording import listing
from nlpca.statistics.cycles import cycle_period, phase_composites

_MOST_FIELDS_A_FIGURE = 3
_MODES_BY_LAG = 2
_STEP_NAMES = {1: "years", 12: "months", 360: "days", 365: "days", 366: "days"}


def metrics(model: Any) -> Metrics:
    """Each field's explained variance, and a circular mode's period, where there are such."""
    found: Metrics = {}
    if model.preprocessor_.names:
        shares = model.explained_variance_by_field().sum("mode")
        found["fields"] = {name: {"fev": x} for name, x in shares.to_series().items()}
    if getattr(model, "circular", False):
        with suppress(InputError):  # the composites by phase leave the note
            unit = _STEP_NAMES.get(model.samples_.steps_per_year, "time steps")
            found["cycle"] = {"period": cycle_period(model.scores().sel(mode=1)), "unit": unit}
    return found


def sentences(model: Any, metrics: Metrics) -> Iterator[str]:
    """For the answer: what the fit says of each field, and of a cycle."""
    if (cycle := metrics.get("cycle")) and cycle["period"]:
        period = f"goes round it once in {cycle['period']:.1f} {cycle['unit']} on average"
        goes_round = cycle["period"] <= np.ptp(model.samples_.steps)
        yield (
            "Mode 1 is a closed loop, and the data "
            f"{period if goes_round else 'does not go round it on the whole'}."
        )
    if fields := metrics.get("fields"):
        shares = listing(f"{own['fev']:.1%} of {name}" for name, own in fields.items())
        yield (
            f"The fields count equally. Of each one's variance, the model explains {shares}. Maps "
            f"that name no field are of {next(iter(fields))}."
        )
    if model.lags is not None:
        lags = model.preprocessor_.lagged.lags
        yield (
            f"Each sample holds {len(lags)} maps, from {lags[0]} to {lags[-1]} time steps before "
            f"its date (the lags). Maps that name no lag are at lag {lags[0]}."
        )


def add_results(results: Results) -> None:
    model = results.run.model
    if model.preprocessor_.names:
        results["explained_variance_by_field"] = model.explained_variance_by_field()
    if getattr(model, "circular", False) and results.all_fields is not None:
        with results.notes.optional("the composites by phase"):
            angle = results["scores"].sel(mode=1)
            results.add_maps("phase_composites", phase_composites(results.all_fields, angle))


def tables(results: Results) -> Iterator[Table]:
    if (shares := results.get("explained_variance_by_field")) is not None:
        table = shares.to_pandas().add_prefix("mode ").reset_index()
        yield Table("The share of each field's variance that each mode explains.", table, ".1%")


def series_figure(results: Results, scores: xr.DataArray) -> Figure:
    """The scores in order, beside the run's index."""
    index, caption = results.run.series("index"), "The score of each sample"
    caption += ", which is its angle round the loop" * getattr(results.run.model, "circular", False)
    if index is not None:
        caption += f", beside {index_title(results.run)}; r is their correlation"
    caption += ". It includes the new observations" * ("new_scores" in results)
    return Figure("series", f"{caption}.", plot.series, scores, index)


def figures(results: Results, name: str, dim: str, what: str) -> Iterator[Figure]:
    """The result `name` along `dim` for every field, and its first entries by lag."""
    if (whole := results.whole_maps.get(name)) is None:
        return
    fields = by_name(whole)
    is_lagged = "lag" in first_field(fields).dims
    if len(fields) > 1 or dim == "phase":
        now = {key: x.isel(lag=0, missing_dims="ignore") for key, x in fields.items()}
        count = 3 if dim == "mode" else 8
        yield from _drawn(
            f"{name}_by_field", f"{what}{', field by field' * (len(fields) > 1)}.", now, dim, count
        )
    if not is_lagged:
        return
    labels = results[name][dim].values
    for place in range(min(_MODES_BY_LAG, len(labels))) if dim == "mode" else (0, len(labels) - 1):
        caption = f"{what}: {dim} {labels[place]:.3g} by lag, from the earliest time to the latest."
        own = {key: x.isel({dim: place}, drop=True) for key, x in fields.items()}
        yield from _drawn(f"{name}_{dim}_{place + 1}_by_lag", caption, own, "lag", 8)


def _drawn(name: str, caption: str, fields: Fields, dim: str, count: int) -> Iterator[Figure]:
    """Figures of the fields that are maps, a few at a time, and one of those that are profiles."""
    maps = [(key, x) for key, x in fields.items() if map_dims(x)]
    for start in range(0, len(maps), _MOST_FIELDS_A_FIGURE):
        some, suffix = dict(maps[start : start + _MOST_FIELDS_A_FIGURE]), f"_{start}" * bool(start)
        yield Figure(name + suffix, caption, plot.maps_by, some, dim, n_maps=count)
    if profiles := {key: x for key, x in fields.items() if not map_dims(x)}:
        yield Figure(f"{name}_section", caption, plot.sections_by, profiles, dim)
