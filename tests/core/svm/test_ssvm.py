from dataclasses import replace

import numpy as np
import pytest
import torch

from nlpca.core.svm import descent as ssvm_descent
from nlpca.core.svm.descent import SOLVERS, minimise
from nlpca.core.svm.loss import Problems
from nlpca.core.svm.ssvm import FeatureMap, predict_by_fold
from nlpca.errors import NotEnoughMemoryError
from nlpca.models.ssvm import SSVM
from tests.stray_devices import stray_tensors_rejected


@pytest.fixture
def folded():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(2, 90, 4)) * np.array([0.1, 3])[:, None, None]
    labels = np.digitize(10 * points[0, :, :2].T + rng.normal(size=(2, 90)) / 2, [-0.5, 0.5])
    return torch.tensor(points), torch.tensor(labels), torch.tensor(rng.random((3, 90)) < 0.7)


@pytest.fixture
def problems(folded):
    points, labels, training = folded
    signs = ((labels[0] > 0) * 2 - 1) * training
    ridge = torch.logspace(-3, 0, 6, dtype=torch.float64)[:, None].repeat(1, 5)
    return Problems(FeatureMap()(points), signs.to(torch.int8), ridge, 1e4)


@pytest.mark.parametrize("kernel", ["linear", "gaussian", "reduced"])
def test_every_fold_equals_its_own_separate_fit(folded, kernel):
    points, labels, training = folded
    model = SSVM(nu=[0.05, 30], kernel=kernel, n_centres=12, solver="newton")
    found = predict_by_fold(model.settings(), points, labels, 3, training, rescale=True)
    assert found.shape == (2, 2, 3, 2, 90)
    for number, nu, fold, target in np.ndindex(found.shape[:-1]):
        mask = training[fold].numpy()
        scaled = points[number].numpy() / points[number].numpy()[mask, 0].std()
        alone = replace(model, nu=model.nu[nu]).fit(scaled[mask], labels[target].numpy()[mask])
        np.testing.assert_array_equal(found[number, nu, fold, target], alone.predict(scaled))


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_optimum_depends_on_neither_start_nor_backend_nor_batch(problems, solver, monkeypatch):
    options = {"solver": solver, "max_iter": 500}
    zeros = torch.zeros_like(problems.ridge)
    expected, steps = minimise(problems, zeros, **options)
    warm, warm_steps = minimise(problems, expected, **options)
    assert warm_steps < steps
    found = [warm, minimise(problems, zeros + 7, **options)[0]]
    with stray_tensors_rejected():
        found.append(minimise(problems, zeros, backend="torch", **options)[0])
    for free in (30_000, 50_000, 110_000):
        monkeypatch.setattr(ssvm_descent, "free_memory", lambda _, free=free: free)
        found.append(minimise(problems, zeros, backend="torch", **options)[0])
    for weights in found:
        torch.testing.assert_close(weights, expected, atol=1e-4, rtol=0)
    monkeypatch.setattr(ssvm_descent, "free_memory", lambda _: 10)
    with pytest.raises(NotEnoughMemoryError, match="memory"):
        minimise(problems, zeros, **options)


@pytest.mark.gpu
@pytest.mark.parametrize("solver", SOLVERS)
def test_cuda_folds_match_the_cpu(folded, solver):
    settings = SSVM(solver=solver).settings()
    points, labels, training = (tensor.cuda() for tensor in folded)
    found = predict_by_fold(settings, points, labels, 3, training, rescale=True)
    assert found.is_cuda
    assert found.cpu().equal(predict_by_fold(settings, *folded[:2], 3, folded[2], rescale=True))
