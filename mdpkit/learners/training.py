"""Running a learner on a task, scoring it at checkpoints, and gathering the result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.columns import Coded
from mdpkit.learners.compiled_calls import CompiledCalls
from mdpkit.learners.divergence import DivergenceGuard
from mdpkit.learners.learned import Learned
from mdpkit.learners.learner import Learner, Rule, gain_of, preferences_of
from mdpkit.learners.model_task import ModelTask
from mdpkit.learners.parts import Parts
from mdpkit.learners.recording import Record, Recording
from mdpkit.learners.references import References, Target, weighted_errors
from mdpkit.learners.representation import table_of
from mdpkit.learners.result import History, Learning
from mdpkit.learners.rules.eligibility_traces import TDLambda
from mdpkit.learners.rules.lambda_return import LambdaReturn
from mdpkit.learners.rules.n_step import NStep
from mdpkit.learners.rules.true_online import TrueOnline
from mdpkit.learners.snapshots import Tables, legs, run_leg, run_leg_compiled
from mdpkit.learners.task import LearningTask
from mdpkit.model.policy import rank_type
from mdpkit.simulation.episodes import EpisodeLog, empty_log

_SHARE_OF_EPISODES = 0.8
"""The share of the progress that the runs stand for. Evaluating their policies is the rest."""


@dataclass(frozen=True)
class Run:
    """One run from fresh weights. Only the first run keeps its rule and its records."""

    log: EpisodeLog
    errors: Array
    """A row of the error at each checkpoint, and one of the weighted error."""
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
        example = learner.build(parts)
        size = max(self._info.n_items(is_by_pair=True), len(preferences_of(example).weights))
        may_gather = task.is_compiled and not hasattr(example, "settle")
        self._legs = legs(checkpoints, self._info.max_steps, size, may_gather)
        self._references = self._exact_references(example)
        self._is_checkpoint = np.zeros(self._info.episodes + 1, bool)
        self._is_checkpoint[checkpoints] = True
        self._policies: dict[bytes, bytes] = {}
        """One copy of each greedy policy that has been seen, which all runs share."""

    def run(self, seed: np.random.SeedSequence) -> Run:
        """Learn from fresh weights. The seed is one of those spawned from the user's."""
        info = self._info
        rng = np.random.default_rng(seed)
        rule = self._learner.build(self._parts)
        is_first_run = seed.spawn_key == (0,)
        is_recorded = is_first_run and "record" in self._parts.options
        recording = Recording(rule, info) if is_recorded else None
        agent: Any = recording or rule
        if info.features is not None and not self._task.is_compiled:
            agent = CompiledCalls(rule, info.max_actions)
        loop = run_leg_compiled if self._task.is_compiled and not is_recorded else run_leg
        environment = self._task.environment(rng)
        weights = Tables(rule.estimates.weights, preferences_of(rule).weights, gain_of(rule))
        guard = DivergenceGuard(self._learner, self._parts, rule.estimates, self._references)

        log = empty_log(info.episodes)
        errors, policies = [], []
        for leg in self._legs:
            stops = leg[1:]
            copies = Tables(*(np.empty((len(stops), len(own))) for own in weights))
            largest_rewards = np.zeros(len(stops))
            with np.errstate(all="ignore"):  # Overflow is reported below, as divergence.
                settings = info.discount, info.max_steps, rng, log
                loop(environment, agent, *settings, leg, weights, copies, largest_rewards)
                if hasattr(rule, "settle"):
                    rule.settle()
                    copies.estimates[-1] = rule.estimates.weights
            snapshots = _tables(rule, copies)
            # Equations that have no solution yet may have one after more episodes.
            is_final = not hasattr(rule, "settle") or stops[-1] == info.episodes
            guard.note_rewards(largest_rewards)
            if is_final:
                guard.check(snapshots, log, stops)
            if self._is_checkpoint[stops].any():
                scored = Tables(*(tables[self._is_checkpoint[stops]] for tables in snapshots))
                errors.append(self._errors(scored, rule.estimates.is_by_pair))
                policies += self._greedy_policies(scored)
            self._episodes_done += int(leg[-1] - leg[0])
            self._report(_SHARE_OF_EPISODES * self._episodes_done / self._episodes_in_all)
        records = recording.records if recording else ()
        return Run(log, np.hstack(errors), policies, rule if is_first_run else None, records)

    def result(self, runs: list[Run], seed: int) -> Learning:
        """Gather the runs, in the order of their seeds, into what `learn` returns."""
        rule = runs[0].rule
        assert rule is not None
        learned = Learned(
            self._task, self._info, self._learner, rule, self._truth, self._references
        )
        learning = learned.as_result(self._history(runs), runs[0].records, seed)
        self._report(1.0)
        return learning

    def _exact_references(self, rule: Rule) -> References:
        if self._info.features is None or not isinstance(self._task, ModelTask):
            return References()
        references = self._task.references(_target_of(rule), self._info.max_steps)
        is_semi_gradient = isinstance(rule, TDLambda | TrueOnline | NStep) or (
            isinstance(rule, LambdaReturn) and rule.trace_decay < 1
        )
        return replace(references, is_unstable=references.is_unstable and is_semi_gradient)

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
            errors=np.array([run.errors[0] for run in runs]),
            policy_values=self._policy_values(runs),
            weighted_errors=np.array([run.errors[1] for run in runs]),
        )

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
        """Return a row of each snapshot's error, and one of its weighted error. NaN is unknown."""
        truth, errors = self._truth, np.full((2, len(snapshots.gain)), np.nan)
        is_scored = False if truth is None else ~truth.mdp.terminal & np.isfinite(truth.values)
        if truth is None or not np.any(is_scored):
            return errors
        if self._info.is_average:
            values = self._info.signed(snapshots.gain)
        else:
            by_state = self._task.state_values(snapshots.estimates, is_by_pair, truth.times)
            by_state = self._info.signed(by_state)
            values = by_state.compress(is_scored, axis=1)
            if self._references.shares is not None:
                errors[1] = weighted_errors(by_state, truth.values, self._references.shares)
        with np.errstate(over="ignore"):
            errors[0] = np.sqrt(np.mean((values - truth.values[is_scored]) ** 2, axis=1))
        return errors

    def _report(self, share: float) -> None:
        if self._progress is not None:
            self._progress(share)


def _tables(rule: Rule, copies: Tables) -> Tables:
    """Turn copies of a rule's weights into the estimates of all its items."""
    estimates = preferences = table_of(rule.estimates.features, copies.estimates)
    if preferences_of(rule) is not rule.estimates:
        preferences = table_of(preferences_of(rule).features, copies.preferences)
    return Tables(estimates, preferences, copies.gain)


def _target_of(rule: Rule) -> Target:
    """Return how far a prediction rule looks ahead, or for Monte Carlo, how far TD(0) does."""
    if isinstance(rule, NStep):
        return Target(return_weights=rule.weights)
    if isinstance(rule, LambdaReturn) and rule.trace_decay < 1:
        return Target(rule.trace_decay)
    return Target(rule.traces.trace_decay) if hasattr(rule, "traces") else Target()
