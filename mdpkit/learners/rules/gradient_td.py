"""TDC, a true gradient method, which stays stable off-policy where semi-gradient TD may not."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from mdpkit.base.arrays import Array
from mdpkit.base.jit import with_methods
from mdpkit.learners.estimates import Estimates
from mdpkit.learners.learner import Learner, Rule
from mdpkit.learners.memory import importance_ratio
from mdpkit.learners.parts import Parts
from mdpkit.simulation.behaviour import BehaviourPolicy
from mdpkit.simulation.episodes import Transition


@with_methods
class GradientCorrected(NamedTuple):
    """TD(0) with a correction that makes it descend the projected Bellman error.

    Secondary weights `v` learn the expected TD error of each state. With the importance `ratio`:

        error = r + discount * V(s') - V(s)
        weights += step_size * ratio * (error * x - discount * (v · x) * x')
        v += secondary_step_size * ratio * (error - v · x) * x

    See Sutton and others (2009), "Fast gradient-descent methods for temporal-difference learning
    with linear function approximation", and Sutton and Barto, section 11.7.
    """

    behaviour: BehaviourPolicy
    estimates: Estimates
    expected_errors: Estimates
    ratios: Array
    needs_next_action: bool = False

    def begin(self, episode: int) -> None:
        """Set the episode's two step sizes."""
        self.estimates.prepare(episode)
        self.expected_errors.prepare(episode)

    def update(self, step: Transition, rng: Generator) -> None:
        """Move both sets of weights."""
        estimates = self.estimates
        ratio = importance_ratio(self.ratios, step.pair)
        error = estimates.td_error(step)
        expected = self.expected_errors.estimate(step.state)
        estimates.correct(step.state, ratio * error)
        if not step.terminated:
            estimates.add_step(step.next_state, -ratio * step.discount * expected)
        self.expected_errors.correct(step.state, ratio * (error - expected))


def _build_tdc(parts: Parts) -> Rule:
    primary, secondary = parts.step_sizes.at_two_speeds()
    estimates = parts.state_estimates(primary)
    expected_errors = parts.state_estimates(secondary, np.zeros(len(estimates.weights)))
    return GradientCorrected(parts.followed_policy, estimates, expected_errors, parts.ratios)


TDC = Learner("tdc", ("policy", "behaviour", "secondary_step_size"), _build_tdc)
