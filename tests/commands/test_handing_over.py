"""A run that someone else trained, or whose files have moved."""

import json
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest
import xarray as xr
from omegaconf import OmegaConf

import nlpca
from nlpca import InputError, cli
from nlpca.commands.evaluate import evaluate, report_page
from nlpca.commands.train import repeated, train
from nlpca.models.storage import read_groups
from nlpca.report.sweep import sweep_page
from nlpca.runs.fingerprint import digest, fingerprint
from nlpca.runs.run import Run

PLAIN = ["model=eof", "model.n_modes=2", "classification.enabled=false"]
STORED = Path(__file__).parents[1] / "stored"
URL = "http://127.0.0.1:1/sst.nc"
NETWORK = {"network": {"_target_": "marking.make"}}


@pytest.fixture(scope="module")
def trained(configure, sst, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sent")
    sst.to_netcdf(folder / "sst.nc")
    train(configure(*PLAIN, f"data.path={folder}/sst.nc"), folder / "run")
    return folder


@pytest.fixture
def folder(trained, tmp_path):
    """A copy of the run, which reads its own copy of the source."""
    shutil.copy(trained / "sst.nc", tmp_path)
    copy = shutil.copytree(trained / "run", tmp_path / "run")
    edit(copy, data={"path": f"{tmp_path}/sst.nc"})
    return copy


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr("nlpca.commands.evaluate.draw_figures", lambda *_: {})


@pytest.fixture
def marker(tmp_path, monkeypatch):
    """The file that the module `marking` writes if it is imported."""
    marker = tmp_path / "was_imported"
    source = f"from os import getcwd\nopen({str(marker)!r}, 'w').close()\ndef make(*sizes): ..."
    (tmp_path / "marking.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    yield marker
    sys.modules.pop("marking", None)


@pytest.fixture
def contacted(tmp_path, monkeypatch):
    """The URLs that were opened. Each gives the fitted file."""
    urls = []

    def open_url(url):
        urls.append(url)
        return xr.open_dataset(tmp_path / "sst.nc", decode_times=False)

    monkeypatch.setattr("nlpca.reading.formats._open_url", open_url)
    return urls


def edit(folder, **changes):
    file = folder / "config.yaml"
    OmegaConf.save(OmegaConf.merge(OmegaConf.load(file), changes), file)


@pytest.mark.parametrize(
    "changes",
    [
        {"model": NETWORK},
        {"model": {"embedding": NETWORK}},
        {"variants": {"other": NETWORK}},
    ],
)
def test_a_network_that_a_run_names_is_not_imported(configure, folder, marker, changes):
    edit(folder, imports=["marking"], **changes)
    with pytest.raises(InputError, match=r"add imports=\[marking\]"):
        evaluate(configure(command="evaluate"), folder)
    with pytest.raises(InputError, match=r"add imports=\[marking\]"):
        repeated(folder, [])
    assert not marker.exists()


def test_a_named_module_gives_only_the_functions_that_it_defines(folder, marker):
    edit(folder, model={"network": {"_target_": "marking.getcwd"}})
    with pytest.raises(InputError, match=r"add imports=\[marking\.getcwd\]"):
        Run.read(folder, ["marking"])
    assert marker.exists()


def test_a_forecast_from_ones_own_network_is_evaluated(configure, results_of, sst_file, tmp_path):
    small = "hidden:2,penalty:0,n_members:4,patience:2,n_surrogates:0,n_eofs:3"
    network = "network:{_target_:tests.own_networks.deep}"
    embedding = f"+model.embedding={{name:nlpca,n_modes:1,{small},{network}}}"
    quick = "model.leads=[1]", "model.lags=[0]", "hindcast.until=1994"
    run = train(configure("model=forecast", f"data.path={sst_file}", embedding, *quick), tmp_path)
    with pytest.raises(InputError, match=r"imports=\[tests.own_networks\]"):
        Run.read(tmp_path)
    results = results_of(Run.read(tmp_path, ["tests.own_networks"]), f"data.path={sst_file}")
    xr.testing.assert_allclose(results["new_scores"], run.model.scores(), atol=1e-3)


@pytest.mark.parametrize("stored", [None, "format_1/isomap", "format_2/isomap"])
def test_a_stored_config_is_data(folder, marker, stored, results_of, tmp_path, monkeypatch):
    folder = shutil.copytree(STORED / stored, tmp_path / "old") if stored else folder
    monkeypatch.setenv("PRIVATE", "the reader's own")
    edit(folder, title="${oc.env:PRIVATE}", imports=["marking"], paper={"citation": "${title}"})
    page = report_page(results_of(Run.read(folder)))
    assert page.title == repeated(folder, []).title == "${oc.env:PRIVATE}"
    assert "reader's own" not in page.settings
    assert not repeated(folder, []).imports and not marker.exists()


@pytest.mark.parametrize(
    "changes",
    [
        {"data": {"path": URL}},
        {"data": {"cell_area": URL}},
        {"data": {"source": "ersstv5", "path": None, "url": URL}},
        {"fields": {"other": {"path": URL}}},
    ],
)
def test_a_url_that_a_run_names_is_not_contacted(folder, contacted, changes):
    edit(folder, **changes)
    for use in (Run.read(folder).open_source, lambda: repeated(folder, [])):
        with pytest.raises(InputError, match="only those that you type"):
            use()
    assert not contacted


def test_a_url_is_contacted_once_it_is_typed(folder, contacted, results_of):
    edit(folder, data={"path": URL})
    results = results_of(Run.read(folder))
    assert results.raw is None and "moved.data=URL" in " ".join(results.notes) and not contacted
    assert results_of(Run.read(folder, moved={"data": URL})).raw is not None and contacted == [URL]
    assert repeated(folder, [f"++data.path='{URL}'"]).data.path == URL


def test_no_url_is_contacted_for_the_trend_of_format_1(contacted, tmp_path):
    folder = shutil.copytree(STORED / "format_1/isomap", tmp_path / "old")
    edit(folder, data={"path": URL, "detrend": True})
    assert Run.read(folder).config.data.path == URL and not contacted


def test_a_moved_source_costs_no_result(evaluated, folder, undrawn, sst, tmp_path):
    evaluated(folder, "regression.lag=1")
    before = read_groups(folder / "results.nc")
    assert OmegaConf.load(folder / "evaluation.yaml").regression.lag == 1
    moved = (tmp_path / "sst.nc").rename(tmp_path / "moved.nc")
    for _ in range(2):
        report, after = evaluated(folder)[1], read_groups(folder / "results.nc")
        assert after["regression"].earlier and after["asymmetry"].earlier
        for name, group in before.items():
            xr.testing.assert_equal(after.get(f"{name}_earlier", after[name]), group)
    assert "add moved.data=FILE" in report.text and "from an earlier evaluation" in report.text

    sst[1:].to_netcdf(tmp_path / "other.nc")
    with pytest.raises(InputError, match=r"other\.nc has changed"):
        evaluated(folder, f"moved.data={tmp_path}/other.nc")
    _, report = evaluated(folder, "regression.lag=1", f"moved.data={moved}")
    again = read_groups(folder / "results.nc")
    assert again.keys() == before.keys() and all(again[x].identical(before[x]) for x in again)
    assert "Left out: all that needs" not in report.text


@pytest.mark.parametrize("name", ["analyses.nc", "config.yaml", "metrics.json", "results.nc"])
def test_a_damaged_file_of_a_run_is_refused(evaluated, folder, name):
    (folder / name).write_text("[1" if name == "config.yaml" else "[]")
    with pytest.raises(InputError, match=rf"{name} is missing, damaged.* again\.$"):
        evaluated(folder)


def test_a_damaged_index_is_refused(folder):
    content = (folder / "analyses.nc").read_bytes()
    values = Run.read(folder).series("index").values[20:84].tobytes()
    assert values in content
    (folder / "analyses.nc").write_bytes(content.replace(values, bytes(len(values))))
    with pytest.raises(InputError, match=r"analyses\.nc is missing, damaged"):
        Run.read(folder)


def test_a_run_that_lost_its_classifier_is_refused(folder):
    run = Run.read(folder)
    run.classifier = run.model  # any model will do
    run.write(folder)
    (folder / "classifier.nc").unlink()
    with pytest.raises(InputError, match=r"classifier\.nc"):
        Run.read(folder)


def test_further_fields_move_with_the_main_one_or_alone(fit, results_of, sst, tmp_path):
    fit(sst, "classification.enabled=false", "+fields.west.lon=[120,180]")
    moved = str((tmp_path / "field.nc").rename(tmp_path / "moved.nc"))
    for paths in ({"data": moved}, {"data": moved, "west": moved}):
        assert len(results_of(Run.read(tmp_path / "run", moved=paths)).all_raw) == 2
    with pytest.raises(InputError, match="west"):
        Run.read(tmp_path / "run", moved={"east": moved})


def test_stale_figures_go_unless_they_cannot_be_drawn_again(evaluated, folder, undrawn, tmp_path):
    (figures := folder / "figures").mkdir()
    for name, text in {"stale.pdf": "", "mine.png": "", ".drawn": "stale.pdf"}.items():
        (figures / name).write_text(text)
    moved = (tmp_path / "sst.nc").rename(tmp_path / "moved.nc")
    evaluated(folder)
    assert (figures / "stale.pdf").exists()
    evaluated(folder, f"moved.data={moved}")
    assert [file.name for file in figures.iterdir()] == ["mine.png"]


def test_a_report_gives_the_date_and_the_checksum(evaluated, folder, undrawn, tmp_path):
    checksum = digest(fingerprint(nlpca.open_field(tmp_path / "sst.nc")))
    origin = rf"Trained on \d{{4}}-\d\d-\d\d .* UTC\. Checksum of the data: {checksum}\."
    assert re.search(origin, evaluated(folder)[1].text)
    assert re.match(origin, sweep_page(tmp_path).facts["run run"])


def test_the_checksum_is_of_the_values_however_they_are_held(sst):
    changed = sst.copy()
    changed[17, 3, 9] *= 1 + 2e-7
    whole, tiled = fingerprint(sst), fingerprint(sst.chunk(time=100, lon=7))
    xr.testing.assert_allclose(whole, tiled, rtol=1e-12)
    assert digest(whole) == digest(tiled) == digest(fingerprint(sst.astype(float)))
    assert digest(whole) != digest(fingerprint(changed))


def test_a_field_on_disk_has_a_fingerprint(fit, results_of, sst, tmp_path, monkeypatch):
    monkeypatch.setattr("nlpca.tiles.chunks.LOAD_BELOW", 0)
    run, changed = fit(sst[:48], "classification.enabled=false"), sst[:48].copy()
    assert results_of(run).raw.chunks
    changed[17, 3, 9] += 0.05  # which the scores hardly feel
    changed.to_netcdf(tmp_path / "changed.nc")
    run = Run.read(tmp_path / "run", moved={"data": f"{tmp_path}/changed.nc"})
    assert results_of(run).raw is None


def test_a_run_is_repeated_with_changes(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")
    arguments = ["repeat=run", "++variants.one.n_modes=1", "hydra.run.dir=again"]
    monkeypatch.setattr(sys, "argv", ["train.py", *arguments])
    cli.train()
    first, again = (json.loads(Path(x, "metrics.json").read_text()) for x in ("run", "again"))
    assert again["models"]["model"] == first["models"]["model"] and "one" in again["models"]
    assert again["checksums"] == first["checksums"]
    with pytest.raises(InputError, match="single options"):
        repeated(folder, ["model=isomap"])


@pytest.mark.parametrize("command", [cli.train, cli.evaluate, cli.compare])
def test_the_version_is_the_packages(command, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["nlpca", "--version"])
    command()
    assert capsys.readouterr().out == f"nlpca {nlpca.__version__}\n"
