"""The result of `solve` and `evaluate`, in the user's own terms."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, pieces
from mdpkit.base.batches import Batch
from mdpkit.base.text import counted
from mdpkit.model.criterion import Average, CriterionName, Objective
from mdpkit.model.display import Displayed, Style
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.model.records import OwnTimes, StateTable
from mdpkit.model.states import Name, States
from mdpkit.model.time_varying import spread
from mdpkit.solvers.criteria.measures.reported import Measured
from mdpkit.solvers.monitor import Decision
from mdpkit.solvers.operators.of_models import operator_of
from mdpkit.solvers.saving import Saveable
from mdpkit.solvers.ties import tie_floor


@dataclass(frozen=True, eq=False)
class Iteration:
    """The values and policy after one iteration, and the bound that stopping there gives."""

    values: Array
    policy: Policy
    error_bound: float


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Measured, Displayed, Saveable):
    """Values with proven errors, and a policy.

    Arrays are in the order of `mdp.states`. Values are costs if the model's objective is cost.

    Attributes:
        mdp: The model.
        values: Under a horizon, those at time 0. Under `average`, the gains.
        errors: A proven bound on each value's error.
        policy: An optimal policy, or the one that was evaluated.
        method: The method's name. For `auto`, that of the method with which it ended.
        iterations: How many the method made.
        tolerance: The tolerance that was asked for.
        converged: Whether that was met. If not, this came with a `ConvergenceError`.
        relaxed: Whether rounding allowed it to be met only relative to the largest value.
        is_optimal: True from `solve`, and false from `evaluate`.
        next_values: What Q values look ahead to: the values, but those at time 1 under a horizon,
            and the bias under `average`.
        next_errors: The errors by which ties are told.
        history: Each iteration, if that was asked for.
        decisions: What the solve chose as it went, and why.
        times: In the result of `at_own_times`, the time at which each state is given.
        known_q: In that result, the Q values in rewards.
        prices: From a solve with constraints, the shadow price of each. See `constraints`.
    """

    mdp: MDP
    values: Array
    errors: Array
    policy: Policy
    method: str
    iterations: int
    tolerance: float
    converged: bool
    relaxed: bool
    is_optimal: bool
    next_values: Array
    next_errors: Array
    history: tuple[Iteration, ...] = ()
    decisions: tuple[Decision, ...] = ()
    times: Array | None = None
    known_q: Array | None = None
    prices: Mapping[str, float] | None = None

    @property
    def criterion(self) -> CriterionName:
        """The name of the model's criterion."""
        return self.mdp.criterion.name

    @property
    def objective(self) -> Objective:
        """Whether the values are rewards or costs."""
        return self.mdp.objective

    @property
    def states(self) -> States:
        """The model's states."""
        return self.mdp.states

    @property
    def parameters(self) -> Mapping[str, Any]:
        """The overrides of its parameters and data with which the model was loaded."""
        return self.mdp.parameters

    @cached_property
    def error_bound(self) -> float:
        """A proven bound on the largest absolute error of any finite value."""
        return self.mdp.comm.max_abs(self.errors)

    @cached_property
    def initial_value(self) -> float | None:
        """The expected value at the start. None without `initial`, or if inf meets -inf."""
        return None if self.mdp.initial is None else self.mean_over(self.mdp.initial)

    @property
    def answer(self) -> float | bool | None:
        """The answer to a PRISM property: a number, or true or false.

        It is None for any other model, for a policy that was evaluated, and if the tolerance was
        missed. It is also None where the initial states differ, and `answer_range` has their ends.
        """
        return self.initial_value if self._has_answer and self.answer_range is None else None

    @property
    def answer_range(self) -> tuple[float, float] | None:
        """For a PRISM property, the least and the greatest initial value, if those differ."""
        if not self._has_answer:
            return None
        values, errors = (each[self.mdp.start > 0] for each in (self.values, self.errors))
        are_different = (values + errors).min() < (values - errors).max()
        return (float(values.min()), float(values.max())) if are_different else None

    @property
    def _has_answer(self) -> bool:
        return self.mdp.has_relative_tolerance and self.is_optimal and self.converged

    def mean_over(self, probabilities: Array) -> float | None:
        """The expected value of a random state, or None if that mixes inf and -inf.

        Args:
            probabilities: One for each state.
        """
        possible = np.flatnonzero(probabilities)
        values, comm = self.values[possible], self.mdp.comm
        if comm.any((values == np.inf).any()) and comm.any((values == -np.inf).any()):
            return None
        return comm.sum(float(probabilities[possible] @ values))

    @property
    def bias(self) -> Array | None:
        """Under `average`, the policy's bias, whose long-run mean is 0 from every state."""
        criterion = self.mdp.criterion
        return self.next_values if isinstance(criterion, Average) and criterion.needs_bias else None

    # One state at a time

    def value(self, state: object) -> float:
        """The value of a state.

        Args:
            state: Its name, or a dict of its variables.
        """
        return float(self.values[self.mdp.states.index(state)])

    def action(self, state: object, time: int = 0) -> Name | dict[Name, float] | None:
        """The policy's action, or its probabilities. None where there is nothing to choose from.

        Args:
            state: Its name, or a dict of its variables.
            time: Under a horizon, the number of decisions that have gone before.
        """
        return self.policy.action(state, time)

    def choices(self, state: object, time: int = 0) -> dict[str, Any] | None:
        """The values that the action chooses, such as `{"units": 4}`. See `Policy.choices`.

        Args:
            state: Its name, or a dict of its variables.
            time: Under a horizon, the number of decisions that have gone before.
        """
        return self.policy.choices(state, time)

    def q(self, state: object) -> dict[Name, float]:
        """For each action, the value of taking it now and following the policy afterwards.

        Args:
            state: Its name, or a dict of its variables.
        """
        return self._q_at(self.mdp.states.index(state))

    def ties(self, state: object) -> list[Name]:
        """The other actions that are as good, as far as the solve can tell.

        Args:
            state: Its name, or a dict of its variables.
        """
        index = self.mdp.states.index(state)
        flags = zip(self.mdp.actions_of(index), self.tied[self._rows_of(index)], strict=True)
        return [action for action, is_tied in flags if is_tied]

    def _q_at(self, index: int) -> dict[Name, float]:
        if not self.mdp.has_actions:
            return {}
        own = (self.mdp.sign * self._q[self._rows_of(index)] + 0.0).tolist()
        pairs = zip(self.mdp.actions_of(index), own, strict=True)
        return {action: q for action, q in pairs if not math.isnan(q)}

    def _rows_of(self, index: int) -> slice:
        return slice(*self.mdp.state_offsets[index : index + 2])

    # Q values and ties, by row of the model

    @cached_property
    def q_values(self) -> Array:
        """For each row of `mdp.transitions`, the value of taking it now and the policy afterwards.

        An action that changes the gain, or that leads to both inf and -inf, has the worst value
        here, and none in `q`. So has one that is not available at time 0.
        """
        return self.mdp.sign * np.where(np.isnan(self._q), -np.inf, self._q) + 0.0

    @cached_property
    def _q(self) -> Array:
        """In rewards, and NaN where an action has no Q value."""
        if self.known_q is not None:
            return self.known_q
        operator = operator_of(self.mdp.at_time(0))
        with np.errstate(all="ignore"):
            q = operator.q(self.mdp.sign * self.next_values)
        if not self.mdp.is_average:
            return spread(self.mdp, 0, q, np.nan)
        from mdpkit.solvers.criteria.best_bias import keeps_gain

        gains = self.mdp.sign * self.values
        q -= np.repeat(gains, operator.row_counts)
        q[~keeps_gain(operator, gains, self.errors)] = np.nan
        return q

    @cached_property
    def tied(self) -> Array:
        """For each row, whether it is passed over although it may be as good as the best."""
        return self._tied_until(self.mdp.n_states)

    @property
    def _is_greedy(self) -> bool:
        """Whether the policy takes an action with the best Q value in every state."""
        question = self.mdp.question
        return self.is_optimal and not question.constraints and question.logit is None

    def _tied_until(self, n_states: int) -> Array:
        """The start of `tied`, for the rows of the first states, at the cost of only those."""
        mdp, operator = self.mdp, operator_of(self.mdp.at_time(0))
        offsets = mdp.state_offsets[: n_states + 1]
        n_rows = offsets[-1]
        tied = np.zeros(n_rows, bool)
        if not (self._is_greedy and self.converged):
            return tied
        with np.errstate(all="ignore"):
            needs_all = mdp.is_average or mdp.depends_on_time or self.known_q is not None
            if needs_all or mdp.comm.all(n_states >= mdp.n_states):
                q = self._q[:n_rows]
            else:
                q = operator.restricted(np.arange(n_rows)).q(mdp.sign * self.next_values)
            for states in pieces(n_states):  # Only `q` is held for all rows at once.
                edges = offsets[states.start : states.stop + 1]
                rows = slice(edges[0], edges[-1])
                own = np.where(np.isnan(q[rows]), -np.inf, q[rows])
                best = operator.kernels.best(edges - edges[0], own, 0.0)
                floor = tie_floor(operator, best, self.next_errors[:n_states][states])
                tied[rows] = own >= np.repeat(floor, np.diff(edges))
                if mdp.is_average:
                    tied[rows] &= np.isfinite(own)
        if self.times is not None:
            tied &= np.repeat(self.times[:n_states] != mdp.horizon, np.diff(offsets))
        chosen = self.policy.pairs()[:n_states]
        tied[chosen[chosen >= 0]] = False
        return tied

    # Under a horizon

    def at_own_times(self) -> Solution:
        """Each state at the only time when it can occur. For a model without such times, itself."""
        return self._at_own_times or self

    @cached_property
    def _at_own_times(self) -> Solution | None:
        if self.mdp.horizon is None or self.times is not None or not self.converged:
            return None
        from mdpkit.solvers.timeline import only_times

        times = only_times(self.mdp)
        return None if times is None else self.at_times(times)

    def at_times(self, times: Array) -> Solution:
        """Under a horizon, each state at a time of its own. This repeats the backward induction.

        Args:
            times: A time for each state.
        """
        from mdpkit.solvers.timeline import policy_at, values_at

        timed = values_at(self.mdp, None if self._is_greedy else self.policy, times, self.tolerance)
        return replace(
            self,
            values=self.mdp.sign * timed.values + 0.0,
            errors=timed.errors,
            next_errors=timed.errors,
            policy=policy_at(self.policy, times),
            times=times,
            known_q=timed.q,
        )

    # As plain data

    @property
    def visits_heading(self) -> str:
        """What tables and files call `visits`."""
        if self.mdp.is_average:
            return "share"
        return "visits" if self.mdp.timing is None else "time_spent"

    def state_table(
        self, figures: dict[str, Array], with_q: bool, most: int | None, style: Style = "file"
    ) -> StateTable:
        """The result by state, from which tables, files and frames are made.

        Args:
            figures: Further numbers to give, by name and state.
            with_q: Whether to give the Q values.
            most: How many of the first states to give, or None for all.
            style: How to give states and actions.
        """
        mdp, timed = self.mdp, self.at_own_times()
        if self.bias is not None:
            figures = {"bias": self.bias} | figures
        if most is not None:
            most = max(0, most - mdp.state_indices.start)
        count = mdp.n_states if most is None else min(most, mdp.n_states)
        own = None if timed.times is None else OwnTimes(timed.times, timed.values, timed.policy)
        tied = self._tied_until(count) if self.is_optimal else None
        q = None
        if with_q:
            q = mdp.sign * self._q[: mdp.state_offsets[count]] + (0 if mdp.has_actions else np.nan)
        return StateTable(self.policy, self.values, figures, own, tied, q, most, style)

    def flat_table(self, most: int | None = None) -> Batch:
        """A row of a data frame for each state.

        Args:
            most: How many of the first states to give, or None for all.
        """
        figures = {} if self.is_optimal else {self.visits_heading: self.visits}
        return self.state_table(figures, False, most, "python").flat_table()

    def __repr__(self) -> str:
        facts = [counted(self.mdp.n_all_states, "state"), str(self.mdp.criterion)]
        facts.append(f"{self.method} in {counted(self.iterations, 'iteration')}")
        if self.initial_value is not None:
            facts.append(f"initial_value={self.initial_value:.10g}")
        facts.append(f"error_bound={self.error_bound:.2g}")
        if self.relaxed:
            facts.append("relaxed")
        if not self.converged:
            facts.append("NOT CONVERGED")
        return f"<Solution: {', '.join(facts)}>"


class ConvergenceError(RuntimeError):
    """The tolerance was not reached. `result` is the best so far, with its own proven bound."""

    def __init__(self, message: str, result: Solution) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.result)


def converged(solution: Solution, failure: str | None) -> Solution:
    """The solution, or if there is a failure, raise `ConvergenceError` with it."""
    if failure:
        missed = f"the tolerance {solution.tolerance:g} was not reached: {failure}"
        raise ConvergenceError(f"{missed}; the error bound is {solution.error_bound:.3g}", solution)
    return solution
