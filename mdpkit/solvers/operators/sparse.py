"""The operators of compiled models, whose transitions are sparse matrices.

Only this file knows how those are stored. An algorithm that needs the graph or the entries, such as
a search for end components, says so by asking for a `MatrixOperator`.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mdpkit.base.arrays import Array, Matrix, csr, freeze, is_selection, longest_row, offsets_of
from mdpkit.base.blocks import BlockMatrix, BlockRows, Factor, frozen, inflow, n_stored, stored_part
from mdpkit.model.factors import largest_row_sizes, product
from mdpkit.model.graphs.graph import Graph
from mdpkit.model.policy import Policy
from mdpkit.model.probability import without_noise
from mdpkit.solvers import rounding
from mdpkit.solvers.operators.base import Backup, Operator, PolicyOperator

if TYPE_CHECKING:
    from mdpkit.solvers.kernels.action_elimination import ActionElimination

_FEW_ROWS = 4
"""Taking a block's rows one by one costs about this many times as much as taking them all."""
_COMPACT_PRODUCT = 20
"""A product of factors counts as compact up to this many times their own entries."""


@dataclass(frozen=True, eq=False)
class FactoredOperator(Operator):
    """The transition matrix is a product of factors, which is never formed for a backup.

    The first factor has a row for each state-action pair, and the last a column for each state.
    """

    factors: tuple[Factor, ...]
    inherited_roundings: int = 0
    """For a derived problem, how many more times each probability has been rounded."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for factor in self.factors:
            frozen(factor)

    @property
    def n_entries(self) -> int:
        return sum(factor.nnz for factor in self.factors)

    @cached_property
    def _longest_rows(self) -> list[int]:
        return [longest_row(stored_part(factor)) for factor in self.factors]

    @property
    def expectation_roundings(self) -> int:
        # An inherited rounding counts twice: in its own entry, and in its row's sum.
        return rounding.roundings_in_product(self._longest_rows) + 2 * self.inherited_roundings

    @cached_property
    def is_sure(self) -> bool:
        """Whether each pair leads to one column of the first factor, with certainty."""
        return is_selection(stored_part(self.factors[0]))

    def after_first_step(self, values: Array) -> Array:
        """The expected value from each column of the first factor."""
        return self.through(self.factors[1:], self.by_column(values))

    def by_column(self, values: Array) -> Array:
        """The values that the last factor's columns stand for."""
        return values

    def by_state(self, weights: Array) -> Array:
        """The transpose of `by_column`, for weights that have arrived in those columns."""
        return weights

    def through(self, factors: Sequence[Factor], values: Array) -> Array:
        """The product of some factors with these values."""
        for factor in reversed(factors):
            values = self.kernels.through(factor, values)
        return values

    def expected(self, values: Array) -> Array:
        return self.kernels.affine(
            self.factors[0], self.after_first_step(values), is_sure=self.is_sure
        )

    def q(self, values: Array) -> Array:
        onward = self.after_first_step(values)
        return self.kernels.affine(
            self.factors[0], onward, self.discount, self.rewards, self.is_sure
        )

    def q_of(self, policy_rows: Array, values: Array) -> Array:
        onward = self.after_first_step(values)
        expected = self.kernels.selected_product(self.factors[0], policy_rows, onward)
        rewards = self.chosen(self.rewards, policy_rows, self.terminal_values)
        return np.asarray(rewards + self.discount * expected)

    def full_backup(self, values: Array) -> Backup:
        onward = self.after_first_step(values)
        best, greedy_rows = self.kernels.backup(
            self.offsets,
            self.factors[0],
            onward,
            self.discount,
            self.rewards,
            self.terminal_values,
            self.is_sure,
        )
        return Backup(values, best, greedy_rows, self.comm)

    @cached_property
    def action_elimination(self) -> ActionElimination | None:
        """What lets `backup` skip rows, if they are long enough for that to pay.

        Each rank of a distributed model decides for its own rows. So whatever uses this must make
        the same collective calls with it as without it.
        """
        are_long = self.factors[0].nnz >= self.tuning.action_elimination_from * self.n_rows
        if not (self.kernels.is_compiled and self.has_choices and self.n_rows and are_long):
            return None
        from mdpkit.solvers.kernels.action_elimination import ActionElimination

        return ActionElimination(
            self.offsets,
            self.factors[0],
            self.rewards,
            self.terminal_values,
            self.discount,
            self.kernels,
        )

    def backup(self, values: Array) -> Backup:
        if self.action_elimination is None:
            return self.full_backup(values)
        onward = self.after_first_step(values)
        best, greedy_rows = self.action_elimination.backup(onward, self.rounding, 0.0)
        return Backup(values, best, greedy_rows, self.comm)

    def q_near_best(self, values: Array, width: float) -> tuple[Array, Array]:
        if self.action_elimination is None:
            return super().q_near_best(values, width)
        best, _ = self.action_elimination.backup(
            self.after_first_step(values), self.rounding, width
        )
        return self.action_elimination.q_upper_bounds, best

    def restricted(self, rows: Array) -> Self:
        rows = rows[rows >= 0]
        first = self.kernels.select(self.factors[0], rows)
        return self._with_rows(rows, factors=(first, *self.factors[1:]))

    def policy_operator(self, policy_rows: Array) -> PolicyOperator:
        return FactoredPolicyOperator(self, policy_rows)

    def induced_by(self, policy: Policy) -> Self:
        """The Markov reward process that results from following a policy as it is at time 0."""
        if policy.weights is None:
            return self.restricted(policy.pairs())
        return self._induced_by_weights(policy.weights)

    def _induced_by_weights(self, weights: Array) -> Self:
        """One row for each state: its own rows, mixed with these probabilities."""
        state_rows = self.offsets[np.append(self.nonterminal, True)]
        mixer = csr(weights.copy(), np.arange(len(weights)), state_rows, len(weights))
        mixer.eliminate_zeros()
        first = mixer @ self.factors[0]
        first.sort_indices()
        magnitudes = mixer @ np.abs(self.rewards)
        errors = rounding.mixed_reward_errors(np.diff(mixer.indptr), magnitudes)
        if self.reward_errors is not None:
            errors += rounding.inflated(mixer @ self.reward_errors)
        most_actions = int(self.row_counts.max(initial=0))
        added = rounding.roundings_in_mixture(most_actions, self._longest_rows[0])
        return replace(
            self,
            offsets=offsets_of(self.nonterminal),
            factors=(
                csr(first.data, first.indices, first.indptr, first.shape[1]),
                *self.factors[1:],
            ),
            rewards=without_noise(mixer @ self.rewards, magnitudes),
            reward_errors=errors,
            inherited_roundings=self.inherited_roundings + added,
        )

    @cached_property
    def _multiplied_out(self) -> MatrixOperator:
        return MatrixOperator(**self.fields_of_product())

    def fields_of_product(self) -> dict[str, Any]:
        """The fields of the same problem with one matrix in place of the factors."""
        same = {each.name: getattr(self, each.name) for each in fields(self)}
        same["factors"] = (product(self.factors, self.limits),)
        same["inherited_roundings"] += rounding.roundings_in_product(self._longest_rows)
        return same


@dataclass(frozen=True, eq=False)
class MatrixOperator(FactoredOperator):
    """An operator with one explicit transition matrix, and so with a graph."""

    @property
    def matrix(self) -> Matrix:
        """The probability of each next state, by row. Its arrays are read-only."""
        return copy(self.factors[0])  # Shallow, so that assigning to `data` changes only the copy.

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.offsets, self.matrix, self.tuning)

    @property
    def pair_states(self) -> Array:
        return self.graph.owners

    @cached_property
    def nearest_to_terminal(self) -> Array:
        """The states that can reach a terminal one, in the order of their distance from it."""
        return freeze(self.graph.nearest_first(~self.nonterminal))

    def advantages(self, values: Array, rewards: Array | None = None) -> tuple[Array, Array]:
        """As for any operator, but with a rounding error that does not grow with `|V|`."""
        rewards = self.rewards if rewards is None else rewards
        return self.kernels.advantages(
            self.offsets, self.matrix, values, self.discount, rewards, self.inherited_roundings
        )

    def copy_of_rows(self, rows: Array) -> Matrix:
        """These rows of the matrix, in any order, for making a derived problem from."""
        return self.kernels.select(self.matrix, rows)

    def with_matrix(self, matrix: Matrix, added_roundings: int = 0, **arrays: Array | None) -> Self:
        """A derived problem with another matrix, and with the offsets and rewards to go with it."""
        roundings = self.inherited_roundings + added_roundings
        return replace(self, factors=(matrix,), inherited_roundings=roundings, **arrays)  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class FactoredPolicyOperator(PolicyOperator):
    """A policy's operator, on a compact copy of its rows."""

    operator: FactoredOperator

    @cached_property
    def _factors(self) -> tuple[Factor, ...]:
        """The first is a compact copy of the policy's rows. A terminal state's is empty."""
        first, *later = self.operator.factors
        return self.operator.kernels.select(first, self.policy_rows), *later

    @cached_property
    def _shortcut(self) -> tuple[Matrix, BlockRows] | None:
        """If the policy meets few rows of a block, the first factor on those, and the rows."""
        first, later = stored_part(self._factors[0]), self._factors[1:]
        if not later or not isinstance(later[0], BlockMatrix):
            return None
        if _FEW_ROWS * first.nnz > later[0].shape[0]:
            return None
        columns = np.arange(first.nnz, dtype=first.indices.dtype)
        return csr(first.data, columns, first.indptr, first.nnz), BlockRows(later[0], first.indices)

    def _affine(self, values: Array, shift: Array | None) -> Array:
        operator, kernels = self.operator, self.operator.kernels
        if self._shortcut is None:
            first, onward = self._factors[0], operator.after_first_step(values)
        else:
            first, met = self._shortcut
            onward = operator.through(self._factors[2:], operator.by_column(values))
            onward = kernels.block_rows_product(met, onward)
        return kernels.affine(first, onward, operator.discount, shift)

    def sweep(self, values: Array) -> Array:
        elimination = self.operator.action_elimination
        if elimination is not None and elimination.has_copy_of(self.policy_rows):
            return elimination.sweep(self.operator.after_first_step(values), self.rewards)
        return self._affine(values, self.rewards)

    def apply(self, values: Array) -> Array:
        return self._affine(values, None)

    def apply_transpose(self, weights: Array) -> Array:
        for factor in self._factors:
            weights = inflow(factor, weights)
        return self.operator.discount * self.operator.by_state(weights)

    @property
    def has_matrix(self) -> bool:
        return True

    @property
    def is_matrix_compact(self) -> bool:
        if len(self._factors) == 1:
            return True
        affordable = _COMPACT_PRODUCT * sum(map(n_stored, self._factors))
        affordable = min(affordable, self.operator.limits.max_transitions)
        return bool(largest_row_sizes(self._factors).sum() <= affordable)

    @property
    def n_entries(self) -> int:
        counts = [factor.nnz for factor in self._factors]
        if self._shortcut is not None:
            counts[1] = counts[1] * counts[0] // self._factors[1].shape[0]
        return sum(counts)

    @property
    def matrix(self) -> Matrix:
        return self._product

    @cached_property
    def _product(self) -> Matrix:
        return product(self._factors, self.operator.limits)


def can_be_matrix(operator: Operator) -> bool:
    """Whether `as_matrix` can be applied."""
    return isinstance(operator, FactoredOperator) and not operator.comm.is_distributed


def as_matrix(operator: Operator) -> MatrixOperator:
    """The same problem with one explicit matrix. Multiplying factors out can take much memory."""
    if isinstance(operator, MatrixOperator):
        return operator
    if isinstance(operator, FactoredOperator) and can_be_matrix(operator):
        return operator._multiplied_out
    raise NotImplementedError(f"a {type(operator).__name__} stores no matrix")
