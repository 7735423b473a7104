"""Means of new rows, and their intervals."""

from typing import Any

import numpy as np
import pandas as pd

from jaxtests.inference.linear.rows import mean_and_slope
from jaxtests.regression.equations import Equation, NewRows
from jaxtests.support.errors import InputError, unknown


def predict(
    equation: Equation,
    new: NewRows,
    scale: str,
    interval: str | None,
    level: float,
    var_weights: Any,
) -> np.ndarray | pd.DataFrame:
    family = equation.family
    if scale not in ("response", "link"):
        raise InputError(unknown("scale", scale, ["response", "link"]))
    if interval not in (None, "confidence", "prediction"):
        raise InputError(unknown("interval", interval, ["confidence", "prediction"]))
    if interval == "prediction" and (family.name, family.link.name) != ("gaussian", "identity"):
        raise InputError(
            "a prediction interval needs a Gaussian fit with the identity link; "
            "use interval='confidence'."
        )
    linear, errors = equation.predictor(new.matrix, with_errors=interval is not None)
    eta = new.spread(linear + new.offset)
    mean, slope = (eta, np.ones(1)) if scale == "link" else mean_and_slope(family, eta)
    if interval is None:
        return mean
    errors = new.spread(errors)
    if interval == "prediction":
        errors = np.sqrt(
            errors**2 + equation.dispersion / equation.precisions(new.frame, var_weights)
        )
    ends = [eta + sign * equation.reach(level) * errors for sign in (-1, 1)]
    if scale == "response":
        if family.link.name == "inverse":
            # Where the predictor could be 0, the mean has no bound.
            ends = [np.where(end * eta <= 0, np.copysign(0.0, eta), end) for end in ends]
        ends = [mean_and_slope(family, end)[0] for end in ends]
    columns = {"prediction": mean, "se": errors * abs(slope)}
    return pd.DataFrame(
        {**columns, "low": np.minimum(*ends), "high": np.maximum(*ends)}, new.frame.index
    )
