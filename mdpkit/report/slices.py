"""A model's states laid out along one or two of its variables, with the others held fixed.

The plots and the map in the terminal are both drawn from such a slice.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, distinct
from mdpkit.base.errors import input_error
from mdpkit.base.text import spell
from mdpkit.model.domains import Scalar, item_names, spread
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import likeliest_actions
from mdpkit.model.states import VariableStates, state_label
from mdpkit.report.digits import short_texts
from mdpkit.report.held import held_values, variables_named
from mdpkit.report.moves import Move, grid_moves, named_direction
from mdpkit.solvers.solution import Solution

_MOST_CELLS = 25_000_000
_UPWARD = re.compile(r"(?<![a-z])(up|north)(?![a-z])", re.IGNORECASE)
_FEWEST_FLAGS = 3
"""A boolean array with so many items is drawn whole, since any two of them say little."""

Group = list[str]
"""The variables along one axis: a single one, or several items of an array."""


@dataclass(frozen=True)
class Axis:
    """A variable, and those of its values that occur in a slice.

    Several items of an array can share an axis. Its values are then texts, such as `[2, 0]`, or
    `101` for booleans.
    """

    name: str
    items: list[Scalar]
    is_array: bool = False

    @cached_property
    def labels(self) -> list[str]:
        """The items as short texts."""
        return short_texts(self.items)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether the items are numbers in rising order, and so can stand on a number line."""
        are_numbers = all(type(item) in (int, float) for item in self.items)
        return are_numbers and self.items == sorted(self.items)


@dataclass(frozen=True, eq=False)
class Slice:
    """A grid of states. It has a single row if there is no `y`."""

    mdp: MDP
    x: Axis
    y: Axis | None
    cells: Array
    """The index of the state by y and x, or -1 where there is none."""
    fixed: Mapping[str, Scalar]
    """The value at which each of the other variables is held."""

    def lay_out(self, by_state: Array, missing: float = np.nan) -> Array:
        """Arrange a number for each state on the grid, with `missing` where there is no state."""
        return np.where(self.cells >= 0, by_state[self.cells], missing)

    def action_indices(self, solution: Solution, time: int = 0) -> Array:
        """Return each cell's likeliest action as an index, or -1 where no action is taken."""
        actions = likeliest_actions(solution.policy, time)
        if solution.times is not None:
            actions[solution.times == self.mdp.horizon] = -1
        return self.lay_out(actions, -1)

    @cached_property
    def _moves(self) -> dict[int, Move]:
        if self.y is None or self.x.is_array or self.y.is_array:
            return {}
        return grid_moves(self.mdp, self.cells)

    @cached_property
    def runs_down(self) -> bool:
        """Whether y grows down the page, as rows do.

        An action called "up" or "south" must point that way. Without one, the name of y decides.
        """
        for action, (_, dy) in self._moves.items():
            name = str(self.mdp.actions[action])
            upward = 1 if _UPWARD.search(name) else named_direction(name)[1]
            if dy and upward:
                return dy != upward
        return self.y is not None and self.y.name.lower() in ("row", "r", "line")

    @cached_property
    def arrows(self) -> dict[int, Move]:
        """Each action's step on the page, to the right and up. Only a grid world has any."""
        upward = -1 if self.runs_down else 1
        return {action: (dx, upward * dy) for action, (dx, dy) in self._moves.items()}

    def transposed(self) -> "Slice":
        """Return the same states with x and y exchanged."""
        assert self.y is not None
        return Slice(self.mdp, self.y, self.x, self.cells.T, self.fixed)


def time_shown(solution: Solution, time: int = 0) -> str:
    """Return the end of a heading, which says under a horizon what time it is about."""
    if solution.mdp.horizon is None:
        return ""
    return f" at time {time}" if solution.times is None else " at each state's own time"


def slice_of(
    mdp: MDP,
    x: str | None = None,
    y: str | None = None,
    fix: Mapping[str, Any] | None = None,
    *,
    one_row: bool = False,
) -> Slice:
    """Lay the states out with `x` across and `y` up, which are chosen if they are not given.

    Each names a variable, an array or one of its items. `fix` holds others at given values. Those
    that are neither drawn nor fixed keep their values in the likeliest initial state. With
    `one_row`, no `y` is chosen. Nor is a variable that has only one value among the states.
    """
    states = mdp.states
    if not isinstance(states, VariableStates):
        raise input_error("x, y and fix name variables, and a listed model has none")
    fixed = held_values(fix or {}, states)
    across, up = (_group_named(name, fixed, states) for name in (x, y))
    named = [*across, *up, *fixed]
    for name in named:
        if named.count(name) > 1:
            raise input_error(f"{name} is given twice among x, y and fix")
    value_indices = states.space.decode(states.keys)
    varying = _varying(value_indices, _states_with(fixed, states, value_indices))
    free = _free_groups(states, [name for name in varying if name not in named])
    if not (free or across or up):  # A single state still needs a place.
        free = [[name] for name in states.variables if name not in named][:1]
    if one_row:
        across = across or _choose_axes([], [], free[:1], may_split=False)[0]
    else:
        across, up = _choose_axes(across, up, free)
    start = states[int(mdp.start.argmax())]
    assert isinstance(start, dict)
    placed = {*across, *up, *fixed}
    fixed |= {name: value for name, value in spread(start).items() if name not in placed}

    in_slice = _states_with(fixed, states, value_indices)
    # Holding the others may have left one of the two with a single value.
    for group in (up, across) if up else ():
        if not {*group} & {*named, *_varying(value_indices, in_slice)}:
            example = states[int(in_slice.argmax())]
            assert isinstance(example, dict)
            fixed |= {name: spread(example)[name] for name in group}
            across, up = (across if group is up else up), []
            break

    def axis_and_positions(group: Group) -> tuple[Axis, Array]:
        return _axis_of({name: value_indices[name][in_slice] for name in group}, states)

    x_axis, columns = axis_and_positions(across)
    y_axis, rows = axis_and_positions(up) if up else (None, 0)
    width = len(x_axis.items)
    height = 1 if y_axis is None else len(y_axis.items)
    if height * width > _MOST_CELLS:
        raise input_error(
            f"the picture would have {height * width:,} cells",
            remedy="Fix one of the two variables.",
        )
    cells = np.full((height, width), -1)
    cells[rows, columns] = np.flatnonzero(in_slice)
    return Slice(mdp, x_axis, y_axis, cells, fixed)


def _group_named(name: str | None, fixed: Mapping[str, Scalar], states: VariableStates) -> Group:
    """Return the variables of an axis. An array gives those of its items that are not fixed."""
    if name is None:
        return []
    variables = variables_named(name, states)
    return [variable for variable in variables if variable not in fixed] or variables


def varying_variables(mdp: MDP) -> list[str]:
    """Return the variables that have several values among the states, and so deserve an axis."""
    states = mdp.states
    if not isinstance(states, VariableStates):
        return []
    return _varying(states.space.decode(states.keys), np.ones(len(states), bool))


def _varying(value_indices: Mapping[str, Array], mask: Array) -> list[str]:
    """Return the variables that have several values among the states in a mask."""
    return [name for name, indices in value_indices.items() if np.ptp(indices[mask])]


def _free_groups(states: VariableStates, free: Sequence[str]) -> list[Group]:
    """Return what could go on an axis, in order, given the variables that are free."""
    domains = states.space.domains
    groups = []
    for name, size in states.space.shapes.items():
        items = [item for item in item_names(name, size) if item in free]
        if len(items) >= _FEWEST_FLAGS and domains[items[0]].size == 2:
            groups.append(items)
        else:
            groups += [[item] for item in items]
    return groups


def _choose_axes(
    x: Group, y: Group, free: Sequence[Group], may_split: bool = True
) -> tuple[Group, Group]:
    """Fill in the axes that were not given, from the variables that are still free."""
    if x:
        return x, free[0] if not y and len(free) == 1 else y
    if y:
        return (free[0], y) if free else (y, [])
    if not free:
        raise input_error("every variable is fixed, so there is nothing to draw")
    if len(free) == 1:
        half = len(free[0]) // 2 if may_split else 0
        return free[0][half:], free[0][:half]
    # As in a matrix, the first variable gives the row, unless the names say otherwise.
    first, second = free[:2]
    if first[0].lower() in ("x", "column", "col") or second[0].lower() in ("y", "row"):
        return first, second
    return second, first


def _axis_of(indices: Mapping[str, Array], states: VariableStates) -> tuple[Axis, Array]:
    """Return an axis and each state's place on it, given the states' indices in some domains.

    The values of an array come in the order of their totals, so that like stands beside like.
    """
    names = list(indices)
    domain = states.space.domains[names[0]]
    if len(names) == 1:
        present, positions = distinct(indices[names[0]])
        return Axis(names[0], domain.items_at(present)), positions
    columns = list(indices.values())
    positions = distinct(np.sum(columns, axis=0))[1]
    for column in columns:
        present, positions = distinct(positions.astype(np.int64) * domain.size + column)
    examples = np.empty(len(present), np.int64)
    examples[positions] = np.arange(len(positions))
    values = domain.items_at(np.column_stack([column[examples] for column in columns]).ravel())
    are_flags = all(value in (0, 1) for value in set(values))
    texts = ["1" if value else "0" for value in values] if are_flags else short_texts(values)
    rows = (texts[start : start + len(names)] for start in range(0, len(texts), len(names)))
    items: list[Scalar] = ["".join(row) if are_flags else spell(row) for row in rows]
    return Axis(_group_name(names, states), items, is_array=True), positions


def _group_name(items: Group, states: VariableStates) -> str:
    """Name several items of an array: `up` for all, `up[2:5]` for a run, or else one by one."""
    array = items[0].rpartition("[")[0]
    whole = variables_named(array, states)
    start, stop = whole.index(items[0]), whole.index(items[-1]) + 1
    if items == whole:
        return array
    return f"{array}[{start}:{stop}]" if items == whole[start:stop] else ", ".join(items)


def _states_with(
    fixed: dict[str, Scalar], states: VariableStates, value_indices: Mapping[str, Array]
) -> Array:
    """Return a mask of the states whose variables have the fixed values."""
    mask = np.ones(len(states), bool)
    for name, value in fixed.items():
        mask &= value_indices[name] == states.space.domains[name].index_of(value)
    if not mask.any():
        raise input_error(f"no state has {state_label(fixed)}")
    return mask
