"""Running a learner on a task, scoring it at checkpoints, and gathering the result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.columns import Coded
from mdpkit.base.errors import DivergenceError
from mdpkit.learners.learner import Learner, Rule
from mdpkit.learners.model_task import ModelTask, estimates_at
from mdpkit.learners.parts import Parts
from mdpkit.learners.recording import Record, Recording
from mdpkit.learners.result import History, Learning
from mdpkit.learners.snapshots import Tables, legs, run_leg, run_leg_compiled
from mdpkit.learners.task import LearningTask
from mdpkit.model.policy import rank_type
from mdpkit.simulation.behaviour import FixedPolicy
from mdpkit.simulation.episodes import EpisodeLog, empty_log
from mdpkit.solvers.solution import Solution
from mdpkit.solvers.timeline import policy_at

_DIVERGENCE_FACTOR = 1e4
"""A value this many times larger than any return could be has diverged."""
_SHARE_OF_EPISODES = 0.8
"""The share of the progress that the runs stand for. Evaluating their policies is the rest."""


@dataclass(frozen=True)
class Run:
    """One run from fresh tables. Only the first run keeps its rule and its records."""

    log: EpisodeLog
    errors: Array
    """The error at each checkpoint."""
    policies: list[bytes]
    """The ranks of the greedy policy at each checkpoint, if it seeks the best one in a model."""
    rule: Rule | None
    records: Sequence[Record]


class Trainer:
    """Runs one learner on one task. Runs are independent, so threads may call `run` at once."""

    def __init__(
        self,
        task: LearningTask,
        learner: Learner,
        parts: Parts,
        checkpoints: Array,
        runs: int,
        progress: Callable[[float], object] | None,
    ) -> None:
        self._task = task
        self._info = parts.task
        self._learner = learner
        self._parts = parts
        self._checkpoints = checkpoints
        # Under a horizon, a state that can occur at only one time is scored at that time.
        self._truth = None if task.exact is None else task.exact.at_own_times()
        self._progress = progress
        self._episodes_done = 0
        self._episodes_in_all = runs * self._info.episodes
        table_size = self._info.layout.n_pairs * self._info.n_times
        self._legs = legs(checkpoints, self._info.max_steps, table_size, task.is_compiled)
        self._is_checkpoint = np.zeros(self._info.episodes + 1, bool)
        self._is_checkpoint[checkpoints] = True
        self._policies: dict[bytes, bytes] = {}
        """One copy of each greedy policy that has been seen, which all runs share."""

    def run(self, seed: np.random.SeedSequence) -> Run:
        """Learn from fresh tables. The seed is one of those spawned from the user's."""
        info = self._info
        rng = np.random.default_rng(seed)
        rule = self._learner.build(self._parts)
        is_first_run = seed.spawn_key == (0,)
        is_recorded = is_first_run and "record" in self._parts.options
        recording = Recording(rule, info) if is_recorded else None
        agent = recording or rule
        loop = run_leg_compiled if self._task.is_compiled and not is_recorded else run_leg
        environment = self._task.environment(rng)
        tables = Tables(rule.table.values, preferences_of(rule), getattr(rule, "gain", np.zeros(1)))

        log = empty_log(info.episodes)
        errors, policies = [], []
        largest_reward = 0.0
        for leg in self._legs:
            stops = leg[1:]
            snapshots = Tables(*(np.empty((len(stops), len(table))) for table in tables))
            largest = np.zeros(len(stops))
            with np.errstate(all="ignore"):  # Overflow is reported below, as divergence.
                settings = info.discount, info.max_steps, rng, log
                loop(environment, agent, *settings, leg, tables, snapshots, largest)
            largest = np.maximum.accumulate(np.maximum(largest, largest_reward))
            largest_reward = largest[-1]
            self._check_divergence(snapshots, largest, log, stops)
            if self._is_checkpoint[stops].any():
                scored = Tables(*(copies[self._is_checkpoint[stops]] for copies in snapshots))
                errors.append(self._errors(scored, rule.table.is_by_pair))
                policies += self._greedy_policies(scored)
            self._episodes_done += int(leg[-1] - leg[0])
            self._report(_SHARE_OF_EPISODES * self._episodes_done / self._episodes_in_all)
        records = recording.records if recording else ()
        return Run(log, np.concatenate(errors), policies, rule if is_first_run else None, records)

    def result(self, runs: list[Run], seed: int) -> Learning:
        """Gather the runs, in the order of their seeds, into what `learn` returns."""
        rule = runs[0].rule
        assert rule is not None
        pair_actions = self._task.pair_actions()
        q_values = None
        mdp = self._task.mdp
        if rule.table.is_by_pair and mdp is not None and mdp.depends_on_time:
            q_values = self._info.signed(estimates_at(mdp, rule.table.values, True, None))
        elif rule.table.is_by_pair:
            # These are the pairs at time 0, and not those of an environment's spare states.
            q_values = self._info.signed(rule.table.values[: len(pair_actions)])
        learning = Learning(
            method=self._learner.name,
            seed=seed,
            max_steps=self._info.max_steps,
            states=self._task.states,
            values=self._values(rule),
            policy=self._policy(rule),
            q_values=q_values,
            history=self._history(runs),
            records=tuple(runs[0].records),
            mdp=self._task.mdp,
            exact=self._task.exact,
            _layout=self._info.layout,
            _pair_actions=pair_actions,
        )
        self._report(1.0)
        if self._truth is None or self._truth.times is None:
            return learning
        return replace(learning, at_own_times=self._at_own_times(learning, rule, self._truth))

    def _history(self, runs: list[Run]) -> History:
        returns = np.array([run.log.returns for run in runs])
        lengths = np.array([run.log.lengths for run in runs])
        if self._info.is_average:
            with np.errstate(invalid="ignore", divide="ignore"):  # An episode may take no time.
                returns /= np.array([run.log.times for run in runs])
        return History(
            returns=self._info.signed(returns),
            lengths=lengths,
            were_cut=np.array([run.log.truncated for run in runs]),
            checkpoints=self._checkpoints,
            errors=np.array([run.errors for run in runs]),
            policy_values=self._policy_values(runs),
        )

    def _at_own_times(self, learning: Learning, rule: Rule, truth: Solution) -> Learning:
        """Return the result with each state at the time that it has in `truth`, not at time 0."""
        times = truth.times
        assert times is not None
        q_values = None
        if rule.table.is_by_pair:
            q_values = self._info.signed(estimates_at(truth.mdp, rule.table.values, True, times))
        return replace(
            learning,
            values=self._values(rule, times),
            policy=policy_at(learning.policy, times),
            q_values=q_values,
            exact=truth,
            times=times,
        )

    def _values(self, rule: Any, times: Array | None = None) -> Array:
        """Return each state's learned value, or the learned gain, in the user's terms."""
        if self._info.is_average:
            return np.full(len(self._task.states), self._info.sign * rule.gain[0])
        values = self._task.state_values(rule.table.values, rule.table.is_by_pair, times)
        return np.asarray(self._info.signed(values))

    def _policy(self, rule: Rule) -> Any:
        if self._learner.is_prediction:
            return self._task.followed_policy()
        return self._task.greedy_policy(preferences_of(rule))

    def _greedy_policies(self, snapshots: Tables) -> list[bytes]:
        """Return the greedy policy of each snapshot, if it is to be scored."""
        if self._learner.is_prediction or not isinstance(self._task, ModelTask):
            return []
        policies = map(np.ndarray.tobytes, self._task.greedy_ranks(snapshots.preferences))
        return [self._policies.setdefault(policy, policy) for policy in policies]

    def _policy_values(self, runs: list[Run]) -> Array:
        """Return the exact value of the policy, by run and checkpoint. It needs a model."""
        task, shape = self._task, (len(runs), len(self._checkpoints))
        if not isinstance(task, ModelTask):
            return np.full(shape, np.nan)
        if self._learner.is_prediction:
            return np.full(shape, task.followed_value())
        policies = Coded.of_values(policy for run in runs for policy in run.policies)
        dtype, n_states = rank_type(task.mdp.state_offsets), task.mdp.n_states
        ranks = [np.frombuffer(policy, dtype).reshape(-1, n_states) for policy in policies.items]
        values: list[float] = []
        for value in task.policy_values(ranks):
            self._report(1 - (1 - _SHARE_OF_EPISODES) * (1 - len(values) / len(ranks)))
            values.append(value)
        return np.array(values)[policies.codes].reshape(shape)

    def _errors(self, snapshots: Tables, is_by_pair: bool) -> Array:
        """Return the root mean square error of each snapshot, or NaN if no value can be scored."""
        truth = self._truth
        is_scored = False if truth is None else ~truth.mdp.terminal & np.isfinite(truth.values)
        if truth is None or not np.any(is_scored):
            return np.full(len(snapshots.gain), np.nan)
        if self._info.is_average:
            values = snapshots.gain
        else:
            by_state = self._task.state_values(snapshots.estimates, is_by_pair, truth.times)
            values = by_state.compress(is_scored, axis=1)
        with np.errstate(over="ignore"):
            errors = self._info.signed(values) - truth.values[is_scored]
            return np.asarray(np.sqrt(np.mean(errors**2, axis=1)))

    def _check_divergence(
        self, snapshots: Tables, largest_rewards: Array, log: EpisodeLog, stops: Array
    ) -> None:
        """Raise if an estimate is not finite, or is far beyond what the rewards could add up to."""
        discount = self._info.discount
        is_geometric = discount < 1 and not self._info.in_continuous_time
        effective_horizon = 1 / (1 - discount) if is_geometric else log.lengths.cumsum()[stops - 1]
        with np.errstate(over="ignore"):
            largest_returns = abs(self._parts.initial_value()) + effective_horizon * largest_rewards
            most = _DIVERGENCE_FACTOR * largest_returns
        is_plausible = np.abs(snapshots.estimates).max(axis=1, initial=0) <= most
        is_plausible &= np.isfinite(snapshots.preferences).all(axis=1)
        if is_plausible.all():
            return
        episodes = stops[is_plausible.argmin()]
        remedy = "use a smaller step size"
        if self._learner.takes("trace"):
            remedy += ", or replacing traces"
        raise DivergenceError(
            f"the values of {self._learner.name} diverged within {episodes:,} episodes; {remedy}"
        )

    def _report(self, share: float) -> None:
        if self._progress is not None:
            self._progress(share)


def preferences_of(rule: Rule) -> Array:
    """Return what the rule's behaviour ranks actions by, or if that is fixed, the estimates."""
    if isinstance(rule.behaviour, FixedPolicy):
        return rule.table.values
    return rule.behaviour.preferences
