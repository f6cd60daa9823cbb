"""A model's state graph as a networkx graph, for drawing and for graph algorithms."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mdpkit.base.arrays import Array, owners_of, ranges
from mdpkit.base.digraph import columns_reached
from mdpkit.base.errors import SpecError, input_error
from mdpkit.model.factors import expectation, largest_row_sizes
from mdpkit.model.hidden.controller import Controller
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.joint_outcomes import outcomes_of
from mdpkit.model.mdp import MDP
from mdpkit.model.states import ChosenAction, Name, ObjectStates
from mdpkit.model.timed_paths import TimedPaths, timed_paths
from mdpkit.model.timing import Events
from mdpkit.solvers.arguments import refuse_for_pomdp
from mdpkit.solvers.beliefs.result import POMDPSolution
from mdpkit.solvers.policy_forms import PolicyLike
from mdpkit.solvers.solution import Solution
from mdpkit.solvers.solve import evaluate
from mdpkit.writers.flat import as_payoffs

MOST_EDGES = 1_000_000
"""The default of `max_edges`."""
_LOOSE_ESTIMATE_SLACK = 4
"""How far an estimate of the edges may pass `max_edges`, where it is only an upper bound."""
_MOST_OUTCOMES_PER_EDGE = 50
"""Past this many times `max_edges` outcomes, each edge has its action's mean reward."""
_MOST_SEARCH_WORK = 500 * MOST_EDGES
"""The limit on steps times pairs in finding a neighbourhood, since each step visits every pair."""


class _Edges(NamedTuple):
    """The outcomes that stay within the graph, with an item for each in every array."""

    pairs: Array
    targets: Array
    numbers: dict[str, Array]
    """The edges' attributes, in the user's terms."""


def to_networkx(
    mdp: MDP | POMDP,
    policy: PolicyLike | Controller | POMDPSolution = None,
    *,
    around: Any = None,
    depth: int = 1,
    only_chosen: bool = False,
    max_edges: int = MOST_EDGES,
    time: int | None = None,
) -> Any:
    """Return a model's graph, with a node for each state and an edge for each outcome.

    Args:
        mdp: The model.
        policy: A solution, or anything that `evaluate` takes, whose values and choices are added.
        around: A state. If it is given, the graph has only the states near it.
        depth: How many steps before or after `around` a state may be.
        only_chosen: Whether to leave out the actions that the policy never takes.
        max_edges: The size past which the graph is refused.
        time: Under a horizon, the time whose transitions, values and choices are given. A model
            that `depends_on_time` needs it.

    Returns:
        A `networkx.MultiDiGraph`. A node is a state itself, or for variables a label such as
        "x=1, y=2". The state None is the node "None". A node has the attributes `initial`,
        `terminal`, and `partial`, which says that some of its edges lead out of the graph. An edge
        has `action`, `probability`, and `reward` or `cost`.

        In a semi-Markov model an edge also has its `duration`. In a model of events it has its
        `rate`, and its reward is paid when it fires. It then also has the `reward_rate` meanwhile,
        the `action_reward` that is paid before, and the `chance` that the action's own step leads
        to this race of events; or the same for costs. An action after which no event is enabled
        has one edge, of rate 0.

        A policy adds each node's `value`, and each edge's `chosen`, the probability of its action.
        Under a horizon these are at the node's `time`, which by default is the only time at which
        the state can occur, or else 0.

        For a POMDP it is the graph of a controller, by default the optimal one. A node is a number,
        with its `action`, `initial` and `partial`, and an edge has its `observation`. Past
        `max_edges`, only the likeliest nodes are kept, as the graph's `name` then says.

    Raises:
        SpecError: If the graph would be too large, `around` is not a state, `depth` is negative,
            `only_chosen` is asked for without a policy, or `time` is missing or does not fit.
    """
    if isinstance(mdp, POMDP):
        from mdpkit.writers.controller_graph import controller_graph

        given = {"around": around is not None, "only_chosen": only_chosen, "time": time is not None}
        refuse_for_pomdp(given)
        return controller_graph(mdp, policy, max_edges)
    if not isinstance(mdp, MDP):
        remedy = "Give the model first, and then any policy or solution."
        raise input_error(f"a model is needed, not {type(mdp).__name__}", remedy=remedy)
    return _state_graph(mdp, policy, around, depth, only_chosen, max_edges, time)


def _state_graph(
    mdp: MDP,
    policy: Any,
    around: Any,
    depth: int,
    only_chosen: bool,
    max_edges: int,
    time: int | None,
) -> Any:
    import networkx as nx

    if time is None and mdp.depends_on_time:
        remedy = "Say which time to draw, as with time=0."
        raise input_error("this model uses `time`, so its graph differs by time", remedy=remedy)
    if time is not None and mdp.horizon is None:
        raise input_error("a time needs a horizon that counts decisions")
    evaluated = partial(_evaluated, mdp, policy, time)
    mdp = mdp.at_time(time or 0)
    is_neighbourhood = around is not None
    if is_neighbourhood:
        states = _neighbourhood(mdp, mdp.states.index(around), depth, max_edges)
    else:
        states = np.arange(mdp.n_states)
    pairs = ranges(mdp.state_offsets[states], np.diff(mdp.state_offsets)[states])
    solution = None
    if only_chosen:
        if policy is None:
            raise input_error("only_chosen needs a policy")
        solution = evaluated()
        pairs = pairs[solution.policy.weights_at(0)[pairs] > 0]

    _check_estimated_size(mdp, states, pairs, max_edges, is_neighbourhood)
    edges, partial_states = _edges_within(mdp, states, pairs, max_edges)
    # Outcomes that differ only in their reward count as one edge here.
    edge_keys = edges.pairs.astype(np.int64) * mdp.n_states + edges.targets
    if len(np.unique(edge_keys)) > max_edges:
        raise _too_large(mdp, f"{len(edge_keys):,}", max_edges, is_neighbourhood)
    # Evaluating may take long, so it waits until the graph is known to fit.
    if solution is None and policy is not None:
        solution = evaluated()

    names = dict(zip(states.tolist(), _nodes(mdp, states), strict=True))
    title = mdp.name or ""
    if time is not None:
        title = f"{title} at time {time}".lstrip()
    graph = nx.MultiDiGraph(name=title, objective=mdp.objective)
    _add_nodes(graph, mdp, names, partial_states)
    if solution is not None:
        _add_values(graph, mdp, names, solution)
    _add_edges(graph, mdp, names, edges, solution)
    return graph


def _nodes(mdp: MDP, states: Array) -> list[Any]:
    """Return the node of each state. networkx takes neither a dict nor None, which go by name."""
    if not isinstance(mdp.states, ObjectStates):
        return mdp.states.names_at(states)
    return [
        mdp.states.label(index) if state is None else state
        for index, state in zip(states.tolist(), mdp.states.at(states), strict=True)
    ]


def _evaluated(mdp: MDP, policy: PolicyLike, time: int | None) -> Solution:
    """Return the policy's values and choices at this time, or with each state at its own."""
    solution = (
        policy if isinstance(policy, Solution) and policy.mdp is mdp else evaluate(mdp, policy)
    )
    if time is None:
        return solution.at_own_times()
    then = solution.at_times(np.full(mdp.n_states, time))
    return replace(then, policy=solution.policy.at_time(time))


def _neighbourhood(mdp: MDP, centre: int, depth: int, max_edges: int) -> Array:
    """Return the states within `depth` steps of the centre, following edges in either direction."""
    if not isinstance(depth, int) or depth < 0:
        raise input_error(f"the depth must be a whole number from 0, not {depth}")
    is_near = np.arange(mdp.n_states) == centre
    for steps in range(1, depth + 1):
        widened = _with_neighbours(mdp, is_near)
        if (widened == is_near).all():
            break
        is_near = widened
        n_near = is_near.sum()
        if n_near > max_edges or steps * mdp.n_pairs > _MOST_SEARCH_WORK:
            raise _too_large(mdp, f"over {n_near:,}", max_edges, is_neighbourhood=True)
    return np.flatnonzero(is_near)


def _with_neighbours(mdp: MDP, is_near: Array) -> Array:
    """Return a mask of these states, their successors and their predecessors."""
    widened: Array = is_near | columns_reached(mdp.factors, is_near[mdp.pair_states])
    leads_near = expectation(mdp.factors, is_near.astype(float)) > 0
    widened[mdp.pair_states[leads_near]] = True
    return widened


def _check_estimated_size(
    mdp: MDP, states: Array, pairs: Array, max_edges: int, is_neighbourhood: bool
) -> None:
    """Refuse a graph that is far too large, before any memory is spent on listing its edges."""
    most_successors = np.minimum(largest_row_sizes(mdp.factors)[pairs], len(states))
    estimate = max(len(states), int(most_successors.sum()))
    is_loose = is_neighbourhood or len(mdp.factors) > 1
    allowed = _LOOSE_ESTIMATE_SLACK * max_edges if is_loose else max_edges
    if estimate > allowed:
        raise _too_large(mdp, f"up to {estimate:,}", max_edges, is_neighbourhood)


def _edges_within(mdp: MDP, states: Array, pairs: Array, max_edges: int) -> tuple[_Edges, set[int]]:
    """Return the pairs' outcomes that lead to these states, and the states with other outcomes."""
    numbers: dict[str, Array]
    if mdp.timing is None:
        outcomes, _ = outcomes_of(mdp, pairs, _MOST_OUTCOMES_PER_EDGE * max_edges)
        numbers = {mdp.objective: as_payoffs(mdp, outcomes.rewards)}
    else:
        paths = timed_paths(mdp, pairs)
        outcomes, numbers = paths.outcomes, _timed_numbers(mdp, paths)
    numbers = {"probability": outcomes.probabilities, **numbers}
    outcome_pairs = pairs[owners_of(outcomes.offsets)]
    is_shown = np.isin(np.arange(mdp.n_states), states)
    stays = is_shown[outcomes.targets]
    edges = _Edges(
        pairs=outcome_pairs[stays],
        targets=outcomes.targets[stays],
        numbers={name: column[stays] for name, column in numbers.items()},
    )
    partial_states = set(mdp.pair_states[outcome_pairs[~stays]].tolist())
    return edges, partial_states


def _timed_numbers(mdp: MDP, paths: TimedPaths) -> dict[str, Array]:
    """Return the attributes of the edges of a model in continuous time, but for the probability."""
    timing, payoff, rewards = mdp.timing, mdp.objective, paths.outcomes.rewards
    assert timing is not None
    if not isinstance(timing, Events):
        return {"duration": timing.mean_lengths[paths.sojourns], payoff: as_payoffs(mdp, rewards)}
    assert paths.rates is not None
    return {
        "rate": paths.rates,
        payoff: as_payoffs(mdp, rewards - paths.at_decision),
        f"{payoff}_rate": as_payoffs(mdp, timing.reward.per_time[paths.sojourns]),
        f"action_{payoff}": as_payoffs(mdp, paths.at_decision),
        "chance": paths.chances,
    }


def _add_nodes(graph: Any, mdp: MDP, names: dict[int, Name], partial_states: set[int]) -> None:
    terminal_values = as_payoffs(mdp, mdp.terminal_values)
    for state, name in names.items():
        graph.add_node(
            name,
            initial=0.0 if mdp.initial is None else float(mdp.initial[state]),
            terminal=bool(mdp.terminal[state]),
            partial=state in partial_states,
        )
        if mdp.terminal[state]:
            graph.nodes[name]["value"] = float(terminal_values[state])


def _add_values(graph: Any, mdp: MDP, names: dict[int, Name], solution: Solution) -> None:
    """Give each node its value, which is shown as 0 if it is within its error of that."""
    values = np.where(np.abs(solution.values) <= solution.errors, 0.0, solution.values)
    times = solution.times
    for state, name in names.items():
        node = graph.nodes[name]
        node["value"] = float(values[state])
        if mdp.horizon is not None:
            node["time"] = 0 if times is None else int(times[state])


def _add_edges(
    graph: Any, mdp: MDP, names: dict[int, Name], edges: _Edges, solution: Solution | None
) -> None:
    # networkx's writers go by a value's exact type, and know no subclass of str.
    actions = [str(name) if isinstance(name, ChosenAction) else name for name in mdp.actions]
    chosen = None if solution is None else solution.policy.weights_at(0)
    for source, pair, target, *numbers in zip(
        mdp.pair_states[edges.pairs].tolist(),
        edges.pairs.tolist(),
        edges.targets.tolist(),
        *(column.tolist() for column in edges.numbers.values()),
        strict=True,
    ):
        attributes: dict[str, Any] = {}
        if mdp.has_actions:
            attributes["action"] = actions[mdp.pair_actions[pair]]
        attributes.update(zip(edges.numbers, numbers, strict=True))
        if chosen is not None:
            attributes["chosen"] = float(chosen[pair])
        graph.add_edge(names[source], names[target], **attributes)


def _too_large(mdp: MDP, count: str, max_edges: int, is_neighbourhood: bool) -> SpecError:
    if is_neighbourhood:
        advice = "Use a smaller --depth"
    else:
        example = mdp.states.label(int(mdp.start.argmax())).replace(", ", ",")
        advice = f"Draw a neighbourhood, as with --around '{example}' --depth 1"
    return input_error(
        f"the graph would have {count} edges, and --max-edges is {max_edges:,}",
        remedy=f"{advice}, give --policy with --only-chosen, or try `mdpkit plot`.",
    )
