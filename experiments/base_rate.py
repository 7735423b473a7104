"""The base-rate effect: most positives of a good test are false when the condition is rare.

Run `python -m experiments.base_rate`. It writes results/base_rate/.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from jaxtests import bayes
from jaxtests.support import plots

TEST = {"sensitivity": 0.99, "specificity": 0.95}


def main(out: Path) -> bayes.Diagnostic:
    rare = bayes.diagnostic(prevalence=0.001, **TEST)
    several = bayes.diagnostic(prevalence=[0.001, 0.01, 0.1, 0.5], **TEST)
    print(rare, several, sep="\n\n")
    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
    several.plot(left).set_title("One test, 99% sensitive and 95% specific")
    runs = np.arange(6)
    chances = np.array([several.after(positives=count) for count in runs])
    for number, prevalence in enumerate(several.prevalence):
        colour, name = plots.colour(number), f"prevalence {prevalence:g}"
        right.plot(runs, chances[:, number], "o-", color=colour, label=name)
    right.set(xlabel="positives in a row", title="Repeated, if its errors are independent")
    plots.finish(right)
    out.mkdir(parents=True, exist_ok=True)
    several.to_frame().to_csv(out / "predictive_values.csv", index=False)
    figure.savefig(out / "base_rate.png", dpi=120)
    plt.close(figure)
    print(f"Wrote predictive_values.csv and base_rate.png in {out}")
    return rare


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "results/base_rate"))
