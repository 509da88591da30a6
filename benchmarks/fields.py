"""Reading, anomalies, smoothing and EOFs against xarray, xeofs and eofs."""

import json
import os
import subprocess
import tempfile
import warnings
from pathlib import Path

import netCDF4
import numpy as np
import xarray as xr
from scipy.signal import lfilter, oaconvolve

from benchmarks.harness import Measurement, measure, measure_process, report
from nlpca.datasets.simulated import simulated_pacific
from nlpca.models.eof import EOF
from nlpca.preprocess.anomalies import anomalies
from nlpca.preprocess.filters import running_mean
from nlpca.preprocess.preparation import Preparation
from nlpca.preprocess.smoothing import smooth_121
from nlpca.reading.field_files import open_field

QUARTER_DEGREE, HALF_DEGREE = (720, 1440), (360, 720)
# The grid, the chunks, and whether they are compressed. A gigabyte holds 241 to 6,028 maps.
_LAYOUTS = [
    (QUARTER_DEGREE, "by time", False),
    (HALF_DEGREE, "by time", False),
    ((324, 648), "by time", False),
    (HALF_DEGREE, "in space", False),
    (HALF_DEGREE, "by time", True),
    ((144, 288), "by time", False),
]


def run(scale: int) -> None:
    """Monahan's box and 49 years, with `scale` times as many cells."""
    pacific = simulated_pacific(years=60)
    finer = np.linspace(*pacific.lon.values[[0, -1]], scale * (pacific.lon.size - 1) + 1)
    pacific = pacific.interp(lon=finer).astype("f4") if scale > 1 else pacific
    first = int(pacific.time.dt.year[0])
    years = (str(first), str(first + 48))

    with tempfile.TemporaryDirectory() as folder:
        pacific.to_netcdf(path := Path(folder) / "sst.nc")

        def by_xarray() -> xr.DataArray:
            with xr.open_dataarray(path) as whole:
                return whole.sel(lat=slice(-19, 19), lon=slice(125, 291), time=slice(*years)).load()

        ours = measure(lambda: open_field(path, lat=(-19, 19), lon=(125, -69), time=years))
        _compare("open_field", ours, "xarray open and sel", measure(by_xarray))
    sst = ours.result

    ours = measure(lambda: anomalies(sst))
    peer = measure(lambda: sst.groupby("time.month") - sst.groupby("time.month").mean())
    _compare("anomalies", ours, "xarray groupby", peer)
    anom = ours.result

    peer = measure(lambda: anom.rolling(time=3, center=True).mean())
    _compare("running_mean", measure(lambda: running_mean(anom)), "xarray rolling", peer)
    peer = measure(lambda: _rolling_121(anom))
    _compare("smooth_121", measure(lambda: smooth_121(anom)), "xarray rolling", peer)
    _compare_eofs(anom)


def run_large() -> None:
    """A century of days in 1,000 cells, in memory."""
    raw = _daily(36_500, (20, 50))
    ours = measure(lambda: anomalies(raw))
    peer = measure(lambda: (days := raw.groupby("time.dayofyear")) - days.mean())
    report("anomalies of 36,500 days", ours, {"xarray groupby, unsmoothed": peer})
    anom = ours.result
    peer = measure(lambda: anom.rolling(time=31, center=True).mean())
    _compare("running_mean of 31 days", measure(lambda: running_mean(anom, 31)), "xarray", peer)
    band, lags = Preparation(anomalies=False, low_pass=20, high_pass=100), np.arange(-100, 101)
    fast, slow = (np.sinc(2 * lags / period) * np.sinc(lags / 101) for period in (20, 100))
    weights = (fast / fast.sum() - slow / slow.sum())[:, None, None]
    peer = measure(lambda: anom[100:-100].copy(data=oaconvolve(anom, weights, "valid", axes=0)))
    _compare("Band pass", measure(lambda: band.fit_transform(anom)), "SciPy's oaconvolve", peer)
    _compare_eofs(anom)


def _daily(n_days: int, grid: tuple[int, int]) -> xr.DataArray:
    """Twenty modes with a month's memory, white noise and an annual cycle."""
    random, days = np.random.default_rng(0), np.arange(n_days)
    modes = lfilter([1], [1, -0.97], random.standard_normal((n_days, 20)), 0) / np.arange(1, 21)
    values = np.tensordot(modes, random.standard_normal((20, *grid)), 1)
    values += random.standard_normal(values.shape) + 3 * np.cos(days / 58.13)[:, None, None]
    coords = {
        "time": xr.date_range("1900", periods=n_days, freq="D"),
        "lat": np.linspace(-19, 19, grid[0]),
        "lon": np.linspace(140, 280, grid[1]),
    }
    return xr.DataArray(values.astype("f4"), coords, name="sst")


def run_files(gigabytes: int) -> None:
    """A file to ten EOFs of its anomalies, in several layouts, each fit in a process of its own.

    Imports are not timed. xeofs loads a file of 1 GB, and takes a larger one through dask, in the
    first layout only. The commands run on the second, as whole processes.
    """
    for number, (grid, chunked, compressed) in enumerate(_LAYOUTS):
        with tempfile.TemporaryDirectory() as folder:
            chunks = (1, *grid) if chunked == "by time" else (None, 45, 45)
            path = Path(folder) / "large.nc"
            n_maps = write_large_field(path, gigabytes, grid, chunks, compressed=compressed)
            ours, peers = _fitted_in_a_process(_FIT, path), {}
            note = f"{ours.result['reads']:.1f} reads"
            if gigabytes <= 1 or number == 0:
                try:
                    peer = peers["xeofs"] = _fitted_in_a_process(_FIT_XEOFS, path)
                except subprocess.CalledProcessError as error:
                    note += f"; xeofs ended with status {error.returncode}"
                else:
                    apart = abs(np.subtract(ours.result["shares"], peer.result["shares"])).max()
                    note += f"; shares within {apart:.0e}"
            packing = ", compressed" if compressed else ""
            name = f"{gigabytes} GB, {n_maps} maps, chunked {chunked}{packing}: open to EOFs"
            report(name, ours, peers, note)
            if number == 1:
                _commands_on(path, peers)


def _commands_on(path: Path, peers: dict[str, Measurement]) -> None:
    root = Path(__file__).parents[1]
    for model in ("forecast", "nlpca"):
        arguments = str(root / "train.py"), f"data.path={path}", f"model={model}"
        report(f"train.py model={model} on it", measure_process(path.parent, *arguments), peers)
    report("evaluate.py on that run", measure_process(path.parent, str(root / "evaluate.py")), {})


def run_gpu() -> None:
    """EOFs on CUDA against the CPU."""
    values = np.random.default_rng(0).standard_normal((3000, 100), np.float32) / np.arange(1, 101)
    values = values.astype("f4") @ np.random.default_rng(1).standard_normal((100, 50_000), "f4")
    cuda, cpu = (
        measure(lambda device=device: EOF(device=device).fit(values).explained_variance_ratio())
        for device in ("cuda", "cpu")
    )
    _compare("EOF on CUDA", cuda, "the CPU", cpu)


def write_large_field(
    path: Path, gigabytes: float, grid: tuple[int, int], chunks: tuple, *, compressed: bool = False
) -> int:
    """Write monthly maps of a bent first mode, 60 weaker ones, noise, an annual cycle and land.

    Returns how many there are.
    """
    random, n_times = np.random.default_rng(0), round(gigabytes * 1e9 / (4 * grid[0] * grid[1]))
    amplitudes = random.standard_normal((n_times, 62)) / np.arange(1, 63) ** 0.8
    amplitudes[:, 1] = 0.3 * (amplitudes[:, 0] ** 2 - 1) + 0.2 * amplitudes[:, 1]
    amplitudes[:, -1] = 2 * np.cos(np.arange(n_times) * np.pi / 6)
    lat, lon = ((np.arange(size) + 0.5) * 180 / grid[0] for size in grid)
    lat -= 90
    waves = np.arange(62)[:, None]
    north = np.cos(np.deg2rad(lat) * (2 + 2 * (waves // 8))).astype("f4")
    east = np.sin(np.deg2rad(lon) * (1 + waves % 8)).astype("f4")
    with netCDF4.Dataset(path, "w") as file:
        for name, values in (("time", np.arange(n_times)), ("lat", lat), ("lon", lon)):
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", (name,))[:] = values
        file["time"].units = "months since 1850-01-01"
        sizes = (chunks[0] or n_times, *chunks[1:])
        sst = file.createVariable(
            "sst", "f4", ("time", "lat", "lon"), chunksizes=sizes, zlib=compressed, complevel=1
        )
        sst.units = "degC"
        # Whole chunks are written, some 100 MB at a time.
        steps = (24, *grid) if chunks[0] else (n_times, chunks[1], 4 * chunks[2])
        for corner in np.ndindex(
            *(-(-n // step) for n, step in zip(sst.shape, steps, strict=True))
        ):
            t, y, x = (
                slice(i * step, (i + 1) * step) for i, step in zip(corner, steps, strict=True)
            )
            block = np.tensordot(
                amplitudes[t].astype("f4"), north[:, y, None] * east[:, None, x], 1
            )
            block += 19.5 + random.random(block.shape, "f4")
            block[:, (abs(lat[y, None]) < 40) & (lon[x] < 50)] = np.nan
            sst[t, y, x] = block
    os.sync()  # or the writing would go on during whichever fit is timed first
    return n_times


_FIT = """
import json, sys, time
import dask.array, nlpca
from xarray.backends.netCDF4_ import NetCDF4ArrayWrapper as File

sizes, read = [], File._getitem
File._getitem = lambda *call: (values := read(*call), sizes.append(values.size))[0]
model, start = nlpca.EOF(n_modes=10, prepare=nlpca.Preparation()), time.perf_counter()
shares = model.fit(raw := nlpca.open_field(sys.argv[1])).explained_variance_ratio().values.tolist()
seconds = time.perf_counter() - start
print(json.dumps({"seconds": seconds, "shares": shares, "reads": sum(sizes) / raw.size}))
"""
_FIT_XEOFS = """
import json, sys, time
import dask.array, xarray as xr, xeofs

start = time.perf_counter()
raw = xr.open_dataarray(sys.argv[1], decode_times=False)
raw = raw.load() if raw.nbytes < 1.1e9 else raw.chunk(time=24)
months = raw.groupby((raw["time"] % 12).rename("month"))
model = xeofs.single.EOF(n_modes=10, use_coslat=True, random_state=0)
model.fit((months - months.mean()).drop_vars("month"), "time")
shares = model.explained_variance_ratio().values.tolist()
print(json.dumps({"seconds": time.perf_counter() - start, "shares": shares}))
"""


def _fitted_in_a_process(script: str, path: Path) -> Measurement:
    """The script's own time and findings, with the whole process's peak memory."""
    whole = measure_process(path.parent, "-c", script, str(path))
    found = json.loads(whole.result)
    return Measurement(found["seconds"], whole.megabytes, found)


def _compare(name: str, ours: Measurement, peer_name: str, peer: Measurement) -> None:
    np.testing.assert_allclose(ours.result, peer.result, atol=1e-4)
    difference = np.nanmax(abs(ours.result.values - peer.result.values))
    report(name, ours, {peer_name: peer}, f"largest difference {difference:.0e}")


def _rolling_121(field: xr.DataArray) -> xr.DataArray:
    weights = xr.DataArray(np.float32([1, 2, 1]), dims="window")
    for dim in ("lat", "lon"):
        windows = field.rolling({dim: 3}, center=True).construct("window")
        field = windows.weighted(weights).mean("window").where(field.notnull())
    return field


def _compare_eofs(anom: xr.DataArray) -> None:
    import xeofs
    from eofs.standard import Eof

    def by_xeofs() -> np.ndarray:
        model = xeofs.single.EOF(n_modes=10, use_coslat=True, random_state=0)
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return model.fit(anom, "time").explained_variance_ratio().values

    weights = np.sqrt(np.cos(np.deg2rad(anom.lat.values))).astype("f4")[:, None]
    ours = measure(lambda: EOF(n_modes=10).fit(anom).explained_variance_ratio().values)
    peers = {
        "xeofs": measure(by_xeofs),
        "eofs": measure(lambda: Eof(anom.values, weights=weights).varianceFraction(10)),
    }
    difference = abs(ours.result - peers["eofs"].result).max()
    np.testing.assert_allclose(ours.result, peers["eofs"].result, atol=1e-5)
    report("EOF, 10 modes", ours, peers, f"shares within {difference:.0e} of eofs")
