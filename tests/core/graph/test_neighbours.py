import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from nlpca.core.graph import neighbours
from nlpca.core.graph.neighbours import nearest_neighbours
from nlpca.core.graph.theiler import TheilerWindow

FORMS = [neighbours._by_differences, neighbours._by_tree, neighbours._by_products]


def plain(rows):
    return TheilerWindow(np.arange(len(rows)), 1)


def assert_nearest(found, rows, queries=None, atol=0.0):
    distances = cdist(rows if queries is None else queries, rows)
    if queries is None:
        np.fill_diagonal(distances, np.inf)
    lengths, indices = (part.numpy() for part in found)
    expected = np.sort(distances)[:, : lengths.shape[1]]
    np.testing.assert_allclose(lengths, expected, rtol=1e-6, atol=atol)
    np.testing.assert_allclose(np.take_along_axis(distances, indices, 1), expected, rtol=1e-6)
    assert (np.diff(np.sort(indices)) > 0).all()


@pytest.mark.parametrize("form", FORMS)
@given(
    n_rows=st.sampled_from([2, 7, 63, 64, 65, 128, 130, 257]),
    n_features=st.sampled_from([1, 3, 97, 200]),
    n_queries=st.sampled_from([None, None, 1, 66]),
    count=st.integers(1, 70),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_against_scipy_far_from_the_origin(form, n_rows, n_features, n_queries, count, dtype):
    points = np.random.default_rng(count).normal(1000, 1, (n_rows + 66, n_features)).astype(dtype)
    rows = torch.from_numpy(points[:n_rows])
    queries = n_queries and torch.from_numpy(points[n_rows:][:n_queries])
    assert_nearest(
        form(rows, min(count, n_rows - 1), queries, plain(rows)), rows, queries, atol=1e-7
    )


@pytest.mark.parametrize("form", FORMS)
def test_a_duplicate_is_a_neighbour_but_a_row_is_not_its_own(form):
    rows = torch.from_numpy(np.random.default_rng(0).normal(size=(20, 3)).repeat(7, axis=0))
    assert_nearest(form(rows, 4, None, plain(rows)), rows, atol=1e-7)


def test_ties_go_to_the_earlier_row_so_that_one_list_serves_every_count():
    rows = np.random.default_rng(0).integers(0, 4, (300, 3)).astype(float)
    expected = np.argsort(cdist(rows, rows) + 99 * np.eye(300), kind="stable")
    for count in (3, 40):
        found = nearest_neighbours(torch.from_numpy(rows), count)
        np.testing.assert_array_equal(found.indices, expected[:, :count])


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_float32_values_whose_squares_are_out_of_range(scale):
    rows = torch.from_numpy(np.random.default_rng(0).normal(0, scale, (80, 4))).float()
    assert_nearest(nearest_neighbours(rows, 5), rows)


def test_the_plain_form_splits_its_work_to_fit_memory(monkeypatch):
    monkeypatch.setattr(neighbours, "free_memory", lambda device: 50_000)
    rows = torch.from_numpy(np.random.default_rng(0).normal(size=(100, 4)))
    assert_nearest(neighbours._by_products(rows, 5, None, plain(rows)), rows)


@pytest.mark.parametrize("n_queries", [None, 150])
@pytest.mark.parametrize(("n_threads", "shape"), [(2, (400, 110)), (1, (1700, 3)), (2, (2200, 3))])
def test_any_number_of_threads_finds_the_same(n_queries, n_threads, shape, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: n_threads)
    monkeypatch.setattr("nlpca.threads.usable_cores", lambda: n_threads)
    rows = torch.from_numpy(np.random.default_rng(0).normal(size=shape)).float()
    queries = n_queries and rows[:n_queries] + 0.5
    assert_nearest(nearest_neighbours(rows, 9, queries), rows, queries)
