"""The operator of one rank's share of a model.

Values have an item for each of the rank's own states. Before a product, the ranks swap the values
that their rows read of each other's. So making or applying this operator is collective.
"""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import Array, max_abs
from mdpkit.base.communicator import Communicator
from mdpkit.base.shares import Share
from mdpkit.solvers.operators.base import Operator, PolicyOperator, Size
from mdpkit.solvers.operators.sparse import (
    FactoredOperator,
    FactoredPolicyOperator,
    MatrixOperator,
    as_matrix,
)


class _Facts(NamedTuple):
    """What one rank tells the others about its operator."""

    size: Size
    n_factors: int
    most_actions: int
    roundings: int
    reward_error: float


@dataclass(frozen=True, eq=False)
class DistributedOperator(FactoredOperator):
    """The last factor has a column for each of the share's ghosts, besides its own states."""

    share: Share = field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self._facts  # Gathered now, they can be looked at later without the other ranks.

    @cached_property
    def _facts(self) -> list[_Facts]:
        own = _Facts(
            Size(self.n_states, self.n_rows, self.n_entries),
            len(self.factors),
            int(self.row_counts.max(initial=0)),
            super().expectation_roundings,
            0.0 if self.reward_errors is None else max_abs(self.reward_errors),
        )
        return self.comm.gather(own)

    @property
    def comm(self) -> Communicator:
        return self.share.comm

    @property
    def whole(self) -> Size:
        return Size(*np.sum([each.size for each in self._facts], axis=0).tolist())

    @property
    def expectation_roundings(self) -> int:
        return max(each.roundings for each in self._facts)

    @cached_property
    def has_choices(self) -> bool:
        return any(each.most_actions > 1 for each in self._facts)

    @cached_property
    def largest_reward_error(self) -> float:
        return max(each.reward_error for each in self._facts)

    @cached_property
    def is_explicit(self) -> bool:
        """Whether every rank has a single matrix."""
        return all(each.n_factors == 1 for each in self._facts)

    def by_column(self, values: Array) -> Array:
        return self.share.with_ghosts(values)

    def by_state(self, weights: Array) -> Array:
        return self.share.collected(weights)

    def advantages(self, values: Array, rewards: Array | None = None) -> tuple[Array, Array]:
        if not self.is_explicit:
            return super().advantages(values, rewards)
        return self.local.advantages(self.by_column(values), rewards)

    def policy_operator(self, policy_rows: Array) -> PolicyOperator:
        return DistributedPolicyOperator(self, policy_rows)

    @cached_property
    def local(self) -> FactoredOperator:
        """This rank's rows as a problem of their own, whose states are all its columns.

        The ghosts are terminal states there, so whatever values they are given stay as they are.
        """
        own, n_columns = self.share.own, self.share.n_columns
        padding = own.start, n_columns - own.stop
        same = {each.name: getattr(self, each.name) for each in fields(FactoredOperator)}
        same["offsets"] = np.pad(self.offsets, padding, "edge")
        same["terminal_values"] = np.zeros(n_columns)
        return (MatrixOperator if len(self.factors) == 1 else FactoredOperator)(**same)


@dataclass(frozen=True, eq=False)
class DistributedPolicyOperator(FactoredPolicyOperator):
    """No rank has the whole matrix, so each can factorise only its own block."""

    operator: DistributedOperator

    @cached_property
    def local(self) -> PolicyOperator:
        """The same policy in the rank's `local` problem."""
        share = self.operator.share
        rows = np.full(share.n_columns, -1, self.policy_rows.dtype)
        rows[share.own] = self.policy_rows
        return self.operator.local.policy_operator(rows)

    @property
    def has_matrix(self) -> bool:
        return False

    @property
    def is_matrix_compact(self) -> bool:
        return False


Explicit = MatrixOperator | DistributedOperator
"""An operator in which every row lists the states that it leads to."""


def is_explicit(operator: Operator) -> bool:
    """Whether `as_explicit` has nothing to multiply out."""
    if isinstance(operator, DistributedOperator):
        return operator.is_explicit
    return isinstance(operator, MatrixOperator)


def as_explicit(operator: Operator) -> Explicit:
    """Do as `as_matrix`, but let each rank of a distributed operator keep only its own rows."""
    if not isinstance(operator, DistributedOperator):
        return as_matrix(operator)
    if operator.is_explicit:
        return operator
    return DistributedOperator(**operator.fields_of_product())


def local_matrix(operator: Explicit) -> MatrixOperator:
    """What this process has of an operator, as an ordinary problem."""
    return as_matrix(operator.local) if isinstance(operator, DistributedOperator) else operator
