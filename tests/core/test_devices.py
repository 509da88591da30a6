"""The choice of a device and of its kernels, with stand-ins for GPUs and compilers."""

import sysconfig
from types import SimpleNamespace

import dask.array
import numpy as np
import pytest
import torch

from nlpca import NLPCA, InputError, lorenz63
from nlpca.core import backend
from nlpca.core.devices import choose_device
from nlpca.core.linear.eof import movable_work
from nlpca.tiles.matrix import TiledMatrix

CUDA = torch.device("cuda")
GPUS = {"V100": (7, 0, 96), "T4": (7, 5, 64), "A10": (8, 6, 100), "MI250": (9, 0, 64)}


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Sets up a GPU, on a machine with Triton, a `gcc` and Python's headers in `tmp_path`."""
    (tmp_path / "gcc").touch(mode=0o755)
    (tmp_path / "Python.h").touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setitem(sysconfig.get_config_vars(), "INCLUDEPY", str(tmp_path))
    monkeypatch.setattr(backend, "find_spec", lambda name: object())
    monkeypatch.setattr(backend, "_triton_can_compile", backend._triton_can_compile.__wrapped__)

    def install(name):
        major, minor, kibibytes = GPUS[name]
        gpu = SimpleNamespace(
            major=major, minor=minor, shared_memory_per_multiprocessor=1024 * kibibytes
        )
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: gpu)

    return install


@pytest.mark.parametrize("name", GPUS)
def test_triton_needs_a_recent_gpu_with_enough_shared_memory(machine, name):
    machine(name)
    assert backend.default_backend(CUDA) == ("triton" if name == "A10" else "torch")


@pytest.mark.parametrize("missing", ["gcc", "Python.h", "the compiler that CC names", "triton"])
def test_triton_needs_to_be_installed_and_to_compile_c(machine, missing, tmp_path, monkeypatch):
    machine("A10")
    if missing == "triton":
        monkeypatch.setattr(backend, "find_spec", lambda name: None)
    elif (tmp_path / missing).exists():
        (tmp_path / missing).unlink()
    else:
        monkeypatch.setenv("CC", "icx")
    assert backend.default_backend(CUDA) == "torch"


@pytest.fixture
def listed_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)


def test_auto_takes_a_working_gpu_for_large_work_only(listed_gpu, monkeypatch):
    monkeypatch.setattr(torch, "ones", lambda size, device: torch.zeros(size))
    assert choose_device("auto", work=1e15) == CUDA
    assert choose_device("auto", work=1e6).type == "cpu"
    assert choose_device("cuda", work=1e6) == CUDA


def test_a_gpu_that_this_build_cannot_run_is_passed_over_or_refused(listed_gpu, monkeypatch):
    def launch(size, device):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging consider...")

    monkeypatch.setattr(torch, "ones", launch)
    assert choose_device("auto", work=1e15).type == "cpu"
    with pytest.raises(InputError, match=r"no kernel image is available\)\. Use device='cpu'"):
        choose_device("cuda:0", work=1e15)


def test_auto_leaves_a_field_on_disk_and_an_ordinary_one_to_the_cpu(listed_gpu, monkeypatch):
    monkeypatch.setattr(torch, "ones", lambda size, device: torch.zeros(size))

    def chosen(matrix):
        return choose_device("auto", work=movable_work(matrix, 10)).type

    ordinary, large = (np.broadcast_to(0.0, shape) for shape in ((5000, 2500), (8000, 100_000)))
    on_disk = TiledMatrix.of(dask.array.zeros(large.shape, chunks=(1000, -1)), 1)
    assert [chosen(ordinary), chosen(large), chosen(on_disk)] == ["cpu", "cuda", "cpu"]


def test_a_fit_on_the_cpu_does_not_start_a_listed_gpu(listed_gpu, monkeypatch):
    """That would take its memory, and make every fit in a forked process fail."""
    monkeypatch.setattr(torch.cuda, "_lazy_init", lambda: pytest.fail("CUDA was started"))
    monkeypatch.setattr(torch.cuda, "get_rng_state_all", torch.cuda._lazy_init)
    model = NLPCA(hidden=2, penalty=0, n_members=8, n_surrogates=0).fit(lorenz63())
    assert not model.summary()["linear"].item()
