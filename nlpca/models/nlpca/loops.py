"""Whether a closed curve is an oscillation. Noise goes round a loop too, but in both directions."""

from typing import Any

import numpy as np

from nlpca.errors import InputError
from nlpca.statistics.oscillations import oscillation

_NUMBERS = ("p_value", "period", "period_low", "period_high")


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
