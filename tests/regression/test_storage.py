import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxtests as jt
from tests.regression.data import loans

LOANS = loans().eval("code = claims % 3").rename(columns={"noise": "loan size"})
EDGES = {"x": np.array([-1, 0.5, np.inf])}


@pytest.mark.filterwarnings("ignore::jaxtests.JaxtestsWarning")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("bad ~ bins(x, EDGES['x'], woe=True) + C(code, Sum) * `loan size` + C(z > 0)", {}),
        (
            "bad ~ bs(x, df=4) + poly(z, 2) + cr(cost, df=3, constraints='center') + scale(code)",
            {"link": "probit"},
        ),
        ("claims ~ grade + np.sqrt(cost) + offset(z / 9)", {"family": "negative_binomial"}),
        ("cost ~ x + I(2 * x) + z.clip(0, 1)", {"family": "gaussian", "offset": "code"}),
        ("I(bad * (grade != 'a')) ~ grade + x", {}),
        ("bad ~ x", {"firth": True}),
        ("bad ~ 1", {}),
    ],
)
def test_a_loaded_fit_prints_and_predicts_the_same(formula, options, tmp_path):
    fit, path = jt.glm(formula, LOANS, **options), tmp_path / "fit.json"
    fit.save(path)
    json.loads(path.read_text(), parse_constant=pytest.fail)
    loaded = jt.GlmFit.load(path)
    assert repr(loaded) == repr(fit) == repr(pickle.loads(pickle.dumps(fit)))
    pd.testing.assert_frame_equal(
        *(f.predict(LOANS[:9], interval="confidence") for f in (fit, loaded))
    )
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == path.read_bytes()
    with pytest.raises(jt.InputError, match="holds no data"):
        loaded.drop1()


def test_format_version_1_still_opens():
    fit = jt.GlmFit.load(Path(__file__).with_name("fit_format_1.json"))
    fresh = jt.glm("bad ~ bins(x, [0], woe=True) + grade * center(z)", LOANS)
    assert_allclose(fit.predict(LOANS, interval="confidence"), fresh.predict(interval="confidence"))
    assert_allclose(fit.scorecard().score(LOANS), fresh.scorecard().score(LOANS))


@pytest.mark.parametrize(
    "source",
    [
        "open({!r}, 'w')",
        "np.save({!r}, _c0_)",
        "_c0_.to_csv({!r})",
        "_c0_.__class__({!r})",
        "[open({!r}, 'w') for _ in _c0_]",
        "(lambda: open({!r}, 'w'))()",
    ],
)
def test_a_file_cannot_hold_code(source, tmp_path):
    path = tmp_path / "fit.json"
    jt.glm("bad ~ log(cost)", LOANS).save(path)
    content = json.loads(path.read_text())
    content["factors"][0]["expression"]["source"] = source.format(str(tmp_path / "written"))
    path.write_text(json.dumps(content))
    with pytest.raises(jt.InputError, match="which a saved fit may not"):
        jt.GlmFit.load(path)
    assert list(tmp_path.iterdir()) == [path]


def test_a_fit_that_needs_the_callers_function_is_not_saved(tmp_path):
    def halve(values):
        return values / 2

    with pytest.raises(jt.InputError, match=r"uses halve.*Compute it as a column"):
        jt.glm("bad ~ halve(x)", LOANS).save(tmp_path / "fit.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-50], "not a whole saved fit"),
        (lambda text: "[1, 2]", "lacks the mark"),
        (lambda text: text.replace('"format_version":1', '"format_version":2'), "Upgrade jaxtests"),
        (lambda text: text.replace('"theta":[', '"theta":[0,'), "do not match"),
        (lambda text: text.replace('"link":"logit",', ""), "link"),
    ],
)
def test_a_damaged_file(change, message, tmp_path):
    path = tmp_path / "fit.json"
    jt.glm("bad ~ x", LOANS).save(path)
    path.write_text(change(path.read_text()))
    with pytest.raises(jt.InputError, match=message):
        jt.GlmFit.load(path)
