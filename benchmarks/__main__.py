"""`python -m benchmarks`: every feature beside its best peer, as a Markdown table."""

import argparse
import logging
import platform
from importlib import import_module

import torch

SUITES = (
    "autoencoders",
    "isomap",
    "regimes",
    "classification",
    "fields",
    "rotation",
    "forecasts",
    "enso",
    "comparison",
    "fitted",
    "fields_and_lags",
    "coupled",
    "commands",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", default=SUITES, help=f"of {', '.join(SUITES)}")
parser.add_argument(
    "--scale", type=int, nargs="+", default=[1, 10], help="1 is the papers' size; with --large, GB"
)
parser.add_argument("--large", action="store_true", help="long records and big files instead")
parser.add_argument("--gpu", action="store_true", help="CUDA beside the CPU instead")
options = parser.parse_args()
logging.getLogger("nlpca").setLevel(logging.ERROR)

print(f"{platform.machine()}, {torch.get_num_threads()} threads, torch {torch.__version__}")
if options.gpu:
    print(torch.cuda.get_device_name())
print("\n| Work | Seconds | MB | Best peer | Its seconds | Its MB | Times faster | Accuracy |")
print("|---" * 8 + "|")
suites = [import_module(f"benchmarks.{name}") for name in options.suites]
if options.large or options.gpu:
    for suite in suites:
        if special := getattr(suite, "run_gpu" if options.gpu else "run_large", None):
            special()
        if options.large and hasattr(suite, "run_files"):
            for gigabytes in options.scale:
                suite.run_files(gigabytes)
else:
    for scale in options.scale:
        print(f"| **Scale {scale}** |" + " |" * 7)
        for suite in suites:
            suite.run(scale)
