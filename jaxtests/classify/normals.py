"""A normal law for each class: the likelihoods that LDA and QDA hand to the Bayes rule."""

import dataclasses
import functools
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from jaxtests.classify.bands import Bands
from jaxtests.classify.moments import diagonals, submatrices
from jaxtests.support.errors import FitError, listing

#: A column is a combination of others when they leave less than this share of its variance.
SINGULAR = 1e-12
# What such a column's class means may differ by, in its standard deviations, through rounding.
_NO_SEPARATION = 10 * SINGULAR**0.5
_FEW_ROWS = 256


class Shape(NamedTuple):
    """A covariance, ready for use."""

    #: A matrix W with W W' the inverse covariance; a vector where that is diagonal.
    root: np.ndarray
    log_determinant: float

    def whiten(self, rows: np.ndarray) -> np.ndarray:
        """Deviations in coordinates where the covariance is the identity."""
        return rows @ self.root if self.root.ndim == 2 else rows * self.root

    def coefficients(self, whitened: np.ndarray) -> np.ndarray:
        """From rows of coefficients for whitened columns to those for the original ones."""
        return whitened @ self.root.T if self.root.ndim == 2 else whitened * self.root

    def squares(self, rows: np.ndarray) -> np.ndarray:
        """The squared Mahalanobis lengths of deviations."""
        whitened = self.whiten(rows)
        return np.einsum("ij,ij->i", whitened, whitened)


@dataclasses.dataclass(frozen=True, eq=False)
class Normals:
    """Only the `columns` that carry information appear here. One covariance is shared by all."""

    means: np.ndarray
    covariances: np.ndarray
    shapes: list[Shape]
    columns: slice | np.ndarray

    @property
    def is_pooled(self) -> bool:
        return len(self.shapes) == 1

    @property
    def is_diagonal(self) -> bool:
        return self.covariances.ndim == 2

    @functools.cached_property
    def whitened_means(self) -> np.ndarray:
        """Around their average, under the pooled covariance."""
        return self.shapes[0].whiten(self.means - self.means.mean(0))

    @functools.cached_property
    def linear(self) -> tuple[np.ndarray, np.ndarray]:
        """Slopes and intercepts of the log-likelihood ratios under a pooled covariance."""
        slopes = self.shapes[0].coefficients(self.whitened_means)
        return slopes, -slopes @ self.means.mean(0) - (self.whitened_means**2).sum(1) / 2

    @functools.cached_property
    def _bands(self) -> Bands | None:
        if self.is_pooled or self.is_diagonal:
            return None
        return Bands.of(self.means, [shape.root for shape in self.shapes])

    def squared_distances(self, block: np.ndarray) -> np.ndarray:
        """From each class's mean (rows of the result) to each row of `block`."""
        # A few rows would not repay the work of making the bands.
        if len(block) >= max(2 * block.shape[1], _FEW_ROWS) and self._bands:
            return self._bands.squared_distances(block)
        shapes = self.shapes * len(self.means) if self.is_pooled else self.shapes
        pairs = zip(shapes, self.means, strict=True)
        return np.array([shape.squares(block - mean) for shape, mean in pairs])

    def log_likelihoods(self, block: np.ndarray) -> np.ndarray:
        """Of each class for each row of `block`, less a term that all classes share."""
        if self.is_pooled:
            slopes, intercepts = self.linear
            return slopes @ block.T + intercepts[:, None]
        determinants = np.array([shape.log_determinant for shape in self.shapes])
        return -(self.squared_distances(block) + determinants[:, None]) / 2

    def fisher(self, priors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fisher's directions, as columns, and the variance between classes along each.

        They are the principal axes of the whitened means, so each has variance 1 within a class.
        """
        centred = self.whitened_means - priors @ self.whitened_means
        _, spread, axes = np.linalg.svd(np.sqrt(priors)[:, None] * centred, full_matrices=False)
        spread, axes = spread[: len(priors) - 1], axes[: len(priors) - 1]
        axes *= np.where(axes @ (centred[-1] - centred[0]) < 0, -1, 1)[:, None]
        return self.shapes[0].coefficients(axes).T, spread**2


def make_normals(
    means: np.ndarray, covariances: np.ndarray, classes: Sequence[Hashable], names: Sequence[str]
) -> Normals:
    """Leave out the columns that say nothing, and refuse a covariance that is still singular."""

    def named(columns: np.ndarray) -> str:
        return listing((names[column] for column in np.sort(columns)), 6)

    is_constant = ~diagonals(covariances).any(0)
    if (separating := is_constant & (means != means[0]).any(0)).any():
        raise FitError(
            f"the covariance is singular: {named(np.flatnonzero(separating))} is constant within "
            "every class, yet differs between them. It gives the label away, and shrinkage cannot "
            "help; leave it out."
        )
    if is_constant.all():
        raise FitError("every column of X is constant, so nothing tells the classes apart.")
    kept = np.flatnonzero(~is_constant)
    factors = [factor(covariance) for covariance in submatrices(covariances, kept)]
    for code, (shape, is_free) in enumerate(factors):
        if is_free.all():
            continue
        if len(factors) == 1 and _is_redundant(
            means[:, kept], covariances[0][kept][:, kept], shape
        ):
            factors, kept = [(shape._replace(root=shape.root[is_free]), is_free)], kept[is_free]
            break
        whose = "all classes, pooled," if len(factors) == 1 else f"class {classes[code]!r}"
        raise FitError(
            f"the covariance of {whose} is singular, with rank {is_free.sum():,} of {len(kept):,}. "
            f"There are too few rows, or these columns are constant there or follow from others: "
            f'{named(kept[~is_free])}. Pass shrinkage="auto" or a share such as 0.1.'
        )
    columns = slice(None) if len(kept) == len(names) else kept
    shapes = [shape for shape, _ in factors]
    return Normals(means[:, columns], submatrices(covariances, columns), shapes, columns)


def factor(covariance: np.ndarray) -> tuple[Shape, np.ndarray]:
    """The shape of a largest set of independent columns, and which they are."""
    variances = diagonals(covariance[None])[0]
    is_free = variances > 0
    scale = np.sqrt(np.where(is_free, variances, 1.0))
    if covariance.ndim == 1 or not is_free.any():
        return Shape(1 / scale, 2 * np.log(scale).sum()), is_free
    # Plain Cholesky often succeeds on a singular matrix. Pivoting on correlations finds the rank.
    unit = covariance / scale / scale[:, None]
    np.fill_diagonal(unit, is_free)
    upper, pivots, rank, _ = lapack.dpstrf(unit.T, SINGULAR, overwrite_a=True)
    chosen, upper = pivots[:rank] - 1, np.triu(upper[:rank, :rank])
    root = np.zeros((len(unit), rank))
    root[chosen] = lapack.dtrtri(upper)[0] / scale[chosen, None]
    log_determinant = 2 * np.log(upper.diagonal() * scale[chosen]).sum()
    return Shape(root, log_determinant), np.isin(np.arange(len(unit)), chosen)


def _is_redundant(means: np.ndarray, covariance: np.ndarray, shape: Shape) -> bool:
    """Whether columns that follow from the others within classes do so between classes too."""
    gaps = means - means[0]
    unexplained = gaps - shape.coefficients(shape.whiten(gaps)) @ covariance
    is_dependent = ~shape.root.any(1)
    return bool(
        (abs(unexplained) <= _NO_SEPARATION * covariance.diagonal() ** 0.5)[:, is_dependent].all()
    )
