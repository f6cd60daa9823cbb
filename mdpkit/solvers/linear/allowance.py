"""How long to sweep the factors of a model for its long run, before multiplying them out instead.

Work is counted in sweeps and never in seconds, so that a solve chooses alike on every machine.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdpkit.base.errors import LimitError
from mdpkit.solvers.errors import SweepsFail
from mdpkit.solvers.operators.base import Operator
from mdpkit.solvers.operators.sparse import MatrixOperator, as_matrix

SLOW_MIXING = "the process mixes too slowly"

_SMALL_PRODUCT = 1_000_000
"""With few states and at most this many entries, the product is used without trying sweeps."""
_WORK_PER_ENTRY = 40
"""For each entry of the product, the multiplications that one search by sweeps may spend. Solving
with the product costs several times as much, even if the process mixes quickly."""
_WORK_PER_STATE = 4
"""What a sweep's arithmetic on whole vectors costs, in multiplications of a sparse product."""
_FREE_SWEEPS = 150
"""Any search may take this many, so the product's size is estimated only for a longer one."""
_PATIENCE = 5_000
"""A search ends if its residual has not halved in this many sweeps, and as many as went before."""
_NEAR_ROUNDING = 1e-10
"""Rounding that has added up over many sweeps can keep a residual at this share of the values."""
_SAMPLED_ROWS = 8


def is_product_small(operator: Operator) -> bool:
    """Whether multiplying out, and factorising the result, is cheap whatever the transitions."""
    most_entries = min(_SMALL_PRODUCT, operator.limits.max_transitions)
    n_states, n_rows, _ = operator.whole
    return n_states <= operator.tuning.always_factorised and n_rows * n_states <= most_entries


def multiplied_out(operator: Operator, why: str) -> MatrixOperator:
    """`as_matrix`, with a sentence on why that is needed, should it raise `LimitError`."""
    try:
        return as_matrix(operator)
    except LimitError as error:
        problem = error.problems[0]
        raise LimitError(replace(problem, remedy=f"{why} {problem.remedy}")) from None


@dataclass(frozen=True, eq=False)
class Allowance:
    """What each search on one problem, which has no terminal states, may spend."""

    operator: Operator
    out_of_time: Callable[[], str | None] = lambda: None

    @cached_property
    def most_sweeps(self) -> float:
        """What a fraction of the product's cost buys, or infinity if that is past the limit."""
        operator, rng = self.operator, np.random.default_rng(0)
        policy = operator.policy_operator(operator.offsets[:-1] + rng.integers(operator.row_counts))
        states = np.arange(operator.n_states)
        row_sizes = [
            np.count_nonzero(policy.apply_transpose((states == state).astype(float)))
            for state in rng.choice(states, _SAMPLED_ROWS)
        ]
        entries = float(np.mean(row_sizes)) * operator.n_rows
        if entries > operator.limits.max_transitions:
            return math.inf
        return _WORK_PER_ENTRY * entries / (policy.n_entries + _WORK_PER_STATE * len(states))


class Pace:
    """The progress of one search, which it ends with `SweepsFail` if that is too slow."""

    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self.spent = 0
        """The sweeps so far."""
        self._first_span = self._least_span = math.inf
        self._halved_at, self._nearly_done = 0, False

    def spend(self, sweeps: int = 1) -> None:
        """Count some sweeps."""
        self.spent += sweeps
        if failure := self._allowance.out_of_time():
            raise SweepsFail(failure)
        if self.spent > _FREE_SWEEPS:
            # A search that has most of its digits is cheaper to finish than to throw away.
            most = self._allowance.most_sweeps * (4 if self._nearly_done else 1)
            if self.spent > min(most, 2 * self._halved_at + _PATIENCE):
                raise SweepsFail(SLOW_MIXING)

    def see(self, span: float) -> None:
        """Take note of the span of a residual."""
        if self._first_span == math.inf:
            self._first_span = span
        if span < self._least_span / 2:
            self._least_span, self._halved_at = span, self.spent
            self._nearly_done = span < 1e-3 * self._first_span

    def is_rounding(self, span: float, size: float) -> bool:
        """Whether a residual with this span may be only the rounding of values of this size."""
        return span <= 4 * self._allowance.operator.rounding * size

    def has_stalled(self, span: float, size: float) -> bool:
        """Whether such a residual is at or near its rounding, and no longer falls."""
        if self.is_rounding(span, size):
            return self.spent > 1.1 * self._halved_at + 10
        return span <= _NEAR_ROUNDING * size and self.spent > 2 * self._halved_at + 100
