"""Dyna-Q, which learns a model from its samples, and plans by Q-learning in that model."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from mdpkit.base.arrays import Array
from mdpkit.base.checks import checked_integer
from mdpkit.base.jit import with_methods
from mdpkit.learners.estimates import Estimates, greedy_bootstrap
from mdpkit.learners.learner import Learner, Rule
from mdpkit.learners.options import EXPLORATION_OPTIONS
from mdpkit.learners.parts import Parts
from mdpkit.simulation.behaviour import ExplorationPolicy
from mdpkit.simulation.episodes import Transition

_PLANNING_STEPS = 10

# The columns of `CountModel.entries`.
_SUCCESSOR = 0
_COUNT = 1
_NEXT_ENTRY = 2

_END_OF_LIST = 0
"""The entry that ends every list. It holds nothing."""
_TERMINATION = -1
"""The successor of a step after which the process stopped."""


@with_methods
class CountModel(NamedTuple):
    """How often each pair has led to each successor, and with what rewards.

    Each pair has a linked list of entries, one for each successor that it has been seen to have.
    """

    first_entries: Array
    """The head of each pair's list."""
    entries: Array
    """A row for each entry: its successor, how often that was seen, and the list's next entry."""
    reward_sums: Array
    """The sum of the rewards of each entry's steps."""
    mean_discounts: Array
    """The mean of their discounts, which differ in continuous time."""
    n_entries: Array
    tried_pairs: Array
    """The first `n_tried[0]` of these are the pairs that have been taken."""
    n_tried: Array

    def observe(self, step: Transition, successor: int) -> None:
        """Count a real step."""
        pair = step.pair
        entry = self.first_entries[pair]
        if entry == _END_OF_LIST:
            self.tried_pairs[self.n_tried[0]] = pair
            self.n_tried[0] += 1
        while entry != _END_OF_LIST and self.entries[entry, _SUCCESSOR] != successor:
            entry = self.entries[entry, _NEXT_ENTRY]
        if entry == _END_OF_LIST:  # The successor is new, and goes at the head of the list.
            self.n_entries[0] += 1
            entry = self.n_entries[0]
            self.entries[entry, _SUCCESSOR] = successor
            self.entries[entry, _NEXT_ENTRY] = self.first_entries[pair]
            self.first_entries[pair] = entry
        self.entries[entry, _COUNT] += 1
        self.reward_sums[entry] += step.reward
        if step.discount != self.mean_discounts[entry]:
            change = step.discount - self.mean_discounts[entry]
            self.mean_discounts[entry] += change / self.entries[entry, _COUNT]

    def replay(self, pair: int, visits: int, rng: Generator) -> tuple[int, float, float]:
        """Draw one of the pair's `visits`. Return its successor, mean reward and mean discount."""
        entry = self.first_entries[pair]
        visit = int(rng.random() * visits)
        while visit >= self.entries[entry, _COUNT]:
            visit -= self.entries[entry, _COUNT]
            entry = self.entries[entry, _NEXT_ENTRY]
        mean_reward = self.reward_sums[entry] / self.entries[entry, _COUNT]
        return self.entries[entry, _SUCCESSOR], mean_reward, self.mean_discounts[entry]


def _empty_model(n_pairs: int, max_entries: int) -> CountModel:
    return CountModel(
        first_entries=np.zeros(n_pairs, np.int64),
        entries=np.zeros((max_entries + 1, 3), np.int64),
        reward_sums=np.zeros(max_entries + 1),
        mean_discounts=np.zeros(max_entries + 1),
        n_entries=np.zeros(1, np.int64),
        tried_pairs=np.zeros(n_pairs, np.int64),
        n_tried=np.zeros(1, np.int64),
    )


@with_methods
class DynaQ(NamedTuple):
    """Q-learning on each real step, and then on `planning_steps` simulated ones.

        Q(s,a) += step_size * (r + discount * max_b Q(s',b) - Q(s,a))

    A simulated step takes a pair uniformly from those tried so far, and draws its successor as
    often as that has been seen. Only real steps count as visits for the step size.

    See Sutton (1990), "Integrated architectures for learning, planning, and reacting based on
    approximating dynamic programming", and Sutton and Barto, section 8.2.
    """

    behaviour: ExplorationPolicy
    estimates: Estimates
    model: CountModel
    planning_steps: int
    needs_next_action: bool = False

    def begin(self, episode: int) -> None:
        """Set the episode's step size."""
        self.estimates.prepare(episode)

    def update(self, step: Transition, rng: Generator) -> None:
        """Learn from the real step, add it to the model, and plan."""
        model = self.model
        successor = _TERMINATION if step.terminated else step.next_state
        self.estimates.visit(step.pair)
        model.observe(step, successor)
        self.learn_from(step.pair, step.reward, step.discount, successor)
        for _ in range(self.planning_steps):
            pair = model.tried_pairs[int(rng.random() * model.n_tried[0])]
            successor, reward, discount = model.replay(pair, self.estimates.visits[pair], rng)
            self.learn_from(pair, reward, discount, successor)

    def learn_from(self, pair: int, reward: float, discount: float, successor: int) -> None:
        """Make Q-learning's update for a real or a simulated step, without counting a visit."""
        bootstrap = greedy_bootstrap(self.behaviour, successor, successor == _TERMINATION)
        error = reward + discount * bootstrap - self.estimates.estimate(pair)
        self.estimates.add_step(pair, error)


def _build_dyna_q(parts: Parts) -> Rule:
    task = parts.task
    estimates = parts.pair_estimates(parts.step_sizes.usual())
    max_entries = min(task.episodes * task.max_steps, task.max_outcomes)
    planning_steps = parts.options.get("planning_steps", _PLANNING_STEPS)
    return DynaQ(
        behaviour=parts.exploration(estimates),
        estimates=estimates,
        model=_empty_model(len(estimates.weights), max_entries),
        planning_steps=checked_integer(planning_steps, "planning_steps", 0),
    )


DYNA_Q = Learner(
    "dyna-q", (*EXPLORATION_OPTIONS, "planning_steps"), _build_dyna_q, without=("features",)
)
