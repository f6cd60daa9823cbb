"""A rule whose every call is compiled, for an environment that has to run as plain Python.

A call into compiled code costs some microseconds. That is more than a table's update takes in plain
Python, and far less than one over many features and traces.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpkit.base.arrays import Array
from mdpkit.base.jit import allocation_free_kernel, with_methods
from mdpkit.learners.learner import Rule
from mdpkit.simulation.behaviour import BehaviourPolicy
from mdpkit.simulation.episodes import Transition

_NUMBERS_AT_ONCE = 4096


@with_methods
class DrawnAhead(NamedTuple):
    """A generator's next uniform numbers. Passing the generator itself takes far longer."""

    uniforms: Array
    n_used: Array

    def random(self) -> float:
        """Return the next number."""
        self.n_used[0] += 1
        return float(self.uniforms[self.n_used[0] - 1])


class CompiledCalls:
    """An `Agent`, and its own behaviour, that passes each call on to a rule."""

    def __init__(self, rule: Rule, max_actions: int) -> None:
        self.behaviour = self
        self.needs_next_action = rule.needs_next_action
        self._rule = rule
        size = _NUMBERS_AT_ONCE + max_actions  # A call draws at most once for each action.
        self._drawn = DrawnAhead(np.zeros(size), n_used=np.array([size]))

    def prepare(self, episode: int) -> None:
        """Prepare the rule's behaviour for an episode."""
        self._rule.behaviour.prepare(episode)

    def choose(self, state: int, rng: Generator) -> int:
        """Return the pair that the rule's behaviour chooses."""
        return _choose(self._rule.behaviour, state, self._topped_up(rng))

    def begin(self, episode: int) -> None:
        """Begin an episode in the rule."""
        _begin(self._rule, episode)

    def update(self, step: Transition, rng: Generator) -> None:
        """Let the rule learn from a step."""
        _update(self._rule, step, self._topped_up(rng))

    def _topped_up(self, rng: Generator) -> Any:
        """Return what stands for the generator, with enough numbers for a call."""
        uniforms, n_used = self._drawn
        if n_used[0] >= _NUMBERS_AT_ONCE:
            uniforms[:] = np.append(uniforms[n_used[0] :], rng.random(n_used[0]))
            n_used[0] = 0
        return self._drawn


@allocation_free_kernel
def _choose(behaviour: BehaviourPolicy, state: int, rng: Generator) -> int:
    return behaviour.choose(state, rng)


@allocation_free_kernel
def _begin(rule: Rule, episode: int) -> None:
    rule.begin(episode)


@allocation_free_kernel
def _update(rule: Rule, step: Transition, rng: Generator) -> None:
    rule.update(step, rng)
