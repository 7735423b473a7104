"""A model against itself: its density, its sampler, Bartlett's identities and identification."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxtests.base.runtime import Array
from jaxtests.checks.expectations import RANGE_TOLERANCE, Law, drawn_law, integrated_law, obstacle
from jaxtests.checks.findings import Finding, Gap, compare
from jaxtests.checks.probes import DRAWS, Probe

_LEAST_PVALUE = 1e-6
_NO_LAW = "it needs a sampler, or y as one number"


class Site(NamedTuple):
    """One point, and one row of any covariates."""

    theta: Array
    row: int
    law: Law
    where: str
    #: The density's own sum or integral, if there is one; `law` may be from draws all the same.
    rule: Law


def sites_of(probe: Probe) -> tuple[list[Site], str | None]:
    """The law at each point, and why it is not from the density if it is not."""
    draws = [
        None if probe.draw is None else probe.sample(theta, np.array(row))
        for row, theta in enumerate(probe.points)
    ]
    reason = next(filter(None, (obstacle(probe, drawn) for drawn in draws)), None)
    if probe.model.bounds is not None:
        reason = "the support moves with the parameters"
    rules: list[Law | None] = [
        None if reason else integrated_law(probe, theta, row, draws[row])
        for row, theta in enumerate(probe.points)
    ]
    if any(rule and rule.is_cut_short for rule in rules):
        reason, rules = "the density is too wide, or too steep at an end", [None] * len(rules)
    sites = []
    for row, (theta, rule) in enumerate(zip(probe.points, rules, strict=True)):
        if rule is not None or probe.draw is not None:
            law = rule if rule and not rule.is_rough else drawn_law(probe, theta, np.array(row))
            where = probe.describe(theta) + f", row {row} of x" * (probe.x is not None)
            sites.append(Site(theta, row, law, where, rule or law))
    return sites, reason


def model_findings(probe: Probe, sites: list[Site], reason: str | None) -> Iterator[Finding]:
    yield _derivatives(probe)
    if reason is None:
        totals = (
            Gap(
                rule.mass.sum(),
                np.ones(()),
                (RANGE_TOLERANCE if rule.is_rough else 1e-6) + rule.doubt(np.ones(len(rule.mass))),
                f"{where}, over {rule.support}",
            )
            for *_, where, rule in sites
        )
        total = compare("density totals 1", ("it totals", "not"), [], totals)
        if total.result == "FAIL" and probe.model.support is None:
            total = total._replace(
                detail=f"{total.detail} If y has another range, declare support."
            )
        elif total.result == "pass" and any(site.rule.is_rough for site in sites):
            total = total._replace(detail=f"to {RANGE_TOLERANCE:g}, over the range of the draws")
        yield total
    else:
        yield Finding("density totals 1", "n/a", reason)
    yield _sampler(probe, sites, reason)
    identities = ("score has mean 0", "score variance is the information", "identified")
    if not sites or probe.model.bounds is not None:
        yield from (
            Finding(name, "n/a", reason if sites and reason else _NO_LAW) for name in identities
        )
        return
    directions, names = probe.free
    means, variances = [], []
    for _, _, law, where, _ in sites:
        law = law._replace(mass=law.mass / law.mass.sum())
        score = law.derivatives.score @ directions.T
        bend = -directions @ law.derivatives.hessian @ directions.T
        mean, allowed = law.mean(score)
        means.append(Gap(mean, 0 * mean, allowed, where))
        squares = score[:, :, None] * score[:, None]
        information, size = law.mean(bend)[0], np.sqrt(law.mean(score**2)[0])
        allowed = law.mean(squares - bend)[1] + 1e-6 * np.outer(size, size)
        variances.append(Gap(law.mean(squares)[0], information, allowed, where))
    yield compare(identities[0], ("its mean is", "not"), names, means)
    yield compare(identities[1], ("the variance is", "the information"), names, variances)
    yield _identified(probe)


def _derivatives(probe: Probe) -> Finding:
    """Autodiff is wrong at some special points, so the declared start is tried too."""
    directions, names = probe.free

    def gaps() -> Iterator[Gap]:
        for theta in [probe.space.confine(probe.space.start), *probe.points[:2]]:
            y, rows = probe.observations(theta, 16)
            room = np.minimum(theta - probe.space.low, probe.space.high - theta)
            if not len(rows) or room.min() < 1e-12:
                continue
            _, score, hessian = (part.sum(0) for part in probe.derivatives(theta, y, rows))
            size = np.sqrt(abs(hessian.diagonal()))
            steps = 1e-5 * np.minimum(room, np.where(size > 0, 1 / np.maximum(size, 1e-300), 1.0))
            lengths = np.array([steps[direction != 0].min() for direction in directions])
            differences = []
            for direction, length in zip(directions, lengths, strict=True):
                up, down = (
                    probe.derivatives(theta + s * length * direction, y, rows) for s in (1, -1)
                )
                slope, bend = (
                    (a - b).sum(0) / (2 * length) for a, b in zip(up[:2], down[:2], strict=True)
                )
                differences.append([slope, *directions @ bend])
            found, scale = np.array(differences), 1e-5 / lengths
            if np.isfinite(found).all():
                where = probe.describe(theta)
                yield Gap(directions @ score, found[:, 0], 1e-3 * (scale + abs(found[:, 0])), where)
                allowed = 1e-3 * (np.outer(scale, scale) + abs(found[:, 1:]))
                yield Gap(directions @ hessian @ directions.T, found[:, 1:], allowed, where)

    return compare("autodiff is right", ("autodiff gives", "differences"), names, gaps())


def _sampler(probe: Probe, sites: list[Site], reason: str | None) -> Finding:
    """Pearson's test of the draws, in bins with about equal counts."""
    from scipy import special

    check = "sampler matches density"
    if probe.draw is None or reason is not None:
        indirect = f"{reason}; the next two checks test it on its draws"
        return Finding(check, "n/a", "there is no sampler" if probe.draw is None else indirect)
    for *_, where, law in sites:
        assert law.values is not None and law.cuts is not None and law.draws is not None  # noqa: PT018
        bins = len(law.cuts) + 1
        observed = np.bincount(np.searchsorted(law.cuts, law.draws), minlength=bins)
        expected = (
            DRAWS
            * np.bincount(np.searchsorted(law.cuts, law.values), law.mass, bins)
            / law.mass.sum()
        )
        used = (observed > 0) | (expected > 0)
        with np.errstate(all="ignore"):
            distance = 2 * special.rel_entr(observed, expected).sum()
        if not special.chdtrc(max(used.sum() - 1, 1), max(distance, 0.0)) > _LEAST_PVALUE:
            order = np.argsort(law.values)
            below = np.append(0.0, law.mass[order].cumsum())
            middle = np.append(np.nan, law.values[order])[np.searchsorted(below, below[-1] / 2)]
            detail = (
                f"the draws have median {np.median(law.draws):.4g} and the density {middle:.4g}; "
                f"over {used.sum()} bins G = {distance:.3g}, at {where}. "
                "Is a rate taken for a scale?"
            )
            return Finding(check, "FAIL", detail)
    return Finding(check, "pass", f"on {len(sites) * DRAWS:,} draws")


def _identified(probe: Probe) -> Finding:
    """The rows' scores must span every direction. That shows local identification only."""
    directions, names = probe.free
    flat = None
    for theta in probe.points:
        scores = probe.derivatives(theta, *probe.observations(theta, 4096)).score @ directions.T
        if len(scores) < len(names):
            return Finding("identified", "n/a", "it needs a sampler, or more rows of y")
        scores = scores / np.maximum(abs(scores).max(0), 1e-300)
        _, sizes, turns = np.linalg.svd(np.nan_to_num(scores), full_matrices=False)
        if sizes[-1] > 1e-9 * sizes[0]:
            return Finding("identified", "pass", "locally")
        flat = [name for name, part in zip(names, turns[-1], strict=True) if abs(part) > 1e-6]
    remedy = "Fix one, or remove it."
    return Finding(
        "identified", "FAIL", f"some change of {', '.join(flat or names)} has no effect. {remedy}"
    )
