"""A run's folder under other runs, killed runs and a source that changes."""

import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

import nlpca
from nlpca import InputError
from nlpca.commands.evaluate import evaluate
from nlpca.commands.train import train
from nlpca.runs import folders
from nlpca.runs.config import literal
from nlpca.runs.run import Run
from tests.processes import TIME_LIMIT, wait_until

PLAIN = ["model=eof", "model.n_modes=2", "classification.enabled=false"]
ISOMAP = ["model=isomap", "model.n_surrogates=0"]


def test_a_folder_takes_one_command_at_a_time_until_that_one_is_killed(configure, tmp_path):
    script = """if True:
        import pathlib, sys, time
        from nlpca.runs.folders import locked
        with locked(pathlib.Path(sys.argv[1])):
            pathlib.Path(sys.argv[1], ".is_locked").touch()
            time.sleep(int(sys.argv[2]))
    """
    config = configure(*PLAIN, "data=lorenz")
    # A new interpreter, since this one imports nothing heavy.
    other = subprocess.Popen([sys.executable, "-c", script, tmp_path, str(TIME_LIMIT)])
    try:
        wait_until((tmp_path / ".is_locked").exists, other)
        with pytest.raises(InputError, match="Another command"):
            train(config, tmp_path)
        with pytest.raises(InputError, match="Another command"):
            evaluate(configure(command="evaluate"), tmp_path)
        folders.note_failure(tmp_path, "Another command")
        assert not list(tmp_path.glob("[!.]*"))
    finally:
        other.kill()
        other.wait(TIME_LIMIT)
    train(config, tmp_path)
    assert Run.read(tmp_path).model.scores().sizes["mode"] == 2


@pytest.mark.parametrize("left_in", [folders.STAGING, "."])
def test_a_killed_runs_files_do_not_enter_the_next(configure, tmp_path, left_in):
    (tmp_path / left_in).mkdir(exist_ok=True)
    for name in (folders.CLASSIFIER, folders.CLIMATOLOGY):
        (tmp_path / left_in / name).write_text("of another run")
    train(configure(*PLAIN, "data=lorenz", "overwrite=true"), tmp_path)
    assert {file.name for file in tmp_path.glob("**/*.nc")} == {"model.nc", "analyses.nc"}


@given(st.text("${}\\a: '", max_size=12))
def test_any_text_comes_back_from_the_config_file(text):
    written = OmegaConf.to_yaml(literal({"data": {"paths": [text]}}))
    assert OmegaConf.to_object(OmegaConf.create(written)) == {"data": {"paths": [text]}}
    assert literal(literal(text), unescaped_only=True) == literal(text)


@given(st.lists(st.sampled_from(["${a}", "${", "\\", "$", "}"]), max_size=6).map("".join))
def test_no_stored_text_is_resolved(text):
    stored = literal({"a": "secret", "b": [text]}, unescaped_only=True)
    assert "secret" not in OmegaConf.to_object(OmegaConf.create(stored))["b"][0]


def nudged(sst):
    changed = sst.copy()
    changed[17, 3, 9] += 0.05
    return changed


CHANGES = {
    "one value": nudged,
    "one gap": lambda sst: sst.where(sst == nudged(sst)),
    "two early maps swapped": lambda sst: sst.copy(
        data=sst.values[[12, *range(1, 12), 0, *range(13, len(sst))]]
    ),
    "an offset": lambda sst: sst.copy(data=sst.values + 1),
    "a later start": lambda sst: sst[12:],
    "other dates": lambda sst: sst.assign_coords(
        time=xr.date_range("1801", periods=len(sst), freq="MS")
    ),
}


@pytest.fixture(scope="module")
def source_and_run(configure, sst, tmp_path_factory):
    folder = tmp_path_factory.mktemp("changing")
    sst[:120].to_netcdf(folder / "sst.nc")
    train(configure(*PLAIN, f"data.path={folder}/sst.nc"), folder)
    return folder / "sst.nc", folder


@pytest.mark.parametrize("change", CHANGES)
def test_any_change_in_the_source_is_noticed(results_of, source_and_run, sst, change):
    source, folder = source_and_run
    CHANGES[change](sst[:120]).to_netcdf(source)
    run = Run.read(folder)
    results = results_of(run)
    assert results.field is None and "has changed since" in " ".join(results.notes)
    if not change.startswith("one"):  # which the scores hardly feel
        del run.analyses["fingerprint"]
        assert results_of(run).field is None


def test_the_same_values_in_another_file_are_no_change(results_of, source_and_run, sst):
    source, folder = source_and_run
    (sst[:120].astype(float).assign_attrs(history="copied")).to_netcdf(
        source, format="NETCDF3_64BIT"
    )
    results = results_of(Run.read(folder))
    np.testing.assert_allclose(results.field, nlpca.anomalies(sst[:120]), atol=1e-5)


@pytest.mark.parametrize("model", [["model=eof"], ISOMAP, [*ISOMAP, "model.n_landmarks=60"]])
@pytest.mark.parametrize("missing", [0, 0.3])
def test_without_a_fingerprint_an_unchanged_source_is_accepted(
    configure, results_of, sst, tmp_path, model, missing
):
    gappy = sst[:240].where(np.random.default_rng(0).random(sst[:240].shape) >= missing)
    gappy.to_netcdf(tmp_path / "sst.nc")
    run = train(configure(*PLAIN[1:], *model, f"data.path={tmp_path}/sst.nc"), tmp_path)
    del run.analyses["fingerprint"]
    assert results_of(run).field is not None
