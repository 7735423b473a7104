"""The README's figure: how often a "5%" test really rejects a true null."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import jaxtests as jt
from experiments.outputs import write
from jaxtests import sequential as seq
from jaxtests.support import plots

QUICK = {"reps": 2000, "sizes": (10,)}
RULES = {
    "z test at every look": seq.peeking(sd=1.0, every=100),
    "mixture SPRT": seq.msprt(sd=1.0, tau=0.1, every=100),
}


def main(
    out: Path, reps: int = 400_000, sizes: tuple[int, ...] = (8, 10, 16, 25, 40, 64)
) -> tuple[pd.DataFrame, dict[str, float]]:
    model, truth = jt.models.weibull(), {"shape": 1.0, "scale": 1.0}
    rates = pd.concat(
        jt.power(model, truth=truth, null={"shape": 1.0}, n=n, reps=reps).to_frame().assign(n=n)
        for n in sizes
    )
    print(rates.pivot(index="n", columns="test", values="rate"))
    figure, (left, right) = plt.subplots(1, 2, figsize=(8, 2.8), layout="constrained")
    plots.rate_curves(left, rates, "n", nominal=0.05)
    left.set(title="Small samples: a Weibull shape", xlabel="n", ylabel="true nulls rejected")
    left.set_ylim(0, 0.09)
    left.legend(frameon=False, fontsize="small", ncols=4, loc="lower right", columnspacing=1)

    false_alarms = {}
    for number, (name, rule) in enumerate(RULES.items()):
        exact = seq.exact(rule, jt.models.normal(sd=1.0), truth={"mean": 0.0}, max_n=10_000)
        stops = exact.distribution().query("decision == 'reject'")
        right.plot(stops["n"], stops["share"].cumsum(), color=plots.colour(3 + number), label=name)
        false_alarms[name] = exact.reject_rate
        print(f"{name}: {exact.reject_rate:.4f} after 10,000 observations")
    right.axhline(0.05, color="0.35", linestyle="--", linewidth=0.9)
    right.set(title="Peeking: a look every 100", xlabel="n", ylim=(0, 0.4))
    plots.finish(right).legend(frameon=False, fontsize="small", loc="center right")
    for ax in left, right:
        ax.yaxis.set_major_formatter("{x:.0%}")
    write(out, {"sizes.csv": rates, "error-rates.png": figure})
    return rates, false_alarms
