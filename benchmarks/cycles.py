"""What several fields, lags and the test for oscillations find in observations.

Run it with `python -m benchmarks.cycles`, or name some of its parts. The observations are read from
NLPCA_DATA_DIR. Nothing here is timed.
"""

import os
import sys
from pathlib import Path

import numpy as np
import xarray as xr

import nlpca

_TROPICS = {"lat": (-20, 20), "lon": (125, 290)}


def standing_oscillation(n_sets: int = 5) -> None:
    """One pattern times a wave of 40 months, in white noise of four times its variance."""
    phase = 2 * np.pi * np.arange(600) / 40
    for lags in (None, range(0, 31, 2)):
        errors = []
        for seed in range(n_sets):
            noise = np.random.default_rng(seed).normal(0, np.sqrt(2), (600, 10))
            model = nlpca.NLPCA(circular=True, lags=lags, hidden=2, n_eofs=4, n_surrogates=0)
            angle = model.fit(_monthly(np.sin(phase)[:, None] + noise)).scores().values[:, 0]
            # The angle's origin and direction are arbitrary.
            offsets = (np.exp(1j * (angle + sign * phase[-len(angle) :])) for sign in (1, -1))
            offset = max(offsets, key=lambda each: abs(each.mean()))
            errors.append(np.degrees(abs(np.angle(offset / offset.mean())).mean()))
        print(f"lags {lags}: mean phase error {min(errors):.0f} to {max(errors):.0f} degrees")


def coupled_modes() -> None:
    """SST with sea level, and winter SST with Northern Hemisphere pressure."""
    sst = _open("ersstv5_pacific_1950-2022.nc", **_TROPICS)
    ssh = _open("godas_ssh_pacific_1980-2020.nc", **_TROPICS)
    slp = _open("ncep_slp_global_djf_1949-2010.nc", lat=(20, 90))
    monthly, winter = nlpca.Preparation(detrend=1), nlpca.Preparation(detrend=1, season="DJF")
    nino = nlpca.nino_index(monthly.fit_transform(sst))
    for fields, prepare in [
        ({"sst": sst, "ssh": ssh}, monthly),
        ({"sst": sst, "slp": slp}, {"sst": winter, "slp": monthly}),
    ]:
        model = nlpca.NLPCA(prepare=prepare).fit(fields)
        print(model)
        for name, each in (("EOF", model.eof), ("NLPCA", model)):
            shares = each.explained_variance_by_field().isel(mode=slice(2))
            r = abs(xr.corr(each.scores().sel(mode=1), nino)).item()
            print(f"{name}, r with Nino-3.4 {r:.2f}:\n{(100 * shares).round(1).to_pandas()}")


def enso_cycle() -> None:
    """MSSA and nonlinear SSA of the detrended SST, and the cycle's composites."""
    sst = _open("ersstv5_pacific_1950-2022.nc", time=("1950", "2000"), **_TROPICS)
    anom = nlpca.anomalies(sst, detrend=1)
    mssa = nlpca.EOF(lags=range(73), n_lag_pcs=20).fit(anom)
    shares, pcs = 100 * mssa.explained_variance_ratio().values[:2], mssa.scores().values
    kept = nlpca.EOF(n_modes=20).fit(anom).explained_variance_ratio().sum().item()
    peak = 8192 / abs(np.fft.rfft(pcs[:, 0], 8192)).argmax()
    period = nlpca.cycle_period(mssa.scores()[:, 0].copy(data=np.arctan2(pcs[:, 1], pcs[:, 0])))
    print(f"MSSA: {shares.round(1)}% of the field, {(shares / kept).round(1)}% of the 20 PCs")
    print(f"  spectral peak at {peak:.1f} months, a period of {period:.1f}")
    model = nlpca.NLPCA(circular=True, lags=range(0, 73, 3), n_lag_pcs=20, n_eofs=8).fit(anom)
    angle = model.scores().sel(mode=1)
    print(f"{model}\n  a period of {nlpca.cycle_period(angle):.1f} months")
    print(
        "Nino-3.4 by phase:", nlpca.phase_composites(nlpca.nino_index(anom), angle).values.round(2)
    )


def qbo() -> None:
    """The winds at seven levels, 1956-2000, without lags and with."""
    winds = _open("qbo_winds_1953-2024.nc", variable="u", time=("1956", "2000"))
    winds = winds.sel(pressure=[70, 50, 40, 30, 20, 15, 10])
    for lags in (None, range(0, 13, 3)):
        model = nlpca.NLPCA(circular=True, lags=lags).fit(winds)
        shares = 100 * model.eof.explained_variance_ratio().values[:2]
        print(
            f"lags {lags}: EOFs {shares.round(1)}%, circular mode "
            f"{model.explained_variance_ratio().item():.1%}, period "
            f"{nlpca.cycle_period(model.scores()):.1f} months"
        )


def oscillations() -> None:
    """Whether the QBO, the MJO and ENSO turn, and with what period."""
    winds = _open("qbo_winds_1953-2024.nc", variable="u", time=("1956", "2000"))
    rmm = [nlpca.read_index(_path("indices/rmm.74toRealtime.txt"), column=n) for n in (1, 2)]
    mjo = xr.concat(rmm, "series")
    oras5 = xr.load_dataset(_path("indices/oras5_indices_1958-2025.nc"))[
        ["Nino34", "WWV"]
    ].reset_coords(drop=True)
    records = {
        "QBO": winds.sel(pressure=[70, 50, 40, 30, 20, 15, 10]),
        "MJO": mjo,
        "MJO, DJF": mjo.sel(time=mjo["time.season"] == "DJF"),
        "Nino-3.4 and warm water volume": oras5.to_dataarray("series"),
    }
    for years in (("1950", "2022"), ("1950", "1985"), ("1986", "2022")):
        sst = _open("ersstv5_pacific_1950-2022.nc", time=years, **_TROPICS)
        pcs = nlpca.EOF(n_modes=10).fit(nlpca.anomalies(sst, detrend=1)).scores()
        records |= {f"SST, {'-'.join(years)}, {n} PCs": pcs[:, :n] for n in (2, 10)}
    for name, series in records.items():
        found = nlpca.oscillation(series)
        print(
            f"{name}: p = {found.p_value:.2g}, period {found.period:.1f} {found.period.units} "
            f"({found.period_low:.1f} to {found.period_high:.1f})"
        )


def _monthly(values: np.ndarray) -> xr.DataArray:
    time = xr.date_range("1950", periods=len(values), freq="MS")
    return xr.DataArray(values, {"time": time}, ("time", "series"))


def _open(name: str, **options: object) -> xr.DataArray:
    return nlpca.open_field(_path(name), **options)


def _path(name: str) -> Path:
    if "NLPCA_DATA_DIR" not in os.environ:
        sys.exit(f"Set NLPCA_DATA_DIR to the folder that holds {name}.")
    return Path(os.environ["NLPCA_DATA_DIR"]) / name


if __name__ == "__main__":
    for part in (standing_oscillation, coupled_modes, enso_cycle, qbo, oscillations):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
