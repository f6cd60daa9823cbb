"""Each step's temporal-difference error, from a run of `learn` that recorded its steps."""

import numpy as np

from mdpkit.base.errors import input_error
from mdpkit.learners.result import Learning
from mdpkit.plots.style import Axes, axes_for, integer_ticks, library
from mdpkit.solvers.arguments import check_applies

_MOST_STEPS_SHOWN = 30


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
    check_applies(run, "plot_td_errors")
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
