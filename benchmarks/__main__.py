"""python -m benchmarks [SECTION ...]: contenders take turns in one run, at equal threads."""

import argparse
import importlib
import os
import platform
import sys
import warnings

import torch
from threadpoolctl import threadpool_limits

SECTIONS = (
    "paula",
    "maps",
    "brian",
    "decoder",
    "series",
    "vectors",
    "export",
    "sapin",
    "latency",
    "tank",
    "scaling",
    "width",
    "gpu",
    "cost",
    "endurance",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sections", nargs="*", default=SECTIONS, help=f"any of {', '.join(SECTIONS)}")
parser.add_argument("--threads", type=int, default=1)
parser.add_argument("--data", default="data", help="torchvision's folder, for cost, vectors and export")
parser.add_argument("--brian-python", help="a Python with Brian2, which needs an older NumPy than this project")
options = parser.parse_args()
if set(options.sections) - set(SECTIONS):
    parser.error(f"choose sections from {', '.join(SECTIONS)}")

warnings.simplefilter("ignore")
sys.stdout.reconfigure(line_buffering=True)
print(f"{platform.platform()}, {os.cpu_count()} cores, {options.threads} thread(s), torch {torch.__version__}")
with threadpool_limits(options.threads):
    for section in options.sections:
        torch.set_num_threads(options.threads)
        print(f"\n## {section}")
        importlib.import_module(f"benchmarks.{section}").main(options)
