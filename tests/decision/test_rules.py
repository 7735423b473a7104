import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

from jaxtests import InputError
from jaxtests.decision import (
    DONT_KNOW,
    bayes_action,
    bayes_rule,
    evaluate,
    minimax_rule,
    ratio_threshold,
)
from jaxtests.optimal import neyman_pearson

N = stats.norm
SEEDS = st.integers(0, 10**6)


def near(value):
    return pytest.approx(value, abs=5.001e-7)


def finite_problem(seed):
    """Half of them have zeros and ties in the laws and in the loss."""
    rng = np.random.default_rng(seed)
    states, outcomes, actions = rng.integers([2, 1, 1], [5, 7, 4])
    if seed % 2:
        laws = rng.multinomial(6, np.ones(outcomes) / outcomes, states) / 6
        return laws, rng.dirichlet(np.ones(states)), rng.integers(-1, 3, (states, actions))
    laws = rng.dirichlet(np.ones(outcomes), states)
    return laws, rng.dirichlet(np.ones(states)), rng.random((states, actions))


def every_risk(laws, loss):
    rules = itertools.product(range(loss.shape[1]), repeat=laws.shape[1])
    return np.array([(laws * loss[:, rule]).sum(1) for rule in rules])


def test_textbook_results():
    assert ratio_threshold(0.01, miss=50) == pytest.approx(1.98)
    assert bayes_rule([N(0), N(1)], [0.99, 0.01], [1, 50]).threshold == pytest.approx(1.98)
    minimax = minimax_rule([N(0), N(1)])
    assert (minimax.cuts, minimax.randomised) == ([0.5], False)
    assert [*minimax.risk, *minimax.prior] == near([0.308538, 0.308538, 0.5, 0.5])
    assert bayes_rule([N(0, 1), N(0, 2)], "equal").cuts == near([-1.359556, 1.359556])
    costly = bayes_rule([N(0), N(2)], [0.8, 0.2], [[0, 1], [5, 0]])
    assert [*costly.cuts, costly.bayes_risk] == near([0.888428, 0.282885])


@given(SEEDS)
def test_no_rule_has_a_lower_bayes_risk(seed):
    laws, prior, loss = finite_problem(seed)
    assert bayes_rule(laws, prior, loss).bayes_risk == pytest.approx(
        min(every_risk(laws, loss) @ prior)
    )


@pytest.mark.parametrize("seed", range(60))
def test_no_mixture_of_rules_has_a_lower_largest_risk(seed):
    laws, _, loss = finite_problem(seed)
    risks, rule = every_risk(laws, loss), minimax_rule(laws, loss)
    best = optimize.linprog(
        np.r_[np.zeros(len(risks)), 1],
        np.c_[risks.T, -np.ones(len(laws))],
        np.zeros(len(laws)),
        [np.r_[np.ones(len(risks)), 0]],
        [1],
        [(0, 1)] * len(risks) + [(None, None)],
    )
    assert_allclose([rule.max_risk, min(risks @ rule.prior)], best.fun, atol=1e-8)
    possible = np.flatnonzero(laws.any(0))
    assert_allclose((laws[:, possible] @ rule.phi(possible) * loss).sum(1), rule.risk, atol=1e-12)


def test_the_minimax_estimate_of_a_proportion():
    """From 16 trials under squared error, it is (x + 2) / 20, with the constant risk 1/100."""
    grid = np.linspace(0, 1, 41)
    rule = minimax_rule(
        stats.binom.pmf(np.arange(17), 16, grid[:, None]), (grid[:, None] - grid) ** 2
    )
    assert rule.max_risk == pytest.approx(0.01)
    assert_allclose(rule.phi(np.arange(17)) @ grid, (np.arange(17) + 2) / 20, atol=1e-6)


@pytest.mark.parametrize(
    "laws",
    [
        [stats.cauchy(0), stats.cauchy(1)],
        [N(0), stats.laplace(0)],
        [stats.expon(), N(1), stats.t(3, 2)],
        [stats.uniform(0, 1), stats.uniform(0.5, 2), stats.gamma(2)],
        [stats.poisson(3), stats.nbinom(2, 0.3), stats.binom(12, 0.5)],
    ],
)
def test_rules_for_laws_match_a_fine_grid(laws, rng):
    prior, is_discrete = rng.dirichlet(5 * np.ones(len(laws))), hasattr(laws[0].dist, "pmf")
    loss = np.c_[rng.uniform(1, 2, (len(laws), 1)) * (1 - np.eye(len(laws))), [0.55] * len(laws)]
    edges = np.r_[
        -np.inf, np.arange(200) if is_discrete else np.sinh(np.arange(-4000, 4000) / 400), np.inf
    ]
    edges = edges if is_discrete else np.union1d(edges, [0.5, 1, 2.5])
    grid = [np.diff(law.cdf(edges)) for law in laws]
    rule = bayes_rule(laws, prior, loss)
    assert rule.bayes_risk == pytest.approx(((loss.T * prior) @ grid).min(0).sum(), abs=2e-6)
    x = laws[-1].rvs(500, random_state=rng)
    densities = np.array([law.pmf(x) if is_discrete else law.pdf(x) for law in laws]).T * prior
    assert_array_equal(rule.decide(x), (densities @ loss).argmin(1))
    assert_allclose(rule.posterior(x), densities / densities.sum(1, keepdims=True))
    minimax = minimax_rule(laws, loss)
    bound = ((loss.T * minimax.prior) @ grid).min(0).sum()
    assert minimax.max_risk == pytest.approx(bound, abs=2e-6)


@pytest.mark.parametrize("laws", [[N(0), N(1, 2)], [stats.poisson(5), stats.poisson(10)]])
def test_the_minimax_rule_is_a_most_powerful_test(laws):
    rule = minimax_rule(laws, [1, 3])
    size, power = rule.probabilities[:, 1]
    test = neyman_pearson(*laws, alpha=size)
    assert_allclose([size, power, rule.threshold], [3 * (1 - power), test.power, test.threshold])
    assert rule.randomised == bool(test.boundary)


def test_a_dont_know_region():
    rule = bayes_rule({"well": N(0), "ill": N(2)}, "equal", dont_know=0.2)
    assert_allclose(rule.regions[DONT_KNOW], [1 + np.log([0.25, 4]) / 2])
    assert rule.decide([-1, 1, 3]).tolist() == ["well", DONT_KNOW, "ill"]
    assert not bayes_rule([N(0), N(2)], "equal", dont_know=0.6).regions[DONT_KNOW]
    narrow = bayes_rule([N(0), N(2)], [0.4, 0.6], dont_know=0.5 - 1e-6)
    assert np.ptp(narrow.regions[DONT_KNOW]) == pytest.approx(4e-6, rel=1e-4)


def test_regions_are_found_wherever_they_are():
    assert bayes_rule([N(0), N(100)], "equal").cuts == [50]
    assert bayes_rule([N(-1), N(1)], "equal").cuts == [0]
    assert bayes_rule([stats.cauchy(0), stats.cauchy(1)], "equal").cuts == [0.5]
    assert len(bayes_rule([N(0), stats.laplace(0)], "equal").cuts) == 4
    # This ratio peaks at -1/3, and the prior puts the threshold just below the peak.
    odds = 2 * np.exp(1 / 6 - 1e-8)
    peak = bayes_rule([N(1, 2), N(0, 1)], np.array([odds, 1]) / (1 + odds))
    assert peak.cuts == near(-1 / 3 + np.sqrt(8e-8 / 3) * np.array([-1, 1]))
    for scale, origin in [(1e-9, 0), (1e12, 0), (1, 1.8e9)]:
        cuts = bayes_rule([N(origin, scale), N(origin, 2 * scale)], "equal").cuts
        assert (np.array(cuts) - origin) / scale == pytest.approx([-1.359556, 1.359556], abs=1e-6)
    apart = bayes_rule([stats.uniform(0, 1), stats.uniform(2, 1)], "equal")
    assert apart.decide([0, 1, 2, 3]).tolist() == [0, 0, 1, 1]
    counts = bayes_rule([stats.poisson(1e9), stats.poisson(1.001e9)], "equal")
    assert counts.cuts == [np.floor(1e6 / np.log(1.001))]


def test_minimax_risks_keep_their_digits_when_tiny():
    two = minimax_rule([N(0), N(20)], [1, 1000])
    assert_allclose(two.risk, [N.sf(two.cuts[0]), 1000 * N.cdf(two.cuts[0] - 20)])
    assert_allclose(two.risk, two.max_risk, rtol=1e-8)
    three = minimax_rule([stats.binom(2000, p) for p in (0.3, 0.5, 0.7)])
    assert three.max_risk < 1e-19
    assert_allclose(three.risk, three.max_risk, rtol=1e-8)


def test_a_state_that_is_easily_told_has_no_share_of_the_prior():
    rule = minimax_rule([N(0), N(1), N(30)])
    assert not rule.randomised
    assert_allclose([*rule.prior, rule.max_risk], [0.5, 0.5, 0, N.cdf(-0.5)], atol=1e-8)


def test_one_state_can_be_the_worse_whatever_is_done():
    rule = minimax_rule([N(0), N(1)], [[0, 1], [5, 3]])
    assert (rule.prior.tolist(), rule.cuts, rule.risk.tolist()) == ([0, 1], [], [1, 3])
    assert minimax_rule([N(0), N(1)], [[9, 1], [3, 3]]).risk.tolist() == [1, 3]


def test_outcomes_with_equal_ratios_are_randomised_together():
    null = np.array([0.1, 0.2, 0.3, 0.4])
    rule = minimax_rule([null, null * [1 / 0.6, 1 / 0.6, 1 / 0.6, 0]])
    assert_allclose(rule.phi([0, 1, 2, 3])[:, 1], [1 / 1.6] * 3 + [0])
    with pytest.raises(InputError, match="seed="):
        rule.decide(0)
    assert rule.decide(3) == 0
    drawn = rule.decide(np.zeros(10_000), seed=1)
    assert abs(drawn.mean() - 1 / 1.6) < 4 * 0.5 / 100
    assert_array_equal(drawn, rule.decide(np.zeros(10_000), seed=1))


def test_the_risks_of_a_given_rule():
    cut = evaluate(["well", "ill"], {"well": N(0), "ill": N(2)}, [0.8, 0.2], [1, 5], cuts=[1])
    assert_allclose([*cut.risk, cut.bayes_risk], N.cdf(-1) * np.array([1, 5, 1.8]))
    counts = evaluate([[0.5, 0.5]] * 2, [stats.poisson(1), stats.poisson(2)], cuts=[2.5])
    assert_allclose(counts.risk, 0.5)
    laws = [{"-": 0.9, "+": 0.1}, {"+": 0.7, "-": 0.3}]
    assert_allclose(evaluate({"+": 1, "-": 0}, laws).risk, [0.1, 0.3])
    assert_allclose(evaluate([[1, 0], [0.5, 0.5]], laws).risk, [0.05, 0.65])
    with pytest.raises(InputError, match="needs a prior"):
        _ = counts.bayes_risk


def test_labels_say_where_each_figure_belongs():
    laws = {"well": {"-": 0.95, "+": 0.05}, "ill": {"+": 0.9, "-": 0.1}}
    loss = pd.DataFrame({"treat": [1, 2], "wait": [30, 0]}, index=["ill", "well"])
    for given_laws, given_loss in [
        (laws, loss),
        (pd.DataFrame(laws).T, {"treat": [2, 1], "wait": [0, 30]}),
    ]:
        rule = bayes_rule(given_laws, {"ill": 0.1, "well": 0.9}, given_loss)
        assert rule.regions == {"treat": ["+"], "wait": ["-"]}
        assert rule.risk == pytest.approx([0.1, 3.9])
        assert rule.decide("+") == "treat"
    assert bayes_action(pd.DataFrame({"well": [0.99, 0.5], "ill": [0.01, 0.5]}), loss).tolist() == [
        "wait",
        "treat",
    ]
    assert bayes_action(pl.DataFrame({"well": [0.2], "ill": [0.8]})).tolist() == ["ill"]
    assert bayes_action({"well": 0.6, "ill": 0.4}, dont_know=0.3) == DONT_KNOW


@given(SEEDS, st.integers(2, 20))
def test_bayes_actions_have_the_least_expected_loss(seed, count):
    rng = np.random.default_rng(seed)
    posterior, loss = rng.dirichlet(np.ones(count), 50), rng.normal(size=(count, count + 1))
    assert_array_equal(bayes_action(posterior, loss), (posterior @ loss).argmin(1))
    assert_array_equal(bayes_action(posterior.astype(np.float32)), posterior.argmax(1))


def test_a_prior_of_zero_stays_zero_and_impossible_evidence_is_an_error():
    rule = bayes_rule([[0.5, 0.5, 0, 0], [0, 0.5, 0.5, 0]], [1, 0])
    assert rule.posterior(1).tolist() == [1, 0]
    assert rule.decide([0, 1, 2]).tolist() == [0, 0, 1]
    with pytest.raises(InputError, match="impossible in every state that the prior allows"):
        rule.posterior(2)
    with pytest.raises(InputError, match=r"x\[1\] is impossible"):
        rule.decide([0, 3])
    with pytest.raises(InputError, match="x = -1 is impossible"):
        bayes_rule([stats.expon(), stats.gamma(2)], "equal").decide(-1)


COIN = [[0.5, 0.5], [0.2, 0.8]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bayes_rule([[0.5, 0.6], [0.2, 0.8]], "equal"), "sum to 1"),
        (lambda: minimax_rule([[1.5, -0.5], [0.2, 0.8]]), "negative"),
        (lambda: bayes_rule(COIN, [0.5, 0.6]), "prior sums to 1.1"),
        (lambda: bayes_rule(COIN, [1.5, -0.5]), "negative"),
        (lambda: bayes_rule(COIN, 0.3), "one number for each of 0, 1"),
        (lambda: bayes_rule(N(0), "equal"), "two or more states"),
        (lambda: bayes_rule([N(0), stats.poisson(1)], "equal"), "discrete and continuous"),
        (lambda: bayes_rule(COIN, "equal", np.ones((3, 2))), "a row for each of the 2"),
        (lambda: bayes_rule(COIN, "equal", [[0, np.inf], [1, 0]]), "finite"),
        (lambda: bayes_rule(COIN, "equal", dont_know=-1), "0 or more"),
        (lambda: bayes_rule([N(0)] * 101, "equal"), "limit is 100"),
        (lambda: minimax_rule([N(k) for k in range(16)]), "limit"),
        (lambda: minimax_rule(np.full((200, 100), 0.01)), "limited"),
        (lambda: bayes_action([[0.5, 0.5], [0.5, np.nan]]), "row 1 of posterior"),
        (lambda: bayes_action([0.1, 0.8, 0.7]), "sum to 1"),
        (lambda: ratio_threshold(5), "between 0 and 1"),
        (lambda: evaluate([0, 2], COIN), "unknown action 2"),
        (lambda: evaluate([0], COIN), "each of the 2"),
        (lambda: evaluate([0, 1], [N(0), N(1)]), "cuts="),
        (lambda: evaluate([0, 1, 0], [N(0), N(1)], cuts=[2, 1]), "rising"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    "laws", [COIN, [N(0), N(1, 2)], [stats.poisson(1), stats.poisson(3)], [N(0), N(0)]]
)
def test_rules_show_themselves_with_labels_as_text(laws, compiles):
    rule = minimax_rule(dict(zip(["<b>", r"_$\x$"], laws, strict=True)))
    assert "Choose <b> " in str(rule)
    assert "<b>" not in rule._repr_html_()
    assert rule.to_frame()["risk"].tolist() == rule.risk.tolist()
    ax = rule.plot()
    ax.figure.canvas.draw()
    assert len(ax.get_legend().get_texts()) == 4
    plt.close(ax.figure)
    assert not compiles
