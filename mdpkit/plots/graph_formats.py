"""A state graph as the content of a file: DOT, Mermaid or GraphML text, or a picture."""

import io
import re
from typing import Any

import networkx as nx

from mdpkit.base.text import printable
from mdpkit.plots.controller_view import controller_drawing
from mdpkit.plots.graph_view import CHOSEN, NOT_CHOSEN, Drawing, drawing_of
from mdpkit.plots.graphviz import to_dot, to_picture

PICTURE_FORMATS = ("svg", "png", "pdf")
TEXT_FORMATS = {
    "dot": "dot",
    "gv": "dot",
    "graphml": "graphml",
    "mmd": "mermaid",
    "mermaid": "mermaid",
}
"""The text formats, by each of the names and file extensions that stand for them."""
MOST_DRAWN_EDGES = 1_000
"""The default limit on the size of a graph that is meant to be looked at."""

_MERMAID_SHAPES = {"state": "({})", "terminal": "((({})))", "start": "([{}])", "chance": "(({}))"}
_MERMAID_ARROWS = {CHOSEN: "==>", NOT_CHOSEN: "-.->"}
_UNSAFE_IN_MERMAID = re.compile(r"[^\w ,.=()+-]|_")


def rendered(graph: Any, kind: str, rows: list[list[Any]] | None = None) -> bytes:
    """Return a graph from `to_networkx` as "dot", "mermaid", "graphml" or a picture format.

    `rows` is the layout from `natural_rows`, if the states are to keep one.
    """
    if kind == "graphml":
        return _to_graphml(graph)
    is_controller = "controller_nodes" in graph.graph
    drawing = controller_drawing(graph) if is_controller else drawing_of(graph, rows or [])
    if kind in PICTURE_FORMATS:
        return to_picture(drawing, kind)
    text = _to_mermaid(drawing) if kind == "mermaid" else to_dot(drawing)
    return text.encode()


def _to_mermaid(drawing: Drawing) -> str:
    lines = ["flowchart LR"]
    for node_id, node in drawing.nodes.items():
        shape = _MERMAID_SHAPES[node.kind].format(_mermaid_quoted(*node.lines))
        style = f"fill:{node.fill},color:#000000"
        if node.is_initial:
            style += ",stroke-width:3px"
        if node.is_partial:
            style += ",stroke-dasharray:4"
        lines.append(f"  {node_id}{shape}")
        lines.append(f"  style {node_id} {style}")
    for edge in drawing.edges:
        arrow = _MERMAID_ARROWS.get(edge.colour, "-->")
        label = f"|{_mermaid_quoted(edge.label)}|" if edge.label else ""
        lines.append(f"  {edge.tail} {arrow}{label} {edge.head}")
    return "\n".join(lines) + "\n"


def _mermaid_quoted(*lines: str) -> str:
    """Return lines as one Mermaid string, with whatever could be markup as a character code."""
    escaped = (
        _UNSAFE_IN_MERMAID.sub(lambda match: f"#{ord(match[0])};", printable(line))
        for line in lines
    )
    text = "<br>".join(escaped) or " "
    return f'"{text}"'


def _to_graphml(graph: Any) -> bytes:
    """Write a copy of the graph whose names have no control characters, which XML cannot hold."""
    escaped = nx.MultiDiGraph(name=printable(graph.graph["name"]))
    ids = {name: printable(str(name)) for name in graph}
    for name, attributes in graph.nodes(data=True):
        escaped.add_node(ids[name], label=ids[name], **_printable_names(attributes))
    for number, (source, target, attributes) in enumerate(graph.edges(data=True)):
        escaped.add_edge(ids[source], ids[target], number, **_printable_names(attributes))
    out = io.BytesIO()
    nx.write_graphml_xml(escaped, out)
    return out.getvalue()


def _printable_names(attributes: dict[str, Any]) -> dict[str, Any]:
    names = attributes.keys() & {"action", "observation"}
    return attributes | {key: printable(str(attributes[key])) for key in names}
