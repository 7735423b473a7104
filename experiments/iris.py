"""Fisher's irises: discriminant analysis of three species, and of the two that overlap.

The measurements are Edgar Anderson's, from the copy in scikit-learn, which the `test` and `bench`
extras install.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import load_iris

from experiments.outputs import write
from jaxtests.classify import LDA, QDA, roc

CLASSIFIERS = {
    "LDA": LDA(),
    "QDA": QDA(),
    "diagonal LDA": LDA(diagonal=True),
    "naive Bayes": QDA(diagonal=True),
}


def error_counts(x: pd.DataFrame, species: pd.Series) -> pd.DataFrame:
    """Errors among the 150 flowers: as fitted, left out in turn, and as the normal laws predict."""
    rows = []
    for name, model in CLASSIFIERS.items():
        predicted = model.fit(x, species).predicted_error()
        counted = model.confusion(x, species).errors, model.leave_one_out(x, species).errors
        rows.append((name, *counted, len(x) * predicted.error_rate, len(x) * predicted.se))
    return pd.DataFrame(rows, columns=["classifier", "fitted", "left_out", "predicted", "se"])


def main(out: Path) -> pd.DataFrame:
    data = load_iris(as_frame=True)
    x, species = data.data, pd.Series(data.target_names[data.target])
    lda, errors = LDA().fit(x, species), error_counts(x, species)
    print(lda, lda.leave_one_out(x, species), errors.round(2).to_string(index=False), sep="\n\n")

    two, labels = x[species != "setosa"], species[species != "setosa"]
    pair = LDA().fit(two, labels)
    scores = two.assign(**{"LDA, left out": pair.leave_one_out(two, labels).posterior[:, 1]})
    curves = roc(labels, scores, event="virginica")
    print("", pair, pair.predicted_error(), curves, curves.compare("LDA, left out"), sep="\n\n")

    figure, axes = plt.subplots(2, 2, figsize=(11, 8.5), layout="constrained")
    petals = x.iloc[:, 2:]
    lda.plot(x, species, ax=axes[0, 0]).set_title("LDA on all four measurements")
    QDA().fit(petals, species).plot(petals, species, ax=axes[0, 1]).set_title("QDA on the petals")
    pair.plot(two, labels, ax=axes[1, 0]).set_title("Versicolor against virginica")
    curves.plot(axes[1, 1]).set_title("Telling virginica from versicolor")
    write(out, {"iris.png": figure, "errors.csv": errors})
    return errors
