"""The lower bound: plans, each of which earns at least its vector of values.

A plan's values never exceed the backup of those of the plans that follow it. So a plan is replaced
only by one that is as good in every state. One that is better only at some belief is added.
"""

from mdpkit.base.arrays import Array
from mdpkit.base.jit import inlined
from mdpkit.solvers.beliefs.dynamics import Dynamics
from mdpkit.solvers.beliefs.prediction import dot
from mdpkit.solvers.beliefs.store import (
    ACTIVE,
    CELLS,
    FIRST_CAPACITY,
    LINKS,
    PLANS,
    VALUES,
    WORK,
    Graph,
    Plans,
    Scratch,
)


@inlined
def best_plan(
    plans: Plans, scratch: Scratch, block: int, belief: Array, plan: int, seen: int
) -> tuple[int, float]:
    """The best of one plan, or of none for -1, and of a table from the column `seen` on."""
    best = dot(belief, plans.values, plans.plans[plan]["values"]) if plan >= 0 else -1e300
    table = plans.tables[block]
    for first in range(seen, table["count"], len(scratch.scores)):
        # The table lies state after state, so that this inner loop can be vectorised.
        scores = scratch.scores[: table["count"] - first]
        scores[:] = 0.0
        for index in range(len(belief)):
            probability = belief[index]["probability"]
            start = table["columns"] + belief[index]["state"] * table["capacity"] + first
            cells = plans.cells[start : start + len(scores)]
            for column in range(len(scores)):
                scores[column] += probability * cells[column]
        for column in range(len(scores)):
            if scores[column] > best:
                plan, best = plans.active[table["start"] + first + column], scores[column]
        plans.used[WORK] += (len(belief) + 3) * (len(scores) // 3 + 8)
    return plan, best


@inlined
def back_up_plan(
    model: Dynamics, plans: Plans, weights: Array, plan: int, source: Array, result: Array
) -> None:
    """What a plan expects after its first step, discounted, if plans have the values `source`."""
    own = plans.plans[plan]
    move, links = model.moves[own["move"]], own["links"]
    n_arrivals = model.moves[own["move"] + 1]["arrivals"] - move["arrivals"]
    arrivals = model.arrivals[move["arrivals"] : move["arrivals"] + n_arrivals + 1]
    for arrival in range(n_arrivals):
        total, state = 0.0, arrivals[arrival]["state"]
        for position in range(arrivals[arrival]["signals"], arrivals[arrival + 1]["signals"]):
            following = plans.plans[plans.links[links + model.signals[position]["branch"]]]
            total += model.signals[position]["probability"] * source[following["values"] + state]
        weights[arrival] = total
    pairs = model.pairs[move["pairs"] : move["pairs"] + model.blocks[move["block"]]["size"] + 1]
    for state in range(len(pairs) - 1):
        total = 0.0
        for position in range(pairs[state]["steps"], pairs[state + 1]["steps"]):
            total += (
                model.steps[position]["probability"] * weights[model.steps[position]["arrival"]]
            )
        result[own["values"] + state] = model.discount * total
    weights[:n_arrivals] = 0.0
    n_signals = arrivals[n_arrivals]["signals"] - arrivals[0]["signals"]
    plans.used[WORK] += (
        3 * n_signals + 2 * (pairs[-1]["steps"] - pairs[0]["steps"]) + 4 * len(pairs)
    )


def look_ahead(
    model: Dynamics,
    plans: Plans,
    scratch: Scratch,
    first: int,
    end: int,
    source: Array,
    result: Array,
) -> None:
    """Apply `back_up_plan` to a range of plans."""
    for plan in range(first, end):
        back_up_plan(model, plans, scratch.weights, plan, source, result)


@inlined
def add_plan(model: Dynamics, graph: Graph, plans: Plans, scratch: Scratch, row: int) -> None:
    """Make the plan that takes a row's action and then its edges' plans, for the row's node."""
    move, node = graph.rows[row]["move"], graph.nodes[graph.rows[row]["node"]]
    block, first = model.blocks[node["block"]], model.moves[move]["branches"]
    plan, used, size = plans.used[PLANS], plans.used, block["size"]
    own = plans.plans[plan]
    own["move"], own["values"], own["links"] = move, used[VALUES], used[LINKS]
    for edge in range(graph.rows[row]["edges"], graph.rows[row]["end"]):
        plans.defaults[first + graph.edges[edge]["branch"]] = graph.edges[edge]["plan"]
    n_branches = model.moves[move + 1]["branches"] - first
    for branch in range(n_branches):
        plans.links[own["links"] + branch] = plans.defaults[first + branch]
    back_up_plan(model, plans, scratch.weights, plan, plans.values, plans.values)
    old, values = plans.plans[node["plan"]], plans.values[own["values"] : own["values"] + size]
    is_as_good = old["column"] >= 0
    for state in range(size):
        values[state] += model.pairs[model.moves[move]["pairs"] + state]["reward"]
        is_as_good &= values[state] >= plans.values[old["values"] + state]

    table = plans.tables[node["block"]]
    if is_as_good:
        old["move"], own = move, old
        for branch in range(n_branches):
            plans.links[old["links"] + branch] = plans.defaults[first + branch]
    else:
        if table["count"] == table["capacity"]:
            _move_table(plans, node["block"], size)
        own["column"], node["plan"] = table["count"], plan
        plans.active[table["start"] + table["count"]] = plan
        table["count"] += 1
        used[PLANS] += 1
        used[VALUES] += size
        used[LINKS] += block["most_branches"]
    own["owner"] = graph.rows[row]["node"]
    for state in range(size):
        plans.values[own["values"] + state] = values[state]
        plans.cells[table["columns"] + state * table["capacity"] + own["column"]] = values[state]


@inlined
def _move_table(plans: Plans, block: int, size: int) -> None:
    table, start, columns = plans.tables[block], plans.used[ACTIVE], plans.used[CELLS]
    capacity = max(2 * table["count"], FIRST_CAPACITY)
    for column in range(table["count"]):
        plans.active[start + column] = plans.active[table["start"] + column]
    for state in range(size):
        for column in range(table["count"]):
            cell = table["columns"] + state * table["capacity"] + column
            plans.cells[columns + state * capacity + column] = plans.cells[cell]
    table["start"], table["columns"], table["capacity"] = start, columns, capacity
    plans.used[ACTIVE] += capacity
    plans.used[CELLS] += capacity * size


def choose_plans(graph: Graph, plans: Plans, scratch: Scratch, nodes: Array) -> None:
    """Give each of these nodes its best plan."""
    for index in range(len(nodes)):
        node = graph.nodes[nodes[index]]
        belief = graph.entries[node["entries"] : node["end"]]
        node["plan"], _ = best_plan(
            plans, scratch, node["block"], belief, node["plan"], node["seen"]
        )
        node["seen"] = plans.tables[node["block"]]["count"]
