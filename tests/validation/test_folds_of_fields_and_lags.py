import numpy as np
import pytest
import xarray as xr

import nlpca
from nlpca import EOF, NLPCA, SSVM, InputError, Preparation
from nlpca.times.blocks import blocked_folds
from nlpca.times.calendar import month_number
from nlpca.validation.dated_samples import DatedSamples


@pytest.fixture(scope="module")
def raw():
    sst = nlpca.simulated_pacific(years=(1961, 2000))[:, 1::2, ::3]
    other = sst.roll(time=3)[:, ::2, ::2]
    dates = xr.date_range("1961-01", periods=len(other), freq="ME", calendar="noleap")
    return {"sst": sst[48:], "other": other.assign_coords(time=dates)[:-36]}


@pytest.mark.parametrize(
    ("prepare", "lags", "reach"),
    [(None, [0, 30], 30), (Preparation(), [0, 30], 30), (Preparation(season="DJF"), [0, 2], 25)],
)
@pytest.mark.parametrize("by_month", [True, False])
def test_no_fitted_month_is_within_a_year_of_a_tested_window(raw, prepare, lags, reach, by_month):
    model = EOF(n_modes=2, prepare=prepare, lags=lags)
    dated, _ = DatedSamples.fit(model, raw, "time", by_month=by_month)
    months = month_number(dated.samples.frame["time"])
    for test in blocked_folds(dated.steps, 4, gap=dated.gap()).test:
        training, held_out = dated.split(test, dated.gap())
        first, last = months[test].min() - reach, months[test].max()
        for field in training.values():
            fitted = month_number(field["time"])
            assert ((fitted < first - 12) | (fitted > last + 12)).all()
        assert set(np.flatnonzero(test)) <= set(dated.rows_of(dated.model.to_rows(held_out)[1]))


def test_phases_are_classified_from_several_fields_with_lags(raw, tmp_path):
    phase = nlpca.enso_phase(nlpca.oni(raw["sst"]))
    parts = {"embedding": EOF(n_modes=4, prepare=Preparation(), lags=[0, 2]), "classifier": SSVM()}
    result = nlpca.cross_validate(raw, phase, n_folds=3, **parts)
    assert result.test_error.mean() < 0.6 * result.majority_test_error.mean()
    assert "nino34" in result.baseline
    nlpca.PhaseClassifier(**parts).fit(raw, phase).save(tmp_path / "model.nc")
    assert nlpca.load(tmp_path / "model.nc").score(raw, phase) > 0.7
    with pytest.raises(InputError, match="protocol='blocked'"):
        nlpca.cross_validate(raw, phase, protocol="paper", **parts)


def test_held_out_variance_counts_what_the_lagged_pcs_omit(raw):
    options = {"hidden": 1, "n_surrogates": 0, "prepare": Preparation(), "lags": [0, 6]}
    few, many = (
        nlpca.held_out_variance(NLPCA(n_lag_pcs=n, **options), raw, n_folds=2) for n in (4, 100)
    )
    assert few.gap == 12 + 6
    assert few["pca"].item() == pytest.approx(many["pca"].item(), rel=0.02)


def test_the_bootstrap_draws_blocks_longer_than_the_window(raw):
    options = {"hidden": 2, "n_members": 5, "n_surrogates": 0, "penalty": 0}
    model = NLPCA(prepare=Preparation(), lags=[0, 15], **options).fit(raw)
    assert np.bincount(model.estimator_.blocks_)[:-1].min() >= 30
    assert np.isfinite(nlpca.bootstrap(model, n_resamples=10)["band"]).all()
