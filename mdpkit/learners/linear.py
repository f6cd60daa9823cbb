"""The features of a task, laid out for the update rules, and what defaults need to know of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, Matrix
from mdpkit.base.errors import input_error
from mdpkit.learners.representation import SparseRows


@dataclass(frozen=True, eq=False)
class LinearFeatures:
    """Features that a learner uses in place of a table.

    Attributes:
        description: What output calls them.
        names: The name of each feature.
        examples: The features of every state that is not terminal, or of some observations.
        has_every_state: Whether the examples are all that there are.
        of_states: The representation of states.
        of_pairs: That of pairs, or None if the task is to predict.
        actions: Those that have weights of their own, in order.
    """

    description: str
    names: Sequence[str]
    examples: Matrix
    has_every_state: bool
    of_states: SparseRows
    of_pairs: SparseRows | None
    actions: Sequence[Any]

    def __post_init__(self) -> None:
        if not self.examples.nnz:
            raise input_error("every feature is 0 in every state, so nothing can be learned")
        if not 0 < self.largest_square < np.inf:
            raise input_error(
                f"the features reach {self.largest_amount:g}, and their squares are out of range",
                remedy="Scale them to about 1.",
            )

    @cached_property
    def largest_amount(self) -> float:
        """The size of the largest feature."""
        return float(np.abs(self.examples.data).max())

    @cached_property
    def largest_square(self) -> float:
        """The largest `x · x`."""
        with np.errstate(over="ignore"):
            return float(self.examples.power(2).sum(axis=1).max())

    @property
    def are_binary(self) -> bool:
        """Whether every feature is 0 or 1."""
        return bool((self.examples.data == 1).all())

    @cached_property
    def is_one_hot(self) -> bool:
        """Whether each state has just one feature, of its own, which makes them a table."""
        has_one_each = (np.diff(self.examples.indptr) == 1).all()
        is_each_own = self.are_binary and self.examples.sum(axis=0).max() == 1
        return bool(self.has_every_state and has_one_each and is_each_own)

    @cached_property
    def weights_for_one(self) -> Array:
        """Weights that make every estimate 1, or as near to it as the features allow."""
        sums = np.ravel(self.examples.sum(axis=1))
        if sums[0] and (sums == sums[0]).all():
            return np.full(len(self.names), 1 / sums[0])
        least = np.ravel(self.examples.min(axis=0).toarray())
        most = np.ravel(self.examples.max(axis=0).toarray())
        weights = np.zeros(len(self.names))
        if len(constants := np.flatnonzero((least == most) & (most != 0))):
            weights[constants[0]] = 1 / most[constants[0]]
            return weights
        from scipy.sparse.linalg import lsqr

        return np.asarray(lsqr(self.examples, np.ones(len(sums)), atol=1e-12, btol=1e-12)[0])


def sparse_rows(matrix: Matrix, rows: Array, copies: Array, n_copies: int) -> SparseRows:
    """Represent each item by one of a matrix's rows, and by one of the copies of the weights."""
    offsets, n_features = matrix.indptr.astype(np.int64), matrix.shape[1]
    n_weights = n_copies * n_features
    # Unsigned indices need no test for a negative one, which takes a third off a step's time.
    index = np.uint32 if max(n_weights, matrix.nnz) < 2**32 else np.int64
    return SparseRows(
        n_weights=n_weights,
        starts=offsets[rows].astype(index),
        counts=np.diff(offsets)[rows].astype(index),
        shifts=(copies.astype(np.int64) * n_features).astype(index),
        columns=np.array(matrix.indices, index),
        amounts=np.array(matrix.data, float),
    )
