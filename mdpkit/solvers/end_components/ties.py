"""Preferring the first of tied actions at discount 1, where a tie can be a trap.

If waiting is free, it ties with going to the goal, since one can still go afterwards. But a policy
that always waits earns nothing. So a tied action is not taken if it closes such a loop.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.model.graphs.graph import EndComponents, Graph
from mdpkit.solvers.end_components.collapsed import solve_collapsed
from mdpkit.solvers.linear.markov_chain import MarkovChain
from mdpkit.solvers.methods.auto import Auto
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.sparse import MatrixOperator
from mdpkit.solvers.options import Options
from mdpkit.solvers.proofs.bounded import BoundedValues
from mdpkit.solvers.ties import FirstTied, first_tied, prefer_first
from mdpkit.solvers.transforms.zero_gain import ZeroGainComponents

_LOCAL_REPAIRS = 7
"""After this many, a repair undoes the changes in every state that can reach an idle class."""


def prefer_first_without_idling(
    operator: MatrixOperator,
    free: EndComponents,
    answer: BoundedValues,
    options: Options,
    monitor: Monitor,
    *,
    may_stay: bool = True,
) -> BoundedValues:
    """The answer with the first tied rows, wherever they keep its values.

    `free` has the zero-gain components, and `may_stay` says whether staying in one is allowed.
    """
    if answer.failure or not operator.has_choices:
        return answer
    staying_rows = free.inside if may_stay else np.zeros(operator.n_rows, bool)
    passed_over = operator.graph.self_loops
    if free.count and may_stay:
        # Waiting for ever is a fair choice in a state that is worth 0.
        is_zero = np.abs(answer.values) <= 2 * answer.errors
        passed_over = passed_over & ~(staying_rows & is_zero[operator.pair_states])
    first = first_tied(operator, answer, options, passed_over)
    if np.array_equal(first.policy_rows, answer.policy_rows):
        return answer
    if first.is_proved and not free.count:
        return replace(answer, policy_rows=first.policy_rows)

    is_finite = np.isfinite(answer.values)
    for repairs in range(_LOCAL_REPAIRS + 2):
        matrix = operator.policy_operator(np.where(is_finite, first.policy_rows, -1)).matrix
        chain = Graph.of_chain(matrix, operator.tuning)
        classes = chain.end_components()
        is_idle = _idle_states(operator, staying_rows, classes, first.policy_rows, answer)
        if monitor.out_of_time():  # A linear solve may have been cut short, and nothing checks it.
            break
        if not is_idle.any():
            ends = ~is_finite | classes.members
            earned_by = partial(_earned_until, operator, ends, answer, options, monitor)
            return prefer_first(answer, first, options, earned_by)
        is_undone = is_idle if repairs < _LOCAL_REPAIRS else chain.can_reach(is_idle)
        first = FirstTied(np.where(is_undone, answer.policy_rows, first.policy_rows), False)
    return answer


def _idle_states(
    operator: MatrixOperator,
    staying_rows: Array,
    classes: EndComponents,
    policy_rows: Array,
    answer: BoundedValues,
) -> Array:
    """The states of the recurrent classes in which a changed policy does not earn the values."""
    members = np.flatnonzero(classes.members)
    is_changed = classes.containing(members[policy_rows[members] != answer.policy_rows[members]])
    loses = classes.containing(members[~staying_rows[policy_rows[members]]])
    # Staying in a free class earns the values less their long-run mean in it.
    surely_worth = np.where(classes.members, answer.values - 2 * answer.errors, 0.0)
    falls_short = classes.containing(np.flatnonzero(surely_worth > 0))
    has_both_signs = falls_short & classes.containing(np.flatnonzero(surely_worth < 0))
    if (is_changed & ~loses & has_both_signs).any():
        chain = MarkovChain(operator, np.where(classes.members, policy_rows, -1))
        has_positive_mean = classes.members & (chain.mean(surely_worth) > 0)
        falls_short = classes.containing(np.flatnonzero(has_positive_mean))
    return classes.by_state(is_changed & (loses | falls_short))


def _earned_until(
    operator: MatrixOperator,
    ends: Array,
    answer: BoundedValues,
    options: Options,
    monitor: Monitor,
    policy_rows: Array,
) -> BoundedValues:
    """A policy's own totals, given that it earns the answer's values once it is in the `ends`."""
    is_finite = np.isfinite(answer.values)
    known = np.where(is_finite, answer.values, 0.0)
    chain = replace(
        operator.restricted(np.where(ends, -1, policy_rows)),
        terminal_values=np.where(ends | ~operator.nonterminal, known, 0.0),
    )
    if not chain.graph.can_reach(~chain.nonterminal).all():
        return replace(answer, errors=np.full(operator.n_states, np.inf))
    no_loops = ZeroGainComponents.without_rewards(chain, chain.graph.no_components())
    finer = options.for_subproblem(options.tolerance / 2)
    earned = solve_collapsed(chain, no_loops, Auto(), finer, monitor.aside(), known)
    return replace(earned, values=np.where(is_finite, earned.values, answer.values))
