"""The t, F and G tests are LR tests: the bootstrap of the LR gives their exact p-values."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import jaxtests as jt
from experiments.outputs import write

QUICK = {"reps": 4999}


def main(out: Path, reps: int = 99_999) -> pd.DataFrame:
    rng, normal, bootstrap = np.random.default_rng(4), jt.models.normal(), jt.Bootstrap(reps)
    a, b, c = (rng.normal(mean, 1.0, 6) for mean in (0.8, 0.0, 1.0))
    counts = np.array([[12, 5, 9], [4, 11, 8]])
    categories = [np.repeat([0, 1, 2], row) for row in counts]
    t, pooled, f = stats.ttest_1samp(a, 0), stats.ttest_ind(a, b), stats.f_oneway(a, b, c)
    g = stats.chi2_contingency(counts, lambda_="log-likelihood")
    cases = {
        "one-sample t": (
            jt.trinity(normal, a, null={"mean": 0}, calibration=bootstrap),
            6 * np.log1p(t.statistic**2 / 5),
            t,
        ),
        "two-sample t": (
            jt.k_sample(normal, [a, b], shared="sd", calibration=bootstrap),
            12 * np.log1p(pooled.statistic**2 / 10),
            pooled,
        ),
        "one-way F": (
            jt.k_sample(normal, [a, b, c], shared="sd", calibration=bootstrap),
            18 * np.log1p(2 * f.statistic / 15),
            f,
        ),
        # The G test's own p-value is the chi-square one.
        "G": (jt.k_sample(jt.models.categorical(3), categories, calibration=bootstrap), g[0], g),
    }
    table = pd.DataFrame(
        {
            "test": name,
            "lr": tests.lr.statistic,
            "lr_by_formula": formula,
            "chi_square_p": tests.lr.asymptotic_pvalue,
            "bootstrap_p": tests.lr.pvalue,
            "se": tests.lr.pvalue_se,
            "classical_p": classical.pvalue,
        }
        for name, (tests, formula, classical) in cases.items()
    )
    print(table.to_string(index=False))
    write(out, {"classical.csv": table, "null.png": cases["one-sample t"][0].plot().figure})
    return table
