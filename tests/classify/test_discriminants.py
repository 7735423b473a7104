import subprocess
import sys
import tracemalloc

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from jaxtests import FitError, InputError
from jaxtests.classify import LDA, QDA
from tests.classify.data import iris, normal_classes, plain_posterior

MODELS = pytest.mark.parametrize("model", [LDA, QDA])
FORMS = [{}, {"shrinkage": 0.3}, {"diagonal": True}, {"diagonal": True, "shrinkage": 0.3}]
EVERY_FORM = pytest.mark.parametrize("form", FORMS, ids=str)


@MODELS
@EVERY_FORM
@pytest.mark.parametrize("counts", [(14, 11, 17), (30_000, 9, 45_000)])
def test_posteriors_are_those_of_normal_densities(model, form, counts):
    x, y = normal_classes(counts, width=6)
    fit = model(**form).fit(x, y)
    expected = plain_posterior(x, y, x, pooled=model is LDA, **form)
    assert_allclose(fit.predict_proba(x), expected, atol=1e-10)
    assert_array_equal(fit.predict(x), expected.argmax(1))
    assert fit.score(x, y) == np.mean(expected.argmax(1) == y)


@MODELS
@EVERY_FORM
@given(seed=st.integers(0, 10**6), width=st.integers(1, 4), classes=st.integers(2, 4))
def test_leaving_one_out_equals_refitting(model, form, seed, width, classes):
    x, y = normal_classes(range(7, 7 + classes), width, seed)
    held_out = model(**form).leave_one_out(x, y, refit_priors=True)
    for row in range(0, len(x), 5):
        rest = np.delete(x, row, 0), np.delete(y, row)
        expected = plain_posterior(*rest, x[row], pooled=model is LDA, **form)
        assert_allclose(held_out.posterior[row], expected, atol=1e-9)


@MODELS
@EVERY_FORM
def test_leaving_out_a_row_that_holds_a_whole_variance(model, form):
    x, y = normal_classes()
    x[4, 0], x[:, 2] = 1e7, np.arange(len(x)) == 9 if model is LDA else x[:, 2]
    ours = model(priors="equal", costs=[1, 3, 2], **form)
    held_out = ours.leave_one_out(x, y)
    for row in range(len(x)):
        refit = ours.fit(np.delete(x, row, 0), np.delete(y, row))
        assert_allclose(held_out.posterior[row], refit.predict_proba(x[[row]])[0], atol=1e-9)
        assert held_out.predicted[row] == refit.predict(x[[row]])[0]


@MODELS
@EVERY_FORM
def test_leaving_one_out_of_many_blocks(model, form):
    x, y = normal_classes((25_000, 40, 12_000), width=8)
    posterior = model(**form).leave_one_out(x, y, refit_priors=True).posterior
    for row in (0, 20_000, np.argmax(y == 1), len(x) - 1):
        rest = np.delete(x, row, 0), np.delete(y, row)
        expected = plain_posterior(*rest, x[row], pooled=model is LDA, **form)
        assert_allclose(posterior[row], expected, rtol=1e-8)


@pytest.mark.parametrize(("width", "apart"), [(1, 0), (16, 0), (33, 0), (50, 0), (20, 1e9)])
def test_many_rows_get_the_distances_that_few_do(width, apart):
    x, y = normal_classes((300, 400, 500), width)
    x[y == 2] += apart
    fit = QDA().fit(x, y)
    in_pieces = np.vstack([fit.mahalanobis(piece) for piece in np.split(x, 12)])
    for layout in "CF":
        assert_allclose(fit.mahalanobis(np.asarray(x, order=layout)), in_pieces, rtol=1e-10)


def test_wide_rows_are_left_out_without_refitting(monkeypatch):
    x, y = normal_classes((10, 10), width=600)
    monkeypatch.delattr("jaxtests.classify.features.Groups.without")
    posterior = LDA(shrinkage=0.9).leave_one_out(x, y, refit_priors=True).posterior
    expected = plain_posterior(x[1:], y[1:], x[0], pooled=True, shrinkage=0.9)
    assert_allclose(np.log(posterior[0]), np.log(expected), atol=1e-8)


def test_leaving_one_out_needs_rows_to_spare():
    with pytest.raises(FitError, match=r"without row \d+, the covariance of class 1 .*shrinkage"):
        QDA().leave_one_out(*normal_classes((9, 4)))
    with pytest.raises(InputError, match=r"class 1 .* once one is left out"):
        LDA().leave_one_out(*normal_classes((9, 1)))


@MODELS
@pytest.mark.parametrize("form", [*FORMS, {"shrinkage": "auto"}], ids=str)
def test_units_and_origins_do_not_matter(model, form):
    x, y = normal_classes()
    x = np.round(x * 1024)
    moved = x * [1e-40, 1e60, 1] + [0, 0, 1.8e9]
    for answer in (
        lambda x: model(**form).fit(x, y).predict_proba(x),
        lambda x: model(**form).leave_one_out(x, y).posterior,
    ):
        assert_allclose(answer(moved), answer(x), atol=1e-8)


@MODELS
def test_costs_give_the_class_of_least_expected_cost(model):
    x, y = normal_classes((60, 60, 60), width=2)
    costs = np.array([[0, 1, 9], [4, 0, 1], [2, 7, 0]])
    posterior = model().fit(x, y).predict_proba(x)
    shuffled = pd.DataFrame(costs).iloc[[2, 0, 1], [1, 2, 0]]
    for form in (costs, shuffled):
        fit = model(costs=form).fit(x, y)
        assert_array_equal(fit.predict(x), (posterior @ costs).argmin(1))
    assert fit.confusion(x, y).cost == pytest.approx(costs[y, fit.predict(x)].mean())
    by_class = model(costs={2: 1, 1: 6, 0: 2}).fit(x, y)
    assert_array_equal(by_class.predict(x), (posterior * [2, 6, 1]).argmax(1))


def test_priors_go_by_label_and_zero_stays_zero():
    x, species = iris()
    shares = pd.Series({"virginica": 0.7, "setosa": 0.0, "versicolor": 0.3})
    lda = LDA(priors=shares).fit(x, species)
    assert lda.priors_.tolist() == [0, 0.3, 0.7]
    assert not lda.predict_proba(x)[:, 0].any()
    assert "setosa" not in lda.predict(x)


@pytest.mark.parametrize("flaw", ["constant", "collinear", "few rows"])
def test_a_singular_class_is_named_and_shrinkage_mends_it(flaw):
    x, y = normal_classes((20, 3 if flaw == "few rows" else 20, 20))
    x[y == 1, 2] = {"constant": 0.1, "collinear": x[y == 1, :2].sum(1)}.get(flaw, x[y == 1, 2])
    labels = np.array(["low", "middle", "high"])[y]
    with pytest.raises(FitError, match=r"class 'middle' is singular, with rank 2 of 3.*shrinkage"):
        QDA().fit(x, labels)
    for shrinkage in (0.1, "auto"):
        assert QDA(shrinkage=shrinkage).fit(x, labels).score(x, labels) > 0.6


def test_lda_leaves_out_columns_that_add_nothing():
    x, species = iris()
    padded = x.assign(one=0.1, twice=2 * x.sepal_width, total=x.sum(axis=1))
    lda, plain = LDA().fit(padded, species), LDA().fit(x, species)
    assert len(lda.aliased_) == 3
    assert "Left out, as they add nothing" in str(lda)
    assert_allclose(lda.predict_proba(padded), plain.predict_proba(x), atol=1e-10)
    assert_allclose(lda.transform(padded), plain.transform(x), atol=1e-9)
    assert_allclose(padded @ lda.coef_.T + lda.intercept_, lda.decision_function(padded), atol=1e-9)
    held_out = lda.leave_one_out(padded, species).posterior
    assert_allclose(held_out, plain.leave_one_out(x, species).posterior, atol=1e-10)


def test_lda_never_drops_a_direction_that_separates():
    x, y = normal_classes()
    with pytest.raises(FitError, match="x3 is constant within every class"):
        LDA(shrinkage=0.5).fit(np.c_[x, y], y)
    with pytest.raises(FitError, match=r"pooled, is singular.*shrinkage"):
        LDA().fit(np.c_[x, x[:, 0] + y], y)
    with pytest.raises(FitError, match=r"rank 39 of 60.*shrinkage"):
        LDA().fit(*normal_classes(width=60))


@MODELS
def test_automatic_shrinkage_is_near_the_best_and_fades(model, rng):
    truth = 0.5 ** abs(np.subtract.outer(*[np.arange(40)] * 2))
    x, y = rng.multivariate_normal(np.zeros(40), truth, 20_000), np.arange(20_000) % 2

    def error(shrinkage):
        return ((model(shrinkage=shrinkage).fit(x[:30], y[:30]).covariance_ - truth) ** 2).sum()

    assert error("auto") < 1.05 * min(map(error, np.linspace(0.05, 1, 20)))
    assert model(shrinkage="auto").fit(x, y).shrinkage_ < 0.01


def test_fishers_directions_and_distances():
    x, y = normal_classes((30, 20, 25, 40), width=5)
    lda = LDA().fit(x, y)
    scores = lda.transform(x)
    assert_allclose(LDA().fit(scores, y).covariance_, np.eye(3), atol=1e-12)
    peer = LinearDiscriminantAnalysis().fit(x, y)
    assert_allclose(abs(np.corrcoef(scores.T, peer.transform(x).T).diagonal(3)), 1)
    assert_allclose(lda.explained_variance_ratio_, peer.explained_variance_ratio_)
    assert_allclose(LDA(n_components=2).fit_transform(x, y), scores[:, :2])
    gaps = x - lda.means_[1]
    expected = np.einsum("ij,ji->i", gaps, np.linalg.solve(lda.covariance_, gaps.T)) ** 0.5
    assert_allclose(lda.mahalanobis(x)[:, 1], expected)
    assert_allclose(lda.mahalanobis(lda.means_), lda.distances_, atol=1e-12)


def test_predicted_errors_match_closed_forms():
    three = LDA.from_moments([[0, 0], [1, 1], [3, 3]], 2 * np.eye(2)).predicted_error()
    exact = 2 * (stats.norm.cdf(-0.5) + stats.norm.cdf(-1)) / 3
    assert 0 < abs(three.error_rate - exact) < 4 * three.se < 0.003
    spreads = QDA.from_moments([0, 0], [1, 4]).predicted_error(seed=1)
    exact = stats.norm.sf(1.359556) + stats.norm.cdf(1.359556 / 2) - 0.5
    assert abs(spreads.error_rate - exact) < 4 * spreads.se
    costly = LDA.from_moments([0, 2], 1, priors=[0.8, 0.2], costs=[1, 5]).predicted_error()
    assert (costly.cost, costly.se) == (pytest.approx(0.282885, abs=5e-7), 0)
    assert (
        float(LDA.from_moments([[0, 1], [0, 1]], np.eye(2), priors=[0.3, 0.7]).predicted_error())
        == 0.3
    )


@MODELS
@EVERY_FORM
def test_predicted_errors_match_fresh_rows(model, form, rng):
    fit = model(**form).fit(*normal_classes())
    predicted = fit.predicted_error(reps=20_000).probabilities
    for code, mean in enumerate(fit.means_):
        covariance = fit.covariance_ if model is LDA else fit.covariance_[code]
        covariance = np.diag(covariance) if covariance.ndim == 1 else covariance
        rate = np.mean(fit.predict(rng.multivariate_normal(mean, covariance, 20_000)) == code)
        assert abs(rate - predicted[code, code]) < 4 * np.sqrt(2 * rate * (1 - rate) / 20_000)


@MODELS
def test_every_kind_of_table_and_label(model):
    x, species = iris()
    x = (10 * x).round()
    expected = model().fit(x.to_numpy(), species).predict_proba(x.to_numpy())
    tables = [x.astype("Int64"), x.astype(np.float32), x.to_dict("list"), pl.from_pandas(x)]
    tables += [pl.from_pandas(x).to_arrow(), x.to_numpy(np.uint8).tolist(), x.to_numpy(np.uint8)]
    codes = np.repeat([0, 1, 2], 50)
    labels = [pd.Categorical(species), codes - 7, codes * 3.0, pl.Series(species), list(species)]
    labels += [jax.numpy.asarray(codes), pd.Series(codes + 250, dtype="Int64")]
    for table, y in zip(tables, labels, strict=True):
        fit = model().fit(table, y)
        assert_allclose(fit.predict_proba(table), expected, atol=1e-12)
        assert fit.predict(table)[0] == np.asarray(y)[0]


def test_columns_are_matched_by_name_and_the_input_is_untouched():
    x, species = iris()
    before = x.copy()
    lda = LDA().fit(x, species)
    lda.leave_one_out(x, species)
    assert x.equals(before)
    assert_array_equal(lda.predict(x.iloc[:, ::-1].assign(note="text")), lda.predict(x))
    with pytest.raises(InputError, match="lacks columns that the fit used: petal_width"):
        lda.predict(x.iloc[:, :3])


X, Y = normal_classes()


def spoiled(value):
    x = X.copy()
    x[7, 1] = value
    return x


@MODELS
@pytest.mark.parametrize(
    ("options", "x", "y", "message"),
    [
        ({}, spoiled(np.nan), Y, "nan in row 7, column x1"),
        ({"diagonal": True}, spoiled(-np.inf), Y, "-inf in row 7"),
        ({}, X * 1e200, Y, "Rescale"),
        ({}, X * 1e-170, Y, "Rescale"),
        ({}, X, np.zeros(42), "only one class"),
        ({}, X, X[:, 0], "looks continuous"),
        ({}, X, [*"ab" * 20, "a", np.nan], "row 41 is missing"),
        ({}, X, [*"ab" * 20, 1, 1], "mixes types"),
        ({}, X, Y[1:], "42 rows, but labels has 41"),
        ({}, X[:, 0], Y, "reshape"),
        ({}, X[:0], Y[:0], "rows and columns"),
        ({}, pd.DataFrame(X).assign(job="cook"), Y, "column job of X .* text"),
        ({}, sparse.csr_array(X), Y, "toarray"),
        ({}, np.ma.masked_greater(X, 1), Y, "masked"),
        ({}, np.zeros((42, 10_001)), Y, "diagonal=True"),
        ({"priors": [0.5, 0.6, -0.1]}, X, Y, "negative"),
        ({"priors": [0.5, 0.6, 0.1]}, X, Y, "sum to 1"),
        ({"priors": [0.5, 0.5]}, X, Y, "one number for each of 0, 1, 2"),
        ({"priors": {0: 0.5, 1: 0.5}}, X, Y, "no entry for 2"),
        ({"costs": np.ones((3, 4))}, X, Y, "bayes_action"),
        ({"costs": dict(enumerate(1 - np.eye(3)))}, X, Y, "true states or the actions"),
        ({"shrinkage": 1.5}, X, Y, "between 0 and 1"),
    ],
)
def test_bad_input_is_explained(model, options, x, y, message):
    with pytest.raises(InputError, match=message):
        model(**options).fit(x, y)


@MODELS
def test_bad_use_is_explained(model):
    with pytest.raises(InputError, match="not fitted"):
        model().predict(X)
    fit = model().fit(X, Y)
    with pytest.raises(InputError, match="nan in row 7"):
        fit.predict(spoiled(np.nan))
    with pytest.raises(InputError, match="2 features"):
        fit.predict(X[:, :2])
    with pytest.raises(InputError, match="unknown class 3"):
        fit.confusion(X, Y + 1)
    with pytest.raises(InputError, match=r"jax\.jit"):
        jax.jit(fit.predict_proba)(X)
    with pytest.raises(InputError, match="positive definite"):
        model.from_moments(
            [[0, 0], [1, 1]], np.broadcast_to([[1, 2], [2, 1]], (2,) * (2 + (model is QDA)))
        )


@MODELS
def test_far_rows_have_finite_log_posteriors(model):
    logs = model().fit(X, Y).predict_log_proba(X * 1e6)
    assert np.isfinite(logs).all()
    assert (logs.max(1) == 0).all()


@MODELS
@pytest.mark.parametrize(("shape", "diagonal"), [((400_000, 30), False), ((1000, 20_000), True)])
def test_the_data_are_never_copied_whole(model, shape, diagonal, rng):
    x, y = rng.random(shape, np.float32), np.arange(shape[0]) % 2
    tracemalloc.start()
    model(diagonal=diagonal).fit(x, y).predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes


def test_nothing_compiles_or_needs_scikit_learn(compiles):
    LDA().fit(X, Y).leave_one_out(X, Y)
    assert not compiles
    script = (
        "import sys, jaxtests as jt; x, y = [[0], [1], [3], [5]], [0, 0, 1, 1]; "
        "print(jt.classify.roc(y, jt.classify.LDA().fit(x, y).predict(x)), *sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"sklearn", "pandas", "matplotlib", "scipy.stats"} & set(loaded)


def test_rows_in_two_orders_are_refused():
    x, species = iris()
    lda, backwards = LDA().fit(x, species), pd.Series(species)[::-1]
    for method in (lda.fit, lda.leave_one_out, lda.confusion, lda.score, lda.plot):
        with pytest.raises(InputError, match="X and labels have the same index in different"):
            method(x, backwards)
    assert lda.confusion(x[::-1], backwards).errors == 3


def test_too_many_directions_are_refused_by_fit():
    with pytest.raises(InputError, match="n_components must be a whole number from 1 to 2"):
        LDA(n_components=3).fit(*iris())
