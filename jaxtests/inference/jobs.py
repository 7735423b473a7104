"""From a model, a question and the shape of the data to the `Job` that kernels share."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from jaxtests.base import data
from jaxtests.base.model import Model
from jaxtests.base.newton import Stopping
from jaxtests.base.parameters import Parameter
from jaxtests.base.problem import Problem, bind, bind_sampler, parameters_for
from jaxtests.base.runtime import Tree, is_concrete, is_tracing
from jaxtests.base.space import Layout, Space
from jaxtests.inference.attempts import PATIENT_PASSES
from jaxtests.inference.estimation import Job, Plan
from jaxtests.inference.expectation import Method, working_rows
from jaxtests.inference.null import Null, NullSpec, parse_null
from jaxtests.inference.restarts import Starts, parse_starts
from jaxtests.inference.robustness import parse_clusters
from jaxtests.support.errors import InputError, unknown

InformationKind = Literal["expected", "observed", "outer-product"]
Settings = Mapping[str, Any] | None

# Newton decrements. Information and Wald statistics are off by its square root, and so need the
# finer one; the log-likelihood, once half of it is added, is off by its power 1.5.
_FINE_TOLERANCE = 1e-16
_LR_TOLERANCE = 1e-8
_INFORMATION_DRAWS = 2**15
_LARGEST_SUMMED_MEAN = 1000
# Rows times parameters squared, beyond which a sum over y for every row would take minutes.
_MOST_QUADRATURE_WORK = 2e9


@dataclasses.dataclass(frozen=True)
class Subject:
    """What a result is about, for its tables and messages."""

    model: str
    layout: Layout
    labels: tuple[tuple[str, tuple[str, ...]], ...]
    nobs: int

    @property
    def entries(self) -> list[str]:
        return self.layout.entry_names(dict(self.labels))


class Question(NamedTuple):
    """What a public call asks for."""

    tests: tuple[str, ...] = ()
    null: NullSpec | None = None
    information: InformationKind | None = None
    settings: Settings = None
    #: Whether the score's information is needed without a score test.
    wants_information: bool = False
    starts: Starts = None
    robust: bool = False
    clusters: Any = None
    #: See `Plan.detailed`.
    detailed: bool = False


class Bound(NamedTuple):
    """A model bound to the shape of its data."""

    parameters: dict[str, Parameter]
    space: Space
    subject: Subject

    @staticmethod
    def of(model: Model, x_row: Tree, columns: list[str] | None, nobs: int) -> "Bound":
        parameters = parameters_for(model, x_row, columns)
        space = Space.of(parameters)
        labels = tuple((name, p.labels) for name, p in parameters.items() if p.labels)
        return Bound(parameters, space, Subject(model.name, space.layout, labels, nobs))


def make_job(
    model: Model, bound: Bound, question: Question, row: tuple[Tree, Tree], size: int
) -> tuple[Job, tuple[Tree, Tree]]:
    """The shared part of a call on `size` padded rows, and the dtypes that its data must have."""
    problem, dtypes = bind(model, bound.space, row, size)
    layout, tests = bound.space.layout, question.tests
    null = (
        parse_null(question.null or {}, bound.parameters, layout)
        if tests
        else Null.nothing(layout.size)
    )
    clusters = parse_clusters(question.robust, question.clusters, bound.subject.nobs, size)
    if clusters is not None and question.information is None:
        # The expected information is the wrong bread when the model is wrong.
        question = question._replace(information="observed")
    if clusters is not None and tests and clusters.count <= null.df:
        raise InputError(f"a robust test with {null.df} df needs more clusters or rows than that.")
    methods: tuple[int, ...] = ()
    if ("score" in tests and model.bounds is None) or question.wants_information:
        problem, methods = _information_methods(model, problem, question, dtypes, size)
    tolerance = _LR_TOLERANCE if tests == ("lr",) else _FINE_TOLERANCE
    # A long observation, such as a whole series, says as much as many short ones.
    draws = max(_INFORMATION_DRAWS // max(data.numbers_per_row(row[0], 0) // 64, 1), 1024)
    job = Job(
        Plan(tests, methods, False, is_tracing(), callable(question.null), question.detailed),
        problem,
        null,
        Stopping(np.int64(PATIENT_PASSES), np.float64(tolerance)),
        afresh=np.False_,
        weights=data.row_weights(bound.subject.nobs, size),
        x=None,
        draws=np.int64(draws),
        restarts=parse_starts(question.starts, bound.parameters, bound.space),
        clusters=clusters,
    )
    return job, dtypes


def _information_methods(
    model: Model, problem: Problem, question: Question, row: tuple[Tree, Tree], size: int
) -> tuple[Problem, tuple[int, ...]]:
    """The ways to get the score's information, best first. Draws add the sampler to `problem`."""
    kind, (y, x) = question.information, row
    direct = {"observed": Method.OBSERVED, "outer-product": Method.OUTER_PRODUCT}
    if kind in direct:
        return problem, (direct[kind],)
    if kind not in (None, "expected"):
        raise InputError(unknown("kind of information", kind, ["expected", *direct]))
    if problem.information is not None or problem.traits.canonical:
        return problem, (Method.EXACT,)

    methods, columns = [], jax.tree.leaves(y)
    work = (1 if x is None else size) * problem.space.layout.size**2
    if len(columns) == 1 and not columns[0].shape and work <= _MOST_QUADRATURE_WORK:
        methods = [Method.SUMMATION] + [Method.QUADRATURE] * (columns[0].dtype == np.float64)
    if question.settings is not None or (model.sample is not None and not model.takes_settings):
        draw, drawn = bind_sampler(model, problem.space, x, question.settings)
        if jax.tree.map(np.shape, drawn) == jax.tree.map(np.shape, y):
            problem = problem._replace(draw=draw)
            methods.append(Method.DRAWS)
    if kind is None:
        methods.append(Method.OBSERVED)
    if not methods:
        raise InputError(
            "the expected information needs y to be one number, or a sample function that returns "
            "the same fields as y (and its settings=, if it takes any). Add one, or ask for "
            "'observed' information."
        )
    return problem, tuple(methods)


def suit_rule_to(job: Job, y: Tree) -> Job:
    """Try first the rule over y that these data suggest. All accepted rules agree."""
    methods, support = job.plan.information, job.problem.support
    if methods[:2] != (Method.SUMMATION, Method.QUADRATURE) or not is_concrete((y, support)):
        return job
    (column,) = jax.tree.leaves(y)
    column = np.asarray(column, float)
    counts = np.all(column == column.round()) and (support is None or support.integer)
    if counts and not column.mean() > _LARGEST_SUMMED_MEAN:
        return job
    return job._replace(
        plan=dataclasses.replace(job.plan, information=(*methods[1::-1], *methods[2:]))
    )


def footprint(job: Job, row: Tree) -> int:
    """About how many numbers the hot kernel keeps in use for one data set."""
    size, count = len(job.weights), job.problem.space.layout.size
    derivatives = count * (count + 1) // 2 if count <= 8 else 2 * count
    return (
        size * data.numbers_per_row(row, 0) + working_rows(job, row[1]) * derivatives + 8 * count**2
    )
