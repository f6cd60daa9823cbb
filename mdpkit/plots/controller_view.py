"""What a picture of a controller shows: a box for each node, coloured by its action."""

from typing import Any

from mdpkit.base.text import shorten
from mdpkit.plots.graph_view import Drawing, Edge, Node
from mdpkit.plots.style import COLOURS

MOST_DRAWN_CONTROLLER_EDGES = 60
"""By default, a picture of a controller is cut to this size."""

_MOST_OBSERVATIONS_NAMED = 2
_SHARE_OF_WHITE = 0.65


def controller_drawing(graph: Any) -> Drawing:
    """Return the drawing of a controller's graph. Edges between the same nodes share an arrow."""
    drawing = Drawing(graph.graph["name"])
    taken = {action for _, action in graph.nodes(data="action")}
    actions = [action for action in graph.graph["actions"] if action in taken]
    fills = {action: _pale(COLOURS[at % len(COLOURS)]) for at, action in enumerate(actions)}
    for node, attributes in graph.nodes(data=True):
        drawing.nodes[f"n{node}"] = Node(
            [shorten(str(attributes["action"]), 60), f"node {node}"],
            fills[attributes["action"]],
            is_partial=attributes["partial"],
            is_initial=attributes["initial"],
        )
        is_sure = len(graph[node]) == 1 and not attributes["partial"]
        for target, edges in graph[node].items():
            label = "" if is_sure else _label([edge["observation"] for edge in edges.values()])
            drawing.edges.append(Edge(f"n{node}", f"n{target}", label))
    drawing.nodes["start"] = Node(["start"], kind="start")
    drawing.edges.append(Edge("start", "n0"))
    return drawing


def _label(observations: list[str]) -> str:
    named = [shorten(each, 40) for each in observations[:_MOST_OBSERVATIONS_NAMED]]
    n_others = len(observations) - len(named)
    return " or ".join(named) + (f" (+{n_others:,} more)" if n_others else "")


def _pale(colour: str) -> str:
    """Mix a colour with white, so that black text can be read on it."""
    parts = bytes.fromhex(colour.removeprefix("#"))
    return "#" + bytes(round(part + _SHARE_OF_WHITE * (255 - part)) for part in parts).hex()
