"""Data sets for the regression tests, and a plain fit to check ours against."""

import functools

import numpy as np
import pandas as pd
import sklearn.datasets
import statsmodels.api as sm
import statsmodels.formula.api as smf


def _scikit(name):
    frame = getattr(sklearn.datasets, f"load_{name}")(as_frame=True).frame
    return frame.rename(
        columns=lambda c: c.replace(" (cm)", "").replace(" ", "_").replace("/", "_")
    )


def _statsmodels(name):
    return getattr(sm.datasets, name).load_pandas().data


def _anes():
    return _statsmodels("anes96").astype({"PID": int, "educ": int})


_PREPARED = {
    "anes96": _anes,
    "anes96_counts": lambda: (
        _anes().groupby(["vote", "PID", "selfLR"]).size().reset_index(name="n")
    ),
    "star98": lambda: _statsmodels("star98").eval("N = NABOVE + NBELOW"),
    "committee_offset": lambda: _statsmodels("committee").eval("log_size = log(SIZE)"),
    "engel_weighted": lambda: _statsmodels("engel").eval("w = (1000 / income) ** 2"),
    "breast_cancer": lambda: _scikit("breast_cancer"),
    "wine_class1": lambda: _scikit("wine").eval("y = target == 1"),
    "iris_setosa": lambda: _scikit("iris").eval("y = target == 0"),
}


@functools.cache
def public(name):
    return _PREPARED[name]() if name in _PREPARED else _statsmodels(name)


def loans(count=400, seed=0):
    """`bad`, `claims` and `cost` depend on x, z and grade; `noise` and `region` are irrelevant."""
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, count))
    frame = pd.DataFrame({"x": x, "z": 0.6 * x + rng.normal(size=count), "noise": noise})
    frame["grade"], frame["region"] = (
        rng.choice(list("abc"), count),
        rng.choice(list("nsew"), count),
    )
    eta = 0.8 * x - 0.6 * frame.z + 0.9 * (frame.grade == "c") - 0.3
    frame["bad"] = (rng.logistic(size=count) < eta).astype(int)
    frame["claims"] = rng.poisson(np.exp(eta) * rng.gamma(2.0, 0.5, count))
    frame["cost"] = rng.gamma(4.0, np.exp(eta / 3))
    return frame


def peer(formula, frame, family=None, **options):
    return smf.glm(formula, frame, family=family or sm.families.Binomial(), **options).fit(
        tol=1e-13, maxiter=300
    )


def plain_score(y, x, z):
    """Rao's statistic for adding the columns z to a logistic regression on x."""
    mean = sm.Logit(y, x).fit(disp=0, tol=1e-12).predict(x)
    both = np.column_stack([x, z])
    score = both.T @ (y - mean)
    return score @ np.linalg.solve(both.T * (mean * (1 - mean)) @ both, score)
