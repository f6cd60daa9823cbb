"""Policy gradients. The policy π is a softmax over each pair's preference `H`."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from mdpkit.base.arrays import Array
from mdpkit.base.jit import inlined, with_methods
from mdpkit.learners.estimates import Estimates
from mdpkit.learners.learner import Learner, Rule
from mdpkit.learners.memory import Traces, Trajectory
from mdpkit.learners.options import TRACE_OPTIONS
from mdpkit.learners.parts import Parts
from mdpkit.simulation.behaviour import Softmax
from mdpkit.simulation.episodes import Transition

_ACTOR_OPTIONS = ("actor_step_size", "temperature")


@inlined
def ascend_gradient(
    policy: Softmax, preferences: Estimates, state: int, pair: int, advantage: float
) -> None:
    """Move a state's preferences along the gradient of `log π(a|s)`, where `a` was taken.

    For each of the state's actions `b`, with `[b = a]` for 1 if they are the same and 0 if not:

        H(s,b) += step_size * advantage * ([b = a] - π(b|s)) / temperature
    """
    first, end = policy.layout.pairs_of(state)
    policy.fill_probabilities(first, end)
    preferences.visit(pair)
    features = preferences.features
    for position in range(features.n_active(pair)):
        # All of a state's actions have its features, and move by the step size of the one taken.
        taken_index, amount = features.active_feature(pair, position)
        scale = preferences.step_size_of(taken_index) * advantage * amount / policy.temperature[0]
        for other in range(first, end):
            index, _ = features.active_feature(other, position)
            was_taken = 1.0 if other == pair else 0.0
            preferences.weights[index] += scale * (was_taken - policy.probabilities[other - first])


def _no_preferences(parts: Parts) -> Estimates:
    """Return preferences of 0, which give the uniform policy, with the actor's step size."""
    n_weights = parts.representation(is_by_pair=True).n_weights
    return parts.pair_estimates(parts.step_sizes.for_actor(), np.zeros(n_weights))


@with_methods
class Reinforce(NamedTuple):
    """REINFORCE with a baseline V. When the episode ends, for each time `t` with the return `G`:

        error = G - V(s)
        V(s) += step_size * error
        H += actor_step_size * discount^t * error * gradient of log π(a|s)

    See Williams (1992), "Simple statistical gradient-following algorithms for connectionist
    reinforcement learning", and Sutton and Barto, section 13.4.
    """

    behaviour: Softmax
    estimates: Estimates
    """The baseline, V."""
    preferences: Estimates
    trajectory: Trajectory
    pairs: Array
    """The action that was taken at each time of the episode so far."""
    needs_next_action: bool = False

    def begin(self, episode: int) -> None:
        """Set the episode's two step sizes."""
        self.estimates.prepare(episode)
        self.preferences.prepare(episode)

    def update(self, step: Transition, rng: Generator) -> None:
        """Keep the step, and if it is the last, learn from each step in the order of time."""
        trajectory = self.trajectory
        trajectory.keep(step.state, step)
        self.pairs[step.time] = step.pair
        if not step.done:
            return
        trajectory.replace_rewards_by_returns(step, self.estimates, 1.0)
        returns = trajectory.rewards
        discounting = 1.0
        for time in range(step.time + 1):
            state = trajectory.items[time]
            advantage = discounting * (returns[time] - self.estimates.estimate(state))
            self.estimates.move_towards(state, returns[time])
            ascend_gradient(self.behaviour, self.preferences, state, self.pairs[time], advantage)
            discounting *= trajectory.discounts[time]


def _build_reinforce(parts: Parts) -> Rule:
    baseline = parts.state_estimates(parts.step_sizes.usual())
    preferences = _no_preferences(parts)
    return Reinforce(
        behaviour=parts.softmax(preferences),
        estimates=baseline,
        preferences=preferences,
        trajectory=parts.trajectory(),
        pairs=np.zeros(parts.task.max_steps, np.int64),
    )


REINFORCE = Learner("reinforce", _ACTOR_OPTIONS, _build_reinforce)


@with_methods
class ActorCritic(NamedTuple):
    """A one-step actor with a TD(λ) critic, V. At each time `t`:

        error = r + discount * V(s') - V(s)
        V += step_size * error * e
        H += actor_step_size * discount^t * error * gradient of log π(a|s)

    Here `e` is the vector of `Traces`, which only the critic has.

    See Sutton and Barto, section 13.5.
    """

    behaviour: Softmax
    estimates: Estimates
    """The critic, V."""
    preferences: Estimates
    traces: Traces
    needs_next_action: bool = False

    def begin(self, episode: int) -> None:
        """Set the episode's two step sizes, and clear the traces."""
        self.estimates.prepare(episode)
        self.preferences.prepare(episode)
        self.traces.eligibility.clear()

    def update(self, step: Transition, rng: Generator) -> None:
        """Move the critic and the actor by the step's TD error."""
        error = self.estimates.td_error(step)
        self.traces.spread(self.estimates, step, error)
        advantage = step.weight * error
        ascend_gradient(self.behaviour, self.preferences, step.state, step.pair, advantage)


def _build_actor_critic(parts: Parts) -> Rule:
    critic = parts.state_estimates(parts.step_sizes.with_traces(parts.trace_decay()))
    preferences = _no_preferences(parts)
    return ActorCritic(
        behaviour=parts.softmax(preferences),
        estimates=critic,
        preferences=preferences,
        traces=parts.traces(critic),
    )


ACTOR_CRITIC = Learner("actor-critic", _ACTOR_OPTIONS + TRACE_OPTIONS, _build_actor_critic)
