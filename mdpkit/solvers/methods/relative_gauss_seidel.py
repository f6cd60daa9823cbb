"""Gauss-Seidel sweeps of relative values, which must find the gain as they go.

A sweep solves `h = reward - gain + E[h]` state by state. If its gain is too low, all the values
drift upwards, at a speed that says by how much. Early on, that speed differs by state, so it is
averaged over where the policy spends its time. Transposed sweeps find that out alongside.
"""

from collections.abc import Iterator

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.solvers.methods.gauss_seidel_rounds import GaussSeidelRounds
from mdpkit.solvers.methods.sweep_order import SweepOrder, sweep_order
from mdpkit.solvers.operators.components import EndComponentProblem

_OVER_RELAXATION = 0.9
"""Without a discount to damp the slow parts of the error, it pays to overshoot this far."""
_KEPT_SHARE = 0.25
"""This much of the flows stays behind in each round, so that they cannot go round for ever."""


def order_within(problem: EndComponentProblem, values: Array) -> SweepOrder:
    """Backwards from the best reward of each component. `values` say which ways are taken."""
    operator = problem.operator
    best = problem.highest(operator.best(operator.rewards))
    return sweep_order(operator.with_rewards(operator.rewards - best[problem.row_labels]), values)


class RelativeRounds:
    """Rounds of sweeps, after each of which the gains are corrected."""

    def __init__(self, problem: EndComponentProblem, order: SweepOrder) -> None:
        self._operator = problem.operator
        self._sweeps = GaussSeidelRounds(self._operator, order, _OVER_RELAXATION, is_relative=True)
        self._labels = problem.labels[order.states]
        self._firsts = np.unique(self._labels, return_index=True)[1]

    def run(self, start: Array, *, is_close: bool) -> Iterator[tuple[Array, int]]:
        """The values after each round, and the sweeps so far. `start` is used if it is close."""
        sweeper, labels, firsts = self._sweeps.sweeper, self._labels, self._firsts
        first_gains = self._operator.backup(start).residual[sweeper.order[firsts]]
        sweeper.load(start)
        sweeper.gains[:] = first_gains[labels]
        if not is_close:
            sweeper.guess()
        flows, spent = np.zeros(len(start)), 0
        flows[firsts] = 1.0
        for done in self._sweeps.rounds():
            sweeper.push(flows)
            kept = _KEPT_SHARE * flows
            times = sweeper.push(flows)
            drifts = self._summed(flows * (sweeper.values - done.values_before))
            sweeper.raise_gains(self._by_position(drifts / self._summed(times)))
            flows *= 1 - _KEPT_SHARE
            flows += kept
            sweeper.values -= self._by_position(self._summed(flows * sweeper.values))
            yield sweeper.unload(), spent
            spent += done.next_sweeps

    def _summed(self, by_position: Array) -> Array:
        """The sum over each component."""
        if len(self._firsts) == 1:
            return np.asarray(by_position.sum(keepdims=True))
        return np.bincount(self._labels, by_position)

    def _by_position(self, by_component: Array) -> Array:
        return by_component if len(by_component) == 1 else by_component[self._labels]
