"""Peers: the threaded Numba kernels that an expert would write for one problem each."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from experiments.benchmarks.logistic_batch import COLUMNS
from experiments.benchmarks.paths import DOWN, HORIZON, LOWER, UP, UPPER, answer


@numba.njit(fastmath=True, cache=True)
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


@numba.njit(fastmath=True, cache=True)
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


@numba.njit(fastmath=True, cache=True)
def _loglik(y, x, beta):
    total = 0.0
    for i in range(len(y)):
        eta = 0.0
        for j in range(COLUMNS):
            eta += x[i, j] * beta[j]
        total += y[i] * eta - np.log1p(np.exp(eta))
    return total


@numba.njit(parallel=True, fastmath=True, cache=True)
def newton(ys, xs):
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


@numba.njit(nogil=True, fastmath=True, cache=True)
def sprt(rng: np.random.Generator, paths: int) -> tuple[int, int]:
    rejected = steps = 0
    for _ in range(paths):
        ratio, n = 0.0, 0
        while LOWER < ratio < UPPER and n < HORIZON:
            ratio += UP if rng.random() < 0.1 else DOWN
            n += 1
        rejected += ratio >= UPPER
        steps += n
    return rejected, steps


@numba.njit(nogil=True, fastmath=True, cache=True)
def mixture(rng: np.random.Generator, paths: int, limits: np.ndarray) -> tuple[int, int]:
    rejected = steps = 0
    for _ in range(paths):
        total = 0.0
        for n in range(HORIZON):
            total += rng.standard_normal()
            if total * total >= limits[n]:
                rejected += 1
                break
        steps += n + 1
    return rejected, steps


@numba.njit(nogil=True, fastmath=True, cache=True)
def walk(rng: np.random.Generator, paths: int, horizon: int) -> tuple[int, int]:
    rejected = steps = 0
    for _ in range(paths):
        position = n = 0
        while position < 1 and n < horizon:
            position += 1 if rng.random() < 0.5 else -1
            n += 1
        rejected += position >= 1
        steps += n
    return rejected, steps


def threaded(kernel: Callable, paths: int, *arguments: object) -> np.ndarray:
    cores = os.cpu_count() or 1
    with ThreadPoolExecutor(cores) as pool:
        generators = np.random.default_rng(0).spawn(cores)
        counts = pool.map(lambda rng: kernel(rng, paths // cores, *arguments), generators)
        return answer(*np.sum(list(counts), axis=0) / paths)
