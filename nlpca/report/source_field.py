"""All that a report computes from the fitted field, which the run's folder does not hold.

Each function is a request. A `Workflow` lists its own as `from_field`, and `Results.serve` takes
them together, after the results that need only the model. They share one prepared field,
`Results.all_fields`, which is None if the source has changed or gone; the notes then say so.
"""

from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
import xarray as xr

import nlpca
from nlpca.conventions.provenance import phases_of, source_of
from nlpca.errors import InputError
from nlpca.grids.maps import as_maps
from nlpca.notices import gaps_unreported
from nlpca.preprocess.several import first_field
from nlpca.runs import classification, inputs
from nlpca.runs.index import event_series, index_title
from nlpca.runs.results import Results, joined
from nlpca.statistics.similarity import correlation_from, partition_from
from nlpca.tiles.matrix import TiledMatrix
from nlpca.tiles.sums import product_moments
from nlpca.times.averaging import seasonal_means
from nlpca.times.axis import TimeAxis
from nlpca.times.periods import season_months, season_name
from nlpca.times.steps import MONTH
from nlpca.validation.dated_samples import condensed_for

_MOST_MODES = 3
_CORRELATION_OF_ROUNDING = 1e-4  # with an index that has been regressed out
# Refitting at other neighbour counts, for one figure, is not worth the wait on longer records.
_MOST_SAMPLES_TO_REFIT = 3000


def phase_composites(results: Results) -> None:
    """The mean of each field in each phase of a circular mode."""
    if results.run.is_circular and results.all_fields is not None:
        with results.notes.optional("the composites by phase"):
            angle = results["scores"].sel(mode=1)
            results.add_maps("phase_composites", nlpca.phase_composites(results.all_fields, angle))


def analogues(results: Results) -> None:
    """Those of a month or an event."""
    scores, wanted, events = results.observed, results.config.analogues, results.get("events")
    if wanted.of is not None or events is not None:
        when = wanted.of or TimeAxis.of(scores).labels()[-1]
        among = events if events is not None and when in events["name"].values else None
        with nullcontext() if wanted.of else results.notes.optional("the latest analogues"):
            results["analogues"] = nlpca.analogues(
                scores, when, n=wanted.n, field=_observed_field(results), events=among
            )


def event_types(results: Results) -> None:
    """The distances between events, and their types."""
    if "index" not in results:
        return
    scores, field = results.observed, _observed_field(results)
    with results.notes.optional("the comparison of events"):
        event_series(results.run)  # which says why, if the index gives no events
        if not (events := results["events"]).sizes["event"]:
            raise InputError("The index has no run of five months in one phase.")
        results["event_distances"] = nlpca.event_distances(scores, events)
        if count := results.config.event_types:
            with gaps_unreported():
                types = nlpca.event_types(scores, events, n_types=count, field=field)
            results["event_types"] = types


def regressions(results: Results) -> None:
    """The fitted field on the index. Another file, or a lag, is regressed on the modes too."""
    wanted, index = results.config.regression, results.run.series("index")
    rate = results.config.false_discovery_rate
    regress = partial(nlpca.regress, lag=wanted.lag, false_discovery_rate=rate)
    if wanted.path or wanted.lag:
        field = _other_field(results) if wanted.path else results.field
        if field is None:
            raise InputError("regression.lag needs the fitted file as it was, or regression.path.")
        results["regression_on_modes"] = regress(field, results["scores"][..., :_MOST_MODES])
    elif index is None or not results.has_map or (field := results.field) is None:
        return
    if index is not None:
        with results.notes.optional("the regression on the index"):
            titled = index.assign_attrs(long_name=index_title(results.run))
            found = regress(field, titled)
            if abs(found["correlation"]).max() < _CORRELATION_OF_ROUNDING:
                raise InputError("Nothing of it is left in the prepared field.")
            results["regression"] = found


def composites(results: Results) -> None:
    """Those of the run's index, with El Niño as `warm` for one of ENSO, beside the two EOFs."""
    index = results.run.series("index")
    if index is None or not results.has_map or (field := results.field) is None:
        return
    with results.notes.optional("the composites"):
        results["composites"] = parts = nlpca.composites(
            field,
            index.copy(data=index.attrs["warm_sign"] * index.values),
            season=_composite_season(field, index),
            false_discovery_rate=results.config.false_discovery_rate,
        )
        weighted = results.run.model.area_weights
        for eof, part in zip(results["eofs"], ("antisymmetric", "symmetric"), strict=False):
            r = nlpca.pattern_correlation(parts[part], eof, area_weights=weighted)
            parts[f"{part}_with_eof_{int(eof['mode'])}"] = abs(r.item())


@gaps_unreported()
def patterns(results: Results) -> None:
    """The field's regression on each mode, and the EOFs to set beside it."""
    if (fields := results.all_fields) is None:
        return
    shared = ("n_modes", "lags", "n_lag_pcs", "area_weights", "min_coverage")
    eof = nlpca.EOF(**{name: getattr(results.run.model, name) for name in shared})
    # Aligned, so that the two are drawn the same way round.
    add_pca(results, eof.fit(fields, results.sample_dim).align_signs(results["scores"]))
    if results.has_map:
        with results.notes.optional("the patterns in the field's units"):
            results["patterns"] = nlpca.regress(first_field(fields), results["scores"])["slope"]


@gaps_unreported()
def predicted_phases(results: Results) -> None:
    """What the saved classifier makes of the fitted months."""
    if results.run.classifier is not None and results.all_raw is not None:
        results["predicted_phase"] = classification.predict(results.run, results.all_raw)


@gaps_unreported()
def patterns_and_other_neighbour_counts(results: Results) -> None:
    """`patterns`, and ISOMAP's residual variance at a quarter to four times an unsearched k.

    They are one request, since both follow from one Gram matrix.
    """
    patterns(results)
    model, own = results.run.model, results["residual_variance"]
    if "n_neighbors" in own.dims or (fields := results.all_fields) is None:
        return
    if results["scores"][..., 0].size > _MOST_SAMPLES_TO_REFIT:
        results.notes.leave_out(
            "the residual variance at other numbers of neighbours",
            f"It is slow above {_MOST_SAMPLES_TO_REFIT:,} samples. To have it, train with a list "
            "as model.n_neighbors.",
        )
        return
    curves, model = {(fitted := model.n_neighbors_): own}, replace(model, prepare=None)
    fields = condensed_for(model, fields)
    counts = {max(2, round(fitted * factor)) for factor in (0.25, 0.5, 2, 4)}
    for count in sorted(counts - set(curves)):
        with results.notes.optional(f"the residual variance with {count} neighbours"):
            other = replace(model, n_neighbors=count)
            curves[count] = other.fit(fields, results.sample_dim).residual_variance()
    results["residual_variance"] = xr.concat([curves[k] for k in sorted(curves)], "n_neighbors")


def approximations(results: Results) -> None:
    """NLPCA's variance partition, and each cell's correlation with the fits of each rank."""
    model = results.run.model
    if (field := results.field) is None:
        return
    if model.lags and 0 not in model.lags:
        why = "They compare each map with the model's at lag 0. Add that to model.lags."
        results.notes.leave_out("the variance partition and the correlation maps", why)
        return
    fits, eof = {("partition", ""): (model, model.n_modes)}, model.eof
    for rank in range(1, model.n_modes + 1) if results.has_map else ():
        named = {f"{rank}-D PCA": eof}
        for each in results.run.models.values():  # the first modal and the first nonmodal one
            if each.n_modes == rank or (each.modal and each.n_modes > rank):
                named.setdefault(f"{rank}-D {'modal' if each.modal else 'nonmodal'} NLPCA", each)
        if len(named) > 1:  # a surface has no approximation of a lower rank
            fits |= {(f"correlation_maps_{rank}", name): (x, rank) for name, x in named.items()}
    distinct = list(dict.fromkeys(fits.values()))
    moments = dict(zip(distinct, _moments_with(field, distinct), strict=True))
    partition = partition_from(moments[fits.pop(("partition", ""))], model.area_weights)
    results["variance_partition"] = partition.assign_attrs(source_of(field))
    if fits and "member" in field.dims:
        why = "They are drawn for one record, and the data is an ensemble."
        results.notes.leave_out("the correlation maps", why)
        return
    for (group, name), fit in fits.items():
        maps = results.setdefault(group, xr.Dataset())
        maps[name] = correlation_from(moments[fit]).assign_attrs(source_of(field))


def add_pca(results: Results, eof: Any) -> None:
    """The results of the fitted `EOF` model that another kind is set beside."""
    results["pcs"], results["eof_shares"] = eof.scores(), eof.explained_variance_ratio()
    results.add_maps("eofs", eof.components())
    results.add_maps("eof_patterns", eof.patterns())


def _observed_field(results: Results) -> xr.DataArray | None:
    """The maps of `results.observed`."""
    field = results.field if results.has_map else None
    if field is None or "new_scores" not in results:
        return field
    return joined(field, results.prepared(results.new_raw))


def _moments_with(field: xr.DataArray, fits: list[tuple[Any, int]]) -> list[list[xr.DataArray]]:
    """For each model and rank, the moments in time of `field` and its approximation."""
    field = field.transpose(*(samples := fits[0][0].scores().dims[:-1]), ...)
    factors = [_factors(model, rank, field) for model, rank in fits]
    level = np.nan_to_num(factors[0][1][0])
    for _, maps in factors:
        maps[0] -= level
    factors = [(series, maps.astype(field.dtype)) for series, maps in factors]
    by_member = [
        product_moments(
            TiledMatrix.of(field.data[:, *member], 1),
            level,
            [(series[:, *member], maps) for series, maps in factors],
        )
        for member in np.ndindex(field.shape[1 : len(samples)])
    ]
    return [[as_maps(each, field, 1) for each in fit] for fit in np.stack(by_member, axis=2)]


def _factors(model: Any, rank: int, field: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """(time, ..., term) series and (term, cell) maps, whose product is the approximation.

    The terms are the mean map and the PCs, so a large field's approximation is never held whole.
    """
    scores, dim = model.scores()[..., :rank], field.dims[0]
    scores = scores.reindex({dim: field[dim]}) if dim in field.xindexes else scores
    pcs = scores.values.reshape(-1, rank)
    if isinstance(model, nlpca.NLPCA):
        pcs, model = model.estimator_.decode(torch.tensor(pcs)).numpy(), model.eof
    units = xr.DataArray(np.eye(1 + pcs.shape[1])[:, 1:], dims=("term", "mode"))
    maps = first_field(model.inverse_transform(units, lag=0 if model.lags else None))
    maps = maps.values.reshape(len(units), -1)
    maps[1:] -= maps[0]
    return np.c_[np.ones(len(pcs)), pcs].reshape(*scores.shape[:-1], -1), maps


def _other_field(results: Results) -> xr.DataArray:
    """The whole map of `regression.path`, prepared by the run's options but in its own units."""
    file = {key: value for key, value in vars(results.config.regression).items() if key != "lag"}
    data = replace(results.run.config.data, **file, lat=None, lon=None, time=None, cell_area=None)
    raw = inputs.open_raw(data, "regression")
    if TimeAxis.of(raw).steps_per_year == 1:
        data = replace(
            data, season=None, running_mean=1, low_pass=None, high_pass=None, filter_length=None
        )
    return inputs.prepared(raw, replace(data, standardize=False, regress_out=None))[0]


@gaps_unreported()
def _composite_season(field: xr.DataArray, index: xr.DataArray) -> str | None:
    """Of the field's whole 3-month seasons, that in which the index varies most (Monahan 2001).

    For ENSO these are his: NDJ for SST, and DJF for pressure. None takes each time by itself.
    """
    if max(TimeAxis.of(each).span for each in (field, index)) > MONTH:
        return None
    times = xr.ones_like(field["time"], float)

    def is_whole(season: str) -> bool:
        with suppress(InputError):
            return bool(seasonal_means(times, season_months(season)).size)
        return False

    monahans = "NDJ" if index.attrs["warm_sign"] > 0 else "DJF"
    if not phases_of(index) and is_whole(monahans):
        return monahans
    seasons = filter(is_whole, (season_name(range(first, first + 3)) for first in range(1, 13)))
    variances = {each: float(seasonal_means(index, season_months(each)).var()) for each in seasons}
    return max(variances, key=variances.__getitem__, default=None)
