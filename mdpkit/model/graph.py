"""Searches of the transition graph. They run in scipy, with no recursion and no Python loop per state."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mdpkit.arrays import Array, Matrix, csr, offsets_of


def csgraph() -> Any:
    """scipy's graph algorithms, imported on first use to keep start-up short."""
    from scipy.sparse import csgraph

    return csgraph


def digraph(heads: Array, offsets: Array) -> Matrix:
    """The graph in which node `i` has edges to `heads[offsets[i]:offsets[i + 1]]`."""
    return csr(np.broadcast_to(1.0, len(heads)), heads, offsets, len(offsets) - 1)


def reversed_edges(heads: Array, offsets: Array, n_nodes: int) -> tuple[Array, Array]:
    """The rows that lead to each node, and their offsets."""
    by_column = csr(np.ones(len(heads), bool), heads, offsets, n_nodes).tocsc()
    return by_column.indices, by_column.indptr


def breadth_first(heads: Array, offsets: Array, sources: Array) -> tuple[Array, Array]:
    """The nodes that the sources reach, nearest first, and the node from which each was first reached."""
    root = len(offsets) - 1
    if len(sources) == 1:
        order, parents = csgraph().breadth_first_order(digraph(heads, offsets), int(sources[0]))
        parents[sources[0]] = root
        return order, parents
    rooted = digraph(np.append(heads, sources.astype(heads.dtype)), np.append(offsets, len(heads) + len(sources)))
    order, parents = csgraph().breadth_first_order(rooted, root)
    return order[1:], parents[:-1]


def depths(heads: Array, offsets: Array, sources: Array) -> Array:
    """Each node's distance from the sources, or 0 if they do not reach it."""
    _, parents = breadth_first(heads, offsets, sources)
    is_below = (parents >= 0) & (parents < len(parents))
    distances, above = is_below.astype(np.int64), np.where(is_below, parents, np.arange(len(parents)))
    while (further := distances[above]).any():
        distances, above = distances + further, above[above]
    return distances


def strong_components(heads: Array, offsets: Array) -> Array:
    """Each node's strongly connected component. An edge never leads to a higher label."""
    # scipy's search can loop for ever on an edge that is given twice.
    graph = csr(np.ones(len(heads), bool), heads.copy(), offsets.copy(), len(offsets) - 1)
    graph.sum_duplicates()
    labels: Array = csgraph().connected_components(digraph(graph.indices, graph.indptr), connection="strong")[1]
    return labels


def reached_through(state_offsets: Array, factors: Sequence[Matrix], onward: Array, sources: Array) -> Array:
    """Whether each column of the last factor can be reached from the source states.

    `onward` gives the state that each of those columns is, or -1 where the search is to stop.
    """
    if len(factors) == 1 and np.array_equal(onward, np.arange(len(state_offsets) - 1)):
        reached, matrix = np.zeros(len(onward), bool), factors[0]
        reached[breadth_first(matrix.indices, matrix.indptr[state_offsets], sources)[0]] = True
        return reached
    firsts = offsets_of(np.array([len(state_offsets) - 1, *(factor.shape[1] for factor in factors)]))
    heads = [factor.indices + int(first) for factor, first in zip(factors, firsts[1:], strict=False)]
    counts = [np.diff(factors[0].indptr[state_offsets]), *(np.diff(factor.indptr) for factor in factors[1:])]
    heads.append(onward[onward >= 0].astype(heads[0].dtype))
    order, _ = breadth_first(np.concatenate(heads), offsets_of(np.concatenate([*counts, onward >= 0])), sources)
    reached = np.zeros(firsts[-1], bool)
    reached[order] = True
    return reached[firsts[-2] :]
