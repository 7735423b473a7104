"""The best test of a Cauchy location rejects on a bounded interval, and ignores the far tail."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

import jaxtests as jt
from experiments.outputs import write

QUICK = {"points": 10}
ALPHA = 0.05
NULL = stats.cauchy(0)


def powers(locations: np.ndarray) -> pd.DataFrame:
    """The best test at each location, beside the upper-tail test and the best test for 1."""
    ((low, high),) = jt.optimal.neyman_pearson(NULL, stats.cauchy(1), alpha=ALPHA).region
    rows = []
    for location in locations:
        law = stats.cauchy(location)
        best = jt.optimal.neyman_pearson(NULL, law, alpha=ALPHA)
        rows.append(
            {
                "location": location,
                "region_low": best.region[0][0],
                "region_high": best.region[0][1],
                "envelope": best.power,
                "best test for location 1": law.cdf(high) - law.cdf(low),
                "upper-tail test": law.sf(NULL.isf(ALPHA)),
            }
        )
    return pd.DataFrame(rows)


def draw(test: jt.optimal.MostPowerful, curves: pd.DataFrame) -> plt.Figure:
    figure, (laws, ratio, power) = plt.subplots(1, 3, figsize=(14, 4), layout="constrained")
    test.plot(laws)
    x = np.linspace(*laws.get_xlim(), 500)
    ratio.plot(x, stats.cauchy.pdf(x, 1) / NULL.pdf(x), label="location 1 over 0")
    ratio.axhline(test.threshold, color="0.35", linestyle="--", label="threshold")
    ratio.axvspan(*test.region[0], color="0.85")
    ratio.set(xlabel="outcome", ylabel="likelihood ratio")
    power.plot(curves.location, curves.envelope, color="0.75", linewidth=4.5, label="envelope")
    for name in "best test for location 1", "upper-tail test":
        power.plot(curves.location, curves[name], label=name)
    power.set(xlabel="true location", ylabel="power", ylim=(0, 1))
    for ax in ratio, power:
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(color="0.92", linewidth=0.6)
        ax.set_axisbelow(True)
        ax.legend(frameon=False, loc="center left" if ax is ratio else "upper left")
    figure.suptitle("One Cauchy observation, location 0 against 1: the ratio falls back to 1")
    return figure


def main(out: Path, points: int = 100) -> pd.DataFrame:
    test = jt.optimal.neyman_pearson(NULL, stats.cauchy(1), alpha=ALPHA)
    curves = powers(np.arange(1, points + 1) * 10 / points)
    tail = curves.set_index("location")["upper-tail test"][1.0]
    print(f"{test}\nThe upper-tail test of the same size has power {tail:.6f}.")
    write(out, {"power.csv": curves, "region.png": draw(test, curves)})
    return curves
