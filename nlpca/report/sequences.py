"""A run's results by field, by lag and by phase of a cycle, with their words and figures."""

from collections.abc import Iterator
from typing import Any

import xarray as xr

from nlpca import plot
from nlpca.grids.axes import map_dims
from nlpca.models.loops import loop_test
from nlpca.preprocess.several import Fields, by_name, first_field
from nlpca.report.document import Figure, Table
from nlpca.runs.index import index_title
from nlpca.runs.results import Results
from nlpca.runs.run import Metrics
from nlpca.runs.wording import listing
from nlpca.statistics.cycles import phase_composites

_MOST_FIELDS_A_FIGURE = 3
_MODES_BY_LAG = 2


def metrics(model: Any) -> Metrics:
    """Each field's explained variance and a circular mode's test and period, if there are such."""
    found: Metrics = {}
    if model.preprocessor_.names:
        shares = model.explained_variance_by_field().sum("mode")
        found["fields"] = {name: {"fev": x} for name, x in shares.to_series().items()}
    if getattr(model, "circular", False):
        found["cycle"] = loop_test(model)
    return found


def sentences(model: Any, metrics: Metrics) -> Iterator[str]:
    """For the answer: what the fit says of each field, and of its lags."""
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
    if getattr(results.run.model, "circular", False):
        caption += ", which is its angle round the loop"
    if index is not None:
        caption += f", beside {index_title(results.run)}; r is their correlation"
    if "new_scores" in results:
        caption += ". It includes the new observations"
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
        caption = f"{what}, field by field." if len(fields) > 1 else f"{what}."
        if "significant" in first_field(now).coords:
            caption += " Dots mark what differs from the mean, at a false discovery rate of 5%."
        yield from _drawn(f"{name}_by_field", caption, now, dim, count)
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
