import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import jaxtests as jt
from jaxtests import optimal

NORMAL = jt.models.normal(sd=1.0)
LABEL = r"<b>$\oops$"
RESULTS = {
    "labelled": lambda: optimal.neyman_pearson({LABEL: 0.1, "b": 0.9}, {LABEL: 0.6, "b": 0.4}),
    "discrete": lambda: optimal.neyman_pearson(stats.poisson(5), stats.nbinom(2, 0.3)),
    "composite": lambda: optimal.least_favourable({LABEL: stats.norm(-2)}, stats.norm()),
    "ump": lambda: optimal.ump(jt.models.bernoulli(), null={"p": 0.3}, n=20),
    "t": lambda: optimal.ump(jt.models.normal(), null={"mean": 0.0}, n=9, alternative="less"),
    "simulated": lambda: optimal.neyman_pearson(
        NORMAL, h0={"mean": 0}, h1={"mean": 1}, n=9, method="simulation", reps=1000
    ),
    "envelope": lambda: optimal.envelope(
        NORMAL, null={"mean": 0}, grid={"mean": [1]}, n=9, tests={LABEL: "less"}
    ),
    "monotone": lambda: optimal.monotone_ratio(
        jt.models.cauchy(scale=1.0), grid={"loc": [1, 2, 3, 4]}, n=1, reps=300
    ),
}


@pytest.mark.parametrize("make", RESULTS.values(), ids=RESULTS)
def test_results_print_render_convert_and_plot(make):
    result = make()
    assert result.table().title in str(result)
    assert "<table>" in result._repr_html_()
    assert "<b>" not in result._repr_html_()
    assert len(result.to_frame())
    ax = result.plot()
    ax.figure.canvas.draw()
    assert np.isfinite(ax.lines[0].get_ydata()).all()
    plt.close(ax.figure)


@pytest.mark.parametrize(
    "make", [optimal.neyman_pearson, lambda *laws: jt.decision.bayes_rule(laws, "equal")]
)
def test_plots_show_infinite_and_narrow_densities(make):
    spiked = make(stats.beta(0.5, 0.5), stats.beta(0.1, 3)).plot()
    assert 1 < spiked.get_ylim()[1] < 20
    narrow = make(stats.norm(0, 1e-3), stats.norm(10.3, 1)).plot()
    assert narrow.lines[0].get_ydata().max() == pytest.approx(stats.norm(0, 1e-3).pdf(0), rel=1e-2)
    plt.close("all")


def test_the_power_of_a_test_of_spread_needs_no_mean():
    test = optimal.sample_size(jt.models.normal(), null={"sd": 1}, truth={"sd": 2})
    assert test.power_at({"sd": 2}) == test.power_at({"sd": 2, "mean": 7}) == test.power


def test_simulated_pvalues_match_exact_ones():
    test, y = RESULTS["simulated"](), np.outer([-9, 0, 0.3, 0.6, 9], np.ones(9))
    assert test.pvalue(y) == pytest.approx(stats.norm.sf(y.sum(1) / 3), abs=0.04)
    assert test.pvalue(y[-1]) == pytest.approx(1 / 1001)


def test_the_envelope_refuses_a_test_for_another_sample_size():
    with pytest.raises(jt.InputError, match="'t' is for n = 9; make it for n = 5"):
        optimal.envelope(
            NORMAL, null={"mean": 0}, grid={"mean": [1]}, n=5, tests={"t": RESULTS["t"]()}
        )
