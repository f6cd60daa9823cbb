"""A policy's actions on a slice, at one time or at all, and the picture that suits them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import input_error
from mdpkit.plots.grid_worlds import draw_arrow_map
from mdpkit.plots.heat_maps import draw_action_map
from mdpkit.plots.lines import draw_action_lines, suits_lines
from mdpkit.plots.paths import likeliest_path
from mdpkit.plots.scales import categories_in
from mdpkit.plots.style import Axes
from mdpkit.report.choices import Aspect
from mdpkit.report.slices import Axis, Slice, time_shown
from mdpkit.solvers.solution import Solution

_MOST_SCHEDULE_TIMES = 400
_MOST_SCHEDULE_STATES = 2_000


@dataclass(frozen=True, eq=False)
class PolicyView:
    """The action that a policy takes in each cell of a slice."""

    title: str
    grid: Slice
    actions: Array
    """Each cell's index into the model's actions, or -1 where none is taken."""
    path: Sequence[int] = ()
    """In a grid world, the states along the likeliest path from the start."""

    def draw(self, aspect: Aspect, ax: Axes) -> Axes:
        """Draw one aspect of the actions. Several rows are lines only if all have amounts."""
        grid, actions = self.grid, self.actions
        ax.set_title(self.title)
        if grid.arrows:
            return draw_arrow_map(ax, grid, actions, self.path)
        names, _ = categories_in(aspect, actions, with_amounts=False)
        if grid.y is None or (not names and suits_lines(grid)):
            return draw_action_lines(ax, grid, actions, aspect)
        return draw_action_map(ax, grid, actions, aspect)


def policy_view(solution: Solution, grid: Slice, time: int | None) -> PolicyView:
    """Return the policy at a time. By default that is each state's own, or else 0."""
    path = likeliest_path(solution.policy) if grid.arrows and not time else []
    if time is None:
        solution = solution.at_own_times()
        time = 0
    subject = "policy" if solution.policy.weights is None else "likeliest action"
    title = subject + time_shown(solution, time)
    return PolicyView(title, grid, grid.action_indices(solution, time), path)


def schedule_view(solution: Solution, row: Slice) -> PolicyView:
    """Return the policy with time across, and the states of a slice's only row up."""
    horizon = solution.mdp.horizon
    if horizon is None:
        raise input_error("a schedule needs a horizon")
    times = range(0, horizon, math.ceil(horizon / _MOST_SCHEDULE_TIMES))
    stride = math.ceil(row.cells.size / _MOST_SCHEDULE_STATES)
    actions = np.array([row.action_indices(solution, time)[0, ::stride] for time in times]).T
    by_time = _TimeSlice(
        row.mdp,
        x=Axis("time", list(times)),
        y=replace(row.x, items=row.x.items[::stride]),
        cells=np.broadcast_to(row.cells[:, ::stride].T, actions.shape),
        fixed=row.fixed,
    )
    return PolicyView("policy over time", by_time, actions)


class _TimeSlice(Slice):
    """A slice with time across. It is never a grid world, and its y always grows upward."""

    arrows: dict[int, tuple[int, int]] = {}  # noqa: RUF012 (nothing changes it)
    runs_down = False
