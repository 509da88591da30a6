import re

import pandas as pd
import pytest
import xarray as xr

import nlpca
from nlpca import InputError
from nlpca.commands.compare import compare_files
from nlpca.commands.evaluate import report_page
from nlpca.runs.comparison_records import listed_records
from nlpca.runs.fingerprint import digest, fingerprint
from tests.bends import red_series
from tests.processes import run_forked

SHARED = {"variable": None, "duplicates": None}
LINEAR = ("model.hidden=1", "model.n_surrogates=0")


@pytest.fixture
def options(configure):
    return lambda *arguments: configure(*LINEAR, *arguments, command="compare")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    other = nlpca.simulated_pacific(seed=1, years=20)[:, ::2, ::2]
    other.convert_calendar("noleap").to_netcdf(folder / "=<b>.nc")
    (folder / "broken.nc").write_text("not NetCDF")
    return folder


def test_one_table_and_report_in_which_a_bad_file_costs_its_own_row(
    options, sst_file, models, tmp_path
):
    config = options(f"records=[{sst_file},{models}/*.nc,{models}/absent.nc]")
    result = compare_files(config, tmp_path)
    table = pd.read_csv(tmp_path / "comparison.csv", index_col="dataset")
    assert list(table.index) == ["sst", "'=<b>", "broken", "absent"]
    assert table["alpha"].notna().tolist() == table["note"].isna().tolist() == [1, 1, 0, 0]
    assert "cannot be read" in table["note"]["broken"]

    reference = nlpca.open_field(sst_file, lat=(-20, 20), lon=(140, 280))
    records = {"sst": reference, "=<b>": nlpca.open_field(models / "=<b>.nc")}
    expected = nlpca.compare(records, model=nlpca.NLPCA(hidden=1, n_surrogates=0))
    for name in ("alpha", "bend", "model_p_value", "curve", "difference_p_value"):
        xr.testing.assert_allclose(result[name], expected[name], atol=1e-4)
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "results.nc"), result)
    report = (tmp_path / "report.html").read_text()
    assert "=<b>" not in report and "Regridded to the reference" in report
    assert report.count("<img") == 4 and "broken failed" in report
    assert digest(fingerprint(reference)) in report
    with pytest.raises(InputError, match="overwrite=true"):
        compare_files(config, tmp_path)


def test_a_job_that_dies_costs_its_own_row(options, sst_file, tmp_path):
    periods = ",".join(f"{{path:{sst_file},time:[{y},{y + 14}]}}" for y in (1971, 1991))
    compare_files(options(f"records=[{periods}]"), tmp_path, lambda jobs: jobs.run(0))
    table = pd.read_csv(tmp_path / "comparison.csv", index_col="dataset")
    assert table["period"]["sst 1971 to 1985"] == "1971-01 to 1985-12"
    assert "did not finish" in table["note"]["sst 1991 to 2005"]


def test_a_launcher_spreads_the_records(sst_file, models, tmp_path):
    command = ["import nlpca.cli; nlpca.cli.compare()", f"records=[{sst_file},{models}/b*]"]
    launcher = ["hydra/launcher=cores", "hydra.launcher.n_jobs=1", "hydra.run.dir='a, b'"]
    run_forked(*command, *LINEAR, *launcher, cwd=tmp_path)
    assert {job.name for job in (tmp_path / "a, b/jobs").glob("*/")} == {"0", "1"}
    table = pd.read_csv(tmp_path / "a, b/comparison.csv")
    assert table["alpha"][0] < 0 and "cannot be read" in table["note"][1]


def test_records_get_names_of_their_own(tmp_path):
    for model in "ab":
        (tmp_path / model).mkdir()
        (tmp_path / model / "tos.nc").touch()
    records = listed_records(
        [f"{tmp_path}/b/tos.nc", f"{tmp_path}/*/tos.nc", {"path": "x.nc", "name": 7}], SHARED
    )
    assert [record["name"][-8:] for record in records] == ["b/tos.nc", "a/tos.nc", "7"]


def save(field, path, **attrs):
    path.parent.mkdir(exist_ok=True, parents=True)
    field.to_dataset().assign_attrs(attrs).to_netcdf(path)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Declared runs of A, one of them in two files, and of B; and a folder of bare members."""
    folder = tmp_path_factory.mktemp("archive")
    runs = [nlpca.simulated_pacific(seed=n, years=24)[:, 2::4, 2::4] for n in range(1, 6)]
    save(runs[0], folder / "cmip/1.nc", source_id="A", variant_label="r1")
    save(runs[1][:100], folder / "cmip/2a.nc", source_id="A", variant_label="r2")
    save(runs[1][100:], folder / "cmip/2b.nc", source_id="A", variant_label="r2")
    save(-runs[2], folder / "cmip/3.nc", source_id="B", variant_label="r1")
    for name, field in (("C/x", runs[3]), ("C/y", runs[4][24:]), ("D/x", runs[0])):
        save(field, folder / f"bare/{name}.nc")
    save(runs[0][:100], folder / "parts/early.nc")
    save(runs[0][100:], folder / "parts/late.nc")
    return folder


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("cmip", {"A r1": "A", "A r2": "A", "B r1": "B"}),
        ("cmip/*.nc", {"A r1": "A", "A r2": "A", "B r1": "B"}),
        ("bare/C", {"C x": "C", "C y": "C"}),
        ("bare/*", {"C x": "C", "C y": "C", "D": "D"}),
        ("bare/*/*.nc", {"C/x.nc": "C", "y": "C", "D/x.nc": "D"}),
        ("bare/C/*.nc", {"x": "x", "y": "y"}),
        ("parts", {"parts": "parts"}),
    ],
)
def test_runs_are_grouped_by_what_they_declare_or_by_folder(archive, entry, expected):
    records = listed_records(f"{archive}/{entry}", SHARED)
    assert {record["name"]: record["model"] for record in records} == expected


@pytest.mark.parametrize(
    ("entry", "later", "models"),
    [
        ("*.nc", "ssp585", ["A historical", "A ssp585"]),
        ("", "piControl", ["A historical", "A piControl"]),
        ("", "ssp585", ["A"]),
    ],
)
def test_experiments_stay_apart_unless_a_folder_continues_history(tmp_path, entry, later, models):
    field = nlpca.simulated_pacific(years=2)[:, ::9, ::9]
    for name, part in (("historical", field[:12]), (later, field[12:])):
        save(part, tmp_path / f"{name}.nc", source_id="A", variant_label="r1", experiment_id=name)
    assert [x["model"] for x in listed_records(f"{tmp_path}/{entry}", SHARED)] == models


def test_the_report_of_winter_pressure_says_so_and_nothing_of_enso(options, tmp_path, caplog):
    for seed in (0, 1):
        noise = red_series(seed, 480).assign_attrs(units="hPa").rename("slp")
        noise.sel(time=noise["time.month"].isin([12, 1, 2])).to_netcdf(tmp_path / f"{seed}.nc")
    config = options(f"records=[{tmp_path}/*.nc]", "data.lat=null", "data.lon=null")
    compare_files(config, tmp_path / "out")
    text = re.sub(r'"data:.*?"', "", (tmp_path / "out/report.html").read_text()) + caplog.text
    assert not re.search("ENSO|Niñ|[aA]lpha", text)
    assert text.index("has no clear bend") < text.index("it scores")
    assert "as monthly values, December to February only" in text


def test_the_report_ranks_models_and_counts_their_members(options, archive, tmp_path):
    nlpca.simulated_pacific(years=24)[:, 2::4, 2::4].to_netcdf(tmp_path / "obs.nc")
    config = options(f"records=[{tmp_path}/obs.nc,{archive}/cmip]", "n_exchanges=19")
    result = compare_files(config, tmp_path / "out")
    assert result.n_samples.values.tolist() == [288] * 4
    table = pd.read_csv(tmp_path / "out/comparison.csv", index_col="dataset")
    assert table["model_bend"]["A r2"] == pytest.approx(table["bend"][["A r1", "A r2"]].mean())
    report = (tmp_path / "out/report.html").read_text()
    assert f"A ({result.model_bend[0]:.2f}) comes nearest" in report
    assert "3 runs of 2 models (1 with 2 members and 1 with 1 member;" in report
    assert "each ensemble member&#39;s own climatology" in report
    assert "weather" not in report and "peak" not in " ".join(table)


def test_an_absurd_number_of_records_is_refused_before_any_is_opened(tmp_path, monkeypatch):
    for number in range(2001):
        (tmp_path / f"{number}.nc").touch()
    monkeypatch.delattr("nlpca.runs.comparison_records.open_whole")
    with pytest.raises(InputError, match="at most 2,000"):
        listed_records(f"{tmp_path}/*.nc", SHARED)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Name the records"),
        (["records=[absent.nc]"], "The reference, the first record, is unusable"),
        (["records=[{path:a.nc,lat:3}]"], "takes only"),
        (["records=[{path:a.nc,name:x},{path:b.nc,name:x}]"], "Two records are named"),
        (["records=a.nc", "+data.detrnd=1"], "no option data.detrnd"),
        (["records=a.nc", "data.detrend=7"], "data.detrend"),
        (["records=a.nc", "model.name=eof"], "model.name"),
    ],
)
def test_bad_options(options, arguments, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        compare_files(options(*arguments), tmp_path)


def test_a_report_gives_alpha_and_says_what_it_regridded(fit, results_of, words, sst, tmp_path):
    run = fit(sst, "classification.enabled=false", "data.lat=[-20,20]", "data.lon=[140,280]")
    nlpca.simulated_pacific(years=(1971, 2005))[:24].to_netcdf(tmp_path / "fine.nc")
    results = results_of(run, f"data.path={tmp_path}/fine.nc", "event_types=0")
    text = words(report_page(results))
    alpha = nlpca.asymmetry(sst).alpha.item()
    assert results["asymmetry"]["alpha"].item() == pytest.approx(alpha)
    assert f"alpha = {alpha:.2f} (90% interval" in text
    assert text.count("Regridded the data") == 1
    fitted, new = (results[name].sel(mode=1) for name in ("scores", "new_scores"))
    assert xr.corr(fitted, new) > 0.99
