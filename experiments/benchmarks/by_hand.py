"""Peers written in NumPy and SciPy, where no library does the job."""

import numpy as np
import scipy


def weibull_lr(y: np.ndarray) -> float:
    """With the gradient by hand, and the null's fit in closed form."""
    logs, scale = np.log(y), max(1, len(y) / 50)

    def loss(at: np.ndarray) -> tuple[float, np.ndarray]:
        power = np.exp(at[0]) * (logs - at[1])
        excess = np.exp(power) - 1
        value = len(y) * at[0] - logs.sum() + power.sum() - excess.sum() - len(y)
        gradient = np.array([power @ excess - len(y), -np.exp(at[0]) * excess.sum()])
        return -value / scale, gradient / scale

    null = np.array([0.0, np.log(y.mean())])
    return 2 * scale * (loss(null)[0] - scipy.optimize.minimize(loss, null, jac=True).fun)


def profile_ends(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Warm starts, and a root finder on the signed root, which is nearly linear."""
    import statsmodels.api as sm

    x, cut = sm.add_constant(x), scipy.special.ndtri(0.975)
    full, ends = sm.Logit(y, x).fit(disp=0), []
    for j, (estimate, se) in enumerate(zip(full.params, full.bse, strict=True)):

        def excess(value: float, j: int = j) -> float:
            rest = sm.Logit(y, np.delete(x, j, 1), offset=value * x[:, j], check_rank=False)
            refit = rest.fit(np.delete(full.params, j), disp=0, skip_hessian=True)
            return np.sqrt(2 * (full.llf - refit.llf)) - cut

        for reach in (-cut * se, cut * se):
            ends.append(
                scipy.optimize.newton(
                    excess, estimate + reach, x1=estimate + 1.02 * reach, tol=1e-7
                )
            )
    return np.array([ends])


def forward(y: np.ndarray, z: np.ndarray, level: float, df: int = 1) -> np.ndarray:
    """Forward only, with no safeguards. Each step scores every group of `df` columns at once."""
    squares, groups = z * z if df == 1 else None, z.reshape(len(z), -1, df).transpose(1, 0, 2)
    x, beta, entered, statistics = np.ones((len(y), 1)), np.zeros(1), [], []
    while True:
        for _ in range(25):
            mean = scipy.special.expit(x @ beta)
            weights = mean * (1 - mean)
            weighted = x * weights[:, None]
            information, gradient = weighted.T @ x, x.T @ (y - mean)
            step = np.linalg.solve(information, gradient)
            if step @ gradient < 1e-12:
                break
            beta += step
        products = np.c_[weighted, y - mean].T @ z
        cross, score = products[:-1], products[-1].reshape(-1, df, 1)
        explained = np.linalg.solve(information, cross).T.reshape(len(score), df, -1)
        if df == 1:
            own = (weights @ squares)[:, None, None]
        else:
            own = np.array([group.T * weights @ group for group in groups])
        variance = own - explained @ cross.T.reshape(explained.shape).transpose(0, 2, 1)
        variance[entered], score[entered] = np.eye(df), 0
        rao = (score * np.linalg.solve(variance, score)).sum((1, 2))
        best = int(rao.argmax())
        if scipy.special.chdtrc(df, rao[best]) > level:
            return np.array([statistics])
        entered.append(best)
        statistics.append(rao[best])
        x, beta = np.c_[x, groups[best]], np.append(beta, np.zeros(df))


def thompson(means: np.ndarray, sd: float | None, reps: int, horizon: int) -> np.ndarray:
    rng, rows = np.random.default_rng(0), np.arange(reps) * len(means)
    # The priors count as two pulls with one success, or as one pull with a reward of 0.
    pulls = np.full((reps, len(means)), 1.0 if sd else 2.0)
    totals = pulls - 1
    for _ in range(horizon):
        if sd:
            draws = totals / pulls + rng.standard_normal(pulls.shape) * sd / np.sqrt(pulls)
        else:
            draws = rng.beta(totals, pulls - totals)
        arm = draws.argmax(1)
        rewards = (
            means[arm] + sd * rng.standard_normal(reps) if sd else rng.random(reps) < means[arm]
        )
        pulls.ravel()[rows + arm] += 1
        totals.ravel()[rows + arm] += rewards
    return (pulls.mean(0) - (1 if sd else 2)) / horizon


def lattice_sprt(p: float, up: float, down: float, lower: float, upper: float) -> list[float]:
    """The rejection rate and mean size of a Bernoulli SPRT, from the law of the count."""
    mass, fewest, n, rejected, size = np.ones(1), 0, 0, 0.0, 0.0
    while (alive := mass.sum()) > 1e-13:
        size, n, mass = size + alive, n + 1, np.convolve(mass, [1 - p, p])
        ratio = (fewest + np.arange(len(mass))) * (up - down) + n * down
        low, high = np.searchsorted(ratio, [lower, upper])
        rejected += mass[high:].sum()
        mass, fewest = mass[low:high], fewest + low
    return [rejected, size]


def kalman(y: np.ndarray, variance: float, sd: float, drift: float) -> list[float]:
    mean, means = 0.0, []
    for value in y.tolist():
        variance += drift**2
        gain = variance / (variance + sd**2)
        mean, variance = mean + gain * (value - mean), variance * (1 - gain)
        means.append(mean)
    return means
