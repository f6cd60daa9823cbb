"""Discounted and total measures, all from one solve for the expected visits to each state.

The true visits solve `x = start + discount * P' x`, and a measure with amounts `m` is `x . m`. For
any other `x`, with the residual `d`, that is off by exactly `d . V`, where `V` has the measure's
values by state. No `|V|` is above `max |m|` times the most steps that a run can expect to take. So
one residual bounds the errors of all the measures.
"""

import math
from functools import cached_property

import numpy as np

from mdpkit.base.arrays import Array, max_abs
from mdpkit.model.graphs.graph import Graph
from mdpkit.solvers.criteria.expected_steps import expected_steps
from mdpkit.solvers.criteria.measures.chain import Chain
from mdpkit.solvers.criteria.measures.flow import Flow, inner
from mdpkit.solvers.criteria.measures.one_by_one import UNDEFINED, Expectation, on_the_clock
from mdpkit.solvers.linear.allowance import is_product_small
from mdpkit.solvers.linear.bicgstab import bicgstab_run
from mdpkit.solvers.linear.policy_system import PolicySystem
from mdpkit.solvers.linear.pushing import pushed_visits
from mdpkit.solvers.operators.base import Operator, PolicyOperator
from mdpkit.solvers.rounding import error_of, inflated

_FIRST_STEPS = 100
"""How long BiCGSTAB is tried, twice, before the cost of a factorisation is even estimated."""
_FIRST_REDUCTION = 1e-7
_SPARE = 1e-3
"""The residual aims this far below the tolerance, since the largest amount exceeds the mean."""


class Visits:
    """The visits until the process stops, or without a discount, until it is in a closed class."""

    def __init__(self, chain: Chain, tolerance: float) -> None:
        self._operator = operator = chain.operator
        self._start, self._tolerance, self._comm = chain.start, tolerance, operator.comm
        self._flow = Flow(operator)
        self._rows = rows = operator.row_limits[0]
        if operator.discount == 1:
            matrix = operator.policy_operator(rows).matrix
            self._rows = np.where(Graph.of_chain(matrix).end_components().members, -1, rows)
        self._is_counted = self._rows >= 0
        self._is_endless = ~self._is_counted[operator.nonterminal]
        self._is_final = operator.discount == 1 or is_product_small(operator)
        self._policy = operator.policy_operator(self._rows)
        if (pushed := pushed_visits(self._policy, chain.start)) is not None:
            self._take(pushed, is_factorised=False)
        else:
            self._take(self._solved(None) if self._is_final else self._swept())

    def expectation(self, paid: Operator) -> Expectation:
        """The expected total of the chain's rewards. It says nothing if those go on for ever."""
        if paid.rewards[self._is_endless].any():
            return UNDEFINED
        found = self._total(paid)
        if found.meets(self._tolerance) or self._is_final:
            return found
        self._is_final = True
        self._take(self._solved(self._visits if self._error < math.inf else None))
        return self._total(paid)

    def _total(self, paid: Operator) -> Expectation:
        if not self._error < math.inf:
            return UNDEFINED
        amounts, visits, comm = paid.rewards, self._visits[paid.nonterminal], self._comm
        error = self._error * (comm.max_abs(amounts) + paid.largest_reward_error)
        error += error_of(paid.whole.n_rows + 2, comm.sum(inner(visits, np.abs(amounts))))
        error += comm.sum(0.0 if paid.reward_errors is None else inner(visits, paid.reward_errors))
        return Expectation(comm.sum(inner(visits, amounts)) + 0.0, inflated(error))

    def _take(self, visits: Array, *, is_factorised: bool = True) -> None:
        """Keep any visits, and from their residual, a bound on the sum of their errors."""
        operator, is_counted = self._operator, self._is_counted
        self._visits = visits = np.where(is_counted, np.maximum(visits, 0), 0.0)
        onward, rounding = self._flow.bounded(visits[operator.nonterminal])
        residual = self._start + operator.discount * onward - visits
        rounding += error_of(4, 1 + 2 * self._comm.sum(float(visits.sum())))
        missed = self._comm.sum(float(np.abs(residual[is_counted]).sum())) + rounding
        if operator.discount < 1:
            self._error = missed / (1 - operator.discount)
        else:
            times = self._system.solve(is_counted * 1.0) if is_factorised else self._rough_times()
            self._error = missed * _most_steps(self._policy, times)

    def _rough_times(self) -> Array:
        """About how many steps each state expects to take, by sweeps."""
        return expected_steps(self._operator, self._rows, on_the_clock()).values

    @cached_property
    def _system(self) -> PolicySystem:
        return PolicySystem(self._policy)

    def _solved(self, guess: Array | None) -> Array:
        return self._system.solve(self._start, guess, transposed=True)

    def _swept(self) -> Array:
        """Discounted visits by a short run of BiCGSTAB, which is enough if the process mixes."""
        discount, start, comm = self._operator.discount, self._start, self._comm
        never_stops = comm.all(self._is_counted.all())
        deciding = slice(None) if never_stops else self._is_counted

        def onward(visits: Array) -> Array:
            return discount * self._flow(visits[deciding])

        # With the right sum from the start, the slowest part of the error never arises.
        visits = start / (1 - discount) if never_stops else start
        goal = _SPARE * self._tolerance
        for _ in range(2):
            residual = start + onward(visits) - visits
            size = comm.sum(float(np.abs(residual).sum()))
            if not size > goal:
                break
            reduction = max(_FIRST_REDUCTION, goal / size)
            step = bicgstab_run(onward, residual / size, reduction, _FIRST_STEPS, comm=comm)
            visits = visits + size * step
        return visits


def _most_steps(policy: PolicyOperator, times: Array) -> float:
    """A bound on the expected number of steps from any state, given an estimate for each.

    If `t >= 0` and `t - P t >= c > 0`, then no state expects more steps than its `t / c`.
    """
    operator, is_counted = policy.operator, policy.policy_rows >= 0
    times = np.where(is_counted, np.maximum(times, 0), 0)
    longest = max_abs(times)
    progress = (times - policy.apply(times))[is_counted].min(initial=1.0)
    least = float(progress) - 2 * operator.rounding * longest
    return longest / least if least > 0 else math.inf
