"""Which states a plot of values shows, what it calls them, and the panels that it needs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mdpkit.model.mdp import MDP
from mdpkit.plots.lines import suits_lines
from mdpkit.plots.style import Axes, panels
from mdpkit.report.digits import short_texts
from mdpkit.report.slices import Axis, Slice, slice_of

Fix = Mapping[str, Any] | None
"""The values at which variables are held, by name."""


def value_name(mdp: MDP) -> str:
    """Return what an axis or a colour bar calls the model's values."""
    return "expected cost" if mdp.objective == "cost" else "value"


def slice_to_draw(mdp: MDP, x: str | None, y: str | None, fix: Fix, one_row: bool = False) -> Slice:
    """Return the slice to draw. A model with listed states has them all in one row.

    Unless the axes are named, a variable with few values gives the rows, which become lines.
    """
    if not (mdp.states.variables or x or y or fix):
        names = Axis("state", [*state_names(mdp)])
        return Slice(mdp, x=names, y=None, cells=np.arange(mdp.n_states)[np.newaxis], fixed={})
    grid = slice_of(mdp, x, y, fix, one_row=one_row)
    may_turn = x is None and y is None and not suits_lines(grid) and not grid.arrows
    return grid.transposed() if may_turn and suits_lines(grid.transposed()) else grid


def state_names(mdp: MDP) -> list[str]:
    """Return the name of every state, as text."""
    return [str(name) for name in mdp.states.names_at(np.arange(mdp.n_states))]


def title_of(grid: Slice) -> str:
    """Return the model's name, and the values at which its other variables are held."""
    held = [f"{name}={short_texts([value])[0]}" for name, value in grid.fixed.items()]
    return ", ".join(part for part in (grid.mdp.name, *held) if part)


def panels_for(grid: Slice, count: int) -> list[Axes]:
    """Return new axes side by side, or one above the other for a wide grid world."""
    title = title_of(grid)
    height, width = grid.cells.shape
    if not grid.arrows:
        return panels(count, title, (5.6, 4.4))
    is_wide = width >= 2 * height
    axes = panels(count, title, (7.5, 3.0) if is_wide else (5.6, 4.8), stacked=is_wide)
    # Square cells leave slack, which only this layout keeps from pushing the legend off the page.
    axes[0].figure.set_layout_engine("compressed")
    return axes
