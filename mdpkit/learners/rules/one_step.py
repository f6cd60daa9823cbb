"""One-step control: rules that move a Q value towards the reward plus an estimate of the rest."""

from typing import NamedTuple

from numpy.random import Generator

from mdpkit.base.jit import with_methods
from mdpkit.learners.estimates import Estimates, greedy_bootstrap
from mdpkit.learners.learner import Learner, Rule
from mdpkit.learners.options import EXPLORATION_OPTIONS
from mdpkit.learners.parts import Parts
from mdpkit.learners.rules.differential import build_differential
from mdpkit.simulation.behaviour import ExplorationPolicy, greedy_pair
from mdpkit.simulation.episodes import Transition


@with_methods
class QLearning(NamedTuple):
    """Q-learning, which learns the optimal Q values whatever policy it explores by.

        Q(s,a) += step_size * (r + discount * max_b Q(s',b) - Q(s,a))

    See Watkins (1989), "Learning from delayed rewards", and Sutton and Barto, section 6.5.
    """

    behaviour: ExplorationPolicy
    estimates: Estimates
    needs_next_action: bool = False

    def begin(self, episode: int) -> None:
        """Set the episode's step size."""
        self.estimates.prepare(episode)

    def update(self, step: Transition, rng: Generator) -> None:
        """Move `Q(s,a)` towards the reward plus the best Q value of the next state."""
        bootstrap = greedy_bootstrap(self.behaviour, step.next_state, step.terminated)
        self.estimates.move_towards(step.pair, step.reward + step.discount * bootstrap)


def _build_q_learning(parts: Parts) -> Rule:
    if parts.task.is_average:
        return build_differential(parts, is_sarsa=False)
    estimates = parts.pair_estimates(parts.step_sizes.usual())
    return QLearning(parts.exploration(estimates), estimates)


Q_LEARNING = Learner("q-learning", EXPLORATION_OPTIONS, _build_q_learning, applies_to_average=True)


@with_methods
class ExpectedSarsa(NamedTuple):
    """Sarsa with the mean over next actions, under the exploring policy π, in place of a sample.

        Q(s,a) += step_size * (r + discount * sum_b π(b|s') Q(s',b) - Q(s,a))

    See van Seijen, van Hasselt, Whiteson and Wiering (2009), "A theoretical and empirical analysis
    of Expected Sarsa", and Sutton and Barto, section 6.6.
    """

    behaviour: ExplorationPolicy
    estimates: Estimates
    needs_next_action: bool = False

    def begin(self, episode: int) -> None:
        """Set the episode's step size."""
        self.estimates.prepare(episode)

    def update(self, step: Transition, rng: Generator) -> None:
        """Move `Q(s,a)` towards the reward plus the expected Q value of the next state."""
        bootstrap = 0.0 if step.terminated else self.behaviour.expectation(step.next_state)
        self.estimates.move_towards(step.pair, step.reward + step.discount * bootstrap)


def _build_expected_sarsa(parts: Parts) -> Rule:
    estimates = parts.pair_estimates(parts.step_sizes.usual())
    return ExpectedSarsa(parts.exploration(estimates), estimates)


EXPECTED_SARSA = Learner("expected-sarsa", EXPLORATION_OPTIONS, _build_expected_sarsa)


@with_methods
class DoubleQLearning(NamedTuple):
    """Q-learning without the upward bias of taking a maximum of noisy estimates.

    There are two estimates, and at each step a coin picks the one that learns. It chooses the
    next action, and the other values that action. When A learns:

        A(s,a) += step_size * (r + discount * B(s', argmax_b A(s',b)) - A(s,a))

    See van Hasselt (2010), "Double Q-learning", and Sutton and Barto, section 6.7.
    """

    behaviour: ExplorationPolicy
    estimates: Estimates
    """The mean of the two estimates, which guides exploration. All three share their visits."""
    q_a: Estimates
    q_b: Estimates
    needs_next_action: bool = False

    def begin(self, episode: int) -> None:
        """Set the episode's step size."""
        self.estimates.prepare(episode)

    def update(self, step: Transition, rng: Generator) -> None:
        """Move one of the two estimates, and with it their mean."""
        if rng.random() < 0.5:
            learning, other = self.q_a, self.q_b
        else:
            learning, other = self.q_b, self.q_a
        target = step.reward
        if not step.terminated:
            first, end = self.behaviour.layout.pairs_of(step.next_state)
            target += step.discount * other.estimate(greedy_pair(learning, first, end, rng))
        learning.move_towards(step.pair, target)
        features = learning.features
        for position in range(features.n_active(step.pair)):
            index, _ = features.active_feature(step.pair, position)
            self.estimates.weights[index] = (learning.weights[index] + other.weights[index]) / 2


def _build_double_q_learning(parts: Parts) -> Rule:
    estimates = parts.pair_estimates(parts.step_sizes.usual())
    return DoubleQLearning(
        behaviour=parts.exploration(estimates),
        estimates=estimates,
        q_a=estimates._replace(weights=estimates.weights.copy()),
        q_b=estimates._replace(weights=estimates.weights.copy()),
    )


DOUBLE_Q_LEARNING = Learner("double-q-learning", EXPLORATION_OPTIONS, _build_double_q_learning)
