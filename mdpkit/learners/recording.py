"""Recording each step's TD error and traces, from outside the update rule."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from mdpkit.base.arrays import Array
from mdpkit.base.errors import input_error
from mdpkit.learners.learner import Rule
from mdpkit.learners.task import TaskInfo
from mdpkit.simulation.episodes import Transition

_MAX_RECORDS = 1_000_000


@dataclass(frozen=True, eq=False)
class Record:
    """One step of a prediction learner. Rewards and errors are costs if the objective is cost."""

    episode: int
    """The episode's number, from 1."""
    time: int
    """The number of steps before this one in the episode."""
    state: int
    """The index of the state that the step starts from."""
    reward: float
    td_error: float
    """`r + discount * V(s') - V(s)`, before the update."""
    traced: Array
    """The indices of the states that had an eligibility trace in this step's update."""
    traces: Array
    """The trace of each of those states."""


class Recording:
    """An `Agent` that passes each step on to a prediction rule, and keeps a `Record` of it."""

    def __init__(self, rule: Rule, task: TaskInfo) -> None:
        self.behaviour = rule.behaviour
        self.needs_next_action = rule.needs_next_action
        self.records: list[Record] = []
        self._rule = rule
        self._task = task
        self._episode = 0

    def begin(self, episode: int) -> None:
        """Note the episode's number, and begin it in the rule."""
        self._episode = episode + 1
        self._rule.begin(episode)

    def update(self, step: Transition, rng: Generator) -> None:
        """Let the rule learn from the step, and record its error before and its traces after."""
        if len(self.records) == _MAX_RECORDS:
            raise input_error(
                f"a record holds at most {_MAX_RECORDS:,} steps",
                remedy="Run fewer or shorter episodes.",
            )
        task = self._task
        td_error = self._rule.estimates.td_error(step)
        self._rule.update(step, rng)
        traced, traces = live_traces(self._rule)
        n_states = len(task.layout.firsts)  # Under a horizon, a remainder takes out the time.
        record = Record(
            episode=self._episode,
            time=step.time,
            state=int(step.state % n_states),
            reward=float(task.signed(step.reward)),
            td_error=float(task.signed(td_error)),
            traced=traced % n_states,
            traces=traces,
        )
        self.records.append(record)


def live_traces(rule: Rule) -> tuple[Array, Array]:
    """Return the items of a rule's table that have a trace, in order, and their traces."""
    if not hasattr(rule, "traces"):
        return np.zeros(0, np.int64), np.zeros(0)
    eligibility = rule.traces.eligibility
    traced = np.sort(eligibility.live[: eligibility.n_live[0]])
    return traced, eligibility.amounts[traced]
