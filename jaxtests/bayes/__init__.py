"""What the evidence says: Bayes' rule, Bayes factors, effect sizes and Thompson sampling."""

from jaxtests.bayes.bandits import Bandit, thompson
from jaxtests.bayes.beliefs import Belief, belief
from jaxtests.bayes.conjugates import Beta, Dirichlet, Gamma, Normal, NormalInverseGamma
from jaxtests.bayes.diagnostics import Diagnostic, diagnostic, diagnostic_from_counts
from jaxtests.bayes.drift import Filtered, kalman
from jaxtests.bayes.effects import Effects, Equivalence, two_means, two_proportions
from jaxtests.bayes.factors import BayesFactor, normal_factor
from jaxtests.bayes.marginals import Marginal, bayes_factor, marginal_likelihood
from jaxtests.bayes.naive import NaiveBayes, naive_bayes
from jaxtests.bayes.proportions import proportion_factor, two_proportion_factor
from jaxtests.bayes.students import jzs, jzs_from_data
from jaxtests.bayes.summaries import AbSummary, ab_summary
from jaxtests.inference.priors import Cauchy, Density, Flat, Laplace, Uniform

__all__ = [
    "AbSummary",
    "Bandit",
    "BayesFactor",
    "Belief",
    "Beta",
    "Cauchy",
    "Density",
    "Diagnostic",
    "Dirichlet",
    "Effects",
    "Equivalence",
    "Filtered",
    "Flat",
    "Gamma",
    "Laplace",
    "Marginal",
    "NaiveBayes",
    "Normal",
    "NormalInverseGamma",
    "Uniform",
    "ab_summary",
    "bayes_factor",
    "belief",
    "diagnostic",
    "diagnostic_from_counts",
    "jzs",
    "jzs_from_data",
    "kalman",
    "marginal_likelihood",
    "naive_bayes",
    "normal_factor",
    "proportion_factor",
    "thompson",
    "two_means",
    "two_proportion_factor",
    "two_proportions",
]
