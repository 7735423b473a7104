"""Naive Bayes: categorical evidence, independent given the class, with Laplace's smoothing."""

import dataclasses
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxtests.bayes.arguments import aligned, finite, require, single
from jaxtests.bayes.beliefs import Belief, belief
from jaxtests.decision.arguments import named_columns, read_prior
from jaxtests.decision.losses import log_of
from jaxtests.support.errors import InputError, listing, unknown
from jaxtests.support.tables import Table, Tabular

if TYPE_CHECKING:
    import pandas as pd

_MOST_CELLS = 10**8


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class NaiveBayes(Tabular):
    """The classes' `prior`, and for each feature its levels' probabilities in each class."""

    prior: Belief
    #: By feature: a frame with a row for each level and a column for each class.
    likelihoods: "dict[Hashable, pd.DataFrame]"
    smoothing: float

    def posterior(self, features: Any) -> Belief:
        """The classes' probabilities for each row. A missing value is no evidence."""
        frame = _frame(features)
        if absent := [name for name in self.likelihoods if name not in frame]:
            raise InputError(f"features lacks the column {listing(map(repr, absent))}.")
        logs = np.zeros((len(frame), len(self.prior.hypotheses)))
        for name, chances in self.likelihoods.items():
            column: Any = frame[name]
            codes, known = chances.index.get_indexer(column), column.notna().to_numpy()
            if (unseen := known & (codes < 0)).any():
                level = column[unseen].tolist()[0]
                raise InputError(
                    f"the column {name!r} has an {unknown('level', level, chances.index)} Fit on "
                    "a pandas Categorical that lists every level, or mark it as missing."
                )
            # A missing value's code, -1, takes this last row.
            logs += np.vstack([log_of(chances.to_numpy()), np.zeros(logs.shape[1])]).take(codes, 0)
        return self.prior.update(log_likelihood=logs)

    def predict(self, features: Any) -> np.ndarray:
        """The most probable class of each row."""
        return self.posterior(features).best

    def table(self) -> Table:
        tables = self.likelihoods
        chances = np.concatenate([table.to_numpy() for table in tables.values()])
        columns = {
            "feature": [name for name, table in tables.items() for _ in table.index],
            "level": [level for table in tables.values() for level in table.index],
            **{f"given {name!r}": chances[:, i] for i, name in enumerate(self.prior.hypotheses)},
        }
        title = f"Naive Bayes, smoothing {self.smoothing:g}"
        note = "The features are taken as independent within each class."
        return Table(title, columns, [note], [self.prior.table()])


def naive_bayes(
    features: Any, labels: Any, *, smoothing: float = 1.0, prior: Any = None
) -> NaiveBayes:
    """Count how often each level of each feature goes with each class.

    Args:
        features: a data frame, a dict of columns or a matrix. Every distinct value is a level.
        labels: the class of each row.
        smoothing: added to every count; 1 is Laplace's rule.
        prior: the classes' probabilities, or "equal"; by default, their shares of the rows.
    """
    import pandas as pd

    frame, added = _frame(features), finite("smoothing", smoothing)
    smoothing = single("smoothing", require("smoothing", added, added >= 0, "0 or more"))
    if np.shape(labels) != (len(frame),):
        raise InputError(f"labels must have one class for each of the {len(frame):,} rows.")
    classes = pd.Categorical(aligned(labels, features)).remove_unused_categories()
    if (classes.codes < 0).any():
        raise InputError(f"labels is missing in row {classes.codes.argmin()}; drop such rows.")
    names, likelihoods = classes.categories.tolist(), {}
    for name in frame:
        try:
            column = pd.Categorical(frame[name])
        except TypeError:
            raise InputError(f"{name!r} must hold one level in each row, not a list.") from None
        if not len(column.categories):
            raise InputError(f"{name!r} is missing in every row; leave it out.")
        shape, known = (len(column.categories), len(names)), column.codes >= 0
        if shape[0] * shape[1] > _MOST_CELLS:
            raise InputError(f"{name!r} has {shape[0]:,} levels; group them into fewer.")
        cells = np.ravel_multi_index((column.codes[known], classes.codes[known]), shape)
        counts = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape) + smoothing
        if not counts.sum(0).all():
            raise InputError(f"{name!r} is missing throughout a class; smooth, or leave it out.")
        likelihoods[name] = pd.DataFrame(counts / counts.sum(0), column.categories, names)
    shares = np.bincount(classes.codes) if prior is None else read_prior(prior, names)
    return NaiveBayes(belief(odds=shares, hypotheses=names), likelihoods, smoothing)


def _frame(features: Any) -> "pd.DataFrame":
    import pandas as pd

    if (names := named_columns(features)) is not None:
        columns = {name: features[name] for name in names}
        # A dict of single values is one row.
        features = columns if any(map(np.ndim, columns.values())) else [columns]
    try:
        frame = pd.DataFrame(features)
    except (TypeError, ValueError) as error:
        raise InputError(f"features must be columns of one length ({error}).") from None
    if frame.empty:
        raise InputError("features has no rows or no columns.")
    return frame
