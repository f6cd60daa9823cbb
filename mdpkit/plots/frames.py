"""Iterates as frames on common scales: a sheet of small panels, or an animation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context, Decimal
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.output import replacing
from mdpkit.plots.grid_worlds import draw_values_with_arrows
from mdpkit.plots.heat_maps import draw_value_map, has_square_cells
from mdpkit.plots.iterates import Iterate
from mdpkit.plots.lines import draw_value_lines, suits_lines
from mdpkit.plots.policies import PolicyView
from mdpkit.plots.scales import ValueScale
from mdpkit.plots.style import (
    BLUE,
    MOST_MARKERS,
    Axes,
    LegendEntry,
    library,
    noting_missing_glyphs,
    plain_text,
)
from mdpkit.report.choices import Aspect, aspects_of
from mdpkit.report.digits import to_digits
from mdpkit.report.slices import Slice

Figure = Any
"""A matplotlib `Figure`."""

_SMALL_PANEL = (3.1, 2.3)
_LARGE_PANEL = (5.6, 4.2)
_ROOM_AROUND = (1.2, 0.9)
"""The inches, across and up, that a figure needs for its keys and its title."""
_MOST_TICKS = 10
_POLICY_HEIGHT = 0.6
"""On a sheet, the height of a policy's panel as a share of that of the curves above it."""
_FRAMES_PER_SECOND = 1.5
_BEATS_OF_LAST_FRAME = 4
_ANIMATION_DPI = 100


@dataclass(frozen=True, eq=False)
class Frames:
    """The iterates of one run, and how to draw them so that they can be compared."""

    title: str
    value_name: str
    grid: Slice
    iterates: Sequence[Iterate]
    choice: str | None

    def sheet(self) -> Figure:
        """Return a figure with the frames in reading order. Each row ends in the keys."""
        count, n_panels = len(self.iterates), self._panels_per_frame
        height, width = self.grid.cells.shape
        most_columns = 3 if self.grid.arrows and width > 1.5 * height else 4
        n_rows = math.ceil(count / most_columns)
        n_columns = math.ceil(count / n_rows)
        figure = library("figure").Figure()
        heights = [1, _POLICY_HEIGHT if suits_lines(self.grid) else 1][:n_panels] * n_rows
        self._reset(figure, _SMALL_PANEL, sum(heights), n_columns, 4 / most_columns)
        layout = figure.add_gridspec(len(heights), n_columns, height_ratios=heights)
        for number, iterate in enumerate(self.iterates):
            row, column = divmod(number, n_columns)
            axes = [figure.add_subplot(layout[row * n_panels + k, column]) for k in range(n_panels)]
            entries = self._draw(iterate, axes)
            for ax in axes:
                _thin_ticks(ax)
                if column < n_columns - 1 and number < count - 1:
                    _remove_keys(ax)
                if column:
                    ax.set_ylabel("")
                    ax.tick_params(labelleft=False)
                if ax is not axes[-1] or number + n_columns < count:
                    ax.set_xlabel("")
                    ax.tick_params(labelbottom=False)
        _add_legend(figure, entries)
        return figure

    def animate(self, path: Path) -> Figure:
        """Write a GIF that rests on its last frame, and return the figure with that frame."""
        figure = library("figure").Figure()
        n_panels = self._panels_per_frame
        self._reset(figure, _LARGE_PANEL, 1, n_panels)
        writer = library("animation").PillowWriter(fps=_FRAMES_PER_SECOND)
        with TemporaryDirectory() as folder, noting_missing_glyphs():
            draft = Path(folder, "frames.gif")  # The writer takes no open file.
            with writer.saving(figure, draft, _ANIMATION_DPI):
                for iterate in self.iterates:
                    self._reset(figure, _LARGE_PANEL, 1, n_panels)
                    axes = figure.subplots(1, n_panels, squeeze=False)[0]
                    _add_legend(figure, self._draw(iterate, axes))
                    writer.grab_frame()
                figure.set_layout_engine("none")
                for _ in range(_BEATS_OF_LAST_FRAME - 1):
                    writer.grab_frame()
            with replacing(path) as out:
                out.buffer.write(draft.read_bytes())
        return figure

    @property
    def _panels_per_frame(self) -> int:
        """The policy has a panel of its own, unless it is arrows or there is nothing to choose."""
        return 1 if self.grid.arrows or len(self.grid.mdp.actions) == 1 else 2

    @cached_property
    def _scale(self) -> ValueScale:
        return ValueScale(np.array([self.grid.lay_out(each.values) for each in self.iterates]))

    @cached_property
    def _aspect(self) -> Aspect:
        """What is shown of the actions. It knows those of all frames, which fixes their scale."""
        actions = np.array([self.grid.lay_out(iterate.actions, -1) for iterate in self.iterates])
        return aspects_of(self.grid.mdp, actions, self.choice)[0]

    def _reset(
        self,
        figure: Figure,
        panel: tuple[float, float],
        n_rows: float,
        n_columns: int,
        widening: float = 1.0,
    ) -> None:
        """Empty a figure, title it, and size it for so many panels."""
        width, height = panel
        if self.grid.arrows:  # Its cells are square, so a panel takes the grid's own shape.
            shape = np.clip(np.divide(*self.grid.cells.shape), 0.25, 1.2)
            width *= widening
            height = 0.45 + 0.92 * width * shape
        elif not suits_lines(self.grid) and has_square_cells(self.grid):
            height = 0.95 * width
        figure.clear()
        figure.set_layout_engine("constrained", h_pad=0.06)
        figure.set_size_inches(np.multiply((width, height), (n_columns, n_rows)) + _ROOM_AROUND)
        figure.suptitle(plain_text(self.title, int(9 * figure.get_figwidth())), fontweight="bold")

    def _draw(self, iterate: Iterate, axes: Sequence[Axes]) -> list[LegendEntry]:
        """Draw one frame, and return the legend of a grid world's marks."""
        grid, name, scale, ax = self.grid, self.value_name, self._scale, axes[0]
        values, actions = grid.lay_out(iterate.values), grid.lay_out(iterate.actions, -1)
        subject = "gain error" if grid.mdp.is_average else "error"
        bound = f"{subject} ≤ {_rounded_up(iterate.error_bound)}"
        gap = " " if grid.mdp.horizon is None else "\n"  # A time's label is the longer.
        ax.set_title(f"{iterate.label}:{gap}{bound}", fontsize=11)
        if grid.arrows:
            return draw_values_with_arrows(ax, grid, values, name, scale, actions)
        if suits_lines(grid):
            _draw_curves(ax, grid, values, name, scale)
        else:
            draw_value_map(ax, grid, values, name, scale)
        if len(axes) > 1:
            PolicyView("", grid, actions).draw(self._aspect, axes[1])
            axes[1].set_xlim(ax.get_xlim())
            if (actions < 0).all():
                middle = {"ha": "center", "va": "center", "transform": axes[1].transAxes}
                axes[1].text(0.5, 0.5, "no action yet", color="0.4", **middle)
        return []


def _draw_curves(ax: Axes, grid: Slice, values: Array, label: str, scale: ValueScale) -> None:
    """Draw values over one variable. A few named states have bars under their dots."""
    draw_value_lines(ax, grid, values, label)
    low, high = scale.limits
    if not grid.x.is_numeric and values.size <= MOST_MARKERS:
        heights = np.where(np.isfinite(values[0]), values[0], np.nan)
        ax.bar(np.arange(values.size), heights, 0.6, color=BLUE, alpha=0.3)
        ax.set_xlim(-0.6, values.size - 0.4)
        low, high = min(low, 0), max(high, 0)
    margin = 0.05 * (high - low)
    ax.set_ylim(low - margin, high + margin)


def _rounded_up(bound: float) -> str:
    """Return a bound to a few digits, so that it still holds."""
    digits = 3 if bound > 0.1 else 2
    return to_digits(float(Context(digits, ROUND_CEILING).plus(Decimal(bound))), digits)


def _thin_ticks(ax: Axes) -> None:
    """Keep every so many of the ticks that name cells, so that they fit a small panel."""
    for axis in (ax.xaxis, ax.yaxis):
        if isinstance(axis.get_major_locator(), library("ticker").FixedLocator):
            places = axis.get_majorticklocs()
            labels = axis.get_major_formatter().format_ticks(places)
            stride = max(1, math.ceil(len(places) / _MOST_TICKS))
            axis.set_ticks(places[::stride], labels[::stride])


def _remove_keys(ax: Axes) -> None:
    """Remove a panel's legend and colour bar, which another panel has too."""
    for key in (ax.get_legend(), *ax.child_axes):
        if key is not None:
            key.remove()


def _add_legend(figure: Figure, entries: Sequence[LegendEntry]) -> None:
    if entries:
        handles, labels = zip(*entries, strict=True)
        figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
