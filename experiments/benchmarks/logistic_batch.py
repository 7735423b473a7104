"""LR, score and Wald tests of one slope on many data sets of 5 columns."""

import numpy as np

import jaxtests as jt

BETA = np.array([-0.3, 0.5, -0.5, 0.25, 0.1])
COLUMNS = len(BETA)


def simulate(sets: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(sets, rows, COLUMNS))
    x[..., 0] = 1
    return (rng.logistic(size=(sets, rows)) < x @ BETA).astype(float), x


def statsmodels_loop(ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
    import statsmodels.api as sm

    results = []
    for y, x in zip(ys, xs, strict=True):
        null, model = sm.Logit(y, x[:, :-1]).fit(disp=0), sm.Logit(y, x)
        start = np.append(null.params, 0)
        full, score = model.fit(start_params=start, disp=0), model.score(start)
        rao = score @ np.linalg.solve(-model.hessian(start), score)
        results.append((2 * (full.llf - null.llf), rao, full.tvalues[-1] ** 2))
    return np.array(results)


def ours(ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
    tests = jt.trinity(jt.models.logistic(), ys, xs, null={"beta": {4: 0.0}}, batched=True)
    return np.column_stack([tests.lr.statistic, tests.score.statistic, tests.wald.statistic])
