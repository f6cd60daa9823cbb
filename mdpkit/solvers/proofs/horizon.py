"""Backward induction with its rounding carried along, which is its own proof.

`V_t = T V_(t+1)` is exact but for rounding. So the error at time `t` is that of one backup, plus
the discount times the error at `t + 1`. The policy is chosen by someone else. Whatever its rows
give up against the best ones is added, so that the bound covers the policy's values as well.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import Array, freeze, max_abs
from mdpkit.solvers.operators.base import Operator
from mdpkit.solvers.proofs.bounded import checked_policy


class Stage(NamedTuple):
    """What is known of one time."""

    time: int
    operator: Operator
    q: Array
    values: Array
    size: float
    """The largest magnitude of the values."""
    errors: Array
    """One number for all states, or one for each."""
    next_values: Array


def bounded_stages(
    problem_at: Callable[[int], Operator],
    horizon: int,
    final_values: Array,
    choose: Callable[[Stage], Array],
    *,
    by_state: bool,
    final_errors: float | Array = 0.0,
) -> Iterator[tuple[Stage, Array]]:
    """Each time's stage and policy rows, from the last time to the first.

    `choose` gives the rows from a stage, whose arrays it cannot change. Errors `by_state` cost
    three times as much, and keep one huge value from blurring the states that avoid it.
    `final_errors` are those of the final values, if they come from an earlier induction.
    """
    values, size = final_values, max_abs(final_values)
    errors = np.full(len(values) if by_state else 1, final_errors)
    for time in reversed(range(horizon)):
        operator, next_values = problem_at(time), values
        next_size = operator.comm.max(size)
        q = freeze(operator.q(next_values))
        values = freeze(operator.best(q, operator.terminal_values))
        size = operator.comm.max_abs(values)
        if by_state:
            row_errors = q_errors(operator, q, next_values, errors)
            errors = operator.best(q - np.repeat(values, operator.row_counts) + row_errors)
        else:
            noise = operator.rounding * max(size, next_size) + operator.largest_reward_error
            errors = operator.discount * errors + noise
        stage = Stage(time, operator, q, values, size, freeze(errors), next_values)
        policy_rows = checked_policy(operator, choose(stage))
        given_up = values - operator.chosen(q, policy_rows, operator.terminal_values)
        if by_state:
            errors = np.maximum(errors, given_up + operator.chosen(row_errors, policy_rows))
        else:
            errors = errors + operator.comm.max_abs(given_up)
        # This compounds over the times, so it covers the bound's own rounding and no more.
        errors *= 1 + 2 * operator.rounding
        yield Stage(time, operator, q, values, size, freeze(errors), next_values), policy_rows


def q_errors(operator: Operator, q: Array, next_values: Array, next_errors: Array) -> Array:
    """For each row, the rounding of its Q value and the error that it inherits."""
    onward = operator.rounding * np.abs(next_values) + operator.discount * next_errors
    errors: Array = operator.rounding * np.abs(q) + operator.expected(onward)
    if operator.reward_errors is not None:
        errors += operator.reward_errors
    return errors
