"""LDA, and what only a pooled covariance gives: Fisher's directions and distances of classes."""

import dataclasses
import importlib
from typing import Any, Self

import numpy as np

from jaxtests.classify.discriminants import Discriminant
from jaxtests.decision.losses import log_of
from jaxtests.support.errors import InputError, unknown, whole_number
from jaxtests.support.tables import Table

_SHOWN_DIRECTIONS = 4
_OUTPUTS = ("default", "pandas", "polars")


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class LDA(Discriminant):
    """Linear discriminant analysis: the classes are normal with one covariance.

    Args:
        priors: the classes' probabilities, in sorted order or by label, or "equal". The default is
            their shares of the rows.
        costs: the cost of misclassifying each class, or a matrix of `costs[true, predicted]`.
        shrinkage: a share from 0 to 1, or "auto", by which the covariance moves towards the pooled
            variances with no correlations.
        diagonal: take the columns as independent within a class.
        n_components: how many of Fisher's directions `transform` keeps. The default is all.

    >>> lda = LDA().fit([[0.0], [1.0], [2.0], [5.0], [6.0], [7.0]], list("aaabbb"))
    >>> lda.predict([[3.0], [4.0]]).tolist(), lda.distances_[0].round(6).tolist()
    (['a', 'b'], [0.0, 5.0])
    """

    _IS_POOLED = True

    n_components: int | None = None

    def fit(self, X: Any, y: Any) -> Self:
        """Estimate each class's mean, and the pooled covariance, from rows `X` and labels `y`."""
        super().fit(X, y)
        if self.n_components is not None:
            # Only now is the number of directions known, so that too many can be refused.
            self._fisher()
        return self

    @property
    def coef_(self) -> np.ndarray:
        """The slopes of `decision_function`. With two classes, the one row is S^-1 (m1 - m0)."""
        return self._widened(_contrasted(self._fit.normals.linear[0]).T).T

    @property
    def intercept_(self) -> np.ndarray:
        return _contrasted(self._fit.normals.linear[1] + log_of(self.priors_))

    @property
    def directions_(self) -> np.ndarray:
        """Fisher's directions, as columns, best first. Each has variance 1 within a class."""
        return self._widened(self._fisher()[0])

    @property
    def explained_variance_ratio_(self) -> np.ndarray:
        """Each direction's share of the variance between classes."""
        return self._fisher()[1]

    @property
    def distances_(self) -> np.ndarray:
        """The Mahalanobis distance, not squared, between each two classes' means."""
        from scipy.spatial.distance import pdist, squareform

        return squareform(pdist(self._fit.normals.whitened_means))

    def transform(self, X: Any) -> Any:
        """Each row's coordinates along Fisher's directions, from the classes' weighted centre."""
        directions, centre = self._fisher()[0], self.priors_ @ self._fit.normals.means
        scores = self._map(X, lambda block: (block - centre) @ directions)
        output = getattr(self, "_sklearn_output_config", {}).get("transform", "default")
        if output == "default":
            return scores
        columns = dict(zip(self.get_feature_names_out(), scores.T, strict=True))
        index = {"index": X.index} if output == "pandas" and hasattr(X, "iloc") else {}
        return importlib.import_module(output).DataFrame(columns, **index)

    def fit_transform(self, X: Any, y: Any) -> Any:
        return self.fit(X, y).transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array([f"LD{j + 1}" for j in range(len(self._fisher()[1]))], object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Make `transform` give a "pandas" or "polars" frame."""
        if transform is not None:
            if transform not in _OUTPUTS:
                raise InputError(unknown("output", transform, _OUTPUTS))
            # scikit-learn's `clone` carries this attribute over.
            self._sklearn_output_config = {"transform": transform}
        return self

    def table(self) -> Table:
        table = super().table()
        (columns,), shares = table.following, self.explained_variance_ratio_[:_SHOWN_DIRECTIONS]
        directions = dict(
            zip(self.get_feature_names_out(), self.directions_.T[: len(shares)], strict=False)
        )
        explained = ", ".join(f"{share:.2%}" for share in shares)
        note = f"Fisher's directions (LD) hold {explained} of the variance between classes."
        columns = Table(columns.title, columns.columns | directions, [note, *columns.notes])
        pairs = zip(table.columns["class"], self.distances_, strict=True)
        distances = {f"distance to {label}": row for label, row in pairs}
        return Table(table.title, table.columns | distances, following=[columns])

    def _fisher(self) -> tuple[np.ndarray, np.ndarray]:
        directions, spread = self._fit.normals.fisher(self.priors_)
        count = len(spread)
        if self.n_components is not None:
            count = whole_number("n_components", self.n_components, 1, count)
        return directions[:, :count], spread[:count] / (spread.sum() or 1.0)

    def _widened(self, rows: np.ndarray) -> np.ndarray:
        """With a row of zeros for each column that was left out."""
        whole = np.zeros((self.n_features_in_, rows.shape[1]))
        whole[self._fit.normals.columns] = rows
        return whole


def _contrasted(by_class: np.ndarray) -> np.ndarray:
    return by_class[1:] - by_class[:1] if len(by_class) == 2 else by_class
