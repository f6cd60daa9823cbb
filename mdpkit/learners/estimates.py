"""What an update rule learns: estimates of values, which are linear in its weights."""

from typing import NamedTuple

from mdpkit.base.arrays import Array
from mdpkit.base.jit import inlined, with_methods
from mdpkit.learners.representation import Representation
from mdpkit.simulation.behaviour import ExplorationPolicy, max_value
from mdpkit.simulation.episodes import Transition
from mdpkit.simulation.schedules import Schedule


@with_methods
class Estimates(NamedTuple):
    """Estimates of `V(s)` or of `Q(s,a)`. A weight's step size may fall with its visits."""

    features: Representation
    weights: Array
    visits: Array
    """How often each weight's feature has been active in an item that was updated."""
    schedule: Schedule
    episode_step_size: Array
    """Its one item is this episode's step size, before a weight's visits limit it."""
    is_by_pair: bool
    """Whether it holds Q, and not V."""

    def prepare(self, episode: int) -> None:
        """Set the step size for the episode. A rule's `begin` must call this."""
        self.episode_step_size[0] = self.schedule.at(episode, 1)

    def estimate(self, item: int) -> float:
        """Return `V(s)` or `Q(s,a)`."""
        return self.features.product_with(self.weights, item)

    def item_of(self, step: Transition) -> int:
        """Return the item that the step starts from: `s`, or `(s,a)`."""
        return step.pair if self.is_by_pair else step.state

    def bootstrap(self, step: Transition) -> float:
        """Return the estimate of what follows the step: `V(s')`, `Q(s',a')`, or 0 at the end."""
        if step.terminated:
            return 0.0
        return self.estimate(step.next_pair if self.is_by_pair else step.next_state)

    def td_error(self, step: Transition) -> float:
        """Return `r + discount * V(s') - V(s)`, or `r + discount * Q(s',a') - Q(s,a)`."""
        target = step.reward + step.discount * self.bootstrap(step)
        return float(target - self.estimate(self.item_of(step)))

    def step_size_of(self, index: int) -> float:
        """Return the step size of a weight that has been visited."""
        return float(min(self.episode_step_size[0], self.schedule.harmonic / self.visits[index]))

    def visit(self, item: int) -> None:
        """Count a visit to the weight of each of the item's active features."""
        for position in range(self.features.n_active(item)):
            index, _ = self.features.active_feature(item, position)
            self.visits[index] += 1

    def add_step(self, item: int, error: float) -> float:
        """Add `step_size * error * x` to the weights, and return the item's estimate's change."""
        gained = 0.0
        for position in range(self.features.n_active(item)):
            index, amount = self.features.active_feature(item, position)
            change = self.step_size_of(index) * error * amount
            self.weights[index] += change
            gained += change * amount
        return gained

    def correct(self, item: int, error: float) -> float:
        """Count a visit, and `add_step`. In a table, the estimate gains `step_size * error`."""
        self.visit(item)
        return self.add_step(item, error)

    def move_towards(self, item: int, target: float) -> None:
        """Correct the item's estimate by its distance from a target."""
        self.correct(item, target - self.estimate(item))


@inlined
def greedy_bootstrap(behaviour: ExplorationPolicy, state: int, terminated: bool) -> float:
    """Return the largest Q value of the state's legal actions, or 0 if the process has stopped."""
    if terminated:
        return 0.0
    first, end = behaviour.layout.pairs_of(state)
    return max_value(behaviour.preferences, first, end)
