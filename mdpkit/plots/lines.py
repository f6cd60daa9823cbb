"""Values and policies as curves over one variable, with a line for each value of a second."""

from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.plots.scales import amounts_in, categories_in
from mdpkit.plots.style import (
    BLUE,
    DASHES,
    MOST_LEGEND_ENTRIES,
    MOST_MARKERS,
    VERMILION,
    Axes,
    LegendEntry,
    integer_ticks,
    label_axes,
    library,
    line_style,
    name_ticks,
)
from mdpkit.report.choices import Aspect
from mdpkit.report.slices import Axis, Slice

_MOST_LINES = 12
_FEWEST_POINTS = 10
_ROW_HEIGHT = 0.04
"""The share of the plot's height that goes to each action without an amount."""


def suits_lines(grid: Slice) -> bool:
    """Return whether the slice has one row, or so few that lines are clearer than a heat map."""
    if grid.y is None:
        return True
    n_lines, n_points = grid.cells.shape
    is_narrow = n_lines <= _MOST_LINES and n_points >= max(_FEWEST_POINTS, n_lines**2 / 2)
    return is_narrow and grid.x.is_numeric and not grid.arrows


def draw_value_lines(ax: Axes, grid: Slice, values: Array, label: str) -> Axes:
    """Draw a curve of the values for each row of the slice."""
    has_markers = values.size <= MOST_MARKERS
    style = {"marker": "o" if has_markers else ""}
    if has_markers and not grid.x.is_numeric:
        style["linestyle"] = ""
    entries = _draw_rows(ax, grid, values, BLUE, style)
    return label_axes(ax, grid.x.name, label, entries, grid.y.name if grid.y else None)


def draw_action_lines(ax: Axes, grid: Slice, actions: Array, aspect: Aspect) -> Axes:
    """Draw each state's action at the height of its amount, or else of its name.

    Whole amounts are dots, and real ones a curve. If only some actions have an amount, the others
    are marked at the foot of the plot.
    """
    heights = aspect.amounts(actions)
    names, categories = categories_in(aspect, actions, with_amounts=False)
    scale = amounts_in(aspect)
    has_amounts = len(scale) > 0
    style: dict[str, Any] = {"marker": "o", "markersize": 6 if actions.size <= MOST_MARKERS else 3}
    if not has_amounts:
        heights = np.where(categories >= 0, categories, np.nan)
        name_ticks(ax.yaxis, names)
        ax.set_ylim(-0.5, max(1, len(names)) - 0.5)
    is_whole = not (scale % 1).any()
    if is_whole and has_amounts:
        integer_ticks(ax.yaxis)
    if not is_whole:
        style["markersize"] /= 2
    elif grid.y is None:
        style["linestyle"] = ""
    entries = _draw_rows(ax, grid, heights, VERMILION, style)
    if has_amounts:
        ax.update_datalim([(0, scale[0]), (0, scale[-1])], updatex=False)
        ax.autoscale_view()
    if has_amounts and names:
        entries = _mark_at_foot(ax, grid.x, names[:MOST_LEGEND_ENTRIES], categories[0])
    return label_axes(ax, grid.x.name, aspect.title, entries, grid.y.name if grid.y else None)


def _draw_rows(
    ax: Axes, grid: Slice, heights: Array, lone_colour: str, style: dict[str, Any]
) -> list[LegendEntry]:
    """Draw a line for each row, through the cells that have a state, and return their legend."""
    positions = _x_positions(ax, grid.x)
    lines = []
    for row, cells in enumerate(grid.cells):
        if grid.y is None:
            look = {"color": lone_colour}
        elif grid.y.is_numeric:
            look = {"color": library().colormaps["viridis"](0.85 * row / max(1, len(heights) - 1))}
        else:
            # Labels have no order, and often the same values, so one line may lie on another.
            look = line_style(row) | {"linestyle": DASHES[row % len(DASHES)]}
        drawn = np.ma.masked_invalid(heights[row, cells >= 0])
        lines += ax.plot(positions[cells >= 0], drawn, **look | style)
    return [] if grid.y is None else list(zip(lines, grid.y.labels, strict=True))


def _mark_at_foot(ax: Axes, axis: Axis, names: list[str], categories: Array) -> list[LegendEntry]:
    """Mark, in a row for each name, the states whose category is its index.

    The rows lie below 0, so that nobody reads an amount from them.
    """
    low, high = min(0, ax.get_ylim()[0]), max(0, ax.get_ylim()[1])
    row = (high - low) * _ROW_HEIGHT
    ax.set_ylim(low - 2 * row * len(names), high + row)
    entries = []
    for category, name in enumerate(names):
        positions = _x_positions(ax, axis)[categories == category]
        heights = np.full(len(positions), _ROW_HEIGHT * (category + 1))
        colour = line_style(category)["color"]
        [marks] = ax.plot(positions, heights, "x", color=colour, transform=ax.get_xaxis_transform())
        entries.append((marks, name))
    return entries


def _x_positions(ax: Axes, axis: Axis) -> Array:
    """Set the ticks for a variable on the x axis, and return where its values stand."""
    if not axis.is_numeric:
        name_ticks(ax.xaxis, axis.items)
        return np.arange(len(axis.items))
    if all(isinstance(item, int) for item in axis.items):
        integer_ticks(ax.xaxis)
    return np.array(axis.items)
