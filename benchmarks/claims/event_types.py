"""Do the events of one phase fall into separate types?"""

import xarray as xr

import nlpca
from benchmarks.claims import Trial
from benchmarks.null_records import NULLS, red


def verdicts(record: xr.DataArray) -> tuple[bool, bool]:
    """The events are those of the first series."""
    scores, events = record.rename(series="mode"), nlpca.enso_events(record[:, 0])
    found = nlpca.event_types(scores, events, n_types=2)
    return found["n_peaks"].item() > 1, found["p_value"].item() <= 0.05


def two_types(seed: int) -> xr.DataArray:
    """150 years. In every other four years, the second series lies 8 of its deviations higher."""
    record = red(seed, 1800)
    record.values[:, 1] += 8 * record.values[:, 1].std() * (record["time.year"].values // 4 % 2)
    return record


TRIAL = Trial(
    covers=["event_types"],
    claims=["`event_types`: separate types", "`event_types`: more clustered than noise"],
    ask=verdicts,
    nulls={name: NULLS[name] for name in ("red", "smoothed", "red plus white")}
    | {"red over 150 years": lambda seed: red(seed, 1800)},
    true={"two types": two_types},
    n_records=40,
)
