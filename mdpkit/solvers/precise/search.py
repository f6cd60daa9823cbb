"""Policy iteration on decimals, which takes more digits whenever a policy takes more steps."""

from collections.abc import Callable
from decimal import Decimal, localcontext

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.solvers.linear.lu import factorisation_sweeps
from mdpkit.solvers.operators.sparse import MatrixOperator
from mdpkit.solvers.precise.elimination import OutOfReach, PreciseFactors
from mdpkit.solvers.precise.operator import (
    GUARD_DIGITS,
    ONE,
    ZERO,
    PreciseOperator,
    largest,
    with_digits,
)
from mdpkit.solvers.precise.proof import Bracket

_FIRST_DIGITS = 57
_SPARE_DIGITS = GUARD_DIGITS + 8
_SLACK = 4
"""Rewards are moved by this many times their advantage's error, so that the move outweighs it."""
_SLACK_ATTEMPTS = 6
_DIGITS_THAT_DOUBLE_THE_COST = 250
"""With fewer, the cost of a multiplication is mostly Python's own. It grows with their square."""
_WORK_PER_ENTRY = 6
"""The multiplications that one policy takes for each entry of the matrix, besides elimination."""


class PreciseSearch:
    """The searches on one problem, which share its digits and its allowance of work.

    All of them raise `OutOfReach` once that is spent, or the time is up.
    """

    def __init__(self, floats: MatrixOperator, is_out_of_time: Callable[[], object]) -> None:
        if floats.n_entries > floats.tuning.most_precise_entries:
            raise OutOfReach
        self.floats = floats
        self._is_out_of_time = is_out_of_time
        self._digits, self._work = _FIRST_DIGITS, 0.0

    def bracket(self, leak: Decimal, policy_rows: Array, accuracy: float | Decimal) -> Bracket:
        """A proved bracket at the discount `1 - leak`, from a first policy that is sure to stop.

        Our own rounding adds less than `accuracy` to its width.
        """
        operator, seen = PreciseOperator(self.floats, leak), set[bytes]()
        while (policy := policy_rows.tobytes()) not in seen:
            with localcontext(with_digits(self._digits)):
                factors = self._factorised(operator, policy_rows)
                values = factors.solve(operator.policy_rewards(policy_rows))
                needed = _digits_needed(operator, factors, values, Decimal(accuracy))
                if needed > self._digits:
                    self._digits = needed + needed // 8
                    operator, seen = PreciseOperator(self.floats, leak), set()
                    continue
                seen.add(policy)
                ceiling = _moved(operator, factors, policy_rows, values, side=1)
                advantages = operator.advantages(ceiling)
                excess, greedy_rows = operator.best(advantages.values + advantages.errors)
                if (excess > 0).any():
                    policy_rows = np.where(excess > 0, greedy_rows, policy_rows)
                    continue
                floor = _moved(operator, factors, policy_rows, values, side=-1)
                found = Bracket(floor, ceiling, policy_rows)
                if found.holds(operator):
                    return found
        raise OutOfReach

    def longest_time(self, policy_rows: Array) -> Decimal:
        """The most steps that a policy expects to take, until a state whose row is -1."""
        with localcontext(with_digits(_FIRST_DIGITS)):
            return _longest_time(self._factorised(PreciseOperator(self.floats, ZERO), policy_rows))

    def bias(self, leak: Decimal, policy_rows: Array) -> Array:
        """A policy's bias in floats, given a leak for which `bracket` has found enough digits.

        As the leak vanishes, `leak * V` tends to the gain, and the values of `reward - gain` to the
        bias (Puterman, 1994, section 8.2.2).
        """
        with localcontext(with_digits(self._digits)):
            operator = PreciseOperator(self.floats, leak)
            factors = self._factorised(operator, policy_rows)
            rewards = operator.policy_rewards(policy_rows)
            gains = leak * factors.solve(rewards)
            return factors.solve(rewards - gains).astype(float)

    def _factorised(self, operator: PreciseOperator, policy_rows: Array) -> PreciseFactors:
        if not self._work:
            # An elimination that fills in densely would take all the memory before it is given up.
            policy = self.floats.policy_operator(policy_rows)
            work = factorisation_sweeps(policy) * policy.n_entries
            if work > self.floats.tuning.most_precise_work:
                raise OutOfReach
        self._spend(_WORK_PER_ENTRY * self.floats.n_entries)
        return PreciseFactors(operator, policy_rows, self._spend)

    def _spend(self, multiplications: int) -> None:
        self._work += multiplications * (1 + (self._digits / _DIGITS_THAT_DOUBLE_THE_COST) ** 2)
        if self._work > self.floats.tuning.most_precise_work or self._is_out_of_time():
            raise OutOfReach


def _longest_time(factors: PreciseFactors) -> Decimal:
    return largest(factors.solve(np.full(factors.n_states, ONE)))


def _digits_needed(
    operator: PreciseOperator, factors: PreciseFactors, values: Array, accuracy: Decimal
) -> int:
    """Every step of a policy may add the rounding of its largest value."""
    steps = 1 / operator.leak if operator.leak else _longest_time(factors)
    size = max(largest(values), operator.largest_reward)
    return (steps * size / accuracy).adjusted() + _SPARE_DIGITS if size else 0


def _moved(
    operator: PreciseOperator, factors: PreciseFactors, policy_rows: Array, values: Array, side: int
) -> Array:
    """A policy's values moved just far enough to be its ceiling (`side` 1) or its floor (-1)."""
    has_row = policy_rows >= 0
    own = operator.advantages(values, policy_rows[has_row])
    for _ in range(_SLACK_ATTEMPTS):
        rewards = operator.policy_rewards(policy_rows)
        rewards[has_row] += side * _SLACK * own.errors
        values = factors.solve(rewards)
        own = operator.advantages(values, policy_rows[has_row])
        if (side * own.values + own.errors <= 0).all():
            return values
    raise OutOfReach
