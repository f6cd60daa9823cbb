"""How states and pairs are represented: as vectors of features, of which a table is one kind.

Code that serves both states and state-action pairs calls either an *item*. An item's estimate is
`weights · x`, where `x` is its vector. The features that are not 0 in `x` are its *active* ones.
"""

from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.jit import allocation_free_kernel, with_methods


@with_methods
class OneHot(NamedTuple):
    """A table: each item has one feature of its own, so that its weight is its estimate."""

    n_weights: int

    def n_active(self, item: int) -> int:
        """Return how many features are active in an item."""
        return 1

    def active_feature(self, item: int, position: int) -> tuple[int, float]:
        """Return the index of the weight, and the amount, of one of an item's active features."""
        return item, 1.0

    def product_with(self, weights: Array, item: int) -> float:
        """Return `weights · x`."""
        return float(weights[item])


@with_methods
class SparseRows(NamedTuple):
    """Features that items share, so that what is learned of one changes the estimates of others.

    An item has the `counts[item]` features from `starts[item]` on in `columns` and `amounts`. These
    are the features of its state. Each action, and each time under a horizon, has weights of its
    own for them, which begin at `shifts[item]`.
    """

    n_weights: int
    starts: Array
    counts: Array
    shifts: Array
    columns: Array
    amounts: Array

    def n_active(self, item: int) -> int:
        """Return how many features are active in an item."""
        return int(self.counts[item])

    def active_feature(self, item: int, position: int) -> tuple[int, float]:
        """Return the index of the weight, and the amount, of one of an item's active features."""
        entry = self.starts[item] + position
        return self.shifts[item] + self.columns[entry], self.amounts[entry]

    def product_with(self, weights: Array, item: int) -> float:
        """Return `weights · x`."""
        total = 0.0
        for position in range(self.n_active(item)):
            index, amount = self.active_feature(item, position)
            total += weights[index] * amount
        return total


Representation = OneHot | SparseRows


def table_of(representation: Representation, weights: Array) -> Array:
    """Return every item's estimate. Given several rows of weights, return a row for each."""
    if isinstance(representation, OneHot):
        return weights
    rows = np.atleast_2d(weights)
    tables = np.empty((len(rows), len(representation.starts)))
    _fill_tables(representation, rows, tables)
    return tables if weights.ndim == 2 else tables[0]


@allocation_free_kernel
def _fill_tables(representation: SparseRows, weights: Array, tables: Array) -> None:
    """The sums are in the learner's own order, so that actions tie here as they did there."""
    for row in range(len(weights)):
        for item in range(tables.shape[1]):
            tables[row, item] = representation.product_with(weights[row], item)
