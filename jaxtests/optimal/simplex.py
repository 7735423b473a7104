"""The one call to the solver of linear programs."""

from typing import Any

from scipy import optimize

from jaxtests.support.errors import FitError

#: The solver's tolerances are absolute, so each program scales its own variables.
TOLERANCE = 1e-10


def minimise(costs: Any, rows: Any, limits: Any, bounds: Any, *, presolve: bool, fewer: str) -> Any:
    """SciPy's answer for the least `costs @ x` with `rows @ x <= limits`, at a vertex."""
    options = {f"{side}_feasibility_tolerance": TOLERANCE for side in ("primal", "dual")}
    answer = optimize.linprog(
        costs,
        rows,
        limits,
        bounds=bounds,
        method="highs-ds",
        options={"presolve": presolve, **options},
    )
    if not answer.success:
        raise FitError(f"the linear program failed ({answer.message}); use fewer {fewer}.")
    return answer
