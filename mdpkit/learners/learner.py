"""What a learner is: a name, the options that it takes, and a way to build its update rule."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, cast

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import SpecError, input_error
from mdpkit.learners.estimates import Estimates
from mdpkit.learners.options import COMMON_OPTIONS
from mdpkit.learners.parts import Parts
from mdpkit.simulation.behaviour import FixedPolicy
from mdpkit.simulation.episodes import Agent


class Rule(Agent, Protocol):
    """An update rule: an `Agent` that learns estimates. `QLearning` is the simplest example.

    A rule is a `NamedTuple` of numbers, arrays and other such tuples, marked `@with_methods`, so
    that numba can compile it. That sets three conditions:

    - Its methods may change the items of arrays, but may not make arrays, lists or dicts.
    - A method that they call must be public, and a function must be marked `@inlined`.
    - Methods of one name must have the same parameters in every such tuple, and no field may have
      the name of one, such as `step` or `decay`.

    Under the average criterion it also has `gain`, an array whose one item is the learned gain.
    A rule whose weights are worked out only on demand has a plain Python method `settle` for that.
    """

    @property
    def estimates(self) -> Estimates:
        """Those that are reported and scored."""


def preferences_of(rule: Rule) -> Estimates:
    """Return what the rule's behaviour ranks actions by, or if that is fixed, the estimates."""
    if isinstance(rule.behaviour, FixedPolicy):
        return rule.estimates
    return cast(Estimates, rule.behaviour.preferences)


def gain_of(rule: Rule) -> Array:
    """Return the array that holds a rule's gain, which is 0 unless the criterion is the average."""
    return getattr(rule, "gain", np.zeros(1))


@dataclass(frozen=True)
class Learner:
    """A method that `learn` can run. Each is defined beside its rule, in `rules`."""

    name: str
    """What a user gives as `method`."""
    options: tuple[str, ...]
    """The keywords of `learn` that it reads, besides the `COMMON_OPTIONS`."""
    build: Callable[[Parts], Rule]
    """Makes the rule, with fresh weights. It is called to check the options, and for each run."""
    applies_to_average: bool = False
    """Whether `build` has a rule for the average criterion too."""
    without: tuple[str, ...] = ()
    """The common options that it does not take."""

    def takes(self, option: str) -> bool:
        """Return whether this learner uses an option of `learn`."""
        return option in self.options or (option in COMMON_OPTIONS and option not in self.without)

    @property
    def is_prediction(self) -> bool:
        """Whether it learns the values of a given policy, rather than seeking the best one."""
        return self.takes("policy")


def not_for_average(name: str, condition: str = "") -> SpecError:
    """Return the error for a learner that has no form for the average criterion."""
    return input_error(
        f"{name} does not apply to the average criterion {condition}".rstrip(),
        remedy="Use one-step sarsa or q-learning, which have differential forms.",
    )
