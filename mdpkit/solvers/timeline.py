"""Under a horizon, each state at the time when it occurs.

If a variable counts the weeks, week 10 is only ever met at time 10. What one would do in it at time
0 is then of no interest, and is often another action.
"""

from collections.abc import Callable, Container
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.model.time_varying import spread
from mdpkit.solvers.criteria.finite_horizon import solve_finite_horizon
from mdpkit.solvers.criteria.problem import Problem
from mdpkit.solvers.logit import soft_induction
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.of_models import solving
from mdpkit.solvers.options import Options
from mdpkit.solvers.proofs.horizon import Stage


class TimedValues(NamedTuple):
    """Each state's value and error, and each row's Q value, at the state's own time. In rewards."""

    values: Array
    errors: Array
    q: Array


def only_times(mdp: MDP) -> Array | None:
    """The one time at which each state can occur, or None if a decision can come at several.

    A state that is first met when the horizon ends has that time. One that is terminal or never
    met has time 0.
    """
    if mdp.horizon is None or mdp.initial is None:
        return None
    times, now, comm = np.full(mdp.n_states, -1), np.flatnonzero(mdp.initial), mdp.comm
    for time in range(mdp.horizon + 1):
        now = now[~mdp.terminal[now]]
        is_new = times[now] < 0
        if time < mdp.horizon and not comm.all(is_new.all()):
            return None
        times[now[is_new]] = time
        if not comm.any(len(now)) or time == mdp.horizon:
            break
        now = mdp.at_time(time).successors(now)
    has_later_decision = comm.any(((times > 0) & (times < mdp.horizon)).any())
    return np.maximum(times, 0) if has_later_decision else None


def policy_at(policy: Policy, times: Array) -> Policy:
    """The policy that always does in each state what this one does at that state's time."""
    if policy.n_times == 1:
        return policy
    rows = np.minimum(times, policy.n_times - 1)
    if policy.ranks is None:
        row_times = rows[policy.mdp.pair_states]
        weights = np.zeros(policy.mdp.n_pairs)
        for time in np.unique(row_times).tolist():
            np.copyto(weights, policy.weights_at(time), where=row_times == time)
        return Policy(policy.mdp, weights=weights)
    return Policy(policy.mdp, policy.ranks[rows, np.arange(len(times))][np.newaxis])


def values_at(mdp: MDP, policy: Policy | None, times: Array, tolerance: float) -> TimedValues:
    """Repeat the backward induction, for this policy or the best, keeping only these times."""
    assert mdp.horizon is not None
    kept = TimedValues(
        mdp.horizon_values.copy(), np.zeros(mdp.n_states), np.full(mdp.n_pairs, np.nan)
    )
    row_times = times[mdp.pair_states]

    def keep(stage: Stage) -> None:
        is_now = times == stage.time
        np.copyto(kept.values, stage.values, where=is_now)
        np.copyto(kept.errors, stage.errors, where=is_now)
        q = spread(mdp, stage.time, stage.q, np.nan)
        np.copyto(kept.q, q, where=row_times == stage.time)

    used = np.concatenate(mdp.comm.gather(np.unique(times)))
    repeat_induction(mdp, policy, tolerance, keep, set(used.tolist()))
    return kept


def repeat_induction(
    mdp: MDP,
    policy: Policy | None,
    tolerance: float,
    see: Callable[[Stage], None],
    times: Container[int],
) -> None:
    """Repeat the backward induction, for this policy or the best, and show some times' stages.

    Each has the Q values of all the rows that are available then, and not only the policy's.
    """
    assert mdp.horizon is not None
    with solving(mdp.at_time(0)) as operator:
        problem = Problem.of(mdp, operator, policy)

        def show(stage: Stage) -> None:
            if stage.time not in times:
                return
            if policy is not None:
                stage = stage._replace(q=problem.operator_at(stage.time).q(stage.next_values))
            see(stage)

        if mdp.question.logit is None:
            solve_finite_horizon(problem, mdp.horizon, Options(tolerance), Monitor(), show)
        else:
            soft_induction(mdp, problem, Options(tolerance), Monitor(), show)
