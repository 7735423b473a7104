"""No two-sided test of a normal mean is uniformly most powerful; one of a uniform's end is.

Each one-sided normal test is the only one to reach the envelope on its own side, and is worse than
ignoring the data on the other.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import jaxtests as jt
from experiments.outputs import write

TESTS = ["greater", "less", "two-sided"]


def main(out: Path) -> dict[str, jt.optimal.Envelope]:
    studies = {
        "normal": jt.optimal.envelope(
            jt.models.normal(sd=1.0),
            null={"mean": 0.0},
            grid={"mean": np.linspace(-0.8, 0.8, 161)},
            n=25,
            tests=TESTS,
        ),
        "uniform": jt.optimal.envelope(
            jt.models.uniform(),
            null={"upper": 1.0},
            grid={"upper": np.linspace(0.45, 1.75, 131)},
            n=5,
            tests=TESTS,
        ),
    }
    figure, axes = plt.subplots(1, 2, figsize=(11, 4.4), layout="constrained")
    for (name, study), ax in zip(studies.items(), axes, strict=True):
        shortfalls = {test: study.shortfall(test).max() for test in TESTS}
        print(
            study.title,
            *(f"  {t}: short by up to {s:.6f}" for t, s in shortfalls.items()),
            sep="\n",
        )
        verdict = "a test reaches" if min(shortfalls.values()) < 1e-12 else "no test reaches"
        study.plot(ax).set_title(f"{name}: {verdict} the envelope on both sides", pad=42)
        write(out, {f"{name}.csv": study.to_frame()})
    write(out, {"envelopes.png": figure})
    return studies
