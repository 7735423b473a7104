import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt

from jaxtests.classify import LDA, QDA, compare_auc, roc
from tests.classify.data import normal_classes

AWKWARD = np.array(["<b>", r"$\x$", "_c"])


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def test_every_result_prints_renders_and_converts():
    x, y = normal_classes()
    x, y = pd.DataFrame(x, columns=AWKWARD), AWKWARD[y]
    lda, curves = LDA(costs=[1, 2, 3], shrinkage="auto").fit(x, y), roc(y == "<b>", x)
    curve = curves["<b>"]
    labelled = [lda, QDA().fit(x, y), lda.confusion(x, y), lda.leave_one_out(x, y)]
    labelled += [lda.predicted_error(reps=100), curves, curves.compare()]
    others = [curve, curve.precision_recall(), curve.best_threshold(), curve.threshold_at(0.1)]
    for result in [*labelled, *others, compare_auc(y == "<b>", x["<b>"], x["_c"])]:
        assert ("<b>" in str(result)) == any(result is other for other in labelled)
        assert result._repr_html_().startswith("<table>")
        assert "<b>" not in result._repr_html_()
        assert len(result.to_frame())
        if hasattr(result, "plot"):
            result.plot().figure.canvas.draw()
    assert len(curves.plot().get_legend().get_texts()) == 3


@pytest.mark.parametrize("model", [LDA, QDA])
@pytest.mark.parametrize(
    ("counts", "width"), [((9, 9), 1), ((9, 9, 9), 2), ((9, 9), 3), ((9,) * 4, 3)]
)
def test_plots_show_every_row_and_ring_the_errors(model, counts, width):
    x, y = normal_classes(counts, width)
    fit = model(diagonal=True).fit(x, y)
    drawn = [len(points.get_offsets()) for points in fit.plot(x, y).collections]
    assert drawn == [len(x), fit.confusion(x, y).errors][: len(drawn)]


def test_a_long_curve_is_drawn_with_few_points(rng):
    labels = np.arange(200_000) % 2
    curve = roc(labels, rng.normal(size=len(labels)) + labels)
    x, y = curve.plot().lines[0].get_data()
    assert len(x) <= 4001
    assert np.trapezoid(y, x) == pytest.approx(curve.auc, abs=1e-4)
