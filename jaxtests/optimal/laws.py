"""Users' hypotheses: vectors of probabilities, and SciPy's distributions behind one interface."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from jaxtests.base.parameters import SIMPLEX_TOLERANCE
from jaxtests.optimal.logs import LARGE_SHAPE, gamma_log_tail
from jaxtests.support.errors import InputError
from jaxtests.support.probabilities import ROUGH_SUM, checked_totals

Curve = Callable[[np.ndarray], np.ndarray]

#: A discrete law with no distribution function of its own is summed over this many outcomes.
MOST_SUMMED = 2**21
_MOST_LISTED = 2**14


class Law(NamedTuple):
    """A distribution on the real line or on the whole numbers."""

    discrete: bool
    low: float
    high: float
    log_density: Curve
    cdf: Curve
    sf: Curve
    ppf: Curve
    isf: Curve
    quartiles: np.ndarray
    #: Outcomes to look at one by one, because the probabilities may be irregular there.
    atoms: np.ndarray = np.empty(0)
    #: `cdf` and `sf` are known from `-reach` to `reach`.
    reach: float = np.inf

    def mass(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The probability of each `(left, right]`, from the nearer tail."""
        mass, is_upper = np.zeros(len(left)), left >= self.quartiles[1]
        for tail, rows, sign in (self.cdf, ~is_upper, 1), (self.sf, is_upper, -1):
            if rows.any():
                ends, back = np.unique(np.append(left[rows], right[rows]), return_inverse=True)
                at_left, at_right = tail(ends)[back].reshape(2, -1)
                mass[rows] = sign * (at_right - at_left)
        return np.maximum(mass, 0.0)

    def roughness(self) -> float:
        """The rounding error in a continuous law's log-density: 1e-9 for a gamma of shape 1e6."""
        if self.discrete:
            return 0.0
        spots = np.interp([0.2, 0.7, 1.3, 1.8], [0, 1, 2], self.quartiles)[:, None]
        step = np.spacing(np.abs(spots) + 1e9 * np.ptp(self.quartiles))
        wobble = np.abs(np.diff(self.log_density(spots + step * np.arange(12)), 3)).max(1)
        return float(np.nan_to_num(np.median(wobble), posinf=0.0).clip(max=1e-6))


class Finite(NamedTuple):
    """Hypotheses on finitely many outcomes."""

    outcomes: list[Any] | range
    #: One row for each hypothesis.
    mass: np.ndarray


def read_hypotheses(given: Mapping[str, Any]) -> Finite | list[Law]:
    """Check hypotheses, keyed by what a message should call them."""
    if missing := [name for name, value in given.items() if value is None]:
        raise InputError(f"{missing[0]} must be given: probabilities, or a SciPy distribution.")
    is_law = [hasattr(value, "cdf") for value in given.values()]
    if not any(is_law):
        return _finite(given)
    if not all(is_law):
        raise InputError(
            "the hypotheses mix probability vectors with SciPy distributions; give them all in one "
            "form, as with law.pmf(np.arange(count))."
        )
    listed = {name: _listed(law) for name, law in given.items()}
    if all(listed.values()):
        return _finite(listed)
    laws = [_law(name, law) for name, law in given.items()]
    if len({law.discrete for law in laws}) > 1:
        raise InputError(
            "the hypotheses mix discrete and continuous laws, so they have no likelihood ratio: "
            "one observation tells them apart. Give laws of one kind."
        )
    return laws


def _finite(given: Mapping[str, Any]) -> Finite:
    outcomes: list[Any] | range | None = None
    if all(hasattr(value, "items") for value in given.values()):
        tables = {name: dict(value.items()) for name, value in given.items()}
        if any(len(tables[name]) < len(value) for name, value in given.items()):
            raise InputError("a hypothesis lists one outcome twice; give each outcome once.")
        outcomes = list(dict.fromkeys(key for table in tables.values() for key in table))
        given = {name: [table.get(key, 0.0) for key in outcomes] for name, table in tables.items()}
    for name, value in given.items():
        # Counted values come with the commonest first, which is not the order of a plain vector.
        if hasattr(value, "iloc") and list(value.index) != list(range(len(value))):
            raise InputError(
                f"{name} labels its outcomes, but another hypothesis does not. Give each as a "
                "Series or a dict, or pass .to_numpy() to pair the outcomes by position."
            )
    rows = [_probabilities(name, value, outcomes) for name, value in given.items()]
    for name, row in zip(given, rows, strict=True):
        if len(row) != len(rows[0]):
            raise InputError(
                f"{next(iter(given))} has {len(rows[0]):,} outcomes but {name} has {len(row):,}; "
                "list the same outcomes in each, with 0 for an impossible one."
            )
    return Finite(outcomes or range(len(rows[0])), np.stack(rows))


def _probabilities(name: str, given: Any, outcomes: list[Any] | range | None) -> np.ndarray:
    array = np.asarray(given) if _is_rectangular(given) else np.empty(())
    if array.ndim != 1 or array.dtype.kind not in "fiuO" or not _is_rectangular(array, float):
        raise InputError(
            f"{name} must be a flat vector of probabilities, a dict of them (if every hypothesis "
            f"is one), or a frozen SciPy distribution such as stats.poisson(5); got {given!r:.60}."
        )
    vector = array.astype(np.float64)
    # A small level is spent in the tails, so little of them may be missing.
    tolerance = ROUGH_SUM if array.dtype == np.float32 else SIMPLEX_TOLERANCE
    checked_totals(vector, name, tolerance, outcomes)
    return vector


def _is_rectangular(given: Any, dtype: type | None = None) -> bool:
    try:
        np.asarray(given, dtype)
    except (TypeError, ValueError):
        return False
    return True


def _listed(law: Any) -> dict[float, float]:
    """The probabilities of a law made by `rv_discrete(values=...)`; nothing for any other."""
    family = getattr(law, "dist", law)
    if not hasattr(family, "xk"):
        return {}
    outcomes = family.xk + (law.support()[0] - family.xk[0])
    return dict(zip(outcomes.tolist(), family.pk.tolist(), strict=True))


def _law(name: str, law: Any) -> Law:
    family = getattr(law, "dist", law)
    if getattr(law, "numargs", 0):
        raise InputError(f"{name} lacks its parameters; freeze it, as in stats.poisson(5).")
    if not hasattr(law, "support") or np.ndim(law.support()[0]):
        raise InputError(
            f"{name} must be one distribution of one number. For observations with several parts, "
            "write a jt.Model and pass h0= and h1=."
        )
    low, high = map(float, law.support())
    if not low <= high:
        raise InputError(f"{name} has impossible parameters: SciPy gives it no support.")
    # SciPy's newer classes, such as stats.Normal and stats.Mixture, rename three methods.
    is_new = hasattr(law, "ccdf")
    sf, ppf, isf = (law.ccdf, law.icdf, law.iccdf) if is_new else (law.sf, law.ppf, law.isf)
    discrete = hasattr(law, "pmf") and (not is_new or bool(law.pmf(law.median()) > 0))
    atoms = np.array(list(_listed(law)), float)
    if discrete and any(np.any(np.floor(value) != value) for value in (low, high, atoms)):
        raise InputError(
            f"{name} has outcomes that are not whole numbers; give every hypothesis as a dict from "
            "outcomes to probabilities."
        )
    if isinstance(family, stats.rv_discrete) and type(family)._cdf is stats.rv_discrete._cdf:
        return _summed(name, law, low, high)
    quartiles = ppf(np.array([0.25, 0.5, 0.75]))
    if not np.isfinite(quartiles).all() and not is_new:
        # SciPy's search gives up on a huge Poisson mean, and a rough answer will do.
        quartiles = np.round(law.mean() + law.std() * np.array([-0.67, 0.0, 0.67]))
    if not np.isfinite(quartiles).all():
        raise InputError(f"SciPy cannot find the quartiles of {name}; check its parameters.")
    log_density = law.logpmf if discrete else law.logpdf
    read = Law(discrete, low, high, log_density, law.cdf, sf, ppf, isf, quartiles, atoms)
    if isinstance(family, stats.rv_continuous) and type(family)._sf is stats.rv_continuous._sf:
        return _trimmed(read)
    is_gamma = getattr(family, "name", None) in ("poisson", "gamma", "erlang", "chi2")
    return _mended(read, law) if is_gamma else read


def _trimmed(law: Law) -> Law:
    """End an upper tail that is `1 - cdf` before it turns to noise or its quadrature fails."""
    steps = np.ptp(law.quartiles) * 1.2 ** np.arange(200)
    counts = np.log(steps) + law.log_density(law.quartiles[2] + steps) > math.log(1e-12)
    far = law.quartiles[2] + 1.2 * steps[counts].max(initial=steps[0])
    if abs(law.sf(far)) > 1e-7:
        return law
    return law._replace(sf=lambda x: np.where(x < far, law.sf(np.minimum(x, far)), 0.0))


def _mended(read: Law, law: Any) -> Law:
    """Replace the tail that SciPy gets wrong in a law built on the incomplete gamma function."""
    mean, variance = law.mean() - read.low, law.var()
    if mean**2 <= LARGE_SHAPE * variance:
        return read
    below = np.vectorize(lambda a, x: math.exp(gamma_log_tail(a, max(x, 0), False)), otypes="d")
    if read.discrete:
        return read._replace(sf=lambda k: below(np.minimum(k - read.low + 1, 2 * mean), mean))
    return read._replace(cdf=lambda x: below(mean**2 / variance, (x - read.low) * mean / variance))


def _summed(name: str, law: Any, low: float, high: float) -> Law:
    """Sum the probabilities once. SciPy would do so for every point, however far out."""
    if low == -np.inf:
        raise InputError(f"{name} has neither a lowest outcome nor a _cdf method; give it one.")
    count = int(min(high - low + 1, MOST_SUMMED))
    pmf = law.pmf(low + np.arange(min(count, 1024)))
    while len(pmf) < count and (pmf.sum() < 1 - SIMPLEX_TOLERANCE or pmf[-16:].any()):
        pmf = np.append(pmf, law.pmf(low + np.arange(len(pmf), min(4 * len(pmf), count))))
    is_whole = len(pmf) < MOST_SUMMED
    rest = 0.0 if is_whole else max(1 - pmf.sum(), 0.0)
    _probabilities(name, np.append(pmf, rest), None)
    below = np.concatenate([[0.0], np.cumsum(pmf), [1.0]])
    above = np.append(np.cumsum(np.append(pmf, rest)[::-1])[::-1], 0.0)

    def lookup(table: np.ndarray) -> Curve:
        return lambda x: table[np.clip(x - low + 1, 0, len(pmf) + 1).astype(int)]

    quartiles = low + np.minimum(np.searchsorted(below[1:], [0.25, 0.5, 0.75]), len(pmf) - 1)
    atoms = low + np.flatnonzero(pmf)[:_MOST_LISTED]
    reach = np.inf if is_whole else low + len(pmf) - 1
    curves = law.logpmf, lookup(below), lookup(above), law.ppf, law.isf
    return Law(True, low, high, *curves, quartiles, atoms, reach)
