from unittest.mock import patch

import dask.array
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from nlpca.core.linear.eof import leading_eofs
from nlpca.core.signs import mode_signs
from nlpca.tiles.matrix import TiledMatrix
from tests.stray_devices import stray_tensors_rejected


def centred(n_rows, n_columns, *, rank=None, decay=1.0, seed=0):
    random, rank = np.random.default_rng(seed), rank or min(n_rows, n_columns)
    scores = random.standard_normal((n_rows, rank)) / np.arange(1, rank + 1) ** decay
    values = scores @ random.standard_normal((rank, n_columns))
    return values - values.mean(axis=0)


def tiled(values, chunks):
    return TiledMatrix.of(dask.array.from_array(values, chunks), 1)


def solver(by_gram):
    """Without it, matrices as small as these would seldom reach the iterative solver."""
    return patch("nlpca.core.linear.eof._GRAM_BLOCKS_ON_DISK", 10**6 * by_gram)


def count_reads(matrix, count):
    reads = []
    leading_eofs(matrix.map(lambda _, __, tile: reads.append(tile.size) or tile), count, "cpu")
    return sum(reads) / matrix.size


def keep_sample(matrix, n_columns):
    with patch("nlpca.tiles.matrix.SAMPLE_VALUES", n_columns * len(matrix)):
        matrix.summed(lambda tiles: [np.array(len(list(tiles)))], keep_sample=True)
    return matrix


def assert_equals_svd(basis, values, count, atol):
    values = values.astype(float)
    _, singular, patterns = np.linalg.svd(values, full_matrices=False)
    patterns = patterns[:count]
    patterns *= np.sign(patterns[range(count), abs(patterns).argmax(axis=1)])[:, None]
    np.testing.assert_allclose(basis.patterns, patterns, atol=atol)
    np.testing.assert_allclose(basis.variances, singular[:count] ** 2 / len(values), rtol=1e-5)
    np.testing.assert_allclose(basis.scores, values @ basis.patterns.numpy().T, atol=1e-9)
    assert basis.total_variance == pytest.approx(values.var(axis=0).sum())


@given(st.integers(3, 250), st.integers(1, 250), st.sampled_from(["f4", "f8"]))
def test_equals_the_svd(n_rows, n_columns, dtype):
    values = centred(n_rows, n_columns).astype(dtype)
    assert_equals_svd(leading_eofs(values, 5, "cpu"), values, min(5, n_rows - 1, n_columns), 1e-4)


@pytest.mark.parametrize("chunks", [(70, -1), (-1, 70), (120, 120)])
@pytest.mark.parametrize("shape", [(150, 230), (230, 150), (200, 3)])
@pytest.mark.parametrize("by_gram", [False, True])
def test_tiles_give_the_same(shape, chunks, by_gram):
    values = centred(*shape).astype("f4")
    with solver(by_gram):
        basis = leading_eofs(tiled(values, chunks), 5, "cpu")
    assert_equals_svd(basis, values, min(5, shape[1]), 1e-3)
    np.testing.assert_allclose(basis.project(tiled(values, chunks)), basis.scores, atol=1e-9)


@pytest.mark.parametrize("chunks", [(150, -1), (-1, 1000)])
def test_a_flat_spectrum_still_converges(chunks):
    values = np.random.default_rng(0).standard_normal((300, 2000))
    expected = np.linalg.eigvalsh(values @ values.T)[::-1][:5] / 300
    with solver(by_gram=False):
        found = leading_eofs(tiled(values, chunks), 5, "cpu").variances
    np.testing.assert_allclose(found, expected, 1e-4)


@pytest.mark.parametrize("decay", [0, 1])
def test_tiles_that_span_a_short_side_take_two_reads_whatever_the_spectrum(decay):
    values = centred(300, 3000, decay=decay).astype("f4")
    assert count_reads(tiled(values, (-1, 1000)), 10) == 2
    assert count_reads(tiled(values.T, (1000, -1)), 10) == 2


@given(
    n_rows=st.integers(3, 200),
    decay=st.sampled_from([0, 0.3, 1, 2, 6]),
    rank=st.sampled_from([None, 2, 25]),
    count=st.integers(1, 15),
    parts=st.sampled_from([(2, 1), (1, 2), (2, 2)]),
    n_sampled=st.sampled_from([0, 60, 300, 1000]),
)
@pytest.mark.parametrize("by_gram", [False, True])
def test_tiled_modes_meet_the_documented_tolerance(
    n_rows, decay, rank, count, parts, n_sampled, by_gram
):
    values = centred(n_rows, 1000, decay=decay, rank=rank).astype("f4")
    matrix = tiled(values, (n_rows // parts[0], 1000 // parts[1]))
    if n_sampled:
        keep_sample(matrix, n_sampled)
    with solver(by_gram):
        basis = leading_eofs(matrix, count, "cpu")
    patterns, variances = basis.patterns.numpy(), basis.variances.numpy()
    values = values.astype(float)
    residuals = patterns @ values.T @ values / n_rows - variances[:, None] * patterns
    allowed = 1e-4 * variances + 1e-6 * basis.total_variance
    assert (np.linalg.norm(residuals, axis=1) <= allowed).all()
    expected = np.linalg.svd(values, compute_uv=False)[: len(variances)] ** 2 / n_rows
    assert (abs(variances - expected) <= allowed).all()
    np.testing.assert_allclose(basis.scores, values @ patterns.T, atol=1e-5 * variances[0] ** 0.5)


@pytest.mark.parametrize("chunks", [(50, -1), (-1, 500)])
def test_a_mode_that_the_sample_misses_is_found(chunks):
    values = centred(100, 1000).astype("f4")
    matrix = keep_sample(tiled(values, chunks), 200)
    unseen = np.setdiff1d(np.arange(1000), matrix.sample().columns)[0]
    values[:, unseen] = 90 * np.linalg.svd(values)[0][:, 80]
    matrix = keep_sample(tiled(values, chunks), 200)
    expected = np.linalg.svd(values.astype(float), compute_uv=False)[:5] ** 2 / 100
    with solver(by_gram=False):
        np.testing.assert_allclose(leading_eofs(matrix, 5, "cpu").variances, expected, rtol=1e-5)


@pytest.mark.parametrize("decay", [0, 1])
def test_chunks_along_time_need_about_as_few_reads_as_chunks_along_space(decay):
    values = centred(300, 3000, decay=decay)
    with solver(by_gram=False):
        by_time, in_space = (count_reads(tiled(values, x), 10) for x in ((100, -1), (-1, 1000)))
    assert by_time <= in_space + 2


def test_a_large_matrix_in_memory_needs_no_gram_matrix():
    values = centred(1300, 1400, rank=40)
    expected = np.linalg.eigvalsh(values @ values.T)[::-1][:2] / 1300
    np.testing.assert_allclose(
        leading_eofs(values.astype("f4"), 2, "cpu").variances, expected, 1e-6
    )


@pytest.mark.parametrize(
    "form",
    [np.asarray, torch.from_numpy, lambda v: tiled(v, (80, -1)), lambda v: tiled(v, (-1, 15))],
)
@pytest.mark.parametrize(("dtype", "offset"), [("f4", 0), ("f4", 300), ("f8", 1e5)])
@pytest.mark.parametrize("shape", [(200, 300), (300, 20)])
def test_rounding_errors_are_not_modes(form, dtype, offset, shape):
    rounded = (centred(*shape, rank=3) + offset).astype(dtype).astype(float)
    values = (rounded - rounded.mean(axis=0)).astype(dtype)
    assert len(leading_eofs(form(values), 10, "cpu").variances) == 3


@pytest.mark.parametrize("scale", [1, 1e-25, 1e25])
@pytest.mark.parametrize("form", [np.asarray, lambda v: tiled(v, (-1, 100))])
@pytest.mark.parametrize("decay", [1, 3, 4])
def test_weak_modes_and_odd_scales_survive_float32(scale, form, decay):
    values = (scale * centred(200, 300, decay=decay)).astype("f4")
    basis = leading_eofs(form(values), 8, "cpu")
    expected = np.linalg.svd(values.astype(float), compute_uv=False)[:8] ** 2 / 200
    np.testing.assert_allclose(basis.variances, expected, rtol=1e-6)


def test_rounding_cannot_flip_a_symmetric_mode():
    patterns = torch.tensor([[-1.0, 0.2, 1.000001], [-1.000001, 0.2, 1.0], [0.1, 2, -1], [0, 0, 0]])
    assert mode_signs(patterns).tolist() == [-1, -1, 1, 1]


@pytest.mark.parametrize(
    "form", [np.asarray, lambda v: tiled(v, (90, 200))[::-2], lambda v: tiled(v, (90, -1))]
)
def test_every_tensor_is_made_on_the_device(form):
    matrix = form(centred(400, 300).astype("f4"))
    with stray_tensors_rejected():
        basis = leading_eofs(matrix, 4, "cpu")
        projected = basis.project(matrix)
    torch.testing.assert_close(projected, basis.scores)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "form", [np.asarray, lambda v: tiled(v, (90, -1)), lambda v: tiled(v, (-1, 90))]
)
def test_cuda_equals_the_cpu(form):
    matrix = form(centred(400, 500).astype("f4"))
    cpu, cuda = (leading_eofs(matrix, 5, device) for device in ("cpu", "cuda"))
    assert cuda.patterns.is_cuda
    torch.testing.assert_close(cuda.patterns.cpu(), cpu.patterns, atol=1e-5, rtol=0)
