"""TD and Sarsa, whose targets are n rewards and then an estimate. By default n is 1."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpkit.base.arrays import Array
from mdpkit.base.checks import checked_integer
from mdpkit.base.errors import input_error
from mdpkit.base.jit import with_methods
from mdpkit.learners.estimates import Estimates
from mdpkit.learners.learner import Learner, Rule, not_for_average
from mdpkit.learners.memory import Changes, Trajectory
from mdpkit.learners.options import EXPLORATION_OPTIONS, PREDICTION_OPTIONS
from mdpkit.learners.parts import Parts
from mdpkit.learners.rules.differential import build_differential
from mdpkit.learners.rules.eligibility_traces import build_td_lambda
from mdpkit.simulation.behaviour import BehaviourPolicy
from mdpkit.simulation.episodes import Transition


@with_methods
class NStep(NamedTuple):
    """n-step TD on the values of states, or n-step Sarsa on those of pairs.

    With `r[t]` for the reward of the step from `s[t]`, the n-step return and its update are:

        G[n] = r[t] + discount * r[t+1] + ... + discount^(n-1) * r[t+n-1] + discount^n * V(s[t+n])
        V(s[t]) += step_size * (sum_n weight[n] * G[n] - V(s[t]))

    Sarsa has `Q(s,a)` in place of `V(s)`. A return that would pass the episode's end stops there.

    See Sutton (1988), "Learning to predict by the methods of temporal differences"; Rummery and
    Niranjan (1994), "On-line Q-learning using connectionist systems"; and Sutton and Barto,
    sections 7.1 and 7.2.
    """

    behaviour: BehaviourPolicy
    estimates: Estimates
    changes: Changes
    trajectory: Trajectory
    weights: Array
    """`weights[n - 1]` is the share of the n-step return in the target."""
    needs_next_action: bool

    def begin(self, episode: int) -> None:
        """Set the episode's step size."""
        self.estimates.prepare(episode)

    def update(self, step: Transition, rng: Generator) -> None:
        """Update the visit whose longest return ends here, and at the episode's end, all since."""
        estimates = self.estimates
        self.trajectory.keep(estimates.item_of(step), step)
        oldest = step.time + 1 - len(self.weights)
        newest = step.time if step.done else oldest
        for time in range(max(oldest, 0), newest + 1):
            item = self.trajectory.items[time]
            error = self.weighted_return(time, step) - estimates.estimate(item)
            self.changes.add_correction(estimates, item, error)
        if step.done:
            self.changes.flush()

    def weighted_return(self, start: int, latest: Transition) -> float:
        """Return the target for the visit at time `start`, from the steps up to the latest."""
        target = 0.0
        rewards_so_far = 0.0
        discounting = 1.0
        weight_left = 1.0
        for time in range(start, latest.time):
            rewards_so_far += discounting * self.trajectory.rewards[time]
            discounting *= self.trajectory.discounts[time]
            estimate = self.estimates.estimate(self.trajectory.items[time + 1])
            weight = self.weights[time - start]
            target += weight * (rewards_so_far + discounting * estimate)
            weight_left -= weight
        # The weight that is left goes to the return that ends with the latest step.
        from_latest = latest.reward + latest.discount * self.estimates.bootstrap(latest)
        return target + weight_left * (rewards_so_far + discounting * from_latest)


def _build_td(parts: Parts) -> Rule:
    if "behaviour" in parts.options:
        if len(_return_weights(parts)) > 1:
            raise input_error("off-policy, td takes only n = 1", remedy="Use td-lambda.")
        return build_td_lambda(replace(parts, options={**parts.options, "trace_decay": 0.0}))
    return _n_step(parts, parts.followed_policy, parts.state_estimates(parts.step_sizes.usual()))


def _build_sarsa(parts: Parts) -> Rule:
    if parts.task.is_average:
        if len(_return_weights(parts)) > 1:
            raise not_for_average("sarsa", "with n above 1")
        return build_differential(parts, is_sarsa=True)
    estimates = parts.pair_estimates(parts.step_sizes.usual())
    return _n_step(parts, parts.exploration(estimates), estimates)


TD = Learner("td", (*PREDICTION_OPTIONS, "n", "weights", "behaviour"), _build_td)
SARSA = Learner(
    "sarsa", (*EXPLORATION_OPTIONS, "n", "weights"), _build_sarsa, applies_to_average=True
)


def _n_step(parts: Parts, behaviour: BehaviourPolicy, estimates: Estimates) -> NStep:
    return NStep(
        behaviour=behaviour,
        estimates=estimates,
        changes=parts.changes(estimates),
        trajectory=parts.trajectory(),
        weights=_return_weights(parts),
        needs_next_action=estimates.is_by_pair,
    )


def _return_weights(parts: Parts) -> Array:
    """Read the options `n` and `weights` into the share of each n, from 1 to the largest."""
    # No return is longer than an episode. A limit of at least 2 keeps n > 1 apart from n = 1.
    longest = max(2, parts.task.max_steps)
    lengths = [
        min(checked_integer(n, "n"), longest) for n in _as_list(parts.options.get("n", 1), int)
    ]
    weights = _as_list(parts.options.get("weights", [1.0] * len(lengths)), float)
    are_valid = all(
        isinstance(weight, Real | float) and 0 <= float(weight) < math.inf for weight in weights
    )
    if len(weights) != len(lengths) or not are_valid or not sum(weights):
        raise input_error(
            f"weights must be {len(lengths)} numbers from 0, one for each n, and not all 0"
        )
    return np.bincount(np.array(lengths) - 1, np.array(weights) / sum(weights))


def _as_list(given: Any, kind: type) -> list[Any]:
    """Read one value, a sequence, or a text such as "2,4". What is not valid is passed on whole."""
    if isinstance(given, str):
        try:
            return [kind(text) for text in given.split(",")]
        except ValueError:
            return [given]
    if isinstance(given, Sequence | np.ndarray) and len(given):
        return list(given)
    return [given]
