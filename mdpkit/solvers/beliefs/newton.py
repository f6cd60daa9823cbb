"""Policy iteration on the upper bound, over the links that it has.

A sweep looks one step further, and the corners move only once a round. Near discount 1 that is far
too slow. With its links fixed, the upper bound is the value of an ordinary MDP, whose states are
the edges and whose actions are their slots. So a few linear solves take it to its limit.
"""

from collections.abc import Callable

import numpy as np

from mdpkit.base.arrays import Array, max_abs
from mdpkit.solvers.beliefs.dynamics import Dynamics
from mdpkit.solvers.beliefs.prediction import dot, entries_of, predict, predicted
from mdpkit.solvers.beliefs.running import Runner
from mdpkit.solvers.beliefs.store import ROWS, WORK, Graph, Scratch, Store
from mdpkit.solvers.linear.bicgstab import bicgstab_run

_MOST_POLICIES = 4


def settle_upper(
    model: Dynamics,
    store: Store,
    run: Runner,
    accuracy: float,
    most_steps: int,
    must_stop: Callable[[], bool],
) -> None:
    """Lower the rows' bounds towards their fixed point. The corners must then be published."""
    rows, duration = store.graph.rows[: store.used[ROWS]], 1 / (1 - model.discount)
    has_edges, drops = rows["edges"] >= 0, np.zeros(len(rows))

    def ahead(source: Array, is_choosing: bool = False) -> Array:
        result = np.zeros(len(source))
        run(
            look_ahead_of_rows,
            model,
            store.graph,
            store.scratch,
            source,
            drops,
            result,
            is_choosing,
        )
        return result

    bounds = rows["upper"].copy()
    for n_policies in range(_MOST_POLICIES + 1):
        residual = np.where(has_edges, rows["reward"] + ahead(bounds, True) - bounds, 0.0)
        size = max_abs(residual)
        if n_policies == _MOST_POLICIES or not size * duration > accuracy or must_stop():
            break
        reduction = max(accuracy / (size * duration), 1e-10)
        bounds += size * bicgstab_run(ahead, residual / size, reduction, most_steps, must_stop)
    # Raised by this much, each is above its backup. So is the lesser of two such bounds.
    bounds += np.maximum(residual.max(), 0.0) * duration
    rows["upper"] = np.where(has_edges, np.fmin(rows["upper"], bounds), rows["upper"])


def look_ahead_of_rows(
    model: Dynamics,
    graph: Graph,
    scratch: Scratch,
    source: Array,
    drops: Array,
    result: Array,
    is_choosing: bool,
) -> None:
    """What each row with edges expects after its step, discounted, given the bounds `source`.

    Each edge keeps to its `top` slot, unless that is being chosen afresh.
    """
    for row in range(len(source)):
        belief = graph.entries[entries_of(graph, graph.rows[row]["node"])]
        drops[row] = (
            dot(belief, source, model.moves[graph.rows[row]["move"]]["pairs"]) - source[row]
        )
    for row in range(len(source)):
        own = graph.rows[row]
        if own["edges"] < 0:
            continue
        work = predict(model, scratch, graph.entries[entries_of(graph, own["node"])], own["move"])
        for index in range(own["edges"], own["end"]):
            edge, highest = graph.edges[index], -1e300
            belief = scratch.following[predicted(model, scratch, own["move"], edge["branch"])]
            block = model.branches[model.moves[own["move"]]["branches"] + edge["branch"]]["block"]
            first, end = (
                (edge["slots"], edge["end"]) if is_choosing else (edge["top"], edge["top"] + 1)
            )
            for slot in range(first, end):
                pairs = model.moves[model.blocks[block]["moves"] + slot - edge["slots"]]["pairs"]
                link = graph.slots[slot]
                bound = dot(belief, source, pairs) - link["ratio"] * drops[link["link"]]
                if bound > highest:
                    highest, edge["top"] = bound, slot
                work += len(belief) + 10
            result[row] += model.discount * highest
        graph.used[WORK] += work
