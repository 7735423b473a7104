"""The table and figures of a custom study."""

import math

from jaxtests.front.sweeps import figures, rejections
from jaxtests.front.sweeps.results import Findings, Presentation
from jaxtests.support.tables import Table

_FIGURES = {
    "size": ("Size", "How often each p-value reaches the level when the null is true."),
    "rejection": ("Rejection rate", "How often each p-value reaches the level."),
    "rate": ("Rate", "How often each output is true."),
    "coverage": ("Coverage", "How often each interval holds its target."),
    "width": ("Width", "The mean width of each interval."),
    "bias": ("Bias", "The mean of each estimate, less its target."),
    "rmse": ("RMSE", "The root mean squared error of each estimate."),
    "mean": ("Mean", "The mean of each output that has no target."),
}


def present(findings: Findings) -> Presentation:
    rows = findings.rows
    targeted = rows["output"][rows["measure"] == "bias"]
    rows = rows[(rows["measure"] != "mean") | ~rows["output"].isin(targeted)]
    drawn, sections = rows.assign(line=rows["output"], nominal=rows["alpha"]), []
    for measure, (heading, text) in _FIGURES.items():
        is_size, is_test = measure == "size", measure in ("size", "rejection")
        own = drawn[drawn["size_flag"].notna() if is_size else drawn["measure"] == measure]
        if len(own) and (is_size or own["size_flag"].isna().any()):
            label = heading if heading.isupper() else heading.lower()
            own = own if is_test else own.drop(columns="nominal")
            sections.append(
                figures.curves(findings, heading, text, own, label, ("alpha",) * is_test)
            )

    columns = rejections.places(findings, rows) | {"output": rows["output"].tolist()}
    columns["measure"] = [
        measure if math.isnan(alpha) else f"{measure} at {alpha:g}"
        for measure, alpha in zip(rows["measure"], rows["alpha"], strict=True)
    ]
    columns["value (se)"] = [
        rejections.marked(f"{value:.4g}" + ("" if math.isnan(se) else f" ({se:.2g})"), flag)
        for value, se, flag in zip(rows["value"], rows["se"], rows["size_flag"], strict=True)
    ]
    notes = [f"Over {findings.replicates()} replicates a cell."]
    notes += [rejections.FLAG_NOTE] * bool(rows["size_flag"].notna().any())
    if rows["failed"].any():
        columns |= {"failed": rows["failed"].tolist(), "if they all count": rows["high"].tolist()}
        notes.append(
            "A replicate fails if its output is NaN, or an estimate is infinite. Rates are over "
            f"all replicates, and other figures over the rest. {rejections.replay_hint(rows)}"
        )
    return Presentation([Table("Results", columns, notes)], sections)
