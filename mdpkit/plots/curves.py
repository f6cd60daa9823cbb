"""How a solve converges, how learners improve, and how a sweep's value varies."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import input_error
from mdpkit.base.text import spell
from mdpkit.learners.result import Learning
from mdpkit.model.mdp import MDP
from mdpkit.plots.style import (
    BLUE,
    MOST_LEGEND_ENTRIES,
    MOST_MARKERS,
    Axes,
    axes_for,
    integer_ticks,
    label_axes,
    library,
    line_style,
    name_ticks,
    panels,
)
from mdpkit.report.measures import per_unit
from mdpkit.simulation import statistics
from mdpkit.solvers.arguments import check_observed
from mdpkit.solvers.solution import Solution
from mdpkit.sweeps.result import POLICY_NAME, Sweep

Curve = tuple[Array, Array]
"""Episode numbers, and a measurement by independent run and by each of those episodes."""

_MOST_MARKED_ITERATIONS = 50
_MOST_MARKED_EPISODES = 12
_MOST_BLOCKS = 100
_MOST_STEPS_SHOWN = 30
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
    check_observed(solution, "plot_convergence")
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


def plot_learning(
    runs: Learning | Sequence[Learning], axes: Sequence[Axes] | None = None
) -> list[Axes]:
    """Plot the error of the learned values and, beside it, the return while learning.

    A single result that recorded its steps shows its TD errors in place of the return.

    Args:
        runs: A result of `learn`, or several to compare.
        axes: Two matplotlib axes to draw on. By default they are on a new figure, which pyplot
            does not know of.

    Returns:
        The two axes that were drawn on.

    Raises:
        SpecError: If matplotlib is not installed.
    """
    check_observed(runs, "plot_learning")
    runs = _as_sequence(runs)
    first = runs[0]
    if axes is None:
        model_name = None if first.mdp is None else first.mdp.name
        method = first.method if len(runs) == 1 else None
        axes = panels(2, ": ".join(part for part in (model_name, method) if part))
    error_axes = plot_errors(runs, axes[0])
    if len(runs) == 1 and first.records:
        return [error_axes, plot_td_errors(first, axes[1])]
    legend = error_axes.get_legend()
    if legend:  # The second panel has the same one.
        legend.remove()
    return [error_axes, plot_returns(runs, axes[1])]


def plot_errors(runs: Learning | Sequence[Learning], ax: Axes | None = None) -> Axes:
    """Plot the root mean square error of the learned values against the exact ones, by episode.

    Args:
        runs: A result of `learn`, or several to compare. Each gives a line, with a 95% confidence
            band if it has more than one independent run.
        ax: The matplotlib axes to draw on. By default, those of a new pyplot figure.

    Returns:
        The axes that were drawn on.

    Raises:
        SpecError: If matplotlib is not installed.
    """
    check_observed(runs, "plot_errors")
    runs = _as_sequence(runs)
    curves = [(run.history.checkpoints, run.history.errors) for run in runs]
    ax = _plot_curves(axes_for(ax), runs, curves, "rms error of the values")
    ax.set_ylim(bottom=0)
    return ax


def plot_returns(runs: Learning | Sequence[Learning], ax: Axes | None = None) -> Axes:
    """Plot the return earned while learning, averaged over blocks of episodes if there are many.

    Args:
        runs: A result of `learn`, or several to compare. Each gives a line, with a 95% confidence
            band if it has more than one independent run.
        ax: The matplotlib axes to draw on. By default, those of a new pyplot figure.

    Returns:
        The axes that were drawn on.

    Raises:
        SpecError: If matplotlib is not installed.
    """
    check_observed(runs, "plot_returns")
    runs = _as_sequence(runs)
    curves = [_returns_by_block(run) for run in runs]
    ax = _plot_curves(axes_for(ax), runs, curves, f"{_return_name(runs[0].mdp)} while learning")

    # The first episodes can be so bad that the rest would be a flat line. If so, the axis is
    # fitted to what follows the first twentieth.
    means = [returns.mean(axis=0) for _, returns in curves]
    later = np.concatenate([mean[len(mean) // 20 :] for mean in means])
    span = np.ptp(later)
    if span and np.ptp(ax.get_ylim()) > 3 * span:
        ax.set_ylim(later.min() - 0.5 * span, later.max() + 0.5 * span)
    return ax


def _as_sequence(runs: Learning | Sequence[Learning]) -> Sequence[Learning]:
    return [runs] if isinstance(runs, Learning) else runs


def _returns_by_block(run: Learning) -> Curve:
    """Return the last episode of each block, and each run's mean return in that block."""
    n_episodes = len(run.history)
    starts = np.arange(0, n_episodes, math.ceil(n_episodes / _MOST_BLOCKS))
    sizes = np.diff(starts, append=n_episodes)
    return starts + sizes, np.add.reduceat(run.history.returns, starts, axis=1) / sizes


def _return_name(mdp: MDP | None) -> str:
    """Return what an episode's return is called under the model's criterion and objective."""
    if mdp is None:
        return "return"
    if mdp.is_average:
        return f"{mdp.objective} {per_unit(mdp)}"
    return "total cost" if mdp.sign < 0 else "return"


def _plot_curves(ax: Axes, runs: Sequence[Learning], curves: Sequence[Curve], y_label: str) -> Axes:
    """Draw the mean of each learner's curve over its independent runs, with a confidence band."""
    entries = []
    for series, (run, (episodes, samples)) in enumerate(zip(runs, curves, strict=True)):
        mean = np.ma.masked_invalid(statistics.mean(samples))
        style = line_style(series)
        marker = "o" if len(episodes) <= _MOST_MARKED_EPISODES else ""
        [line] = ax.plot(episodes, mean, marker=marker, **style)
        entries.append((line, run.method))
        if run.runs > 1:
            margin = statistics.half_width(samples)
            ax.fill_between(
                episodes, mean - margin, mean + margin, color=style["color"], alpha=0.2, linewidth=0
            )
    integer_ticks(ax.xaxis)
    return label_axes(ax, "episode", y_label, entries if len(runs) > 1 else [])


def plot_td_errors(run: Learning, ax: Axes | None = None) -> Axes:
    """Plot each step's temporal-difference error as a heat map, with a row for each episode.

    The episodes, or trials, are lined up at their ends. In a conditioning task this shows the
    error moving from the reward to the cue that predicts it.

    Args:
        run: A result of `learn`, with a prediction method and `record=True`.
        ax: The matplotlib axes to draw on. By default, those of a new pyplot figure.

    Returns:
        The axes that were drawn on.

    Raises:
        SpecError: If the run did not record its steps, or matplotlib is not installed.
    """
    check_observed(run, "plot_td_errors")
    if not run.records:
        raise input_error("this run has no record of its steps", remedy="Learn with record=True.")
    ax = axes_for(ax)
    lengths = run.history.lengths[0]
    n_steps = int(min(np.median(lengths[lengths > 0]), _MOST_STEPS_SHOWN))
    errors = np.full((len(lengths), n_steps), np.nan)
    for record in run.records:
        row = record.episode - 1
        steps_from_end = lengths[row] - record.time
        if steps_from_end <= n_steps:
            errors[row, n_steps - steps_from_end] = record.td_error
    largest = np.nanmax(np.abs(errors)) or 1.0
    image = ax.imshow(
        errors,
        cmap=library().colormaps["RdBu_r"].with_extremes(bad="#e5e5e5"),
        vmin=-largest,
        vmax=largest,
        aspect="auto",
        interpolation="nearest",
        extent=(0.5 - n_steps, 0.5, len(lengths) + 0.5, 0.5),  # Left, right, bottom and top.
    )
    ax.figure.colorbar(image, ax=ax, label="TD error")
    integer_ticks(ax.xaxis)
    integer_ticks(ax.yaxis)
    ax.set(xlabel="time step (0 is the trial's last)", ylabel="trial")
    return ax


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
