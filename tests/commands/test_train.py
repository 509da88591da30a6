import json

import numpy as np
import pytest
import xarray as xr
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import nlpca
from nlpca import InputError
from nlpca.cli import CONFIGS
from nlpca.commands.evaluate import report_page
from nlpca.commands.train import train
from nlpca.report.kinds import workflow_of
from nlpca.runs.run import Run, flat


def choices(group):
    return [f"{group}={file.stem}" for file in sorted((CONFIGS / group).glob("*.yaml"))]


@pytest.mark.parametrize("choice", [*choices("data"), *choices("model"), *choices("experiment")])
def test_every_config_composes_and_names_every_option_of_its_model(configure, choice):
    if choice == "model=own":  # which leaves the class, and so its options, to the user
        with pytest.raises(nlpca.InputError, match=r"model\.name"):
            configure(choice)
        return
    options = dict(configure(choice).model)
    model = workflow_of(options.pop("name")).make_model(options, "model")
    assert set(model.get_params(deep=False)) == {*options, "prepare"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["+model.hiden=3"], "no option model.hiden"),
        (["+data.pth=x.nc"], "no option data.pth"),
        (["+variants.a.hiden=3"], "no option variants.a.hiden"),
        (["model=isomap", "+classification.ssvm.mu=3"], "no option classification.ssvm.mu"),
        (["data.detrend=sometimes"], "data.detrend="),
        (["data.detrend=4"], "data.detrend="),
        (["data.season=DJM"], "data.season="),
        (["data.standardize=2"], "data.standardize must be true or false"),
        (["data.valid_range=2"], "data.valid_range must be true or false"),
        (["model.area_weights=2"], "area_weights"),
        (["+model.prepare=null"], "no option model.prepare"),
        (["model.n_members=1000000000"], "limit is 1,000,000. Lower n_members"),
        (["model.n_surrogates=1000000000"], "n_surrogates must be at most"),
        (["model.patience=soon"], "patience must be a whole number"),
        (["uncertainty.n_folds=1"], "n_folds"),
        (["uncertainty.n_folds=1000000000"], "n_folds.* at most"),
        (["uncertainty.n_resamples=1000000000"], "n_resamples.* at most"),
        (["model=eof", "classification.lead=1000000000"], "lead must be at most"),
        (["overwrite=2"], "overwrite must be true or false"),
        (["data.index.warm_when_negative=-1"], "data.index.warm_when_negative must be true or"),
        (["data.path='${x}.nc'"], r"data.path is wrong.*write \\\$"),
        (["data=file"], "needs data.path"),
    ],
)
def test_a_wrong_option_is_refused_before_anything_is_written(
    configure, arguments, message, tmp_path
):
    with pytest.raises(InputError, match=message):
        train(configure(*arguments), tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_run_holds_what_the_library_gives(nlpca_run, sst):
    run, period = Run.read(nlpca_run), sst.sel(time=slice("1975", "2000"))
    model = nlpca.NLPCA(hidden=[1, 3], n_members=16, n_surrogates=19).fit(nlpca.anomalies(period))
    np.testing.assert_allclose(run.model.scores(), model.scores(), atol=1e-9)
    xr.testing.assert_allclose(run.climatology, nlpca.climatology(period))
    np.testing.assert_allclose(run.series("oni"), nlpca.oni(sst), atol=1e-6)
    first = run.metrics["models"]["model"]["mode_1"]
    p_value = model.summary()["p_value"].item()
    assert (first["fev"], first["p_value"]) == (model.summary()["fev"].item(), p_value)
    assert p_value <= 0.05
    expected = np.corrcoef(model.scores()[:, 0], nlpca.nino_index(period))[0, 1]
    assert run.metrics["correlations"]["alpha_1"]["index"] == pytest.approx(expected)
    assert not (nlpca_run / "nlpca_checkpoints").exists()

    board = EventAccumulator(str(nlpca_run / "tensorboard")).Reload()
    curve = board.Scalars("model mode 1 by width/fev/penalty 0.3")
    expected = model.widths()["fev"].sel(mode=1, penalty=0.3).dropna("width").to_series()
    assert {event.step: event.value for event in curve} == pytest.approx(expected.to_dict())
    for tag in ("train_error", "validation_error"):
        assert len(board.Scalars(f"model mode 1 search/{tag}/width 3")) > 3
    assert board.Scalars("model mode 1/p_value")[0].value == pytest.approx(p_value)
    assert board.PluginTagToContent("hparams")


def test_a_finished_run_is_replaced_only_on_request_and_only_whole(
    configure, tmp_path, monkeypatch
):
    plain = ["model=eof", "data=lorenz"]
    train(configure(*plain, "+variants.one.n_modes=1"), tmp_path)
    before = {file.name: file.read_bytes() for file in tmp_path.iterdir() if file.is_file()}
    with pytest.raises(InputError, match="overwrite=true"):
        train(configure(*plain), tmp_path)

    def disk_full(*_):
        raise RuntimeError("NetCDF: HDF error")

    again = configure(*plain, "model.n_modes=2", "overwrite=true")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="disk full"):
        patch.setattr(xr.DataTree, "to_netcdf", disk_full)
        train(again, tmp_path)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir() if file.is_file()} == before
    train(again, tmp_path)
    assert Run.read(tmp_path).model.scores().sizes["mode"] == 2
    assert not (tmp_path / "model_one.nc").exists()


@pytest.mark.parametrize(
    ("running_mean", "options"),
    [(1, {"lead": 6}), (3, {"lead": 6}), (1, {"dimensions": 1}), (1, {"drop_neutral": True})],
)
def test_the_saved_classifier_is_the_one_that_was_validated(
    fit, results_of, sst, sst_file, tmp_path, running_mean, options
):
    arguments = [f"classification.{name}={value}" for name, value in options.items()]
    fit(sst, f"data.running_mean={running_mean}", *arguments)
    run, phase = Run.read(tmp_path / "run"), nlpca.enso_phase(nlpca.oni(sst))
    embedding = nlpca.EOF(n_modes=2, prepare=nlpca.Preparation(running_mean=running_mean))
    parts = {"embedding": embedding, "classifier": nlpca.SSVM()}
    expected, plain = (
        nlpca.PhaseClassifier(**parts, **given).fit(sst, phase).predict(sst)
        for given in (options, {})
    )
    results = results_of(run, f"data.path={sst_file}")
    np.testing.assert_array_equal(results["new_phase"], expected)
    assert (expected != plain).any()
    validated = nlpca.cross_validate(sst, phase, **parts, **options)["test_error"].mean().item()
    reported = run.metrics["classification"]["saved_classifier"]["all_phases"]
    assert reported["test_error"] == pytest.approx(validated)
    assert results["predicted_phase"].attrs["lead"] == options.get("lead", 0)
    if "lead" in options:
        assert "persistence" in reported["against"]
        (table,) = next(x for x in report_page(results).sections if "latest" in x.title).parts
        assert "6 months ahead" in table.caption
        # Both ways, the last month that has been seen is December 2005.
        latest = table.cells.iloc[-1]
        assert latest["predicted for"] == "2006-06"


def test_a_run_without_phases_says_so(configure, tmp_path):
    run = train(configure("model=isomap", "model.n_modes=2", "data=lorenz"), tmp_path / "lorenz")
    assert run.classifier is None and "data.index.path" in run.metrics["notes"][-1]
    assert run.metrics["data"]["simulated"]


def test_the_index_comes_from_the_whole_file_or_from_a_file_of_its_own(
    configure, sst, sst_file, tmp_path
):
    arguments = ["model=eof", "classification.enabled=false", f"data.path={sst_file}"]
    north = train(
        configure(*arguments, "data.lat=[10,30]", "data.index.box=3.4"), tmp_path / "north"
    )
    np.testing.assert_allclose(north.series("index"), nlpca.nino_index(sst), atol=1e-6)
    (-nlpca.nino_index(sst)).to_series().to_csv(tmp_path / "soi.csv")
    own = [f"data.index.path={tmp_path / 'soi.csv'}", "data.index.warm_when_negative=true"]
    run = train(configure(*arguments, *own), tmp_path / "own")
    assert xr.corr(run.model.scores().sel(mode=1), nlpca.nino_index(sst)) < -0.8
    assert run.series("oni") is None


def test_a_newer_run_is_refused(tmp_path):
    (tmp_path / "metrics.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="Upgrade nlpca"):
        Run.read(tmp_path)


def test_monahans_sst(configure, pacific_file, tmp_path):
    cheap = ["model.n_surrogates=0", "uncertainty.n_resamples=0", "uncertainty.n_folds=0"]
    config = configure("experiment=monahan_sst", f"data.path={pacific_file}", *cheap)
    found = flat(train(config, tmp_path).metrics)
    shares = [found[f"eof.share_{n}"] for n in (1, 2, 3, "all")]
    assert shares == pytest.approx([0.59929, 0.10980, 0.07171, 0.92220], abs=1e-5)
    assert found["models.model.mode_1.width"] == 4 and found["models.model.mode_1.fev"] >= 0.65
    assert {key for _, key, _ in config.paper.values if "composites" not in key} <= set(found)


@pytest.mark.parametrize(
    "file", ["hadslp_eastpacific_1871-1998.nc", "era5_psl_25deg_points_1940-2022.nc"]
)
def test_monahans_slp(configure, data_dir, file, tmp_path):
    cheap = ["model.n_surrogates=0", "uncertainty.n_resamples=0", "uncertainty.n_folds=0"]
    run = train(
        configure("experiment=monahan_slp", f"data.path={data_dir / file}", *cheap), tmp_path
    )
    first, second = run.metrics["models"]["paper_widths"].values()
    assert first["fev"] > first["pca_fev"] and second["linear"]
    assert (run.series("index") is None) == file.startswith("hadslp")  # which lacks Darwin
