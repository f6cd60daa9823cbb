"""The picture of `learn --plot`: curves by episode, or their means against a varied option."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.plots.learning import (
    add_legend,
    draw_mean,
    draw_references,
    learning_panels,
    plot_learning,
    scale_steps,
)
from mdpkit.plots.style import (
    Axes,
    LegendEntry,
    integer_ticks,
    label_axes,
    line_style,
    name_ticks,
    plain_text,
)
from mdpkit.report.experiment import Experiment, Trial
from mdpkit.report.learning_curves import (
    ERRORS,
    CurveName,
    Quantity,
    curve_of,
    quantities_for,
    usual_curves,
)
from mdpkit.simulation import statistics

_MOST_MARKED_VALUES = 25
_MOST_NAMED_TICKS = 12
_LONGEST_REMARK = 80
_REMARK_STYLE = {"fontsize": 8, "color": "#555555"}
_OUTLYING = 4
"""A point is off the scale if it is this many times as far from the best as the median point is."""


def plot_experiment(
    experiment: Experiment, curves: Sequence[CurveName], against: str | None
) -> list[Axes]:
    """Plot the curves, or else the usual ones, against a varied option, or else by episode."""
    results = experiment.results
    usual = usual_curves(results[0].mdp)
    names = curves or (usual if against is None else usual[:1])
    axes = learning_panels(len(names), experiment.subject.name, experiment.methods)
    if against is None:
        finished = [trial for trial in experiment.trials if trial.result is not None]
        labels = list(map(experiment.label, finished)) if experiment.is_comparison else None
        plot_learning(results, axes, curve=curves, labels=labels)
    else:
        panels = zip(axes, quantities_for(names, results), strict=True)
        legends = [_draw_against(ax, experiment, name, against) for ax, name in panels]
        add_legend(axes[-1], max(legends, key=len))
    if diverged := [experiment.label(each) for each in experiment.trials if each.divergence]:
        which = "; ".join(diverged)
        if len(which) > _LONGEST_REMARK:
            which = f"{len(diverged):,} of {len(experiment.trials):,} trials"
        remark = plain_text(f"Diverged, and so not drawn: {which}", 2 * _LONGEST_REMARK)
        axes[0].figure.supxlabel(remark, **_REMARK_STYLE)
    return axes


def _draw_against(ax: Axes, experiment: Experiment, name: Quantity, flag: str) -> list[LegendEntry]:
    """Draw a curve's mean over the episodes against an option, and return the legend's entries."""
    first = experiment.results[0]
    values = [trial.settings[flag] for trial in experiment.trials if flag in trial.settings]
    positions = _positions(ax, list(dict.fromkeys(values)))
    trials_by_line = defaultdict(list)
    for trial in experiment.trials:
        trials_by_line[experiment.label(trial, without=flag)].append(trial)

    def averages(trial: Trial) -> Array:
        if trial.result is None:
            return np.full(first.runs, np.nan)
        return curve_of(trial.result, name).averages()

    entries = []
    for series, (label, trials) in enumerate(trials_by_line.items()):
        if flag in trials[0].settings:
            trials.sort(key=lambda trial: positions[trial.settings[flag]])
            across = np.array([positions[trial.settings[flag]] for trial in trials])
            samples = np.column_stack([averages(trial) for trial in trials])
            is_marked = len(trials) <= _MOST_MARKED_VALUES
            line = draw_mean(ax, across, samples, series, is_marked, is_size=name in ERRORS)
        else:  # The method does not use the option, so it does equally well at every value.
            line = ax.axhline(statistics.mean(averages(trials[0])), **line_style(series))
        if len(trials_by_line) > 1:
            entries.append((line, label))
    if name == "weighted-error":
        entries += draw_references(ax, experiment.results, by_run=False)

    means = np.array([statistics.mean(averages(trial)) for trial in experiment.trials])
    means = means[np.isfinite(means)]
    if name == "steps":
        scale_steps(ax, means)
    elif name in ERRORS and len(means):
        _leave_out_blow_ups(ax, means)
    label_axes(ax, flag, f"mean {curve_of(first, name).label}")
    return entries


def _positions(ax: Axes, values: list[Any]) -> dict[Any, float]:
    """Return where each value stands on the x axis, having chosen its scale and its ticks.

    Text is spaced evenly. Numbers such as 1, 2, 4, 8, 16 get a logarithmic axis.
    """
    if any(isinstance(value, str) for value in values):
        name_ticks(ax.xaxis, [str(value) for value in values])
        return {value: position for position, value in enumerate(values)}
    ordered = np.sort(np.array(values, float))
    is_wide = len(values) > 2 and 0 < 10 * ordered[0] <= ordered[-1]
    if is_wide and _unevenness(np.log(ordered)) < _unevenness(ordered):
        ax.set_xscale("log")
        if len(values) <= _MOST_NAMED_TICKS:
            ax.set_xticks(ordered, [f"{value:g}" for value in ordered])
            ax.set_xticks([], minor=True)
    elif all(isinstance(value, int) for value in values):
        integer_ticks(ax.xaxis)
    return {value: value for value in values}


def _unevenness(ordered: Array) -> float:
    """Return the share of the whole range that the widest gap takes."""
    return float(np.diff(ordered).max() / np.ptp(ordered))


def _leave_out_blow_ups(ax: Axes, errors: Array) -> None:
    """Fit the axis to the smaller errors, if a few runs that nearly diverged would flatten them."""
    least, median = errors.min(), np.median(errors)
    highest = max(least + _OUTLYING * (median - least), 1.5 * median)
    if ax.get_ylim()[1] > 2 * highest > 0:
        ax.set_ylim(max(0, least - 0.05 * (highest - least)), highest)
        if errors.max() > highest:
            ax.set_title("larger errors are off the scale", **_REMARK_STYLE)
