"""The value and the action of a POMDP's solution, plotted over the beliefs in two or three states.

Each plan earns an amount that is linear in the belief. The value is the envelope of those lines or
planes, and the action is the first of the plan that attains it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, lengths_of, offsets_of
from mdpkit.base.batches import row_ranges
from mdpkit.base.errors import input_error
from mdpkit.model.domains import spread
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.states import VariableStates, state_label
from mdpkit.plots.layout import Fix, value_name
from mdpkit.plots.style import (
    COLOURS,
    Axes,
    LegendEntry,
    label_axes,
    library,
    panels,
    plain_text,
)
from mdpkit.report.held import held_values
from mdpkit.solvers.beliefs.result import POMDPSolution

_POINTS_ON_A_LINE = 2001
_POINTS_ON_A_SIDE = 240
_MOST_LINES = 40
_PRODUCTS_AT_ONCE = 2**20
_CORNERS = np.array([[0.0, 0.0], [1.0, 0.0], [0.5, np.sqrt(3) / 2]])


@dataclass(frozen=True)
class _View:
    """The plans that are for all of a few states.

    Attributes:
        states: The indices of those states.
        values: What each plan earns from each of them, in rewards.
        actions: The index of each plan's first action.
        start: The prior, if it lies within these states and the time is 0.
    """

    solution: POMDPSolution
    states: Array
    values: Array
    actions: Array
    start: Array | None

    def best(self, beliefs: Array) -> tuple[Array, Array]:
        """The best plan for each row of `beliefs`, and its value in the user's terms."""
        plans = np.zeros(len(beliefs), np.int64)
        for rows in row_ranges(len(beliefs), 1 + _PRODUCTS_AT_ONCE // len(self.values)):
            plans[rows] = (beliefs[rows] @ self.values.T).argmax(axis=1)
        return plans, self.solution.pomdp.mdp.sign * (beliefs * self.values[plans]).sum(axis=1)

    @property
    def labels(self) -> list[str]:
        """The name of each state, by only the variables in which they differ."""
        if not self.solution.pomdp.states.variables:
            return [self.solution.pomdp.states.label(state) for state in self.states]
        shared = self.shared_values
        return [
            state_label({name: value for name, value in own.items() if name not in shared})
            for own in self._variables
        ]

    @property
    def shared_values(self) -> dict[str, Any]:
        """The variables that are the same in all the states, if the model has variables."""
        first, *others = self._variables or [{}]
        return {key: item for key, item in first.items() if all(own[key] == item for own in others)}

    @property
    def _variables(self) -> list[dict[str, Any]]:
        states = self.solution.pomdp.states.at(self.states)
        return [spread(state) for state in states if isinstance(state, dict)]


def plot_beliefs(
    solution: POMDPSolution, axes: Sequence[Axes] | None, fix: Fix, time: int | None
) -> list[Axes]:
    """Do what `plot` promises for a POMDP."""
    mdp = solution.pomdp.mdp
    view = _view(solution, states_to_plot(solution.pomdp, fix, time), time or 0)
    if axes is None:
        title = ", ".join(filter(None, [mdp.name, state_label(view.shared_values)]))
        axes = panels(2, title, (5.6, 4.4))
    elif len(axes) < 2:
        raise input_error("this plot needs two axes, for the value and for the action")
    value_axes, action_axes = axes[:2]
    draw = _draw_line if len(view.states) == 2 else _draw_triangle
    draw(view, value_axes, action_axes)
    when = "" if mdp.horizon is None else f" at time {time or 0}"
    value_axes.set_title(value_name(mdp) + when)
    action_axes.set_title("action" + when)
    return [value_axes, action_axes]


def states_to_plot(pomdp: POMDP, fix: Fix, time: int | None) -> Array:
    """Find the largest set of states that can be possible at once, among those that `fix` allows.

    Raises:
        SpecError: Unless that has two or three states.
    """
    if time is not None and pomdp.horizon is None:
        raise input_error("a time needs a horizon that counts decisions")
    pomdp.mdp.check_time(time or 0)
    model, blocks = pomdp.in_blocks
    is_shown = _allowed(pomdp, fix)[model.origins]
    if pomdp.horizon is not None:
        is_shown &= model.times == (time or 0)
    sizes = np.bincount(blocks[is_shown], minlength=1)
    size = int(sizes.max())
    if size not in (2, 3):
        remedy = "`graph` draws the controller."
        if size > 3 and pomdp.states.variables:
            remedy = f"Hold some variables with --fix, or fix= in Python. {remedy}"
        elif size < 2 and pomdp.horizon is not None:
            remedy = f"Try a later time with --time, or time= in Python. {remedy}"
        finding = f"up to {size:,} can be confused" if size > 3 else "no two can be confused"
        message = f"a plot over the belief needs two or three hidden states, and here {finding}"
        raise input_error(message, remedy=remedy)
    first = np.flatnonzero(is_shown)[sizes[blocks[is_shown]].argmax()]
    return np.sort(model.origins[is_shown & (blocks == blocks[first])])


def _view(solution: POMDPSolution, states: Array, time: int) -> _View:
    pomdp, plans = solution.pomdp, solution.alpha_vectors
    is_shown = np.isin(plans.values.indices, states)
    fits = lengths_of(offsets_of(is_shown)[plans.values.indptr]) == len(states)
    if pomdp.horizon is not None:
        fits &= plans.times == time
    prior = pomdp.initial[states]
    start = prior if time == 0 and np.isclose(prior.sum(), 1) else None
    values = plans.values[np.flatnonzero(fits)][:, states].toarray()
    return _View(solution, states, values, plans.actions[fits], start)


def _allowed(pomdp: POMDP, fix: Fix) -> Array:
    """Whether each state has the values that are held."""
    states = pomdp.states
    allowed = np.ones(len(states), bool)
    if not fix:
        return allowed
    if not isinstance(states, VariableStates):
        raise input_error("only a model with variables can have some of them fixed")
    decoded = states.space.decode(states.keys)
    for name, value in held_values(fix, states).items():
        allowed &= decoded[name] == states.space.domains[name].index_of(value)
    return allowed


def _colours(view: _View, plans: Array) -> tuple[dict[int, Any], list[LegendEntry]]:
    """A colour for each action that these plans begin with, and the legend of those."""
    taken = np.unique(view.actions[plans]).tolist()
    many = library().colormaps["turbo"](np.linspace(0, 1, len(taken)))
    colours: dict[int, Any] = dict(
        zip(taken, COLOURS if len(taken) <= len(COLOURS) else many, strict=False)
    )
    patch, names = library("patches").Patch, view.solution.pomdp.actions
    return colours, [(patch(color=colours[each]), str(names[each])) for each in taken]


def _draw_line(view: _View, value_axes: Axes, action_axes: Axes) -> None:
    """Draw each plan's line and their envelope, and the action, over one probability."""
    chances = np.linspace(0, 1, _POINTS_ON_A_LINE)
    plans, values = view.best(np.column_stack([1 - chances, chances]))
    colours, entries = _colours(view, plans)
    used = np.unique(plans)
    for plan in used[:: 1 + len(used) // _MOST_LINES].tolist():
        ends = view.solution.pomdp.mdp.sign * view.values[plan]
        value_axes.plot([0, 1], ends, color=colours[view.actions[plan]], linewidth=0.7, alpha=0.5)
    for level, (action, colour) in enumerate(colours.items()):
        is_taken = view.actions[plans] == action
        is_taken[1:] |= is_taken[:-1].copy()  # Each stretch reaches the start of the next.
        style = {"color": colour, "solid_capstyle": "butt"}
        value_axes.plot(chances, np.where(is_taken, values, np.nan), linewidth=3, **style)
        action_axes.plot(chances, np.where(is_taken, level, np.nan), linewidth=10, **style)

    low, high = values.min(), values.max()
    margin = (high - low) or max(1.0, abs(high))
    below, above = (0.1, 0.5) if view.solution.objective == "cost" else (0.5, 0.1)
    value_axes.set_ylim(low - below * margin, high + above * margin)
    action_axes.set_yticks(range(len(entries)), [plain_text(name, 24) for _, name in entries])
    action_axes.set_ylim(-0.5, len(entries) - 0.5)
    for ax in (value_axes, action_axes):
        ax.set_xlim(0, 1)
        if view.start is not None:
            mark = ax.axvline(
                view.start[1], color="black", linestyle=":", linewidth=1, clip_on=False
            )
    if view.start is not None:
        entries.append((mark, "start"))
    x_label = f"probability of {view.labels[1]}"
    label_axes(value_axes, x_label, "")
    label_axes(action_axes, x_label, "", entries)


def _draw_triangle(view: _View, value_axes: Axes, action_axes: Axes) -> None:
    """Draw the value and the action over a triangle, in whose corners a state is certain."""
    size = _POINTS_ON_A_SIDE
    second, third = np.nonzero(np.add.outer(np.arange(size + 1), np.arange(size + 1)) <= size)
    beliefs = np.column_stack([size - second - third, second, third]) / size
    plans, values = view.best(beliefs)
    colours, entries = _colours(view, plans)
    mesh = library("tri").Triangulation(*(beliefs @ _CORNERS).T)

    filled = value_axes.tricontourf(mesh, values, levels=14, cmap="viridis")
    value_axes.figure.colorbar(filled, ax=value_axes, shrink=0.8)
    for action, colour in colours.items():
        is_taken = (view.actions[plans] == action).astype(float)
        action_axes.tricontourf(mesh, is_taken, levels=[0.3, 2], colors=[colour])
    for ax in (value_axes, action_axes):
        ax.set(aspect="equal", xlim=(-0.08, 1.08), ylim=(-0.1, 0.96))
        ax.set_axis_off()
        for corner, label, shift in zip(_CORNERS, view.labels, (-14, -14, 7), strict=True):
            text = plain_text(label, 30)
            ax.annotate(text, corner, (0, shift), textcoords="offset points", ha="center")
        if view.start is not None:
            [mark] = ax.plot(*view.start @ _CORNERS, "o", color="white", markeredgecolor="black")
    if view.start is not None:
        entries.append((mark, "start"))
    label_axes(action_axes, "", "", entries)
