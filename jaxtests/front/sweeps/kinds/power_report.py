"""The tables and figures of a power study."""

from typing import Any

import pandas as pd

from jaxtests.front.sweeps import figures, rejections
from jaxtests.front.sweeps.results import Findings, Presentation, Section
from jaxtests.support import plots
from jaxtests.support.tables import Table


def present(findings: Findings) -> Presentation:
    rows, shown = findings.rows, Presentation([], [])
    if "rate" in rows:
        shown.tables.append(_rates_table(findings))
        shown.sections.extend(_rate_sections(findings))
    for name in [c.removeprefix("mean.") for c in rows.columns if c.startswith("mean.")]:
        own = {c: c.removesuffix(f".{name}") for c in rows.columns if c.partition(".")[2] == name}
        own = {c: measure for c, measure in own.items() if c not in findings.outline.columns}
        renamed = rows.rename(columns=own)
        shown.tables.append(_estimates_table(findings, name, renamed))
        shown.sections.extend(_estimate_sections(findings, name, renamed))
    return shown


def _by_test(rows: pd.DataFrame) -> dict[Any, pd.DataFrame]:
    return dict(iter(rows.groupby("test", sort=False)))


def _rates_table(findings: Findings) -> Table:
    """One row for each cell and level, with the tests side by side."""
    rows, by_test = findings.rows, _by_test(findings.rows)
    first = by_test["lr"]
    columns = rejections.places(findings, first) | rejections.measures(first)
    columns |= {"alpha": first["alpha"].tolist()} | rejections.side_by_side(by_test, "rate")
    notes = [
        f"Over {findings.replicates()} replicates a cell, with critical values from "
        f"{'; '.join(rows['reference'].unique())}.",
        f"Score test information: {'; '.join(rows['score_information'].unique())}.",
    ]
    if "null_true" not in rows:
        notes.append("To tell sizes from powers, give generator.targets for what the null fixes.")
    elif rows["null_true"].any():
        notes.append(rejections.FLAG_NOTE)
    if rows["failed"].any():
        notes.append(
            "Where replicates gave no statistic, the range runs from none of them rejecting to "
            f"all. {rejections.replay_hint(rows)}"
        )
    return Table("Rejection rates", columns, notes)


def _rate_sections(findings: Findings) -> list[Section]:
    rows, varied = findings.rows, findings.varied()
    tested = findings.with_zipped(findings.outline.about["tested"])
    curves = findings.numeric(varied)
    is_size = rows["null_true"].astype(bool) if "null_true" in rows else rows["cell"] < 0
    sizes, sections = rows[is_size], []
    if len(sizes):
        along = next((column for column in curves if column not in tested), "n")
        facets = [column for column in varied if column not in tested]
        sections.append(_section(findings, "size", _worst_size(sizes), sizes, along, facets))
    if len(sizes) < len(rows):
        effects = [column for column in curves if column in tested]
        measure, text = "rejection rate", "How often each test rejects."
        if "null_true" in rows:
            measure, text = (
                "power",
                (
                    "How often each test rejects a false null. A test that rejects true nulls too "
                    "often gains power unfairly."
                ),
            )
        rates, along = rows if effects else rows[~is_size], [*effects, *curves, "n"][0]
        sections.append(_section(findings, measure, text, rates, along, varied))
    return sections


def _worst_size(sizes: pd.DataFrame) -> str:
    worst = sizes.iloc[int((sizes["rate"] / sizes["alpha"] - 1).abs().argmax())]
    return (
        f"How often each test rejects a true null. Furthest from its level is the "
        f"{plots.label(worst['test'])} test at n = {worst['n']:,}: {worst['rate']:.2%} "
        f"(standard error {worst['se']:.2%}) against a nominal {100 * worst['alpha']:g}%."
    )


def _section(
    findings: Findings, measure: str, text: str, rates: pd.DataFrame, along: str, varied: list[str]
) -> Section:
    def draw(ax: Any, panel: pd.DataFrame) -> None:
        plots.rate_curves(ax, panel, along, nominal=float(panel["alpha"].iloc[0]))
        figures.label_axes(ax, panel, along, measure)
        if measure == "size":
            rejections.ring_flagged(ax, panel, along, "rate")
        elif measure == "power":
            ax.set_ylim(0, 1.02)

    beside = findings.with_zipped([along])
    facets = findings.with_zipped([column for column in varied if column not in beside])
    text += findings.hidden_by(along)
    return Section(measure.capitalize(), text, rates, [*facets, "alpha"], draw)


def _estimates_table(findings: Findings, name: str, rows: pd.DataFrame) -> Table:
    by_test = _by_test(rows)
    first = by_test["lr"]
    columns = rejections.places(findings, first)
    for measure in [m for m in ("bias", "rmse") if m in rows] or ["mean"]:
        pairs = zip(first[measure], first[f"{measure}_se"], strict=True)
        columns[f"{measure} (se)"] = [f"{value:.4g} ({se:.2g})" for value, se in pairs]
    columns["sd"] = [float(f"{sd:.4g}") for sd in first["sd"]]
    notes = []
    if first["missing"].any():
        columns["missing"] = first["missing"].tolist()
        notes.append("These figures leave out the replicates with no finite estimate: missing.")
    if "coverage" in rows:
        columns["level"] = (1 - first["alpha"]).tolist()
        for test, own in by_test.items():
            own = own.assign(high=own["coverage"] + own["coverage_failed"] / own["reps"])
            columns[f"{test} coverage (se)"] = rejections.shown(
                own, "coverage", "coverage_se", "high", "coverage_failed", ""
            )
        notes.append(
            "Each interval inverts that two-sided test; the LR test's is the profile interval. A "
            "replicate with no interval counts as a miss, and the range runs to all covering."
        )
    return Table(f"Estimates of {name}", columns, notes)


def _estimate_sections(findings: Findings, name: str, rows: pd.DataFrame) -> list[Section]:
    once = rows.drop(columns="size_flag", errors="ignore").drop_duplicates("cell")
    measures = [m for m in ("bias", "rmse") if m in rows] or ["mean"]
    lines = pd.concat(
        once.assign(value=once[m], se=once[f"{m}_se"], line="RMSE" if m == "rmse" else m)
        for m in measures
    )
    text = "The maximum-likelihood estimate, over the replicates that have a finite one."
    heading = f"{'Error' if 'bias' in rows else 'Mean'} of {name}"
    sections = [figures.curves(findings, heading, text, lines, heading.split()[0].lower())]
    if "coverage" in rows:
        lines = rows.drop(columns="size_flag", errors="ignore").assign(
            value=rows["coverage"],
            se=rows["coverage_se"],
            high=rows["coverage"] + rows["coverage_failed"] / rows["reps"],
            nominal=1 - rows["alpha"],
            line=rows["test"].map(plots.label),
        )
        text = "How often the interval that inverts each test holds the truth."
        sections.append(
            figures.curves(findings, f"Coverage of {name}", text, lines, "coverage", ("alpha",))
        )
    return sections
