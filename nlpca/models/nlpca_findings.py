"""An NLPCA fit's results in sentences that can be quoted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from nlpca.core.autoencoder.selection import LEAST_CANDIDATES, Reason
from nlpca.preprocess.samples import Samples
from nlpca.times.calendar import is_dates

Row = Mapping[Any, Any]

# A smaller share of values at a bound bends nothing, and rounding can give it.
_MANY_AT_A_BOUND = 0.02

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
}
_NO_NETWORK = {
    Reason.NO_AGREEMENT: "different networks bend in different ways",
    Reason.NO_GAIN: "the shapes on which the networks agree explain no more than PCA",
    Reason.NO_CANDIDATES: "every network did worse on held-out samples than on the others",
    Reason.LINEAR_WIDTH: "the option hidden allows only networks too narrow to bend",
}


def findings(summary: xr.Dataset) -> list[str]:
    """The `verdicts` on `NLPCA.summary()`, and any `bound_warning`."""
    return [*verdicts(summary), *bound_warning(summary.isel(mode=0))]


def verdicts(summary: xr.Dataset) -> list[str]:
    """A few plain sentences for each row of `NLPCA.summary()`."""
    return [
        " ".join((_linear if row["linear"] else _curved)(number, row))
        for number, row in summary.to_dataframe().to_dict("index").items()
    ]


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
    sentences = [
        f"{mode_name(number, row)} is linear, and explains {row['fev']:.1%} of the variance."
    ]
    if row["reason"] in _FAILED_TEST:
        return [*sentences, _failed_test(row)]
    cause = _NO_NETWORK[row["reason"]]
    if row["failed_test"] or np.isnan(row["p_value"]):
        return [*sentences, f"No curve was found, because {cause}.", _test(row)]
    return [
        *sentences,
        f"The data are not linear Gaussian noise ({_p(row)}), but no reproducible curve was found, "
        f"because {cause}.",
    ]


def _curved(number: int, row: Row) -> list[str]:
    straight = "PCA" if number == 1 else "a straight line through what the earlier modes leave"
    sentences = [
        f"{mode_name(number, row)} is curved, and explains {row['fev']:.1%} of the variance, "
        f"against {row['fev'] - row['gain']:.1%} for {straight}."
    ]
    if row["failed_test"]:
        sentences.append(
            "The options keep this curve, but the test against noise does not back it."
        )
    return [*sentences, _test(row), _robustness(row)]


def _test(row: Row) -> str:
    if np.isnan(row["p_value"]):
        return "It is untested against noise."
    if row["failed_test"]:
        return _failed_test(row)
    return f"The bend is significant: linear Gaussian noise seldom bends as much ({_p(row)})."


def _failed_test(row: Row) -> str:
    return _FAILED_TEST[row["failed_test"]].format(p=_p(row), influential=row["influential"])


def _robustness(row: Row) -> str:
    count = row["n_candidates"]
    networks = "networks that passed validation"
    if row["robust"]:
        agreeing = round(row["agreement"] * count)
        return f"It is robust: {agreeing} of the {count} {networks} find the same shape."
    if count < LEAST_CANDIDATES:
        return f"It is not robust: that takes {LEAST_CANDIDATES} {networks}, and it has {count}."
    return f"It is not robust: the {count} {networks} do not agree on its shape."


def _p(row: Row) -> str:
    return f"p = {row['p_value']:.2g}"
