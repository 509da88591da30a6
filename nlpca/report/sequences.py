"""A run's results by field, by lag and by phase of a cycle, with their words and figures."""

from collections.abc import Iterator
from functools import partial

import xarray as xr

from nlpca import plot
from nlpca.grids.axes import map_dims
from nlpca.preprocess.several import Fields, by_name, first_field
from nlpca.report.data_text import step_of
from nlpca.report.document import Figure, Table
from nlpca.runs.index import index_title
from nlpca.runs.results import Results
from nlpca.runs.run import Run
from nlpca.runs.wording import duration, listing

_MOST_FIELDS_A_FIGURE = 3
_MODES_BY_LAG = 2


def sentences(run: Run) -> Iterator[str]:
    """For the answer: what the fit says of each field, and of its lags."""
    if fields := run.metrics.get("fields"):
        shares = listing(f"{own['fev']:.1%} of {name}" for name, own in fields.items())
        yield (
            f"The fields count equally. Of each one's variance, the model explains {shares}. Maps "
            f"that name no field are of {next(iter(fields))}."
        )
    if lagged := run.model.preprocessor_.lagged:
        first, last = lagged.lags[0], lagged.lags[-1]
        yield (
            f"Each sample holds {len(lagged.lags)} maps, from between "
            f"{duration([first, last], step_of(run))} before its date. Lags count time steps, and "
            f"maps that name none are at lag {first}."
        )


def tables(results: Results) -> Iterator[Table]:
    if (shares := results.get("explained_variance_by_field")) is not None:
        table = shares.to_pandas().add_prefix("mode ").reset_index()
        yield Table("The share of each field's variance that each mode explains.", table, ".1%")


def series_figure(results: Results, scores: xr.DataArray) -> Figure:
    """The scores in order, beside the run's index unless they are angles."""
    index, caption = results.run.series("index"), "The score of each sample"
    if results.run.is_circular:
        index, caption = None, f"{caption}, which is its angle round the loop"
    elif index is not None:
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
        yield from drawn(f"{name}_by_field", caption, now, dim, count)
    if not is_lagged:
        return
    labels = results[name][dim].values
    for place in range(min(_MODES_BY_LAG, len(labels))) if dim == "mode" else (0, len(labels) - 1):
        caption = f"{what}: {dim} {labels[place]:.3g} by lag, from the earliest time to the latest."
        own = {key: x.isel({dim: place}, drop=True) for key, x in fields.items()}
        yield from drawn(f"{name}_{dim}_{place + 1}_by_lag", caption, own, "lag", 8)


def drawn(name: str, caption: str, fields: Fields, dim: str, count: int) -> Iterator[Figure]:
    """Figures of the fields that are maps, a few at a time, and one of those that are profiles."""
    maps = [key for key, field in fields.items() if map_dims(field)]
    groups = {
        f"{name}_{start}" if start else name: maps[start : start + _MOST_FIELDS_A_FIGURE]
        for start in range(0, len(maps), _MOST_FIELDS_A_FIGURE)
    }
    if profiles := [key for key in fields if key not in maps]:
        groups[f"{name}_section"] = profiles
    for file, keys in groups.items():
        draw = plot.sections_by if keys is profiles else partial(plot.maps_by, n_maps=count)
        own = f"{caption} Of {listing(keys)}." if len(groups) > 1 else caption
        yield Figure(file, own, draw, {key: fields[key] for key in keys}, dim)
