"""A solution's values, policy and Q values, plotted over the model's own variables."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import input_error
from mdpkit.base.names import name_of
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.mdp import MDP
from mdpkit.plots.belief_space import plot_beliefs
from mdpkit.plots.heat_maps import draw_value_map
from mdpkit.plots.layout import Fix, panels_for, slice_to_draw, state_names, value_name
from mdpkit.plots.lines import draw_value_lines, suits_lines
from mdpkit.plots.policies import policy_view, schedule_view
from mdpkit.plots.style import (
    COLOURS,
    MOST_LEGEND_ENTRIES,
    MOST_MARKERS,
    Axes,
    axes_for,
    label_axes,
    line_style,
    name_ticks,
)
from mdpkit.report.choices import aspects_of
from mdpkit.report.digits import with_short_numbers
from mdpkit.report.slices import Slice, time_shown
from mdpkit.solvers.arguments import check_applies, check_whole, refuse_for_pomdp
from mdpkit.solvers.beliefs.result import POMDPSolution
from mdpkit.solvers.solution import Solution

_MOST_POLICY_PANELS = 3
_MOST_STATES_WITH_BARS = 40
_BAR_GROUP_WIDTH = 0.8


def plot(
    solution: Solution | POMDPSolution,
    axes: Sequence[Axes] | None = None,
    *,
    x: str | None = None,
    y: str | None = None,
    fix: Fix = None,
    time: int | None = None,
    choice: str | None = None,
) -> list[Axes]:
    """Plot the values and the policy side by side, in the form that suits the model.

    A model with listed states shows its Q values instead. Under a horizon, the policy over one
    variable is shown at all times. A model without choices has only its values.

    The solution of a POMDP is plotted over the belief, as a line for two hidden states and as a
    triangle for three. It takes only `fix`, to pick that many out of more, and `time`.

    Args:
        solution: A result of `solve` or `evaluate`.
        axes: The matplotlib axes to draw on, one for each panel. By default they are on a new
            figure, which pyplot does not know of.
        x: The variable across, which may be an array or one of its items. By default, one of the
            first two that are not fixed. Under a horizon, "time" shows the policy over time.
        y: The variable up, or with a line for each value if it has few. Chosen likewise by default.
        fix: Values at which to hold other variables. Those that are neither drawn nor fixed keep
            their values in the likeliest initial state.
        time: Under a horizon, the one time to show.
        choice: The choice to show, such as "units", where actions have several. By default each of
            the first three has a panel.

    Returns:
        The axes that were drawn on, with those of the values first.

    Raises:
        SpecError: If `x`, `y`, `fix` or `time` does not fit the model, or matplotlib is missing.
    """
    if isinstance(solution, POMDPSolution):
        refuse_for_pomdp({"x": x, "y": y, "choice": choice})
        return plot_beliefs(solution, axes, fix, time)
    check_whole(solution, "plot")
    if isinstance(getattr(solution, "pomdp", solution), POMDP):
        raise input_error("for a partially observable model, plot needs the result of solve")
    if getattr(solution, "mdp", None) is None:
        remedy = "For what was learned in an environment, use plot_learning."
        raise input_error("this result has no model to draw", remedy=remedy)
    mdp = solution.mdp
    is_over_time = "time" in (x, y) and "time" not in mdp.states.variables
    if is_over_time:
        if mdp.horizon is None or time is not None:
            raise input_error("time can be an axis only under a horizon, and if no time is given")
        x, y = y if x == "time" else x, None
    grid = slice_to_draw(mdp, x, y, fix, one_row=is_over_time)
    _check_time(mdp, time)
    if time is None and not is_over_time:
        solution = solution.at_own_times()

    has_choices = len(mdp.actions) > 1
    has_horizon = mdp.horizon is not None
    has_times = is_over_time or (mdp.horizon or 0) > 1
    shows_all_times = has_times and grid.y is None and time is None and solution.times is None
    plotters: list[Callable[[Axes], Axes]] = []
    if has_choices and not mdp.states.variables:
        plotters.append(partial(plot_q, solution))
    else:
        plotters.append(partial(_draw_values, solution, grid, time))
    if has_choices and (mdp.states.variables or has_horizon):
        view = (
            schedule_view(solution, grid) if shows_all_times else policy_view(solution, grid, time)
        )
        aspects = aspects_of(mdp, view.actions, choice)[:_MOST_POLICY_PANELS]
        plotters += [partial(view.draw, aspect) for aspect in aspects]

    if axes is None:
        axes = panels_for(grid, len(plotters))
    flat_axes = np.ravel(np.array(axes, object))
    return [plotter(ax) for plotter, ax in zip(plotters, flat_axes, strict=False)]


def plot_values(
    solution: Solution,
    ax: Axes | None = None,
    *,
    x: str | None = None,
    y: str | None = None,
    fix: Fix = None,
    time: int | None = None,
) -> Axes:
    """Plot the values as curves over one variable, or as a heat map over two large ones.

    Under the average criterion this shows the bias, and gives the gain in the title.

    Args:
        solution: A result of `solve` or `evaluate`.
        ax: The matplotlib axes to draw on. By default, those of a new pyplot figure.
        x: The variable across. By default, one of the first two that are not fixed.
        y: The variable up, which is likewise chosen by default.
        fix: Values at which to hold other variables, as for `plot`.
        time: Under a horizon, the time to show, as for `plot_policy`.

    Returns:
        The axes that were drawn on.

    Raises:
        SpecError: If `x`, `y`, `fix` or `time` does not fit the model, or matplotlib is missing.
    """
    check_applies(solution, "plot_values")
    grid = slice_to_draw(solution.mdp, x, y, fix)
    _check_time(solution.mdp, time)
    return _draw_values(solution, grid, time, axes_for(ax))


def plot_policy(
    solution: Solution,
    ax: Axes | None = None,
    *,
    x: str | None = None,
    y: str | None = None,
    fix: Fix = None,
    time: int | None = None,
    choice: str | None = None,
) -> Axes:
    """Plot the action over one variable, or in each cell of a grid over two.

    A choice is drawn as its value, and actions that move across the grid are arrows. With those
    come the start, the terminal cells and the likeliest path. A stochastic policy shows its
    likeliest action.

    Args:
        solution: A result of `solve` or `evaluate`.
        ax: The matplotlib axes to draw on. By default, those of a new pyplot figure.
        x: The variable across. By default, one of the first two that are not fixed.
        y: The variable up, which is likewise chosen by default.
        fix: Values at which to hold other variables, as for `plot`.
        time: Under a horizon, the time to show. By default that is 0, or each state's own time if
            every state can occur at only one.
        choice: The choice to show, such as "units", if there are several. By default the first.

    Returns:
        The axes that were drawn on.

    Raises:
        SpecError: If `x`, `y`, `fix` or `time` does not fit the model, or matplotlib is missing.
    """
    check_applies(solution, "plot_policy")
    view = policy_view(solution, slice_to_draw(solution.mdp, x, y, fix), time)
    return view.draw(aspects_of(solution.mdp, view.actions, choice)[0], axes_for(ax))


def plot_schedule(
    solution: Solution,
    ax: Axes | None = None,
    *,
    x: str | None = None,
    fix: Fix = None,
    choice: str | None = None,
) -> Axes:
    """Plot a policy under a horizon as a map of its actions, with time across and the state up.

    Args:
        solution: A result of `solve` or `evaluate`, for a model with a horizon.
        ax: The matplotlib axes to draw on. By default, those of a new pyplot figure.
        x: The variable that stands for the state. By default, the first that is not fixed.
        fix: Values at which to hold other variables, as for `plot`.
        choice: The choice to show, such as "units", if there are several. By default the first.

    Returns:
        The axes that were drawn on.

    Raises:
        SpecError: If there is no horizon, `x` or `fix` does not fit the model, or matplotlib is
            missing.
    """
    check_applies(solution, "plot_schedule")
    view = schedule_view(solution, slice_to_draw(solution.mdp, x, None, fix, one_row=True))
    return view.draw(aspects_of(solution.mdp, view.actions, choice)[0], axes_for(ax))


def plot_q(solution: Solution, ax: Axes | None = None) -> Axes:
    """Plot each action's Q value by state, as groups of bars, or as dots if there are many.

    Args:
        solution: A result of `solve` or `evaluate`.
        ax: The matplotlib axes to draw on. By default, those of a new pyplot figure.

    Returns:
        The axes that were drawn on.

    Raises:
        SpecError: If matplotlib is not installed.
    """
    check_applies(solution, "plot_q")
    mdp = solution.mdp
    ax = axes_for(ax)
    solution = solution.at_own_times()
    q = np.ma.masked_invalid(solution.q_values)
    has_bars = mdp.n_states <= _MOST_STATES_WITH_BARS and len(mdp.actions) <= len(COLOURS)
    bar_width = _BAR_GROUP_WIDTH / len(mdp.actions)

    def bar_centres(pairs: Array) -> Array:
        within_group = bar_width * (mdp.pair_actions[pairs] + 0.5)
        return mdp.pair_states[pairs] + within_group - _BAR_GROUP_WIDTH / 2

    entries = []
    names = with_short_numbers([str(name_of(action)) for action in mdp.actions])
    for action, name in enumerate(names):
        pairs = np.flatnonzero(mdp.pair_actions == action)
        colour = line_style(action)["color"]
        if has_bars:
            drawn = ax.bar(bar_centres(pairs), q[pairs].filled(np.nan), bar_width, color=colour)
        else:
            [drawn] = ax.plot(mdp.pair_states[pairs], q[pairs], ".", color=colour)
        entries.append((drawn, name))
    name_ticks(ax.xaxis, with_short_numbers(state_names(mdp)))
    if mdp.horizon is None:
        infinite = np.flatnonzero(np.isinf(solution.q_values))[:MOST_MARKERS]
        for position, value in zip(bar_centres(infinite), solution.q_values[infinite], strict=True):
            _write_above_axis(ax, position, str(value))
    ax.set_xlim(-0.6, mdp.n_states - 0.4)
    y_label = "Q value" + time_shown(solution)
    return label_axes(ax, "state", y_label, entries[:MOST_LEGEND_ENTRIES], "action")


def _write_above_axis(ax: Axes, position: float, text: str) -> None:
    """Write vertical text at the foot of the plot, in place of a bar that cannot be drawn."""
    transform = ax.get_xaxis_transform()
    ax.text(position, 0.02, text, transform=transform, ha="center", va="bottom", rotation=90)


def _draw_values(solution: Solution, grid: Slice, time: int | None, ax: Axes) -> Axes:
    name = value_name(solution.mdp)
    if time is None:
        solution = solution.at_own_times()
    has_bias = solution.bias is not None and not np.isnan(solution.bias).all()
    if solution.mdp.is_average:
        name = "bias" if has_bias else "gain"
    else:
        name += time_shown(solution, time or 0)
    if time:
        solution = solution.at_times(np.full(solution.mdp.n_states, time))
    values = grid.lay_out(solution.next_values if has_bias else solution.values)
    if solution.bias is not None:
        low, high = (f"{gain:.6g}" for gain in (solution.values.min(), solution.values.max()))
        ax.set_title(f"gain {low}" if low == high else f"gain {low} to {high}")
    elif np.isinf(values).any():
        ax.set_title(f"{np.isinf(values).sum():,} infinite, not drawn")
    draw = draw_value_lines if suits_lines(grid) else draw_value_map
    return draw(ax, grid, values, name)


def _check_time(mdp: MDP, time: int | None) -> None:
    if time is None:
        return
    if mdp.horizon is None:
        raise input_error("a time can be shown only under a horizon that counts decisions")
    if not 0 <= time < mdp.horizon:
        raise input_error(f"the time must be from 0 to {mdp.horizon - 1}, not {time}")
