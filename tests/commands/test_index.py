import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.text import Text

import nlpca
from nlpca.commands.evaluate import compute_results, evaluate, report_page
from nlpca.commands.train import train
from nlpca.conventions.provenance import phases_of
from nlpca.runs.index import index_series, phases_defined
from nlpca.runs.inputs import open_raw
from nlpca.runs.notes import Notes
from nlpca.runs.run import Run
from tests.made import make_field

EAST, WEST = [-5, 5, 210, 270], [-5, 5, 130, 170]


def words_and_labels(words, results):
    """Every sentence, table, note and label of a report."""
    page = report_page(results)
    found = [words(page)]
    for figure in page.figures:
        drawn = figure.draw()
        found += [text.get_text() for text in drawn.findobj(Text)]
        plt.close(drawn)
    return " ".join(found)


def test_a_difference_of_boxes_has_positive_and_negative_phases(
    fit, results_of, words, sst, sst_file, tmp_path
):
    fit(sst, f"data.index.box={EAST}", f"data.index.minus={WEST}", "data.index.name=Gradient")
    run = Run.read(tmp_path / "run")
    index = nlpca.box_index(sst, EAST, minus=WEST)
    np.testing.assert_allclose(run.series("index"), index, atol=1e-5)
    results = results_of(run, f"data.path={sst_file}")
    expected = nlpca.regress(nlpca.anomalies(sst), index)
    np.testing.assert_allclose(results["regression"].slope, expected.slope, atol=1e-4)
    text = words_and_labels(words, results)
    assert "Regression on Gradient" in text and "Telling positive months" in text
    assert not re.findall("(?i)ni[nñ][oa]|enso|warm|cold", text)


def test_a_named_file_gives_composites_in_its_own_season(
    configure, results_of, quick, words, sst, sst_file, tmp_path
):
    index = nlpca.nino_index(sst)
    index = 100 * index * (1 + 3 * index.time.dt.month.isin([6, 7, 8]))
    index.rename("value").to_series().to_csv(tmp_path / "own.csv")
    options = [f"data.path={sst_file}", f"data.index.path={tmp_path / 'own.csv'}"]
    skipped = ["uncertainty.n_resamples=0", "uncertainty.n_folds=0", "model.n_surrogates=0"]
    run = train(configure(*quick, *skipped, *options, "data.index.name=Own"), tmp_path / "run")
    results = results_of(run)
    expected = nlpca.composites(nlpca.anomalies(sst), index, season="JJA")
    text = words_and_labels(words, results)
    assert "Positive JJA" in text and ", ".join(expected.cold_season.values) in text
    assert not re.findall("(?i)ni[nñ][oa]|enso|warm|cold", text)


@pytest.mark.parametrize(
    ("file", "name", "is_enso"),
    [
        ("nao.csv", "null", False),
        ("monitor.csv", "null", False),
        ("atlantic_nino.csv", "null", False),
        ("oni.csv", "Mine", False),
        ("detrend.nino34.csv", "null", True),
        ("series.csv", "ONI", True),
    ],
)
def test_an_index_is_ensos_only_if_a_name_says_so(configure, sst, tmp_path, file, name, is_enso):
    nlpca.nino_index(sst).rename("value").to_series().to_csv(path := tmp_path / file)
    data = configure(f"data.index.path={path}", f"data.index.name={name}").data
    found = index_series(data, sst, Notes())
    assert [not phases_of(found[key]) for key in ("index", "oni")] == [is_enso] * 2


@pytest.mark.parametrize(
    ("units", "region", "is_enso"),
    [
        ("degC", "lon=[120,280]", True),
        ("hPa", "lat=[-90,90]", True),
        ("hPa", "lon=[-80,20]", False),
        ("degC", "lat=[20,60]", False),
        ("m", "lon=[120,280]", False),
    ],
)
def test_a_field_is_ensos_only_in_the_equatorial_pacific(
    configure, tmp_path, units, region, is_enso
):
    globe = make_field(36, lat=range(-25, 46, 5), lon=range(0, 360, 5)).assign_attrs(units=units)
    globe.to_netcdf(path := tmp_path / "globe.nc")
    data, notes = configure(f"data.path={path}", f"data.{region}").data, Notes()
    assert ("index" in index_series(data, open_raw(data), notes)) == is_enso
    assert not notes


def test_another_file_is_regressed_on_the_modes_at_a_lag(fit, configure, sst, tmp_path):
    run = fit(sst, "classification.enabled=false", "data.lat=[-10,10]")
    slp = (1000 - 2 * sst).rename("slp").assign_attrs(units="hPa")
    slp.to_netcdf(tmp_path / "slp.nc")
    options = f"regression.path={tmp_path / 'slp.nc'}", "regression.lag=2", "maps.levels=6"
    config = configure(*options, "maps.letters=false", command="evaluate")
    results = compute_results(run, config)
    expected = nlpca.regress(nlpca.anomalies(slp), run.model.scores(), lag=2)
    np.testing.assert_allclose(results["regression_on_modes"].slope, expected.slope, atol=1e-4)
    figures = {each.name: each for each in report_page(results).figures}
    drawn = figures["regression_on_modes"].draw()
    assert drawn.axes[0].get_title("left").startswith("Regression on mode 1")
    assert "hPa" in drawn.axes[-1].get_xlabel()
    plt.close(drawn)
    with pytest.raises(nlpca.InputError, match="cmap='rainbows'"):
        evaluate(configure("maps.cmap=rainbows", command="evaluate"), tmp_path / "run")


def test_winter_means_are_not_averaged_over_three_years(fit, sst):
    winters = (1040 - sst[::12]).rename("slp").assign_attrs(units="hPa")
    run = fit(winters, "data.running_mean=3", "data.running_mean_unit=months")
    assert run.metrics["data"]["n_samples"] == int(run.series("index").count()) == len(winters)
    assert any("3-month running mean" in note for note in run.metrics["notes"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["box=dmi"], "Dipole Mode Index needs"),
        (["box=[1,2]"], "box must.*data.index.box="),
        (["minus=atl3"], "box must.*data.index.box="),
        (["box=dmi", "path=oni.txt"], "not both"),
        (["name=Mine"], "your own box"),
    ],
)
def test_an_index_that_cannot_be_had_stops_the_run(fit, sst, arguments, message):
    with pytest.raises(nlpca.InputError, match=message):
        fit(sst, *(f"data.index.{each}" for each in arguments))


def test_events_can_go_by_the_relative_index(fit, sst):
    globe = make_field(240, lat=range(-25, 26, 5), lon=range(0, 360, 5))
    run = fit(globe, "data.event_index=roni", "data.lon=[140,280]", "classification.enabled=false")
    np.testing.assert_allclose(run.series("oni"), nlpca.roni(globe), atol=1e-5)
    assert "Relative Oceanic" in phases_defined(run)
    with pytest.raises(nlpca.InputError, match="does not cover"):
        fit(sst, "data.event_index=roni", "overwrite=true")


@pytest.mark.parametrize("given", ["data.base=1991-2020", "data.time=1991", "data.lat=5"])
def test_a_range_without_brackets_is_shown_how_to_be_written(configure, given):
    with pytest.raises(nlpca.InputError, match=rf"as in '{given.partition('=')[0]}=\["):
        configure(given)
