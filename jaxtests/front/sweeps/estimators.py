"""An estimate's bias and root mean squared error, gathered in parts."""

from typing import Any

import numpy as np

from jaxtests.support.moments import mean_and_sd, moments


def errors_of(estimates: np.ndarray, targets: Any) -> np.ndarray:
    """The moments of the errors and of their squares; of the estimates, where a target is NaN."""
    errors = estimates - np.nan_to_num(targets)
    with np.errstate(over="ignore"):
        return moments(np.stack([errors, errors**2], axis=1))


def figures(gathered: Any, target: float) -> dict[str, tuple[float, float]]:
    """Each figure of one estimate, and its Monte Carlo standard error."""
    (mean, square), (sd, square_sd) = mean_and_sd(np.array(gathered, float))
    count, squared = gathered[0]
    root, square = np.sqrt(max(count, 1)), square if squared == count else np.inf
    found = {"mean": (mean + np.nan_to_num(target), sd / root), "sd": (sd, np.nan)}
    if not np.isnan(target):
        rmse = np.sqrt(square)
        found |= {"bias": (mean, sd / root), "rmse": (rmse, square_sd / (2 * root * (rmse or 1)))}
    return {name: (float(value), float(se)) for name, (value, se) in found.items()}
