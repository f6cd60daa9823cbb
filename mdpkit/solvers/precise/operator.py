"""The Bellman operator on decimals. Its arithmetic has the digits of the current context."""

from dataclasses import dataclass
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, getcontext
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import Array, first_in_rows, owners_of, ranges, reduce_rows
from mdpkit.solvers.operators.sparse import MatrixOperator
from mdpkit.solvers.rounding import decimal_error, inflated, relative_error

ZERO, ONE = Decimal(0), Decimal(1)
GUARD_DIGITS = 7
"""Errors are overstated by this many digits, so that a long elimination's rounding is far below."""

_as_decimals = np.frompyfunc(Decimal.from_float, 1, 1)


def decimals(floats: Array) -> Array:
    """Exactly these numbers."""
    return np.asarray(_as_decimals(floats))


def with_digits(digits: int) -> Context:
    """A context for `localcontext`, which owes nothing to the settings of the calling program."""
    return Context(prec=digits, Emin=MIN_EMIN, Emax=MAX_EMAX, clamp=0, traps=[])


class Advantages(NamedTuple):
    """By row, `reward + discount * E[V] - V(s)`, and how far the true model's can be from that."""

    values: Array
    errors: Array


@dataclass(frozen=True, eq=False)
class PreciseOperator:
    """The problem of `floats`, at the discount `1 - leak`. Make one for each number of digits."""

    floats: MatrixOperator
    leak: Decimal

    @cached_property
    def rewards(self) -> Array:
        return decimals(self.floats.rewards)

    @cached_property
    def largest_reward(self) -> Decimal:
        return largest(self.rewards)

    @cached_property
    def terminal_values(self) -> Array:
        return decimals(self.floats.terminal_values)

    @cached_property
    def weights(self) -> Array:
        """The entries of the matrix, with each row scaled so that it sums to the discount."""
        matrix = self.floats.matrix
        entries = decimals(matrix.data)
        scales = (1 - self.leak) / np.add.reduceat(entries, matrix.indptr[:-1])
        return np.asarray(entries * np.repeat(scales, np.diff(matrix.indptr)))

    @cached_property
    def _reward_errors(self) -> Array:
        errors = self.floats.reward_errors
        return decimals(np.zeros(self.floats.n_rows) if errors is None else errors)

    def advantages(self, values: Array, rows: Array | None = None) -> Advantages:
        """Those of these rows, or of all. Their errors include what a derived problem inherits."""
        floats, matrix = self.floats, self.floats.matrix
        rows = np.arange(floats.n_rows) if rows is None else rows
        lengths = matrix.indptr[rows + 1] - matrix.indptr[rows]
        entries, firsts = ranges(matrix.indptr[rows], lengths), np.cumsum(lengths) - lengths
        own, rewards = values[floats.pair_states[rows]], self.rewards[rows]
        terms = self.weights[entries] * (values[matrix.indices[entries]] - np.repeat(own, lengths))
        advantages = rewards + np.add.reduceat(terms, firsts) - self.leak * own

        size = max(largest(values), self.largest_reward)
        digits = getcontext().prec - GUARD_DIGITS
        rounding = decimal_error(floats.expectation_roundings, digits) * size
        errors = self._reward_errors[rows] + rounding
        if floats.inherited_roundings:
            # A rounding counts twice: in its own entry, and in its row's sum.
            share = Decimal(inflated(relative_error(2 * floats.inherited_roundings)))
            errors += share * np.add.reduceat(np.abs(terms), firsts)
        return Advantages(advantages, errors)

    def policy_rewards(self, policy_rows: Array) -> Array:
        """By state, the reward of the policy's row, or else the terminal value."""
        return np.where(policy_rows >= 0, self.rewards[policy_rows], self.terminal_values)

    def best(self, by_row: Array) -> tuple[Array, Array]:
        """Each state's largest item and its first row with that. A terminal state has 0 and -1."""
        offsets = self.floats.offsets
        best = reduce_rows(np.maximum, by_row, offsets, ZERO)
        return best, first_in_rows(by_row >= best[owners_of(offsets)], offsets)


def largest(items: Array) -> Decimal:
    """The largest magnitude."""
    return Decimal(max(items.max(), -items.min()))
