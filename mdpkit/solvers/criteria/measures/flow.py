"""One step forwards: where weights on rows go, and how far rounding can move them."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from mdpkit.base.arrays import Array, Matrix, is_selection
from mdpkit.base.blocks import BlockMatrix, Factor, inflow, pattern
from mdpkit.solvers.operators.sparse import FactoredOperator
from mdpkit.solvers.rounding import relative_error

Inflow = Callable[[Array], Array]


class Flow:
    """The transposed product of an operator's factors.

    `mixing` is the most operations that went into a weight on a row, if a policy mixes rows.
    """

    def __init__(self, operator: FactoredOperator, mixing: int = 0) -> None:
        self.factors = operator.factors
        self._by_state, self._comm = operator.by_state, operator.comm
        # What arrives in a state from several ranks is added up once for each of the others.
        self._roundings = operator.expectation_roundings + mixing + operator.comm.size - 1
        self._inflows = [_inflow_of(factor) for factor in self.factors]

    def __call__(self, weights: Array) -> Array:
        """The weight on each next state."""
        for step in self._inflows:
            weights = step(weights)
        return self._by_state(weights)

    def bounded(self, weights: Array, first: Inflow | None = None) -> tuple[Array, float]:
        """The same for weights that are not negative, with a bound on the sum of the errors.

        If the weights are on only some rows, `first` is `of_rows` of those.
        """
        operations = self._roundings * float(weights.sum())
        steps = [first or self._inflows[0], *self._inflows[1:]]
        for step, sizes in zip(steps, self._column_sizes, strict=True):
            weights = step(weights)
            operations += inner(sizes, weights)
        return self._by_state(weights), relative_error(1) * self._comm.sum(operations)

    def of_rows(self, rows: Array) -> Inflow:
        """The step through these rows of the first factor."""
        first: Matrix = self.factors[0]
        if not self._is_sure:
            return _inflow_of(first[rows])
        columns = first.indices.take(rows).astype(np.intp)
        return lambda weights: np.bincount(columns, weights, first.shape[1])

    @cached_property
    def _is_sure(self) -> bool:
        return is_selection(self.factors[0])

    @cached_property
    def _column_sizes(self) -> list[Array]:
        """A column's sum is rounded once for each of its entries."""
        return [inflow(pattern(factor), np.ones(factor.shape[0])) for factor in self.factors]


def _inflow_of(factor: Factor) -> Inflow:
    if isinstance(factor, BlockMatrix):
        return factor.inflow
    transposed = factor.T
    return lambda weights: np.asarray(transposed @ weights)


def inner(first: Array, second: Array) -> float:
    """The inner product, on one thread, so that it is the same in every run."""
    return float(np.einsum("i,i", first, second))
