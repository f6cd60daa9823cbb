"""The parts that update rules share, made to fit the task and the user's options."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import input_error
from mdpkit.base.text import counted, quote
from mdpkit.learners.estimates import Estimates
from mdpkit.learners.memory import Changes, CountedVisits, Traces, Trajectory, sparse_zeros
from mdpkit.learners.options import described
from mdpkit.learners.representation import OneHot, Representation
from mdpkit.learners.step_sizes import StepSizes
from mdpkit.learners.task import TaskInfo
from mdpkit.simulation.behaviour import EpsilonGreedy, ExplorationPolicy, FixedPolicy, Softmax
from mdpkit.simulation.schedules import Schedule, schedule_of

_EPSILON = "0.5:0.05"
_TEMPERATURE = 1.0
_TRACE_DECAY = 0.8


@dataclass(frozen=True)
class Parts:
    """What a `Learner` builds its rule from.

    Each method checks the options that it reads, and fills in their defaults. Each call makes new
    arrays, so that runs share nothing that changes.
    """

    task: TaskInfo
    options: Mapping[str, Any]
    """The options that the user gave, by their keywords in `learn`."""
    followed_policy: FixedPolicy
    """The behaviour for a prediction learner: the user's `behaviour`, or else their `policy`."""
    ratios: Array = field(default_factory=lambda: np.zeros(0))
    """Each pair's importance ratio. It is empty unless the user gave a `behaviour`."""

    def number(
        self, option: str, default: float, low: float = -math.inf, high: float = math.inf
    ) -> float:
        """Return an option that must be a finite number from `low` to `high`."""
        value = self.options.get(option, default)
        if not (isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high):
            span = f" from {low:g} to {high:g}" if high < math.inf else ""
            raise input_error(
                f"{described(option)} must be a finite number{span}, not {quote(value)}"
            )
        return float(value)

    def initial_value(self) -> float:
        """Return what every estimate starts at, as a reward."""
        return float(self.task.signed(self.number("initial_q", 0.0)))

    def trace_decay(self, default: float = _TRACE_DECAY) -> float:
        """Return λ."""
        return self.number("trace_decay", default, 0, 1)

    @property
    def step_sizes(self) -> StepSizes:
        """The schedules of step sizes."""
        return StepSizes(self.task, self.options, float(self.ratios.max(initial=1.0)))

    def representation(self, is_by_pair: bool) -> Representation:
        """Return the user's features of states or of pairs, or else a table."""
        features = self.task.features
        if features is None:
            return OneHot(self.task.n_items(is_by_pair))
        rows = features.of_pairs if is_by_pair else features.of_states
        assert rows is not None
        return rows

    def state_estimates(self, step_size: Schedule, weights: Array | None = None) -> Estimates:
        """Return estimates of `V(s)`. `weights` replace those that the user would start with."""
        return self._estimates(step_size, weights, is_by_pair=False)

    def pair_estimates(self, step_size: Schedule, weights: Array | None = None) -> Estimates:
        """Return estimates of `Q(s,a)`. `weights` replace those that the user would start with."""
        return self._estimates(step_size, weights, is_by_pair=True)

    def exploration(self, estimates: Estimates) -> ExplorationPolicy:
        """Return a behaviour that explores by Q values: ε-greedy, or softmax at a temperature."""
        if "temperature" in self.options:
            return self.softmax(estimates)
        given = self.options.get("epsilon", _EPSILON)
        schedule = schedule_of(given, "epsilon", self.task.episodes, highest=1, may_be_zero=True)
        return EpsilonGreedy(self.task.layout, estimates, schedule, epsilon=np.zeros(1))

    def softmax(self, preferences: Estimates) -> Softmax:
        """Return the softmax policy over the estimates of pairs."""
        given = self.options.get("temperature", _TEMPERATURE)
        return Softmax(
            layout=self.task.layout,
            preferences=preferences,
            schedule=schedule_of(given, "the temperature", self.task.episodes),
            temperature=np.ones(1),
            probabilities=np.zeros(self.task.max_actions),
        )

    def changes(self, estimates: Estimates) -> Changes:
        """Return what changes the weights online or offline, as the option `updates` says."""
        is_offline = self.options.get("updates") == "offline"
        pending = sparse_zeros(len(estimates.weights) if is_offline else 0)
        return Changes(estimates.weights, is_offline, pending)

    def traces(self, estimates: Estimates, default_decay: float = _TRACE_DECAY) -> Traces:
        """Return an eligibility trace for each weight."""
        is_replacing = self.options.get("trace") == "replacing"
        if is_replacing and self.task.features and not self.task.features.are_binary:
            raise input_error(
                "replacing traces need features that are all 0 or 1",
                remedy="Use accumulating traces, or true-online-td or true-online-sarsa.",
            )
        return Traces(
            eligibility=sparse_zeros(len(estimates.weights)),
            changes=self.changes(estimates),
            ratios=self.ratios,
            trace_decay=self.trace_decay(default_decay),
            last_discount=np.ones(1),
            is_replacing=is_replacing,
        )

    def trajectory(self) -> Trajectory:
        """Return a trajectory with room for the longest episode."""
        length = self.task.max_steps
        return Trajectory(np.zeros(length, np.int64), np.zeros(length), np.zeros(length))

    def counted_visits(self, estimates: Estimates) -> CountedVisits:
        """Return what admits every visit or only the first, as the option `visits` says."""
        first_only = self.options.get("visits") == "first"
        n_items = self.task.n_items(estimates.is_by_pair)
        return CountedVisits(first_only, sparse_zeros(n_items if first_only else 0))

    def _estimates(self, step_size: Schedule, weights: Array | None, is_by_pair: bool) -> Estimates:
        features = self.representation(is_by_pair)
        return Estimates(
            features=features,
            weights=self._first_weights(features.n_weights) if weights is None else weights,
            visits=np.zeros(features.n_weights, np.int64),
            schedule=step_size,
            episode_step_size=np.zeros(1),
            is_by_pair=is_by_pair,
        )

    def _first_weights(self, size: int) -> Array:
        """Return the weights that `initial_weights` or `initial_q` ask for, as rewards."""
        features, value = self.task.features, self.initial_value()
        if features is not None and "initial_weights" in self.options:
            given = _read_weights(self.options["initial_weights"], len(features.names), size)
            return np.resize(self.task.signed(given), size)
        if features is None or value == 0:
            return np.full(size, value)
        return np.resize(value * features.weights_for_one, size)


def _read_weights(given: Any, n_features: int, n_weights: int) -> Array:
    """Read numbers, or a text such as "1,1,10", for each feature or else for each weight."""
    try:
        weights = np.array(given.split(",") if isinstance(given, str) else given, float).ravel()
    except (TypeError, ValueError):
        weights = np.zeros(0)
    if len(weights) not in (n_features, n_weights) or not np.isfinite(weights).all():
        raise input_error(
            f"{described('initial_weights')} must be {counted(n_features, 'finite number')}, "
            f"one for each feature, not {quote(given)}"
        )
    return weights
