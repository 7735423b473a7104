"""The base-rate effect: most positives of a good test are false when the condition is rare."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from experiments.outputs import write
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
    write(out, {"predictive_values.csv": several.to_frame(), "base_rate.png": figure})
    return rare
