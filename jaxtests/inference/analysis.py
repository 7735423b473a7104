"""From a public call's arguments to a kernel's results, for one data set, many, or traced ones."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxtests.base import data
from jaxtests.base.engine import Call, Engine, Kernel, join
from jaxtests.base.model import Builtin, Model
from jaxtests.base.newton import Stopping
from jaxtests.base.parameters import Parameter
from jaxtests.base.problem import Problem, bind, bind_sampler, parameters_for
from jaxtests.base.runtime import Tree, is_concrete, is_tracing, require_float64
from jaxtests.base.space import Layout, Space
from jaxtests.inference.attempts import PATIENT_PASSES, run_round, run_single, run_traced
from jaxtests.inference.estimation import Job, Lane, Plan
from jaxtests.inference.expectation import Method
from jaxtests.inference.null import Null, NullSpec, parse_null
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
    )  # type: ignore[arg-type]
    methods: tuple[int, ...] = ()
    if "score" in tests or question.wants_information:
        problem, methods = _information_methods(model, problem, question, dtypes, size)
    stopping = Stopping(
        np.int64(PATIENT_PASSES), np.float64(_LR_TOLERANCE if tests == ("lr",) else _FINE_TOLERANCE)
    )
    job = Job(
        Plan(tests, methods, traced=is_tracing()),
        problem,
        null,
        stopping,
        afresh=np.False_,
        weights=data.row_weights(bound.subject.nobs, size),
        x=None,
        draws=np.int64(
            max(_INFORMATION_DRAWS // max(data.numbers_per_row(row[0], 0) // 64, 1), 1024)
        ),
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


def covariate_columns(model: Model, x: Any) -> tuple[Tree, list[str] | None]:
    """`x` as arrays. For a linear predictor, named columns become one matrix and its labels."""
    x = data.as_columns(x, "x")
    if not (isinstance(x, dict) and isinstance(model, Builtin) and model.linear):
        return x, None
    if len({column.shape for column in x.values()}) > 1:
        raise InputError(
            "the columns of x must all have one shape; write an intercept as np.ones(n)."
        )
    return (np if is_concrete(x) else jnp).stack(list(x.values()), axis=-1), list(x)


def footprint(job: Job, row: Tree) -> int:
    """About how many numbers the hot kernel keeps in use for one data set."""
    size, count = len(job.weights), job.problem.space.layout.size
    derivatives = count * (count + 1) // 2 if count <= 8 else 2 * count
    copies = 1 if row[1] is None else size
    for_information = {
        Method.SUMMATION: 16 * copies,
        Method.QUADRATURE: 64 * copies,
        Method.DRAWS: 1024,
    }
    working_rows = max(
        [size, *(for_information.get(Method(method), 0) for method in job.plan.information[:1])]
    )
    return size * data.numbers_per_row(row, 0) + working_rows * derivatives + 8 * count**2


class Analysis(NamedTuple):
    """A public call's checked arguments, ready to run."""

    job: Job
    #: The data; with `batch`, unpadded and with a leading axis of data sets.
    lane: Lane
    dtypes: tuple[Tree, Tree]
    batch: int | None
    subject: Subject
    parameters: dict[str, Parameter]

    @property
    def is_single(self) -> bool:
        """One concrete data set: the only kind of call that raises when it has no answer."""
        return self.batch is None and not self.job.plan.traced

    def run(self, kernel: Kernel, progress: bool | None = None) -> Tree:
        job = self.job
        if job.plan.traced:
            if self.batch is None:
                return run_traced(kernel, job, self.lane)
            return jax.vmap(lambda lane: run_traced(kernel, job, lane))(self._padded(self.lane))
        if self.batch is None:
            return run_single(kernel, job, self.lane)
        with Engine(self.batch, footprint(job, self.dtypes), progress) as engine:
            return join(
                [run_round(engine, kernel, job, self._fetch, part) for part in engine.rounds()]
            )

    def _fetch(self, call: Call) -> Lane:
        return self._padded(call.take(self.lane))

    def _padded(self, lanes: Lane) -> Lane:
        y, x = data.pad((lanes.y, lanes.x), len(self.job.weights), axis=1)
        return lanes._replace(y=data.cast(y, self.dtypes[0]), x=data.cast(x, self.dtypes[1]))


def prepare(
    model: Model, y: Any, x: Any, question: Question, *, batched: bool, throw: bool
) -> Analysis:
    require_float64()
    if y is None:
        raise InputError("y is None; pass the observations.")
    y, (x, columns) = data.as_columns(y, "y"), covariate_columns(model, x)
    axes = 2 if batched else 1
    *batch, nobs = data.common_shape(data.named(y, "y"), axes)
    own_x, shared_x = _split_covariates(x, batch[0], nobs) if batched else (None, x)
    if not batched:
        data.common_shape(data.named(y, "y") + data.named(x, "x"), 1)
    x_row = data.merge(data.one_row(own_x, 2), data.one_row(shared_x))
    bound, row = Bound.of(model, x_row, columns, nobs), (data.one_row(y, axes), x_row)

    size = data.bucket(nobs) if batched or is_tracing() else data.single_bucket(nobs, (y, x))
    job, dtypes = make_job(model, bound, question, row, size)
    job = suit_rule_to(job, jax.tree.map(lambda column: column[0], y) if batched else y)
    if throw and not batched and not is_tracing():
        data.require_valid(y, x, model.support)
    job = job._replace(x=data.cast(data.pad(shared_x, size), dtypes[1]))

    starts = np.broadcast_to(np.nan, (*batch, len(job.plan.stages), bound.space.layout.size))
    seed = np.broadcast_to(np.uint32(0), (*batch, 2))
    lane = Lane(y if batched else data.cast(data.pad(y, size), dtypes[0]), own_x, starts, seed)
    return Analysis(job, lane, dtypes, batch[0] if batch else None, bound.subject, bound.parameters)


def _split_covariates(x: Tree, batch: int, nobs: int) -> tuple[Tree, Tree]:
    """The covariates that each data set has of its own, and those that all share."""
    for name, column in data.named(x, "x"):
        if column.shape[:2] != (batch, nobs) and column.shape[:1] != (nobs,):
            raise InputError(
                f"{name} has shape {column.shape}. With {batch} data sets of {nobs} rows it must "
                f"start with ({batch}, {nobs}), or with ({nobs},) if they share it."
            )
    if not isinstance(x, dict):
        return (x, None) if x is None or x.shape[:2] == (batch, nobs) else (None, x)
    own = {name: column for name, column in x.items() if column.shape[:2] == (batch, nobs)}
    return own or None, {name: column for name, column in x.items() if name not in own} or None
