"""An NLPCA fit's results in sentences that can be quoted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from nlpca.core.autoencoder.selection import LEAST_CANDIDATES, NEGLIGIBLE_GAIN, Reason
from nlpca.core.autoencoder.significance import SIGNIFICANCE_LEVEL
from nlpca.preprocess.samples import Samples
from nlpca.times.calendar import is_dates

Row = Mapping[Any, Any]

# A smaller share of values at a bound bends nothing, and rounding can give it.
_MANY_AT_A_BOUND = 0.02
# Shares of the field's variance: a bend that holds less is slight, and one that holds more is deep.
_SLIGHT, _DEEP = 0.01, 0.25
_N_YEARS_NAMED = 3
_LEAST_P_SHOWN = 0.001
_LEAST_LOCKING = 0.5

_SHAPES = {"arch": "an arch", "S": "an S", "horseshoe": "a horseshoe", "ring": "a ring"}
_UNEVEN = "is skewed, has heavy tails or grows along the mode"

_FAILED_TEST = {
    Reason.NOISE: (
        "Any bend may be chance: linear Gaussian noise with the data's spectrum can bend as much "
        "({p})."
    ),
    Reason.ONE_EPISODE: (
        "The bend rests on {influential} alone: without that, noise bends as much ({p}). Check "
        "the data there."
    ),
    Reason.TREND: (
        "The bend follows a trend or a step: without a quadratic trend, noise bends as much ({p}). "
        "The option detrend=2 would remove it."
    ),
    Reason.UNEVEN_NOISE: f"Any bend may be chance: noise that {_UNEVEN} can bend as much ({{p}}).",
}
_NO_NETWORK = {
    Reason.NO_AGREEMENT: "different networks bend in different ways",
    Reason.NO_GAIN: "the shapes on which the networks agree explain no more than PCA",
    Reason.NO_CANDIDATES: "every network did worse on held-out samples than on the others",
    Reason.LINEAR_WIDTH: "the option hidden allows only networks too narrow to bend",
}


def findings(summary: xr.Dataset, test: xr.Dataset) -> list[str]:
    """The `verdicts`, and any `bound_warning`."""
    return [*verdicts(summary, test), *bound_warning(summary.isel(mode=0))]


def verdicts(summary: xr.Dataset, test: xr.Dataset) -> list[str]:
    """A few plain sentences for each mode of `NLPCA.summary()` and `NLPCA.significance()`."""
    paragraphs = []
    for number, row in summary.to_dataframe().to_dict("index").items():
        if "period" in row:
            sentences = _loop(number, row)
        elif row["linear"]:
            sentences = _linear(number, row)
            if number == 1 and "field" in test.dims:
                sentences.append("One field may still bend on its own: fit each alone to see.")
        else:
            sentences = _curved(number, row, test.sel(mode=number))
        paragraphs.append(" ".join(sentences))
    return paragraphs


def influential_years(test: xr.Dataset) -> dict[int, float]:
    """The years that one mode's bend rests on most, with the share that it loses without each."""
    if "influence" not in test:
        return {}
    lost = test["influence"].to_series()
    return dict(lost[lost > 0].nlargest(_N_YEARS_NAMED).items())


def p_text(p_value: float) -> str:
    """Such as "p = 0.03". A formula's far tail is not to be trusted, and gives "p < 0.001"."""
    return f"p < {_LEAST_P_SHOWN}" if p_value < _LEAST_P_SHOWN else f"p = {p_value:.2g}"


def loop_findings(test: Row) -> str:
    """The result of `loop_test`, in sentences."""
    if np.isnan(test["p_value"]):
        return "It is untested: only mode 1 is, given 20 times or more with some in a row."
    p = p_text(test["p_value"])
    if test["p_value"] > SIGNIFICANCE_LEVEL:
        return (
            "Any cycle may be chance: the PCs turn in one direction no more than noise can "
            f"({p}). A standing oscillation, which does not turn, would not show."
        )
    length, unit = test["unit"].split() if test["unit"][0].isdigit() else (1, test["unit"])
    best, low, high = (float(length) * test[key] for key in ("period", "period_low", "period_high"))
    period = f"{best:.1f} {unit} (90% interval: {low:.1f} to {high:.1f})"
    pace = "no clear period" if np.isnan(low) else f"a period of {period}"
    follows = "follows" if test["locking"] >= _LEAST_LOCKING else "does not follow"
    return f"The PCs turn in one direction ({p}), with {pace}. Mode 1 {follows} that cycle."


def bound_warning(row: Row) -> list[str]:
    """A warning if many values equal the field's least or greatest."""
    share = float(row["share_at_bound"])
    warning = (
        f"About {share:.0%} of the values sit at one bound, as rain, sea ice and gaps stored as "
        "zero do. Such a bound can bend linear data by itself."
    )
    return [warning] if share >= _MANY_AT_A_BOUND else []


def mode_name(number: int, row: Row) -> str:
    """What a sentence that starts with this row of the summary calls it."""
    return f"Mode {number}" if row["dimensions"] == 1 else f"The {int(row['dimensions'])}-D fit"


def describe_rows(samples: Samples, rows: np.ndarray) -> str:
    """The dates or labels of a run of rows, such as "1997", "1997-12" or "sample 3 to 9"."""
    frame, parts = samples.frame, []
    places = np.unravel_index(samples.positions[rows], frame.shape)
    for dim, place in zip(frame.dims, places, strict=True):
        if len(np.unique(place)) in (0, frame.sizes[dim]):
            continue
        ends = frame[dim][[place.min(), place.max()]]
        if not is_dates(ends):
            parts.append(f"{dim} {' to '.join(dict.fromkeys(map(str, ends.values)))}")
            continue
        per_year = samples.steps_per_year or 12
        is_year = per_year == 1 or (per_year == 12 and ends.dt.month.values.tolist() == [1, 12])
        style = "%Y" if is_year else "%Y-%m" if per_year <= 12 else "%Y-%m-%d"
        parts.append(" to ".join(dict.fromkeys(ends.dt.strftime(style).values)))
    return ", ".join(parts)


def _linear(number: int, row: Row) -> list[str]:
    headline = f"{_headline(number, row, 'linear')}."
    if row["reason"] in _FAILED_TEST:
        return [headline, _failed_test(row), *_least_bend(row)]
    cause = _NO_NETWORK[row["reason"]]
    no_curve = f"No curve was found, because {cause}."
    if np.isnan(row["p_value"]):
        return [headline, no_curve, "It is untested against noise."]
    if row["failed_test"]:
        return [headline, no_curve, _failed_test(row), *_least_bend(row)]
    return [
        headline,
        f"The data are not linear Gaussian noise ({p_text(row['p_value'])}), but no reproducible "
        f"curve was found, because {cause}.",
    ]


def _curved(number: int, row: Row, test: xr.Dataset) -> list[str]:
    is_shown = row["p_value"] <= SIGNIFICANCE_LEVEL
    # Networks gain on noise too, and by chance amounts. The tested shape does neither.
    size = test["gain"].item() if is_shown else row["gain"]
    headline = _headline(number, row, "slightly curved" if size < _SLIGHT else "curved")
    straight = "PCA" if number == 1 else "a straight line through what the earlier modes leave"
    sentences = [f"{headline}, against {row['fev'] - row['gain']:.1%} for {straight}."]
    if is_shown:
        sentences += [*_passed_test(row, test), *_years(test)]
    elif row["failed_test"]:
        kept = "The options keep this curve, but the test against noise does not back it."
        sentences += [kept, _failed_test(row)]
    else:
        sentences.append("It is untested against noise.")
    return [*sentences, *_fields(test), _agreement(row)]


def _loop(number: int, row: Row) -> list[str]:
    share = f"explains {row['fev']:.1%} of the variance"
    if row["linear"]:
        no_loop = f"No loop was found, because {_NO_NETWORK[row['reason']]}."
        return [f"Mode {number} is linear, and {share}.", no_loop, loop_findings(row)]
    return [f"Mode {number} is a closed loop, and {share}.", loop_findings(row), _agreement(row)]


def _headline(number: int, row: Row, finding: str) -> str:
    if row["verdict"] == "marginal":
        finding += ", on marginal evidence"
    return f"{mode_name(number, row)} is {finding}, and explains {row['fev']:.1%} of the variance"


def _passed_test(row: Row, test: xr.Dataset) -> list[str]:
    bend, p = "The bend", p_text(row["p_value"])
    if row["shape"]:
        bend += (
            f", {_SHAPES[row['shape']]} that holds {_share(test['gain'].item())} of the variance,"
        )
    if np.isnan(test["p_mean_bend"]):
        return [
            f"{bend} is significant: linear Gaussian noise seldom bends as much ({p}).",
            f"An earlier release made this fit, and did not test it against noise that {_UNEVEN}.",
        ]
    finding = "only just significant" if row["verdict"] == "marginal" else "significant"
    return [f"{bend} is {finding} ({p}): noise seldom bends as much, even if it {_UNEVEN}."]


def _failed_test(row: Row) -> str:
    sentence = _FAILED_TEST[row["failed_test"]]
    return sentence.format(p=p_text(row["p_value"]), influential=row["influential"])


def _least_bend(row: Row) -> list[str]:
    if row["least_bend"] >= _DEEP:
        return ["This record could hide even a deep arch."]
    sentence = (
        f"To have an even chance of being found, an arch would have to hold about "
        f"{_share(row['least_bend'])} of the variance."
    )
    # Where PCA leaves nothing, there is no noise to hide a bend.
    return [sentence] if row["least_bend"] > NEGLIGIBLE_GAIN else []


def _years(test: xr.Dataset) -> list[str]:
    losses = [f"{lost:.0%} without {year}" for year, lost in influential_years(test).items()]
    return [f"The years that matter most: it shrinks by {', '.join(losses)}."] if losses else []


def _fields(test: xr.Dataset) -> list[str]:
    if "field_gain" not in test:
        return []
    parts = []
    columns = (test[name].values for name in ("field", "field_gain", "field_p_value"))
    for name, gain, p in zip(*columns, strict=True):
        outcome = "significant" if p <= SIGNIFICANCE_LEVEL else "not significant"
        tested = "untested" if np.isnan(p) else f"{outcome}, {p_text(p)}"
        parts.append(f"{100 * gain:z.1f} points in {name} ({tested})")
    return [f"Field by field, the bend gains {'; '.join(parts)}."]


def _agreement(row: Row) -> str:
    count, networks = row["n_candidates"], "networks that passed validation"
    near = f"{round(row['agreement'] * count)} of the {count} {networks}"
    if count < LEAST_CANDIDATES:
        return f"It is not robust: that takes {LEAST_CANDIDATES} {networks}, and it has {count}."
    if row["n_settings"] > 1:
        doubt = "" if row["robust"] else ", so its exact course is uncertain"
        return f"{near} lie near this fit{doubt}."
    setting = f"at L = {row['width']} and a penalty of {row['penalty']:g}"
    if row["robust"]:
        return f"It is robust {setting}: there {near} find the same shape."
    return f"It is not robust {setting}: there the {count} {networks} do not agree on its shape."


def _share(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else f"{100 * share:.1g}%"
