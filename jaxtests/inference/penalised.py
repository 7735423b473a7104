"""Fits with a prior: the posterior mode on the parameters' own scale."""

import dataclasses
from typing import Any, NoReturn

import equinox as eqx
import numpy as np

from jaxtests.base.matrix import Matrix
from jaxtests.base.model import Builtin, Model
from jaxtests.base.runtime import Array, namespace
from jaxtests.base.status import FIRST_FAILURE, Status
from jaxtests.inference import diagnosis
from jaxtests.inference.analysis import Analysis, prepare
from jaxtests.inference.conclusions import Flag
from jaxtests.inference.expectation import Method
from jaxtests.inference.fitted import Fitted, fitted_on_host
from jaxtests.inference.fitting import Fit, figures
from jaxtests.inference.jobs import Question
from jaxtests.inference.linear.firth import solve_penalised
from jaxtests.inference.linear.rows import Response
from jaxtests.inference.modes import Mode, find_mode, with_penalty
from jaxtests.inference.penalties import PriorSpec, read_penalty
from jaxtests.models.responses import GlmFamily
from jaxtests.support.errors import FitError, InputError, SeparationError, listing
from jaxtests.support.tables import Table


class PenalisedFit(Fit):
    """A posterior mode. `cov` is from the posterior's curvature; `loglik` is without the prior."""

    #: The log of the prior's density at the estimate, before any cut to a parameter's range.
    log_prior: Array = eqx.field(kw_only=True)
    #: The entries that a Laplace prior holds exactly at its centre.
    shrunk: Array = eqx.field(kw_only=True)

    def confint(self, level: float = 0.95, *, method: Any = None, **options: Any) -> Any:
        """The mode plus and minus normal posterior sds: an approximate credible interval."""
        return super().confint(level, method=method or "wald", **options)

    def _data(self) -> NoReturn:
        raise InputError(
            "profiles and bootstraps are for a fit without a prior. This one has only confint(), "
            "from the posterior's curvature."
        )

    def table(self) -> Table:
        table = super().table()
        notes = [*table.notes, "se is the posterior's, from its curvature at the mode."]
        if np.ndim(self.code) == 0 and self.shrunk.any():
            names = listing(np.array(self.names)[self.shrunk])
            notes.append(f"Held at the prior's centre, and taken as known by the others: {names}.")
        title = table.title.replace("maximum likelihood", "posterior mode")
        return Table(title, table.columns, notes)


def penalised_fit(
    model: Model,
    y: Any,
    x: Any,
    prior: PriorSpec,
    question: Question,
    batched: bool,
    throw: bool,
    progress: Any,
) -> PenalisedFit:
    """What `jt.fit` does when it is given a prior."""
    is_jeffreys = isinstance(prior, str) and prior == "jeffreys"
    if question.robust or question.clusters is not None:
        raise InputError("sandwich errors are for a fit without a prior; leave one of them out.")
    if is_jeffreys and getattr(model, "bounds", None) is not None:
        raise InputError("Jeffreys' prior does not exist where the support moves; give another.")
    question = question._replace(wants_information=is_jeffreys)
    analysis = prepare(model, y, x, question, batched=batched, throw=throw)
    if is_jeffreys:
        analysis = _without_draws(analysis)
    penalty = read_penalty(prior, analysis.parameters, analysis.job.problem.space)
    analysis = with_penalty(analysis, penalty)
    is_firth = is_jeffreys and isinstance(model, Builtin) and model.name == "logistic"
    mode = _firth(analysis) if is_firth and analysis.is_single and question.starts is None else None
    mode = mode or analysis.run(find_mode, progress)
    if throw and analysis.is_single and mode.status[0] > Status.EDGE:
        refuse(analysis, mode)
    *fitted, log_prior, shrunk = mode
    log_prior = namespace(mode).where(mode.status[..., 0] < FIRST_FAILURE, log_prior, np.nan)[()]
    fields = *figures(Fitted(*fitted)), analysis.subject
    return PenalisedFit(*fields, log_prior=log_prior, shrunk=shrunk)


def refuse(analysis: Analysis, mode: Mode) -> NoReturn:
    """Raise the error of a single call that found no mode."""
    status = mode.status[0]
    if status == Status.SEPARATED:
        names = listing(diagnosis.flagged(analysis.subject, mode.flags, Flag.INFINITE))
        raise SeparationError(
            f"the data are separated, and the prior does not keep {names} finite. Give each a "
            "proper prior, such as jt.bayes.Normal(0, 2.5)."
        )
    try:
        diagnosis.refuse(analysis, status, mode.flags)
    except FitError:
        raise FitError(
            f"with this prior, {diagnosis.cause(status, analysis.subject, mode.flags)} The prior "
            "can be the cause too: it must be finite at the edges of the range, and Jeffreys' "
            "needs a logpdf with its normalising constants."
        ) from None


def _without_draws(analysis: Analysis) -> Analysis:
    """Jeffreys' prior is differentiated, so its information must be exact or by quadrature."""
    plan = analysis.job.plan
    methods = tuple(method for method in plan.information if method < Method.DRAWS)
    if not methods:
        raise InputError(
            "Jeffreys' prior needs the expected information: y must be one number, or the model "
            "must be given information=. Otherwise pass a prior for each parameter."
        )
    job = analysis.job._replace(plan=dataclasses.replace(plan, information=methods))
    return analysis._replace(job=job)


def _firth(analysis: Analysis) -> Mode | None:
    """Jeffreys' prior in a logistic model is Firth's penalty. Bad data are left to the kernel."""
    count = analysis.subject.nobs
    y, x = np.asarray(analysis.lane.y[:count]), np.asarray(analysis.job.x[:count])
    if not (np.isfinite(x).all() and np.all((y == 0) | (y == 1))):
        return None
    family = GlmFamily.named("binomial", "logit").for_binary()
    try:
        found = solve_penalised(Matrix((x.T,), count).stored(), Response(family, y, np.ones(count)))
    except FitError:
        return None
    assert found.penalty is not None
    fitted = fitted_on_host(found)._replace(loglik=found.value - found.penalty)
    return Mode(*fitted, found.penalty, np.zeros_like(found.aliased))
