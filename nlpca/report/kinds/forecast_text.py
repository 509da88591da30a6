"""The sentences and tables of a forecast's report."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from nlpca.grids.cells import flat_areas
from nlpca.models.forecast.forecaster import Forecaster
from nlpca.models.forecast.outlook import embedded
from nlpca.plot.canvas import described
from nlpca.plot.forecast_charts import MEASURES, few_leads, forecast_phases
from nlpca.report import episodes
from nlpca.report.cautions import MUCH_OF_A_SERIES, trend_share
from nlpca.report.document import Table
from nlpca.runs.index import boxes_defined
from nlpca.runs.wording import as_text, counted, fit_title, listing, style_for
from nlpca.times.calendar import describe_span, month_name, month_number

_EMBEDDINGS = {
    "EOF": "principal component analysis",
    "Isomap": "isometric feature mapping (Tenenbaum et al. 2000)",
    "NLPCA": "nonlinear principal component analysis (Monahan 2001)",
}
_SEASONS = {
    "DJF": "December to February",
    "MAM": "March to May",
    "JJA": "June to August",
    "SON": "September to November",
}
_LEAST_COVERAGE = 0.85


def over_the_map(result: xr.Dataset) -> xr.Dataset:
    """A hindcast's measures as they are or, for maps, their area means.

    `has_skill` then becomes the share of the area.
    """
    if not (cells := result["forecast"].dims[2:]):
        return result
    verified = result["n_verified"].isel(lead=0, drop=True)
    areas = verified.copy(data=flat_areas(verified, cells).reshape(verified.shape))
    measures = result[["skill", "skill_by_month", "has_skill", "coverage", *MEASURES]]
    means = measures.weighted(areas * (verified > 0)).mean(cells)
    return means.assign_coords(baseline=result["baseline"]).assign_attrs(result.attrs)


def outlook(forecast: xr.Dataset, model: Forecaster) -> str:
    """The forecast at the middle lead."""
    middle, start = _at_middle_lead(forecast), f"From the data up to {_month(forecast['time'])}"
    name = described(forecast["forecast"])
    if model.definition_.is_field:
        return (
            f"{start}, maps of {name} are forecast at {_leads(model.sorted_leads)}, with 90% "
            "intervals. The measures of skill here are means over the area."
        )
    chances = listing(
        f"{middle['probability'].sel(phase=phase).item():.0%} for {words}"
        for phase, (words, _) in forecast_phases(forecast).items()
    )
    mean, low, high = (_amount(middle[name], model) for name in ("forecast", "low", "high"))
    if "threshold" in forecast.attrs:
        edges = f"a phase begins at ±{forecast.attrs['threshold']:g}"
    else:
        lower, upper = (_amount(middle[name], model) for name in ("lower_edge", "upper_edge"))
        edges = f"near normal for that time of year is from {lower} to {upper}"
    return (
        f"{start}, the forecast of {name} for {_month(middle['valid_time'])} is {mean}, with a 90% "
        f"interval from {low} to {high}. The chances for that month are {chances}, where {edges}. "
        f"{_target_defined(model)}"
    ).strip()


def record(result: xr.Dataset, forecast: xr.Dataset) -> str:
    """How such forecasts did at the middle lead, all year and from the season of this one."""
    middle = _at_middle_lead(over_the_map(result))
    r = {str(x["model"].item()): as_text(x.item(), "z.2f") for x in middle["correlation"]}
    season = forecast["time"].dt.season.item()
    own = middle["skill"].sel(model="forecast", measure="correlation", season=season).item()
    of_what = (
        "what happened" if "caution" in result.attrs else "the observed departures from normal"
    )
    text = (
        f"In years left out of the fit, forecasts at a lead of "
        f"{counted(middle['lead'].item(), 'month')} have a correlation of {r['forecast']} with "
        f"{of_what}, against {r['persistence']} for assuming that the latest persists."
    )
    if np.isfinite(own):
        text += f" For those that start in {_SEASONS[season]}, as this one does, it is {own:z.2f}."
    return text


def verdict(result: xr.Dataset) -> str:
    """Where the forecasts beat every baseline."""
    if "caution" in result.attrs:
        return result.attrs["caution"]
    if result["difference_high"].isnull().all():
        return "The test is too short to say whether the forecasts beat simpler ones."
    if not result["has_skill"].any():
        return (
            "At no lead does the test show that the forecasts beat all the simple baselines, which "
            "know the annual cycle, the trend and the target's own past."
        )
    if result["has_skill"].ndim > 1:
        shares = over_the_map(result)["has_skill"].sel(lead=few_leads(result))
        return (
            "The forecasts' error is surely below that of every simple baseline over "
            f"{listing(f'{share:.0%}' for share in shares.values)} of the area, at "
            f"{_leads(shares['lead'].values)}."
        )
    leads, better = result["lead"].values, result["has_skill"].values
    text = f"With 95% confidence, the error is below every baseline's at {_leads(leads[better])}."
    return text if better.all() else f"{text} At {_leads(leads[~better])} the test cannot tell."


def cautions(result: xr.Dataset) -> Iterator[str]:
    if (held := _coverage(result)) < _LEAST_COVERAGE:
        yield f"The 90% interval is too narrow: it held only {held:.0%} of the observations."
    if "normal" in result and result["normal"].ndim == 2:
        left = (result["observed"] - result["normal"]).isel(lead=0).dropna("time")
        months = month_number(left["time"])
        if (share := trend_share(left.values, (months - months.mean()) ** 2)) >= MUCH_OF_A_SERIES:
            yield (
                f"A curved trend explains {share:.0%} of the departures from normal, which raises "
                "the correlations. To remove it, train with data.detrend=2 or 3."
            )


def held_out_skill(result: xr.Dataset, until: object) -> str:
    """How the skill was measured."""
    made = f"Forecasts were made from each month of {describe_span(result['time'])}"
    if "caution" in result.attrs:
        return f"{made}, {_split(result, until)}. {result.attrs['caution']}"
    return (
        f"{made}, {_split(result, until)}. They are set against four simpler baselines. "
        "Climatology gives the month's normal, which is the target's annual cycle and trend; "
        "persistence adds the latest departure from normal; an autoregression uses the target's "
        "own last month and year; and a linear inverse model advances the field's leading patterns "
        "by their month-to-month regression."
    )


def coverage(result: xr.Dataset) -> str:
    return f"Over all leads, the 90% interval held {_coverage(result):.0%} of the observations."


def methods(model: Forecaster, result: xr.Dataset, until: object) -> Iterator[str]:
    count, kind = embedded(model, model.scores_).sizes["mode"], type(model.embedding_).__name__
    yield (
        f"We forecast {model.target_.attrs['long_name']} at {_leads(model.sorted_leads)} by kernel "
        f"ridge regression on {counted(count, 'mode')} of {_EMBEDDINGS.get(kind, kind)}, at lags "
        f"of {listing(model.lags)} months. {_target_defined(model)}"
    ).strip()
    yield (
        "The kernel was the sum of a linear and a Gaussian one, modulated by the season. The ridge "
        "and the forecasts' variance came from held-out blocks of the training years."
    )
    if library := model.library_:
        yield (
            f"To learn from climate models, as Ham et al. (2019) did, a seasonal ridge regression "
            f"on {counted(library.projection.shape[1], 'principal component')} was fitted to "
            f"{counted(library.n_starts, 'month')} of {counted(library.n_runs, 'run')}, each less "
            "its own annual cycle and trend, and its forecast was mixed with the kernel's."
        )
    if "caution" not in result.attrs:
        yield (
            "The target's annual cycle and trend were removed for each fit and added back to the "
            "forecasts, and its own last month and year were further predictors. All measures "
            "are of the departures."
        )
    baselines = listing(name.replace("_", " ") for name in result["baseline"].values)
    baselines = baselines.replace("model", "model (Penland and Sardeshmukh 1995)")
    yield (
        f"Skill was measured {_split(result, until)}, by the correlation, the root mean square "
        "error, the continuous ranked probability score (Gneiting and Raftery 2007) and the Brier "
        f"(1950) score. The baselines were {baselines}. Intervals for the differences come from a "
        "jackknife over blocks of years."
    )
    if model.definition_.is_field:
        yield "Maps of skill have a false discovery rate of 2.5% (Benjamini and Hochberg 1995)."


def forecast_table(forecast: xr.Dataset, model: Forecaster) -> Table:
    columns = ["forecast", "low", "high", *(["normal"] if "lower_edge" in forecast else [])]
    table = {
        "lead": forecast["lead"].values,
        "month": list(map(month_name, month_number(forecast["valid_time"]))),
        **{name: [_amount(value, model) for value in forecast[name]] for name in columns},
    }
    for phase, (name, _) in forecast_phases(forecast).items():
        table[name] = [f"{p:.0%}" for p in forecast["probability"].sel(phase=phase).values]
    caption = "Each month's forecast, its 90% interval, and the chance of each phase in that month."
    return Table(caption, table)


def skill_table(results: dict[str, xr.Dataset]) -> Table:
    """Each fit's skill, and the baselines' of the first."""
    results = {name: over_the_map(result) for name, result in results.items()}
    first = next(iter(results.values()))
    rows = {fit_title(name): result.sel(model="forecast") for name, result in results.items()}
    rows |= {name.replace("_", " "): first.sel(model=name) for name in first["baseline"].values}
    table = pd.DataFrame(
        {"lead": int(lead), "forecast": name}
        | {
            heading: as_text(own[key].sel(lead=lead).item(), style_for(first[key]))
            for key, heading in MEASURES.items()
        }
        | {"inside the 90% interval": as_text(own["coverage"].sel(lead=lead).item(), ".0%")}
        for name, own in rows.items()
        for lead in few_leads(own)
    )
    table = table.sort_values("lead", kind="stable")
    return Table("The skill in years left out of the fit.", table)


def difference_table(result: xr.Dataset) -> Table:
    def cell(**where: str) -> str:
        ends = (f"difference{end}" for end in ("", "_low", "_high"))
        values = (result[name].sel(where | {"season": "all"}).item() for name in ends)
        mean, low, high = (as_text(value, style_for(result[where["measure"]])) for value in values)
        return mean if low == "-" else f"{mean} ({low} to {high})"

    rows = [
        {"lead": str(lead), "baseline": name.replace("_", " ")}
        | {text: cell(lead=lead, baseline=name, measure=key) for key, text in MEASURES.items()}
        for lead in few_leads(result)
        for name in result["baseline"].values
    ]
    return Table("The model's skill less each baseline's, with 95% intervals.", rows)


def season_table(result: xr.Dataset) -> Table:
    skill = result["skill"].sel(model="forecast", measure="correlation", lead=few_leads(result))
    table = skill.to_pandas().add_prefix("lead ").reset_index()
    return Table("The correlation by the season of the last month seen.", table)


def analogue_table(analogues: xr.Dataset) -> Table:
    leads = [0, *few_leads(analogues.isel(lead=slice(1, None)))]
    followed = analogues["followed"].sel(lead=leads).to_pandas().add_prefix("index at lead ")
    table = episodes.analogues(analogues).join(followed.reset_index(drop=True))
    caption = (
        f"The past months whose leading patterns were most like those of {analogues.attrs['when']}"
        ", nearest first, and what the index did next. The forecast is not made from them."
    )
    return Table(caption, table, style_for(followed.values))


def _target_defined(model: Forecaster) -> str:
    if isinstance(model.target, xr.DataArray) or model.definition_.is_field:
        return ""
    box = "3.4" if model.target is None else model.target
    return f"The index is {boxes_defined(box, model.minus)}."


def _split(result: xr.Dataset, until: object) -> str:
    if until is not None:
        return f"with everything fitted to the data up to {until}"
    return (
        f"with everything refitted without each of {int(result['fold'].max()) + 1} blocks of years"
    )


def _amount(value: xr.DataArray, model: Forecaster) -> str:
    return format(value.item(), style_for(model.target_.std()))


def _leads(leads: Any) -> str:
    """Such as 'leads of 2 to 11 months'."""
    if len(leads) == 1:
        return f"a lead of {counted(leads[0], 'month')}"
    is_run = len(leads) > 2 and (np.diff(leads) == 1).all()
    return f"leads of {f'{leads[0]} to {leads[-1]}' if is_run else listing(leads)} months"


def _coverage(result: xr.Dataset) -> float:
    return over_the_map(result)["coverage"].sel(model="forecast").mean().item()


def _at_middle_lead(result: xr.Dataset) -> xr.Dataset:
    return result.isel(lead=(result.sizes["lead"] - 1) // 2)


def _month(date: xr.DataArray) -> str:
    return month_name(int(month_number(date)))
