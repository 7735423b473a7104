"""Sandwich variances, which hold when the likelihood is wrong or rows are clustered."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxtests.base import data
from jaxtests.base.data import Rows
from jaxtests.base.likelihood import Point, row_scorer
from jaxtests.base.linalg import gram
from jaxtests.base.problem import Problem
from jaxtests.base.runtime import Array
from jaxtests.support.errors import InputError


class Clusters(NamedTuple):
    #: Each row's cluster, from 0; None if every row is its own.
    codes: Array | None
    count: Array

    @property
    def df_resid(self) -> float:
        """The df of t, for Wald tests and intervals."""
        return np.inf if self.codes is None else float(self.count - 1)

    @property
    def correction(self) -> Array:
        return 1.0 if self.codes is None else self.count / (self.count - 1)


def cluster_codes(labels: Any, rows: int) -> np.ndarray:
    labels = np.asarray(labels)
    if labels.shape != (rows,):
        raise InputError(f"clusters must give a label for each of the {rows:,} rows.")
    try:
        is_missing = np.flatnonzero((labels != labels) | np.equal(labels.astype(object), None))  # type: ignore[call-overload]
        if len(is_missing):
            raise InputError(f"clusters is missing in row {is_missing[0]}; fill it in or drop it.")
        codes = np.unique(labels, return_inverse=True)[1]
    except TypeError:
        raise InputError("clusters must be labels of one kind, with none missing.") from None
    if not codes.any():
        raise InputError("all the rows are in one cluster, which leaves no variance to estimate.")
    return codes


def parse_clusters(robust: bool, labels: Any, rows: int, size: int) -> Clusters | None:
    if labels is None:
        return Clusters(None, np.float64(rows)) if robust else None
    codes = cluster_codes(labels, rows)
    return Clusters(data.pad(codes, size), np.float64(codes.max() + 1))


def sandwich(problem: Problem, rows: Rows, point: Point, bread: Array, clusters: Clusters) -> Array:
    """`bread` on both sides of the summed products of the clusters' scores at `point`."""
    scorer = row_scorer(problem, rows, point, (bread != 0).any(0))
    scores = jax.vmap(scorer)(rows.y, rows.x)[1] * rows.weights[:, None]
    if clusters.codes is not None:
        scores = jax.ops.segment_sum(scores, clusters.codes, len(scores))
    return gram(bread @ scores.T, np.ones(len(scores)))
