"""Reading what a rule has learned, in the user's terms."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.learners.gym_unlisted import UnlistedGymTask
from mdpkit.learners.learner import Learner, Rule, gain_of, preferences_of
from mdpkit.learners.model_task import estimates_at
from mdpkit.learners.recording import Record
from mdpkit.learners.references import References
from mdpkit.learners.representation import table_of
from mdpkit.learners.result import History, Learning
from mdpkit.learners.task import LearningTask, TaskInfo
from mdpkit.solvers.solution import Solution
from mdpkit.solvers.timeline import policy_at


class Learned:
    """A rule after its run, with the exact answers that it is set beside."""

    def __init__(
        self,
        task: LearningTask,
        info: TaskInfo,
        learner: Learner,
        rule: Rule,
        truth: Solution | None,
        references: References,
    ) -> None:
        self._task, self._info, self._learner, self._rule = task, info, learner, rule
        self._truth, self._references = truth, references
        self._estimates = rule.estimates
        self._table = table_of(rule.estimates.features, rule.estimates.weights)

    def as_result(self, history: History, records: Sequence[Record], seed: int) -> Learning:
        """Return what `learn` does."""
        pair_actions = self._task.pair_actions()
        q_values = None
        mdp = self._task.mdp
        if self._estimates.is_by_pair and mdp is not None and mdp.depends_on_time:
            q_values = self._info.signed(estimates_at(mdp, self._table, True, None))
        elif self._estimates.is_by_pair:
            # These are the pairs at time 0, and not those of an environment's spare states.
            q_values = self._info.signed(self._table[: len(pair_actions)])
        learning = Learning(
            method=self._learner.name,
            seed=seed,
            max_steps=self._info.max_steps,
            states=self._task.states,
            values=self._values(),
            policy=self._policy(),
            q_values=q_values,
            history=history,
            records=tuple(records),
            mdp=self._task.mdp,
            exact=self._task.exact,
            _layout=self._info.layout,
            _pair_actions=pair_actions,
        )
        learning = self._with_weights(learning)
        if self._truth is None or self._truth.times is None:
            return learning
        return replace(learning, at_own_times=self._at_own_times(learning, self._truth))

    def _with_weights(self, learning: Learning) -> Learning:
        """Return the result with what it says of the features, if there are any."""
        features, task, estimates = self._info.features, self._task, self._estimates
        if features is None:
            return learning
        rows: Sequence[Any] = features.actions if estimates.is_by_pair else ()
        if task.mdp is not None and task.mdp.horizon:
            times = range(task.mdp.horizon)
            rows = list(product(times, rows)) if estimates.is_by_pair else times
        weights = self._info.signed(estimates.weights)
        return replace(
            learning,
            features=features.description,
            feature_names=features.names,
            weights=weights.reshape(len(rows), -1) if len(rows) else weights,
            weight_rows=list(rows),
            _references=self._references,
            _function=task.function_of(weights) if isinstance(task, UnlistedGymTask) else None,
        )

    def _at_own_times(self, learning: Learning, truth: Solution) -> Learning:
        """Return the result with each state at the time that it has in `truth`, not at time 0."""
        times = truth.times
        assert times is not None
        q_values = None
        if self._estimates.is_by_pair:
            q_values = self._info.signed(estimates_at(truth.mdp, self._table, True, times))
        return replace(
            learning,
            values=self._values(times),
            policy=policy_at(learning.policy, times),
            q_values=q_values,
            exact=truth,
            times=times,
        )

    def _values(self, times: Array | None = None) -> Array:
        """Return each state's learned value, or the learned gain, in the user's terms."""
        if self._info.is_average:
            return np.full(len(self._task.states), self._info.sign * gain_of(self._rule)[0])
        values = self._task.state_values(self._table, self._estimates.is_by_pair, times)
        return np.asarray(self._info.signed(values))

    def _policy(self) -> Any:
        if self._learner.is_prediction:
            return self._task.followed_policy()
        preferences = preferences_of(self._rule)
        return self._task.greedy_policy(
            table_of(preferences.features, preferences.weights), preferences.weights
        )
