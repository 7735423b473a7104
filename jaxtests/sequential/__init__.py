"""Sequential tests: one stopping rule, to design, evaluate exactly, simulate and run live."""

from jaxtests.base.rule import Rule, Totals
from jaxtests.sequential.characteristics import Characteristics, Comparison
from jaxtests.sequential.designs import GroupSequential, group_sequential
from jaxtests.sequential.evaluation import exact, simulate
from jaxtests.sequential.experiments import ab_test
from jaxtests.sequential.factors import bayes_factor
from jaxtests.sequential.identities import wald_identity
from jaxtests.sequential.mixtures import mixing_scale, msprt, msprt_proportion
from jaxtests.sequential.monitoring import Monitor
from jaxtests.sequential.ratios import cusum, msprt_model, sprt
from jaxtests.sequential.surveillance import maxsprt
from jaxtests.sequential.tuning import Tuning, tune_thresholds
from jaxtests.sequential.ztests import fixed_n, peeking

__all__ = [
    "Characteristics",
    "Comparison",
    "GroupSequential",
    "Monitor",
    "Rule",
    "Totals",
    "Tuning",
    "ab_test",
    "bayes_factor",
    "cusum",
    "exact",
    "fixed_n",
    "group_sequential",
    "maxsprt",
    "mixing_scale",
    "msprt",
    "msprt_model",
    "msprt_proportion",
    "peeking",
    "simulate",
    "sprt",
    "tune_thresholds",
    "wald_identity",
]
