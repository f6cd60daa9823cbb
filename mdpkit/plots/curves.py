"""How a solve converges, and how a sweep's value varies."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from mdpkit.base.errors import input_error
from mdpkit.base.text import spell
from mdpkit.plots.style import (
    BLUE,
    MOST_LEGEND_ENTRIES,
    MOST_MARKERS,
    Axes,
    axes_for,
    integer_ticks,
    label_axes,
    line_style,
    name_ticks,
)
from mdpkit.solvers.arguments import check_applies
from mdpkit.solvers.solution import Solution
from mdpkit.sweeps.result import POLICY_NAME, Sweep

_MOST_MARKED_ITERATIONS = 50
_SMALLEST_BOUND = np.finfo(float).eps ** 2
"""Where a bound of 0 is drawn, which has no place on a logarithmic axis."""


def plot_convergence(solution: Solution, ax: Axes | None = None) -> Axes:
    """Plot the proven error bound after each iteration, on a logarithmic scale.

    Args:
        solution: A result of `solve` or `evaluate` with `history=True`. Without a history, only
            the final bound is drawn.
        ax: The matplotlib axes to draw on. By default, those of a new pyplot figure.

    Returns:
        The axes that were drawn on.

    Raises:
        SpecError: If matplotlib is not installed.
    """
    check_applies(solution, "plot_convergence")
    return plot_bounds([iteration.error_bound for iteration in solution.history], solution, ax)


def plot_bounds(bounds: Sequence[float], solution: Solution, ax: Axes | None = None) -> Axes:
    """Plot error bounds that were collected during the solve that gave `solution`.

    The last of them is replaced by the solution's own bound, which may come from a sharper proof.
    """
    ax = axes_for(ax)
    shown = np.array([*bounds[:-1], solution.error_bound])
    first_iteration = max(1, solution.iterations + 1 - len(shown))
    iterations = first_iteration + np.arange(len(shown))
    proven = np.ma.masked_invalid(np.maximum(shown, _SMALLEST_BOUND))
    marker = "o" if proven.count() <= _MOST_MARKED_ITERATIONS else ""
    ax.semilogy(iterations, proven, color=BLUE, marker=marker)
    ax.set_xlim(0, iterations[-1] + 1)
    remark = "" if np.isfinite(shown).all() else " (no point where nothing was proved yet)"
    ax.set_title(solution.method + remark, fontsize=10)
    integer_ticks(ax.xaxis)
    return label_axes(ax, "iteration", "proven error bound")


def plot_sweep(sweep: Sweep, ax: Axes | None = None) -> Axes:
    """Plot the value against the last varied name, with a line for each setting of the others.

    The value is that at the start, or the mean over the states if the model has no start. A ring
    marks each point at which the policy changes, and a failed point leaves a gap. A sampled sweep
    gives the cumulative distribution of the value instead, with a line for each policy and setting.

    Args:
        sweep: A result of `sweep`.
        ax: The matplotlib axes to draw on. By default, those of a new pyplot figure.

    Returns:
        The axes that were drawn on.

    Raises:
        SpecError: If matplotlib is not installed.
    """
    if not isinstance(sweep, Sweep):
        raise input_error(f"plot_sweep needs the result of sweep, not {type(sweep).__name__}")
    ax = axes_for(ax)
    names = [name for name in sweep.names if name not in sweep.sampled]
    other_names = names if sweep.sampled else names[:-1]
    has_start = any(row["initial_value"] is not None for row in sweep)
    column = "initial_value" if has_start else "mean_value"
    if sweep.figures and not sweep.failures and all(row[column] is None for row in sweep):
        raise input_error("a plot needs one property", remedy="Choose it with --property.")
    rows_by_label = defaultdict(list)
    for row in sweep:
        parts = [row[POLICY_NAME]] if len(sweep.policies) > 1 else []
        parts += [f"{name}={spell(row[name])}" for name in other_names]
        rows_by_label[", ".join(parts)].append(row)
    if sweep.sampled:
        return _plot_distributions(ax, rows_by_label, column)

    last_name = names[-1]
    entries = []
    changes = []
    for series, (label, rows) in enumerate(rows_by_label.items()):
        positions = _x_positions(ax, [row[last_name] for row in rows])
        solved = [None if row["error"] else row[column] for row in rows]
        values = np.ma.masked_invalid(np.array(solved, float))
        marker = "." if len(rows) <= MOST_MARKERS else ""
        [line] = ax.plot(positions, values, marker=marker, **line_style(series))
        if label:
            entries.append((line, label))
        for position, value, row in zip(positions, values, rows, strict=True):
            if row["policy_changes"]:
                changes.append((position, value))
    if changes:
        across, up = zip(*changes, strict=True)
        [rings] = ax.plot(across, up, "o", color="black", markerfacecolor="none", markersize=9)
        entries = [*entries[: MOST_LEGEND_ENTRIES - 1], (rings, "the policy changes")]
    return label_axes(ax, last_name, column.replace("_", " "), entries)


def _plot_distributions(
    ax: Axes, rows_by_label: dict[str, list[dict[str, Any]]], column: str
) -> Axes:
    """Draw the share of the solved samples in which a column is at most each value."""
    entries = []
    for series, (label, rows) in enumerate(rows_by_label.items()):
        values = sorted(row[column] for row in rows if not row["error"] and row[column] is not None)
        shares = np.linspace(0, 1, len(values) + 1)[1:]
        [line] = ax.step(np.ma.masked_invalid(values), shares, where="post", **line_style(series))
        if label:
            entries.append((line, label))
    return label_axes(ax, column.replace("_", " "), "share of samples up to this", entries)


def _x_positions(ax: Axes, settings: list[Any]) -> list[Any]:
    """Return where a parameter's values stand. Any but numbers are spaced evenly, and named."""
    if all(type(setting) in (int, float) for setting in settings):
        return settings
    name_ticks(ax.xaxis, [spell(setting) for setting in settings])
    return list(range(len(settings)))
