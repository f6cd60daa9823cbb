"""Step sizes: the user's, which are used as they are, or defaults that suit the features."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mdpkit.learners.task import TaskInfo
from mdpkit.simulation.schedules import Schedule, schedule_of

# Each of these is the `c` of `c/n`, where `n` counts a weight's visits.
_FOR_A_TABLE = 8.0
_IN_CONTINUOUS_TIME = 50.0
"""One event changes little, so values depend on many steps ahead, and take longer to spread."""
_FOR_PREDICTION = 40.0
_FOR_CONTROL = 300.0
"""Shared weights must follow a policy that keeps changing, so their steps fall late."""
_FOR_RETURNS = 3.0

_SHARE_WITH_FEATURES = 0.5
"""A first step goes at most this far towards its target, since it moves other estimates too."""
_LEAST_SHARE_WITH_TRACES = 0.02
_ACTORS_SHARE = 0.02
_SECONDARY_SPEED = 4.0
_GRADIENT_DELAY = 16.0
"""A gradient method's slowest rate is about the square of TD's, so its steps fall later."""
_FALL_OFF_POLICY = 300


@dataclass(frozen=True)
class StepSizes:
    """Makes the schedules of a rule's step sizes."""

    task: TaskInfo
    options: Mapping[str, Any]
    largest_ratio: float
    """The largest importance ratio, which multiplies a step. On-policy it is 1."""

    @property
    def full(self) -> float:
        """The largest step size that takes no estimate beyond its target. In a table it is 1."""
        features = self.task.features
        return 1.0 if features is None else 1 / features.largest_square

    def usual(self) -> Schedule:
        """Return the schedule for a rule whose targets include an estimate."""
        return self._given("step_size", "the step size") or self._default()

    def with_traces(self, trace_decay: float) -> Schedule:
        """Return the schedule for a rule with accumulating or replacing traces."""
        # An accumulating trace can reach 1 / (1 - λ), which would make a full step overshoot.
        share = max(_LEAST_SHARE_WITH_TRACES, (1 - trace_decay) / 2)
        default = self._default()._replace(start=share * self.full / self.largest_ratio)
        return self._given("step_size", "the step size") or default

    def for_returns(self) -> Schedule:
        """Return the schedule for Monte Carlo prediction. In a table, it gives the mean return."""
        default = Schedule(1.0, harmonic=1.0) if self._is_table else self._shared(_FOR_RETURNS)
        return self._given("step_size", "the step size") or default

    def for_actor(self) -> Schedule:
        """Return the schedule for a policy gradient's preferences."""
        return (
            self._given("actor_step_size", "the actor's step size")
            or self._given("step_size", "the actor's step size")
            or Schedule(_ACTORS_SHARE * self.full)
        )

    def at_two_speeds(self) -> tuple[Schedule, Schedule]:
        """Return the schedules of a gradient method's weights, and of its faster secondary ones."""
        default = self._default()
        slow = default._replace(
            start=default.start / _SECONDARY_SPEED, harmonic=default.harmonic * _GRADIENT_DELAY
        )
        primary = self._given("step_size", "the step size") or slow
        fast = primary._replace(
            start=min(primary.start * _SECONDARY_SPEED, default.start),
            harmonic=primary.harmonic * _SECONDARY_SPEED,
        )
        return primary, self._given("secondary_step_size", "the secondary step size") or fast

    @property
    def _is_table(self) -> bool:
        return self.task.features is None or self.task.features.is_one_hot

    def _given(self, option: str, what: str) -> Schedule | None:
        if option not in self.options:
            return None
        return schedule_of(self.options[option], what, self.task.episodes)

    def _default(self) -> Schedule:
        if self._is_table:
            count = _IN_CONTINUOUS_TIME if self.task.in_continuous_time else _FOR_A_TABLE
            return Schedule(1 / self.largest_ratio, harmonic=count)
        assert self.task.features is not None
        is_prediction = self.task.features.of_pairs is None
        if "behaviour" not in self.options:
            return self._shared(_FOR_PREDICTION if is_prediction else _FOR_CONTROL)
        # Off-policy, what is known of stability holds only if all weights have one step size.
        first = _SHARE_WITH_FEATURES * self.full / self.largest_ratio
        return schedule_of((first, first / _FALL_OFF_POLICY), "the step size", self.task.episodes)

    def _shared(self, count: float) -> Schedule:
        """A schedule that does the same however the features are scaled."""
        assert self.task.features is not None
        harmonic = count / self.task.features.largest_amount**2
        return Schedule(_SHARE_WITH_FEATURES * self.full, harmonic=harmonic)
