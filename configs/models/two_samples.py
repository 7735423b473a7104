"""One replicate of two normal samples, and two tests of the difference of their means."""

import jax
from jax.scipy.special import betainc


def two_sided(t_squared, df):
    return betainc(df / 2, 0.5, df / (df + t_squared))


def replicate(key, n1, n2, sd_ratio, difference):
    z = jax.random.normal(key, (n1 + n2,))
    first, second = difference + sd_ratio * z[:n1], z[n1:]
    gap, v1, v2 = first.mean() - second.mean(), first.var(ddof=1), second.var(ddof=1)
    pooled = ((n1 - 1) * v1 + (n2 - 1) * v2) / (n1 + n2 - 2) * (1 / n1 + 1 / n2)
    apart = v1 / n1 + v2 / n2
    welch_df = apart**2 / ((v1 / n1) ** 2 / (n1 - 1) + (v2 / n2) ** 2 / (n2 - 1))
    return {
        "pooled pvalue": two_sided(gap**2 / pooled, n1 + n2 - 2.0),
        "Welch pvalue": two_sided(gap**2 / apart, welch_df),
    }
