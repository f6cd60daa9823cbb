"""Random steps of a POMDP, for many episodes at once."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from mdpkit.base.arrays import Array, offsets_of
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.mdp import MDP
from mdpkit.model.outcomes import Outcomes
from mdpkit.solvers.controllers.chain import unavailable_action

_MOST_KEPT_OUTCOMES = 10_000_000
"""The outcomes of further times are made again whenever they are needed."""


class Lottery:
    """A distribution over the items of each row of a ragged array."""

    def __init__(self, probabilities: Array, offsets: Array) -> None:
        self._offsets = offsets
        self._sums = offsets_of(probabilities, float)

    def draw(self, rows: Array, rng: Generator) -> Array:
        """Return the position in the flat array of a random item from each of these rows."""
        firsts, ends = self._offsets[rows], self._offsets[rows + 1]
        low, high = self._sums[firsts], self._sums[ends]
        # Rounding could otherwise give the end of the row, which belongs to the next.
        points = np.minimum(low + rng.random(len(rows)) * (high - low), np.nextafter(high, 0))
        return np.asarray(np.searchsorted(self._sums, points, side="right") - 1)


class Drawn(NamedTuple):
    """What came of one step, in each of several episodes.

    Attributes:
        rewards: Costs are negative. A last one includes the discounted final value.
        stopped: Whether a terminal state or the horizon was reached.
    """

    next_states: Array
    observations: Array
    rewards: Array
    measures: dict[str, Array]
    stopped: Array


class _Time(NamedTuple):
    model: MDP
    outcomes: Outcomes
    lottery: Lottery


class Sampler:
    """Draws each step's next state, observation, reward and measures together."""

    def __init__(self, pomdp: POMDP) -> None:
        self.pomdp = pomdp
        mdp = pomdp.mdp
        self.final_values = mdp.horizon_values if mdp.horizon else mdp.terminal_values
        self._times: dict[int, _Time] = {}
        self._n_kept = 0

    def step(self, states: Array, actions: Array, time: int, rng: Generator) -> Drawn:
        """Take an action in each of these states, none of which is terminal."""
        model, outcomes, lottery = self._at(time if self.pomdp.mdp.depends_on_time else 0)
        rows = model.pairs_of(states, actions)
        if (rows < 0).any():
            state, action = int(states[rows.argmin()]), int(actions[rows.argmin()])
            raise unavailable_action(model, state, action, "the policy", time)
        drawn = lottery.draw(rows, rng)
        next_states, seen = np.divmod(outcomes.targets[drawn], len(self.pomdp.observations))
        stopped = model.terminal[next_states] | (time + 1 == model.horizon)
        final_values = np.where(stopped, self.final_values[next_states], 0.0)
        measures = {
            name: outcomes.measures[name][drawn]
            if name in outcomes.measures
            else np.zeros(len(drawn))
            for name in model.question.measures
        }
        rewards = outcomes.rewards[drawn] + model.discount * final_values
        return Drawn(next_states, seen, rewards, measures, stopped)

    def _at(self, time: int) -> _Time:
        if time in self._times:
            return self._times[time]
        outcomes = self.pomdp.outcomes_at(time)
        lottery = Lottery(outcomes.probabilities, outcomes.offsets)
        made = _Time(self.pomdp.mdp.at_time(time), outcomes, lottery)
        if self._n_kept < _MOST_KEPT_OUTCOMES:
            self._times[time] = made
            self._n_kept += len(outcomes.targets)
        return made
