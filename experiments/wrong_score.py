"""A score formula in circulation, caught: `jaxtests check experiments/wrong_score.py`.

It tests a candidate by its squared score over the sum of w x^2. The variance must also lose what
the terms already in the model explain. The data are Spector and Mazzeo's, from statsmodels.
"""

import numpy as np
import statsmodels.api as sm

import jaxtests as jt

_grades = sm.datasets.spector.load_pandas().data

model = jt.models.logistic()
y, x = _grades["GRADE"].to_numpy(), np.c_[np.ones(32), _grades[["TUCE", "PSI", "GPA"]]]
null, at = {"beta": {3: 0.0}}, {"beta": [-4.0, 0.05, 1.0, 0.5]}


def score_statistic(y, x):
    p = jt.glm(y, x[:, :3]).predict()
    return (x[:, 3] @ (y - p)) ** 2 / (p * (1 - p) @ x[:, 3] ** 2)


def main(out):
    checks = jt.check(model, y, x, score_statistic=score_statistic, null=null, at=at)
    print(checks)
    checks.to_frame().to_csv(out / "checks.csv", index=False)
    return checks
