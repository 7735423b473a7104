"""A parametric bootstrap beside a SciPy loop, and profile intervals beside statsmodels' refits."""

import numpy as np
import statsmodels.api as sm
from scipy import optimize, stats

import jaxtests as jt
from experiments.benchmarks.large_fit import numeric
from experiments.benchmarks.timing import Contender, race
from experiments.benchmarks.weibull import model

REPS, LOOPED = 9999, 200
LIFETIMES = 2 * np.random.default_rng(1).weibull(1.3, 50)


def _lr(y: np.ndarray) -> float:
    """With the gradient by hand, and the null's fit in closed form."""
    logs = np.log(y)

    def loss(at: np.ndarray) -> tuple[float, np.ndarray]:
        power = np.exp(at[0]) * (logs - at[1])
        excess = np.exp(power) - 1
        value = len(y) * at[0] - logs.sum() + power.sum() - excess.sum() - len(y)
        return -value, np.array([power @ excess - len(y), -np.exp(at[0]) * excess.sum()])

    null = np.array([0.0, np.log(y.mean())])
    return 2 * (loss(null)[0] - optimize.minimize(loss, null, jac=True).fun)


def _looped() -> np.ndarray:
    rng = np.random.default_rng(0)
    drawn = [_lr(rng.exponential(LIFETIMES.mean(), 50)) for _ in range(LOOPED)]
    assert 0.7 < np.mean(drawn) < 1.4
    return np.full(LOOPED, _lr(LIFETIMES))


def _bootstrap() -> np.ndarray:
    test = jt.lr_test(model, LIFETIMES, null={"shape": 1.0}, calibration=jt.Bootstrap(REPS))
    assert 0.7 < test.bartlett < 1.4
    return np.full(REPS, test.statistic)


def _refitted(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Warm starts, and a root finder on the signed root, which is nearly linear."""
    x, cut = sm.add_constant(x), stats.norm.isf(0.025)
    full, ends = sm.Logit(y, x).fit(disp=0), []
    for j, (estimate, se) in enumerate(zip(full.params, full.bse, strict=True)):

        def excess(value: float, j: int = j) -> float:
            rest = sm.Logit(y, np.delete(x, j, 1), offset=value * x[:, j], check_rank=False)
            refit = rest.fit(np.delete(full.params, j), disp=0, skip_hessian=True)
            return np.sqrt(2 * (full.llf - refit.llf)) - cut

        for reach in (-cut * se, cut * se):
            ends.append(
                optimize.newton(excess, estimate + reach, x1=estimate + 1.02 * reach, tol=1e-7)
            )
    return np.array([ends])


def main() -> None:
    race(
        "bootstrap: 9,999 refits of a Weibull, n = 50; each refit",
        Contender("jaxtests", _bootstrap),
        [Contender(f"SciPy loop (first {LOOPED})", _looped, 100)],
        turns=7,
    )
    y, x = numeric(2000, 19)
    race(
        "profile intervals: a logistic fit with 20 coefficients on 2,000 rows",
        Contender("jaxtests", lambda: np.reshape(list(jt.glm(y, x).confint().values()), (1, -1))),
        [Contender("statsmodels refits", lambda: _refitted(y, x), 5)],
        turns=7,
    )
