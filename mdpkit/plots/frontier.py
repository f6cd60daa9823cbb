"""The picture of a frontier."""

import numpy as np

from mdpkit.base.errors import input_error
from mdpkit.plots.style import BLUE, MOST_MARKERS, Axes, axes_for, label_axes
from mdpkit.report.measures import per_unit
from mdpkit.solvers.arguments import check_applies
from mdpkit.solvers.frontier import Frontier


def plot_frontier(frontier: Frontier, ax: Axes | None = None) -> Axes:
    """Draw the best objective for each amount of the measure, with a dot at each corner.

    The best corner has a ring. A bound on the measure moves the optimum away from it.

    Args:
        frontier: The result of `frontier`.
        ax: The matplotlib axes to draw on. By default, those of a new figure.

    Returns:
        The axes.
    """
    check_applies(frontier, "plot_frontier")
    if not isinstance(frontier, Frontier):
        raise input_error(f"a Frontier is needed, not {type(frontier).__name__}")
    ax, mdp = axes_for(ax), frontier.mdp
    amounts = [point.measures[frontier.against] for point in frontier.points]
    values = [point.initial_value for point in frontier.points]
    size = 4 if len(values) <= MOST_MARKERS else 2
    ax.plot(amounts, values, color=BLUE, marker="o", markersize=size)
    if values:
        best = int(np.argmax(mdp.sign * np.array(values)))
        ax.plot(amounts[best], values[best], "o", color=BLUE, markersize=11, fillstyle="none")
    unit = f" {per_unit(mdp)}" if mdp.is_average else ""
    return label_axes(ax, frontier.against + unit, mdp.objective + unit)
