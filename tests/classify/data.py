"""Data for the classification tests, and slow, plain versions of what they check."""

import functools

import numpy as np
import sklearn.datasets
import statsmodels.api as sm
from scipy import special, stats


@functools.cache
def public(name):
    if hasattr(sm.datasets, name):
        return getattr(sm.datasets, name).load_pandas().data
    frame = getattr(sklearn.datasets, f"load_{name}")(as_frame=True).frame
    return frame.rename(columns=lambda c: c.replace(" (cm)", "").replace(" ", "_"))


def iris():
    frame = public("iris")
    names = np.array(["setosa", "versicolor", "virginica"])
    return frame.drop(columns="target"), names[frame.target]


def normal_classes(counts=(14, 11, 17), width=3, seed=0):
    """Shuffled rows from classes that differ in mean and in covariance."""
    rng = np.random.default_rng(seed)
    parts = [
        rng.normal(size=(count, width)) @ (np.eye(width) + 0.3 * rng.normal(size=(width, width)))
        + rng.normal(size=width)
        for count in counts
    ]
    order = rng.permutation(sum(counts))
    return np.vstack(parts)[order], np.repeat(np.arange(len(counts)), counts)[order]


def plain_posterior(x, y, new, *, pooled, priors=None, shrinkage=0.0, diagonal=False):
    groups = [x[y == label] for label in np.unique(y)]
    own = [np.atleast_2d(np.cov(group.T)) for group in groups]
    common = np.average(own, axis=0, weights=[len(group) - 1 for group in groups])
    priors = [len(group) / len(x) for group in groups] if priors is None else priors
    logs = []
    for group, covariance, prior in zip(groups, own, priors, strict=True):
        covariance = (1 - shrinkage) * (common if pooled else covariance)
        covariance = covariance + shrinkage * np.diag(np.diag(common))
        covariance = np.diag(np.diag(covariance)) if diagonal else covariance
        logs.append(
            np.log(prior) + stats.multivariate_normal(group.mean(0), covariance).logpdf(new)
        )
    return special.softmax(np.array(logs), axis=0).T


def plain_delong(labels, *scores):
    """The AUCs and their covariance, from every pair of rows."""
    pairs = [(np.sign(s[labels == 1][:, None] - s[labels == 0]) + 1) / 2 for s in scores]
    covariance = sum(
        np.atleast_2d(np.cov([p.mean(axis) for p in pairs])) / pairs[0].shape[1 - axis]
        for axis in (0, 1)
    )
    return np.array([p.mean() for p in pairs]), covariance
