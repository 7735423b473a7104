"""Maximum-likelihood fits."""

from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from jaxtests.base.data import one_row
from jaxtests.base.model import Builtin, Model
from jaxtests.base.runtime import Array, namespace
from jaxtests.base.space import Params
from jaxtests.base.status import FIRST_FAILURE, Status
from jaxtests.base.tails import chi2_critical
from jaxtests.inference import diagnosis
from jaxtests.inference.analysis import covariate_columns, prepare
from jaxtests.inference.estimation import Flag, Job, Lane, estimate
from jaxtests.inference.jobs import Bound, Question, Subject
from jaxtests.inference.linear.shortcut import FEWEST_NUMBERS, large_logistic_fit
from jaxtests.support.errors import InputError, probability, unknown
from jaxtests.support.tables import Result, Table


class Fit(Result):
    """A maximum-likelihood fit. With `batched=True`, every figure gains a leading axis."""

    #: The estimates as one vector, in the order of `names`.
    theta: Array
    #: The inverse of the observed information; NaN for entries on an edge, infinite or aliased.
    cov: Array
    loglik: Array
    code: Array
    flags: Array
    subject: Subject = eqx.field(static=True)

    @property
    def params(self) -> Params:
        return self.subject.layout.unflatten(self.theta)

    @property
    def se(self) -> Params:
        return self.subject.layout.unflatten(self._errors)

    @property
    def status(self) -> Status | Array:
        return diagnosis.as_status(self.code)

    @property
    def ok(self) -> Array:
        """Whether there is an estimate. One on an edge counts; an infinite one does not."""
        return self.code <= Status.EDGE

    @property
    def names(self) -> list[str]:
        """The name of each row of `cov`."""
        return self.subject.entries

    @property
    def nobs(self) -> int:
        return self.subject.nobs

    @property
    def _errors(self) -> Array:
        return namespace(self.cov).sqrt(self.cov.diagonal(axis1=-2, axis2=-1))

    def confint(
        self, level: float = 0.95, *, method: Literal["wald"] = "wald"
    ) -> dict[str, tuple[Array, Array]]:
        """Each parameter's `(low, high)`: the estimate plus and minus normal standard errors."""
        if method != "wald":
            raise InputError(unknown("method", method, ["wald"]))
        reach = np.sqrt(chi2_critical(1 - probability("level", level, 0.95), 1))
        params, se = self.params, self.se
        return {
            name: (params[name] - reach * se[name], params[name] + reach * se[name])
            for name in params
        }

    def columns(self) -> dict[str, Any]:
        codes, names = np.ravel(self.code), self.names
        columns = {
            "parameter": names * len(codes),
            "estimate": np.ravel(self.theta),
            "se": np.ravel(self._errors),
        }
        if np.ndim(self.code) == 0:
            return columns
        return {
            "dataset": np.arange(len(codes)).repeat(len(names)),
            **columns,
            "status": diagnosis.status_names(codes).repeat(len(names)),
        }

    def table(self) -> Table:
        title = f"{self.subject.model}: maximum likelihood, n = {self.nobs:,}"
        if np.ndim(self.code):
            counts = np.bincount(np.ravel(self.code))
            return Table(title, self.columns(), [f"Data sets: {diagnosis.tally(counts)}."])
        notes = diagnosis.notes(self.subject, self.code, self.flags)
        return Table(f"{title}, log-likelihood {self.loglik:.6f}", self.columns(), notes)


def fit(
    model: Model,
    y: Any,
    x: Any = None,
    *,
    batched: bool = False,
    throw: bool = True,
    progress: bool | None = None,
) -> Fit:
    """Maximise the likelihood, with standard errors from the observed information.

    Args:
        model: a `Model`.
        y: what is random: an array, a dict of arrays or a data frame, one row per observation.
        x: what is conditioned on, likewise.
        batched: `y` has a leading axis of data sets; `x` has it too, or is shared.
        throw: raise if a single fit has no estimate. Batched and traced fits give a status instead.
        progress: show a bar on long batches; by default, in a terminal or a notebook.

    >>> import jaxtests as jt
    >>> float(jt.fit(jt.models.poisson(), [2, 0, 3, 1]).params["rate"])
    1.5
    """
    if not batched and (large := _large_fit(model, y, x)) is not None:
        return large
    analysis = prepare(model, y, x, Question(), batched=batched, throw=throw)
    fitted = analysis.run(fit_one, progress)
    xp, code = namespace(fitted), fitted.status[..., 0][()]
    if throw and analysis.is_single and code > Status.EDGE:
        diagnosis.refuse(analysis, code, fitted.flags)
    failed = code >= FIRST_FAILURE
    theta = xp.where(failed[..., None], np.nan, fitted.theta[..., 0, :])
    cov = xp.where(failed[..., None, None], np.nan, fitted.cov)
    return Fit(
        theta,
        cov,
        xp.where(failed, np.nan, fitted.loglik)[()],
        code,
        fitted.flags,
        analysis.subject,
    )


def _large_fit(model: Model, y: Any, x: Any) -> Fit | None:
    if not (isinstance(model, Builtin) and model.name == "logistic"):
        return None
    x, columns = covariate_columns(model, x)
    if x is None or x.ndim != 2 or x.size < FEWEST_NUMBERS:
        return None
    subject = Bound.of(model, one_row(x), columns, len(x)).subject
    if (found := large_logistic_fit(y, x)) is None:
        return None
    root = np.where(found.aliased[:, None], np.nan, found.root(found.inverse))
    theta, flags = np.where(found.aliased, np.nan, found.theta), found.aliased * Flag.ALIASED
    return Fit(theta, root @ root.T, np.float64(found.value), np.int64(Status.OK), flags, subject)


class Fitted(NamedTuple):
    """What the fit kernel returns. `theta` and `status` have an axis for the one stage."""

    theta: Array
    status: Array
    cov: Array
    loglik: Array
    flags: Array


def fit_one(job: Job, lane: Lane) -> Fitted:
    full = estimate(job, lane)["full"]
    cov = full.covariance
    if full.basis is not None:
        cov = full.basis.matrix @ cov @ full.basis.matrix.T
    regular = full.flags == Flag.NONE
    cov = jnp.where(regular[:, None] & regular, cov, np.nan)
    return Fitted(full.theta[None], full.status[None], cov, full.loglik, full.flags)
