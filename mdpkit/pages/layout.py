"""How a page arranges its states: the axes of its maps and curves, and the places in its graph."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, distinct
from mdpkit.base.errors import SpecError
from mdpkit.base.names import name_of
from mdpkit.model.mdp import MDP
from mdpkit.model.states import VariableStates
from mdpkit.pages.budget import brief
from mdpkit.pages.window import Window
from mdpkit.report.choices import aspects_of, used_in, whole_names
from mdpkit.report.digits import with_short_numbers
from mdpkit.report.moves import ARROWS
from mdpkit.report.slices import Axis, Slice, slice_of

_MOST_STATES_IN_GRAPH = 32
"""A larger model's graph shows only what follows the selected state."""
_MOST_AXES = 400
_MOST_ASPECTS = 12
_FLAGS = re.compile(r"(?<==)\[((?:(?:true|false), ){2,}(?:true|false))\]")


def layout_data(window: Window) -> dict[str, Any]:
    """The names of the states, their axes, the two axes to begin with, and any arrows."""
    mdp = window.mdp
    names = [brief(name) for name in with_short_numbers(_names(window))]
    grid = _default_slice(mdp)
    axes = _variable_axes(window, grid)
    if not axes or len(axes) > _MOST_AXES:
        axes = [(Axis("state", list(names)), np.arange(len(names)))]
        if getattr(mdp.states, "are_numbered", False):
            axes = [(Axis("state", window.states.tolist()), np.arange(len(names)))]

    places = {axis.name: place for place, (axis, _) in enumerate(axes)}
    wanted = [] if grid is None else [axis.name for axis in (grid.x, grid.y) if axis is not None]
    is_as_plotted = len(wanted) == 2 and all(name in places for name in wanted)
    chosen = [places[name] for name in wanted] if is_as_plotted else list(places.values())[:2]
    arrows = grid.arrows if grid is not None and is_as_plotted else {}
    return {
        "names": names,
        "axes": [_axis_data(axis, codes) for axis, codes in axes],
        "x": chosen[0],
        "y": chosen[1] if len(chosen) > 1 else None,
        "runsDown": grid is not None and is_as_plotted and grid.runs_down,
        "arrows": {action: ARROWS[move] for action, move in arrows.items()},
        "places": _graph_places(window, [axes[place][1] for place in chosen], len(axes)),
        "isListed": not mdp.states.variables,
    }


def _names(window: Window) -> list[str]:
    """The names of the states. An array of flags is written as on an axis: `up=1101`."""
    states = window.mdp.states
    names = [str(name) for name in states.names_at(window.states)]
    if not states.variables:
        return names

    def as_digits(flags: re.Match[str]) -> str:
        return flags[1].replace("true", "1").replace("false", "0").replace(", ", "")

    return [_FLAGS.sub(as_digits, name) for name in names]


def _default_slice(mdp: MDP) -> Slice | None:
    """The slice that `plot` would draw, if there is one."""
    try:
        return slice_of(mdp)
    except SpecError:
        return None


def _variable_axes(window: Window, grid: Slice | None) -> list[tuple[Axis, Array]]:
    """An axis for each variable that varies on the page, with each state's place on it.

    A model that is just one array of flags has half of them on each of two axes, as in `plot`.
    """
    states = window.mdp.states
    if not isinstance(states, VariableStates):
        return []
    if grid and grid.y and grid.x.is_array and not grid.fixed:
        rows, columns = np.nonzero(grid.cells >= 0)
        order = np.argsort(grid.cells[rows, columns])[window.states]
        return [_part_of(grid.x, columns[order]), _part_of(grid.y, rows[order])]
    axes = []
    for name, indices in states.space.decode(states.keys[window.states]).items():
        present, codes = distinct(indices)
        if len(present) > 1:
            axes.append((Axis(name, states.space.domains[name].items_at(present)), codes))
    return axes


def _part_of(axis: Axis, places: Array) -> tuple[Axis, Array]:
    """The axis with only the items that occur among these places, and the places on that."""
    present, codes = distinct(places)
    return replace(axis, items=[axis.items[place] for place in present.tolist()]), codes


def _axis_data(axis: Axis, codes: Array) -> dict[str, Any]:
    return {
        "name": brief(axis.name),
        "labels": [brief(label) for label in axis.labels],
        "numbers": np.array(axis.items, float) if axis.is_numeric else None,
        "codes": codes,
    }


def _graph_places(window: Window, codes: list[Array], n_axes: int) -> list[Array] | None:
    """For a small model, each state's x and y in the graph, on any scale."""
    mdp = window.mdp
    if mdp.n_states > _MOST_STATES_IN_GRAPH or not window.is_whole:
        return None
    if mdp.states.variables and n_axes <= 2:
        return [codes[0], codes[1] if n_axes == 2 else 0 * codes[0]]
    import networkx

    model, graph = mdp.at_time(0), networkx.empty_graph(mdp.n_states)
    for state in range(mdp.n_states):
        graph.add_edges_from((state, to) for to in model.successors(np.array([state])).tolist())
    if all(abs(state - to) <= 1 for state, to in graph.edges):
        return [np.arange(mdp.n_states), np.zeros(mdp.n_states)]
    lay_out = networkx.kamada_kawai_layout
    if not networkx.is_connected(graph):
        lay_out = networkx.circular_layout
    points = np.array(list(lay_out(graph).values()))
    points -= points.mean(axis=0)
    longest_way_first = np.linalg.svd(points, full_matrices=False)[2]
    return list(np.round(longest_way_first @ points.T, 2))


def action_data(mdp: MDP, actions: Array, arrows: dict[int, str]) -> dict[str, Any]:
    """The names of these different actions, and the *aspects* by which a policy can be drawn.

    An aspect has a short text for each action, and an amount where it chooses a number.
    """
    used = used_in(actions)
    aspects = aspects_of(mdp, actions)[:_MOST_ASPECTS]
    if len(aspects) > 1:
        aspects.append(whole_names(mdp, used))
    names = with_short_numbers([str(name_of(mdp.actions[action])) for action in used])
    return {
        "names": [brief(name) for name in names],
        "arrows": [arrows.get(action, "") for action in used] if arrows else None,
        "aspects": [
            {
                "title": brief(aspect.title),
                "texts": [brief(aspect.texts[action], 40) for action in used],
                "amounts": aspect.amounts(actions),
            }
            for aspect in aspects
        ],
    }
