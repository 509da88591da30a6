import json

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import nlpca
from nlpca import InputError
from nlpca.commands.evaluate import compute_results, report_page
from nlpca.commands.train import train
from nlpca.preprocess.layout import Layout
from nlpca.report import classification_text
from nlpca.report.document import Page
from nlpca.runs.run import Run

HOSTILE = "<script>alert('$x^$')</script>"


def figures(folder, kind="png"):
    return {file.stem for file in folder.glob(f"figures/*.{kind}")}


@pytest.fixture(scope="module")
def isomap_run(configure, sst_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("isomap")
    arguments = [
        "model=isomap",
        "model.n_modes=3",
        f"data.path={sst_file}",
        "data.time=[1971,2000]",
    ]
    train(configure(*arguments), folder)
    return folder


def test_a_report_stands_alone_and_the_files_words_stay_text(
    configure, quick, evaluated, sst, tmp_path
):
    sst.assign_attrs(long_name=HOSTILE).to_netcdf(tmp_path / "<b>.nc")
    run = train(configure(f"data.path='{tmp_path}/<b>.nc'", *quick), tmp_path)
    results, report = evaluated(tmp_path)
    assert HOSTILE in report.text and "<b>.nc" in report.text and not {"script", "b"} & report.tags
    assert all(source.startswith("data:image/png") for source in report.sources)
    assert len(report.sources) == len(figures(tmp_path))
    assert figures(tmp_path) >= {
        "eofs",
        "curve_1",
        "maps_1",
        "series",
        "significance",
        "composites",
    }
    share = run.model.explained_variance_ratio().item()
    assert f"Mode 1 is curved, and explains {share:.1%}" in report.text
    assert "Left out" not in report.text and "from simulated data" not in report.text
    np.testing.assert_array_equal(results["scores/scores"], run.model.scores())
    expected = nlpca.composites(nlpca.anomalies(sst), nlpca.nino_index(sst))
    np.testing.assert_allclose(results["composites/symmetric"], expected["symmetric"], atol=1e-5)

    logs = tmp_path / "tensorboard/nlpca_evaluation"
    board = EventAccumulator(str(logs)).Reload()
    assert (
        board.Images("figures/eofs")[0].encoded_image_string
        == (tmp_path / "figures/eofs.png").read_bytes()
    )
    np.testing.assert_allclose(
        np.loadtxt(logs / "00000/scores/tensors.tsv"), run.model.scores()[:, 0]
    )


@pytest.mark.parametrize(
    ("arguments", "drawn"),
    [
        (["experiment=lorenz"], {"curve_1", "nonmodal_surface", "series"}),
        (
            ["data.lat=[14,30]", "data.time=[1990,1999]", "model.circular=true"],
            {"curve_1", "maps_1"},
        ),
    ],
)
def test_simulated_runs_of_other_kinds(configure, quick, evaluated, arguments, drawn, tmp_path):
    train(configure(*arguments, *quick), tmp_path)
    results, report = evaluated(tmp_path, "format=pdf")
    assert figures(tmp_path, "pdf") >= drawn and not figures(tmp_path)
    assert "from simulated data" in report.text
    assert results["scores/scores"].attrs["source"] == "simulated"


def test_a_map_with_no_enso_region_whose_file_then_changes(
    configure, evaluated, results_of, words, sst, tmp_path
):
    north = sst.sel(lat=slice(14, 30))
    north.to_netcdf(tmp_path / "north.nc")
    train(configure(f"data.path={tmp_path}/north.nc", "model=isomap", "model.n_modes=2"), tmp_path)
    results = results_of(Run.read(tmp_path))
    assert "pcs" in results and "events" not in results
    assert "Left out: all that needs an index" in words(report_page(results))
    # Two early Januaries change places: the climatology and the latest maps stay as they were.
    order = [12, *range(1, 12), 0, *range(13, len(north))]
    north.copy(data=north.values[order]).to_netcdf(tmp_path / "north.nc")
    results, report = evaluated(tmp_path)
    assert "pcs" not in results.children and "has changed since" in report.text


def test_users_own_files_in_a_runs_folder_are_kept(configure, evaluated, tmp_path):
    own = [tmp_path / name for name in ("figures/a.png", "checkpoints/a.pt", "tensorboard/a/b")]
    for file in [*own, tmp_path / "model.nc"]:
        file.parent.mkdir(exist_ok=True, parents=True)
        file.write_text("mine")
    arguments = ["data=lorenz", "model=eof"]
    with pytest.raises(InputError, match=r"already holds model\.nc"):
        train(configure(*arguments), tmp_path)
    train(configure(*arguments, "overwrite=true"), tmp_path)
    evaluated(tmp_path)
    assert "series" in figures(tmp_path)
    train(configure(*arguments, "overwrite=true"), tmp_path)
    assert figures(tmp_path) == {"a"} and not (tmp_path / "report.html").exists()
    assert [file.read_text() for file in own] == ["mine"] * 3


def test_raw_observations_and_forecasts_go_through_the_stored_climatology(
    evaluated, isomap_run, sst, sst_file, tmp_path
):
    truth = sst.sel(time="2003").isel(time=slice(6)).drop_vars("time").rename(time="lead")
    # One member is right. The others are a strong El Nino and a strong La Nina throughout.
    normals = nlpca.climatology(sst.sel(time=slice("1971", "2000")))
    anom, index = nlpca.anomalies(sst, climatology=normals), nlpca.nino_index(sst)
    warm, cold = (
        normals.values[:6] + anom.values[(sign * index).argmax("time")] for sign in (1, -1)
    )
    members = xr.concat([truth, truth.copy(data=warm), truth.copy(data=cold)], "member") + 273.15
    members.assign_attrs(units="K").assign_coords(
        time=np.datetime64("2003-01-01"), lead=("lead", range(6), {"units": "months"})
    ).to_netcdf(tmp_path / "forecast.nc")
    files = [f"forecast.path={tmp_path}/forecast.nc", f"data.path={sst_file}"]
    results, report = evaluated(isomap_run, *files, "analogues.of=2004-12", "analogues.n=3")

    model = nlpca.Isomap(n_modes=3).fit(anom.sel(time=slice("1971", "2000")))
    expected = model.align_signs(index, modes=[1]).transform(anom)
    np.testing.assert_allclose(results["new_scores/new_scores"], expected, atol=1e-3)
    found = results["forecast_scores/forecast_scores"].isel(member=0)
    np.testing.assert_allclose(found, expected.sel(time="2003")[:6], atol=1e-2)
    true_phase = results["new_phase/new_phase"].sel(time="2003").values[:6]
    for phase, n_other_members in ((-1, 1), (0, 0), (1, 1)):
        shares = results["forecast/phase_share"].sel(phase=phase)
        np.testing.assert_allclose(shares, ((true_phase == phase) + n_other_members) / 3)
    assert "analogues of 2004-12" in report.text and results["analogues"].sizes["analogue"] == 3
    assert figures(isomap_run) >= {"forecast_skill", "forecast_members", "embedding", "event_types"}
    assert "Telling El Niño months from the rest" in report.text


@pytest.mark.parametrize(
    ("low", "high", "words"),
    [
        (-0.09, -0.01, "better than PCA's scores (20.0%)"),
        (0.01, 0.09, "worse than PCA's scores (20.0%)"),
        (-0.09, 0.01, "not surely different from PCA"),
        (-0.01, 0.09, "not surely different from PCA"),
        (0.0, 0.0, "not surely different from PCA"),
        (None, None, "too short a test to compare with PCA's scores (20.0%)"),
    ],
)
def test_a_verdict_needs_the_whole_interval_on_one_side(isomap_run, low, high, words):
    metrics = json.loads((isomap_run / "metrics.json").read_text())
    metrics["classification"]["classification"]["la_nina"].update(
        pca_test_error=0.2, against={"pca": {"difference_low": low, "difference_high": high}}
    )
    assert f"That is {words}" in list(classification_text.sentences(metrics, "ISOMAP"))[1]


def test_new_data_that_does_not_cover_the_grid_is_refused(evaluated, isomap_run, sst, tmp_path):
    sst[:24].assign_coords(lat=sst.lat - 6.5).to_netcdf(tmp_path / "other.nc")
    with pytest.raises(InputError, match="another grid"):
        evaluated(isomap_run, f"data.path={tmp_path}/other.nc")


def test_animations_on_request(configure, evaluated, sst_file, tmp_path, monkeypatch):
    monkeypatch.setattr(Page, "figures", property(lambda page: page.sections[-1].parts))
    monkeypatch.setitem(plt.rcParams, "savefig.dpi", 30)
    arguments = [
        "model.hidden=1",
        "model.n_surrogates=0",
        "model.n_modes=2",
        "data.time=[2004,2005]",
    ]
    train(configure(f"data.path={sst_file}", *arguments), tmp_path)
    _, report = evaluated(tmp_path, "animations=true")
    assert figures(tmp_path, "gif") == {"maps_along", "trajectory"}
    assert sum(source.startswith("data:image/gif") for source in report.sources) == 2


@pytest.mark.parametrize(
    ("options", "chunks"),
    [(["model.n_modes=2"], (1, 15, 31)), (["model.lags=[0,3]"], (120, 8, 8))],
    ids=["by time", "in space"],
)
def test_a_field_on_disk_is_compared_with_its_approximation_chunk_by_chunk(
    options, chunks, sst, configure, quick, tmp_path, monkeypatch
):
    path = tmp_path / "sst.nc"
    sst[:120].to_netcdf(path, encoding={sst.name: {"chunksizes": chunks}})
    options = [*options, "uncertainty.n_folds=0", "model.selection=monahan"]
    run = train(configure(f"data.path={path}", *quick, *options), tmp_path / "run")
    expected = compute_results(run, configure(command="evaluate"))
    monkeypatch.setattr("nlpca.tiles.chunks.LOAD_BELOW", 0)
    monkeypatch.setattr("nlpca.tiles.chunks.TILE_BYTES", 40_000)
    n_maps, to_field = [], Layout.to_field

    def counted(layout, rows):
        n_maps.append(rows.size // rows.sizes["feature"])
        return to_field(layout, rows)

    monkeypatch.setattr(Layout, "to_field", counted)
    found = compute_results(run, configure(command="evaluate"))
    assert 0 < max(n_maps) < 100
    for name in ("variance_partition", f"correlation_maps_{run.model.n_modes}"):
        xr.testing.assert_allclose(found[name], expected[name], atol=1e-6)
    lag = 0 if run.model.lags else None
    pair = expected.field, run.model.inverse_transform(run.model.scores(), lag=lag)
    parts, maps = nlpca.variance_partition(*pair), found[name]
    xr.testing.assert_allclose(found["variance_partition"], parts, atol=1e-6)
    xr.testing.assert_allclose(maps[list(maps)[1]], nlpca.pointwise_correlation(*pair), atol=1e-6)
