"""Maximum-likelihood fits."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import equinox as eqx
import numpy as np

from jaxtests.base.data import one_row
from jaxtests.base.model import Builtin, Model
from jaxtests.base.runtime import Array, is_concrete, is_tracing, namespace
from jaxtests.base.space import Params
from jaxtests.base.status import FIRST_FAILURE, Status
from jaxtests.inference import diagnosis
from jaxtests.inference.analysis import Analysis, covariate_columns, prepare
from jaxtests.inference.curves import Interval, Profile
from jaxtests.inference.ends import Method, interval_method, wald_limits
from jaxtests.inference.fitted import Fitted, fit_one, fitted_on_host
from jaxtests.inference.jobs import Bound, Question, Settings, Subject
from jaxtests.inference.linear.shortcut import FEWEST_NUMBERS, large_logistic_fit
from jaxtests.inference.penalties import PriorSpec
from jaxtests.inference.profiles import Origin, entry_curve, entry_intervals, function_interval
from jaxtests.inference.references import Alternative
from jaxtests.inference.resampling import Bootstrap
from jaxtests.inference.restarts import Starts
from jaxtests.inference.restrictions import parse_restriction
from jaxtests.support.errors import InputError, unknown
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
    #: For sandwich errors, the df of t: the clusters less one, or infinite without any.
    df_resid: float | None = eqx.field(default=None, static=True)

    #: The call that made it. It is no field, so that a fit stays a plain tree of arrays.
    origin: ClassVar[Origin | None] = None

    @property
    def params(self) -> Params:
        """The estimates, by parameter."""
        return self.subject.layout.unflatten(self.theta)

    @property
    def se(self) -> Params:
        """Their standard errors, by parameter."""
        return self.subject.layout.unflatten(self._errors)

    @property
    def status(self) -> Status | Array:
        """A `Status`; in a batch or under `jit`, integers that compare equal to its members."""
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
        self,
        level: float = 0.95,
        *,
        method: Method | None = None,
        alternative: Alternative = "two-sided",
        calibration: Bootstrap | None = None,
        names: str | Sequence[str] | None = None,
        settings: Settings = None,
    ) -> dict[str, tuple[Array, Array]]:
        """Each parameter's `(low, high)`.

        Args:
            level: the coverage.
            method: "profile", the default unless the fit is robust; "wald"; or "bootstrap".
            alternative: "less" gives an upper limit, and "greater" a lower one.
            calibration: a `Bootstrap`, whose LR test is then inverted.
            names: only these parameters.
            settings: for a `sample` that takes them, in a bootstrap.
        """
        layout, wanted = self.subject.layout, [names] if isinstance(names, str) else names
        for name in wanted or ():
            if name not in layout.spans:
                raise InputError(f"names has an {unknown('parameter', name, layout.spans)}")
        wanted = wanted or list(layout.spans)
        method, bootstrap = interval_method(
            method, calibration, is_robust=self.df_resid is not None
        )
        if method == "wald":
            limits = wald_limits(
                self.theta, self._errors, level, alternative, self.df_resid or np.inf
            )
        else:
            entries = np.concatenate([np.arange(layout.size)[layout.spans[k]] for k in wanted])
            limits = entry_intervals(
                self, self._data(), entries, level, alternative, bootstrap, settings
            )
        low, high = map(layout.unflatten, limits)
        return {name: (low[name], high[name]) for name in wanted}

    def interval(
        self,
        function: Callable[[Params], Array],
        level: float = 0.95,
        *,
        method: Method | None = None,
        alternative: Alternative = "two-sided",
        calibration: Bootstrap | None = None,
        settings: Settings = None,
    ) -> Interval:
        """The interval for one number that is a function of the parameters; see `confint`."""
        self._require_single("interval")
        method, bootstrap = interval_method(
            method, calibration, is_robust=self.df_resid is not None
        )
        origin = self._data()
        restriction = parse_restriction(function, origin.prepare(Question()).job.problem.space)
        if len(restriction.target) != 1:
            raise InputError("the function must return one number; call interval for each.")
        estimate, se, ends = function_interval(
            self,
            None if method == "wald" else origin,
            function,
            restriction,
            level,
            alternative,
            bootstrap,
            settings,
        )
        return Interval(estimate, se, float(ends[0]), float(ends[1]), level, method)

    def profile(self, name: str, values: Any = None, *, level: float = 0.95) -> Profile:
        """The profile likelihood of one of `names`, at `values` or across its interval."""
        self._require_single("profile")
        if name not in self.names:
            raise InputError(unknown("parameter", name, self.names))
        return entry_curve(self, self._data(), self.names.index(name), values, level)

    def _require_single(self, caller: str) -> None:
        if np.ndim(self.code) or not self.code < FIRST_FAILURE:
            raise InputError(f"{caller} is for a successful fit of one data set.")

    def _data(self) -> Origin:
        if self.origin is None or not is_concrete(self):
            raise InputError(
                "this refits the model, but the fit has no data: it was traced, transformed or "
                "unpickled. Use method='wald', or fit again outside jit and vmap."
            )
        return self.origin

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
        notes += ["Sandwich standard errors."] * (self.df_resid is not None)
        return Table(f"{title}, log-likelihood {self.loglik:.6f}", self.columns(), notes)


def fit(
    model: Model,
    y: Any,
    x: Any = None,
    *,
    prior: PriorSpec | None = None,
    starts: Starts = None,
    robust: bool = False,
    clusters: Any = None,
    batched: bool = False,
    throw: bool = True,
    progress: bool | None = None,
) -> Fit:
    """Maximise the likelihood, with standard errors from the observed information.

    Args:
        model: a `Model`.
        y: what is random: an array, a dict of arrays or a data frame, one row per observation.
        x: what is conditioned on, likewise.
        prior: priors by parameter name, or "jeffreys": the estimate is then the posterior mode.
        starts: how many starts to fit from, or a list of further ones.
        robust: sandwich standard errors, which hold if the model is wrong.
        clusters: each row's cluster, for sandwich errors that allow dependence within one.
        batched: `y` has a leading axis of data sets; `x` has it too, or is shared.
        throw: raise if a single fit has no estimate. Batched and traced fits give a status instead.
        progress: show a bar on long batches; by default, in a terminal or a notebook.

    >>> import jaxtests as jt
    >>> float(jt.fit(jt.models.poisson(), [2, 0, 3, 1]).params["rate"])
    1.5
    """
    question = Question(starts=starts, robust=robust, clusters=clusters)
    if prior is not None:
        from jaxtests.inference.penalised import penalised_fit

        return penalised_fit(model, y, x, prior, question, batched, throw, progress)
    is_plain = not (batched or robust) and clusters is None
    found = _large_fit(model, y, x) if is_plain else None
    if found is None:
        found = _fitted(
            prepare(model, y, x, question, batched=batched, throw=throw), throw, progress
        )
    if not is_tracing():
        object.__setattr__(found, "origin", Origin(model, y, x, batched, starts))
    return found


def figures(fitted: Fitted) -> tuple[Array, Array, Array, Array, Array]:
    """A `Fit`'s leading fields from a kernel's results, with NaN for a fit that failed."""
    xp, code = namespace(fitted), fitted.status[..., 0][()]
    failed = code >= FIRST_FAILURE
    theta = xp.where(failed[..., None], np.nan, fitted.theta[..., 0, :])
    cov = xp.where(failed[..., None, None], np.nan, fitted.cov)
    return theta, cov, xp.where(failed, np.nan, fitted.loglik)[()], code, fitted.flags


def _fitted(analysis: Analysis, throw: bool, progress: bool | None) -> Fit:
    fitted, clusters = analysis.run(fit_one, progress), analysis.job.clusters
    if throw and analysis.is_single and fitted.status[0] > Status.EDGE.value:
        diagnosis.refuse(analysis, fitted.status[0], fitted.flags)
    return Fit(*figures(fitted), analysis.subject, None if clusters is None else clusters.df_resid)


def _large_fit(model: Model, y: Any, x: Any) -> Fit | None:
    if not (isinstance(model, Builtin) and model.name == "logistic"):
        return None
    x, columns = covariate_columns(model, x)
    if x is None or x.ndim != 2 or x.size < FEWEST_NUMBERS:
        return None
    subject = Bound.of(model, one_row(x), columns, len(x)).subject
    found = large_logistic_fit(y, x)
    return None if found is None else Fit(*figures(fitted_on_host(found)), subject)
