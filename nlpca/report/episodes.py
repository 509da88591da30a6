"""Months and events compared in a model's scores, and a forecast verified there."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import xarray as xr

from nlpca import plot
from nlpca.plot.canvas import phase_styles
from nlpca.report.document import Figure, Part, Section, Table
from nlpca.runs.index import phases_defined
from nlpca.runs.results import Results
from nlpca.runs.wording import SKILL_MEANS, as_text


def sections(results: Results) -> Iterator[Section]:
    """Analogues are folded unless they were asked for, and so are the events of a single score."""
    yield Section("How good is the ensemble forecast?", _forecast(results))
    has_plane = results["scores"].sizes["mode"] > 1
    if (found := results.get("analogues")) is not None:
        is_asked = results.config.analogues.of is not None or "new_scores" in results
        caption = f"The analogues of {found.when}: those nearest to it in the model's scores."
        parts: list[Part] = [*one_mode_only(results["scores"]), Table(caption, analogues(found))]
        if "composite" in found and (is_asked or has_plane):
            caption = f"The map of {found.when}, and the mean of its analogues."
            parts.append(Figure("analogues", caption, plot.analogue_maps, found))
        yield Section(f"What is most like {found.when}?", parts, folded=not is_asked)
    if "event_distances" in results:
        yield Section("Which events are alike?", _events(results, has_plane), folded=not has_plane)


def analogues(found: xr.Dataset) -> pd.DataFrame:
    """The columns that every table of analogues starts with."""
    return pd.DataFrame({"analogue": found["name"].values, "distance": found["distance"].values})


def one_mode_only(scores: xr.DataArray) -> Iterator[str]:
    """What nearness means, if a single score is all that places a sample."""
    if scores.sizes["mode"] == 1:
        what = "phase" if scores.attrs.get("units") == "radians" else "strength"
        yield f"With a single mode, samples match only in {what}, and may differ in pattern."


def _events(results: Results, has_plane: bool) -> Iterator[Part]:
    if "classification" not in results:  # whose section says so
        yield phases_defined(results.run)
    yield " ".join(
        ["Each event is placed by the scores around its peak.", *one_mode_only(results["scores"])]
    )
    if has_plane:
        caption = "The distance between each two events in the model's scores. Near 0 is alike."
        yield Figure("event_distances", caption, plot.event_distances, results["event_distances"])
    if (types := results.get("event_types")) is None:
        return
    events = types[["name", "event_type"]].to_dataframe()
    by_type = events.groupby("event_type")["name"].agg(", ".join)
    found = "Each phase has too few events to test that."
    if phase := types["verdict_phase"].item():
        name, _ = phase_styles(results["events"])[phase]
        found = (
            f"The verdict on the more clustered phase, {name}, is: "
            f"{types['verdict'].item()} (p = {types['p_value'].item():.2g})."
        )
    caption = f"Types of event, by k-means, which finds types whether or not there are any. {found}"
    yield Table(caption, {"type": by_type.index, "events": by_type.values})
    if has_plane and "composite" in types:
        yield Figure("event_types", "The mean map of each type.", plot.event_type_maps, types)


def _forecast(results: Results) -> Iterator[Part]:
    if (forecast := results.get("forecast")) is None:
        return
    yield (
        f"Each member in {Path(results.config.forecast.path or '').name} was given scores by the "
        "fitted model. The spread is the members' distance from their mean. A useful forecast has "
        "that mean nearer to the observation than climatology is, and a reliable one has a spread "
        "about as large as that distance."
    )
    caption = "The forecast's spread and its distance from the observations, by lead."
    yield Figure("forecast_skill", caption, plot.forecast_skill, forecast)
    columns = {
        "spread": "spread",
        "distance": "mean to observation",
        "climatology_distance": "climatology to observation",
    }
    table = forecast.reset_coords(drop=True)[list(columns)].to_dataframe().rename(columns=columns)
    caption = "The same distances, in the scores' units. A dash means no observation yet."
    if "phase_share" in forecast:
        shares, styles = forecast["phase_share"], phase_styles(forecast)
        later = f", {shares.attrs['lead']} months later" if shares.attrs["lead"] else ""
        caption += f" Then the share of the members that the classifier puts in each phase{later}."
        shares = shares.to_pandas().rename(columns=lambda phase: styles[phase][0])
        table = table.join(shares.map(as_text, style=".0%"))
    yield Table(caption, table.reset_index())
    if "skill" in forecast:
        caption = f"The skill for mode 1's score, beside two baselines. {SKILL_MEANS}"
        yield Figure("skill_by_lead", caption, plot.skill_by_lead, forecast)
    if results.has_trajectory("the figure forecast_members"):
        caption = "Each member's path through the scores of modes 1 and 2, over the record."
        paths = results["forecast_scores"], results.observed
        yield Figure("forecast_members", caption, plot.forecast_members, *paths)
