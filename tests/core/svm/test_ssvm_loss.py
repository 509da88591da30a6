import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from nlpca.core.svm.loss import Problems, evaluate


def batch(n_samples, width, alpha, seed):
    generator = torch.Generator().manual_seed(seed)
    options = {"generator": generator, "dtype": torch.float64}
    signs = torch.randint(-1, 2, (3, n_samples), generator=generator, dtype=torch.int8)
    ridge = torch.rand(6, width, **options) + 0.01
    problems = Problems(torch.randn(2, width, n_samples, **options), signs, ridge, alpha)
    return problems, torch.tensor([0, 2, 4, 5]), torch.randn(4, width, **options)


@given(
    n_samples=st.sampled_from([1, 7, 511, 512, 513, 1100]),
    width=st.integers(2, 23),
    alpha=st.sampled_from([0.5, 5.0, 1e4]),
    seed=st.integers(0, 99),
)
def test_loops_match_the_plain_form(n_samples, width, alpha, seed):
    arguments = batch(n_samples, width, alpha, seed)
    for n_solves in (0, 1, width):
        torch.testing.assert_close(
            evaluate(*arguments, n_solves, "numba"), evaluate(*arguments, n_solves, "torch")
        )


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_derivatives_match_autograd(backend):
    problems, rows, weights = batch(40, 4, 5.0, 0)
    signs = problems.signs[1]

    def objective(w):
        plus = torch.nn.functional.softplus(1 - signs * (w @ problems.features[1]), 5.0, 1e3)
        return (plus[signs != 0].square().sum() + problems.ridge[4] @ w**2) / 2

    gradient = torch.func.grad(objective)(weights[2])
    inverse = torch.autograd.functional.hessian(objective, weights[2]).inverse()
    found = evaluate(problems, rows, weights, 4, backend)
    torch.testing.assert_close(found.value[2, 0], objective(weights[2]))
    torch.testing.assert_close(found.gradient[2], gradient)
    torch.testing.assert_close(found.solved[2], inverse)
    newton = evaluate(problems, rows, weights, 1, backend).solved[2, 0]
    torch.testing.assert_close(newton, inverse @ gradient)


def test_threads_share_the_rows(monkeypatch):
    arguments = batch(40_000, 3, 1e4, 0)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    monkeypatch.setattr("nlpca.threads.usable_cores", lambda: 3)
    torch.testing.assert_close(evaluate(*arguments, 1, "numba"), evaluate(*arguments, 1, "torch"))
