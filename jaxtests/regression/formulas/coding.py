"""How a factor becomes columns: its levels, and their contrasts or weights of evidence."""

import dataclasses
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
from formulaic.transforms import contrasts as formulaic_contrasts

from jaxtests.regression.formulas.expressions import Expression, Numeric
from jaxtests.regression.formulas.frames import Frame
from jaxtests.regression.formulas.levels import Categorical, Level, compact, positions_of
from jaxtests.support.errors import InputError, listing, unknown

#: A factor with this many levels takes about a minute for each pass over 100,000 rows.
MOST_LEVELS = 5000
_FEWEST_IDENTIFIERS = 100


class Choices(NamedTuple):
    """The coding of factors whose own term does not say."""

    coding: Literal["treatment", "effect"] = "treatment"
    #: A reference level by column or factor name.
    ref_levels: Mapping[str, Level] = {}


class Tally(NamedTuple):
    """The rows to learn from. `events` is known for a binomial response, among `counts` trials."""

    rows: np.ndarray | slice
    counts: np.ndarray | None = None
    events: np.ndarray | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Factor:
    """An expression with what was learned about it. `levels` is None if it is numeric."""

    expression: Expression
    #: What follows the factor's name in the name of each of its columns.
    suffixes: tuple[str, ...]
    levels: tuple[Level, ...] | None = None
    #: A row for each column, and an entry for each level.
    coding: np.ndarray | None = None
    is_woe: bool = False
    counts: np.ndarray | None = None
    events: np.ndarray | None = None

    @property
    def name(self) -> str:
        return self.expression.name

    def values(
        self, found: Numeric | Categorical, frame: Frame, rows: np.ndarray | slice
    ) -> np.ndarray:
        """Numbers, columns-first; or each row's position in `levels`, with -1 for missing."""
        if isinstance(found, Numeric) != (self.levels is None):
            kind = "numbers" if self.levels is None else "a factor"
            raise InputError(f"{self.name} must be {kind}, as it was in the fit.")
        if isinstance(found, Numeric):
            return np.broadcast_to(found.values, (len(self.suffixes), frame.count))
        assert self.levels is not None
        positions = np.append(positions_of(found.levels, self.levels), -1)
        if np.array_equal(positions[:-1], np.arange(len(found.levels))):
            return found.codes
        codes = compact(positions, len(self.levels))[found.codes]
        unseen = np.arange(frame.count)[rows][((codes < 0) & (found.codes >= 0))[rows]]
        if len(unseen):
            others = f" ({len(unseen):,} rows have such levels)" if len(unseen) > 1 else ""
            raise InputError(
                f"{self.name} has the level {found.levels[found.codes[unseen[0]]]!r} in "
                f"{frame.place(unseen[0])}{others}, which no row of the fit had. Recode it to one "
                f"of {listing(self.levels)}, or refit with it."
            )
        return codes


def learn(
    expression: Expression, found: Numeric | Categorical, tally: Tally, choices: Choices
) -> Factor:
    if isinstance(found, Numeric):
        return Factor(expression, found.suffixes)
    codes, size = found.codes[tally.rows], len(found.levels)
    counts = np.bincount(codes, tally.counts, size)
    used = np.flatnonzero(counts)
    if len(used) > MOST_LEVELS or len(used) > max(
        _FEWEST_IDENTIFIERS, len(codes) / 2, counts.sum() / 2
    ):
        raise InputError(
            f"{expression.name} has {len(used):,} levels in {len(codes):,} rows, so it looks like "
            f"an identifier, and each level would take a column. Leave it out, or group its levels "
            f"(a factor may have {MOST_LEVELS:,}, with two rows each on average)."
        )
    levels, counts = [found.levels[at] for at in used.tolist()], counts[used].astype(np.float64)
    events = None if tally.events is None else np.bincount(codes, tally.events, size)[used]
    if found.woe:
        if events is None:
            raise InputError(f"{expression.name}: woe=True needs a binomial response.")
        coding, suffixes = weights_of_evidence(counts, events)[None], ("",)
    else:
        coding, suffixes = _contrasts(expression, found, levels, choices)
    return Factor(expression, suffixes, tuple(levels), coding, found.woe, counts, events)


def weights_of_evidence(counts: np.ndarray, events: np.ndarray) -> np.ndarray:
    """log(share of non-events / share of events). A level that lacks either gets a half of each."""
    others = counts - events
    half = 0.5 * ((events <= 0) | (others <= 1e-12 * counts))
    with np.errstate(all="ignore"):
        return np.log((others + half) / others.sum() / ((events + half) / events.sum()))


def _contrasts(
    expression: Expression, found: Categorical, levels: list[Level], choices: Choices
) -> tuple[np.ndarray, tuple]:
    kind, ref = found.contrasts, found.ref
    if kind is None:
        effect = choices.coding == "effect"
        kind = (
            formulaic_contrasts.SumContrasts if effect else formulaic_contrasts.TreatmentContrasts
        )
    kind = kind() if isinstance(kind, type) else kind
    if not isinstance(kind, formulaic_contrasts.Contrasts):
        raise InputError(
            f"{expression.name}: the second argument must be a coding such as Sum. For a reference "
            "level, write ref='B'."
        )
    if ref is None and isinstance(getattr(kind, "base", None), str | int | float):
        ref = kind.base  # type: ignore[attr-defined]
    for name in (expression.name, *expression.columns):
        ref = choices.ref_levels.get(name) if ref is None else ref
    order = list(range(len(levels)))
    if ref is not None:
        (position,) = positions_of([ref], levels)
        if position < 0:
            raise InputError(f"{expression.name} has an {unknown('reference level', ref, levels)}")
        if isinstance(kind, formulaic_contrasts.TreatmentContrasts):
            kind = formulaic_contrasts.TreatmentContrasts(levels[position])
        else:
            order.append(order.pop(position))
    if len(levels) == 1:
        # One level is a constant: a column of zeros, which is then named as aliased.
        return np.zeros((1, 1)), (f"[{levels[0]}]",)
    ordered = [levels[at] for at in order]
    coding = np.empty((len(levels) - 1, len(levels)))
    coding[:, order] = kind.get_coding_matrix(ordered).to_numpy().T
    pattern = kind.get_factor_format(ordered)
    fields = kind.get_coding_column_names(ordered)
    return coding, tuple(pattern.format(name="", field=field) for field in fields)
