import argparse
import importlib
import os
import platform

import jax

WORKLOADS = [
    "logistic_batch",
    "own_likelihood",
    "small_job",
    "power_study",
    "large_fit",
    "selection",
    "refits",
    "paths",
    "exact_tests",
    "classification",
    "evidence",
    "gpu",
]

parser = argparse.ArgumentParser(prog="python -m experiments.benchmarks")
parser.add_argument("--only", choices=WORKLOADS, action="append", help="run this workload only")
chosen = parser.parse_args().only or WORKLOADS

device = jax.devices()[0].device_kind
print(
    f"Python {platform.python_version()}, jax {jax.__version__},", os.cpu_count(), "cores,", device
)
for name in chosen:
    importlib.import_module(f"experiments.benchmarks.{name}").main()
