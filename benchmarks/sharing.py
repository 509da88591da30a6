"""`python -m benchmarks.sharing`: default fits on two cores, alone and beside other programs."""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

CASES = {
    "NLPCA": "nlpca.NLPCA().fit(anom)",
    "EOF": "nlpca.EOF().fit(anom)",
    "Isomap": "nlpca.Isomap().fit(anom)",
    "significance": "nlpca.Isomap().fit(anom).significance()",
    "Regimes": "nlpca.Regimes().fit(anom)",
    "hindcast": "nlpca.hindcast(nlpca.Forecaster(), sst)",
    "train.py": "command('train.py')",
    "evaluate.py": "command('evaluate.py')",
}
# It answers each line "SECONDS STATEMENT" with the mean time of that statement over so long.
_PROGRAM = """
import pathlib, subprocess, sys, time, nlpca
sst = nlpca.simulated_pacific(years=(1500, 1499 + int(sys.argv[1])))
anom = nlpca.anomalies(sst)
def command(name):
    script = pathlib.Path(nlpca.__file__).parents[1] / name
    subprocess.run([sys.executable, script], check=True, capture_output=True)
for line in sys.stdin:
    seconds, statement = line.split(" ", 1)
    start, count = time.perf_counter(), 0
    while not count or time.perf_counter() - start < float(seconds):
        exec(statement)
        count += 1
    print((time.perf_counter() - start) / count, flush=True)
"""
_SECONDS = 1.5


def started(stack: ExitStack, checkout: Path, years: int) -> subprocess.Popen:
    """A program that uses the nlpca in `checkout`, in a folder of its own."""
    program = subprocess.Popen(
        [sys.executable, "-c", _PROGRAM, str(years)],
        cwd=stack.enter_context(tempfile.TemporaryDirectory()),
        env=os.environ | {"PYTHONPATH": str(checkout.resolve())},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    return stack.enter_context(program)


def timed(statement: str, *programs: subprocess.Popen, seconds: float = _SECONDS) -> float:
    """The mean time of `statement` in the slowest of `programs`, which run it at once."""
    for program in programs:
        print(seconds, statement, file=program.stdin, flush=True)
    return max(float(program.stdout.readline()) for program in programs)


def beside_a_busy_core(statement: str, program: subprocess.Popen) -> float:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            return timed(statement, program)
        finally:
            busy.kill()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sharing", description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help=f"of {', '.join(CASES)}")
    parser.add_argument("--years", type=int, default=49, help="of monthly maps, for the API")
    parser.add_argument("--against", type=Path, help="another checkout, to time alone as well")
    options = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):  # with cores to spare, nothing would be shared
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])

    print("| Work | Seconds | Times as long by a busy core | Two at once | Other's seconds |")
    print("|---" * 5 + "|")
    with ExitStack() as stack:
        first, second = (started(stack, Path(__file__).parents[1], options.years) for _ in range(2))
        others = [started(stack, options.against, options.years)] if options.against else []
        for name in options.cases:
            statement = CASES[name]
            if not name.endswith(".py"):  # a command starts cold every time
                timed(statement, first, second, *others, seconds=0)
            alone = timed(statement, first)
            shared = beside_a_busy_core(statement, first), timed(statement, first, second)
            ratios = " | ".join(f"{seconds / alone:.1f}" for seconds in shared)
            theirs = f"{timed(statement, *others):.3g}" if others else ""
            print(f"| {name} | {alone:.3g} | {ratios} | {theirs} |", flush=True)


if __name__ == "__main__":
    main()
