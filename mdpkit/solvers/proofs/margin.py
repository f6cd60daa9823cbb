"""A bound for each state, by checking a guess of it (as in optimistic value iteration).

The *advantage* of a row is `reward + discount * E[V] - V(s)`. Let a row's *excess* bound its
advantage from above, and for the policy's rows from below too. A *margin* is any `m >= 0` with

    m(s) >= excess(row) + discount * E[m]    for every row of every state s.

Then `T (V + m) <= V + m` and `T_policy (V - m) >= V - m`, so each value is within its margin. It
does not matter where `m` came from. `solvers.refinement` searches for one.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mdpkit.base.arrays import Array, freeze, pieces
from mdpkit.solvers.operators.base import Operator
from mdpkit.solvers.proofs.bounded import BoundedValues, checked_policy, pinned
from mdpkit.solvers.rounding import error_of, inflated


@dataclass(frozen=True, eq=False)
class Estimate:
    """Values held as `base + correction`, which is finer than one float, and their advantages."""

    operator: Operator
    base: Array
    correction: Array
    correction_errors: Array
    advantages: Array
    advantage_errors: Array

    @staticmethod
    def at(operator: Operator, values: Array) -> Estimate:
        """Work out the advantages of any values."""
        values = freeze(pinned(operator, values).copy())  # A search runs while they are held.
        advantages, errors = operator.advantages(values)
        if operator.reward_errors is not None:
            errors += operator.reward_errors
        zeros = freeze(np.zeros(len(values)))
        return Estimate(operator, values, zeros, zeros, freeze(advantages), freeze(errors))

    def corrected(self, step: Array) -> Estimate:
        """The estimate with any step added. The step's advantages add to those so far."""
        step = pinned(self.operator, step, np.zeros(len(step)))
        correction = self.correction + step
        is_large = np.abs(correction) > np.maximum(1.0, np.abs(self.base + correction))
        if self.operator.comm.any(is_large.any()):
            # The base was so far off that its own rounding would swamp the result.
            return Estimate.at(self.operator, self.base + correction)
        advantages, errors = self.operator.advantages(step, self.advantages)
        return Estimate(
            self.operator,
            self.base,
            correction,
            self.correction_errors + error_of(1, correction),
            freeze(advantages),
            freeze(self.advantage_errors + errors),
        )


class MarginProof:
    """The excess of an estimate and a policy, and the check of a margin against it."""

    def __init__(self, estimate: Estimate, policy_rows: Array | None = None) -> None:
        """The policy is by default the greedy one."""
        operator = estimate.operator
        self._estimate = estimate
        if policy_rows is None:
            self.policy_rows = operator.greedy(estimate.advantages)
        else:
            self.policy_rows = checked_policy(operator, policy_rows).copy()
        self.values = estimate.base + estimate.correction
        excess = estimate.advantages.copy()
        chosen = self.policy_rows[self.policy_rows >= 0]
        excess[chosen] = np.abs(excess[chosen])
        for piece in pieces(len(excess)):
            excess[piece] += inflated(estimate.advantage_errors[piece]) + error_of(2, excess[piece])
        self.excess = freeze(excess)

    def prove(self, margin: Array) -> BoundedValues | None:
        """The values with these errors, or None if this is not surely a margin."""
        estimate = self._estimate
        if not is_supersolution(estimate.operator, margin, self.excess):
            return None
        of_sum = error_of(2, self.values) + 2 * estimate.correction_errors
        errors = margin + np.where(estimate.correction != 0, of_sum, 0.0)
        return BoundedValues(self.values, errors, self.policy_rows, comm=estimate.operator.comm)


def is_supersolution(operator: Operator, margin: Array, excess: Array) -> bool:
    """Whether `margin >= 0`, and `margin(s) >= excess + discount * E[margin]` for every row."""
    surplus, errors = operator.advantages(margin, excess)
    surplus += errors
    return operator.comm.all((surplus <= 0).all() and (margin >= 0).all())
