"""How a fit or a test ended."""

import enum


class Status(enum.IntEnum):
    """The outcome of a fit or a test. Batched and traced results hold these as integer arrays."""

    OK = 0
    #: An estimate lies on the edge of its range. It has no standard error and no Wald test.
    EDGE = 1
    #: Coefficients are infinite. LR and score tests are given, and are approximate.
    SEPARATED = 2
    #: The solver stopped without reaching a maximum.
    NOT_CONVERGED = 3
    #: The log-likelihood or its derivatives are not finite at any start that was tried.
    NOT_FINITE = 4
    #: The information is not positive definite where the solver stopped: a ridge or a saddle.
    SINGULAR = 5
    #: The full fit ended below the null fit.
    BELOW_NULL = 6
    #: The expected information could not be computed.
    NO_INFORMATION = 7
    #: The information at the null fit is not positive definite, so there is no score statistic.
    INDEFINITE = 8
    #: The tested parameters are aliased, or the null model already separates the data completely.
    NOTHING_TO_TEST = 9
    #: The data hold NaN, infinity, a value outside the support or an index out of range.
    INVALID_DATA = 10
    #: Autodiff disagrees with finite differences at the reported point.
    BAD_DERIVATIVES = 11
    #: A traced null value lies on the edge of its range, or outside it.
    INVALID_NULL = 12
    #: The information is not finite at the point that was asked for.
    UNDEFINED = 13
    #: No point satisfies a null given as a function, or its Jacobian loses rank there.
    SINGULAR_NULL = 14
    #: This test does not exist for this null or these options.
    NOT_APPLICABLE = 15

    def __str__(self) -> str:
        return self.name.lower()


#: Statuses from this one up are failures: there is no maximum or supremum to report. It is a
#: plain int, which NumPy compares with several times as fast.
FIRST_FAILURE = int(Status.NOT_CONVERGED)
