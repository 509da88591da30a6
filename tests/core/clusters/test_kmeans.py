import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import KMeans

from benchmarks.inputs import red_noise
from nlpca.core.clusters import kmeans, lloyd_numba, noise, verdict
from nlpca.core.estimator import Timing
from tests.stray_devices import stray_tensors_rejected


def clouds(*shape, seed=0):
    values = np.random.default_rng(seed).exponential(size=shape)
    return torch.from_numpy(values - values.mean(-2, keepdims=True)).float()


@settings(max_examples=12)
@given(st.sampled_from([9, 63, 64, 65, 200]), st.integers(1, 11), st.integers(0, 99))
def test_the_kernel_matches_the_plain_form(n_samples, n_features, seed):
    records = clouds(2, n_samples, n_features, seed=seed)
    starts, counts = records[:, None, :6].repeat(1, 4, 1, 1), torch.tensor([1, 2, 5, 6])
    starts[:, 3, 5] = 100  # a cluster that stays empty
    for limits in [(1e-4, 300), (0.0, 2)]:
        fast = lloyd_numba.lloyd(records, starts, counts, *limits)
        torch.testing.assert_close(
            fast, kmeans.plain_lloyd(records, starts, counts, *limits), atol=1e-3, rtol=1e-4
        )


def test_lloyds_iteration_is_scikit_learns():
    records = clouds(1, 1000, 4)
    found, between = lloyd_numba.lloyd(records, records[:, None, :5], torch.tensor([5]), 0, 300)
    points = records[0].double().numpy()
    peer = KMeans(5, init=points[:5], n_init=1, tol=0).fit(points)
    np.testing.assert_allclose(found[0, 0], peer.cluster_centers_, atol=1e-5)
    assert between.item() == pytest.approx(np.square(points).sum() - peer.inertia_, rel=1e-5)


def test_a_batch_is_as_tight_as_scikit_learns_in_any_units():
    records = clouds(2, 500, 3).double() * torch.tensor([1e-6, 1e6])[:, None, None] + 5
    centroids, shares = kmeans.k_means(records, [2, 5], 30, np.random.default_rng(0))
    for points, own, share in zip(records, centroids[:, 1], shares[:, 1], strict=True):
        inertia = torch.cdist(points - 5, own - 5).amin(1).square().sum().item()
        assert inertia <= 1.001 * KMeans(5, n_init=30, random_state=0).fit(points).inertia_
        assert 1 - share.item() == pytest.approx(inertia / points.var(0).sum().item() / 499, 1e-3)


def test_surrogates_of_a_century_of_winters_keep_the_covariance_and_are_gaussian():
    days = np.arange("1900-01", "2000-01", dtype="datetime64[D]")
    steps = np.flatnonzero(np.isin(days.astype("datetime64[M]").astype(int) % 12, [11, 0, 1]))
    points = torch.from_numpy(red_noise(len(days), np.array([2.0, 1]), 0.8, 0)[steps])
    drawn = torch.cat(list(noise.surrogates_of(points, Timing(steps, 0 * steps, 365), 10)))
    torch.testing.assert_close(drawn[3].T.cov(), points.T.cov())
    # Holes that leap days leave at the winters' ends would raise the kurtosis.
    assert (drawn / drawn.std(1, keepdim=True)).pow(4).mean() == pytest.approx(3, abs=0.12)


def analysed(points):
    timing = Timing.consecutive(len(points))
    return noise.shares_between(points, timing, [2, 3], 19), verdict.separate_peaks(points, timing)


@pytest.fixture
def two_states():
    rng = np.random.default_rng(0)
    return torch.from_numpy(rng.normal(size=(120, 2)) + 8 * (rng.random((120, 1)) < 0.5))


def test_the_plain_form_makes_no_tensor_on_another_device(two_states, monkeypatch):
    shares, _ = analysed(two_states)
    monkeypatch.setattr(lloyd_numba, "lloyd", kmeans.plain_lloyd)
    with stray_tensors_rejected():
        plain, peaks = analysed(two_states)
    np.testing.assert_allclose(plain, shares, atol=1e-3)
    assert peaks.count == 2


@pytest.mark.gpu
def test_cuda_agrees_with_the_cpu(two_states):
    (shares, peaks), (on_gpu, gpu_peaks) = analysed(two_states), analysed(two_states.cuda())
    np.testing.assert_allclose(on_gpu, shares, atol=5e-3)
    assert gpu_peaks.count == peaks.count == 2
