"""How steady the default curve and its verdict are, and how small a bend can be found.

Run it with `python -m benchmarks.calibration [sst] [seeds] [shapes] [sizes]`. Nothing is timed.
False alarms are counted by `benchmarks.verdicts`.
"""

import sys
from collections import Counter
from typing import Any

import numpy as np
import xarray as xr

import nlpca
from benchmarks import known_truths as truths
from benchmarks.inputs import observed_file
from benchmarks.null_records import FIRST_SEED, SPREAD, red

MONAHAN = ((-19, 19), (125, -69))
TSENG = ((-30, 30), (120, -60))
TROPICS = ((-20, 20), (140, -80))
EQUATOR = ((-10, 10), (150, -80))

# The box, the years and the season. The choice of the curve was tuned on the first group alone.
SST_RECORDS = {
    "tuned on": [
        (MONAHAN, 1950, 1998, None),
        (MONAHAN, 1950, 1985, None),
        (MONAHAN, 1986, 2022, None),
        (MONAHAN, 1950, 2022, None),
        (MONAHAN, 1970, 1994, None),
        (MONAHAN, 1950, 2022, "DJF"),
        (MONAHAN, 1980, 2022, "DJF"),
        (MONAHAN, 1950, 2022, "SON"),
        (TROPICS, 1965, 2015, "JFM"),
    ],
    "kept out": [
        (TSENG, 1980, 2021, None),
        (TSENG, 1950, 2022, "NDJ"),
        (TROPICS, 1960, 2019, None),
        (TROPICS, 1955, 1990, None),
        (EQUATOR, 1975, 2010, None),
        (EQUATOR, 1995, 2019, None),
        (EQUATOR, 1950, 2022, "OND"),
        (TSENG, 1960, 2010, "JFM"),
        (EQUATOR, 1970, 2020, "FMA"),
        (TROPICS, 1978, 2002, None),
    ],
}


def sst(n_seeds: int = 5) -> None:
    """Mode 1 of ERSSTv5, from seed to seed."""
    if (file := observed_file()) is None:
        sys.exit("The SST records need NLPCA_DATA_DIR.")
    _row("Record", "", "Curved", "Turning, degrees", "Seeds' NMSD, %", "Gain, points", "Largest p")
    for group, records in SST_RECORDS.items():
        for (lat, lon), first, last, season in records:
            raw = nlpca.open_field(file, lat=lat, lon=lon, time=(str(first), str(last)))
            field = nlpca.Preparation(season=season).fit_transform(raw)
            fits = [nlpca.NLPCA(seed=seed).fit(field) for seed in range(n_seeds)]
            rows = [fit.summary() for fit in fits]
            _row(
                f"{lat[1]}S-{lat[1]}N, {first}-{last}, {season or 'monthly'}",
                group,
                f"{sum(not row['linear'].item() for row in rows)} of {n_seeds}",
                _span([truths.turning(fit) for fit in fits], ".0f"),
                f"{100 * truths.largest_nmsd(fits):.2f}",
                _span([100 * row["gain"].item() for row in rows], ".1f"),
                f"{max(row['p_value'].item() for row in rows):.3f}",
            )


def seeds(n_seeds: int = 20) -> None:
    """The verdict from seed to seed, on records whose bend is harder to trace than the tropics'."""
    if (file := observed_file()) is None:
        sys.exit("These records need NLPCA_DATA_DIR.")
    z500 = nlpca.open_field(file.with_name("era20c_z500_djf_daily_pcs_1900-2010.nc"))
    shared = xr.load_dataset(file.with_name("cmip6_sst_pcs_1850-2014.nc"))
    observed = xr.dot(shared["observed_pcs"], shared["eofs"]).rename(observed_time="time")
    observed = observed.sel(time=slice("1950", "2022"))
    records = {
        "Daily Z500 PCs, 11-day means": nlpca.Preparation(running_mean=11).fit_transform(z500),
        "Global SST, 1950-2022, detrended": nlpca.anomalies(observed, detrend=1),
    }
    _row("Record", "Verdicts", "p", "Networks near the curve, %")
    for name, field in records.items():
        rows = [nlpca.NLPCA(seed=seed).fit(field).summary().squeeze() for seed in range(n_seeds)]
        outcomes = Counter(
            tuple(f"{key}={row[key].item()}" for key in ("linear", "verdict", "robust"))
            for row in rows
        )
        _row(
            name,
            "; ".join(f"{count} x {', '.join(outcome)}" for outcome, count in outcomes.items()),
            _span([row["p_value"].item() for row in rows], ".3f"),
            _span([100 * row["agreement"].item() for row in rows], ".0f"),
        )


def shapes(n_sets: int = 10) -> None:
    """Known curves in noise, and the Lorenz attractor. It runs on nlpca 0.1 too."""
    _row("Shape", "Curved", "Mean distance from the truth", "Largest")
    for shape in truths.SHAPES:
        sets = (truths.points_near(shape, FIRST_SEED + n) for n in range(n_sets))
        fits = [nlpca.NLPCA(circular=shape == "ring").fit(points) for points in sets]
        distances = [truths.distance_from_truth(fit, shape) for fit in fits]
        curved = sum(not fit.summary()["linear"].item() for fit in fits)
        _row(shape, f"{curved} of {n_sets}", f"{np.mean(distances):.3f}", f"{max(distances):.3f}")
    for n_modes in (1, 2):
        models = (nlpca.NLPCA(n_modes=n_modes, modal=False, seed=seed) for seed in range(5))
        shares = [100 * model.fit(nlpca.lorenz63()).summary()["fev"].item() for model in models]
        _row(f"Lorenz-63, {n_modes}-D", f"{_span(shares, '.1f')}% of the variance")


def sizes(n_sets: int = 100) -> None:
    """How often an arch of the size `least_bend`, or of a multiple of it, is found in red noise."""
    multiples = (0.25, 1, 4)
    _row("Record", "Median least_bend", *(f"Found at {each} times it" for each in multiples))
    for n_months, memory in ((600, 0.9), (300, 0.5)):
        noises = [red(FIRST_SEED + n, n_months, memory) for n in range(n_sets)]
        least = np.median([_tested(noise)["least_bend"].item() for noise in noises])
        found = [
            np.mean([_tested(_arched(x, each * least))["p_value"].item() <= 0.05 for x in noises])
            for each in multiples
        ]
        name = f"{n_months} months, lag-1 correlation {memory}"
        _row(name, f"{least:.1%}", *(f"{share:.0%}" for share in found))


def _tested(record: xr.DataArray) -> xr.Dataset:
    """The tests need no networks."""
    return nlpca.NLPCA(hidden=1).fit(record).summary()


def _arched(noise: xr.DataArray, share: float) -> xr.DataArray:
    """`noise` whose second series gains the first one's square, with that share of the variance."""
    variance = share / (1 - share) * np.square(SPREAD).sum()
    arched = noise.copy()
    arched.values[:, 1] += np.sqrt(variance / 2) * noise.values[:, 0] ** 2
    return arched


def _span(values: list[float], style: str) -> str:
    return " to ".join(dict.fromkeys(format(end, style) for end in (min(values), max(values))))


def _row(*cells: Any) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sst, seeds, shapes, sizes)}
    for name in sys.argv[1:] or parts:
        parts[name]()
        print()
