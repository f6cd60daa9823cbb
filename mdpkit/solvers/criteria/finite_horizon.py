"""Finite horizons, by backward induction: one backup for each decision, from the last to the first.

`proofs.horizon` makes the backups and carries their rounding. This file chooses the actions.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from mdpkit.base.arrays import Array, max_abs
from mdpkit.model.horizons import check_schedule_size
from mdpkit.model.policy import pairs_at, rank_type, ranks_of
from mdpkit.model.time_varying import action_sets, rows_at, whole_rows
from mdpkit.solvers.checkpoints import Saved
from mdpkit.solvers.criteria.compiled_induction import (
    Reached,
    compiled_induction,
    is_worth_compiling,
)
from mdpkit.solvers.criteria.problem import CriterionResult, Problem
from mdpkit.solvers.methods.backward_induction import BackwardInduction
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.sparse import FactoredOperator
from mdpkit.solvers.options import Options
from mdpkit.solvers.proofs.bounded import BoundedValues
from mdpkit.solvers.proofs.horizon import Stage, bounded_stages
from mdpkit.solvers.rounding import tie_width
from mdpkit.solvers.stagnation import check_finite

_UNKNOWN = np.array([np.inf])


def solve_finite_horizon(
    problem: Problem,
    horizon: int,
    options: Options,
    monitor: Monitor,
    see: Callable[[Stage], None] | None = None,
) -> CriterionResult:
    """The values at time 0, and the action for every time. `see` is shown each time's stage."""
    check_schedule_size(horizon, problem.operator.n_states, problem.operator.limits)
    induction = _Induction(problem, horizon, options, see)
    at_horizon = Saved(problem.horizon_values, horizon)
    start = None if monitor.checkpoint is None else monitor.checkpoint.take()
    if start is None or start.tolerance > options.tolerance:
        start = at_horizon
    result = induction.run(monitor, start)
    if not (start.is_by_state or result.answer.failure or options.is_met(result.answer)):
        by_state = replace(at_horizon, errors=np.zeros(len(at_horizon.values)))
        result = induction.run(replace(monitor.aside(), checkpoint=monitor.checkpoint), by_state)
    return replace(result, answer=options.judged(result.answer, monitor.out_of_time()))


@dataclass(frozen=True, eq=False)
class _Induction:
    problem: Problem
    horizon: int
    options: Options
    see: Callable[[Stage], None] | None

    def run(self, monitor: Monitor, start: Saved) -> CriterionResult:
        """One pass backwards in time. Like its start, it has one error for all or one for each."""
        problem, policy, by_state = self.problem, self.problem.policy, start.is_by_state
        draws_by_time = policy is not None and policy.ranks is None and policy.n_times > 1
        needs_stages = self.see is not None or problem.varying is not None or draws_by_time
        if needs_stages or not is_worth_compiling(problem.operator, self.horizon, by_state):
            return self._by_stages(monitor, start)
        return self._compiled(monitor, start)

    def _by_stages(self, monitor: Monitor, start: Saved) -> CriterionResult:
        varying = self.problem.varying
        offsets = self.problem.operator.offsets if varying is None else varying.state_offsets
        schedule = np.zeros((self.horizon, len(offsets) - 1), rank_type(offsets))
        start.move_schedule_to(schedule)
        stages = bounded_stages(
            self._operator_at,
            start.time,
            start.values,
            self._first_tied,
            by_state=start.is_by_state,
            final_errors=start.errors,
        )
        for stage, own_rows in stages:
            rows = own_rows if varying is None else whole_rows(varying, stage.time, own_rows)
            if self.problem.policy is None:
                schedule[stage.time] = ranks_of(rows, offsets)
            if self.see is not None:
                self.see(stage)
            # Nothing is known of the values at time 0 until the last step.
            errors = _UNKNOWN if stage.time else stage.errors
            monitor.count(BackwardInduction.name, stage.values, rows, partial(max_abs, errors))
            if failure := self._paused(monitor, schedule, stage, start.is_by_state):
                break
        errors = np.where(stage.operator.nonterminal, errors, 0.0)
        answer = BoundedValues(stage.values, errors, rows, failure, stage.operator.comm)
        return CriterionResult(answer, schedule, stage.next_values)

    def _compiled(self, monitor: Monitor, start: Saved) -> CriterionResult:
        problem, policy, by_state = self.problem, self.problem.policy, start.is_by_state
        if policy is not None and policy.ranks is not None and policy.n_times > 1:
            operator, schedule, widest_tie = problem.operator, policy.ranks.copy(), None
        else:
            operator, widest_tie = self._at_all_times, self._widest_tie
            n_times = self.horizon if policy is None else 1
            schedule = np.zeros((n_times, operator.n_states), rank_type(operator.offsets))
        start.move_schedule_to(schedule)
        for reached in compiled_induction(
            operator,
            start.time,
            start.values,
            start.errors,
            schedule,
            widest_tie,
            monitor,
            by_state,
        ):
            if failure := self._paused(monitor, schedule, reached, by_state):
                break
        errors = np.where(operator.nonterminal, np.inf if failure else reached.errors, 0.0)
        rows = pairs_at(schedule[0], operator.offsets)
        answer = BoundedValues(reached.values, errors, rows, failure, operator.comm)
        return CriterionResult(answer, schedule, reached.next_values)

    def _paused(
        self, monitor: Monitor, schedule: Array, reached: Stage | Reached, by_state: bool
    ) -> str | None:
        """Save any checkpoint, and give the failure if the pass must end at this time.

        The schedule is then completed. The last checkpoint is that of time 1, since a result needs
        the values of that time too.
        """
        time, checkpoint = reached.time, monitor.checkpoint
        if not time:
            return None
        failure = monitor.why_stop()
        if checkpoint is not None and (failure or time == 1 or checkpoint.is_due()):
            planned = schedule[time:] if self.problem.policy is None else None
            errors = reached.errors if by_state else float(np.max(reached.errors))
            checkpoint.save(Saved(reached.values, time, errors, self.options.tolerance, planned))
        if not failure:
            return None
        if self.problem.policy is None:
            self._fill_unplanned(schedule, time)
        return f"{failure}, with {time:,} of the {self.horizon:,} decisions still to plan"

    def _fill_unplanned(self, schedule: Array, planned: int) -> None:
        """Repeat the earliest plan before it. Where it is not available, take the first action."""
        schedule[:planned] = schedule[planned]
        mdp = self.problem.varying
        if mdp is None or action_sets(mdp) is None:
            return
        firsts = mdp.state_offsets[:-1]
        for time in range(planned):
            rows = rows_at(mdp, time)
            first_rows = np.append(rows, -1)[np.searchsorted(rows, firsts)]
            wanted = firsts + schedule[planned]
            chosen = np.where(np.isin(wanted, rows), wanted, first_rows)
            schedule[time] = ranks_of(np.where(mdp.terminal, -1, chosen), mdp.state_offsets)

    def _operator_at(self, time: int) -> FactoredOperator:
        policy = self.problem.policy
        if self.problem.varying is None and (policy is None or policy.n_times == 1):
            return self._at_all_times
        operator = self.problem.operator_at(time)
        return operator if policy is None else operator.induced_by(policy.at_time(time))

    @cached_property
    def _at_all_times(self) -> FactoredOperator:
        operator, policy = self.problem.operator, self.problem.policy
        return operator if policy is None else operator.induced_by(policy)

    @cached_property
    def _widest_tie(self) -> float:
        """Ties may cost only part of the tolerance in all."""
        return float(self.options.allowed(np.zeros(()))) / (8 * self.horizon)

    def _first_tied(self, stage: Stage) -> Array:
        """The first rows that are within the rounding of the best."""
        check_finite(stage.size)
        width = tie_width(stage.errors, stage.values, stage.operator.rounding, self._widest_tie)
        return stage.operator.first_at_least(stage.q, stage.values - width)
