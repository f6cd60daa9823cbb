"""The policy of a model with two variables, as a small map in the terminal."""

import math
from string import ascii_uppercase
from typing import TextIO

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import SpecError
from mdpkit.base.text import listing, printable
from mdpkit.report.choices import aspects_of, used_in, whole_names
from mdpkit.report.grid import RightAligned, write_grid
from mdpkit.report.moves import ARROWS
from mdpkit.report.slices import Slice, slice_of, time_shown, varying_variables
from mdpkit.solvers.solution import Solution

_MOST_STATES = 2_000_000
_MOST_ROWS = 25
_MOST_COLUMNS = 25
_WIDEST_MAP = 110
"""The characters that a row's marks may take, with the gaps between them."""
_LONGEST_MARK = 3
_MOST_COLUMNS_OF_LONG_MARKS = 8


def write_map(solution: Solution, out: TextIO) -> None:
    """Write a grid with a mark for each state's action, or nothing if the model suits no map.

    A large grid is thinned to every so many rows and columns.
    """
    mdp = solution.mdp
    if len(mdp.actions) < 2 or mdp.n_states > _MOST_STATES or len(varying_variables(mdp)) != 2:
        return
    try:
        grid = slice_of(mdp)
    except SpecError:  # The states are too thinly spread for a grid.
        return
    assert grid.y is not None
    height, width = grid.cells.shape
    rows = _evenly_spaced(height, _MOST_ROWS)
    columns = _evenly_spaced(width, _MOST_COLUMNS)
    if not grid.runs_down:
        rows = rows[::-1]
    actions = grid.action_indices(solution)[np.ix_(rows, columns)]
    marks, legend = _marks_and_legend(grid, actions)
    longest = max(map(len, [*marks.values(), *(grid.x.labels[column] for column in columns)]))
    kept = _evenly_spaced(
        len(columns), max(_MOST_COLUMNS_OF_LONG_MARKS, _WIDEST_MAP // (longest + 1))
    )
    columns, actions = columns[kept], actions[:, kept]
    states = grid.cells[np.ix_(rows, columns)]

    thinned = " (thinned)" if states.size < grid.cells.size else ""
    layout = f"by {grid.y.name} (rows) and {grid.x.name} (columns)"
    out.write(printable(f"policy{time_shown(solution)} {layout}{thinned}{legend}") + "\n")

    texts = np.full(states.shape, "", object)
    is_undecided = (states >= 0) & (actions < 0)
    texts[is_undecided] = "*"
    texts[actions >= 0] = [marks[action] for action in actions[actions >= 0].tolist()]
    lines = [["", *(grid.x.labels[column] for column in columns)]]
    for row, row_texts in zip(rows, texts, strict=True):
        lines.append([grid.y.labels[row], *row_texts])
    write_grid(([RightAligned(printable(text)) for text in line] for line in lines), out, gap=" ")

    if is_undecided.any():
        out.write("* is terminal\n" if solution.times is None else "* has no decision\n")
    out.write("\n")


def _evenly_spaced(count: int, most: int) -> Array:
    """Return at most `most` of the indices below `count`."""
    return np.arange(0, count, math.ceil(count / most))


def _marks_and_legend(grid: Slice, actions: Array) -> tuple[dict[int, str], str]:
    """Return a mark for each action on the map, and the end of a heading that explains them.

    Where the actions' own names would make the map too wide, letters stand for them. They never
    stand for amounts.
    """
    used = used_in(actions)
    if grid.arrows:
        return {action: ARROWS[grid.arrows[action]] for action in used}, ""
    names = whole_names(grid.mdp, used)
    aspect, *others = aspects_of(grid.mdp, actions)
    if not others and not np.isnan(aspect.amounts(actions)).all():
        return aspect.texts, f", showing {aspect.title if names.title == 'action' else names.title}"
    has_long_marks = any(len(mark) > _LONGEST_MARK for mark in names.texts.values())
    is_too_wide = has_long_marks and actions.shape[1] > _MOST_COLUMNS_OF_LONG_MARKS
    if is_too_wide and len(used) <= len(ascii_uppercase):
        letters = dict(zip(used, ascii_uppercase, strict=False))
        meanings = (f"{letters[action]} is {grid.mdp.actions[action]}" for action in used)
        return letters, ", where " + listing(meanings, len(used))
    return names.texts, f", showing {names.title}"
