"""The quotient, in which each zero-gain component is collapsed into one state (de Alfaro, 1997).

At discount 1, a loop that is free to go round gives `V = T V` many solutions, since any value for
it confirms itself. Within such a component one can move anywhere for free, so it may as well be one
state, whose actions are all the ways out of it, and one more that stands for staying for ever.
After that, every policy stops or loses without limit, and the solution is unique.
"""

from collections.abc import Sequence

import numpy as np

from mdpkit.base.arrays import Array, Matrix, csr, offsets_of, ranges
from mdpkit.solvers.operators.sparse import MatrixOperator
from mdpkit.solvers.rounding import error_of, inflated
from mdpkit.solvers.transforms.base import Transform
from mdpkit.solvers.transforms.zero_gain import ZeroGainComponents


class Quotient(Transform):
    """A state of the quotient is called a *node*. The last is terminal, and staying leads to it.

    A node's value is that of any of its states, less that state's potential.
    """

    reduced: MatrixOperator

    def __init__(
        self,
        whole: MatrixOperator,
        free: ZeroGainComponents,
        states: Array,
        rows: Array,
        alike: Sequence[Array] = (),
    ) -> None:
        """Only these `states` and `rows` are kept, which are masks. The rows must not leave them.

        A state that is left with no rows becomes terminal. A state that is not kept lifts to the
        value 0 and the row -1. Each mask in `alike` has some states that are left with no rows and
        have one terminal value. They share a node, which shortens every array of the solve.
        """
        self._whole, self.free, self._states = whole, free, states
        first_states = self._number_the_nodes(alike)
        self._choose_rows(rows, first_states)
        matrix, longest_row = self._matrix()
        rewards, errors = self._shaped_rewards()
        rewards[self._stays] = free.stay_values[self._stay_components]
        errors[self._stays] = free.stay_errors[self._stay_components]
        self.reduced = whole.with_matrix(
            matrix,
            # The probabilities of the states of one node have been added up.
            added_roundings=longest_row if free.components.count or alike else 0,
            offsets=self._offsets,
            rewards=rewards,
            terminal_values=np.append(whole.terminal_values[self._is_node], 0.0),
            reward_errors=errors if errors.any() else None,
        )
        whole.graph.release()

    def _number_the_nodes(self, alike: Sequence[Array]) -> Array:
        """A component takes the place of its first state, which keeps a narrow band narrow."""
        components, index = self.free.components, self._whole.matrix.indices.dtype
        members = np.flatnonzero(components.members)
        first_states = np.zeros(components.count, np.int64)
        first_states[components.labels[members[::-1]]] = members[::-1]
        self._is_node = self._states & ~components.members
        self._is_node[first_states] = True
        for states in alike:
            self._is_node[states] = False
            self._is_node[states.argmax()] = True
        self._last_node = int(self._is_node.sum())
        numbers = np.cumsum(self._is_node, dtype=index) - 1
        self._nodes = np.where(self._is_node, numbers, index.type(self._last_node))
        self._component_nodes = self._nodes[first_states]
        self._nodes[members] = self._component_nodes[components.labels[members]]
        for states in alike:
            self._nodes[states] = self._nodes[states.argmax()]
        return first_states

    def _choose_rows(self, rows: Array, first_states: Array) -> None:
        """Find the whole problem's row behind each of the quotient's, in the order of nodes."""
        whole, free = self._whole, self.free
        rows = rows & np.repeat(self._states, whole.row_counts)
        members = np.flatnonzero(free.components.members)
        of_members = ranges(whole.offsets[members], whole.row_counts[members])
        rows[of_members] &= whole.restricted(of_members).graph.rows_leaving(self._nodes)
        moves = np.flatnonzero(rows).astype(self._nodes.dtype)
        can_stay = np.flatnonzero(free.stay_values > -np.inf)
        owners = np.repeat(self._nodes, whole.row_counts)[rows]
        owners = np.append(owners, self._component_nodes[can_stay])
        order = np.argsort(owners, kind="stable")
        self._offsets = offsets_of(np.bincount(owners, minlength=self._last_node + 1))
        # One of a component's own rows is the template for the row that stands for staying.
        templates = free.staying_rows[first_states[can_stay]].astype(moves.dtype)
        self._source_rows = np.append(moves, templates)[order]
        self._stays = np.flatnonzero(order >= len(moves))
        self._stay_components = can_stay[order[self._stays] - len(moves)]

    def _matrix(self) -> tuple[Matrix, int]:
        """The transitions between nodes, and the most entries that a row had before."""
        copied = self._whole.copy_of_rows(self._source_rows)
        heads, lengths = self._nodes[copied.indices], np.diff(copied.indptr)
        heads[ranges(copied.indptr[self._stays], lengths[self._stays])] = self._last_node
        matrix = csr(copied.data, heads, copied.indptr, self._last_node + 1)
        matrix.sum_duplicates()
        matrix.data[matrix.indptr[self._stays]] = 1.0
        return matrix, int(lengths.max(initial=0))

    def _shaped_rewards(self) -> tuple[Array, Array]:
        """Each row's reward plus its expected change of potential, and the error of that."""
        whole, free, rows = self._whole, self.free, self._source_rows
        errors = np.zeros(len(rows)) if whole.reward_errors is None else whole.reward_errors[rows]
        if not free.has_potential:
            # Zeros that are never written take no memory.
            return whole.rewards[rows] if whole.rewards.any() else np.zeros(len(rows)), errors
        rewards, rounding = whole.advantages(free.potential)
        inherited = whole.expected(free.potential_errors) + free.potential_errors[whole.pair_states]
        return rewards[rows], errors + (rounding + inflated(inherited))[rows]

    def reduce_values(self, values: Array) -> Array:
        """A guess of the quotient's values, from one of the whole problem's."""
        by_node = np.zeros(self.reduced.n_states)
        by_node[self._nodes[self._states]] = (values - self.free.potential)[self._states]
        return by_node

    def lift_values(self, values: Array) -> Array:
        return np.asarray(values[self._nodes] + self.free.potential)

    def lift_errors(self, errors: Array, values: Array) -> Array:
        free = self.free
        errors = errors[self._nodes]
        if free.has_potential:
            of_sum = np.where(free.potential != 0, error_of(2, self.lift_values(values)), 0.0)
            errors += free.potential_errors + of_sum
        return np.where(self._states, errors, 0.0)

    def lift_policy(self, policy_rows: Array) -> Array:
        """In a component, the policy either stays, or makes its way to where the best exit is."""
        whole, components = self._whole, self.free.components
        # By node, the row of the whole problem. Staying, like a terminal node, has -1.
        source_rows = np.append(self._source_rows, self._source_rows.dtype.type(-1))
        source_rows[self._stays] = -1
        chosen = source_rows[policy_rows].astype(np.int64)
        rows: Array = chosen[self._nodes]
        exits = chosen[self._component_nodes]
        has_exit = np.zeros(whole.n_states, bool)
        has_exit[whole.pair_states[exits[exits >= 0]]] = True
        is_staying = components.members & (rows < 0)
        is_led = components.members & ~is_staying & ~has_exit
        if is_led.any():
            rows[is_led] = whole.graph.attractor_policy(has_exit, components.inside)[is_led]
        rows[is_staying] = self.free.staying_rows[is_staying]
        return rows
