import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csgraph, csr_array

from nlpca.core.graph import minplus, minplus_numba
from nlpca.core.graph.minplus import Edges, shortest_paths
from tests.triton_checks import compiled_for_gpu, needs_triton, run_interpreted

CPU = torch.device("cpu")


def random_graph(n_nodes, degree, seed):
    """Edges, and SciPy's paths. Some edges have no length, and some nodes have no edge."""
    rng = np.random.default_rng(seed)
    lengths = (rng.random((n_nodes, n_nodes)) - 0.1).clip(0).astype(np.float32)
    lengths[np.tri(n_nodes, dtype=bool) | (rng.random(lengths.shape) * n_nodes > degree)] = np.inf
    graph = csgraph.csgraph_from_dense(np.minimum(lengths, lengths.T), null_value=np.inf)
    edges = Edges(
        graph.indptr.astype(np.int64), graph.indices.astype(np.int32), graph.data.astype(np.float32)
    )
    return edges, csgraph.dijkstra(graph)


@pytest.mark.parametrize("backend", ["numba", "torch"])
@given(
    n_nodes=st.sampled_from([2, 5, 63, 64, 65, 128, 193]),
    degree=st.integers(1, 8),
    stride=st.integers(1, 3),
    seed=st.integers(0, 99),
)
def test_a_batch_agrees_with_dijkstra(backend, n_nodes, degree, stride, seed):
    graphs, expected = zip(
        *(random_graph(n_nodes, degree + more, seed) for more in (0, 2)), strict=True
    )
    found = shortest_paths(graphs, np.arange(0, n_nodes, stride), CPU, backend=backend)
    np.testing.assert_allclose(found, np.stack(expected)[..., ::stride], rtol=1e-5)


@pytest.mark.parametrize("workers", [1, 2, 3, 16])
@pytest.mark.parametrize("degree", [2, 5])
def test_any_number_of_workers(workers, degree, monkeypatch):
    monkeypatch.setattr(minplus_numba, "thread_budget", lambda: workers)
    monkeypatch.setattr(minplus_numba, "_BLOCKS_PER_THREAD", 1)
    edges, expected = random_graph(450, degree, 0)
    np.testing.assert_allclose(shortest_paths([edges], np.arange(450), CPU)[0], expected, rtol=1e-5)


@pytest.mark.parametrize("spread", [0, 1, 8])
def test_a_long_chain_in_any_order_with_links_of_any_size(spread):
    rng, n_nodes = np.random.default_rng(0), 600
    links = (spread * rng.lognormal(0, spread, n_nodes - 1)).astype(np.float32)
    order = rng.permutation(n_nodes)
    ends = np.r_[order[1:], order[:-1]], np.r_[order[:-1], order[1:]]
    graph = csr_array((np.r_[links, links], ends))
    edges = Edges(graph.indptr.astype(np.int64), graph.indices.astype(np.int32), graph.data)
    found = shortest_paths([edges], np.arange(n_nodes), CPU)[0]
    np.testing.assert_allclose(found, csgraph.dijkstra(graph), rtol=1e-5)


def test_the_plain_form_splits_its_work_to_fit_memory(monkeypatch):
    monkeypatch.setattr(minplus, "free_memory", lambda device: 100_000)
    edges, expected = random_graph(90, 3, 0)
    found = shortest_paths([edges], np.arange(90), CPU, backend="torch")
    np.testing.assert_allclose(found[0], expected, rtol=1e-5)


def compare_triton_with_torch(device=CPU):
    for n_nodes, degrees, stride in [(3, [3], 1), (33, [2, 5, 3], 2), (131, [4], 1)]:
        graphs = [random_graph(n_nodes, degree, 1)[0] for degree in degrees]
        sources = np.arange(0, n_nodes, stride)
        found = shortest_paths(graphs, sources, device, backend="triton")
        assert torch.equal(found.cpu(), shortest_paths(graphs, sources, CPU, backend="torch"))


@needs_triton
def test_triton_in_the_interpreter():
    run_interpreted(compare_triton_with_torch)


@needs_triton
def test_triton_compiles_for_an_h100():
    from nlpca.core.graph.minplus_triton import OPTIONS, TILE, relax_tile

    types = dict.fromkeys(["n_nodes", "n_sources", "sweep"], "i32")
    types |= {"table": "*fp32", "lengths": "*fp32", "starts": "*i64"}
    types |= {"targets": "*i32", "fell_in": "*i32", "woken_in": "*i32"}
    assert "min.f32" in compiled_for_gpu(relax_tile, types, TILE, OPTIONS).asm["ptx"]


@pytest.mark.gpu
@needs_triton
def test_triton_on_a_gpu():
    compare_triton_with_torch(torch.device("cuda"))


@pytest.mark.gpu
@needs_triton
@pytest.mark.parametrize("degree", [1.2, 3, 40])
def test_thousands_of_tiles_racing_on_a_gpu_agree_with_dijkstra(degree):
    edges, expected = random_graph(2500, degree, 0)
    found = shortest_paths([edges], np.arange(2500), torch.device("cuda"), backend="triton")
    np.testing.assert_allclose(found[0].cpu(), expected, rtol=1e-5)
