"""Short arrows to the initial states of a graph that Graphviz has laid out.

A layout takes "start" for one more state, and may put it far from where it points. So the graph is
laid out without it, and each arrow is then put on that side of its state which has most room.
"""

import itertools
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array

_POINTS_PER_INCH = 72
_ARROW_LENGTH = 24
_POINTS_PER_CHARACTER = 6
_HALF_LINE = 8
"""Half the height of a line of text, in points."""
_SPACING = 4
"""The points between the samples that stand for a shape."""
_ENOUGH_ROOM = 8
_SIDES = [(-1, 0), (0, 1), (0, -1), (-1, 1), (-1, -1), (1, 1), (1, -1), (1, 0)]
"""The sides from which an arrow may come, with the preferred ones first."""


def add_start_arrow(picture: Any, node_id: str, state_id: str, text: str) -> None:
    """Add a text and its arrow to a pygraphviz graph in which everything has a position."""
    state = picture.get_node(state_id)
    centre, half_size = _points(state.attr["pos"])[0], _half_size(state)
    half_text = _half_text(text)
    obstacles = _obstacles(picture, state_id)

    def place(side: tuple[int, int]) -> tuple[float, Array, Array, Array]:
        """Return the room on a side, the arrow's tip and tail, and the middle of the text."""
        outward = np.array(side) / np.hypot(*side)
        tip = centre + side * (half_size - 2 * all(side))  # The corners are rounded.
        tail = tip + _ARROW_LENGTH * outward
        middle = tail + half_text * (side if side[1] == 0 else (0, side[1]))
        shape = np.vstack([np.linspace(tip, tail, 6), _box(middle, half_text)])
        room = np.linalg.norm(obstacles[:, np.newaxis] - shape, axis=2).min(initial=_ENOUGH_ROOM)
        return room, tip, tail, middle

    _, tip, tail, middle = max(map(place, _SIDES), key=lambda placed: placed[0])
    picture.add_node(node_id, label=text, shape="plain", pos=_text(middle))
    shaft = np.linspace(tail, tip + 0.3 * (tail - tip), 4)
    picture.add_edge(node_id, state_id, pos=" ".join([f"e,{_text(tip)}", *map(_text, shaft)]))


def _obstacles(picture: Any, state_id: str) -> Array:
    """Return points all over what is drawn, apart from one state."""
    shapes = [np.zeros((0, 2))]
    for node in picture.nodes():
        if node != state_id and node.attr["style"] != "invis":
            shapes.append(_box(_points(node.attr["pos"])[0], _half_size(node)))
    for edge in picture.edges():
        if edge.attr["style"] == "invis" or not edge.attr["pos"]:
            continue
        shapes.append(_curve(edge.attr["pos"]))
        if edge.attr["lp"]:
            shapes.append(_box(_points(edge.attr["lp"])[0], _half_text(edge.attr["label"])))
    return np.vstack(shapes)


def _curve(spline: str) -> Array:
    """Return points along an edge: its cubic Bézier pieces, and the tip of its arrow."""
    points = _points(spline)
    controls = points[1:] if spline.startswith("e") else points
    t = np.linspace(0, 1, 20)[:, np.newaxis]
    weights = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    pieces = [weights @ controls[first : first + 4] for first in range(0, len(controls) - 3, 3)]
    return np.vstack([points[:1], *pieces])


def _box(centre: Array, half_size: Array) -> Array:
    """Return points that fill a box."""
    offsets = (np.linspace(-half, half, 2 + int(half / _SPACING)) for half in half_size)
    return np.asarray(centre + np.array(list(itertools.product(*offsets))))


def _half_size(node: Any) -> Array:
    inches = [float(node.attr[side] or 0.4) for side in ("width", "height")]
    return np.array([_POINTS_PER_INCH * length / 2 for length in inches])


def _half_text(text: str) -> Array:
    return np.array([_POINTS_PER_CHARACTER * len(text) / 2, _HALF_LINE])


def _points(text: str) -> Array:
    """Read Graphviz's `x,y x,y ...`, in which the tip of an arrow comes first, as `e,x,y`."""
    return np.array([point.split(",")[-2:] for point in text.replace(";", " ").split()], float)


def _text(point: Array) -> str:
    return f"{point[0]:.2f},{point[1]:.2f}"
