import numpy as np
import pytest
import xarray as xr

import nlpca
from nlpca import InputError
from nlpca.commands.evaluate import report_page
from nlpca.commands.train import train
from nlpca.runs.run import Run

CYCLE = ("model.hidden=[2]", "model.n_members=5", "model.penalty=0", "model.n_surrogates=19")
UNSURE = ("uncertainty.n_resamples=0", "uncertainty.n_folds=0")


@pytest.fixture(scope="module")
def ssh_file(sst, tmp_path_factory):
    path = tmp_path_factory.mktemp("ssh") / "ssh.nc"
    ssh = (0.1 * sst.roll(time=-4)[36:, :, ::2]).rename("sshg").assign_attrs(units="m")
    ssh.convert_calendar("noleap").to_netcdf(path)
    return path


def _figures(results):
    return {figure.name: figure for figure in report_page(results).figures}


@pytest.mark.parametrize(
    ("kind", "maps"),
    [
        (("model=eof", "model.n_modes=3"), "patterns"),
        (("model=isomap", "model.n_modes=2", "classification.enabled=false"), "components"),
        (("model.circular=true", *CYCLE, *UNSURE), "model_maps_1"),
    ],
    ids=["eof", "isomap", "nlpca"],
)
def test_a_run_of_two_fields_with_lags(
    configure, results_of, sst, sst_file, ssh_file, tmp_path, kind, maps
):
    files = f"data.path={sst_file}", f"+fields.ssh.path={ssh_file}"
    own = "+fields.ssh.lat=[-10,10]", "+fields.ssh.detrend=2", "model.lags=[0,6]"
    train(configure(*kind, *files, *own), tmp_path)
    run = Run.read(tmp_path)
    assert [each.detrend for each in run.model.prepare.values()] == [False, 2]
    assert list(run.metrics["fields"]) == ["sst", "ssh"]
    assert run.metrics["data"]["n_samples"] == len(sst) - 36 - 6

    results = results_of(run, *files)
    results.as_tree()
    xr.testing.assert_allclose(results["new_scores"], results["scores"], atol=1e-3)
    assert "lag" not in results[maps].dims and results[f"{maps}_ssh"].sizes["lag"] == 2
    assert abs(results[f"{maps}_ssh"].lat).max() <= 10
    by_lag = [x for name, x in _figures(results).items() if name.endswith("_by_lag")]
    assert by_lag[0].draw().axes[0].get_title("left") == "(a) sst, lag 6"
    with pytest.raises(InputError, match=r"\+fields.ssh.path=FILE"):
        results_of(run, files[0])


def test_a_change_in_a_further_file_is_noticed(configure, results_of, sst, sst_file, tmp_path):
    sst.to_netcdf(path := tmp_path / "other.nc")
    options = "model=eof", "classification.enabled=false", f"+fields.other.path={path}"
    run = train(configure(*options, f"data.path={sst_file}"), tmp_path / "run")
    (sst + 1).to_netcdf(path)
    assert "has changed" in " ".join(results_of(run).notes)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("+fields.ssh.pth=x.nc", "no option fields.ssh.pth"),
        ("+fields.ssh.detrend=7", r"\+fields.ssh.detrend"),
        ("+fields.data.path=x.nc", "cannot be named"),
        ("+variants.long.lags=[0,9]", "other lags"),
        ("model.lags=12", "lags must list"),
    ],
)
def test_wrong_options_are_refused_before_any_work(configure, tmp_path, option, message):
    with pytest.raises(InputError, match=message):
        train(configure(option), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_qbo_experiment_finds_a_simulated_descending_cycle(configure, results_of, tmp_path):
    pressure = np.array([100, 70, 50, 40, 30, 20, 15, 10])
    months = np.arange(300)[:, None]
    winds = 20 * np.sin(2 * np.pi * months / 30 - np.log(pressure) * 1.6)
    winds += np.random.default_rng(0).normal(0, 3, winds.shape)
    coords = {"time": xr.date_range("1960", periods=300, freq="MS"), "pressure": pressure}
    xr.DataArray(winds, coords, name="u").to_netcdf(path := tmp_path / "winds.nc")
    run = train(configure("experiment=qbo", f"data.path={path}", *CYCLE, *UNSURE), tmp_path / "run")
    cycle = run.metrics["cycle"]
    assert (cycle["period"], cycle["unit"]) == (pytest.approx(30, abs=0.3), "months")
    assert cycle["p_value"] < 0.001
    assert cycle["locking"] > 0.9
    results = results_of(run)
    peaks = results["phase_composites"].idxmax("phase")
    assert peaks.sizes == {"pressure": 7}
    assert (peaks.sel(pressure=70) - peaks.sel(pressure=10)) % 8 in (3, 4, 5)
    assert (peaks.sel(pressure=30) - peaks.sel(pressure=10)) % 8 in (1, 2, 3)  # later, lower down
    section = _figures(results)["phase_composites_by_field_section"].draw().axes[0]
    n_significant = results["phase_composites"]["significant"].sum()
    assert len(section.lines[0].get_xdata()) == n_significant > 0
    with pytest.raises(InputError, match=r"level=\[5\].*data.level="):
        train(configure("experiment=qbo", f"data.path={path}", "data.level=[5]"), tmp_path / "no")


def test_the_observed_qbo(configure, data_dir, tmp_path):
    path = data_dir / "qbo_winds_1953-2024.nc"
    run = train(configure("experiment=qbo", f"data.path={path}", *CYCLE, *UNSURE), tmp_path)
    assert run.metrics["eof"]["share_1"] == pytest.approx(0.578, abs=0.002)
    assert nlpca.cycle_period(run.model.scores()) == pytest.approx(28.1, abs=0.5)


def test_a_forecast_of_two_boxes_of_one_file_is_verified(
    configure, results_of, sst, sst_file, tmp_path
):
    boxes = "data.lon=[130,200]", "+fields.east.lon=[200,280]", "classification.enabled=false"
    run = train(configure("model=eof", f"data.path={sst_file}", *boxes), tmp_path / "run")
    lead = xr.DataArray(np.arange(4), dims="lead", attrs={"units": "months"})
    truth = sst[-4:].rename(time="lead").assign_coords(lead=lead, time=sst.time.values[-4])
    truth.expand_dims(member=2).to_netcdf(path := tmp_path / "forecast.nc")
    results = results_of(run, f"forecast.path={path}")
    assert results["forecast"]["distance"].max() < 1e-3
