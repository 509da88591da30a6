from unittest.mock import Mock

import numpy as np
import pytest
import torch
import xarray as xr
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.distance import pdist, squareform
from sklearn import manifold
from sklearn.datasets import make_swiss_roll

from benchmarks import null_records
from benchmarks.inputs import red_noise
from nlpca import plot
from nlpca.core.graph import estimator, minplus, neighbours
from nlpca.core.graph import isomap as core
from nlpca.datasets.simulated import simulated_pacific
from nlpca.errors import InputError, NotEnoughMemoryError
from nlpca.models.eof import EOF
from nlpca.models.isomap import Isomap
from nlpca.models.storage import load
from nlpca.preprocess.anomalies import anomalies
from nlpca.reading.field_files import open_field
from tests.stray_devices import stray_tensors_rejected


def roll(n_samples, seed=0):
    return make_swiss_roll(n_samples, random_state=seed)[0]


def noise(n_samples, seed=0):
    return np.random.default_rng(seed).normal(size=(n_samples, 30))


def clusters():
    return np.vstack([noise(size, size) + 9 * place for place, size in enumerate([40, 25, 31])])


@pytest.fixture(scope="module")
def field():
    return anomalies(simulated_pacific()).isel(time=slice(240), lon=slice(None, None, 3))


def assert_close(ours, theirs, within=1e-4):
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=within * np.nanmax(np.abs(theirs)))


def assert_like_scikit_learn(rows, new, k, n_modes, **options):
    ours = Isomap(n_modes=n_modes, n_neighbors=k, **options).fit(rows)
    theirs = manifold.Isomap(n_neighbors=k, n_components=n_modes).fit(rows.astype(float))
    signs = np.sign((ours.scores().values * theirs.embedding_).sum(0))
    assert_close(ours.geodesics(), theirs.dist_matrix_, 1e-5)
    np.testing.assert_allclose(ours.eigenvalues(), theirs.kernel_pca_.eigenvalues_, rtol=1e-4)
    assert_close(ours.scores() * signs, theirs.embedding_)
    assert_close(ours.transform(new) * signs, theirs.transform(new.astype(float)))
    return ours, theirs


def results(model, new):
    """What every method of a fitted model gives."""
    return [
        model.scores(),
        model.transform(new),
        model.inverse_transform(model.scores()),
        model.eigenvalues(),
        model.components(),
        model.explained_variance_ratio(),
        model.residual_variance(),
        model.geodesics(),
        xr.DataArray([model.negative_share(), model.reconstruction_error(), model.n_neighbors_]),
    ]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("make", "k", "n_modes"), [(roll, 8, 2), (noise, 10, 20)])
def test_agrees_with_scikit_learn(make, k, n_modes, dtype):
    assert_like_scikit_learn(make(500).astype(dtype), make(70, 1).astype(dtype), k, n_modes)


def test_residual_variance_and_negative_share_follow_their_definitions(monkeypatch):
    monkeypatch.setattr("nlpca.core.devices.rows_at_once", lambda *_: 150)  # in several bands
    ours, theirs = assert_like_scikit_learn(noise(400), noise(3, 1), 8, 4)
    paths = squareform(theirs.dist_matrix_, checks=False)
    fits = [np.corrcoef(paths, pdist(theirs.embedding_[:, :n]))[0, 1] for n in (1, 2, 3, 4)]
    np.testing.assert_allclose(ours.residual_variance(), 1 - np.square(fits), rtol=1e-5)
    centring = np.eye(400) - 1 / 400
    values = np.linalg.eigvalsh(-centring @ theirs.dist_matrix_**2 @ centring)
    assert ours.negative_share() == pytest.approx(-values[values < 0].sum() / abs(values).sum())


def test_a_full_graph_gives_pca(field):
    ours, linear = Isomap(n_modes=5, n_neighbors=239).fit(field), EOF(n_modes=5).fit(field)
    assert_close(ours.scores(), linear.scores())
    assert_close(ours.components(), linear.components())
    assert_close(ours.explained_variance_ratio(), linear.explained_variance_ratio())
    assert ours.negative_share() < 1e-5
    assert ours.components().dims == ("mode", "lat", "lon")


def test_the_figures_for_tsengs_field(pacific_file):
    sst = anomalies(open_field(pacific_file, time=("1980", "2021")))
    model = Isomap(n_modes=20, n_neighbors=44, min_separation=0, area_weights=False).fit(sst)
    np.testing.assert_allclose(model.eigenvalues()[:3], [390711.5, 137557.1, 97044.1], rtol=2e-6)
    found = model.residual_variance().sel(dimension=[1, 2, 3, 10, 20])
    np.testing.assert_allclose(found, [0.2847, 0.1758, 0.1064, 0.0664, 0.0551], atol=5e-5)


def test_duplicates_share_a_place():
    rows = noise(150)[:, :4]
    model = Isomap(n_neighbors=13).fit(np.vstack([rows, rows]))
    assert_close(model.scores()[:150], model.scores()[150:], 1e-6)
    # Thirteen neighbours are the twin and six pairs.
    single = manifold.Isomap(n_neighbors=6).fit(rows)
    np.testing.assert_allclose(model.geodesics()[:150, 150:], single.dist_matrix_, rtol=1e-5)


def test_pressure_in_pascals():
    pressure = (101_325 + 5 * noise(330)).astype(np.float32)
    assert_like_scikit_learn(pressure[:300], pressure[300:], 9, 3)


@pytest.mark.parametrize("scale", [2.0**-80, 2.0**70])
def test_units_only_scale_the_scores(scale):
    rows = roll(300).astype(np.float32)
    assert_close(
        Isomap().fit(rows * np.float32(scale)).scores() / scale, Isomap().fit(rows).scores()
    )


def test_a_disconnected_graph_names_the_k_that_connects_it():
    with pytest.raises(InputError, match=r"disconnected \(3 pieces\).*n_neighbors=\d+,") as caught:
        Isomap(n_neighbors=5).fit(clusters())
    assert "n_neighbors=25," in str(caught.value)
    assert Isomap(n_neighbors=[5, 24, 25]).fit(clusters()).n_neighbors_ == 25


@pytest.mark.filterwarnings("ignore:The number of connected", "ignore:Changing the sparsity")
def test_bridging_agrees_with_scikit_learn():
    rows = np.random.default_rng(0).permutation(clusters())
    model, _ = assert_like_scikit_learn(rows, noise(4), 5, 2, bridge=True)
    assert "3 pieces bridged" in repr(model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_neighbors": 300}, "not below the number of samples, 300"),
        ({"n_neighbors": [5, 10**9]}, "not below the number of samples"),
        ({"n_neighbors": 299, "n_modes": 4}, "more than the 3 positive eigenvalue"),
        ({"n_modes": 1000}, r"more than the \d+ positive eigenvalue"),
        ({"n_neighbors": 0}, "n_neighbors must be"),
        ({"n_neighbors": [4, 5.5]}, "n_neighbors must be"),
        ({"min_separation": "long"}, "min_separation='long' is not known"),
        ({"min_separation": -1}, "min_separation must be"),
        ({"min_separation": 150}, "leaves a sample only 1 others"),
        ({"n_surrogates": 20}, "n_surrogates must be a whole number of at least 39"),
        ({"n_landmarks": 2}, "n_landmarks must be a whole number of at least 3"),
        ({"device": "cuda:99"}, "is absent"),
    ],
)
def test_clear_errors(options, message):
    with pytest.raises(InputError, match=message):
        Isomap(**options).fit(roll(300))


def test_too_large_an_exact_problem_points_to_landmarks(monkeypatch):
    monkeypatch.setattr(core, "free_memory", lambda device: 8 * 10**9)
    with pytest.raises(
        NotEnoughMemoryError, match=r"100,000 samples needs about 40.2 GB.*n_landmarks="
    ):
        Isomap().fit(roll(100_000))


def test_a_search_stops_short_of_short_circuits():
    rows = roll(600)
    model = Isomap(n_neighbors=[1, 7, 8, 30, 60]).fit(rows)
    residuals = model.residual_variance()
    assert residuals.dims == ("n_neighbors", "dimension")
    assert residuals.n_neighbors.values.tolist() == [7, 8, 30, 60]
    assert model.n_neighbors_ == 7
    assert_close(model.scores(), Isomap(n_neighbors=7).fit(rows).scores())
    assert_close(
        residuals.sel(n_neighbors=30), Isomap(n_neighbors=30).fit(rows).residual_variance()
    )


def test_a_search_that_only_approaches_pca_says_so(caplog):
    Isomap(n_modes=5, n_neighbors=[4, 8, 60]).fit(noise(200)[:, :5])
    assert "approaches PCA" in caplog.text


def test_the_inverse_follows_a_manifold_that_a_linear_map_cannot():
    model, new = Isomap(n_neighbors=10).fit(roll(2000)), roll(500, 1)
    missed = (model.inverse_transform(model.transform(new)).values - new) ** 2
    error = missed.sum(1).mean() / new.var(0).sum()
    assert error < model.reconstruction_error() < 0.01
    assert model.explained_variance_ratio().sum() < 0.6


def test_the_inverse_adds_nothing_to_noise_and_keeps_missing_scores():
    model = Isomap(n_modes=3, n_neighbors=20).fit(noise(400))
    linear_error = 1 - float(model.explained_variance_ratio().sum())
    assert model.reconstruction_error() == pytest.approx(linear_error, abs=0.005)
    rows = model.inverse_transform(np.array([[np.nan, 0], [1, 0]]))
    assert rows.isnull().sum("feature").values.tolist() == [30, 0]


def test_landmarks_unroll_a_swiss_roll():
    rows, angle = make_swiss_roll(6000, random_state=0)
    model = Isomap(n_neighbors=10, n_landmarks=100).fit(rows)
    arc = angle * np.hypot(1, angle) + np.arcsinh(angle)
    scores = model.scores().values
    assert abs(np.corrcoef(scores[:, 0], arc)[0, 1]) > 0.999
    assert abs(np.corrcoef(scores[:, 1], rows[:, 1])[0, 1]) > 0.99
    assert abs(np.corrcoef(scores.T)[0, 1]) < 1e-9
    assert_close(model.transform(rows[:50]), scores[:50])
    assert model.residual_variance()[-1] < 0.001


def test_landmark_geodesics_are_columns_of_the_exact_ones():
    rows = roll(400)
    exact, some = Isomap().fit(rows), Isomap(n_landmarks=70).fit(rows).geodesics()
    assert some.shape == (400, 70)
    assert_close(some, exact.geodesics().sel(other=some.other), 1e-6)
    assert_close(Isomap(n_landmarks=399).fit(rows).scores(), exact.scores(), 1e-2)
    assert_close(Isomap(n_landmarks=10**6).fit(rows).scores(), exact.scores(), 0)


@pytest.mark.parametrize("options", [{}, {"n_neighbors": range(10, 13)}, {"n_landmarks": 50}])
def test_every_method_works_after_loading(field, options, tmp_path):
    model = Isomap(n_modes=3, n_surrogates=39, **options).fit(field)
    model.save(tmp_path / "model.nc")
    loaded = load(tmp_path / "model.nc")
    for before, after in zip(results(model, field[:9]), results(loaded, field[:9]), strict=True):
        xr.testing.assert_allclose(before, after, atol=1e-4)
    assert all(result.attrs["source"] == "simulated" for result in results(loaded, field[:9])[:-1])
    assert repr(loaded) == repr(model)
    assert loaded.min_separation_ == model.min_separation_ > 1
    assert "simulated" in repr(loaded)


def test_aligning_signs_turns_every_result_together(field):
    model = Isomap().fit(field)
    before = results(model, field[:9])
    after = results(model.align_signs(-before[0].sel(mode=1, drop=True), modes=[1]), field[:9])
    for old, new in zip(before, after, strict=True):
        turns = old.name in ("scores", "components")
        assert_close(new, old * xr.DataArray([-1, 1], dims="mode") if turns else old)


def test_a_file_holds_the_graph_and_not_the_geodesics(tmp_path):
    Isomap().fit(roll(2000)).save(tmp_path / "model.nc")
    assert (tmp_path / "model.nc").stat().st_size < 2000**2 / 4


def test_a_damaged_graph_is_refused(tmp_path):
    model = Isomap().fit(roll(100))
    model.estimator_.embedding_.graph.edges.targets[5] = 100
    model.save(tmp_path / "model.nc")
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path / "model.nc")


def dated(values):
    time = xr.date_range("1950", periods=len(values), freq="MS")
    return xr.DataArray(values, {"time": time}, ("time", "series"))


def test_slow_noise_is_unrolled_only_by_the_plain_graph_and_beats_noise_in_neither():
    slow = dated(red_noise(504, np.arange(1, 51) ** -0.3, 0.97, 0))
    windowed, bare = (Isomap(n_surrogates=39).fit(data) for data in (slow, slow.values))
    assert bare.residual_variance()[0] < 0.05 < 0.5 < windowed.residual_variance()[0]
    assert_close(Isomap(min_separation=0).fit(slow).scores(), bare.scores())
    assert all("does not beat noise" in repr(model) for model in (windowed, bare))


@pytest.mark.parametrize(
    ("record", "options"),
    [
        (null_records.with_gaps, {"n_landmarks": 50}),
        (null_records.pooled_members, {"n_neighbors": [8, 20]}),
        (null_records.winters_only, {}),
        (null_records.red, {"lags": [0, 3, 6]}),
    ],
)
def test_dated_records_of_every_kind_keep_their_scores_and_are_tested(record, options):
    data = record(0).isel(time=slice(200))
    model = Isomap(n_surrogates=39, **options).fit(data)
    graph = model.estimator_.embedding_.graph
    steps = model.timing_.steps[np.argsort(graph.nodes)]
    apart = abs(steps.repeat(np.diff(graph.edges.starts)) - steps[graph.edges.targets])
    assert apart.min() >= model.min_separation_ > 1
    assert_close(model.transform(data).transpose(*model.scores().dims), model.scores())
    assert model.significance()["verdict"] == "not significant"


def test_a_skewed_field_like_rain_has_no_shape():
    for seed in range(3):
        noise = gaussian_filter1d(np.random.default_rng(seed).normal(size=(300, 100)), 2)
        test = Isomap(n_surrogates=39).fit(np.exp(0.7 * noise / noise.std())).significance()
        assert test["verdict"] == "not significant"


@pytest.mark.parametrize("record", [null_records.horseshoe, null_records.roll])
def test_a_folded_shape_beats_noise_and_is_drawn_below_its_band(record):
    model = Isomap(n_surrogates=39).fit(record(0))
    test = model.significance()
    assert (test["p_value"], test["verdict"]) == (1 / 40, "significant")
    assert "The shape beats noise (p = 0.025" in repr(model)
    view = plot.residual_variance(model.residual_variance(), test).axes[0]
    corners = view.collections[0].get_paths()[0].vertices
    band = np.quantile(test["surrogate_residual_variance"][:, 0], [0.05, 0.95])
    np.testing.assert_allclose(np.unique(corners[corners[:, 0] == 1, 1]), band)
    assert view.lines[0].get_ydata()[0] == test["residual_variance"][0] < band[0] / 2


def test_the_curve_that_a_random_walk_traces_does_not_beat_noise():
    walks = (
        dated(np.random.default_rng(seed).normal(size=(200, 100)).cumsum(0)) for seed in (0, 1, 2)
    )
    assert all(Isomap(n_surrogates=39).fit(x).significance()["p_value"] > 0.05 for x in walks)


def test_the_test_runs_once_and_only_when_asked_for(field, tmp_path, monkeypatch):
    spy = Mock(wraps=estimator.shape_test)
    monkeypatch.setattr(estimator, "shape_test", spy)
    model = Isomap(n_surrogates=39).fit(field[:60])
    results(model, field[:9])
    model.save(tmp_path / "model.nc")
    assert spy.call_count == 0
    first = model.significance()
    model.significance()["residual_variance"].values[:] = 0
    repr(model)
    assert spy.call_count == 1
    xr.testing.assert_identical(model.significance(), first)
    xr.testing.assert_allclose(load(tmp_path / "model.nc").significance(), first)


@pytest.mark.parametrize(
    ("rows", "n_surrogates", "why"),
    [
        (noise(20), 199, "needs 30"),
        (noise(50)[:, :1], 199, "vary in 1"),
        (noise(50), 0, "turned off"),
    ],
)
def test_a_model_that_cannot_be_tested_says_why(rows, n_surrogates, why):
    model = Isomap(n_modes=1, n_surrogates=n_surrogates).fit(rows)
    assert "not tested" in repr(model)
    with pytest.raises(InputError, match=why):
        model.significance()


def test_an_unfitted_model_says_so():
    assert "not fitted" in repr(Isomap())
    with pytest.raises(InputError, match="not fitted"):
        Isomap().residual_variance()


@pytest.fixture
def reduced_precision():
    torch.set_float32_matmul_precision("medium")
    yield
    torch.set_float32_matmul_precision("highest")


@pytest.mark.usefixtures("reduced_precision")
def test_reduced_matmul_precision_changes_nothing():
    assert_like_scikit_learn(noise(300).astype(np.float32), noise(5, 1), 12, 2)


OPTIONS = [{"n_neighbors": [9, 12]}, {"n_landmarks": 40}, {"n_neighbors": 2, "bridge": True}]


@pytest.mark.parametrize("backend", ["numba", "torch"])
@pytest.mark.parametrize("options", OPTIONS)
def test_no_stray_tensors_and_one_answer_from_each_backend(backend, options, monkeypatch):
    rows, new = roll(220), roll(9, 1)
    expected = results(Isomap(**options).fit(rows), new)
    for module in (minplus, neighbours):
        monkeypatch.setattr(module, "default_backend", lambda device: backend)
    with stray_tensors_rejected():
        found = results(Isomap(**options).fit(rows), new)
    for ours, theirs in zip(found, expected, strict=True):
        assert_close(ours, theirs)


@pytest.mark.gpu
@pytest.mark.parametrize("options", OPTIONS)
def test_cuda_agrees_with_the_cpu_and_its_model_loads_there(options, tmp_path, reduced_precision):
    rows, new = roll(1500), roll(9, 1)
    expected = results(Isomap(device="cpu", **options).fit(rows), new)
    model = Isomap(device="cuda", **options).fit(rows)
    model.save(tmp_path / "model.nc")
    for fitted in (model, load(tmp_path / "model.nc")):
        for ours, theirs in zip(results(fitted, new), expected, strict=True):
            assert_close(ours, theirs)
