"""Checks of Triton kernels that need no GPU."""

import re
import subprocess
from importlib.util import find_spec

import pytest

from tests.processes import run_forked

needs_triton = pytest.mark.skipif(find_spec("triton") is None, reason="needs Triton")


def run_interpreted(check):
    """Call `check`, a top-level function of a test file, with Triton's kernels on the CPU.

    Triton reads TRITON_INTERPRET when it is imported, so a process of its own imports it anew,
    all but its compiled part.
    """
    script = """if True:
        import re, runpy, sys
        for name in [name for name in sys.modules if re.match(r"triton($|[.](?!_C))", name)]:
            del sys.modules[name]
        runpy.run_path(sys.argv[1])[sys.argv[2]]()
    """
    run_forked(script, check.__code__.co_filename, check.__name__, env={"TRITON_INTERPRET": "1"})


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
