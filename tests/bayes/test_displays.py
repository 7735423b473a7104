import matplotlib.pyplot as plt
import numpy as np
import pytest

from jaxtests import bayes

ODD = r"<b>$\oops$"
COUNTS = {"true_positives": 45, "false_negatives": 5, "true_negatives": 188, "false_positives": 12}

RESULTS = {
    "belief": lambda: bayes.belief({ODD: 0.3, "b": 0.7}),
    "trajectory": lambda: bayes.belief({ODD: 0.3, "b": 0.7}).trajectory(ratio=[2, 3, 0.5, 4]),
    "naive": lambda: bayes.naive_bayes({ODD: ["a", "b", "a"]}, [0, 1, 1]),
    "diagnostic": lambda: bayes.diagnostic_from_counts(prevalence=0.01, **COUNTS),
    "diagnostics": lambda: bayes.diagnostic_from_counts(prevalence=[0, 0.1], **COUNTS),
    "beta": lambda: bayes.Beta().update([1, 0, 1]),
    "dirichlet": lambda: bayes.Dirichlet([1, 1, 1]).update(counts=[4, 0, 9]),
    "unknown variance": lambda: bayes.NormalInverseGamma(0, 1, 2, 2).update([1, 2, 4]),
    "kalman": lambda: bayes.kalman([1, np.nan, 2, 3], prior=bayes.Normal(), sd=1, drift=0.5),
    "jzs": lambda: bayes.jzs(2.5, 30),
    "proportions": lambda: bayes.two_proportions([0, 5], [20, 20]),
    "equivalence": lambda: bayes.two_means([1, 2, 4], [2, 3, 3]).equivalence(5),
    "summary": lambda: bayes.ab_summary(successes={ODD: 9, "b": 20}, trials=90, margin=0.1),
    "bandit": lambda: bayes.thompson({ODD: 0.2, "b": 0.5, "c": 0.3}, horizon=200, reps=100),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_prints_renders_converts_and_plots(name):
    result = RESULTS[name]()
    assert len(repr(result).splitlines()) > 2
    assert "<table>" in result._repr_html_()
    assert "<b>" not in result._repr_html_()
    assert len(result.to_frame())
    if hasattr(result, "plot"):
        np.ravel(result.plot())[0].figure.canvas.draw()
        plt.close("all")
