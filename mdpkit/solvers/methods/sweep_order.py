"""The order of a Gauss-Seidel sweep. A good one puts each state after its successors."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import Array, offsets_of
from mdpkit.base.digraph import depths, reversed_edges
from mdpkit.base.shares import Share
from mdpkit.model.graphs.graph import Graph
from mdpkit.model.graphs.tarjan import depth_first
from mdpkit.solvers.operators.distributed import DistributedOperator, Explicit, local_matrix
from mdpkit.solvers.operators.sparse import MatrixOperator

_MOST_STATES = 0.9
"""A search that finds a smaller share of the states is not the one to order them by."""
_ROUNDING = 1e-12


class Part(NamedTuple):
    """A stretch of the order that depends only on itself and on those before it."""

    start: int
    stop: int
    has_cycles: bool


@dataclass(frozen=True, eq=False)
class SweepOrder:
    """It holds for any rewards on the same transitions."""

    states: Array
    component_offsets: Array | None = None
    """Where each strongly connected component starts in `states`, if they are kept together."""
    turn: int = 0
    """For a rank's share, how many ranks a value must cross to get there from the rewards."""

    def parts(self, part_states: int) -> list[Part]:
        """Large components alone, and runs of small ones. None, if one is most of the model."""
        offsets = self.component_offsets
        if offsets is None:
            return []
        sizes = np.diff(offsets)
        if 2 * sizes.max() > offsets[-1]:
            return []
        large = np.flatnonzero(sizes >= part_states // 8)
        marks = np.arange(0, offsets[-1], part_states, dtype=offsets.dtype)
        regular = np.searchsorted(offsets, marks)
        cuts = sorted({*large.tolist(), *(large + 1).tolist(), *regular.tolist(), len(sizes)})
        return [
            Part(int(offsets[a]), int(offsets[b]), has_cycles=offsets[b] - offsets[a] > b - a)
            for a, b in itertools.pairwise(cuts)
        ]


def sweep_order(operator: Explicit, values: Array | None = None) -> SweepOrder:
    """An order for this problem. Values that are roughly right help where nothing is terminal."""
    if isinstance(operator, DistributedOperator):
        return _backwards_within_share(operator, values)
    n_terminal = int((~operator.nonterminal).sum())
    # With one goal and a cost for every step, the shortest ways to it are likely the best.
    is_shortest_path = n_terminal == 1 and operator.rewards.max() < 0
    if not n_terminal or is_shortest_path:
        return SweepOrder(_backwards(operator, values))
    matrix = operator.matrix
    searched = depth_first(matrix.indices, matrix.indptr[operator.offsets])
    has_few_cycles = searched.backward <= operator.tuning.few_cycles * operator.n_entries
    order = searched.finished if has_few_cycles else _backwards(operator, values)
    # A stable sort by strongly connected component, so that none waits for a later one.
    n_components = int(searched.labels.max()) + 1
    positions, offsets = reversed_edges(
        searched.labels[order], np.arange(len(order) + 1), n_components
    )
    return SweepOrder(order[positions], offsets)


def _backwards(operator: MatrixOperator, values: Array | None) -> Array:
    """By distance from where the process stops, or else from the best reward. The rest go last."""
    if operator.nonterminal.all():
        order = _nearest_to_best_reward(operator, values)
    else:
        order = operator.nearest_to_terminal
    return _completed(order, operator.n_states)


def _completed(order: Array, n_states: int) -> Array:
    if len(order) == n_states:
        return order
    return np.append(order, np.delete(np.arange(n_states), order))


def _nearest_to_best_reward(operator: MatrixOperator, values: Array | None) -> Array:
    best = operator.best(operator.rewards)
    return _nearest_first(operator, best == best.max(), values)


def _nearest_first(operator: MatrixOperator, sources: Array, values: Array | None) -> Array:
    """Distances are by the greedy policy of `values`, if that gets there from most states."""
    if values is not None:
        greedy = operator.policy_operator(operator.backup(values).greedy_rows)
        order = Graph.of_chain(greedy.matrix).nearest_first(sources)
        if len(order) >= _MOST_STATES * operator.n_states:
            return order
    return operator.graph.nearest_first(sources)


def _backwards_within_share(operator: DistributedOperator, values: Array | None) -> SweepOrder:
    """Do as `_backwards` for one rank's own states, and give their columns.

    A rank that has none of the sources goes by the best of its ghosts on the ranks that are nearer
    to them. If the values do not tell which that is, it waits to hear which comes first there.
    """
    share, comm = operator.share, operator.comm
    sources = np.zeros(share.n_columns, bool)
    if comm.all(operator.nonterminal.all()):
        best = operator.best(operator.rewards)
        sources[share.own] = best == comm.max(best.max(initial=-np.inf))
    else:
        sources[share.own], values = ~operator.nonterminal, None
    turns = _ranks_to_cross(share, bool(sources.any()))
    own_turn = int(turns[comm.rank])
    nearer = share.ghost_columns[np.repeat(turns < own_turn, share.n_received)]

    hint = None if values is None else share.with_ghosts(values)
    if hint is not None and comm.all(_have_a_best(hint[nearer])):
        return SweepOrder(_from_best_ghost(operator, sources, nearer, hint, hint), turn=own_turn)
    earliness = np.zeros(operator.n_states)
    for turn in range(turns.max() + 1):
        merits = share.with_ghosts(earliness)
        if turn == own_turn:
            order = _from_best_ghost(operator, sources, nearer, merits, hint)
            earliness[order - share.own.start] = -np.arange(len(order))
    return SweepOrder(order, turn=own_turn)


def _ranks_to_cross(share: Share, has_sources: bool) -> Array:
    """For each rank, how many exchanges it takes a value to get there from any source."""
    readers = share.comm.gather(np.flatnonzero(share.n_sent))
    edges = np.concatenate(readers), offsets_of(np.array([len(each) for each in readers]))
    return depths(*edges, np.flatnonzero(share.comm.gather(has_sources)))


def _have_a_best(values: Array) -> bool:
    """Whether one of any values stands out from the rest by more than rounding."""
    is_best = np.isclose(values, values.max(initial=-np.inf), rtol=_ROUNDING, atol=0)
    return bool(is_best.sum() <= 1)


def _from_best_ghost(
    operator: DistributedOperator, sources: Array, ghosts: Array, merits: Array, hint: Array | None
) -> Array:
    """A rank's own columns, by distance from its sources and from the ghost of most merit."""
    share, local = operator.share, local_matrix(operator)
    order = np.zeros(0, np.int64)
    # From one ghost, successive states seldom read each other, which makes a sweep much faster.
    sources[ghosts[np.argsort(-merits[ghosts])[:1]]] = True
    if sources.any():
        order = _nearest_first(local, sources, hint)
    if len(ghosts) > 1 and len(order) < _MOST_STATES * operator.n_states:
        sources[ghosts] = True
        order = _nearest_first(local, sources, hint)
    local.graph.release()
    order = _completed(order, share.n_columns)
    return np.asarray(order[(order >= share.own.start) & (order < share.own.stop)])
