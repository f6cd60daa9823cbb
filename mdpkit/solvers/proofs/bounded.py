"""What a proof gives, and the checks on what it is given."""

from dataclasses import dataclass

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.communicator import ALONE, Communicator
from mdpkit.solvers.operators.base import Operator


@dataclass(frozen=True, eq=False)
class BoundedValues:
    """Both the optimal values and those of the policy are within `errors` of `values`.

    Once `ties` has changed the policy, its own values are proved only to within the tolerance.
    """

    values: Array
    errors: Array
    policy_rows: Array
    failure: str | None = None
    """Why the tolerance was not reached. The bounds hold all the same."""
    comm: Communicator = ALONE
    """The ranks, of whose states the arrays cover only this one's."""


def pinned(operator: Operator, values: Array, at_terminal: Array | None = None) -> Array:
    """The values with the right ones in the terminal states, as every bound assumes.

    Those are the operator's terminal values, unless `at_terminal` gives others.
    """
    if values.shape != (operator.n_states,):
        raise ValueError(
            f"there must be {operator.n_states} values, not an array of {values.shape}"
        )
    right = operator.terminal_values if at_terminal is None else at_terminal
    terminal = np.flatnonzero(~operator.nonterminal)
    if values.dtype == float and np.array_equal(values[terminal], right[terminal]):
        return values
    return np.where(operator.nonterminal, values.astype(float), right)


def checked_policy(operator: Operator, policy_rows: Array) -> Array:
    """The rows, if each is one of its own state's and every terminal state has -1."""
    first, last = operator.row_limits
    if ((policy_rows < first) | (policy_rows > last)).any():
        raise ValueError("a policy must take one of its own rows in each state that has any")
    return policy_rows


def unproved(operator: Operator, values: Array) -> BoundedValues:
    """These values with an infinite error, and with each state's first row."""
    errors = np.where(operator.nonterminal, np.inf, 0.0)
    return BoundedValues(values, errors, operator.row_limits[0], comm=operator.comm)
