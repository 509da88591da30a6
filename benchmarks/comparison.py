"""Regridding, ENSO's asymmetry and the compare command, against what a user would write."""

import os
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.spatial import KDTree

import nlpca
from benchmarks.harness import measure, measure_process, report
from nlpca.conventions.areas import unit_vectors

_COMMAND = str(Path(__file__).parents[1] / "compare.py")


def run(scale: int) -> None:
    sst = nlpca.simulated_pacific(years=(1700, 1699 + 40 * scale))
    _regridding(sst[:, 1:-1, 1:-1])
    ours, peer = measure(lambda: nlpca.asymmetry(sst)), measure(lambda: _alpha(sst), warm=False)
    np.testing.assert_allclose(ours.result.alpha, peer.result[0], atol=1e-3)
    note = f"alpha {ours.result.alpha.item():.3f} and {peer.result[0]:.3f}"
    report(f"Alpha and its interval, {len(sst)} months", ours, {"eofs and NumPy": peer}, note)


def run_large() -> None:
    """A folder of 103 runs of 165 years at 5 degrees, one after another, against one of them."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "runs").mkdir()
        observed, runs = _archive()
        observed.to_netcdf(folder / "observed.nc")
        for number, run in enumerate(runs):
            run.to_netcdf(folder / f"runs/{number}.nc")
        one, every = (
            measure_process(folder, _COMMAND, f"records=[observed.nc,{path}]")
            for path in ("runs/0.nc", "runs")
        )
    assert "failed" not in every.result and "[104/104]" in every.result
    report("compare.py, one run of 165 years", one, {})
    ratios = every.seconds / one.seconds, every.megabytes / one.megabytes
    note = "{:.1f} times the time of one, and {:.2f} times its memory".format(*ratios)
    report("compare.py, 103 runs", every, {}, note)


def _archive() -> tuple[xr.DataArray, Iterator[xr.Dataset]]:
    """ERSSTv5 and the CMIP6 runs if NLPCA_DATA_DIR holds them, or else simulated ones."""
    path = Path(os.environ.get("NLPCA_DATA_DIR", ""), "cmip6_sst_pcs_1850-2014.nc")
    if not path.exists():
        grid = {"lat": np.arange(-22.5, 25, 5), "lon": np.arange(137.5, 285, 5)}
        like = xr.DataArray(np.zeros((10, 30)), grid)

        def simulated(seed: int, years: tuple[int, int]) -> xr.DataArray:
            return nlpca.regrid(nlpca.simulated_pacific(seed=seed, years=years), like=like)

        return simulated(103, (1950, 2022)), (
            simulated(n, (1850, 2014))
            .to_dataset()
            .assign_attrs(source_id=f"model {n % 40}", variant_label=f"r{n // 40}")
            for n in range(103)
        )
    data = xr.load_dataset(path)
    eofs = nlpca.select_region(data.eofs, lat=(-25, 25), lon=(135, 285))

    def field(pcs: xr.DataArray) -> xr.DataArray:
        maps = xr.dot(pcs.reset_coords(drop=True).astype("f4"), eofs, dim="mode")
        return maps.rename("sst").assign_attrs(units="K")

    observed = data.observed_pcs.rename(observed_time="time").sel(time=slice("1950", "2022"))
    return field(observed), (
        field(run)
        .to_dataset()
        .assign_attrs(source_id=run.model.item(), variant_label=run.variant.item())
        for run in data.pcs
    )


def _regridding(sst: xr.DataArray) -> None:
    """From 1 degree to 2. The peers are xarray-regrid, if it is installed, and plain recipes."""
    fine = sst.isel({dim: np.repeat(np.arange(sst.sizes[dim]), 2) for dim in ("lat", "lon")})
    fine = fine.assign_coords(
        {dim: float(sst[dim][0]) - 0.5 + np.arange(fine.sizes[dim]) for dim in ("lat", "lon")}
    )
    fine = fine.copy(data=np.ascontiguousarray(fine)) + np.sin(fine.lon).astype("f4")
    peers = {"xarray's coarsen": lambda: _coarsened(fine)}
    if find_spec("xarray_regrid"):
        from xarray_regrid import Regridder

        grid = xr.Dataset(coords={"lat": sst.lat, "lon": sst.lon})
        peers["xarray-regrid"] = lambda: Regridder(fine).conservative(grid, "lat")
    lat, lon = xr.broadcast(fine.lat, fine.lon)
    positions = {"lat": (("y", "x"), lat.values), "lon": (("y", "x"), lon.values)}
    curved = xr.DataArray(fine.values, {"time": fine.time, **positions}, ("time", "y", "x"))
    for kind, field, rivals in (
        ("rectilinear", fine, peers),
        ("curvilinear", curved, {"SciPy's KDTree": lambda: _binned(curved, sst)}),
    ):
        ours = measure(lambda field=field: nlpca.regrid(field, like=sst))
        theirs = {name: measure(work) for name, work in rivals.items()}
        worst = max(np.nanmax(abs(ours.result.values - x.result.values)) for x in theirs.values())
        assert worst < 1e-3
        name = f"Regrid, {kind}, {len(field)} x {field[0].size}"
        report(name, ours, theirs, f"largest difference {worst:.0e}")


def _coarsened(field: xr.DataArray) -> xr.DataArray:
    weights = np.cos(np.deg2rad(field.lat)).astype("f4") * field[0].notnull()
    return (field * weights).coarsen(lat=2, lon=2).sum() / weights.coarsen(lat=2, lon=2).sum()


def _binned(field: xr.DataArray, like: xr.DataArray) -> xr.DataArray:
    """Each old cell goes whole to the nearest new one, which suits a finer grid alone."""
    centres = unit_vectors(*(x.values.ravel() for x in xr.broadcast(like.lat, like.lon)))
    nearest = KDTree(centres).query(unit_vectors(field.lat.values, field.lon.values))[1]
    cells = xr.DataArray(nearest, dims=("y", "x"), name="cell")
    weights = np.cos(np.deg2rad(field.lat)).astype("f4") * field[0].notnull()
    means = (field * weights).groupby(cells).sum() / weights.groupby(cells).sum()
    return like.copy(data=means.transpose("time", "cell").values.reshape(like.shape))


def _alpha(sst: xr.DataArray) -> tuple[float, np.ndarray]:
    """The usual recipe, with a bootstrap of years that keeps the EOFs fixed to save time."""
    from eofs.xarray import Eof

    months = sst.sel(lat=slice(-20, 20), lon=slice(140, 280)).groupby("time.month")
    anom = (months - months.mean()).drop_vars("month")
    # The trend's terms lose their annual cycle too, which fits the two together.
    powers = np.vander(np.linspace(-1, 1, len(anom)), 3)[:, :2].reshape(-1, 12, 2)
    terms = (powers - powers.mean(axis=0)).reshape(-1, 2)
    anom = anom - np.tensordot(terms, np.tensordot(np.linalg.pinv(terms), anom.values, 1), 1)
    solver = Eof(anom, weights=np.sqrt(np.cos(np.deg2rad(anom.lat.values)))[:, None])
    box = solver.eofs(neofs=2).sel(lat=slice(-5, 5), lon=slice(160, 210)).mean(("lat", "lon"))
    years = (solver.pcs(npcs=2, pcscaling=1) * np.sign(box)).values.reshape(-1, 12, 2)
    draws = np.random.default_rng(0).integers(len(years), size=(200, len(years)))
    alphas = [np.polyfit(*years[drawn].reshape(-1, 2).T, 2)[0] for drawn in [slice(None), *draws]]
    return alphas[0], np.quantile(alphas[1:], [0.05, 0.95])
