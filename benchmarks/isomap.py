"""`Isomap.fit` and its test against noise, against scikit-learn's, on the same rows."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from scipy.spatial.distance import pdist, squareform
from sklearn import manifold
from sklearn.datasets import make_swiss_roll

import nlpca
from benchmarks.harness import Measurement, measure, report
from benchmarks.null_records import red
from nlpca.core.autoencoder.surrogates import Surrogates
from nlpca.core.estimator import Timing


def run(scale: int) -> None:
    n_samples = 504 * scale
    _compare("field of 2,469 cells", _field(n_samples), k=44, n_modes=20)
    _compare("noise in 50 dimensions", _noise(n_samples), k=20, n_modes=10)
    _compare("Swiss roll", _roll(n_samples)[0], k=10, n_modes=2)
    if scale == 1:
        _compare_tests()


def run_large() -> None:
    _compare("Swiss roll", _roll(8000)[0], k=10, n_modes=2)
    _unroll(20_000, n_landmarks=None)
    _unroll(200_000, n_landmarks=256)
    record = red(0, 10_000).values
    ours = measure(partial(_test, record, n_landmarks=200), warm=False)
    report("Isomap, 200 landmarks, with significance(), 10,000 samples", ours, {})


def run_gpu() -> None:
    _compare_tests("cuda")
    for name, rows, k in [("Swiss roll", _roll(20_000)[0], 10), ("noise", _noise(20_000), 20)]:
        on_gpu = measure(partial(_fit, rows, k, 2, device="cuda"))
        name = f"Isomap on {torch.cuda.get_device_name()}, {name}, 20,000 samples"
        on_cpu = measure(partial(_fit, rows, k, 2))
        peer = _scikit_learn(rows, k, 2)
        note = _agreement(on_gpu, peer)
        report(name, on_gpu, {"nlpca on the CPU": on_cpu}, note)
        report(name, on_gpu, {"scikit-learn": peer}, note)


def _field(n_samples: int) -> np.ndarray:
    """Float32 rows whose variance falls off with the mode number, much as SST's does."""
    rng = np.random.default_rng(0)
    amplitudes = rng.normal(size=(n_samples, 400)) / np.arange(1, 401) ** 0.8
    return (amplitudes @ rng.normal(size=(400, 2469))).astype(np.float32)


def _noise(n_samples: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(n_samples, 50))


def _roll(n_samples: int) -> tuple[np.ndarray, np.ndarray]:
    """The points, and their true coordinates: arc length and height."""
    rows, angle = make_swiss_roll(n_samples, random_state=0)
    return rows, np.stack([(angle * np.hypot(1, angle) + np.arcsinh(angle)) / 2, rows[:, 1]], 1)


def _fit(
    rows: np.ndarray, k: int, n_modes: int, *, device: str = "cpu", n_landmarks: int | None = None
) -> np.ndarray:
    model = nlpca.Isomap(n_modes=n_modes, n_neighbors=k, n_landmarks=n_landmarks, device=device)
    return model.fit(rows).scores().values


def _scikit_learn(rows: np.ndarray, k: int, n_modes: int) -> Measurement:
    # It gets its best solver and job count. Only on small problems is that in doubt.
    is_small = len(rows) <= 2000
    settings = product(["arpack", "dense"], [None, -1]) if is_small else [("arpack", -1)]
    peers = (
        manifold.Isomap(n_neighbors=k, n_components=n_modes, eigen_solver=solver, n_jobs=jobs)
        for solver, jobs in settings
    )
    timed = (measure(partial(peer.fit_transform, rows), warm=is_small) for peer in peers)
    return min(timed, key=lambda measurement: measurement.seconds)


def _agreement(ours: Measurement, peer: Measurement) -> str:
    signs = np.sign((ours.result * peer.result).sum(0))
    error = np.abs(ours.result * signs - peer.result).max() / np.abs(peer.result).max()
    return f"embeddings differ by {error:.0e}" + ("" if error < 1e-4 else ": NOT EQUAL")


def _compare(name: str, rows: np.ndarray, *, k: int, n_modes: int) -> None:
    ours, peer = measure(partial(_fit, rows, k, n_modes)), _scikit_learn(rows, k, n_modes)
    name = f"Isomap, {name}, {len(rows):,} samples, k = {k}, {n_modes} modes"
    report(name, ours, {"scikit-learn": peer}, _agreement(ours, peer))


def _test(rows: np.ndarray, **options: Any) -> np.ndarray:
    test = nlpca.Isomap(**options).fit(rows).significance()
    return test["surrogate_residual_variance"].values


def _loop_over_scikit_learn(rows: np.ndarray) -> np.ndarray:
    """(surrogate, dimension) residual variances. It has no landmarks, and is spared PCA's."""
    surrogates = Surrogates(torch.from_numpy(rows), Timing.consecutive(len(rows)))
    fits = []
    for drawn in surrogates.draw(199, np.random.default_rng(0)).numpy():
        peer = manifold.Isomap(n_neighbors=12, n_components=3, eigen_solver="arpack").fit(drawn)
        paths = squareform(peer.dist_matrix_, checks=False)
        fits.append([np.corrcoef(paths, pdist(peer.embedding_[:, :n]))[0, 1] for n in (1, 2, 3)])
    return 1 - np.square(fits)


def _compare_tests(device: str = "cpu") -> None:
    rows = red(0, 500).values
    ours = measure(partial(_test, rows, device=device))
    peer = measure(partial(_loop_over_scikit_learn, rows), warm=False)
    apart = abs(ours.result.mean(0) - peer.result.mean(0)).max()
    name = f"Isomap.significance on {device}, 199 surrogates of 500 samples, 64 landmarks"
    report(name, ours, {"scikit-learn": peer}, f"mean residual variances differ by {apart:.3f}")


def _unroll(n_samples: int, *, n_landmarks: int | None) -> None:
    rows, truth = _roll(n_samples)
    ours = measure(partial(_fit, rows, 10, 2, n_landmarks=n_landmarks), warm=False)
    along, across = (abs(np.corrcoef(ours.result[:, at], truth[:, at])[0, 1]) for at in (0, 1))
    kind = f"{n_landmarks} landmarks" if n_landmarks else "exact"
    note = f"correlation with the true coordinates {along:.4f}, {across:.4f}"
    report(f"Isomap, {kind}, Swiss roll, {n_samples:,} samples", ours, {}, note)
