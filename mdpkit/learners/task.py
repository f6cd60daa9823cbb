"""Where learning takes place: what a model and a Gymnasium environment both offer to `learn`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.random import Generator

from mdpkit.base.arrays import Array
from mdpkit.learners.linear import LinearFeatures
from mdpkit.model.mdp import MDP
from mdpkit.simulation.behaviour import FixedPolicy
from mdpkit.simulation.episodes import Environment
from mdpkit.simulation.simulator import Layout
from mdpkit.solvers.solution import Solution

DEFAULT_MAX_STEPS = 10_000
"""The number of steps after which an episode that may terminate is truncated."""


@dataclass(frozen=True)
class TaskInfo:
    """All that a learner knows before it starts. It holds no probabilities and no rewards."""

    layout: Layout
    n_times: int
    """The horizon, or 1 if there is none. A table has its entries once for each time."""
    max_actions: int
    """The most actions that any state has."""
    max_outcomes: int
    """A bound on the number of different transitions that can be seen."""
    discount: float
    """It is for one unit of time. A rule takes each step's own from its `Transition`."""
    in_continuous_time: bool
    is_average: bool
    sign: float
    """1 if the objective is reward, and -1 if it is cost. Rules always maximise."""
    episodes: int
    max_steps: int
    features: LinearFeatures | None = None
    """What takes the place of a table, if anything does."""

    def n_items(self, is_by_pair: bool) -> int:
        """Return the number of pairs or of states, counting each once for each time."""
        return self.n_times * (self.layout.n_pairs if is_by_pair else len(self.layout.firsts))

    def signed(self, amounts: Any) -> Any:
        """Turn rewards into the user's terms, or back: negate them if the objective is cost."""
        return self.sign * amounts + 0.0  # Adding 0.0 turns -0.0 into 0.0.


class LearningTask(Protocol):
    """A model or an environment: it gives samples, and reads a rule's tables in its own terms."""

    is_compiled: bool
    """Whether its episodes can run as compiled code, and so on several threads."""
    states: Sequence[Any]

    @property
    def mdp(self) -> MDP | None:
        """The model, if there is one."""

    @property
    def exact(self) -> Solution | None:
        """What to score against, if known: the optimum, or the values of a followed policy."""

    def info(self, episodes: int, max_steps: int | None) -> TaskInfo:
        """Return what a learner is told. Without `max_steps`, the task chooses one."""

    def features(self, given: Any, for_control: bool) -> LinearFeatures:
        """Return the features that the user asks for. Those of pairs are only `for_control`."""

    def follow(self, policy: Any) -> FixedPolicy:
        """Fix the policy whose values are to be predicted, and return the behaviour for it."""

    def behave(self, behaviour: Any) -> tuple[FixedPolicy, Array]:
        """After `follow`, return another policy to act by, and each pair's importance ratio."""

    def environment(self, rng: Generator) -> Environment:
        """Return the environment for a new run, which draws its random numbers from `rng`."""

    def pair_actions(self) -> Sequence[Any]:
        """Return each pair's action, by the user's name for it."""

    def state_values(self, estimates: Array, is_by_pair: bool, times: Array | None = None) -> Array:
        """Return each state's value, given a table of V, or of Q if `is_by_pair`.

        Under a horizon, each is for the state's time in `times`, or else for time 0.
        """

    def greedy_policy(self, preferences: Array, weights: Array) -> Any:
        """Return the policy that takes each state's most preferred action, or the first of ties.

        The preferences are given both as a table, and by the weights that make it.
        """

    def followed_policy(self) -> Any:
        """Return the policy that was given to `follow`."""
