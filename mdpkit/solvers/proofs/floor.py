"""Showing from one backup that a policy earns at least a floor `L`.

If `reward + discount * E[L] >= L(s)` for the policy's row in every state, its values are at least
`L`.
"""

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.solvers.operators.base import Operator


def states_keeping(operator: Operator, floor: Array, policy_rows: Array) -> Array:
    """Whether the policy's row keeps the floor in each state. This is quick, and may miss some."""
    noise = operator.rounding * operator.comm.max_abs(floor) + operator.largest_reward_error
    return np.asarray(operator.q_of(policy_rows, floor) >= floor + 2 * noise)


def rows_keeping(operator: Operator, floor: Array, rows: Array) -> Array:
    """Whether each of these rows, which are in rising order, keeps the floor."""
    candidates = operator.restricted(rows)
    advantages, errors = candidates.advantages(floor)
    if candidates.reward_errors is not None:
        errors += candidates.reward_errors
    return np.greater_equal(advantages, errors)
