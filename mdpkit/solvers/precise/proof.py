"""Checking a ceiling and a floor in decimals, and rounding them outwards to floats."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.solvers.operators.components import EndComponentProblem
from mdpkit.solvers.precise.operator import PreciseOperator
from mdpkit.solvers.proofs.bounded import BoundedValues, checked_policy
from mdpkit.solvers.rounding import error_of, inflated


@dataclass(frozen=True, eq=False)
class Bracket:
    """A claim that the policy earns at least `floor`, and that none earns more than `ceiling`."""

    floor: Array
    ceiling: Array
    policy_rows: Array

    def holds(self, operator: PreciseOperator) -> bool:
        """Whether no row raises the ceiling, and the policy's rows do not lower the floor."""
        floats = operator.floats
        rows = checked_policy(floats, self.policy_rows)[floats.nonterminal]
        above, below = operator.advantages(self.ceiling), operator.advantages(self.floor, rows)
        is_pinned = (self.floor == operator.terminal_values) & (self.floor == self.ceiling)
        return bool(
            (above.values + above.errors <= 0).all()
            and (below.values - below.errors >= 0).all()
            and (is_pinned | floats.nonterminal).all()
        )

    def bounded_values(self) -> BoundedValues:
        """The middle of a bracket that holds, with its errors."""
        values = ((self.floor + self.ceiling) / 2).astype(float)
        widths = (self.ceiling - self.floor).astype(float)
        errors = np.where(self.policy_rows >= 0, inflated(widths / 2) + error_of(2, values), 0.0)
        return BoundedValues(values, np.nextafter(errors, 2 * errors), self.policy_rows)

    def gains(self, problem: EndComponentProblem, leak: Decimal) -> tuple[Array, Array]:
        """A lower and an upper bound on each component's gain, from a bracket at a discount.

        `T U <= U` says that `reward + E[U] - U <= leak * E[U]` for every row, and the largest item
        on the left bounds the gain. The floor gives the policy's gain a bound in the same way.
        """
        low = (leak * problem.lowest(self.floor)).astype(float)
        high = (leak * problem.highest(self.ceiling)).astype(float)
        return low - error_of(4, low), high + error_of(4, high)
