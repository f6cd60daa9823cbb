"""Learning curves: how the error, the return or the steps change from episode to episode."""

import math
from collections.abc import Sequence

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import input_error
from mdpkit.base.text import counted
from mdpkit.learners.result import Learning
from mdpkit.plots.style import (
    MOST_LEGEND_ENTRIES,
    Axes,
    LegendEntry,
    axes_for,
    integer_ticks,
    label_axes,
    library,
    line_style,
    panels,
)
from mdpkit.plots.td_errors import plot_td_errors
from mdpkit.report.learning import references_of
from mdpkit.report.learning_curves import (
    ERRORS,
    SCORED_CURVES,
    Curve,
    CurveName,
    check_curves,
    curve_names,
    curve_of,
    quantities_for,
    usual_curves,
)
from mdpkit.simulation import statistics
from mdpkit.solvers.arguments import check_applies

_MOST_MARKED_EPISODES = 12
_MOST_BLOCKS = 100
_LONGEST_LABEL = 48
_GREY = "#555555"
_REFERENCE_LINES = {"best_fit": ("best fit", ":"), "fixed_point": ("TD fixed point", "--")}
_GROWTH_FOR_LOG_AXIS = 20
_RATIO_FOR_LOG_AXIS = 5
"""Steps are drawn on a logarithmic axis if the most are this many times the fewest."""


def plot_learning(
    runs: Learning | Sequence[Learning],
    axes: Sequence[Axes] | None = None,
    *,
    curve: CurveName | Sequence[CurveName] | None = None,
    labels: Sequence[str] | None = None,
) -> list[Axes]:
    """Plot how learning went, with a panel for each curve and a line for each result.

    Args:
        runs: A result of `learn`, or several to compare.
        axes: Matplotlib axes to draw on, one for each curve. By default they are on a new figure,
            which pyplot does not know of.
        curve: `"error"`, `"return"`, `"steps"` or `"policy-value"`, or a list of them. By default
            the error and the return, or in an environment the return and the steps. A single
            result that recorded its steps then shows its TD errors in the second panel.
        labels: What the legend calls each result. By default, its method.

    Returns:
        The axes that were drawn on.

    Raises:
        SpecError: If a curve is unknown or needs a model, the labels or the axes are too few, or
            matplotlib is not installed.
    """
    runs = _checked_runs(runs, "plot_learning")
    first = runs[0]
    names = curve_names(curve) if curve else usual_curves(first.mdp)
    if labels is not None and (isinstance(labels, str) or len(labels) != len(runs)):
        raise input_error(f"labels must be a list of {len(runs)}, with one for each result")
    if axes is None:
        model_name = None if first.mdp is None else first.mdp.name
        axes = learning_panels(len(names), model_name, [run.method for run in runs])
    elif not np.iterable(axes) or len(axes) < len(names):
        raise input_error(f"axes must be a list, with room for {counted(len(names), 'curve')}")

    drawn = list(axes[: len(names)])
    if not curve and len(runs) == 1 and first.records:
        add_legend(drawn[0], _draw_curve(drawn[0], runs, names[0], labels))
        plot_td_errors(first, drawn[1])
    else:
        legends = [_draw_curve(ax, runs, n, labels) for ax, n in zip(drawn, names, strict=True)]
        add_legend(drawn[-1], max(legends, key=len))  # The fullest serves for all the panels.
    return drawn


def plot_errors(runs: Learning | Sequence[Learning], ax: Axes | None = None) -> Axes:
    """Plot the root mean square error of the learned values against the exact ones, by episode.

    For prediction with features, each state is weighted by how often it is visited, and horizontal
    lines mark the errors of the best fit and of the TD fixed point.

    Args:
        runs: A result of `learn`, or several to compare. Each gives a line, with a 95% confidence
            band if it has more than one independent run.
        ax: The matplotlib axes to draw on. By default, those of a new pyplot figure.

    Returns:
        The axes that were drawn on.

    Raises:
        SpecError: If there is no model to score against, or matplotlib is not installed.
    """
    runs = _checked_runs(runs, "plot_errors")
    ax = axes_for(ax)
    return add_legend(ax, _draw_curve(ax, runs, "error"))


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
    runs = _checked_runs(runs, "plot_returns")
    ax = axes_for(ax)
    return add_legend(ax, _draw_curve(ax, runs, "return"))


def learning_panels(count: int, name: str | None, methods: Sequence[str]) -> list[Axes]:
    """Return axes on a new figure, whose title is the name, and the method if there is just one."""
    method = methods[0] if len(set(methods)) == 1 else None
    title = ": ".join(part for part in (name, method) if part)
    return panels(count, title, (8, 4.5) if count == 1 else (5.4, 4.2))


def draw_mean(
    ax: Axes, positions: Array, samples: Array, series: int, is_marked: bool, is_size: bool = False
) -> object:
    """Draw the mean over the runs, with a confidence band if there are several. Return the line.

    What `is_size` cannot be negative. Where its band would be, one wild run has decided the mean,
    and the band is left out.
    """
    mean = np.ma.masked_invalid(statistics.mean(samples))
    style = line_style(series)
    [line] = ax.plot(positions, mean, marker="o" if is_marked else "", markersize=4, **style)
    if len(samples) > 1:
        margin = statistics.half_width(samples)
        low, high = mean - margin, mean + margin
        is_shown = np.ma.filled(low >= 0, False) if is_size else None
        ax.fill_between(
            positions, low, high, is_shown, color=style["color"], alpha=0.2, linewidth=0
        )
    return line


def draw_references(ax: Axes, runs: Sequence[Learning], by_run: bool = True) -> list[LegendEntry]:
    """Draw the weighted errors of the best fit and of the TD fixed point as horizontal lines.

    One that all the results share is grey. Otherwise, if `by_run`, each has its own in its colour.
    """
    entries = []
    for key, (label, dashes) in _REFERENCE_LINES.items():
        references = [references_of(run)[key] for run in runs]
        levels = {series: each.error for series, each in enumerate(references) if each}
        errors = list(levels.values())
        style = {"linestyle": dashes, "linewidth": 1.2}
        if len(errors) == len(runs) and np.allclose(errors, errors[0], rtol=1e-6):
            named = label if errors[0] else f"{label}: 0"  # A logarithmic axis cannot show it.
            entries.append((ax.axhline(errors[0], color=_GREY, **style), named))
        elif errors and by_run:
            for series, error in levels.items():
                ax.axhline(error, color=line_style(series)["color"], **style)
            entries.append((library("lines").Line2D([], [], color=_GREY, **style), label))
    return entries


def add_legend(ax: Axes, entries: Sequence[LegendEntry]) -> Axes:
    """Put a legend beside the axes, with as many of the lines as fit."""
    is_cut = len(entries) > MOST_LEGEND_ENTRIES
    title = f"the first {MOST_LEGEND_ENTRIES} of {len(entries)}" if is_cut else None
    shown = entries[:MOST_LEGEND_ENTRIES]
    return label_axes(ax, ax.get_xlabel(), ax.get_ylabel(), shown, title, _LONGEST_LABEL)


def scale_steps(ax: Axes, means: Array) -> None:
    """Make an axis of steps logarithmic if they differ widely, as first episodes' often do."""
    fewest, most = means.min(), means.max()
    if not 0 < fewest * _RATIO_FOR_LOG_AXIS <= most:
        return
    ax.set_ylim(fewest / 1.25, most * 1.25)  # A confidence band may reach below 0.
    ax.set_yscale("log")
    ticker = library("ticker")
    ax.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set_major_formatter("{x:,.10g}")
    ax.yaxis.set_minor_formatter(ticker.NullFormatter())


def _checked_runs(runs: Learning | Sequence[Learning], caller: str) -> list[Learning]:
    check_applies(runs, caller)
    listed = list(runs) if np.iterable(runs) else [runs]
    results = [run for run in listed if isinstance(run, Learning)]
    if not results or len(results) < len(listed):
        raise input_error(f"{caller} needs a result of learn, or a list of them")
    return results


def _draw_curve(
    ax: Axes, runs: Sequence[Learning], name: CurveName, labels: Sequence[str] | None = None
) -> list[LegendEntry]:
    """Draw one curve of each result, and return what a legend should say of them."""
    for run in runs:
        check_curves([name], run.mdp)
    [quantity] = quantities_for([name], runs)
    curves = [curve_of(run, quantity) for run in runs]
    if name not in SCORED_CURVES:
        curves = list(map(_in_blocks, curves))
    entries: list[LegendEntry] = []
    for series, (episodes, samples, _) in enumerate(curves):
        line = draw_mean(ax, episodes, samples, series, len(episodes) <= _MOST_MARKED_EPISODES)
        if labels or len(runs) > 1:
            entries.append((line, labels[series] if labels else runs[series].method))

    means = [statistics.mean(curve.samples) for curve in curves]
    if quantity == "weighted-error":
        entries += draw_references(ax, runs)
    if quantity in ERRORS:
        _scale_errors(ax, means)
    elif name == "steps":
        scale_steps(ax, np.concatenate(means))
    elif name == "return":
        _fit_to_later_episodes(ax, means)
    integer_ticks(ax.xaxis)
    label_axes(ax, "episode", curves[0].label)
    return entries


def _scale_errors(ax: Axes, means: Sequence[Array]) -> None:
    """Start the axis at 0, or make it logarithmic if an error grows so as to flatten the others."""
    everything = np.concatenate(means)
    positive = everything[np.isfinite(everything) & (everything > 0)]
    if any(0 < _GROWTH_FOR_LOG_AXIS * mean[0] < mean.max() < np.inf for mean in means):
        ax.set_ylim(positive.min() / 2, positive.max() * 2)
        ax.set_yscale("log")
    else:
        ax.set_ylim(bottom=0)


def _in_blocks(curve: Curve) -> Curve:
    """Return the last episode of each block of episodes, and each run's mean in that block."""
    n_episodes = len(curve.episodes)
    starts = np.arange(0, n_episodes, math.ceil(n_episodes / _MOST_BLOCKS))
    sizes = np.diff(starts, append=n_episodes)
    return Curve(starts + sizes, np.add.reduceat(curve.samples, starts, 1) / sizes, curve.label)


def _fit_to_later_episodes(ax: Axes, means: Sequence[Array]) -> None:
    """Fit the axis to what follows the first twentieth, if that would be a flat line otherwise."""
    later = np.concatenate([mean[len(mean) // 20 :] for mean in means])
    span = np.ptp(later)
    if span and np.ptp(ax.get_ylim()) > 3 * span:
        ax.set_ylim(later.min() - 0.5 * span, later.max() + 0.5 * span)
