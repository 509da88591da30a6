import pytest

import nlpca
from nlpca.commands.evaluate import report_page
from nlpca.report.data_text import preparation_steps
from nlpca.runs.run import Run


@pytest.mark.parametrize("source", ["box", "file"])
def test_a_region_loses_an_index_from_outside_it(fit, sst, source, results_of, tmp_path):
    index = nlpca.nino_index(sst)
    index.to_netcdf(tmp_path / "index.nc")
    name = "3.4" if source == "box" else tmp_path / "index.nc"
    options = f"data.regress_out={name}", "data.regress_out_lags=[0,3]"
    fit(sst, "data.lon=[120,180]", *options, f"classification.enabled={source == 'box'}")
    run = Run.read(tmp_path / "run")
    for lag in (0, 3):
        assert abs(nlpca.regress(run.model.scores(), index, lag).correlation).max() < 1e-3
    if source == "box":
        said = "regressed out the index 3.4 (at lags of 0 and 3 months)"
        assert said in report_page(results_of(run)).methods


def test_the_methods_say_whose_climatology_was_subtracted():
    steps = preparation_steps(nlpca.Preparation(by_member=True))
    assert next(steps) == "subtracted each ensemble member's own climatology"


def test_an_unknown_name_is_refused(fit, sst):
    with pytest.raises(nlpca.InputError, match="no file, nor one of"):
        fit(sst, "data.regress_out=enso")


def test_a_report_draws_no_map_of_rounding_for_an_index_that_has_been_taken_out(
    sst, fit, results_of
):
    results = results_of(fit(sst, "data.regress_out=3.4", "classification.enabled=false"))
    assert "regression" not in results
    assert any("regression on the index. Nothing of it" in note for note in results.notes)
