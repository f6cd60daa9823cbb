"""The bounds that cost one backup. Write `g` for the discount, and `d = T V - V` for the residual.

**Span** (MacQueen, 1966), for `g < 1`. Adding a constant `c` to `V` adds `g c` to `T V`, so

    T V + g min(d) / (1 - g)  <=  V*  <=  T V + g max(d) / (1 - g).

**Relative**, where every step loses. Let `C` be the largest terminal value, or 0 if that is more,
and let `loss(s) = (1 - g) C - max reward` be the least that a step from `s` loses against it. If
`|d| <= e * loss` everywhere, each value is within `e / (1 - e)` of its distance below `C`. This
holds at discount 1 too.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdpkit.base.arrays import Array, freeze
from mdpkit.solvers.operators.base import Backup, Operator
from mdpkit.solvers.proofs.bounded import BoundedValues, checked_policy, pinned, unproved
from mdpkit.solvers.rounding import error_of, inflated

_ASSUMED_STEPS = 1e4
"""Where neither bound applies, a prediction assumes that residuals add up over this many steps."""


@dataclass(frozen=True, eq=False)
class ResidualBounds:
    """The span bound and the relative bound for one problem."""

    operator: Operator

    @property
    def applies(self) -> bool:
        """Whether either bound can be finite. If not, only a margin can prove anything."""
        return self.operator.discount < 1 or self._inverse_losses is not None

    def prove(self, values: Array, policy_rows: Array | None = None) -> BoundedValues:
        """Bounds from any values, for the optimum and for a policy: by default the greedy one.

        It takes whichever bound is tighter. The span bound also improves the values.
        """
        operator = self.operator
        values = pinned(operator, values)
        backup = operator.full_backup(values)
        if not backup.size < math.inf:
            return unproved(operator, operator.terminal_values)
        if policy_rows is None:
            return self._bounded(backup, backup.greedy_rows)
        return self._bounded_with(backup, checked_policy(operator, policy_rows))

    def _bounded(self, backup: Backup, policy_rows: Array) -> BoundedValues:
        """The bounds for an operator whose backup this is, and which takes these rows in it."""
        share = self._relative_error(backup)
        if share < self._span_share(backup):
            values = backup.values
            errors = inflated(share) * np.abs(self._ceiling - values)
        else:
            shift, error = self._span(backup)
            values = backup.new_values + shift
            errors = np.full(len(values), error)
        nonterminal = self.operator.nonterminal
        values = np.where(nonterminal, values, self.operator.terminal_values)
        errors = np.where(nonterminal, errors, 0.0)
        return BoundedValues(values, errors, policy_rows, comm=backup.comm)

    def _bounded_with(self, backup: Backup, policy_rows: Array) -> BoundedValues:
        """An interval that holds both the optimum's own interval and the policy's."""
        optimal = self._bounded(backup, backup.greedy_rows)
        induced = ResidualBounds(self.operator.restricted(policy_rows))
        own = induced.prove(backup.values)
        reach = inflated(np.abs(own.values - optimal.values) + own.errors)
        return replace(optimal, errors=np.maximum(optimal.errors, reach), policy_rows=policy_rows)

    def largest_error(self, values: Array) -> float:
        """A proven bound on the largest error that `prove` could leave, for showing progress."""
        backup = self.operator.full_backup(pinned(self.operator, values))
        error = self._span(backup)[1]
        share = self._relative_error(backup)
        if share < math.inf:
            error = min(error, inflated(share * (backup.size + self._ceiling)))
        return error if error < math.inf else math.inf

    # Predictions. They take a backup on trust, and say only when a proof is worth trying.

    def shortfall(self, backup: Backup, tolerance: float) -> float:
        """About how many times smaller the residual must become for the tolerance to be proved."""
        if not self.applies:
            return backup.relative_residual * _ASSUMED_STEPS / tolerance
        return min(self._span_share(backup), inflated(self._loss_share(backup))) / tolerance

    def residual_goal(self, states: Array, values: Array, tolerance: float) -> Array | float:
        """Residuals in these states, which have these values, that are small enough."""
        if self._inverse_losses is not None:
            return tolerance / self._inverse_losses[states]
        if self.operator.discount < 1:
            return tolerance * (1 - self.operator.discount)
        return tolerance / _ASSUMED_STEPS * np.maximum(1.0, np.abs(values))

    # The two formulas

    def _noise(self, backup: Backup) -> float:
        """How far the new values and the residual can be from their exact values."""
        return self.operator.rounding * backup.size + self.operator.largest_reward_error

    def _span(self, backup: Backup) -> tuple[float, float]:
        """A shift and an error: every optimal value is within the error of `T V` plus the shift."""
        discount = self.operator.discount
        if discount == 1:
            return 0.0, math.inf
        low, high = backup.extremes
        future = discount / (1 - discount)
        shift, half_width = future * (low + high) / 2, future * (high - low) / 2
        # Each of these two takes six operations at most, counting the sum that it goes into.
        own_rounding = error_of(12, future * backup.residual_norm + backup.size)
        return shift, half_width + inflated(self._noise(backup) / (1 - discount)) + own_rounding

    def _span_share(self, backup: Backup) -> float:
        """The span bound's error relative to the smallest value, or to 1 if that is more."""
        shift, error = self._span(backup)
        if error == math.inf:
            return error
        sizes = np.abs(backup.new_values + shift)
        smallest = float(np.min(sizes, where=self.operator.nonterminal, initial=np.inf))
        return error / max(1.0, backup.comm.min(smallest))

    @cached_property
    def _ceiling(self) -> float:
        return self.operator.comm.max(float(self.operator.terminal_values.max(initial=0.0)))

    @cached_property
    def _inverse_losses(self) -> Array | None:
        """`1 / loss` by state, or None unless every step loses."""
        operator = self.operator
        if operator.comm.any(operator.rewards.max(initial=-1.0) >= 0):
            return None
        highest = operator.rewards
        if operator.reward_errors is not None:
            highest = highest + operator.reward_errors
        losses = (1 - operator.discount) * self._ceiling - operator.best(highest, -np.inf)
        return freeze(1 / losses) if operator.comm.all((losses > 0).all()) else None

    def _loss_share(self, backup: Backup) -> float:
        """The `e` of the relative bound."""
        if self._inverse_losses is None:
            return math.inf
        residuals = np.abs(backup.residual) + self._noise(backup)
        return backup.comm.max_abs(residuals * self._inverse_losses)

    def _relative_error(self, backup: Backup) -> float:
        share = self._loss_share(backup)
        return share / (1 - share) if share < 0.5 else math.inf
