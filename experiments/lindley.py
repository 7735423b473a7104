"""Lindley's paradox: z = 2 has p = 0.0455 at every n, and comes to favour the null as n grows.

The data have sd 1, and under the alternative their mean is N(0, 1).
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

from experiments.outputs import write
from jaxtests import bayes
from jaxtests.support import plots

Z = 2.0


def factor_at(n: np.ndarray | float) -> bayes.BayesFactor:
    return bayes.normal_factor(Z / np.sqrt(n), 1 / np.sqrt(n), scale=1.0)


def main(out: Path) -> bayes.BayesFactor:
    sizes, grid, pvalue = 10 ** np.arange(7), np.geomspace(1, 1e6, 200), 2 * stats.norm.sf(Z)
    factors = factor_at(sizes)
    frame = factors.to_frame().assign(pvalue=pvalue).set_axis(sizes).rename_axis("n")
    print(frame.to_string())
    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
    null = factor_at(grid).posterior_h0()
    left.plot(grid, null, color=plots.colour(0), label="probability of the null, from even odds")
    left.axhline(pvalue, color=plots.colour(1), label="p-value")
    left.set(xscale="log", xlabel="n", ylim=(0, 1), title="The same z = 2 at each sample size")
    plots.finish(left)
    factor_at(100).plot(right).set_title("At n = 100, a wider prior does the same")
    write(out, {"lindley.csv": frame.reset_index(), "lindley.png": figure})
    return factors
