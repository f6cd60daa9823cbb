"""A drawing of a state graph as DOT text, and as a picture that Graphviz makes from that text."""

import itertools
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.extras import import_optional
from mdpkit.base.text import printable
from mdpkit.plots.graph_view import CHOSEN, NOT_CHOSEN, Drawing, Edge, Node
from mdpkit.plots.start_arrows import add_start_arrow

Offset = tuple[float, float]
"""A distance from the centre of a state, in columns and rows."""

_MOST_RANKED_EDGES = 400
"""Past this, the layout in ranks (`dot`) is too slow, and a force-directed one (`sfdp`) is used."""
_POINTS_PER_CELL = np.array([250, -190])
"""The size of a grid's cell. Rows are counted down the page, but Graphviz counts up."""
_CORNERS = list(itertools.product((-0.3, 0.3), (-0.3, 0.3)))


def to_picture(drawing: Drawing, kind: str) -> bytes:
    """Lay a drawing out with Graphviz, and return it in the format "svg", "png" or "pdf"."""
    pygraphviz = import_optional(
        "pygraphviz", f"a graph as {kind.upper()} (unlike DOT, GraphML and Mermaid)"
    )
    start_edges, drawing = drawing.start_edges, drawing.without_starts()
    is_pinned = len(drawing.rows) > 1 and not drawing.has_chance_nodes
    picture = pygraphviz.AGraph(string=to_dot(_pinned_to_grid(drawing) if is_pinned else drawing))
    if kind == "png":
        picture.graph_attr.update({"dpi": 130, "size": "45,45"})
    if is_pinned:
        picture.graph_attr.update({"splines": "true", "overlap": "true", "esep": "+2", "sep": "+3"})
        layout = "nop"  # It keeps the nodes where they are, and only routes the edges.
    elif len(drawing.edges) <= _MOST_RANKED_EDGES:
        layout = "dot"
    else:
        layout = "sfdp"
    with warnings.catch_warnings(action="ignore"):
        picture.layout(layout)
        for edge in start_edges:
            add_start_arrow(picture, edge.tail, edge.head, f"start {edge.label}".strip())
        for node_id, node in drawing.nodes.items():
            if node.kind == "terminal":  # Its second border would be added to its size again.
                picture.get_node(node_id).attr.update(width="", height="")
        for stale in ("bb", "lp"):  # The picture's bounds and the title's place are found again.
            picture.graph_attr[stale] = ""
        return bytes(picture.draw(format=kind, prog="nop2"))  # It keeps nodes and edges in place.


def to_dot(drawing: Drawing) -> str:
    """Return a drawing in Graphviz's DOT language."""
    lines = [
        "digraph {",
        f'  graph [label={_quoted(drawing.title)}, labelloc=t, fontname="Helvetica"];',
        "  graph [rankdir=LR, pad=0.2, nodesep=0.3, overlap=prism];",
        '  node [fontname="Helvetica", fontsize=12, shape=box, margin="0.12,0.06"];',
        '  edge [fontname="Helvetica", fontsize=10, arrowsize=0.7];',
    ]
    for node_id, node in drawing.nodes.items():
        attributes = _node_attributes(node)
        if node.position is not None:
            x, y = _POINTS_PER_CELL * node.position
            attributes += f', pos="{x:.0f},{y:.0f}"'
        lines.append(f"  {node_id} [{attributes}];")
    lines += _invisible_grid(drawing)
    # In a rank of its own, the word would be pushed aside by the states that lead to this one.
    lines += [f"  {{ rank=same; {edge.tail}; {edge.head}; }}" for edge in drawing.start_edges]
    for edge in drawing.edges:
        attributes = _edge_attributes(edge, drawing.nodes[edge.head])
        lines.append(f"  {edge.tail} -> {edge.head} [{attributes}];")
    lines.append("}")
    return "\n".join(lines) + "\n"


def _node_attributes(node: Node) -> str:
    if node.kind == "start":
        return 'label="start", shape=plain'
    if node.kind == "chance":
        return f'shape=point, width=0.1, color="{node.fill}"'
    label = _quoted(*node.lines)
    if node.kind == "label":
        return f'label={label}, shape=plain, fontsize=11, fontcolor="{_text_colour(node.fill)}"'
    style = "rounded,filled,dashed" if node.is_partial else "rounded,filled"
    attributes = f'label={label}, fillcolor="{node.fill}", style="{style}"'
    if node.kind == "terminal":
        attributes += ", peripheries=2"
    if node.is_initial:
        attributes += ", penwidth=2.5"
    return attributes


def _edge_attributes(edge: Edge, head: Node) -> str:
    label = _quoted(f" {edge.label} " if edge.label else "")
    attributes = f'label={label}, color="{edge.colour}", fontcolor="{_text_colour(edge.colour)}"'
    if edge.colour == CHOSEN:
        attributes += ", penwidth=2"
    if head.kind in ("chance", "label"):  # The arrow goes on from there.
        attributes += ", arrowhead=none"
    return attributes


def _quoted(*lines: str) -> str:
    """Return lines as one DOT string, in which nothing is read as an escape or as markup."""
    escaped = (
        printable(line).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        for line in lines
    )
    return '"' + "\\n".join(escaped) + '"'


def _text_colour(arrow_colour: str) -> str:
    """Return the colour of an arrow's label. The grey of an action not taken is too faint."""
    return "#6e6e6e" if arrow_colour == NOT_CHOSEN else arrow_colour


def _invisible_grid(drawing: Drawing) -> Iterator[str]:
    """Yield the invisible nodes and edges that hold the states in their rows and columns."""
    rows = [
        [node_id or f"gap{row}_{column}" for column, node_id in enumerate(ids)]
        for row, ids in enumerate(drawing.rows)
    ]
    ranks_apart = 2 if drawing.has_chance_nodes else 1
    for ids in rows:
        for node_id in ids:
            if node_id not in drawing.nodes:
                yield f"  {node_id} [style=invis];"
        if len(ids) > 1:
            yield f"  {' -> '.join(ids)} [style=invis, weight=1000, minlen={ranks_apart}];"
    if len(rows) > 1:
        for column_ids in zip(*rows, strict=True):
            yield f"  {{ rank=same; {' -> '.join(column_ids)} [style=invis, weight=1000]; }}"


def _pinned_to_grid(drawing: Drawing) -> Drawing:
    """Give every node a position, for a grid world whose moves are sure.

    Each edge's label becomes a node through which the arrow passes, so that it too can be placed.
    """
    positions = {
        node_id: np.array([column, row])
        for row, ids in enumerate(drawing.rows)
        for column, node_id in enumerate(ids)
        if node_id
    }
    pinned = Drawing(drawing.title)
    for node_id, position in positions.items():
        pinned.nodes[node_id] = replace(drawing.nodes[node_id], position=tuple(position))
    taken_offsets: dict[str, set[Offset]] = defaultdict(set)
    for number, edge in enumerate(drawing.edges):
        move = positions[edge.head] - positions[edge.tail]
        offset = _label_offset(move, taken_offsets[edge.tail])
        taken_offsets[edge.tail].add(offset)
        label_id = f"e{number}"
        position = positions[edge.tail] + offset
        pinned.nodes[label_id] = Node(edge.label.split(", "), edge.colour, "label", tuple(position))
        pinned.edges.append(Edge(edge.tail, label_id, colour=edge.colour))
        pinned.edges.append(Edge(label_id, edge.head, colour=edge.colour))
    return pinned


def _label_offset(move: Array, taken: set[Offset]) -> Offset:
    """Choose where a move's label stands, avoiding the offsets that its state has already used.

    A move to a neighbour is labelled halfway there, and a little to one side so as to leave room
    for the move back. Any other is labelled at a corner, by preference top right or bottom left.
    """
    corners = sorted(_CORNERS, key=lambda corner: -move @ corner)  # Towards the move first.
    dx, dy = move
    if abs(dx) + abs(dy) == 1:
        preferred = [(dx / 2 - 0.17 * dy, dy / 2 + 0.08 * dx)]
    else:
        preferred = [(x, y) for x, y in corners if x * y < 0]
    free = [offset for offset in preferred + corners if offset not in taken]
    return free[0] if free else corners[0]
