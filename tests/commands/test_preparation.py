"""What the commands do to the data before a fit, and the index that they set beside it."""

import numpy as np
import pytest
import xarray as xr

import nlpca
from nlpca import InputError
from nlpca.commands.evaluate import compute_results
from nlpca.commands.train import train
from nlpca.runs.run import Run

UNCLASSIFIED = "classification.enabled=false"


@pytest.fixture
def warming(sst):
    years = np.arange(len(sst))[:, None, None] / 12
    return sst.copy(data=sst.values + (0.003 * years**2).astype(sst.dtype))


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        (["data.detrend=true"], {"detrend": 1}),
        (["data.detrend=2", "data.standardize=true"], {"detrend": 2, "standardize": True}),
        (["data.detrend=global_mean"], {"detrend": "global_mean"}),
        (["data.season=[12,1,2]", "data.detrend=3"], {"season": "DJF", "detrend": 3}),
        (["data.anomalies=false", "data.running_mean=3"], {"anomalies": False, "running_mean": 3}),
    ],
)
def test_every_run_prepares_new_files_as_it_did_its_own(
    fit, results_of, warming, tmp_path, arguments, options
):
    fit(warming[:360], UNCLASSIFIED, *arguments)
    warming[360:].to_netcdf(path := tmp_path / "new.nc")
    run = Run.read(tmp_path / "run")
    results = results_of(run, f"data.path={path}")
    preparation = nlpca.Preparation(**options)
    model = nlpca.EOF(n_modes=2).fit(field := preparation.fit_transform(warming[:360]))
    model.align_signs(run.model.scores())
    expected = model.transform(preparation.transform(warming[360:]))
    np.testing.assert_allclose(results["new_scores"], expected, atol=1e-3)
    np.testing.assert_allclose(results.field, field, atol=1e-5)


def test_validations_refit_the_preparation_in_each_fold(fit, configure, quick, warming, tmp_path):
    prepare, run = nlpca.Preparation(detrend=2), fit(warming, "data.detrend=2")
    parts = {"embedding": nlpca.EOF(n_modes=2, prepare=prepare), "classifier": nlpca.SSVM()}
    phase = nlpca.enso_phase(nlpca.oni(warming))
    expected = nlpca.cross_validate(warming, phase, target=[1, -1], **parts)["test_error"]
    np.testing.assert_allclose(run.analyses["classification"]["test_error"], expected)

    arguments = [f"data.path={tmp_path}/field.nc", "data.detrend=2", *quick, "model.hidden=1"]
    found = train(configure(*arguments), tmp_path / "nlpca").metrics["held_out"]["pca"]
    linear = {"hidden": 1, "n_surrogates": 0}
    refitted = nlpca.held_out_variance(nlpca.NLPCA(**linear, prepare=prepare), warming, n_folds=2)
    leaky = nlpca.held_out_variance(
        nlpca.NLPCA(**linear), prepare.fit_transform(warming), n_folds=2
    )
    assert found == pytest.approx(refitted["pca"].item())
    assert found != pytest.approx(leaky["pca"].item(), abs=0.01)


def test_the_whole_record_is_prepared_once_for_all_variants(fit, sst, monkeypatch):
    calls, fit_transform = [], nlpca.Preparation.fit_transform

    def counted(preparation, raw, **options):
        calls.append(raw.shape)
        return fit_transform(preparation, raw, **options)

    monkeypatch.setattr(nlpca.Preparation, "fit_transform", counted)
    run = fit(sst, UNCLASSIFIED, "+variants.one.n_modes=1")
    assert calls.count(sst.shape) == 1  # the indices prepare their own boxes
    one = run.models["one"]
    np.testing.assert_allclose(one.transform(sst), one.scores(), atol=1e-3)


@pytest.mark.parametrize("published", [False, True])
def test_a_seasonal_run_has_a_seasonal_index(
    configure, results_of, quick, sst, sst_file, tmp_path, published
):
    monthly = nlpca.nino_index(sst)
    monthly.to_series().to_csv(tmp_path / "index.csv")
    arguments = [f"data.path={sst_file}", "data.season=DJF", *quick, "model.hidden=1"]
    run = train(
        configure(*arguments, *[f"data.index.path={tmp_path}/index.csv"] * published), tmp_path
    )
    winters = monthly.rolling(time=3, center=True).mean()[12::12]
    np.testing.assert_allclose(run.series("index"), winters, atol=1e-5)
    np.testing.assert_array_equal(run.series("index")["time"], run.model.scores()["time"])
    assert run.metrics["correlations"]["alpha_1"]["index"] > 0.9
    results = results_of(run)
    warm = (winters - winters.mean()) / winters.std() > 1
    expected = results.field.isel(time=warm.values).mean("time")
    np.testing.assert_allclose(results["composites"]["warm"], expected, atol=1e-5)


def test_undated_data_is_fitted_only_as_it_is_and_on_request(fit, sst):
    undated = sst.assign_coords(time=np.arange(len(sst)))
    with pytest.raises(InputError, match=r"No dates.*data\.anomalies=false"):
        fit(undated)
    run = fit(undated, "data.anomalies=false")
    expected = nlpca.EOF(n_modes=2).fit(sst).scores()
    np.testing.assert_allclose(run.model.scores(), expected, atol=1e-3)
    assert (
        run.climatology is None and "Left out: all that needs an index" in run.metrics["notes"][0]
    )


def test_without_units_the_name_decides_the_index(fit, sst):
    bare = sst.drop_attrs(deep=False)
    index = fit(bare.rename("sst"), UNCLASSIFIED).series("index")
    np.testing.assert_allclose(index, nlpca.nino_index(sst), atol=1e-5)
    run = fit(bare.rename("slp"), UNCLASSIFIED, "overwrite=true")
    assert run.series("index").attrs["warm_sign"] == -1
    run = fit(bare.rename("var1"), UNCLASSIFIED, "overwrite=true")
    assert run.series("index") is None and "data.index.path" in run.metrics["notes"][0]


def test_dates_that_may_end_their_months_need_stamps(fit, results_of, sst, tmp_path):
    late = sst.assign_coords(time=xr.date_range("1971-02", periods=len(sst), freq="MS"))
    with pytest.raises(InputError, match=r"stamps='end'.*data\.stamps="):
        fit(late, UNCLASSIFIED)
    run = fit(late, UNCLASSIFIED, "data.stamps=end")
    np.testing.assert_array_equal(run.model.scores()["time"], sst["time"])
    np.testing.assert_allclose(run.series("index"), nlpca.nino_index(sst), atol=1e-5)
    again = f"data.path={tmp_path}/field.nc"
    with pytest.raises(InputError, match=r"stamps='end'.*data\.stamps="):
        results_of(run, again)
    results = results_of(run, again, "data.stamps=end")
    xr.testing.assert_allclose(results["new_scores"], run.model.scores(), atol=1e-3)


def test_a_far_off_file_is_refused_unless_the_check_is_off(
    fit, configure, results_of, sst, tmp_path
):
    run = fit(sst)
    sst[:12].copy(data=sst.values[:12] + 100).to_netcdf(path := tmp_path / "hot.nc")
    with pytest.raises(InputError, match="check_range=False"):
        results_of(run, f"data.path={path}")
    unchecked = configure(f"data.path={path}", "check_range=False", command="evaluate")
    assert (compute_results(run, unchecked)["new_phase"] == 1).all()


def test_a_seasonal_forecast_from_outside_the_nino_box_has_its_baselines(fit, sst):
    run = fit(
        sst, "data.season=JJA", "data.lat=[8,30]", "data.index.box=3.4", "classification.lead=5"
    )
    errors = run.metrics["classification"]["classification"]["el_nino"]
    assert {"nino34", "persistence"} <= set(errors["against"])
    # A summer's mean is dated July, and has seen August.
    summers = nlpca.nino_index(sst).rolling(time=3, center=True).mean()[6::12]
    expected = nlpca.cross_validate(
        sst.sel(lat=slice(8, 30)),
        nlpca.enso_phase(nlpca.oni(sst)),
        target=1,
        embedding=nlpca.EOF(n_modes=2, prepare=nlpca.Preparation(season="JJA")),
        classifier=nlpca.SSVM(),
        lead=5,
        index=nlpca.as_field(summers, period="JJA"),
    )
    for name in ("nino34_test_error", "persistence_test_error"):
        assert errors[name] == pytest.approx(expected[name].mean().item())
