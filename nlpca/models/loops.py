"""Whether a closed curve is an oscillation. Noise goes round a loop too, but in both directions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nlpca.errors import InputError
from nlpca.statistics.oscillations import oscillation
from nlpca.statistics.turning import SIGNIFICANCE_LEVEL

_NUMBERS = ("p_value", "period", "period_low", "period_high")
_LEAST_LOCKING = 0.5


def loop_test(model: Any) -> dict[str, Any]:
    """What `oscillation` finds in a circular NLPCA's PCs, or NaN if they are too few or scattered.

    The PCs are taken before any lags, since lagged noise always turns. No network enters, so no
    seed can change p or the period. `locking` is the length of the mean of exp(i (angle - phase)):
    1 if mode 1's angle keeps in step with the oscillation's phase, and 0 if the two are unrelated.
    """
    lagged = model.preprocessor_.lagged
    pcs = (lagged.basis.scores if lagged else model.estimator_.pcs_)[:, : model.n_eofs].numpy()
    samples = lagged.samples if lagged else model.samples_
    try:
        found = oscillation(samples.label(pcs, mode=np.arange(pcs.shape[1])))
    except InputError:
        return dict.fromkeys([*_NUMBERS, "locking"], np.nan) | {"unit": ""}
    phase = samples.unlabel(found["phase"])[lagged.windows[:, 0] if lagged else slice(None)]
    angle = model.estimator_.scores_[:, 0].numpy()
    locking = max(abs(np.exp(1j * (way * angle - phase)).mean()) for way in (1, -1))
    numbers = {name: found[name].item() for name in _NUMBERS}
    return numbers | {"locking": float(locking), "unit": found["period"].units}


def loop_findings(test: Mapping[str, Any]) -> str:
    """The result of `loop_test`, in sentences."""
    p_value, period, low, high = (test[name] for name in _NUMBERS)
    if np.isnan(p_value):
        return "It is untested: only mode 1 is, given 20 times or more with some in a row."
    if p_value > SIGNIFICANCE_LEVEL:
        return (
            "Any cycle may be chance: the PCs turn in one direction no more than noise can "
            f"(p = {p_value:.2g}). A standing oscillation, which does not turn, would not show."
        )
    # The test's tail is approximate, so the size of a very small p means little.
    p = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
    pace = f"a period of {period:.1f} {test['unit']} (90% interval: {low:.1f} to {high:.1f})"
    if np.isnan(low):
        pace = "no clear period"
    follows = "follows" if test["locking"] >= _LEAST_LOCKING else "does not follow"
    return f"The PCs turn in one direction ({p}), with {pace}. Mode 1 {follows} that cycle."
