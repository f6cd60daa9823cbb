"""Choosing the states and times that a page holds: all of them, or those near one state."""

from dataclasses import dataclass

import numpy as np

from mdpkit.base.arrays import Array, pieces
from mdpkit.base.blocks import inflow
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.model.states import VariableStates
from mdpkit.pages.budget import Budget, common_cap
from mdpkit.solvers.solution import Solution

_FEWEST_ACTIONS = 8
"""States are given up before a state's list of actions is cut to less than this."""
_MOST_ACTIONS = 200
_FEWEST_TIMES = 24
"""States are given up before a horizon is cut to less than this."""
_STEPS_AROUND_BOX = 10
_STEPS_WITHOUT_BOX = 50
_STEPS_OF_POLICY = 30
_MOST_ENTRIES_SWEPT = 200_000_000
_FEWEST_VISITS = 1e-5


@dataclass(frozen=True, eq=False)
class Window:
    """The part of a model that is on a page. The page numbers its states from 0, in order."""

    mdp: MDP
    states: Array
    """Their indices in the model, in rising order."""
    nearness: Array
    """For each of them, its place when they are sorted by distance from the centre."""
    times: list[int]
    """The times of decision. Without a horizon there is only 0."""
    most_actions: int
    """How many of each state's best actions are listed."""

    @property
    def is_whole(self) -> bool:
        """Whether every state of the model is here."""
        return len(self.states) == self.mdp.n_states

    @property
    def centre(self) -> int:
        """The page's number for the state around which the others were chosen."""
        return int(self.nearness.argmin())


def likeliest_start(mdp: MDP) -> int:
    """The likeliest initial state. Among several it is the middle one, and so seldom a corner."""
    likeliest = np.flatnonzero(mdp.start == mdp.start.max())
    return int(likeliest[len(likeliest) // 2])


def window_of(solution: Solution, centre: int, budget: Budget) -> Window:
    """Choose as much around the state `centre` as the budget allows.

    After a solve that was cut short, only time 0 is chosen.
    """
    mdp = solution.mdp
    horizon = (mdp.horizon or 1) if solution.converged else 1
    most_states = min(budget.states, budget.coordinates // max(1, len(mdp.states.variables)))
    nearest, round_counts = _nearest_first(solution.policy, centre, max(1, most_states))
    n_actions = np.clip(np.diff(mdp.state_offsets)[nearest], 1, _MOST_ACTIONS)

    n_times = max(_FEWEST_TIMES, budget.choices // int(n_actions.sum()))
    n_times = min(n_times, horizon, budget.times)
    choices_per_time = budget.choices // n_times
    least_choices = np.cumsum(np.minimum(n_actions, _FEWEST_ACTIONS))
    count = max(1, int(np.searchsorted(least_choices, choices_per_time, side="right")))
    if count < mdp.n_states:
        # A whole box makes a better picture than one with a ragged edge.
        fitting = round_counts[(count // 2 < round_counts) & (round_counts <= count)]
        count = int(fitting[-1]) if len(fitting) else count

    order = np.argsort(nearest[:count])
    most_actions = max(1, common_cap(n_actions[:count], choices_per_time))
    return Window(mdp, nearest[order], order, _times(horizon, n_times), most_actions)


def _times(horizon: int, count: int) -> list[int]:
    """The first times, for an episode to be played in, and the last, where the policy changes."""
    n_last = count // 3
    return [*range(count - n_last), *range(horizon - n_last, horizon)]


def _nearest_first(policy: Policy, centre: int, most: int) -> tuple[Array, Array]:
    """Up to `most` states by distance from the centre, and the counts that complete a distance.

    Nearest are those that the policy is likely to visit soon, so that an episode can be played.
    Next come those that any actions reach in a few steps. With variables, the rest fill a box.
    """
    mdp = policy.mdp
    if isinstance(mdp.states, VariableStates):
        radii, totals = _offsets_from(mdp.states, centre)
        most_reached, most_steps = most // 8, _STEPS_AROUND_BOX
    else:
        totals = np.abs(np.arange(mdp.n_states) - centre)
        radii = totals.copy()
        most_reached, most_steps = most, _STEPS_WITHOUT_BOX
    for step, reached in enumerate(_levels(mdp, centre, most_reached, most_steps)):
        radii[reached] = step - most_steps - 1
    likely = _likeliest_first(policy, centre, most // 2)
    radii[likely] = np.arange(-len(likely), 0) - most_steps - 1
    radii[centre] = radii.min() - 1

    last = min(most, mdp.n_states - 1)
    candidates = np.flatnonzero(radii <= np.partition(radii, last)[last])
    ordered = candidates[np.lexsort((totals[candidates], radii[candidates]))]
    return ordered[:most], np.flatnonzero(np.diff(radii[ordered])) + 1


def _likeliest_first(policy: Policy, centre: int, most: int) -> Array:
    """The states that the policy of time 0 visits most in its first steps from the centre."""
    model, weights = policy.mdp.at_time(0), policy.at_time(0).weights_at(0)
    n_entries = sum(factor.nnz for factor in model.factors)
    chances = (np.arange(model.n_states) == centre).astype(float)
    visits = chances.copy()
    for _ in range(min(_STEPS_OF_POLICY, 1 + _MOST_ENTRIES_SWEPT // (1 + n_entries))):
        chances = chances[model.pair_states] * weights
        for factor in model.factors:
            chances = inflow(factor, chances)
        visits += chances
    visited = np.flatnonzero(visits >= _FEWEST_VISITS)
    return visited[np.argsort(-visits[visited], kind="stable")[:most]]


def _offsets_from(states: VariableStates, centre: int) -> tuple[Array, Array]:
    """For each state, the largest and the sum of its variables' distances from the centre's."""
    own = states.space.decode(states.keys[centre : centre + 1])
    largest, total = np.zeros((2, len(states)), np.int64)
    for piece in pieces(len(states)):
        for name, indices in states.space.decode(states.keys[piece]).items():
            distances = np.abs(indices.astype(np.int64) - int(own[name][0]))
            np.maximum(largest[piece], distances, out=largest[piece])
            total[piece] += distances
    return largest, total


def _levels(mdp: MDP, centre: int, most_states: int, most_steps: int) -> list[Array]:
    """The states first reached after 0, 1, 2, ... steps, for as long as whole levels fit."""
    model = mdp.at_time(0)
    levels = [np.array([centre])]
    is_reached = np.arange(mdp.n_states) == centre
    while len(levels) <= most_steps:
        following = model.successors(levels[-1])
        new = following[~is_reached[following]]
        most_states -= len(new)
        if not len(new) or most_states <= 0:
            break
        is_reached[new] = True
        levels.append(new)
    return levels
