"""The upper bound: the sawtooth on each action's Q value, above the fast informed bound.

A Q value is convex in the belief. So if a belief `b` is `ratio * p` plus a remainder that is
nowhere negative, then `Q(b) <= ratio * Q(p) + corners . remainder = corners . b - ratio * drop(p)`
(Hauskrecht, 2000). Bounds only ever fall, and so each stays above its own backup.
"""

from mdpkit.base.arrays import Array
from mdpkit.base.jit import inlined
from mdpkit.solvers.beliefs.dynamics import Dynamics
from mdpkit.solvers.beliefs.prediction import dot, entries_of, predict, predicted
from mdpkit.solvers.beliefs.store import (
    EDGES,
    FETCHES,
    FIRST_CAPACITY,
    MEMBERS,
    ROWS,
    SLOTS,
    WORK,
    Graph,
    Scratch,
)


@inlined
def add_row(model: Dynamics, graph: Graph, node: int, move: int) -> int:
    """Add a row, whose bound is still unknown, and list it with the others of its move."""
    row, belief = graph.used[ROWS], graph.entries[entries_of(graph, node)]
    graph.used[ROWS] += 1
    own, first, likeliest = graph.rows[row], model.moves[move]["pairs"], 0
    own["node"], own["move"], own["edges"], own["upper"] = node, move, -1, 1e300
    own["corner"], own["reward"] = dot(belief, graph.corners, first), 0.0
    for index in range(len(belief)):
        probability = belief[index]["probability"]
        own["reward"] += probability * model.pairs[first + belief[index]["state"]]["reward"]
        if probability > belief[likeliest]["probability"]:
            likeliest = index

    listed, members = graph.lists[move], graph.members
    if listed["count"] == listed["capacity"]:
        start = graph.used[MEMBERS]
        for index in range(listed["count"]):
            members[start + index] = members[listed["start"] + index]
        listed["start"], listed["capacity"] = start, max(2 * listed["count"], FIRST_CAPACITY)
        graph.used[MEMBERS] += listed["capacity"]
    member = members[listed["start"] + listed["count"]]
    member["row"], member["state"] = row, belief[likeliest]["state"]
    member["entries"], member["end"] = graph.nodes[node]["entries"], graph.nodes[node]["end"]
    member["inverse"] = 1 / belief[likeliest]["probability"]
    listed["count"] += 1
    return int(row)


@inlined
def add_edges(model: Dynamics, graph: Graph, scratch: Scratch, row: int) -> None:
    """After `predict`, give a row an edge for each branch that is possible."""
    own = graph.rows[row]
    own["edges"], first = graph.used[EDGES], model.moves[own["move"]]["branches"]
    for branch in range(model.moves[own["move"] + 1]["branches"] - first):
        belief = scratch.following[predicted(model, scratch, own["move"], branch)]
        if len(belief):
            edge, block = graph.edges[graph.used[EDGES]], model.branches[first + branch]["block"]
            edge["branch"], edge["slots"] = branch, graph.used[SLOTS]
            edge["child"] = edge["plan"] = -1
            graph.used[EDGES] += 1
            graph.used[SLOTS] += model.blocks[block + 1]["moves"] - model.blocks[block]["moves"]
            edge["end"] = graph.used[SLOTS]
            for index in range(len(belief)):
                edge["mass"] += belief[index]["probability"]
    own["end"] = graph.used[EDGES]


@inlined
def slot_bound(graph: Graph, slot: int) -> float:
    own = graph.slots[slot]
    return float(own["corner"] - own["ratio"] * graph.drops[own["link"]])


@inlined
def lower_row(graph: Graph, row: int, onward: float, discount: float) -> None:
    """Lower a row's bound to its backup, given the sum of the bounds of its edges."""
    own = graph.rows[row]
    own["upper"] = min(own["upper"], own["reward"] + discount * onward)
    graph.drops[row] = max(own["corner"] - own["upper"], 0.0)


@inlined
def _ratio(graph: Graph, dense: Array, belief: Array, floor: float) -> float:
    """The largest multiple of a belief that fits under `dense`, or 0 if it is too small."""
    ratio = 1e300
    graph.used[FETCHES] += 1
    for index in range(len(belief)):
        there, here = dense[belief[index]["state"]], belief[index]["probability"]
        if there < ratio * here:
            ratio = there / here
            if ratio <= floor:
                graph.used[WORK] += 2 * index + 10
                return 0.0
    graph.used[WORK] += 2 * len(belief)
    return ratio


@inlined
def bound_edge(
    model: Dynamics, graph: Graph, dense: Array, edge: int, block: int, belief: Array
) -> float:
    """The bound on the value of an edge's belief, with better links where they matter.

    Only the action with the highest bound is searched, until that is one which has been.
    """
    own, first_move = graph.edges[edge], model.blocks[block]["moves"]
    first, n_actions = own["slots"], own["end"] - own["slots"]
    for index in range(len(belief)):
        dense[belief[index]["state"]] = belief[index]["probability"]
    ratio = 0.0
    if own["child"] >= 0:
        ratio = _ratio(graph, dense, graph.entries[entries_of(graph, own["child"])], 0.0)
    for action in range(n_actions):
        slot = graph.slots[first + action]
        slot["corner"] = dot(belief, graph.corners, model.moves[first_move + action]["pairs"])
        row = graph.choices[graph.nodes[own["child"]]["choices"] + action]["row"] if ratio else -1
        if row >= 0 and ratio * graph.drops[row] > slot["ratio"] * graph.drops[slot["link"]]:
            slot["link"], slot["ratio"] = row, ratio
    graph.used[WORK] += (n_actions + 2) * (len(belief) + 6)

    while True:
        top = first
        for other in range(first + 1, first + n_actions):
            if slot_bound(graph, other) > slot_bound(graph, top):
                top = other
        slot, listed = graph.slots[top], graph.lists[first_move + top - first]
        if slot["seen"] == listed["count"]:
            break
        best = slot["ratio"] * graph.drops[slot["link"]]
        members = graph.members[listed["start"] + slot["seen"] : listed["start"] + listed["count"]]
        for index in range(len(members)):
            member = members[index]
            drop = graph.drops[member["row"]]
            if drop * dense[member["state"]] * member["inverse"] > best:
                point = graph.entries[member["entries"] : member["end"]]
                ratio = _ratio(graph, dense, point, best / drop)
                if ratio:
                    slot["link"], slot["ratio"], best = member["row"], ratio, ratio * drop
        slot["seen"] = listed["count"]
        graph.used[WORK] += 3 * len(members) + 3 * n_actions
    for index in range(len(belief)):
        dense[belief[index]["state"]] = 0.0
    return slot_bound(graph, top)


def sweep_links(graph: Graph, discount: float, enough: float, most_sweeps: int) -> None:
    """Back up every row over the links that it has, until none falls by more than `enough`."""
    for _ in range(most_sweeps):
        largest_fall = 0.0
        for row in range(graph.used[ROWS] - 1, -1, -1):
            own, onward = graph.rows[row], 0.0
            if own["edges"] < 0:
                continue
            for edge in range(own["edges"], own["end"]):
                highest = -1e300
                for slot in range(graph.edges[edge]["slots"], graph.edges[edge]["end"]):
                    highest = max(highest, slot_bound(graph, slot))
                onward += highest
            before = own["upper"]
            lower_row(graph, row, onward, discount)
            largest_fall = max(largest_fall, before - own["upper"])
        graph.used[WORK] += 3 * graph.used[SLOTS] + 10 * graph.used[ROWS]
        if largest_fall <= enough:
            break


def back_up_corners(model: Dynamics, graph: Graph, scratch: Scratch, result: Array) -> None:
    """The fast informed bound's backup of each pair, from the last to the first, into `result`.

    It lets the next action depend on the observation and on the state that was left.
    """
    for row in range(len(result) - 1, -1, -1):
        move, onward = graph.rows[row]["move"], 0.0
        work = predict(
            model, scratch, graph.entries[entries_of(graph, graph.rows[row]["node"])], move
        )
        first = model.moves[move]["branches"]
        for branch in range(model.moves[move + 1]["branches"] - first):
            belief, block = (
                scratch.following[predicted(model, scratch, move, branch)],
                model.branches[first + branch]["block"],
            )
            if len(belief):
                highest = -1e300
                for later in range(model.blocks[block]["moves"], model.blocks[block + 1]["moves"]):
                    highest = max(highest, dot(belief, graph.corners, model.moves[later]["pairs"]))
                    work += len(belief) + 4
                onward += highest
        result[row] = graph.rows[row]["reward"] + model.discount * onward
        graph.used[WORK] += work
