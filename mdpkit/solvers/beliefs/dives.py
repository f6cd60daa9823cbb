"""Improving both bounds: at given nodes, and on dives from the start to where they differ most.

A dive takes the action with the highest upper bound, as in heuristic search value iteration (Smith
and Simmons, 2004). It draws each observation by its probability times the gap after it. It ends
where it meets its own path, since sweeps go round a loop much more cheaply.
"""

from typing import NamedTuple

from mdpkit.base.arrays import Array
from mdpkit.base.jit import inlined
from mdpkit.solvers.beliefs.dynamics import Dynamics
from mdpkit.solvers.beliefs.lower import add_plan, best_plan
from mdpkit.solvers.beliefs.prediction import entries_of, node_for, predict, predicted
from mdpkit.solvers.beliefs.store import (
    IN_VAIN,
    N_GROWING,
    NODES,
    SEED,
    WORK,
    Graph,
    Plans,
    Scratch,
)
from mdpkit.solvers.beliefs.upper import add_edges, add_row, bound_edge, lower_row, slot_bound

DIVE = -1
"""In place of a node to improve, this asks for a dive."""

_MODULUS, _MULTIPLIER = 2**31 - 1, 48_271
"""The generator of Park and Miller, which is the same in plain and in compiled code."""


class Dive(NamedTuple):
    """Where a dive ends.

    Attributes:
        root: The node at which it begins.
        gap: It goes no further than where the discounted gap is less than this.
        most_new: Nor than where it has added this many nodes.
        patience: After this many dives in a row that add no node, no more are made.
        resolution: See `node_for`.
        least_gain: A plan that gains less than this is not worth adding.
    """

    root: int
    gap: float
    most_new: int
    patience: int
    resolution: float
    least_gain: float


def improve_nodes(
    model: Dynamics,
    graph: Graph,
    plans: Plans,
    scratch: Scratch,
    dive: Dive,
    nodes: Array,
    most_work: int,
) -> int:
    """Improve the bounds at each of some nodes. For `DIVE`, make a dive.

    It stops early if a table is full or the work is done, and returns how many it has finished.
    """
    for position in range(len(nodes)):
        n_nodes = graph.used[NODES]
        is_diving = nodes[position] == DIVE
        scratch.path[0] = dive.root if is_diving else nodes[position]
        depth, gap, last_node = 0, dive.gap, n_nodes + dive.most_new
        while depth >= 0:
            for kind in range(N_GROWING):
                if graph.used[kind] > graph.limits[kind]:
                    return position
            node = scratch.path[depth]
            row = _improve(
                model, graph, plans, scratch, node, dive.least_gain, nodes[position] != DIVE
            )
            is_diving &= depth + 1 < len(scratch.path) and graph.used[NODES] < last_node
            gap = gap / model.discount if model.discount else 1e300
            edge = _drawn_edge(graph, row, gap) if is_diving else -1
            is_diving = edge >= 0
            depth += 1 if is_diving else -1
            if is_diving:
                scratch.path[depth] = _child(model, graph, scratch, row, edge, dive.resolution)
                for earlier in range(depth):
                    if is_diving and scratch.path[earlier] == scratch.path[depth]:
                        is_diving, depth = False, depth - 1
                        break
        if nodes[position] == DIVE:
            graph.used[IN_VAIN] = graph.used[IN_VAIN] + 1 if graph.used[NODES] == n_nodes else 0
            if graph.used[IN_VAIN] >= dive.patience:
                break
        if graph.used[WORK] >= most_work:
            return position + 1
    return len(nodes)


@inlined
def _improve(
    model: Dynamics,
    graph: Graph,
    plans: Plans,
    scratch: Scratch,
    node: int,
    least_gain: float,
    has_all_rows: bool,
) -> int:
    """Back up both bounds at a node, and return its row with the highest upper bound.

    The highest action is evaluated until it is one that has been, and then that of the node's plan.
    With `has_all_rows`, so is every other that has a row.
    """
    own = graph.nodes[node]
    block, first_move = own["block"], model.blocks[own["block"]]["moves"]
    n_actions = model.blocks[block + 1]["moves"] - first_move
    choices = graph.choices[own["choices"] : own["choices"] + n_actions]
    planned, lower, best_row = -1, 1e300, -1
    if own["is_visited"]:
        belief = graph.entries[entries_of(graph, node)]
        own["plan"], lower = best_plan(plans, scratch, block, belief, own["plan"], own["seen"])
        own["seen"], planned = (
            plans.tables[block]["count"],
            plans.plans[own["plan"]]["move"] - first_move,
        )
    scratch.is_fresh[:] = 0
    while True:
        top, other = 0, -1
        for action in range(n_actions):
            choice = choices[action]
            if choice["row"] >= 0:
                choice["upper"] = min(choice["upper"], graph.rows[choice["row"]]["upper"])
            if choice["upper"] > choices[top]["upper"]:
                top = action
            is_due = action == planned or (has_all_rows and choice["row"] >= 0)
            if is_due and not scratch.is_fresh[action]:
                other = action
        action = other if scratch.is_fresh[top] else top
        if action < 0:
            break
        scratch.is_fresh[action] = 1
        if choices[action]["row"] < 0:
            choices[action]["row"] = add_row(model, graph, node, first_move + action)
        row = choices[action]["row"]
        may_gain = action == top or graph.rows[row]["upper"] > lower + least_gain
        _evaluate(model, graph, plans, scratch, row, own["is_visited"] != 0 and may_gain)
        if graph.rows[row]["lower"] > lower + least_gain:
            best_row, lower = row, graph.rows[row]["lower"]
    if best_row >= 0:
        add_plan(model, graph, plans, scratch, best_row)
    return int(choices[top]["row"])


@inlined
def _evaluate(
    model: Dynamics, graph: Graph, plans: Plans, scratch: Scratch, row: int, has_lower: bool
) -> None:
    """Back up a row's upper bound, and perhaps its lower one."""
    own = graph.rows[row]
    move = own["move"]
    graph.used[WORK] += predict(model, scratch, graph.entries[entries_of(graph, own["node"])], move)
    if own["edges"] < 0:
        add_edges(model, graph, scratch, row)
    upper = lower = 0.0
    for index in range(own["edges"], own["end"]):
        edge = graph.edges[index]
        belief = scratch.following[predicted(model, scratch, move, edge["branch"])]
        block = model.branches[model.moves[move]["branches"] + edge["branch"]]["block"]
        edge["upper"] = bound_edge(model, graph, scratch.dense, index, block, belief)
        if has_lower:
            edge["plan"], edge["lower"] = best_plan(
                plans, scratch, block, belief, edge["plan"], edge["seen"]
            )
            edge["seen"] = plans.tables[block]["count"]
        upper, lower = upper + edge["upper"], lower + edge["lower"]
    lower_row(graph, row, upper, model.discount)
    own["lower"] = own["reward"] + model.discount * lower if has_lower else -1e300


@inlined
def _drawn_edge(graph: Graph, row: int, gap: float) -> int:
    """One of a row's edges, drawn by how far its gap exceeds this one, or -1 if none does."""
    drawn, total = -1, 0.0
    for index in range(graph.rows[row]["edges"], graph.rows[row]["end"]):
        edge = graph.edges[index]
        excess = edge["upper"] - edge["lower"] - edge["mass"] * gap
        if excess > 0:
            total += excess
            graph.used[SEED] = graph.used[SEED] * _MULTIPLIER % _MODULUS
            if graph.used[SEED] / _MODULUS * total < excess:
                drawn = index
    return drawn


@inlined
def _child(
    model: Dynamics, graph: Graph, scratch: Scratch, row: int, edge: int, resolution: float
) -> int:
    """The node that an edge leads to. Its actions get the bounds of the edge's slots."""
    own, move = graph.edges[edge], graph.rows[row]["move"]
    predict(model, scratch, graph.entries[entries_of(graph, graph.rows[row]["node"])], move)
    block = model.branches[model.moves[move]["branches"] + own["branch"]]["block"]
    node = node_for(
        model,
        graph,
        block,
        scratch.following[predicted(model, scratch, move, own["branch"])],
        resolution,
    )
    own["child"], graph.nodes[node]["is_visited"] = node, 1
    for slot in range(own["slots"], own["end"]):
        choice = graph.choices[graph.nodes[node]["choices"] + slot - own["slots"]]
        choice["upper"] = slot_bound(graph, slot) / own["mass"]
    return node
