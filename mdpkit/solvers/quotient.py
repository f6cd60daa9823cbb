"""A problem with each of its free loops drawn into one state, after which every policy stops or loses for ever."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from mdpkit.arrays import UNIT_ROUNDOFF, Array, csr, first_in_rows, offsets_of, peak
from mdpkit.model.structure import Components
from mdpkit.solvers.bellman import Bellman
from mdpkit.solvers.converge import converge
from mdpkit.solvers.run import Answer, Method, Run


@dataclass(frozen=True)
class Loops:
    """End components in which moving about neither gains nor loses in the long run.

    Every way from `s` to `t` within one is worth `potential[s] - potential[t]`, and staying in it for ever is
    worth `potential[s] + stays[component]` at best, by the rows `staying`.
    """

    components: Components
    potential: Array
    potential_errors: Array
    stays: Array
    stay_errors: Array
    staying: Array

    @staticmethod
    def without_rewards(bellman: Bellman, components: Components) -> Loops:
        by_state, by_loop = np.zeros(bellman.n_states), np.zeros(components.count)
        staying = np.broadcast_to(-1, bellman.n_states)
        if components.count:
            staying = first_in_rows(components.inside, bellman.offsets)
        return Loops(components, by_state, by_state, by_loop, by_loop, staying)


def solve_around(
    whole: Bellman, loops: Loops, states: Array, rows: Array, method: Method, run: Run, start: Array | None = None
) -> Answer:
    """The best totals of these states by these rows, which must not leave them. Elsewhere it gives 0 and -1."""
    if not loops.components.count and states.all() and rows.all():
        return converge(whole, method, run, start)
    quotient = _Quotient(whole, loops, states, rows)
    guess = None
    if start is not None:
        guess = np.zeros(quotient.bellman.n_states)
        guess[quotient.nodes[states]] = (start - loops.potential)[states]
    # A total may be much smaller than the potential that it is measured from.
    share = 1 / (2 + 2 * peak(loops.potential)) if loops.potential.any() else 1.0
    with run.within(share * run.tolerance, quotient.lifted):
        answer = converge(quotient.bellman, method, run, guess)
    values, pairs = quotient.lifted(answer.values, answer.pairs)
    errors = answer.errors[quotient.nodes] + loops.potential_errors
    errors += np.where(loops.potential != 0, 2 * UNIT_ROUNDOFF * np.abs(values), 0.0)
    return replace(answer, values=values, errors=np.where(states, errors, 0.0), pairs=pairs)


class _Quotient:
    """Its last state is terminal, and stands for staying in a loop."""

    def __init__(self, whole: Bellman, loops: Loops, states: Array, rows: Array) -> None:
        self.whole, self.loops, self.states = whole, loops, states
        components, n_loops = loops.components, loops.components.count
        # A loop takes the place of its first state, which keeps a narrow band narrow.
        firsts, members = np.zeros(n_loops, np.int64), np.flatnonzero(components.members)
        firsts[components.labels[members[::-1]]] = members[::-1]
        is_node = states & ~components.members
        is_node[firsts] = True
        last = int(is_node.sum())
        self.nodes = np.where(is_node, np.cumsum(is_node) - 1, last)
        self.loop_nodes = self.nodes[firsts]
        self.nodes[members] = self.loop_nodes[components.labels[members]]
        goes_nowhere = components.members[whole.owners] & ~whole.graph.rows_leaving(self.nodes)
        kept = np.flatnonzero(rows & states[whole.owners] & ~goes_nowhere)
        can_stay = loops.stays > -np.inf
        owners, n_stays = np.append(self.nodes[whole.owners[kept]], self.loop_nodes[can_stay]), int(can_stay.sum())
        order = np.argsort(owners, kind="stable")
        self.rows = np.append(kept, np.full(n_stays, -1))[order]
        moves = whole.kernels.select(whole.matrix, kept)
        moves = csr(moves.data, self.nodes[moves.indices], moves.indptr, last + 1)
        longest = int(np.diff(moves.indptr).max(initial=0))
        moves.sum_duplicates()
        stays = csr(np.ones(n_stays), np.full(n_stays, last), np.arange(n_stays + 1), last + 1)
        matrix = sparse.vstack([moves, stays], format="csr")[order]
        rewards, errors = self._shaped()
        errors = np.append(errors[kept], loops.stay_errors[can_stay])[order]
        self.bellman = replace(
            whole,
            offsets=offsets_of(np.bincount(owners, minlength=last + 1)),
            factors=(csr(matrix.data, matrix.indices, matrix.indptr, last + 1),),
            rewards=np.append(rewards[kept], loops.stays[can_stay])[order],
            fixed=np.append(whole.fixed[is_node], 0.0),
            reward_errors=errors if errors.any() else None,
            roundings=whole.roundings + longest * (n_loops > 0),
        )

    def _shaped(self) -> tuple[Array, Array]:
        """Each reward with the change of potential added, and its error."""
        whole, loops = self.whole, self.loops
        errors = np.zeros(len(whole.rewards)) if whole.reward_errors is None else whole.reward_errors
        if not (loops.potential.any() or loops.potential_errors.any()):
            return whole.rewards, errors
        rewards, rounding = whole.advantages(loops.potential)
        inherited = whole.expected(loops.potential_errors) + loops.potential_errors[whole.owners]
        return rewards, errors + rounding + 1.01 * inherited

    def lifted(self, values: Array, pairs: Array) -> tuple[Array, Array]:
        """In a loop, the policy either stays, or makes its way to the state where the best exit is."""
        whole, components = self.whole, self.loops.components
        chosen = np.append(self.rows, -1)[pairs]
        lifted, exits = chosen[self.nodes], chosen[self.loop_nodes]
        has_exit = np.zeros(whole.n_states, bool)
        has_exit[whole.owners[exits[exits >= 0]]] = True
        if components.count:
            within = np.where(lifted < 0, self.loops.staying, whole.graph.toward(has_exit, components.inside))
            lifted = np.where(components.members & ~has_exit, within, lifted)
        return values[self.nodes] + self.loops.potential, lifted
