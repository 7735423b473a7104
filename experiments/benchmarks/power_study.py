"""The time and peak memory of whole processes that run `power`, as the replicates grow."""

import subprocess
import sys

_SCRIPT = """
import re, time
import jax, jaxtests as jt
from experiments.benchmarks.weibull import model as own
model = {model}
times = []
for _ in range(2):
    began = time.perf_counter()
    jt.power(model, truth=dict(shape=1.3, scale=2.0), null=dict(shape=1.0), n=50, reps={reps})
    times.append(time.perf_counter() - began)
# Not getrusage, whose peak a child inherits from its parent.
print(*times, int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]) / 1024)
"""


def main() -> None:
    print(
        f"\npower: three tests of a Weibull shape, n = 50\n"
        f"{'':28}{'first call':>11}{'warm':>14}{'peak memory':>14}"
    )
    for name, model, reps in [
        ("own model", "own", 100_000),
        ("built-in", "jt.models.weibull()", 100_000),
        ("built-in", "jt.models.weibull()", 10_000_000),
    ]:
        script = _SCRIPT.format(model=model, reps=reps)
        printed = subprocess.run(
            [sys.executable, "-c", script], capture_output=True, check=True
        ).stdout
        first, warm, megabytes = map(float, printed.split())
        print(
            f"{f'{name}, {reps:,}':28}{first:9.2f} s{warm:12.2f} s{megabytes:11.0f} MB", flush=True
        )
