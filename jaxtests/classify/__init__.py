"""Discriminant analysis and ROC curves: likelihood ratios as classifiers, and how good they are."""

from jaxtests.classify.comparisons import AucComparison, compare_auc
from jaxtests.classify.confusions import Confusion, LeaveOneOut, PredictedError
from jaxtests.classify.curves import OperatingPoint, PrecisionRecall, Roc
from jaxtests.classify.discriminants import QDA
from jaxtests.classify.linear import LDA
from jaxtests.classify.populations import population_roc
from jaxtests.classify.rankings import RocSet, roc

__all__ = [
    "LDA",
    "QDA",
    "AucComparison",
    "Confusion",
    "LeaveOneOut",
    "OperatingPoint",
    "PrecisionRecall",
    "PredictedError",
    "Roc",
    "RocSet",
    "compare_auc",
    "population_roc",
    "roc",
]
