"""GTH elimination on decimals, one state at a time. See `linear.gth` for the method."""

import heapq
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.solvers.precise.operator import ONE, ZERO, PreciseOperator

Flows = dict[int, Decimal]
"""Discounted probabilities, by the state at their other end."""


class OutOfReach(Exception):
    """The work is too much, the time is up, or the policy never stops."""


class _Step(NamedTuple):
    """The elimination of one state."""

    state: int
    outflow: Decimal
    """The pivot: the probability that the state is left."""
    onward: Flows
    """To the states that are left, divided by the outflow."""
    inward: Flows
    """From those states."""


class PreciseFactors:
    """A solver for `(I - discount * P) x = b`, where a state whose row is -1 is terminal."""

    def __init__(
        self, operator: PreciseOperator, policy_rows: Array, spend: Callable[[int], None]
    ) -> None:
        """`spend` is told of the multiplications as they are made, and may raise `OutOfReach`."""
        self.n_states, self._spend = len(policy_rows), spend
        self._flows = _flows_of(operator, policy_rows)
        self._leaks = [operator.leak if row >= 0 else ONE for row in policy_rows.tolist()]
        self._sources: list[set[int]] = [set() for _ in self._flows]
        for state, onward in enumerate(self._flows):
            for target in onward:
                self._sources[target].add(state)
        self._steps: list[_Step] = []
        self._eliminate_all()

    def _fill(self, state: int) -> int:
        """The entries that eliminating a state could make, which is Markowitz's cost."""
        return len(self._flows[state]) * len(self._sources[state])

    def _eliminate_all(self) -> None:
        waiting = [(self._fill(state), state) for state in range(self.n_states)]
        heapq.heapify(waiting)
        while waiting:
            known_fill, state = heapq.heappop(waiting)
            fill = self._fill(state)
            if fill > known_fill:
                heapq.heappush(waiting, (fill, state))
            else:
                self._spend(fill + 1)
                self._steps.append(self._eliminate(state))

    def _eliminate(self, state: int) -> _Step:
        """Lead whatever flows into a state straight on to where it would go next."""
        flows, leaks, sources = self._flows, self._leaks, self._sources
        outflow = sum(flows[state].values(), leaks[state])
        if not outflow:
            raise OutOfReach
        onward = {target: flow / outflow for target, flow in flows[state].items()}
        inward = {source: flows[source].pop(state) for source in sources[state]}
        lost = leaks[state] / outflow
        for source, inflow in inward.items():
            row = flows[source]
            for target, share in onward.items():
                row[target] = row.get(target, ZERO) + inflow * share
            row.pop(source, None)
            leaks[source] += inflow * lost
        for target in onward:
            sources[target].update(inward)
            sources[target] -= {state, target}
        return _Step(state, outflow, onward, inward)

    def solve(self, b: Array) -> Array:
        """The solution, by forward elimination and back substitution."""
        x = b.tolist()
        for state, outflow, _, inward in self._steps:
            own = x[state] = x[state] / outflow
            for source, inflow in inward.items():
                x[source] += inflow * own
        for state, _, onward, _ in reversed(self._steps):
            x[state] += sum([share * x[target] for target, share in onward.items()])
        return np.array(x, object)


def _flows_of(operator: PreciseOperator, policy_rows: Array) -> list[Flows]:
    """By state, where the policy leads, but for self-loops."""
    matrix = operator.floats.matrix
    starts, targets = matrix.indptr.tolist(), matrix.indices.tolist()
    weights, flows = operator.weights.tolist(), []
    for state, row in enumerate(policy_rows.tolist()):
        onward: Flows = {}
        for entry in range(starts[row], starts[row + 1]) if row >= 0 else ():
            onward[targets[entry]] = onward.get(targets[entry], ZERO) + weights[entry]
        onward.pop(state, None)
        flows.append(onward)
    return flows
