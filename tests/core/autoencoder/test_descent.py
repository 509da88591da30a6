from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from nlpca.core.autoencoder import ensemble as packing
from nlpca.core.autoencoder.ensemble import Cohort, Ensemble, batches
from nlpca.core.autoencoder.network import TanhNetwork
from nlpca.core.autoencoder.optimiser import descent as descending
from nlpca.core.autoencoder.optimiser.descent import Descent, stages
from nlpca.core.autoencoder.optimiser.policy import Progress, after_trial, goes_on
from nlpca.core.autoencoder.stopping import draw_counts, time_blocks
from nlpca.errors import NotEnoughMemoryError
from nlpca.training.monitor import Monitor
from nlpca.training.trainer import train
from tests.stray_devices import stray_tensors_rejected

CPU = torch.device("cpu")
NOISE = 0.1


def parabola_ensemble(cohorts, n_samples=300):
    rng = np.random.default_rng(0)
    t = rng.uniform(-1.7, 1.7, n_samples)
    points = np.c_[t, 0.5 * t**2, 0 * t] + NOISE * rng.normal(size=(n_samples, 3))
    series = torch.tensor(points - points.mean(0), dtype=torch.float32)
    return Ensemble(TanhNetwork(3), series, np.arange(n_samples), cohorts, 30)


def descend(ensemble, backend=None, block=10, device=CPU):
    ((problem, weights),) = batches(ensemble, device)
    descent = Descent(problem, weights, patience=ensemble.patience, backend=backend)
    while descent.running.any():
        descent.advance(block)
    return descent.finish()


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_members_reach_the_noise_floor_with_no_stray_tensor(backend):
    ensemble = parabola_ensemble([Cohort((1,), 3, 3), Cohort((2,), 3, 6)])
    with stray_tensors_rejected():
        best = descend(ensemble, backend)
    # A curve in three dimensions leaves the noise of two.
    assert best.whole_error.median().item() == pytest.approx(2 * NOISE**2, rel=0.15)
    series, shape = ensemble.series, ensemble.architecture
    outputs = shape.decode(
        best.weights, None, best.output, shape.encode(best.weights, None, series)
    )
    errors = (outputs - series).square().sum(-1).mean(-1)
    torch.testing.assert_close(errors, best.whole_error, rtol=1e-3, atol=0)


def test_a_member_depends_on_neither_its_batch_nor_the_block_length():
    alone = descend(parabola_ensemble([Cohort((1,), 4, 3)]), block=7)
    among = descend(parabola_ensemble([Cohort((9,), 5, 8), Cohort((1,), 4, 3)]), block=40)
    assert torch.equal(alone.validation_error, among.validation_error[5:])


def test_batches_are_bounded_and_their_cuts_change_no_draw(monkeypatch):
    ensemble = parabola_ensemble([Cohort((1,), 40, 3), Cohort((2,), 40, 4)])
    ((problem, weights),) = batches(ensemble, CPU)
    monkeypatch.setattr(packing, "_CPU_BATCH_BYTES", 1.5e5)
    problems, starts = zip(*batches(ensemble, CPU), strict=True)
    assert len(problems) > 2
    assert torch.equal(torch.cat(starts), weights)
    assert torch.equal(torch.cat([each.counts for each in problems]), problem.counts)
    assert len(weights.unique(dim=0)) == len(problem.counts.unique(dim=0)) == 80


def test_a_long_record_starts_on_a_share_of_its_samples_and_ends_as_well():
    ensemble = parabola_ensemble([Cohort((1,), 6, 4)], n_samples=5000)
    ((problem, _),) = batches(ensemble, CPU)
    with stray_tensors_rejected():
        thinned, whole = stages(problem)
    assert whole is problem and thinned.counts.shape == (6, 640)
    # Samples keep their sides, so the first stage trains on nothing that the last holds out.
    places = (thinned.series[0, :, None] == problem.series[0]).int().argmax(1)
    assert torch.equal(thinned.counts, problem.counts[:, places])
    staged, plain = train(ensemble, CPU, Monitor(), ""), descend(ensemble)
    torch.testing.assert_close(staged.whole_error, plain.whole_error, rtol=0.02, atol=0)


def test_a_stage_that_takes_over_goes_on_from_where_the_last_one_stood():
    ((problem, weights),) = batches(parabola_ensemble([Cohort((1,), 16, 3)]), CPU)
    earlier = Descent(problem, weights, patience=30)
    earlier.advance(20)
    reached = earlier.best_weights
    heir = Descent(problem, weights, patience=30)
    heir.take_over(earlier)
    heir.advance(1)
    assert torch.equal(heir.progress.best_error, earlier.progress.best_error)
    newton = -(earlier._position.inverse_hessian @ heir.trial.gradient[..., None])[..., 0]
    expected = reached + newton / newton.norm(dim=1, keepdim=True).clamp(min=1)
    torch.testing.assert_close(heir.trial.weights, expected)


def test_networks_that_cannot_fit_are_refused():
    with pytest.raises(NotEnoughMemoryError, match=r"GB.*Lower n_eofs or hidden"):
        next(batches(parabola_ensemble([Cohort((1,), 1, 10**8)]), CPU))


def test_the_fused_kernel_does_what_the_iterations_in_torch_do():
    ((problem, weights),) = batches(parabola_ensemble([Cohort((1,), 16, 3)]), CPU)
    fused, stepwise = (Descent(problem, weights, patience=2) for _ in range(2))
    stepwise._is_fused = False
    for descent in (fused, stepwise):
        descent.advance(12)
    assert torch.equal(fused.running, stepwise.running) and 0 < fused.running.sum() < 16
    assert torch.equal(fused.progress.iterations, stepwise.progress.iterations)
    torch.testing.assert_close(fused.best_weights, stepwise.best_weights, rtol=0, atol=0.01)


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_the_weights_of_least_validation_error_are_kept(backend):
    ((problem, weights),) = batches(parabola_ensemble([Cohort((1,), 4, 3)]), CPU)
    descent, least = Descent(problem, weights, patience=30, backend=backend), torch.inf
    for _ in range(25):
        before = descent.progress.iterations.clone()
        descent.advance(1)
        moved = descent.progress.iterations > before
        least = descent.trial.validation_error.where(moved, torch.inf).clamp(max=least)
    torch.testing.assert_close(descent.finish().validation_error, least)


def observed(progress, moved, error):
    return after_trial(progress, torch.tensor(moved), torch.tensor(0.0), torch.as_tensor(error))


def test_stopping_keeps_the_least_error_and_counts_only_accepted_steps():
    errors = [5.0, 4.0, 1.0, 4.5, 3.0, 3.5, 3.0, 3.2]
    moved = [True, True, False, True, True, True, True, True]
    progress, went_on = Progress(*torch.tensor(Progress())), []
    for trial in zip(moved, errors, strict=True):
        progress = observed(progress, *trial)
        went_on.append(goes_on(progress, patience=3).item())
    assert went_on == [True] * 7 + [False]
    assert (progress.best_error, progress.last_gain, progress.iterations) == (3, 3, 6)


@pytest.mark.parametrize(("factor", "iterations"), [(0.9995, 5000), (0.9998, 3)])
def test_only_gains_of_a_thousandth_keep_a_member_going(factor, iterations):
    progress, error = Progress(*torch.tensor(Progress())), torch.tensor(1.0)
    while goes_on(progress := observed(progress, True, error), patience=3):
        error = error * factor
    assert progress.iterations == iterations


@given(n_blocks=st.integers(10, 60), length=st.integers(1, 12), seed=st.integers(0, 99))
def test_a_fifth_of_the_blocks_is_held_out_whole(n_blocks, length, seed):
    rng, blocks = np.random.default_rng(seed), np.repeat(np.arange(n_blocks), length)
    counts = draw_counts(rng, blocks, 5).reshape(5, n_blocks, length)
    assert (counts == counts[..., :1]).all()
    assert ((counts[..., 0] == -1).sum(1) == round(n_blocks / 5)).all()
    repeats = packing.resample_blocks((seed,), n_blocks)
    assert repeats.sum() == n_blocks
    assert (abs(draw_counts(rng, blocks, 5, repeats)) == repeats[blocks]).all()


def test_blocks_are_years_shared_by_ensemble_members():
    steps = np.tile(np.arange(24000, 24240), 2)
    blocks = time_blocks(torch.zeros(480, 2), steps, 12)
    assert blocks.tolist() == 2 * np.repeat(np.arange(20), 12).tolist()


@pytest.mark.parametrize(("memory", "lengths"), [(0.0, (1, 1)), (0.9, (22, 37))])
def test_other_blocks_follow_the_autocorrelation(memory, lengths):
    series = lfilter([1], [1, -memory], np.random.default_rng(0).normal(size=(4000, 3)), axis=0)
    blocks = time_blocks(torch.tensor(series), np.arange(4000), None)
    assert lengths[0] <= (blocks == 0).sum() <= lengths[1]


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["torch", "triton"])
def test_cuda_starts_from_the_same_draws_and_ends_as_well(backend):
    ensemble = parabola_ensemble([Cohort((1,), 32, 4)])
    cuda = torch.device("cuda")
    (here, starts), (there, same) = (next(batches(ensemble, device)) for device in (CPU, cuda))
    assert torch.equal(starts, same.cpu()) and torch.equal(here.counts, there.counts.cpu())
    expected = descend(ensemble).whole_error.median().item()
    found = descend(ensemble, backend, device=cuda).whole_error.median().item()
    assert found == pytest.approx(expected, rel=0.03)


@pytest.mark.gpu
def test_replayed_iterations_are_the_same_in_any_thread_and_keep_no_memory(monkeypatch):
    ensemble, cuda = parabola_ensemble([Cohort((1,), 32, 4)]), torch.device("cuda")

    def trained(_=None):
        return descend(ensemble, "triton", device=cuda).weights.cpu()

    replayed, reserved = trained(), torch.cuda.memory_reserved()
    for _ in range(10):
        assert torch.equal(trained(), replayed)
    assert torch.cuda.memory_reserved() == reserved
    with ThreadPoolExecutor(3) as pool:
        assert all(torch.equal(each, replayed) for each in pool.map(trained, range(9)))
    monkeypatch.setattr(descending, "recorded", lambda launch, device: launch)
    assert torch.equal(trained(), replayed)
