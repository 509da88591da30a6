import numpy as np

import nlpca
from nlpca.commands.train import train


def test_a_run_reports_its_verdict_and_labels_new_data(configure, sst_file, evaluated, tmp_path):
    options = "model=regimes", "model.n_regimes=3", "model.n_surrogates=19", "data.time=[1971,2000]"
    run = train(configure(f"data.path={sst_file}", *options), tmp_path)
    results, report = evaluated(tmp_path, f"data.path={sst_file}")
    labels = nlpca.load(tmp_path / "model.nc").labels()
    np.testing.assert_array_equal(results["new_labels/new_labels"][: len(labels)], labels)
    assert run.metrics["models"]["model"]["verdict"] in report.text
    drawn = {file.stem for file in (tmp_path / "figures").glob("*.png")}
    assert drawn == {"patterns", "regime_density", "regime_evidence", "regime_lifetimes"}
