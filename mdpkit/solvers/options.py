"""What a solve is asked for, and whether an answer meets it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.solvers.proofs.bounded import BoundedValues

DEFAULT_TOLERANCE = 1e-8
SHARE = 0.5
"""The share of the tolerance to aim for. The rest is left for preferring the first tied action."""
_FINEST_WORTH_DECIMALS = 1e-12
ROUNDING = "rounding forbids a tighter proof"


@dataclass(frozen=True, eq=False)
class Options:
    """The aims of one solve. Limits on its time and iterations belong to the `Monitor`."""

    tolerance: float = DEFAULT_TOLERANCE
    """Each value is to be proved to within `tolerance * max(1, |value|)`."""
    is_rough: bool = False
    """Whether only the cheaper proofs are worth trying."""
    is_relative: bool = False
    """Whether a value far below the rewards' rounding matters, as for a PRISM property."""
    is_start_close: bool = False
    """Whether a method's start is a guess of the values, and not just zeros."""
    residual_goal: Array | None = None
    """For a search that no proof follows: the residual that will do in each state."""

    def for_subproblem(self, tolerance: float | None = None) -> Options:
        """The options for another problem that this one gives rise to."""
        return Options(self.tolerance if tolerance is None else tolerance, self.is_rough)

    @property
    def fine_tolerance(self) -> float:
        """The tolerance for what steers a decision, which a loose request must not blur."""
        return min(self.tolerance, DEFAULT_TOLERANCE)

    @property
    def for_decimals(self) -> Options:
        """What floats must miss for decimals to be tried. Mere rounding is not worth their cost."""
        return replace(self, tolerance=max(self.tolerance, _FINEST_WORTH_DECIMALS))

    def allowed(self, values: Array) -> Array:
        """The error that each value may have."""
        # The divisor makes it hold for the true value's size as well as for the reported one's.
        return np.asarray(self.tolerance / (1 + self.tolerance) * np.maximum(1.0, np.abs(values)))

    def shortfall(self, answer: BoundedValues) -> float:
        """How many times too large the worst error is. Up to 1, the tolerance is met."""
        return answer.comm.max_abs(answer.errors / self.allowed(answer.values))

    def is_met(self, answer: BoundedValues, share: float = 1.0) -> bool:
        """Whether every error is within this share of what is allowed."""
        return answer.comm.all((answer.errors <= share * self.allowed(answer.values)).all())

    def is_met_relaxed(self, answer: BoundedValues) -> bool:
        """Whether every error is within the tolerance times the largest finite value."""
        largest = answer.comm.max_abs(answer.values[np.isfinite(answer.values)])
        return answer.comm.max_abs(answer.errors) <= self.tolerance * largest

    def judged(self, answer: BoundedValues, out_of_time: str | None = None) -> BoundedValues:
        """The answer with a failure if, and only if, it misses the tolerance.

        The relaxed tolerance is enough only where more work would not have helped.
        """
        is_cut_short = answer.failure not in (None, ROUNDING)
        if self.is_met(answer) or (not is_cut_short and self.is_met_relaxed(answer)):
            return replace(answer, failure=None)
        return answer if is_cut_short else replace(answer, failure=out_of_time or ROUNDING)
