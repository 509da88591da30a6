"""The sentences and tables of a forecast's report."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from nlpca.models.forecaster import Forecaster
from nlpca.plot.canvas import described, phase_styles
from nlpca.report.cautions import MUCH_OF_A_SERIES, trend_share
from nlpca.report.document import Table
from nlpca.runs.index import boxes_defined
from nlpca.runs.wording import as_text, counted, fit_title, listing
from nlpca.times.calendar import describe_span, month_name, month_number

_HEADINGS = {
    "correlation": "correlation",
    "rmse": "RMSE",
    "crps": "CRPS",
    "brier_skill": "Brier skill",
}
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


def outlook(forecast: xr.Dataset, model: Forecaster) -> str:
    """The forecast at the middle lead."""
    middle, styles = _at_middle_lead(forecast), phase_styles(forecast)
    chances = listing(
        f"{middle['probability'].sel(phase=phase).item():.0%} for {name}"
        for phase, (name, _) in styles.items()
    )
    mean, low, high = (middle[name].item() for name in ("forecast", "low", "high"))
    threshold = forecast.attrs["threshold"]
    return (
        f"From the data up to {_month(forecast['time'])}, the forecast of "
        f"{described(forecast['forecast'])} for {_month(middle['valid_time'])} is {mean:z.2f}, "
        f"with a 90% interval from {low:z.2f} to {high:z.2f}. The chances for that month are "
        f"{chances}, where a phase begins at ±{threshold:g}. {_target_defined(model)}"
    ).strip()


def record(result: xr.Dataset, forecast: xr.Dataset) -> str:
    """How such forecasts did at the middle lead, all year and from the season of this one."""
    middle = _at_middle_lead(result)
    r = {str(x["model"].item()): as_text(x.item(), "z.2f") for x in middle["correlation"]}
    season = forecast["time"].dt.season.item()
    own = middle["skill"].sel(model="forecast", measure="correlation", season=season).item()
    return (
        f"In years left out of the fit, forecasts at this lead of "
        f"{counted(middle['lead'].item(), 'month')} have a correlation of {r['forecast']} with "
        f"what happened, against {r['persistence']} for assuming that the latest value persists."
    ) + (
        f" For those that start in {_SEASONS[season]}, as this one does, it is {own:z.2f}."
        if np.isfinite(own)
        else ""
    )


def cautions(model: Forecaster, result: xr.Dataset) -> Iterator[str]:
    if (better := _leads_with_skill(result)) is None:
        yield "The test is too short to say whether the forecasts beat simpler ones."
    elif len(others := np.setdiff1d(result["lead"], better)):
        leads = "every lead" if not len(better) else _leads(others)
        yield f"At {leads}, the test does not show that the forecasts beat all the simpler ones."
    if (held := _coverage(result)) < _LEAST_COVERAGE:
        yield f"The 90% interval is too narrow: it held only {held:.0%} of the observations."
    target = model.target_.dropna("time")
    if (share := trend_share(target.values, month_number(target["time"]))) >= MUCH_OF_A_SERIES:
        yield (
            f"A trend explains {share:.0%} of the index's variance. That raises the correlations, "
            "and the skill against climatology, without any skill from year to year."
        )


def held_out_skill(result: xr.Dataset, until: object) -> Iterator[str]:
    """How the skill was measured, and where it beats the baselines."""
    yield (
        f"Forecasts were made from each month of {describe_span(result['time'])}, "
        f"{_split(result, until)}. They are set against three simpler baselines: persistence keeps "
        "the latest value, climatology gives the long-term mean, and a linear inverse model "
        "advances the field's leading patterns by their month-to-month regression."
    )
    if (better := _leads_with_skill(result)) is not None and len(better):
        yield f"With 95% confidence, their error is below all three's at {_leads(better)}."


def coverage(result: xr.Dataset) -> str:
    return f"Over all leads, the 90% interval held {_coverage(result):.0%} of the observations."


def methods(model: Forecaster, result: xr.Dataset, until: object) -> Iterator[str]:
    count, kind = model.scores().sizes["mode"], type(model.embedding_).__name__
    method = _EMBEDDINGS.get(kind, kind)
    yield (
        f"We forecast {model.target_.attrs['long_name']} at {_leads(model.sorted_leads)} by kernel "
        f"ridge regression on {counted(count, 'mode')} of {method}, at lags of "
        f"{listing(model.lags)} months. {_target_defined(model)}"
    ).strip()
    yield (
        "The kernel was the sum of a linear and a Gaussian one, modulated by the season. The ridge "
        f"({model.regression_.ridge:g}) and the variance of each Gaussian forecast came from "
        "held-out blocks of the training years."
    )
    yield (
        f"Skill was measured {_split(result, until)}, "
        "against persistence, climatology and a linear inverse model. Intervals for the "
        "differences come from a jackknife over blocks of years."
    )


def forecast_table(forecast: xr.Dataset) -> Table:
    table = {
        "lead": forecast["lead"].values,
        "month": list(map(month_name, month_number(forecast["valid_time"]))),
        **{name: forecast[name].values for name in ("forecast", "low", "high")},
    }
    for phase, (name, _) in phase_styles(forecast).items():
        table[name] = [f"{p:.0%}" for p in forecast["probability"].sel(phase=phase).values]
    caption = "Each month's forecast, its 90% interval, and the chance of each phase in that month."
    return Table(caption, table)


def skill_table(results: dict[str, xr.Dataset]) -> Table:
    """Each fit's skill, and the baselines' of the first."""
    first = next(iter(results.values()))
    rows = {fit_title(name): result.sel(model="forecast") for name, result in results.items()}
    rows |= {name.replace("_", " "): first.sel(model=name) for name in first["baseline"].values}
    table = pd.DataFrame(
        {"lead": int(lead), "forecast": name}
        | {heading: own[key].sel(lead=lead).item() for key, heading in _HEADINGS.items()}
        | {"inside the 90% interval": as_text(own["coverage"].sel(lead=lead).item(), ".0%")}
        for name, own in rows.items()
        for lead in _few_leads(own)
    )
    return Table(
        "The skill in years left out of the fit.", table.sort_values("lead", kind="stable")
    )


def difference_table(result: xr.Dataset) -> Table:
    def cell(**where: object) -> str:
        ends = (f"difference{end}" for end in ("", "_low", "_high"))
        values = (result[name].sel(where | {"season": "all"}).item() for name in ends)
        mean, low, high = (as_text(value, "z.2f") for value in values)
        return mean if low == "-" else f"{mean} ({low} to {high})"

    rows = [
        {"lead": str(lead), "baseline": name.replace("_", " ")}
        | {text: cell(lead=lead, baseline=name, measure=key) for key, text in _HEADINGS.items()}
        for lead in _few_leads(result)
        for name in result["baseline"].values
    ]
    return Table("The model's skill less each baseline's, with 95% intervals.", rows)


def season_table(result: xr.Dataset) -> Table:
    skill = result["skill"].sel(model="forecast", measure="correlation", lead=_few_leads(result))
    table = skill.to_pandas().add_prefix("lead ").reset_index()
    return Table("The correlation by the season of the last month seen.", table)


def analogue_table(analogues: xr.Dataset) -> Table:
    leads = [0, *_few_leads(analogues.isel(lead=slice(1, None)))]
    followed = analogues["followed"].sel(lead=leads).to_pandas().add_prefix("index at lead ")
    table = analogues[["name", "distance"]].to_dataframe()[["name", "distance"]].join(followed)
    caption = (
        f"The past months whose leading patterns were most like those of {analogues.attrs['when']}"
        ", nearest first, and what the index did next. The forecast is not made from them."
    )
    return Table(caption, table.rename(columns={"name": "month"}))


def _target_defined(model: Forecaster) -> str:
    if isinstance(model.target, xr.DataArray):
        return ""
    box = "3.4" if model.target is None else model.target
    return f"The index is {boxes_defined(box, model.minus)}."


def _split(result: xr.Dataset, until: object) -> str:
    if until is not None:
        return f"with everything fitted to the data up to {until}"
    return (
        f"with everything refitted without each of {int(result['fold'].max()) + 1} blocks of years"
    )


def _leads_with_skill(result: xr.Dataset) -> np.ndarray | None:
    """Where the CRPS is surely below every baseline's. None if the test is too short to tell."""
    highs = result["difference_high"].sel(measure="crps", season="all")
    return (
        None if highs.isnull().all() else result["lead"].values[(highs < 0).all("baseline").values]
    )


def _leads(leads: Any) -> str:
    """Such as 'leads of 2 to 11 months'."""
    if len(leads) == 1:
        return f"a lead of {counted(leads[0], 'month')}"
    is_run = len(leads) > 2 and (np.diff(leads) == 1).all()
    return f"leads of {f'{leads[0]} to {leads[-1]}' if is_run else listing(leads)} months"


def _coverage(result: xr.Dataset) -> float:
    return result["coverage"].sel(model="forecast").mean().item()


def _at_middle_lead(result: xr.Dataset) -> xr.Dataset:
    return result.isel(lead=(result.sizes["lead"] - 1) // 2)


def _few_leads(result: xr.Dataset) -> np.ndarray:
    """Up to four of the leads, evenly spread: 3, 6, 9 and 12 of twelve."""
    leads = result["lead"].values
    return np.unique(leads[np.ceil(len(leads) * np.arange(1, 5) / 4).astype(int) - 1])


def _month(date: xr.DataArray) -> str:
    return month_name(int(month_number(date)))
