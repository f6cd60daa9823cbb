"""A rule whose every call is compiled, for an environment that has to run as plain Python.

A call into compiled code costs some microseconds. That is more than a table's update takes in plain
Python, and far less than one over many features and traces.
"""

from numpy.random import Generator

from mdpkit.base.jit import allocation_free_kernel
from mdpkit.learners.learner import Rule
from mdpkit.simulation.behaviour import BehaviourPolicy
from mdpkit.simulation.episodes import Transition


class CompiledCalls:
    """An `Agent`, and its own behaviour, that passes each call on to a rule."""

    def __init__(self, rule: Rule) -> None:
        self.behaviour = self
        self.needs_next_action = rule.needs_next_action
        self._rule = rule

    def prepare(self, episode: int) -> None:
        """Prepare the rule's behaviour for an episode."""
        self._rule.behaviour.prepare(episode)

    def choose(self, state: int, rng: Generator) -> int:
        """Return the pair that the rule's behaviour chooses."""
        return _choose(self._rule.behaviour, state, rng)

    def begin(self, episode: int) -> None:
        """Begin an episode in the rule."""
        _begin(self._rule, episode)

    def update(self, step: Transition, rng: Generator) -> None:
        """Let the rule learn from a step."""
        _update(self._rule, step, rng)


@allocation_free_kernel
def _choose(behaviour: BehaviourPolicy, state: int, rng: Generator) -> int:
    return behaviour.choose(state, rng)


@allocation_free_kernel
def _begin(rule: Rule, episode: int) -> None:
    rule.begin(episode)


@allocation_free_kernel
def _update(rule: Rule, step: Transition, rng: Generator) -> None:
    rule.update(step, rng)
