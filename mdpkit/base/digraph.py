"""Searches of directed graphs. Large ones run in scipy, with no recursion and no Python loop.

A graph is a ragged array: node `i` has edges to the nodes `heads[offsets[i]:offsets[i + 1]]`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, Matrix, any_in_rows, csr, offsets_of
from mdpkit.base.blocks import Factor, inflow, stored_part, written_out

_MOST_COPIED_EDGES = 10_000_000
"""Blocks with more copied entries than this are searched by products, and never written out."""
_FEW_EDGES = 20_000
"""A search of this many in Python is over long before scipy's graph algorithms are imported."""


def csgraph() -> Any:
    """scipy's graph algorithms, imported on first use to keep start-up short."""
    from scipy.sparse import csgraph

    return csgraph


def digraph(heads: Array, offsets: Array) -> Matrix:
    """The graph as scipy takes it: an adjacency matrix, whose weights of 1 take no memory."""
    return csr(np.broadcast_to(1.0, len(heads)), heads, offsets, len(offsets) - 1)


def reversed_edges(heads: Array, offsets: Array, n_nodes: int) -> tuple[Array, Array]:
    """Turn every edge round: return the rows that lead to each node, and their offsets."""
    by_column = csr(np.ones(len(heads), bool), heads, offsets, n_nodes).tocsc()
    return by_column.indices, by_column.indptr


def breadth_first(heads: Array, offsets: Array, sources: Array) -> tuple[Array, Array]:
    """Return the nodes that the sources reach, nearest first, and the parent of every node.

    A node's parent is the one from which it was first reached. That of a source is the number of
    nodes, and that of a node which is not reached is negative.
    """
    root = len(offsets) - 1
    if len(sources) == 1:
        order, parents = csgraph().breadth_first_order(digraph(heads, offsets), int(sources[0]))
        parents[sources[0]] = root
        return order, parents
    # scipy searches from one node, so we add a root that has an edge to every source.
    with_root = digraph(
        np.append(heads, sources.astype(heads.dtype)),
        np.append(offsets, len(heads) + len(sources)),
    )
    order, parents = csgraph().breadth_first_order(with_root, root)
    return order[1:], parents[:-1]


def reachable(heads: Array, offsets: Array, sources: Array) -> Array:
    """Whether each node is a source, or can be reached from one."""
    reached = np.zeros(len(offsets) - 1, bool)
    if len(heads) > _FEW_EDGES:
        order, _ = breadth_first(heads, offsets, sources)
        reached[order] = True
        return reached
    waiting = sources.tolist()
    while waiting:
        node = waiting.pop()
        if not reached[node]:
            reached[node] = True
            waiting += heads[offsets[node] : offsets[node + 1]].tolist()
    return reached


def depths(heads: Array, offsets: Array, sources: Array) -> Array:
    """Each node's distance from the sources, or 0 if they do not reach it."""
    _, parents = breadth_first(heads, offsets, sources)
    has_parent = (parents >= 0) & (parents < len(parents))
    # This is pointer jumping. Each node knows its distance to an ancestor, and in each round moves
    # on to that ancestor's ancestor, so a tree of depth d takes about log2(d) rounds.
    ancestors = np.where(has_parent, parents, np.arange(len(parents)))
    distances = has_parent.astype(np.int64)
    while True:
        further = distances[ancestors]
        if not further.any():
            return distances
        distances += further
        ancestors = ancestors[ancestors]


def strong_components(heads: Array, offsets: Array) -> Array:
    """Label each node by its strongly connected component. No edge leads to a higher label."""
    # scipy's search can loop for ever on an edge that is given twice.
    graph = csr(np.ones(len(heads), bool), heads.copy(), offsets.copy(), len(offsets) - 1)
    graph.sum_duplicates()
    adjacency = digraph(graph.indices, graph.indptr)
    _, labels = csgraph().connected_components(adjacency, connection="strong")
    return np.asarray(labels)


def reached_through(
    state_offsets: Array, factors: Sequence[Factor], onward: Array, sources: Array
) -> Array:
    """Whether each column of the last factor can be reached from the source states.

    `state_offsets` and `factors` are as in an `MDP`, which may be only partly explored: `onward`
    gives the state that each of those columns is, or -1 where the search is to stop. A source's
    own column may count as reached.
    """
    if not len(onward):
        return np.zeros(0, bool)
    if _is_too_large_for_a_graph(factors):
        return _reached_in_rounds(state_offsets, factors, onward, sources)
    first, n_states = int(np.argmax(onward >= 0)), len(state_offsets) - 1
    if len(factors) == 1 and np.array_equal(onward[first : first + n_states], np.arange(n_states)):
        # The states are a run of the columns, so those can be the nodes.
        matrix, padding = written_out(factors[0]), (first, len(onward) - first - n_states)
        offsets = np.pad(matrix.indptr[state_offsets], padding, "edge")
        return reachable(matrix.indices, offsets, sources + first)
    heads, offsets = _layered_graph(state_offsets, factors, onward)
    return reachable(heads, offsets, sources)[-len(onward) :]


def leading_through(state_offsets: Array, factors: Sequence[Factor], targets: Array) -> Array:
    """Whether each state is a target or can reach one, given these two fields of an `MDP`."""
    n_states = len(state_offsets) - 1
    if _is_too_large_for_a_graph(factors):
        return _leading_in_rounds(state_offsets, factors, targets)
    heads, offsets = _layered_graph(state_offsets, factors, np.arange(n_states))
    tails, tail_offsets = reversed_edges(heads, offsets, len(offsets) - 1)
    return reachable(tails, tail_offsets, targets)[:n_states]


def _is_too_large_for_a_graph(factors: Sequence[Factor]) -> bool:
    return sum(factor.nnz - stored_part(factor).nnz for factor in factors) > _MOST_COPIED_EDGES


def columns_reached(factors: Sequence[Factor], is_source: Array) -> Array:
    """Whether each column of the last factor is reached from some chosen rows of the first."""
    for factor in factors:
        is_source = inflow(factor, is_source.astype(float)) > 0
    return is_source


def rows_leading(factors: Sequence[Factor], is_target: Array) -> Array:
    """Whether each row of the first factor leads to some chosen columns of the last."""
    for factor in reversed(factors):
        is_target = factor @ is_target.astype(float) > 0
    return is_target


def _reached_in_rounds(
    state_offsets: Array, factors: Sequence[Factor], onward: Array, sources: Array
) -> Array:
    """Do as `reached_through`, with a product for each step of the way."""
    is_reached = np.zeros(len(onward), bool)
    is_found = np.zeros(len(state_offsets) - 1, bool)
    while len(sources) and not is_reached.all():
        is_found[sources] = True
        is_reached = columns_reached(factors, np.repeat(is_found, np.diff(state_offsets)))
        states = onward[is_reached & (onward >= 0)]
        sources = states[~is_found[states]]
    return is_reached


def _leading_in_rounds(state_offsets: Array, factors: Sequence[Factor], targets: Array) -> Array:
    """Do as `leading_through`, likewise."""
    is_found = np.zeros(len(state_offsets) - 1, bool)
    while len(targets):
        is_found[targets] = True
        leads_there = any_in_rows(rows_leading(factors, is_found), state_offsets)
        targets = np.flatnonzero(leads_there & ~is_found)
    return is_found


def _layered_graph(
    state_offsets: Array, factors: Sequence[Factor], onward: Array
) -> tuple[Array, Array]:
    """The heads and offsets of a graph that passes through the factors without multiplying them.

    Its nodes are the states, and then a layer for the columns of each factor. The last layer leads
    back to the states by `onward`. A single factor whose columns are the states needs no layer.
    """
    n_states = len(state_offsets) - 1
    matrices = [written_out(factor) for factor in factors]
    first = matrices[0]
    if len(factors) == 1 and np.array_equal(onward, np.arange(n_states)):
        return first.indices, first.indptr[state_offsets]

    heads = []
    layer_start = n_states
    for factor in matrices:
        heads.append(factor.indices + layer_start)
        layer_start += int(factor.shape[1])
    leads_on = onward >= 0
    heads.append(onward[leads_on].astype(heads[0].dtype))

    out_degrees = [np.diff(first.indptr[state_offsets])]
    out_degrees += [np.diff(factor.indptr) for factor in matrices[1:]]
    out_degrees.append(leads_on)
    return np.concatenate(heads), offsets_of(np.concatenate(out_degrees))
