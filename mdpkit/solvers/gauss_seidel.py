"""Modified policy iteration by Gauss-Seidel sweeps, which carry a value across the whole graph in one pass."""

from collections.abc import Iterator

import numpy as np

from mdpkit.arrays import Array
from mdpkit.model.structure import Graph
from mdpkit.solvers.bellman import Bellman
from mdpkit.solvers.extrapolation import extrapolate, step_products
from mdpkit.solvers.kernels.ordered import Ordered, finishing_order

_FIRST_BOOST = 0.5
_FEWEST_SWEEPS, _MOST_SWEEPS = 3, 16
_STAGES = 4
_FEW_CYCLES = 0.15
"""Up to this share of entries that close a cycle, a depth-first order leaves the least for later sweeps."""


def ordered(bellman: Bellman, values: Array | None = None) -> Ordered:
    """The order is kept for other rewards on the same transitions."""
    if (order := bellman.recall("order")) is None:
        order = bellman.remember("order", _order(bellman, values))
    return Ordered(bellman.offsets, bellman.matrix, bellman.rewards, bellman.discount, order, bellman.kernels)


def _order(bellman: Bellman, values: Array | None) -> Array:
    """Backwards from where the process stops, or else from the best rewards, by the rows that look best so far."""
    graph, sources = Graph(bellman.offsets, bellman.matrix), ~bellman.live
    stops = int(sources.sum())
    # With a cost for every step and one goal, the shortest ways are likely the best. Otherwise there is no telling.
    is_open = stops > 1 or (stops and bellman.rewards.max() >= 0)
    if is_open:
        finished, backward = finishing_order(bellman.offsets, bellman.matrix)
        if backward <= _FEW_CYCLES * bellman.matrix.nnz:
            return finished
    if not stops:
        best = bellman.best(bellman.rewards)
        sources = best == best.max()
    order = bellman.recall("nearest")
    if values is not None and not stops:
        greedy = Graph.of_chain(bellman.following(bellman.backup(values).pairs).matrix)
        order = greedy.nearest_first(sources)
    if order is None or len(order) < 0.9 * bellman.n_states:
        order = graph.nearest_first(sources)
    if len(order) < bellman.n_states:
        order = np.append(order, np.delete(np.arange(bellman.n_states), order))
    if is_open:
        # Strongly connected components go in order, so that none waits for a later one.
        order = order[np.argsort(graph.components()[order], kind="stable")]
    return order


def rounds(problem: Ordered) -> Iterator[tuple[float, int]]:
    """After each sweep that improves the policy: its largest change, and the number of sweeps since the last."""
    boost, sweeps, change = _FIRST_BOOST, _FEWEST_SWEEPS, problem.improve()
    stages = [*np.empty((_STAGES, len(problem.values))), problem.values]
    while True:
        yield change, _STAGES * sweeps
        for stage in stages[:-1]:
            stage[:] = problem.values
            last_change = problem.follow(sweeps, boost)
        products = step_products(stages)
        if boost and not (last_change <= 20 * change and products[-1, -1] <= 2 * products[0, 0]):
            # Over-relaxation is unstable on this model.
            boost, problem.values[:] = boost / 2 if boost > _FIRST_BOOST / 2 else 0.0, stages[0]
        else:
            extrapolate(stages, products, problem.values)
        change = problem.improve()
        # A change much above the policy's own comes from better actions, which more sweeps would not have found.
        sweeps = min(sweeps + 1, _MOST_SWEEPS) if change < 3 * last_change else max(sweeps - 1, _FEWEST_SWEEPS)
