"""A model that is defined outside the package works wherever a built-in one does."""

import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline

import nlpca
from nlpca import EOF, InputError, Preparation
from tests.models import own_models
from tests.models.own_models import Pair, PlainPCA


@pytest.fixture(scope="module")
def raw(sst):
    return sst[:180, ::3, ::4]


@pytest.fixture(scope="module")
def halves(raw):
    return {"west": raw.sel(lon=slice(200)), "east": raw.sel(lon=slice(201, None))}


@pytest.mark.parametrize("lags", [None, [0, 3]])
@pytest.mark.parametrize("several", [False, True])
def test_a_small_reducer_fits_saves_and_loads_as_eof_does(raw, halves, several, lags, tmp_path):
    data, options = halves if several else raw, {"prepare": Preparation(), "lags": lags}
    expected = EOF(n_modes=3, n_lag_pcs=6, **options).fit(data)
    PlainPCA(n_modes=3, n_lag_pcs=6, **options).fit(data).save(tmp_path / "model.nc")
    found = nlpca.load(tmp_path / "model.nc")
    assert type(found) is PlainPCA and "3 mode(s)" in repr(found)
    np.testing.assert_allclose(abs(found.transform(data)), abs(expected.scores()), atol=1e-3)
    for method in ("explained_variance_ratio", "explained_variance_by_field"):
        xr.testing.assert_allclose(getattr(found, method)(), getattr(expected, method)(), atol=1e-4)
    share = expected.explained_variance_ratio().sum().item()
    assert found.score(data) == pytest.approx(share, abs=0.01 if lags else 1e-4)


def test_a_small_reducer_serves_a_forecaster(raw, tmp_path):
    def fitted(kind):
        return nlpca.Forecaster(embedding=kind(n_modes=3), leads=[3], lags=[0, 3]).fit(raw)

    fitted(PlainPCA).save(tmp_path / "model.nc")
    found = nlpca.load(tmp_path / "model.nc").predict(raw)
    xr.testing.assert_allclose(found, fitted(EOF).predict(raw), atol=1e-3)


def test_a_class_with_a_built_in_name_replaces_nothing(raw, tmp_path):
    for kind in (own_models.EOF, EOF):
        kind(n_modes=2).fit(raw).save(tmp_path / "model.nc")
        assert type(nlpca.load(tmp_path / "model.nc")) is kind


def test_loading_imports_nothing_that_the_file_names(raw, tmp_path, monkeypatch):
    (tmp_path / "stranger.py").write_text("class Model: pass")
    monkeypatch.syspath_prepend(tmp_path)
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr("nlpca.groups.name_of", lambda _: "stranger.Model")
        PlainPCA().fit(raw).save(tmp_path / "model.nc")
    with pytest.raises(InputError, match=r"No model stranger\.Model .* import that first"):
        nlpca.load(tmp_path / "model.nc")
    assert "stranger" not in sys.modules


def test_a_model_holds_two_preprocessors(halves, tmp_path):
    prepare = {"west": Preparation(detrend=1), "east": Preparation(standardize=True)}
    Pair(prepare=prepare).fit(halves).save(tmp_path / "model.nc")
    rows = []
    for name, field in halves.items():
        weighted = prepare[name].fit_transform(field) * np.sqrt(np.cos(np.radians(field.lat)))
        values = weighted.stack(cell=("lat", "lon")).dropna("cell").values
        rows.append((values - values.mean(0)) / np.sqrt(values.var(0).sum()))
    expected = np.linalg.norm(rows[0].T @ rows[1]) / len(rows[0])
    assert nlpca.load(tmp_path / "model.nc").covariance(halves) == pytest.approx(expected, rel=1e-3)


def test_the_score_is_the_share_that_scikit_learn_s_pca_gives_back():
    rows = np.random.default_rng(0).normal(size=(90, 5)) * [9, 5, 3, 2, 1]
    old, new = rows[:60], rows[60:] + 1
    pca = PCA(2).fit(old)
    error = np.square(new - pca.inverse_transform(pca.transform(new))).sum()
    expected = 1 - error / np.square(new - old.mean(0)).sum()
    assert EOF(n_modes=2).fit(old).score(new) == pytest.approx(expected)
    search = GridSearchCV(EOF(), {"n_modes": [1, 3]}, cv=KFold(2), error_score="raise").fit(rows)
    assert search.best_params_ == {"n_modes": 3}


def test_a_pipeline_passes_named_columns(raw):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 4)), index=range(100, 140))
    pipeline = make_pipeline(EOF(n_modes=2), LogisticRegression()).set_output(transform="pandas")
    fitted = clone(pipeline).fit(table, table[0] > 0)
    assert list(fitted[-1].feature_names_in_) == list(fitted[:-1].get_feature_names_out())
    assert fitted[0].transform(table).index.equals(table.index)

    model = EOF(n_modes=2).fit(raw)
    expected = model.transform(raw[::-1]).to_pandas().set_axis(["eof1", "eof2"], axis=1)
    found = model.set_output(transform="pandas").transform(raw[::-1])
    pd.testing.assert_frame_equal(found, expected)
    assert model.transform(raw[0]).shape == (1, 2)
    assert model.transform(raw[:3].expand_dims(member=2)).index.names == ["time", "member"]
