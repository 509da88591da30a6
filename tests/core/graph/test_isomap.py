import re

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.sparse.csgraph import connected_components, shortest_path
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn import manifold
from sklearn.decomposition import PCA
from sklearn.neighbors import kneighbors_graph

from nlpca.core.estimator import Timing
from nlpca.core.graph import isomap, minplus, neighbours, significance
from nlpca.core.graph import neighbour_graph as graph
from nlpca.core.graph.estimator import IsomapEstimator
from nlpca.core.graph.neighbour_graph import connecting_k
from nlpca.core.graph.neighbours import nearest_neighbours
from nlpca.core.graph.theiler import TheilerWindow, automatic_separation
from nlpca.errors import InputError
from tests.stray_devices import stray_tensors_rejected

FORMS = [neighbours._by_differences, neighbours._by_tree, neighbours._by_products]


def red(n_samples, n_series, memory, seed=0):
    shocks = np.random.default_rng(seed).normal(size=(200 + n_samples, n_series))
    rows = lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks, axis=0)[200:]
    return torch.from_numpy(rows - rows.mean(0))


def monthly(steps):
    return Timing(steps, np.zeros_like(steps), 12)


@pytest.mark.parametrize("batch_bytes", [1, 2**30])
def test_each_count_of_a_batch_agrees_with_scikit_learn(batch_bytes, monkeypatch):
    monkeypatch.setattr(isomap, "_CPU_BATCH_BYTES", batch_bytes)
    points = torch.from_numpy(np.random.default_rng(0).normal(size=(290, 12)))
    rows, new, counts = points[:260], points[260:], [5, 11, 30]
    estimator = IsomapEstimator(n_modes=10, neighbour_counts=counts)
    found = estimator.scores_by_count(rows, new, Timing.consecutive(260))
    assert list(found) == counts
    for k, scores in found.items():
        ours, ours_placed = scores[:260].numpy(), scores[260:].numpy()
        theirs = manifold.Isomap(n_neighbors=k, n_components=10).fit(rows.numpy())
        signs = np.sign((ours * theirs.embedding_).sum(0))
        np.testing.assert_allclose(ours * signs, theirs.embedding_, atol=3e-4)
        placed = theirs.transform(new.numpy())
        np.testing.assert_allclose(ours_placed * signs, placed, atol=3e-4)


@given(sizes=st.lists(st.integers(2, 90), min_size=1, max_size=4), gap=st.floats(0, 30))
def test_the_smallest_connecting_k_is_the_smallest(sizes, gap):
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.normal(gap * place, 1, (size, 2)) for place, size in enumerate(sizes)])
    k = connecting_k(nearest_neighbours(torch.from_numpy(rows), len(rows) - 1).indices.numpy())
    assert connected_components(kneighbors_graph(rows, k), directed=False)[0] == 1
    assert k == 1 or connected_components(kneighbors_graph(rows, k - 1), directed=False)[0] > 1


def test_the_search_for_a_connecting_k_is_bounded(monkeypatch):
    monkeypatch.setattr(graph, "_MOST_LISTED", 2000)
    rows = np.random.default_rng(0).normal(size=(100, 2)) + 99 * (np.arange(100) < 50)[:, None]
    with pytest.raises(InputError, match=r"disconnected.*No n_neighbors up to 20"):
        IsomapEstimator(n_modes=2, neighbour_counts=[8]).fit(rows, Timing.consecutive(100))


def test_no_new_rows_get_no_scores():
    rows = torch.from_numpy(np.random.default_rng(0).normal(size=(40, 3))).float()
    estimator = IsomapEstimator(n_modes=2, neighbour_counts=[9])
    assert estimator.scores_by_count(rows, rows[:0], Timing.consecutive(40))[9].shape == (40, 2)


def geodesics_apart(rows, steps, k, min_separation):
    """SciPy's shortest paths on the union graph of neighbours outside the window."""
    distances = cdist(rows, rows)
    allowed = np.where(abs(steps[:, None] - steps) >= min_separation, distances, np.inf)
    linked = allowed <= np.sort(allowed)[:, [k - 1]]
    return shortest_path(distances * linked, directed=False)


@pytest.mark.parametrize("form", FORMS)
@given(n_rows=st.sampled_from([40, 64, 150]), min_separation=st.integers(1, 6), seed=st.integers(0))
def test_neighbours_lie_outside_the_window(form, n_rows, min_separation, seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(n_rows, 3)).cumsum(0)
    steps = np.tile(rng.integers(1, 4, n_rows // 2).cumsum(), 2)  # two members, with gaps
    window = TheilerWindow(steps, min_separation)
    hidden = abs(steps[:, None] - steps) < min_separation
    assert window.most_hidden == hidden.sum(1).max()
    found = form(torch.from_numpy(rows), 7, None, window)
    expected = np.where(hidden, np.inf, cdist(rows, rows))
    np.testing.assert_array_equal(found.indices, np.argsort(expected)[:, :7])
    np.testing.assert_allclose(found.lengths, np.sort(expected)[:, :7])


@pytest.mark.parametrize("n_landmarks", [None, 40])
def test_a_window_gives_scipys_geodesics_and_fitted_rows_keep_their_scores(n_landmarks):
    rows, steps = red(300, 8, 0.95), np.arange(300) * 3 // 2
    options = {"min_separation": 25, "n_landmarks": n_landmarks}
    fitted = IsomapEstimator(n_modes=3, neighbour_counts=[9], **options).fit(rows, monthly(steps))
    table, sources = fitted.embedding_.geodesics()
    np.testing.assert_allclose(table, geodesics_apart(rows, steps, 9, 25)[:, sources], rtol=1e-5)
    np.testing.assert_allclose(fitted.transform(rows), fitted.scores_, atol=1e-4)
    np.testing.assert_allclose(fitted.transform(rows + 1e-3), fitted.scores_, atol=0.02)
    searched = fitted.scores_by_count(rows, rows, monthly(steps))[9]
    np.testing.assert_allclose(searched, fitted.scores_.repeat(2, 1), atol=1e-4)


def test_the_k_that_an_error_names_connects_the_graph_with_its_window():
    rows = red(120, 2, 0.5).numpy() + 30 * (np.arange(120) // 10 % 2)[:, None]
    timing = monthly(np.arange(120))

    def fit(k):
        return IsomapEstimator(n_modes=1, neighbour_counts=[k], min_separation=12).fit(rows, timing)

    with pytest.raises(InputError, match="smallest that connects") as caught:
        fit(5)
    named = int(re.search(r"Use n_neighbors=(\d+)", str(caught.value))[1])
    assert fit(named).embedding_.graph.n_pieces == 1
    with pytest.raises(InputError, match="disconnected"):
        fit(named - 1)
    with pytest.raises(InputError, match="leaves a sample only 97 others"):
        fit(98)


@pytest.mark.parametrize("white", [0, 2])
@pytest.mark.parametrize("e_folding", [5, 20])
def test_the_automatic_window_is_two_e_folding_times_whatever_white_noise_is_added(
    e_folding, white
):
    rows = red(3000, 40, np.exp(-1 / e_folding)) + white * red(3000, 40, 0, seed=1)
    kept = np.random.default_rng(0).random(3000) > 0.2
    steps, members = np.arange(3000)[kept] % 1500, np.arange(3000)[kept] // 1500
    found = automatic_separation(rows[kept], Timing(steps, members, 12), 12)
    assert found == pytest.approx(2 * e_folding, rel=0.25)


def test_the_automatic_window_leaves_enough_to_link_to():
    trend = torch.linspace(-1, 1, 300)[:, None]
    timing = monthly(np.arange(300))
    assert automatic_separation(trend, timing, 12) == 50
    assert automatic_separation(trend, timing, 290) == 5
    assert automatic_separation(trend, Timing.consecutive(300), 12) == 0
    at_one_time = Timing(np.zeros(300, dtype=int), np.arange(300), 12)
    assert automatic_separation(trend, at_one_time, 12) == 0


def test_a_batch_of_residual_variances_agrees_with_scikit_learn():
    records = torch.stack([red(60, 5, 0.5, seed) for seed in range(3)]).float()
    found = significance.residual_variances(records, 7, None)
    for rows, ours in zip(records.double().numpy(), found.transpose(0, 1), strict=True):
        theirs = manifold.Isomap(n_neighbors=7, n_components=3).fit(rows)
        paths = squareform(theirs.dist_matrix_, checks=False)
        fits = [
            [np.corrcoef(paths, pdist(points[:, :size]))[0, 1] for size in (1, 2, 3)]
            for points in (theirs.embedding_, PCA().fit_transform(rows))
        ]
        np.testing.assert_allclose(ours, 1 - np.square(fits), atol=1e-4)


def test_the_test_is_the_same_in_plain_torch_and_in_any_batches(monkeypatch):
    rows, timing = red(130, 4, 0.7), monthly(np.arange(130))
    options = {"n_neighbors": 3, "min_separation": 6, "n_surrogates": 5}  # some need bridges
    expected = significance.shape_test(rows, timing, **options)
    for module in (minplus, neighbours):
        monkeypatch.setattr(module, "default_backend", lambda device: "torch")
    monkeypatch.setattr("nlpca.core.devices.rows_at_once", lambda size, _: -(-(2**15) // size))
    with stray_tensors_rejected():
        found = significance.shape_test(rows, timing, **options)
    np.testing.assert_allclose(found.isomap, expected.isomap, atol=1e-4)
    np.testing.assert_allclose(found.pca, expected.pca, atol=1e-4)


@pytest.mark.gpu
def test_the_test_is_the_same_on_cuda():
    rows, timing = red(500, 10, 0.9), monthly(np.arange(500))
    options = {"n_neighbors": 12, "min_separation": 18, "n_surrogates": 199}
    on_cpu, on_gpu = (significance.shape_test(x, timing, **options) for x in (rows, rows.cuda()))
    # A near tie of two neighbours may fall the other way, and move a surrogate's landmarks.
    assert np.mean(abs(on_gpu.isomap - on_cpu.isomap) < 1e-3) > 0.9
    assert on_gpu.p_value == pytest.approx(on_cpu.p_value, abs=0.03)


def test_a_long_record_is_thinned_and_k_with_it(monkeypatch):
    monkeypatch.setattr(significance, "_MOST_SAMPLES", 200)
    angle = np.random.default_rng(0).uniform(-2.2, 2.2, 800)
    rows = torch.from_numpy(np.c_[np.sin(angle), np.cos(angle)]) + 0.05 * red(800, 2, 0)
    options = {"n_neighbors": 60, "min_separation": 4, "n_surrogates": 19}
    found = significance.shape_test(rows - rows.mean(0), monthly(np.arange(800)), **options)
    assert (found.n_samples, found.n_neighbors, found.p_value) == (200, 15, 0.05)


@pytest.mark.parametrize(
    ("isomap", "pca", "p_values"),
    [(0.1, 0.3, (0.25, 0.25)), (0.1, 0.11, (0.25, 1)), (0.35, 0.6, (0.75, 0.25))],
)
def test_a_shape_must_win_both_comparisons(isomap, pca, p_values):
    noise = [[0.2], [0.3], [0.4]]
    test = significance.ShapeTest(np.array([[isomap], *noise]), np.array([[pca], *noise]), 2, 99, 9)
    assert (test.p_residual_variance, test.p_gain, test.p_value) == (*p_values, max(p_values))
