import pytest
import xarray as xr

from nlpca.datasets.simulated import simulated_pacific
from nlpca.enso.events import enso_phase
from nlpca.enso.indices import oni
from nlpca.models.isomap import Isomap
from nlpca.models.ssvm import SSVM
from nlpca.preprocess.anomalies import anomalies
from nlpca.reading.field_files import open_field
from nlpca.runs.tseng import tseng_analyses


def test_the_analyses_agree_with_each_other_and_can_be_written(tmp_path):
    sst = simulated_pacific()
    results = tseng_analyses(
        anomalies(sst[:240, ::2, ::2]),
        enso_phase(oni(sst)),
        embedding=Isomap(n_modes=3, n_neighbors=20),
        classifier=SSVM(),
        neighbour_counts=[10, 20],
    )
    table = results["tables"].test_error.mean("fold").values
    assert results["neighbour_search"].test_error_by_k.sel(n_neighbors=20).values == pytest.approx(
        table
    )
    scan = results["dimension_scan"].test_error_by_dimension
    assert scan.sel(dimension=3).values == pytest.approx(table)
    assert (results["without_neutral"].test_error.mean("fold") < table).all()
    for name, result in results.items():
        assert result.target.values.tolist() == [1, -1]
        result.to_netcdf(tmp_path / f"{name}.nc")
        xr.testing.assert_identical(xr.load_dataset(tmp_path / f"{name}.nc"), result)


def test_observed_errors_lie_between_the_training_errors_and_the_paper_s(pacific_file):
    sst = open_field(pacific_file)
    results = tseng_analyses(
        anomalies(sst.sel(time=slice("1980", "2021"))),
        enso_phase(oni(sst)),
        embedding=Isomap(n_modes=20, n_neighbors=44, min_separation=0, area_weights=False),
        classifier=SSVM(),
        neighbour_counts=[44],
    )
    tables = results["tables"].mean("fold")
    assert (tables.test_error <= [0.092, 0.080]).all()
    assert (tables.pca_test_error <= [0.112, 0.100]).all()
    # Test months that leaked into training would bring their error down to the training error.
    assert (tables.test_error > tables.train_error + 0.015).all()
    assert (tables.pca_test_error > tables.pca_train_error + 0.015).all()
    assert (tables.test_error > tables.nino34_test_error).all()
    assert tables.majority_test_error.values == pytest.approx([130 / 504, 141 / 504], abs=1e-3)
    assert (results["without_neutral"].test_error.mean("fold") <= 0.01).all()
