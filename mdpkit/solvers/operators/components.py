"""End components as a problem of their own.

An end component is a set of states, with some of their actions, in which a policy can stay for ever
and visit every state. Whatever happens in the long run happens in one.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdpkit.base.arrays import Array, csr, freeze, offsets_of, owners_of, ranges
from mdpkit.model.graphs.graph import EndComponents
from mdpkit.solvers.operators.base import Operator
from mdpkit.solvers.operators.sparse import MatrixOperator


@dataclass(frozen=True, eq=False)
class StateGroups:
    """A problem whose states are in consecutive groups, which no row leaves."""

    operator: Operator
    offsets: Array
    """Group `k` has the states `offsets[k]:offsets[k + 1]` of `operator`."""

    @cached_property
    def labels(self) -> Array:
        """Each state's group."""
        return freeze(owners_of(self.offsets))

    def lowest(self, by_state: Array) -> Array:
        """Each group's least item."""
        return np.minimum.reduceat(by_state, self.offsets[:-1])

    def highest(self, by_state: Array) -> Array:
        """Each group's largest item."""
        return np.maximum.reduceat(by_state, self.offsets[:-1])

    def summed(self, by_state: Array) -> Array:
        """The sum of each group's items."""
        return np.add.reduceat(by_state, self.offsets[:-1])

    def widest_span(self, by_state: Array) -> float:
        """The largest difference between two items of one group."""
        return float((self.highest(by_state) - self.lowest(by_state)).max())

    def levelled(self, values: Array) -> Array:
        """The values shifted so that each group's highest is 0, which keeps them bounded."""
        return np.asarray(values - self.highest(values)[self.labels])


@dataclass(frozen=True, eq=False)
class EndComponentProblem(StateGroups):
    """The states of each component, one component after another, with the rows that stay in it.

    No row leads from one component to another, so they are all solved side by side.
    """

    operator: MatrixOperator
    states: Array
    """Each state's index in the whole problem."""
    rows: Array
    """Each row's index in the whole problem."""

    @staticmethod
    def of(whole: MatrixOperator, components: EndComponents) -> EndComponentProblem:
        """Cut these components out of the whole problem."""
        states = np.flatnonzero(components.members)
        if components.count == 1 and len(states) == whole.n_states:
            offsets, rows = np.array([0, len(states)]), np.arange(whole.n_rows)
            if components.inside.all():
                return EndComponentProblem(whole, freeze(offsets), freeze(states), freeze(rows))
        states = states[np.argsort(components.labels[states], kind="stable")]
        rows = ranges(whole.offsets[states], whole.row_counts[states])
        rows = rows[components.inside[rows]]
        positions = np.zeros(whole.n_states, whole.matrix.indices.dtype)
        positions[states] = np.arange(len(states))
        kept = whole.copy_of_rows(rows)
        row_counts = np.bincount(positions[whole.pair_states[rows]], minlength=len(states))
        operator = whole.with_matrix(
            csr(kept.data, positions[kept.indices], kept.indptr, len(states)),
            offsets=offsets_of(row_counts),
            rewards=whole.rewards[rows],
            terminal_values=np.zeros(len(states)),
            reward_errors=None if whole.reward_errors is None else whole.reward_errors[rows],
        )
        offsets = offsets_of(np.bincount(components.labels[states]))
        return EndComponentProblem(operator, freeze(offsets), freeze(states), freeze(rows))

    @property
    def row_labels(self) -> Array:
        """Each row's component."""
        return np.asarray(self.labels[self.operator.pair_states])

    def own_rows(self, rows_of_whole: Array) -> Array:
        """The indices here of these rows of the whole problem, which must be in the components."""
        order = np.argsort(self.rows)
        return np.asarray(order[np.searchsorted(self.rows[order], rows_of_whole)])

    def with_rewards(self, rewards: Array) -> EndComponentProblem:
        """The same components with other rewards."""
        return replace(self, operator=self.operator.with_rewards(rewards))
