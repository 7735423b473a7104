"""Linear and quadratic discriminant analysis: the Bayes rule for normal classes."""

import dataclasses
import html
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from jaxtests.base.engine import sum_over_blocks
from jaxtests.classify import portraits
from jaxtests.classify.confusions import Confusion, LeaveOneOut, PredictedError
from jaxtests.classify.estimators import Classifier, NotFittedError
from jaxtests.classify.features import (
    Features,
    Groups,
    block_rows,
    column_names,
    read_features,
)
from jaxtests.classify.held_out import HeldOut
from jaxtests.classify.labels import (
    positions_among,
    read_classes,
    require_same_order,
    require_same_rows,
)
from jaxtests.classify.moments import Moments, measure, read_known_moments
from jaxtests.classify.normals import Normals, make_normals
from jaxtests.classify.predicted_errors import predict_errors
from jaxtests.decision.arguments import read_prior
from jaxtests.decision.losses import Loss, log_of, log_posterior, read_loss
from jaxtests.support.errors import FitError, InputError, listing, probability
from jaxtests.support.tables import Table, Tabular


class _Fit(NamedTuple):
    normals: Normals
    loss: Loss
    names: tuple[Hashable, ...] | None
    #: None if the moments were given.
    counts: np.ndarray | None


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class Discriminant(Classifier, Tabular):
    """What `LDA` and `QDA` share: they differ only in whether the covariance is pooled."""

    _IS_POOLED: ClassVar[bool]

    priors: Any = None
    costs: Any = None
    shrinkage: float | str | None = None
    diagonal: bool = False

    def fit(self, X: Any, y: Any) -> Self:
        """Estimate each class's normal law from the rows `X` and their labels `y`."""
        require_same_order(X=X, labels=y)
        self._learn(read_features(X), *read_classes(y))
        return self

    @classmethod
    def from_moments(
        cls,
        means: Any,
        covariance: Any,
        *,
        classes: Sequence[Hashable] | None = None,
        priors: Any = "equal",
        costs: Any = None,
    ) -> Self:
        """The rule for known normal laws: a row of `means`, and for QDA a covariance, per class."""
        means, covariances = read_known_moments(means, covariance, pooled=cls._IS_POOLED)
        labels = np.arange(len(means)) if classes is None else np.array(classes)
        if labels.shape != (len(means),) or len(set(labels.tolist())) < len(means):
            raise InputError(f"classes must be {len(means)} different labels; got {classes!r}.")
        model = cls(priors=priors, costs=costs)
        model._adopt(labels, means, covariances, 0.0, None, None)
        return model

    def predict(self, X: Any) -> np.ndarray:
        """The class of least expected cost for each row."""
        chosen = self._choose(X)
        return self.classes_[chosen]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's posterior probabilities, in the order of `classes_`. Costs play no part."""
        return self._from_weights(X, lambda weights: np.exp(log_posterior(weights)).T)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The log of `predict_proba`, finite where that underflows."""
        return self._from_weights(X, lambda weights: log_posterior(weights).T)

    def decision_function(self, X: Any) -> np.ndarray:
        """With two classes, the second's log posterior odds. With more, log(prior x likelihood)."""
        return self._from_weights(X, lambda w: w[1] - w[0] if len(w) == 2 else w.T)

    def mahalanobis(self, X: Any) -> np.ndarray:
        """Each row's Mahalanobis distance, not squared, from each class's mean."""
        return self._map(X, lambda block: np.sqrt(self._fit.normals.squared_distances(block)).T)

    def confusion(self, X: Any, y: Any) -> Confusion:
        """The true classes of some rows against those predicted."""
        return Confusion(*self._truth_and_choice(X, y), self._fit.loss)

    def score(self, X: Any, y: Any) -> float:
        """The share of rows that are classified correctly."""
        # A fold of a cross-validation may hold a class that the fit never saw.
        truth, chosen = self._truth_and_choice(X, y, allow_unseen=True)
        return float(np.mean(chosen == truth))

    def predicted_error(self, *, reps: int = 200_000, seed: int = 0) -> PredictedError:
        """The error rates if the fitted laws were true.

        They are exact for LDA with two classes, and otherwise from `reps` draws of each class.
        """
        return predict_errors(self._fit.normals, self.priors_, self._fit.loss, reps, seed)

    def leave_one_out(self, X: Any, y: Any, *, refit_priors: bool = False) -> LeaveOneOut:
        """Classify each row by the fit, with these options, to all the others.

        As in R's MASS, priors that were not given stay at the shares of all the rows, unless
        `refit_priors`. This classifier need not be fitted, and is not changed.
        """
        require_same_order(X=X, labels=y)
        features, (classes, codes) = read_features(X), read_classes(y)
        whole = type(self)(**self.get_params())
        groups, moments = whole._learn(features, classes, codes)
        _require_rows(classes, groups.counts - 1, self._IS_POOLED, " once one is left out")
        normals, labels = whole._fit.normals, classes.tolist()
        held_out = HeldOut(normals, moments.pick(normals.columns), whole.shrinkage_)
        weights = held_out.log_likelihoods(features, groups, codes)
        for row in np.flatnonzero(np.isnan(weights[0])).tolist():
            rest = self._measure(features, groups.without(row, codes[row]))
            covariances = rest.covariances(whole.shrinkage_)
            try:
                refit = make_normals(rest.means, covariances, labels, whole._column_names)
            except FitError as error:
                raise FitError(f"without row {row:,}, {error}") from None
            block = features.read(slice(row, row + 1), refit.columns)
            weights[:, row] = refit.log_likelihoods(block)[:, 0]
        weights += log_of(whole.priors_)[:, None]
        if self.priors is None and refit_priors:
            weights[codes, np.arange(len(codes))] += np.log1p(-1 / groups.counts)[codes]
        kept = ["the priors"] * (self.priors is None and not refit_priors)
        kept += ["the amount of shrinkage"] * (self.shrinkage == "auto")
        return LeaveOneOut(codes, weights, whole._fit.loss, " and ".join(kept))

    def plot(self, X: Any = None, y: Any = None, *, ax: Any = None) -> Any:
        """Draw the classes' laws, and any rows given. Returns the matplotlib axes.

        Beyond two columns, the picture is along Fisher's first two directions.
        """
        fit, rows = self._fit, None
        if X is not None:
            truth, chosen = (self._choose(X),) * 2 if y is None else self._truth_and_choice(X, y)
            rows = portraits.Rows(self._map(X, lambda block: block), truth, chosen)
        names = np.array(self._column_names)[fit.normals.columns].tolist()
        return portraits.draw(ax, fit.normals, self.priors_, fit.loss, names, rows)

    def table(self) -> Table:
        fit, names = self._fit, self._column_names
        labels = [str(label) for label in self.classes_]
        classes: dict[str, Any] = {"class": labels, "prior": self.priors_}
        if fit.counts is not None:
            classes["rows"] = fit.counts
        means = {f"mean in {label}": mean for label, mean in zip(labels, self.means_, strict=True)}
        notes = [f"Shrinkage {self.shrinkage_:.4g}."] * bool(self.shrinkage_)
        if self.aliased_:
            notes.append(f"Left out, as they add nothing: {listing(self.aliased_)}.")
        form = "diagonal " * fit.normals.is_diagonal + type(self).__name__
        columns = Table("Columns", {"column": names} | means, notes)
        return Table(f"Normal classes ({form})", classes, following=[columns])

    def columns(self) -> dict[str, Any]:
        means = zip(self._column_names, self.means_.T, strict=True)
        return self.table().columns | {f"mean of {name}": mean for name, mean in means}

    def __str__(self) -> str:
        return self.table().text() if "_fitted" in vars(self) else repr(self)

    def _repr_html_(self) -> str:
        return self.table().html() if "_fitted" in vars(self) else html.escape(repr(self))

    @property
    def _fit(self) -> _Fit:
        if "_fitted" not in vars(self):
            raise NotFittedError(f"this {type(self).__name__} is not fitted; call fit(X, y) first.")
        return self._fitted

    @property
    def _column_names(self) -> list[str]:
        return column_names(self._fit.names, self.n_features_in_)

    @property
    def feature_names_in_(self) -> np.ndarray:
        names = self._fit.names
        if names is None or not all(isinstance(name, str) for name in names):
            raise AttributeError("the fit's columns had no names.")
        return np.array(names, object)

    @property
    def aliased_(self) -> list[str]:
        """The columns that were left out: constant ones, and in LDA combinations of others."""
        return np.delete(self._column_names, self._fit.normals.columns).tolist()

    def _measure(self, features: Features, groups: Groups) -> Moments:
        if not isinstance(self.diagonal, bool | np.bool_):
            raise InputError(f"diagonal must be True or False; got {self.diagonal!r}.")
        return measure(features, groups, pooled=self._IS_POOLED, diagonal=self.diagonal)

    def _learn(
        self, features: Features, classes: np.ndarray, codes: np.ndarray
    ) -> tuple[Groups, Moments]:
        require_same_rows("X", len(features), len(codes))
        groups = Groups.of(codes)
        _require_rows(classes, groups.counts, self._IS_POOLED)
        moments = self._measure(features, groups)
        if isinstance(self.shrinkage, str) and self.shrinkage == "auto":
            shrinkage = moments.best_shrinkage()
        else:
            given = 0.0 if self.shrinkage is None else self.shrinkage
            shrinkage = probability('shrinkage, unless "auto",', given, 0.1, closed=True)
        covariances = moments.covariances(shrinkage)
        self._adopt(classes, moments.means, covariances, shrinkage, features.names, groups.counts)
        return groups, moments

    def _adopt(
        self,
        classes: np.ndarray,
        means: np.ndarray,
        covariances: np.ndarray,
        shrinkage: float,
        names: tuple[Hashable, ...] | None,
        counts: np.ndarray | None,
    ) -> None:
        labels, width = classes.tolist(), means.shape[1]
        shares = "equal" if counts is None else counts / counts.sum()
        priors = read_prior(shares if self.priors is None else self.priors, labels, "priors")
        loss = read_loss(self.costs, labels, name="costs")
        if loss.actions != loss.states:
            raise InputError(
                "costs must have a column for each class. For other actions, pass "
                "predict_proba(X) to jaxtests.decision.bayes_action."
            )
        normals = make_normals(means, covariances, labels, column_names(names, width))
        self._fitted = _Fit(normals, loss, names, counts)
        self.classes_, self.priors_, self.means_, self.shrinkage_ = (
            classes,
            priors,
            means,
            shrinkage,
        )
        self.covariance_ = covariances[0] if self._IS_POOLED else covariances
        self.n_features_in_ = width

    def _choose(self, X: Any) -> np.ndarray:
        return self._from_weights(X, self._fit.loss.best)

    def _truth_and_choice(
        self, X: Any, y: Any, *, allow_unseen: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        require_same_order(X=X, labels=y)
        chosen = self._choose(X)
        truth = positions_among(y, self.classes_, allow_unseen=allow_unseen)
        require_same_rows("X", len(chosen), len(truth))
        return truth, chosen

    def _from_weights(self, X: Any, finish: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`finish` applied to log(prior x likelihood), which is (classes, rows)."""
        normals, log_priors = self._fit.normals, log_of(self.priors_)[:, None]
        return self._map(X, normals.log_likelihoods, lambda found: finish(found + log_priors))

    def _map(
        self,
        X: Any,
        compute: Callable[[np.ndarray], np.ndarray],
        finish: Callable[[np.ndarray], np.ndarray] = lambda found: found,
    ) -> np.ndarray:
        """`finish(compute(block))` for all rows; what `compute` gives must be finite."""
        normals, features = self._fit.normals, read_features(X, self._fit.names)
        if features.width != self.n_features_in_:
            raise InputError(
                f"X has {features.width:,} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_:,} features as input."
            )
        blank = finish(compute(normals.means[:1]))
        result = np.empty((len(features), *blank.shape[1:]), blank.dtype)

        def work(rows: slice) -> tuple:
            found = compute(features.read(rows, normals.columns))
            if not np.isfinite(found).all():
                raise features.refuse_extremes()
            result[rows] = finish(found)
            return ()

        size = block_rows(max(features.width, len(normals.means)), products=not normals.is_diagonal)
        sum_over_blocks(work, len(features), size, 1 if normals.is_diagonal else features.width)
        return result


def _require_rows(classes: np.ndarray, counts: np.ndarray, pooled: bool, when: str = "") -> None:
    if counts.min() < (least := 1 if pooled else 2):
        raise InputError(
            f"class {classes.tolist()[counts.argmin()]!r} has {counts.min()} of the {least} "
            f"or more rows that it needs{when}. Merge it with another or leave it out"
            + ("." if pooled else ", or use LDA, since shrinkage cannot help.")
        )
    if not when and counts.max() < 2:
        raise InputError("every class has only one row, so there is no spread to estimate.")


class QDA(Discriminant):
    """Quadratic discriminant analysis: each class is normal with its own covariance.

    The options are those of `LDA`. With `diagonal=True` this is Gaussian naive Bayes.
    """

    _IS_POOLED = False
