"""The controller of a POMDP, read from a JSON result or from a table of its edges."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.columns import Coded
from mdpkit.base.errors import ROOT, SpecError, input_error
from mdpkit.base.text import quote
from mdpkit.model.hidden.controller import (
    TO_SEE_THE_STATE,
    Controller,
    Observation,
    Observations,
    controller_of,
)
from mdpkit.saved.decisions import with_choices
from mdpkit.saved.json_rows import check_version, choices_by_label
from mdpkit.saved.rows import is_integer_text, literal

EDGE_COLUMNS = ("node", "action", "observation", "next_node")
"""A controller's table has a row for each edge, and one for each node without edges."""

_ErrorInRow = Callable[[int, str], SpecError]
_BLANK = -1
_MOST_NODES = 2**62


def needs_the_state(policy: str) -> SpecError:
    """The error for an MDP's policy that is given to a POMDP."""
    return input_error(
        f"{policy} chooses by the state, which this model hides",
        remedy=TO_SEE_THE_STATE,
    )


def needs_observations(policy: str) -> SpecError:
    """The error for a controller that is given to an MDP."""
    return input_error(
        f"{policy} is a controller, which follows observations, and this model has none",
        remedy="Give it the partially observable model, without --observed.",
    )


def json_controller(data: dict[str, Any]) -> Controller:
    """Read the nodes under `controller`. A file that was written by hand needs no other key."""
    check_version(data)
    controller = Controller.from_nodes(data["controller"])
    actions = data.get("actions", list(controller.actions))
    if not isinstance(actions, list) or not set(map(type, actions)) <= {str, int}:
        raise input_error("this must be a list of names", ROOT / "actions")
    choices = choices_by_label(data.get("action_choices", {}), list(map(str, actions)))
    known = checked_observations(data.get("observations", list(controller.observations)))
    for label in controller.observations:
        known.index(label)
    return controller.over([with_choices(name, choices[str(name)]) for name in actions], known)


def checked_observations(listed: Any) -> Observations:
    """The observations that a file lists, each of which is a name, a table of values, or null."""

    def is_observation(item: Observation) -> bool:
        if not isinstance(item, dict):
            return item is None or isinstance(item, str | int)
        arrays = (value if isinstance(value, list) else [value] for value in item.values())
        return all(isinstance(each, str | int | float) for array in arrays for each in array)

    if not isinstance(listed, list) or not all(map(is_observation, listed)):
        raise input_error("the file's `observations` must be a list of names or of values by name")
    return Observations(tuple(listed))


def table_controller(
    nodes: Coded,
    actions: Coded,
    observations: Coded,
    next_nodes: Coded,
    *,
    error_in: _ErrorInRow,
    is_sheet: bool,
) -> Controller:
    """Read the `EDGE_COLUMNS` of a table, whose rows may be in any order."""
    sources, targets = _node_numbers(nodes, error_in), _node_numbers(next_nodes, error_in)
    is_edge = targets != _BLANK
    blanks = {
        "node": sources == _BLANK,
        "action": _is_blank(actions),
        "observation": _is_blank(observations) & is_edge,
        "next_node": ~_is_blank(observations) & ~is_edge,
    }
    for column, is_blank in blanks.items():
        if is_blank.any():
            raise error_in(int(is_blank.argmax()), f"the cell under {quote(column)} is empty")

    numbers, first_rows = np.unique(sources, return_index=True)
    gaps = np.flatnonzero(numbers != np.arange(len(numbers)))
    if len(gaps):
        remedy = "Number the nodes from 0, in which a run begins."
        raise input_error(f"the file has no row for node {gaps[0]}", remedy=remedy)
    differs = actions.codes != actions.codes[first_rows][sources]
    if differs.any():
        row = int(differs.argmax())
        raise error_in(row, f"node {sources[row]} has another action in an earlier row")

    taken = actions.at(first_rows)
    if is_sheet and all(map(is_integer_text, taken.items)):
        taken = Coded(list(map(int, taken.items)), taken.codes)
    edges = np.flatnonzero(is_edge)
    return controller_of(taken, sources[edges], observations.at(edges), targets[edges].tolist())


def _is_blank(column: Coded) -> Array:
    return np.asarray(np.array([item in (None, "") for item in column.items], bool)[column.codes])


def _node_numbers(column: Coded, error_in: _ErrorInRow) -> Array:
    """The number in each cell, or `_BLANK`. pandas writes 3.0 in a column that has blanks."""
    numbers = np.full(len(column.items), _BLANK, np.int64)
    for code, item in enumerate(column.items):
        value = literal(item) if isinstance(item, str) else item
        if type(value) in (int, float) and 0 <= value < _MOST_NODES and value == int(value):
            numbers[code] = value
        elif item not in (None, ""):
            row = int((column.codes == code).argmax())
            raise error_in(row, f"{quote(item)} is not the number of a node")
    return np.asarray(numbers[column.codes])
