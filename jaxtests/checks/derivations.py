"""`check`: hand-derived formulas against autodiff."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypedDict, Unpack

import jax
import numpy as np

from jaxtests.base.model import Function, Model
from jaxtests.base.problem import covariates
from jaxtests.base.runtime import Array, Tree, is_tracing, require_float64
from jaxtests.checks.consistency import Site, model_findings, sites_of
from jaxtests.checks.findings import Checks, Finding, Gap, compare
from jaxtests.checks.probes import Probe
from jaxtests.inference import hypotheses
from jaxtests.inference.fitting import fit
from jaxtests.inference.jobs import Settings
from jaxtests.inference.null import NullSpec
from jaxtests.support.errors import InputError, unknown, whole_number

MOST_PARAMETERS = 50

_TOLERANCE = 1e-6
_ROWS_AT_A_POINT, _ROWS_IN_A_FIT = 8, 60
_WORDS = "yours is", "autodiff's"


class CheckOptions(TypedDict, total=False):
    """`check` describes them."""

    score: Function | None
    hessian: Function | None
    information: Function | None
    estimate: Function | None
    score_statistic: Function | None
    null: NullSpec | None
    at: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None
    points: int
    settings: Settings
    seed: int


def check(model: Model, y: Any = None, x: Any = None, **options: Unpack[CheckOptions]) -> Checks:
    """Check a model against itself, and any formulas of yours against autodiff.

    Your functions may use NumPy or SciPy. They take `x` last if the model has covariates. A vector
    is a dict by parameter or a flat array, and a matrix an array, in declared order.

    Args:
        model: a `Model`.
        y: observations to try; by default, draws from the model.
        x: rows of covariates, or a function from a key to one row.
        score: `score(params, y)`, the gradient of ONE observation's log-density.
        hessian: `hessian(params, y)`, its matrix of second derivatives.
        information: `information(params)`, one observation's expected information.
        estimate: `estimate(y)`, the maximum-likelihood estimate from a whole data set.
        score_statistic: `score_statistic(y)`, the score test of `null` on a whole data set.
        at: the points to check at; by default, `points` (6) random ones about the start.
        settings: what only the model's `sample` needs.
        seed: it determines the points and the draws.

    >>> import jaxtests as jt
    >>> check(jt.models.poisson(), score=lambda p, y: y / p["rate"] + 1).failed
    ['score']
    """
    require_float64()
    if is_tracing():
        raise InputError("check cannot run inside jax.jit, vmap or grad; call it outside them.")
    for option in options.keys() - CheckOptions.__annotations__:
        raise InputError(unknown("option", option, CheckOptions.__annotations__))
    if (options.get("score_statistic") is None) != (options.get("null") is None):
        raise InputError("score_statistic and null go together.")
    count = whole_number("points", options.get("points", 6), 1, 1000)
    probe = Probe(
        model, y, x, options.get("at"), count, options.get("settings"), options.get("seed", 0)
    )
    if len(probe.names) > MOST_PARAMETERS:
        raise InputError(
            f"check takes at most {MOST_PARAMETERS} parameters; check a smaller case of the model."
        )
    sites, reason = sites_of(probe)
    findings = [
        _pointwise(probe, name, function)
        for name, function in [("score", options.get("score")), ("hessian", options.get("hessian"))]
        if function is not None
    ]
    for name, function in [
        ("information", options.get("information")),
        ("the model's information", model.information),
    ]:
        findings += [] if function is None else [_information(probe, sites, name, function)]
    if (estimate := options.get("estimate")) is not None:
        findings.append(
            compare(
                "estimate", ("yours is", "the maximum"), probe.names, _estimates(probe, estimate)
            )
        )
    if (statistic := options.get("score_statistic")) is not None:
        gaps = _statistics(probe, statistic, options["null"], options.get("settings"))
        findings.append(compare("score statistic", ("yours is", "the score test"), [], gaps))
    return Checks(model.name, (*findings, *model_findings(probe, sites, reason)))


def assert_correct(
    model: Model, y: Any = None, x: Any = None, **options: Unpack[CheckOptions]
) -> None:
    """`check` as an assertion for a test suite: a failure shows the table."""
    __tracebackhide__ = True
    if not (checks := check(model, y, x, **options)).ok:
        raise AssertionError(repr(checks))


def _shaped(probe: Probe, name: str, given: Any, axes: int) -> np.ndarray:
    """What a user's function returned, as a vector or a matrix in declared order."""
    layout = probe.space.layout
    try:
        flat = layout.flatten(given) if isinstance(given, Mapping) and axes == 1 else given
        return np.asarray(flat, float).reshape((layout.size,) * axes)
    except (KeyError, TypeError, ValueError):
        form = ["one number", "a dict by parameter, or a flat array", "a square array"][axes]
        raise InputError(
            f"{name} must return {form}, for {', '.join(probe.names)}; got {given!r}."
        ) from None


def _row(data: Tree, index: Any) -> Tree:
    return jax.tree.map(lambda column: column[index], data)


def _pointwise(probe: Probe, name: str, function: Function) -> Finding:
    directions, names = probe.free

    def gaps() -> Iterator[Gap]:
        for theta in probe.points:
            y, rows = probe.observations(theta, _ROWS_AT_A_POINT)
            if not len(rows):
                continue
            expected = getattr(probe.derivatives(theta, y, rows), name)
            axes, x = expected.ndim - 1, probe.covariates(rows)
            given = [
                _shaped(
                    probe,
                    name,
                    function(probe.params(theta), _row(y, i), *covariates(_row(x, i))),
                    axes,
                )
                for i in range(len(rows))
            ]
            both = np.array([given, expected]) @ directions.T
            both = directions @ both if axes == 2 else both
            allowed = _TOLERANCE * abs(both[1]).max(0) + 1e-12 * abs(both[1]).max()
            for i, (yours, ours) in enumerate(zip(*both, strict=True)):
                shown = f", y = {y[i]:.4g}" if probe.is_scalar else ""
                yield Gap(yours, ours, allowed, probe.describe(theta) + shown)

    return compare(name, _WORDS, names, gaps())


def _information(probe: Probe, sites: list[Site], name: str, function: Function) -> Finding:
    if not sites or probe.model.bounds is not None:
        return Finding(name, "n/a", "it needs a regular model with a sampler, or y as one number")
    directions, names = probe.free

    def gaps() -> Iterator[Gap]:
        for theta, row, law, where, _ in sites:
            given = function(probe.params(theta), *covariates(probe.covariates(np.array(row))))
            law = law._replace(mass=law.mass / law.mass.sum())
            expected, allowed = law.mean(-directions @ law.derivatives.hessian @ directions.T)
            yield Gap(
                directions @ _shaped(probe, name, given, 2) @ directions.T, expected, allowed, where
            )

    return compare(name, _WORDS, names, gaps())


def _data_sets(probe: Probe) -> Iterator[tuple[Tree, Tree, str]]:
    if probe.y is not None:
        yield probe.y, probe.x, "your data"
        return
    if probe.draw is None:
        raise InputError(
            "to check a formula on whole data sets, pass y or give the model a sampler."
        )
    for theta in probe.points:
        y, rows = probe.observations(theta, _ROWS_IN_A_FIT * len(theta))
        yield y, probe.covariates(rows), f"{len(rows)} draws at {probe.describe(theta)}"


def _estimates(probe: Probe, function: Callable[..., Any]) -> Iterator[Gap]:
    for y, x, where in _data_sets(probe):
        found: Array = fit(probe.model, y, x)
        allowed = _TOLERANCE * np.nan_to_num(np.sqrt(found.cov.diagonal())) + 1e-9 * abs(
            found.theta
        )
        given = _shaped(probe, "estimate", function(y, *covariates(x)), 1)
        yield Gap(given, found.theta, allowed, where)


def _statistics(probe: Probe, function: Function, null: Any, settings: Settings) -> Iterator[Gap]:
    for y, x, where in _data_sets(probe):
        test = hypotheses.score_test(probe.model, y, x, null=null, settings=settings)
        share = 0.05 if "draws" in test.information else 1e-5
        given = _shaped(probe, "score_statistic", function(y, *covariates(x)), 0)
        yield Gap(given, np.asarray(test.statistic), share * (test.statistic + 1e-3), where)
