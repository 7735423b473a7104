import importlib
import subprocess
import sys

import pytest

import jaxtests as jt
from tests.examples import LOGISTIC, logistic_data

PUBLIC = {
    "jaxtests": """
        Bootstrap Checks Design Fit FitError GlmFit HypothesisTest InputError Interval JaxtestsError
        JaxtestsWarning Model ModelError NestedTest Parameter Power Profile Rate Replay
        SampleSize read_sweep replay sweep
        Scorecard Selection SeparationError Status Support Trinity anova assert_correct
        asymptotic_power bayes check classify decision design fit glm grouped information interval
        k_sample lr_test models nonnegative optimal positive power real sample_size samplers
        score_scan score_test sequential simplex stepwise trinity wald_test
    """,
    "jaxtests.models": """
        bernoulli beta binomial categorical cauchy exponential gamma logistic negative_binomial
        normal poisson shifted_exponential student_t uniform weibull
    """,
    "jaxtests.samplers": """
        beta binomial gamma log_gamma negative_binomial normal poisson uniform
    """,
    "jaxtests.sequential": """
        Characteristics Comparison GroupSequential Monitor Rule Totals Tuning ab_test bayes_factor
        cusum exact fixed_n group_sequential maxsprt mixing_scale msprt msprt_model msprt_proportion
        peeking simulate sprt tune_thresholds wald_identity
    """,
    "jaxtests.optimal": """
        Certificate Conditional Envelope LeastFavourable MonotoneRatio MostPowerful Simulated
        SimulatedLeastFavourable UniformlyBest envelope least_favourable monotone_ratio
        neyman_pearson sample_size two_binomial two_poisson ump
    """,
    "jaxtests.decision": """
        DONT_KNOW DecisionRule bayes_action bayes_rule evaluate minimax_rule ratio_threshold
    """,
    "jaxtests.classify": """
        AucComparison Confusion LDA LeaveOneOut OperatingPoint PrecisionRecall PredictedError QDA
        Roc RocSet compare_auc population_roc roc
    """,
    "jaxtests.bayes": """
        AbSummary Bandit BayesFactor Belief Beta Cauchy Density Diagnostic Dirichlet Effects
        Equivalence Filtered Flat Gamma Laplace Marginal NaiveBayes Normal NormalInverseGamma
        Uniform ab_summary bayes_factor belief diagnostic diagnostic_from_counts jzs jzs_from_data
        kalman marginal_likelihood naive_bayes normal_factor proportion_factor thompson two_means
        two_proportion_factor two_proportions
    """,
}


@pytest.mark.parametrize("module", PUBLIC)
def test_the_public_names_are_these_and_each_is_documented(module):
    package = importlib.import_module(module)
    assert sorted(package.__all__) == sorted(PUBLIC[module].split())
    for name in package.__all__:
        assert getattr(package, name).__doc__, name
        # A dataclass without a docstring is given its signature.
        assert not getattr(package, name).__doc__.startswith(f"{name}("), name
    assert not hasattr(package, "gml")


def test_import_loads_only_the_core_and_turns_on_float64():
    script = "import sys, jaxtests, jax; print(jax.numpy.ones(1).dtype, *sys.modules)"
    dtype, *modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert dtype == "float64"
    assert not {"pandas", "matplotlib", "typer", "rich", "pydantic", "jinja2", "pyarrow"} & set(
        modules
    )


def test_runs_as_a_module():
    assert jt.__version__ in subprocess.check_output(
        [sys.executable, "-m", "jaxtests", "--version"], text=True
    )


def test_labels_stay_text_in_a_notebook():
    y, x = logistic_data()
    fit = jt.fit(LOGISTIC, y, {f"<b>{j}": column for j, column in enumerate(x.T)})
    assert "beta[&lt;b&gt;4]" in fit._repr_html_()
    assert fit.to_frame()["parameter"][4] == "beta[<b>4]"
