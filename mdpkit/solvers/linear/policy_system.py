"""A policy's linear system, `(I - discount * P) x = b`. With its rewards, `x` is its values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from mdpkit.base.arrays import Array, max_abs
from mdpkit.base.errors import LimitError
from mdpkit.solvers.linear.lu import Factors, factorisation_sweeps, factorise
from mdpkit.solvers.operators.base import PolicyOperator
from mdpkit.solvers.operators.distributed import DistributedPolicyOperator
from mdpkit.solvers.operators.sparse import MatrixOperator

_SLOW = 1e8
"""The expected number of steps from which an LU loses half of its digits."""
_HOPELESS = 1e14
"""The expected number of steps from which it loses all of them."""
_REGULARISING_DISCOUNT = 1 - 1e-12
_SECONDS_PER_ENTRY = 3e-9
"""About what an LU takes on a quick machine, for each entry of each sweep that it costs."""
_OVERTIME = 0.5
_MOST_ENTRIES_MULTIPLIED = 2_000_000
"""A policy whose factors have more entries is multiplied out only if BiCGSTAB has failed."""


class PolicySystem:
    """Solves by sparse LU, or by BiCGSTAB to rounding where the factors would fill in too much."""

    def __init__(self, policy: PolicyOperator, *, always_factorise: bool = False) -> None:
        self.policy = policy
        self._tuning = policy.operator.tuning
        operator = policy.operator
        is_factored = not isinstance(operator, MatrixOperator) and operator.discount < 1
        self._is_lu_deferred = (
            is_factored and not always_factorise and policy.n_entries > _MOST_ENTRIES_MULTIPLIED
        )
        self._lu_cost = np.inf
        if always_factorise and operator.kernels.deadline == np.inf:
            self._lu_cost = 0.0
        elif not self._is_lu_deferred:
            cost = self._cost_of_lu()
            self._lu_cost = 0.0 if always_factorise and cost < np.inf else cost

    def _cost_of_lu(self) -> float:
        """In sweeps. An LU cannot be interrupted, so it is infinite if the time would run out."""
        try:
            cost = factorisation_sweeps(self.policy)
        except LimitError:
            return np.inf
        seconds_left = max(0.0, self.policy.operator.kernels.seconds_left())
        if cost and _SECONDS_PER_ENTRY * cost * self.policy.n_entries > seconds_left + _OVERTIME:
            return np.inf
        return cost

    @property
    def _prefers_lu(self) -> bool:
        return self._lu_cost <= self._tuning.krylov_sweeps

    @cached_property
    def _factors(self) -> Factors:
        return factorise(self.policy.matrix, self.policy.operator.discount, self._tuning)

    def _block_jacobi(self, transposed: bool) -> Callable[[Array], Array] | None:
        """On a rank, a solve of its own block by LU, if that is cheap. It takes ghosts to be 0."""
        policy = self.policy
        if not isinstance(policy, DistributedPolicyOperator):
            return None
        share = policy.operator.share
        block = PolicySystem(policy.local) if policy.operator.n_rows else None
        if block is not None and not block._prefers_lu:
            block = None

        def solve_block(b: Array) -> Array:
            if block is None:
                return b
            by_column = np.zeros(share.n_columns)
            by_column[share.own] = b
            return block.solve(by_column, transposed=transposed)[share.own]

        return solve_block

    def solve(self, b: Array, guess: Array | None = None, *, transposed: bool = False) -> Array:
        """The solution. For the transposed system, it is the discounted visits from `b`."""
        if not self._prefers_lu:
            from mdpkit.solvers.linear.bicgstab import bicgstab

            policy = self.policy
            apply = policy.apply_transpose if transposed else policy.apply
            start = b if guess is None else guess
            operator, most_steps = policy.operator, self._tuning.krylov_sweeps
            must_stop = operator.kernels.is_out_of_time
            limits = operator.rounding, most_steps, must_stop
            x, is_done = bicgstab(
                apply, b, start, *limits, operator.comm, self._block_jacobi(transposed)
            )
            if self._is_lu_deferred and not is_done:
                self._is_lu_deferred, self._lu_cost = False, self._cost_of_lu()
            if is_done or must_stop() or self._lu_cost > self._tuning.dearest_lu_sweeps:
                return x if transposed else np.where(policy.policy_rows >= 0, x, b)
            self._lu_cost = 0.0
        return self._factors(b, transposed)

    @cached_property
    def longest_time(self) -> float:
        """The most steps that the policy expects to take: the system's condition number."""
        operator = self.policy.operator
        if operator.discount < 1:
            return 1 / (1 - operator.discount)
        times = self.solve(np.ones(operator.n_states))
        is_plausible = times.min() > 0.5 and np.isfinite(times).all()
        return max_abs(times) if is_plausible else np.inf

    @property
    def is_slow(self) -> bool:
        """Whether the policy takes so long to stop that a plain solution has lost many digits."""
        return self.longest_time > _SLOW

    @property
    def can_be_refined(self) -> bool:
        """Whether a plain solution has a few digits left, and corrections are the cheaper way."""
        operator = self.policy.operator
        is_large = operator.n_states > self._tuning.always_factorised
        return is_large and self.policy.is_matrix_compact and self.longest_time <= _HOPELESS

    def regularised(self) -> PolicySystem:
        """Itself, or where that would give noise, the system of a process that stops sooner."""
        operator = self.policy.operator
        if operator.discount < 1 or self.longest_time <= _HOPELESS:
            return self
        nearby = replace(operator, discount=_REGULARISING_DISCOUNT)
        policy = nearby.policy_operator(self.policy.policy_rows)
        return PolicySystem(policy, always_factorise=self._prefers_lu)
