"""Behaviour policies, which choose the actions of an episode: fixed, ε-greedy and softmax.

Each has `prepare(episode)`, which is called as an episode begins, and `choose(state, rng)`, which
returns a pair.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from mdpkit.base.arrays import Array, offsets_of
from mdpkit.base.jit import inlined, with_methods
from mdpkit.model.policy import Policy
from mdpkit.model.time_varying import action_sets
from mdpkit.simulation.schedules import Schedule
from mdpkit.simulation.simulator import Layout, draw_index, running_sums, slots_at


@with_methods
class FixedPolicy(NamedTuple):
    """Follows a given policy, which is uniform if both of the arrays are empty."""

    layout: Layout
    ranks: Array
    """For a deterministic policy: each state's action, as a position among the state's own."""
    cumulative: Array
    """For a stochastic policy: the running sums of the probabilities of each state's pairs."""

    def prepare(self, episode: int) -> None:
        """Do nothing, as the policy is the same in every episode."""

    def choose(self, state: int, rng: Generator) -> int:
        """Return the policy's pair, or one drawn from its probabilities."""
        first, end = self.layout.pairs_of(state)
        if len(self.ranks):
            if state >= len(self.ranks):  # Under a horizon, a stationary policy repeats.
                return first + int(self.ranks[state % len(self.ranks)])
            return first + int(self.ranks[state])
        if len(self.cumulative):
            earlier_pairs = first - first % len(self.cumulative)
            pair = draw_index(self.cumulative, first - earlier_pairs, end - earlier_pairs, rng)
            return earlier_pairs + pair
        return first + int(rng.random() * (end - first))


def uniform_policy(layout: Layout) -> FixedPolicy:
    """Return the behaviour that gives each legal action the same probability."""
    return FixedPolicy(layout, ranks=np.zeros(0, np.int32), cumulative=np.zeros(0))


def fixed_policy(layout: Layout, policy: Policy) -> FixedPolicy:
    """Return the behaviour that follows one of a model's policies."""
    mdp = policy.mdp
    if policy.ranks is None:
        weights = laid_out_weights(policy)
        offsets = offsets_of(np.tile(np.diff(mdp.state_offsets), len(weights)))
        cumulative = running_sums(weights.ravel(), offsets)
        return FixedPolicy(layout, ranks=np.zeros(0, np.int32), cumulative=cumulative)
    ranks = policy.ranks
    if action_sets(mdp) is not None:
        ranks = np.array([policy.at_time(time).ranks for time in _times(policy)])
    return FixedPolicy(layout, ranks=ranks.astype(np.int32).ravel(), cumulative=np.zeros(0))


def laid_out_weights(policy: Policy) -> Array:
    """Return a stochastic policy's probabilities, by time and by place in the `Layout`."""
    mdp, times = policy.mdp, _times(policy)
    mdp.limits.check_transitions(len(times) * mdp.n_pairs)
    weights = np.zeros((len(times), mdp.n_pairs))
    for time in times:
        weights[time, slots_at(mdp, time)] = policy.at_time(time).weights
    return weights


def _times(policy: Policy) -> range:
    """Return the times that need choices of their own."""
    sets = action_sets(policy.mdp)
    return range(policy.n_times if sets is None else len(sets))


class Preferences(Protocol):
    """What ranks the actions. It is a learner's own estimates, and so changes as that learns."""

    def estimate(self, item: int) -> float:
        """Return a pair's Q value, or a policy gradient's preference for it."""


@inlined
def max_value(preferences: Preferences, first: int, end: int) -> float:
    """Return the largest estimate of the pairs `first:end`."""
    best = preferences.estimate(first)
    for pair in range(first + 1, end):
        best = max(best, preferences.estimate(pair))
    return best


@inlined
def greedy_pair(preferences: Preferences, first: int, end: int, rng: Generator) -> int:
    """Return the pair in `first:end` with the largest value, breaking ties uniformly at random."""
    best, best_value = first, preferences.estimate(first)
    n_tied = 1
    for pair in range(first + 1, end):
        value = preferences.estimate(pair)
        if value > best_value:
            best, best_value = pair, value
            n_tied = 1
        elif value == best_value:
            n_tied += 1
            if rng.random() * n_tied < 1:  # Reservoir sampling: with probability 1 / n_tied.
                best = pair
    return best


@with_methods
class EpsilonGreedy(NamedTuple):
    """Takes a uniformly random action with probability ε, and otherwise a greedy one."""

    layout: Layout
    preferences: Preferences
    schedule: Schedule
    epsilon: Array
    """Its one item is ε in this episode."""

    def prepare(self, episode: int) -> None:
        """Set ε for the episode."""
        self.epsilon[0] = self.schedule.at(episode, episode + 1)

    def choose(self, state: int, rng: Generator) -> int:
        """Return a random or a greedy pair of the state."""
        first, end = self.layout.pairs_of(state)
        epsilon = self.epsilon[0]
        uniform = rng.random()
        if uniform < epsilon:
            # Here `uniform / epsilon` is uniform too, which saves a second random number.
            return min(first + int(uniform / epsilon * (end - first)), end - 1)
        return greedy_pair(self.preferences, first, end, rng)

    def expectation(self, state: int) -> float:
        """Return the state's expected Q value under this policy: `(1 - ε) max Q + ε mean Q`."""
        first, end = self.layout.pairs_of(state)
        epsilon = self.epsilon[0]
        best = max_value(self.preferences, first, end)
        total = 0.0
        for pair in range(first, end):
            total += self.preferences.estimate(pair)
        return float((1 - epsilon) * best + epsilon * total / (end - first))


@with_methods
class Softmax(NamedTuple):
    """Takes each action with a probability in proportion to `exp(preference / temperature)`."""

    layout: Layout
    preferences: Preferences
    schedule: Schedule
    temperature: Array
    """Its one item is the temperature in this episode."""
    probabilities: Array
    """Those of one state's actions, in order, as `fill_probabilities` last left them."""

    def prepare(self, episode: int) -> None:
        """Set the temperature for the episode."""
        self.temperature[0] = self.schedule.at(episode, episode + 1)

    def fill_probabilities(self, first: int, end: int) -> None:
        """Set `probabilities` to those of the pairs `first:end`, which are one state's."""
        best = max_value(self.preferences, first, end)  # Subtracted, so that exp cannot overflow.
        total = 0.0
        for rank in range(end - first):
            weight = math.exp(
                (self.preferences.estimate(first + rank) - best) / self.temperature[0]
            )
            self.probabilities[rank] = weight
            total += weight
        for rank in range(end - first):
            self.probabilities[rank] /= total

    def choose(self, state: int, rng: Generator) -> int:
        """Draw one of the state's pairs."""
        first, end = self.layout.pairs_of(state)
        self.fill_probabilities(first, end)
        remaining = rng.random()
        for rank in range(end - first - 1):
            remaining -= self.probabilities[rank]
            if remaining < 0:
                return first + rank
        return end - 1

    def expectation(self, state: int) -> float:
        """Return the state's expected Q value under this policy."""
        first, end = self.layout.pairs_of(state)
        self.fill_probabilities(first, end)
        total = 0.0
        for rank in range(end - first):
            total += self.probabilities[rank] * self.preferences.estimate(first + rank)
        return total


ExplorationPolicy = EpsilonGreedy | Softmax
"""A behaviour that follows what is being learned, and sometimes tries something else."""
BehaviourPolicy = FixedPolicy | ExplorationPolicy
