"""Optimal tests: the best that any test can do, to use or to judge other tests by."""

from jaxtests.optimal.composite import LeastFavourable, SimulatedLeastFavourable, least_favourable
from jaxtests.optimal.conditional import Conditional, two_binomial, two_poisson
from jaxtests.optimal.envelopes import Envelope, envelope
from jaxtests.optimal.exact import MostPowerful
from jaxtests.optimal.karlin_rubin import UniformlyBest, ump
from jaxtests.optimal.monotone import MonotoneRatio, monotone_ratio
from jaxtests.optimal.planning import sample_size
from jaxtests.optimal.programs import Certificate
from jaxtests.optimal.simple import neyman_pearson
from jaxtests.optimal.simulated import Simulated

__all__ = [
    "Certificate",
    "Conditional",
    "Envelope",
    "LeastFavourable",
    "MonotoneRatio",
    "MostPowerful",
    "Simulated",
    "SimulatedLeastFavourable",
    "UniformlyBest",
    "envelope",
    "least_favourable",
    "monotone_ratio",
    "neyman_pearson",
    "sample_size",
    "two_binomial",
    "two_poisson",
    "ump",
]
