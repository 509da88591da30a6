"""Has a record separate regimes, and how many?"""

import xarray as xr

import nlpca
from benchmarks.claims import Trial
from benchmarks.null_records import CURVES, NULLS, WAVES, standing_wave
from benchmarks.regime_records import ONE_PEAK, THREE_STATES


def strong_wave(seed: int) -> xr.DataArray:
    """Its crests and troughs are true peaks of the density."""
    return standing_wave(seed, noise=0.4, period=28.3)


def peaks(record: xr.DataArray) -> tuple[bool, bool]:
    """The count of peaks depends on none of these options, which only save time."""
    model = nlpca.Regimes(n_regimes=2, n_starts=1, n_surrogates=19).fit(record)
    count = model.summary()["n_peaks"].item()
    return count > 1, count == 3


TRIAL = Trial(
    covers=["Regimes.summary"],
    claims=["`Regimes`: separate regimes", "`Regimes`: three separate regimes"],
    ask=peaks,
    nulls=NULLS | CURVES | WAVES | ONE_PEAK | {"strong standing wave": strong_wave},
    true=THREE_STATES,
    n_records=40,
)
