import numpy as np
import pytest
import xarray as xr
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from nlpca.datasets.simulated import simulated_pacific
from nlpca.enso.events import enso_phase
from nlpca.enso.indices import oni
from nlpca.errors import InputError
from nlpca.models.eof import EOF
from nlpca.models.isomap import Isomap
from nlpca.models.ssvm import SSVM
from nlpca.models.storage import load
from nlpca.preprocess.anomalies import anomalies
from nlpca.validation.cross_validation import cross_validate
from nlpca.validation.phase_classifier import PhaseClassifier


@pytest.fixture(scope="module")
def data():
    sst = simulated_pacific()
    anom = anomalies(sst[:, ::2, ::2])
    return anom[:300], anom[312:432], enso_phase(oni(sst))


@pytest.fixture(scope="module")
def model(data):
    old, _, phase = data
    embedding = Isomap(n_modes=4, n_neighbors=[12, 24], min_separation=0)
    return PhaseClassifier(embedding=embedding, classifier=SSVM(nu=[1e-6, 10])).fit(old, phase[24:])


def test_it_embeds_every_month_and_trains_on_the_labelled_ones(data, model):
    old, new, phase = data
    scores = model.embedding_.scores()
    assert scores.sizes["time"] == old.sizes["time"]
    assert model.classifier_.nu_ == 10
    scale = scores[24:, 0].std().item()
    oracle = LinearSVC(C=5, dual=False, tol=1e-10).fit(scores[24:] / scale, phase[24:300])
    expected = oracle.decision_function(model.embedding_.transform(new) / scale)
    decisions = model.decision_function(new)
    np.testing.assert_allclose(decisions, expected, atol=1e-3)
    np.testing.assert_array_equal(model.predict(new), decisions.idxmax("phase"))
    assert (model.predict(new) == phase).mean() > 0.75


@pytest.mark.parametrize(
    "options",
    [
        {"lead": 6, "dimensions": [1, 2, 4]},
        {"drop_neutral": True, "dimensions": 2},
        {"target": -1, "lead": 2, "dimensions": [2, 3]},
    ],
)
def test_it_is_the_classifier_that_a_fold_of_cross_validate_tests(data, options, tmp_path):
    anom, _, phase = data
    embedding, classifier = Isomap(n_modes=4, n_neighbors=[12, 24]), SSVM(nu=[0.01, 10])
    options = options | {"embedding": embedding, "classifier": classifier, "n_folds": 4}
    result = cross_validate(anom, phase, **options)
    tested = result.test_error_by_month.dropna("time")[-result.n_test[-1].item() :]
    end = anom.indexes["time"].get_loc(tested.time.values[0]) - 12 - options.get("lead", 0)
    PhaseClassifier(**options).fit(anom[:end], phase).save(tmp_path / "model.nc")
    model, last = load(tmp_path / "model.nc"), result.isel(fold=-1)
    assert model.embedding_.n_neighbors_ == last.chosen_n_neighbors
    assert (model.dimension_, model.classifier_.nu_) == (last.chosen_dimension, last.chosen_nu)
    truth = phase.shift(time=-model.lead)
    truth = truth if model.target is None else truth == model.target
    np.testing.assert_array_equal(model.predict(anom.sel(time=tested.time)) != truth, tested)
    assert 1 - model.score(anom.sel(time=tested.time), phase) == pytest.approx(last.test_error)


def test_under_the_paper_s_protocol_it_takes_the_search_s_choice(data):
    anom, _, phase = data
    parts = {"embedding": Isomap(n_modes=4, n_neighbors=[9, 14, 24]), "classifier": SSVM()}
    options = parts | {"dimensions": [1, 2, 3, 4], "protocol": "paper", "n_repeats": 2}
    result = cross_validate(anom, phase, **options).isel(fold=0)
    model = PhaseClassifier(**options).fit(anom, phase)
    assert model.embedding_.n_neighbors_ == result.chosen_n_neighbors
    assert model.dimension_ == result.chosen_dimension


def test_another_classifier_gives_probabilities_and_is_not_saved_as_code(data, tmp_path):
    old, new, phase = data
    model = PhaseClassifier(embedding=EOF(n_modes=3), classifier=LogisticRegression())
    scores = model.fit(old, phase[24:]).embedding_.scores()[24:]
    scale = scores[:, 0].std().item()
    oracle = LogisticRegression().fit(scores / scale, phase[24:300])
    expected = oracle.predict_proba(model.embedding_.transform(new) / scale)
    np.testing.assert_allclose(model.predict_proba(new).sel(phase=[-1, 0, 1]), expected)
    with pytest.raises(InputError, match=r"LogisticRegression.*pickle"):
        model.save(tmp_path / "model.nc")
    assert not list(tmp_path.iterdir())


def test_members_and_leads_are_kept(data, model):
    new = data[1][:6]
    forecast = xr.concat([new, -new], "member").rename(time="lead").assign_coords(lead=range(6))
    predicted = model.predict(forecast)
    assert set(predicted.dims) == {"member", "lead"}
    assert predicted.source == "simulated"
    np.testing.assert_array_equal(predicted.isel(member=1), model.predict(-new))


def test_save_and_load(data, model, tmp_path):
    model.save(tmp_path / "model.nc")
    loaded = load(tmp_path / "model.nc")
    found, expected = (each.decision_function(data[1]) for each in (loaded, model))
    xr.testing.assert_allclose(found, expected, rtol=1e-9)
    assert repr(loaded) == repr(model)
    assert "simulated" in repr(loaded)


def test_bare_arrays_and_two_classes():
    rows = np.random.default_rng(0).normal(size=(100, 3))
    embedding = EOF(n_modes=3)
    model = PhaseClassifier(embedding=embedding, classifier=SSVM()).fit(rows, rows[:, 1] > 0)
    np.testing.assert_array_equal(model.predict(rows), rows[:, 1] > 0)
    np.testing.assert_array_equal(model.decision_function(rows) > 0, rows[:, 1] > 0)
    assert "not fitted" in repr(embedding)


def test_misuse_is_named(data):
    old, _, phase = data
    model = PhaseClassifier(embedding=EOF(n_modes=2), classifier=SSVM())
    with pytest.raises(InputError, match="one class only"):
        model.fit(old, phase * 0)
    with pytest.raises(InputError, match="no whole period in common"):
        model.fit(old, phase[300:])
    with pytest.raises(InputError, match="one target"):
        PhaseClassifier(embedding=EOF(), classifier=SSVM(), target=[1, -1])
    with pytest.raises(InputError, match="not fitted"):
        model.predict(old)


@pytest.mark.parametrize("target", [None, 1])
def test_probabilities_are_the_true_ones_and_are_saved(target, tmp_path):
    rng = np.random.default_rng(0)
    points = rng.standard_normal((1500, 2)) * [3, 1]
    odds = np.exp(0.5 * points[:, :1] * [-1, 0, 1])
    truth = odds / odds.sum(1, keepdims=True)
    phase = (rng.random((1500, 1)) > truth.cumsum(1)).sum(1) - 1
    model = PhaseClassifier(embedding=EOF(n_modes=2), classifier=SSVM(), target=target)
    found = model.fit(points, phase).predict_proba(points)
    np.testing.assert_allclose(found.sum("phase"), 1)
    assert abs(found.sel(phase=1) - truth[:, 2]).mean() < 0.04
    model.save(tmp_path / "model.nc")
    np.testing.assert_allclose(load(tmp_path / "model.nc").predict_proba(points), found)


def test_a_classifier_that_learns_noise_by_heart_is_not_sure_of_it():
    rng = np.random.default_rng(0)
    points, phase = rng.standard_normal((300, 6)), rng.integers(2, size=300)
    classifier = SSVM(kernel="gaussian", gamma=2.0, solver="newton")
    model = PhaseClassifier(embedding=EOF(n_modes=6), classifier=classifier).fit(points, phase)
    assert model.score(points, phase) > 0.95
    new = model.predict_proba(rng.standard_normal((300, 6))).sel(phase=1)
    assert abs(new - phase.mean()).mean() < 0.05


def test_a_phase_seen_once_gets_probabilities_with_a_warning(caplog):
    points, phase = np.random.default_rng(0).standard_normal((200, 2)), np.arange(200) < 5
    model = PhaseClassifier(embedding=EOF(n_modes=2), classifier=SSVM()).fit(points, phase)
    assert model.predict_proba(points).sel(phase=1).mean() == pytest.approx(0.025, abs=1e-3)
    assert "may be too sure" in caplog.text
