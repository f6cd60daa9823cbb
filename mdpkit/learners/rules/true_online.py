"""True online TD(λ) and Sarsa(λ), whose traces give exactly what the forward view would."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from mdpkit.base.arrays import Array
from mdpkit.base.jit import with_methods
from mdpkit.learners.estimates import Estimates
from mdpkit.learners.learner import Learner, Rule
from mdpkit.learners.memory import Traces
from mdpkit.learners.options import EXPLORATION_OPTIONS
from mdpkit.learners.parts import Parts
from mdpkit.simulation.behaviour import BehaviourPolicy
from mdpkit.simulation.episodes import Transition


@with_methods
class TrueOnline(NamedTuple):
    """Gives the weights of the online λ-return algorithm, without going back over the episode.

    With `V_old` for the estimate that `s` had before the last update:

        e *= discount * λ
        e += step_size * (1 - e · x) * x
        weights += (r + discount * V(s') - V_old) * e + step_size * (V_old - V(s)) * x

    These "dutch" traces include the step size, which may therefore change from step to step.

    See van Seijen and Sutton (2014), "True online TD(λ)", and Sutton and Barto, section 12.5.
    """

    behaviour: BehaviourPolicy
    estimates: Estimates
    traces: Traces
    old_estimate: Array
    """Its one item is `V_old`."""
    needs_next_action: bool

    def begin(self, episode: int) -> None:
        """Set the episode's step size, and clear the traces."""
        self.estimates.prepare(episode)
        self.traces.eligibility.clear()

    def update(self, step: Transition, rng: Generator) -> None:
        """Share the step's error by the traces, and make up for what the last update changed."""
        estimates, eligibility = self.estimates, self.traces.eligibility
        item = estimates.item_of(step)
        current, following = estimates.estimate(item), estimates.bootstrap(step)
        old = self.old_estimate[0] if step.time else current
        self.old_estimate[0] = following

        estimates.correct(item, old - current)
        self.traces.fade(step, 1.0)
        room = 1 - estimates.features.product_with(eligibility.amounts, item)
        for position in range(estimates.features.n_active(item)):
            index, amount = estimates.features.active_feature(item, position)
            added = estimates.step_size_of(index) * room * amount
            eligibility.put(index, eligibility.amounts[index] + added)

        error = step.reward + step.discount * following - old
        for position in range(eligibility.n_live[0]):
            index = eligibility.live[position]
            estimates.weights[index] += error * eligibility.amounts[index]


def _build_td(parts: Parts) -> Rule:
    estimates = parts.state_estimates(parts.step_sizes.usual())
    traces = parts.traces(estimates)
    return TrueOnline(parts.followed_policy, estimates, traces, np.zeros(1), False)


def _build_sarsa(parts: Parts) -> Rule:
    estimates = parts.pair_estimates(parts.step_sizes.usual())
    traces = parts.traces(estimates)
    return TrueOnline(parts.exploration(estimates), estimates, traces, np.zeros(1), True)


TRUE_ONLINE_TD = Learner("true-online-td", ("policy", "trace_decay"), _build_td)
TRUE_ONLINE_SARSA = Learner(
    "true-online-sarsa", (*EXPLORATION_OPTIONS, "trace_decay"), _build_sarsa
)
