"""Modified policy iteration by Gauss-Seidel sweeps, which carry a value across the whole graph in one pass."""

from collections.abc import Iterator

import numpy as np

from mdpkit.arrays import Array
from mdpkit.solvers.bellman import Bellman
from mdpkit.solvers.kernels.ordered import Ordered

_FIRST_BOOST = 0.5
_FEWEST_SWEEPS, _MOST_SWEEPS = 3, 16
_STAGES = 4
_SAMPLE = 20_000
"""About how many states are looked at to judge a round."""


def ordered(bellman: Bellman) -> Ordered:
    """States go backwards from where the process stops, or else from the best rewards."""
    sources = ~bellman.live
    if not sources.any():
        best = bellman.best(bellman.rewards)
        sources = best == best.max()
    order = bellman.graph.nearest_first(sources)
    if len(order) < bellman.n_states:
        order = np.append(np.delete(np.arange(bellman.n_states), order)[::-1], order)
    if not bellman.live.all() and (bellman.rewards.max() >= 0 or sources.sum() > 1):
        # Strongly connected components go in order, so that what has no cycles needs one sweep.
        order = order[np.argsort(bellman.graph.components()[order], kind="stable")]
    return Ordered(bellman.offsets, bellman.matrix, bellman.rewards, bellman.discount, order, bellman.kernels)


def rounds(problem: Ordered) -> Iterator[tuple[float, int]]:
    """After each sweep that improves the policy: its largest change, and the number of sweeps since the last."""
    boost, sweeps, change = _FIRST_BOOST, _FEWEST_SWEEPS, problem.improve()
    stages = np.empty((_STAGES + 1, len(problem.values)))
    stride = 1 + 2 * (len(problem.values) // (2 * _SAMPLE))
    while True:
        yield change, _STAGES * sweeps
        stages[0] = problem.values
        for stage in stages[1:]:
            last_change = problem.follow(sweeps, boost)
            stage[:] = problem.values
        steps = np.diff(stages[:, ::stride], axis=0)
        products = np.einsum("ik,jk->ij", steps, steps)
        if boost and not (last_change <= 20 * change and products[-1, -1] <= 2 * products[0, 0]):
            # Over-relaxation is unstable on this model.
            boost, problem.values[:] = boost / 2 if boost > _FIRST_BOOST / 2 else 0.0, stages[0]
        elif (mix := _extrapolation(products)) is not None:
            problem.values += np.einsum("i,ik->k", mix[:-1], stages[1:-1] - stages[-1])
        change = problem.improve()
        # A change much above the policy's own comes from better actions, which more sweeps would not have found.
        sweeps = min(sweeps + 1, _MOST_SWEEPS) if change < 3 * last_change else max(sweeps - 1, _FEWEST_SWEEPS)


def _extrapolation(products: Array) -> Array | None:
    """Reduced rank extrapolation, where a few slow modes explain most of the steps: how to mix the stages."""
    if not (np.isfinite(products).all() and products[-1, -1] > 0):
        return None
    scaled = products / products.max() + 1e-13 * np.eye(len(products))
    mix = np.linalg.solve(scaled, np.ones(len(products)))
    mix /= mix.sum()
    return mix if mix @ scaled @ mix < scaled[-1, -1] / 4 else None
