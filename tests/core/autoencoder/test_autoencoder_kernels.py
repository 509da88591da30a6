"""The fast forms of the loss and the BFGS update against the plain one, and that against NumPy."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import LbfgsInvHessProduct, approx_fprime

from nlpca.core.autoencoder.ensemble import Cohort, Ensemble, batches
from nlpca.core.autoencoder.network import RIDGE, TanhNetwork
from nlpca.core.autoencoder.optimiser.curvature import bind_update, starting_inverse_hessian
from nlpca.core.autoencoder.optimiser.loss import bind_loss
from nlpca.core.autoencoder.optimiser.problem import Evaluation, Position, whole_lanes
from nlpca.core.backend import TRITON_SHARED_MEMORY
from tests.triton_checks import compiled_for_gpu, needs_triton, run_interpreted, spilled_bytes

KINDS = [
    {},
    {"bottleneck": 2},
    {"bottleneck": 3, "hierarchical": True},
    {"circular": True},
]


def small_batch(shape, n_samples, widths=(2, 5), seed=0, device="cpu"):
    rng = np.random.default_rng(seed)
    draws = torch.tensor(rng.normal(size=(n_samples, shape.n_inputs)), dtype=torch.float32)
    cohorts = [
        Cohort((seed, width), 2, width, 0.03, resample=(seed,) if n else None)
        for n, width in enumerate(widths)
    ]
    ensemble = Ensemble(shape, draws, np.arange(n_samples) // 3, cohorts, 5)
    ((problem, weights),) = batches(ensemble, torch.device(device))
    return replace(problem, targets=problem.series.square() - problem.series), weights


def evaluated(problem, weights, backend, skipped=()):
    trial = Evaluation.at(weights, problem.architecture)
    running = torch.ones(len(weights), dtype=torch.bool, device=weights.device)
    running[list(skipped)] = False
    bind_loss(problem, trial, running, backend)(running.nonzero()[:, 0])
    return trial


def assert_like_plain_torch(problem, weights, backend):
    fast, plain = (evaluated(problem, weights, name, skipped=[1]) for name in (backend, "torch"))
    for name, values in fast._asdict().items():
        expected = getattr(plain, name)
        share = 5e-3 if name in ("output", "gradient") else 3e-4
        torch.testing.assert_close(values, expected, rtol=0, atol=share * expected.abs().max())
    torch.testing.assert_close(fast.objective, plain.objective, rtol=1e-5, atol=0)
    assert not fast.gradient[1].any()


def numpy_errors(vector, shape, x, y, counts, penalty):
    """The objective and the errors, written from their definitions."""
    w1, b1, w2, b2, w3, b3 = (part.numpy() for part in shape.layers(torch.tensor(vector)))
    code = np.tanh(x @ w1.T + b1) @ w2 + b2
    if shape.circular:
        code /= np.linalg.norm(code, axis=1, keepdims=True)
    kept = range(1, shape.bottleneck + 1) if shape.hierarchical else [shape.n_units]
    heads = [np.c_[np.ones(len(x)), np.tanh(code[:, :n] @ w3[:, :n].T + b3)] for n in kept]
    train, held_out = np.maximum(counts, 0), np.maximum(-counts, 0)
    root = np.sqrt(train / train.sum() / len(heads))[:, None]
    design = np.vstack([*(root * head for head in heads), RIDGE**0.5 * np.eye(len(b3) + 1)[1:]])
    wanted = np.vstack([*([root * y] * len(heads)), np.zeros((len(b3), y.shape[1]))])
    output = np.linalg.lstsq(design, wanted)[0]
    squared = np.array([((head @ output - y) ** 2).sum(1) for head in heads])
    return (
        ((design @ output - wanted) ** 2).sum() + penalty * (w1**2).sum(),
        np.average(squared.mean(0), weights=train),
        np.average(squared.mean(0), weights=held_out),
        np.average(squared[-1], weights=abs(counts)),
    )


@pytest.mark.parametrize("kind", KINDS)
def test_plain_loss_follows_the_definition(kind):
    shape = TanhNetwork(4, **kind)
    problem, weights = small_batch(shape, 70)
    trial = evaluated(problem, weights, "torch")
    for member in (0, 3):
        size = shape.n_weights(int(problem.width[member]))
        vector = weights[member, :size].double().numpy()
        x, y = (z.T.numpy() for z in (problem.series, problem.targets))
        data = (shape, x, y, problem.counts[member].double().numpy(), 0.03)
        errors = (trial.objective, trial.train_error, trial.validation_error, trial.whole_error)
        assert [e[member].item() for e in errors] == pytest.approx(
            numpy_errors(vector, *data), 1e-4
        )
        slopes = approx_fprime(vector, lambda v, *data: numpy_errors(v, *data)[0], 1e-7, *data)
        np.testing.assert_allclose(trial.gradient[member, :size], slopes, atol=2e-3)
        assert not trial.gradient[member, size:].any()


@given(
    kind=st.sampled_from(KINDS),
    n_inputs=st.integers(3, 40),
    n_samples=st.sampled_from([31, 64, 257, 608, 1700]),
    width=st.integers(1, 12),
    seed=st.integers(0, 99),
)
def test_numba_loss_matches_plain_torch(kind, n_inputs, n_samples, width, seed):
    batch = small_batch(TanhNetwork(n_inputs, **kind), n_samples, (width, 3), seed)
    assert_like_plain_torch(*batch, "numba")


@pytest.mark.parametrize("kind", KINDS)
def test_numba_loss_is_the_same_where_activations_are_too_many_to_keep(kind, monkeypatch):
    batch = small_batch(TanhNetwork(5, **kind), 1700)
    kept = evaluated(*batch, "numba")
    monkeypatch.setattr("nlpca.core.autoencoder.optimiser.loss_numba._MOST_TAPE_BYTES", 0)
    torch.testing.assert_close(evaluated(*batch, "numba"), kept, rtol=0, atol=0)


def check_triton_loss(device="cpu"):
    for kind, n_inputs, n_samples, width in zip(
        [*KINDS, {"bottleneck": 5}, {}],
        (10, 17, 3, 5, 9, 40),
        (297, 31, 64, 70, 70, 90),  # the first is summed in two parts
        (8, 3, 17, 4, 6, 35),
        strict=True,
    ):
        batch = small_batch(TanhNetwork(n_inputs, **kind), n_samples, (width, 2), device=device)
        assert_like_plain_torch(*batch, "triton")


@needs_triton
def test_triton_loss_matches_plain_torch_in_the_interpreter():
    run_interpreted(check_triton_loss)


@pytest.mark.gpu
@needs_triton
def test_triton_loss_matches_plain_torch_on_a_gpu():
    check_triton_loss("cuda")


@pytest.mark.gpu
@needs_triton
@pytest.mark.parametrize("n_samples", [600, 60_000])
def test_tensor_cores_cost_the_triton_loss_no_more_than_a_digit(n_samples):
    """Plain TF32 products would be wrong in the fourth digit."""
    problem, weights = small_batch(TanhNetwork(10), n_samples, (8, 4), device="cuda")
    names = ("series", "targets", "counts", "penalty")
    precise = replace(problem, **{name: getattr(problem, name).double() for name in names})
    found = evaluated(problem, weights, "triton")
    expected = evaluated(precise, weights.double(), "torch")
    torch.testing.assert_close(found.objective.double(), expected.objective, rtol=2e-6, atol=0)


def compiled_loss(shape, width, capability, **options):
    """The three kernels, or none for a network that is left to plain torch."""
    from nlpca.core.autoencoder.optimiser import loss_triton as loss

    if not loss.supports(shape, shape.n_weights(width)):
        return []
    sizes, compiled = loss.constants(shape, width + 1), []
    for kernel in (
        loss.sum_normal_equations,
        loss.solve_output_layers,
        loss.sum_errors_and_gradients,
    ):
        names = kernel.arg_names
        types = {name: "i32" if name.startswith(("n_", "part")) else "*fp32" for name in names}
        types |= {"running": "*i1", "widths": "*i64"}
        own = {name: size for name, size in sizes.items() if name in names}
        compiled.append(
            compiled_for_gpu(
                kernel, types, own, loss.options(sizes) | options, capability=capability
            )
        )
    return compiled


@needs_triton
def test_each_product_of_the_triton_loss_is_three_in_tf32():
    """The interpreter multiplies in float32, so it would not notice one that is left plain."""
    kernels = compiled_loss(TanhNetwork(10), 8, 90)
    assert [kernel.asm["ttir"].count("= tt.dot ") for kernel in kernels] == [3 * 3, 0, 3 * 4]


@needs_triton
@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize(
    "kind", [{}, {"bottleneck": 2}, {"bottleneck": 2, "hierarchical": True}, {"circular": True}]
)
def test_triton_loss_spills_no_registers_at_the_default_sizes(kind, capability, tmp_path):
    kernels = compiled_loss(TanhNetwork(10, **kind), 8, capability)
    assert [spilled_bytes(kernel, tmp_path) for kernel in kernels] == [0, 0, 0]


@needs_triton
def test_the_largest_triton_loss_fits_the_shared_memory_that_is_asked_of_a_gpu():
    # Shared memory is laid out before the assembler's slow optimisation.
    kernels = compiled_loss(TanhNetwork(64, 16), 63, 86, ptx_options="--opt-level 0")
    assert max(kernel.metadata.shared for kernel in kernels) < TRITON_SHARED_MEMORY
    for n_inputs, bottleneck, width in [(65, 16, 63), (64, 17, 63), (64, 16, 64)]:
        assert compiled_loss(TanhNetwork(n_inputs, bottleneck), width, 86) == []


def check_textbook_bfgs_formula(backend, size, seed, device="cpu"):
    rng = np.random.default_rng(seed)
    start, gradient, step = rng.normal(size=(3, size))
    root = rng.normal(size=(size, size)) / size**0.5
    inverse = root @ root.T + np.eye(size)
    change = step * rng.uniform(0.5, 2, size)

    padding = whole_lanes(size + 1) - size

    def rows(*vectors):
        padded = np.pad(vectors, ((0, 0), (0, padding)))
        return torch.tensor(padded, dtype=torch.float32, device=device)

    # Member 0 moves; 1 moves along negative curvature; 2 stays.
    matrices = rows(*np.pad(inverse, ((0, padding), (0, 0)))).repeat(3, 1, 1)
    starts, gradients = rows(*[start] * 3), rows(*[gradient] * 3)
    sizes, moved = (torch.tensor(x, device=device) for x in ([size] * 3, [True, True, False]))
    position = Position(sizes, starts, gradients, matrices, 0 * starts, *starts.new_zeros(2, 3))
    trial = Evaluation.at(rows(*[start + step] * 3), TanhNetwork(1))
    trial.gradient.copy_(rows(gradient + change, gradient - change, gradient + change))
    bind_update(position, trial, moved, backend)(torch.arange(3, device=device))

    r = 1 / (step @ change)
    left = np.eye(size) - r * np.outer(step, change)
    updated = left @ inverse @ left.T + r * np.outer(step, step)
    direction = -updated @ (gradient + change)
    expected = [np.pad(matrix, (0, padding)) for matrix in (updated, inverse, inverse)]
    np.testing.assert_allclose(matrices.cpu(), expected, atol=2e-4)
    np.testing.assert_allclose(position.direction[0, :size].cpu(), direction, atol=1e-3)
    assert position.slope[0].item() == pytest.approx(direction @ (gradient + change), rel=1e-3)
    assert position.length[0].item() == pytest.approx(np.linalg.norm(direction), rel=1e-3)
    torch.testing.assert_close(position.weights, rows(start + step, start + step, start))
    torch.testing.assert_close(position.gradient, torch.cat([trial.gradient[:2], rows(gradient)]))


@pytest.mark.parametrize("backend", ["numba", "torch"])
@given(size=st.integers(1, 64), seed=st.integers(0, 99))
def test_update_is_the_textbook_bfgs_formula(backend, size, seed):
    check_textbook_bfgs_formula(backend, size, seed)


def check_triton_update(device="cpu"):
    for size in (1, 17, 32, 85, 127, 300):
        check_textbook_bfgs_formula("triton", size, size, device)


@needs_triton
def test_triton_update_is_the_textbook_formula_in_the_interpreter():
    run_interpreted(check_triton_update)


@pytest.mark.gpu
@needs_triton
def test_triton_update_is_the_textbook_formula_on_a_gpu():
    check_triton_update("cuda")


@needs_triton
@pytest.mark.parametrize("n_weights", [32, 128, 1024])
def test_triton_update_spills_no_registers(n_weights, tmp_path):
    from nlpca.core.autoencoder.optimiser.curvature_triton import OPTIONS, constants, update_members

    types = dict.fromkeys(update_members.arg_names, "*fp32")
    types |= {"moved": "*i1", "sizes": "*i64", "n_weights": "i32"}
    compiled = compiled_for_gpu(update_members, types, constants(n_weights), OPTIONS)
    assert spilled_bytes(compiled, tmp_path) == 0


@given(n_steps=st.integers(1, 20), seed=st.integers(0, 99))
def test_a_large_networks_direction_is_scipys_limited_memory_one(n_steps, seed):
    rng, size = np.random.default_rng(seed), 1056
    stiffness, path = rng.uniform(0.5, 2, size), rng.normal(size=(1 + n_steps, 1, size))
    start = torch.tensor(path[0])
    position = Position(
        *(torch.tensor([size]), start.clone(), start * torch.tensor(stiffness)),
        *(starting_inverse_hessian(start), 0 * start, *start.new_zeros(2, 1)),
    )
    trial = Evaluation.at(start.clone(), TanhNetwork(1))
    update = bind_update(position, trial, torch.tensor([True]), "numba")
    for point in path[1:]:
        trial.weights[:], trial.gradient[:] = torch.tensor(point), torch.tensor(point * stiffness)
        update(torch.arange(1))
    steps = np.diff(path[:, 0], axis=0)[-10:]
    scale = steps[-1] @ (stiffness * steps[-1]) / np.square(stiffness * steps[-1]).sum()
    expected = LbfgsInvHessProduct(steps, scale * stiffness * steps) @ (path[-1, 0] * stiffness)
    np.testing.assert_allclose(position.direction[0], -scale * expected, atol=1e-9)
