"""The operator protocol: all that a method or a proof may ask of a problem.

A new kind of operator, such as one that never stores its matrix, subclasses `Operator` and gives
the four abstract members. Everything else has a default that is built on those.

An operator may have only one rank's share of the states. Arrays by state or by row are then that
share too, and whatever is worked out over all states goes through `operator.comm`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from mdpkit.base.arrays import Array, Matrix, freeze, index_type, max_abs, owners_of, pieces
from mdpkit.base.communicator import ALONE, Communicator
from mdpkit.base.limits import DEFAULT_LIMITS, Limits
from mdpkit.base.tuning import DEFAULT_TUNING, Tuning
from mdpkit.solvers.kernels.numpy_backend import Kernels
from mdpkit.solvers.rounding import backup_error


@dataclass(frozen=True, eq=False)
class Backup:
    """One application of the Bellman operator: `new_values = T values`, by the `greedy_rows`."""

    values: Array
    new_values: Array
    greedy_rows: Array
    comm: Communicator = ALONE

    @cached_property
    def residual(self) -> Array:
        """The Bellman residual, `T V - V`."""
        return np.asarray(self.new_values - self.values)

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The least and the largest residual."""
        low, high = self.residual.min(initial=np.inf), self.residual.max(initial=-np.inf)
        return self.comm.min(float(low)), self.comm.max(float(high))

    @property
    def span(self) -> float:
        """The largest residual less the least, which adding a constant to V barely changes."""
        low, high = self.extremes
        return high - low

    @property
    def residual_norm(self) -> float:
        """The largest absolute residual."""
        low, high = self.extremes
        return max(high, -low)

    @cached_property
    def relative_residual(self) -> float:
        """The largest absolute residual, relative to its state's value where that is above 1."""
        by_piece = (
            max_abs(self.residual[piece] / np.maximum(1.0, np.abs(self.new_values[piece])))
            for piece in pieces(len(self.new_values))
        )
        return self.comm.max(max(by_piece, default=0.0))

    @cached_property
    def size(self) -> float:
        """A bound on the magnitude of `values` and `new_values`."""
        return self.comm.max_abs(self.new_values) + self.residual_norm


class Size(NamedTuple):
    """How large a problem is."""

    n_states: int
    n_rows: int
    n_entries: int


@dataclass(frozen=True, eq=False)
class Operator(ABC):
    """The Bellman operator `(T V)(s) = max over the rows of s of (reward + discount * E[V])`.

    A state without rows is terminal, and `T` gives it its terminal value. The arrays are read-only,
    so that a method cannot change the problem that is then proved.
    """

    offsets: Array
    """State `s` owns the rows `offsets[s]:offsets[s + 1]`."""
    rewards: Array
    """By row."""
    discount: float
    terminal_values: Array
    """By state, and 0 where it is not terminal."""
    _: KW_ONLY
    reward_errors: Array | None = None
    """For a problem that was derived from another, how far each reward may be from the true one."""
    kernels: Kernels = field(default_factory=Kernels)
    tuning: Tuning = DEFAULT_TUNING
    limits: Limits = DEFAULT_LIMITS

    def __post_init__(self) -> None:
        for name in ("offsets", "rewards", "terminal_values", "reward_errors"):
            array = getattr(self, name)
            if array is not None and array.flags.writeable:
                object.__setattr__(self, name, freeze(array.view()))

    # What each kind of operator provides

    @abstractmethod
    def expected(self, values: Array) -> Array:
        """For each row, the expected value of the next state."""

    @abstractmethod
    def restricted(self, rows: Array) -> Self:
        """The problem with only these rows, which are in rising order. Any -1 is left out."""

    @property
    @abstractmethod
    def n_entries(self) -> int:
        """About how many multiplications `expected` takes."""

    @property
    @abstractmethod
    def expectation_roundings(self) -> int:
        """The most floating-point operations between the true model and a result of `expected`."""

    def _with_rows(self, rows: Array, **transitions: Any) -> Self:
        """For `restricted`: a copy with these rows' rewards, and with the given new transitions."""
        rows_before = np.zeros(self.n_rows + 1, index_type(self.n_rows))
        rows_before[1:][rows] = 1
        np.cumsum(rows_before, out=rows_before)
        return replace(
            self,
            offsets=rows_before.take(self.offsets).astype(np.intp),
            rewards=self.rewards[rows],
            reward_errors=None if self.reward_errors is None else self.reward_errors[rows],
            **transitions,
        )

    # Its shape

    @property
    def comm(self) -> Communicator:
        """The ranks among which the states are divided."""
        return ALONE

    @property
    def whole(self) -> Size:
        """The size on all the ranks together, by which they make the same choices."""
        return Size(self.n_states, self.n_rows, self.n_entries)

    @property
    def n_states(self) -> int:
        return len(self.terminal_values)

    @property
    def n_rows(self) -> int:
        return len(self.rewards)

    @cached_property
    def row_counts(self) -> Array:
        """The number of rows of each state."""
        return freeze(np.diff(self.offsets).astype(index_type(self.n_rows)))

    @cached_property
    def nonterminal(self) -> Array:
        """Whether each state has rows."""
        return freeze(self.row_counts > 0)

    @cached_property
    def row_limits(self) -> tuple[Array, Array]:
        """Each state's first and last row, or -1 for both if it is terminal."""
        first, last = np.where(self.nonterminal, [self.offsets[:-1], self.offsets[1:] - 1], -1)
        return freeze(first), freeze(last)

    @property
    def pair_states(self) -> Array:
        """The state of each row."""
        return owners_of(self.offsets)

    @cached_property
    def has_choices(self) -> bool:
        """False for a Markov reward process, such as the one that a policy induces."""
        return bool(self.row_counts.max(initial=0) > 1)

    @cached_property
    def rounding(self) -> float:
        """The error of a computed Q value, relative to the largest of it and `|V|`."""
        return backup_error(self.expectation_roundings)

    @cached_property
    def largest_reward_error(self) -> float:
        return 0.0 if self.reward_errors is None else max_abs(self.reward_errors)

    # Backups

    def q(self, values: Array) -> Array:
        """For each row, `reward + discount * E[V]`."""
        return np.asarray(self.rewards + self.discount * self.expected(values))

    def q_of(self, policy_rows: Array, values: Array) -> Array:
        """`T_policy V` just once, for which `policy_operator` might prepare too much."""
        return self.chosen(self.q(values), policy_rows, self.terminal_values)

    def backup(self, values: Array) -> Backup:
        """`T V`, in the fastest way that there is. It may use what earlier calls have found."""
        return self.full_backup(values)

    def full_backup(self, values: Array) -> Backup:
        """`T V` from the problem and `values` alone, as a proof needs it."""
        return self.backup_of_q(values, self.q(values))

    def backup_of_q(self, values: Array, q: Array) -> Backup:
        """The backup of these values, given their Q value for every row."""
        best = self.best(q, self.terminal_values)
        return Backup(values, best, self.first_at_least(q, best), self.comm)

    def q_near_best(self, values: Array, width: float) -> tuple[Array, Array]:
        """The Q values, and each state's best. One over `width` below the best may be too high."""
        q = self.q(values)
        return q, self.best(q)

    def advantages(self, values: Array, rewards: Array | None = None) -> tuple[Array, Array]:
        """For each row, `reward + discount * E[V] - V(s)`, and a bound on its rounding error.

        `rewards` stands in for the problem's own. Their `reward_errors` are not included.
        """
        rewards = self.rewards if rewards is None else rewards
        own = np.repeat(values, self.row_counts)
        sizes = np.abs(rewards) + self.expected(np.abs(values)) + np.abs(own)
        return rewards + self.discount * self.expected(values) - own, self.rounding * sizes

    # Reductions from rows to states

    def best(self, by_row: Array, empty: float | Array = 0.0) -> Array:
        """Each state's largest item, or `empty` for a terminal state."""
        return self.kernels.best(self.offsets, by_row, empty)

    def first_at_least(self, by_row: Array, floor: Array) -> Array:
        """Each state's first row whose item reaches the state's floor, or -1."""
        return self.kernels.first_at_least(self.offsets, by_row, floor)

    def greedy(self, by_row: Array) -> Array:
        """Each state's first row with the largest item, or -1 for a terminal state."""
        return self.first_at_least(by_row, self.best(by_row))

    def chosen(self, by_row: Array, policy_rows: Array, empty: float | Array = 0.0) -> Array:
        """Each state's item for the policy's row, or `empty` for a terminal state."""
        if not len(by_row):
            return np.full(len(policy_rows), empty)
        return np.where(policy_rows >= 0, by_row[policy_rows], empty)

    # Related problems

    def with_rewards(self, rewards: Array) -> Self:
        """The same transitions with other rewards, and with terminal states worth 0."""
        zeros = np.zeros(self.n_states)
        return replace(self, rewards=rewards, terminal_values=zeros, reward_errors=None)

    def policy_operator(self, policy_rows: Array) -> PolicyOperator:
        """The operator of one policy. A state whose row is -1 counts as terminal."""
        return PolicyOperator(self, policy_rows)


@dataclass(frozen=True, eq=False)
class PolicyOperator:
    """The operator `T_policy V = r + discount * P V` of one deterministic policy."""

    operator: Operator
    policy_rows: Array

    @cached_property
    def rewards(self) -> Array:
        """By state: `r`, or the terminal value."""
        operator = self.operator
        return operator.chosen(operator.rewards, self.policy_rows, operator.terminal_values)

    def sweep(self, values: Array) -> Array:
        """`T_policy V`."""
        return np.asarray(self.rewards + self.apply(values))

    def apply(self, values: Array) -> Array:
        """`discount * P V`, which is 0 in a terminal state."""
        result = np.zeros(len(values))
        result[self.policy_rows >= 0] = self.operator.discount * self._restricted.expected(values)
        return result

    @cached_property
    def _restricted(self) -> Operator:
        return self.operator.restricted(self.policy_rows)

    # What only an operator that stores its matrices can give

    @property
    def has_matrix(self) -> bool:
        return False

    @property
    def is_matrix_compact(self) -> bool:
        """Whether `matrix` is not much larger than what the operator stores."""
        return False

    @property
    def n_entries(self) -> int:
        """About how many multiplications `apply` takes."""
        return self._restricted.n_entries

    @property
    def matrix(self) -> Matrix:
        """`P`, in which a terminal state's row is empty."""
        raise NotImplementedError(f"a {type(self.operator).__name__} stores no matrix")

    def apply_transpose(self, weights: Array) -> Array:
        """Where weights on the states are a step later, discounted."""
        return np.asarray(self.operator.discount * (self.matrix.T @ weights))
