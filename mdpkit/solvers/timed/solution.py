"""The `Solution` of a model in continuous time, from that of its equivalent."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, freeze
from mdpkit.model.criterion import Average
from mdpkit.model.policy import Policy
from mdpkit.model.states import States
from mdpkit.solvers.criteria.measures.one_by_one import Expectation
from mdpkit.solvers.linear.markov_chain import MarkovChain
from mdpkit.solvers.operators.of_models import operator_of
from mdpkit.solvers.solution import ConvergenceError, Iteration, Solution
from mdpkit.solvers.timed.equivalent import Equivalent
from mdpkit.solvers.timed.ties import real_ties
from mdpkit.solvers.timed.time_spent import TimeSpent


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class InContinuousTime(Solution):
    """A solution whose `visits` are lengths of time, and whose long run is per unit of time."""

    @cached_property
    def _in_the_long_run(self) -> tuple[Equivalent, Policy]:
        equivalent = Equivalent.of(self.mdp, Average())
        return equivalent, equivalent.policy_of(self.policy)

    @cached_property
    def _means(self) -> dict[str, Expectation]:
        from mdpkit.solvers.criteria.measures.expectations import long_run_means

        return long_run_means(self._in_the_long_run[1], self.tolerance)

    @cached_property
    def _time_spent(self) -> TimeSpent:
        raise NotImplementedError

    @cached_property
    def visits(self) -> Array:
        """The expected discounted time in each state. Under `average`, its share of the time."""
        return self._time_spent.by_state()

    def _whole_run(self) -> tuple[States, Array]:
        from mdpkit.solvers.linear.occupancy import long_run_occupancy

        spent = self._time_spent
        if np.isinf(spent.times).any():
            equivalent, policy = self._in_the_long_run
            spent = equivalent.time_spent(policy, long_run_occupancy(policy))
        return spent.by_variables() if spent.times.any() else (self.mdp.states, self.mdp.start)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LiftedSolution(InContinuousTime):
    """What is worked out only on demand comes from `inner`, the solution of the equivalent."""

    equivalent: Equivalent
    inner: Solution
    all_next_values: Array
    """`next_values`, with those of the hidden states too."""

    @cached_property
    def _time_spent(self) -> TimeSpent:
        return self.equivalent.time_spent(self.inner.policy, self.inner.visits)

    @cached_property
    def _expectations(self) -> dict[str, Expectation]:
        return self.inner._expectations

    @cached_property
    def _q(self) -> Array:
        """An action is taken until the next decision, even if no state changes meanwhile."""
        ending, jumps, inner = self.equivalent.ending, self.equivalent.jumps, self.inner
        ahead = ending.sign * self.all_next_values[: ending.n_states]
        with np.errstate(all="ignore"):
            if not ending.is_average:
                return np.asarray(jumps.reward.means + jumps.weights @ ahead)[: self.mdp.n_pairs]
            gains = ending.sign * inner.values[ending.pair_states]
            q = jumps.reward.means - jumps.times * gains + jumps.weights @ ahead
        return np.where(np.isnan(inner._q), np.nan, q)[: self.mdp.n_pairs]

    def _tied_until(self, n_states: int) -> Array:
        """Beside a fast self-loop all Q values are close, so the equivalent's tell the ties."""
        return real_ties(self.inner, self.inner._tied_until(n_states))


def solved_through(
    equivalent: Equivalent, solve: Callable[[], Solution], followed: Policy | None = None
) -> Solution:
    """Lift the solution that `solve` finds for the equivalent, be it that of an error.

    `followed` is the user's policy, if one is evaluated.
    """
    try:
        return _lifted(equivalent, solve(), followed)
    except ConvergenceError as missed:
        raise ConvergenceError(str(missed), _lifted(equivalent, missed.result, followed)) from None


def _lifted(equivalent: Equivalent, inner: Solution, followed: Policy | None) -> Solution:
    mdp, shown = equivalent.timed, slice(equivalent.timed.n_states)

    def policy_of(policy: Policy) -> Policy:
        return equivalent.lift_policy(policy) if followed is None else followed

    next_values = _bias(equivalent, inner) if mdp.is_average else inner.next_values
    same = {field.name: getattr(inner, field.name) for field in fields(Solution)}
    own: dict[str, Any] = {
        "mdp": mdp,
        "values": inner.values[shown],
        "errors": inner.errors[shown],
        "policy": policy_of(inner.policy),
        "next_values": freeze(next_values[shown]),
        "next_errors": inner.next_errors[shown] / equivalent.steps_per_time,
        "history": tuple(
            Iteration(each.values[shown], policy_of(each.policy), each.error_bound)
            for each in inner.history
        ),
    }
    return LiftedSolution(
        **(same | own), equivalent=equivalent, inner=inner, all_next_values=next_values
    )


def _bias(equivalent: Equivalent, inner: Solution) -> Array:
    """The `h` with `h = reward - gain * time + E[h]` whose mean over the time is 0."""
    model, times = equivalent.model, equivalent.jumps.times
    bias = inner.next_values / equivalent.steps_per_time
    if times.all() or np.isnan(bias).any():
        return bias
    # Time was moved to the instant transitions, which keeps the gain but not the bias.
    policy, shares = inner.policy, times / equivalent.scales

    def by_state(by_pair: Array) -> Array:
        return np.bincount(model.pair_states, policy.weights_at() * by_pair)

    chain = operator_of(model).induced_by(policy)
    process = MarkovChain(chain, chain.row_limits[0])
    excess = by_state(model.sign * model.rewards) - inner.values * by_state(shares)
    bias = process.bias(excess) / equivalent.steps_per_time
    return bias - process.mean(bias * by_state(shares))
