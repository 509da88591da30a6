"""Checks of Triton kernels that need no GPU."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.processes import ROOT, TIME_LIMIT

needs_triton = pytest.mark.skipif(find_spec("triton") is None, reason="needs Triton")


def run_interpreted(check):
    """Call `check`, a top-level function of a test file, with Triton's kernels on the CPU.

    Triton reads TRITON_INTERPRET when it is imported, so this takes a process of its own.
    """
    script = "import gc, os, runpy; gc.set_threshold(200_000)\n"
    script += f"runpy.run_path({check.__code__.co_filename!r})[{check.__name__!r}]()\n"
    script += "os._exit(0)"  # without the second that it takes to free torch
    finished = subprocess.run(
        [sys.executable, "-c", script],
        cwd=ROOT,
        env={**os.environ, "TRITON_INTERPRET": "1"},
        capture_output=True,
        text=True,
        timeout=TIME_LIMIT,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr


def compiled_for_gpu(kernel, types, constants, options, *, capability=90):
    """`kernel` built for an H100, or another GPU. `types` gives arguments', as "*fp32" or "i32"."""
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    signature = {
        name: "constexpr" if name in constants else types[name] for name in kernel.arg_names
    }
    compiled = triton.compile(
        ASTSource(kernel, signature, constants),
        target=GPUTarget("cuda", capability, 32),
        options=options,
    )
    assert compiled.asm["cubin"]
    return compiled


def spilled_bytes(compiled, folder):
    """How much of each thread's data did not fit in its registers."""
    import triton

    (path := folder / "kernel.cubin").write_bytes(compiled.asm["cubin"])
    usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", path])
    return int(re.search(rb"STACK:(\d+)", usage)[1])
