"""Has a record separate regimes, and how many?"""

from functools import partial

import xarray as xr

import nlpca
from benchmarks.claims import Trial
from benchmarks.null_records import CURVES, NULLS, WAVES, red, skewed, standing_wave
from benchmarks.regime_records import ONE_PEAK, THREE_STATES

OTHERS = {
    # Its crests and troughs are true peaks of the density.
    "strong standing wave": partial(standing_wave, noise=0.4, period=28.3),
    # Few samples of many series have a gap in some direction.
    "70 white months": partial(red, n_months=70, memory=0.05),
    "120 skewed months": lambda seed: skewed(seed)[:120],
}


def peaks(record: xr.DataArray) -> tuple[bool, bool]:
    """The count of peaks depends on none of these options, which only save time."""
    model = nlpca.Regimes(n_regimes=2, n_starts=1, n_surrogates=19).fit(record)
    count = model.summary()["n_peaks"].item()
    return count > 1, count == 3


TRIAL = Trial(
    covers=["Regimes.summary"],
    claims=["`Regimes`: separate regimes", "`Regimes`: three separate regimes"],
    ask=peaks,
    nulls=NULLS | CURVES | WAVES | ONE_PEAK | OTHERS,
    true=THREE_STATES,
    n_records=40,
)
