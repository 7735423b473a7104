import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from jaxtests import InputError
from jaxtests.classify import LDA, QDA
from tests.classify.data import iris, normal_classes

MODELS = pytest.mark.parametrize("model", [LDA, QDA])


@MODELS
def test_pipelines_and_searches(model):
    x, species = iris()
    pipeline = make_pipeline(StandardScaler(), model(priors="equal"))
    assert is_classifier(pipeline)
    assert_allclose(cross_val_score(pipeline, x, species), cross_val_score(model(), x, species))
    grid = {f"{model.__name__.lower()}__shrinkage": [None, 0.5, "auto"]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", error_score="raise")
    assert search.fit(x, species).score(x, species) > -0.1
    assert f"{model.__name__}(priors=" in search._repr_html_().replace("&#x27;", "'")
    assert cross_val_score(model(), x[50:], species[50:], scoring="roc_auc").mean() > 0.98
    assert CalibratedClassifierCV(model()).fit(x, species).score(x, species) > 0.9


@MODELS
def test_its_cross_validation_agrees_with_ours(model):
    x, y = normal_classes()
    theirs = cross_val_predict(model(), x, y, cv=LeaveOneOut(), method="predict_proba")
    assert_allclose(model().leave_one_out(x, y, refit_priors=True).posterior, theirs, atol=1e-12)


def test_lda_is_a_transformer():
    x, species = iris()
    pipeline = make_pipeline(LDA(n_components=1), LogisticRegression())
    pipeline = clone(pipeline.set_output(transform="pandas")).fit(x, species)
    assert pipeline.score(x, species) > 0.95
    scores = pipeline[:-1].transform(x[::-1])
    assert (list(scores), scores.index[0]) == (["LD1"], 149)


@MODELS
def test_cloning_and_pickling(model):
    x, species = iris()
    fit = model(costs=np.array([1, 2, 3]), diagonal=True).fit(x, species)
    assert not hasattr(clone(fit), "classes_")
    assert repr(clone(fit)) == f"{model.__name__}(costs=array([1, 2, 3]), diagonal=True)"
    assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(x), fit.predict(x))
    assert list(fit.feature_names_in_) == list(x)
    with pytest.raises(InputError, match="Did you mean 'priors'"):
        fit.set_params(prior="equal")
