"""The kernels' disk cache."""

import importlib
import sys
from pathlib import Path

import numba
import pytest

import nlpca
from nlpca.core.kernels import sources_behind
from tests.processes import run_forked

SOURCES = {
    "__init__": "",
    "constants": "FACTOR = 2\n",
    "unrelated": "OTHER = 1\n",
    "helper": (
        "import numba\nfrom toy.constants import FACTOR\nscale = numba.njit(lambda x: FACTOR * x)\n"
    ),
    "main": (
        "from nlpca.core.kernels import kernel\n"
        "from toy import helper\n"
        "@kernel(fastmath={'contract': True})\n"
        "def apply(x):\n"
        "    return helper.scale(x) + 1\n"
    ),
}


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """The folder of a package whose kernel calls a function that imports a constant."""
    (folder := tmp_path / "toy").mkdir()
    for name, source in SOURCES.items():
        (folder / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    return folder


def run_afresh():
    """The toy kernel's value at 10, and whether it came from the disk cache."""
    try:
        importlib.import_module("toy.unrelated")
        apply = importlib.import_module("toy.main").apply
        return apply(10), bool(apply.stats.cache_hits)
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
            del sys.modules[name]


def test_the_cache_is_used_until_something_behind_the_kernel_changes(toy):
    assert run_afresh() == (21, False)
    assert run_afresh() == (21, True)
    (toy / "unrelated.py").write_text("OTHER = 100\n")
    assert run_afresh() == (21, True)
    (toy / "constants.py").write_text("FACTOR = 30\n")
    assert run_afresh() == (301, False)
    (toy / "helper.py").write_text(SOURCES["helper"].replace("* x", "* x * x"))
    assert run_afresh() == (3001, False)
    assert run_afresh() == (3001, True)


@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache by XDG_CACHE_HOME")
@pytest.mark.parametrize("home_is_writable", [True, False])
def test_a_read_only_installation_works(toy, tmp_path, monkeypatch, home_is_writable):
    # A file in a folder's place stops even the superuser from writing there.
    (toy / "__pycache__").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path if home_is_writable else toy / "main.py"))
    assert run_afresh() == (21, False)
    assert run_afresh() == (21, home_is_writable)


@pytest.mark.parametrize(
    ("module", "needed"),
    [
        (
            "autoencoder.optimiser.loss_numba",
            ["lanes", "autoencoder.network", "autoencoder.optimiser.problem"],
        ),
        ("graph.graph_numba", ["lanes", "graph.minplus_numba"]),
    ],
)
def test_the_real_kernels_are_keyed_on_what_they_import(module, needed):
    sources = sources_behind(importlib.import_module(f"nlpca.core.{module}").__name__)
    assert {f"nlpca.core.{name}" for name in needed} <= set(sources)


def test_no_kernel_uses_numbas_own_cache_key_or_threads_directly():
    for path in Path(nlpca.__file__).parent.rglob("*.py"):
        assert "parallel=True" not in path.read_text(), path
        assert path.name == "kernels.py" or "jit(cache=True" not in path.read_text(), path


def test_the_first_compilation_is_announced_and_a_cached_one_is_not(tmp_path):
    script = """if True:
        import numpy as np
        from nlpca.core.graph.graph_numba import join_pieces
        for dtype in (np.int32, np.int64):
            assert join_pieces(np.array([[1], [0]], dtype), np.arange(2)) == 1
    """
    said = [run_forked(script, env={"NUMBA_CACHE_DIR": str(tmp_path)}) for _ in range(2)]
    assert said[0].count("Compiling") == 1 and not said[1]
