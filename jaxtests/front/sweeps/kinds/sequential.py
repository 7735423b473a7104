"""The error rates and sample sizes of some stopping rules over a grid of true values."""

import functools
from collections.abc import Callable
from typing import Annotated, Any, Literal

import jax
import numpy as np
import pandas as pd

from jaxtests.base.model import Builtin, Model
from jaxtests.base.rule import Rule
from jaxtests.base.space import Space
from jaxtests.front.loading import Loader
from jaxtests.front.rules import rule_from
from jaxtests.front.sweeps import grid, keys, rejections
from jaxtests.front.sweeps.budgets import EXACT, Budget, worst_rate_error
from jaxtests.front.sweeps.kinds import Cell, Kind, Plan, Row, Tally
from jaxtests.front.sweeps.replays import Replay
from jaxtests.front.sweeps.results import Findings, Presentation, Section
from jaxtests.front.sweeps.schema import ModelConfig, ModelSection, Named
from jaxtests.inference.null import parse_null
from jaxtests.sequential import drawing, tune_thresholds
from jaxtests.sequential.characteristics import Characteristics
from jaxtests.sequential.evaluation import last_step
from jaxtests.sequential.recursion import exact_stops
from jaxtests.sequential.replays import KeptPaths
from jaxtests.sequential.sources import World
from jaxtests.sequential.steppers import Stepper, bind_rule
from jaxtests.sequential.stops import Stops
from jaxtests.sequential.walking import Walk, run_paths
from jaxtests.support import plots
from jaxtests.support.errors import InputError, JaxtestsError, probability
from jaxtests.support.tables import Table

_FIGURES = {
    "oc": ("Operating characteristic", "How often each rule rejects."),
    "asn": ("Mean sample size", "How many observations each rule takes, on average."),
}
# Until a piece has been timed, a path is taken to have at most this many steps.
_TYPICAL_STEPS = 1000


class SequentialConfig(ModelConfig):
    method: Literal["simulate", "exact"] = "simulate"
    max_n: Any = None
    rules: dict[str, Any]
    generator: Annotated[ModelSection | None, Named] = None
    #: The true values at which a rejection rate is a size, and the level of a rule that has none.
    null: dict[str, Any] = {}
    alpha: float = 0.05


def _plan(config: SequentialConfig, loader: Loader) -> Plan:
    if not config.rules:
        raise InputError("rules: give at least one, as a table such as [rules.wald].")
    if config.covariates is not None and config.covariates.design is not None:
        raise InputError("covariates: paths have no fixed length, so give a sampler, not a design.")
    model, x = config.model.load(loader), config.load_covariates(loader)(1)
    source = config.generator.load(loader, "generator") if config.generator else model
    budget, is_exact = Budget.of(config, 10_000), config.method == "exact"
    rules = {name: _rule(name, given, loader, model) for name, given in config.rules.items()}
    parameters = World.without_truth(next(iter(rules.values()))[0], source, x).parameters
    varied = grid.model_axes(config, parameters, source.takes_settings)
    axes = [grid.Axis("rule", "rule", list(rules)), *varied]
    layout = Space.of(parameters).layout
    stated = {name: grid.by_entry(given) for name, given in config.null.items()}
    null = parse_null(stated, parameters, layout) if stated else None
    traces: dict[keys.Hashed, tuple[Any, Stepper]] = {}

    def build(place: grid.Place) -> Cell:
        truth, settings = grid.truth_and_settings(axes, place, config, parameters)
        (rule, final), given = rules[place[0]], config.rules[place[0]]
        world = World.of(rule, source, truth, x, settings)
        if world.is_grid:
            raise InputError("truth: a list of values to compare belongs under [grid].")
        last, (drawn,) = last_step(rule, config.max_n), world.sources(config.seed)
        table, theta = given if isinstance(given, dict) else {}, layout.flatten(world.points[0])
        level = table.get("alpha", getattr(rule, "alpha", config.alpha))
        about: dict[str, Any] = {"max_n": last}
        if null is not None:
            about["alpha"] = probability("alpha", level, 0.05)
            about["null_true"] = bool(np.array_equal(theta[null.fixed], null.values[null.fixed]))
        if (which := keys.hashed(place[0], settings)) not in traces:
            law: Any = source if isinstance(source, Builtin) else None
            if law is None and is_exact and world.shares is None:
                law = world.logpdf(world.row())
            traces[which] = law, bind_rule(rule, world.row())
        law, stepper = traces[which]
        point = theta if is_exact else drawn
        # Tuning draws from the rule's own model, whose sampler the stepper does not show.
        tuning = table.get("tune", False) and [getattr(rule, "model", None)]
        identity = stepper, tuning, law, source.support, last, point

        def walk(detailed: bool = False) -> Walk:
            stepper = bind_rule(final(), world.row())
            return Walk.of(final(), stepper, drawn, last, detailed=detailed)

        def tally(part: range) -> Tally:
            if is_exact:
                return _as_tally(*exact_stops(final(), world, last))
            return _as_tally(run_paths(walk(), len(part), False, first=part.start).stops)

        def replay(index: int) -> Replay:
            if is_exact:
                raise InputError("an exact study has no replicates; replay with method=simulate.")
            found = run_paths(path := walk(True), 1, False, first=index, keep=index + 1)
            kept = KeptPaths(final(), path, found.endings(), index)
            observed = kept.observations(0)
            ending = {name: column[0] for name, column in kept.columns().items()}
            return Replay(ending, *(observed if x is not None else (observed, None)))

        program = hash(jax.tree.structure(stepper))
        work = 1 if is_exact else min(last, _TYPICAL_STEPS)
        return Cell(identity, about, tally, replay, work, program)

    return Plan(axes, grid.places(axes, config), build, EXACT if is_exact else budget, {})


def _rule(name: str, given: Any, loader: Loader, model: Model) -> tuple[Rule, Callable[[], Rule]]:
    """The rule as declared, and a function that gives it after any tuning."""
    if isinstance(given, Rule):
        return given, lambda: given
    try:
        if not isinstance(given, dict):
            raise InputError(f"must be a table; write [rules.{name}] with its keys below.")
        arguments = dict(given)
        tune = arguments.pop("tune", False)
        rule = rule_from(arguments, loader, model)
        if not isinstance(tune, bool) or (tune and not hasattr(rule, "beta")):
            raise InputError("tune = true is for an SPRT, whose alpha and beta are the targets.")
    except JaxtestsError as error:
        raise InputError(f"rules.{name}: {error}") from error
    return rule, functools.cache(lambda: tune_thresholds(rule).rule if tune else rule)


def _as_tally(stops: Stops) -> Tally:
    return {"entries": stops.entries(), "overshoots": stops.overshoots}


def _merge(some: Tally, later: Tally) -> Tally:
    stops = Stops.of(**some)
    stops.merge(Stops.of(**later))
    return _as_tally(stops)


def _rows(about: dict[str, Any], tally: Tally, reps: int) -> list[Row]:
    found = Characteristics.of(
        [Stops.of(**tally)], rule=None, truths=[{}], is_grid=False, max_n=0, reps=reps or None
    )
    row = {name: values[0] for name, values in found.columns().items()} | about
    if "null_true" in about:
        bounds = found.reject_rate, found.reject_rate + found.failed_rate
        flag = rejections.size_flag(*bounds, about["alpha"], reps)
        row["size_flag"] = flag if about["null_true"] else None
    return [row | {"reps": reps}]


def _error(rows: list[Row]) -> float:
    return worst_rate_error([rows[0]["reject_rate"]], rows[0]["reps"]) if rows[0]["reps"] else 0.0


def _present(findings: Findings) -> Presentation:
    rows, is_exact = findings.rows, findings.outline.budget.is_exact
    columns = rejections.places(findings, rows) | rejections.measures(rows, otherwise="")
    flags = rows.get("size_flag", [None] * len(rows))
    columns["reject_rate"] = [
        rejections.marked(f"{rate:.6g}", flag)
        for rate, flag in zip(rows["reject_rate"], flags, strict=True)
    ]
    shown = ["reject_se", "undecided_rate", "asn", "asn_se", "median_n", "q90_n"]
    shown += ["failed_rate"] * bool(rows["failed_rate"].any())
    columns |= {n: rows[n].tolist() for n in shown if not (is_exact and n.endswith("_se"))}
    paths = f"Over {findings.replicates()} paths a cell, the same under each rule."
    notes = ["The figures are exact." if is_exact else paths]
    if ends := sorted(set(rows["max_n"][rows["undecided_rate"] > 1e-9])):
        counted = " or ".join(f"{end:,}" for end in ends)
        notes.append(f"Undecided paths count as {counted} observations in asn.")
    notes += [rejections.FLAG_NOTE] * ("size_flag" in rows)
    return Presentation(
        [Table("Error rates and sample sizes", columns, notes)], _sections(findings)
    )


def _sections(findings: Findings) -> list[Section]:
    varied = [column for column in findings.varied() if column != "rule"]
    along = [*findings.numeric(varied), *varied, "rule"][0]

    def draw(kind: str, ax: Any, panel: pd.DataFrame) -> None:
        by_rule = {plots.plain(name): own for name, own in panel.groupby("rule", sort=False)}
        drawing.curves(ax, by_rule, along, kind)  # type: ignore[arg-type]
        if kind == "oc":
            rejections.ring_flagged(ax, panel, along, "reject_rate")
        plots.finish(ax, legend=False)

    facets = findings.with_zipped([column for column in varied if column != along])
    hidden = findings.hidden_by(along)
    return [
        Section(heading, text + hidden, findings.rows, facets, functools.partial(draw, kind))
        for kind, (heading, text) in _FIGURES.items()
    ]


KIND = Kind(SequentialConfig, _plan, _merge, _rows, _error, _present)
