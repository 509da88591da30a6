"""`python -m benchmarks.forecast_skill FOLDER [PART ...]`: the forecasts' skill on observations.

FOLDER holds ERSSTv5, GODAS sea level, ORAS5's and XRO's indices, CMIP6's PCs and CESM's decadal
hindcasts, under the names below. The part `split` needs `pip install XRO`.
"""

import logging
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr

import nlpca
from nlpca import Forecaster, hindcast
from nlpca.models.forecast.inputs import at_months
from nlpca.models.forecast.library import Learned
from nlpca.statistics.skill import normal_forecast, phase_of, skill_of
from nlpca.times.calendar import month_number, month_starts

LEADS = [3, 6, 9, 12]
SST, SSH = "ersstv5_pacific_1950-2022.nc", "godas_ssh_pacific_1980-2020.nc"
CMIP6, ORAS5 = "cmip6_sst_pcs_1850-2014.nc", "indices/oras5_indices_1958-2025.nc"
XRO_INDICES = "indices/xro_indices_oras5_1979-2024.nc"
CESM, FOSI = (f"conventions/{name}.SST.eastern_pacific.nc" for name in ("CESM-DP-LE", "FOSI"))


def row(label: str, *columns: xr.DataArray, digits: int = 2) -> None:
    shown = (each.sel(lead=each.lead.isin([*LEADS, 18])).values for each in columns)
    cells = (", ".join(f"{x:.{digits}f}" for x in values) for values in shown)
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def compared(label: str, ours: xr.DataArray, other: xr.DataArray, observed: xr.DataArray) -> None:
    """Two sets of forecasts of one series: their correlations, and the difference's interval."""
    ours, other, observed = xr.align(*(x.reset_coords(drop=True) for x in (ours, other, observed)))
    means = {"forecast": ours, "other": other, "climatology": 0 * ours}
    normals = {
        n: normal_forecast(x, xr.DataArray(1.0), -0.5, 0.5, observed) for n, x in means.items()
    }
    valid = observed.copy(
        data=month_starts(month_number(observed.time)[:, None] + observed.lead.values)
    )
    found = skill_of(normals, observed, phase_of(observed, -0.5, 0.5), reach=12, valid=valid)
    gain = found.sel(measure="correlation", season="all", baseline="other")
    row(label, *found.correlation[:2], gain.difference_low, gain.difference_high)


def blocks(folder: Path) -> None:
    result = hindcast(Forecaster(), nlpca.open_field(folder / SST))
    print("correlation, RMSE, CRPS, Brier skill, coverage")
    for model in result.model.values:
        own = result.sel(model=model)
        row(model, own.correlation, own.rmse, own.crps, own.brier_skill, own.coverage)
    ours, gain = result.sel(model="forecast"), result.sel(measure="correlation", season="all")
    print("coverage at all leads", ours.coverage.values.round(3))
    print("has skill", result.has_skill.values)
    row("reliability", ours.reliability, digits=4)
    for name in ("autoregression", "linear_inverse_model"):
        own = gain.sel(baseline=name)
        row(f"correlation less {name}'s", own.difference, own.difference_low, own.difference_high)
    for season in result.season.values[1:]:
        row(season, *ours.skill.sel(season=season, measure=["correlation", "coverage"]))


def cmip6_runs(folder: Path) -> list[xr.DataArray]:
    """The runs' anomalies over the tropical Pacific, from their 40 global PCs."""
    stored = xr.load_dataset(folder / CMIP6)
    eofs = stored.eofs.assign_coords(lon=stored.lon % 360).sortby("lon")
    eofs = eofs.sel(lat=slice(-35, 35), lon=slice(115, 305))
    return [
        xr.dot(pcs.astype("f4"), eofs, optimize=True).assign_attrs(units="K")
        for pcs in stored.pcs.reset_coords(drop=True)
    ]


def library(folder: Path) -> None:
    sst, runs = nlpca.open_field(folder / SST), cmip6_runs(folder)
    alone = Forecaster(leads=[*LEADS, 18])
    taught = replace(alone, library=Learned(replace(alone, library=runs).fit(sst).library_))
    print("correlation, RMSE, Brier skill, coverage, correlation with the trend left in")
    for label, data, until in (
        ("1950-2022", sst, None),
        ("1983-2022", sst.sel(time=slice("1983", None)), None),
        ("from 2002", sst, 2001),
    ):
        results = [hindcast(model, data, until=until) for model in (taught, alone)]
        for name, result in zip(("library", "none"), results, strict=True):
            own = result.sel(model="forecast")
            whole = xr.corr(own.forecast, own.observed, "time")
            measures = own.correlation, own.rmse, own.brier_skill, own.coverage, whole
            row(f"{label}, {name}", *measures, digits=3)
            print("  has skill", own.has_skill.values)
        ours, other = (each.forecast - each.normal for each in results)
        compared("  both, and the gain's interval", ours, other, own.observed - own.normal)
    # The published figures are of 3-month means, so the forecasts of three leads are averaged.
    result = hindcast(Forecaster(leads=range(1, 20), library=runs), sst, until=2001)
    means = result[["forecast", "observed"]].rolling(lead=3, center=True).mean()
    row("3-month means from 2002, library", xr.corr(means.forecast, means.observed, "time"))


def other_targets(folder: Path) -> None:
    sst, indices = nlpca.open_field(folder / SST), xr.load_dataset(folder / ORAS5)
    print("correlation, persistence's, the autoregression's")
    for label, model, data in (
        ("Dipole", Forecaster(target=indices.IOD, leads=[1, 3, 6, 12, 24]), sst),
        ("SST from 1958", Forecaster(leads=LEADS), sst.sel(time=slice("1958", None))),
        ("and warm water volume", Forecaster(leads=LEADS), {"sst": sst, "wwv": indices.WWV}),
    ):
        result = hindcast(model, data)
        shown = result.correlation.sel(model=["forecast", "persistence", "autoregression"])
        print(label, result.lead.values, shown.values.round(2).tolist(), result.has_skill.values)


def split(folder: Path) -> None:
    from XRO import XRO

    sst, ssh = nlpca.open_field(folder / SST), nlpca.open_field(folder / SSH)
    indices = xr.load_dataset(folder / XRO_INDICES)
    peer = XRO(ncycle=12, ac_order=2)
    fit = peer.fit_matrix(indices.sel(time=slice("2001")), maskb=["IOD"], maskNT=["T2", "TH"])
    starts = indices.sel(time=slice("2002", "2022"))
    theirs = peer.reforecast(fit, starts, n_month=12, ncopy=1, noise_type="zero")["Nino34"]
    theirs = theirs.rename(init="time").transpose("time", "lead").sel(lead=range(1, 13))
    valid = month_number(theirs.time)[:, None] + theirs.lead.values
    truth = theirs.copy(data=at_months(indices.Nino34.values, month_number(indices.time), valid))
    print("correlation: ours, XRO's, and the interval of the difference")
    late = sst.sel(time=slice("1979", None))
    for label, data in {
        "SST from 1950": sst,
        "SST from 1979": late,
        "SST and sea level": {"sst": late, "ssh": ssh},
    }.items():
        found = hindcast(Forecaster(), data, until=2001)
        found = found.assign_coords(time=theirs.time[: found.sizes["time"]])
        compared(f"{label}, against ERSSTv5", found.forecast, theirs, found.observed)
        compared(f"{label}, against XRO's index", found.forecast, theirs, truth)
        row("  persistence, inverse model, coverage", *found.correlation[[1, 3]], found.coverage[0])
    print("7 blocks of 1980-2001: correlation with and without sea level, and the interval")
    early = sst.sel(time=slice("1980", "2001"))
    both, alone = (
        hindcast(Forecaster(), x)
        for x in ({"sst": early, "ssh": ssh.sel(time=slice("2001"))}, early)
    )
    compared("sea level", both.forecast, alone.forecast, alone.observed)


def embeddings(folder: Path) -> None:
    sst = nlpca.open_field(folder / SST)
    print("correlation: the embedding's, that of as many EOFs, and the interval of the difference")
    for label, embedding in {
        "ISOMAP, 12 modes": nlpca.Isomap(n_modes=12, n_neighbors=44),
        "ISOMAP, 2 modes": nlpca.Isomap(n_modes=2, n_neighbors=44),
        "NLPCA, 2 modes": nlpca.NLPCA(n_modes=2, n_surrogates=0),
    }.items():
        linear = hindcast(Forecaster(embedding=nlpca.EOF(n_modes=embedding.n_modes)), sst)
        other = hindcast(Forecaster(embedding=embedding), sst)
        compared(label, other.forecast, linear.forecast, linear.observed)


def august_2021(folder: Path) -> None:
    result = hindcast(Forecaster(), nlpca.open_field(folder / SST), until="2021-07").isel(time=0)
    table = result[["forecast", "low", "high", "observed"]].drop_vars("time").to_dataframe()
    print(
        table.drop(columns="valid_time").join(result.probability.to_pandas()).round(2).to_string()
    )
    print("the index in August", result.baseline_forecast.values[0, 0].round(2))


def noise(folder: Path) -> None:
    """Simulated records: the interval's coverage, and the skill that white noise gets."""
    for seed in range(100, 104):
        sst = nlpca.simulated_pacific(seed=seed)[:, ::3, ::3]
        white = sst.copy(data=10 * np.random.default_rng(seed).standard_normal(sst.shape))
        for label, data in (("simulated", sst), ("white noise", white)):
            own = hindcast(Forecaster(), data).sel(model="forecast")
            row(f"{label} {seed}", own.correlation, own.brier_skill, own.coverage, digits=3)


def drift(folder: Path) -> None:
    observed, runs = nlpca.open_field(folder / FOSI), nlpca.open_field(folder / CESM)
    runs["lead"].attrs["units"] = "years"
    model = nlpca.EOF(n_modes=2, prepare=nlpca.Preparation()).fit(observed)
    corrected = model.transform(nlpca.remove_drift(runs, observed=observed))
    found = nlpca.verify_forecast(corrected, model.scores()).sel(mode=1, lead=[1, 2, 5])
    print(found[["correlation", "rmse", "n_verified"]].to_dataframe().round(2).to_string())
    gain = found.sel(measure="correlation", season="all", baseline="persistence")
    print(gain.difference_low.values.round(2), gain.difference_high.values.round(2))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="XRO")
    logging.getLogger("nlpca").setLevel(logging.ERROR)
    for part in (blocks, library, other_targets, split, embeddings, august_2021, noise, drift):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            print(f"\n{part.__name__}, at leads of {LEADS} months")
            part(Path(sys.argv[1]))
