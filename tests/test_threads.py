"""Fits use threads that sleep, no more than they may, and leave the user's own as they were."""

import os
import sys
import threading
import time

import pytest
import torch
import xarray as xr
from threadpoolctl import threadpool_info, threadpool_limits

from nlpca import NLPCA, Isomap, lorenz63, threads
from nlpca.threads import all_threads, one_thread, share_out, thread_budget, threads_for
from tests.processes import run_forked

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")


def library_threads():
    """Of PyTorch's OpenMP and MKL, and of each BLAS."""
    report = torch.__config__.parallel_info().splitlines()
    of_torch = [int(line.split()[-1]) for line in report if "get_max_threads" in line]
    return {*of_torch, *(x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas")}


@pytest.fixture
def two_threads(monkeypatch):
    """The user has asked for two threads, on a machine that has them."""
    monkeypatch.setattr(threads, "usable_cores", lambda: 8)
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    with threadpool_limits(2, "blas"):
        yield
    torch.set_num_threads(before)


def test_blocks_nest_and_put_everything_back_after_an_error(two_threads):
    with pytest.raises(KeyError), one_thread():
        assert (library_threads(), thread_budget()) == ({1}, 2)
        for work, expected in ((1e6, {1}), (1e12, {2})):
            with threads_for(work):
                assert library_threads() == expected
            assert library_threads() == {1}
        raise KeyError
    assert library_threads() == {2}


def test_blocks_that_overlap_in_two_threads_leave_the_users_threads_alone(two_threads):
    entered, may_leave, seen = threading.Event(), threading.Event(), []

    def other():
        seen.append(torch.get_num_threads())  # its first use of PyTorch, during the other's fit
        with one_thread():
            entered.set()
            may_leave.wait(60)
            seen.append(library_threads())

    with one_thread():
        (thread := threading.Thread(target=other)).start()
        entered.wait(60)
    may_leave.set()
    thread.join()
    assert seen == [2, {1}] and library_threads() == {2}


def test_work_is_shared_in_order_between_threads_that_have_one_each(two_threads):
    both_working = threading.Barrier(2, timeout=60)

    def work(number):
        both_working.wait()
        with all_threads():
            return number, threading.get_ident(), library_threads() | {thread_budget()}

    numbers, workers, counts = zip(*share_out(work, iter(range(6))), strict=True)
    assert numbers == tuple(range(6)) and counts == ({1},) * 6
    assert len(set(workers)) == 2 and threading.get_ident() in workers
    assert library_threads() == {2}


@pytest.mark.parametrize("in_caller", [True, False])
def test_an_error_in_either_thread_is_raised_and_ends_the_work(two_threads, in_caller):
    caller, items = threading.get_ident(), iter(range(10_000))

    def work(_):
        if (threading.get_ident() == caller) == in_caller:
            raise KeyboardInterrupt
        time.sleep(0.005)

    with pytest.raises(KeyboardInterrupt):
        share_out(work, items)
    assert len(list(items)) > 5000


def test_the_caller_does_not_wait_for_a_thread_that_has_not_started(two_threads):
    released = threading.Event()
    threads._pool(1, threads._n_libraries()).submit(released.wait, 60)
    try:
        assert set(share_out(lambda _: threading.get_ident(), range(4))) == {threading.get_ident()}
    finally:
        released.set()


def test_a_fit_gives_the_same_on_one_thread_and_on_two(two_threads):
    def results():
        curve = NLPCA(hidden=[2, 3], n_members=5).fit(lorenz63())
        shape = Isomap(n_surrogates=39).fit(lorenz63())
        return curve.scores(), curve.widths(), curve.significance(), shape.significance()

    on_two = results()
    torch.set_num_threads(1)
    for pair in zip(on_two, results(), strict=True):
        xr.testing.assert_allclose(*pair, rtol=1e-6)


QUOTAS = {
    "cgroup 2, above": ("0::/user/job", {"user/cpu.max": "250000 100000", "cpu.max": "max 100000"}),
    "cgroup 1": (
        "5:memory:/job\n3:cpu,cpuacct:/job",
        {"cpu,cpuacct/cpu.cfs_quota_us": "300000\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n"},
    ),
}


@on_linux
@pytest.mark.parametrize(
    "limit", [None, "affinity", "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", *QUOTAS]
)
def test_a_job_with_three_cores_of_a_large_node_counts_three(limit, monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", {limit: "3"})
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(3 if limit == "affinity" else 128))
    own, files = QUOTAS.get(limit, ("0::/", {}))
    for name, text in {"own": own, **files}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(threads, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(threads, "_CGROUPS", tmp_path)
    assert threads.usable_cores.__wrapped__() == (3 if limit else 128)


# The libraries see 16 cores, of which SLURM grants 3. Threads that Python does not know are theirs.
ON_A_LARGE_NODE = """
import os, threading, numpy as np, psutil, torch, nlpca
from nlpca import threads
from nlpca.tiles import chunks
os.cpu_count, os.sched_getaffinity = lambda: 16, lambda _: range(16)
threads._cgroup_quotas = list
threads.usable_cores.cache_clear()
torch.set_num_threads(16)
sst = nlpca.simulated_pacific(years=30)
anom = nlpca.anomalies(sst)
with threads.all_threads():  # wakes BLAS after the fork
    pass
def n_foreign():
    return psutil.Process().num_threads() - threading.active_count()
before = n_foreign()
nlpca.NLPCA(hidden=[2, 3], n_members=5).fit(anom)
nlpca.Isomap(n_neighbors=[20, 30], n_surrogates=39).fit(anom).significance()
nlpca.Regimes(n_surrogates=39).fit(anom)
nlpca.hindcast(nlpca.Forecaster(leads=[3]), sst, n_folds=2)
assert n_foreign() <= before, "a library started threads that spin"
assert sum(each.name.startswith("nlpca") for each in threading.enumerate()) == 2
assert torch.get_num_threads() == 16

chunks.LOAD_BELOW, chunks.TILE_BYTES, readers = 0, 100_000, set()
def read(block):
    readers.add(threading.current_thread().name)
    return block
on_disk = anom.copy(data=anom.chunk(time=12).data.map_blocks(read, dtype=anom.dtype))
nlpca.EOF().fit(on_disk)
pools = [name.rpartition("_") for name in readers if "ThreadPoolExecutor" in name]
assert pools and max(int(number) for *_, number in pools) < 3, readers
with threads.all_threads():
    assert torch.get_num_threads() == 3
"""


@on_linux
def test_fits_start_no_spinning_thread_and_no_more_than_their_job_may_use():
    run_forked(ON_A_LARGE_NODE, env={"SLURM_CPUS_PER_TASK": "3"})


IN_THREADS_AND_A_POOL = """
import multiprocessing, numpy as np, torch, nlpca
from concurrent.futures import ThreadPoolExecutor
torch.set_num_threads(2)
rows = np.random.default_rng(0).normal(size=(600, 5))
def fit(_=None):
    curve = nlpca.NLPCA(hidden=2, penalty=0, n_members=6, n_surrogates=0).fit(rows).scores()
    return np.c_[nlpca.Isomap(n_neighbors=8).fit(rows).scores(), curve]
def fit_chunks():  # which starts the threads of dask and of OpenMP too
    sst = nlpca.simulated_pacific(years=5).chunk(time=12)
    scores = nlpca.EOF(prepare=nlpca.Preparation()).fit(sst).scores()
    return scores + sst.mean().compute() + torch.ones(10**6).sum().item()
expected = fit()
with ThreadPoolExecutor(3) as pool:
    found = list(pool.map(fit, range(6)))
fit_chunks()
with multiprocessing.get_context("fork").Pool(1) as pool:
    found += pool.map_async(fit, range(2)).get(timeout=240)
    pool.apply_async(fit_chunks).get(timeout=60)
assert torch.get_num_threads() == 2
for scores in found:
    np.testing.assert_allclose(scores, expected, atol=0.02)
"""


@on_linux
def test_fits_after_a_first_one_work_in_threads_and_in_a_forked_pool():
    run_forked(IN_THREADS_AND_A_POOL)
