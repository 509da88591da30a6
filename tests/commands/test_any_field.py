"""Reports fit their data, whatever it is, and open with their answer."""

import re
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

from nlpca.commands.evaluate import report_page
from nlpca.commands.train import train
from nlpca.errors import InputError
from nlpca.report import classification_text, paper
from nlpca.report.cautions import years_of
from nlpca.report.data_text import methods
from nlpca.report.kinds import workflow_of
from nlpca.runs.config import PaperConfig
from nlpca.runs.wording import duration
from tests.commands.test_index import words_and_labels

ENSO = "(?i)ni[nñ][oa]|enso|warm|cold|pacific"
STRAIGHT = ("model.hidden=1", "uncertainty.n_resamples=0", "uncertainty.n_folds=0")


@pytest.fixture(scope="module")
def winters():
    """Daily heights over the Atlantic, in 35 winters from November to March."""
    days = xr.date_range("1970-11-01", "2005-03-31")
    coords = {
        "time": days[days.month.isin([11, 12, 1, 2, 3])],
        "lat": [40, 60],
        "lon": [-40, -20, 0],
    }
    values = np.random.default_rng(0).normal(size=(len(coords["time"]), 2, 3)).cumsum(2)
    return xr.DataArray(values, coords, name="z", attrs={"units": "m"})


@pytest.fixture(scope="module")
def atlantic(configure, results_of, winters, tmp_path_factory):
    folder = tmp_path_factory.mktemp("atlantic")
    winters.to_netcdf(folder / "z.nc")
    months = xr.date_range("1970", "2006", freq="MS")
    summery = np.random.default_rng(1).normal(size=len(months)) * np.where(months.month == 7, 9, 1)
    xr.DataArray(summery, {"time": months}, name="x").to_series().to_csv(folder / "nao.csv")
    files = f"data.path={folder}/z.nc", f"data.index.path={folder}/nao.csv"
    options = "data.anomalies=false", "data.low_pass=5", "model.n_surrogates=19", *STRAIGHT
    return results_of(train(configure(*files, *options), folder / "run"))


def test_an_atlantic_report_is_not_about_enso(atlantic, words):
    text = words_and_labels(words, atlantic)
    assert "Positive DJF" in text  # its only whole season, though the index varies most in summer
    assert not re.findall(f"{ENSO}|member|no units", text)


def test_winters_alone_count_as_their_years(atlantic):
    assert years_of(atlantic.run.model.samples_) == pytest.approx(34.4, abs=0.1)


def test_a_run_without_an_index_says_so_once(fit, results_of, winters, caplog, capsys):
    results = results_of(fit(winters, "data.anomalies=false"))
    assert len(results.notes) == 1 and "data.index.box" in results.notes[0]
    printed = capsys.readouterr()
    assert not re.findall(f"{ENSO}|member", caplog.text + printed.err + printed.out)


def test_winter_means_are_told_to_declare_their_period(configure, winters, tmp_path):
    winters[::152].assign_coords(time=xr.date_range("1971", periods=35, freq="YS")).to_netcdf(
        path := tmp_path / "means.nc"
    )
    with pytest.raises(InputError, match=r"write data\.period="):
        train(configure(f"data.path={path}", "data.season=DJF"), tmp_path / "run")


def test_the_methods_say_what_the_data_is(atlantic, fit, sst):
    text = report_page(atlantic).methods
    for fact in ("daily samples", "November to March only", "periods longer than 5 days"):
        assert fact in text
    members = xr.concat([sst[:60], sst[:60] + 0.1], "member").rename("sst")
    text = " ".join(methods(fit(members, "data.season=JJA", "data.running_mean=3")))
    for fact in ("(JJA means)", "2 ensemble members", "running mean of 3 years"):
        assert fact in text
    assert "only" not in text


@pytest.mark.parametrize(
    ("counts", "step", "text"),
    [
        ([4, 20], "5-day", "20 and 100 days"),
        (40, "6-hourly", "10 days"),
        (2, "6-hourly", "12 hours"),
        (2, "quarterly", "6 months"),
        (1, "monthly", "1 month"),
        (3, "", "3 time steps"),
    ],
)
def test_time_steps_are_given_in_time(counts, step, text):
    assert duration(counts, step) == text


@pytest.fixture(scope="module")
def isomap(configure, results_of, sst_file, tmp_path_factory):
    """With the classification standing in for the paper's tables too."""
    options = configure("model=isomap", "model.n_surrogates=39", f"data.path={sst_file}")
    run = train(options, tmp_path_factory.mktemp("isomap"))
    for found in (run.analyses, run.metrics["classification"]):
        found["tables"] = found["classification"]
    return results_of(run)


@pytest.mark.parametrize("high", [0.01, -0.01])
def test_isomap_opens_by_saying_whether_it_beats_pca(isomap, monkeypatch, high):
    for phase in ("el_nino", "la_nina"):
        against = isomap.run.metrics["classification"]["classification"][phase]["against"]
        monkeypatch.setitem(against, "pca", {"difference_low": -0.1, "difference_high": high})
    first = next(workflow_of("isomap")(isomap.run).answer()).partition(". ")[0]
    relation = re.findall(r"((?:no )?better) than PCA at", first.partition("El Niño")[0])[-1]
    assert relation == ("better" if high < 0 else "no better") and "La Niña" in first
    (conclusion,) = classification_text.paper_conclusion(isomap.run.metrics)
    assert ("is not borne out" in conclusion) == (high > 0)


def test_the_comparison_with_a_paper_counts_the_values_that_are_near(isomap, monkeypatch):
    share = isomap.run.metrics["models"]["model"]["share_1"]
    values = [["", "models.model.share_1", x * share] for x in (1.05, 1.2)] + [["", "absent", 1]]
    config = replace(isomap.run.config, paper=PaperConfig("A (2000)", values))
    monkeypatch.setattr(isomap.run, "config", config)
    *_, count, table = paper.section(isomap).parts
    assert "3 values, this run gives 2, and comes near to 1" in count
    assert table.cells["near"].tolist() == ["yes", "no", "-"]


def test_each_figure_has_its_own_caption_and_no_legend_covers_a_panel(isomap):
    figures = report_page(isomap).figures
    assert len({figure.caption for figure in figures}) == len(figures)
    for figure in figures:
        if figure.name in ("residual_variance", "embedding", "tables_differences"):
            (drawn := figure.draw()).draw_without_rendering()
            (legend,) = drawn.legends
            for ax in drawn.axes:
                assert not ax.get_legend() and not legend.get_window_extent().overlaps(ax.bbox)
            plt.close(drawn)


def test_a_forecast_of_rain_without_skill_says_so_first(configure, results_of, sst, tmp_path):
    values = 1e-5 * np.random.default_rng(0).gamma(2, size=(240, 3, 3))
    rain = sst[:240, 6:9, :3].copy(data=values).rename("pr").assign_attrs(units="kg m-2 s-1")
    rain.to_netcdf(path := tmp_path / "rain.nc")
    index = "data.index.box=[-4,4,120,132]", "data.index.name=Rain"
    options = "model.leads=[6]", "model.lags=[0]", "model.embedding.n_modes=2", "hindcast.n_folds=3"
    run = train(configure("model=forecast", f"data.path={path}", *index, *options), tmp_path)
    page = report_page(results_of(run))
    assert page.answer[0].startswith("At no lead") and "forecast of Rain" in page.answer[1]
    assert (page.sections[-2].parts[0].cells["RMSE"].astype(float) > 0).all()


def test_analogues_by_one_mode_are_said_to_match_only_in_strength(atlantic, isomap, words):
    assert "match only in strength" in words(report_page(atlantic))
    assert "match only" not in words(report_page(isomap))
