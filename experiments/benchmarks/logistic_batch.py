"""LR, score and Wald tests of one slope on 8,192 data sets of 200 rows and 5 columns."""

import numba
import numpy as np
import statsmodels.api as sm

import jaxtests as jt
from experiments.benchmarks.timing import Contender, race

BETA = np.array([-0.3, 0.5, -0.5, 0.25, 0.1])
COLUMNS = len(BETA)


def simulate(sets: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(sets, rows, COLUMNS))
    x[..., 0] = 1
    return (rng.logistic(size=(sets, rows)) < x @ BETA).astype(float), x


@numba.njit(fastmath=True)
def _accumulate(y, x, beta, score, information):
    score[:] = 0
    information[:] = 0
    for i in range(len(y)):
        eta = 0.0
        for j in range(COLUMNS):
            eta += x[i, j] * beta[j]
        p = 1 / (1 + np.exp(-eta))
        for j in range(COLUMNS):
            score[j] += (y[i] - p) * x[i, j]
            weighted = p * (1 - p) * x[i, j]
            for k in range(j + 1):
                information[j, k] += weighted * x[i, k]


@numba.njit(fastmath=True)
def _solve(free, score, information, factor, step):
    """The Newton step in the first `free` coefficients, by Cholesky. Returns the decrement."""
    decrement = 0.0
    for j in range(free):
        for k in range(j + 1):
            rest = information[j, k]
            for m in range(k):
                rest -= factor[j, m] * factor[k, m]
            factor[j, k] = np.sqrt(rest) if j == k else rest / factor[k, k]
        rest = score[j]
        for m in range(j):
            rest -= factor[j, m] * step[m]
        step[j] = rest / factor[j, j]
        decrement += step[j] ** 2
    for j in range(free - 1, -1, -1):
        for m in range(j + 1, free):
            step[j] -= factor[m, j] * step[m]
        step[j] /= factor[j, j]
    return decrement


@numba.njit(fastmath=True)
def _loglik(y, x, beta):
    total = 0.0
    for i in range(len(y)):
        eta = 0.0
        for j in range(COLUMNS):
            eta += x[i, j] * beta[j]
        total += y[i] * eta - np.log1p(np.exp(eta))
    return total


@numba.njit(parallel=True, fastmath=True)
def numba_newton(ys, xs):
    """A kernel for this one problem: no safeguards, and the full fit starts at the null fit."""
    results = np.empty((len(ys), 3))
    for b in numba.prange(len(ys)):
        y, x = ys[b], xs[b]
        beta, score, step = np.zeros(COLUMNS), np.empty(COLUMNS), np.empty(COLUMNS)
        information, factor = np.empty((COLUMNS, COLUMNS)), np.empty((COLUMNS, COLUMNS))
        _accumulate(y, x, beta, score, information)
        null_loglik = 0.0
        for free in (COLUMNS - 1, COLUMNS):
            if free == COLUMNS:
                null_loglik = _loglik(y, x, beta)
                results[b, 1] = _solve(free, score, information, factor, step)
            for _ in range(25):
                if _solve(free, score, information, factor, step) < 1e-16:
                    break
                for j in range(free):
                    beta[j] += step[j]
                _accumulate(y, x, beta, score, information)
        results[b, 0] = 2 * (_loglik(y, x, beta) - null_loglik)
        results[b, 2] = (beta[-1] * factor[-1, -1]) ** 2
    return results


def statsmodels_loop(ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
    results = []
    for y, x in zip(ys, xs, strict=True):
        null, model = sm.Logit(y, x[:, :-1]).fit(disp=0), sm.Logit(y, x)
        start = np.append(null.params, 0)
        full, score = model.fit(start_params=start, disp=0), model.score(start)
        rao = score @ np.linalg.solve(-model.hessian(start), score)
        results.append((2 * (full.llf - null.llf), rao, full.tvalues[-1] ** 2))
    return np.array(results)


def main() -> None:
    ys, xs = simulate(8192, 200)

    def ours() -> np.ndarray:
        tests = jt.trinity(jt.models.logistic(), ys, xs, null={"beta": {4: 0.0}}, batched=True)
        return np.column_stack([tests.lr.statistic, tests.score.statistic, tests.wald.statistic])

    race(
        "logistic batch: three tests on each of 8,192 data sets, n = 200, 5 columns",
        Contender("jaxtests", ours),
        [
            Contender("Numba Newton, threaded", lambda: numba_newton(ys, xs), 2),
            Contender(
                "statsmodels loop (first 256)", lambda: statsmodels_loop(ys[:256], xs[:256]), 150
            ),
        ],
    )
