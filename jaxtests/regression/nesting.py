"""`anova`: the LR test of one fit inside another."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxtests.base.matrix import Matrix
from jaxtests.inference.linear.rank import find_basis
from jaxtests.regression.analysis import Analysis, Statistic, analyse
from jaxtests.regression.fits import GlmFit
from jaxtests.regression.fitting import analysis_of
from jaxtests.support.errors import InputError, SeparationError, listing
from jaxtests.support.tables import Table, Tabular


@dataclasses.dataclass(frozen=True, repr=False)
class NestedTest(Tabular):
    """The LR test of one fit inside another."""

    statistic: float
    df: int
    log_pvalue: float
    reference: str
    #: The rows that only the smaller fit had. It was refitted without them.
    dropped: int
    notes: Sequence[str]

    @property
    def pvalue(self) -> float:
        return float(np.exp(self.log_pvalue))

    def table(self) -> Table:
        columns = {
            name: [getattr(self, name)] for name in ("statistic", "df", "pvalue", "log_pvalue")
        }
        return Table(f"LR test of nested fits, p-value from {self.reference}", columns, self.notes)


def anova(first: GlmFit, second: GlmFit, /) -> NestedTest:
    """The LR test of two fits, in either order, after checking that one is nested in the other.

    If the larger fit dropped rows for missing values, the smaller is refitted without them.
    """
    smaller, larger = sorted(map(analysis_of, (first, second)), key=lambda a: a.estimate.rank)
    test, dropped = _nested_lr(smaller, larger)
    notes = [
        f"The smaller model was refitted without the {dropped:,} rows that the larger lacks."
    ] * (dropped > 0)
    notes += ["The data are separated, so the test is approximate."] * (
        larger.estimate.asymptote is not None
    )
    reference = "F" if larger.model_df < np.inf else "chi-square"
    return NestedTest(
        float(test.statistic), int(test.df), float(test.log_pvalue), reference, dropped, notes
    )


def _nested_lr(smaller: Analysis, larger: Analysis) -> tuple[Statistic, int]:
    """The LR test, and how many of the smaller fit's rows it had to leave out."""
    small, large = smaller.study, larger.study
    kinds = [
        (s.settings.family, s.settings.firth, s.settings.alpha, s.settings.dispersion)
        for s in (small, large)
    ]
    if kinds[0] != kinds[1]:
        raise InputError(
            "the fits differ in family, link, firth, alpha or dispersion, so they are not nested."
        )
    dropped = small.matrix.count - large.matrix.count
    if small.frame.count == large.frame.count and dropped > 0:
        shared = np.isin(small.positions, large.positions)
        small = small.on(np.flatnonzero(shared))
    same = [
        np.array_equal(getattr(small.response, f), getattr(large.response, f))
        for f in ("y", "weights")
    ]
    if not all(same) or (
        small.frame.count == large.frame.count
        and not np.array_equal(small.positions, large.positions)
    ):
        raise InputError(
            f"the fits are not on the same rows ({smaller.study.matrix.count:,} and "
            f"{large.matrix.count:,}), or differ in their response or weights. "
            "Fit both to one data set."
        )
    shift = np.zeros(large.matrix.count)
    for sign, offset in ((1, small.response.offset), (-1, large.response.offset)):
        shift = shift if offset is None else shift + sign * offset
    offsets = Matrix((shift[None],), len(shift))
    both = large.matrix.beside(small.matrix).beside(offsets)
    inside = find_basis(both, large.response.weights).aliased[large.matrix.width :]
    if not inside.all():
        names = [name for term in small.terms for name in term.columns] + ["the offset"]
        outside = listing(name for name, is_in in zip(names, inside, strict=True) if not is_in)
        raise InputError(f"the fits are not nested: the larger model cannot reproduce {outside}.")
    spent = max(sum(t.spent_df for t in large.terms) - sum(t.spent_df for t in small.terms), 0)
    if large.settings.firth:
        if shift.any():
            raise InputError("Firth fits can be compared only with equal offsets.")
        joined = dataclasses.replace(large, matrix=small.matrix.beside(large.matrix))
        tested = np.arange(small.matrix.width, joined.matrix.width)
        test = Analysis(joined, larger.estimate).lr_of(tested, spent)
    else:
        test = larger.lr_against(analyse(small) if dropped else smaller, spent)
    if test.df == 0:
        raise InputError("the fits are the same model, so there is nothing to test.")
    if np.isnan(test.statistic) and larger.estimate.separates_completely:
        raise SeparationError(
            "the smaller model already separates the data completely, "
            "so there is nothing left to test."
        )
    return test, dropped
