"""The forms that Q-learning and Sarsa take under the average criterion."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from mdpkit.base.arrays import Array
from mdpkit.base.jit import with_methods
from mdpkit.learners.estimates import Estimates, greedy_bootstrap
from mdpkit.learners.parts import Parts
from mdpkit.simulation.behaviour import ExplorationPolicy
from mdpkit.simulation.episodes import Transition

GAIN_STEP = 0.1
"""The step size of the gain, relative to that of the Q values."""


@with_methods
class Differential(NamedTuple):
    """Learns the gain, which is the long-run reward per step, and Q values relative to it.

        error = r - gain + max_b Q(s',b) - Q(s,a)      for Q-learning, or
        error = r - gain + Q(s',a') - Q(s,a)           for Sarsa
        Q(s,a) += step_size * error
        gain += GAIN_STEP * step_size * error

    In continuous time, `r - gain` becomes `r - gain * duration`. The gain's change is divided by a
    typical duration, so that the unit of time does not matter.

    See Wan, Naik and Sutton (2021), "Learning and planning in average-reward Markov decision
    processes", for Q-learning, and Sutton and Barto, section 10.3, for Sarsa.
    """

    behaviour: ExplorationPolicy
    estimates: Estimates
    gain: Array
    """Its one item is the estimate of the gain."""
    duration_sums: Array
    """The sum of the durations so far, and that of their squares. Their ratio is a typical one."""
    needs_next_action: bool
    """True for Sarsa, and false for Q-learning."""

    def begin(self, episode: int) -> None:
        """Set the episode's step size."""
        self.estimates.prepare(episode)

    def update(self, step: Transition, rng: Generator) -> None:
        """Move `Q(s,a)` and the gain by the same TD error."""
        if self.needs_next_action:
            bootstrap = self.estimates.bootstrap(step)
        else:
            bootstrap = greedy_bootstrap(self.behaviour, step.next_state, False)
        relative_reward = step.reward - self.gain[0] * step.duration
        error = relative_reward + bootstrap - self.estimates.estimate(step.pair)
        change = self.estimates.correct(step.pair, error)
        self.gain[0] += GAIN_STEP * change * self.typical_rate(step.duration)

    def typical_rate(self, duration: float) -> float:
        """Count a duration, and return 1 over the typical one, or 0 before any time has passed."""
        sums = self.duration_sums
        sums[0] += duration
        sums[1] += duration * duration
        return float(sums[0] / sums[1]) if sums[1] > 0 else 0.0


def build_differential(parts: Parts, is_sarsa: bool) -> Differential:
    """Return differential Sarsa or differential Q-learning, with a gain that starts at 0."""
    estimates = parts.pair_estimates(parts.step_sizes.usual())
    return Differential(
        parts.exploration(estimates),
        estimates,
        np.zeros(1),
        np.zeros(2),
        needs_next_action=is_sarsa,
    )
