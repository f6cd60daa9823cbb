"""Off-policy Monte Carlo: the values of one policy, from the episodes of another."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from mdpkit.base.arrays import Array
from mdpkit.base.jit import with_methods
from mdpkit.learners.estimates import Estimates
from mdpkit.learners.memory import Changes, CountedVisits, Trajectory, importance_ratio
from mdpkit.learners.parts import Parts
from mdpkit.simulation.behaviour import BehaviourPolicy
from mdpkit.simulation.episodes import Transition


@with_methods
class ImportanceSampling(NamedTuple):
    """Counts each return `G` by `W`, the product of the importance ratios of its steps.

        V(s) += step_size * (W * G - V(s))                  ordinary, or
        V(s) += step_size * W / mean(W) * (G - V(s))        weighted

    The mean is over the visits so far. With step sizes of 1/n, these give `sum(W G) / n` and
    `sum(W G) / sum(W)`. The first has no bias, and the second has far less variance.

    See Sutton and Barto, sections 5.5 and 5.6.
    """

    behaviour: BehaviourPolicy
    estimates: Estimates
    changes: Changes
    trajectory: Trajectory
    counted: CountedVisits
    ratios: Array
    importances: Array
    """Each step's ratio, and once the episode has ended, its `W`."""
    is_weighted: bool
    importance_sums: Array
    """For each weight, the sum of `W` over its visits."""
    full_step: float
    """The step size that reaches a target. A large `W` does not go beyond it."""
    needs_next_action: bool = False

    def begin(self, episode: int) -> None:
        """Set the episode's step size."""
        self.estimates.prepare(episode)

    def update(self, step: Transition, rng: Generator) -> None:
        """Keep the step, and if it is the last, update each visit in the order of time."""
        trajectory, importances, estimates = self.trajectory, self.importances, self.estimates
        trajectory.keep(step.state, step)
        importances[step.time] = importance_ratio(self.ratios, step.pair)
        if not step.done:
            return
        trajectory.replace_rewards_by_returns(step, estimates, 1.0)
        for time in range(step.time - 1, -1, -1):
            # A ratio of 0 gives 0, even if the later ones have overflowed.
            importances[time] *= importances[time + 1] if importances[time] else 0.0
        for time in range(step.time + 1):
            state, sampled = trajectory.items[time], trajectory.rewards[time]
            if not self.counted.admits(state):
                continue
            if self.is_weighted:
                self.weigh_in(state, sampled - estimates.estimate(state), importances[time])
            else:
                error = importances[time] * sampled - estimates.estimate(state)
                self.changes.add_correction(estimates, state, error)
        self.counted.visited.clear()
        self.changes.flush()

    def weigh_in(self, state: int, error: float, importance: float) -> None:
        """Make the weighted update for one visit."""
        estimates = self.estimates
        estimates.visit(state)
        if importance == 0:
            return
        for position in range(estimates.features.n_active(state)):
            index, amount = estimates.features.active_feature(state, position)
            self.importance_sums[index] += importance
            relative = importance / self.importance_sums[index] * estimates.visits[index]
            step_size = min(estimates.step_size_of(index) * relative, self.full_step)
            self.changes.add(index, step_size * error * amount)


def build_importance_sampling(parts: Parts, estimates: Estimates) -> ImportanceSampling:
    """Return the rule that the option `importance` asks for, which by default is weighted."""
    return ImportanceSampling(
        behaviour=parts.followed_policy,
        estimates=estimates,
        changes=parts.changes(estimates),
        trajectory=parts.trajectory(),
        counted=parts.counted_visits(estimates),
        ratios=parts.ratios,
        importances=np.zeros(parts.task.max_steps),
        is_weighted=parts.options.get("importance") != "ordinary",
        importance_sums=np.zeros(len(estimates.weights)),
        full_step=parts.step_sizes.full,
    )
