"""The maps that go with a run's index or its modes: regressions and composites."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import xarray as xr

import nlpca
from nlpca import plot
from nlpca.conventions.provenance import phases_of
from nlpca.errors import InputError
from nlpca.notices import gaps_unreported
from nlpca.report.document import Figure, Part, Section
from nlpca.runs import inputs
from nlpca.runs.index import index_title
from nlpca.runs.results import Results
from nlpca.runs.wording import counted, listing
from nlpca.times.averaging import seasonal_means
from nlpca.times.axis import TimeAxis
from nlpca.times.steps import MONTH

_MOST_MODES = 3
_WARM_WHEN_NEGATIVE = (
    "Warm is El Niño, in which this index is negative, so the linear part has the opposite "
    "sign to a regression on it. "
)


def add_regressions(results: Results) -> None:
    """The fitted field on the index. Another file, or a lag, is regressed on the modes too."""
    wanted, index = results.config.regression, results.run.series("index")
    options: dict[str, Any] = {
        "lag": wanted.lag,
        "false_discovery_rate": results.config.false_discovery_rate,
    }
    if wanted.path or wanted.lag:
        field = _other_field(results) if wanted.path else results.field
        if field is None:
            raise InputError("regression.lag needs the fitted file as it was, or regression.path.")
        scores = results["scores"].isel(mode=slice(_MOST_MODES))
        results["regression_on_modes"] = nlpca.regress(field, scores, **options)
    elif index is None or not results.has_map or (field := results.field) is None:
        return  # the notes say why already
    if index is not None:
        with results.notes.optional("the regression on the index"):
            titled = index.assign_attrs(long_name=index_title(results.run))
            results["regression"] = nlpca.regress(field, titled, **options)


def composites(results: Results, field: xr.DataArray) -> xr.Dataset:
    """Those of the run's index, with El Niño as `warm` for an index of ENSO."""
    if (index := results.run.series("index")) is None:
        raise InputError("They need an index. Train with data.index.box or data.index.path.")
    sign, rate = index.attrs["warm_sign"], results.config.false_discovery_rate
    season: Any = "NDJ" if sign > 0 else "DJF"  # Monahan's, for SST and for pressure
    if (
        max(TimeAxis.of(x).span for x in (field, index)) > MONTH
        or TimeAxis.of(field).steps_per_year == 1
    ):
        season = None  # each map is one season already
    elif phases_of(index):
        season = _season_of_most_variance(index)
    signed = index.copy(data=sign * index.values)
    return nlpca.composites(field, signed, season=season, false_discovery_rate=rate)


def section(results: Results) -> Section:
    return Section(f"How does the field vary with {_regressors(results)}?", _parts(results))


def methods(results: Results) -> Iterator[str]:
    if tested := results.keys() & {"regression", "regression_on_modes", "composites"}:
        maps = {"Composites" if name == "composites" else "Regressions" for name in tested}
        yield (
            f"{listing(sorted(maps)).capitalize()} were tested at each cell against random phases "
            "(Ebisuzaki 1997), at a false discovery rate of "
            f"{100 * results.config.false_discovery_rate:g}% (Benjamini and Hochberg 1995)."
        )
    if "composites" in results:
        yield "The composites' parts were tested by the jackknife over blocks of time."


def _regressors(results: Results) -> str:
    named = {"regression": index_title(results.run), "regression_on_modes": "the modes"}
    return " and ".join(text for name, text in named.items() if name in results) or "the index"


def _parts(results: Results) -> Iterator[Part]:
    index, wanted = index_title(results.run), results.config.regression
    field = f"the field in {Path(wanted.path).name}" if wanted.path else "the field"
    later = f", at a lag of {counted(wanted.lag, 'time step')}" if wanted.lag else ""
    dots = (
        "Dots mark the cells that are significant, allowing for autocorrelation. Of them, "
        f"{100 * results.config.false_discovery_rate:g}% are expected to be chance."
    )
    for name, series in (("regression", index), ("regression_on_modes", "each mode's score")):
        if (found := results.get(name)) is not None:
            caption = f"The change in {field} for one standard deviation of {series}{later}."
            yield Figure(name, f"{caption} {dots}", plot.regression_maps, found)
            dots = "Dots are as above."
    if (found := results.get("composites")) is not None:
        high, low = ("positive", "negative") if phases_of(found) else ("warm", "cold")
        is_reversed = bool(results.run.analyses["index"]["index"].attrs["warm_sign"] < 0)
        caption = (
            f"Composites: the mean maps of the {high} and the {low} seasons, in which {index} is "
            "over one standard deviation from its mean. Their linear part changes sign with the "
            f"index, and their nonlinear part does not. Each part's p is for its whole map. {dots} "
            f"{_WARM_WHEN_NEGATIVE if is_reversed else ''}"
            f"{high.capitalize()}: {', '.join(found['warm_season'].values)}. "
            f"{low.capitalize()}: {', '.join(found['cold_season'].values)}."
        )
        yield Figure("composites", caption, plot.composite_maps, found)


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
def _season_of_most_variance(index: xr.DataArray) -> list[int]:
    """The three months in whose mean the index varies most, which is Monahan's (2001) rule."""
    seasons = [[(first + n) % 12 + 1 for n in range(3)] for first in range(12)]
    return max(seasons, key=lambda months: float(seasonal_means(index, months).var()))
