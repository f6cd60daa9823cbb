"""A grid world's policy as arrows, with its start, its terminal cells and the likeliest path.

Each mark has a shape of its own, so none is told by its colour alone.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.plots.heat_maps import draw_cells, draw_value_map, inks_on, points_per_cell
from mdpkit.plots.scales import ValueScale
from mdpkit.plots.style import BLUE, Axes, LegendEntry, library
from mdpkit.report.slices import Slice

_MOST_ARROWS_ACROSS = 40
_POINTS_PER_ARROW = 7
"""The least room, on the page, in which an arrow's direction can be seen."""
_MOST_STARTS = 8
"""With more initial cells than this, the walk may start almost anywhere, and none is marked."""
_LEAST_MARK = 7
"""The size, in points, that keeps a mark visible on a large grid."""
_LONGEST_STEP = 4
"""A path that moves further than so many cells at once has jumped."""
_ROOM_FOR_A_VALUE = 0.16
"""How far, in cells, an arrow and a value stand from the middle of a cell that they share."""

_FLOOR_COLOUR = "#eaf3fb"
_TERMINAL_COLOUR = "#d9d9d9"
_WALL_COLOUR = "#444444"
_PATH_COLOUR = "#f7c566"


def draw_arrow_map(ax: Axes, grid: Slice, actions: Array, path: Sequence[int] = ()) -> Axes:
    """Draw the policy as an arrow in each cell, and a legend of the other marks below.

    `actions` has each cell's index into the model's actions, or -1 where none is taken. `path` has
    the indices of states.
    """
    colour_map = library("colors").ListedColormap([_FLOOR_COLOUR, _TERMINAL_COLOUR])
    image = draw_cells(
        ax,
        grid,
        np.ma.masked_invalid(grid.lay_out(grid.mdp.terminal)),
        cmap=colour_map.with_extremes(bad=_WALL_COLOUR),
        vmin=0,
        vmax=1,
    )
    _draw_arrows(ax, grid, actions, np.full(actions.shape, BLUE), length=0.55)
    entries = _mark_cells(ax, grid, image) + _draw_path(ax, grid, image, path)
    if (grid.cells < 0).any():
        entries.append((library("patches").Patch(color=_WALL_COLOUR), "no state"))
    if entries:
        below_label = library("transforms").offset_copy(ax.transAxes, ax.figure, 0, -34, "points")
        ax.legend(
            *zip(*entries, strict=True),
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            bbox_transform=below_label,
            ncols=len(entries),
            frameon=False,
            columnspacing=1,
            handletextpad=0.5,
        )
    return ax


def draw_values_with_arrows(
    ax: Axes, grid: Slice, values: Array, label: str, scale: ValueScale, actions: Array
) -> list[LegendEntry]:
    """Draw the values and the policy in one picture, and return the legend of its marks."""
    upward = -1 if grid.runs_down else 1
    draw_value_map(ax, grid, values, label, scale)
    for text in ax.texts:
        column, row = text.get_position()
        is_terminal = grid.mdp.terminal[grid.cells[row, column]]
        text.set_y(row if is_terminal else row - upward * 1.3 * _ROOM_FOR_A_VALUE)
        text.set_fontsize(0.85 * text.get_fontsize())
    [image] = ax.images
    if ax.texts:
        _draw_arrows(ax, grid, actions, inks_on(image), 0.36, upward * _ROOM_FOR_A_VALUE)
    else:
        _draw_arrows(ax, grid, actions, inks_on(image), 0.6)
    return _mark_cells(ax, grid, image)


def _draw_arrows(
    ax: Axes, grid: Slice, actions: Array, colours: Array, length: float, shift: float = 0.0
) -> None:
    """Draw an arrow in each cell with an action, or in every so many of a large grid."""
    cell = min(points_per_cell(ax, ax.images[-1]))
    stride = math.ceil(max(max(actions.shape) / _MOST_ARROWS_ACROSS, _POINTS_PER_ARROW / cell))
    first = min(stride, *actions.shape) // 2
    sampled_rows, sampled_columns = np.nonzero(actions[first::stride, first::stride] >= 0)
    rows = first + stride * sampled_rows
    columns = first + stride * sampled_columns
    moves = np.array([grid.arrows[action] for action in actions[rows, columns]]).reshape(-1, 2)
    rightward, upward = length * stride * moves.T / np.maximum(1, np.hypot(*moves.T))
    ax.quiver(
        columns,
        rows + shift,
        rightward,
        upward,
        pivot="middle",
        units="x",
        scale=1,
        width=0.09 * length * stride,
        minlength=3,  # The size of the dot that stands for staying put.
        headwidth=4,
        color=colours[rows, columns].tolist() or None,
        zorder=3,
    )


def _mark_cells(ax: Axes, grid: Slice, image: Any) -> list[LegendEntry]:
    """Put a ring around each initial cell, and a square in each terminal one."""
    mdp = grid.mdp
    starts = np.zeros(mdp.n_states, bool) if mdp.initial is None else mdp.initial > 0
    marks = [("terminal", "s", 0.8, grid.lay_out(mdp.terminal, False))]
    if grid.lay_out(starts, False).sum() <= _MOST_STARTS:
        marks.insert(0, ("start", "o", 0.94, grid.lay_out(starts, False)))
    cell = min(points_per_cell(ax, image))
    inks, entries = inks_on(image), []
    for label, shape, share, is_marked in marks:
        rows, columns = np.nonzero(is_marked)
        if not len(rows):
            continue
        # A few marks may be larger than their cells. Many would hide the grid.
        size = max(share, _LEAST_MARK / cell) if len(rows) <= _MOST_STARTS else share
        outline = library("path").Path.unit_circle() if shape == "o" else _square()
        in_cells = library("collections").PathCollection(
            [outline.transformed(library("transforms").Affine2D().scale(size / 2))],
            offsets=np.column_stack([columns, rows]),
            offset_transform=ax.transData,
            transform=library("transforms").AffineDeltaTransform(ax.transData),
            facecolors="none",
            edgecolors=inks[rows, columns].tolist(),
            linewidths=min(1.3, cell * size / 8),
            label=label,
            zorder=2.5,
        )
        ax.add_collection(in_cells, autolim=False)
        key = library("lines").Line2D([], [], ls="", marker=shape, ms=10, mfc="none", mec="black")
        entries.append((key, label))
    return entries


def _square() -> Any:
    return library("path").Path([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)], closed=True)


def _draw_path(ax: Axes, grid: Slice, image: Any, path: Sequence[int]) -> list[LegendEntry]:
    """Draw the steps of a path that lie within the slice, as a band. A jump is dotted."""
    is_on_path = np.isin(grid.cells, path)
    points = dict(
        zip(grid.cells[is_on_path].tolist(), np.argwhere(is_on_path)[:, ::-1], strict=True)
    )
    steps = [
        np.array([points[source], points[target]])
        for source, target in itertools.pairwise(path)
        if source in points and target in points
    ]
    if not steps:
        return []
    width = np.clip(0.2 * min(points_per_cell(ax, image)), 2.5, 12)
    is_jump = np.ptp(steps, axis=1).max(axis=1) > _LONGEST_STEP
    band = library("collections").LineCollection(
        steps,
        colors=_PATH_COLOUR,
        linewidths=np.where(is_jump, width / 2, width),
        linestyles=[(0, (0.1, 2)) if jumps else "solid" for jumps in is_jump],
        capstyle="round",
        label="likeliest path",
    )
    ax.add_collection(band, autolim=False)
    return [(library("lines").Line2D([], [], color=_PATH_COLOUR, lw=5), band.get_label())]
