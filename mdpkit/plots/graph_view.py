"""What a picture of a state graph shows, whatever its format.

`drawing_of` turns a graph from `to_networkx` into labelled and coloured nodes and edges. An action
with one sure outcome is a single arrow. Any other leads to a chance node, from which an arrow goes
to each outcome.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from mdpkit.base.names import name_of
from mdpkit.base.text import listing, shorten
from mdpkit.model.mdp import MDP
from mdpkit.plots.edge_labels import Outcome, labels_of, merge_parallel, per_time_text
from mdpkit.report.digits import to_digits, with_short_numbers
from mdpkit.report.slices import slice_of, varying_variables

# The colours of actions: taken by the policy, not taken, and drawn without a policy.
CHOSEN = "#c44601"
NOT_CHOSEN = "#a6a6a6"
NEUTRAL = "#333333"

_LOWEST_VALUE_RGB = np.array([247, 251, 255])
_HIGHEST_VALUE_RGB = np.array([107, 174, 214])
_MOST_START_ARROWS = 8
_BETWEEN_VARIABLES = re.compile(r", (?![^\[(]*[\])])")
"""A comma that is not within the brackets of an array or a tuple."""


@dataclass
class Node:
    """A box, a point or a piece of text in a drawing."""

    lines: list[str]
    """The lines of its text."""
    fill: str = "#ffffff"
    kind: Literal["state", "terminal", "start", "chance", "label"] = "state"
    """A chance node is where an action branches. A label is text that stands on an arrow."""
    position: tuple[float, float] | None = None
    """Its column and row on a grid, or None to let Graphviz place it."""
    is_partial: bool = False
    """Whether the state has transitions to states that are not drawn."""
    is_initial: bool = False


@dataclass(frozen=True)
class Edge:
    """An arrow from the node whose id is `tail` to the one whose id is `head`."""

    tail: str
    head: str
    label: str = ""
    colour: str = NEUTRAL


@dataclass
class Drawing:
    """The nodes by id, and the edges between them. Ids are safe to write in any format."""

    title: str
    nodes: dict[str, Node] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)
    rows: list[list[str | None]] = field(default_factory=list)
    """The ids of the states by row and column, with None for a gap, if they have such a layout."""

    @property
    def start_edges(self) -> list[Edge]:
        """The arrows that point to the initial states."""
        return [edge for edge in self.edges if self.nodes[edge.tail].kind == "start"]

    def without_starts(self) -> "Drawing":
        """Return the same drawing with no arrows to the initial states."""
        nodes = {node_id: node for node_id, node in self.nodes.items() if node.kind != "start"}
        return replace(self, nodes=nodes, edges=[edge for edge in self.edges if edge.tail in nodes])

    @property
    def has_chance_nodes(self) -> bool:
        """Whether any action branches to several outcomes."""
        return any(node.kind == "chance" for node in self.nodes.values())


def natural_rows(mdp: MDP, graph: Any) -> list[list[Any]]:
    """Return the graph's nodes by row and column, with None for a gap.

    The result is empty unless the graph is the whole of a grid world, or of a walk along a line.
    """
    if len(graph) < mdp.n_states:
        return []
    names = list(graph)
    if len(varying_variables(mdp)) == 2:
        grid = slice_of(mdp)
        if grid.arrows:
            from_top = grid.cells if grid.runs_down else grid.cells[::-1]
            return [[names[state] if state >= 0 else None for state in row] for row in from_top]
    positions = {name: position for position, name in enumerate(names)}
    is_line = all(abs(positions[tail] - positions[head]) <= 1 for tail, head in graph.edges())
    return [names] if is_line else []


def drawing_of(graph: Any, rows: list[list[Any]]) -> Drawing:
    """Return the drawing of a graph from `to_networkx`, with a layout from `natural_rows`."""
    ids = {name: f"s{index}" for index, name in enumerate(graph)}
    drawing = Drawing(graph.graph["name"], rows=[[ids.get(name) for name in row] for row in rows])
    value_range, objective = _value_range(graph), graph.graph["objective"]
    actions = list({action for *_, action in graph.edges(data="action")} - {None})
    state_texts, action_texts = _short_labels(list(graph)), _short_labels(actions)
    for name, attributes in graph.nodes(data=True):
        drawing.nodes[ids[name]] = _state_node(state_texts[name], attributes, value_range)
        groups = _equivalent_actions(graph, name, ids)
        # What accrues with time is written in the state's box, if it is the same for all actions.
        rates = {outcome.per_time for _, outcomes in groups for outcome in outcomes}
        is_uniform = len(rates) == 1 and not (attributes["partial"] and action_texts)
        if is_uniform and any(rates):
            drawing.nodes[ids[name]].lines.append(per_time_text(min(rates), objective))
        for (colour, outcomes), actions in groups.items():
            names = [action_texts[action] for action in actions if action is not None]
            if is_uniform:
                outcomes = tuple(outcome._replace(per_time=0.0) for outcome in outcomes)
            _add_action(drawing, ids[name], names, outcomes, colour, objective)

    initial = {
        name: probability for name, probability in graph.nodes(data="initial") if probability
    }
    if 0 < len(initial) <= _MOST_START_ARROWS:
        for number, (name, probability) in enumerate(initial.items()):
            start_id = f"start{number or ''}"  # With one for all, some arrows would be long.
            drawing.nodes[start_id] = Node(["start"], kind="start")
            label = f"{probability:.3g}" if probability < 1 else ""
            drawing.edges.append(Edge(start_id, ids[name], label))
    return drawing


def _short_labels(names: list[Any]) -> dict[Any, str]:
    return dict(zip(names, with_short_numbers([str(name_of(name)) for name in names]), strict=True))


def _value_range(graph: Any) -> tuple[float, float] | None:
    """Return the lowest and highest finite value, or None if no policy gave every state one."""
    values = [value for _, value in graph.nodes(data="value")]
    if None in values:
        return None
    finite = [value for value in values if math.isfinite(value)]
    return min(finite, default=0), max(finite, default=0)


def _state_node(
    name: str, attributes: dict[str, Any], value_range: tuple[float, float] | None
) -> Node:
    """Return the box of a state. With a policy, it is the darker the higher its value is."""
    node = Node(
        lines=[shorten(line, 60) for line in _BETWEEN_VARIABLES.split(shorten(name, 120), 3)],
        kind="terminal" if attributes["terminal"] else "state",
        is_partial=attributes["partial"],
        is_initial=bool(attributes["initial"]),
    )
    # Without a policy, only terminal states have values, and a value of 0 goes without saying.
    if value_range is not None or attributes.get("value"):
        node.lines.append(f"V = {to_digits(attributes['value'], 4)}")
    if "time" in attributes and not attributes["terminal"]:
        node.lines.append(f"at time {attributes['time']}")
    if value_range is not None:
        low, high = value_range
        share = np.clip((attributes["value"] - low) / (high - low or 1.0), 0, 1)
        rgb = _LOWEST_VALUE_RGB + (_HIGHEST_VALUE_RGB - _LOWEST_VALUE_RGB) * share
        node.fill = "#" + "".join(f"{round(channel):02x}" for channel in rgb)
    return node


def _equivalent_actions(
    graph: Any, state: Any, ids: dict[Any, str]
) -> dict[tuple[str, tuple[Outcome, ...]], list[Any]]:
    """Group a state's actions by colour and outcomes, so that each group can share its arrows.

    In a Markov chain, the one action is None.
    """
    outcomes_of = defaultdict(list)
    colour_of = {}
    for _, target, attributes in graph.out_edges(state, data=True):
        action = attributes.get("action")
        outcomes_of[action].append(Outcome.of(ids[target], attributes, graph.graph["objective"]))
        if action is None or "chosen" not in attributes:
            colour_of[action] = NEUTRAL
        else:
            colour_of[action] = CHOSEN if attributes["chosen"] else NOT_CHOSEN
    groups = defaultdict(list)
    for action, outcomes in outcomes_of.items():
        groups[colour_of[action], tuple(merge_parallel(outcomes))].append(action)
    return groups


def _add_action(
    drawing: Drawing,
    tail: str,
    actions: list[str],
    outcomes: Sequence[Outcome],
    colour: str,
    objective: str,
) -> None:
    """Add the arrows of some equivalent actions, from the state whose id is `tail`."""
    names = listing(actions, 3)
    heading, labels = labels_of(names, outcomes, objective)
    if len(outcomes) == 1 and outcomes[0].probability == 1:
        label = ", ".join(filter(None, [heading, labels[0]]))
        drawing.edges.append(Edge(tail, outcomes[0].head, label, colour))
        return
    if heading:
        chance_node = f"a{len(drawing.nodes)}"
        drawing.nodes[chance_node] = Node([], colour, kind="chance")
        drawing.edges.append(Edge(tail, chance_node, heading, colour))
        tail = chance_node
    for outcome, label in zip(outcomes, labels, strict=True):
        drawing.edges.append(Edge(tail, outcome.head, label, colour))
