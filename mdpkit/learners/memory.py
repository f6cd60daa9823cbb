"""What update rules remember within an episode: changes to come, traces, and the steps so far."""

from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.jit import inlined, with_methods
from mdpkit.learners.estimates import Estimates
from mdpkit.simulation.episodes import Transition

_NEGLIGIBLE_TRACE = 1e-17
"""A trace this small adds less than rounding, and is dropped."""


@inlined
def importance_ratio(ratios: Array, pair: int) -> float:
    """Return `π(a|s) / b(a|s)`, for the policy π that is predicted and the behaviour b.

    If those are one policy, `ratios` is empty.
    """
    return float(ratios[pair]) if len(ratios) else 1.0


@with_methods
class SparseVector(NamedTuple):
    """An amount for each index, of which most are 0.

    The others are listed in `live[:n_live[0]]`, so that the work of going through them does not
    grow with the weights.
    """

    amounts: Array
    live: Array
    n_live: Array
    is_live: Array

    def put(self, index: int, amount: float) -> None:
        """Set one amount."""
        if not self.is_live[index]:
            self.is_live[index] = True
            self.live[self.n_live[0]] = index
            self.n_live[0] += 1
        self.amounts[index] = amount

    def decay(self, factor: float) -> None:
        """Multiply every amount by the factor, and drop those that become negligible."""
        n_kept = 0
        for position in range(self.n_live[0]):
            index = self.live[position]
            self.amounts[index] *= factor
            if abs(self.amounts[index]) > _NEGLIGIBLE_TRACE:
                self.live[n_kept] = index
                n_kept += 1
            else:
                self.amounts[index] = 0.0
                self.is_live[index] = False
        self.n_live[0] = n_kept

    def clear(self) -> None:
        """Set every amount to 0."""
        for position in range(self.n_live[0]):
            index = self.live[position]
            self.amounts[index] = 0.0
            self.is_live[index] = False
        self.n_live[0] = 0


def sparse_zeros(size: int) -> SparseVector:
    """Return a sparse vector of this many zeros."""
    return SparseVector(
        amounts=np.zeros(size),
        live=np.zeros(size, np.int64),
        n_live=np.zeros(1, np.int64),
        is_live=np.zeros(size, bool),
    )


@with_methods
class Changes(NamedTuple):
    """Changes the weights: at once (online), or all when the episode ends (offline)."""

    weights: Array
    is_offline: bool
    pending: SparseVector
    """The sum of each weight's changes in this episode. Online, it is empty."""

    def add(self, index: int, change: float) -> None:
        """Add to a weight, now or at the next `flush`."""
        if self.is_offline:
            self.pending.put(index, self.pending.amounts[index] + change)
        else:
            self.weights[index] += change

    def add_correction(self, estimates: Estimates, item: int, error: float) -> None:
        """Make the change of `Estimates.correct`, now or at the next `flush`."""
        estimates.visit(item)
        for position in range(estimates.features.n_active(item)):
            index, amount = estimates.features.active_feature(item, position)
            self.add(index, estimates.step_size_of(index) * error * amount)

    def flush(self) -> None:
        """Make the changes that are pending. A rule calls this when an episode ends."""
        for position in range(self.pending.n_live[0]):
            index = self.pending.live[position]
            self.weights[index] += self.pending.amounts[index]
        self.pending.clear()


@with_methods
class Traces(NamedTuple):
    """Eligibility traces `e`, which share each TD error among the features that were active lately.

        e = ratio * (discount * λ * e + x)
        weights += step_size * error * e

    The ratio is the `importance_ratio`. A replacing trace is set to 1 where an accumulating one has
    1 added. See Singh and Sutton (1996), "Reinforcement learning with replacing eligibility
    traces".
    """

    eligibility: SparseVector
    changes: Changes
    ratios: Array
    trace_decay: float
    """λ."""
    last_discount: Array
    """Its one item is the discount of the step before this one."""
    is_replacing: bool

    def fade(self, step: Transition, ratio: float) -> None:
        """Multiply the traces by `ratio * discount * λ`, as a step begins."""
        self.eligibility.decay(ratio * self.last_discount[0] * self.trace_decay)
        self.last_discount[0] = step.discount

    def mark(self, estimates: Estimates, step: Transition) -> None:
        """Let the traces fade, and add the features of the step's item."""
        item = estimates.item_of(step)
        ratio = importance_ratio(self.ratios, step.pair)
        self.fade(step, ratio)
        for position in range(estimates.features.n_active(item)):
            index, amount = estimates.features.active_feature(item, position)
            kept = 0.0 if self.is_replacing else self.eligibility.amounts[index]
            self.eligibility.put(index, kept + ratio * amount)

    def spread(self, estimates: Estimates, step: Transition, error: float) -> None:
        """Count a visit to the step's item, and share its TD error by the traces."""
        eligibility = self.eligibility
        self.mark(estimates, step)
        estimates.visit(estimates.item_of(step))
        for position in range(eligibility.n_live[0]):
            index = eligibility.live[position]
            change = estimates.step_size_of(index) * error * eligibility.amounts[index]
            self.changes.add(index, change)


@with_methods
class Trajectory(NamedTuple):
    """The episode so far: the item that each step started from, its reward and its discount."""

    items: Array
    rewards: Array
    discounts: Array

    def keep(self, item: int, step: Transition) -> None:
        """Add a step, which started from this item."""
        self.items[step.time] = item
        self.rewards[step.time] = step.reward
        self.discounts[step.time] = step.discount

    def replace_rewards_by_returns(
        self, last: Transition, estimates: Estimates, trace_decay: float
    ) -> None:
        """Overwrite each reward of a finished episode with the λ-return from that step on."""
        bootstrap = estimates.bootstrap(last)
        for time in range(last.time, -1, -1):
            lambda_return = self.rewards[time] + self.discounts[time] * bootstrap
            self.rewards[time] = lambda_return
            estimate = estimates.estimate(self.items[time]) if trace_decay < 1 else 0.0
            bootstrap = (1 - trace_decay) * estimate + trace_decay * lambda_return


@with_methods
class CountedVisits(NamedTuple):
    """Says which of an episode's visits a Monte Carlo method learns from."""

    first_only: bool
    visited: SparseVector
    """The items that have been learned from. If every visit counts, it is empty."""

    def admits(self, item: int) -> bool:
        """Note a visit, and return whether to learn from it."""
        if not self.first_only:
            return True
        is_first = not self.visited.is_live[item]
        self.visited.put(item, 1.0)
        return is_first
