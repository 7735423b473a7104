"""The real size of 5% tests of a Weibull and a gamma shape, by chi-square and by the bootstrap."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import jaxtests as jt
from experiments.outputs import write
from jaxtests.support import plots

QUICK = {"reps": 2000, "sizes": (10,)}
MODELS = {
    "Weibull": (jt.models.weibull(), {"shape": 1.0, "scale": 1.0}),
    "gamma": (jt.models.gamma(), {"shape": 1.0, "rate": 1.0}),
}
CALIBRATIONS = {"chi-square": None, "99 refits": jt.Bootstrap(99)}


def main(out: Path, reps: int = 100_000, sizes: tuple[int, ...] = (8, 10, 20, 40)) -> pd.DataFrame:
    table = pd.concat(
        jt.power(model, truth=truth, null={"shape": 1.0}, n=n, reps=reps, calibration=calibration)
        .to_frame()
        .assign(model=name, n=n, calibration=method)
        for name, (model, truth) in MODELS.items()
        for n in sizes
        for method, calibration in CALIBRATIONS.items()
    )
    print(table.pivot(index=["model", "n"], columns=["calibration", "test"], values="rate"))
    print(f"Standard errors are at most {table['se'].max():.4f}; {table['failed'].sum()} failed.")
    figure, axes = plt.subplots(2, 2, figsize=(9, 6.5), sharey=True, layout="constrained")
    panels = table.groupby(["model", "calibration"], sort=False)
    for ax, ((name, method), rows) in zip(axes.flat, panels, strict=True):
        plots.rate_curves(ax, rows, "n", nominal=0.05)
        ax.set(title=f"{name} shape, {method}", xlabel="n", ylabel="size")
        ax.set_ylim(0, 1.15 * table["rate"].max())
    axes[0, 1].legend(frameon=False)
    write(out, {"sizes.csv": table, "sizes.png": figure})
    return table
