"""What holds for every model: its preparation, its place in scikit-learn, and its own state."""

import inspect
import pickle
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import nlpca
from nlpca import EOF, NLPCA, SSVM, InputError, Isomap, PhaseClassifier, Preparation

REDUCERS = [
    EOF(n_modes=2),
    Isomap(n_neighbors=20),
    NLPCA(n_modes=2, hidden=2, n_members=4, n_surrogates=0),
]
CLASSIFIER = PhaseClassifier(embedding=EOF(n_modes=3), classifier=SSVM())


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


@pytest.fixture(scope="module")
def raw(sst):
    return sst[:180, ::3, ::4]


@pytest.fixture(scope="module")
def anom(raw):
    return nlpca.anomalies(raw)


@pytest.fixture(scope="module")
def warm(anom):
    return nlpca.area_mean(nlpca.select_region(anom, lat=(-6, 6), lon=(190, 240))) > 0


def applied(model, data):
    is_classifier = isinstance(model, PhaseClassifier)
    return model.decision_function(data) if is_classifier else model.transform(data)


@each(REDUCERS)
def test_a_model_with_a_preparation_is_the_model_of_the_prepared_data(model, raw, tmp_path):
    prepare = Preparation(detrend=2, running_mean=3, standardize=True, base=slice(None, "2100"))
    own = replace(model, prepare=prepare).fit(raw[:150])
    own.save(tmp_path / "model.nc")
    with pytest.raises(InputError, match="not fitted"):
        prepare.transform(raw)
    plain = clone(model).fit(prepare.fit_transform(raw[:150]))
    expected = plain.transform(prepare.transform(raw[150:]))
    for found in (own, nlpca.load(tmp_path / "model.nc")):
        xr.testing.assert_allclose(found.transform(raw[150:]), expected)
        maps = found.inverse_transform(expected)
        xr.testing.assert_allclose(maps, plain.inverse_transform(expected))


def test_a_preparation_that_is_changed_after_the_fit_does_not_reach_the_model(raw, tmp_path):
    prepare = Preparation(detrend=1)
    model = EOF(n_modes=2, prepare=prepare).fit(raw)
    prepare.set_params(detrend=False, running_mean=5)
    model.save(tmp_path / "model.nc")
    found = nlpca.load(tmp_path / "model.nc").transform(raw)
    xr.testing.assert_allclose(found, model.scores(), atol=1e-4)


@pytest.mark.parametrize("prepare", [None, Preparation()])
def test_the_check_of_the_range_can_be_switched_off(raw, prepare):
    far = (raw + 1000).assign_attrs(raw.attrs)
    with pytest.raises(InputError, match="check_range"):
        EOF(prepare=prepare).fit(raw).transform(far)
    assert EOF(prepare=prepare, check_range=False).fit(raw).transform(far).notnull().all()


def test_options_are_checked_by_the_constructor_and_again_by_fit(anom):
    with pytest.raises(InputError, match="Preparation or None"):
        EOF(prepare={"detrend": 2})
    with pytest.raises(InputError, match="detrend"):
        EOF(prepare=Preparation(detrend=7))
    with pytest.raises(InputError, match="no option 'n_components'"):
        EOF().set_params(n_components=2)
    model = Isomap().fit(anom).set_params(n_neighbors=0)
    with pytest.raises(InputError, match="not fitted"):
        model.scores()
    with pytest.raises(InputError, match="n_neighbors"):
        model.fit(anom)


@each(REDUCERS)
def test_a_string_names_the_sample_axis_and_any_other_second_argument_is_y(model, anom, warm):
    expected = clone(model).fit(anom).scores()
    cases = anom.drop_vars("time").rename(time="case")
    by_name = clone(model).fit_transform(cases, "case")
    assert by_name.dims == ("case", "mode")
    xr.testing.assert_identical(clone(model).fit(cases, dim="case").scores(), by_name)
    xr.testing.assert_identical(clone(model).fit_transform(anom, warm), expected)


@each([*REDUCERS, CLASSIFIER])
def test_a_fitted_model_pickles(model, raw, warm):
    name = "embedding__prepare" if model is CLASSIFIER else "prepare"
    fitted = clone(model).set_params(**{name: Preparation()}).fit(raw, warm)
    gappy = raw[:9].where(np.random.default_rng(0).random(raw[:9].shape) > 0.1)
    copy = pickle.loads(pickle.dumps(fitted))
    xr.testing.assert_identical(applied(copy, gappy), applied(fitted, gappy))


@pytest.mark.parametrize("labelled", [True, False])
def test_a_pipeline_scores_as_it_does_with_scikit_learn_s_pca(anom, warm, labelled):
    order = np.random.default_rng(0).permutation(len(anom))
    field, y = anom[order].astype(float), warm.values[order]
    rows = field.stack(cell=("lat", "lon")).dropna("cell").values
    ours = make_pipeline(EOF(n_modes=3, area_weights=False), LogisticRegression())
    theirs = make_pipeline(PCA(3), LogisticRegression())
    np.testing.assert_allclose(
        cross_val_score(ours, field if labelled else rows, y, cv=3, scoring="neg_log_loss"),
        cross_val_score(theirs, rows, y, cv=3, scoring="neg_log_loss"),
        rtol=1e-4,
    )


@pytest.mark.parametrize("given", ["after a preparation", "dict", "dataset"])
def test_a_pipeline_keeps_shuffled_maps_beside_their_labels(raw, warm, given):
    steps = [Preparation(), EOF(n_modes=3)]
    if given != "after a preparation":
        steps = [EOF(n_modes=3, prepare=Preparation())]
    wrap = {"dict": lambda x: {"sst": x}, "dataset": lambda x: x.to_dataset(name="sst")}
    wrapped = wrap.get(given, lambda x: x)
    pipeline = make_pipeline(*steps, LogisticRegression())
    expected = clone(pipeline).fit(wrapped(raw), warm.values).predict_proba(wrapped(raw))
    order = np.random.default_rng(0).permutation(len(raw))
    shuffled = wrapped(raw[order])
    found = pipeline.fit(shuffled, warm.values[order]).predict_proba(shuffled)
    np.testing.assert_allclose(found, expected[order], atol=1e-4)


def test_a_bare_array_can_be_standardised_by_the_model():
    rows = (
        np.random.default_rng(0).normal(size=(80, 5)) @ np.triu(np.ones((5, 5))) * [1, 9, 3, 7, 2]
    )
    ours = EOF(n_modes=2, prepare=Preparation(anomalies=False, standardize=True)).fit(rows[:60])
    theirs = make_pipeline(StandardScaler(), PCA(2)).fit(rows[:60])
    np.testing.assert_allclose(ours.transform(rows[60:]), theirs.transform(rows[60:]), atol=1e-5)
    with pytest.raises(nlpca.InputError, match="has no dates"):
        EOF(prepare=Preparation()).fit(rows)


@each(REDUCERS)
def test_a_grid_search_reaches_the_options_of_the_preparation(model, raw, warm):
    pipeline = make_pipeline(replace(model, n_modes=1, prepare=Preparation()), SSVM())
    key = f"{type(model).__name__.lower()}__prepare__anomalies"
    seasonal = raw + 5 * np.cos(2 * np.pi * raw.time.dt.month / 12)
    search = GridSearchCV(pipeline, {key: [False, True]}, cv=KFold(2), error_score="raise")
    assert search.fit(seasonal, warm).best_params_ == {key: True}
    assert search.best_score_ > 0.8


def test_a_grid_search_tunes_a_phase_classifier():
    rows = np.random.default_rng(0).normal(size=(150, 4)) * [27, 9, 3, 1]
    search = GridSearchCV(CLASSIFIER, {"embedding__n_modes": [1, 2, 3]}, error_score="raise")
    assert search.fit(rows, rows[:, 2] > 0).best_params_ == {"embedding__n_modes": 3}


WORDING = "The input is refused, by a ValueError in this package's own words."
FAILURES = {
    "check_do_not_raise_errors_in_init_or_set_params": "The constructor refuses bad options.",
    "check_fit2d_predict1d": "One sample without its axis is valid input, as one map is.",
    "check_dtype_object": "Objects that are not numbers raise a ValueError, not a TypeError.",
    "check_complex_data": WORDING,
    "check_estimator_sparse_array": WORDING,
    "check_estimator_sparse_matrix": WORDING,
    "check_estimator_sparse_tag": WORDING,
    "check_estimators_empty_data_messages": WORDING,
    "check_fit2d_1sample": WORDING,
    "check_n_features_in_after_fitting": WORDING,
}
OWN_FAILURES = {
    NLPCA: {"check_fit2d_1feature": "It has ten samples, and NLPCA needs twenty."},
    PhaseClassifier: {
        "check_fit_score_takes_y": "The second argument of fit is named `phase`.",
        "check_classifiers_classes": "Phases are numbers, not strings.",
        "check_classifiers_train": "Results are DataArrays, which have no `ravel`.",
        "check_supervised_y_2d": "A column of labels is refused, not flattened with a warning.",
        "check_classifiers_regression_target": WORDING,
        "check_requires_y_none": WORDING,
    },
}


@each(
    [
        EOF(n_modes=2),
        Isomap(n_modes=1, n_neighbors=5, bridge=True),
        NLPCA(hidden=1, n_surrogates=0),
        CLASSIFIER,
    ]
)
@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit")
def test_scikit_learn_s_checks_pass_but_for_those_listed(model):
    expected = FAILURES | OWN_FAILURES.get(type(model), {})
    results = check_estimator(model, expected_failed_checks=expected, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) >= 30


def spoil(result):
    """Overwrite all that can be reached from a result, as a careless caller might."""
    if isinstance(result, xr.Dataset | xr.DataArray):
        data = result.data_vars.values() if isinstance(result, xr.Dataset) else [result]
        for part in (*data, *result.coords.values()):
            spoil(part.values)
            part.attrs["units"] = "spoiled"
        result.attrs["source"] = "spoiled"
    elif isinstance(result, np.ndarray) and result.flags.writeable:
        result[...] = np.zeros((), result.dtype)
    elif isinstance(result, dict):
        result["source"] = "spoiled"
    elif type(result).__module__.startswith("nlpca"):
        if isinstance(result, EOF):
            result.align_signs(-result.scores())
        for part in vars(result).values():
            spoil(part)


def everything_from(model, data):
    """The result of each public method that needs no argument, of each property, and some more."""
    results = {"applied": applied(model, data)}
    if not isinstance(model, PhaseClassifier):
        results["maps"] = model.inverse_transform(model.scores()[:3])
    if isinstance(model, NLPCA):
        results["maps_along"] = model.maps_along([-1, 1])
    for name, member in inspect.getmembers(type(model)):
        if name.startswith("_") or name in NOT_RESULTS:
            continue
        if isinstance(member, property):
            results[name] = getattr(model, name)
        elif inspect.isfunction(member) and hasattr(model, name):
            _, *rest = inspect.signature(member).parameters.values()
            if all(parameter.default is not parameter.empty for parameter in rest):
                results[name] = member(model)
    return results


# Options are the caller's own objects, `surface` needs a nonmodal fit, and the rest is the state.
NOT_RESULTS = {"get_params", "surface", "to_groups", "set_output", "preparation_", "samples_"}


def stored(model):
    return xr.DataTree.from_dict(model.to_groups()).copy(deep=True)


@each([*REDUCERS, CLASSIFIER])
def test_nothing_that_a_model_takes_or_gives_aliases_its_state(model, raw, warm):
    name = "embedding__prepare" if model is CLASSIFIER else "prepare"
    area = np.cos(np.deg2rad(raw.lat)) * xr.ones_like(raw.lon)
    field = raw.assign_coords(cell_area=area, step=("time", np.arange(len(raw)) + 1.0))
    given = field.copy(deep=True)
    fitted = clone(model).set_params(**{name: Preparation()}).fit(given, warm)
    results = everything_from(fitted, field.copy(deep=True))
    before = stored(fitted)
    assert len(results) >= 4
    for name, result in {"the fitted data": given, **results}.items():
        spoil(result)
        assert stored(fitted).identical(before), name


def test_an_ssvm_keeps_nothing_of_the_caller_s():
    points = np.random.default_rng(0).normal(size=(30, 2))
    new, labels = points.copy(), points[:, 0] > 0
    model = SSVM(kernel="gaussian").fit(points, labels)
    before = stored(model)
    for result in (points, labels, model.predict(new), model.decision_function(new)):
        spoil(result)
    assert stored(model).identical(before)
