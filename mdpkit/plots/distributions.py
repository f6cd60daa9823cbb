"""The distribution of each variable under a policy. Under a horizon it is the cohort trace."""

from collections.abc import Sequence

import numpy as np

from mdpkit.base.errors import input_error
from mdpkit.base.text import quote, suggest
from mdpkit.plots.style import (
    BLUE,
    COLOURS,
    MOST_MARKERS,
    Axes,
    integer_ticks,
    label_axes,
    line_style,
    name_ticks,
    panels,
)
from mdpkit.report.digits import short_texts
from mdpkit.report.measures import is_numeric, quantiles
from mdpkit.report.slices import varying_variables
from mdpkit.solvers.arguments import check_applies
from mdpkit.solvers.criteria.measures.distributions import Distribution
from mdpkit.solvers.solution import Solution

_MOST_PANELS = 4


def plot_distributions(
    solution: Solution, axes: Sequence[Axes] | None = None, *, x: str | None = None
) -> list[Axes]:
    """Plot how likely each value of each variable is, under the solution's policy.

    Under a horizon there is a line over time for each value, or for a variable with many numbers,
    its mean and a band from the 5% to the 95% quantile.

    Args:
        solution: A result of `solve` or `evaluate`.
        axes: The matplotlib axes to draw on, one for each variable. By default they are on a new
            figure, which pyplot does not know of.
        x: The variable or array to show. By default the first four that vary have a panel each.

    Returns:
        The axes that were drawn on.

    Raises:
        SpecError: If there is no such variable, or matplotlib is missing.
    """
    check_applies(solution, "plot_distributions")
    mdp = solution.mdp
    known = list(mdp.states.variables or ["state"])
    names = [name for name in known if x is None or x in (name, name.partition("[")[0])]
    if not names:
        raise input_error(f"there is no variable {quote(x)}", remedy=suggest(str(x), known))
    varying = varying_variables(mdp)
    names = [name for name in names if name in varying] or names
    if axes is None:
        axes = panels(min(len(names), _MOST_PANELS), mdp.name, (5.6, 4.0))
    draw = _draw_shares if mdp.horizon is None else _draw_trace
    pairs = zip(names, np.ravel(np.array(axes, object)), strict=False)
    return [draw(ax, name, solution.distributions[name], solution) for name, ax in pairs]


def _draw_shares(ax: Axes, name: str, distribution: Distribution, solution: Solution) -> Axes:
    values, shares = distribution.values, distribution.probabilities
    if is_numeric(values):
        positions = np.array(values)
        if positions.dtype.kind == "i":
            integer_ticks(ax.xaxis)
    else:
        positions = np.arange(len(values))
        name_ticks(ax.xaxis, values)
    if len(values) <= MOST_MARKERS:
        gaps = np.diff(np.sort(positions))
        ax.bar(positions, shares, 0.8 * (gaps.min() if len(gaps) else 1), color=BLUE, ec=BLUE)
    else:
        from matplotlib.collections import LineCollection

        # `vlines` would make a masked array for each line, which takes ten times as long.
        tops = np.column_stack([positions, shares])[shares > 0]
        ax.add_collection(LineCollection(list(np.stack([tops * [1, 0], tops], 1)), colors=BLUE))
        ax.autoscale_view()
        ax.set_ylim(bottom=0)
    whole = "discounted visits" if solution.mdp.discount < 1 else "time"
    return label_axes(ax, name, f"share of the {whole}")


def _draw_trace(ax: Axes, name: str, distribution: Distribution, _: Solution) -> Axes:
    values, by_time = distribution.values, distribution.probabilities
    times = np.arange(len(by_time))
    integer_ticks(ax.xaxis)
    if len(values) <= len(COLOURS):
        lines = [ax.plot(times, each, **line_style(k))[0] for k, each in enumerate(by_time.T)]
        ax.set_ylim(-0.02, 1.02)
        entries = list(zip(lines, short_texts(values), strict=True))
        return label_axes(ax, "time", "probability", entries, name)
    if is_numeric(values):
        low, _median, high = quantiles(values, by_time).values()
        band = ax.fill_between(times, low, high, color=BLUE, alpha=0.2, linewidth=0)
        [mean] = ax.plot(times, by_time @ np.array(values, float), color=BLUE)
        return label_axes(ax, "time", name, [(mean, "mean"), (band, "5% to 95%")])
    image = ax.imshow(by_time.T, aspect="auto", origin="lower", cmap="Blues", vmin=0)
    ax.figure.colorbar(image, ax=ax, label="probability")
    name_ticks(ax.yaxis, values)
    return label_axes(ax, "time", name)
