"""R's figures, and textbook results."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from jaxtests.classify import LDA, QDA, compare_auc, population_roc, roc
from tests.classify.data import iris, public
from tests.classify.r_values import AREAS, DISCRIMINANTS


def near(value, digits=6):
    return pytest.approx(value, abs=0.5001 * 10.0**-digits)


def close(ours, theirs):
    assert_allclose(ours, theirs, rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", DISCRIMINANTS)
def test_discriminants_match_mass(name):
    case = DISCRIMINANTS[name]
    frame, rows = public(case["data"]), case["rows"]
    x, y = frame[case["features"] or frame.columns.drop("target")], frame.target
    model = {"lda": LDA, "qda": QDA}[case["kind"]](priors=case["given_prior"]).fit(x, y)
    assert [str(label) for label in model.classes_] == case["classes"]
    close(model.priors_, case["prior"])
    close(model.predict_proba(x)[rows], case["posterior"])
    assert_allclose(model.predict_proba(x)[rows], case["posterior"], rtol=1e-7, atol=1e-300)
    close(model.predict_log_proba(x)[y.index, y].mean(), case["mean_log_posterior_true_class"])
    table = model.confusion(x, y)
    assert (table.errors, table.counts.tolist()) == (case["training_errors"], case["confusion"])
    if case["kind"] == "lda":
        close(model.explained_variance_ratio_, case["proportion_of_trace"])

    held_out = model.leave_one_out(x, y)
    close(held_out.posterior[rows], case["loo_posterior"])
    assert np.isfinite(held_out.posterior).all()
    if case["loo_errors"] is not None:
        assert held_out.errors == case["loo_errors"]
        assert held_out.error_rows.tolist() == case["loo_error_rows"]
    refitted = model.leave_one_out(x, y, refit_priors=True)
    assert refitted.errors == case["loo_refit_errors"]
    assert refitted.error_rows.tolist() == case["loo_refit_error_rows"]


@pytest.mark.parametrize("name", AREAS)
def test_areas_match_proc(name):
    case = AREAS[name]
    frame = public(case["data"]) if isinstance(case["data"], str) else pd.DataFrame(case["data"])
    labels, event = frame[case["target"]], case["event"]
    together = roc(labels, frame[list(case["auc"])], event=event)
    for at, (score, expected) in enumerate(case["auc"].items()):
        curve = roc(labels, frame[score], event=event)
        close([curve.auc, together.auc[at]], expected["auc"])
        assert_allclose([curve.variance, together.variance[at]], expected["variance"], rtol=1e-11)
        close([curve.confint(), np.array(together.confint())[:, at]], [expected["ci95"]] * 2)
        assert len(curve.thresholds) - 1 == expected["distinct_scores"]
        assert f"{case['n_positive']} events" in str(curve)
        assert f"{case['n_negative']} non-events" in str(curve)
    pairs = together.compare().to_frame().set_index(["a", "b"])
    for expected in case["paired"]:
        a, b = expected["a"], expected["b"]
        test = compare_auc(labels, frame[a], frame[b], event=event)
        close(test.difference, expected["difference"])
        close([test.statistic, pairs.statistic[a, b]], expected["z"])
        close(test.confint(), expected["ci95"])
        assert_allclose(test.pvalue, expected["p"], rtol=1e-9)
        assert np.isfinite(test.log_pvalue)
        covariance = together.covariance[together.names.index(a), together.names.index(b)]
        assert_allclose([test.covariance, covariance], expected["covariance"], rtol=1e-10)


def test_iris():
    x, species = iris()
    lda = LDA().fit(x, species)
    assert lda.confusion(x, species).errors == lda.leave_one_out(x, species).errors == 3
    assert lda.distances_[np.triu_indices(3, 1)] == near([9.479672, 13.393458, 4.147417])


def test_versicolor_against_virginica():
    x, species = (part[50:] for part in iris())
    lda = LDA().fit(x, species)
    assert lda.coef_[0] == near([-3.556303, -5.578621, 6.970128, 12.386041])
    assert lda.distances_[0, 1] == near(3.770794)
    assert lda.predicted_error().error_rate == near(0.029688)
    assert lda.confusion(x, species).errors == 3
    assert roc(species, lda.decision_function(x), event="virginica").auc == near(0.9972, 4)

    def criterion(direction):
        first, second = (x.to_numpy() @ direction).reshape(2, 50)
        return (first.mean() - second.mean()) / np.sqrt(
            (first.var(ddof=1) + second.var(ddof=1)) / 2
        )

    best = optimize.minimize(criterion, np.ones(4), tol=1e-10)
    assert -best.fun == near(3.770794)
    for ours in (lda.coef_[0], lda.directions_[:, 0]):
        assert ours / np.linalg.norm(ours) == near(best.x / np.linalg.norm(best.x), 5)


@pytest.mark.parametrize(("priors", "error"), [("equal", 0.210844), ([0.8, 0.2], 0.142991)])
def test_known_normal_classes(priors, error):
    lda = LDA.from_moments([[0, 0], [1.5, 1]], [[1, 0.3], [0.3, 1]], priors=priors)
    assert lda.distances_[0, 1] == near(1.606990)
    assert lda.predicted_error().error_rate == near(error)


@pytest.mark.parametrize(
    ("score", "auc", "power"), [(lambda x: x, 0.672640, 0.373565), (None, 0.744084, 0.402095)]
)
def test_a_raw_score_and_the_likelihood_ratio(score, auc, power):
    curve = population_roc(stats.norm(0, 1), stats.norm(1, 2), score)
    assert (curve.auc, curve.threshold_at(0.05).randomised_tpr) == near((auc, power))
