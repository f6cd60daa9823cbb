"""The kernels in numpy. They define what the compiled ones must compute.

State `s` owns the rows `offsets[s]:offsets[s + 1]` of a matrix, and a terminal state owns none.
`is_sure` promises that every row has a single entry of 1, as the rows that lead to post-decision
states have. The compiled loops are then several times faster.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from mdpkit.base.arrays import (
    Array,
    Matrix,
    csr,
    first_in_rows,
    lengths_of,
    offsets_of,
    ranges,
    reduce_rows,
    sum_rows,
)
from mdpkit.base.blocks import BlockMatrix, BlockRows, Factor
from mdpkit.base.communicator import ALONE
from mdpkit.solvers.rounding import advantage_error

_ENTRIES_PER_CALL = 20_000
"""The overhead of one product in numpy, as the entries that it could multiply in that time."""


class Kernels:
    """The loops over a sparse matrix that all methods are built from."""

    is_compiled = False
    work = 0
    """The entries multiplied so far, by which `auto` tells when importing numba would pay."""

    deadline = math.inf
    """When, by `time.monotonic`, a long inner solve is to give up. A proof never does."""
    comm = ALONE
    """The ranks that must give up together."""

    def seconds_left(self) -> float:
        """The time until the deadline, which is negative once that has passed."""
        return self.deadline - time.monotonic()

    def is_out_of_time(self) -> bool:
        return self.deadline < math.inf and self.comm.any(self.seconds_left() <= 0)

    @contextmanager
    def without_deadline(self) -> Iterator[None]:
        """For linear solves that must not be cut short, since nothing checks their results."""
        deadline, self.deadline = self.deadline, math.inf
        try:
            yield
        finally:
            self.deadline = deadline

    def for_observers(self) -> "Kernels":
        """Kernels whose use does not add to `work`, so that watching a solve cannot change it."""
        return Kernels()

    def run(
        self, kernel: Callable[..., Any], size: int, entries: int, *arguments: Any
    ) -> list[Any]:
        """Call `kernel(start, stop, *arguments)` to cover `range(size)`, with `entries` of work."""
        return [kernel(0, size, *arguments)]

    def affine(
        self,
        matrix: Matrix,
        values: Array,
        scale: float = 1.0,
        shift: Array | None = None,
        is_sure: bool = False,
    ) -> Array:
        """`shift + scale * matrix @ values`."""
        self.work += matrix.nnz + _ENTRIES_PER_CALL
        result: Array = scale * (matrix @ values)
        return result if shift is None else shift + result

    def series_step(self, matrix: Matrix, values: Array, weight: float, total: Array) -> Array:
        """`matrix @ values`, where nothing is negative. It adds `weight * values` to `total`."""
        if weight:
            total += weight * values
        return np.asarray(matrix @ values)

    def through(self, factor: Factor, values: Array) -> Array:
        """`factor @ values`, for a factor of either kind."""
        if isinstance(factor, BlockMatrix):
            return self.block_product(factor, values)
        return self.affine(factor, values)

    def block_product(self, matrix: BlockMatrix, values: Array) -> Array:
        """`matrix @ values`."""
        self.work += matrix.nnz + _ENTRIES_PER_CALL
        return matrix @ values

    def block_rows_product(self, rows: BlockRows, values: Array) -> Array:
        """`rows.matrix @ values`, in only those rows."""
        return self.block_product(rows.matrix, values).take(rows.rows)

    def backup(
        self,
        offsets: Array,
        matrix: Matrix,
        values: Array,
        discount: float,
        rewards: Array,
        terminal_values: Array,
        is_sure: bool = False,
    ) -> tuple[Array, Array]:
        """Each state's best Q value and the first row with it, or its terminal value and -1."""
        q = self.affine(matrix, values, discount, rewards)
        best = self.best(offsets, q, terminal_values)
        return best, self.first_at_least(offsets, q, best)

    def best(self, offsets: Array, q: Array, empty: float | Array) -> Array:
        """Each state's largest `q`, or `empty` if it has no rows."""
        return reduce_rows(np.maximum, q, offsets, empty)

    def first_at_least(self, offsets: Array, q: Array, floor: Array) -> Array:
        """Each state's first row whose `q` reaches the state's floor, or -1."""
        return first_in_rows(q >= floor.repeat(lengths_of(offsets)), offsets)

    def select(self, matrix: Matrix, rows: Array) -> Matrix:
        """A copy of these rows of the matrix, where -1 gives an empty one."""
        counts = np.where(rows >= 0, matrix.indptr[rows + 1] - matrix.indptr[rows], 0)
        entries = ranges(matrix.indptr[rows], counts)
        return csr(
            matrix.data[entries], matrix.indices[entries], offsets_of(counts), matrix.shape[1]
        )

    def selected_product(self, matrix: Matrix, rows: Array, values: Array) -> Array:
        """`select(matrix, rows) @ values`."""
        return self.affine(self.select(matrix, rows), values)

    def advantages(
        self,
        offsets: Array,
        matrix: Matrix,
        values: Array,
        discount: float,
        rewards: Array,
        roundings: int,
    ) -> tuple[Array, Array]:
        """By row, `reward + discount * E[V] - V(s)`, and a bound on its rounding error.

        It is summed as differences `V(s') - V(s)`, so that large values which are nearly equal
        lose no digits. `roundings` is how often each probability has been rounded before.
        """
        own = np.repeat(values, np.diff(offsets))
        lengths = np.diff(matrix.indptr)
        terms = matrix.data * (values[matrix.indices] - np.repeat(own, lengths))
        means = sum_rows(terms, matrix.indptr)
        sizes = sum_rows(np.abs(terms), matrix.indptr)
        own *= 1 - discount
        errors = advantage_error(lengths + roundings, sizes, rewards, own)
        return rewards + discount * means - own, errors
