from itertools import product

import numpy as np
import pytest
import xarray as xr
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

import nlpca
from nlpca import NLPCA
from tests.parabola import QUICK, parabola


def test_the_bootstrap_band_holds_the_true_curve_and_narrows_with_more_samples():
    t = np.linspace(-1.4, 1.4, 400)
    widths, covered = {100: [], 900: []}, []
    for n, seed in product(widths, range(3)):
        fit = NLPCA(**QUICK).fit(parabola(n, seed=seed)[1])
        result = nlpca.bootstrap(fit, n_resamples=30)
        lower, upper = result["gain_interval"].values
        assert 0 < lower < result["gain"] < upper
        truth = fit.eof.transform(np.c_[t, 0.5 * t**2, 0 * t]).values
        nearest = cdist(result["curve"], truth).argmin(1)
        inner = (nearest > 0) & (nearest < len(t) - 1)
        low, high = result["band"].values[:, inner, 1:]  # across the curve, not along it
        covered.append(
            ((low <= truth[nearest[inner], 1:]) & (truth[nearest[inner], 1:] <= high)).mean()
        )
        widths[n].append(float(result["band"].diff("bound").mean()))
    assert 0.7 < np.mean(covered) < 0.99
    assert 1.8 < np.mean(widths[100]) / np.mean(widths[900]) < 5  # the root of nine, roughly


def test_held_out_variance_refits_everything_without_the_held_out_samples_and_a_gap():
    time = xr.date_range("1950", periods=300, freq="MS")
    data = parabola()[1] + np.linspace(0, 0.3, 300)[:, None]
    dated = xr.DataArray(data, {"time": time}, ("time", "feature"))
    result = nlpca.held_out_variance(NLPCA(**QUICK), dated, n_folds=3)
    train, test = data[112:], data[:100]
    oracle, fit = PCA(1).fit(train), NLPCA(**QUICK).fit(dated[112:])
    for name, each in (("pca_by_fold", oracle), ("nlpca_by_fold", fit)):
        error = ((test - np.asarray(each.inverse_transform(each.transform(test)))) ** 2).sum()
        assert result[name][0] == pytest.approx(1 - error / ((test - train.mean(0)) ** 2).sum())
    assert result["nlpca"] > result["pca"] + 0.1
    assert result.attrs["gap"] == 12 and "not by itself evidence" in result.attrs["comment"]


def test_a_winter_is_left_out_beside_the_test_years_however_the_season_was_made():
    sst, winters = nlpca.simulated_pacific(years=50)[:, ::3, ::4], nlpca.Preparation(season="DJF")
    options = {"hidden": 1, "n_surrogates": 0}
    inside = nlpca.held_out_variance(NLPCA(prepare=winters, **options), sst, n_folds=3)
    before = nlpca.held_out_variance(NLPCA(**options), winters.fit_transform(sst), n_folds=3)
    assert inside.attrs["gap"] == 12 + 2  # months, with those that a season's mean holds
    assert before.attrs["gap"] >= 1


def test_a_fold_whose_tests_show_no_bend_is_pca_and_trains_no_network():
    noise = np.random.default_rng(0).normal(size=(300, 3)) * [3, 2, 1]
    model, trained = NLPCA(**QUICK | {"n_surrogates": 19}), []
    monitor = nlpca.Monitor(log=lambda tag, *_: trained.append(tag))
    result = nlpca.held_out_variance(model, noise, n_folds=2, monitor=monitor)
    np.testing.assert_allclose(result["nlpca_by_fold"], result["pca_by_fold"])
    assert not trained
    nlpca.held_out_variance(model, parabola()[1], n_folds=2, monitor=monitor)
    assert trained


@pytest.mark.parametrize("check", [nlpca.bootstrap, lambda m: nlpca.held_out_variance(m, None)])
def test_a_linear_model_is_refused(check):
    with pytest.raises(nlpca.InputError, match="takes an NLPCA"):
        check(nlpca.EOF())
