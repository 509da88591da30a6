import pytest
import xarray as xr

import nlpca
from nlpca.commands.train import train


def test_the_run_finds_what_the_class_does(configure, evaluated, sst, sst_file, tmp_path):
    fields = f"data.path={sst_file}", "data.lon=[120,200]", "+fields.east.lon=[205,280]"
    run = train(configure("model=coupled", "model.lag=3", *fields), tmp_path)
    results, report = evaluated(tmp_path)
    raw = {"sst": sst.sel(lon=slice(120, 200)), "east": sst.sel(lon=slice(205, 280))}
    expected = nlpca.CoupledModes(lag=3, prepare=nlpca.Preparation()).fit(raw).summary()
    xr.testing.assert_allclose(results["summary"].to_dataset(), expected)
    assert run.metrics["models"]["model"]["mode_1"]["p_value"] == expected.p_value[0]
    assert report.text.count("east is taken 3 months after sst") == 2  # the answer, and the methods
    assert "Mode 1 is coupled beyond chance" in report.text and len(report.sources) == 3


def test_one_field_is_refused(configure, sst_file, tmp_path):
    with pytest.raises(nlpca.InputError, match=r"\+fields\.slp\.path"):
        train(configure("model=coupled", f"data.path={sst_file}"), tmp_path)
