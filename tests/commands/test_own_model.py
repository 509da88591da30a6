"""The commands train and report models that are defined outside the package."""

import pytest

from nlpca import InputError
from nlpca.commands.train import train
from nlpca.report.sweep import sweep_page

MODULE = "tests.models.own_models"
IMPORTS = f"imports=[{MODULE}]"


def own(name):
    return "model=own", f"model.name={MODULE}.{name}", IMPORTS


@pytest.mark.usefixtures("blank_images")
def test_a_small_reducer_gets_a_basic_report(configure, evaluated, sst_file, tmp_path):
    run = train(configure(*own("PlainPCA"), "+model.n_modes=3", f"data.path={sst_file}"), tmp_path)
    results, report = evaluated(tmp_path, IMPORTS)
    share = results["eof_shares"]["eof_shares"].sum().item()
    assert run.metrics["models"]["model"]["share_all"] == pytest.approx(share, abs=1e-4)
    assert "PlainPCA of sst.nc" in report.text and "3 modes by PlainPCA" in report.text
    assert "Telling El Niño months" in report.text and "Left out: the figure" not in report.text
    assert (tmp_path / "figures/patterns.png").exists()


def test_a_model_of_two_preprocessors_brings_its_workflow(configure, evaluated, sst_file, tmp_path):
    fields = f"data.path={sst_file}", "data.lon=[120,200]", "+fields.east.lon=[205,280]"
    run = train(configure(*own("Pair"), *fields), tmp_path / "0")
    results, report = evaluated(tmp_path / "0", IMPORTS)
    assert "The fields are sst and east." in report.text and len(report.sources) == 1
    assert 0 < results["spread"]["spread"].attrs["covariance"] < 1
    cells = run.metrics["models"]["model"]["cells"]
    assert sweep_page(tmp_path).answer[-1].cells["cells"].tolist() == [str(cells)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["model.name=pca"], "Use one of .*'isomap'"),
        (["model.name=embedding"], "is not known"),
        (["model.name=unheard.Of"], r"imports=\[unheard\]"),
        (["imports=[unheard]"], "cannot be imported"),
    ],
)
def test_an_unknown_model_is_refused(configure, arguments, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(configure(*arguments), tmp_path)
