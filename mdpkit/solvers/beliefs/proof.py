"""The proofs of both bounds, which take only claimed values and links from the search.

Each recomputes one backup of every claim, with code of its own. If no claim is beyond its backup by
more than `e`, then none is beyond the truth by more than `e` for each step to come, since a backup
is monotone and a step uses up one of `Layout.durations`.
"""

import numpy as np

from mdpkit.base.arrays import Array, max_abs
from mdpkit.base.jit import inlined
from mdpkit.solvers.beliefs.dynamics import Dynamics, Layout
from mdpkit.solvers.beliefs.running import Runner
from mdpkit.solvers.rounding import UNDERFLOW, error_of, inflated


def proved_lower(
    layout: Layout, run: Runner, plans: Array, values: Array, links: Array, first: int
) -> float:
    """What the plan `first` is sure to earn from the start.

    Args:
        layout: The model.
        run: Runs a kernel.
        plans: Each has a `move`, and where its `values` and `links` begin.
        values: The claimed values.
        links: For each branch of a plan's move, the plan that follows.
        first: A plan for the block of the start.
    """
    model, start = layout.dynamics, layout.start
    after = np.zeros(np.diff(model.moves["arrivals"]).max())
    excess = run(_largest_excess, model, plans, values, links, after)
    if model.moves[plans[first]["move"]]["block"] != layout.start_block:
        return -np.inf
    claimed = float(start["probability"] @ values[plans[first]["values"] + start["state"]])
    return claimed - _allowance(layout, excess, max_abs(values))


def proved_upper(
    layout: Layout,
    run: Runner,
    beliefs: tuple[Array, Array],
    rows: Array,
    interpolations: tuple[Array, Array],
    start_rows: Array,
) -> float:
    """What no policy can exceed from the start.

    Args:
        layout: The model.
        run: Runs a kernel.
        beliefs: The nodes, and the entries of their beliefs.
        rows: Each has a `node`, a `move` and the claimed `upper` bound on its Q value. The first
            are those of the corners, pair by pair.
        interpolations: The edges and the slots, of which only the choice of each `link` is used.
        start_rows: A row for each action at the start, whose belief must be exactly that.
    """
    model, (nodes, entries) = layout.dynamics, beliefs
    own = nodes[rows["node"]]
    corners = own[: layout.n_pairs]
    sure = entries[corners["entries"]]
    first_moves = model.blocks["moves"][layout.start_block : layout.start_block + 2]
    is_well_formed = (
        np.array_equal(
            model.moves["pairs"][rows["move"][: len(sure)]] + sure["state"], range(len(sure))
        )
        and (corners["end"] == corners["entries"] + 1).all()
        and (sure["probability"] == 1).all()
        and np.array_equal(own["block"], model.moves["block"][rows["move"]])
        and np.array_equal(rows["move"][start_rows], range(*first_moves))
        and all(
            np.array_equal(entries[n["entries"] : n["end"]], layout.start) for n in own[start_rows]
        )
    )
    if not is_well_formed:
        return np.inf
    width, claims = int(model.blocks["size"].max()), np.ascontiguousarray(rows["upper"])
    room = (
        np.zeros(np.diff(model.moves["arrivals"]).max()),
        np.zeros(width),
        np.zeros(width, np.int64),
    )
    by_branch = _signals_by_branch(model)
    shortfall = run(
        _largest_shortfall, model, nodes, entries, rows, claims, *interpolations, *by_branch, *room
    )
    # The true Q values are known to be no larger than this, and rounding a belief moves them too.
    size = max(max_abs(claims), layout.reward_size * float(layout.durations.max()))
    return float(claims[start_rows].max()) + _allowance(layout, shortfall, size)


def _allowance(layout: Layout, violation: float, size: float) -> float:
    """How far a claim at the start can be off, given the worst violation of a backup."""
    model = layout.dynamics
    longest_sums = 4 * model.blocks["size"].max() + np.diff(model.moves["arrivals"]).max()
    operations = layout.roundings + int(longest_sums + model.blocks["most_branches"].max()) + 20
    rounding = error_of(operations, layout.reward_size + 4 * size) + UNDERFLOW * size
    if not violation < np.inf:
        return np.inf
    return inflated((violation + rounding) * float(layout.durations[layout.start_block]) + rounding)


def _largest_excess(
    model: Dynamics, plans: Array, values: Array, links: Array, after: Array
) -> float:
    """By how much a plan's claim exceeds its backup, at most. It is inf for a wrong link."""
    excess = 0.0
    for plan in range(len(plans)):
        move, end = model.moves[plans[plan]["move"]], model.moves[plans[plan]["move"] + 1]
        own_links = links[plans[plan]["links"] :]
        for branch in range(move["branches"], end["branches"]):
            following = plans[own_links[branch - move["branches"]]]
            if model.moves[following["move"]]["block"] != model.branches[branch]["block"]:
                return np.inf
        for arrival in range(move["arrivals"], end["arrivals"]):
            total = 0.0
            for at in range(
                model.arrivals[arrival]["signals"], model.arrivals[arrival + 1]["signals"]
            ):
                following = plans[own_links[model.signals[at]["branch"]]]
                claim = values[following["values"] + model.arrivals[arrival]["state"]]
                total += model.signals[at]["probability"] * claim
            after[arrival - move["arrivals"]] = total
        for pair in range(move["pairs"], end["pairs"]):
            total = 0.0
            for at in range(model.pairs[pair]["steps"], model.pairs[pair + 1]["steps"]):
                total += model.steps[at]["probability"] * after[model.steps[at]["arrival"]]
            backup = model.pairs[pair]["reward"] + model.discount * total
            own = values[plans[plan]["values"] + pair - move["pairs"]] - backup
            if not own <= excess:
                excess = own if own < np.inf else np.inf
    return excess


def _signals_by_branch(model: Dynamics) -> tuple[Array, Array, Array]:
    """Where each branch's signals begin, with the arrival and the probability of each."""
    arrivals = np.repeat(np.arange(len(model.arrivals) - 1), np.diff(model.arrivals["signals"]))
    moves = np.searchsorted(model.moves["arrivals"], arrivals, "right") - 1
    branches = model.moves["branches"][moves] + model.signals["branch"]
    order = np.argsort(branches, kind="stable")
    firsts = np.searchsorted(branches[order], np.arange(len(model.branches) + 1))
    return firsts, arrivals[order], model.signals["probability"][order]


@inlined
def _first_from(rising: Array, low: int, high: int, least: int) -> int:
    """In a range of some rising numbers, the position of the first that is at least this."""
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rising[middle] < least else (low, middle)
    return low


def _largest_shortfall(
    model: Dynamics,
    nodes: Array,
    entries: Array,
    rows: Array,
    claims: Array,
    edges: Array,
    slots: Array,
    branch_signals: Array,
    signal_arrivals: Array,
    signal_probabilities: Array,
    arriving: Array,
    belief: Array,
    support: Array,
) -> float:
    """By how much a row's claim is below its backup, at most, for each unit of its belief."""
    shortfall = 0.0
    for row in range(len(rows)):
        move, end = model.moves[rows[row]["move"]], model.moves[rows[row]["move"] + 1]
        node, backup, mass = nodes[rows[row]["node"]], 0.0, 0.0
        low, high = end["arrivals"] - move["arrivals"], 0
        for index in range(node["entries"], node["end"]):
            pair, weight = move["pairs"] + entries[index]["state"], entries[index]["probability"]
            backup, mass = backup + weight * model.pairs[pair]["reward"], mass + weight
            for at in range(model.pairs[pair]["steps"], model.pairs[pair + 1]["steps"]):
                arrival = model.steps[at]["arrival"]
                arriving[arrival] += weight * model.steps[at]["probability"]
                low, high = min(low, arrival), max(high, arrival + 1)
        edge = rows[row]["edges"]
        for branch in range(move["branches"], end["branches"]):
            count, first, last = 0, branch_signals[branch], branch_signals[branch + 1]
            for at in range(
                _first_from(signal_arrivals, first, last, move["arrivals"] + low), last
            ):
                if signal_arrivals[at] >= move["arrivals"] + high:
                    break
                weight = arriving[signal_arrivals[at] - move["arrivals"]] * signal_probabilities[at]
                state = model.arrivals[signal_arrivals[at]]["state"]
                if weight > 0 and belief[state] == 0:
                    support[count], count = state, count + 1
                belief[state] += weight
            has_links = 0 <= edge < rows[row]["end"]
            has_links = has_links and edges[edge]["branch"] == branch - move["branches"]
            block, highest = model.branches[branch]["block"], -np.inf if count else 0.0
            first_move = model.blocks[block]["moves"]
            for later in range(first_move, model.blocks[block + 1]["moves"] if count else 0):
                corners, bound = claims[model.moves[later]["pairs"] :], 0.0
                for index in range(count):
                    bound += belief[support[index]] * corners[support[index]]
                link = slots[edges[edge]["slots"] + later - first_move]["link"] if has_links else -1
                if bound > highest and link >= 0 and rows[link]["move"] == later:
                    point, ratio, drop = nodes[rows[link]["node"]], np.inf, -claims[link]
                    for index in range(point["entries"], point["end"]):
                        state, weight = entries[index]["state"], entries[index]["probability"]
                        ratio, drop = (
                            min(ratio, belief[state] / weight),
                            drop + weight * corners[state],
                        )
                    bound -= ratio * max(drop, 0.0)
                if not bound <= highest:
                    highest = bound if bound < np.inf else np.inf
            for index in range(count):
                belief[support[index]] = 0.0
            backup += model.discount * highest
            edge += has_links
        arriving[low:high] = 0.0
        own = (backup - claims[row]) / mass
        if not own <= shortfall:
            shortfall = own if own < np.inf else np.inf
    return shortfall
